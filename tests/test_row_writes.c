/* A write to some rows of a variable must not cost the variable's size. */
#include "ops/indexing.h"
#include "support/formulas.h"
#include "support/workspace.h"

enum { ROWS = 4096, WIDTH = 4, TABLE_BYTES = sizeof(float[ROWS][WIDTH]) };

static ct_variable new_table(void) {
    return ct_variable_new("table", ct_full(cx, CT_F32, CT_DIMS(ROWS, WIDTH), 1));
}

static ct_tensor twos_for(ct_tensor ids) {
    return ct_full(cx, CT_F32, CT_DIMS(ct_count(ids), WIDTH), 2);
}

static ct_tensor with_twos_added(ct_variable v, ct_tensor ids) {
    return put(ct_read(v), ids, twos_for(ids), 0, CT_COMBINE_ADD);
}

static void expect_in_place(ct_function f, const ct_value *args, size_t count) {
    size_t bytes = plan_size_of(f, args, count, 0).bytes;
    expect_ok(cx);
    assert_true(bytes < TABLE_BYTES);
}

static void expect_changed_by(ct_variable v, double change) {
    EXPECT(total(ct_read(v)), ROWS * WIDTH + change);
}

/* (table, ids, later ids) */
BODY(put_then_read_the_old_rows) {
    ct_tensor old = ct_read(in[0]), ids = checked_labels(in[1], ROWS);
    ct_assign(in[0], put(old, ids, twos_for(ids), 0, CT_COMBINE_REPLACE));
    return total(ct_take(old, in[2], 0));
}

TEST(a_write_waits_for_later_readers_and_checks) {
    ct_variable v = new_table();
    ct_function f = BIND(FUNCTION(3, put_then_read_the_old_rows), v);
    ct_tensor ids[] = {VECTOR(CT_I64, 7, 9), VECTOR(CT_I64, 9, 1)};
    expect_in_place(f, ids, 2);

    call2(ct_jit(f), ids[0], VECTOR(CT_I64, 9, ROWS));
    expect_error(CT_ERROR_INDEX, "index 4096 at position 1");
    expect_changed_by(v, 0);
    EXPECT(call2(ct_jit(f), ids[0], ids[1]), 2 * WIDTH);
    expect_changed_by(v, 2 * WIDTH);
}

/* (first table, second table, ids to check, ids to use unchecked) */
BODY(add_to_both) {
    ct_tensor first = with_twos_added(in[0], in[3]);
    ct_assign(in[0], first);
    ct_tensor result = ct_exp(ct_slice(first, 0, 0, 1));
    ct_assign(in[1], with_twos_added(in[1], checked_labels(in[2], ROWS)));
    return result;
}

TEST(a_write_may_be_the_last_check_and_what_reads_it_waits_too) {
    ct_variable first = new_table(), second = new_table();
    ct_function f = BIND(FUNCTION(4, add_to_both), first, second);
    ct_tensor ids[] = {VECTOR(CT_I64, 7, 7), VECTOR(CT_I64, 0, 1)}, bad = VECTOR(CT_I64, 0, -1);
    expect_in_place(f, ids, 2);

    call2(ct_jit(f), bad, ids[1]);
    expect_error(CT_ERROR_INDEX, "-1 at position 1");
    call2(ct_jit(f), ids[0], bad);
    expect_error(CT_ERROR_INDEX, "-1 at position 1");
    expect_changed_by(first, 0);
    expect_changed_by(second, 0);
    EXPECT_NEAR(ct_log(call2(ct_jit(f), ids[0], ids[1])), 1e-6, 3, 3, 3, 3);
    expect_changed_by(first, 4 * WIDTH);
    expect_changed_by(second, 4 * WIDTH);
}

/* (first table, second table, ids, later ids) */
BODY(add_to_both_then_read_the_second) {
    ct_tensor ids = checked_labels(in[2], ROWS);
    ct_assign(in[0], with_twos_added(in[0], ids));
    ct_assign(in[1], with_twos_added(in[1], ids));
    return total(ct_take(ct_read(in[1]), in[3], 0));
}

TEST(only_a_write_that_a_check_depends_on_is_a_copy) {
    ct_variable first = new_table(), second = new_table();
    ct_function f = BIND(FUNCTION(4, add_to_both_then_read_the_second), first, second);
    ct_tensor ids[] = {VECTOR(CT_I64, 7), VECTOR(CT_I64, 7)};
    assert_true(plan_size_of(f, ids, 2, 0).bytes < (size_t)2 * TABLE_BYTES);

    call2(ct_jit(f), ids[0], VECTOR(CT_I64, ROWS));
    expect_error(CT_ERROR_INDEX, "index 4096 at position 0");
    expect_changed_by(first, 0);
    expect_changed_by(second, 0);
    EXPECT(call2(ct_jit(f), ids[0], ids[1]), 3 * WIDTH);
}

static ct_tensor running_sums(ct_tensor x) { return ct_cumsum(x, 0, false, false); }

enum { LINKS = 16 };

/* (table, ids). The old rows are cheap to take again, and wait longer than any link of the chain.
 */
BODY(hold_old_rows_over_a_chain) {
    ct_tensor rows = ct_take(ct_read(in[0]), in[1], 0);
    ct_tensor updated = put(ct_read(in[0]), in[1], ct_tanh(rows), 0, CT_COMBINE_REPLACE);
    ct_assign(in[0], updated);
    ct_tensor links[LINKS] = {ct_take(updated, in[1], 0)};
    for (int i = 1; i < LINKS; i++) links[i] = running_sums(links[i - 1]);
    ct_tensor x = links[LINKS - 1];
    for (int i = LINKS - 2; i >= 0; i--) x = running_sums(ct_mul(x, links[i]));
    return total(ct_mul(x, rows));
}

TEST(a_budget_does_not_turn_a_write_into_a_copy) {
    ct_function f = BIND(FUNCTION(2, hold_old_rows_over_a_chain), new_table());
    ct_tensor ids = ct_iota(cx, CT_DIMS(ROWS / 32));
    assert_true(least_budget(f, &ids, 1) < plan_size_of(f, &ids, 1, 0).bytes / 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_write_waits_for_later_readers_and_checks),
        CASE(a_write_may_be_the_last_check_and_what_reads_it_waits_too),
        CASE(only_a_write_that_a_check_depends_on_is_a_copy),
        CASE(a_budget_does_not_turn_a_write_into_a_copy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
