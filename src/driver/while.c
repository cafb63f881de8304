#include "base/float_mode.h"
#include "driver/region.h"

static object *test(ct_context *ct, function *condition, object *state) {
    object *go = state ? call_on(ct, condition, state) : NULL;
    if (!go || (is_tensor(go) && type_of(go)->dtype == CT_BOOL && type_count(type_of(go)) == 1))
        return go;
    ct_fail(ct, CT_ERROR_ARGUMENT, "while: the condition gives %s, not one bool",
            is_tensor(go) ? type_name(type_of(go)).text : go->class->name);
    release(go);
    return NULL;
}

static object *step(ct_context *ct, function *body, object *state) {
    object *next = state ? call_on(ct, body, state) : NULL;
    if (tree_expect(ct, next, state, "while: the body changes the state")) return next;
    release(next);
    return NULL;
}

static object *run_while(ct_context *ct, function *condition, function *body, object *state) {
    retain(state);
    for (int64_t count = 1; state; count++) {
        object *go = test(ct, condition, state);
        bool more = go && (is_a(go, &tensor_class) || trace_owns(ct, (traced *)go, "while")) &&
                    tensor_integer((tensor *)go);
        release(go);
        if (!more || !check_iterations(context_error(ct), count, ct->max_iterations)) break;
        object *next = step(ct, body, state);
        release(state);
        state = next;
    }
    return as_computed(ct, state);
}

/* Makes the loop stop after `limit` steps too. Returns the carry that says whether it would go on.
 */
static int limit_steps(ir_node *loop, ir_value *limit) {
    ir_region *body = ir_region_of(loop, 0);
    int go = add_carry(loop, loop->inputs[1]), left = add_carry(loop, limit);
    if (go < 0 || left < 0) return -1;
    ir_builder b = ir_end(body);
    body->results.items[go] = ir_result(body, 1);
    body->results.items[left] =
        ir_emit2(b, &op_sub, ir_param(body, left), emit_scalar(b, CT_I64, 1));
    ir_value *has_steps = ir_emit2(b, &op_less, emit_scalar(b, CT_I64, 0), ir_result(body, left));
    body->results.items[1] = ir_emit2(b, &op_minimum, ir_result(body, go), has_steps);
    return go;
}

/* Wraps the loop in one that runs it for 1, 2, 3 and so on steps at a time, and has the backward
 * pass run each of those stretches again. n steps then make about sqrt(2n) stretches, none longer
 * than that, and n need not be known. */
static ir_node *checkpointed(ir_node *loop) {
    ir_node *outer = emit_loop(ir_before(loop), &op_while, (loop_attrs){0}, loop->inputs[0]);
    if (!outer) return NULL;
    ir_region *stretch = ir_region_of(outer, 0);
    int carries = carries_of(loop);
    for (int i = 0; i < carries; i++) {
        if (i && add_carry(outer, loop->inputs[i]) < 0) return NULL;
        loop->inputs[i] = ir_param(stretch, i);
        stretch->results.items[i] = loop->outputs[i];
    }
    ir_move(loop, ir_end(stretch));
    loop_of(loop)->recompute = true;

    int length = add_carry(outer, emit_scalar(ir_before(outer), CT_I64, 1));
    int go = length < 0 ? -1 : limit_steps(loop, ir_param(stretch, length));
    if (go < 0) return NULL;
    stretch->results.items[1] = loop->outputs[go];
    stretch->results.items[length] = ir_emit2(ir_end(stretch), &op_add, ir_param(stretch, length),
                                              emit_scalar(ir_end(stretch), CT_I64, 1));
    return outer;
}

/* Returns the pair of the condition and the state, which is what the loop carries. */
static object *with_test(ct_context *ct, function *condition, object *owned) {
    return trace_hold(ct, tuple_pair(ct, test(ct, condition, owned), owned));
}

static object *trace_while(ct_context *ct, function *condition, function *body, object *state,
                           bool checkpoint) {
    object *first = with_test(ct, condition, retain(state));
    if (!first) return NULL;
    trace t;
    const tuple *params =
        trace_begin_nested(ct, &t) ? trace_hold(ct, tree_params(ct, first)) : NULL;
    object *next = params ? with_test(ct, condition, step(ct, body, params->items[1])) : NULL;
    bool ok = tree_expect(ct, next, first, "while: the condition changes") &&
              return_tree(ct, next, "while");
    trace_end(ct, &t);

    ir_node *loop =
        ok ? emit_effect(ct, &op_while, &(loop_attrs){.carries = t.at.region->params.count}, first,
                         first)
           : NULL;
    if (!loop || !ir_add_region(loop, t.at.region)) return NULL;
    const tuple *last =
        trace_hold(ct, effect_results(ct, checkpoint ? checkpointed(loop) : loop, first));
    return last ? retain(last->items[1]) : NULL;
}

ct_value ct_while(ct_function condition, ct_function body, ct_value state,
                  const ct_while_options *options) {
    QUIET_FLOATS();
    ct_context *ct = context_of(condition, body);
    ct_while_options o = CT_WHILE_DEFAULTS;
    cti_read_options(ct, "while", options, &o);
    function *c = retain(handle_get_as(ct, condition, &function_class, "while"));
    function *b = retain(handle_get_as(ct, body, &function_class, "while"));
    object *first = tree_read(ct, handle_get(ct, state, "while")), *last = NULL;
    if (c && b && first)
        last = ct->trace ? trace_while(ct, c, b, first, o.checkpoint) : run_while(ct, c, b, first);
    release(c);
    release(b);
    release(first);
    return handle_new(ct, last);
}
