/* The passes that move work out of loops, pack weights and join parts: IR text in, and IR text out.
 * test_scans.c checks their values. */
#include "support/passes.h"

static void expect_moved(const pass *which, const char *before, const char *after) {
    expect_passes(PASSES(which, &pass_dead_code), before, after);
}

static void expect_kept(const pass *which, const char *program) {
    expect_moved(which, program, program);
}

TEST(the_gradients_of_a_weight_and_a_bias_share_a_stack) {
    expect_moved(
        &pass_loop_sums,
        "main(%dw: f32[2,2], %db: f32[2], %h: f32[3,2], %xs: f32[5,3,2]) {"
        "  %a: f32[2,2], %b: f32[2], %c: f32[3,2] ="
        "      scan(%dw, %db, %h, %xs, carries=3, sliced=1, length=5)"
        "      (%w: f32[2,2], %bias: f32[2], %g: f32[3,2], %x: f32[3,2]) {"
        "    %p: f32[2,2] = matmul(%x, %g, transpose_a=true)  %s: f32[2,2] = add(%w, %p)"
        "    %r: f32[1,2] = sum(%g, axes=[0])  %f: f32[2] = reshape(%r, shape=[2])"
        "    %t: f32[2] = add(%f, %bias)  %n: f32[3,2] = exp(%g)  return %s, %t, %n }"
        "  return %a, %b }",
        "main(%dw: f32[2,2], %db: f32[2], %h: f32[3,2], %xs: f32[5,3,2]) {"
        "  %c: f32[3,2], %gs: f32[5,3,2] = scan(%h, carries=1, length=5) (%g: f32[3,2]) {"
        "    %n: f32[3,2] = exp(%g)  return %n, %g }"
        "  %r: f32[1,1,2] = sum(%gs, axes=[0,1])  %f: f32[2] = reshape(%r, shape=[2])"
        "  %b: f32[2] = add(%db, %f)"
        "  %x: f32[15,2] = reshape(%xs, shape=[15,2])  %y: f32[15,2] = reshape(%gs, shape=[15,2])"
        "  %p: f32[2,2] = matmul(%x, %y, transpose_a=true)  %a: f32[2,2] = add(%dw, %p)"
        "  return %a, %b }");
}

TEST(a_sum_stays_if_its_terms_have_no_stack_or_the_steps_read_its_total) {
    expect_kept(&pass_loop_sums,
                "main(%z: f32[1,2], %xs: f32[5,3,2]) {"
                "  %a: f32[1,2], %b: f32[1,2] = scan(%z, %z, %xs, carries=2, sliced=1, length=5)"
                "      (%p: f32[1,2], %q: f32[1,2], %x: f32[3,2]) {"
                "    %r: f32[1,2] = sum(%x, axes=[0])  %s: f32[1,2] = add(%p, %r)"
                "    %e: f32[3,2] = mul(%x, %p)  %u: f32[1,2] = sum(%e, axes=[0])"
                "    %t: f32[1,2] = add(%q, %u)  return %s, %t }  return %a, %b }");
}

#define LAYER "main(%h: f32[1,2], %w: f32[5,2], %b: f32[2], %xs: f32[4,1,3]) {"

TEST(the_inputs_part_of_a_product_goes_ahead_with_the_bias) {
    expect_moved(&pass_loop_products,
                 LAYER "  %a: f32[1,2] = scan(%h, %xs, carries=1, sliced=1, length=4)"
                       "      (%g: f32[1,2], %x: f32[1,3]) {"
                       "    %c: f32[1,5] = concat(%g, %x, axis=1)  %p: f32[1,2] = matmul(%c, %w)"
                       "    %n: f32[1,2] = add(%p, %b)  return %n }  return %a }",
                 LAYER "  %u: f32[3,2] = slice(%w, axis=0, start=2, stop=5)"
                       "  %r: f32[4,3] = reshape(%xs, shape=[4,3])  %p: f32[4,2] = matmul(%r, %u)"
                       "  %q: f32[4,2] = add(%p, %b)  %s: f32[4,1,2] = reshape(%q, shape=[4,1,2])"
                       "  %v: f32[2,2] = slice(%w, axis=0, start=0, stop=2)"
                       "  %a: f32[1,2] = scan(%h, %s, carries=1, sliced=1, length=4)"
                       "      (%g: f32[1,2], %x: f32[1,2]) {"
                       "    %m: f32[1,2] = matmul(%g, %v)  %n: f32[1,2] = add(%m, %x)  return %n }"
                       "  return %a }");
}

TEST(an_input_is_not_widened_into_a_much_larger_stack) {
    expect_kept(&pass_loop_products,
                "main(%h: f32[1,9], %w: f32[1,9], %xs: f32[4,1,1]) {"
                "  %a: f32[1,9] = scan(%h, %xs, carries=1, sliced=1, length=4)"
                "      (%g: f32[1,9], %x: f32[1,1]) {"
                "    %p: f32[1,9] = matmul(%x, %w)  %n: f32[1,9] = mul(%p, %g)  return %n }"
                "  return %a }");
}

TEST(columns_that_are_only_stacked_are_computed_afterwards) {
    expect_passes(PASSES(&pass_loop_products, &pass_loop_products, &pass_dead_code),
                  "main(%h: f32[1,2], %w: f32[5,2]) {"
                  "  %a: f32[1,2], %ys: f32[4,1,3] = scan(%h, carries=1, length=4) (%g: f32[1,2]) {"
                  "    %p: f32[1,5] = matmul(%g, %w, transpose_b=true)"
                  "    %n: f32[1,2] = slice(%p, axis=1, start=0, stop=2)"
                  "    %y: f32[1,3] = slice(%p, axis=1, start=2, stop=5)  return %n, %y }"
                  "  return %ys }",
                  "main(%h: f32[1,2], %w: f32[5,2]) {"
                  "  %u: f32[2,2] = slice(%w, axis=0, start=0, stop=2)"
                  "  %v: f32[3,2] = slice(%w, axis=0, start=2, stop=5)"
                  "  %a: f32[1,2], %gs: f32[4,1,2] = scan(%h, carries=1, length=4) (%g: f32[1,2]) {"
                  "    %n: f32[1,2] = matmul(%g, %u, transpose_b=true)  return %n, %g }"
                  "  %r: f32[4,2] = reshape(%gs, shape=[4,2])"
                  "  %p: f32[4,3] = matmul(%r, %v, transpose_b=true)"
                  "  %ys: f32[4,1,3] = reshape(%p, shape=[4,1,3])  return %ys }");
}

TEST(a_while_loop_leaves_out_columns_that_nothing_reads) {
    expect_moved(
        &pass_loop_products,
        "main(%go: bool[], %h: f32[1,2], %w: f32[2,5]) {"
        "  %e: bool[], %a: f32[1,2] = while(%go, %h, carries=2) (%c: bool[], %g: f32[1,2]) {"
        "    %p: f32[1,5] = matmul(%g, %w)"
        "    %n: f32[1,2] = slice(%p, axis=1, start=3, stop=5)  return %c, %n }"
        "  return %a }",
        "main(%go: bool[], %h: f32[1,2], %w: f32[2,5]) {"
        "  %u: f32[2,2] = slice(%w, axis=1, start=3, stop=5)"
        "  %e: bool[], %a: f32[1,2] = while(%go, %h, carries=2) (%c: bool[], %g: f32[1,2]) {"
        "    %n: f32[1,2] = matmul(%g, %u)  return %c, %n }  return %a }");
}

static int64_t pack_into_seven(device *d, const ir_node *matmul) {
    (void)d;
    return matmul->outputs[0]->type.dtype == CT_F32 ? 7 : 0;
}

#define NESTED(type, before, product)                                                              \
    "main(%h: " type "[1,2], %w: " type "[2,2]) {" before "  %a: " type                            \
    "[1,2] = scan(%h, carries=1, length=4) (%g: " type "[1,2]) {"                                  \
    "    %b: " type "[1,2] = scan(%g, carries=1, length=3) (%k: " type "[1,2]) {"                  \
    "      %n: " type "[1,2] = " product "  return %n }  return %b }  return %a }"

TEST(weights_are_packed_before_the_outermost_loop_unless_the_device_declines) {
    cx->device->packed_size = pack_into_seven;
    expect_moved(&pass_pack_weights, NESTED("f32", "", "matmul(%k, %w, transpose_b=true)"),
                 NESTED("f32", "%p: f32[7] = pack_right(%w, size=7, transposed=true)",
                        "packed_matmul(%k, %p, columns=2)"));
    expect_kept(&pass_pack_weights, NESTED("f64", "", "matmul(%k, %w)"));
    expect_kept(&pass_pack_weights, "main(%h: f32[1,2], %w: f32[2,2]) {"
                                    "  %a: f32[1,2] = matmul(%h, %w)  %b: f32[1,2] = matmul(%a, %w)"
                                    "  return %b }");
}

#define PARTS "main(%a: f32[2,1], %b: f32[2,2], %c: f32[2,3]) {"
#define JOINED PARTS "%y: f32[2,6] = join(%a, %b, %c, axis=1)  return %y }"

TEST(concats_and_padded_parts_that_tile_an_axis_are_one_join) {
    expect_pass(&pass_fuse_joins,
                PARTS "%x: f32[2,5] = concat(%b, %c, axis=1)  %y: f32[2,6] = concat(%a, %x, axis=1)"
                      "  return %y }",
                JOINED);
    expect_pass(&pass_fuse_joins,
                PARTS "%p: f32[2,6] = pad(%b, axis=1, before=1, after=3)"
                      "  %q: f32[2,6] = add_padded(%p, %c, axis=1, before=3, after=0)"
                      "  %y: f32[2,6] = add_padded(%q, %a, axis=1, before=0, after=5)  return %y }",
                JOINED);
}

TEST(parts_that_overlap_or_are_used_on_the_way_are_not) {
    expect_kept(&pass_fuse_joins, PARTS
                "%p: f32[2,5] = pad(%b, axis=1, before=0, after=3)"
                "  %y: f32[2,5] = add_padded(%p, %c, axis=1, before=1, after=1)  return %y }");
    expect_kept(&pass_fuse_joins,
                PARTS "%x: f32[2,5] = concat(%b, %c, axis=1)  %y: f32[2,6] = concat(%a, %x, axis=1)"
                      "  return %y, %x }");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(the_gradients_of_a_weight_and_a_bias_share_a_stack),
        CASE(a_sum_stays_if_its_terms_have_no_stack_or_the_steps_read_its_total),
        CASE(the_inputs_part_of_a_product_goes_ahead_with_the_bias),
        CASE(an_input_is_not_widened_into_a_much_larger_stack),
        CASE(columns_that_are_only_stacked_are_computed_afterwards),
        CASE(a_while_loop_leaves_out_columns_that_nothing_reads),
        CASE(weights_are_packed_before_the_outermost_loop_unless_the_device_declines),
        CASE(concats_and_padded_parts_that_tile_an_axis_are_one_join),
        CASE(parts_that_overlap_or_are_used_on_the_way_are_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
