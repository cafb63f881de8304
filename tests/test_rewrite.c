/* The matcher and the engine, on rules that are made up for the purpose. */
#include "support/passes.h"

#include "ir/syntax.h"
#include "rewrite/rule.h"

/* The context caches a rule set by its address, and these are on the stack. */
static void expect_rewrite(rule r, const char *before, const char *after) {
    rule_set rules = {.tables = (const rule *const[]){(const rule[]){r, {0}}, NULL},
                      .spans_calls = true};
    expect_passes(PASSES(&(pass){.name = "test", .rules = &rules}, &pass_dead_code), before, after);
    ct_clear_caches(cx);
}

static void expect_unchanged(rule r, const char *program) { expect_rewrite(r, program, program); }

#define XYZ "main(%x: f32[2], %y: f32[2], %z: f32[2]) {"

TEST(a_repeated_name_binds_one_value_and_commutative_operators_backtrack) {
    rule factor = {"factor", "(add (mul a b) (mul a c))", .result = "(mul a (add b c))"};
    expect_rewrite(
        factor,
        XYZ
        "%p: f32[2] = mul(%y, %x)  %q: f32[2] = mul(%z, %x)  %s: f32[2] = add(%p, %q)  return %s }",
        XYZ "%s: f32[2] = add(%y, %z)  %p: f32[2] = mul(%x, %s)  return %p }");
    expect_unchanged(factor, XYZ "%p: f32[2] = mul(%y, %y)  %q: f32[2] = mul(%z, %x)"
                                 "%s: f32[2] = add(%p, %q)  return %s }");
    expect_unchanged((rule){"sub", "(sub (neg a) b)", .result = "a"},
                     XYZ "%n: f32[2] = neg(%x)  %s: f32[2] = sub(%y, %n)  return %s }");
}

TEST(a_named_part_can_stand_in_another_alternative) {
    rule size = {"size", "(| (abs n:(neg x)) (square @n))", .result = "(exp x)"};
    expect_rewrite(size, XYZ "%n: f32[2] = neg(%y)  %s: f32[2] = square(%n)  return %s }",
                   XYZ "%e: f32[2] = exp(%y)  return %e }");
    expect_unchanged(size, XYZ "%s: f32[2] = square(%y)  return %s }");
}

static bool first_is_a_result(const match *m) { return bound_node(m, "a") != NULL; }

TEST(a_guard_that_refuses_sends_the_search_on) {
    expect_rewrite(
        (rule){"guarded", "(add a b)", "(sub a b)", .guard = first_is_a_result},
        XYZ
        "%e: f32[2] = exp(%y)  %s: f32[2] = add(%x, %e)  %t: f32[2] = add(%x, %y)  return %s, %t }",
        XYZ "%e: f32[2] = exp(%y)  %s: f32[2] = sub(%e, %x)  %t: f32[2] = add(%x, %y)  return %s, "
            "%t }");
}

TEST(numbers_match_exactly_or_as_their_type_rounds_them) {
    rule root = {"root", "(mul x ~1.4142135623730951)", .result = "(neg x)"};
    expect_rewrite(
        root,
        XYZ "%c: f32[] = constant(value=f32[]{1.4142135})  %p: f32[2] = mul(%c, %x)  return %p }",
        XYZ "%p: f32[2] = neg(%x)  return %p }");
    expect_unchanged(root, "main(%x: f64[2]) { %c: f64[] = constant(value=f64[]{1.4142135})"
                           "  %p: f64[2] = mul(%c, %x)  return %p }");
    expect_unchanged((rule){"zero", "(add x -0)", .result = "x"}, XYZ
                     "%c: f32[] = constant(value=f32[]{0})  %p: f32[2] = add(%c, %x)  return %p }");
    expect_unchanged((rule){"scalar", "(| (add $a b) (sub #a b))", .result = "b"},
                     "main(%x: f32[2], %s: f32[]) { %p: f32[2] = add(%x, %x)"
                     "  %q: f32[2] = sub(%s, %x)  return %p, %q }");
}

TEST(a_result_takes_attributes_and_is_broadcast_or_refused) {
    expect_rewrite((rule){"log", "(log (reshape? (softmax x)))", .result = "(log_softmax x)"},
                   "main(%x: f32[2,3]) { %s: f32[2,3] = softmax(%x, axis=1)  %l: f32[2,3] = "
                   "log(%s)  return %l }",
                   "main(%x: f32[2,3]) { %l: f32[2,3] = log_softmax(%x, axis=1)  return %l }");
    expect_rewrite(
        (rule){"first", "(sub $a _)", .result = "a"},
        "main(%s: f32[], %x: f32[2]) { %d: f32[2] = sub(%s, %x)  return %d }",
        "main(%s: f32[], %x: f32[2]) { %d: f32[2] = broadcast(%s, shape=[2])  return %d }");
    expect_unchanged((rule){"misfit", "(less a _)", .result = "(neg a)"},
                     XYZ "%l: bool[2] = less(%x, %y)  return %l }");
}

/* sin(exp(x)) * k becomes sqrt(cos(x - k)), and the exp(x) inside it cos(x - k). */
static ir_value *two_results(match *m) {
    ir_value *difference = ir_emit2(m->at, &op_sub, bound(m, "x"), bound(m, "k"));
    ir_value *inner = ir_emit(m->at, op_find("cos", 3), &difference, NULL);
    also_replace(m, "inner", inner);
    return ir_emit(m->at, op_find("sqrt", 4), &inner, NULL);
}

static const rule both = {"both", "(mul (sin inner:(exp x)) k)", .build = two_results};

TEST(users_of_an_inner_result_are_rewired_before_and_after_the_root) {
    expect_rewrite(
        both,
        XYZ "%e: f32[2] = exp(%x)  %a: f32[2] = neg(%e)  %b: f32[2] = abs(%a)  %s: f32[2] = sin(%e)"
            "%r: f32[2] = mul(%s, %y)  %c: f32[2] = log(%e)  return %r, %b, %c, %s }",
        XYZ "%d: f32[2] = sub(%x, %y)  %e: f32[2] = cos(%d)  %r: f32[2] = sqrt(%e)"
            "%a: f32[2] = neg(%e)  %b: f32[2] = abs(%a)  %s: f32[2] = sin(%e)"
            "%c: f32[2] = log(%e)  return %r, %b, %c, %s }");
}

TEST(an_inner_result_keeps_its_value_where_rewiring_would_make_a_cycle) {
    expect_rewrite(both,
                   XYZ "%e: f32[2] = exp(%x)  %k: f32[2] = neg(%e)  %s: f32[2] = sin(%e)"
                       "%r: f32[2] = mul(%s, %k)  return %r, %e }",
                   XYZ "%e: f32[2] = exp(%x)  %k: f32[2] = neg(%e)  %d: f32[2] = sub(%x, %k)"
                       "%c: f32[2] = cos(%d)  %r: f32[2] = sqrt(%c)  return %r, %e }");
}

#define EFFECTS "main(%t: token, %v: var f32[2], %x: f32[2]) {"

TEST(effects_keep_their_order) {
    expect_rewrite(both,
                   EFFECTS "%e: f32[2] = exp(%x)  %u: token = assign(%t, %v, %e)"
                           "%w: token, %k: f32[2] = read(%u, %v)  %s: f32[2] = sin(%e)"
                           "%r: f32[2] = mul(%s, %k)  return %w, %r }",
                   EFFECTS "%e: f32[2] = exp(%x)  %u: token = assign(%t, %v, %e)"
                           "%w: token, %k: f32[2] = read(%u, %v)  %d: f32[2] = sub(%x, %k)"
                           "%c: f32[2] = cos(%d)  %r: f32[2] = sqrt(%c)  return %w, %r }");
}

TEST(a_region_that_captures_an_inner_result_moves_too) {
    expect_rewrite(both,
                   "main(%i: i64[], %x: f32[2]) { %e: f32[2] = exp(%x)"
                   "  %b: f32[2] = switch(%i) (%j: i64[]) { return %e }"
                   "  %s: f32[2] = sin(%e)  %r: f32[2] = mul(%s, %x)  return %r, %b }",
                   "main(%i: i64[], %x: f32[2]) { %d: f32[2] = sub(%x, %x)  %e: f32[2] = cos(%d)"
                   "  %r: f32[2] = sqrt(%e)  %b: f32[2] = switch(%i) (%j: i64[]) { return %e }"
                   "  return %r, %b }");
}

static const rule cancel = {"cancel", "(sub (exp (add a b)) b)", .result = "(sin a)"};

TEST(a_match_may_reach_into_a_call_and_only_that_call_is_inlined) {
#define CALLEE                                                                                     \
    "@0(%a: f32[2], %b: f32[2]) { %s: f32[2] = add(%a, %b)  %e: f32[2] = exp(%s)  return %e }"
    expect_rewrite(
        cancel,
        XYZ
        "%p: f32[2] = call(%x, %y, callee=@0)  %q: f32[2] = sub(%p, %x)"
        "%r: f32[2] = call(%x, %y, callee=@0)  %t: f32[2] = sub(%r, %z)  return %q, %t }" CALLEE,
        XYZ
        "%q: f32[2] = sin(%y)"
        "%r: f32[2] = call(%x, %y, callee=@0)  %t: f32[2] = sub(%r, %z)  return %q, %t }" CALLEE);
}

TEST(a_match_may_start_inside_a_call) {
    expect_rewrite(cancel,
                   XYZ "%s: f32[2] = add(%x, %y)  %p: f32[2] = call(%s, %y, callee=@0)  return %p }"
                       "@0(%a: f32[2], %b: f32[2]) { %e: f32[2] = exp(%a)  %d: f32[2] = sub(%e, %b)"
                       "  %n: f32[2] = neg(%d)  return %n }",
                   XYZ "%s: f32[2] = sin(%x)  %n: f32[2] = neg(%s)  return %n }");
}

TEST(a_malformed_rule_is_an_error_that_names_it) {
    static const char *const patterns[][2] = {
        {"(nothing x)", "x"},       {"(add x)", "x"},    {"(neg x", "x"},
        {"(neg x) y", "x"},         {"(neg x)", "y"},    {"x", "x"},
        {"(neg x)", "(reshape x)"}, {"(neg x)", NULL},   {"(read t v)", "v"},
        {"(neg.1 x)", "x"},         {"(add x @x)", "x"}, {"x:(neg @x)", "x"},
    };
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        rule table_of_one[] = {{"broken", patterns[i][0], .result = patterns[i][1]}, {0}};
        rule_set rules = {.tables = (const rule *const[]){table_of_one, NULL}};
        ir_module *m = ir_parse(&cx->env, XYZ "%n: f32[2] = neg(%x)  return %n }", op_find);
        assert_false(run_passes(cx, m, PASSES(&(pass){.name = "test", .rules = &rules}), NULL));
        release(m);
        expect_error(CT_ERROR_INTERNAL, "the rule broken");
        ct_clear_caches(cx);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_repeated_name_binds_one_value_and_commutative_operators_backtrack),
        CASE(a_named_part_can_stand_in_another_alternative),
        CASE(a_guard_that_refuses_sends_the_search_on),
        CASE(numbers_match_exactly_or_as_their_type_rounds_them),
        CASE(a_result_takes_attributes_and_is_broadcast_or_refused),
        CASE(users_of_an_inner_result_are_rewired_before_and_after_the_root),
        CASE(an_inner_result_keeps_its_value_where_rewiring_would_make_a_cycle),
        CASE(effects_keep_their_order),
        CASE(a_region_that_captures_an_inner_result_moves_too),
        CASE(a_match_may_reach_into_a_call_and_only_that_call_is_inlined),
        CASE(a_match_may_start_inside_a_call),
        CASE(a_malformed_rule_is_an_error_that_names_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
