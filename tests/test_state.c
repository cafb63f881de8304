/* A model's variables under training: compiling ahead, freezing, accumulating and restoring. */
#include "support/formulas.h"

#include <cotan-private/support.h>
#include <string.h>

typedef struct model {
    ct_function hidden, out, step;
    ct_variable scale; /* No parameter. */
    int traces;
} model;

static ct_value loss(const ct_value *x, void *user) {
    model *m = user;
    m->traces++;
    ct_tensor y = ct_call1(m->out, ct_tanh(ct_call1(m->hidden, *x)));
    return ct_mean(ct_square(ct_mul(y, m->scale)), CT_ALL_AXES, false);
}

static void set_up(model *m, ct_function optimizer, int64_t accumulate, double max_norm) {
    ct_layer_options f64 = CT_LAYER_DEFAULTS;
    f64.dtype = CT_F64;
    *m = (model){ct_linear_layer("hidden", ct_key(cx, 1), 3, 4, &f64),
                 ct_linear_layer("out", ct_key(cx, 2), 4, 2, &f64),
                 .scale = ct_variable_new("scale", ct_scalar(cx, CT_F64, 3))};
    ct_trainer_options o = CT_TRAINER_DEFAULTS;
    o.accumulate = accumulate;
    o.max_norm = max_norm;
    m->step = ct_trainer(function_of(1, loss, m), optimizer, &o);
}

static ct_tensor batch(uint64_t seed) {
    return random_tensor(cx, &seed, CT_F64, CT_DIMS(6, 3), -1, 1);
}
static ct_value weights(const model *m) { return ct_snapshot(ct_pair(m->hidden, m->out)); }

static void expect_names(ct_value variables, const char *expected) {
    char names[1000] = "";
    for (size_t i = 0; i < ct_length(variables); i++)
        snprintf(names + strlen(names), sizeof names - strlen(names), "%s%s", i ? " " : "",
                 ct_variable_name(ct_at(variables, i)));
    assert_string_equal(names, expected);
}

static ct_function momentum(void) {
    return ct_sgd(cx, &(ct_sgd_options){sizeof(ct_sgd_options), 0.1, .momentum = 0.5});
}

TEST(compiling_ahead_runs_nothing_and_is_not_repeated) {
    model m;
    set_up(&m, momentum(), 1, 0);
    ct_variables(m.step);
    expect_error(CT_ERROR_ARGUMENT, "first pass it to ct_compile");
    ct_value before = weights(&m), x = batch(1), used = ct_compile(m.step, &x, 1);
    expect_close(weights(&m), before, 0, "the weights");
    assert_int_equal(ct_length(used), 10);
    ct_call1(m.step, x);
    assert_int_equal(m.traces, 1);

    ct_clear_caches(cx);
    expect_close(ct_snapshot(m.step), ct_snapshot(used), 0, "the variables");
    ct_compile(m.step, NULL, 0);
    expect_error(CT_ERROR_ARGUMENT, "takes 1 argument, but got 0");
    cti_variables_read(cx);
    expect_error(CT_ERROR_ARGUMENT, "no function is being traced");
}

TEST(a_frozen_parameter_gets_no_gradient_no_kernel_and_no_state) {
    model m;
    set_up(&m, momentum(), 1, 0);
    ct_freeze(ct_jit(m.hidden), "*");
    ct_value before = ct_snapshot(m.hidden), x = batch(1);
    ct_call1(m.step, x);
    expect_close(ct_snapshot(m.hidden), before, 0, "the frozen layer");
    expect_names(ct_variables(ct_pair(m.step, m.out)),
                 "hidden.bias hidden.weight out.bias out.bias/sgd.velocity out.weight "
                 "out.weight/sgd.velocity scale sgd.steps");
    assert_int_equal(count_in_program(m.step, &x, 1, "matmul"), 3);

    ct_unfreeze(m.step, "*");
    assert_false(ct_is_trainable(m.scale));
    assert_int_equal(count_in_program(m.step, &x, 1, "matmul"), 5);
    ct_call1(m.step, x);
    assert_int_equal(ct_length(ct_variables(m.step)), 10);
    ct_freeze(m.step, "scale|hiden.*");
    expect_error(CT_ERROR_ARGUMENT, "freeze: no parameter's name matches \"scale|hiden.*\"");
}

static ct_value freezes(const ct_value *p, void *user) {
    (void)user;
    ct_set_trainable(*p, false);
    return CT_NONE;
}

TEST(only_floats_become_trainable_and_not_while_tracing) {
    ct_set_trainable(ct_variable_new("count", VECTOR(CT_I32, 1)), true);
    expect_error(CT_ERROR_ARGUMENT, "only floats can be trained");
    ct_variable v = ct_variable_new("v", VECTOR(CT_F32, 1));
    assert_false(ct_is_parameter(v));
    ct_set_trainable(v, true);
    ct_call1(ct_jit(function_of(1, freezes, NULL)), v);
    expect_error(CT_ERROR_ARGUMENT, "cannot be changed while tracing");
    assert_true(ct_is_trainable(v));

    ct_function sgd = momentum();
    ct_value pairs = ct_tuple(cx, (ct_value[]){ct_pair(v, VECTOR(CT_F32, 5))}, 1);
    ct_set_trainable(v, false);
    assert_true(ct_is_parameter(v));
    ct_call1(sgd, pairs);
    EXPECT(v, 1);
    ct_set_trainable(v, true);
    ct_call1(sgd, pairs);
    EXPECT(v, 0.5);
}

static void feed_in_thirds(ct_function step, ct_tensor x) {
    for (int64_t i = 0; i < 6; i += 2) ct_call1(step, ct_slice(x, 0, i, i + 2));
}

TEST(accumulated_calls_equal_one_step_on_the_joined_batch) {
    ct_sgd_options o = {sizeof o, 0.1, 0.5, .schedule = ct_schedule_linear(cx, 4, 0)};
    for (int clips = 0; clips < 2; clips++) {
        model whole, parts, compiled;
        set_up(&whole, ct_sgd(cx, &o), 1, 0.1 * clips);
        set_up(&parts, ct_sgd(cx, &o), 3, 0.1 * clips);
        set_up(&compiled, ct_sgd(cx, &o), 3, 0.1 * clips);
        ct_function one_plan = ct_jit(compiled.step);
        for (uint64_t i = 1; i < 4; i++) {
            ct_call1(whole.step, batch(i));
            feed_in_thirds(parts.step, batch(i));
            feed_in_thirds(one_plan, batch(i));
        }
        expect_close(weights(&parts), weights(&whole), 1e-14, "in parts");
        expect_close(weights(&compiled), weights(&whole), 1e-14, "in one plan");
    }
}

TEST(the_trainer_clips) {
    model m;
    set_up(&m, ct_sgd(cx, &(ct_sgd_options){sizeof(ct_sgd_options), .learning_rate = 1}), 1, 0.01);
    ct_value before = weights(&m);
    ct_call1(m.step, batch(1));
    double squares = 0;
    for (size_t i = 0; i < ct_length(before); i++)
        squares += ct_item(total(ct_square(ct_sub(ct_at(weights(&m), i), ct_at(before, i)))));
    assert_true(fabs(sqrt(squares) - 0.01) < 1e-14);
}

TEST(a_sum_that_freezing_cut_short_is_not_used_later) {
    model m, fresh;
    set_up(&m, ct_sgd(cx, NULL), 3, 0);
    set_up(&fresh, ct_sgd(cx, NULL), 3, 0);
    ct_call1(m.step, batch(1));
    ct_freeze(m.step, "hidden.*");
    for (int i = 0; i < 2; i++) ct_call1(m.step, batch(1));
    ct_unfreeze(m.step, "hidden.*");
    assert_true(ct_restore(ct_pair(fresh.hidden, fresh.out), weights(&m), NULL));
    feed_in_thirds(m.step, batch(2));
    feed_in_thirds(fresh.step, batch(2));
    expect_close(weights(&m), weights(&fresh), 0, "the weights");
}

TEST(restoring_an_early_snapshot_clears_the_state_made_since) {
    model m, undisturbed;
    set_up(&m, ct_adam(cx, NULL), 1, 0);
    set_up(&undisturbed, ct_adam(cx, NULL), 1, 0);
    ct_freeze(m.hidden, "*");
    ct_value x = batch(1);
    ct_compile(m.step, &x, 1);
    ct_value start = ct_snapshot(m.step);
    ct_unfreeze(m.hidden, "*");
    ct_call1(m.step, batch(2));
    assert_true(ct_restore(m.step, start, NULL));
    expect_close(ct_call1(m.step, x), ct_call1(undisturbed.step, x), 0, "the loss");
    expect_close(ct_snapshot(m.step), ct_snapshot(undisturbed.step), 0, "the state");
}

TEST(restoring_names_what_does_not_fit_and_changes_nothing) {
    ct_tensor one = VECTOR(CT_F32, 1), two = VECTOR(CT_F32, 2);
    ct_variable a = ct_variable_new("a", one), b = ct_variable_new("b", one);
    ct_value all = ct_pair(ct_pair(a, b), ct_variable_new("c", one));
    ct_value saved = ct_dict(cx, (const char *[]){"a", "b", "x"},
                             (ct_value[]){two, VECTOR(CT_F64, 1, 2), one}, 3);
    assert_false(ct_restore(all, saved, NULL));
    expect_error(CT_ERROR_ARGUMENT, "1 missing: \"c\"; 1 extra: \"x\"; 1 of another type or shape: "
                                    "\"b\" (saved as f64[2], not f32[1])");
    ct_restore_options lenient = {sizeof lenient, true, true};
    ct_restore(all, saved, &lenient);
    expect_error(CT_ERROR_ARGUMENT, "the model: 1 of another type");
    EXPECT(a, 1);
    assert_true(ct_restore(ct_pair(a, ct_at(all, 1)), saved, &lenient));
    EXPECT(a, 2);
    ct_snapshot(ct_pair(all, ct_variable_new("b", one)));
    expect_error(CT_ERROR_ARGUMENT, "two variables are named \"b\"");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(compiling_ahead_runs_nothing_and_is_not_repeated),
        CASE(a_frozen_parameter_gets_no_gradient_no_kernel_and_no_state),
        CASE(only_floats_become_trainable_and_not_while_tracing),
        CASE(accumulated_calls_equal_one_step_on_the_joined_batch),
        CASE(the_trainer_clips),
        CASE(a_sum_that_freezing_cut_short_is_not_used_later),
        CASE(restoring_an_early_snapshot_clears_the_state_made_since),
        CASE(restoring_names_what_does_not_fit_and_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
