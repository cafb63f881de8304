/* A vmap is traced as a scan over its samples, with a mark for the pass `vectorize`. */
#include "driver/region.h"
#include "passes/axis_order.h"

#include <cotan/vmap.h>
#include <inttypes.h>

typedef struct vmap {
    function function;
    int64_t result_axis;
    bool has_axes;
    int64_t axes[];
} vmap;

static int64_t axis_of(const vmap *v, size_t argument) {
    return v->has_axes ? v->axes[argument] : 0;
}

/* One call, as it is traced. */
typedef struct mapping {
    ct_context *ct;
    const vmap *v;
    size_t argument; /* The one that is being walked. */
    int64_t count;   /* Of the samples, or -1 until the first tensor. */
    list inputs;     /* The scan's. */
} mapping;

static object *with_axis_moved(ct_context *ct, object *leaf, int64_t from, int64_t to) {
    ct_scope scope = ct_scope_open(ct);
    ct_tensor moved = with_axis_at(handle_new(ct, retain(leaf)), (int)from, (int)to);
    object *result = operand_get(ct, moved, "vmap");
    ct_scope_close(scope);
    return result;
}

static bool check_count(mapping *m, const char *who, const ir_type *type, int64_t axis) {
    if (m->count < 0) m->count = type->shape.dims[axis];
    return type->shape.dims[axis] == m->count ||
           fail(context_error(m->ct), CT_ERROR_ARGUMENT,
                "%s: %s has %" PRId64 " samples on axis %" PRId64
                ", but an earlier tensor has %" PRId64,
                who, type_name(type).text, type->shape.dims[axis], axis, m->count);
}

/* Makes a tensor an input of the scan, and gives a placeholder for one sample of it. */
static object *take_samples(object *leaf, void *user) {
    mapping *m = user;
    ct_context *ct = m->ct;
    if (!is_tensor(leaf)) return retain(leaf);
    int64_t axis = axis_of(m->v, m->argument);
    char who[32];
    snprintf(who, sizeof who, "vmap: argument %d", (int)m->argument);
    if (!read_axis(ct, who, type_of(leaf), &axis) || !check_count(m, who, type_of(leaf), axis))
        return NULL;
    object *stack = trace_hold(ct, with_axis_moved(ct, leaf, axis, 0));
    if (!stack || !tree_values(ct, stack, &m->inputs, "vmap")) return NULL;
    ir_type sample = type_unstacked(type_of(stack));
    return placeholder_new(ct, &sample);
}

static object *take_argument(mapping *m, object *arg) {
    if (axis_of(m->v, m->argument) == CT_UNMAPPED) return retain(arg);
    return tree_map(m->ct, trace_hold(m->ct, tree_read_all(m->ct, arg)), take_samples, m);
}

/* The arguments, with placeholders in the mapped ones. */
static tuple *take_arguments(mapping *m, const tuple *args) {
    ct_context *ct = m->ct;
    tuple *samples = tuple_new(ct, args->count);
    list_push(trace_arena(ct), &m->inputs, ct->none); /* The token's place. */
    for (size_t i = 0; samples && i < args->count; i++) {
        m->argument = i;
        samples = tuple_add(samples, take_argument(m, args->items[i]));
    }
    if (m->count < 0)
        ct_fail(ct, CT_ERROR_ARGUMENT,
                "vmap: no mapped argument of %s holds a tensor, so there are no samples to count",
                m->v->function.name);
    return trace_hold(ct, samples);
}

static object *call_on_sample(const mapping *m, const tuple *samples) {
    tuple *args = tuple_new(m->ct, samples->count);
    for (size_t i = 0; args && i < samples->count; i++)
        args = tuple_add(args, axis_of(m->v, i) == CT_UNMAPPED
                                   ? retain(samples->items[i])
                                   : tree_params(m->ct, samples->items[i]));
    return trace_hold(m->ct, function_call_with(m->ct, m->v->function.inner, args));
}

static bool assigns_nothing(ir_node *node, void *user) {
    const mapping *m = user;
    const list *variables = &m->ct->trace->captures->in_order;
    for (int i = 0; node->op == &op_assign && i < variables->count; i++) {
        const capture *c = variables->items[i];
        if (c->param == node->inputs[1])
            return fail(context_error(m->ct), CT_ERROR_UNSUPPORTED,
                        "vmap: %s assigns the variable \"%s\", which cannot hold a value for each "
                        "sample; return the value instead",
                        m->v->function.name, c->variable->name);
    }
    return true;
}

static object *place_samples(object *leaf, void *user) {
    const mapping *m = user;
    if (!is_tensor(leaf)) return retain(leaf);
    int64_t axis = m->v->result_axis;
    return read_axis(m->ct, "vmap: the result", type_of(leaf), &axis)
               ? with_axis_moved(m->ct, leaf, 0, axis)
               : NULL;
}

static ir_node *emit_scan(mapping *m, ir_region *body, const list *outputs) {
    const trace *t = m->ct->trace;
    loop_attrs attrs = {1, m->inputs.count - 1, m->count, .mapped = true};
    m->inputs.items[0] = t->token;
    ir_node *scan = ir_emit_declared(t->at, &op_scan, &attrs, &m->inputs, &body->results);
    if (!scan || !ir_add_region(scan, body)) return NULL;
    for (int i = 0; i < outputs->count; i++) add_stacked(scan, outputs->items[i]);
    error_blame(context_error(m->ct), "vmap");
    return scan;
}

static object *trace_vmap(ct_context *ct, function *f, tuple *args) {
    mapping m = {ct, (vmap *)f, .count = -1};
    const tuple *samples = take_arguments(&m, args);
    if (ct_failed(ct)) return NULL;
    trace t;
    list outputs = {0};
    object *result = trace_begin_nested(ct, &t) ? call_on_sample(&m, samples) : NULL;
    bool ok = tree_values(ct, result, &outputs, "vmap") && return_tree(ct, ct->none, "vmap") &&
              ir_walk_reached(t.at.region, &(map){.arena = trace_arena(ct)}, assigns_nothing, &m);
    trace_end(ct, &t);
    if (!ok) return NULL;
    object *stacked = effect_results(ct, emit_scan(&m, t.at.region, &outputs), result);
    return tree_map(ct, trace_hold(ct, stacked), place_samples, &m);
}

static const function_kind vmap_kind = {trace_vmap, NULL};

ct_function ct_vmap(ct_function handle, const ct_vmap_options *options) {
    ct_context *ct = handle.context;
    ct_vmap_options o = CT_VMAP_DEFAULTS;
    function *f = handle_get_as(ct, handle, &function_class, "vmap");
    if (!f || !cti_read_options(ct, "vmap", options, &o)) return poison(ct);
    if (o.axes.count && (!o.axes.values || (uint64_t)o.axes.count != f->arity))
        return ct_fail(ct, CT_ERROR_ARGUMENT,
                       "vmap: %s takes %zu arguments, so it needs a list of as many axes, or none",
                       f->name, f->arity);
    vmap *v = function_wrap(ct, &vmap_kind, sizeof *v + (size_t)o.axes.count * sizeof *v->axes, f);
    if (!v) return poison(ct);
    v->result_axis = o.result_axis;
    v->has_axes = o.axes.count;
    for (int64_t i = 0; i < o.axes.count; i++) v->axes[i] = o.axes.values[i];
    return handle_new(ct, jit_outside_traces(ct, &v->function));
}
