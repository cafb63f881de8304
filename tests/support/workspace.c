#include "support/workspace.h"

#include "driver/driver.h"

#include <stdlib.h>
#include <string.h>

plan_size plan_size_of(ct_function f, const ct_value *args, size_t count, size_t budget) {
    tuple *packed = tuple_of_handles(cx, args, count, "test");
    function *traced_function = handle_get_as(cx, f, &function_class, "test");
    expect_ok(cx);
    program *p = program_new(cx, traced_function, packed, &(compilation){.memory_budget = budget});
    release(packed);
    if (!p) return (plan_size){0};
    plan_size size = {program_plan(p)->main->workspace_bytes, program_plan(p)->main->step_count};
    release(p);
    return size;
}

size_t least_budget(ct_function f, const ct_value *args, size_t count) {
    static const char before[] = "reached is ";
    plan_size_of(f, args, count, 1);
    const char *number = strstr(ct_error_message(cx), before);
    size_t least = number ? strtoull(number + strlen(before), NULL, 10) : 0;
    expect_error(CT_ERROR_LIMIT, "the memory budget of 1 bytes cannot be met");
    return least;
}

ct_function with_budget(ct_function f, size_t budget) {
    ct_jit_options o = CT_JIT_DEFAULTS;
    o.memory_budget = (int64_t)budget;
    return ct_jit_with(f, &o);
}
