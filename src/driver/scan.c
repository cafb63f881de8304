#include "driver/scan.h"

#include "base/float_mode.h"

#include <inttypes.h>

typedef struct scanner {
    ct_context *ct;
    ct_scan_options options;
} scanner;

static bool check_length(object *leaf, void *user) {
    scanner *s = user;
    if (!is_tensor(leaf)) return true;
    const ir_type *type = type_of(leaf);
    if (type->shape.rank && s->options.length < 0) s->options.length = type->shape.dims[0];
    if (type->shape.rank && type->shape.dims[0] == s->options.length) return true;
    return fail(context_error(s->ct), CT_ERROR_ARGUMENT,
                "scan: the input %s does not have the %" PRId64 " steps on its first axis",
                type_name(type).text, s->options.length);
}

static object *make_slice(object *leaf, void *user) {
    ct_context *ct = user;
    if (!is_tensor(leaf)) return retain(leaf);
    ir_type part = type_unstacked(type_of(leaf));
    return trace_wrap(ct, ir_add_param(ct->trace->at.region, &part));
}

tuple *scan_step(ct_context *ct, function *body, object *state, object *owned_input) {
    object *result = call_and_read(ct, body, tuple_pair(ct, retain(state), owned_input));
    /* A pair of nothing and nothing has no context to be made in. */
    tuple *pair = result == ct->none ? tuple_pair(ct, result, retain(result)) : (tuple *)result;
    if (!pair) return NULL;
    if (!is_a(pair, &tuple_class) || pair->count != 2)
        ct_fail(ct, CT_ERROR_ARGUMENT,
                "scan: the body must return the pair of the state and an output");
    else if (tree_expect(ct, pair->items[0], state, "scan: the body changes the state"))
        return pair;
    release(pair);
    return NULL;
}

/* Returns the body's pair of state and output. The region's results so far are the carries. */
static tuple *trace_step(ct_context *ct, function *body, object *state, object *inputs,
                         list *outputs) {
    object *carried = trace_hold(ct, tree_params(ct, state));
    tuple *pair =
        trace_hold(ct, scan_step(ct, body, carried, tree_map(ct, inputs, make_slice, ct)));
    bool ok = pair && tree_values(ct, pair->items[1], outputs, "scan") &&
              return_tree(ct, pair->items[0], "scan");
    return ok ? pair : NULL;
}

/* The function of (body, state, inputs) that a scan is. */
typedef struct scan_function {
    function function;
    ct_scan_options options;
} scan_function;

static object *trace_scan(ct_context *ct, function *f, tuple *args) {
    const ct_scan_options *o = &((scan_function *)f)->options;
    object *state = args->items[1], *inputs = args->items[2];
    list outputs = {0};
    trace t;
    tuple *pair = trace_begin_nested(ct, &t)
                      ? trace_step(ct, (function *)args->items[0], state, inputs, &outputs)
                      : NULL;
    trace_end(ct, &t);
    if (!pair) return NULL;

    ir_region *body = t.at.region;
    loop_attrs attrs = {body->results.count, body->params.count - body->results.count, o->length,
                        .reverse = o->reverse};
    object *operands = trace_hold(ct, tuple_pair(ct, retain(state), retain(inputs)));
    ir_node *scan = operands ? emit_effect(ct, &op_scan, &attrs, operands, state) : NULL;
    if (!scan || !ir_add_region(scan, body)) return NULL;
    for (int i = 0; i < outputs.count; i++) add_stacked(scan, outputs.items[i]);
    return effect_results(ct, scan, &pair->object);
}

static const function_kind scan_kind = {trace_scan, NULL};

static object *run_scan(scanner *s, tuple *args) {
    ct_context *ct = s->ct;
    if (!args || !tree_each(args->items[2], check_length, s)) return NULL;
    if (s->options.length < 0) {
        ct_fail(ct, CT_ERROR_ARGUMENT,
                "scan: with no tensors among its inputs, it needs a length in its options");
        return NULL;
    }
    /* With no steps, only tracing tells the outputs' types. */
    if (!ct->trace && s->options.length)
        return as_computed(ct, scan_at_once(ct, args, &s->options));
    scan_function *f = function_new(ct, &scan_kind, sizeof *f, "scan", 3);
    if (!f) return NULL;
    f->options = s->options;
    function *compiled = jit_outside_traces(ct, &f->function);
    object *result = compiled ? function_call(ct, compiled, args) : NULL;
    release(compiled);
    return result;
}

ct_value ct_scan(ct_function body, ct_value state, ct_value inputs,
                 const ct_scan_options *options) {
    QUIET_FLOATS();
    ct_context *ct = context_of(body, state);
    scanner s = {ct, CT_SCAN_DEFAULTS};
    if (!cti_read_options(ct, "scan", options, &s.options) ||
        !handle_get_as(ct, body, &function_class, "scan"))
        return poison(ct);
    tuple *given = tuple_of_handles(ct, (ct_value[]){body, state, inputs}, 3, "scan");
    object *args = tree_read(ct, (object *)given), *result = run_scan(&s, (tuple *)args);
    release(given);
    release(args);
    return handle_new(ct, result);
}
