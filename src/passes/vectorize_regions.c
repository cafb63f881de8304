/* Copies regions for all samples. Control flow that they all follow alike keeps its form. */
#include "passes/axis_order.h"
#include "passes/vectorize.h"

/* ---- Values ---- */

ct_tensor tensor_for(mapper *m, ir_value *value) {
    return handle_new(m->ct, trace_wrap(m->ct, value));
}

ir_value *value_for(mapper *m, ct_tensor x) {
    object *o = handle_get(m->ct, x, "vmap");
    return o ? trace_lift(m->ct, o, "vmap") : NULL;
}

ir_value *copy_of(const mapper *m, ir_value *value) {
    ir_value *copy = map_get(&m->copies, value);
    return copy ? copy : value;
}

bool set_copy(mapper *m, const ir_value *value, ct_tensor x) {
    return map_put(&m->copies, value, value_for(m, x));
}

ct_tensor all_samples(mapper *m, ir_value *value) {
    ir_value *copy = copy_of(m, value);
    if (is_mapped(m, value)) return tensor_for(m, copy);
    ir_type all = type_stacked(&value->type, m->count);
    /* With a single broadcast, a cotangent of zeros is still known for one. */
    if (ir_made_by(copy, &op_broadcast)) copy = copy->node->inputs[0];
    return ct_broadcast(tensor_for(m, copy), dims_of(&all.shape));
}

static ir_value *operand_for(mapper *m, ir_value *value, bool mapped) {
    if (value->type.kind == TYPE_TOKEN) return m->trace.token;
    if (value->type.kind != TYPE_TENSOR || !mapped) return copy_of(m, value);
    return value_for(m, all_samples(m, value));
}

static ir_type type_for(const mapper *m, const ir_value *value, bool mapped) {
    bool grows = mapped && value->type.kind == TYPE_TENSOR;
    return grows ? type_stacked(&value->type, m->count) : value->type;
}

/* ---- Regions ---- */

static bool map_nodes(mapper *m, const ir_region *from);

bool map_into(mapper *m, ir_region *to, const ir_region *from) {
    m->trace.at = ir_end(to);
    m->trace.token = ir_param(to, 0);
    if (!map_nodes(m, from)) return false;
    if (!to->results.count) return ir_add_result(to, m->trace.token);
    to->results.items[0] = m->trace.token;
    return true;
}

/* Fills an empty region. Its results are mapped where those of `like` are. */
static bool map_region(mapper *m, ir_region *to, const ir_region *from, const list *like) {
    for (int i = 0; i < from->params.count; i++) {
        const ir_value *param = ir_param(from, i);
        ir_type type = type_for(m, param, flow_has(m->mapped, param));
        if (!map_put(&m->copies, param, ir_add_param(to, &type))) return false;
    }
    trace outside = m->trace;
    bool ok = map_into(m, to, from);
    for (int i = 1; ok && i < from->results.count; i++)
        ok = ir_add_result(to,
                           operand_for(m, ir_result(from, i), flow_has(m->mapped, like->items[i])));
    m->trace = outside;
    return ok;
}

/* ---- Nodes that keep their form ---- */

/* Whether the operand stacks a scan's steps or a Jacobian's rows, which stay on its first axis. */
static bool is_stack(const ir_node *node, int operand) {
    int output = operand - node->input_count;
    if (node->op == &op_scan)
        return output >= carries_of(node) ||
               (operand >= carries_of(node) && operand < carries_of(node) + loop_of(node)->sliced);
    if (node->op != &op_vjp || !((const vjp_attrs *)node->attrs)->batched) return false;
    const ir_region *r = ir_region_of(node, 0);
    return output < 0 ? operand >= r->params.count : output >= r->results.count;
}

static bool takes_mapped(const mapper *m, const ir_node *node, int input) {
    if (!ir_callee(node) && !node->regions.count)
        return node->op == &op_pack ||
               (node->op == &op_barrier && flow_has(m->mapped, node->outputs[0]));
    const ir_region *r = ir_callee(node) ? ir_callee(node)->body : ir_region_of(node, 0);
    return input >= r->params.count || flow_has(m->mapped, ir_param(r, input));
}

static bool gives_mapped(const mapper *m, const ir_node *node, int output) {
    int values = node->op == &op_vjp ? ir_region_of(node, 0)->results.count : node->output_count;
    return output < values ? flow_has(m->mapped, node->outputs[output])
                           : takes_mapped(m, node, 1 + output - values);
}

static ir_value *swap_first_axes(mapper *m, ir_value *value) {
    return value_for(m, with_axis_at(tensor_for(m, value), 0, 1));
}

static bool add_outputs(mapper *m, ir_node *copy, const ir_node *node) {
    for (int i = 0; i < node->output_count; i++) {
        bool mapped = gives_mapped(m, node, i),
             swapped = mapped && is_stack(node, node->input_count + i);
        ir_type type = type_for(m, node->outputs[i], mapped);
        if (swapped) {
            type.shape.dims[0] = type.shape.dims[1];
            type.shape.dims[1] = m->count;
        }
        ir_value *output = ir_add_output(copy, &type);
        if (!map_put(&m->copies, node->outputs[i], swapped ? swap_first_axes(m, output) : output))
            return false;
    }
    if (ir_has_token(node)) m->trace.token = copy->outputs[0];
    return true;
}

static ir_node *keep_form(mapper *m, const ir_node *node) {
    list inputs = {0};
    for (int i = 0; i < node->input_count; i++) {
        bool mapped = takes_mapped(m, node, i);
        ir_value *input = operand_for(m, node->inputs[i], mapped);
        list_push(m->copies.arena, &inputs,
                  mapped && is_stack(node, i) ? swap_first_axes(m, input) : input);
    }
    ir_node *copy = ir_emit_declared(m->trace.at, node->op, node->attrs, &inputs, &(list){0});
    if (!copy) return NULL;
    copy->origin = node->origin;
    list outputs = {(void **)node->outputs, node->output_count, node->output_count};
    for (int i = 0; i < node->regions.count; i++)
        if (!ir_add_region(copy, ir_region_new(copy->parent->module)) ||
            !map_region(m, ir_region_of(copy, i), ir_region_of(node, i), &outputs))
            return NULL;
    return add_outputs(m, copy, node) ? copy : NULL;
}

static void map_declared(mapper *m, const ir_node *node) {
    ir_node *copy = keep_form(m, node);
    if (!copy) return;
    if (ir_callee(node)) ((call_attrs *)copy->attrs)->callee = map_get(&m->copies, ir_callee(node));
    if (node->op == &op_custom && flow_has(m->mapped, node->outputs[node->output_count - 1]))
        ((custom_attrs *)copy->attrs)->rule = map_rule(m, node);
}

/* ---- Any node ---- */

/* For an operator that no rule suits. */
static void loop_over_samples(mapper *m, const ir_node *node) {
    ir_node *scan =
        emit_loop(m->trace.at, &op_scan, (loop_attrs){.length = m->count}, m->trace.token);
    if (!scan) return;
    m->trace.token = scan->outputs[0];
    map sample = {.arena = m->copies.arena};
    for (int i = 0; i < node->input_count; i++) {
        ir_value *input = node->inputs[i], *copy = copy_of(m, input);
        map_put(&sample, input, is_mapped(m, input) ? add_sliced(scan, copy) : copy);
    }
    const ir_node *step = ir_clone_node(node, ir_end(ir_region_of(scan, 0)), &sample);
    for (int i = 0; step && i < node->output_count; i++)
        map_put(&m->copies, node->outputs[i], add_stacked(scan, step->outputs[i]));
}

static bool is_chosen_by_sample(const mapper *m, const ir_node *node) {
    return (node->op == &op_switch || node->op == &op_while) &&
           takes_mapped(m, node, selector_of(node));
}

static bool holds_or_passes_values(const ir_node *node) {
    const op_def *op = node->op;
    return ir_has_token(node) || op == &op_barrier || op == &op_pack || op == &op_unpack ||
           op == &op_add_boxes;
}

static void map_node(mapper *m, const ir_node *node) {
    bool any = false;
    for (int i = 0; i < node->input_count; i++) any |= is_mapped(m, node->inputs[i]);
    if (is_chosen_by_sample(m, node))
        (node->op == &op_switch ? map_choices : map_trip_counts)(m, node);
    else if (holds_or_passes_values(node))
        map_declared(m, node);
    else if (!any)
        ir_clone_node(node, m->trace.at, &m->copies);
    else if (!map_operator(m, node))
        loop_over_samples(m, node);
}

static bool map_nodes(mapper *m, const ir_region *from) {
    for (const ir_node *node = from->first; node && context_ok(m->ct); node = node->next) {
        ct_scope scope = ct_scope_open(m->ct);
        m->trace.origin = node->origin;
        map_node(m, node);
        ct_scope_close(scope);
    }
    return context_ok(m->ct);
}

/* Each function gets one copy, which takes as mapped whatever any of its calls passes so. */
static bool map_functions(mapper *m, const map *callees) {
    for (int i = 0; i < map_count(callees); i++) {
        const ir_function *f = map_key(callees, i);
        if (!map_put(&m->copies, f, ir_function_new(ir_region_new(f->body->module), f->name)))
            return false;
    }
    for (int i = 0; i < map_count(callees); i++) {
        const ir_function *f = map_key(callees, i), *copy = map_get(&m->copies, f);
        if (!map_region(m, copy->body, f->body, &f->body->results)) return false;
    }
    return true;
}

void map_scan(mapper *m, ir_node *scan, const map *callees) {
    const ir_region *body = ir_region_of(scan, 0);
    trace_resume(m->ct, &m->trace, ir_before(scan), scan->inputs[0]);
    ct_scope scope = ct_scope_open(m->ct);
    bool checking = set_checking(m->ct, false);
    for (int i = 1; i < scan->input_count; i++)
        map_put(&m->copies, ir_param(body, i), scan->inputs[i]);
    bool ok = map_functions(m, callees) && map_nodes(m, body);
    for (int i = 0; ok && i < scan->output_count; i++)
        ir_replace(scan->outputs[i], operand_for(m, ir_result(body, i), true));
    set_checking(m->ct, checking);
    ct_scope_close(scope);
    trace_end(m->ct, &m->trace);
}
