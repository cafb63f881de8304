/* Closure conversion, by lambda lifting. Passing a capture at a call may make the caller capture it
 * in turn, itself included when it is recursive, so this repeats until nothing is captured. */
#include "ir/edit.h"

static bool lift(ir_function *f, ir_value *captured, map *params) {
    if (map_get(params, captured)) return true;
    for (int i = 0; i < f->sites.count; i++)
        if (!ir_add_input(f->sites.items[i], captured)) return false;
    return map_put(params, captured, ir_add_param(f->body, &captured->type));
}

static bool close_function(ir_function *f, map *params, bool *changed) {
    map captured = {.arena = params->arena};
    if (!ir_captures(f->body, &captured)) return false;
    for (int i = 0; i < map_count(&captured); i++)
        if (!lift(f, map_key(&captured, i), params)) return false;
    if (map_count(&captured)) ir_substitute(f->body, params);
    *changed |= map_count(&captured) > 0;
    return true;
}

bool ir_close_functions(ir_module *m, int first) {
    int count = m->functions.count - first;
    if (!count) return true;
    arena scratch = {.env = m->object.env};
    map *params = ARENA_NEW(&scratch, map, count);
    bool ok = params;
    for (bool changed = true; ok && changed;) {
        changed = false;
        for (int i = count - 1; ok && i >= 0; i--) {
            params[i].arena = &scratch;
            ok = close_function(m->functions.items[first + i], &params[i], &changed);
        }
    }
    arena_free(&scratch);
    return ok;
}
