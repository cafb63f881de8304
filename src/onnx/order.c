/* The standard wants a graph's nodes in order, but some tools break that and ONNX Runtime lets
 * them. A graph that is in order stays as it is. */
#include "onnx/link.h"

typedef enum progress { UNSEEN, OPEN, PLACED } progress;

typedef struct visit {
    onnx_node *node;
    size_t next_input;
} visit;

typedef struct sorter {
    onnx_graph *graph;
    onnx_node **order;
    size_t placed, first_index;
    uint8_t *progress; /* By a node's index, from the graph's first. */
    visit *stack;
} sorter;

static bool place(const onnx_model *m, sorter *s, onnx_node *root) {
    size_t depth = 0;
    s->stack[depth++] = (visit){root, 0};
    while (depth) {
        visit *top = &s->stack[depth - 1];
        uint8_t *own = &s->progress[top->node->index - s->first_index];
        *own = OPEN;
        if (top->next_input == read_count(top->node)) {
            *own = PLACED;
            s->order[s->placed++] = top->node;
            depth--;
            continue;
        }
        const onnx_value *v = top->node->inputs[top->next_input++];
        if (!v || v->graph != s->graph || !v->producer) continue;
        progress seen = s->progress[v->producer->index - s->first_index];
        if (seen == OPEN) return malformed(m, "the value \"%s\" depends on itself", v->name);
        if (seen == UNSEEN) s->stack[depth++] = (visit){v->producer, 0};
    }
    return true;
}

static void set_last_readers(const onnx_graph *g) {
    for (size_t i = 0; i < g->node_count; i++) {
        const onnx_node *node = g->nodes[i];
        for (size_t k = 0; k < read_count(node); k++)
            if (node->inputs[k] && node->inputs[k]->graph == g) node->inputs[k]->last_reader = node;
        for (size_t k = 0; k < node->output_count; k++)
            if (node->outputs[k]) node->outputs[k]->last_reader = node;
    }
    for (size_t i = 0; i < g->output_count; i++)
        if (g->outputs[i]->graph == g) g->outputs[i]->last_reader = NULL;
}

bool onnx_order_nodes(onnx_model *m, onnx_graph *g) {
    if (!g->node_count) return true;
    sorter s = {g, onnx_alloc(m, g->node_count, sizeof(onnx_node *)),
                .first_index = g->nodes[0]->index};
    s.progress = ct_alloc(m->ct, g->nodes[g->node_count - 1]->index - s.first_index + 1, 1);
    s.stack = ct_alloc(m->ct, g->node_count, sizeof *s.stack);
    bool ok = s.order && s.progress && s.stack;
    for (size_t i = 0; ok && i < g->node_count; i++)
        ok = s.progress[g->nodes[i]->index - s.first_index] == PLACED || place(m, &s, g->nodes[i]);
    ct_free(m->ct, s.progress);
    ct_free(m->ct, s.stack);
    if (!ok) return false;
    g->nodes = s.order;
    set_last_readers(g);
    return true;
}
