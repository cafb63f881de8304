/* Calls of the host from a running plan. */
#include "base/float_mode.h"
#include "driver/recording.h"
#include "driver/region.h"

/* One call site. The trees are patterns, as in a program. */
typedef struct host_call {
    host_routine routine;
    ct_context *ct;
    function *f;
    object *args, *result;
} host_call;

static void destroy_call(object *o) {
    host_call *h = (host_call *)o;
    release(h->f);
    release(h->args);
    release(h->result);
}

static const object_class host_call_class = {"a host call", destroy_call};

typedef struct transfer {
    ct_context *ct;
    void *const *buffers;
} transfer;

static object *copy_in(object *leaf, void *user) {
    transfer *t = user;
    return is_tensor(leaf) ? (object *)tensor_from(t->ct, type_of(leaf), *t->buffers++)
                           : retain(leaf);
}

static bool copy_out(object *leaf, void *user) {
    transfer *t = user;
    if (is_a(leaf, &traced_class)) return trace_owns(t->ct, (traced *)leaf, "host");
    const tensor *x = (tensor *)leaf;
    if (is_tensor(leaf)) x->device->copy(x->device, *t->buffers++, x->data, type_bytes(&x->type));
    return true;
}

static object *call_as_declared(ct_context *ct, function *f, tuple *args, const object *declared) {
    if (!args) return NULL;
    bool was_quiet = give_floats_back();
    object *result =
        ct->recording ? record_opaque(ct, f, NULL, args) : call_and_read(ct, f, retain(args));
    if (was_quiet) quieten_floats();
    if (is_as_declared(ct, f, result, declared)) return result;
    release(result);
    return NULL;
}

static bool run_call(host_routine *routine, void *const *in, void *const *out) {
    const host_call *h = (host_call *)routine;
    object *args = tree_map(h->ct, h->args, copy_in, &(transfer){h->ct, in});
    object *result = call_as_declared(h->ct, h->f, (tuple *)args, h->result);
    bool ok = tree_each(result, copy_out, &(transfer){h->ct, out});
    release(args);
    release(result);
    return ok;
}

static object *trace_host(ct_context *ct, function *f, tuple *args, object *declared, bool pure) {
    host_call *h = trace_hold(ct, object_new(&ct->env, &host_call_class, sizeof *h));
    if (!h || !ir_hold(ct->trace->at.region->module, &h->routine.object)) return NULL;
    h->routine.name = f->name;
    h->routine.run = run_call;
    h->ct = ct;
    h->f = retain(f);
    h->args = retain(args);
    h->result = retain(declared);

    ir_node *node = emit_effect(ct, &op_host, &(host_attrs){&h->routine}, h->args, declared);
    if (!node || !pure) return effect_results(ct, node, declared);
    ir_remove_input(node, 0);
    ir_remove_output(node, 0);
    if (!node->output_count) ir_remove(node);
    return tree_wrap(ct, declared, &(ir_value *const *){node->outputs});
}

typedef struct host_function {
    function function;
    object *declaration;
    bool pure;
} host_function;

static object *call_host(ct_context *ct, function *f, tuple *given) {
    const host_function *h = (host_function *)f;
    tuple *args = (tuple *)tree_read_all(ct, &given->object);
    object *declared = args ? declared_result(ct, h->declaration, args) : NULL, *result = NULL;
    if (declared)
        result = ct->trace ? trace_host(ct, f->inner, args, declared, h->pure)
                           : call_as_declared(ct, f->inner, args, declared);
    release(args);
    release(declared);
    return result;
}

static void destroy_host(function *f) { release(((host_function *)f)->declaration); }

static const function_kind host_kind = {call_host, destroy_host};

ct_function ct_host(ct_function handle, ct_value declaration, const ct_host_options *options) {
    ct_context *ct = context_of(handle, declaration);
    ct_host_options o = CT_HOST_DEFAULTS;
    cti_read_options(ct, "host", options, &o);
    function *f = handle_get_as(ct, handle, &function_class, "host");
    object *declared = handle_get(ct, declaration, "host");
    host_function *h = f && declared ? function_wrap(ct, &host_kind, sizeof *h, f) : NULL;
    if (!h) return poison(ct);
    h->declaration = retain(declared);
    h->pure = o.pure;
    return handle_new(ct, h);
}
