/* Computing a traced value while tracing, from the nodes that the trace holds so far. */
#include "base/float_mode.h"
#include "core/builtin.h"
#include "core/tape.h"
#include "core/tree.h"

#include <string.h>

/* Where a parameter's elements come from. */
typedef struct source {
    trace *trace;
    int position;
    object *argument; /* NULL if they are not the same in every run of the region. */
} source;

static source source_of(ct_context *ct, const ir_value *param) {
    trace *t = ct->trace;
    while (t && t->at.region != param->param_of) t = t->outer;
    for (int i = 0; t && i < t->arguments.count; i++)
        if (ir_param(t->at.region, 1 + i) == param) return (source){t, i, t->arguments.items[i]};
    return (source){0};
}

typedef struct search {
    ct_context *ct;
    int64_t limit;
    arena scratch;
    map opened, ordered; /* The second lists each value after those that it needs. */
    list stack;
} search;

static bool push_argument(search *s, const ir_value *param) {
    source from = source_of(s->ct, param);
    if (!from.argument) return false;
    bool concrete = is_a(from.argument, &tensor_class);
    if (!from.trace->outer)
        return concrete && param->type.shape.rank <= 1 && type_count(&param->type) <= s->limit;
    return concrete ? trace_folds(s->ct, (tensor *)from.argument)
                    : list_push(&s->scratch, &s->stack, ((traced *)from.argument)->value);
}

static bool push_needs(search *s, const ir_value *value) {
    const ir_node *node = value->node;
    if (!node) return push_argument(s, value);
    if (literal_of(value)) return true;
    if (!node->op->infer || node->op->flags & (OP_EFFECT | OP_COLLECTIVE)) return false;
    for (int i = 0; i < node->input_count; i++)
        if (!list_push(&s->scratch, &s->stack, node->inputs[i])) return false;
    return true;
}

static bool find_order(search *s, ir_value *goal) {
    const map *known = &s->ct->trace->captures->evaluated;
    bool ok = list_push(&s->scratch, &s->stack, goal);
    while (ok && s->stack.count) {
        ir_value *value = s->stack.items[s->stack.count - 1];
        if (map_get(known, value) || map_get(&s->opened, value)) {
            s->stack.count--;
            ok = map_add(&s->ordered, value);
        } else {
            ok = map_add(&s->opened, value) && push_needs(s, value);
        }
    }
    return ok;
}

static object *compute_param(ct_context *ct, const ir_value *param) {
    source from = source_of(ct, param);
    captures *c = ct->trace->captures;
    if (!from.argument) return NULL;
    from.trace->specialized = true;
    if (is_a(from.argument, &traced_class))
        return retain(map_get(&c->evaluated, ((traced *)from.argument)->value));
    tensor *copy = tensor_from(ct, &param->type, ((tensor *)from.argument)->data);
    if (copy && !from.trace->outer && ir_hold(param->param_of->module, &copy->object))
        list_push(trace_arena(ct), &c->pins,
                  arena_copy(trace_arena(ct), &(pinned_argument){from.position, copy}, 1,
                             sizeof(pinned_argument)));
    return (object *)copy;
}

static bool compute_node(ct_context *ct, const ir_node *node) {
    trace *suspended = ct->trace;
    map *known = &suspended->captures->evaluated;
    tensor *in[OP_MAX_INPUTS];
    object *out[OP_MAX_OUTPUTS] = {0};
    for (int i = 0; i < node->input_count; i++) in[i] = map_get(known, node->inputs[i]);

    bool recording = set_recording(ct, false);
    ct->trace = NULL;
    ct->run_op(ct, node->op, in, node->attrs, out);
    ct->trace = suspended;
    set_recording(ct, recording);
    for (int i = 0; i < node->output_count; i++)
        map_put(known, node->outputs[i], trace_hold(ct, out[i]));
    return context_ok(ct);
}

static bool compute(ct_context *ct, const ir_value *value) {
    map *known = &ct->trace->captures->evaluated;
    const literal *constant = literal_of(value);
    if (map_get(known, value)) return true;
    if (value->node && !constant) return compute_node(ct, value->node);
    object *result = constant ? (object *)tensor_from(ct, &value->type, constant->data)
                              : compute_param(ct, value);
    return map_put(known, value, trace_hold(ct, result)) && context_ok(ct);
}

/* Nothing is pinned unless the whole can be computed. */
static object *evaluate(ct_context *ct, ir_value *goal, int64_t limit) {
    search s = {ct, limit, .scratch = {.env = &ct->env}};
    s.opened.arena = s.ordered.arena = &s.scratch;
    ct->trace->captures->evaluated.arena = trace_arena(ct);
    bool ok = find_order(&s, goal);
    for (int i = 0; ok && i < map_count(&s.ordered); i++) ok = compute(ct, map_key(&s.ordered, i));
    arena_free(&s.scratch);
    return retain(ok ? map_get(&ct->trace->captures->evaluated, goal) : ct->none);
}

ct_tensor ct_evaluate(ct_tensor x, int64_t limit) {
    QUIET_FLOATS();
    ct_context *ct = x.context;
    object *o = operand_get(ct, x, "evaluate");
    if (!o) return poison(ct);
    object *result =
        is_a(o, &traced_class) ? evaluate(ct, ((traced *)o)->value, limit) : unrecorded(ct, o);
    release(o);
    return handle_new(ct, result);
}

bool ct_tracing(const ct_context *ct) { return ct && ct->trace; }

static bool note_argument(object *leaf, void *user) {
    ct_context *ct = user;
    return !is_tensor(leaf) || list_push(trace_arena(ct), &ct->trace->arguments, leaf);
}

bool tree_note_arguments(ct_context *ct, object *tree) {
    return tree_each(tree, note_argument, ct);
}

typedef struct comparison {
    const list *pins;
    int position;
} comparison;

static bool matches_pins(object *leaf, void *user) {
    comparison *c = user;
    if (!is_tensor(leaf)) return true;
    for (int i = 0; i < c->pins->count; i++) {
        const pinned_argument *p = c->pins->items[i];
        if (p->position == c->position &&
            (!is_a(leaf, &tensor_class) ||
             memcmp(tensor_elements((tensor *)leaf), tensor_elements(p->elements),
                    type_bytes(type_of(leaf))) != 0))
            return false;
    }
    c->position++;
    return true;
}

bool tree_matches_pins(const object *tree, const captures *c) {
    return !c->pins.count || tree_each((object *)tree, matches_pins, &(comparison){&c->pins, 0});
}
