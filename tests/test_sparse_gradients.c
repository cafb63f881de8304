/* Where lookups keep their gradient row-sparse. Each model is checked against finite differences,
 * and against the dense gradient that it has as a function of a plain tensor. */
#include "support/failing.h"
#include "support/formulas.h"

enum { ROWS = 7, WIDTH = 2 };

/* Each model takes (table, ids [3, 2]), of which it looks up every one. */

BODY(plain) { return total(ct_sin(ct_lookup(in[0], in[1]))); }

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
    ct_tensor rows = ct_lookup(in[0], in[1]);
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

static const ct_callback dense_models[] = {in_a_while, in_a_branch, called_in_a_branch, also_whole};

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
        expect_type(checked_gradient(dense_models[i]), "f64[7,2]");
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
        CASE(a_scan_of_no_steps_lists_no_rows),
        CASE(a_row_sparse_gradient_can_be_differentiated),
        CASE(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
