/* The pass cancel_transposes, with IR text in and IR text out. */
#include "support/passes.h"

static void expect_cancelled(const char *before, const char *after) {
    expect_passes(PASSES(&pass_cancel_transposes, &pass_dead_code), before, after);
}

static void expect_kept(const char *program) { expect_cancelled(program, program); }

/* A channels-last image %x, and %t, which is that image with its channels first. */
#define IMAGE(others) "main(%x: f32[2,4,5,3]" others ") {"
#define FIRST "  %t: f32[2,3,4,5] = transpose(%x, order=[0,3,1,2])"

TEST(transposes_cancel_through_elementwise_operators_whose_operands_follow) {
    expect_cancelled(
        IMAGE(", %b: f32[3,1,1], %m: f32[3,4,5], %k: f32[]") FIRST
        "  %a: f32[2,3,4,5] = add(%t, %b)  %c: f32[2,3,4,5] = mul(%m, %a)"
        "  %d: f32[2,3,4,5] = div(%c, %k)"
        "  %y: f32[2,4,5,3] = transpose(%d, order=[0,2,3,1])  return %y }",
        IMAGE(", %b: f32[3,1,1], %m: f32[3,4,5], %k: f32[]") "  %r: f32[1,1,1,3] = reshape(%b, "
                                                             "shape=[1,1,1,3])"
                                                             "  %a: f32[2,4,5,3] = add(%x, %r)"
                                                             "  %n: f32[4,5,3] = transpose(%m, "
                                                             "order=[1,2,0])"
                                                             "  %o: f32[1,4,5,3] = reshape(%n, "
                                                             "shape=[1,4,5,3])"
                                                             "  %c: f32[2,4,5,3] = mul(%o, %a)  "
                                                             "%d: f32[2,4,5,3] = div(%c, %k)  "
                                                             "return %d }");
}

TEST(axis_attributes_follow_the_order) {
    expect_cancelled(
        IMAGE("") FIRST "  %a: f32[2,2,4,5] = slice(%t, axis=1, start=0, stop=2)"
                        "  %b: f32[2,5,4,5] = concat(%t, %a, axis=1)"
                        "  %c: f32[2,5,6,5] = pad(%b, axis=2, before=1, after=1)"
                        "  %i: i64[2] = constant(value=i64[2]{4, 0})"
                        "  %d: f32[2,5,6,2] = take(%c, %i, axis=3, size=5)"
                        "  %e: f32[2,1,6,2] = norm(%d, axes=[1], p=2)"
                        "  %f: f32[2,1,1,2] = sum(%e, axes=[2])  %g: f32[2,5,6,2] = sub(%d, %f)"
                        "  %y: f32[2,6,2,5] = transpose(%g, order=[0,2,3,1])  return %y }",
        IMAGE("") "  %a: f32[2,4,5,2] = slice(%x, axis=3, start=0, stop=2)"
                  "  %b: f32[2,4,5,5] = concat(%x, %a, axis=3)"
                  "  %c: f32[2,6,5,5] = pad(%b, axis=1, before=1, after=1)"
                  "  %i: i64[2] = constant(value=i64[2]{4, 0})"
                  "  %d: f32[2,6,2,5] = take(%c, %i, axis=2, size=5)"
                  "  %e: f32[2,6,2,1] = norm(%d, axes=[3], p=2)"
                  "  %f: f32[2,1,2,1] = sum(%e, axes=[1])  %g: f32[2,6,2,5] = sub(%d, %f)"
                  "  return %g }");
}

TEST(a_reader_that_stays_behind_gets_its_own_transpose) {
    expect_cancelled(IMAGE("") FIRST
                     "  %a: f32[2,3,4,5] = relu(%t)  %b: f32[2,3,4,5] = exp(%a)"
                     "  %y: f32[2,4,5,3] = transpose(%a, order=[0,2,3,1])  return %y, %b }",
                     IMAGE("") "  %y: f32[2,4,5,3] = relu(%x)"
                               "  %a: f32[2,3,4,5] = transpose(%y, order=[0,3,1,2])"
                               "  %b: f32[2,3,4,5] = exp(%a)  return %y, %b }");
}

TEST(a_transpose_of_unit_axes_is_a_reshape) {
    expect_cancelled(IMAGE("") FIRST "  %s: f32[2,3,1,1] = sum(%t, axes=[2,3])  return %s }",
                     IMAGE("") "  %s: f32[2,1,1,3] = sum(%x, axes=[1,2])"
                               "  %r: f32[2,3,1,1] = reshape(%s, shape=[2,3,1,1])  return %r }");
}

TEST(a_reshape_lets_through_the_axes_that_stay_side_by_side) {
    expect_cancelled(
        IMAGE("") FIRST "  %r: f32[2,3,1,10,2] = reshape(%t, shape=[2,3,1,10,2])"
                        "  %y: f32[2,10,2,3,1] = transpose(%r, order=[0,3,4,1,2])  return %y }",
        IMAGE("") "  %y: f32[2,10,2,3,1] = reshape(%x, shape=[2,10,2,3,1])  return %y }");
    expect_kept(IMAGE("") FIRST "  %r: f32[2,12,5] = reshape(%t, shape=[2,12,5])"
                                "  %y: f32[2,5,12] = transpose(%r, order=[0,2,1])  return %y }");
}

TEST(strided_reads_do_not_become_a_copy) {
    expect_kept(IMAGE(", %z: f32[2,4,5,3]") FIRST
                "  %u: f32[2,3,4,5] = transpose(%z, order=[0,3,1,2])"
                "  %a: f32[2,3,4,5] = add(%t, %u)  return %a }");
}

TEST(a_transpose_does_not_move_onto_a_larger_tensor) {
    expect_kept(IMAGE("") FIRST
                "  %a: f32[2,3,9,5] = pad(%t, axis=2, before=5, after=0)  return %a }");
}

TEST(transposes_that_fold_into_products_stay) {
    expect_kept("main(%q: f32[2,3,4,5], %x: f32[2,4,3,5]) {"
                "  %h: f32[2,3,5,4] = transpose(%x, order=[0,2,3,1])  %s: f32[2,3,5,4] = neg(%h)"
                "  %k: f32[2,3,4,5] = transpose(%s, order=[0,1,3,2])"
                "  %y: f32[2,3,4,4] = matmul(%q, %k, transpose_a=false, transpose_b=true)"
                "  return %y }");
    expect_kept("main(%a: f32[4,5], %b: f32[5,3]) {"
                "  %p: f32[4,3] = matmul(%a, %b, transpose_a=false, transpose_b=false)"
                "  %t: f32[3,4] = transpose(%p, order=[1,0])"
                "  %y: f32[3,1] = slice(%t, axis=1, start=0, stop=1)  return %y }");
}

TEST(a_softmax_keeps_its_rows_unless_that_costs_more) {
    expect_kept(
        IMAGE("") FIRST
        "  %s: f32[2,3,4,5] = softmax(%t, axis=3, zero_if_masked=false, spares_finite=false)"
        "  %y: f32[2,3,1,1] = sum(%s, axes=[2,3])  return %y }");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(transposes_cancel_through_elementwise_operators_whose_operands_follow),
        CASE(axis_attributes_follow_the_order),
        CASE(a_reader_that_stays_behind_gets_its_own_transpose),
        CASE(a_transpose_of_unit_axes_is_a_reshape),
        CASE(a_reshape_lets_through_the_axes_that_stay_side_by_side),
        CASE(strided_reads_do_not_become_a_copy),
        CASE(a_transpose_does_not_move_onto_a_larger_tensor),
        CASE(transposes_that_fold_into_products_stay),
        CASE(a_softmax_keeps_its_rows_unless_that_costs_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
