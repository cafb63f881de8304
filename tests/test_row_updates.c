/* Optimizers under row-sparse gradients, and the two operators that they are made of. */
#include "support/failing.h"
#include "support/figures.h"
#include "support/formulas.h"
#include "support/parallel_runs.h"

#include <cotan-private/support.h>
#include <stdlib.h>

static ct_value sparse(ct_tensor ids, ct_tensor rows) {
    return ct_dict(cx, (const char *[]){"ids", "rows"}, VALUES(ids, rows));
}

static void update(ct_function optimizer, ct_variable table, ct_value gradient) {
    ct_call1(optimizer, TUPLE(ct_pair(table, gradient)));
}

static ct_tensor random_ids(ct_context *ct, uint64_t *seed, ct_dims dims, int64_t rows) {
    return ct_cast(random_tensor(ct, seed, CT_F64, dims, 0, (double)rows), CT_I32);
}

/* ---- The operators ---- */

TEST(put_keeps_the_last_write_and_checks_its_indices) {
    ct_tensor x = tensor_of(CT_F32, CT_DIMS(2, 3), NUMBERS(1, 2, 3, 4, 5, 6));
    ct_tensor part = ct_scale(x, 10);
    EXPECT(ct_put(x, VECTOR(CT_U8, 2, 0, 2), part, -1), 20, 2, 30, 50, 5, 60);
    EXPECT(ct_put(x, VECTOR(CT_I32, 1, 1), part, 0), 1, 2, 3, 40, 50, 60);
    ct_put(x, VECTOR(CT_I32, 0, 2), part, 0);
    expect_error(CT_ERROR_INDEX,
                 "put: index 2 at position 1 is out of range for an axis of size 2");
    ct_put(x, VECTOR(CT_I32, -1, 0), part, 0);
    expect_error(CT_ERROR_INDEX, "index -1 at position 0");
    ct_put(x, VECTOR(CT_I32, 0), part, 0);
    expect_error(CT_ERROR_ARGUMENT,
                 "f32[2,3] does not fit that part of f32[2,3], which is f32[1,3]");
    ct_put(x, VECTOR(CT_F32, 0, 1), part, 0);
    expect_error(CT_ERROR_ARGUMENT, "the indices are f32[2], not integers");
}

TEST(merged_rows_are_at_the_last_position_of_their_id) {
    ct_tensor rows = VECTOR(CT_F32, 1, 2, 4, 8, 16);
    EXPECT(ct_merge_rows(VECTOR(CT_I64, 1e15, 3, 1e15, 0, 3), rows), 0, 0, 5, 8, 18);
    ct_merge_rows(VECTOR(CT_I64, 1, 2), rows);
    expect_error(CT_ERROR_ARGUMENT, "f32[5] is not one row for each of the ids i64[2]");
    ct_merge_rows(rows, rows);
    expect_error(CT_ERROR_ARGUMENT, "the ids are f32[5], not a vector of integers");
}

TEST(a_merged_sum_is_accurate_and_depends_only_on_positions) {
    enum { MANY = 100000, SOME = 3000 };
    ct_tensor zeros = ct_full(cx, CT_I64, CT_DIMS(MANY), 0);
    ct_tensor sums = ct_merge_rows(zeros, ct_full(cx, CT_F32, CT_DIMS(MANY), 0.1));
    EXPECT(ct_slice(sums, 0, MANY - 1, MANY), (float)(MANY * (double)0.1F));
    sums = ct_merge_rows(zeros, ct_full(cx, CT_F64, CT_DIMS(MANY), 0.1));
    EXPECT_NEAR(ct_slice(sums, 0, MANY - 1, MANY), 1e-14, MANY * 0.1);

    uint64_t seed = 1;
    ct_tensor ids = random_ids(cx, &seed, CT_DIMS(SOME), 5),
              table = ct_full(cx, CT_F64, CT_DIMS(5, 3), 0);
    ct_tensor rows = random_tensor(cx, &seed, CT_F64, CT_DIMS(SOME, 3), -1, 1);
    ct_tensor merged = ct_merge_rows(ids, rows);
    ct_tensor renamed = ct_take(VECTOR(CT_I64, 7e11, 256, 0, 255, 9), ids, 0);
    expect_close(ct_merge_rows(renamed, rows), merged, 0, "under other ids");
    expect_close(ct_put(table, ids, merged, 0), ct_dense_gradient(table, sparse(ids, rows)), 0,
                 "the dense gradient");
}

/* ---- The formulas ---- */

BODY(quartic) { return total(ct_square(ct_square(ct_lookup(in[0], in[1])))); }

static ct_tensor three_steps(ct_function optimizer, bool on_tape) {
    ct_variable table = ct_parameter_new("table", VECTOR(CT_F64, 1, -0.5, 2, 3));
    ct_function loss = BIND(FUNCTION(2, quartic), table), step = ct_trainer(loss, optimizer, NULL);
    ct_tensor ids[] = {VECTOR(CT_I32, 2, 0, 2), VECTOR(CT_I32, 1, 2, 1), VECTOR(CT_I32, 0, 0, 0)};
    for (int i = 0; i < 3; i++) {
        if (!on_tape) {
            ct_call1(step, ids[i]);
            continue;
        }
        ct_record(cx, true);
        ct_backward(ct_call1(loss, ct_slice(ids[i], 0, 0, 1)), NULL);
        ct_backward(ct_call1(loss, ct_slice(ids[i], 0, 1, 3)), NULL);
        ct_record(cx, false);
        ct_call1(optimizer, ct_take_gradients(cx));
    }
    return ct_read(table);
}

/* The figures are from SGD, Adagrad and SparseAdam on a sparse Embedding, in float64. The last adds
 * its epsilon before the bias correction, so here that is too small to count. */
TEST(lazy_updates_match_pytorch) {
    ct_adagrad_options adagrad = {sizeof adagrad, 0.1, 0.5, 0.25, .epsilon = 1e-3};
    ct_adam_options adam = {sizeof adam, 0.1, 0.8, 0.9, .epsilon = 1e-30};
    for (int on_tape = 0; on_tape < 2; on_tape++) {
        EXPECT_NEAR(three_steps(ct_sgd(cx, NULL), on_tape), 1e-14, 0.85383168, -0.49, 1.25938176,
                    3);
        EXPECT_NEAR(three_steps(ct_adagrad(cx, &adagrad), on_tape), 1e-14, 0.855369832066635,
                    -0.440424806273184, 1.8737382117184105, 3);
        EXPECT_NEAR(three_steps(ct_adam(cx, &adam), on_tape), 1e-14, 0.8154638630087372,
                    -0.42342195137727656, 1.809619117566699, 3);
    }
}

typedef enum method { SGD, ADAGRAD, ADAM, ADAMW, RMSPROP, METHODS } method;

static const double rate = 0.05, decay = 0.1, beta1 = 0.8, beta2 = 0.9, epsilon = 1e-3;

static ct_function optimizer_for(method m) {
    ct_sgd_options sgd = {sizeof sgd, rate, beta1, true, .weight_decay = decay};
    ct_adagrad_options adagrad = {sizeof adagrad, rate, 0.5, 0.25, epsilon, .weight_decay = decay};
    ct_adam_options adam = {sizeof adam, rate, beta1, beta2, epsilon, .weight_decay = decay};
    ct_rmsprop_options rms = {sizeof rms, rate, beta2, epsilon, beta1, .weight_decay = decay};
    if (m == SGD) return ct_sgd(cx, &sgd);
    if (m == ADAGRAD) return ct_adagrad(cx, &adagrad);
    if (m == RMSPROP) return ct_rmsprop(cx, &rms);
    return (m == ADAM ? ct_adam : ct_adamw)(cx, &adam);
}

typedef struct element_state {
    double value, mean, square;
} element_state;

/* Steps count from 1. */
static void step_in_c(method m, element_state *e, double g, int step) {
    if (m == ADAMW)
        e->value *= 1 - rate * decay;
    else
        g += decay * e->value;
    e->square = m == ADAGRAD ? e->square + g * g : beta2 * e->square + (1 - beta2) * g * g;
    if (m == SGD) {
        e->mean = beta1 * e->mean + g;
        e->value -= rate * (g + beta1 * e->mean);
    } else if (m == ADAGRAD) {
        e->value -= rate / (1 + 0.5 * (step - 1)) * g / (sqrt(0.25 + e->square) + epsilon);
    } else if (m == RMSPROP) {
        e->mean = beta1 * e->mean + g / (sqrt(e->square) + epsilon);
        e->value -= rate * e->mean;
    } else {
        e->mean = beta1 * e->mean + (1 - beta1) * g;
        e->value -= rate * e->mean / (1 - pow(beta1, step)) /
                    (sqrt(e->square / (1 - pow(beta2, step))) + epsilon);
    }
}

enum { ROWS = 9, WIDEST = 38 };

static void update_in_c(method m, element_state *table, int64_t width, ct_value gradient,
                        int step) {
    double *ids = elements_of(ct_get(gradient, "ids")),
           *rows = elements_of(ct_get(gradient, "rows"));
    int64_t count = ct_count(ct_get(gradient, "ids"));
    for (int64_t at = 0; at < ROWS * width; at++) {
        double sum = 0;
        bool listed = false;
        for (int64_t i = 0; i < count; i++) {
            if ((int64_t)ids[i] != at / width) continue;
            sum += rows[i * width + at % width];
            listed = true;
        }
        if (listed) step_in_c(m, &table[at], sum, step);
    }
    free(ids);
    free(rows);
}

/* With what rounding to 16 bits took from it. */
static ct_tensor exact_value(ct_variable table, ct_function optimizer) {
    ct_tensor value = ct_cast(table, CT_F64);
    ct_value state = ct_snapshot(optimizer);
    for (size_t i = 0; i < ct_length(state); i++)
        if (cti_name_matches("*.remainder", ct_dict_key(state, i)))
            value = ct_add(value, ct_cast(ct_at(state, i), CT_F64));
    return value;
}

/* The last row is never listed. */
static void check_against_c(method m, ct_dtype dtype, int64_t rank, double tolerance) {
    uint64_t seed = (uint64_t)(10 * rank) + m;
    int64_t dims[] = {ROWS, WIDEST / 2, 2};
    ct_variable table =
        ct_parameter_new("table", random_tensor(cx, &seed, dtype, (ct_dims){dims, rank}, -1, 1));
    ct_function optimizer = optimizer_for(m);
    int64_t count = ct_count(table);
    element_state expected[ROWS * WIDEST] = {0};
    double *values = elements_of(table);
    for (int64_t i = 0; i < count; i++) expected[i].value = values[i];

    static const int64_t batches[] = {6, 6, 0, 40, 6, 6};
    for (int step = 0; step < (int)COUNT_OF(batches); step++) {
        dims[0] = batches[step];
        ct_tensor ids = random_ids(cx, &seed, CT_DIMS(dims[0]), ROWS - 1);
        ct_value gradient =
            sparse(ids, random_tensor(cx, &seed, dtype, (ct_dims){dims, rank}, -1, 1));
        update(optimizer, table, gradient);
        update_in_c(m, expected, count / ROWS, gradient, step + 1);
    }
    for (int64_t i = 0; i < count; i++) values[i] = expected[i].value;
    expect_numbers(exact_value(table, optimizer), (numbers){values, (size_t)count}, tolerance);
    free(values);
}

TEST(every_optimizer_matches_a_plain_loop) {
    for (method m = 0; m < METHODS; m++) {
        check_against_c(m, CT_F64, 1, 1e-13);
        check_against_c(m, CT_F64, 3, 1e-13);
        check_against_c(m, CT_F32, 2, 1e-5);
        check_against_c(m, CT_BF16, 2, 1e-5);
    }
}

/* ---- Steps ---- */

/* (two tables, ids) */
BODY(two_tables) {
    return total(
        ct_mul(ct_lookup(in[0], in[2]), ct_lookup_bags(in[1], ct_unsqueeze(in[2], 1), NULL)));
}

static ct_variable filled(const char *name, ct_dtype dtype, int64_t rows) {
    return ct_parameter_new(name, ct_full(cx, dtype, CT_DIMS(rows, 4), 1));
}

TEST(a_step_takes_no_room_or_copy_of_the_size_of_a_table) {
    enum { MANY = 20000 };
    ct_trainer_options clipped = CT_TRAINER_DEFAULTS;
    clipped.max_norm = 1;
    for (method m = 0; m < METHODS; m++) {
        ct_dtype dtype = m % 2 ? CT_BF16 : CT_F32;
        ct_function loss =
            BIND(FUNCTION(3, two_tables), filled("a", dtype, MANY), filled("b", dtype, MANY));
        ct_function step = ct_trainer(loss, optimizer_for(m), m % 3 ? &clipped : NULL);
        ct_tensor ids = VECTOR(CT_I32, 7, MANY - 1, 7);
        assert_in_range(figures_of(step, &ids).workspace, 1, MANY - 1);
        assert_int_equal(count_in_program(step, &ids, 1, "check_indices"), 1);
        ct_call1(step, ids);
        memory.largest = 0;
        ct_call1(step, ids);
        assert_in_range(memory.largest, 0, MANY - 1);
    }
}

TEST(an_update_that_fails_changes_nothing) {
    ct_variable a = filled("a", CT_F32, 2), b = filled("b", CT_F32, 2);
    ct_function adam = ct_adam(cx, NULL);
    ct_tensor row = ct_full(cx, CT_F32, CT_DIMS(1, 4), 1), id = VECTOR(CT_I32, 1);
    ct_call1(adam, ct_pair(ct_pair(a, sparse(id, row)), ct_pair(b, sparse(id, row))));
    ct_value before = TUPLE(ct_snapshot(adam), ct_snapshot(TUPLE(a, b)));

    ct_call1(adam,
             ct_pair(ct_pair(a, sparse(id, row)), ct_pair(b, sparse(VECTOR(CT_I32, 2), row))));
    expect_error(CT_ERROR_INDEX, "index 2 at position 0 is out of range");
    update(adam, a, sparse(VECTOR(CT_I32, 0, 1), row));
    expect_error(CT_ERROR_ARGUMENT,
                 "\"a\" holds f32[2,4], but its gradient is f32[1,4] for the ids i64[2]");
    update(adam, a, sparse(id, VECTOR(CT_F32, 1)));
    expect_error(CT_ERROR_ARGUMENT, "its gradient is f32[1] for the ids");
    update(adam, a, sparse(VECTOR(CT_F32, 1), row));
    expect_error(CT_ERROR_ARGUMENT,
                 "the ids in the gradient of \"a\" are not a vector of integers");
    update(adam, a, ct_dict(cx, (const char *[]){"ids"}, &id, 1));
    expect_error(CT_ERROR_INDEX, "no key \"rows\"");
    expect_close(TUPLE(ct_snapshot(adam), ct_snapshot(TUPLE(a, b))), before, 0, "the variables");
}

TEST(the_norm_adds_up_repeated_rows_and_clipping_keeps_them_apart) {
    ct_variable table = ct_parameter_new("table", VECTOR(CT_F64, 0, 0, 0));
    ct_variable other = ct_parameter_new("other", VECTOR(CT_F32, 0));
    ct_value gradient = sparse(VECTOR(CT_I64, 2, 0, 2), VECTOR(CT_F64, 8, 3, -4));
    ct_value pairs = ct_pair(ct_pair(table, gradient), ct_pair(other, VECTOR(CT_F32, 12)));
    EXPECT_NEAR(ct_gradient_norm(pairs), 1e-15, 13);
    ct_value clipped = ct_at(ct_at(ct_clip_gradients(pairs, 6.5), 0), 1);
    EXPECT(ct_get(clipped, "ids"), 2, 0, 2);
    EXPECT_NEAR(ct_get(clipped, "rows"), 1e-15, 4, 1.5, -2);
}

TEST(accumulation_and_lbfgs_take_the_dense_gradient) {
    ct_variable table = ct_parameter_new("table", VECTOR(CT_F64, 1, 2, 3));
    ct_function loss = BIND(FUNCTION(2, quartic), table);
    ct_sgd_options sgd = {sizeof sgd, 0x1p-5, .weight_decay = 1};
    ct_trainer_options o = CT_TRAINER_DEFAULTS;
    o.accumulate = 2;
    ct_function step = ct_trainer(loss, ct_sgd(cx, &sgd), &o);
    ct_call1(step, VECTOR(CT_I32, 0, 0, 1));
    ct_call1(step, VECTOR(CT_I32, 0));
    EXPECT(table, 1 - (6 + 1) / 32.0, 2 - (16 + 2) / 32.0, 3 - 3 / 32.0);

    ct_call1(ct_lbfgs(loss, NULL), VECTOR(CT_I32, 1, 0, 1));
    EXPECT_NEAR(ct_slice(table, 0, 0, 2), 0.02, 0, 0);
    EXPECT(ct_slice(table, 0, 2, 3), 3 - 3 / 32.0);
}

static double clipped_step(void) {
    ct_function loss =
        BIND(FUNCTION(3, two_tables), filled("a", CT_F32, 3), filled("b", CT_F32, 3));
    ct_trainer_options o = CT_TRAINER_DEFAULTS;
    o.max_norm = 1;
    return ct_item(ct_call1(ct_trainer(loss, optimizer_for(ADAGRAD), &o), VECTOR(CT_I32, 2, 0, 2)));
}

TEST(any_allocation_may_fail) { fail_each_allocation(clipped_step); }

/* ---- On a mesh ---- */

/* Batches use only the first items, so that ids repeat. */
enum { ITEMS = 2000, POPULAR = 40, WIDTH = 6 };

/* (table, ids [batch, 3], targets) */
BODY(rating_error) {
    ct_tensor first =
        ct_lookup(in[0], ct_reshape(ct_slice(in[1], 1, 0, 1), CT_DIMS(ct_dim(in[1], 0))));
    int64_t batch = ct_dim(in[1], 0);
    ct_bag_options pairs = {sizeof pairs,
                            .offsets = ct_scale(ct_iota(first.context, CT_DIMS(batch + 1)), 2)};
    ct_tensor bags = ct_add(ct_lookup_bags(in[0], in[1], NULL),
                            ct_lookup_bags(in[0], ct_reshape(in[1], CT_DIMS(3 * batch)), &pairs));
    ct_tensor scores = ct_sum(ct_mul(first, bags), CT_DIMS(1), false);
    return ct_mean(ct_square(ct_sub(scores, in[2])), CT_ALL_AXES, false);
}

static ct_function rating_loss(ct_context *ct, ct_dtype dtype) {
    ct_variable table = ct_parameter_init("table", ct_key(ct, 1), dtype, CT_DIMS(ITEMS, WIDTH),
                                          ct_init_normal(ct, 0.3));
    return ct_bind(ct_function_new(ct, 3, rating_error, NULL, NULL), &table, 1);
}

static ct_value rating_batch(ct_tensor key, ct_dtype dtype, int64_t rows) {
    ct_tensor ids = ct_scale(ct_random_uniform(key, dtype, CT_DIMS(rows, 3)), POPULAR);
    return ct_pair(ct_cast(ids, CT_I32), ct_random_normal(key, dtype, CT_DIMS(rows)));
}

TEST(ranks_give_the_lazy_updates_of_one_process) {
    static const ct_placement columns = {"table", "model", 1}, rows = {"table", "model", 0};
    small_model model = {"ratings", rating_loss, rating_batch, &columns, 1};
    training t = training_of(&model, 7);
    traffic sent = expect_same_training(3, "data", &t);
    for (size_t kind = 0; kind < COUNT_OF(sent.bytes); kind++)
        assert_in_range(sent.bytes[kind], 0, sizeof(double) * ITEMS * WIDTH - 1);
    t.options.shares = true;
    t.trainer = (ct_trainer_options)CT_TRAINER_DEFAULTS;
    t.trainer.max_norm = 0.5;
    for (t.options.sharded = CT_SHARD_NOTHING; t.options.sharded <= CT_SHARD_PARAMETERS;
         t.options.sharded++)
        expect_same_training(2, "data", &t);

    t = training_of(&model, 7);
    t.options.micro_batches = 2;
    expect_same_training(2, "data", &t);
    t = training_of(&model, 7);
    t.places = true;
    expect_same_training(4, "data=2 model=2", &t);
    model.placements = &rows;
    expect_same_training(2, "model", &t);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(put_keeps_the_last_write_and_checks_its_indices),
        CASE(merged_rows_are_at_the_last_position_of_their_id),
        CASE(a_merged_sum_is_accurate_and_depends_only_on_positions),
        CASE(lazy_updates_match_pytorch),
        CASE(every_optimizer_matches_a_plain_loop),
        CASE(a_step_takes_no_room_or_copy_of_the_size_of_a_table),
        CASE(an_update_that_fails_changes_nothing),
        CASE(the_norm_adds_up_repeated_rows_and_clipping_keeps_them_apart),
        CASE(accumulation_and_lbfgs_take_the_dense_gradient),
        CASE(any_allocation_may_fail),
        CASE(ranks_give_the_lazy_updates_of_one_process),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
