/* Compiled functions: tracing, the cache, and what a plan does with memory and variables. */
#include "support/figures.h"
#include "support/formulas.h"

#include "core/tensor.h"
#include "driver/driver.h"

static ct_value count_traces(const ct_value *args, void *traces) {
    ++*(int *)traces;
    return ct_neg(args[0]);
}

static ct_tensor zeros(int64_t count) { return ct_full(cx, CT_F32, CT_DIMS(count), 0); }

TEST(each_signature_is_traced_once_within_a_bound) {
    int traces = 0;
    ct_function f = ct_jit(function_of(1, count_traces, &traces));
    EXPECT(ct_call1(f, VECTOR(CT_F32, 1)), -1);
    EXPECT(ct_call1(f, VECTOR(CT_F64, 2)), -2);
    EXPECT(ct_call1(f, VECTOR(CT_F32, 3)), -3);
    assert_int_equal(traces, 2);
    for (int size = 2; size < 100; size++) {
        ct_call1(f, zeros(size));
        ct_call1(f, zeros(1));
    }
    assert_int_equal(traces, 100);
    ct_call1(f, zeros(2));
    assert_int_equal(traces, 101);
}

TEST(a_variable_argument_is_read_at_every_call) {
    int traces = 0;
    ct_function f = ct_jit(function_of(1, count_traces, &traces));
    ct_variable a = ct_variable_new("a", VECTOR(CT_F32, 1)),
                b = ct_variable_new("b", VECTOR(CT_F32, 2));
    EXPECT(ct_call1(f, a), -1);
    EXPECT(ct_call1(f, b), -2);
    ct_assign(a, VECTOR(CT_F32, 5));
    EXPECT(ct_call1(f, a), -5);
    assert_int_equal(traces, 2);
}

static ct_value awkward_results(const ct_value *args, void *user) {
    (void)user;
    ct_tensor x = ct_at(args[0], 0), y = ct_neg(x);
    ct_value results[] = {x, y, y, ct_reshape(y, CT_DIMS(2, 1)), ct_scalar(cx, CT_I32, 7), args[0]};
    return ct_tuple(cx, results, COUNT_OF(results));
}

TEST(results_may_be_arguments_repeats_aliases_or_constants) {
    ct_function f = function_of(1, awkward_results, NULL);
    ct_value args = ct_tuple(cx, (ct_value[]){VECTOR(CT_F32, 1, 2), zeros(0)}, 2);
    expect_close(ct_call1(ct_jit(f), args), ct_call1(f, args), 0, "results");
}

static ct_value ignore(const ct_value *args, void *user) {
    (void)args, (void)user;
    return CT_NONE;
}

TEST(a_function_that_holds_itself_does_not_leak) {
    ct_function f = ct_jit(function_of(1, ignore, NULL));
    assert_null(ct_call1(f, f).context);
}

static ct_value leak_argument(const ct_value *args, void *kept) {
    *(ct_value *)kept = ct_keep(args[0]);
    return args[0];
}

static ct_value look_inside(const ct_value *args, void *user) {
    (void)user;
    return ct_scalar(cx, CT_F64, ct_item(ct_neg(args[0])));
}

static ct_value make_variable(const ct_value *args, void *user) {
    (void)user;
    return ct_variable_new("late", args[0]);
}

TEST(a_traced_tensor_has_no_elements_and_cannot_escape) {
    ct_value kept;
    ct_call1(ct_jit(function_of(1, leak_argument, &kept)), zeros(2));
    expect_type(kept, "f32[2]");
    ct_neg(kept);
    expect_error(CT_ERROR_HANDLE, "neg: this f32[2] was traced in a function that has returned");
    ct_call1(ct_jit(function_of(1, ignore, NULL)), kept);
    expect_error(CT_ERROR_HANDLE, "has returned");
    ct_call1(ct_jit(function_of(1, look_inside, NULL)), zeros(1));
    expect_error(CT_ERROR_ARGUMENT, "item: this f32[1] is being traced");
    ct_call1(ct_jit(function_of(1, make_variable, NULL)), zeros(1));
    expect_error(CT_ERROR_ARGUMENT, "\"late\" cannot be made while tracing");
}

static ct_value size_from_constants(const ct_value *args, void *user) {
    (void)user;
    double rows = ct_item(total(ct_iota(cx, CT_DIMS(3))));
    return ct_reshape(args[0], CT_DIMS((int64_t)rows, -1));
}

TEST(the_tracer_folds_small_constants) {
    expect_type(ct_call1(ct_jit(function_of(1, size_from_constants, NULL)), zeros(6)), "f32[3,2]");
}

static const void *storage_of(ct_variable v) {
    return ((variable *)handle_get(cx, v, "test"))->value->data;
}

static ct_value increment(const ct_value *args, void *user) {
    (void)user;
    ct_assign(args[0], ct_add(args[0], ct_scalar_like(args[0], 1)));
    return CT_NONE;
}

TEST(a_variable_is_updated_in_place_unless_its_value_is_held) {
    ct_tensor initial = VECTOR(CT_F32, 1, 2);
    ct_variable v = ct_variable_new("v", initial), twin = ct_variable_new("twin", initial);
    ct_function f = ct_jit(function_of(1, increment, NULL));
    ct_call1(f, v);
    const void *storage = storage_of(v);
    ct_call1(f, v);
    assert_ptr_equal(storage_of(v), storage);
    ct_tensor view = ct_reshape(v, CT_DIMS(2, 1));
    ct_call1(f, v);
    EXPECT(v, 4, 5);
    EXPECT(view, 3, 4);
    EXPECT(initial, 1, 2);
    EXPECT(twin, 1, 2);
}

static ct_value shuffle_state(const ct_value *args, void *user) {
    (void)user;
    ct_tensor a = ct_read(args[0]), b = ct_read(args[1]);
    ct_assign(args[0], b);
    ct_assign(args[1], ct_add(ct_transpose(a, CT_DIMS(1, 0)), a));
    ct_assign(args[2], ct_transpose(args[2], CT_DIMS(1, 0)));
    return ct_tuple(cx, (ct_value[]){a, ct_read(args[1]), ct_matmul(a, b)}, 3);
}

TEST(swaps_and_transposes_of_variables_are_right) {
    uint64_t seed = 1;
    ct_variable eager[3], compiled[3];
    for (int i = 0; i < 3; i++) {
        eager[i] = ct_variable_new("v", random_tensor(cx, &seed, CT_F64, CT_DIMS(70, 70), -1, 1));
        compiled[i] = ct_variable_new("v", eager[i]);
    }
    ct_function f = function_of(3, shuffle_state, NULL), jit = ct_jit(f);
    for (int round = 0; round < 3; round++) {
        ct_scope scope = ct_scope_open(cx);
        expect_close(ct_call(jit, compiled, 3), ct_call(f, eager, 3), 0, "results");
        for (int i = 0; i < 3; i++) expect_close(compiled[i], eager[i], 0, "state");
        ct_scope_close(scope);
    }
}

/* The check needs the variable's new value, so the write cannot simply come after it. */
static ct_value advance_and_take(const ct_value *args, void *user) {
    increment(args, user);
    return ct_take(args[1], args[0], 0);
}

TEST(a_call_that_fails_late_changes_no_variable) {
    ct_scope scope = ct_scope_open(cx);
    ct_variable position = ct_scope_return(scope, ct_variable_new("position", VECTOR(CT_I64, 0)));
    ct_function f = ct_jit(function_of(2, advance_and_take, NULL));
    ct_tensor values = VECTOR(CT_F32, 10, 20);
    EXPECT(call2(f, position, values), 20);
    call2(f, position, values);
    expect_error(CT_ERROR_INDEX, "index 2");
    EXPECT(position, 1);
}

static ct_value long_chain(const ct_value *args, void *user) {
    (void)user;
    ct_tensor x = args[0];
    for (int i = 0; i < 200; i++) x = ct_sin(x);
    return total(x);
}

static ct_value many_products(const ct_value *args, void *user) {
    (void)user;
    ct_tensor x = args[0];
    for (int i = 0; i < 20; i++) x = ct_relu(ct_matmul(x, args[1]));
    return x;
}

TEST(buffers_are_reused) {
    enum { COUNT = 1 << 18, BYTES = COUNT * sizeof(float) };
    figures chain = figures_of(function_of(1, long_chain, NULL), (ct_value[]){zeros(COUNT)});
    assert_int_equal(chain.kernels, 5);
    assert_in_range(chain.workspace, BYTES, BYTES + BYTES / 8);

    /* Stacks of matrices, which do not run in blocks. */
    ct_value args[] = {ct_reshape(zeros(COUNT), CT_DIMS(2, -1, 8)),
                       ct_reshape(zeros(128), CT_DIMS(2, 8, 8))};
    figures products = figures_of(function_of(2, many_products, NULL), args);
    assert_int_equal(products.kernels, 20);
    assert_in_range(products.workspace, 2 * BYTES, 2 * BYTES + BYTES / 4);
}

static ct_value many_slices(const ct_value *args, void *user) {
    (void)user;
    ct_tensor h = ct_slice(args[0], 0, 0, 1);
    for (int64_t i = 1; i < ct_dim(args[0], 0); i++)
        h = ct_matmul(h, ct_reshape(ct_slice(args[0], 0, i, i + 1), CT_DIMS(32, 32)));
    return total(h);
}

/* They are too many for one join. */
TEST(the_gradients_of_slices_are_added_in_place) {
    ct_tensor x = ct_full(cx, CT_F32, CT_DIMS(100, 32, 32), 0);
    ct_function slope = ct_grad(function_of(1, many_slices, NULL), NULL);
    assert_int_equal(count_in_program(slope, &x, 1, "pad"), 1);
    assert_in_range(figures_of(slope, &x).workspace, 0, 4 * sizeof(float) * (size_t)ct_count(x));
}

static ct_value layered_loss(const ct_value *args, void *layers) {
    ct_tensor x = args[0];
    for (size_t i = 0; i < ct_length(*(ct_value *)layers); i++)
        x = ct_call1(ct_at(*(ct_value *)layers, i), x);
    return total(x);
}

TEST(an_update_is_one_kernel_that_runs_before_the_next_gradient) {
    enum { LAYERS = 8, WIDTH = 256, WEIGHT_BYTES = sizeof(float) * WIDTH * WIDTH };
    ct_layer_options options = CT_LAYER_DEFAULTS;
    options.bias = false;
    ct_function layers[LAYERS];
    for (int i = 0; i < LAYERS; i++)
        layers[i] = ct_linear_layer("layer", ct_key(cx, 0), WIDTH, WIDTH, &options);
    ct_value all = ct_tuple(cx, layers, LAYERS), x = ct_reshape(zeros(WIDTH), CT_DIMS(1, WIDTH));
    figures step =
        figures_of(ct_trainer(function_of(1, layered_loss, &all), ct_adamw(cx, NULL), NULL), &x);
    /* Three products and an update for each layer, but for the first's input gradient; the loss,
     * its gradient, and two loops of the optimizer's scalars. */
    assert_int_equal(step.kernels, 4 * LAYERS - 1 + 4);
    assert_in_range(step.workspace, WEIGHT_BYTES, 2 * WEIGHT_BYTES);
}

enum { CHAINED = 12, SIDE = 64 };

/* Each update is ready before the next gradient, but its rate is traced only after them all. */
static ct_value update_with_late_rates(const ct_value *args, void *user) {
    const ct_variable *weights = user;
    ct_tensor x = args[0], gradients[CHAINED], rates[CHAINED];
    for (int i = 0; i < CHAINED; i++) {
        x = ct_matmul(x, weights[i]);
        gradients[i] = ct_matmul(ct_transpose(x, CT_DIMS(1, 0)), x);
    }
    for (int i = 0; i < CHAINED; i++) rates[i] = ct_sin(i ? rates[i - 1] : args[1]);
    for (int i = 0; i < CHAINED; i++)
        ct_assign(weights[i], ct_sub(weights[i], ct_mul(gradients[i], rates[i])));
    return CT_NONE;
}

TEST(updates_do_not_wait_for_a_loop_of_many_scalars) {
    ct_variable weights[CHAINED];
    for (int i = 0; i < CHAINED; i++)
        weights[i] = ct_variable_new("w", ct_full(cx, CT_F64, CT_DIMS(SIDE, SIDE), 0));
    ct_tensor args[] = {ct_full(cx, CT_F64, CT_DIMS(2, SIDE), 1), ct_scalar(cx, CT_F64, 1)};
    ct_report report = ct_explain(function_of(2, update_with_late_rates, weights), args, 2, NULL);
    double gradient_bytes = sizeof(double) * SIDE * SIDE;
    assert_true(ct_report_figure(report, "arena_bytes") < CHAINED * gradient_bytes / 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(each_signature_is_traced_once_within_a_bound),
        CASE(a_variable_argument_is_read_at_every_call),
        CASE(results_may_be_arguments_repeats_aliases_or_constants),
        CASE(a_function_that_holds_itself_does_not_leak),
        CASE(a_traced_tensor_has_no_elements_and_cannot_escape),
        CASE(the_tracer_folds_small_constants),
        CASE(a_variable_is_updated_in_place_unless_its_value_is_held),
        CASE(swaps_and_transposes_of_variables_are_right),
        CASE(a_call_that_fails_late_changes_no_variable),
        CASE(buffers_are_reused),
        CASE(the_gradients_of_slices_are_added_in_place),
        CASE(an_update_is_one_kernel_that_runs_before_the_next_gradient),
        CASE(updates_do_not_wait_for_a_loop_of_many_scalars),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
