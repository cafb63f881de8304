/* Resolves the names in a file's graphs. */
#include "onnx/link.h"

#include <string.h>

/* Nodes. */

static onnx_graph *link_graph(linker *l, Onnx__Graph *proto, const name_scope *outer,
                              onnx_node *owner);

static const Onnx__Attribute *named(Onnx__Attribute **all, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(all[i]->name, name) == 0) return all[i];
    return NULL;
}

/* Follows references to callers' attributes, and moves `*s` to where the attribute was written.
 * NULL if no caller gives it, and it has no default. */
static const Onnx__Attribute *follow(const Onnx__Attribute *a, const name_scope **s) {
    if (!a || !*a->ref_attr_name) return a;
    const call_frame *f = (*s)->frame;
    if (!f) return NULL;
    const name_scope *there = f->caller;
    const Onnx__Attribute *given =
        follow(named(f->call->attribute, f->call->n_attribute, a->ref_attr_name), &there);
    if (given) *s = there;
    return given ? given
                 : named(f->function->attribute_proto, f->function->n_attribute_proto,
                         a->ref_attr_name);
}

static bool link_attributes(linker *l, const name_scope *s, onnx_node *node) {
    node->attributes = onnx_alloc(l->model, node->proto->n_attribute, sizeof *node->attributes);
    for (size_t i = 0; node->attributes && i < node->proto->n_attribute; i++) {
        const name_scope *home = s;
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

static bool link_edges(linker *l, const name_scope *s, onnx_node *node) {
    node->capture_count = list_captures(node, NULL);
    node->inputs = onnx_alloc(l->model, read_count(node), sizeof(onnx_value *));
    node->outputs = onnx_alloc(l->model, node->output_count, sizeof(onnx_value *));
    if (!node->inputs || !node->outputs || !link_spend(l, node->capture_count)) return false;
    list_captures(node, node->inputs + node->input_count);
    for (size_t i = 0; i < node->input_count; i++)
        if (!resolve_name(l, s, node->proto->input[i], &node->inputs[i])) return false;
    for (size_t i = 0; i < node->output_count; i++) {
        if (!resolve_name(l, s, node->proto->output[i], &node->outputs[i])) return false;
        onnx_value *v = node->outputs[i];
        if (v && v->producer)
            return malformed(l->model, "the value \"%s\" is defined twice", v->name);
        if (v) v->producer = node;
    }
    return true;
}

static bool link_node(linker *l, const name_scope *s, Onnx__Node *proto) {
    onnx_node *node = onnx_alloc(l->model, 1, sizeof *node);
    if (!link_push(l->model, &l->nodes, node) || !link_push(l->model, &l->graph_nodes, node))
        return false;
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

static bool spend_on_node(linker *l, const Onnx__Node *node) {
    for (size_t i = 0; i < node->n_attribute; i++)
        if (!link_spend_name(l, node->attribute[i]->name) ||
            !link_spend_name(l, node->attribute[i]->ref_attr_name))
            return false;
    return link_check_list(l, node->n_attribute, "attributes of one node") &&
           link_spend_name(l, node->op_type) && link_spend_name(l, node->domain) &&
           link_spend_name(l, node->overload) &&
           link_spend(l, 4 + node->n_input + node->n_attribute);
}

bool link_nodes(linker *l, const name_scope *s, Onnx__Node **nodes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const Onnx__Function *f = link_callee(l, nodes[i]);
        if (!spend_on_node(l, nodes[i]) ||
            !(f ? link_call(l, &(call_frame){f, nodes[i], s}) : link_node(l, s, nodes[i])))
            return false;
    }
    return true;
}

/* Graphs. */

static bool declare_initializers(linker *l, name_scope *s) {
    const Onnx__Graph *proto = l->graph->proto;
    for (size_t i = 0; i < proto->n_initializer; i++) {
        onnx_value *v = declare_value(l, s, proto->initializer[i]->name);
        if (v) v->stored = proto->initializer[i];
    }
    for (size_t i = 0; i < proto->n_sparse_initializer; i++) {
        Onnx__SparseTensor *sparse = proto->sparse_initializer[i];
        onnx_value *v = declare_value(l, s, sparse->values ? sparse->values->name : "");
        if (v) v->sparse = sparse;
    }
    return sort_names(l, s);
}

static bool declare_inputs(linker *l, name_scope *s) {
    onnx_graph *g = l->graph;
    size_t initializers = s->count;
    g->inputs = onnx_alloc(l->model, g->proto->n_input, sizeof(onnx_value *));
    for (size_t i = 0; g->inputs && i < g->proto->n_input; i++) {
        const Onnx__ValueInfo *info = g->proto->input[i];
        const onnx_name *stored = find_name(s->names, initializers, info->name);
        onnx_value *v = stored ? stored->value : declare_value(l, s, info->name);
        if (!v) return false;
        v->declared = info->type;
        if (!stored) g->inputs[g->input_count++] = v;
    }
    return g->inputs;
}

static bool link_outputs(linker *l, const name_scope *s) {
    onnx_graph *g = l->graph;
    g->outputs = onnx_alloc(l->model, g->proto->n_output, sizeof(onnx_value *));
    for (size_t i = 0; g->outputs && i < g->proto->n_output; i++) {
        const Onnx__ValueInfo *info = g->proto->output[i];
        onnx_value *v;
        if (!resolve_name(l, s, info->name, &v)) return false;
        if (!v) return malformed(l->model, "output %zu of a graph has no value", i);
        if (!v->declared && v->graph == g) v->declared = info->type;
        g->outputs[g->output_count++] = v;
    }
    return g->outputs && link_spend(l, g->output_count);
}

static bool fill_graph(linker *l, name_scope *s) {
    onnx_graph *g = l->graph;
    const Onnx__Graph *proto = g->proto;
    size_t given = proto->n_input + proto->n_initializer + proto->n_sparse_initializer;
    if (!open_names(l, s, proto->node, proto->n_node, given) || !declare_initializers(l, s) ||
        !declare_inputs(l, s) || !declare_outputs(l, s, proto->node, proto->n_node, 0) ||
        !link_nodes(l, s, proto->node, proto->n_node) || !link_outputs(l, s))
        return false;
    g->nodes = (onnx_node **)l->graph_nodes.items;
    g->node_count = l->graph_nodes.count;
    return onnx_order_nodes(l->model, g);
}

static onnx_graph *link_graph(linker *l, Onnx__Graph *proto, const name_scope *outer,
                              onnx_node *owner) {
    onnx_graph *g = onnx_alloc(l->model, 1, sizeof *g), *around = l->graph;
    if (!g) return NULL;
    *g = (onnx_graph){.proto = proto, .owner = owner};
    pointers nodes_around = l->graph_nodes;
    l->graph = g;
    l->graph_nodes = (pointers){0};
    l->depth++;
    name_scope s = {outer, outer ? outer->frame : NULL, NULL, 0};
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
    if (!link_check_list(&l, m->proto->n_opset_import, "opsets") || !link_list_functions(&l))
        return false;
    m->graph = link_graph(&l, m->proto->graph, NULL, NULL);
    m->nodes = (onnx_node **)l.nodes.items;
    m->values = (onnx_value **)l.values.items;
    m->node_count = l.nodes.count;
    m->value_count = l.values.count;
    m->info = (ct_onnx_info){m->proto->producer_name, m->proto->producer_version,
                             m->proto->ir_version, onnx_opset(m, NULL, ""), (int64_t)m->node_count};
    return m->graph;
}
