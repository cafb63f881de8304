/* Shapes and types. Both are small and passed by value, and every size in them is known. */
#ifndef COTAN_IR_TYPE_H
#define COTAN_IR_TYPE_H

#include "base/error.h"
#include "ir/dtype.h"

enum { MAX_RANK = CT_MAX_RANK };

/* No product of a checked shape's sizes exceeds this, so index arithmetic cannot overflow. */
#define MAX_ELEMENTS (INT64_C(1) << 48)

/* A shape, or any other list with an entry for each axis. */
typedef struct shape {
    int rank;
    int64_t dims[MAX_RANK];
} shape;

/* Bit i stands for axis i. */
typedef uint32_t axis_set;

static inline bool has_axis(axis_set axes, int axis) { return axes >> axis & 1; }

bool shape_equal(const shape *a, const shape *b);
uint64_t shape_hash(uint64_t hash, const shape *s);
/* The product of the sizes of axes `from` to `to` - 1. */
int64_t shape_product(const shape *s, int from, int to);
static inline int64_t shape_count(const shape *s) { return shape_product(s, 0, s->rank); }
/* Widens `s` so that `other` broadcasts to it too. False, with `s` spoilt, if the two clash. */
bool shape_broadcast(shape *s, const shape *other);
bool shape_broadcasts_to(const shape *from, const shape *to);

typedef enum type_kind {
    TYPE_TENSOR,
    TYPE_VARIABLE, /* A reference to a place that holds a tensor of this dtype and shape. */
    TYPE_TOKEN,    /* No data. Effects pass one along, which gives them their order. */
    TYPE_BOX       /* An immutable record of tensors and boxes, whose reader knows what it holds. */
} type_kind;

typedef struct ir_type {
    type_kind kind;
    ct_dtype dtype;
    shape shape;
} ir_type;

static inline ir_type token_type(void) { return (ir_type){.kind = TYPE_TOKEN}; }
static inline ir_type box_type(void) { return (ir_type){.kind = TYPE_BOX}; }
static inline ir_type tensor_type(ct_dtype dtype, shape s) {
    return (ir_type){TYPE_TENSOR, dtype, s};
}

static inline int64_t type_count(const ir_type *t) { return shape_count(&t->shape); }
static inline size_t type_bytes(const ir_type *t) {
    return (size_t)type_count(t) * ct_dtype_size(t->dtype);
}
static inline bool type_is_float(const ir_type *t) {
    return t->kind == TYPE_TENSOR && ct_dtype_is_float(t->dtype);
}

static inline bool type_has_cotangent(const ir_type *t) {
    return type_is_float(t) || t->kind == TYPE_BOX;
}
/* With a new first axis. The type must have room for it. */
ir_type type_stacked(const ir_type *t, int64_t length);
/* Without its first axis. */
ir_type type_unstacked(const ir_type *t);

bool type_equal(const ir_type *a, const ir_type *b);
uint64_t type_hash(uint64_t hash, const ir_type *t);
/* Checks the element type, that no size is negative, and MAX_ELEMENTS. */
bool type_check(const ir_type *t, const char *who, error *e);

/* For messages: `type_name(t).text` is "f32[2,3]", and `shape_name(s).text` is "[2,3]". */
typedef struct short_text {
    char text[24 * (MAX_RANK + 1)];
} short_text;

short_text shape_name(const shape *s);
short_text type_name(const ir_type *t);

#endif
