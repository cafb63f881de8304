#include "core/trace.h"

#include "core/builtin.h"

void trace_resume(ct_context *ct, trace *t, ir_builder at) {
    *t = (trace){.at = at, .serial = ++ct->traces_begun, .suspended = ct->trace};
    ct->trace = t;
}

static bool begin(ct_context *ct, trace *t, ir_region *region, captures *c) {
    trace_resume(ct, t, (ir_builder){region, NULL});
    ir_type token = token_type();
    t->captures = c;
    t->first_read = c ? c->reads.count : 0;
    t->token = region ? ir_add_param(region, &token) : NULL;
    return t->token;
}

bool trace_begin_main(ct_context *ct, trace *t, ir_module *m, captures *c) {
    return begin(ct, t, m->main, c);
}

bool trace_begin_nested(ct_context *ct, trace *t) {
    trace *outer = ct->trace;
    bool ok = begin(ct, t, ir_region_new(outer->at.region->module), outer->captures);
    t->outer = outer;
    t->depth = outer->depth + 1;
    return ok && (t->depth < MAX_REGION_DEPTH - 1 ||
                  fail(context_error(ct), CT_ERROR_LIMIT, "transforms nest over %d deep",
                       MAX_REGION_DEPTH - 2));
}

void trace_end(ct_context *ct, trace *t) { ct->trace = t->suspended; }

bool trace_owns(ct_context *ct, const traced *x, const char *who) {
    for (const trace *t = ct->trace; t; t = t->outer)
        if (t->serial == x->trace_serial) return true;
    return fail(context_error(ct), CT_ERROR_HANDLE,
                "%s: this %s was traced in a function that has returned, so it has no elements; "
                "return it from that function",
                who, type_name(&x->type).text);
}

object *trace_wrap(ct_context *ct, ir_value *value) {
    traced *x = value ? object_new(&ct->env, &traced_class, sizeof *x) : NULL;
    if (!x) return NULL;
    x->type = value->type;
    x->value = value;
    x->trace_serial = ct->trace->serial;
    return &x->object;
}

static bool captures_variable(const void *item, const void *key) {
    return ((const capture *)item)->variable == key;
}

static capture *capture_of(const trace *t, variable *v) {
    ir_module *m = t->at.region->module;
    if (!t->token) {
        fail(ir_error(m), CT_ERROR_UNSUPPORTED, "a gradient rule cannot use the variable \"%s\"",
             v->name);
        return NULL;
    }
    uint64_t hash = hash_pointer(0, v);
    capture *c = table_find(&t->captures->by_variable, hash, captures_variable, v);
    if (c) return c;

    c = ARENA_NEW(&m->arena, capture, 1);
    if (!c || !ir_hold(m, &v->object)) return NULL;
    *c = (capture){
        v, ir_add_param(m->main, &(ir_type){TYPE_VARIABLE, v->type.dtype, v->type.shape}), 0};
    bool ok = c->param && list_push(&m->arena, &t->captures->in_order, c) &&
              table_add(&m->arena, &t->captures->by_variable, hash, c);
    return ok ? c : NULL;
}

ir_value *trace_lift(ct_context *ct, object *o, const char *who) {
    const trace *t = ct->trace;
    if (is_a(o, &variable_class)) {
        const capture *c = capture_of(t, (variable *)o);
        return c ? c->param : NULL;
    }
    if (is_a(o, &traced_class))
        return trace_owns(ct, (traced *)o, who) ? ((traced *)o)->value : NULL;
    const tensor *constant = (tensor *)o;
    if (!ir_hold(t->at.region->module, o)) return NULL;
    return emit_constant(t->at, &constant->type, constant->data);
}

object *trace_read(ct_context *ct, variable *v) {
    trace *t = ct->trace;
    capture *c = capture_of(t, v);
    if (!c || !list_push(&t->at.region->module->arena, &t->captures->reads, c)) return NULL;
    ir_node *read = ir_emit_node(t->at, &op_read, (ir_value *[]){t->token, c->param}, NULL);
    if (!read) return NULL;
    t->token = read->outputs[0];
    return trace_wrap(ct, read->outputs[1]);
}

void trace_assign(ct_context *ct, variable *v, object *value) {
    trace *t = ct->trace;
    ir_value *place = trace_lift(ct, &v->object, "assign");
    ir_value *inputs[] = {t->token, place, trace_lift(ct, value, "assign")};
    ir_value *token = ir_emit(t->at, &op_assign, inputs, NULL);
    if (token) t->token = token;
}

bool trace_parameters(const trace *t, list *out) {
    for (int i = t->first_read; i < t->captures->reads.count; i++) {
        capture *c = t->captures->reads.items[i];
        if (!c->variable->trainable || c->listed_by == t->serial) continue;
        c->listed_by = t->serial;
        if (!list_push(&t->at.region->module->arena, out, c->variable)) return false;
    }
    return true;
}
