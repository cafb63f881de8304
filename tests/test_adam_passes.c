/* The passes for the Adam family, with IR text in and IR text out. */
#include "support/passes.h"

#include "ir/syntax.h"

#define ARRAYS "%p: f32[4], %m: f32[4], %v: f32[4], %g: f32[4], %b: f32[], %e: f32[]"
#define AVERAGES                                                                                   \
    "  %1: f32[4] = mul(%b, %m)  %M: f32[4] = add(%g, %1)"                                         \
    "  %2: f32[4] = square(%g)  %V: f32[4] = add(%v, %2)"
#define CHANGE "  %3: f32[4] = sqrt(%V)  %4: f32[4] = add(%e, %3)  %5: f32[4] = div(%M, %4)"
#define FUSED(P, M, V, p)                                                                          \
    "  " P ": f32[4], " M ": f32[4], " V ": f32[4] = fused_adam(" p                                \
    ", %m, %v, %g, %b, %e, updates=1, form=17, subtracts=true)"

TEST(an_earlier_user_of_an_average_moves_behind_the_update) {
    expect_passes(PASSES(&pass_fuse_adam, &pass_dead_code),
                  "main(" ARRAYS ") {" AVERAGES "  %x: f32[4] = exp(%M)" CHANGE
                  "  %P: f32[4] = sub(%p, %5)  return %P, %V, %x }",
                  "main(" ARRAYS ") {" FUSED("%P", "%M", "%V", "%p") "  %x: f32[4] = exp(%M)"
                                                                     "  return %P, %V, %x }");
}

TEST(a_match_spans_a_call) {
    expect_passes(PASSES(&pass_fuse_adam, &pass_dead_code),
                  "main(" ARRAYS ") {" AVERAGES "  %c: f32[4] = call(%M, %V, %e, callee=@0)"
                  "  %P: f32[4] = sub(%p, %c)  return %P, %M, %V }"
                  "@0(%a: f32[4], %s: f32[4], %f: f32[]) {  %3: f32[4] = sqrt(%s)"
                  "  %4: f32[4] = add(%f, %3)  %5: f32[4] = div(%a, %4)  return %5 }",
                  "main(" ARRAYS ") {" FUSED("%P", "%M", "%V", "%p") "  return %P, %M, %V }");
}

#define ASTRAY(mean)                                                                               \
    "main(%t: token, %w: var f32[4], " ARRAYS ") {" mean                                           \
    "  %2: f32[4] = square(%g)  %V: f32[4] = add(%v, %2)" CHANGE                                   \
    "  %P: f32[4] = sub(%p, %5)  %u: token = assign(%t, %w, %M)  return %u, %P }"

TEST(an_assignment_to_another_variable_is_seen_through_a_call) {
    expect_passes(
        PASSES(&pass_fuse_adam, &pass_dead_code),
        ASTRAY("  %M: f32[4] = call(%m, %g, callee=@0)") "@0(%a: f32[4], %c: f32[4]) {  %s: f32[4] "
                                                         "= add(%a, %c)  return %s }",
        ASTRAY("  %M: f32[4] = add(%m, %g)"));
}

TEST(updates_merge_unless_one_needs_another) {
    expect_pass(
        &pass_merge_updates,
        "main(" ARRAYS ") {" FUSED("%1", "%2", "%3", "%p") "  %x: f32[4] = exp(%p)" FUSED(
            "%4", "%5", "%6", "%x") "  %y: f32[4] = exp(%2)" FUSED("%7", "%8", "%9",
                                                                   "%y") "  return %1, %4, %7 }",
        "main(" ARRAYS ") {  %x: f32[4] = exp(%p)"
        "  %1: f32[4], %2: f32[4], %3: f32[4], %4: f32[4], %5: f32[4], %6: f32[4] ="
        "    fused_adam(%p, %m, %v, %g, %b, %e, %x, %m, %v, %g, %b, %e,"
        "               updates=2, form=17, subtracts=true)"
        "  %y: f32[4] = exp(%2)" FUSED("%7", "%8", "%9", "%y") "  return %1, %4, %7 }");
}

static void expect_malformed(const char *arguments, const char *fault) {
    char source[256];
    snprintf(source, sizeof source,
             "main(%s) { %%P: f32[4], %%M: f32[4], %%V: f32[4] = fused_adam(%s,"
             " subtracts=true)  return %%P }",
             ARRAYS, arguments);
    assert_null(ir_parse(&cx->env, source, op_find));
    expect_error(CT_ERROR_ARGUMENT, fault);
}

TEST(a_malformed_node_is_an_error) {
    expect_malformed("%p, %m, %v, %g, %e, updates=1, form=1", "no such form");
    expect_malformed("%p, %m, %v, %g, %e, updates=2, form=16", "counts");
    expect_malformed("%p, %m, %v, %g, %g, updates=1, form=16", "one element");
    expect_malformed("%p, %m, %e, %g, %e, updates=1, form=16", "input 2");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(an_earlier_user_of_an_average_moves_behind_the_update),
        CASE(a_match_spans_a_call),
        CASE(an_assignment_to_another_variable_is_seen_through_a_call),
        CASE(updates_merge_unless_one_needs_another),
        CASE(a_malformed_node_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
