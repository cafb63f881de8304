#include "core/trace.h"

#include "core/builtin.h"
#include "core/tape.h"

#include <cotan/function.h>
#include <string.h>

void trace_resume(ct_context *ct, trace *t, ir_builder at, ir_value *token) {
    *t = (trace){at,
                 token,
                 ct->trace ? ct->trace->captures : NULL,
                 ++ct->traces_begun,
                 .callees = &t->own_callees,
                 .suspended = ct->trace,
                 .was_recording = set_recording(ct, true)};
    ct->trace = t;
}

static bool begin(ct_context *ct, trace *t, ir_region *region, captures *c) {
    ir_type token = token_type();
    trace_resume(ct, t, ir_end(region), region ? ir_add_param(region, &token) : NULL);
    t->captures = c;
    t->first_read = c->reads.count;
    return t->token;
}

bool trace_begin_main(ct_context *ct, trace *t, ir_module *m, captures *c) {
    return begin(ct, t, m->main, c);
}

bool trace_begin_nested(ct_context *ct, trace *t) {
    trace *outer = ct->trace;
    bool ok = begin(ct, t, ir_region_new(outer->at.region->module), outer->captures);
    ct->recording = t->was_recording;
    t->outer = outer;
    t->callees = outer->callees;
    t->depth = outer->depth + 1;
    return ok && (t->depth < MAX_REGION_DEPTH - 1 ||
                  fail(context_error(ct), CT_ERROR_LIMIT,
                       "control flow and transforms nest over %d deep; a function that calls "
                       "itself needs ct_recursive, and arguments of the same structure each time",
                       MAX_REGION_DEPTH - 2));
}

void trace_end(ct_context *ct, trace *t) {
    ct->trace = t->suspended;
    ct->recording = t->was_recording;
}

void ct_label(ct_context *ct, const char *label) {
    if (!context_ok(ct) || !ct->trace) return;
    ct->trace->origin.label =
        label ? arena_copy(trace_arena(ct), label, strlen(label) + 1, 1) : NULL;
}

void *trace_hold(ct_context *ct, void *owned) {
    if (list_push(trace_arena(ct), &ct->trace->captures->held, owned)) return owned;
    release(owned);
    return NULL;
}

bool trace_reach(ct_context *ct, uint64_t serial) {
    trace *found = ct->trace;
    while (found && found->serial != serial) found = found->outer;
    for (trace *t = ct->trace; found && t != found; t = t->outer)
        if (!t->needs || t->needs->depth < found->depth) t->needs = found;
    return found;
}

bool trace_owns(ct_context *ct, const traced *x, const char *who) {
    return trace_reach(ct, x->trace_serial) ||
           fail(context_error(ct), CT_ERROR_HANDLE,
                "%s: this %s was traced in a function that has returned, so it has no elements; "
                "return it from that function, or bind it to a closure that is returned",
                who, type_name(&x->type).text);
}

bool trace_folds(const ct_context *ct, const tensor *t) {
    return !t->origin.node || !ct->trace->captures || !ct->trace->captures->recorded.arena;
}

static ir_value *without_gradient(const ct_context *ct, ir_value *value) {
    if (ct->recording || !value || !type_is_float(&value->type)) return value;
    return ir_emit(ct->trace->at, &op_stop_gradient, &value, NULL);
}

object *trace_wrap(ct_context *ct, ir_value *value) {
    value = without_gradient(ct, value);
    traced *x = value ? (traced *)placeholder_new(ct, &value->type) : NULL;
    if (!x) return NULL;
    x->value = value;
    x->trace_serial = ct->trace->serial;
    return &x->object;
}

static bool captures_variable(const void *item, const void *key) {
    return ((const capture *)item)->variable == key;
}

static capture *capture_of(const trace *t, variable *v) {
    ir_module *m = t->at.region->module;
    uint64_t hash = hash_pointer(0, v);
    capture *c = table_find(&t->captures->by_variable, hash, captures_variable, v);
    if (c) return c;

    m->has_cached_tables |= variable_is_cached(v);
    c = ARENA_NEW(&m->arena, capture, 1);
    if (!c || !ir_hold(m, &v->object)) return NULL;
    *c =
        (capture){v, ir_add_param(m->main, &(ir_type){TYPE_VARIABLE, v->type.dtype, v->type.shape}),
                  variable_revision(v), 0};
    bool ok = c->param && list_push(&m->arena, &t->captures->in_order, c) &&
              table_add(&m->arena, &t->captures->by_variable, hash, c);
    return ok ? c : NULL;
}

bool captures_hold(const captures *c) {
    for (int i = 0; i < c->in_order.count; i++) {
        const capture *each = c->in_order.items[i];
        if (each->revision != variable_revision(each->variable)) return false;
    }
    return true;
}

static ir_value *param_for(ct_context *ct, object *recorded) {
    map *params = &ct->trace->captures->recorded;
    ir_value *param = map_get(params, recorded);
    if (param || !trace_hold(ct, retain(recorded))) return param;
    param = ir_add_param(ct->trace->at.region->module->main, type_of(recorded));
    return map_put(params, recorded, param) ? param : NULL;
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
    if (!trace_folds(ct, constant)) return param_for(ct, o);
    if (!ir_hold(t->at.region->module, constant->owner ? constant->owner : o)) return NULL;
    return emit_constant(t->at, &constant->type, tensor_elements(constant));
}

const capture *trace_note_read(ct_context *ct, variable *v) {
    capture *c = capture_of(ct->trace, v);
    return list_push(trace_arena(ct), &ct->trace->captures->reads, c) ? c : NULL;
}

object *trace_read(ct_context *ct, variable *v) {
    trace *t = ct->trace;
    const capture *c = trace_note_read(ct, v);
    if (!c) return NULL;
    ir_node *read = ir_emit_node(t->at, &op_read, (ir_value *[]){t->token, c->param}, NULL);
    if (!read) return NULL;
    t->token = read->outputs[0];
    return trace_wrap(ct, read->outputs[1]);
}

void trace_assign(ct_context *ct, variable *v, object *value) {
    trace *t = ct->trace;
    ir_value *place = trace_lift(ct, &v->object, "assign");
    ir_value *inputs[] = {t->token, place, without_gradient(ct, trace_lift(ct, value, "assign"))};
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
