/* A run that is saved, freed and resumed must be the unbroken run. */
#include "io/folder.h"

enum { SGD, ADAM, ADAMW, RMSPROP, LBFGS, METHODS };
enum { CALLS = 11 };

/* The loss reaches all of this through C, so the step has to find it by itself. */
typedef struct run {
    ct_context *ct;
    ct_function hidden, out, step;
    ct_variable key, mean;
    int method;
} run;

static ct_value loss(const ct_value *x, void *user) {
    const run *r = user;
    ct_tensor h = ct_tanh(ct_sub(ct_call1(r->hidden, *x), r->mean));
    if (r->method != LBFGS) {
        ct_tensor draw = ct_random_uniform(ct_key_split(r->key, 0), CT_F32, ct_shape(h));
        ct_assign(r->key, ct_key_split(r->key, 1));
        ct_assign(r->mean, ct_scale(ct_add(r->mean, ct_mean(h, CT_DIMS(0), false)), 0.5));
        h = ct_where(ct_less(draw, ct_scalar_like(h, 0.3)), ct_scalar_like(h, 0), h);
    }
    return ct_squared_error(ct_call1(r->out, h), ct_sin(*x), NULL);
}

static ct_function optimizer_for(ct_context *ct, int method) {
    ct_function schedule = ct_schedule_warmup(ct, 2, ct_schedule_cosine(ct, 3, 0.1));
    ct_sgd_options sgd = {sizeof sgd, 0.1, 0.9, true, .schedule = schedule};
    ct_adam_options adam = {sizeof adam, 0.1, 0.9, 0.99, 1e-8, 0.1, .schedule = schedule};
    ct_rmsprop_options rms = {sizeof rms, 0.01, 0.9, 1e-8, 0.5, true, .schedule = schedule};
    if (method == SGD) return ct_sgd(ct, &sgd);
    if (method == RMSPROP) return ct_rmsprop(ct, &rms);
    return method == ADAM ? ct_adam(ct, &adam) : ct_adamw(ct, &adam);
}

static ct_tensor batch(const run *r, int call) {
    return ct_random_normal(ct_key(r->ct, (uint64_t)call), CT_F32, CT_DIMS(4, 2));
}

/* The first layer is frozen for a while, and a run that resumes then has never trained it. */
static void freeze_for(const run *r, int call) {
    (call >= 4 && call < 8 ? ct_freeze : ct_unfreeze)(r->hidden, "*");
}

static void set_up(run *r, ct_context *ct, int method, uint64_t seed, int call) {
    *r = (run){ct,
               ct_linear_layer("hidden", ct_key(ct, seed), 2, 3, NULL),
               ct_linear_layer("out", ct_key(ct, seed + 1), 3, 2, NULL),
               .key = ct_variable_new("key", ct_key(ct, seed)),
               .mean = ct_variable_new("mean", ct_full(ct, CT_F32, CT_DIMS(3), 0)),
               .method = method};
    ct_function f = ct_function_new(ct, 1, loss, r, NULL);
    ct_lbfgs_options lbfgs = {sizeof lbfgs, .history = 3, .iterations = 2};
    ct_trainer_options trainer = {sizeof trainer, .accumulate = 2, .max_norm = 0.5};
    r->step =
        method == LBFGS ? ct_lbfgs(f, &lbfgs) : ct_trainer(f, optimizer_for(ct, method), &trainer);
    freeze_for(r, call);
    ct_compile(r->step, (ct_value[]){batch(r, 0)}, 1);
}

static void train(const run *r, int from, int to) {
    for (int call = from; call < to; call++) {
        freeze_for(r, call);
        ct_call1(r->step, batch(r, call));
    }
}

static void run_in_a_new_context(int method, int from, int to) {
    run r;
    set_up(&r, counted_context(&memory, NULL, 1), method, (uint64_t)from, from);
    if (from) ct_load_checkpoint(path, r.step, NULL);
    train(&r, from, to);
    ct_save_checkpoint(path, r.step);
    expect_ok(r.ct);
    ct_context_free(r.ct);
}

/* Both breaks fall in the middle of an accumulation, and the second while a layer is frozen. */
TEST(a_resumed_run_has_the_same_bits) {
    for (int method = 0; method < METHODS; method++) {
        run_in_a_new_context(method, 0, CALLS);
        contents unbroken = read_file();
        run_in_a_new_context(method, 0, 3);
        run_in_a_new_context(method, 3, 5);
        run_in_a_new_context(method, 5, CALLS);
        expect_file(&unbroken);
    }
}

static ct_value layered_loss(const ct_value *args, void *user) {
    (void)user;
    ct_tensor y = ct_call_layer(args[0], args[1], ct_scalar(cx, CT_BOOL, true));
    return ct_squared_error(y, ct_sin(args[1]), NULL);
}

static void run_layers(bool on_tape, int from, int to) {
    ct_tensor key = ct_key(cx, (uint64_t)from);
    ct_function layers[] = {ct_linear_layer("linear", key, 2, 2, NULL),
                            ct_batch_norm_layer("norm", key, 2, NULL),
                            ct_dropout_layer("dropout", key, 0.25)};
    ct_function model = ct_sequential(cx, layers, 3), adam = ct_adam(cx, NULL);
    ct_function f = ct_bind(function_of(2, layered_loss, NULL), &model, 1);
    ct_value state = on_tape ? ct_pair(model, adam) : ct_trainer(f, adam, NULL);
    if (!on_tape) ct_compile(state, (ct_value[]){batch(&(run){.ct = cx}, 0)}, 1);
    if (from) ct_load_checkpoint(path, state, NULL);
    for (int call = from; call < to; call++) {
        ct_tensor loss = ct_call1(on_tape ? f : state, batch(&(run){.ct = cx}, call));
        if (!on_tape) continue;
        ct_backward(loss, NULL);
        ct_call1(adam, ct_take_gradients(cx));
    }
    ct_save_checkpoint(path, state);
    expect_ok(cx);
}

TEST(dropout_and_batch_norm_layers_resume_too_compiled_or_on_the_tape) {
    for (int on_tape = 0; on_tape < 2; on_tape++) {
        ct_record(cx, on_tape);
        run_layers(on_tape, 0, 4);
        contents unbroken = read_file();
        run_layers(on_tape, 0, 2);
        run_layers(on_tape, 2, 4);
        expect_file(&unbroken);
    }
}

TEST(an_optimizer_used_alone_resumes_whatever_the_order) {
    ct_value ends[2];
    for (int resumes = 0; resumes < 2; resumes++) {
        ct_variable a = ct_parameter_new("a", VECTOR(CT_F64, 1)),
                    b = ct_parameter_new("b", VECTOR(CT_BF16, 2));
        ct_function adam = ct_adam(cx, NULL);
        ct_value model = ct_pair(ct_pair(a, b), adam);
        ct_value for_a = ct_pair(a, a), for_b = ct_pair(b, VECTOR(CT_BF16, 3));
        if (resumes) {
            assert_true(ct_load_checkpoint(path, model, NULL));
        } else {
            ct_call1(adam, ct_pair(for_a, for_b));
            ct_call1(adam, ct_tuple(cx, &for_a, 1));
            assert_true(ct_save_checkpoint(path, model));
        }
        ct_call1(adam, ct_pair(for_b, for_a));
        ends[resumes] = ct_snapshot(model);
    }
    expect_close(ends[1], ends[0], 0, "the state");
}

TEST(weights_alone_come_from_either_kind_of_file) {
    run r, other;
    set_up(&r, cx, ADAM, 1, 0);
    set_up(&other, cx, SGD, 5, 0);
    assert_true(ct_save_safetensors(path, ct_snapshot(r.out), metadata_of("format", "pt")));
    assert_true(ct_load_checkpoint(path, other.out, NULL));
    expect_close(ct_snapshot(other.out), ct_snapshot(r.out), 0, "the plain weights");

    assert_true(ct_save_checkpoint(path, r.step));
    assert_false(ct_load_checkpoint(path, other.step, NULL));
    assert_non_null(strstr(ct_error_message(cx), "extra: \"adam.steps\""));
    expect_error(CT_ERROR_ARGUMENT, "/file: restore: the tensors do not fit the model: 5 missing");
    ct_restore_options o = {sizeof o, .allow_extra = true};
    assert_true(ct_load_checkpoint(path, other.hidden, &o));
    expect_close(ct_snapshot(other.hidden), ct_snapshot(r.hidden), 0, "the checkpoint's weights");
}

TEST(ambiguous_names_are_refused) {
    ct_variable v = ct_variable_new("v", VECTOR(CT_F32, 1));
    ct_save_checkpoint(path, ct_pair(ct_sgd(cx, NULL), ct_sgd(cx, NULL)));
    expect_error(CT_ERROR_ARGUMENT, "two variables are named \"sgd.steps\"");
    ct_save_checkpoint(path, ct_read(v));
    expect_error(CT_ERROR_ARGUMENT, "the model holds no variables");
    assert_int_equal(access(path, F_OK), -1);
    ct_sgd_options critic = {sizeof critic, .name = "critic"};
    assert_true(ct_save_checkpoint(path, ct_pair(ct_sgd(cx, NULL), ct_sgd(cx, &critic))));
}

static void fail_allocation(long n) { memory.fail_at = memory.calls + n; }

/* Whether that allocation was reached, which must then have been reported. */
static bool ran_short(void) {
    bool short_of_memory = memory.calls >= memory.fail_at;
    memory.fail_at = 0;
    if (short_of_memory) expect_error(CT_ERROR_MEMORY, "");
    return short_of_memory;
}

TEST(any_allocation_may_fail_in_saving) {
    run_in_a_new_context(SGD, 0, 1);
    contents earlier = read_file();
    run r;
    set_up(&r, cx, ADAMW, 1, 0);
    for (long n = 1;; n++) {
        ct_clear_caches(cx);
        fail_allocation(n);
        bool saved = ct_save_checkpoint(path, r.step);
        if (!ran_short()) break;
        assert_false(saved);
        expect_file(&earlier);
    }
    assert_true(ct_load_checkpoint(path, r.step, NULL));
}

TEST(any_allocation_may_fail_in_loading) {
    run_in_a_new_context(ADAMW, 0, 3);
    run r;
    set_up(&r, cx, ADAMW, 1, 4);
    ct_value before = ct_snapshot(r.step), variables = ct_variables(r.step);
    for (long n = 1;; n++) {
        ct_scope scope = ct_scope_open(cx);
        expect_close(ct_snapshot(variables), before, 0, "the state");
        ct_scope_close(scope);
        ct_clear_caches(cx);
        fail_allocation(n);
        ct_load_checkpoint(path, r.step, NULL);
        if (!ran_short()) break;
    }
    expect_close(ct_snapshot(r.step), ct_load_safetensors(cx, path, NULL), 0, "the state");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FOLDER_CASE(a_resumed_run_has_the_same_bits),
        FOLDER_CASE(dropout_and_batch_norm_layers_resume_too_compiled_or_on_the_tape),
        FOLDER_CASE(an_optimizer_used_alone_resumes_whatever_the_order),
        FOLDER_CASE(weights_alone_come_from_either_kind_of_file),
        FOLDER_CASE(ambiguous_names_are_refused),
        FOLDER_CASE(any_allocation_may_fail_in_saving),
        FOLDER_CASE(any_allocation_may_fail_in_loading),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
