#include "core/tape.h"

#include <string.h>

void node_free(tape_node *node) {
    node->freed = true;
    release_all(node->saved, (size_t)node->form.saved_count + (size_t)node->form.output_count);
}

static void destroy_node(object *o) {
    tape_node *node = (tape_node *)o;
    node_free(node);
    for (int i = 0; i < node->form.input_count; i++) node_release(node->inputs[i].node);
    release(node->form.data);
}

static const object_class node_class = {"a node", destroy_node};

/* The outermost call frees the nodes one after another, and those inside it only list theirs. */
void node_release(tape_node *node) {
    if (!node || node->object.refs > 1) {
        release(node);
        return;
    }
    tape *t = &node->ct->tape;
    node->next_dying = t->dying;
    t->dying = node;
    if (t->burying) return;
    t->burying = true;
    while ((node = t->dying)) {
        t->dying = node->next_dying;
        release(node);
    }
    t->burying = false;
}

tape_node *node_new(ct_context *ct, const node_form *form) {
    size_t slots = (size_t)form->saved_count + (size_t)form->output_count;
    size_t size = sizeof(tape_node) + (size_t)form->input_count * sizeof(tape_edge);
    tape_node *node = object_new(&ct->env, &node_class, size + slots * sizeof(object *));
    if (!node) return NULL;
    node->form = *form;
    node->ct = ct;
    node->serial = ++ct->tape.serial;
    node->inputs = (tape_edge *)(node + 1);
    node->saved = (object **)(node->inputs + form->input_count);
    retain(form->data);
    return node;
}

void node_connect(tape_node *node, int index, const object *from) {
    if (retain(node_behind(from))) node->inputs[index] = ((const tensor *)from)->origin;
}

object *node_output(tape_node *node, int index, object *t) {
    tensor *alias = node && t ? tensor_alias(node->ct, (tensor *)t, type_of(t)) : NULL;
    if (alias) alias->origin = (tape_edge){retain(node), index};
    return (object *)alias;
}

void node_await(tape_node *node) {
    tape *t = &node->ct->tape;
    node->older_awaited = t->awaited;
    t->awaited = retain(node);
}

bool tape_drop_awaited(ct_context *ct, uint64_t serial) {
    bool any = false;
    for (tape_node *node; (node = ct->tape.awaited) && node->serial > serial; any = true) {
        ct->tape.awaited = node->older_awaited;
        node_release(node);
    }
    return any;
}

object *unrecorded(ct_context *ct, object *o) {
    return o && node_behind(o) ? (object *)tensor_alias(ct, (tensor *)o, type_of(o)) : retain(o);
}

static void destroy_leaf(object *o) {
    tape_leaf *l = (tape_leaf *)o;
    tape *t = &l->node.ct->tape;
    *(l->previous ? &l->previous->next : &t->first_leaf) = l->next;
    *(l->next ? &l->next->previous : &t->last_leaf) = l->previous;
    release(l->total);
    release(l->hook);
}

static const object_class leaf_class = {"a leaf", destroy_leaf};

static tape_leaf *leaf_new(ct_context *ct, const char *name) {
    size_t name_size = strlen(name) + 1;
    tape_leaf *l = object_new(&ct->env, &leaf_class, sizeof *l + name_size);
    if (!l) return NULL;
    tape *t = &ct->tape;
    l->node.form = (node_form){memcpy(l + 1, name, name_size), .output_count = 1};
    l->node.ct = ct;
    l->node.serial = ++t->serial;
    l->previous = t->last_leaf;
    *(l->previous ? &l->previous->next : &t->first_leaf) = l;
    return t->last_leaf = l;
}

object *watched(ct_context *ct, object *o) {
    if (!o || !is_a(o, &tensor_class) || !type_is_float(type_of(o)) || node_behind(o))
        return retain(o);
    tape_node *node = (tape_node *)leaf_new(ct, "watch");
    object *result = node_output(node, 0, o);
    node_release(node);
    return result;
}

tape_leaf *leaf_of(ct_context *ct, variable *v) {
    if (!v->leaf) v->leaf = leaf_new(ct, v->name);
    if (v->leaf) v->leaf->variable = v;
    return v->leaf;
}

object *tape_read(ct_context *ct, variable *v) {
    object *value = &v->value->object;
    if (!ct->recording) return unrecorded(ct, value);
    return v->trainable ? node_output((tape_node *)leaf_of(ct, v), 0, value) : retain(value);
}

bool tape_assign(ct_context *ct, variable *v, object *value) {
    bool has_history = ct->recording && node_behind(value);
    /* Its later reads could not be both leaves and results, as they are to ct_grad. */
    if (has_history && v->trainable)
        return fail(context_error(ct), CT_ERROR_ARGUMENT,
                    "assign: the parameter \"%s\" cannot take a value that is on the tape; turn "
                    "recording off for the update, or use ct_stop_gradient",
                    v->name);
    /* With a leaf, tape_finish finds it. */
    if (has_history && !leaf_of(ct, v)) return false;
    object *kept = has_history ? retain(value) : unrecorded(ct, value);
    if (kept) variable_set(v, (tensor *)kept);
    return kept;
}

static void cut_cycles(tape_leaf *l) {
    object *total = l->total;
    function *hook = l->hook;
    tensor *value = l->variable ? l->variable->value : NULL;
    tape_node *history = value ? value->origin.node : NULL;
    l->total = NULL;
    l->hook = NULL;
    if (value) value->origin.node = NULL;
    release(total);
    release(hook);
    node_release(history);
}

void tape_finish(ct_context *ct) {
    tape_drop_awaited(ct, 0);
    for (tape_leaf *l = retain(ct->tape.first_leaf), *next; l; l = next) {
        cut_cycles(l);
        next = retain(l->next);
        node_release(&l->node);
    }
}
