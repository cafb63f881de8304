/* An operator's attributes are a plain struct. A table of its fields lets the IR copy, compare,
 * hash, print and parse it without knowing the operator. */
#ifndef COTAN_IR_ATTR_H
#define COTAN_IR_ATTR_H

#include "ir/type.h"

/* A constant's elements, in host memory that lives as long as the module. */
typedef struct literal {
    ir_type type;
    const void *data;
} literal;

typedef enum attr_kind {
    ATTR_INT,      /* int64_t */
    ATTR_OFFSET,   /* An int64_t that is printed only if it is not 0. */
    ATTR_REAL,     /* double */
    ATTR_BOOL,     /* bool */
    ATTR_FLAG,     /* A bool that is printed only if it is set. */
    ATTR_DTYPE,    /* ct_dtype */
    ATTR_AXES,     /* axis_set */
    ATTR_SHAPE,    /* shape */
    ATTR_LITERAL,  /* literal */
    ATTR_FUNCTION, /* ir_function * */
    ATTR_OBJECT    /* A pointer to something of the host's, which has no text. */
} attr_kind;

typedef struct attr_field {
    const char *name;
    attr_kind kind;
    size_t offset;
} attr_field;

enum { MAX_ATTR_FIELDS = 8 };

typedef struct attr_schema {
    size_t size;
    attr_field fields[MAX_ATTR_FIELDS + 1]; /* Ends with a NULL name. */
} attr_schema;

#define ATTR_FIELD(type, member, kind)                                                             \
    { #member, kind, offsetof(type, member) }

static inline const void *attr_at(const void *attrs, const attr_field *field) {
    return (const char *)attrs + field->offset;
}

/* A NULL schema means no attributes. Large literals are equal only if they share their memory. */
bool attrs_equal(const attr_schema *schema, const void *a, const void *b);
uint64_t attrs_hash(uint64_t hash, const attr_schema *schema, const void *attrs);

#endif
