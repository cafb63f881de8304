/* A host that traps every floating-point exception, and rounds in its own way. Most Arm processors
 * have no traps, and there the flags tell. */
#define _GNU_SOURCE /* NOLINT(cert-dcl37-c): for feenableexcept. */

#include "support/bindings.h"

#include "support/instances.h"

#include <fenv.h>
#include <float.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

typedef struct host_state {
    int traps, rounding, flags;
    bool rounds_up; /* On x86, fegetround asks only the x87. */
} host_state;

static host_state state_now(void) {
    host_state s = {fegetexcept(), fegetround(), fetestexcept(FE_ALL_EXCEPT), false};
    fenv_t saved;
    feholdexcept(&saved);
    volatile double one = 1, sum = one + DBL_MIN;
    s.rounds_up = sum > 1;
    fesetenv(&saved);
    return s;
}

static bool is_state(host_state s) {
    host_state now = state_now();
    return now.traps == s.traps && now.rounding == s.rounding && now.flags == s.flags &&
           now.rounds_up == s.rounds_up;
}

static host_state become_strict(void) {
    feclearexcept(FE_ALL_EXCEPT);
    fesetround(FE_UPWARD);
    feenableexcept(FE_ALL_EXCEPT);
    return state_now();
}

static void relax(host_state expected, const char *after) {
    bool is_kept = is_state(expected);
    fesetenv(FE_DFL_ENV);
    if (!is_kept) fail_test("%s has changed the floating-point state", after);
}

/* ---- Operators ---- */

static ct_value every_way(const instance *x) {
    ct_value results[] = {
        run_sample(x->in, (void *)x), ct_call(ct_jit(function_for(x, run_sample)), x->in, x->count),
        ct_call(ct_jit(ct_bind(function_for(x, run_sample), x->in, x->count)), NULL, 0)};
    return ct_tuple(cx, results, COUNT_OF(results));
}

static void check_sample(const instance *given) {
    static const sample *latest;
    if (given->sample == latest || given->largest < 2) return;
    latest = given->sample;
    instance x = instance_with(given, NUMBERS(NAN, INFINITY, 0, -FLT_MAX, FLT_MIN), "specials");
    if (given->sample->ordinary_only) x = *given;
    host_state strict = become_strict();
    ct_value results = every_way(&x);
    relax(strict, x.name);
    ct_clear_caches(cx);
    expect_close(results, every_way(&x), 0, x.name);
}

/* Eager, compiled, and folded as constants. */
TEST(no_operator_traps_or_rounds_as_the_host_does) { each_instance(cx, CT_F32, check_sample); }

/* ---- Other ways in ---- */

static ct_value awkward(const ct_value *x, void *user) {
    (void)user;
    return total(ct_add(ct_log(*x), ct_div(ct_exp(ct_scale(*x, 1e3)), *x)));
}

TEST(derivatives_reports_and_conversions_do_not_trap) {
    ct_tensor x = VECTOR(CT_F64, 0, -1, 3);
    ct_function f = function_of(1, awkward, NULL);
    char printed[64] = "";
    FILE *stream = fmemopen(printed, sizeof printed, "w");
    double y[3] = {0, -1, 3}, dy[3], sum, one = 1, huge = DBL_MAX;

    host_state strict = become_strict();
    ct_context_free(ct_context_new(NULL));
    ct_tensor compiled = ct_call1(ct_grad(f, NULL), x), watched = ct_watch(x);
    ct_record(cx, true);
    ct_tensor taped = ct_gradients(ct_call1(ct_jit(f), watched), watched, NULL);
    ct_record(cx, false);
    ct_report_text(ct_explain(f, &x, 1, NULL), CT_REPORT_TEXT);
    ct_variable w = ct_parameter_new("w", ct_scalar(cx, CT_F32, DBL_MIN));
    ct_flat_assign(w, &huge, 1);
    ct_print(stream, "w", ct_pair(w, ct_scalar(cx, CT_F32, 0.7)));
    ct_binding *b =
        bind_unary(f, doubles(y, dy, 3), (ct_array){&sum, &one, .dtype = CT_F64}, CT_NONE);
    bool ran =
        !ct_binding_call(b) && !ct_binding_forward(b, 0) && !ct_binding_backward(b, 0, NULL, 0);
    ct_scalar(cx, CT_I32, NAN);
    relax(strict, "a call");

    fclose(stream);
    expect_error(CT_ERROR_ARGUMENT, "i32 cannot hold nan");
    assert_true(ran && isnan(sum));
    assert_string_equal(printed, "w: f32[]{inf} f32[]{0.7}\n");
    expect_close(taped, compiled, 0, "the gradient");
    expect_numbers(compiled, (numbers){dy, 3}, 0);
}

/* The second has a trap waiting on the x87, for the host's next instruction there. */
TEST(the_hosts_flags_stay_raised) {
    ct_tensor x = VECTOR(CT_F64, 0, -1, 3);
    for (int traps = 0; traps < 2; traps++) {
        feclearexcept(FE_ALL_EXCEPT);
        feraiseexcept(FE_UNDERFLOW);
        if (traps) feenableexcept(FE_UNDERFLOW);
        int flags = fetestexcept(FE_ALL_EXCEPT);
        awkward(&x, NULL);
        int after = fetestexcept(FE_ALL_EXCEPT);
        fesetenv(FE_DFL_ENV);
        assert_true(flags & FE_UNDERFLOW);
        assert_int_equal(after, flags);
    }
}

static ct_value note_state(const ct_value *x, void *seen) {
    *(host_state *)seen = state_now();
    fesetround(FE_DOWNWARD);
    return *x;
}

static ct_value around_the_host(const ct_value *x, void *seen) {
    return awkward((ct_value[]){ct_call1(ct_host(function_of(1, note_state, seen), *x, NULL), *x)},
                   NULL);
}

TEST(a_host_call_runs_in_the_hosts_state_and_may_change_it) {
    ct_tensor x = VECTOR(CT_F64, 0, -1, 3);
    host_state seen = {0}, strict = become_strict(), changed = strict;
    ct_call1(ct_jit(function_of(1, around_the_host, &seen)), x);
    changed.rounding = FE_DOWNWARD;
    changed.rounds_up = false;
    relax(changed, "the rest of the plan");
    assert_true(seen.traps == strict.traps && seen.rounds_up && !seen.flags);
}

/* ---- Threads ---- */

static ct_value two_kernels(const ct_value *x, void *user) {
    ct_tensor half = ct_slice(*x, 0, 0, ct_count(*x) / 2);
    return ct_pair(ct_scale(ct_exp(*x), 0.1), awkward(&half, user));
}

static int count_threads_in(host_state s, int threads) {
    int count = 0;
#ifdef _OPENMP
#pragma omp parallel for num_threads(threads) schedule(static, 1) reduction(+ : count)
#endif
    for (int i = 0; i < threads; i++) count += is_state(s);
    return count;
}

static void *run_as_strict_host(void *in) {
    ct_context *ct = ((ct_value *)in)->context;
    host_state strict = become_strict();
    ct_function f = ct_jit(ct_function_new(ct, 1, two_kernels, NULL, NULL));
    ct_value *results = (ct_value *)in + 1;
    for (int round = 0; round < 2; round++) { /* The threads are new, and then the host's. */
        results[round] = ct_call1(f, *(ct_value *)in);
        if (count_threads_in(strict, (int)ct_threads(ct)) != ct_threads(ct))
            ct_fail(ct, CT_ERROR_INTERNAL, "a thread has lost the host's state");
    }
    return NULL;
}

/* A thread of its own has a pool of its own, so no other test meets the strict ones. */
TEST(the_teams_threads_are_quiet_and_end_in_the_hosts_state) {
    ct_context *ct = counted_context(&memory, NULL, 3);
    uint64_t seed = 1;
    ct_value values[3] = {random_tensor(ct, &seed, CT_F32, CT_DIMS(1 << 18), -200, 200)};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, run_as_strict_host, values), 0);
    pthread_join(thread, NULL);
    expect_ok(ct);
    ct_value usual = ct_call1(ct_jit(ct_function_new(ct, 1, two_kernels, NULL, NULL)), values[0]);
    for (int i = 1; i < 3; i++) expect_close(values[i], usual, 0, "the strict host's result");
    ct_context_free(ct);
}

TEST(signal_handlers_stay) {
    const int signals[] = {SIGFPE, SIGSEGV, SIGBUS, SIGILL, SIGINT, SIGTERM, SIGCHLD, SIGPIPE};
    struct sigaction before[COUNT_OF(signals)], after;
    for (size_t i = 0; i < COUNT_OF(signals); i++) sigaction(signals[i], NULL, &before[i]);
    ct_context *ct = counted_context(&memory, NULL, 2);
    ct_call1(ct_grad(ct_function_new(ct, 1, awkward, NULL, NULL), NULL),
             ct_full(ct, CT_F32, CT_DIMS(1 << 18), 0));
    expect_ok(ct);
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        sigaction(signals[i], NULL, &after);
        assert_true(after.sa_handler == before[i].sa_handler &&
                    after.sa_flags == before[i].sa_flags);
    }
    ct_context_free(ct);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(no_operator_traps_or_rounds_as_the_host_does),
        CASE(derivatives_reports_and_conversions_do_not_trap),
        CASE(the_hosts_flags_stay_raised),
        CASE(a_host_call_runs_in_the_hosts_state_and_may_change_it),
        CASE(the_teams_threads_are_quiet_and_end_in_the_hosts_state),
        CASE(signal_handlers_stay),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
