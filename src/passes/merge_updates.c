/* Merges the updates of small parameters into one launch, at the place of the last. Their gradients
 * wait for it, which costs little memory. A large update stays alone, and so runs as soon as its
 * gradient is there.
 *
 * As in fuse_loops, a batch is open until something uses one of its results. Until then its members
 * can move down past any node, so no cycle appears. */
#include "ops/adam.h"
#include "passes/pass.h"

enum {
    LARGEST_MERGED_UPDATE = 4096, /* In elements. */
    /* Planning a task takes time that grows with the square of its operands. */
    LARGEST_BATCH = 128
};

typedef struct merger {
    pass_state *p;
    list open;   /* Batches, each a list of nodes. */
    map batches; /* By member, until it is merged. */
} merger;

static bool merge(const list *batch) {
    ir_node *last = batch->items[batch->count - 1];
    adam_attrs attrs = *(const adam_attrs *)last->attrs;
    attrs.updates = batch->count;
    ir_node *all = ir_add_node(ir_before(last), &op_fused_adam, &attrs,
                               batch->count * last->input_count, batch->count * ADAM_OUTPUTS);
    if (!all) return false;
    ir_value **input = all->inputs, **output = all->outputs;
    for (int i = 0; i < batch->count; i++) {
        ir_node *member = batch->items[i];
        for (int j = 0; j < member->input_count; j++) *input++ = member->inputs[j];
        for (int j = 0; j < ADAM_OUTPUTS; j++) {
            (*output)->type = member->outputs[j]->type;
            ir_replace(member->outputs[j], *output++);
        }
        ir_remove(member);
    }
    return true;
}

/* Does nothing to one that is NULL, or closed already. */
static bool close_batch(merger *m, const list *batch) {
    for (int i = 0; batch && i < m->open.count; i++) {
        if (m->open.items[i] != batch) continue;
        list_remove(&m->open, i);
        m->p->changed |= batch->count > 1;
        return batch->count == 1 || merge(batch);
    }
    return true;
}

static bool is_small_update(const ir_node *node) {
    return node->op == &op_fused_adam && node->output_count == ADAM_OUTPUTS &&
           type_count(&node->outputs[0]->type) <= LARGEST_MERGED_UPDATE;
}

static list *batch_for(merger *m, const ir_node *node) {
    for (int i = 0; i < m->open.count; i++) {
        list *batch = m->open.items[i];
        const ir_node *first = batch->items[0];
        if (first->outputs[0]->type.dtype == node->outputs[0]->type.dtype &&
            attrs_equal(node->op->attrs, first->attrs, node->attrs))
            return batch;
    }
    list *batch = ARENA_NEW(&m->p->scratch, list, 1);
    return list_push(&m->p->scratch, &m->open, batch) ? batch : NULL;
}

static bool visit(merger *m, ir_node *node) {
    for (int i = 0; m->open.count && i < node->input_count; i++)
        if (!close_batch(m, map_get(&m->batches, node->inputs[i]->node))) return false;
    if (!is_small_update(node)) return true;
    list *batch = batch_for(m, node);
    return map_put(&m->batches, node, batch) && list_push(&m->p->scratch, batch, node) &&
           (batch->count < LARGEST_BATCH || close_batch(m, batch));
}

static void run(pass_state *p) {
    merger m = {p, .batches = {.arena = &p->scratch}};
    list regions = procedures_of(p);
    for (int i = 0; i < regions.count; i++) {
        IR_EACH_NODE (node, (ir_region *)regions.items[i])
            if (!visit(&m, node)) return;
        while (m.open.count)
            if (!close_batch(&m, m.open.items[0])) return;
    }
}

const pass pass_merge_updates = {.name = "merge_updates", .run = run};
