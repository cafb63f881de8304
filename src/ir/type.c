#include "ir/type.h"

#include "base/table.h"

#include <inttypes.h>
#include <stdio.h>

bool shape_equal(const shape *a, const shape *b) {
    if (a->rank != b->rank) return false;
    for (int i = 0; i < a->rank; i++)
        if (a->dims[i] != b->dims[i]) return false;
    return true;
}

uint64_t shape_hash(uint64_t hash, const shape *s) {
    for (int i = 0; i < s->rank; i++) hash = hash_word(hash, (uint64_t)s->dims[i]);
    return hash_word(hash, (uint64_t)s->rank);
}

int64_t shape_product(const shape *s, int from, int to) {
    int64_t product = 1;
    for (int i = from; i < to; i++) product *= s->dims[i];
    return product;
}

bool shape_broadcast(shape *s, const shape *other) {
    shape shorter = *other;
    if (s->rank < other->rank) {
        shorter = *s;
        *s = *other;
    }
    int64_t *dims = s->dims + s->rank - shorter.rank;
    for (int i = 0; i < shorter.rank; i++) {
        if (dims[i] == 1) dims[i] = shorter.dims[i];
        if (shorter.dims[i] != 1 && shorter.dims[i] != dims[i]) return false;
    }
    return true;
}

bool shape_broadcasts_to(const shape *from, const shape *to) {
    shape both = *from;
    return shape_broadcast(&both, to) && shape_equal(&both, to);
}

ir_type type_stacked(const ir_type *t, int64_t length) {
    shape s = {t->shape.rank + 1, {length}};
    for (int i = 1; i < s.rank; i++) s.dims[i] = t->shape.dims[i - 1];
    return tensor_type(t->dtype, s);
}

ir_type type_unstacked(const ir_type *t) {
    shape s = {.rank = t->shape.rank - 1};
    for (int i = 0; i < s.rank; i++) s.dims[i] = t->shape.dims[i + 1];
    return tensor_type(t->dtype, s);
}

bool type_equal(const ir_type *a, const ir_type *b) {
    return a->kind == b->kind && a->dtype == b->dtype && shape_equal(&a->shape, &b->shape);
}

uint64_t type_hash(uint64_t hash, const ir_type *t) {
    return shape_hash(hash_word(hash, (uint64_t)t->kind << 8 | t->dtype), &t->shape);
}

bool type_check(const ir_type *t, const char *who, error *e) {
    if (t->kind == TYPE_TOKEN || t->kind == TYPE_BOX) return true;
    if (!ct_dtype_size(t->dtype))
        return fail(e, CT_ERROR_ARGUMENT, "%s: %d is not an element type", who, (int)t->dtype);
    int64_t product = 1;
    for (int i = 0; i < t->shape.rank; i++) {
        int64_t size = t->shape.dims[i];
        if (size < 0)
            return fail(e, CT_ERROR_ARGUMENT, "%s: the shape %s has a negative size", who,
                        shape_name(&t->shape).text);
        if (__builtin_mul_overflow(product, size ? size : 1, &product) || product > MAX_ELEMENTS)
            return fail(e, CT_ERROR_LIMIT,
                        "%s: the size of %s overflows: a tensor holds at most 2^48 elements", who,
                        type_name(t).text);
    }
    return true;
}

static short_text shape_after(const char *kind, const char *dtype, const shape *s) {
    short_text name;
    char *end = name.text + sizeof name.text;
    char *at = name.text + snprintf(name.text, sizeof name.text, "%s%s[", kind, dtype);
    for (int i = 0; i < s->rank; i++)
        at += snprintf(at, (size_t)(end - at), "%s%" PRId64, i ? "," : "", s->dims[i]);
    snprintf(at, (size_t)(end - at), "]");
    return name;
}

short_text shape_name(const shape *s) { return shape_after("", "", s); }

short_text type_name(const ir_type *t) {
    if (t->kind == TYPE_TOKEN) return (short_text){"token"};
    if (t->kind == TYPE_BOX) return (short_text){"box"};
    return shape_after(t->kind == TYPE_VARIABLE ? "var " : "", ct_dtype_name(t->dtype), &t->shape);
}
