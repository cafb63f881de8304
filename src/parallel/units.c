#include "parallel/units.h"

#include "base/util.h"
#include "passes/axis_order.h"

typedef struct builder {
    unit_graph *g;
    const int *uses; /* By value id. */
    port **source;   /* By value id: where its readers get it, which may be a relay. */
    list *steps;     /* Of the present region. */
    double repeats;
} builder;

static unit *add_unit(const builder *b, unit_kind kind, ir_node *node) {
    unit_graph *g = b->g;
    unit *u = ARENA_NEW(g->arena, unit, 1);
    if (!list_push(g->arena, &g->units, u)) return NULL;
    *u = (unit){kind, g->units.count - 1, node, .partial = PARTIAL_SUM,
                .in_main = b->steps == &g->steps && kind != UNIT_JOINT};
    if (!u->in_main) u->stretch = EVERY_STAGE;
    for (int i = 0; i < SEAT_AXES; i++) u->choice[i] = splits_along(g, i) ? UNDECIDED : REPLICATED;
    return kind == UNIT_JOINT || list_push(g->arena, b->steps, u) ? u : NULL;
}

/* Each axis from `first` on is a factor of its own. A stack's first axis has none. */
static factoring own_factors(const ir_value *value, int first) {
    factoring f;
    for (int i = 0; i < MAX_RANK; i++) {
        bool splits = i >= first && i < value->type.shape.rank && value->type.shape.dims[i] > 1;
        f.of_axis[i] = splits ? i - first : NO_FACTOR;
    }
    return f;
}

/* Takes a NULL unit as an earlier failure. */
static port *add_port(const builder *b, unit *u, ir_value *value, factoring f, bool is_input) {
    port *p = u ? ARENA_NEW(b->g->arena, port, 1) : NULL;
    if (!p || !list_push(b->g->arena, is_input ? &u->inputs : &u->outputs, p)) return NULL;
    *p = (port){u, u, value, f, is_input, .repeats = b->repeats, .id = b->g->port_count++};
    for (int i = 0; i < value->type.shape.rank; i++)
        if (f.of_axis[i] != NO_FACTOR)
            u->blocks[f.of_axis[i]] =
                common_divisor(u->blocks[f.of_axis[i]], value->type.shape.dims[i]);
    return p;
}

static port *add_input(const builder *b, unit *u, ir_value *value, factoring f) {
    port *p = add_port(b, u, value, f, true);
    if (!p) return NULL;
    p->source = b->source[value->id];
    u->from_arguments |= p->source->unit->from_arguments;
    return list_push(b->g->arena, &p->source->readers, p) ? p : NULL;
}

static port *add_output(const builder *b, unit *u, ir_value *value, factoring f) {
    return b->g->giver[value->id] = b->source[value->id] = add_port(b, u, value, f, false);
}

/* What is never split or partial needs no relay. Nor does an argument or a variable, whose readers
 * should each get what they need when they need it. */
static bool add_relays(const builder *b, const list *outputs) {
    for (int i = 0; i < outputs->count; i++) {
        const port *p = port_at(outputs, i);
        if (b->uses[p->value->id] < 2 || first_factor(p->unit) == NO_FACTOR) continue;
        unit *relay = add_unit(b, UNIT_RELAY, NULL);
        factoring f = own_factors(p->value, 0);
        if (!add_input(b, relay, p->value, f)) return false;
        b->source[p->value->id] = add_port(b, relay, p->value, f, false);
        if (!b->source[p->value->id]) return false;
    }
    return true;
}

/* ---- Operators ---- */

/* A part with no elements needs an identity, which only a float's maximum has. */
static void split_reduction(unit *u) {
    const ir_node *node = u->node;
    bool sums = node->op == &op_sum;
    split_aligned(&u->rule, sums || type_is_float(&node->inputs[0]->type) ? 0 : axes_of(node));
    u->rule.linear = sums;
    if (!sums) u->partial = node->op->combine == &op_maximum ? PARTIAL_MAX : PARTIAL_MIN;
}

static void apply_rule(unit *u) {
    const op_def *op = u->node->op;
    if (op->split)
        op->split(u->node, &u->rule);
    else if (op->flags & OP_REDUCTION)
        split_reduction(u);
    else if (op->flags & (OP_ELEMENTWISE | OP_ALONG_AXES))
        split_aligned(&u->rule, axes_of(u->node));
    /* Ranks cannot add up bools, nor halves without rounding twice. */
    ct_dtype dtype = u->node->outputs[0]->type.dtype;
    u->rule.linear &= dtype != CT_BOOL && !dtype_is_half(dtype);
}

static bool add_operator(const builder *b, ir_node *node) {
    int count = node->input_count + node->output_count;
    unit *u = add_unit(b, UNIT_OPERATOR, node);
    factoring *f = ARENA_NEW(b->g->arena, factoring, count);
    if (!u || !f) return false;
    for (int i = 0; i < count; i++)
        for (int axis = 0; axis < MAX_RANK; axis++) f[i].of_axis[axis] = NO_FACTOR;
    u->rule = (split_rule){node, .operands = f};
    apply_rule(u);
    for (int i = ir_has_token(node); i < node->input_count; i++)
        if (!add_input(b, u, node->inputs[i], f[i])) return false;
    for (int i = ir_has_token(node); i < node->output_count; i++)
        if (!add_output(b, u, node->outputs[i], f[node->input_count + i])) return false;
    return add_relays(b, &u->outputs);
}

/* ---- Branches and loops ---- */

static bool add_nodes(const builder *b, const ir_region *r);

/* Lists a joint's port as one of the branch's or the loop's. Takes NULL as an earlier failure. */
static bool adopt(const builder *b, unit *control, list *ports, port *p) {
    if (p) p->step = control;
    return list_push(b->g->arena, ports, p);
}

static bool is_sliced(const ir_node *node, int input) {
    int carries = carries_of(node);
    return node->op == &op_scan && input >= carries && input < carries + loop_of(node)->sliced;
}

static bool add_entries(const builder *b, unit *control) {
    const ir_node *node = control->node;
    for (int i = ir_has_token(node); i < node->input_count; i++) {
        unit *joint = add_unit(b, UNIT_JOINT, NULL);
        factoring f = own_factors(node->inputs[i], is_sliced(node, i));
        if (!adopt(b, control, &control->inputs, add_input(b, joint, node->inputs[i], f)))
            return false;
        control->from_arguments |= joint->from_arguments;
    }
    return true;
}

/* The joint of an input, which for a carry also has its result and its output. */
static unit *entry_joint(const unit *control, int input) {
    return port_at(&control->inputs, input - ir_has_token(control->node))->unit;
}

static bool add_body(const builder *outer, unit *control, int index) {
    const ir_node *node = control->node;
    const ir_region *r = ir_region_of(node, index);
    builder b = *outer;
    b.steps = &control->regions[index].steps;
    if (node->op == &op_scan) b.repeats *= (double)loop_of(node)->length;
    list params = {0};
    for (int i = ir_has_token(node); i < r->params.count; i++) {
        ir_value *param = ir_param(r, i);
        if (!adopt(&b, control, &params,
                   add_output(&b, entry_joint(control, i), param, own_factors(param, 0))))
            return false;
    }
    return add_relays(&b, &params) && add_nodes(&b, r);
}

static bool add_exit(const builder *b, unit *control, int index) {
    const ir_node *node = control->node;
    bool carried = index < carries_of(node);
    unit *joint = carried ? entry_joint(control, index) : add_unit(b, UNIT_JOINT, NULL);
    for (int i = 0; i < node->regions.count; i++) {
        ir_value *result = ir_result(ir_region_of(node, i), index);
        port *p = add_input(b, joint, result, own_factors(result, 0));
        if (!adopt(b, control, &control->regions[i].results, p)) return false;
        p->repeats = p->source->repeats;
    }
    ir_value *output = node->outputs[index];
    factoring f = own_factors(output, is_loop(node) && !carried);
    return adopt(b, control, &control->outputs, add_output(b, joint, output, f));
}

static bool add_control(const builder *b, ir_node *node) {
    unit *u = add_unit(b, UNIT_CONTROL, node);
    if (!u) return false;
    for (int i = 0; i < SEAT_AXES; i++) u->choice[i] = REPLICATED;
    u->regions = ARENA_NEW(b->g->arena, struct region_units, node->regions.count);
    if (!u->regions || !add_entries(b, u)) return false;
    for (int i = 0; i < node->regions.count; i++)
        if (!add_body(b, u, i)) return false;
    for (int i = ir_has_token(node); i < node->output_count; i++)
        if (!add_exit(b, u, i)) return false;
    return add_relays(b, &u->outputs);
}

/* ---- Main ---- */

/* A variable's unit has its output from the start, for the parameter. Its read stands for that. */
static bool add_access(const builder *b, ir_node *node) {
    port *stored = b->source[node->inputs[1]->id];
    if (node->op == &op_assign) return add_input(b, stored->unit, node->inputs[2], stored->factors);
    stored->value = node->outputs[1];
    b->source[stored->value->id] = stored;
    return true;
}

static bool add_nodes(const builder *b, const ir_region *r) {
    IR_EACH_NODE (node, r) {
        if (node->op->flags & OP_COLLECTIVE)
            return fail(ir_error(r->module), CT_ERROR_UNSUPPORTED,
                        "parallel: the program is written for one process, so it cannot hold "
                        "collective operators; mark layouts with ct_shard, or use ct_jit");
        bool accesses = node->op == &op_read || node->op == &op_assign;
        if (!(accesses ? add_access : is_control(node) ? add_control : add_operator)(b, node))
            return false;
    }
    return true;
}

static bool add_params(const builder *b, const captures *variables) {
    unit_graph *g = b->g;
    for (int i = 1; i < g->module->main->params.count; i++) {
        ir_value *param = ir_param(g->module->main, i);
        bool is_variable = param->type.kind == TYPE_VARIABLE;
        unit *u = add_unit(b, is_variable ? UNIT_VARIABLE : UNIT_ARGUMENT, NULL);
        if (!add_output(b, u, param, own_factors(param, 0))) return false;
        u->from_arguments = !is_variable;
        if (is_variable)
            u->variable = ((capture *)variables->in_order.items[g->variables.count])->variable;
        if (!list_push(g->arena, is_variable ? &g->variables : &g->arguments, u)) return false;
    }
    return true;
}

static bool add_results(const builder *b) {
    unit_graph *g = b->g;
    for (int i = 1; i < g->module->main->results.count; i++) {
        ir_value *result = ir_result(g->module->main, i);
        unit *u = add_unit(b, UNIT_RESULT, NULL);
        if (!add_input(b, u, result, own_factors(result, MAX_RANK)) ||
            !list_push(g->arena, &g->results, u))
            return false;
    }
    return true;
}

static bool mark_forward(unit_graph *g) {
    list stack = {0};
    if (g->results.count && !list_push(g->arena, &stack, unit_at(&g->results, 0))) return false;
    while (stack.count) {
        unit *u = stack.items[--stack.count];
        if (u->forward) continue;
        u->forward = true;
        for (int i = 0; u->kind != UNIT_VARIABLE && i < u->inputs.count; i++) {
            const port *source = port_at(&u->inputs, i)->source;
            /* A loop is forward if any of its results is, but not all its joints are. */
            source->step->forward |= source->step != source->unit;
            if (!list_push(g->arena, &stack, source->unit)) return false;
        }
    }
    return true;
}

bool build_units(unit_graph *g, const captures *variables) {
    builder b = {g, ir_count_uses(g->module, g->arena),
                 ARENA_NEW(g->arena, port *, g->module->value_count), &g->steps, 1};
    g->giver = ARENA_NEW(g->arena, port *, g->module->value_count);
    if (!b.uses || !b.source || !g->giver || !add_params(&b, variables) ||
        !add_nodes(&b, g->module->main) || !add_results(&b))
        return false;
    for (int i = 0; i < g->variables.count; i++) unit_at(&g->variables, i)->from_arguments = false;
    return mark_forward(g);
}
