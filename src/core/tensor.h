/* What a handle to a tensor may lead to: elements, a value being traced, or a variable. */
#ifndef COTAN_CORE_TENSOR_H
#define COTAN_CORE_TENSOR_H

#include "core/context.h"
#include "core/sharding.h"

/* An output of a node of the tape, which it holds. The node is NULL for what is not recorded. */
typedef struct tape_edge {
    struct tape_node *node;
    int output;
} tape_edge;

/* Immutable once it has been filled in, except that a plan may update a variable's value in place
 * while the variable holds the only reference. */
typedef struct tensor {
    object object;
    ir_type type;
    void *data;
    device *device;
    object *owner; /* Of the data, if this tensor is not. */
    tape_edge origin;
    bool unneeded;    /* As an argument of a user's gradient rule. */
    bool is_mirrored; /* The host can read `data`, even if the device has memory of its own. */
} tensor;

/* It may outlive its trace. The type stays good then, and `value` does not. */
typedef struct traced {
    object object;
    ir_type type;
    ir_value *value;
    uint64_t trace_serial;
    bool unneeded;
} traced;

/* What a variable starts at, while that is not computed yet. See ct_parameter_init. */
typedef struct first_values {
    /* (key, ids) gives those rows, or all of them for no ids. NULL stands for zeros. */
    struct function *compute;
    tensor *key;
} first_values;

/* `ids` may be NULL. */
tensor *first_values_of(ct_context *ct, const first_values *f, tensor *ids);
void first_values_clear(first_values *f);

typedef struct variable {
    object object;
    ir_type type; /* Of its value. */
    /* This rank's part, if it is sharded. NULL stands for first values that nothing has needed
     * yet, which are zeros for a part. */
    tensor *value;
    first_values first;
    residence residence;
    struct variable *leader; /* The one that it was made like, if any. That one has no leader. */
    object *cache;          /* Of a table that is cached, which then has no value; see src/cache. */
    object *mark;           /* By which a cache knows it. */
    struct tape_leaf *leaf; /* Once the tape has met it. */
    uint32_t revision;      /* Of all that tracing takes for granted about it. */
    bool trainable, frozen;
    bool in_use; /* By a plan that is running, which only a host call could notice. */
    char name[];
} variable;

extern const object_class tensor_class, traced_class, variable_class;

static inline bool is_a(const void *o, const object_class *class) {
    return ((const object *)o)->class == class;
}

/* The type of any of the three, and NULL for other objects. */
const ir_type *type_of(const object *o);

/* With its elements uninitialised. */
tensor *tensor_new(ct_context *ct, const ir_type *type);
tensor *tensor_zeros(ct_context *ct, const ir_type *type);
/* With elements copied from the host's memory or the device's. */
tensor *tensor_from(ct_context *ct, const ir_type *type, const void *data);
/* The same elements under another type of the same size. */
tensor *tensor_alias(ct_context *ct, tensor *of, const ir_type *type);

/* Elements that `owner` keeps alive. */
tensor *tensor_within(ct_context *ct, object *owner, void *data, const ir_type *type);
/* Whether the host's `data` can be the elements of such a tensor. If not, that is an error. */
bool check_elements(ct_context *ct, const char *who, const ir_type *type, const void *data);
/* loan.c: whether its elements are the host's, and must stay as they are. */
bool tensor_is_read_only(const tensor *t);
/* A `traced` that has a type and no value, to stand in patterns and in signatures. */
object *placeholder_new(ct_context *ct, const ir_type *type);

/* Its elements, for the host to read. */
const void *tensor_elements(const tensor *t);
/* The first element of a tensor of integers or bools. */
int64_t tensor_integer(const tensor *t);

/* Whether it is a cached table, or travels with one. */
static inline bool variable_is_cached(const variable *v) {
    return (v->leader ? v->leader : v)->cache;
}
/* It changes whenever a trace that has met the variable would go otherwise. */
static inline uint32_t variable_revision(const variable *v) {
    return v->revision + (v->leader ? v->leader->revision : 0);
}
/* Parts it from its leader. It must not be cached. */
void variable_detach(variable *v);
/* With no value yet. */
variable *variable_new(ct_context *ct, const char *who, const char *name, const ir_type *type);
/* False, with an error, if it is in use. */
bool variable_is_free(ct_context *ct, const variable *v);
/* The same, and false too if it is cached. */
bool variable_is_plain(ct_context *ct, const variable *v);
/* The same, and false too if it is sharded. Afterwards it has a value. */
bool variable_is_whole(ct_context *ct, variable *v);
/* Computes its first values, if it has no value yet. */
bool variable_fill(ct_context *ct, variable *v);
/* With a whole value. */
void variable_set(variable *v, tensor *owned);
/* Gives the variable a value that a plan may write to, by a copy if anybody else holds it. */
bool variable_unshare(ct_context *ct, variable *v);

/* The type of what a handle leads to, or NULL and an error if that is not one of the three. */
const ir_type *operand_type(ct_context *ct, ct_tensor x, const char *who);
static inline bool is_tensor(const object *o) {
    return is_a(o, &tensor_class) || is_a(o, &traced_class);
}
/* A new reference to a variable's value, or to any other object itself. Takes NULL. */
object *value_of(ct_context *ct, object *o);
/* A new reference to a `tensor` or a `traced`. A variable is read. */
object *operand_get(ct_context *ct, ct_tensor x, const char *who);

#endif
