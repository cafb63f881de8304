/* Changes a model's messages, since few changes to its bytes would get as far as an operator. */
#include "fuzz/target.h"
#include "onnx/file.h"
#include "onnx/ops/operator.h"

#include <float.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>

enum { MOST_MESSAGES = 512, LARGEST_TENSOR = 2048, ELEMENT_TYPES = 17 };
enum { A_FLOAT = 1, AN_INT = 2, A_TEXT = 3, INTS = 7 }; /* The standard's types of attribute. */

/* One change. All that it allocates lies in `memory`. */
static struct change {
    uint64_t *random;
    ProtobufCMessage *messages[MOST_MESSAGES];
    int count;
    size_t used;
    alignas(max_align_t) char memory[1 << 22];
} change;

/* Unpacking gets half of the memory, so the change itself never runs out. */
static void *take(size_t size) {
    void *block = memset(change.memory + change.used, 0, size);
    change.used += align_up(size, alignof(max_align_t));
    return block;
}

static void *allocate(void *user, size_t size) {
    (void)user;
    return change.used + size < sizeof change.memory / 2 ? take(size) : NULL;
}

static void release(void *user, void *block) { (void)user, (void)block; }

static size_t below(size_t limit) { return (size_t)random_below(change.random, (int)limit); }

static void list_messages(ProtobufCMessage *message) {
    if (change.count < MOST_MESSAGES) change.messages[change.count++] = message;
    const ProtobufCMessageDescriptor *type = message->descriptor;
    for (const ProtobufCFieldDescriptor *f = type->fields; f < type->fields + type->n_fields; f++) {
        onnx_items items = onnx_items_of(message, f);
        for (size_t i = 0; f->type == PROTOBUF_C_TYPE_MESSAGE && i < items.count; i++)
            list_messages(((ProtobufCMessage *const *)items.first)[i]);
    }
}

/* NULL if the model has none. */
static void *random_message(const ProtobufCMessageDescriptor *type) {
    void *chosen = NULL;
    for (size_t i = 0, seen = 0; i < (size_t)change.count; i++)
        if (change.messages[i]->descriptor == type && !below(++seen)) chosen = change.messages[i];
    return chosen;
}

/* A copy of a list, with room for one more item. */
static void *longer(const void *items, size_t count, size_t size) {
    void *copy = take((count + 1) * size);
    return count ? memcpy(copy, items, count * size) : copy;
}

#define APPEND(owner, list, type, item)                                                            \
    ((owner)->list = (type *)longer((const void *)(owner)->list, (owner)->n_##list, sizeof(type)), \
     (owner)->list[(owner)->n_##list++] = (item))

static char *random_word(const char *words) {
    const char *chosen = words;
    size_t seen = 1;
    for (const char *at = words; (at = strchr(at, ' ')); at++)
        if (!below(++seen)) chosen = at + 1;
    size_t length = strcspn(chosen, " ");
    return memcpy(take(length + 1), chosen, length);
}

static float edge_float(void) {
    static const float edges[] = {NAN, INFINITY, -INFINITY, FLT_MAX, -FLT_MAX, FLT_TRUE_MIN, 0.5F};
    return below(2) ? edges[below(COUNT_OF(edges))] : (float)edge_number(change.random);
}

/* Changes, adds or removes a number. */
static void change_list(int64_t **list, size_t *count) {
    size_t at = below(*count + 1);
    *list = longer(*list, *count, sizeof **list);
    if (at < *count || below(2)) {
        *count += at == *count;
        (*list)[at] = edge_number(change.random);
    } else if (*count) {
        --*count;
    }
}

/* ---- Nodes ---- */

static void change_value(Onnx__Attribute *a) {
    static const char texts[] =
        "VALID SAME_UPPER SAME_LOWER linear nearest cubic reflect edge wrap max add mul none sum "
        "reverse bidirectional align_corners tf_crop_and_resize not_larger reflection circular CRD "
        "RIGHT Relu ij,jk->ik ...ii->...i";
    if (a->type == AN_INT) a->has_i = true, a->i = edge_number(change.random);
    if (a->type == A_FLOAT) a->has_f = true, a->f = edge_float();
    if (a->type == A_TEXT) a->s = random_word(texts);
    if (a->type == INTS) change_list(&a->ints, &a->n_ints);
    if (a->n_floats) a->floats[below(a->n_floats)] = edge_float();
}

static void change_attribute(void) {
    Onnx__Attribute *a = random_message(&onnx__attribute__descriptor);
    if (a) change_value(a);
}

static void add_attribute(void) {
    static const int types[] = {AN_INT, AN_INT, INTS, INTS, A_FLOAT, A_TEXT};
    Onnx__Node *node = random_message(&onnx__node__descriptor);
    const onnx_op *op = node ? onnx_find_op(node->domain, node->op_type) : NULL;
    if (!op || !op->attributes) return;
    Onnx__Attribute *a = take(sizeof *a);
    onnx__attribute__init(a);
    a->name = random_word(op->attributes);
    a->has_type = true, a->type = types[below(COUNT_OF(types))];
    for (size_t count = a->type == INTS ? below(5) : 0; count; count--)
        APPEND(a, ints, int64_t, (int64_t)below(3));
    change_value(a);
    APPEND(node, attribute, Onnx__Attribute *, a);
}

static void choose_operator(Onnx__Node *node) {
    const char *domain;
    size_t count = 0;
    while (onnx_op_at(count, &domain)) count++;
    node->op_type = (char *)onnx_op_at(below(count), &domain)->name;
    node->domain = (char *)domain;
    node->n_attribute = 0;
}

static void change_operator(void) {
    Onnx__Node *node = random_message(&onnx__node__descriptor);
    if (node) choose_operator(node);
}

static char *random_name(void) {
    const Onnx__Tensor *t = random_message(&onnx__tensor__descriptor);
    const Onnx__ValueInfo *info = random_message(&onnx__value_info__descriptor);
    return t && below(2) ? t->name : info && below(4) ? info->name : "";
}

static void change_input(void) {
    Onnx__Node *node = random_message(&onnx__node__descriptor);
    if (!node) return;
    size_t at = below(node->n_input + 1);
    if (at == node->n_input)
        APPEND(node, input, char *, random_name());
    else
        node->input[at] = random_name();
}

static char *new_name(void) {
    char *name = take(sizeof "v999");
    snprintf(name, sizeof "v999", "v%u", (unsigned)below(1000) % 1000);
    return name;
}

static void add_output(void) {
    Onnx__Node *node = random_message(&onnx__node__descriptor);
    if (node) APPEND(node, output, char *, new_name());
}

/* The new node takes an output's place. */
static void add_node(void) {
    Onnx__Graph *g = random_message(&onnx__graph__descriptor);
    if (!g || !g->n_output) return;
    Onnx__ValueInfo *output = g->output[below(g->n_output)];
    Onnx__Node *node = take(sizeof *node);
    onnx__node__init(node);
    choose_operator(node);
    APPEND(node, input, char *, output->name);
    if (below(2)) APPEND(node, input, char *, random_name());
    APPEND(node, output, char *, output->name = new_name());
    APPEND(g, node, Onnx__Node *, node);
}

/* ---- Tensors ---- */

static void set_element(Onnx__Tensor *t, size_t index, int64_t whole, float real) {
    ct_dtype dtype = onnx_exact_dtype(t->data_type);
    size_t size = ct_dtype_size(dtype);
    const void *value = &whole;
    double wide = real;
    if (dtype == CT_F32) value = &real;
    if (dtype == CT_F64) value = &wide;
    memcpy(t->raw_data.data + index * size, value, size);
}

/* Gives it the elements that its type and shape need: the old ones, and then small numbers. */
static void fill(Onnx__Tensor *t) {
    size_t size = ct_dtype_size(onnx_exact_dtype(t->data_type)), length = size;
    for (size_t i = 0; i < t->n_dims; i++) length *= min_size((size_t)t->dims[i], UINT8_MAX);
    if (!size || length > LARGEST_TENSOR) return;
    onnx_bytes old = t->raw_data;
    *t = onnx_with_elements(t, (onnx_bytes){length, take(length)});
    for (size_t i = 0; i < length / size; i++) set_element(t, i, (int64_t)below(3), (float)i + 1);
    if (old.len) memcpy(t->raw_data.data, old.data, min_size(old.len, length));
}

static void change_element(void) {
    Onnx__Tensor *t = random_message(&onnx__tensor__descriptor);
    size_t size = t ? ct_dtype_size(onnx_exact_dtype(t->data_type)) : 0;
    if (size && t->raw_data.len >= size)
        set_element(t, below(t->raw_data.len / size), edge_number(change.random), edge_float());
}

static void change_element_type(void) {
    Onnx__Tensor *chosen = random_message(&onnx__tensor__descriptor);
    if (!chosen) return;
    int32_t from = chosen->data_type, to = (int32_t)below(ELEMENT_TYPES);
    bool changes_all = below(2);
    for (int i = 0; i < change.count; i++) {
        Onnx__Tensor *t = (Onnx__Tensor *)change.messages[i];
        if (t->base.descriptor != &onnx__tensor__descriptor) continue;
        if (changes_all ? t->data_type != from : t != chosen) continue;
        t->data_type = to, t->raw_data.len = 0;
        fill(t);
    }
}

static void change_shape(void) {
    Onnx__Tensor *t = random_message(&onnx__tensor__descriptor);
    if (!t) return;
    change_list(&t->dims, &t->n_dims);
    fill(t);
}

/* In all tensors at once, so that they still fit together. */
static void replace_a_size(int64_t to) {
    const Onnx__Tensor *chosen = random_message(&onnx__tensor__descriptor);
    if (!chosen || !chosen->n_dims) return;
    int64_t from = chosen->dims[below(chosen->n_dims)];
    for (int i = 0; i < change.count; i++) {
        Onnx__Tensor *t = (Onnx__Tensor *)change.messages[i];
        if (t->base.descriptor != &onnx__tensor__descriptor) continue;
        for (size_t k = 0; k < t->n_dims; k++)
            if (t->dims[k] == from) t->dims[k] = to;
        fill(t);
    }
}

static void change_size(void) { replace_a_size(edge_number(change.random)); }

/* Only a tensor with no elements can have a vast axis in a small file. */
static void make_empty_and_vast(void) {
    replace_a_size(0);
    replace_a_size((int64_t)1 << (20 + below(28)));
}

/* ---- The rest ---- */

static void change_opset(void) {
    Onnx__Opset *opset = random_message(&onnx__opset__descriptor);
    if (opset) opset->version = 1 + (int64_t)below(ONNX_NEWEST_OPSET);
}

static void change_declared_size(void) {
    Onnx__Dimension *axis = random_message(&onnx__dimension__descriptor);
    if (axis) axis->has_dim_value = true, axis->dim_value = edge_number(change.random);
}

/* Removes or repeats an item in any list of messages or names. */
static void change_any_list(void) {
    ProtobufCMessage *message = change.messages[below((size_t)change.count)];
    const ProtobufCFieldDescriptor *f =
        &message->descriptor->fields[below(message->descriptor->n_fields)];
    if (f->label != PROTOBUF_C_LABEL_REPEATED ||
        (f->type != PROTOBUF_C_TYPE_MESSAGE && f->type != PROTOBUF_C_TYPE_STRING))
        return;
    void ***list = (void ***)((char *)message + f->offset);
    size_t *count = (size_t *)((char *)message + f->quantifier_offset);
    if (!*count) return;
    void **items = *list = (void **)longer((void *)*list, *count, sizeof **list);
    size_t at = below(*count);
    if (below(3))
        memmove((void *)&items[at], (void *)&items[at + 1], (--*count - at) * sizeof *items);
    else
        items[(*count)++] = items[at];
}

size_t mutate_onnx(char *data, size_t size, size_t room, uint64_t *random) {
    static void (*const ways[])(void) = {
        change_attribute,    change_attribute,    add_attribute,        add_attribute,
        change_operator,     change_input,        add_output,           add_node,
        change_element,      change_element,      change_shape,         make_empty_and_vast,
        make_empty_and_vast, change_size,         change_opset,         change_any_list,
        change_any_list,     change_element_type, change_declared_size,
    };
    change.random = random;
    change.count = 0, change.used = 0;
    Onnx__Model *model =
        onnx__model__unpack(&(ProtobufCAllocator){allocate, release, NULL}, size, (uint8_t *)data);
    if (!model) return 0;
    list_messages(&model->base);
    if (change.count == MOST_MESSAGES) return 0;
    ways[below(COUNT_OF(ways))]();
    return onnx__model__get_packed_size(model) <= room ? onnx__model__pack(model, (uint8_t *)data)
                                                       : 0;
}
