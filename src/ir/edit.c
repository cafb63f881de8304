#include "ir/edit.h"

#include <string.h>

static bool insert_value(arena *a, ir_value ***items, int *count, int *capacity, int at,
                         ir_value *value) {
    if (!value) return false;
    if (*count == *capacity) {
        ir_value **grown = ARENA_NEW(a, ir_value *, 2 * *count + 2);
        if (!grown) return false;
        *items = memcpy(grown, *items, (size_t)*count * sizeof(ir_value *));
        *capacity = 2 * *count + 2;
    }
    memmove(*items + at + 1, *items + at, (size_t)(*count - at) * sizeof(ir_value *));
    (*items)[at] = value;
    ++*count;
    return true;
}

static void remove_value(ir_value **items, int *count, int at) {
    --*count;
    memmove(items + at, items + at + 1, (size_t)(*count - at) * sizeof(ir_value *));
}

static arena *arena_of(const ir_node *node) { return &node->parent->module->arena; }

bool ir_insert_input(ir_node *node, int at, ir_value *value) {
    return insert_value(arena_of(node), &node->inputs, &node->input_count, &node->input_capacity,
                        at, value);
}

ir_value *ir_insert_output(ir_node *node, int at, const ir_type *type) {
    ir_value *value = ir_value_new(node->parent->module, type);
    if (!insert_value(arena_of(node), &node->outputs, &node->output_count, &node->output_capacity,
                      at, value))
        return NULL;
    value->node = node;
    return value;
}

void ir_remove_input(ir_node *node, int at) { remove_value(node->inputs, &node->input_count, at); }
void ir_remove_output(ir_node *node, int at) {
    remove_value(node->outputs, &node->output_count, at);
}

ir_value *ir_insert_param(ir_region *r, int at, const ir_type *type) {
    ir_value *param = ir_add_param(r, type);
    if (param) list_move_last(&r->params, at);
    return param;
}

bool ir_insert_result(ir_region *r, int at, ir_value *value) {
    if (!ir_add_result(r, value)) return false;
    list_move_last(&r->results, at);
    return true;
}

bool ir_add_region(ir_node *node, ir_region *r) {
    if (!r || !list_push(arena_of(node), &node->regions, r)) return false;
    r->owner = node;
    return true;
}

ir_node *ir_emit_declared(ir_builder b, const op_def *op, const void *attrs, const list *inputs,
                          const list *like) {
    if (failed(ir_error(b.region->module))) return NULL;
    ir_node *node = ir_add_node(b, op, attrs, inputs->count, like->count);
    for (int i = 0; node && i < inputs->count; i++) node->inputs[i] = inputs->items[i];
    for (int i = 0; node && i < like->count; i++)
        node->outputs[i]->type = ((const ir_value *)like->items[i])->type;
    return node;
}

bool ir_walk(ir_region *r, bool (*visit)(ir_node *node, void *user), void *user) {
    IR_EACH_NODE (node, r) {
        for (int i = 0; i < node->regions.count; i++)
            if (!ir_walk(ir_region_of(node, i), visit, user)) return false;
        if (!visit(node, user)) return false;
    }
    return true;
}

bool ir_walk_module(ir_module *m, bool (*visit)(ir_node *node, void *user), void *user) {
    for (int i = 0; i < ir_body_count(m); i++)
        if (!ir_walk(ir_body(m, i), visit, user)) return false;
    return true;
}

static bool fits_budget(ir_node *node, void *budget) {
    return !ir_callee(node) && --*(int *)budget >= 0;
}

bool ir_is_small_leaf(const ir_function *f, int most_nodes) {
    return ir_walk(f->body, fits_budget, &most_nodes);
}

bool ir_is_inside(const ir_value *value, const ir_region *r) {
    const ir_region *at = ir_home(value);
    while (at != r && at->owner) at = at->owner->parent;
    return at == r;
}

typedef struct capture_walk {
    const ir_region *region;
    bool (*visit)(ir_value *value, void *user);
    void *user;
} capture_walk;

static bool visit_use(const capture_walk *w, ir_value *value) {
    return value->type.kind == TYPE_VARIABLE || ir_is_inside(value, w->region) ||
           w->visit(value, w->user);
}

static bool visit_uses(const capture_walk *w, const ir_region *r) {
    IR_EACH_NODE (node, r) {
        for (int i = 0; i < node->input_count; i++)
            if (!visit_use(w, node->inputs[i])) return false;
        for (int i = 0; i < node->regions.count; i++)
            if (!visit_uses(w, ir_region_of(node, i))) return false;
    }
    for (int i = 0; i < r->results.count; i++)
        if (!visit_use(w, ir_result(r, i))) return false;
    return true;
}

bool ir_each_capture(ir_region *r, bool (*visit)(ir_value *value, void *user), void *user) {
    return visit_uses(&(capture_walk){r, visit, user}, r);
}

static bool add_capture(ir_value *value, void *set) { return map_add(set, value); }

bool ir_captures(ir_region *r, map *out) { return ir_each_capture(r, add_capture, out); }

bool ir_gives_any(const ir_node *node, const map *values) {
    for (int i = ir_has_token(node); i < node->output_count; i++)
        if (map_get(values, node->outputs[i])) return true;
    return false;
}

bool ir_add_uses(const ir_node *node, map *values) {
    for (int i = 0; i < node->input_count; i++)
        if (!map_add(values, node->inputs[i])) return false;
    for (int i = 0; i < node->regions.count; i++)
        if (!ir_captures(ir_region_of(node, i), values)) return false;
    return true;
}

static bool add_callee(ir_node *node, void *set) {
    return !ir_callee(node) || map_add(set, ir_callee(node));
}

bool ir_callees(ir_region *r, map *out) {
    int next = map_count(out);
    bool ok = ir_walk(r, add_callee, out);
    for (; ok && next < map_count(out); next++)
        ok = ir_walk(((ir_function *)map_key(out, next))->body, add_callee, out);
    return ok;
}

bool ir_walk_reached(ir_region *r, map *callees, bool (*visit)(ir_node *node, void *user),
                     void *user) {
    bool all = ir_callees(r, callees) && ir_walk(r, visit, user);
    for (int i = 0; all && i < map_count(callees); i++)
        all = ir_walk(((ir_function *)map_key(callees, i))->body, visit, user);
    return all;
}

static ir_value *mapped(const map *values, ir_value *value) {
    ir_value *other = map_get(values, value);
    return other ? other : value;
}

void ir_substitute(ir_region *r, const map *values) {
    IR_EACH_NODE (node, r) {
        for (int i = 0; i < node->input_count; i++)
            node->inputs[i] = mapped(values, node->inputs[i]);
        for (int i = 0; i < node->regions.count; i++) ir_substitute(ir_region_of(node, i), values);
    }
    for (int i = 0; i < r->results.count; i++)
        r->results.items[i] = mapped(values, ir_result(r, i));
}

static ir_region *clone_into(ir_module *m, const ir_region *r, map *copies);

ir_node *ir_clone_node(const ir_node *node, ir_builder to, map *copies) {
    ir_node *copy = ir_add_node(to, node->op, node->attrs, node->input_count, node->output_count);
    if (!copy) return NULL;
    copy->origin = node->origin;
    for (int i = 0; i < node->input_count; i++)
        copy->inputs[i] = mapped(copies, ir_resolve(node->inputs[i]));
    for (int i = 0; i < node->regions.count; i++)
        if (!ir_add_region(copy, clone_into(to.region->module, ir_region_of(node, i), copies)))
            return NULL;
    ir_function *imported = ir_callee(node) ? map_get(copies, ir_callee(node)) : NULL;
    if (imported) ((call_attrs *)copy->attrs)->callee = imported;
    for (int i = 0; i < node->output_count; i++) {
        copy->outputs[i]->type = node->outputs[i]->type;
        if (!map_put(copies, node->outputs[i], copy->outputs[i])) return NULL;
    }
    return copy;
}

static bool fill_copy(ir_region *copy, const ir_region *r, map *copies) {
    for (int i = 0; i < r->params.count; i++)
        if (!map_put(copies, ir_param(r, i), ir_add_param(copy, &ir_param(r, i)->type)))
            return false;
    IR_EACH_NODE (node, r)
        if (!ir_clone_node(node, ir_end(copy), copies)) return false;
    for (int i = 0; i < r->results.count; i++)
        if (!ir_add_result(copy, mapped(copies, ir_resolve(ir_result(r, i))))) return false;
    return true;
}

static ir_region *clone_into(ir_module *m, const ir_region *r, map *copies) {
    ir_region *copy = ir_region_new(m);
    return copy && fill_copy(copy, r, copies) ? copy : NULL;
}

ir_region *ir_clone_region(const ir_region *r, map *copies) {
    return clone_into(r->module, r, copies);
}

bool ir_import(ir_region *r, ir_builder to, map *copies) {
    map callees = {.arena = copies->arena};
    if (!ir_callees(r, &callees)) return false;
    for (int i = 0; i < map_count(&callees); i++) {
        const ir_function *f = map_key(&callees, i);
        if (!map_put(copies, f, ir_function_new(ir_region_new(to.region->module), f->name)))
            return false;
    }
    for (int i = 0; i < map_count(&callees); i++) {
        const ir_function *f = map_key(&callees, i), *copy = map_get(copies, f);
        if (!fill_copy(copy->body, f->body, copies)) return false;
    }
    IR_EACH_NODE (node, r)
        if (!ir_clone_node(node, to, copies)) return false;
    return true;
}

void ir_splice(ir_node *node, ir_region *r) {
    IR_EACH_NODE (inner, r) ir_move(inner, ir_before(node));
    for (int i = 0; i < r->params.count; i++) ir_replace(ir_param(r, i), node->inputs[i]);
    for (int i = 0; i < r->results.count; i++) ir_replace(node->outputs[i], ir_result(r, i));
    ir_remove(node);
}
