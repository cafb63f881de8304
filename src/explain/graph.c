/* A module as JSON. Its values have the numbers that they have in its text. */
#include "explain/report.h"
#include "ir/syntax.h"

typedef struct graph_writer {
    json *json;
    int *numbers; /* By value id. */
    int defined;
    text attrs;
} graph_writer;

static void write_definitions(graph_writer *w, const char *key, ir_value *const *values,
                              int count) {
    json_open(w->json, key, '[');
    for (int i = 0; i < count; i++) {
        w->numbers[values[i]->id] = w->defined;
        json_open(w->json, NULL, '{');
        json_add_number(w->json, "value", w->defined++);
        json_add_string(w->json, "type", type_name(&values[i]->type).text);
        json_close(w->json, '}');
    }
    json_close(w->json, ']');
}

static void write_uses(graph_writer *w, const char *key, ir_value *const *values, int count) {
    json_open(w->json, key, '[');
    for (int i = 0; i < count; i++) json_add_number(w->json, NULL, w->numbers[values[i]->id]);
    json_close(w->json, ']');
}

static void write_region(graph_writer *w, const ir_region *r);

static void write_node(graph_writer *w, const ir_node *node) {
    json *j = w->json;
    json_open(j, NULL, '{');
    json_add_number(j, "id", node->id);
    json_add_string(j, "op", node->op->name);
    w->attrs.length = 0;
    ir_print_attrs(&w->attrs, node);
    if (w->attrs.length) json_add_string(j, "attrs", w->attrs.chars);
    if (called_name(node)) json_add_string(j, "name", called_name(node));
    write_uses(w, "inputs", node->inputs, node->input_count);
    write_definitions(w, "outputs", node->outputs, node->output_count);
    if (node->regions.count) {
        json_open(j, "regions", '[');
        for (int i = 0; i < node->regions.count; i++) write_region(w, ir_region_of(node, i));
        json_close(j, ']');
    }
    json_close(j, '}');
}

static void write_region(graph_writer *w, const ir_region *r) {
    json_open(w->json, NULL, '{');
    if (!r->owner) json_add_string(w->json, "name", body_name(r));
    write_definitions(w, "params", (ir_value *const *)r->params.items, r->params.count);
    json_open(w->json, "nodes", '[');
    IR_EACH_NODE (node, r) write_node(w, node);
    json_close(w->json, ']');
    write_uses(w, "results", (ir_value *const *)r->results.items, r->results.count);
    json_close(w->json, '}');
}

void write_graph(json *j, const char *key, const ir_module *m) {
    arena *a = j->out->arena;
    graph_writer w = {j, ARENA_NEW(a, int, m->value_count), .attrs = {.arena = a}};
    json_open(j, key, '[');
    for (int i = 0; w.numbers && i < ir_body_count(m); i++) write_region(&w, ir_body(m, i));
    json_close(j, ']');
}
