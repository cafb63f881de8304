#include "onnx/edit.h"

#include "onnx/file.h"

#include <cotan-private/support.h>
#include <string.h>

/* A new initializer, until there is a value to hold it. */
typedef struct onnx_addition {
    struct onnx_addition *next;
    const char *name;
    ct_value held;
} onnx_addition;

/* Copies, which live as long as the new model. NULL on failure. */

static void *copy(onnx_edit *e, const void *source, size_t size) {
    void *to = e->model ? onnx_alloc(e->model, size, 1) : NULL;
    return to && size ? memcpy(to, source, size) : to;
}

static char *copy_text(onnx_edit *e, const char *text) {
    return ct_failed(e->ct) ? NULL : copy(e, text, strlen(text) + 1);
}

#define NEW(e, type, ...) ((type *)copy(e, &(type)__VA_ARGS__, sizeof(type)))

/* Lists of messages. One may be the base's, so each change makes another. */

static void *with_item(onnx_edit *e, void *list, size_t *count, size_t at, void *item) {
    void **old = (void **)list;
    void **items = item ? (void **)onnx_alloc(e->model, *count + 1, sizeof *items) : NULL;
    if (!items) return list;
    for (size_t i = 0; i < *count; i++) items[i + (i >= at)] = old[i];
    items[at] = item;
    ++*count;
    return (void *)items;
}

typedef bool (*name_test)(const char *wanted, const char *name);

static bool is_named(const char *wanted, const char *name) { return strcmp(wanted, name) == 0; }

/* A message's name is at `offset`. */
static void *without(onnx_edit *e, void *list, size_t *count, size_t offset, name_test test,
                     const char *wanted) {
    char **items = (char **)copy(e, list, *count * sizeof *items);
    if (!items) return list;
    size_t kept = 0;
    for (size_t i = 0; i < *count; i++)
        if (!test(wanted, *(char **)(items[i] + offset))) items[kept++] = items[i];
    *count = kept;
    return (void *)items;
}

#define INSERT(e, owner, list, at, item)                                                           \
    ((owner)->list = with_item(e, (owner)->list, &(owner)->n_##list, at, item))
#define APPEND(e, owner, list, item) INSERT(e, owner, list, (owner)->n_##list, item)
#define REMOVE(e, owner, list, offset, test, wanted)                                               \
    ((owner)->list = without(e, (owner)->list, &(owner)->n_##list, offset, test, wanted))

/* Changes. */

void onnx_set_metadata(onnx_edit *e, const char *key, const char *text) {
    if (ct_failed(e->ct)) return;
    REMOVE(e, e->model->proto, metadata_props, offsetof(Onnx__Entry, key), is_named, key);
    Onnx__Entry *entry = text ? NEW(e, Onnx__Entry, ONNX__ENTRY__INIT) : NULL;
    if (!entry) return;
    entry->key = copy_text(e, key);
    entry->value = copy_text(e, text);
    APPEND(e, e->model->proto, metadata_props, entry);
}

void onnx_remove(onnx_edit *e, const char *pattern) {
    if (ct_failed(e->ct)) return;
    Onnx__Graph *g = e->model->proto->graph;
    REMOVE(e, g, node, offsetof(Onnx__Node, name), cti_name_matches, pattern);
    REMOVE(e, g, initializer, offsetof(Onnx__Tensor, name), cti_name_matches, pattern);
    REMOVE(e, g, input, offsetof(Onnx__ValueInfo, name), cti_name_matches, pattern);
    REMOVE(e, g, value_info, offsetof(Onnx__ValueInfo, name), cti_name_matches, pattern);
}

void onnx_remove_output(onnx_edit *e, const char *name) {
    if (ct_failed(e->ct)) return;
    Onnx__Graph *g = e->model->proto->graph;
    REMOVE(e, g, output, offsetof(Onnx__ValueInfo, name), is_named, name);
    REMOVE(e, g, value_info, offsetof(Onnx__ValueInfo, name), is_named, name);
}

static Onnx__ValueInfo *declare(onnx_edit *e, const ct_onnx_port *port, int32_t element_type) {
    Onnx__ValueInfo *info = NEW(e, Onnx__ValueInfo, ONNX__VALUE_INFO__INIT);
    Onnx__Type *type = NEW(e, Onnx__Type, ONNX__TYPE__INIT);
    Onnx__TensorType *tensor = NEW(e, Onnx__TensorType, ONNX__TENSOR_TYPE__INIT);
    Onnx__Shape *shape = NEW(e, Onnx__Shape, ONNX__SHAPE__INIT);
    if (!info || !type || !tensor || !shape) return NULL;
    info->name = copy_text(e, port->name);
    info->type = type, type->tensor_type = tensor, tensor->shape = shape;
    tensor->has_elem_type = true, tensor->elem_type = element_type;
    for (int64_t i = 0; i < port->shape.count; i++) {
        Onnx__Dimension *axis = NEW(e, Onnx__Dimension, ONNX__DIMENSION__INIT);
        if (!axis) return NULL;
        axis->dim_value = port->shape.values[i];
        axis->has_dim_value = axis->dim_value >= 0;
        if (!axis->has_dim_value && port->axis_names && *port->axis_names[i])
            axis->dim_param = copy_text(e, port->axis_names[i]);
        APPEND(e, shape, dim, axis);
    }
    return info;
}

void onnx_add_output(onnx_edit *e, const ct_onnx_port *port, int32_t element_type) {
    Onnx__ValueInfo *info = declare(e, port, element_type);
    if (info) INSERT(e, e->model->proto->graph, output, 0, info);
}

/* The message has no elements, so saving takes them from the value. */
void onnx_add_initializer(onnx_edit *e, const char *name, int32_t element_type, ct_value held) {
    ct_dims shape = ct_shape(held);
    Onnx__Tensor *t = NEW(e, Onnx__Tensor, ONNX__TENSOR__INIT);
    if (!t) return;
    t->name = copy_text(e, name);
    t->has_data_type = true, t->data_type = element_type;
    t->n_dims = (size_t)shape.count;
    t->dims = copy(e, shape.values, t->n_dims * sizeof *t->dims);
    e->additions = copy(e, &(onnx_addition){e->additions, t->name, held}, sizeof(onnx_addition));
    Onnx__Graph *g = e->model->proto->graph;
    APPEND(e, g, initializer, t);
    if (e->model->proto->ir_version < IR_WITH_FREE_INITIALIZERS)
        APPEND(e, g, input, declare(e, &(ct_onnx_port){name, .shape = shape}, element_type));
}

void onnx_add_node(onnx_edit *e, const char *op, const char *name, const char *first,
                   const char *second, const char *output) {
    Onnx__Node *node = NEW(e, Onnx__Node, ONNX__NODE__INIT);
    if (!node) return;
    node->op_type = copy_text(e, op);
    node->name = copy_text(e, name);
    APPEND(e, node, input, copy_text(e, first));
    if (second) APPEND(e, node, input, copy_text(e, second));
    APPEND(e, node, output, copy_text(e, output));
    APPEND(e, e->model->proto->graph, node, node);
}

static Onnx__Attribute *add_attribute(onnx_edit *e, const char *name, int32_t type) {
    Onnx__Attribute *a = NEW(e, Onnx__Attribute, ONNX__ATTRIBUTE__INIT);
    if (!a) return NULL;
    a->name = copy_text(e, name);
    a->has_type = true, a->type = type;
    const Onnx__Graph *g = e->model->proto->graph;
    APPEND(e, g->node[g->n_node - 1], attribute, a);
    return a;
}

void onnx_add_int(onnx_edit *e, const char *name, int64_t value) {
    Onnx__Attribute *a = add_attribute(e, name, ATTRIBUTE_INT);
    if (a) a->has_i = true, a->i = value;
}

void onnx_add_ints(onnx_edit *e, const char *name, ct_dims values) {
    Onnx__Attribute *a = add_attribute(e, name, ATTRIBUTE_INTS);
    if (!a) return;
    a->n_ints = (size_t)values.count;
    a->ints = copy(e, values.values, a->n_ints * sizeof *a->ints);
}

/* Beginning and finishing. */

onnx_edit onnx_edit_begin(onnx_model *base) {
    ct_context *ct = base->ct;
    onnx_edit e = {ct, ct_failed(ct) ? NULL : ct_alloc(ct, 1, sizeof *e.model), NULL};
    if (!e.model) return e;
    base->references++;
    *e.model = (onnx_model){ct,
                            base->path,
                            base->options,
                            .base = base,
                            .stamp = base->stamp,
                            .had_external_data = base->had_external_data,
                            .draws = ct_keep(base->draws),
                            .references = 1};
    Onnx__Model *proto = e.model->proto = copy(&e, base->proto, sizeof *proto);
    if (proto) proto->graph = copy(&e, proto->graph, sizeof *proto->graph);
    return e;
}

/* A value's name lies in a message, so its address finds the same value in the base. Both models
 * list them in one order, which also tells apart the calls of a local function. */
static void inherit_values(const onnx_model *m) {
    const onnx_model *base = m->base;
    for (size_t i = 0, next = 0; i < m->value_count; i++) {
        onnx_value *v = m->values[i];
        size_t k = next;
        while (k < base->value_count && base->values[k]->name != v->name) k++;
        if (k == base->value_count) continue;
        const onnx_value *old = base->values[k];
        v->held = ct_keep(old->held);
        v->transposed = old->transposed, v->refusal = old->refusal, v->repeats = old->repeats;
        next = k + 1;
    }
}

static bool is_removed(const onnx_model *m, const char *name) {
    const onnx_value *old = onnx_find(m->base, name), *now = onnx_find(m, name);
    return old && (!now || now->name != old->name);
}

static void list_weights(onnx_model *m, const onnx_addition *additions) {
    size_t most = m->base->weight_count;
    for (const onnx_addition *a = additions; a; a = a->next) most++;
    m->weights = onnx_alloc(m, most, sizeof *m->weights);
    if (!m->weights) return;
    for (size_t i = 0; i < m->base->weight_count; i++)
        if (!is_removed(m, m->base->weights[i].name))
            m->weights[m->weight_count++] = m->base->weights[i];
    for (const onnx_addition *a = additions; a; a = a->next) {
        ct_value held = onnx_find(m, a->name)->held = ct_keep(a->held);
        const char *fixed_because = ct_kind_of(held) == CT_KIND_VARIABLE ? NULL : "constant";
        m->weights[m->weight_count++] =
            (ct_onnx_weight){a->name, held, .fixed_because = fixed_because};
    }
}

onnx_model *onnx_edit_finish(onnx_edit *e) {
    if (!ct_failed(e->ct) && onnx_link(e->model)) {
        inherit_values(e->model);
        list_weights(e->model, e->additions);
    }
    if (!ct_failed(e->ct)) return e->model;
    onnx_model_release(e->model);
    return NULL;
}
