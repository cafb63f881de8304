#include "autodiff/reverse.h"

#include "autodiff/rule.h"
#include "autodiff/sweep.h"
#include "base/util.h"
#include "core/trace.h"

bool needs_gradient(const reverser *r, const ir_value *value) {
    return flow_has(r->active, value) && flow_has(r->useful, value);
}

void inherit_needs(reverser *r, const map *copies) {
    for (int i = 0; i < map_count(copies); i++) {
        if (!needs_gradient(r, map_key(copies, i))) continue;
        flow_add(r->active, map_value(copies, i));
        flow_add(r->useful, map_value(copies, i));
    }
}

sweep sweep_into(reverser *r, ir_region *backward) {
    return (sweep){r, ir_end(backward), ir_param(backward, 0), {.arena = &r->scratch}};
}

ir_value *cotangent_or_zero(const sweep *s, const ir_value *value) {
    ir_value *cotangent = cotangent_of(s, value);
    return cotangent ? cotangent : emit_zero_cotangent(s->at, &value->type);
}

void add_cotangent(sweep *s, ir_value *value, ir_value *part) {
    if (!part || !needs_gradient(s->r, value)) return;
    ir_value *total = cotangent_of(s, value);
    map_put(&s->cotangents, value, total ? emit_cotangent_sum(s->at, total, part) : part);
}

static void run_builtin_rule(sweep *s, ir_node *node) {
    ct_context *ct = s->r->ct;
    object *in[OP_MAX_INPUTS] = {0}, *dx[OP_MAX_INPUTS] = {0};
    object *out[OP_MAX_OUTPUTS] = {0}, *dout[OP_MAX_OUTPUTS] = {0};
    const ir_type *types[OP_MAX_INPUTS] = {0};
    bool needs[OP_MAX_INPUTS] = {0};
    for (int i = 0; i < node->input_count; i++) {
        in[i] = trace_wrap(ct, node->inputs[i]);
        types[i] = &node->inputs[i]->type;
        needs[i] = needs_gradient(s->r, node->inputs[i]);
    }
    for (int i = 0; i < node->output_count; i++) {
        out[i] = trace_wrap(ct, node->outputs[i]);
        dout[i] = trace_wrap(ct, cotangent_of(s, node->outputs[i]));
    }

    bool ok = run_rule(ct, &(rule_call){node->op, node->attrs, types, in, out, dout, needs}, dx);
    for (int i = 0; ok && i < node->input_count; i++)
        if (dx[i]) add_cotangent(s, node->inputs[i], trace_lift(ct, dx[i], node->op->name));
    release_all(in, OP_MAX_INPUTS);
    release_all(dx, OP_MAX_INPUTS);
    release_all(out, OP_MAX_OUTPUTS);
    release_all(dout, OP_MAX_OUTPUTS);
}

static void run_custom_rule(sweep *s, ir_node *node) {
    ct_context *ct = s->r->ct;
    custom_rule *rule = ((custom_attrs *)node->attrs)->rule;
    map captured = needed_captures(s->r, node);
    bool leaks = map_count(&captured) > 0;
    for (int i = 1 + rule->outputs; i < node->output_count; i++)
        leaks |= cotangent_of(s, node->outputs[i]) != NULL;
    if (leaks) fail_past_rule(context_error(ct), rule->name);

    ir_value **dout = ARENA_NEW(&s->r->scratch, ir_value *, rule->outputs);
    ir_value **dx = ARENA_NEW(&s->r->scratch, ir_value *, node->input_count);
    bool *needs = ARENA_NEW(&s->r->scratch, bool, node->input_count);
    for (int i = 1; needs && i < node->input_count; i++)
        needs[i] = needs_gradient(s->r, node->inputs[i]);
    for (int i = 0; dout && i < rule->outputs; i++)
        dout[i] = cotangent_or_zero(s, node->outputs[1 + i]);
    ir_module *m = s->at.region->module;
    int functions = m->functions.count;
    if (ct_failed(ct) ||
        !rule->trace(rule, node->inputs + 1, node->outputs + 1, dout, needs + 1, dx + 1) ||
        !ir_close_functions(m, functions))
        return;
    for (int i = 1; i < node->input_count; i++) add_cotangent(s, node->inputs[i], dx[i]);
}

/* Rules are written in ordinary operators, which a trace turns into nodes. */
static void trace_rule(sweep *s, ir_node *node, void (*rule)(sweep *s, ir_node *node)) {
    trace t;
    trace_resume(s->r->ct, &t, s->at, s->token);
    rule(s, node);
    s->token = t.token;
    trace_end(s->r->ct, &t);
}

static void pull_back_pack(sweep *s, ir_node *node) {
    ir_value empty = {.type = box_type()};
    list like = {0};
    for (int i = 0; i < node->input_count; i++)
        list_push(&s->r->scratch, &like,
                  type_has_cotangent(&node->inputs[i]->type) ? node->inputs[i] : &empty);
    void *box = cotangent_of(s, node->outputs[0]);
    const ir_node *parts = ir_emit_declared(s->at, &op_unpack, NULL, &(list){&box, 1, 1}, &like);
    for (int i = 0; parts && i < node->input_count; i++)
        add_cotangent(s, node->inputs[i], parts->outputs[i]);
}

static void pull_back_unpack(sweep *s, ir_node *node) {
    list parts = {0};
    for (int i = 0; i < node->output_count; i++) {
        ir_value *part = cotangent_of(s, node->outputs[i]);
        list_push(&s->r->scratch, &parts, part ? part : emit_pack(s->at, &(list){0}));
    }
    add_cotangent(s, node->inputs[0], emit_pack(s->at, &parts));
}

static void pass_to_inputs(sweep *s, ir_node *node) {
    for (int i = 0; i < node->input_count; i++)
        add_cotangent(s, node->inputs[i], cotangent_of(s, node->outputs[0]));
}

static bool is_reached(const sweep *s, const ir_node *node) {
    bool has_cotangent = false, has_needed_input = node->regions.count > 0;
    for (int i = 0; i < node->output_count; i++)
        has_cotangent |= cotangent_of(s, node->outputs[i]) != NULL;
    for (int i = 0; i < node->input_count; i++)
        has_needed_input |= needs_gradient(s->r, node->inputs[i]);
    return has_cotangent && has_needed_input;
}

static void pull_back(sweep *s, ir_node *node) {
    static const struct {
        const op_def *op;
        void (*rule)(sweep *s, ir_node *node);
    } structural[] = {
        {&op_switch, pull_back_switch},       {&op_while, pull_back_loop},
        {&op_scan, pull_back_loop},           {&op_call, pull_back_call},
        {&op_pack, pull_back_pack},           {&op_unpack, pull_back_unpack},
        {&op_add_boxes, pass_to_inputs},      {&op_barrier, pass_to_inputs},
        {&op_recompute, pull_back_recompute},
    };
    if (node->op->grad || node->op == &op_custom) {
        trace_rule(s, node, node->op->grad ? run_builtin_rule : run_custom_rule);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(structural); i++) {
        if (structural[i].op != node->op) continue;
        structural[i].rule(s, node);
        return;
    }
    bool is_host = node->op == &op_host || node->op == &op_spent_host;
    fail_without_rule(context_error(s->r->ct),
                      is_host ? ((host_attrs *)node->attrs)->routine->name : node->op->name);
}

bool sweep_until(sweep *s, ir_node *last, const ir_node *end) {
    for (ir_node *node = last; node != end && context_ok(s->r->ct); node = node->previous)
        if (is_reached(s, node) || exchanges_floats(node)) pull_back(s, node);
    return context_ok(s->r->ct);
}

bool sweep_from(sweep *s, ir_node *last) { return sweep_until(s, last, NULL); }

/* A gradient flows through what depends on `wrt` and is also depended on by a seeded result. */
static bool find_needed(reverser *r, const reversal *job) {
    map callees = {.arena = &r->scratch};
    r->active = flow_start(job->region->module, FLOW_ACTIVE);
    r->useful = flow_start(job->region->module, FLOW_USEFUL);
    if (!ir_callees(job->region, &callees)) return false;

    for (int i = 0; i < job->wrt_count; i++)
        if (job->wrt[i] && type_is_float(&job->wrt[i]->type)) flow_add(r->active, job->wrt[i]);
    for (int i = 0; i < job->seed_count; i++)
        if (job->seeds[i]) flow_add(r->useful, ir_result(job->region, 1 + i));
    propagate(r->active, job->region, &callees);
    propagate(r->useful, job->region, &callees);
    return true;
}

bool reverse(ct_context *ct, reversal *job) {
    reverser r = {ct, {.env = &ct->env}, .functions = job->functions};
    if (find_needed(&r, job)) {
        sweep s = {&r, job->at, job->token, {.arena = &r.scratch}};
        for (int i = 0; i < job->seed_count; i++)
            add_cotangent(&s, ir_result(job->region, 1 + i), job->seeds[i]);
        sweep_from(&s, job->last);
        job->token = s.token;
        for (int i = 0; i < job->wrt_count; i++)
            job->gradients[i] = job->wrt[i] ? cotangent_of(&s, job->wrt[i]) : NULL;
    }
    arena_free(&r.scratch);
    return context_ok(ct);
}
