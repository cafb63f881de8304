/* Fused lookups and row updates, against the same programs with those passes off. */
#include "support/failing.h"
#include "support/formulas.h"
#include "support/passes.h"
#include "support/workspace.h"

#include "backends/cpu/kernels/kernels.h"
#include "ops/ops.h"

#include <string.h>

enum { CASES = 32, MANY_BAGS = 1500 };

static uint64_t seed;

static void use_device(const char *level, int threads) {
    ct_context_free(cx);
    cx = counted_context(&memory, level, threads);
}

static void use_any_device(void) {
    const cpu_level *level = &cpu_levels[random_below(&seed, cpu_level_count)];
    bool is_usable = !level->bf16_matmul && strcmp(level->name, "wide") != 0 && level->supported();
    use_device(is_usable ? level->name : "avx512", 1 + random_below(&seed, 3));
}

static ct_function without(ct_function f, const char *passes) {
    ct_jit_options options = CT_JIT_DEFAULTS;
    options.disable = passes;
    return ct_jit_with(f, &options);
}

static ct_tensor sample(ct_dtype dtype, ct_dims dims) {
    return ct_cast(random_tensor(cx, &seed, CT_F64, dims, -1, 1), dtype);
}

/* Low ones are far more frequent, so that sums of all lengths occur. */
static ct_tensor ids_below(int64_t rows, ct_dims dims) {
    ct_tensor u = random_tensor(cx, &seed, CT_F64, dims, 0, 0.999);
    return ct_cast(ct_scale(ct_square(ct_square(u)), (double)rows), CT_I64);
}

/* ---- Random pooled lookups ---- */

typedef struct lookups {
    ct_dtype dtype;
    int64_t rows, width, bags, bag_size;
    bool ragged, weighted, mean, narrow_ids;
} lookups;

static bool coin(void) { return random_below(&seed, 2); }

/* Every fourth is large enough for several threads. */
static lookups random_lookups(int number) {
    static const int64_t widths[] = {1, 3, 16, 32, 37, 72};
    static const ct_dtype dtypes[] = {CT_F32, CT_F32, CT_F32, CT_F64, CT_BF16, CT_F16};
    lookups l = {.dtype = dtypes[random_below(&seed, COUNT_OF(dtypes))]};
    l.rows = 2 + random_below(&seed, 3000);
    l.width = widths[random_below(&seed, COUNT_OF(widths))];
    l.bags = number % 4 ? 2 + random_below(&seed, 40) : MANY_BAGS;
    l.bag_size = 2 + random_below(&seed, 6);
    l.ragged = coin();
    l.weighted = coin();
    l.mean = coin();
    l.narrow_ids = coin();
    return l;
}

/* Some bags are empty, and the last ids are likely to be padding. */
static ct_tensor random_offsets(const lookups *l) {
    ct_tensor ends = ids_below(l->bags * l->bag_size, CT_DIMS(l->bags));
    return ct_pad(ct_sort(ends, 0, false), 0, 1, 0);
}

/* (ids, weights, offsets) */
static ct_value random_batch(const lookups *l) {
    ct_tensor ids = ids_below(l->rows, CT_DIMS(l->bags, l->bag_size));
    if (l->narrow_ids) ids = ct_cast(ids, CT_I32);
    if (l->ragged) ids = ct_reshape(ids, CT_DIMS(-1));
    ct_tensor weights = sample(l->dtype, ct_shape(ids));
    return TUPLE(ids, weights, random_offsets(l));
}

/* (table, batch) */
static ct_value pooled(const ct_value *in, void *user) {
    const lookups *l = user;
    ct_bag_options options = CT_BAG_DEFAULTS;
    options.pooling = l->mean ? CT_BAG_MEAN : CT_BAG_SUM;
    if (l->weighted) options.weights = ct_at(in[1], 1);
    if (l->ragged) options.offsets = ct_at(in[1], 2);
    return ct_lookup_bags(in[0], ct_at(in[1], 0), &options);
}

TEST(random_pooled_lookups_agree) {
    seed = 1;
    for (int i = 0; i < CASES; i++) {
        use_any_device();
        lookups l = random_lookups(i);
        ct_function f = function_of(2, pooled, &l);
        ct_tensor matrix = sample(l.dtype, CT_DIMS(l.rows, l.width));
        ct_value args[] = {matrix, random_batch(&l)};
        bool is_half = ct_dtype_size(l.dtype) == 2;
        assert_int_equal(count_in_program(f, args, 2, "pooled_take"), !is_half);
        /* A reduction has an order of its own. */
        double tolerance = l.ragged || is_half ? 0 : l.dtype == CT_F32 ? 1e-6 : 1e-15;
        expect_close(ct_call(ct_jit(f), args, 2), ct_call(without(f, "fuse_lookups"), args, 2),
                     tolerance, "a pooled lookup");
    }
}

/* (table, ids, bags) */
BODY(sum_by_bag) {
    ct_tensor rows = ct_take(in[0], in[1], 0);
    return untake(rows, in[2], 0, 5);
}

TEST(bags_may_come_in_any_order_and_must_exist) {
    seed = 2;
    ct_function f = FUNCTION(3, sum_by_bag);
    ct_value args[] = {sample(CT_F32, CT_DIMS(9, 2, 3)), ids_below(9, CT_DIMS(30, 20)),
                       ids_below(4, CT_DIMS(30, 20))};
    assert_int_equal(count_in_program(f, args, 3, "pooled_take"), 1);
    expect_close(ct_call(ct_jit(f), args, 3), ct_call(f, args, 3), 0, "unsorted bags");
    CALL(ct_jit(f), args[0], VECTOR(CT_I64, 1, 2), VECTOR(CT_I64, 0, 5));
    expect_error(CT_ERROR_INDEX, "index 5 at position 1");
    CALL(ct_jit(f), args[0], VECTOR(CT_I64, 1, 9), VECTOR(CT_I64, 0, 4));
    expect_error(CT_ERROR_INDEX, "index 9 at position 1 is out of range for axis 0 of f32[9,2,3]");
}

/* (table, ids) */
static ct_value sum_of_taken(const ct_value *in, void *axes) {
    return ct_sum(ct_take(in[0], in[1], 0), *(ct_dims *)axes, false);
}

static void expect_fused_sum(ct_dims axes, ct_dims ids_shape, bool fuses) {
    ct_function f = function_of(2, sum_of_taken, &axes);
    ct_value args[] = {sample(CT_F64, CT_DIMS(9, 5)), ids_below(9, ids_shape)};
    assert_int_equal(count_in_program(f, args, 2, "pooled_take"), fuses);
    expect_close(ct_call(ct_jit(f), args, 2), ct_call(f, args, 2), 1e-14, "a sum");
}

TEST(only_sums_over_the_last_axes_of_the_ids_are_pooled) {
    seed = 3;
    expect_fused_sum(CT_DIMS(1, 2), CT_DIMS(2, 3, 4), true);
    expect_fused_sum(CT_DIMS(0), CT_DIMS(300), true);
    expect_fused_sum(CT_DIMS(1), CT_DIMS(2, 3, 4), false);
    expect_fused_sum(CT_DIMS(0, 2), CT_DIMS(2, 3, 4), false);
    expect_fused_sum(CT_DIMS(1, 2), CT_DIMS(2, 3), false);
    expect_fused_sum(CT_DIMS(1), CT_DIMS(2, 0), false);
}

BODY(merge) { return ct_merge_rows(in[0], in[1]); }

/* The terms differ so much in size that any other order would show. */
TEST(a_merge_has_the_bits_of_its_plain_kernel) {
    static const int64_t counts[] = {1, 2, 129, 257, 30000};
    seed = 11;
    for (size_t i = 0; i < 2 * COUNT_OF(counts); i++) {
        use_any_device();
        int64_t count = counts[i / 2];
        ct_tensor ids = ids_below(i % 2 ? 1 : count, CT_DIMS(count));
        ids = ct_mul(ids, ct_scalar_like(ids, -0x1p32));
        ct_tensor scales = ct_exp(ct_scale(sample(CT_F64, CT_DIMS(count, 1)), 10));
        ct_tensor rows = ct_mul(sample(CT_F64, CT_DIMS(count, 9)), scales);
        ct_value args[] = {ids, ct_cast(rows, i % 3 == 2 ? CT_F32 : CT_F64)};
        ct_function f = FUNCTION(2, merge);
        assert_int_equal(count_in_program(f, args, 2, "merge_rows"), 0);
        expect_close(ct_call(ct_jit(f), args, 2), ct_call(unoptimized(f), args, 2), 0, "a merge");
    }
}

/* ---- Training ---- */

static ct_function optimizer_number(int number) {
    ct_sgd_options sgd = CT_SGD_DEFAULTS;
    sgd.momentum = 0.9;
    switch (number) {
    case 0: return ct_adam(cx, NULL);
    case 1: return ct_adamw(cx, NULL);
    case 2: return ct_adagrad(cx, NULL);
    case 3: return ct_rmsprop(cx, NULL);
    case 4: return ct_sgd(cx, &sgd);
    default: return ct_sgd(cx, NULL);
    }
}

typedef struct training {
    lookups first, second;
    bool twice, also_plain; /* The table has the second lookup too, or one that is not pooled. */
    int optimizer;
    double max_norm;
} training;

static ct_tensor score(ct_tensor x) { return total(ct_sin(ct_cast(x, CT_F64))); }

/* (table, first batch, second batch) */
static ct_value loss_of(const ct_value *in, void *user) {
    training *t = user;
    ct_tensor loss = score(pooled(in, &t->first));
    if (t->twice) loss = ct_add(loss, score(pooled((ct_value[]){in[0], in[2]}, &t->second)));
    if (!t->also_plain) return loss;
    return ct_add(loss, score(ct_lookup(in[0], ct_slice(ct_at(in[1], 0), 0, 0, 2))));
}

static ct_function trainer_for(training *t, ct_variable matrix) {
    ct_trainer_options options = CT_TRAINER_DEFAULTS;
    options.max_norm = t->max_norm;
    return ct_trainer(BIND(function_of(3, loss_of, t), matrix), optimizer_number(t->optimizer),
                      &options);
}

static training random_training(int number) {
    training t = {.first = random_lookups(number)};
    t.second = random_lookups(1);
    t.second.dtype = t.first.dtype;
    t.second.rows = t.first.rows;
    t.twice = coin();
    t.also_plain = coin();
    t.optimizer = random_below(&seed, 6);
    t.max_norm = random_below(&seed, 4) ? 0 : 0.5;
    return t;
}

TEST(random_steps_give_the_same_bits) {
    seed = 4;
    for (int i = 0; i < CASES; i++) {
        use_any_device();
        training t = random_training(i);
        ct_tensor start = sample(t.first.dtype, CT_DIMS(t.first.rows, t.first.width));
        ct_variable fused = ct_parameter_new("fused", start),
                    plain = ct_parameter_new("plain", start);
        ct_function steps[] = {without(trainer_for(&t, fused), ""),
                               without(trainer_for(&t, plain), "fuse_row_updates, fuse_merges")};
        for (int step = 0; step < 2; step++) {
            ct_value first = random_batch(&t.first), batch[] = {first, random_batch(&t.second)};
            if (!step) assert_int_equal(count_in_program(steps[0], batch, 2, "put"), 0);
            ct_call(steps[0], batch, 2);
            ct_call(steps[1], batch, 2);
        }
        expect_close(ct_read(fused), ct_read(plain), 0, "the table");
    }
}

TEST(a_step_holds_neither_the_table_nor_a_row_for_each_id) {
    seed = 5;
    for (int form = 0; form < 16; form++) {
        lookups l = {CT_F32, 4096, 64, 32, 64, form & 1, form & 2, form & 4, false};
        training t = {l, l, form & 8, .optimizer = form % 6};
        ct_variable matrix = ct_parameter_new("table", sample(CT_F32, CT_DIMS(l.rows, l.width)));
        ct_value batch = random_batch(&l);
        size_t bytes = plan_size_of(trainer_for(&t, matrix), VALUES(batch, batch), 0).bytes;
        assert_in_range(bytes, 1, (size_t)(l.bags * l.bag_size * l.width) * sizeof(float));
    }
}

/* (table, ids). Its gradient's rows are a multiple of a take from the table. */
BODY(penalty) { return total(ct_square(ct_lookup(in[0], in[1]))); }

TEST(a_table_is_never_the_source_of_its_own_gradient) {
    enum { ROWS = 4096, WIDTH = 8 };
    ct_variable matrix = ct_parameter_new("table", ct_full(cx, CT_F32, CT_DIMS(ROWS, WIDTH), 1));
    ct_function loss = BIND(FUNCTION(2, penalty), matrix);
    ct_function losses[] = {loss, ct_recompute(loss)};
    ct_tensor ids = VECTOR(CT_I64, 5, 6, 5);
    for (size_t i = 0; i < COUNT_OF(losses); i++) {
        ct_function step = ct_trainer(losses[i], ct_sgd(cx, NULL), NULL);
        assert_in_range(plan_size_of(step, &ids, 1, 0).bytes, 1, sizeof(float[ROWS][WIDTH]) / 2);
    }
}

TEST(a_bad_id_changes_nothing) {
    seed = 6;
    ct_tensor start = sample(CT_F32, CT_DIMS(7, 4)), rows = sample(CT_F32, CT_DIMS(3, 4));
    ct_variable matrix = ct_parameter_new("table", start);
    ct_value gradient =
        ct_dict(cx, (const char *[]){"ids", "rows"}, VALUES(VECTOR(CT_I64, 1, 7, 1), rows));
    ct_call1(ct_adam(cx, NULL), TUPLE(ct_pair(matrix, gradient)));
    expect_error(CT_ERROR_INDEX, "index 7 at position 1");
    expect_close(ct_read(matrix), start, 0, "the table");
}

/* ---- A user's own updates, on tensors ---- */

/* ((table, sums, factors, ids, rows)). Adagrad with one sum for each row, and a factor that it only
 * reads. */
BODY(rowwise_adagrad) {
    ct_tensor ids = ct_at(in[0], 3), g = ct_merge_rows(ids, ct_at(in[0], 4));
    ct_tensor sums =
        ct_add(ct_take(ct_at(in[0], 1), ids, 0), ct_mean(ct_square(g), CT_DIMS(1), false));
    ct_tensor rate = ct_div(ct_take(ct_at(in[0], 2), ids, 0), ct_unsqueeze(ct_sqrt(sums), 1));
    ct_tensor rows = ct_sub(ct_take(ct_at(in[0], 0), ids, 0), ct_mul(g, rate));
    return ct_pair(ct_put(ct_at(in[0], 0), ids, rows, 0), ct_put(ct_at(in[0], 1), ids, sums, 0));
}

static ct_value adagrad_arguments(int64_t rows, int64_t count) {
    ct_tensor matrix = sample(CT_F32, CT_DIMS(rows, 24)),
              factors = sample(CT_F32, CT_DIMS(rows, 1));
    ct_tensor ids = ids_below(rows, CT_DIMS(count));
    return TUPLE(matrix, ct_full(cx, CT_F32, CT_DIMS(rows), 1), factors, ids,
                 sample(CT_F32, CT_DIMS(count, 24)));
}

static void expect_updates(ct_callback body, ct_value args, int updates, int puts) {
    ct_function f = FUNCTION(1, body);
    assert_int_equal(count_in_program(f, &args, 1, "row_update"), updates);
    assert_int_equal(count_in_program(f, &args, 1, "put"), puts);
    expect_close(ct_call1(ct_jit(f), args), ct_call1(unoptimized(f), args), 1e-6, "an update");
}

TEST(a_formula_may_reduce_its_rows_and_read_other_tables) {
    seed = 7;
    expect_updates(rowwise_adagrad, adagrad_arguments(50, 2), 1, 0);
    expect_updates(rowwise_adagrad, adagrad_arguments(900, 900), 1, 0);
    expect_updates(rowwise_adagrad, adagrad_arguments(50, 1), 0, 2);
    ct_value none = adagrad_arguments(50, 0);
    expect_close(ct_at(ct_call1(ct_jit(FUNCTION(1, rowwise_adagrad)), none), 0), ct_at(none, 0), 0,
                 "no ids");
}

static ct_tensor with_added(ct_tensor matrix, ct_tensor ids, ct_tensor change) {
    return ct_put(matrix, ids, ct_add(ct_take(matrix, ids, 0), change), 0);
}

/* These take the arguments of rowwise_adagrad too. */

BODY(update_twice) {
    ct_tensor ids = ct_at(in[0], 3), g = ct_merge_rows(ids, ct_at(in[0], 4));
    return with_added(with_added(ct_at(in[0], 0), ids, g), ids, ct_square(g));
}

BODY(divide_by_the_norm) {
    ct_tensor ids = ct_at(in[0], 3), g = ct_merge_rows(ids, ct_at(in[0], 4));
    return with_added(ct_at(in[0], 0), ids, ct_div(g, total(ct_square(g))));
}

BODY(mix_positions) {
    ct_tensor matrix = ct_at(in[0], 0), ids = ct_at(in[0], 3), rows = ct_at(in[0], 4);
    ct_tensor g = ct_merge_rows(ids, rows), others = ct_sort(ids, 0, false);
    return TUPLE(with_added(matrix, ids, ct_mul(g, rows)),
                 with_added(matrix, ids, ct_cumsum(g, 0, false, false)),
                 with_added(matrix, ids, ct_mul(g, ct_take(matrix, others, 0))),
                 with_added(matrix, ids, ct_merge_rows(others, rows)));
}

TEST(only_what_follows_row_by_row_from_the_ids_is_fused) {
    seed = 8;
    ct_value args = adagrad_arguments(20, 60);
    expect_updates(update_twice, args, 2, 0);
    expect_updates(divide_by_the_norm, args, 1, 0);
    expect_updates(mix_positions, args, 0, 4);
}

/* (rows, table, ids) -> table, no output */
BODY(step_of_a_loop) {
    ct_tensor g = ct_div(ct_merge_rows(in[2], in[0]), total(ct_abs(in[0])));
    return ct_pair(with_added(in[1], in[2], ct_mul(g, ct_take(in[1], in[2], 0))), CT_NONE);
}

BODY(update_in_a_loop) {
    ct_function step = BIND(FUNCTION(3, step_of_a_loop), ct_slice(ct_at(in[0], 4), 0, 0, 12));
    return ct_at(ct_scan(step, ct_at(in[0], 0), ct_reshape(ct_at(in[0], 3), CT_DIMS(-1, 12)), NULL),
                 0);
}

TEST(an_update_in_a_loop_may_use_values_from_outside) {
    seed = 12;
    expect_updates(update_in_a_loop, adagrad_arguments(20, 60), 1, 0);
}

/* Row r of the result is row places[r] of x. */
static ct_value moved(ct_value args, ct_tensor places) {
    ct_tensor ids = ct_take(ct_argsort(places, 0, false), ct_at(args, 3), 0);
    return TUPLE(ct_take(ct_at(args, 0), places, 0), ct_take(ct_at(args, 1), places, 0),
                 ct_take(ct_at(args, 2), places, 0), ids, ct_at(args, 4));
}

TEST(neither_the_threads_nor_the_values_of_the_ids_change_a_bit) {
    enum { ROWS = 5000, COUNT = 20000 };
    counter own = {0};
    ct_context *first = counted_context(&own, "avx512", 1);
    ct_tensor expected = CT_NONE;
    for (int threads = 1; threads <= 7; threads += 3) {
        use_device("avx512", threads);
        seed = 9;
        ct_tensor places = ct_random_permutation(ct_key(cx, threads), ROWS);
        ct_value args = moved(adagrad_arguments(ROWS, COUNT), places);
        ct_tensor matrix = ct_at(ct_call1(ct_jit(FUNCTION(1, rowwise_adagrad)), args), 0);
        matrix = ct_take(matrix, ct_argsort(places, 0, false), 0);
        if (threads == 1) expected = copy_into(first, matrix);
        expect_close(matrix, expected, 0, "the table");
    }
    ct_context_free(first);
}

/* ---- The rest ---- */

#define POOLED(type, attrs)                                                                        \
    "main(%t: f32[9,2], %i: i64[6]) { %s: " type " = pooled_take(%t, %i, axis=0, " attrs           \
    ") return %s }"
#define UPDATE(attrs, region)                                                                      \
    "main(%t: f32[9,2], %i: i64[6], %g: f32[3,2]) {"                                               \
    "  %u: f32[9,2] = row_update(%t, %i, %g, %i, axis=0, size=9, " attrs ") " region               \
    " return %u }"

TEST(the_validator_checks_both_nodes) {
    expect_invalid_ir(POOLED("f32[4,2]", "size=9"), "cannot share the ids equally");
    expect_invalid_ir(POOLED("f32[3,2]", "size=8"), "does not have the rows");
    expect_invalid_ir(POOLED("f32[3,2]", "size=9, weighting=1"), "attributes do not fit");
    expect_invalid_ir(UPDATE("tables=2, block_rows=4", "(%r: f32[4,2]) { return %r }"),
                      "attributes do not fit");
    expect_invalid_ir(UPDATE("tables=1, block_rows=4", "(%r: f32[4,2]) { return %r }"),
                      "region does not fit");
    expect_invalid_ir(
        UPDATE("tables=1, block_rows=4", "(%r: f32[4,2], %d: f32[3,2]) { return %r }"),
        "parameter 1");
}

TEST(a_report_shows_the_formula) {
    seed = 10;
    ct_explain_options options = CT_EXPLAIN_DEFAULTS;
    options.profile_runs = 1;
    ct_value args = adagrad_arguments(50, 20);
    ct_report report = ct_explain(FUNCTION(1, rowwise_adagrad), &args, 1, &options);
    assert_non_null(strstr(ct_report_text(report, CT_REPORT_TEXT), "Procedure 1, \"row_update\""));
}

static double compile_and_step(void) {
    lookups l = {CT_F32, 4, 2, 2, 2, .weighted = true};
    training t = {l, l, .twice = true, .optimizer = 5, .max_norm = 1};
    t.second.ragged = true;
    ct_variable matrix = ct_parameter_new("table", ct_full(cx, CT_F32, CT_DIMS(4, 2), 1));
    ct_tensor ids = ct_iota(cx, CT_DIMS(2, 2)), flat = ct_iota(cx, CT_DIMS(4));
    ct_tensor offsets = ct_iota(cx, CT_DIMS(3));
    return ct_item(CALL(trainer_for(&t, matrix), TUPLE(ids, ct_cast(ids, CT_F32), offsets),
                        TUPLE(flat, ct_cast(flat, CT_F32), offsets)));
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    fail_each_allocation(compile_and_step);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(random_pooled_lookups_agree),
        CASE(bags_may_come_in_any_order_and_must_exist),
        CASE(only_sums_over_the_last_axes_of_the_ids_are_pooled),
        CASE(a_merge_has_the_bits_of_its_plain_kernel),
        CASE(random_steps_give_the_same_bits),
        CASE(a_step_holds_neither_the_table_nor_a_row_for_each_id),
        CASE(a_table_is_never_the_source_of_its_own_gradient),
        CASE(a_bad_id_changes_nothing),
        CASE(a_formula_may_reduce_its_rows_and_read_other_tables),
        CASE(only_what_follows_row_by_row_from_the_ids_is_fused),
        CASE(an_update_in_a_loop_may_use_values_from_outside),
        CASE(neither_the_threads_nor_the_values_of_the_ids_change_a_bit),
        CASE(a_report_shows_the_formula),
        CASE(the_validator_checks_both_nodes),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
