/* Finds what a choice of outputs needs. */
#include "onnx/function.h"
#include "onnx/run.h"

#include <string.h>

/* Each note is compared with all the others, and nobody would read more. */
enum { MOST_NOTES = 256 };

bool onnx_add_note(onnx_model *m, onnx_notes *notes, ct_onnx_note note) {
    if (!note.op) return false;
    for (size_t i = 0; i < notes->count; i++) {
        ct_onnx_note *n = &notes->items[i];
        if (strcmp(n->op, note.op) == 0 && strcmp(n->reason, note.reason) == 0) return ++n->count;
    }
    if (notes->count == MOST_NOTES) return true;
    ct_onnx_note *items =
        onnx_arena_grow(m->ct, &m->blocks, notes->items, notes->count, sizeof note);
    if (!items) return false;
    notes->items = items;
    notes->items[notes->count++] = note;
    return true;
}

static bool note_value(onnx_function *f, const onnx_value *v) {
    return !v || !v->refusal ||
           onnx_add_note(
               f->model, &f->unsupported,
               (ct_onnx_note){v->producer ? "Constant" : "initializer", v->name, v->refusal, 1});
}

static bool note_refusals(onnx_function *f, const onnx_node *node) {
    const Onnx__Node *proto = node->proto;
    if (node->refusal) {
        const char *op = *proto->domain
                             ? onnx_text(f->model, "%.128s.%.128s", proto->domain, proto->op_type)
                             : proto->op_type;
        onnx_add_note(f->model, &f->unsupported, (ct_onnx_note){op, node->name, node->refusal, 1});
    }
    for (size_t i = 0; i < node->input_count; i++) note_value(f, node->inputs[i]);
    for (size_t i = 0; i < node->attribute_count; i++) {
        const onnx_graph *g = node->attributes[i].graph;
        for (size_t k = 0; g && k < g->node_count; k++) note_refusals(f, g->nodes[k]);
    }
    return !ct_failed(f->model->ct);
}

static void need(onnx_function *f, bool *needed, const onnx_value *v) {
    if (v) needed[v->index] = true;
    if (v && v->producer && !is_held(v)) f->stages[v->producer->index] = STAGE_COMPILED;
}

static bool choose_nodes(onnx_function *f, bool *needed) {
    const onnx_graph *g = f->model->graph;
    for (size_t i = 0; i < f->output_count; i++) {
        need(f, needed, f->outputs[i]);
        note_value(f, f->outputs[i]);
    }
    for (size_t i = g->node_count; i--;)
        for (size_t k = 0; f->stages[g->nodes[i]->index] && k < read_count(g->nodes[i]); k++)
            need(f, needed, g->nodes[i]->inputs[k]);
    for (size_t i = 0; i < g->node_count; i++)
        if (f->stages[g->nodes[i]->index]) note_refusals(f, g->nodes[i]);
    return !ct_failed(f->model->ct);
}

/* All of them if `needed` is NULL. */
static bool choose_inputs(onnx_function *f, const bool *needed) {
    const onnx_graph *g = f->model->graph;
    f->inputs = (onnx_inputs){.model = f->model,
                              .values = onnx_alloc(f->model, g->input_count, sizeof(onnx_value *))};
    if (!f->inputs.values) return false;
    for (size_t i = 0; i < g->input_count; i++)
        if (!needed || needed[g->inputs[i]->index])
            f->inputs.values[f->inputs.count++] = g->inputs[i];
    return onnx_describe_inputs(&f->inputs);
}

/* A value that is listed twice is one output. */
static bool choose_outputs(onnx_function *f, onnx_value **outputs, size_t count) {
    f->outputs = onnx_alloc(f->model, count, sizeof(onnx_value *));
    f->ports = onnx_alloc(f->model, count, sizeof *f->ports);
    for (size_t i = 0; f->ports && i < count; i++) {
        if (f->stays[outputs[i]->index]) continue;
        f->stays[outputs[i]->index] = true;
        f->outputs[f->output_count] = outputs[i];
        if (!onnx_describe(f->model, outputs[i], &f->ports[f->output_count++])) return false;
    }
    return f->ports;
}

onnx_function *onnx_function_new(onnx_model *m, onnx_value **outputs, size_t count) {
    onnx_function *f = ct_alloc(m->ct, 1, sizeof *f);
    if (!f) return NULL;
    m->references++;
    *f = (onnx_function){.model = m, .references = 1};
    f->stages = ct_alloc(m->ct, m->node_count, 1);
    f->stays = ct_alloc(m->ct, m->value_count, sizeof(bool));
    bool *needed = ct_alloc(m->ct, m->value_count, sizeof(bool));
    bool ok = f->stages && f->stays && needed &&
              (outputs ? choose_outputs(f, outputs, count)
                       : choose_outputs(f, m->graph->outputs, m->graph->output_count)) &&
              choose_nodes(f, needed) && choose_inputs(f, outputs ? needed : NULL);
    ct_free(m->ct, needed);
    if (ok) return f;
    onnx_function_release(f);
    return NULL;
}

void onnx_function_release(void *function) {
    onnx_function *f = function;
    if (--f->references) return;
    onnx_model *m = f->model;
    ct_drop(f->compiled);
    ct_free(m->ct, f->stages);
    ct_free(m->ct, f->stays);
    ct_free(m->ct, f);
    onnx_model_release(m);
}
