/* A node's attributes, by their names and types. */
#include "onnx/ops/operator.h"

#include <string.h>

const onnx_attribute *find_attribute(const onnx_node *node, const char *name) {
    for (size_t i = 0; i < node->attribute_count; i++)
        if (strcmp(node->attributes[i].name, name) == 0) return &node->attributes[i];
    return NULL;
}

bool has_attribute(const onnx_call *c, const char *name) { return find_attribute(c->node, name); }

bool require_attribute(const onnx_call *c, const char *name) {
    if (has_attribute(c, name)) return true;
    invalid(c, "it lacks the attribute %s", name);
    return false;
}

static const Onnx__Attribute *typed(const onnx_call *c, const char *name, int32_t type,
                                    const char *what) {
    const onnx_attribute *a = find_attribute(c->node, name);
    if (!a || a->proto->type == type) return a ? a->proto : NULL;
    invalid(c, "the attribute %s is not %s", name, what);
    return NULL;
}

int64_t int_attribute(const onnx_call *c, const char *name, int64_t otherwise) {
    const Onnx__Attribute *a = typed(c, name, ATTRIBUTE_INT, "an integer");
    return a ? a->i : otherwise;
}

double float_attribute(const onnx_call *c, const char *name, double otherwise) {
    const Onnx__Attribute *a = typed(c, name, ATTRIBUTE_FLOAT, "a float");
    return a ? a->f : otherwise;
}

const char *text_attribute(const onnx_call *c, const char *name, const char *otherwise) {
    const Onnx__Attribute *a = typed(c, name, ATTRIBUTE_TEXT, "a string");
    return a ? a->s : otherwise;
}

ct_dims ints_attribute(const onnx_call *c, const char *name) {
    const Onnx__Attribute *a = typed(c, name, ATTRIBUTE_INTS, "a list of integers");
    return a ? (ct_dims){a->ints, (int64_t)a->n_ints} : CT_NO_DIMS;
}

int word_position(const char *words, const char *word) {
    for (int i = 0; words && *words; i++) {
        size_t length = strcspn(words, " ");
        if (strncmp(words, word, length) == 0 && !word[length]) return i;
        words += length + (words[length] == ' ');
    }
    return -1;
}

int choice_attribute(const onnx_call *c, const char *name, const char *choices) {
    const char *text = text_attribute(c, name, NULL);
    int position = text ? word_position(choices, text) : 0;
    if (position >= 0) return position;
    unsupported(c, "%s is \"%.64s\", and not one of: %s", name, text, choices);
    return 0;
}

ct_dtype dtype_attribute(const onnx_call *c, const char *name, ct_dtype otherwise) {
    if (!has_attribute(c, name)) return otherwise;
    int64_t type = int_attribute(c, name, 0);
    ct_dtype dtype = onnx_dtype(c->model, type);
    if (!dtype) unsupported(c, "Cotan lacks the element type %s", onnx_type_name(type));
    return dtype;
}
