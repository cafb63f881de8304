/* Forward passes whose cotangents come later, and parameters as one vector. */
#include "support/bindings.h"

#include "support/failing.h"
#include "support/ranks.h"
#include "support/syntax.h"

#include <stdlib.h>

/* ---- A solver's time steps ---- */

enum { CELLS = 6, HIDDEN = 3, STEPS = 100, PARAMETERS = 2 * CELLS * HIDDEN + HIDDEN + CELLS };

static ct_function network(void) {
    ct_layer_options o = CT_LAYER_DEFAULTS;
    o.dtype = CT_F64;
    ct_function layers[] = {ct_linear_layer("in", ct_key(cx, 1), CELLS, HIDDEN, &o),
                            ct_activation_layer(cx, ct_tanh),
                            ct_linear_layer("out", ct_key(cx, 2), HIDDEN, CELLS, &o)};
    return ct_sequential(cx, layers, COUNT_OF(layers));
}

/* (network, u). Its backward pass reads the argument, the result and values between. */
static ct_value time_step(const ct_value *in, void *user) {
    (void)user;
    ct_tensor change = ct_mul(ct_call1(in[0], in[1]), ct_cos(in[1]));
    return ct_exp(ct_add(ct_log(in[1]), ct_scale(change, 0.02)));
}

typedef struct solver {
    ct_function network;
    ct_binding *step;
    double u[CELLS], cotangent[CELLS];
} solver;

static void solver_init(solver *s) {
    s->network = network();
    ct_array state = doubles(s->u, s->cotangent, CELLS);
    s->step = bind_unary(ct_bind(function_of(2, time_step, NULL), &s->network, 1), state, state,
                         s->network);
}

/* `x` is the first state, then the parameters. Between steps the host mixes the cells by itself. */
static double solve(solver *s, const double *x, bool records) {
    memcpy(s->u, x, sizeof s->u);
    ct_flat_assign(s->network, x + CELLS, PARAMETERS);
    for (int n = 0; n < STEPS; n++) {
        expect_run(s->step, records ? ct_binding_forward(s->step, n) : ct_binding_call(s->step));
        for (int i = 1; i < CELLS; i++) s->u[i] = 0.99 * s->u[i] + 0.01 * s->u[i - 1];
    }
    double loss = 0;
    for (int i = 0; i < CELLS; i++) loss += s->u[i] * s->u[i] / 2;
    return loss;
}

static void solve_adjoint(solver *s, const double *last, double *gradient) {
    memcpy(s->cotangent, last, sizeof s->cotangent);
    memset(gradient + CELLS, 0, PARAMETERS * sizeof *gradient);
    for (int n = STEPS - 1; n >= 0; n--) {
        for (int i = CELLS - 1; i >= 1; i--) {
            s->cotangent[i - 1] += 0.01 * s->cotangent[i];
            s->cotangent[i] *= 0.99;
        }
        expect_run(s->step, ct_binding_backward(s->step, n, gradient + CELLS, PARAMETERS));
    }
    memcpy(gradient, s->cotangent, sizeof s->cotangent);
}

static void random_start(double *x) {
    uint64_t seed = 1;
    for (int i = 0; i < CELLS + PARAMETERS; i++) x[i] = (i < CELLS) + random_real(&seed) / 2;
}

/* The differences come between the passes, so they overwrite the state and the parameters. */
TEST(a_hundred_outstanding_steps_over_one_array_match_finite_differences) {
    solver s;
    solver_init(&s);
    double x[CELLS + PARAMETERS], last[CELLS], expected[COUNT_OF(x)], gradient[COUNT_OF(x)];
    random_start(x);
    double loss = solve(&s, x, true), h = 1e-5;
    memcpy(last, s.u, sizeof last);
    expect_doubles(&loss, NUMBERS(solve(&s, x, false)), 1e-13);
    for (size_t i = 0; i < COUNT_OF(x); i++) {
        double middle = x[i];
        x[i] = middle + h;
        expected[i] = solve(&s, x, false) / (2 * h);
        x[i] = middle - h;
        expected[i] -= solve(&s, x, false) / (2 * h);
        x[i] = middle;
        assert_true(fabs(expected[i]) > 1e-4);
    }
    ct_flat_assign(s.network, (double[PARAMETERS]){0}, PARAMETERS);
    for (int round = 0; round < 2; round++) {
        solve_adjoint(&s, last, gradient);
        expect_doubles(gradient, (numbers){expected, COUNT_OF(x)}, 1e-7);
    }
}

TEST(records_that_are_used_again_take_no_memory) {
    solver s;
    solver_init(&s);
    double x[CELLS + PARAMETERS], gradient[COUNT_OF(x)];
    random_start(x);
    solve(&s, x, true);
    ct_clear_caches(cx);
    long before = memory.calls;
    for (int n = 0; n < STEPS; n++) expect_run(s.step, ct_binding_forward(s.step, n));
    solve_adjoint(&s, s.u, gradient);
    assert_int_equal(memory.calls, before);
}

TEST(a_record_must_be_filled_first) {
    solver s = {.u = {1, 1, 1, 1, 1, 1}};
    solver_init(&s);
    ct_binding *b = s.step;
    double flat[PARAMETERS];
    expect_refusal(b, ct_binding_backward(b, 0, NULL, 0), CT_ERROR_ARGUMENT, "record 0 is empty");
    expect_run(b, ct_binding_forward(b, 7));
    expect_refusal(b, ct_binding_backward(b, 6, NULL, 0), CT_ERROR_ARGUMENT, "record 6 is empty");
    expect_refusal(b, ct_binding_backward(b, -1, NULL, 0), CT_ERROR_ARGUMENT, "record -1 is empty");
    expect_refusal(b, ct_binding_forward(b, -1), CT_ERROR_ARGUMENT, "there is no record -1");
    expect_refusal(b, ct_binding_forward(b, INT64_MAX), CT_ERROR_ARGUMENT, "there is no record");
    expect_refusal(b, ct_binding_backward(b, 7, flat, 3), CT_ERROR_ARGUMENT,
                   "have 45 elements, but the vector has 3");
    ct_binding *copy = ct_binding_copy(b);
    expect_refusal(copy, ct_binding_backward(copy, 7, NULL, 0), CT_ERROR_ARGUMENT, "is empty");
    expect_run(b, ct_binding_backward(b, 7, NULL, 0));
    assert_string_equal(ct_binding_error(b), "");
}

/* ---- Loops, whose residuals are boxes ---- */

static ct_value is_small(const ct_value *x, void *user) {
    (void)user;
    return ct_less(total(*x), ct_scalar_like(*x, 100));
}

static ct_value squared(const ct_value *x, void *user) {
    (void)user;
    return ct_square(*x);
}

static ct_value square_until_large(const ct_value *x, void *user) {
    (void)user;
    return ct_while(function_of(1, is_small, NULL), function_of(1, squared, NULL), *x, NULL);
}

TEST(each_record_keeps_its_own_number_of_rounds) {
    double u, slope;
    ct_array x = doubles(&u, &slope, 1);
    ct_binding *b = bind_unary(function_of(1, square_until_large, NULL), x, x, CT_NONE);
    const double starts[] = {2, 200, 11, 4}, slopes[] = {8 * 128, 1, 22, 4 * 64};
    long calls = 0;
    for (int round = 0; round < 3; round++) {
        calls = memory.calls;
        for (int n = 0; n < 4; n++) {
            u = starts[n];
            expect_run(b, ct_binding_forward(b, n));
        }
        for (int n = 0; n < 8; n++) {
            slope = 1;
            expect_run(b, ct_binding_backward(b, n % 4, NULL, 0));
            assert_true(slope == slopes[n % 4]);
        }
    }
    assert_int_equal(memory.calls, calls);
}

TEST(a_forward_pass_that_fails_leaves_its_record_empty) {
    ct_context_options o = CT_CONTEXT_DEFAULTS;
    ct_allocator counting = counted_allocator(&memory);
    o.allocator = &counting;
    o.max_iterations = 20;
    ct_context *usual = cx;
    cx = ct_context_new(&o);
    double u = 2, slope = 1;
    ct_array x = doubles(&u, &slope, 1);
    ct_binding *b = bind_unary(function_of(1, square_until_large, NULL), x, x, CT_NONE);
    expect_run(b, ct_binding_forward(b, 0));
    u = 0.5;
    expect_refusal(b, ct_binding_forward(b, 0), CT_ERROR_LIMIT, "max_iterations");
    assert_true(u == 0.5);
    expect_refusal(b, ct_binding_backward(b, 0, NULL, 0), CT_ERROR_ARGUMENT, "record 0 is empty");
    expect_ok(cx);
    ct_context_free(cx);
    cx = usual;
}

/* ---- What gets a gradient ---- */

/* (a, b, counter, x, y) -> (a x, b / y), and counts the calls. */
static ct_value two_products(const ct_value *in, void *user) {
    (void)user;
    ct_assign(in[2], ct_shift(in[2], 1));
    return ct_pair(ct_mul(ct_cast(in[0], CT_F64), in[3]), ct_div(in[1], in[4]));
}

TEST(what_no_cotangent_reaches_gets_zeros) {
    ct_value variables[] = {ct_parameter_new("a", VECTOR(CT_F32, 2, 3)),
                            ct_parameter_new("b", VECTOR(CT_F64, 5)),
                            ct_variable_new("counter", VECTOR(CT_F64, 0))};
    ct_function f = ct_bind(function_of(5, two_products, NULL), variables, 3);
    double x[] = {10, 20}, y = 0, dx[2], dy = 7, first[2], second, cotangent[] = {1, -1};
    ct_array in[] = {doubles(x, dx, 2), doubles(&y, &dy, 1)};
    ct_array out[] = {doubles(first, cotangent, 2), doubles(&second, NULL, 1)};
    ct_binding_options o = CT_BINDING_DEFAULTS;
    o.parameters = ct_tuple(
        cx, (ct_value[]){ct_parameter_new("unread", VECTOR(CT_F64, 1)), variables[1], f}, 3);
    ct_binding *b = ct_binding_new(f, in, 2, out, 2, &o);
    double flat[] = {100, 200, 300, 400};
    expect_run(b, ct_binding_forward(b, 0));
    expect_run(b, ct_binding_backward(b, 0, flat, 4));
    EXPECT_DOUBLES(first, 20, 60);
    EXPECT_DOUBLES(dx, 2, -3);
    EXPECT_DOUBLES(&dy, 0);
    EXPECT_DOUBLES(flat, 100, 200, 310, 380);
    EXPECT(variables[2], 1);
}

static ct_value constant(const ct_value *x, void *user) {
    (void)user;
    return ct_scalar_like(*x, 4);
}

TEST(a_constant_function_has_a_gradient_too) {
    double x[] = {1, 2}, dx[] = {5, 5}, y, dy = 1;
    ct_binding *b = bind_unary(function_of(1, constant, NULL), doubles(x, dx, 2),
                               (ct_array){&y, &dy, .dtype = CT_F64}, CT_NONE);
    expect_run(b, ct_binding_forward(b, 0));
    expect_run(b, ct_binding_backward(b, 0, NULL, 0));
    EXPECT_DOUBLES(&y, 4);
    EXPECT_DOUBLES(dx, 0, 0);
}

/* (table, ids) */
static ct_value hooked_lookup(const ct_value *in, void *user) {
    (void)user;
    return ct_hook(ct_lookup(in[0], in[1]), function_of(1, squared, NULL));
}

TEST(a_table_gets_a_dense_gradient_through_a_hook_in_the_function) {
    ct_variable table = ct_parameter_new("table", ct_full(cx, CT_F64, CT_DIMS(3, 1), 0));
    int64_t ids[] = {2, 0, 2};
    double rows[3], cotangent[] = {1, 2, 3}, flat[3] = {0};
    ct_binding *b = bind_unary(ct_bind(function_of(2, hooked_lookup, NULL), &table, 1),
                               ct_row_major(ids, CT_I64, CT_DIMS(3)),
                               (ct_array){rows, cotangent, CT_F64, 2, {3, 1}, {8}}, table);
    expect_ok(cx);
    expect_run(b, ct_binding_forward(b, 0));
    memset(ids, 0, sizeof ids);
    expect_run(b, ct_binding_backward(b, 0, flat, 3));
    EXPECT_DOUBLES(flat, 4, 0, 10);
}

TEST(a_parameters_hook_is_refused) {
    ct_function net = network();
    ct_set_hook(ct_at(ct_variables(net), 0), function_of(1, squared, NULL));
    double u[CELLS], du[CELLS];
    assert_null(bind_unary(net, doubles(u, du, CELLS), doubles(u, du, CELLS), net));
    expect_error(CT_ERROR_UNSUPPORTED, "\"in.bias\" has a hook");
}

/* ---- Random programs ---- */

enum { ELEMENTS = (INPUTS + VARIABLES) * WIDTH };

static double interpreted(const syntax *program, double *start, int changed, double by) {
    double middle = start[changed];
    start[changed] += by;
    outcome o = interpret_program(program, start, &(census){0});
    start[changed] = middle;
    return o.result[0] - 2 * o.result[1];
}

/* The result takes the place of the first input. Returns whether it was far from every decision. */
static bool check_program(uint64_t seed) {
    static syntax program;
    generate_program(&program, next_random(&seed));
    double start[ELEMENTS], x[ELEMENTS], gradient[ELEMENTS] = {1, -2}, expected[ELEMENTS], h = 1e-6;
    for (int i = 0; i < ELEMENTS; i++) x[i] = start[i] = 1.5 * random_real(&seed);
    outcome o = interpret_program(&program, start, &(census){0});
    if (o.margin < 100 * h) return false;

    world w = {0};
    for (int i = 0; i < VARIABLES; i++)
        w.variables[i] = ct_variable_new(
            "v", ct_tensor_new(cx, CT_F64, CT_DIMS(WIDTH), x + (size_t)(INPUTS + i) * WIDTH));
    ct_array in[] = {doubles(x, gradient, WIDTH), doubles(x + WIDTH, gradient + WIDTH, WIDTH)};
    ct_binding *b = ct_binding_new(program_function(&program, &w), in, INPUTS, in, 1, NULL);
    expect_ok(cx);
    expect_run(b, ct_binding_forward(b, 0));
    expect_doubles(x, (numbers){o.result, WIDTH}, 1e-10);
    for (int i = 0; i < VARIABLES; i++)
        expect_numbers(w.variables[i], (numbers){o.variables[i], WIDTH}, 1e-10);

    expect_run(b, ct_binding_backward(b, 0, NULL, 0));
    expect_doubles(&w.reports, NUMBERS(o.reports), 1e-10);
    for (int i = 0; i < INPUTS * WIDTH; i++)
        expected[i] =
            (interpreted(&program, start, i, h) - interpreted(&program, start, i, -h)) / (2 * h);
    expect_doubles(gradient, (numbers){expected, (size_t)INPUTS * WIDTH}, 1e-6);
    ct_binding_free(b);
    return true;
}

/* They have branches, loops, recursion, assignments, host calls and derivatives inside. */
TEST(random_programs_match_the_interpreter_and_its_differences) {
    int count = program_count() / 3, checked = 0;
    for (int i = 0; i < count; i++) {
        ct_scope scope = ct_scope_open(cx);
        checked += check_program((uint64_t)first_program() + (uint64_t)i);
        ct_clear_caches(cx);
        ct_scope_close(scope);
    }
    assert_true(checked >= count * 9 / 10);
}

/* ---- Collectives ---- */

static ct_value share_of_total(const ct_value *x, void *mesh) {
    return ct_div(*x, ct_all_reduce(total(*x), mesh, NULL));
}

/* Rank r has r + 1 elements, each r + 1, so the total is 14. The objective is the first share. */
static void differentiate_shares(ct_mesh *mesh, void *user) {
    ct_context *ct = ct_mesh_context(mesh);
    int64_t count = ct_mesh_rank(mesh, NULL) + 1;
    double u[3], du[3] = {count == 1};
    for (int i = 0; i < count; i++) u[i] = (double)count;
    ct_array a = doubles(u, du, count);
    ct_binding *b = bind_unary(ct_function_new(ct, 1, share_of_total, mesh, NULL), a, a, CT_NONE);
    RANK_CHECK(ct, ct_binding_forward(b, 0) == CT_OK);
    bool errs = user && count == 2;
    ct_status status = ct_binding_backward(b, errs, NULL, 0);
    if (user) return;
    RANK_CHECK(ct, status == CT_OK && fabs(u[0] - (double)count / 14) < 1e-15);
    RANK_CHECK(ct, fabs(du[count - 1] - (count == 1 ? 13.0 : -1.0) / 196) < 1e-15);
}

TEST(ranks_of_uneven_sizes_get_the_whole_gradient) {
    expect_job_ok(run_ranks(3, NULL, differentiate_shares, NULL));
}

TEST(a_rank_that_cannot_start_its_pass_ends_the_job) {
    expect_job_end(run_ranks(3, NULL, differentiate_shares, "errs"), true, "record 1 is empty");
}

/* ---- The flat vector ---- */

TEST(the_flat_vector_has_each_trainable_parameter_once) {
    ct_variable a = ct_parameter_new("a", VECTOR(CT_F32, 1, 2)),
                frozen = ct_parameter_new("frozen", VECTOR(CT_F64, 9)),
                b = ct_parameter_new("b", VECTOR(CT_F64, 0.1));
    ct_set_trainable(frozen, false);
    ct_function hidden = ct_jit(ct_bind(function_of(2, time_step, NULL), &a, 1));
    ct_value all = ct_tuple(cx, (ct_value[]){b, frozen, ct_read(a), hidden, b}, 5);
    double flat[3];
    assert_int_equal(ct_flat_size(all), 3);
    assert_true(ct_flat_read(all, flat, 3));
    EXPECT_DOUBLES(flat, 0.1, 1, 2);

    ct_tensor before = ct_read(b);
    assert_true(ct_flat_assign(all, (double[]){0.3, 4, 5}, 3));
    EXPECT(a, 4, 5);
    EXPECT(b, 0.3);
    EXPECT(before, 0.1);
    assert_false(ct_flat_assign(all, flat, 2));
    expect_error(CT_ERROR_ARGUMENT,
                 "flat_assign: the parameters have 3 elements, but the vector has 2");
    assert_false(ct_flat_read(all, NULL, 3));
    expect_error(CT_ERROR_ARGUMENT, "but the vector has 0");
    EXPECT(b, 0.3);
}

/* ---- Out of memory ---- */

static ct_value scaled_squares(const ct_value *in, void *user) {
    return square_until_large((ct_value[]){ct_mul(in[0], in[1])}, user);
}

static double bind_and_differentiate(void) {
    double u[] = {1, 0, 2}, du[] = {1, 0, 1}, flat = 0;
    ct_variable scale = ct_parameter_new("scale", ct_scalar(cx, CT_F64, 1));
    ct_flat_assign(scale, &(double){2}, 1);
    ct_array a = {u, du, CT_F64, 1, {2}, {16}};
    ct_binding *b = ct_binding_copy(
        bind_unary(ct_bind(function_of(2, scaled_squares, NULL), &scale, 1), a, a, scale));
    ct_status status = ct_binding_forward(b, 3);
    if (status == CT_OK) status = ct_binding_backward(b, 3, &flat, 1);
    if (status != CT_OK) return ct_item(ct_fail(cx, status, "%s", ct_binding_error(b)));
    assert_true(flat == 32 + 512);
    return flat;
}

TEST(each_allocation_may_fail) { fail_each_allocation(bind_and_differentiate); }

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_hundred_outstanding_steps_over_one_array_match_finite_differences),
        CASE(records_that_are_used_again_take_no_memory),
        CASE(a_record_must_be_filled_first),
        CASE(each_record_keeps_its_own_number_of_rounds),
        CASE(a_forward_pass_that_fails_leaves_its_record_empty),
        CASE(what_no_cotangent_reaches_gets_zeros),
        CASE(a_constant_function_has_a_gradient_too),
        CASE(a_table_gets_a_dense_gradient_through_a_hook_in_the_function),
        CASE(a_parameters_hook_is_refused),
        CASE(random_programs_match_the_interpreter_and_its_differences),
        CASE(ranks_of_uneven_sizes_get_the_whole_gradient),
        CASE(a_rank_that_cannot_start_its_pass_ends_the_job),
        CASE(the_flat_vector_has_each_trainable_parameter_once),
        CASE(each_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
