/* Where lookups keep their gradient row-sparse. Each model is checked against finite differences,
 * and against the dense gradient that it has as a function of a plain tensor. */
#include "support/failing.h"
#include "support/formulas.h"

enum { ROWS = 7, WIDTH = 2 };

/* Each model takes (table, ids [3, 2]), of which it looks up every one. */

/* Whether they use ct_take, as a model does that knows nothing of row-sparse gradients. */
static bool takes;

static ct_tensor rows_of(ct_tensor table, ct_tensor ids) {
    return takes ? ct_take(table, ids, 0) : ct_lookup(table, ids);
}

BODY(plain) { return total(ct_sin(rows_of(in[0], in[1]))); }

static ct_tensor part_of(ct_tensor ids, int64_t row) { return ct_slice(ids, 0, row, row + 1); }

/* The last gets the table's value, and not the variable. */
BODY(three_calls) {
    ct_function f = ct_jit(FUNCTION(2, plain));
    ct_tensor product =
        ct_mul(CALL(f, in[0], part_of(in[1], 0)), CALL(f, in[0], part_of(in[1], 1)));
    return ct_add(product, CALL(f, ct_kind_of(in[0]) == CT_KIND_VARIABLE ? ct_read(in[0]) : in[0],
                                part_of(in[1], 2)));
}

BODY(times_captured) { return ct_mul(in[0], *(ct_tensor *)user); }

/* Its inner function captures one of its values. */
BODY(with_closure) {
    ct_tensor rows = rows_of(in[0], in[1]);
    ct_function inner = ct_jit(function_of(1, times_captured, &rows));
    return total(ct_call1(inner, ct_call1(inner, ct_cos(rows))));
}

/* A later function captures a result of the calls. */
BODY(closures) {
    ct_function f = ct_jit(FUNCTION(2, with_closure));
    ct_tensor first = CALL(f, in[0], part_of(in[1], 0)), second = CALL(f, in[0], part_of(in[1], 1));
    return ct_call1(ct_jit(function_of(1, times_captured, &first)),
                    ct_add(second, CALL(f, in[0], part_of(in[1], 2))));
}

BODY(recomputed) {
    return ct_square(CALL(ct_recompute(FUNCTION(2, plain)), in[0], ct_flip(in[1], CT_ALL_AXES)));
}

/* (a model, table, state, ids) */
BODY(cell) { return ct_pair(ct_sin(ct_add(in[2], CALL(in[0], in[1], in[3]))), CT_NONE); }

static ct_tensor scanned(ct_function model, ct_tensor table, ct_tensor ids, bool reverse) {
    ct_scan_options o = {sizeof o, -1, reverse};
    return ct_at(ct_scan(BIND(FUNCTION(4, cell), model, table), number(0.5), ids, &o), 0);
}

BODY(recurrent) { return scanned(FUNCTION(2, plain), in[0], in[1], false); }
BODY(backwards) { return scanned(ct_jit(FUNCTION(2, recomputed)), in[0], in[1], true); }
BODY(nested) { return scanned(ct_recompute(FUNCTION(2, backwards)), in[0], in[1], false); }

/* (table, ids, (position, sum), nothing) */
BODY(walk) {
    ct_tensor at = ct_at(in[2], 0), rows = CALL(FUNCTION(2, plain), in[0], ct_take(in[1], at, 0));
    return ct_pair(ct_pair(ct_shift(at, 1), ct_sin(ct_add(ct_at(in[2], 1), rows))), CT_NONE);
}

/* The ids follow from the state. */
BODY(walking) {
    ct_scan_options o = {sizeof o, .length = 3};
    ct_value end =
        ct_scan(BIND(FUNCTION(4, walk), in[0], in[1]), ct_pair(integer(0), number(0)), CT_NONE, &o);
    return ct_at(ct_at(end, 0), 1);
}

BODY(closure_in_a_scan) { return scanned(ct_jit(FUNCTION(2, with_closure)), in[0], in[1], false); }

static const ct_callback sparse_models[] = {plain,      three_calls, closures,
                                            recomputed, recurrent,   backwards,
                                            nested,     walking,     closure_in_a_scan};

BODY(counts_to_three) { return ct_less(ct_at(in[0], 0), integer(3)); }
BODY(next_state) { return ct_at(walk(in, NULL), 0); }

BODY(in_a_while) {
    ct_function body = BIND(FUNCTION(3, next_state), in[0], in[1]);
    return ct_at(ct_while(FUNCTION(1, counts_to_three), body, ct_pair(integer(0), number(0)), NULL),
                 1);
}

BODY(zero) { return number(0); }

BODY(in_a_branch) {
    return ct_if(ct_greater(total(in[1]), integer(0)), BIND(FUNCTION(2, plain), in[0]),
                 FUNCTION(1, zero), in[1]);
}

BODY(called_in_a_branch) {
    ct_function f = BIND(ct_jit(FUNCTION(2, plain)), in[0]);
    return ct_mul(ct_call1(f, in[1]),
                  ct_if(ct_greater(total(in[1]), integer(0)), f, FUNCTION(1, zero), in[1]));
}

BODY(sum_of_all) { return total(ct_square(in[0])); }
BODY(also_whole) {
    return ct_mul(recurrent(in, NULL), ct_call1(ct_jit(FUNCTION(1, sum_of_all)), in[0]));
}

BODY(scaled_plain) { return ct_sin(ct_mul(in[2], plain(in, NULL))); }
BODY(differentiated) {
    return ct_call1(ct_grad(BIND(FUNCTION(3, scaled_plain), in[0], in[1]), NULL), number(2));
}

static const struct {
    ct_callback body;
    const char *reason;
} dense_models[] = {
    {in_a_while, "it is looked up in a while loop"},
    {in_a_branch, "it is looked up in a branch"},
    {called_in_a_branch,
     "it is looked up in a function that is recursive, or is called in a branch"},
    {differentiated, "it is looked up in an inner derivative"},
    {also_whole,
     "\"table\" is cached, so its gradient must be row-sparse, but all of it is used by square"}};

static ct_tensor first_values(void) {
    uint64_t seed = 3;
    return random_tensor(cx, &seed, CT_F64, CT_DIMS(ROWS, WIDTH), -1, 1);
}

static ct_tensor six_ids(void) {
    return tensor_of(CT_I64, CT_DIMS(3, 2), NUMBERS(5, 0, 2, 5, 5, 3));
}

static ct_value gradient_for(ct_variable table, ct_function model, ct_tensor ids) {
    return ct_at(ct_at(CALL(grad_wrt(model, CT_WRT_PARAMETERS), table, ids), 0), 1);
}

BODY(at_six_ids) { return CALL(in[0], in[1], six_ids()); }

static ct_value checked_gradient(ct_callback body) {
    ct_function model = FUNCTION(2, body), of_table = BIND(FUNCTION(2, at_six_ids), model);
    ct_tensor values = first_values();
    expect_derivatives(of_table, &values, 1, "the model");
    ct_value gradient = gradient_for(ct_parameter_new("table", values), model, six_ids());
    expect_close(ct_dense_gradient(values, gradient), ct_call1(ct_grad(of_table, NULL), values),
                 1e-14, "the gradient");
    return gradient;
}

TEST(calls_scans_and_recomputation_keep_it_row_sparse) {
    for (size_t i = 0; i < COUNT_OF(sparse_models); i++) {
        ct_value gradient = checked_gradient(sparse_models[i]);
        expect_type(ct_get(gradient, "rows"), "f64[6,2]");
        EXPECT(ct_sort(ct_get(gradient, "ids"), 0, false), 0, 2, 3, 5, 5, 5);
    }
}

TEST(they_take_no_room_for_the_other_rows) {
    enum { MANY = 100000 };
    ct_variable table = ct_parameter_new("table", ct_full(cx, CT_F64, CT_DIMS(MANY, WIDTH), 1));
    for (size_t i = 0; i < COUNT_OF(sparse_models); i++) {
        memory.largest = 0;
        gradient_for(table, FUNCTION(2, sparse_models[i]), six_ids());
        assert_in_range(memory.largest, 1, sizeof(double) * MANY);
    }
}

TEST(other_uses_make_it_dense) {
    for (size_t i = 0; i < COUNT_OF(dense_models); i++)
        expect_type(checked_gradient(dense_models[i].body), "f64[7,2]");
}

static ct_variable cached_table(void) {
    ct_variable table = ct_parameter_new("table", first_values());
    ct_cache_rows(table, 4, NULL);
    return table;
}

TEST(a_cached_table_gets_the_same_from_takes) {
    for (size_t i = 0; i < COUNT_OF(sparse_models); i++) {
        ct_function model = FUNCTION(2, sparse_models[i]);
        ct_value expected =
            gradient_for(ct_parameter_new("table", first_values()), model, six_ids());
        takes = true;
        ct_value paired = gradient_for(cached_table(), model, six_ids());
        ct_value by_argument = CALL(ct_grad(model, NULL), cached_table(), six_ids());
        takes = false;
        expect_close(paired, expected, 0, "among the parameters");
        expect_close(by_argument, expected, 0, "as an argument");
    }
}

/* Each step moves on to other rows, so that the cache must evict. */
static ct_tensor trained(ct_callback body, ct_variable table) {
    ct_function step = ct_trainer(FUNCTION(2, body), ct_adam(cx, NULL), NULL);
    for (int i = 0; i < 4; i++) CALL(step, table, ct_shift(six_ids(), i % 2));
    ct_tensor rows[ROWS];
    for (int i = 0; i < ROWS; i++) rows[i] = ct_lookup(table, integer(i));
    return ct_concat(rows, ROWS, 0);
}

/* The ids are constants, and one after another. */
BODY(first_rows) { return CALL(FUNCTION(2, plain), in[0], VECTOR(CT_I64, 1, 2, 3)); }

BODY(ragged) {
    ct_bag_options o = {sizeof o, CT_BAG_MEAN, .offsets = VECTOR(CT_I32, 0, 2, 2, 5)};
    return total(ct_sin(ct_lookup_bags(in[0], ct_reshape(in[1], CT_DIMS(6)), &o)));
}

TEST(it_trains_with_the_same_bits) {
    static const ct_callback models[] = {three_calls, recomputed, nested,
                                         walking,     first_rows, ragged};
    for (size_t i = 0; i < COUNT_OF(models); i++)
        expect_close(trained(models[i], cached_table()),
                     trained(models[i], ct_parameter_new("table", first_values())), 0, "the table");
}

TEST(where_it_cannot_the_error_says_why) {
    for (size_t i = 0; i < COUNT_OF(dense_models); i++) {
        gradient_for(cached_table(), FUNCTION(2, dense_models[i].body), six_ids());
        expect_error(CT_ERROR_UNSUPPORTED, dense_models[i].reason);
    }
    ct_variable table = cached_table();
    ct_trainer_options o = CT_TRAINER_DEFAULTS;
    o.accumulate = 2;
    CALL(ct_trainer(FUNCTION(2, plain), ct_sgd(cx, NULL), &o), table, six_ids());
    expect_error(CT_ERROR_UNSUPPORTED,
                 "accumulation needs dense gradients, but \"table\" is cached");
    CALL(ct_lbfgs(FUNCTION(2, plain), NULL), table, six_ids());
    expect_error(CT_ERROR_UNSUPPORTED, "lbfgs needs dense gradients, but \"table\" is cached");
}

TEST(the_tape_keeps_it_row_sparse_too_cached_or_not) {
    static const ct_callback models[] = {closures, recurrent, in_a_while, called_in_a_branch};
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        ct_function model = ct_jit(FUNCTION(2, models[i]));
        ct_variable tables[] = {ct_parameter_new("table", first_values()), cached_table()};
        ct_tensor dense = CALL(ct_grad(model, NULL), first_values(), six_ids());
        ct_value gradients[2];
        ct_record(cx, true);
        for (int j = 0; j < 2; j++)
            gradients[j] = ct_gradients(CALL(model, tables[j], six_ids()), tables[j], NULL);
        ct_record(cx, false);
        assert_int_equal(ct_kind_of(gradients[0]), CT_KIND_DICT);
        expect_close(ct_dense_gradient(dense, gradients[0]), dense, 1e-14, "on the tape");
        expect_close(gradients[1], gradients[0], 0, "cached");
    }
}

TEST(a_scan_of_no_steps_lists_no_rows) {
    ct_variable table = ct_parameter_new("table", first_values());
    ct_value gradient = gradient_for(table, FUNCTION(2, recurrent), ct_slice(six_ids(), 0, 0, 0));
    expect_type(ct_get(gradient, "rows"), "f64[0,2]");
}

/* (table, values) */
BODY(gradient_after_assigning) {
    ct_assign(in[0], in[1]);
    return total(
        ct_sin(ct_dense_gradient(in[1], gradient_for(in[0], FUNCTION(2, nested), six_ids()))));
}

TEST(a_row_sparse_gradient_can_be_differentiated) {
    ct_tensor values = first_values();
    ct_function f = BIND(FUNCTION(2, gradient_after_assigning), ct_parameter_new("table", values));
    expect_derivatives(f, &values, 1, "the gradient");
}

static double closures_and_scans(void) {
    ct_variable table = ct_parameter_new("table", ct_full(cx, CT_F64, CT_DIMS(ROWS, WIDTH), 1));
    ct_value gradient =
        gradient_for(table, FUNCTION(2, closure_in_a_scan), ct_full(cx, CT_I64, CT_DIMS(2), 1));
    return ct_item(total(ct_get(gradient, "rows")));
}

TEST(any_allocation_may_fail) { fail_each_allocation(closures_and_scans); }

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(calls_scans_and_recomputation_keep_it_row_sparse),
        CASE(they_take_no_room_for_the_other_rows),
        CASE(other_uses_make_it_dense),
        CASE(a_cached_table_gets_the_same_from_takes),
        CASE(it_trains_with_the_same_bits),
        CASE(where_it_cannot_the_error_says_why),
        CASE(the_tape_keeps_it_row_sparse_too_cached_or_not),
        CASE(a_scan_of_no_steps_lists_no_rows),
        CASE(a_row_sparse_gradient_can_be_differentiated),
        CASE(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
