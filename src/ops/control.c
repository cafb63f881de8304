#include "ops/control.h"

#include "ir/validate.h"

#include <inttypes.h>

/* Inputs `from` to `to` - 1 are sliced, and results from `stacked` on are stacked. */
static bool verify_region(const ir_node *node, const ir_region *r, int from, int to, int stacked) {
    if (r->params.count != node->input_count || r->results.count != node->output_count)
        return ir_malformed(node, "it must have its region's parameters and results");
    for (int i = 0; i < node->input_count + node->output_count; i++) {
        bool is_input = i < node->input_count;
        int at = is_input ? i : i - node->input_count;
        ir_type type = is_input ? node->inputs[at]->type : node->outputs[at]->type;
        if (is_input ? at >= from && at < to : at >= stacked) {
            if (type.kind != TYPE_TENSOR || !type.shape.rank ||
                type.shape.dims[0] != loop_of(node)->length)
                return ir_malformed(node,
                                    "what it slices or stacks must have its length as first axis");
            type = type_unstacked(&type);
        }
        if (!ir_expect_type(node, is_input ? "parameter" : "result", at,
                            is_input ? ir_param(r, at) : ir_result(r, at), &type))
            return false;
    }
    return true;
}

static bool verify_plain(const ir_node *node, const ir_region *r) {
    return verify_region(node, r, 0, 0, node->output_count);
}

static const attr_schema call_schema = {sizeof(call_attrs),
                                        {ATTR_FIELD(call_attrs, callee, ATTR_FUNCTION)}};

static bool verify_call(const ir_node *node) {
    return ir_callee(node) ? verify_plain(node, ir_callee(node)->body)
                           : ir_malformed(node, "it has no callee");
}

const op_def op_call = {
    .name = "call", .flags = OP_CALL | OP_FALLIBLE, .attrs = &call_schema, .verify = verify_call};

static const ir_type *selector_type(const ir_node *node) {
    if (node->input_count <= selector_of(node)) return NULL;
    const ir_type *type = &node->inputs[selector_of(node)]->type;
    return type->kind == TYPE_TENSOR && type_count(type) == 1 && !type_is_float(type) ? type : NULL;
}

static bool verify_switch(const ir_node *node) {
    if (!selector_type(node)) return ir_malformed(node, "its index must be one integer or bool");
    for (int i = 0; i < node->regions.count; i++)
        if (!verify_plain(node, ir_region_of(node, i))) return false;
    return true;
}

const op_def op_switch = {
    .name = "switch", .has_regions = true, .flags = OP_FALLIBLE, .verify = verify_switch};

static bool verify_loop(const ir_node *node) {
    const loop_attrs *a = loop_of(node);
    if (node->regions.count != 1 || a->carries < ir_has_token(node) || a->sliced < 0 ||
        a->length < 0 || a->carries > node->output_count ||
        a->sliced > node->input_count - a->carries)
        return ir_malformed(node, "its counts do not fit its inputs and outputs");
    int carries = (int)a->carries;
    for (int i = 0; i < carries; i++)
        if (!ir_expect_type(node, "output", i, node->outputs[i], &node->inputs[i]->type))
            return false;
    if (node->op == &op_while && (carries != node->output_count || carries <= selector_of(node) ||
                                  !selector_type(node) || selector_type(node)->dtype != CT_BOOL))
        return ir_malformed(node, "it must carry one bool first, and give only its carries");
    return verify_region(node, ir_region_of(node, 0), carries, carries + (int)a->sliced, carries);
}

static const attr_schema scan_schema = {
    sizeof(loop_attrs),
    {ATTR_FIELD(loop_attrs, carries, ATTR_INT), ATTR_FIELD(loop_attrs, sliced, ATTR_INT),
     ATTR_FIELD(loop_attrs, length, ATTR_INT), ATTR_FIELD(loop_attrs, reverse, ATTR_BOOL),
     ATTR_FIELD(loop_attrs, mapped, ATTR_FLAG)}};

const op_def op_scan = {
    .name = "scan",
    .has_regions = true,
    .flags = OP_FALLIBLE,
    .attrs = &scan_schema,
    .verify = verify_loop,
};

static const attr_schema while_schema = {
    sizeof(loop_attrs),
    {ATTR_FIELD(loop_attrs, carries, ATTR_INT), ATTR_FIELD(loop_attrs, recompute, ATTR_BOOL)}};

const op_def op_while = {
    .name = "while",
    .has_regions = true,
    .flags = OP_FALLIBLE,
    .attrs = &while_schema,
    .verify = verify_loop,
};

static bool verify_recompute(const ir_node *node) {
    return verify_plain(node, ir_region_of(node, 0));
}

const op_def op_recompute = {.name = "recompute", .has_regions = true, .verify = verify_recompute};

/* With no `infer`, it is never folded, matched or hoisted. */
static bool verify_barrier(const ir_node *node) {
    if (node->input_count != 1 || node->output_count != 1 || ir_has_token(node))
        return ir_malformed(node, "it must take and give one value");
    return ir_expect_type(node, "output", 0, node->outputs[0], &node->inputs[0]->type);
}

const op_def op_barrier = {
    .name = "barrier",
    .flags = OP_ALIAS,
    .verify = verify_barrier,
    .split = split_everywhere,
};

bool check_branch(error *e, int64_t index, size_t count) {
    return (index >= 0 && (uint64_t)index < count) ||
           fail(e, CT_ERROR_INDEX, "switch: index %" PRId64 " is out of range for %zu choices",
                index, count);
}

bool check_iterations(error *e, int64_t count, int64_t limit) {
    return count <= limit ||
           fail(e, CT_ERROR_LIMIT,
                "while: over %" PRId64
                " steps in one call; if the loop does end, raise the context's max_iterations",
                limit);
}

ir_node *emit_loop(ir_builder b, const op_def *op, loop_attrs attrs, ir_value *token) {
    attrs.carries = attrs.sliced = 0;
    ir_node *loop = ir_add_node(b, op, &attrs, 0, 0);
    bool ok =
        loop && ir_add_region(loop, ir_region_new(b.region->module)) && add_carry(loop, token) == 0;
    return ok ? loop : NULL;
}

int add_carry(ir_node *loop, ir_value *initial) {
    ir_region *body = ir_region_of(loop, 0);
    int at = carries_of(loop);
    if (!ir_insert_input(loop, at, initial) || !ir_insert_output(loop, at, &initial->type) ||
        !ir_insert_result(body, at, ir_insert_param(body, at, &initial->type)))
        return -1;
    loop_of(loop)->carries++;
    return at;
}

ir_value *add_sliced(ir_node *scan, ir_value *stacked) {
    int at = carries_of(scan) + (int)loop_of(scan)->sliced;
    if (!ir_insert_input(scan, at, stacked)) return NULL;
    loop_of(scan)->sliced++;
    ir_type part = type_unstacked(&stacked->type);
    return ir_insert_param(ir_region_of(scan, 0), at, &part);
}

ir_value *add_stacked(ir_node *scan, ir_value *value) {
    if (!value) return NULL;
    error *e = ir_error(scan->parent->module);
    if (value->type.shape.rank == MAX_RANK) {
        fail(e, CT_ERROR_LIMIT, "scan: a stack of %s would have over %d axes",
             type_name(&value->type).text, MAX_RANK);
        return NULL;
    }
    ir_type whole = type_stacked(&value->type, loop_of(scan)->length);
    bool ok = type_check(&whole, "scan", e) && ir_add_result(ir_region_of(scan, 0), value);
    return ok ? ir_add_output(scan, &whole) : NULL;
}

ir_value *stack_of(ir_node *scan, ir_value *value) {
    const ir_region *body = ir_region_of(scan, 0);
    for (int i = carries_of(scan); i < carries_of(scan) + loop_of(scan)->sliced; i++)
        if (ir_param(body, i) == value) return scan->inputs[i];
    for (int i = carries_of(scan); i < body->results.count; i++)
        if (ir_result(body, i) == value) return scan->outputs[i];
    return add_stacked(scan, value);
}

void remove_operand(ir_node *node, int at) {
    ir_remove_input(node, at);
    for (int i = 0; i < node->regions.count; i++) list_remove(&ir_region_of(node, i)->params, at);
    if (!is_loop(node)) return;
    loop_attrs *a = loop_of(node);
    if (at < a->carries) {
        a->carries--;
        list_remove(&ir_region_of(node, 0)->results, at);
        ir_remove_output(node, at);
    } else if (at < a->carries + a->sliced) {
        a->sliced--;
    }
}

static const attr_schema host_schema = {sizeof(host_attrs),
                                        {ATTR_FIELD(host_attrs, routine, ATTR_OBJECT)}};

static bool verify_host(const ir_node *node) {
    return ((const host_attrs *)node->attrs)->routine || ir_malformed(node, "it has no routine");
}

const op_def op_host = {
    .name = "host", .flags = OP_FALLIBLE, .attrs = &host_schema, .verify = verify_host};

const op_def op_spent_host = {
    .name = "spent_host", .flags = OP_FALLIBLE, .attrs = &host_schema, .verify = verify_host};

static const attr_schema custom_schema = {sizeof(custom_attrs),
                                          {ATTR_FIELD(custom_attrs, rule, ATTR_OBJECT)}};

static bool verify_custom(const ir_node *node) {
    if (!((const custom_attrs *)node->attrs)->rule) return ir_malformed(node, "it has no rule");
    return verify_plain(node, ir_region_of(node, 0));
}

const op_def op_custom = {
    .name = "custom", .has_regions = true, .attrs = &custom_schema, .verify = verify_custom};

op_family control_ops = {&op_call,    &op_switch, &op_scan,       &op_while,  &op_recompute,
                         &op_barrier, &op_host,   &op_spent_host, &op_custom, NULL};
