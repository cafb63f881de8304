/* A function is differentiated once, however often it is called, into two functions:
 *
 *     forward:  (token, arguments) -> token, results, box
 *     backward: (token, arguments, box, cotangents) -> token, gradients
 *
 * The backward function takes the arguments again, so that a weight which is passed down a
 * recursion is never stored. Both signatures are known before the bodies, which is all that
 * recursion needs. */
#include "autodiff/sweep.h"

#include <string.h>

typedef struct derivative {
    bool *needs; /* For each parameter, then each result. */
    ir_function *forward, *backward;
    struct derivative *next; /* Of the same function, with other needs. */
} derivative;

static bool add_backward_params(const derivative *d, const ir_region *body) {
    ir_region *backward = d->backward->body;
    ir_type box = box_type();
    for (int i = 0; i < body->params.count; i++) ir_add_param(backward, &ir_param(body, i)->type);
    ir_add_param(backward, &box);
    for (int i = 0; i < body->results.count; i++)
        if (d->needs[body->params.count + i]) ir_add_param(backward, &ir_result(body, i)->type);
    return !failed(ir_error(body->module));
}

static bool fill_backward(reverser *r, const derivative *d) {
    ir_region *forward = d->forward->body, *backward = d->backward->body;
    int params = forward->params.count, next = params + 1;
    sweep s = sweep_into(r, backward);
    for (int i = 0; i < forward->results.count; i++)
        if (d->needs[params + i])
            add_cotangent(&s, ir_result(forward, i), ir_param(backward, next++));
    if (!sweep_from(&s, forward->last)) return false;

    map arguments = {.arena = &r->scratch};
    ir_add_result(backward, s.token);
    for (int i = 0; i < params; i++) {
        map_put(&arguments, ir_param(forward, i), ir_param(backward, i));
        if (d->needs[i]) ir_add_result(backward, cotangent_or_zero(&s, ir_param(forward, i)));
    }
    if (ct_failed(r->ct)) return false;
    ir_substitute(backward, &arguments);
    list residuals = find_residuals(r, forward, backward);
    return ir_add_result(forward, emit_pack(ir_end(forward), &residuals)) &&
           unpack_residuals(r, backward, ir_param(backward, params), &residuals);
}

static const derivative *differentiate(reverser *r, ir_function *f, bool *needs) {
    ir_module *m = f->body->module;
    map copies = {.arena = &r->scratch};
    derivative first = {.next = map_get(r->functions, f)};
    first.needs = needs;
    first.forward = ir_function_new(ir_clone_region(f->body, &copies), f->name);
    first.backward = ir_function_new(ir_region_new(m), f->name);
    derivative *d = context_ok(r->ct) ? arena_copy(&m->arena, &first, 1, sizeof first) : NULL;
    if (!d || !map_put(r->functions, f, d)) return NULL;
    inherit_needs(r, &copies);
    d->forward->extends = f;
    return add_backward_params(d, f->body) && fill_backward(r, d) ? d : NULL;
}

static const derivative *derivative_of(reverser *r, ir_function *f) {
    const ir_region *body = f->body;
    int params = body->params.count, count = params + body->results.count;
    bool *needs = ARENA_NEW(&body->module->arena, bool, count);
    if (!needs) return NULL;
    for (int i = 0; i < count; i++)
        needs[i] = needs_gradient(r, i < params ? ir_param(body, i) : ir_result(body, i - params));
    for (const derivative *d = map_get(r->functions, f); d; d = d->next)
        if (memcmp(d->needs, needs, (size_t)count * sizeof *needs) == 0) return d;
    return differentiate(r, f, needs);
}

void pull_back_call(sweep *s, ir_node *node) {
    const derivative *d = derivative_of(s->r, ir_callee(node));
    if (!d) return;
    int arguments = node->input_count, results = node->output_count;
    ir_type box = box_type();
    ((call_attrs *)node->attrs)->callee = d->forward;

    arena *a = &s->r->scratch;
    list inputs = {0}, like = {0};
    for (int i = 0; i < arguments; i++) {
        list_push(a, &inputs, i ? node->inputs[i] : s->token);
        if (!i || d->needs[i]) list_push(a, &like, node->inputs[i]);
    }
    list_push(a, &inputs, ir_add_output(node, &box));
    for (int i = 0; i < results; i++)
        if (d->needs[arguments + i]) list_push(a, &inputs, cotangent_or_zero(s, node->outputs[i]));
    const ir_node *back =
        ir_emit_declared(s->at, &op_call, &(call_attrs){d->backward}, &inputs, &like);
    if (!back) return;

    s->token = back->outputs[0];
    for (int i = 1; i < like.count; i++) add_cotangent(s, like.items[i], back->outputs[i]);
}
