/* The values and the errors of the halo exchange, on ranks that are threads. */
#include "support/ranks.h"
#include "support/support.h"

#include <string.h>

enum { ROWS = 7, COLUMNS = 8, MOST_CELLS = 256, UNFILLED = 1 };

static const char *const mesh_axes[] = {"y", "x"};
static const int64_t grid[] = {ROWS, COLUMNS};

typedef struct trial {
    ct_halo_options along[2];
    ct_dtype dtype;
    const ct_mesh *mesh;
} trial;

/* Cells beyond an open end have numbers too, as a boundary condition would give them. */
static double cell_at(const trial *t, const int64_t *at) {
    int64_t wrapped[2];
    for (int i = 0; i < 2; i++)
        wrapped[i] = t->along[i].periodic ? (at[i] + grid[i]) % grid[i] : at[i];
    return (double)(16 * (wrapped[0] + 3) + wrapped[1] + 3);
}

static bool is_to_be_received(const trial *t, int axis, ct_range own, int64_t at) {
    bool exists = t->along[axis].periodic || (at >= 0 && at < grid[axis]);
    return exists && (at < own.start || at >= own.stop);
}

/* This rank's part of the grid, with its ghost cells. */
static ct_tensor subdomain(const trial *t, bool is_filled) {
    ct_range own[2];
    int64_t dims[2];
    for (int i = 0; i < 2; i++) {
        own[i] = ct_share(t->mesh, mesh_axes[i], grid[i]);
        dims[i] = t->along[i].widths[0] + own[i].stop - own[i].start + t->along[i].widths[1];
    }
    double cells[MOST_CELLS];
    for (int64_t k = 0; k < dims[0] * dims[1]; k++) {
        int64_t at[] = {own[0].start - t->along[0].widths[0] + k / dims[1],
                        own[1].start - t->along[1].widths[0] + k % dims[1]};
        bool is_own =
            !is_to_be_received(t, 0, own[0], at[0]) && !is_to_be_received(t, 1, own[1], at[1]);
        cells[k] = is_filled || is_own ? cell_at(t, at) : UNFILLED;
    }
    ct_context *ct = ct_mesh_context(t->mesh);
    return ct_cast(ct_tensor_new(ct, CT_F64, (ct_dims){dims, 2}, cells), t->dtype);
}

static bool are_equal(ct_tensor a, ct_tensor b) {
    return ct_dim(a, 0) == ct_dim(b, 0) && ct_count(a) == ct_count(b) &&
           ct_item(ct_all(ct_equal(a, b), CT_ALL_AXES, false)) == 1;
}

static ct_value exchange_both_axes(const ct_value *in, void *user) {
    const trial *t = user;
    ct_tensor x = ct_halo_exchange(in[0], t->mesh, mesh_axes[0], 0, &t->along[0]);
    return ct_halo_exchange(x, t->mesh, mesh_axes[1], -1, &t->along[1]);
}

static void check_grid(trial *t) {
    ct_context *ct = ct_mesh_context(t->mesh);
    ct_scope scope = ct_scope_open(ct);
    ct_function f = ct_function_new(ct, 1, exchange_both_axes, t, NULL);
    ct_tensor x = subdomain(t, false), expected = subdomain(t, true);
    RANK_CHECK(ct, are_equal(ct_call1(f, x), expected));
    RANK_CHECK(ct, are_equal(ct_call1(ct_jit(f), x), expected));
    ct_scope_close(scope);
}

static void check_every_width(ct_mesh *mesh, void *user) {
    (void)user;
    static const int64_t widths[][2] = {{1, 1}, {2, 1}, {0, 2}, {0, 0}};
    for (size_t i = 0; i < COUNT_OF(widths); i++)
        for (int periodic = 0; periodic < 4; periodic++) {
            trial t = {{CT_HALO_DEFAULTS, CT_HALO_DEFAULTS}, CT_F64, mesh};
            for (size_t axis = 0; axis < 2; axis++) {
                memcpy(t.along[axis].widths, widths[(i + axis) % COUNT_OF(widths)], sizeof *widths);
                t.along[axis].periodic = periodic >> axis & 1;
            }
            check_grid(&t);
        }
}

/* In a ring of two, both neighbours are one rank. In a ring of one, they are the rank itself. */
TEST(ghost_cells_and_corners_are_those_of_the_whole_grid) {
    expect_job_ok(run_ranks(1, "y=1 x=1", check_every_width, NULL));
    expect_job_ok(run_ranks(3, "y=3 x=1", check_every_width, NULL));
    expect_job_ok(run_ranks(6, "y=2 x=3", check_every_width, NULL));
}

static void check_every_type(ct_mesh *mesh, void *user) {
    (void)user;
    for (ct_dtype dtype = CT_U8; dtype <= CT_F64; dtype++)
        check_grid(&(trial){{CT_HALO_DEFAULTS, CT_HALO_DEFAULTS}, dtype, mesh});
}

TEST(every_type_of_number) { expect_job_ok(run_ranks(2, "y=1 x=2", check_every_type, NULL)); }

/* The chain is 2, 0, 3, and rank 1 has no cells. */
static void follow_own_neighbours(ct_mesh *mesh, void *user) {
    (void)user;
    static const int64_t neighbours[][2] = {{2, 3}, {-1, -2}, {-2, 0}, {0, -1}};
    static const double given[][4] = {{-1, 1, 2, -2}, {-3, -4}, {-5, 3, -6}, {-7, 4, 5, -8}};
    static const double expected[][4] = {{3, 1, 2, 4}, {-3, -4}, {-5, 3, 1}, {2, 4, 5, -8}};
    static const int64_t lengths[] = {4, 2, 3, 4}, sends[] = {2, 0, 1, 1};
    ct_context *ct = ct_mesh_context(mesh);
    int64_t rank = ct_mesh_rank(mesh, NULL);
    ct_halo_options o = CT_HALO_DEFAULTS;
    o.neighbors = neighbours[rank];
    ct_tensor x = ct_tensor_new(ct, CT_F64, CT_DIMS(lengths[rank]), given[rank]);
    RANK_CHECK(ct, are_equal(ct_halo_exchange(x, mesh, NULL, 0, &o),
                             ct_tensor_new(ct, CT_F64, CT_DIMS(lengths[rank]), expected[rank])));
    RANK_CHECK(ct, traffic_of(mesh)->started[CTI_SEND] == sends[rank]);
    RANK_CHECK(ct, traffic_of(mesh)->bytes[CTI_SEND] == 8 * sends[rank]);
}

TEST(a_solver_may_name_its_own_neighbours) {
    expect_job_ok(run_ranks(4, NULL, follow_own_neighbours, NULL));
}

/* Odd ranks use the first result last, and even ones not at all. Their sizes are far apart. */
static ct_value use_in_another_order(const ct_value *in, void *user) {
    const ct_mesh *mesh = user;
    ct_tensor first = ct_halo_exchange(ct_exp(in[0]), mesh, NULL, 0, NULL);
    ct_tensor sum = ct_all_reduce(ct_sum(in[0], CT_ALL_AXES, false), mesh, NULL);
    ct_tensor second = ct_halo_exchange(ct_neg(in[0]), mesh, NULL, 0, NULL);
    ct_tensor y = ct_slice(ct_mul(second, sum), 0, 0, 1);
    return total(ct_mesh_rank(mesh, NULL) % 2 ? ct_add(y, ct_slice(first, 0, 0, 1)) : y);
}

static void run_in_another_order(ct_mesh *mesh, void *user) {
    (void)user;
    static const int64_t rows[] = {3, 3000, 40};
    ct_context *ct = ct_mesh_context(mesh);
    int64_t rank = ct_mesh_rank(mesh, NULL);
    ct_function f = ct_jit(ct_function_new(ct, 1, use_in_another_order, mesh, NULL));
    double y = ct_item(ct_call1(f, ct_full(ct, CT_F64, CT_DIMS(rows[rank], 2), (double)rank)));
    double sum = 2 * (3000 + 2 * 40), expected[] = {0, 2, -2 * sum};
    RANK_CHECK(ct, y == expected[rank]);
}

TEST(ranks_may_differ_in_their_shapes_and_in_what_they_use) {
    expect_job_ok(run_ranks(3, NULL, run_in_another_order, NULL));
}

static void exchange_unlike_faces(ct_mesh *mesh, void *user) {
    (void)user;
    ct_dims dims = CT_DIMS(3, 1 + ct_mesh_rank(mesh, NULL));
    ct_halo_exchange(ct_full(ct_mesh_context(mesh), CT_F32, dims, 0), mesh, NULL, 0, NULL);
}

TEST(neighbours_whose_faces_differ_end_the_job) {
    expect_job_end(run_ranks(2, NULL, exchange_unlike_faces, NULL), true, "the ranks disagree");
}

static void exchange_with(const ct_mesh *mesh, int64_t lower, int64_t upper,
                          const int64_t *neighbours) {
    ct_halo_options o = {sizeof o, {lower, upper}, .neighbors = neighbours};
    ct_halo_exchange(ct_full(cx, CT_F32, CT_DIMS(5), 0), mesh, NULL, 0, &o);
}

TEST(bad_arguments_are_named) {
    ct_mesh *mesh = ct_mesh_new(cx, "x=3");
    ct_tensor x = VECTOR(CT_F32, 1, 2, 3);
    ct_halo_exchange(x, mesh, "y", 0, NULL);
    expect_error(CT_ERROR_ARGUMENT, "halo_exchange: the mesh has no axis \"y\"; it has x");
    ct_halo_exchange(x, NULL, NULL, 0, NULL);
    expect_error(CT_ERROR_ARGUMENT, "halo_exchange: the mesh is missing");
    ct_halo_exchange(CT_NONE, mesh, NULL, 0, NULL);
    expect_error(CT_ERROR_HANDLE, "halo_exchange");
    ct_halo_exchange(x, mesh, NULL, 1, NULL);
    expect_error(CT_ERROR_ARGUMENT, "halo_exchange: f32[3] has no axis 1");
    ct_halo_exchange(x, mesh, NULL, 0, NULL);
    expect_error(CT_ERROR_ARGUMENT, "has no transport");

    exchange_with(mesh, -1, 1, NULL);
    expect_error(CT_ERROR_ARGUMENT, "axis 0 of f32[5] cannot have -1 and 1 ghost cells");
    exchange_with(mesh, INT64_MAX, INT64_MAX, NULL);
    expect_error(CT_ERROR_ARGUMENT, "ghost cells at its ends");
    exchange_with(mesh, 2, 2, NULL);
    expect_error(CT_ERROR_ARGUMENT, "a neighbour needs 2 cells, but axis 0 of f32[5] has 1");
    exchange_with(mesh, 1, 1, (int64_t[]){1, 3});
    expect_error(CT_ERROR_ARGUMENT, "the neighbours 1 and 3 are not both among the group's 3");
    exchange_with(mesh, 1, 1, (int64_t[]){0, 1});
    expect_error(CT_ERROR_ARGUMENT, "rank 0 is its own neighbour on one side");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(ghost_cells_and_corners_are_those_of_the_whole_grid),
        CASE(every_type_of_number),
        CASE(a_solver_may_name_its_own_neighbours),
        CASE(ranks_may_differ_in_their_shapes_and_in_what_they_use),
        CASE(neighbours_whose_faces_differ_end_the_job),
        CASE(bad_arguments_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
