#include "support/formulas.h"

#include "driver/driver.h"
#include "ir/edit.h"

#include <string.h>

typedef struct tally {
    const char *op;
    int count;
} tally;

static bool count_node(ir_node *node, void *user) {
    tally *t = user;
    t->count += strcmp(node->op->name, t->op) == 0;
    return true;
}

int count_in_program(ct_function f, const ct_value *args, size_t count, const char *op) {
    tuple *packed = tuple_of_handles(cx, args, count, "test");
    function *traced_function = handle_get_as(cx, f, &function_class, "test");
    expect_ok(cx);
    program *p = program_new(cx, traced_function, packed, NULL);
    release(packed);
    expect_ok(cx);
    tally t = {op, 0};
    ir_walk_module(program_plan(p)->module, count_node, &t);
    release(p);
    return t.count;
}
