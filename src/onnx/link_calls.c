/* Inlines local functions. */
#include "onnx/link.h"

#include <stdlib.h>
#include <string.h>

static int by_names(const void *first, const void *second) {
    const Onnx__Function *a = *(Onnx__Function *const *)first,
                         *b = *(Onnx__Function *const *)second;
    int order = strcmp(a->name, b->name);
    if (!order) order = strcmp(a->domain, b->domain);
    return order ? order : strcmp(a->overload, b->overload);
}

bool link_list_functions(linker *l) {
    const Onnx__Model *proto = l->model->proto;
    l->functions = onnx_alloc(l->model, proto->n_functions, sizeof(Onnx__Function *));
    if (!l->functions) return false;
    for (size_t i = 0; i < proto->n_functions; i++) {
        const Onnx__Function *f = l->functions[i] = proto->functions[i];
        if (!link_check_list(l, f->n_opset_import, "opsets") ||
            !link_check_list(l, f->n_attribute_proto, "attributes of one function"))
            return false;
    }
    qsort(l->functions, proto->n_functions, sizeof(Onnx__Function *), by_names);
    return true;
}

const Onnx__Function *link_callee(const linker *l, const Onnx__Node *node) {
    size_t count = l->model->proto->n_functions;
    if (!count || onnx_own_op(node)) return NULL;
    const Onnx__Function *key = &(Onnx__Function){
        .name = node->op_type, .domain = node->domain, .overload = node->overload};
    Onnx__Function **found = bsearch(&key, l->functions, count, sizeof(Onnx__Function *), by_names);
    return found ? *found : NULL;
}

/* The function's outputs are the caller's own values, so no node has to copy them. */
static bool bind_outputs(linker *l, name_scope *s) {
    const call_frame *f = s->frame;
    for (size_t i = 0; i < f->call->n_output; i++) {
        onnx_name *name = &s->names[s->count];
        if (!resolve_name(l, f->caller, f->call->output[i], &name->value)) return false;
        name->text = f->function->output[i];
        if (!link_spend_name(l, name->text)) return false;
        s->count += name->value != NULL;
    }
    return sort_names(l, s);
}

static bool bind_inputs(linker *l, name_scope *s) {
    const call_frame *f = s->frame;
    for (size_t i = 0; i < f->function->n_input; i++) {
        onnx_name *name = &s->names[s->count++];
        name->text = f->function->input[i];
        if (!link_spend_name(l, name->text)) return false;
        if (i < f->call->n_input && !resolve_name(l, f->caller, f->call->input[i], &name->value))
            return false;
    }
    return true;
}

bool link_call(linker *l, const call_frame *call) {
    const Onnx__Function *f = call->function;
    if (call->call->n_input > f->n_input || call->call->n_output > f->n_output)
        return malformed(l->model, "a call has more inputs or outputs than the function %s",
                         f->name);
    name_scope s = {.frame = call};
    l->depth++;
    if (!open_names(l, &s, f->node, f->n_node, f->n_input + f->n_output) || !bind_outputs(l, &s))
        return false;
    size_t outputs = s.count;
    if (!bind_inputs(l, &s) || !declare_outputs(l, &s, f->node, f->n_node, outputs) ||
        !link_nodes(l, &s, f->node, f->n_node))
        return false;
    l->depth--;
    for (size_t i = 0; i < call->call->n_output; i++) {
        const onnx_name *output = find_name(s.names, s.count, f->output[i]);
        if (*call->call->output[i] && !output->value->producer)
            return malformed(l->model, "the function %s does not define its output \"%s\"", f->name,
                             f->output[i]);
    }
    return true;
}
