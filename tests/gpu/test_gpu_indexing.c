/* The kernels that index and move elements, against the CPU's. Sums by id have the same order on
 * both, so nearly all must agree exactly. */
#include "gpu/support/gpu.h"
#include "ops/indexing.h"

#include <stdio.h>
#include <string.h>

/* Low ids are far more frequent than high ones, so runs have all lengths. */
static ct_tensor skewed_ids(uint64_t *seed, int64_t count, int64_t size) {
    int64_t *ids = test_calloc((size_t)count, sizeof *ids);
    for (int64_t i = 0; i < count; i++)
        ids[i] = (int64_t)(pow(random_below(seed, 1 << 20) / 0x1p20, 5) * (double)size);
    ids[count / 2] = size - 1;
    ct_tensor result = ct_tensor_new(cx, CT_I64, CT_DIMS(count), ids);
    test_free(ids);
    return result;
}

static ct_tensor reals(uint64_t *seed, ct_dims dims) {
    return random_tensor(cx, seed, CT_F32, dims, -1, 1);
}

/* ---- Joining ---- */

static ct_value laid_side_by_side(const ct_value *in, void *user) {
    int64_t axis = *(const int64_t *)user;
    ct_tensor x = in[0], y = in[1];
    ct_tensor wide = ct_concat((ct_tensor[]){x, y, x}, 3, axis);
    pad_attrs middle = {axis, 1, ct_dim(wide, axis) - ct_dim(y, axis) - 1};
    return ALL_OF(ct_pad(x, axis, 2, 3), ct_concat(in, 2, axis), wide,
                  apply2(&op_add_padded, ct_concat((ct_tensor[]){y, x, y}, 3, axis), y, &middle),
                  apply2(&op_add_padded, x, y, &(pad_attrs){axis, 0, 0}));
}

static ct_value many_parts(const ct_value *in, void *user) {
    (void)user;
    ct_tensor parts[45];
    for (size_t i = 0; i < COUNT_OF(parts); i++) parts[i] = in[i % 4 == 1];
    return ALL_OF(ct_concat(parts, COUNT_OF(parts), 1), ct_bit_cast(in[0], CT_I32),
                  ct_depend(in[1], in[0]));
}

static void expect_joins(ct_dtype dtype, int64_t axis) {
    uint64_t seed = 1;
    ct_tensor in[] = {random_tensor(cx, &seed, dtype, CT_DIMS(3, 41, 5), -1, 1),
                      random_tensor(cx, &seed, dtype, CT_DIMS(3, 41, 5), -1, 1)};
    expect_as_on_cpu(laid_side_by_side, &axis, in, 2, 0, "joins");
}

TEST(tensors_are_padded_and_joined_along_any_axis) {
    for (int axis = 0; axis < 3; axis++) expect_joins(CT_F32, axis);
    expect_joins(CT_BF16, 1);
    uint64_t seed = 2;
    ct_tensor in[] = {reals(&seed, CT_DIMS(7, 3)), reals(&seed, CT_DIMS(7, 10))};
    expect_as_on_cpu(many_parts, NULL, in, 2, 0, "many parts");
}

/* ---- Along one axis ---- */

/* (whole, ids, part) */
static ct_value taken_and_added(const ct_value *in, void *user) {
    (void)user;
    return ALL_OF(ct_take(in[0], in[1], 1), untake(in[2], in[1], 1, ct_dim(in[0], 1)),
                  put(in[0], in[1], in[2], 1, CT_COMBINE_ADD), ct_put(in[0], in[1], in[2], 1));
}

static ct_value bounded(const ct_value *in, void *user) {
    (void)user;
    return ALL_OF(put(in[0], in[1], in[2], 1, CT_COMBINE_MAXIMUM),
                  put(in[0], in[1], in[2], 1, CT_COMBINE_MINIMUM));
}

static ct_value added(const ct_value *in, void *user) {
    (void)user;
    return put(in[0], in[1], in[2], 1, CT_COMBINE_ADD);
}

/* Terms of 2^60 and -2^60 swallow the small ones that meet them, so even a sum in doubles shows its
 * order. */
static ct_tensor touchy_terms(uint64_t *seed, ct_dims dims) {
    ct_tensor x = reals(seed, dims), draws = reals(seed, dims);
    ct_tensor is_huge = ct_greater(draws, ct_scalar_like(x, 0.9));
    return ct_where(is_huge, ct_scale(ct_sign(x), 0x1p60), x);
}

static void expect_indexing(ct_callback body, ct_dtype dtype, lines whole, int64_t count) {
    uint64_t seed = (uint64_t)count;
    ct_tensor part = touchy_terms(&seed, CT_DIMS(whole.outer, count, whole.inner));
    ct_tensor x = reals(&seed, CT_DIMS(whole.outer, whole.length, whole.inner));
    if (!ct_dtype_is_float(dtype)) part = ct_scale(part, 100);
    ct_tensor in[] = {ct_cast(x, dtype), skewed_ids(&seed, count, whole.length),
                      ct_cast(part, dtype)};
    expect_as_on_cpu(body, NULL, in, 3, 0, "indexing");
}

TEST(repeated_ids_are_taken_added_and_put_as_on_the_cpu) {
    static const struct {
        lines whole;
        int64_t count;
    } cases[] = {{{1, 1, 1}, 1},    {{1, 1, 3}, 128},   {{2, 1, 3}, 129},   {{1, 1, 9}, 257},
                 {{3, 7, 5}, 64},   {{1, 3, 700}, 65},  {{1, 40, 9}, 1024}, {{2, 3000, 3}, 700},
                 {{1, 9, 2}, 2048}, {{2, 50, 3}, 2049}, {{1, 1, 9}, 4111},  {{1, 30000, 2}, 40000}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_indexing(taken_and_added, CT_F32, cases[i].whole, cases[i].count);
}

TEST(other_types_are_added_and_bounds_are_put) {
    expect_indexing(added, CT_F64, (lines){2, 5, 3}, 900);
    expect_indexing(added, CT_I8, (lines){2, 5, 3}, 2100);
    expect_indexing(bounded, CT_F32, (lines){2, 90, 3}, 300);
    expect_indexing(bounded, CT_F32, (lines){2, 900, 3}, 2100);
}

static ct_value merged(const ct_value *in, void *user) {
    (void)user;
    return ALL_OF(ct_merge_rows(in[0], in[1]), apply1(&op_last_positions, in[0], NULL));
}

/* They differ only in their high bits, and some are negative. */
TEST(rows_are_merged_whatever_their_ids) {
    static const int64_t counts[] = {1, 50, 500, 5000};
    uint64_t seed = 3;
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        ct_tensor ids = ct_sub(skewed_ids(&seed, counts[i], 900), ct_scalar(cx, CT_I64, 5));
        ct_tensor in[] = {ct_mul(ids, ct_scalar_like(ids, 0x1p40)),
                          touchy_terms(&seed, CT_DIMS(counts[i], 5))};
        expect_as_on_cpu(merged, NULL, in, 2, 0, "merge_rows");
        ct_tensor eager = ct_merge_rows(copy_into(gx, in[0]), copy_into(gx, in[1]));
        expect_close(eager, ct_merge_rows(in[0], in[1]), 0, "eager merge_rows");
        assert_string_equal(take_hosted_operators(), "");
    }
}

/* (table, ids, weights, offsets) */
static ct_value pooled(const ct_value *in, void *user) {
    (void)user;
    ct_bag_options fixed = CT_BAG_DEFAULTS, ragged = CT_BAG_DEFAULTS;
    ct_tensor plain = ct_lookup_bags(in[0], in[1], NULL);
    fixed.weights = in[2];
    ragged.offsets = in[3];
    ragged.weights = ct_reshape(in[2], CT_DIMS(-1));
    return ALL_OF(plain, ct_lookup_bags(ct_neg(in[0]), in[1], &fixed),
                  ct_lookup_bags(in[0], ct_reshape(in[1], CT_DIMS(-1)), &ragged));
}

TEST(bags_are_pooled_whether_short_long_empty_or_padded) {
    static const int64_t sizes[] = {3, 129, 700};
    uint64_t seed = 4;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        double n = (double)sizes[i];
        ct_tensor in[] = {touchy_terms(&seed, CT_DIMS(200, 6)),
                          random_tensor(cx, &seed, CT_I64, CT_DIMS(5, sizes[i]), 0, 200),
                          reals(&seed, CT_DIMS(5, sizes[i])),
                          VECTOR(CT_I64, 0, 0, 1, n, n, 4 * n + 1, 4 * n + 1)};
        expect_as_on_cpu(pooled, NULL, in, 4, 0, "bags");
    }
}

/* ---- Located elements ---- */

/* (x, elements, points, start, labels) */
static ct_value located(const ct_value *in, void *user) {
    (void)user;
    ct_tensor x = in[0], some = ct_gather(x, in[1], 1), rows = ct_gather_nd(x, in[2], 0);
    ct_tensor slice = ct_slice_at(x, 2, in[3], 3);
    return ALL_OF(some, ct_scatter_add(x, in[1], some, 1), ct_scatter(x, in[1], some, 0), rows,
                  ct_gather_nd(x, in[2], 1), ct_scatter_nd(x, in[2], rows, CT_COMBINE_ADD), slice,
                  ct_update_at(x, 2, ct_slice(ct_reshape(in[1], CT_DIMS(-1)), 0, 0, 1), slice),
                  picked_by(x, in[4]));
}

TEST(elements_points_and_ranges_are_located) {
    uint64_t seed = 5;
    ct_tensor in[] = {
        reals(&seed, CT_DIMS(6, 5, 8)), random_tensor(cx, &seed, CT_I64, CT_DIMS(4, 5, 7), 0, 5),
        random_tensor(cx, &seed, CT_I64, CT_DIMS(6, 9, 2), 0, 5), ct_scalar(cx, CT_I64, 5),
        random_tensor(cx, &seed, CT_I64, CT_DIMS(6, 5, 1), -2, 10)};
    expect_as_on_cpu(located, NULL, in, 5, 0, "located");
}

/* ---- Orders and running sums ---- */

static ct_value ordered(const ct_value *in, void *user) {
    (void)user;
    ct_tensor x = in[0];
    return ALL_OF(ct_argmax(x, 1, false), ct_argmin(x, 1, true), ct_argsort(x, 1, false),
                  ct_argsort(x, 1, true), ct_at(ct_top_k(x, 1, min_i64(3, ct_dim(x, 1)), true), 1));
}

static const int64_t line_shapes[][3] = {{300, 2, 1},  {3, 37, 70},  {2, 129, 3},
                                         {2, 2048, 1}, {2, 2049, 3}, {1, 35000, 2}};

TEST(ties_go_to_the_first_in_sorts_and_extremes) {
    uint64_t seed = 6;
    for (size_t i = 0; i < COUNT_OF(line_shapes); i++) {
        ct_tensor x = ct_round(ct_scale(reals(&seed, (ct_dims){line_shapes[i], 3}), 500));
        expect_as_on_cpu(ordered, NULL, &x, 1, 0, "orders");
    }
}

TEST(zeros_nans_and_limits_have_their_places_in_the_order) {
    numbers odd = NUMBERS(0, -0.0, -1e-30, INFINITY, -0.0, 0, -INFINITY, 2, 1, NAN, -NAN, -3);
    ct_tensor cases[] = {tensor_of(CT_F32, CT_DIMS(2, 6), odd),
                         tensor_of(CT_F64, CT_DIMS(2, 6), odd),
                         tensor_of(CT_I8, CT_DIMS(1, 5), NUMBERS(0, 127, -128, -1, 127)),
                         tensor_of(CT_U64, CT_DIMS(2, 3), NUMBERS(0, 0, 0, 0x1p63, 0, 5))};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_as_on_cpu(ordered, NULL, &cases[i], 1, 0, "odd values");
}

static ct_value running_sums(const ct_value *in, void *user) {
    (void)user;
    return ALL_OF(ct_cumsum(in[0], 1, false, false), ct_cumsum(in[0], 1, true, false),
                  ct_cumsum(in[0], 1, false, true), ct_cumsum(in[0], 1, true, true));
}

TEST(running_sums_go_either_way) {
    uint64_t seed = 7;
    for (size_t i = 0; i < COUNT_OF(line_shapes); i++) {
        ct_tensor x = reals(&seed, (ct_dims){line_shapes[i], 3});
        expect_as_on_cpu(running_sums, NULL, &x, 1, 0x1p-23, "cumsum");
    }
    ct_tensor wrapping = random_tensor(cx, &seed, CT_I8, CT_DIMS(2, 200, 2), -128, 128);
    expect_as_on_cpu(running_sums, NULL, &wrapping, 1, 0, "cumsum of integers");
}

TEST(kernels_give_the_same_with_their_numbers_in_their_text) {
    specialise_all_kernels();
    uint64_t seed = 8;
    ct_tensor x = reals(&seed, CT_DIMS(2, 300, 3));
    expect_joins(CT_F32, 1);
    expect_indexing(taken_and_added, CT_F32, (lines){2, 9, 3}, 400);
    expect_indexing(added, CT_F32, (lines){2, 9, 3}, 2100);
    expect_as_on_cpu(ordered, NULL, &x, 1, 0, "orders");
}

/* ---- Bad indices ---- */

enum { ROWS = 200, WIDTH = 4, IDS = 3 };

/* Each gives [ROWS, WIDTH] or [IDS, WIDTH], from a table and ids. */
typedef ct_tensor id_user(ct_tensor x, ct_tensor ids);

static ct_tensor top_rows(ct_tensor x) { return ct_slice(x, 0, 0, IDS); }
static ct_tensor column_of(ct_tensor ids) { return ct_unsqueeze(ids, 1); }

static ct_tensor taking(ct_tensor x, ct_tensor ids) { return ct_take(x, ids, 0); }
static ct_tensor untaking(ct_tensor x, ct_tensor ids) { return untake(top_rows(x), ids, 0, ROWS); }
static ct_tensor adding(ct_tensor x, ct_tensor ids) {
    return put(x, ids, top_rows(x), 0, CT_COMBINE_ADD);
}
static ct_tensor taking_and_adding(ct_tensor x, ct_tensor ids) {
    return put(x, ids, ct_take(x, ids, 0), 0, CT_COMBINE_ADD);
}
static ct_tensor putting(ct_tensor x, ct_tensor ids) { return ct_put(x, ids, top_rows(x), 0); }
static ct_tensor labelling(ct_tensor x, ct_tensor ids) {
    return ct_take(x, checked_labels(ids, ROWS), 0);
}
static ct_tensor scattering(ct_tensor x, ct_tensor ids) {
    return ct_scatter_add(x, column_of(ids), ct_scalar_like(x, 1), 0);
}
static ct_tensor pointing(ct_tensor x, ct_tensor ids) { return ct_gather_nd(x, column_of(ids), 0); }
static ct_tensor updating(ct_tensor x, ct_tensor ids) {
    return ct_update_at(x, 0, ct_slice(ids, 0, IDS - 1, IDS), ct_slice(x, 0, 0, 1));
}
static ct_tensor pooling(ct_tensor x, ct_tensor ids) {
    return ct_lookup_bags(x, ct_broadcast(ids, CT_DIMS(IDS, IDS)), NULL);
}
static ct_tensor offsetting(ct_tensor x, ct_tensor offsets) {
    return ct_take(x, apply1(&op_bag_numbers, offsets, &(int64_t){ROWS - 1}), 0);
}

typedef struct stepper {
    id_user *use;
    ct_variable table, result, steps;
    ct_function step;
} stepper;

/* The result goes into the table if it fits there. */
static ct_value step_by_ids(const ct_value *ids, void *user) {
    const stepper *s = user;
    ct_assign(s->steps, ct_shift(ct_read(s->steps), 1));
    ct_assign(s->result, s->use(ct_read(s->table), *ids));
    return CT_NONE;
}

static void make_stepper(stepper *s, id_user *use, ct_tensor x, ct_tensor ids) {
    ct_tensor result = use(x, ids);
    s->use = use;
    s->table = ct_variable_new("table", x);
    s->result = ct_dim(result, 0) == ROWS ? s->table : ct_variable_new("result", result);
    s->steps = ct_variable_new("steps", ct_scalar_like(x, 0));
    s->step = ct_jit(ct_function_new(x.context, 1, step_by_ids, s, NULL));
}

static ct_value state_of(const stepper *s) {
    return ALL_OF(ct_read(s->table), ct_read(s->result), ct_read(s->steps));
}

static void expect_same_error(void) {
    assert_int_equal(ct_error_code(cx), CT_ERROR_INDEX);
    assert_int_equal(ct_error_code(gx), CT_ERROR_INDEX);
    assert_string_equal(ct_error_message(gx), ct_error_message(cx));
    ct_clear_error(cx);
    ct_clear_error(gx);
}

/* A failure comes both before the step is recorded and after. */
static void expect_rejection(id_user *use, ct_tensor good, ct_tensor bad) {
    uint64_t seed = 9;
    ct_tensor x = reals(&seed, CT_DIMS(ROWS, WIDTH)), there = copy_into(gx, x);
    stepper cpu, gpu;
    make_stepper(&cpu, use, x, good);
    make_stepper(&gpu, use, there, copy_into(gx, good));
    ct_tensor bad_there = copy_into(gx, bad);
    use(x, bad);
    use(there, bad_there);
    expect_same_error();
    for (int i = 0; i < 6; i++) {
        ct_tensor ids = i % 4 ? good : bad;
        ct_call1(gpu.step, copy_into(gx, ids));
        ct_call1(cpu.step, ids);
        if (i % 4 == 0) expect_same_error();
        expect_close(state_of(&gpu), state_of(&cpu), 0, "variables");
    }
    assert_string_equal(take_hosted_operators(), "");
}

TEST(a_bad_index_gives_the_cpus_error_and_changes_no_variable) {
    id_user *const uses[] = {taking,   untaking,  adding,     taking_and_adding,
                             putting,  labelling, scattering, pointing,
                             updating, pooling,   offsetting};
    static const double bad[] = {ROWS, -1, 0x1p32 + 7};
    for (size_t i = 0; i < COUNT_OF(uses); i++)
        for (size_t j = 0; j < COUNT_OF(bad); j++)
            expect_rejection(uses[i], VECTOR(CT_I64, 0, 7, ROWS - 1), VECTOR(CT_I64, 0, 9, bad[j]));
    expect_rejection(offsetting, VECTOR(CT_I64, 0, 7, 7), VECTOR(CT_I64, 1, 7, 7));
    expect_rejection(offsetting, VECTOR(CT_I64, 0, 7, 7), VECTOR(CT_I64, 0, 7, 6));
}

/* As a u8, -100 would be in range. */
TEST(indices_may_have_any_integer_type) {
    static const struct {
        ct_dtype dtype;
        double bad;
    } cases[] = {{CT_I8, -100}, {CT_U8, 255},     {CT_I16, -1},    {CT_U16, 256},
                 {CT_I32, -1},  {CT_U32, 0x1p31}, {CT_U64, 0x1p63}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ct_dtype dtype = cases[i].dtype;
        expect_rejection(dtype == CT_I8 || dtype == CT_I32 ? taking_and_adding : taking,
                         VECTOR(dtype, 127, 7, 127), VECTOR(dtype, 1, cases[i].bad, 2));
    }
    uint64_t seed = 10;
    ct_tensor in[] = {reals(&seed, CT_DIMS(1, 300, 2)),
                      ct_cast(skewed_ids(&seed, 2100, 300), CT_I16),
                      reals(&seed, CT_DIMS(1, 2100, 2))};
    expect_as_on_cpu(added, NULL, in, 3, 0, "sorted i16");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        GPU_CASE(tensors_are_padded_and_joined_along_any_axis),
        GPU_CASE(repeated_ids_are_taken_added_and_put_as_on_the_cpu),
        GPU_CASE(other_types_are_added_and_bounds_are_put),
        GPU_CASE(rows_are_merged_whatever_their_ids),
        GPU_CASE(bags_are_pooled_whether_short_long_empty_or_padded),
        GPU_CASE(elements_points_and_ranges_are_located),
        GPU_CASE(ties_go_to_the_first_in_sorts_and_extremes),
        GPU_CASE(zeros_nans_and_limits_have_their_places_in_the_order),
        GPU_CASE(running_sums_go_either_way),
        GPU_CASE(kernels_give_the_same_with_their_numbers_in_their_text),
        GPU_CASE(a_bad_index_gives_the_cpus_error_and_changes_no_variable),
        GPU_CASE(indices_may_have_any_integer_type),
    };
    return cmocka_run_group_tests(tests, open_gpu, close_gpu);
}
