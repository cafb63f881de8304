#include "exec/graph.h"

#include "exec/procedure.h"
#include "exec/transfer.h"
#include "ops/blocks.h"
#include "ops/collective.h"
#include "ops/indexing.h"

typedef struct builder {
    task_graph *g;
    map buffers; /* By value. */
} builder;

static buffer *buffer_of(const builder *b, const ir_value *value) {
    return map_get(&b->buffers, value);
}

static buffer buffer_for(const ir_value *value) {
    return (buffer){.bytes = storage_bytes(&value->type), .is_box = value->type.kind == TYPE_BOX};
}

buffer *graph_add_buffer(task_graph *g, buffer initial) {
    initial.id = g->buffers.count;
    buffer *b = arena_copy(g->arena, &initial, 1, sizeof initial);
    return b && list_push(g->arena, &g->buffers, b) ? b : NULL;
}

bool graph_add_task(task_graph *g, task *t) {
    t->is_repeat = ARENA_NEW(g->arena, bool, t->input_count);
    if (!t->is_repeat) return false;
    for (int i = 0; i < t->input_count; i++) {
        buffer *b = t->operands[i];
        t->is_repeat[i] = b->readers.count && b->readers.items[b->readers.count - 1] == t;
        if (t->is_repeat[i]) continue;
        if (!list_push(g->arena, &b->readers, t)) return false;
        t->inputs_pending += b->has_writer;
    }
    for (int i = 0; i < t->output_count; i++) task_output(t, i)->has_writer = true;
    g->fallible_count += t->fallible;
    return list_push(g->arena, &g->tasks, t);
}

task *graph_new_task(task_graph *g, int inputs, int outputs) {
    task *t = ARENA_NEW(g->arena, task, 1);
    buffer **operands = ARENA_NEW(g->arena, buffer *, inputs + outputs);
    if (!t || !operands) return NULL;
    *t = (task){.operands = operands, .input_count = inputs, .output_count = outputs};
    return t;
}

typedef struct copy_params {
    device *device;
    size_t bytes;
} copy_params;

static void run_copy(const void *params, const launch *l) {
    const copy_params *p = params;
    p->device->copy(p->device, l->buffers[1], l->buffers[0], p->bytes);
}

size_t copied_bytes(const kernel *copy) { return ((const copy_params *)copy->params)->bytes; }

bool graph_add_copy(task_graph *g, buffer *from, buffer *to) {
    if (!from->bytes) return true;
    task *t = graph_new_task(g, 1, 1);
    copy_params *params = ARENA_NEW(g->kernel_arena, copy_params, 1);
    if (!t || !params) return false;
    *params = (copy_params){g->device, from->bytes};
    t->kernel =
        from->is_box ? box_copy_kernel : (kernel){"copy", run_copy, params, .flags = KERNEL_QUEUED};
    t->operands[0] = from;
    t->operands[1] = to;
    return graph_add_task(g, t);
}

void graph_reset_readers(task_graph *g) {
    for (int i = 0; i < g->buffers.count; i++) {
        buffer *b = g->buffers.items[i];
        b->readers_left = b->readers.count;
    }
}

bool updates_rows(const task *t, int input) {
    row_access access = t->node ? row_access_of(t->node, input) : (row_access){0};
    return access.by_rows && access.output >= 0 &&
           task_output(t, access.output)->destination == t->operands[input];
}

bool is_past_failing(const task *t, int fallible_left) {
    return fallible_left == (t->fallible && index_bound(t->node));
}

/* A temporary with the value's contents that can be put wherever the caller wants them. That is the
 * value's own buffer unless something else has a claim on it. */
static buffer *claim(builder *b, const ir_value *value) {
    buffer *own = buffer_of(b, value);
    if (own->kind == BUFFER_TEMPORARY && !own->destination) return own;
    buffer *copy = graph_add_buffer(b->g, buffer_for(value));
    return copy && graph_add_copy(b->g, own, copy) ? copy : NULL;
}

static bool add_access(builder *b, const ir_node *node) {
    buffer *place = buffer_of(b, node->inputs[1]);
    if (!place || place->assigned)
        return fail(&b->g->arena->env->error, CT_ERROR_INTERNAL,
                    "%s: its variable has not been promoted", node->op->name);
    if (!map_put(&b->buffers, node->outputs[0], buffer_of(b, node->inputs[0]))) return false;
    if (node->op == &op_read) return map_put(&b->buffers, node->outputs[1], place);
    buffer *contents = claim(b, node->inputs[2]);
    if (!contents) return false;
    contents->destination = place;
    place->assigned = true;
    return true;
}

static void run_host(const void *params, const launch *l) {
    const ir_node *node = params;
    host_routine *routine = ((const host_attrs *)node->attrs)->routine;
    void *const *in = l->buffers + ir_has_token(node);
    routine->run(routine, in, in + node->input_count);
}

static bool lower_row_update(task_graph *g, const ir_node *node, kernel *out) {
    const procedure *p = procedure_for(g->builder, g->device->worker, ir_region_of(node, 0));
    if (!p) return false;
    kernel formula = procedure_kernel(p);
    return g->device->lower_row_update(g->device, node, &formula, g->kernel_arena, out);
}

static bool lower(task_graph *g, const ir_node *node, task *t) {
    if (node->op == &op_row_update) return lower_row_update(g, node, &t->kernel);
    if (has_procedures(node) || ir_callee(node)) {
        t->control = (node->op == &op_blocks ? blocks_lower : control_lower)(
            g->builder, g->device, node, g->kernel_arena, &t->kernel);
        return t->control;
    }
    if (node->op == &op_host) {
        t->kernel = (kernel){.name = node->op->name, .run = run_host, .params = node};
        return true;
    }
    if (node->op->flags & OP_COLLECTIVE)
        return transfer_kernel(g->device, node, g->kernel_arena, &t->kernel);
    if (node->op == &op_spent_host)
        return fail(&g->arena->env->error, CT_ERROR_UNSUPPORTED,
                    "recompute: the backward pass needs the result of the host call %s, which "
                    "must not run twice; make it pure, or call it outside the marked function",
                    ((const host_attrs *)node->attrs)->routine->name);
    return box_kernel(node, &t->kernel) ||
           g->device->lower(g->device, node, g->kernel_arena, &t->kernel);
}

/* Indices that have passed a check will pass it again. So the gradient of an embedding, which comes
 * last, does not hold up the updates of all the other parameters. */
static bool can_fail(const builder *b, const ir_node *node) {
    int64_t bound = index_bound(node);
    if (!bound) return node->op->flags & OP_FALLIBLE;
    buffer *indices = buffer_of(b, node->inputs[1]);
    if (indices->checked_bound && indices->checked_bound <= bound) return false;
    indices->checked_bound = bound;
    return true;
}

static bool reads_barrier(const ir_node *node) {
    for (int i = 0; i < node->input_count; i++)
        for (const ir_node *n = node->inputs[i]->node; n && n->op->flags & OP_ALIAS;
             n = n->inputs[0]->node)
            if (n->op == &op_barrier) return true;
    return false;
}

/* Whether other ranks may wait for it. If so, it runs in its place in the program, which is the
 * only order that they share, and whether or not it has anything to write. */
static bool is_awaited(const task_graph *g, const ir_node *node) {
    return node->op->flags & OP_COLLECTIVE ||
           (g->has_collectives && (is_control(node) || ir_callee(node)));
}

/* A token is a buffer of no bytes, so it orders tasks as any other does. */
static bool add_kernel(builder *b, const ir_node *node) {
    task *t = graph_new_task(b->g, node->input_count, node->output_count);
    if (!t) return false;
    for (int i = 0; i < node->input_count; i++) t->operands[i] = buffer_of(b, node->inputs[i]);
    bool writes = false;
    for (int i = 0; i < node->output_count; i++) {
        buffer *out = t->operands[node->input_count + i] =
            graph_add_buffer(b->g, buffer_for(node->outputs[i]));
        if (!out || !map_put(&b->buffers, node->outputs[i], out)) return false;
        out->checked_bound = result_bound(node);
        writes |= out->bytes > 0;
    }
    t->node = node;
    t->fallible = can_fail(b, node);
    t->keeps_place = reads_barrier(node) || is_awaited(b->g, node);
    if (!writes && !t->fallible && !is_awaited(b->g, node)) return true;
    return lower(b->g, node, t) && graph_add_task(b->g, t);
}

/* As two tasks, so that the buffer between them can take the place of the input. */
static bool add_exchange(builder *b, const ir_node *node) {
    if (!add_kernel(b, node)) return false;
    if (needs_no_finish(node)) return true;
    const task *first = b->g->tasks.items[b->g->tasks.count - 1];
    ir_type between = exchange_buffer_type(node->attrs, &node->inputs[0]->type);
    task_output(first, 0)->bytes = type_bytes(&between);

    task *t = graph_new_task(b->g, 1, 1);
    buffer *result = graph_add_buffer(b->g, buffer_for(node->outputs[0]));
    if (!t || !map_put(&b->buffers, node->outputs[0], result)) return false;
    t->operands[0] = task_output(first, 0);
    t->operands[1] = result;
    t->node = node;
    t->kernel = second_half(first->kernel);
    t->keeps_place = true;
    return graph_add_task(b->g, t);
}

/* Each output is the buffer of the input at its position. */
static bool add_alias(builder *b, const ir_node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (!map_put(&b->buffers, node->outputs[i], buffer_of(b, node->inputs[i]))) return false;
    return true;
}

static bool add_node(builder *b, const ir_node *node) {
    if (node->op == &op_read || node->op == &op_assign) return add_access(b, node);
    if (node->op->flags & OP_ALIAS || (node->op == &op_finish_exchange && needs_no_finish(node)))
        return add_alias(b, node);
    if (node->op == &op_exchange) return add_exchange(b, node);
    if (node->op != &op_constant) return add_kernel(b, node);
    const literal *l = &((const constant_attrs *)node->attrs)->value;
    return map_put(&b->buffers, node->outputs[0],
                   graph_add_buffer(
                       b->g, (buffer){BUFFER_CONSTANT, type_bytes(&l->type), .constant = l->data}));
}

static bool make_external(buffer *b, int position) {
    if (!b) return false;
    b->kind = BUFFER_EXTERNAL;
    b->external = position;
    return true;
}

/* A total is updated as a variable is: in place, if its kernel allows that. */
static bool add_result(builder *b, const ir_region *r, int index) {
    if (ir_result(r, index)->type.kind == TYPE_TOKEN) return true;
    buffer *contents = claim(b, ir_result(r, index));
    bool is_total = r->owner && r->owner->op == &op_blocks && index < blocks_of(r->owner)->totals;
    if (!contents || !is_total) return make_external(contents, r->params.count + index);
    contents->destination = buffer_of(b, ir_param(r, index));
    return true;
}

bool graph_build(task_graph *g, const ir_region *r) {
    builder b = {g, {.arena = g->arena}};
    for (int i = 0; i < r->params.count; i++) {
        buffer *param = graph_add_buffer(g, buffer_for(ir_param(r, i)));
        if (!make_external(param, i) || !map_put(&b.buffers, ir_param(r, i), param)) return false;
    }
    IR_EACH_NODE (node, r)
        if (!add_node(&b, node)) return false;
    for (int i = 0; i < r->results.count; i++)
        if (!add_result(&b, r, i)) return false;
    return true;
}
