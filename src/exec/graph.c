#include "exec/graph.h"

#include "core/builtin.h"

typedef struct builder {
    task_graph *g;
    arena *kernel_arena;
    buffer **buffers; /* By value id. */
} builder;

static buffer *add_buffer(task_graph *g, buffer initial) {
    buffer *b = arena_copy(g->arena, &initial, 1, sizeof initial);
    return b && list_push(g->arena, &g->buffers, b) ? b : NULL;
}

/* Takes a task whose kernel and operands are filled in. */
static bool add_task(task_graph *g, task *t) {
    for (int i = 0; i < t->input_count; i++) {
        buffer *b = t->operands[i];
        if (!is_first_use(t, i)) continue;
        if (!list_push(g->arena, &b->readers, t)) return false;
        t->inputs_pending += b->has_writer;
    }
    for (int i = 0; i < t->output_count; i++) task_output(t, i)->has_writer = true;
    g->fallible_count += t->fallible;
    return list_push(g->arena, &g->tasks, t);
}

static task *new_task(task_graph *g, int inputs, int outputs) {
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

bool graph_add_copy(task_graph *g, buffer *from, buffer *to, arena *kernel_arena) {
    if (!from->bytes) return true;
    task *t = new_task(g, 1, 1);
    copy_params *params = ARENA_NEW(kernel_arena, copy_params, 1);
    if (!t || !params) return false;
    *params = (copy_params){g->device, from->bytes};
    t->kernel = (kernel){.name = "copy", .run = run_copy, .params = params};
    t->operands[0] = from;
    t->operands[1] = to;
    return add_task(g, t);
}

void graph_reset_readers(task_graph *g) {
    for (int i = 0; i < g->buffers.count; i++) {
        buffer *b = g->buffers.items[i];
        b->readers_left = b->readers.count;
    }
}

/* A temporary with the value's contents that can be put wherever the caller wants them. That is the
 * value's own buffer unless something else has a claim on it. */
static buffer *claim(builder *b, const ir_value *value) {
    buffer *own = b->buffers[value->id];
    if (own->kind == BUFFER_TEMPORARY && !own->destination) return own;
    buffer *copy = add_buffer(b->g, (buffer){.bytes = own->bytes});
    return copy && graph_add_copy(b->g, own, copy, b->kernel_arena) ? copy : NULL;
}

static bool add_access(builder *b, const ir_node *node) {
    buffer *variable = b->buffers[node->inputs[1]->id];
    if (variable->assigned)
        return fail(&b->g->arena->env->error, CT_ERROR_INTERNAL,
                    "%s: the variable has been assigned before; promote it first", node->op->name);
    if (node->op == &op_read) {
        b->buffers[node->outputs[1]->id] = variable;
        return true;
    }
    buffer *contents = claim(b, node->inputs[2]);
    if (!contents) return false;
    contents->destination = variable;
    variable->assigned = true;
    return true;
}

static bool add_kernel(builder *b, const ir_node *node) {
    task *t = new_task(b->g, node->input_count, node->output_count);
    if (!t) return false;
    for (int i = 0; i < node->input_count; i++) t->operands[i] = b->buffers[node->inputs[i]->id];
    bool writes = false;
    for (int i = 0; i < node->output_count; i++) {
        buffer *out = add_buffer(b->g, (buffer){.bytes = type_bytes(&node->outputs[i]->type)});
        if (!out) return false;
        b->buffers[node->outputs[i]->id] = t->operands[node->input_count + i] = out;
        writes |= out->bytes > 0;
    }
    t->fallible = node->op->flags & OP_FALLIBLE;
    if (!writes && !t->fallible) return true;
    return b->g->device->lower(b->g->device, node, b->kernel_arena, &t->kernel) &&
           add_task(b->g, t);
}

static bool add_node(builder *b, const ir_node *node) {
    if (node->op == &op_read || node->op == &op_assign) return add_access(b, node);
    const literal *l = literal_of(node->outputs[0]);
    buffer **out = &b->buffers[node->outputs[0]->id];
    if (l)
        *out =
            add_buffer(b->g, (buffer){BUFFER_CONSTANT, type_bytes(&l->type), .constant = l->data});
    else if (node->op->flags & OP_ALIAS)
        *out = b->buffers[node->inputs[0]->id];
    else
        return add_kernel(b, node);
    return *out;
}

bool graph_build(task_graph *g, const ir_region *r, arena *kernel_arena) {
    builder b = {g, kernel_arena, ARENA_NEW(g->arena, buffer *, r->module->value_count)};
    if (!b.buffers) return false;
    for (int i = 0; i < r->params.count; i++) {
        const ir_value *param = ir_param(r, i);
        b.buffers[param->id] =
            add_buffer(g, (buffer){BUFFER_EXTERNAL, type_bytes(&param->type), .external = i});
        if (!b.buffers[param->id]) return false;
    }
    IR_EACH_NODE (node, r)
        if (!add_node(&b, node)) return false;
    for (int i = 0; i < r->results.count; i++) {
        if (ir_result(r, i)->type.kind == TYPE_TOKEN) continue;
        buffer *result = claim(&b, ir_result(r, i));
        if (!result) return false;
        result->kind = BUFFER_EXTERNAL;
        result->external = r->params.count + i;
    }
    return true;
}
