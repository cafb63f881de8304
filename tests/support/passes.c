#include "support/passes.h"

#include "driver/driver.h"
#include "ir/syntax.h"
#include "rewrite/rule.h"

#include <string.h>

void expect_passes(const pass *const *passes, const char *before, const char *after) {
    ir_module *m = ir_parse(&cx->env, before, op_find),
              *expected = ir_parse(&cx->env, after, op_find);
    if (m && expected) run_passes(cx, m, passes, NULL);
    if (!m || !expected || ct_failed(cx)) fail_test("%s", ct_error_message(cx));
    assert_string_equal(ir_print(m, &m->arena), ir_print(expected, &m->arena));
    release(m);
    release(expected);
}

void expect_pass(const pass *one, const char *before, const char *after) {
    expect_passes((const pass *[]){one, NULL}, before, after);
}

void expect_optimized(const char *before, const char *after) {
    expect_passes(optimizing_passes, before, after);
}

void expect_invalid_ir(const char *source, const char *message) {
    assert_null(ir_parse(&cx->env, source, op_find));
    expect_error(CT_ERROR_ARGUMENT, message);
}

ct_function unoptimized(ct_function f) {
    ct_jit_options options = CT_JIT_DEFAULTS;
    options.optimize = false;
    return ct_jit_with(f, &options);
}

static void list_optional(const pass *const *passes, map *found) {
    for (; *passes; passes++) {
        if (!(*passes)->lowers) map_add(found, (void *)*passes);
        if ((*passes)->repeat) list_optional((*passes)->repeat, found);
    }
}

ct_function without_a_pass(ct_function f, int number) {
    arena scratch = {.env = &f.context->env};
    map found = {.arena = &scratch};
    list_optional(optimizing_passes, &found);
    list_optional(fusing_passes, &found);
    if (!map_count(&found)) fail_test("no pass is optional");
    ct_jit_options options = CT_JIT_DEFAULTS;
    options.disable = ((const pass *)map_key(&found, number % map_count(&found)))->name;
    arena_free(&scratch);
    return ct_jit_with(f, &options);
}

int count_firings(ct_function f, const ct_value *args, size_t count, const char *prefix) {
    tuple *packed = tuple_of_handles(cx, args, count, "test");
    function *traced_function = handle_get_as(cx, f, &function_class, "test");
    expect_ok(cx);
    arena scratch = {.env = &cx->env};
    map fired = {.arena = &scratch};
    release(program_new(cx, traced_function, packed, &(compilation){.fired = &fired}));
    release(packed);
    int64_t total_count = 0;
    for (int i = 0; i < map_count(&fired); i++)
        if (strncmp(((const rule *)map_key(&fired, i))->name, prefix, strlen(prefix)) == 0)
            total_count += *(const int64_t *)map_value(&fired, i);
    arena_free(&scratch);
    expect_ok(cx);
    return (int)total_count;
}
