/* Resolves the names in a file's graphs, and inlines its local functions. */
#include "onnx/link.h"

#include <stdlib.h>
#include <string.h>

/* A few functions that call each other can stand for any number of nodes. */
enum { MAX_DEPTH = 48, MAX_ENTRIES = 1 << 23 };

typedef struct onnx_name {
    const char *text;
    onnx_value *value; /* NULL for a function's input that the call leaves out. */
} onnx_name;

/* One call of a local function. */
typedef struct frame {
    const Onnx__Function *function;
    const Onnx__Node *call;
    const struct scope *caller;
} frame;

/* The names of a graph, or of a function's body. */
typedef struct scope {
    const struct scope *outer;
    const frame *frame; /* NULL outside functions. */
    onnx_name *names;
    size_t count;
} scope;

typedef struct pointers {
    void **items;
    size_t count, capacity;
} pointers;

typedef struct linker {
    onnx_model *model;
    pointers nodes, values;
    size_t entries; /* Nodes, and their inputs, outputs and attributes. */
    int depth;
    onnx_graph *graph; /* The one being linked, and its nodes so far. */
    pointers graph_nodes;
} linker;

static bool push(onnx_model *m, pointers *list, void *item) {
    if (!item) return false;
    if (list->count == list->capacity) {
        void **items = onnx_alloc(m, 2 * list->count + 4, sizeof *items);
        if (!items) return false;
        if (list->count) memcpy(items, list->items, list->count * sizeof *items);
        *list = (pointers){items, list->count, 2 * list->count + 4};
    }
    list->items[list->count++] = item;
    return true;
}

static bool spend(linker *l, size_t entries) {
    l->entries += entries;
    return (l->entries <= MAX_ENTRIES && l->depth <= MAX_DEPTH) ||
           fail_on_file(l->model->ct, l->model->path, CT_ERROR_LIMIT,
                        l->depth > MAX_DEPTH
                            ? "its functions call themselves, or nest with subgraphs over %d deep"
                            : "it has over %d nodes, edges and attributes, with functions inlined",
                        l->depth > MAX_DEPTH ? MAX_DEPTH : MAX_ENTRIES);
}

/* Names. */

static int by_text(const void *a, const void *b) {
    return strcmp(((const onnx_name *)a)->text, ((const onnx_name *)b)->text);
}

static const onnx_name *search(const onnx_name *names, size_t count, const char *text) {
    return count ? bsearch(&(onnx_name){text, NULL}, names, count, sizeof *names, by_text) : NULL;
}

onnx_value *onnx_find(const onnx_model *m, const char *name) {
    const onnx_name *found = search(m->names, m->name_count, name);
    return found ? found->value : NULL;
}

static bool resolve(linker *l, const scope *s, const char *text, onnx_value **out) {
    const onnx_name *found = NULL;
    for (; *text && s && !found; s = s->outer) found = search(s->names, s->count, text);
    *out = found ? found->value : NULL;
    return found || !*text || malformed(l->model, "nothing defines the value \"%s\"", text);
}

static onnx_value *new_value(linker *l, const char *text) {
    onnx_value *v = onnx_alloc(l->model, 1, sizeof *v);
    if (v) *v = (onnx_value){.name = text, .index = l->values.count, .graph = l->graph};
    return push(l->model, &l->values, v) ? v : NULL;
}

static onnx_value *declare(linker *l, scope *s, const char *text) {
    s->names[s->count] = (onnx_name){text, new_value(l, text)};
    return s->names[s->count++].value;
}

/* Makes room for `extra` names, and the outputs of the nodes. */
static bool open_scope(linker *l, scope *s, Onnx__Node **nodes, size_t count, size_t extra) {
    for (size_t i = 0; i < count; i++) extra += nodes[i]->n_output;
    s->names = spend(l, extra) ? onnx_alloc(l->model, extra, sizeof *s->names) : NULL;
    return s->names;
}

static bool sort_names(linker *l, scope *s) {
    qsort(s->names, s->count, sizeof *s->names, by_text);
    for (size_t i = 1; i < s->count; i++)
        if (!by_text(&s->names[i - 1], &s->names[i]))
            return malformed(l->model, "the value \"%s\" is defined twice", s->names[i].text);
    return !ct_failed(l->model->ct);
}

/* Declares the nodes' outputs, but for those among the first `given` names, which are sorted. */
static bool declare_outputs(linker *l, scope *s, Onnx__Node **nodes, size_t count, size_t given) {
    for (size_t i = 0; i < count; i++)
        for (size_t k = 0; k < nodes[i]->n_output; k++) {
            const char *text = nodes[i]->output[k];
            if (*text && !search(s->names, given, text) && !declare(l, s, text)) return false;
        }
    return sort_names(l, s);
}

/* Nodes. */

static onnx_graph *link_graph(linker *l, Onnx__Graph *proto, const scope *outer, onnx_node *owner);
static bool link_nodes(linker *l, const scope *s, Onnx__Node **nodes, size_t count);

static const Onnx__Attribute *named(Onnx__Attribute **all, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(all[i]->name, name) == 0) return all[i];
    return NULL;
}

/* Follows references to callers' attributes, and moves `*s` to where the attribute was written.
 * NULL if no caller gives it, and it has no default. */
static const Onnx__Attribute *follow(const Onnx__Attribute *a, const scope **s) {
    if (!a || !*a->ref_attr_name) return a;
    const frame *f = (*s)->frame;
    if (!f) return NULL;
    const scope *there = f->caller;
    const Onnx__Attribute *given =
        follow(named(f->call->attribute, f->call->n_attribute, a->ref_attr_name), &there);
    if (given) *s = there;
    return given ? given
                 : named(f->function->attribute_proto, f->function->n_attribute_proto,
                         a->ref_attr_name);
}

static bool link_attributes(linker *l, const scope *s, onnx_node *node) {
    node->attributes = onnx_alloc(l->model, node->proto->n_attribute, sizeof *node->attributes);
    for (size_t i = 0; node->attributes && i < node->proto->n_attribute; i++) {
        const scope *home = s;
        const Onnx__Attribute *a = follow(node->proto->attribute[i], &home);
        if (!a) continue;
        onnx_graph *graph = a->g ? link_graph(l, a->g, home, node) : NULL;
        if (a->g && !graph) return false;
        node->attributes[node->attribute_count++] =
            (onnx_attribute){node->proto->attribute[i]->name, a, graph};
    }
    return node->attributes;
}

/* Counts the outer values among these, and lists them unless `out` is NULL. */
static size_t outer_values(const onnx_graph *g, onnx_value **values, size_t count, onnx_value **out,
                           size_t at) {
    for (size_t i = 0; i < count; i++)
        if (values[i] && values[i]->graph != g) {
            if (out) out[at] = values[i];
            at++;
        }
    return at;
}

static size_t list_captures(const onnx_node *node, onnx_value **out) {
    size_t count = 0;
    for (size_t i = 0; i < node->attribute_count; i++) {
        const onnx_graph *g = node->attributes[i].graph;
        if (!g) continue;
        for (size_t k = 0; k < g->node_count; k++)
            count = outer_values(g, g->nodes[k]->inputs, read_count(g->nodes[k]), out, count);
        count = outer_values(g, g->outputs, g->output_count, out, count);
    }
    return count;
}

static bool link_edges(linker *l, const scope *s, onnx_node *node) {
    node->capture_count = list_captures(node, NULL);
    node->inputs = onnx_alloc(l->model, read_count(node), sizeof(onnx_value *));
    node->outputs = onnx_alloc(l->model, node->output_count, sizeof(onnx_value *));
    if (!node->inputs || !node->outputs || !spend(l, node->capture_count)) return false;
    list_captures(node, node->inputs + node->input_count);
    for (size_t i = 0; i < node->input_count; i++)
        if (!resolve(l, s, node->proto->input[i], &node->inputs[i])) return false;
    for (size_t i = 0; i < node->output_count; i++) {
        if (!resolve(l, s, node->proto->output[i], &node->outputs[i])) return false;
        onnx_value *v = node->outputs[i];
        if (v && v->producer)
            return malformed(l->model, "the value \"%s\" is defined twice", v->name);
        if (v) v->producer = node;
    }
    return true;
}

static bool link_node(linker *l, const scope *s, Onnx__Node *proto) {
    onnx_node *node = onnx_alloc(l->model, 1, sizeof *node);
    if (!push(l->model, &l->nodes, node) || !push(l->model, &l->graph_nodes, node)) return false;
    *node = (onnx_node){
        .proto = proto,
        .name = *proto->name || !proto->n_output ? proto->name : proto->output[0],
        .index = l->nodes.count - 1,
        .input_count = proto->n_input,
        .output_count = proto->n_output,
    };
    return link_attributes(l, s, node) && link_edges(l, s, node) &&
           onnx_choose_op(l->model, node, s->frame ? s->frame->function : NULL);
}

/* Functions. */

/* The function's outputs are the caller's own values, so no node has to copy them. */
static bool bind_outputs(linker *l, scope *s) {
    const frame *f = s->frame;
    for (size_t i = 0; i < f->call->n_output; i++) {
        onnx_name *name = &s->names[s->count];
        if (!resolve(l, f->caller, f->call->output[i], &name->value)) return false;
        name->text = f->function->output[i];
        s->count += name->value != NULL;
    }
    return sort_names(l, s);
}

static bool bind_inputs(linker *l, scope *s) {
    const frame *f = s->frame;
    for (size_t i = 0; i < f->function->n_input; i++) {
        onnx_name *name = &s->names[s->count++];
        name->text = f->function->input[i];
        if (i < f->call->n_input && !resolve(l, f->caller, f->call->input[i], &name->value))
            return false;
    }
    return true;
}

static bool inline_call(linker *l, const frame *call) {
    const Onnx__Function *f = call->function;
    if (call->call->n_input > f->n_input || call->call->n_output > f->n_output)
        return malformed(l->model, "a call has more inputs or outputs than the function %s",
                         f->name);
    scope s = {.frame = call};
    l->depth++;
    if (!open_scope(l, &s, f->node, f->n_node, f->n_input + f->n_output) || !bind_outputs(l, &s))
        return false;
    size_t outputs = s.count;
    if (!bind_inputs(l, &s) || !declare_outputs(l, &s, f->node, f->n_node, outputs) ||
        !link_nodes(l, &s, f->node, f->n_node))
        return false;
    l->depth--;
    for (size_t i = 0; i < call->call->n_output; i++) {
        const onnx_name *output = search(s.names, s.count, f->output[i]);
        if (*call->call->output[i] && !output->value->producer)
            return malformed(l->model, "the function %s does not define its output \"%s\"", f->name,
                             f->output[i]);
    }
    return true;
}

static bool link_nodes(linker *l, const scope *s, Onnx__Node **nodes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const Onnx__Function *f = onnx_local_function(l->model, nodes[i]);
        if (!spend(l, 4 + nodes[i]->n_input + nodes[i]->n_attribute) ||
            !(f ? inline_call(l, &(frame){f, nodes[i], s}) : link_node(l, s, nodes[i])))
            return false;
    }
    return true;
}

/* Graphs. */

static bool declare_initializers(linker *l, scope *s) {
    const Onnx__Graph *proto = l->graph->proto;
    for (size_t i = 0; i < proto->n_initializer; i++) {
        onnx_value *v = declare(l, s, proto->initializer[i]->name);
        if (v) v->stored = proto->initializer[i];
    }
    for (size_t i = 0; i < proto->n_sparse_initializer; i++) {
        Onnx__SparseTensor *sparse = proto->sparse_initializer[i];
        onnx_value *v = declare(l, s, sparse->values ? sparse->values->name : "");
        if (v) v->sparse = sparse;
    }
    return sort_names(l, s);
}

static bool declare_inputs(linker *l, scope *s) {
    onnx_graph *g = l->graph;
    size_t initializers = s->count;
    g->inputs = onnx_alloc(l->model, g->proto->n_input, sizeof(onnx_value *));
    for (size_t i = 0; g->inputs && i < g->proto->n_input; i++) {
        const Onnx__ValueInfo *info = g->proto->input[i];
        const onnx_name *stored = search(s->names, initializers, info->name);
        onnx_value *v = stored ? stored->value : declare(l, s, info->name);
        if (!v) return false;
        v->declared = info->type;
        if (!stored) g->inputs[g->input_count++] = v;
    }
    return g->inputs;
}

static bool link_outputs(linker *l, const scope *s) {
    onnx_graph *g = l->graph;
    g->outputs = onnx_alloc(l->model, g->proto->n_output, sizeof(onnx_value *));
    for (size_t i = 0; g->outputs && i < g->proto->n_output; i++) {
        const Onnx__ValueInfo *info = g->proto->output[i];
        onnx_value *v;
        if (!resolve(l, s, info->name, &v)) return false;
        if (!v) return malformed(l->model, "output %zu of a graph has no value", i);
        if (!v->declared && v->graph == g) v->declared = info->type;
        g->outputs[g->output_count++] = v;
    }
    return g->outputs && spend(l, g->output_count);
}

static bool fill_graph(linker *l, scope *s) {
    onnx_graph *g = l->graph;
    const Onnx__Graph *proto = g->proto;
    size_t given = proto->n_input + proto->n_initializer + proto->n_sparse_initializer;
    if (!open_scope(l, s, proto->node, proto->n_node, given) || !declare_initializers(l, s) ||
        !declare_inputs(l, s) || !declare_outputs(l, s, proto->node, proto->n_node, 0) ||
        !link_nodes(l, s, proto->node, proto->n_node) || !link_outputs(l, s))
        return false;
    g->nodes = (onnx_node **)l->graph_nodes.items;
    g->node_count = l->graph_nodes.count;
    return onnx_order_nodes(l->model, g);
}

static onnx_graph *link_graph(linker *l, Onnx__Graph *proto, const scope *outer, onnx_node *owner) {
    onnx_graph *g = onnx_alloc(l->model, 1, sizeof *g), *around = l->graph;
    if (!g) return NULL;
    *g = (onnx_graph){.proto = proto, .owner = owner};
    pointers nodes_around = l->graph_nodes;
    l->graph = g;
    l->graph_nodes = (pointers){0};
    l->depth++;
    scope s = {outer, outer ? outer->frame : NULL, NULL, 0};
    bool ok = fill_graph(l, &s);
    l->depth--;
    l->graph = around;
    l->graph_nodes = nodes_around;
    if (!owner) {
        l->model->names = s.names;
        l->model->name_count = s.count;
    }
    return ok ? g : NULL;
}

bool onnx_link(onnx_model *m) {
    linker l = {.model = m};
    m->graph = link_graph(&l, m->proto->graph, NULL, NULL);
    m->nodes = (onnx_node **)l.nodes.items;
    m->values = (onnx_value **)l.values.items;
    m->node_count = l.nodes.count;
    m->value_count = l.values.count;
    m->info = (ct_onnx_info){m->proto->producer_name, m->proto->producer_version,
                             m->proto->ir_version, onnx_opset(m, NULL, ""), (int64_t)m->node_count};
    return m->graph;
}
