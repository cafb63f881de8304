/* A binding on a GPU, whose arrays all pass through copies. */
#include "gpu/support/gpu.h"
#include "support/bindings.h"

enum { ROWS = 3, COLUMNS = 2, STEPS = 4, WEIGHTS = COLUMNS * COLUMNS };

/* (w, u, order): enough kernels to be replayed, of which one can fail. */
static ct_value step(const ct_value *in, void *user) {
    (void)user;
    ct_tensor mixed = ct_matmul(ct_tanh(ct_matmul(ct_take(in[1], in[2], 0), in[0])), in[0]);
    return ct_add(in[1], ct_cumsum(mixed, 0, false, false));
}

/* Column-major, with a gap after each column. */
typedef struct solution {
    double u[COLUMNS][ROWS + 1], du[COLUMNS][ROWS + 1], dw[WEIGHTS];
} solution;

static solution solve_in(ct_context *in) {
    solution s = {{{1, 2, 3, 9}, {-1, 0.5, 0, 9}}, {{1, 0, 2, 9}, {0, 3, 1, 9}}, {0}};
    int32_t order[] = {2, 0, 1};
    ct_binding_options o = CT_BINDING_DEFAULTS;
    o.parameters = ct_parameter_new("w", ct_full(in, CT_F64, CT_DIMS(COLUMNS, COLUMNS), 0));
    ct_array arrays[] = {{s.u, s.du, CT_F64, 2, {ROWS, COLUMNS}, {sizeof(double), sizeof *s.u}},
                         ct_row_major(order, CT_I32, CT_DIMS(ROWS))};
    ct_function f = ct_bind(ct_function_new(in, 3, step, NULL, NULL), &o.parameters, 1);
    ct_binding *b = ct_binding_new(f, arrays, 2, arrays, 1, &o);
    ct_flat_assign(o.parameters, (double[]){0.1, -0.2, 0.3, 0.4}, WEIGHTS);
    expect_ok(in);

    for (int n = 0; n < STEPS; n++) expect_run(b, ct_binding_call(b));
    order[1] = ROWS;
    expect_refusal(b, ct_binding_call(b), CT_ERROR_INDEX, "index 3");
    order[1] = 0;
    for (int n = 0; n < STEPS; n++) expect_run(b, ct_binding_forward(b, n));
    for (int n = STEPS; n--;) expect_run(b, ct_binding_backward(b, n, s.dw, WEIGHTS));
    ct_binding_free(b);
    return s;
}

TEST(a_binding_gives_what_it_does_on_the_cpu) {
    solution got = solve_in(gx), expected = solve_in(cx);
    for (int i = 0; i < COLUMNS; i++) {
        expect_doubles(got.u[i], (numbers){expected.u[i], ROWS + 1}, 1e-12);
        expect_doubles(got.du[i], (numbers){expected.du[i], ROWS + 1}, 1e-12);
    }
    expect_doubles(got.dw, (numbers){expected.dw, WEIGHTS}, 1e-12);
}

int main(void) {
    const struct CMUnitTest tests[] = {GPU_CASE(a_binding_gives_what_it_does_on_the_cpu)};
    return cmocka_run_group_tests(tests, open_gpu, close_gpu);
}
