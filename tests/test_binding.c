/* Bound calls: variables, errors, lifetimes, and the host's threads and processes. */
#include "support/bindings.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static ct_value product(const ct_value *in, void *user) {
    (void)user;
    return ct_mul(in[0], in[1]);
}

static ct_function times(ct_value factor) {
    return ct_bind(ct_function_new(factor.context, 2, product, NULL, NULL), &factor, 1);
}

/* ---- Variables ---- */

TEST(a_call_reads_variables_as_they_are_and_allocates_nothing) {
    ct_variable w = ct_parameter_new("w", VECTOR(CT_F64, 2, 3));
    double x[] = {1, 0, 10}, y[2];
    ct_binding *b = bind_unary(times(w), (ct_array){x, NULL, CT_F64, 1, {2}, {16}},
                               doubles(y, NULL, 2), CT_NONE);
    ct_assign(w, VECTOR(CT_F64, 4, 5));
    ct_clear_caches(cx); /* Its pool could hide an allocation. */
    long before = memory.calls;
    expect_run(b, ct_binding_call(b));
    assert_int_equal(memory.calls, before);
    EXPECT_DOUBLES(y, 4, 50);

    ct_set_trainable(w, false);
    expect_refusal(b, ct_binding_call(b), CT_ERROR_ARGUMENT, "\"w\" has been frozen");
}

static ct_value squared_error(const ct_value *in, void *user) {
    (void)user;
    return total(ct_square(ct_sub(in[0], in[1])));
}

TEST(a_training_step_can_be_bound) {
    ct_variable w = ct_parameter_new("w", VECTOR(CT_F64, 0, 0));
    ct_sgd_options o = CT_SGD_DEFAULTS;
    o.learning_rate = 0.25;
    ct_function step =
        ct_trainer(ct_bind(function_of(2, squared_error, NULL), &w, 1), ct_sgd(cx, &o), NULL);
    double target[] = {8, 16}, loss;
    ct_binding *b = bind_unary(step, doubles(target, NULL, 2),
                               ct_row_major(&loss, CT_F64, CT_NO_DIMS), CT_NONE);
    ct_tensor first = ct_read(w);
    expect_run(b, ct_binding_call(b));
    ct_clear_caches(cx);
    long before = memory.calls;
    expect_run(b, ct_binding_call(b));
    assert_int_equal(memory.calls, before);
    EXPECT_DOUBLES(&loss, 80);
    EXPECT(w, 6, 12);
    EXPECT(first, 0, 0);

    ct_fail(cx, CT_ERROR_STOPPED, "earlier");
    expect_refusal(b, ct_binding_call(b), CT_ERROR_STOPPED, "earlier");
    expect_error(CT_ERROR_STOPPED, "earlier");
    EXPECT(w, 6, 12);
}

static ct_value look_up(const ct_value *in, void *user) {
    (void)user;
    return ct_lookup(in[0], in[1]);
}

TEST(a_cached_table_can_be_read_but_not_differentiated) {
    ct_variable table = ct_parameter_new("table", ct_cast(ct_iota(cx, CT_DIMS(100, 1)), CT_F64));
    ct_function f = ct_bind(function_of(2, look_up, NULL), &table, 1);
    int64_t id = 0;
    double row, cotangent;
    ct_array in = ct_row_major(&id, CT_I64, CT_NO_DIMS), out = doubles(&row, NULL, 1);
    ct_binding *b = bind_unary(f, in, out, CT_NONE);
    ct_cache_rows(table, 4, NULL);
    expect_refusal(b, ct_binding_call(b), CT_ERROR_ARGUMENT, "or cached since");
    b = bind_unary(f, in, out, CT_NONE);
    for (id = 0; id < 100; id += 9) {
        expect_run(b, ct_binding_call(b));
        EXPECT_DOUBLES(&row, (double)id);
    }
    assert_null(bind_unary(f, in, doubles(&row, &cotangent, 1), table));
    expect_error(CT_ERROR_UNSUPPORTED, "\"table\" is cached");
}

/* ---- Errors ---- */

/* (u, index) -> (2 u, an element). With a variable, it counts the calls there. */
static ct_value double_then_take(const ct_value *in, void *calls) {
    if (calls) ct_assign(*(ct_variable *)calls, ct_shift(*(ct_variable *)calls, 1));
    ct_tensor doubled = ct_scale(in[0], 2);
    return ct_pair(doubled, ct_take(doubled, in[1], 0));
}

TEST(a_call_that_fails_changes_no_argument_no_variable_and_not_the_context) {
    ct_variable calls = ct_variable_new("calls", VECTOR(CT_F64, 0));
    for (int counts = 0; counts < 2; counts++) {
        double u[] = {1, 2, 3}, element;
        int32_t index = 3;
        ct_array in[] = {doubles(u, NULL, 3), ct_row_major(&index, CT_I32, CT_DIMS(1))};
        ct_binding *b = ct_binding_new(function_of(2, double_then_take, counts ? &calls : NULL), in,
                                       2, (ct_array[]){in[0], doubles(&element, NULL, 1)}, 2, NULL);
        expect_refusal(b, ct_binding_call(b), CT_ERROR_INDEX, "take: index 3");
        expect_ok(cx);
        EXPECT_DOUBLES(u, 1, 2, 3);
        index = 1;
        expect_run(b, ct_binding_call(b));
        EXPECT_DOUBLES(&element, 4);
        EXPECT(calls, counts);
    }
}

TEST(the_search_for_nans_works_in_a_binding) {
    double u = INFINITY;
    ct_check_nans(cx, true);
    ct_binding *b =
        bind_unary(times(VECTOR(CT_F64, 0)), doubles(&u, NULL, 1), doubles(&u, NULL, 1), CT_NONE);
    expect_refusal(b, ct_binding_call(b), CT_ERROR_NAN, "mul");
}

typedef struct host_state {
    ct_binding *binding;
    enum { BEHAVES, FAILS, CALLS_AGAIN, FREES } does;
} host_state;

static ct_value on_host(const ct_value *x, void *user) {
    const host_state *s = user;
    if (s->does == FAILS) return ct_fail(cx, CT_ERROR_STOPPED, "the host says no");
    if (s->does == CALLS_AGAIN)
        expect_refusal(s->binding, ct_binding_call(s->binding), CT_ERROR_ARGUMENT, "is running");
    if (s->does == FREES) ct_binding_free(s->binding);
    return ct_scalar(cx, CT_F64, ct_item(*x) + 1);
}

TEST(a_bound_function_may_call_the_host) {
    host_state s = {.does = FAILS};
    double u = 0;
    ct_array a = ct_row_major(&u, CT_F64, CT_NO_DIMS);
    ct_function f = ct_host(function_of(1, on_host, &s), ct_scalar(cx, CT_F64, 0), NULL);
    ct_binding *b = s.binding = bind_unary(f, a, a, CT_NONE);
    expect_refusal(b, ct_binding_call(b), CT_ERROR_STOPPED, "the host says no");
    s.does = CALLS_AGAIN;
    expect_run(b, ct_binding_call(b));
    assert_string_equal(ct_binding_error(b), "");
    s.does = FREES;
    assert_int_equal(ct_binding_call(b), CT_OK);
    EXPECT_DOUBLES(&u, 2);
}

TEST(a_parallel_function_is_refused) {
    double u[2];
    ct_function f = ct_parallel(times(VECTOR(CT_F64, 1)), ct_mesh_new(cx, NULL), NULL);
    assert_null(bind_unary(f, doubles(u, NULL, 2), doubles(u, NULL, 2), CT_NONE));
    expect_error(CT_ERROR_UNSUPPORTED, "comes from ct_parallel");
}

/* ---- Lifetimes. The context frees the bindings that are left, in every test here. ---- */

TEST(a_copy_outlives_the_function_its_variables_and_the_original) {
    double u[] = {1, 2};
    ct_scope scope = ct_scope_open(cx);
    ct_binding *first = bind_unary(ct_jit(times(ct_variable_new("w", VECTOR(CT_F64, 3)))),
                                   doubles(u, NULL, 2), doubles(u, NULL, 2), CT_NONE);
    ct_binding *b = ct_binding_copy(first);
    ct_scope_close(scope);
    ct_binding_free(first);
    ct_clear_caches(cx);
    expect_run(b, ct_binding_call(b));
    EXPECT_DOUBLES(u, 3, 6);

    ct_binding_free(b);
    ct_clear_caches(cx);
    counter empty = {0};
    ct_context *other = counted_context(&empty, "avx512", 2);
    ct_clear_caches(other);
    assert_int_equal(memory.live, empty.live);
    ct_context_free(other);
}

/* ---- Threads ---- */

/* Large enough for the kernels to want threads of their own. */
enum { THREADS = 4, ROUNDS = 6, LENGTH = 1 << 15 };

static ct_value has_rounds_left(const ct_value *pair, void *user) {
    (void)user;
    return ct_greater(ct_at(*pair, 0), ct_scalar(pair->context, CT_I32, 0));
}

static ct_value one_round(const ct_value *in, void *user) {
    (void)user;
    return ct_pair(ct_shift(ct_at(in[1], 0), -1), ct_mul(in[0], ct_at(in[1], 1)));
}

/* (w, u, n) -> u w^n, by a loop, and an error unless n is below ROUNDS. */
static ct_value power(const ct_value *in, void *user) {
    ct_context *ct = in->context;
    ct_tensor n = ct_take(ct_cast(ct_iota(ct, CT_DIMS(ROUNDS)), CT_I32), in[2], 0);
    ct_function body = ct_bind(ct_function_new(ct, 2, one_round, user, NULL), in, 1);
    return ct_at(ct_while(ct_function_new(ct, 1, has_rounds_left, user, NULL), body,
                          ct_pair(n, in[1]), NULL),
                 1);
}

typedef struct worker {
    ct_binding *binding;
    int number, wrong;
    int32_t n;
    double u[LENGTH], du[LENGTH];
} worker;

static worker workers[THREADS];
static atomic_int finished;

static void *work(void *arg) {
    worker *w = arg;
    ct_binding *b = w->binding;
    w->wrong = ct_binding_move(b, 0, w->u, w->du) || ct_binding_move(b, 1, &w->n, NULL) ||
               ct_binding_move(b, 2, w->u, w->du);
    for (int round = 0; round <= ROUNDS; round++) {
        w->n = (round + w->number) % (ROUNDS + 1);
        for (int i = 0; i < LENGTH; i++) w->u[i] = w->du[i] = w->number + 1;
        double slope = 0, factor = 1 << w->n, start = w->number + 1;
        ct_status status = ct_binding_forward(b, round % 2);
        if (w->n == ROUNDS) {
            w->wrong += status != CT_ERROR_INDEX || !strstr(ct_binding_error(b), "index 6");
            continue;
        }
        w->wrong += status || ct_binding_backward(b, round % 2, &slope, 1) ||
                    slope != LENGTH * start * start * w->n * factor / 2;
        for (int i = 0; i < LENGTH; i++)
            w->wrong += w->u[i] != start * factor || w->du[i] != start * factor;
    }
    finished++;
    return NULL;
}

/* With the C library's allocator, since the counting one serves one thread. */
static ct_context *hire_workers(void) {
    ct_context_options options = CT_CONTEXT_DEFAULTS;
    options.threads = 2;
    ct_context *ct = ct_context_new(&options);
    ct_binding_options o = CT_BINDING_DEFAULTS;
    o.parameters = ct_parameter_new("w", ct_scalar(ct, CT_F64, 2));
    ct_array in[] = {doubles(workers->u, workers->du, LENGTH),
                     ct_row_major(&workers->n, CT_I32, CT_NO_DIMS)};
    ct_function f = ct_bind(ct_function_new(ct, 3, power, NULL, NULL), &o.parameters, 1);
    ct_binding *first = ct_binding_new(f, in, 2, in, 1, &o);
    for (int i = 0; i < THREADS; i++) {
        workers[i].binding = i ? ct_binding_copy(first) : first;
        workers[i].number = i;
        workers[i].wrong = -1;
    }
    finished = 0;
    expect_ok(ct);
    return ct;
}

static void dismiss_workers(ct_context *ct) {
    for (int i = 0; i < THREADS; i++) assert_int_equal(workers[i].wrong, 0);
    expect_ok(ct);
    ct_context_free(ct);
}

TEST(threads_run_their_copies_while_the_context_is_in_use) {
    ct_context *ct = hire_workers();
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
    while (finished < THREADS) {
        ct_clear_error(ct);
        ct_scope scope = ct_scope_open(ct);
        ct_call1(ct_jit(times(ct_scalar(ct, CT_F64, 3))), ct_full(ct, CT_F64, CT_DIMS(100), 1));
        ct_scope_close(scope);
        ct_clear_caches(ct);
        ct_fail(ct, CT_ERROR_STOPPED, "no concern of the workers");
        sched_yield();
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    ct_clear_error(ct);
    dismiss_workers(ct);
}

TEST(calls_work_inside_the_hosts_parallel_region) {
    ct_context *ct = hire_workers();
#ifdef _OPENMP
#pragma omp parallel for num_threads(THREADS)
#endif
    for (int i = 0; i < THREADS; i++) work(&workers[i]);
    dismiss_workers(ct);
}

/* The parent has used OpenMP's threads, which the child does not have. */
TEST(calls_work_in_a_forked_child) {
    ct_context *ct = hire_workers();
    for (int i = 0; i < THREADS; i++) work(&workers[i]);
    pid_t child = fork();
    if (!child) {
        alarm(60);
        work(workers);
        _exit(workers->wrong != 0);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    dismiss_workers(ct);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_call_reads_variables_as_they_are_and_allocates_nothing),
        CASE(a_training_step_can_be_bound),
        CASE(a_cached_table_can_be_read_but_not_differentiated),
        CASE(the_search_for_nans_works_in_a_binding),
        CASE(a_call_that_fails_changes_no_argument_no_variable_and_not_the_context),
        CASE(a_bound_function_may_call_the_host),
        CASE(a_parallel_function_is_refused),
        CASE(a_copy_outlives_the_function_its_variables_and_the_original),
        CASE(threads_run_their_copies_while_the_context_is_in_use),
        CASE(calls_work_inside_the_hosts_parallel_region),
        CASE(calls_work_in_a_forked_child),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
