#include "ir/ir.h"

#include <limits.h>
#include <string.h>

static void destroy_module(object *o) {
    ir_module *m = (ir_module *)o;
    for (int i = 0; i < m->held.count; i++) release(m->held.items[i]);
    arena_free(&m->arena);
}

static const object_class module_class = {"a module", destroy_module};

ir_module *ir_module_new(env *e) {
    ir_module *m = object_new(e, &module_class, sizeof *m);
    if (!m) return NULL;
    m->arena = (arena){.env = e};
    m->main = ir_region_new(m);
    if (m->main) return m;
    release(m);
    return NULL;
}

bool ir_hold(ir_module *m, object *owner) {
    if (!list_push(&m->arena, &m->held, owner)) return false;
    retain(owner);
    return true;
}

ir_region *ir_region_new(ir_module *m) {
    ir_region *r = ARENA_NEW(&m->arena, ir_region, 1);
    if (r) r->module = m;
    return r;
}

ir_function *ir_function_new(ir_region *body, const char *name) {
    if (!body) return NULL;
    arena *a = &body->module->arena;
    ir_function *f = ARENA_NEW(a, ir_function, 1);
    if (!f) return NULL;
    *f = (ir_function){body, .name = arena_copy(a, name, strlen(name) + 1, 1)};
    return f->name && list_push(a, &body->module->functions, f) ? f : NULL;
}

ir_value *ir_value_new(ir_module *m, const ir_type *type) {
    if (m->value_count == INT_MAX / 2) {
        fail(ir_error(m), CT_ERROR_LIMIT, "the program has over %d values", INT_MAX / 2);
        return NULL;
    }
    ir_value *value = ARENA_NEW(&m->arena, ir_value, 1);
    if (value) *value = (ir_value){*type, .id = m->value_count++};
    return value;
}

ir_value *ir_add_param(ir_region *r, const ir_type *type) {
    ir_value *param = ir_value_new(r->module, type);
    if (!list_push(&r->module->arena, &r->params, param)) return NULL;
    param->param_of = r;
    return param;
}

bool ir_add_result(ir_region *r, ir_value *value) {
    return list_push(&r->module->arena, &r->results, value);
}

void ir_insert(ir_node *node, ir_builder b) {
    node->parent = b.region;
    node->next = b.before;
    node->previous = b.before ? b.before->previous : b.region->last;
    *(node->previous ? &node->previous->next : &b.region->first) = node;
    *(node->next ? &node->next->previous : &b.region->last) = node;
}

void ir_remove(ir_node *node) {
    *(node->previous ? &node->previous->next : &node->parent->first) = node->next;
    *(node->next ? &node->next->previous : &node->parent->last) = node->previous;
}

void ir_move(ir_node *node, ir_builder to) {
    ir_remove(node);
    ir_insert(node, to);
}

ir_node *ir_add_node(ir_builder b, const op_def *op, const void *attrs, int inputs, int outputs) {
    ir_module *m = b.region->module;
    ir_node *node = ARENA_NEW(&m->arena, ir_node, 1);
    if (!node) return NULL;
    *node = (ir_node){
        .op = op,
        .attrs = arena_copy(&m->arena, attrs, 1, op->attrs ? op->attrs->size : 0),
        .inputs = ARENA_NEW(&m->arena, ir_value *, inputs),
        .outputs = ARENA_NEW(&m->arena, ir_value *, outputs),
        .input_capacity = inputs,
        .output_capacity = outputs,
        .input_count = inputs,
        .output_count = outputs,
        .id = m->node_count++,
    };
    if (!node->attrs || !node->inputs || !node->outputs) return NULL;
    for (int i = 0; i < outputs; i++) {
        node->outputs[i] = ir_value_new(m, &(ir_type){0});
        if (!node->outputs[i]) return NULL;
        node->outputs[i]->node = node;
    }
    m->has_exchanges |= op_is_exchange(op);
    ir_insert(node, b);
    return node;
}

ir_node *ir_emit_node(ir_builder b, const op_def *op, ir_value *const *inputs, const void *attrs) {
    const ir_type *in[OP_MAX_INPUTS];
    for (int i = 0; i < op->inputs; i++) {
        if (!inputs[i]) return NULL;
        in[i] = &inputs[i]->type;
    }
    ir_type out[OP_MAX_OUTPUTS];
    if (!op_infer(op, in, attrs, out, ir_error(b.region->module))) return NULL;

    ir_node *node = ir_add_node(b, op, attrs, op->inputs, op_output_count(op));
    if (!node) return NULL;
    for (int i = 0; i < node->input_count; i++) node->inputs[i] = inputs[i];
    for (int i = 0; i < node->output_count; i++) node->outputs[i]->type = out[i];
    return node;
}

ir_value *ir_emit(ir_builder b, const op_def *op, ir_value *const *inputs, const void *attrs) {
    ir_node *node = ir_emit_node(b, op, inputs, attrs);
    return node ? node->outputs[0] : NULL;
}

ir_value *ir_resolve(ir_value *value) {
    ir_value *end = value;
    while (end->replacement) end = end->replacement;
    /* Shortening the chain keeps a pass linear however often it replaces a replacement. */
    while (value != end) {
        ir_value *next = value->replacement;
        value->replacement = end;
        value = next;
    }
    return end;
}

void ir_refresh(ir_node *node) {
    for (int i = 0; i < node->input_count; i++) node->inputs[i] = ir_resolve(node->inputs[i]);
}

void ir_refresh_results(ir_region *r) {
    for (int i = 0; i < r->results.count; i++) r->results.items[i] = ir_resolve(ir_result(r, i));
}

void ir_refresh_all(ir_region *r) {
    IR_EACH_NODE (node, r) {
        ir_refresh(node);
        for (int i = 0; i < node->regions.count; i++) ir_refresh_all(ir_region_of(node, i));
    }
    ir_refresh_results(r);
}

static void count_uses(const ir_region *r, int *uses) {
    IR_EACH_NODE (node, r) {
        for (int i = 0; i < node->input_count; i++) uses[node->inputs[i]->id]++;
        for (int i = 0; i < node->regions.count; i++) count_uses(ir_region_of(node, i), uses);
    }
    for (int i = 0; i < r->results.count; i++) uses[ir_result(r, i)->id]++;
}

int *ir_count_uses(const ir_module *m, arena *a) {
    int *uses = ARENA_NEW(a, int, m->value_count);
    for (int i = 0; uses && i < ir_body_count(m); i++) count_uses(ir_body(m, i), uses);
    return uses;
}
