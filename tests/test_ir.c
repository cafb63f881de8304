/* The printer, the parser and the validator. */
#include "support/support.h"

#include "ir/syntax.h"
#include "ops/ops.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char every_feature[] =
    "main(%0: token, %1: f32[2,3], %2: var f32[3,2]) {\n"
    "  %3: f64[6] = constant(value=f64[6]{0.1, -0, inf, -inf, nan, 4.94066e-324})\n"
    "  %4: i64[2] = constant(value=i64[2]{-9223372036854775808, 9223372036854775807})\n"
    "  %5: bool[0] = constant(value=bool[0]{})\n"
    "  %6: token, %7: f32[1,1], %8: f32[2,3], %9: f32[3,2] = vjp(%0, %1, %2, variables=1, "
    "effects=0, batched=false) "
    "(%10: token, %11: f32[2,3]) {\n"
    "    %12: token, %13: f32[3,2] = read(%10, %2)\n"
    "    %14: f32[3,3] = matmul(%11, %1, transpose_a=true, transpose_b=false)\n"
    "    %15: f32[1,1] = sum(%14, axes=[0,1])\n"
    "    return %12, %15\n"
    "  }\n"
    "  %16: u8[2,3] = cast(%8, to=u8)\n"
    "  %17: u8[2,1] = slice(%16, axis=1, start=2, stop=3)\n"
    "  %18: token = assign(%6, %2, %9)\n"
    "  %19: box = call(%17, callee=@0)\n"
    "  return %18, %19\n"
    "}\n"
    "@0(%20: u8[2,1]) {\n"
    "  %21: box = pack()\n"
    "  %22: box = scan(%21, %20, carries=1, sliced=1, length=2, reverse=true) (%23: box, %24: "
    "u8[1]) {\n"
    "    %25: box = pack(%23, %24)\n"
    "    return %25\n"
    "  }\n"
    "  return %22\n"
    "}\n";

static void expect_printed(const char *source, const char *expected) {
    ir_module *m = ir_parse(&cx->env, source, op_find);
    expect_ok(cx);
    assert_string_equal(ir_print(m, &m->arena), expected);
    release(m);
}

static void expect_refused(const char *source, const char *message) {
    assert_null(ir_parse(&cx->env, source, op_find));
    expect_error(CT_ERROR_ARGUMENT, message);
}

TEST(printed_text_parses_to_itself) { expect_printed(every_feature, every_feature); }

TEST(names_comments_and_spacing_are_free) {
    expect_printed("# a comment\r\nmain(%x:f32[ 2 ]){%y : f32[2]=neg( %x ) # another\nreturn %y}",
                   "main(%0: f32[2]) {\n  %1: f32[2] = neg(%0)\n  return %1\n}\n");
}

TEST(syntax_errors_name_the_line) {
    expect_refused("", "line 1: expected a name, but the text ends");
    expect_refused("main(%x: f31[]) { return }", "expected an element type, not \"f31[])\"");
    expect_refused("main() {\n\n %y: f32[] = frob() return }",
                   "line 3: there is no operator \"frob\"");
    expect_refused("main() { return %x }", "%x is not defined");
    expect_refused("main(%x: f32[], %x: f32[]) { return }", "%x is defined twice");
    expect_refused("main(%x: f32[]) { %y: f32[] = neg(%x, a=1) return }",
                   "neg has no attribute \"a\"");
    expect_refused("main() { %y: u8[] = constant(value=u8[]{256}) return }", "u8 cannot hold 256");
    expect_refused("main() { %y: f32[] = constant(value=f32[99999999999]{1}) return }",
                   "too short");
    expect_refused("main() { return } x", "text after the end");
}

TEST(the_validator_checks_types) {
    expect_refused("main(%x: f32[2]) {\n %y: f32[3] = neg(%x) return %y }",
                   "line 2: neg: output 0 is f32[3], not f32[2]");
    expect_refused("main(%x: f32[2]) { %y: f32[2] = add(%x) return %y }", "it has 1 inputs");
    expect_refused("main(%x: var f32[]) { %y: f32[] = neg(%x) return %y }", "not a tensor");
    expect_refused("main(%x: f32[2]) { %y: f32[2] = sum(%x, axes=[1]) return %y }", "no axis 1");
    expect_refused("main() { %y: f32[] = constant() return %y }", "it has no value");
    expect_refused(
        "main(%x: f32[]) { %y: f32[] = fused_loop(%x) (%a: f64[]) { return %a } return %y }",
        "parameter 0 is f64[], not f32[]");
}

TEST(the_validator_checks_scopes_and_tokens) {
    expect_refused(
        "main(%x: f32[]) { %y: f32[] = fused_loop(%x) (%a: f32[]) { return %a } return %a }",
        "return: operand 0 is not in scope");
    expect_refused(
        "main(%x: f32[]) { %y: f32[] = fused_loop(%x) (%a: f32[]) { return %y } return %y }",
        "not in scope");
    expect_refused(
        "main(%t: token, %v: var f32[], %x: f32[]) { %u: token = assign(%t, %v, %x) return %t }",
        "its token has been used before");
    expect_refused(
        "main(%t: token, %v: var f32[], %x: f32[]) { %u: token = assign(%t, %v, %x) return }",
        "assign: its token is never used");
}

TEST(deep_nesting_is_refused) {
    char source[4096];
    size_t length = (size_t)snprintf(source, sizeof source, "main() {");
    for (int i = 0; i < 100; i++)
        length += (size_t)snprintf(source + length, sizeof source - length,
                                   "%%%d: f32[] = fused_loop() () {", i);
    expect_refused(source, "regions nest over 64 deep");
}

TEST(damaged_text_is_refused_or_is_still_valid) {
    static const char alphabet[] = "%0123456789-,:=()[]{} fx";
    uint64_t seed = 1;
    int refused = 0;
    for (int round = 0; round < 3000; round++) {
        char source[sizeof every_feature];
        memcpy(source, every_feature, sizeof source);
        source[random_below(&seed, sizeof source - 1)] =
            alphabet[random_below(&seed, sizeof alphabet)];
        ir_module *m = ir_parse(&cx->env, source, op_find);
        assert_int_equal(!m, ct_failed(cx));
        refused += !m;
        ct_clear_error(cx);
        const char *printed = m ? ir_print(m, &m->arena) : NULL;
        if (printed) expect_printed(printed, printed);
        release(m);
    }
    assert_in_range(refused, 2000, 2999);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(printed_text_parses_to_itself),
        CASE(names_comments_and_spacing_are_free),
        CASE(syntax_errors_name_the_line),
        CASE(the_validator_checks_types),
        CASE(the_validator_checks_scopes_and_tokens),
        CASE(deep_nesting_is_refused),
        CASE(damaged_text_is_refused_or_is_still_valid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
