/* Branches, loops and calls as steps.
 *
 * A loop's carry starts in its input. Steps then write it to its output and to a spare buffer in
 * turn, so that none writes what it reads. Slices and stacked results are used where they lie. */
#include "ops/control.h"
#include "base/util.h"
#include "exec/procedure.h"

bool is_per_step(const ir_node *node, int operand) {
    if (node->op != &op_scan) return false;
    if (operand >= node->input_count) return operand - node->input_count >= carries_of(node);
    return operand >= carries_of(node) && operand < carries_of(node) + loop_of(node)->sliced;
}

/* Returns the bytes that the spare buffers take. */
static size_t describe_operands(const ir_node *node, const ir_region *r,
                                control_operand *operands) {
    size_t spare = 0;
    for (int i = 0; i < node->input_count + node->output_count; i++) {
        const ir_type *type = i < node->input_count ? &ir_param(r, i)->type
                                                    : &ir_result(r, i - node->input_count)->type;
        operands[i] = (control_operand){storage_bytes(type), spare, type->kind == TYPE_BOX};
        if (i < carries_of(node)) spare += align_up(operands[i].bytes, CACHE_LINE);
    }
    return spare;
}

const control *control_lower(struct plan_builder *b, device *d, const ir_node *node, arena *a,
                             kernel *out) {
    const ir_function *callee = ir_callee(node);
    int count = callee ? 1 : node->regions.count;
    control c = {node, d, ARENA_NEW(a, const procedure *, count),
                 .operands = ARENA_NEW(a, control_operand, node->input_count + node->output_count)};
    if (!c.procedures || !c.operands) return NULL;
    c.callee_offset =
        describe_operands(node, callee ? callee->body : ir_region_of(node, 0), c.operands);

    size_t largest = 0;
    for (int i = 0; i < count; i++) {
        c.procedures[i] = procedure_for(b, d, callee ? callee->body : ir_region_of(node, i));
        if (!c.procedures[i]) return NULL;
        c.recursive = !c.procedures[i]->workspace_bytes;
        largest = max_size(largest, c.procedures[i]->workspace_bytes);
    }
    *out = (kernel){.name = node->op->name, .scratch_bytes = c.callee_offset + largest};
    return arena_copy(a, &c, 1, sizeof c);
}

static void *carry_after(const control *c, const launch *l, int carry, int64_t rounds) {
    if (!rounds) return l->buffers[carry];
    return rounds % 2 ? l->buffers[c->node->input_count + carry]
                      : (char *)l->scratch + c->operands[carry].spare;
}

/* The input is only borrowed. The output is the last carry itself, or takes over from it. */
static void finish_loop(const control *c, const launch *l, int64_t rounds) {
    for (int i = 0; rounds % 2 == 0 && i < carries_of(c->node); i++) {
        void *from = carry_after(c, l, i, rounds);
        void *to = carry_after(c, l, i, 1);
        if (c->operands[i].is_box)
            *(box **)to = rounds ? *(box **)from : box_retain(*(box **)from);
        else if (c->operands[i].bytes)
            c->device->copy(c->device, to, from, c->operands[i].bytes);
    }
}

/* What chooses a branch, or whether a loop goes on. */
static int64_t read_selector(const control *c, const void *at) {
    ct_dtype dtype = c->node->inputs[selector_of(c->node)]->type.dtype;
    to_mirror(c->device, at, ct_dtype_size(dtype));
    return load_index(dtype, at, 0);
}

static const procedure *next_step(const control *c, const launch *l, int64_t round) {
    const ir_node *node = c->node;
    for (int i = 0; round > 1 && i < carries_of(node); i++)
        if (c->operands[i].is_box) box_release(l->heap, *(box **)carry_after(c, l, i, round - 1));
    bool more = node->op == &op_scan
                    ? round < loop_of(node)->length
                    : read_selector(c, carry_after(c, l, selector_of(node), round));
    if (!more) finish_loop(c, l, round);
    return more ? c->procedures[0] : NULL;
}

const procedure *control_next(const control *c, const launch *l, int64_t round) {
    const ir_node *node = c->node;
    if (is_loop(node)) return next_step(c, l, round);
    if (round) return NULL;
    if (node->op != &op_switch) return c->procedures[0];
    int64_t index = read_selector(c, l->buffers[selector_of(node)]);
    return check_branch(l->error, index, (size_t)node->regions.count) ? c->procedures[index] : NULL;
}

void control_bind(const control *c, const launch *l, int64_t round, void **addresses) {
    const ir_node *node = c->node;
    int64_t position =
        node->op == &op_scan && loop_of(node)->reverse ? loop_of(node)->length - 1 - round : round;
    for (int i = 0; i < node->input_count + node->output_count; i++) {
        addresses[i] = l->buffers[i];
        if (is_per_step(node, i))
            addresses[i] = (char *)addresses[i] + (size_t)position * c->operands[i].bytes;
    }
    for (int i = 0; i < carries_of(node); i++) {
        addresses[i] = carry_after(c, l, i, round);
        addresses[node->input_count + i] = carry_after(c, l, i, round + 1);
    }
}
