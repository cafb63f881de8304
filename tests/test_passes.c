/* Passes, with IR text in and IR text out. */
#include "support/passes.h"

#include "ir/syntax.h"

TEST(dead_code_goes_and_effects_stay) {
    expect_pass(&pass_dead_code,
                "main(%t: token, %v: var f32[], %x: f32[]) {"
                "  %a: f32[] = exp(%x)  %b: f32[] = neg(%a)  %c: f32[] = sin(%x)"
                "  %u: token = assign(%t, %v, %c)  return %u }",
                "main(%t: token, %v: var f32[], %x: f32[]) {"
                "  %c: f32[] = sin(%x)  %u: token = assign(%t, %v, %c)  return %u }");
}

TEST(common_subexpressions_merge_in_either_order_only_if_commutative) {
    expect_pass(&pass_common_subexpressions,
                "main(%x: f32[], %y: f32[]) {"
                "  %a: f32[] = add(%x, %y)  %b: f32[] = add(%y, %x)"
                "  %c: f32[] = sub(%a, %x)  %d: f32[] = sub(%b, %x)  %e: f32[] = sub(%x, %b)"
                "  %p: f32[] = constant(value=f32[]{0})  %q: f32[] = constant(value=f32[]{-0})"
                "  %r: f32[] = constant(value=f32[]{0})  return %c, %d, %e, %p, %q, %r }",
                "main(%x: f32[], %y: f32[]) {"
                "  %a: f32[] = add(%x, %y)  %c: f32[] = sub(%a, %x)  %e: f32[] = sub(%x, %a)"
                "  %p: f32[] = constant(value=f32[]{0})  %q: f32[] = constant(value=f32[]{-0})"
                "  return %c, %c, %e, %p, %q, %p }");
}

TEST(a_repeated_forward_pass_has_one_backward_pass) {
    expect_optimized(
        "main(%t: token, %x: f32[4], %da: f32[4], %db: f32[4]) {"
        "  %u: token, %y: f32[4], %z: f32[4], %dx: f32[4] = vjp(%t, %x, %da, %db)"
        "      (%s: token, %p: f32[4]) {"
        "    %a: f32[4] = exp(%p)  %b: f32[4] = exp(%p)  return %s, %a, %b }"
        "  return %u, %dx }",
        "main(%t: token, %x: f32[4], %da: f32[4], %db: f32[4]) {"
        "  %a: f32[4] = exp(%x)  %d: f32[4] = add(%da, %db)  %dx: f32[4] = mul_zero(%d, %a)"
        "  return %t, %dx }");
}

TEST(constants_fold_unless_they_fail) {
    expect_optimized("main() { %a: i64[3] = iota(shape=[3])  %b: i64[3] = square(%a)"
                     "  %c: i64[3] = check_labels(%b, classes=2)  return %c }",
                     "main() { %b: i64[3] = constant(value=i64[3]{0, 1, 4})"
                     "  %c: i64[3] = check_labels(%b, classes=2)  return %c }");
}

TEST(algebra_simplifies) {
    expect_optimized(
        "main(%x: f32[4], %y: f32[4]) {"
        "  %one: f32[] = constant(value=f32[]{1})  %four: f32[] = constant(value=f32[]{4})"
        "  %ones: f32[4] = broadcast(%one, shape=[4])  %a: f32[4] = mul_zero(%ones, %x)"
        "  %b: f32[4] = neg(%a)  %c: f32[4] = neg(%b)  %d: f32[4] = stop_gradient(%c)"
        "  %e: f32[4] = mul(%d, %x)  %f: f32[4] = neg(%y)  %g: f32[4] = add(%f, %e)"
        "  %h: f32[4] = div(%g, %four)  %i: f32[4] = cast(%h, to=f32)  return %i }",
        "main(%x: f32[4], %y: f32[4]) {"
        "  %e: f32[4] = square(%x)  %g: f32[4] = sub(%e, %y)"
        "  %k: f32[] = constant(value=f32[]{0.25})  %h: f32[4] = mul(%g, %k)  return %h }");
}

TEST(rewrites_that_would_change_a_nan_or_an_infinity_are_not_made) {
    const char *program =
        "main(%x: f64[4]) {"
        "  %zero: f64[] = constant(value=f64[]{0})  %inf: f64[] = constant(value=f64[]{inf})"
        "  %three: f64[] = constant(value=f64[]{3})"
        "  %a: f64[4] = mul(%x, %zero)  %b: f64[4] = add(%x, %zero)  %c: f64[4] = sub(%x, %x)"
        "  %d: f64[4] = mul_zero(%x, %inf)  %e: f64[4] = mul_zero(%zero, %x)"
        "  %f: f64[4] = div(%x, %three)  %g: f32[4] = cast(%x, to=f32)  %h: f64[4] = cast(%g, "
        "to=f64)"
        "  return %a, %b, %c, %d, %e, %f, %h }";
    expect_optimized(program, program);
}

TEST(halves_are_widened_for_arithmetic_and_keep_their_roundings) {
    expect_optimized("main(%x: f16[4]) { %a: f16[4] = exp(%x)  %b: f16[4] = add(%a, %x)"
                     "  %c: f32[4] = cast(%b, to=f32)  %d: f16[4] = cast(%c, to=f16)  return %d }",
                     "main(%x: f16[4]) { %w: f32[4] = cast(%x, to=f32)  %a: f32[4] = exp(%w)"
                     "  %h: f16[4] = cast(%a, to=f16)  %v: f32[4] = cast(%h, to=f32)"
                     "  %b: f32[4] = add(%v, %w)  %d: f16[4] = cast(%b, to=f16)  return %d }");
}

TEST(broadcasts_sink_and_views_merge) {
    expect_optimized(
        "main(%x: f32[3], %a: f32[2,3]) {"
        "  %w: f32[2,3] = broadcast(%x, shape=[2,3])  %e: f32[2,3] = exp(%w)"
        "  %s: f32[2,3] = add(%e, %a)"
        "  %r: f32[6] = reshape(%s, shape=[6])  %q: f32[2,3] = reshape(%r, shape=[2,3])"
        "  %t: f32[3,2] = transpose(%a, order=[1,0])  %u: f32[2,3] = transpose(%t, order=[1,0])"
        "  %m: f32[2,2] = matmul(%q, %t)  return %m, %u }",
        "main(%x: f32[3], %a: f32[2,3]) {"
        "  %e: f32[3] = exp(%x)  %s: f32[2,3] = add(%e, %a)"
        "  %m: f32[2,2] = matmul(%s, %a, transpose_b=true)  return %m, %a }");
}

TEST(constant_indices_are_a_slice_only_if_they_count_up_within_the_axis) {
    expect_optimized("main(%x: f32[2,4]) {"
                     "  %i: i32[] = constant(value=i32[]{3})"
                     "  %a: f32[2] = take(%x, %i, axis=1, size=4)"
                     "  %j: i64[2] = constant(value=i64[2]{1, 2})"
                     "  %b: f32[2,2] = take(%x, %j, axis=1, size=4)  return %a, %b }",
                     "main(%x: f32[2,4]) { %s: f32[2,1] = slice(%x, axis=1, start=3, stop=4)"
                     "  %a: f32[2] = reshape(%s, shape=[2])"
                     "  %b: f32[2,2] = slice(%x, axis=1, start=1, stop=3)  return %a, %b }");
    const char *others = "main(%x: f32[4]) {"
                         "  %i: i64[2] = constant(value=i64[2]{0, 2})"
                         "  %a: f32[2] = take(%x, %i, size=4)"
                         "  %j: i64[2] = constant(value=i64[2]{3, 4})"
                         "  %b: f32[2] = take(%x, %j, size=4)"
                         "  %k: i64[2] = constant(value=i64[2]{-1, 0})"
                         "  %c: f32[2] = take(%x, %k, size=4)  return %a, %b, %c }";
    expect_optimized(others, others);
}

TEST(a_product_that_is_only_transposed_swaps_its_operands) {
    expect_optimized("main(%a: f32[4,2], %b: f32[4,3], %c: f32[3,3]) {"
                     "  %p: f32[2,3] = matmul(%a, %b, transpose_a=true)"
                     "  %t: f32[3,2] = transpose(%p, order=[1,0])  %q: f32[4,3] = matmul(%b, %c)"
                     "  %u: f32[3,4] = transpose(%q, order=[1,0])  return %t, %q, %u }",
                     "main(%a: f32[4,2], %b: f32[4,3], %c: f32[3,3]) {"
                     "  %t: f32[3,2] = matmul(%b, %a, transpose_a=true)"
                     "  %q: f32[4,3] = matmul(%b, %c)"
                     "  %u: f32[3,4] = transpose(%q, order=[1,0])  return %t, %q, %u }");
}

TEST(matrices_are_transposed_without_being_flattened) {
    expect_optimized("main(%x: f32[2,3,4,5]) { %f: f32[6,4,5] = reshape(%x, shape=[6,4,5])"
                     "  %t: f32[6,5,4] = transpose(%f, order=[0,2,1])"
                     "  %y: f32[2,3,5,4] = reshape(%t, shape=[2,3,5,4])  return %y }",
                     "main(%x: f32[2,3,4,5]) {"
                     "  %y: f32[2,3,5,4] = transpose(%x, order=[0,1,3,2])  return %y }");
    const char *others = "main(%x: f32[2,3,4,5]) { %f: f32[6,5,4] = reshape(%x, shape=[6,5,4])"
                         "  %t: f32[6,4,5] = transpose(%f, order=[0,2,1])"
                         "  %y: f32[2,3,5,4] = reshape(%t, shape=[2,3,5,4])  return %y }";
    expect_optimized(others, others);
}

#define HEADS_OF(range)                                                                            \
    "main(%x: f32[5,18]) { %c: f32[5,6] = slice(%x, axis=1, " range ")"                            \
    "  %r: f32[5,2,3] = reshape(%c, shape=[5,2,3])"                                                \
    "  %y: f32[2,5,3] = transpose(%r, order=[1,0,2])  return %y }"

TEST(heads_are_split_before_a_slice_of_whole_ones) {
    expect_optimized(HEADS_OF("start=6, stop=12"),
                     "main(%x: f32[5,18]) { %r: f32[5,6,3] = reshape(%x, shape=[5,6,3])"
                     "  %c: f32[5,2,3] = slice(%r, axis=1, start=2, stop=4)"
                     "  %y: f32[2,5,3] = transpose(%c, order=[1,0,2])  return %y }");
    expect_optimized(HEADS_OF("start=4, stop=10"), HEADS_OF("start=4, stop=10"));
}

TEST(variables_are_read_once_and_assigned_last) {
    expect_pass(&pass_promote_variables,
                "main(%t0: token, %v: var f32[], %w: var f32[]) {"
                "  %t1: token, %a: f32[] = read(%t0, %v)  %b: f32[] = exp(%a)"
                "  %t2: token = assign(%t1, %v, %b)  %t3: token, %c: f32[] = read(%t2, %v)"
                "  %d: f32[] = neg(%c)  %t4: token = assign(%t3, %v, %d)"
                "  %t5: token, %e: f32[] = read(%t4, %w)  %t6: token = assign(%t5, %w, %e)"
                "  return %t6, %c }",
                "main(%t0: token, %v: var f32[], %w: var f32[]) {"
                "  %t1: token, %a: f32[] = read(%t0, %v)  %t2: token, %e: f32[] = read(%t1, %w)"
                "  %b: f32[] = exp(%a)  %d: f32[] = neg(%b)  %t3: token = assign(%t2, %v, %d)"
                "  return %t3, %b }");
}

TEST(a_gradient_expands_to_its_rules) {
    expect_optimized(
        "main(%t: token, %x: f32[], %unused: f32[2]) {"
        "  %seed: f32[] = constant(value=f32[]{1})"
        "  %u: token, %y: f32[], %dx: f32[], %dz: f32[2] = vjp(%t, %x, %unused, %seed)"
        "      (%s: token, %a: f32[], %z: f32[2]) { %b: f32[] = sin(%a)  return %s, %b }"
        "  return %u, %dx, %dz }",
        "main(%t: token, %x: f32[], %unused: f32[2]) {"
        "  %dx: f32[] = cos(%x)  %zero: f32[] = constant(value=f32[]{0})"
        "  %dz: f32[2] = broadcast(%zero, shape=[2])  return %t, %dx, %dz }");
}

TEST(an_operator_with_no_rule_is_an_error_only_where_a_gradient_flows) {
    ir_module *m =
        ir_parse(&cx->env,
                 "main(%t: token, %x: f32[]) {"
                 "  %seed: f32[] = constant(value=f32[]{1})"
                 "  %u: token, %y: f32[], %dx: f32[] = vjp(%t, %x, %seed) (%s: token, %a: f32[]) {"
                 "    %b: f32[] = fused_loop(%a) (%p: f32[]) { %q: f32[] = neg(%p) return %q }"
                 "    return %s, %b }  return %u, %dx }",
                 op_find);
    assert_false(run_passes(cx, m, optimizing_passes, NULL));
    expect_error(CT_ERROR_UNSUPPORTED, "flows through fused_loop, which has no rule");
    release(m);
    expect_optimized(
        "main(%t: token, %x: f32[]) {"
        "  %seed: f32[] = constant(value=f32[]{1})"
        "  %u: token, %y: f32[], %dx: f32[] = vjp(%t, %x, %seed) (%s: token, %a: f32[]) {"
        "    %b: f32[] = fused_loop(%a) (%p: f32[]) { %q: f32[] = neg(%p) return %q }"
        "    return %s, %a }  return %u, %dx }",
        "main(%t: token, %x: f32[]) { %one: f32[] = constant(value=f32[]{1}) return %t, %one }");
}

TEST(a_product_takes_its_bias_and_activation) {
    expect_pass(
        &pass_fuse_products,
        "main(%x: f32[2,3], %w: f32[3,4], %b: f32[4]) {"
        "  %p: f32[2,4] = matmul(%x, %w)  %s: f32[2,4] = add(%b, %p)  %y: f32[2,4] = relu(%s)"
        "  return %y }",
        "main(%x: f32[2,3], %w: f32[3,4], %b: f32[4]) {"
        "  %y: f32[2,4] = fused_product(%x, %w, %b) (%i: f32[2,3], %j: f32[3,4], %k: f32[4]) {"
        "    %p: f32[2,4] = matmul(%i, %j)  %s: f32[2,4] = add(%p, %k)  %r: f32[2,4] = relu(%s)"
        "    return %r }  return %y }");
}

TEST(a_product_takes_a_residual_through_reshapes) {
    expect_pass(&pass_fuse_products,
                "main(%x: f32[6,3], %w: f32[3,4], %b: f32[4], %r: f32[2,3,4]) {"
                "  %p: f32[6,4] = matmul(%x, %w)  %q: f32[2,3,4] = reshape(%p, shape=[2,3,4])"
                "  %s: f32[2,3,4] = add(%q, %b)  %g: f32[2,3,4] = gelu(%s)"
                "  %y: f32[2,3,4] = add(%r, %g)  return %y }",
                "main(%x: f32[6,3], %w: f32[3,4], %b: f32[4], %r: f32[2,3,4]) {"
                "  %f: f32[6,4] = reshape(%r, shape=[6,4])"
                "  %p: f32[6,4] = fused_product(%x, %w, %b, %f)"
                "      (%i: f32[6,3], %j: f32[3,4], %k: f32[4], %l: f32[6,4]) {"
                "    %m: f32[6,4] = matmul(%i, %j)  %s: f32[6,4] = add(%m, %k)"
                "    %g: f32[6,4] = gelu(%s)  %t: f32[6,4] = add(%g, %l)  return %t }"
                "  %y: f32[2,3,4] = reshape(%p, shape=[2,3,4])  return %y }");
}

TEST(a_bias_along_another_axis_or_a_residual_that_a_loop_makes_stays) {
    const char *program = "main(%x: f32[2,3], %w: f32[3,4], %b: f32[2], %r: f32[2,4]) {"
                          "  %p: f32[2,4] = matmul(%x, %w)  %q: f32[4,2] = reshape(%p, shape=[4,2])"
                          "  %s: f32[4,2] = add(%q, %b)  %u: f32[2,4] = matmul(%x, %w)"
                          "  %e: f32[2,4] = exp(%r)  %t: f32[2,4] = add(%u, %e)  return %s, %t }";
    expect_pass(&pass_fuse_products, program, program);
}

TEST(exact_zeros_and_squares_simplify) {
    expect_optimized("main(%x: f32[4]) {"
                     "  %n: f32[] = constant(value=f32[]{-0})  %z: f32[] = constant(value=f32[]{0})"
                     "  %two: f32[] = constant(value=f32[]{2})  %a: f32[4] = add(%n, %x)"
                     "  %b: f32[4] = sub(%a, %z)  %c: f32[4] = pow(%b, %two)  return %c }",
                     "main(%x: f32[4]) { %c: f32[4] = square(%x)  return %c }");
}

TEST(orderings_that_order_nothing_go) {
    expect_optimized("main(%x: f32[4], %y: f32[4]) {"
                     "  %a: f32[4] = exp(%x)  %b: f32[4] = sin(%a)  %c: f32[4] = depend(%b, %a)"
                     "  %d: f32[4] = depend(%c, %y)  %e: f32[4] = cos(%y)"
                     "  %f: f32[4] = depend(%d, %e)  return %f }",
                     "main(%x: f32[4], %y: f32[4]) {"
                     "  %a: f32[4] = exp(%x)  %b: f32[4] = sin(%a)  %e: f32[4] = cos(%y)"
                     "  %f: f32[4] = depend(%b, %e)  return %f }");
}

TEST(a_constant_that_every_call_passes_folds_inside_the_function) {
    expect_passes(PASSES(&pass_specialize, &pass_simplify, &pass_dead_code),
                  "main(%x: f32[]) {"
                  "  %one: f32[] = constant(value=f32[]{1})  %two: f32[] = constant(value=f32[]{2})"
                  "  %a: f32[] = call(%x, %one, %one, callee=@0)"
                  "  %b: f32[] = call(%a, %one, %two, callee=@0)  return %b }"
                  "@0(%y: f32[], %same: f32[], %varies: f32[]) {"
                  "  %p: f32[] = mul(%y, %same)  %q: f32[] = mul(%p, %varies)"
                  "  %r: f32[] = call(%q, %same, %varies, callee=@0)"
                  "  %s: f32[] = add(%r, %q)  return %s }",
                  "main(%x: f32[]) {"
                  "  %one: f32[] = constant(value=f32[]{1})  %two: f32[] = constant(value=f32[]{2})"
                  "  %a: f32[] = call(%x, %one, callee=@0)"
                  "  %b: f32[] = call(%a, %two, callee=@0)  return %b }"
                  "@0(%y: f32[], %varies: f32[]) {"
                  "  %q: f32[] = mul(%y, %varies)  %r: f32[] = call(%q, %varies, callee=@0)"
                  "  %s: f32[] = add(%r, %q)  return %s }");
}

TEST(the_plain_list_only_inlines) {
    expect_passes(
        plain_passes,
        "main(%x: f32[]) { %a: f32[] = call(%x, callee=@0)  %b: f32[] = neg(%a)  return %b }"
        "@0(%y: f32[]) { %s: f32[] = stop_gradient(%y)  %n: f32[] = neg(%s)  return %n }",
        "main(%x: f32[]) { %a: f32[] = neg(%x)  %b: f32[] = neg(%a)  return %b }");
}

TEST(the_light_list_keeps_markers) {
    expect_passes(light_passes,
                  "main(%x: f32[]) { %s: f32[] = stop_gradient(%x)  %a: f32[] = neg(%s)"
                  "  %b: f32[] = neg(%a)  return %b }",
                  "main(%x: f32[]) { %s: f32[] = stop_gradient(%x)  return %s }");
}

TEST(a_product_used_elsewhere_or_with_another_addend_stays) {
    const char *program =
        "main(%x: f32[2,2], %w: f32[2,2], %b: f32[2], %c: f32[2,1]) {"
        "  %p: f32[2,2] = matmul(%x, %w)  %s: f32[2,2] = add(%p, %b)"
        "  %q: f32[2,2] = matmul(%w, %x)  %t: f32[2,2] = add(%q, %c)  return %s, %p, %t }";
    expect_pass(&pass_fuse_products, program, program);
}

TEST(a_softmax_of_a_transpose_is_one_loop) {
    expect_pass(
        &pass_fuse_loops,
        "main(%x: f32[3,2]) {"
        "  %t: f32[2,3] = transpose(%x, order=[1,0])  %e: f32[2,3] = exp(%t)"
        "  %s: f32[2,1] = sum(%e, axes=[1])  %y: f32[2,3] = div(%e, %s)  return %y }",
        "main(%x: f32[3,2]) { %y: f32[2,3] = fused_loop(%x) (%p: f32[3,2]) {"
        "  %t: f32[2,3] = transpose(%p, order=[1,0])  %e: f32[2,3] = exp(%t)"
        "  %s: f32[2,1] = sum(%e, axes=[1])  %d: f32[2,3] = div(%e, %s)  return %d }  return %y }");
}

TEST(a_column_sum_or_a_path_outside_ends_a_loop) {
    expect_pass(
        &pass_fuse_loops,
        "main(%x: f32[2,2]) {"
        "  %e: f32[2,2] = exp(%x)  %s: f32[1,2] = sum(%e, axes=[0])  %d: f32[2,2] = div(%e, %s)"
        "  %m: f32[2,2] = matmul(%d, %x)  %y: f32[2,2] = add(%m, %d)  return %y }",
        "main(%x: f32[2,2]) {"
        "  %e: f32[2,2], %s: f32[1,2] = fused_loop(%x) (%0: f32[2,2]) {"
        "    %1: f32[2,2] = exp(%0)  %2: f32[1,2] = sum(%1, axes=[0])  return %1, %2 }"
        "  %d: f32[2,2] = fused_loop(%e, %s) (%3: f32[2,2], %4: f32[1,2]) {"
        "    %5: f32[2,2] = div(%3, %4)  return %5 }"
        "  %m: f32[2,2] = matmul(%d, %x)"
        "  %y: f32[2,2] = fused_loop(%m, %d) (%6: f32[2,2], %7: f32[2,2]) {"
        "    %8: f32[2,2] = add(%6, %7)  return %8 }  return %y }");
}

TEST(a_loop_loses_its_token_its_dead_and_fixed_carries_and_its_invariants) {
    expect_optimized("main(%t: token, %x: f32[], %xs: f32[3]) {"
                     "  %u: token, %a: f32[], %b: f32[], %c: f32[], %ys: f32[3] ="
                     "      scan(%t, %x, %x, %x, %xs, carries=4, sliced=1, length=3)"
                     "      (%s: token, %p: f32[], %q: f32[], %r: f32[], %in: f32[]) {"
                     "    %e: f32[] = exp(%r)  %n: f32[] = mul(%p, %e)  %m: f32[] = add(%q, %in)"
                     "    return %s, %n, %m, %r, %m }  return %u, %a, %c }",
                     "main(%t: token, %x: f32[], %xs: f32[3]) {  %e: f32[] = exp(%x)"
                     "  %a: f32[] = scan(%x, carries=1, length=3) (%p: f32[]) {"
                     "    %n: f32[] = mul(%p, %e)  return %n }  return %t, %a, %x }");
}

TEST(small_functions_are_inlined_and_recursive_ones_lose_dead_parameters) {
    expect_optimized(
        "main(%x: f32[], %go: bool[]) {"
        "  %a: f32[] = call(%x, callee=@small)  %b: f32[] = call(%a, callee=@small)"
        "  %c: f32[] = call(%x, %b, callee=@deep)  return %c }"
        "@small(%p: f32[]) { %q: f32[] = exp(%p)  return %q }"
        "@deep(%dead: f32[], %y: f32[]) {"
        "  %r: f32[] = call(%dead, %y, callee=@deep)  %s: f32[] = add(%r, %y)  return %s }"
        "@unused() { return }",
        "main(%x: f32[], %go: bool[]) {"
        "  %a: f32[] = exp(%x)  %b: f32[] = exp(%a)  %c: f32[] = call(%b, callee=@deep)  return %c "
        "}"
        "@deep(%y: f32[]) { %r: f32[] = call(%y, callee=@deep)  %s: f32[] = add(%r, %y)  return %s "
        "}");
}

TEST(a_known_branch_is_taken_and_a_known_box_is_opened) {
    expect_optimized(
        "main(%x: f32[]) {  %i: i64[] = constant(value=i64[]{1})"
        "  %b: box = switch(%i) (%j: i64[]) { %none: box = pack()  return %none }"
        "      (%k: i64[]) { %e: f32[] = exp(%x)  %full: box = pack(%e)  return %full }"
        "  %y: f32[] = unpack(%b)  return %y }",
        "main(%x: f32[]) { %e: f32[] = exp(%x)  return %e }");
}

TEST(captures_become_parameters_before_the_back_end) {
    expect_pass(&pass_lift_captures,
                "main(%x: f32[], %go: bool[]) {  %two: f32[] = constant(value=f32[]{2})"
                "  %y: f32[] = switch(%go) (%a: bool[]) { return %x } (%b: bool[]) { return %two } "
                " return %y }",
                "main(%x: f32[], %go: bool[]) {  %two: f32[] = constant(value=f32[]{2})"
                "  %y: f32[] = switch(%go, %x)"
                "      (%a: bool[], %p: f32[]) { %c: f32[] = constant(value=f32[]{2})  return %p }"
                "      (%b: bool[], %q: f32[]) { %d: f32[] = constant(value=f32[]{2})  return %d } "
                " return %y }");
}

static void break_types(pass_state *p) { p->module->main->first->outputs[0]->type.dtype = CT_F64; }

TEST(a_pass_that_breaks_the_ir_is_caught) {
    ir_module *m = ir_parse(&cx->env, "main(%x: f32[]) { %y: f32[] = neg(%x) return %y }", op_find);
    assert_false(run_passes(
        cx, m, (const pass *[]){&(pass){.name = "vandal", .run = break_types}, NULL}, NULL));
    expect_error(CT_ERROR_INTERNAL, "neg: output 0 is f64[], not f32[]");
    release(m);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(dead_code_goes_and_effects_stay),
        CASE(common_subexpressions_merge_in_either_order_only_if_commutative),
        CASE(a_repeated_forward_pass_has_one_backward_pass),
        CASE(constants_fold_unless_they_fail),
        CASE(algebra_simplifies),
        CASE(rewrites_that_would_change_a_nan_or_an_infinity_are_not_made),
        CASE(halves_are_widened_for_arithmetic_and_keep_their_roundings),
        CASE(broadcasts_sink_and_views_merge),
        CASE(constant_indices_are_a_slice_only_if_they_count_up_within_the_axis),
        CASE(a_product_that_is_only_transposed_swaps_its_operands),
        CASE(matrices_are_transposed_without_being_flattened),
        CASE(heads_are_split_before_a_slice_of_whole_ones),
        CASE(variables_are_read_once_and_assigned_last),
        CASE(a_gradient_expands_to_its_rules),
        CASE(an_operator_with_no_rule_is_an_error_only_where_a_gradient_flows),
        CASE(a_product_takes_its_bias_and_activation),
        CASE(a_product_takes_a_residual_through_reshapes),
        CASE(a_bias_along_another_axis_or_a_residual_that_a_loop_makes_stays),
        CASE(exact_zeros_and_squares_simplify),
        CASE(orderings_that_order_nothing_go),
        CASE(a_constant_that_every_call_passes_folds_inside_the_function),
        CASE(the_plain_list_only_inlines),
        CASE(the_light_list_keeps_markers),
        CASE(a_product_used_elsewhere_or_with_another_addend_stays),
        CASE(a_softmax_of_a_transpose_is_one_loop),
        CASE(a_column_sum_or_a_path_outside_ends_a_loop),
        CASE(a_loop_loses_its_token_its_dead_and_fixed_carries_and_its_invariants),
        CASE(small_functions_are_inlined_and_recursive_ones_lose_dead_parameters),
        CASE(a_known_branch_is_taken_and_a_known_box_is_opened),
        CASE(captures_become_parameters_before_the_back_end),
        CASE(a_pass_that_breaks_the_ir_is_caught),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
