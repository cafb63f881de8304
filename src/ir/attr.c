#include "ir/attr.h"

#include "base/table.h"

#include <string.h>

/* In bytes: the most that folding makes, so that equal work on equal constants is still shared. */
enum { LARGEST_COMPARED_LITERAL = 8192 };

static size_t plain_size(attr_kind kind) {
    switch (kind) {
    case ATTR_REAL: return sizeof(double);
    case ATTR_BOOL:
    case ATTR_FLAG: return sizeof(bool);
    case ATTR_DTYPE: return sizeof(ct_dtype);
    case ATTR_AXES: return sizeof(axis_set);
    case ATTR_FUNCTION:
    case ATTR_OBJECT: return sizeof(void *);
    default: return sizeof(int64_t);
    }
}

/* By bits, so that 0 and -0 differ. */
static bool literal_equal(const literal *a, const literal *b) {
    if (!type_equal(&a->type, &b->type)) return false;
    size_t bytes = type_bytes(&a->type);
    return a->data == b->data ||
           (bytes <= LARGEST_COMPARED_LITERAL && memcmp(a->data, b->data, bytes) == 0);
}

static uint64_t literal_hash(uint64_t hash, const literal *l) {
    size_t bytes = type_bytes(&l->type);
    hash = type_hash(hash, &l->type);
    return bytes <= LARGEST_COMPARED_LITERAL ? hash_bytes(hash, l->data, bytes)
                                             : hash_pointer(hash, l->data);
}

static bool field_equal(attr_kind kind, const void *a, const void *b) {
    switch (kind) {
    case ATTR_SHAPE: return shape_equal(a, b);
    case ATTR_LITERAL: return literal_equal(a, b);
    default: return memcmp(a, b, plain_size(kind)) == 0;
    }
}

static uint64_t field_hash(uint64_t hash, attr_kind kind, const void *value) {
    switch (kind) {
    case ATTR_SHAPE: return shape_hash(hash, value);
    case ATTR_LITERAL: return literal_hash(hash, value);
    default: return hash_bytes(hash, value, plain_size(kind));
    }
}

bool attrs_equal(const attr_schema *schema, const void *a, const void *b) {
    if (!schema) return true;
    for (const attr_field *f = schema->fields; f->name; f++)
        if (!field_equal(f->kind, attr_at(a, f), attr_at(b, f))) return false;
    return true;
}

uint64_t attrs_hash(uint64_t hash, const attr_schema *schema, const void *attrs) {
    if (!schema) return hash;
    for (const attr_field *f = schema->fields; f->name; f++)
        hash = field_hash(hash, f->kind, attr_at(attrs, f));
    return hash;
}
