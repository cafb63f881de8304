/* The IR as text, and the patterns of rewrite rules. */
#include "fuzz/target.h"
#include "ir/syntax.h"
#include "passes/pass.h"
#include "rewrite/pattern.h"

#include "ops/ops.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

/* Joins the string literals of C that start at `source`, in place. Returns where they end. */
static char *join_literals(char *source, byte_span *out) {
    char *to = source;
    *out = (byte_span){to, 0};
    for (; *source == '"'; source += strspn(source, " \n")) {
        for (source++; *source != '"'; source++, out->size++) {
            bool is_escaped = *source == '\\';
            source += is_escaped;
            to[out->size] = (char)(is_escaped && *source == 'n' ? '\n' : *source);
        }
        source++;
    }
    return source;
}

/* The programs in the tests of passes, of which some are malformed on purpose. */
static void add_tested_programs(seed_sink *add) {
    glob_t tests = {0};
    glob(COTAN_SOURCE_DIR "/tests/test_*.c", 0, NULL, &tests);
    for (size_t i = 0; i < tests.gl_pathc; i++) {
        char *source = (char *)read_whole(tests.gl_pathv[i]).data;
        for (char *at = source; (at = strstr(at, "\"main("));) {
            byte_span program;
            at = join_literals(at, &program);
            add(program, false);
        }
        free(source);
    }
    globfree(&tests);
}

static void add_operator(seed_sink *add, const op_def *op) {
    static const char *const values[] = {
        [ATTR_INT] = "1",       [ATTR_OFFSET] = "1",    [ATTR_REAL] = "0.5",
        [ATTR_BOOL] = "true",   [ATTR_FLAG] = "false",  [ATTR_DTYPE] = "f32",
        [ATTR_AXES] = "[1]",    [ATTR_SHAPE] = "[1,1]", [ATTR_LITERAL] = "f32[]{1}",
        [ATTR_FUNCTION] = "@0", [ATTR_OBJECT] = NULL,
    };
    arena a = {.env = &cx->env};
    text out = {.arena = &a};
    text_add(&out, "main(%%0: f32[2,2], %%1: f32[2,2,2,2], %%2: i64[2], %%3: bool[2,2]) {\n");
    text_add(&out, "  %%4: f32[2,2] = %s(", op->name);
    int count = 0;
    while (count < op->inputs) text_add(&out, count++ ? ", %%0" : "%%0");
    for (const attr_field *f = op->attrs ? op->attrs->fields : NULL; f && f->name; f++)
        if (values[f->kind])
            text_add(&out, "%s%s=%s", count++ ? ", " : "", f->name, values[f->kind]);
    text_add(&out, ")\n  return %%4\n}\n");
    add((byte_span){out.chars, strlen(out.chars)}, false);
    arena_free(&a);
}

static void seed_ir(seed_sink *add) {
    add_tested_programs(add);
    for (size_t i = 0; op_at(i); i++) add_operator(add, op_at(i));
}

static bool run_ir(byte_span input) {
    ir_module *m = ir_parse(&cx->env, input.data, op_find);
    if (!m && !ct_failed(cx)) fail_test("it is refused with no error");
    if (!m) return false;
    ir_print(m, &m->arena);
    release(m);
    return true;
}

const fuzz_target ir_target = {"ir", seed_ir, run_ir, .mutate = mutate_text};

/* An input is a pattern, and then a result on a line of its own. */

static bool add_rules(const pass *which, void *add) {
    for (const rule *const *rules = which->rules ? which->rules->tables : NULL; rules && *rules;
         rules++) {
        for (const rule *r = *rules; r->name; r++) {
            if (!r->pattern) continue;
            arena a = {.env = &cx->env};
            text out = {.arena = &a};
            text_add(&out, "%s\n%s", r->pattern, r->result ? r->result : "0");
            (*(seed_sink **)add)((byte_span){out.chars, strlen(out.chars)}, true);
            arena_free(&a);
        }
    }
    return true;
}

static void seed_patterns(seed_sink *add) { each_pass(add_rules, (void *)&add); }

static bool run_pattern(byte_span input) {
    arena a = {.env = &cx->env};
    char *first = arena_copy(&a, input.data, input.size + 1, 1);
    char *second = first + strcspn(first, "\n");
    if (*second) *second++ = 0;
    rule r = {"fuzzed", first, .result = second};
    bool parsed = pattern_parse(&r, &a);
    arena_free(&a);
    if (parsed == ct_failed(cx)) fail_test("the result and the error disagree");
    /* Rules are the library's own, so it takes a malformed one for an internal error. */
    ct_clear_error(cx);
    return parsed;
}

const fuzz_target pattern_target = {"pattern", seed_patterns, run_pattern, .mutate = mutate_text};
