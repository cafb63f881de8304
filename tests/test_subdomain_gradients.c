/* Derivatives of a solver on three uneven subdomains, against one process that exchanges nothing.
 * That in turn is checked against central differences. */
#include "support/ranks.h"
#include "support/support.h"

enum { RANKS = 3, STEPS = 2, LOWER_WIDTH = 2, UPPER_WIDTH = 1, HIGHEST_ORDER = 3 };

static const int64_t starts[RANKS + 1] = {0, 4, 6, 9};

/* How the steps are spelt. */
typedef enum form {
    UNROLLED,
    SCAN,
    WHILE,
    CHECKPOINTED,
    CALLED,
    RECOMPUTED,
    BRANCH,
    RULE,
    FORMS
} form;

typedef struct problem {
    form form;
    bool periodic, has_mean;
    /* Rank 0 has no objective, and rank 1's is linear. Only rank 0 uses its argument. So whether an
     * exchange is used, or depends on the argument, differs between ranks at every order. */
    bool is_lopsided;
    int orders;
    const ct_mesh *mesh; /* NULL in one process, whose argument is the tuple of the ranks'. */
    int order;           /* Of the derivative that the objective is a function of. */
    double expected[HIGHEST_ORDER][RANKS][4];
} problem;

static ct_function function_on(ct_context *ct, size_t arity, ct_callback body, const problem *p) {
    ct_function_options o = CT_FUNCTION_DEFAULTS;
    o.user_size = sizeof *p;
    return ct_function_new(ct, arity, body, (void *)p, &o);
}

/* ---- The solver ---- */

static ct_tensor with_ghosts(ct_tensor u, const problem *p) {
    if (!p->mesh && p->periodic)
        return ct_pad_border(u, 0, LOWER_WIDTH, UPPER_WIDTH, CT_BORDER_WRAP);
    ct_tensor padded = ct_pad_border(u, 0, LOWER_WIDTH, UPPER_WIDTH, CT_BORDER_EDGE);
    ct_halo_options o = {sizeof o, {LOWER_WIDTH, UPPER_WIDTH}, p->periodic, NULL};
    return p->mesh ? ct_halo_exchange(padded, p->mesh, NULL, 0, &o) : padded;
}

static ct_value step(const ct_value *in, void *user) {
    const problem *p = user;
    ct_tensor u = in[0], g = with_ghosts(u, p);
    int64_t n = ct_dim(u, 0);
    ct_tensor flux = ct_sub(ct_mul(ct_slice(g, 0, 0, n), ct_slice(g, 0, 3, n + 3)),
                            ct_sin(ct_slice(g, 0, 1, n + 1)));
    if (p->has_mean)
        flux = ct_mul(flux, p->mesh ? ct_all_reduce(total(u), p->mesh, NULL) : total(u));
    return ct_add(u, ct_scale(flux, 0.3));
}

static ct_value scan_step(const ct_value *in, void *user) {
    return ct_pair(step(in, user), CT_NONE);
}

static ct_value has_steps_left(const ct_value *in, void *user) {
    (void)user;
    return ct_less(ct_at(in[0], 1), ct_scalar(in->context, CT_I64, STEPS));
}

static ct_value counted_step(const ct_value *in, void *user) {
    return ct_pair(step((ct_value[]){ct_at(in[0], 0)}, user), ct_shift(ct_at(in[0], 1), 1));
}

static ct_value unchanged(const ct_value *in, void *user) {
    (void)user;
    return in[0];
}

static ct_value step_rule(const ct_value *in, void *user) {
    ct_function pull_back = ct_vjp(function_on(in->context, 1, step, user), NULL);
    ct_value gradient = ct_at(call2(pull_back, ct_at(in[0], 0), in[2]), 1);
    return ct_tuple(in->context, &gradient, 1);
}

static ct_tensor one_step(ct_tensor u, const problem *p) {
    ct_context *ct = u.context;
    ct_function f = function_on(ct, 1, step, p);
    if (p->form == BRANCH)
        return ct_if(ct_is_finite(total(u)), f, function_on(ct, 1, unchanged, p), u);
    if (p->form == CALLED) f = ct_jit(f);
    if (p->form == RECOMPUTED) f = ct_recompute(f);
    if (p->form == RULE) f = ct_custom_gradient(f, function_on(ct, 3, step_rule, p));
    return ct_call1(f, u);
}

static ct_tensor solve(ct_tensor u, const problem *p) {
    ct_context *ct = u.context;
    if (p->form == SCAN)
        return ct_at(ct_scan(function_on(ct, 2, scan_step, p), u, CT_NONE,
                             &(ct_scan_options){sizeof(ct_scan_options), STEPS, false}),
                     0);
    if (p->form == WHILE || p->form == CHECKPOINTED)
        return ct_at(
            ct_while(function_on(ct, 1, has_steps_left, p), function_on(ct, 1, counted_step, p),
                     ct_pair(u, ct_scalar(ct, CT_I64, 0)),
                     &(ct_while_options){sizeof(ct_while_options), p->form == CHECKPOINTED}),
            0);
    for (int i = 0; i < STEPS; i++) u = one_step(u, p);
    return u;
}

/* ---- Objectives ---- */

static ct_tensor argument_of(ct_context *ct, int64_t rank) {
    static const double cells[] = {0.3, -0.5, 0.8, 0.1, -0.7, 0.4, 0.6, -0.2, 0.5};
    return ct_tensor_new(ct, CT_F64, CT_DIMS(starts[rank + 1] - starts[rank]),
                         cells + starts[rank]);
}

static ct_tensor first_state(ct_tensor x, int64_t rank, const problem *p) {
    return p->is_lopsided && rank > 0 ? argument_of(x.context, rank) : x;
}

static ct_tensor score(ct_tensor y, int64_t rank, const problem *p) {
    if (p->is_lopsided && rank == 0) return ct_scalar(y.context, CT_F64, 0);
    return total(p->is_lopsided && rank == 1 ? y : ct_sin(ct_scale(y, (double)(rank + 1))));
}

/* Of lopsided ranks only rank 0 has a gradient, so the roles are reversed at the higher orders. */
static ct_tensor score_gradient(ct_tensor g, int64_t rank, const problem *p) {
    return score(g, RANKS - 1 - rank, p);
}

static ct_value objective(const ct_value *in, void *user);

static ct_function objective_of(ct_context *ct, problem p, int order) {
    p.order = order;
    return function_on(ct, 1, objective, &p);
}

static ct_tensor joint_objective(ct_value x, const problem *p) {
    ct_tensor parts[RANKS], sum = ct_scalar(x.context, CT_F64, 0);
    for (int i = 0; i < RANKS; i++) parts[i] = first_state(ct_at(x, (size_t)i), i, p);
    ct_tensor u = solve(ct_concat(parts, RANKS, 0), p);
    for (int i = 0; i < RANKS; i++)
        sum = ct_add(sum, score(ct_slice(u, 0, starts[i], starts[i + 1]), i, p));
    return sum;
}

static ct_value objective(const ct_value *in, void *user) {
    const problem *p = user;
    int64_t rank = ct_mesh_rank(p->mesh, NULL);
    if (!p->order)
        return p->mesh ? score(solve(first_state(in[0], rank, p), p), rank, p)
                       : joint_objective(in[0], p);
    ct_value g = ct_call1(ct_grad(objective_of(in->context, *p, p->order - 1), NULL), in[0]);
    if (p->mesh) return score_gradient(g, rank, p);
    ct_tensor sum = ct_scalar(in->context, CT_F64, 0);
    for (int i = 0; i < RANKS; i++) sum = ct_add(sum, score_gradient(ct_at(g, (size_t)i), i, p));
    return sum;
}

/* ---- One process ---- */

static ct_value all_arguments(void) {
    ct_tensor x[RANKS];
    for (int i = 0; i < RANKS; i++) x[i] = argument_of(cx, i);
    return ct_tuple(cx, x, RANKS);
}

static void find_expected(problem *p) {
    for (int order = 0; order < p->orders; order++) {
        ct_value g = ct_call1(ct_grad(objective_of(cx, *p, order), NULL), all_arguments());
        for (size_t i = 0; i < RANKS; i++)
            ct_copy_to(ct_at(g, i), p->expected[order][i],
                       sizeof(double) * (size_t)ct_count(ct_at(g, i)));
        expect_ok(cx);
        assert_true(fabs(p->expected[order][0][3]) > 1e-3);
    }
}

static ct_value objective_of_three(const ct_value *in, void *user) {
    return joint_objective(ct_tuple(in->context, in, RANKS), user);
}

TEST(the_reference_matches_central_differences) {
    ct_tensor x[] = {argument_of(cx, 0), argument_of(cx, 1), argument_of(cx, 2)};
    problem p = {.periodic = true, .has_mean = true};
    expect_derivatives(function_on(cx, RANKS, objective_of_three, &p), x, HIGHEST_ORDER,
                       "the solver");
}

/* ---- The ranks ---- */

static void check(ct_tensor g, const problem *p, int order, const char *how) {
    ct_context *ct = ct_mesh_context(p->mesh);
    const double *wanted = p->expected[order][ct_mesh_rank(p->mesh, NULL)];
    ct_tensor expected = ct_tensor_new(ct, CT_F64, ct_shape(g), wanted);
    if (!(ct_item(total(ct_abs(ct_sub(g, expected)))) <
          1e-11 * (1 + ct_item(total(ct_abs(expected))))))
        ct_fail(ct, CT_ERROR_INTERNAL, "derivative %d is wrong %s, in form %d", order + 1, how,
                p->form);
}

static ct_tensor taped_gradient(ct_function f, ct_tensor x, const problem *p, int order,
                                bool compile) {
    ct_backward_options recorded = CT_BACKWARD_DEFAULTS, last = CT_BACKWARD_DEFAULTS;
    recorded.record = true;
    last.compile = compile;
    ct_record(x.context, true);
    x = ct_watch(x);
    ct_tensor y = ct_call1(f, x);
    for (int i = 0; i < order; i++)
        y = score_gradient(ct_gradients(y, x, &recorded), ct_mesh_rank(p->mesh, NULL), p);
    ct_record(x.context, false);
    return ct_gradients(y, x, &last);
}

static void check_derivatives(ct_mesh *mesh, void *user) {
    problem p = *(const problem *)user;
    p.mesh = mesh;
    ct_context *ct = ct_mesh_context(mesh);
    ct_tensor x = argument_of(ct, ct_mesh_rank(mesh, NULL));
    ct_function f = objective_of(ct, p, 0), compiled = ct_jit(f);
    for (int order = 0; order < p.orders; order++) {
        check(ct_call1(ct_grad(objective_of(ct, p, order), NULL), x), &p, order, "under ct_grad");
        check(taped_gradient(f, x, &p, order, false), &p, order, "on the tape");
        if (p.form == UNROLLED)
            check(taped_gradient(f, x, &p, order, true), &p, order, "in a compiled pass");
        if (p.form <= SCAN)
            check(taped_gradient(compiled, x, &p, order, false), &p, order, "through one node");
    }
}

static void check_problem(problem p, form first, form last) {
    find_expected(&p);
    for (p.form = first; p.form <= last; p.form++)
        expect_job_ok(run_ranks(RANKS, NULL, check_derivatives, &p));
}

TEST(three_derivatives_are_those_of_the_sum_of_the_objectives) {
    check_problem((problem){.periodic = true, .has_mean = true, .orders = 3}, UNROLLED, UNROLLED);
}

TEST(a_rank_need_not_use_what_it_receives_or_differentiate_what_it_sends) {
    check_problem((problem){.is_lopsided = true, .orders = 3}, UNROLLED, UNROLLED);
    check_problem((problem){.has_mean = true, .is_lopsided = true, .orders = 2}, UNROLLED,
                  UNROLLED);
}

TEST(the_same_in_loops_calls_branches_and_rules) {
    check_problem((problem){.periodic = true, .is_lopsided = true, .orders = 2}, SCAN, FORMS - 1);
}

static void check_direction(ct_mesh *mesh, void *user) {
    problem p = *(const problem *)user;
    p.mesh = mesh;
    ct_context *ct = ct_mesh_context(mesh);
    ct_function f = objective_of(ct, p, 0);
    ct_tensor x = argument_of(ct, ct_mesh_rank(mesh, NULL)), v = ct_cos(ct_scale(x, 9));
    const double h = 1e-5;
    double above = ct_item(ct_call1(f, ct_add(x, ct_scale(v, h))));
    double slope = (above - ct_item(ct_call1(f, ct_sub(x, ct_scale(v, h))))) / (2 * h);
    RANK_CHECK(ct, fabs(ct_item(ct_at(call2(ct_jvp(f, NULL), x, v), 1)) - slope) < 1e-8);

    ct_tensor along = total(ct_mul(ct_call1(ct_grad(f, NULL), x), v));
    double whole = ct_item(ct_all_reduce(ct_scalar(ct, CT_F64, slope), mesh, NULL));
    RANK_CHECK(ct, fabs(whole) > 0.01 &&
                       fabs(ct_item(ct_all_reduce(along, mesh, NULL)) - whole) < 1e-8);
}

TEST(tangents_and_gradients_match_central_differences_on_the_ranks) {
    for (int is_lopsided = 0; is_lopsided < 2; is_lopsided++)
        expect_job_ok(run_ranks(RANKS, NULL, check_direction,
                                &(problem){SCAN, true, true, .is_lopsided = is_lopsided}));
}

/* ---- What the tape holds for other ranks ---- */

static int64_t sums_so_far(const ct_mesh *mesh) {
    return traffic_of(mesh)->started[CTI_ALL_REDUCE];
}

/* Its own pass must not take the sum that the outer pass has yet to reach. */
static ct_value differentiating_hook(const ct_value *in, void *user) {
    (void)user;
    ct_record(in->context, true);
    ct_tensor half = ct_watch(ct_scalar(in->context, CT_F64, 0.5));
    return ct_mul(in[0], ct_gradients(ct_square(half), half, NULL));
}

static void run_passes_in_turn(ct_mesh *mesh, void *user) {
    (void)user;
    ct_context *ct = ct_mesh_context(mesh);
    ct_backward_options keep = CT_BACKWARD_DEFAULTS;
    keep.keep = true;
    ct_record(ct, true);
    ct_tensor x = ct_watch(ct_scalar(ct, CT_F64, 3));
    ct_tensor factor = ct_all_reduce(ct_scalar(ct, CT_F64, 1), mesh, NULL);
    ct_tensor y = ct_hook(ct_all_reduce(ct_square(x), mesh, NULL),
                          ct_function_new(ct, 1, differentiating_hook, NULL, NULL));
    RANK_CHECK(ct, ct_item(ct_gradients(y, x, &keep)) == 12 && sums_so_far(mesh) == 4);
    RANK_CHECK(ct, ct_item(ct_gradients(y, x, NULL)) == 12 && sums_so_far(mesh) == 6);
    /* A sum of constants serves on after its pass. */
    RANK_CHECK(ct,
               ct_item(ct_gradients(ct_mul(x, factor), x, NULL)) == 2 && sums_so_far(mesh) == 6);
    ct_all_reduce(x, mesh, NULL); /* The context frees this one. */
}

TEST(every_pass_runs_an_exchange_until_one_has_freed_it) {
    expect_job_ok(run_ranks(2, NULL, run_passes_in_turn, NULL));
}

static void watch_late_on_one_rank(ct_mesh *mesh, void *user) {
    (void)user;
    ct_context *ct = ct_mesh_context(mesh);
    bool is_late = ct_mesh_rank(mesh, NULL) == 1;
    ct_record(ct, true);
    ct_tensor x = ct_scalar(ct, CT_F64, 3);
    if (!is_late) x = ct_watch(x);
    ct_tensor sum = ct_all_reduce(x, mesh, NULL);
    if (is_late) x = ct_watch(x);
    RANK_CHECK(ct, ct_item(ct_gradients(ct_mul(sum, x), x, NULL)) == (is_late ? 6 : 12));
}

TEST(a_pass_reaches_exchanges_that_are_older_than_its_subjects) {
    expect_job_ok(run_ranks(2, NULL, watch_late_on_one_rank, NULL));
}

static ct_value sine_on_one_rank(const ct_value *in, void *mesh) {
    ct_tensor sum = ct_all_reduce(in[0], mesh, NULL);
    return ct_mesh_rank(mesh, NULL) ? ct_sin(sum) : sum;
}

static void differentiate_node_twice(ct_mesh *mesh, void *user) {
    (void)user;
    ct_context *ct = ct_mesh_context(mesh);
    ct_function f = ct_jit(ct_function_new(ct, 1, sine_on_one_rank, mesh, NULL));
    ct_backward_options recorded = CT_BACKWARD_DEFAULTS;
    recorded.record = true;
    ct_record(ct, true);
    ct_tensor x = ct_watch(ct_scalar(ct, CT_F64, 0.5));
    ct_tensor second = ct_gradients(ct_gradients(ct_call1(f, x), x, &recorded), x, NULL);
    RANK_CHECK(ct, fabs(ct_item(second) + 2 * sin(1)) < 1e-14);
}

TEST(a_compiled_node_may_have_residuals_on_one_rank_alone) {
    expect_job_ok(run_ranks(2, NULL, differentiate_node_twice, NULL));
}

TEST(an_exchange_behind_a_freed_pass_fails_once_and_says_why) {
    ct_record(cx, true);
    ct_tensor x = ct_watch(ct_scalar(cx, CT_F64, 3)), y = ct_square(x);
    ct_backward(y, NULL);
    ct_all_reduce(y, ct_mesh_new(cx, NULL), NULL);
    ct_backward(ct_neg(x), NULL);
    expect_error(CT_ERROR_ARGUMENT, "turn recording off for those that need no gradient");
    ct_backward(ct_neg(x), NULL);
    EXPECT(ct_gradient_of(x), 5);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(the_reference_matches_central_differences),
        CASE(three_derivatives_are_those_of_the_sum_of_the_objectives),
        CASE(a_rank_need_not_use_what_it_receives_or_differentiate_what_it_sends),
        CASE(the_same_in_loops_calls_branches_and_rules),
        CASE(tangents_and_gradients_match_central_differences_on_the_ranks),
        CASE(every_pass_runs_an_exchange_until_one_has_freed_it),
        CASE(a_pass_reaches_exchanges_that_are_older_than_its_subjects),
        CASE(a_compiled_node_may_have_residuals_on_one_rank_alone),
        CASE(an_exchange_behind_a_freed_pass_fails_once_and_says_why),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
