#include "page.h"

#include <omp.h>

enum { CELLS = 3 };

#include "inside-a-solver.functions.inc"

static void die(const char *message) { check(false, __FILE__, __LINE__, message); }

static void advect(double *u) {
    for (int i = 0; i < CELLS; i++) u[i] *= 0.5;
}

static void advect_adjoint(double *du) { advect(du); }

/* Of the sum of the cells. */
static void loss_gradient(const double *u, double *du) {
    for (int i = 0; i < CELLS; i++) du[i] = 1;
}

/* With weights of 0, a bias adds 0.01 at each step, which is then halved at each. */
static void differentiate(void) {
    ct_layer_options doubles = CT_LAYER_DEFAULTS;
    doubles.dtype = CT_F64;
    ct_function network = ct_linear_layer("closure", key, CELLS, CELLS, &doubles);
    double gradient[CELLS * CELLS + CELLS] = {0};
    ct_flat_assign(network, gradient, ct_flat_size(network));
    int steps = 2;
#include "inside-a-solver.inc"
    CHECK(fabs(gradient[CELLS * CELLS] - 0.01 * (0.5 + 0.25)) < 1e-15);
}

static ct_value negated(const ct_value *in, void *user) { return ct_neg(*in); }

static void on_threads(void) {
    enum { threads = 2, columns = 4, rows = 2 };
    double u[columns * rows] = {1, 2, 3, 4, 5, 6, 7, 8}, tendency[columns * rows];
    ct_array in = ct_row_major(u, CT_F64, CT_DIMS(rows));
    ct_array out = ct_row_major(tendency, CT_F64, CT_DIMS(rows));
    ct_binding *copies[threads],
        *column_physics =
            ct_binding_new(ct_function_new(ct, 1, negated, NULL, NULL), &in, 1, &out, 1, NULL);
    ct_status status[columns];
    omp_set_num_threads(threads);
#include "threads.inc"
    for (int i = 0; i < columns * rows; i++) CHECK(!status[i / rows] && tendency[i] == -u[i]);
}

static void run_page(void) {
    differentiate();
    on_threads();
}
