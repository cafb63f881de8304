/* One descriptor holds all that is known about an operator. The IR reads only its first part; the
 * hooks for later layers take structs that core/op.h completes. */
#ifndef COTAN_IR_OP_H
#define COTAN_IR_OP_H

#include "ir/attr.h"
#include "ir/layout.h"

typedef struct op_def op_def;
struct ir_node;
struct grad_args;
struct kernel_args;
struct decompose_args;
struct split_rule;

enum {
    /* Limits for operators with `infer`. Those with `verify` have none. */
    OP_MAX_INPUTS = 8,
    OP_MAX_OUTPUTS = 4
};

typedef enum op_flag {
    /* Each result element depends on the inputs' elements at its position, after broadcasting. */
    OP_ELEMENTWISE = 1 << 0,
    OP_COMMUTATIVE = 1 << 1,
    /* Folds the axes in its reduce_attrs to size 1, with `combine`. */
    OP_REDUCTION = 1 << 2,
    /* The result is the input's bytes, so it needs no kernel. */
    OP_ALIAS = 1 << 3,
    /* Widening halves would gain nothing, since it only copies elements or rounds each once. */
    OP_TAKES_HALVES = 1 << 15,
    /* Input 0 and output 0 are tokens. */
    OP_EFFECT = 1 << 4,
    /* Its kernel may reject the data. */
    OP_FALLIBLE = 1 << 5,
    /* The gradient is zero by definition, so there is no rule. */
    OP_NO_GRADIENT = 1 << 6,
    /* An elementwise operator that takes bools as well as numbers. */
    OP_TAKES_BOOLS = 1 << 7,
    /* Its attributes are call_attrs. */
    OP_CALL = 1 << 8,
    /* Its plain kernel may write its result over its first input. */
    OP_IN_PLACE = 1 << 9,
    /* Its inputs and results have one rank, and it treats all axes alike but those in its attribute
     * `axis` or `axes`. So it can take transposed inputs, if that attribute follows them. */
    OP_ALONG_AXES = 1 << 10,
    /* Other ranks wait for it. Its attributes start with its mesh. */
    OP_COLLECTIVE = 1 << 11
} op_flag;

/* What a gradient rule may read besides types. It gets nothing else. */
enum {
    READS_FIRST = 1,
    READS_SECOND = 2,
    READS_THIRD = 4,
    READS_INPUTS = (1 << OP_MAX_INPUTS) - 1,
    READS_OUTPUT = 1 << OP_MAX_INPUTS /* All of them. */
};

typedef struct infer_args {
    const op_def *op;
    const ir_type *const *in;
    const void *attrs;
    error *error;
} infer_args;

struct op_def {
    const char *name;
    int inputs;
    int outputs; /* 0 means 1. */
    bool has_regions;
    unsigned flags;
    const attr_schema *attrs;

    /* An operator has one of these two. `infer` checks the inputs and the attributes, trusting
     * neither, and computes the result types. `verify` is for operators whose nodes declare their
     * own inputs and results, and checks such a node. */
    bool (*infer)(const infer_args *a, ir_type *out);
    bool (*verify)(const struct ir_node *node);

    /* Sets dx[i] to the cotangent of input i, with ordinary operators. What it leaves alone is
     * zero. An elementwise rule need not undo broadcasting. */
    void (*grad)(const struct grad_args *g, ct_tensor *dx);
    unsigned grad_reads;

    /* For a fused operator: its results in terms of simpler ones, which is what runs unless the
     * device has a kernel for it. Gradients are taken before that, by its own rule. */
    void (*decompose)(const struct decompose_args *d, ct_tensor *out);

    /* How its work can be shared among ranks. The flags above may say enough. With neither, every
     * rank does all of it. */
    void (*split)(const struct ir_node *node, struct split_rule *rule);

    /* The plain kernel: the specification of the tuned ones, and what runs where there is none. */
    void (*reference)(const struct kernel_args *k);
    /* The working memory that `reference` needs, if any. Such an operator is never folded. */
    size_t (*scratch_bytes)(const ir_type *const *in, const void *attrs);
    /* An elementwise operator on one element, by whether its last input is a float. It takes only
     * the kinds of number that it has a function for. */
    double (*real)(const double *x);
    int64_t (*integer)(const int64_t *x);
    uint64_t (*u64)(const uint64_t *x); /* Only where `integer` would be wrong from 2^63 on. */
    /* The binary operator that a reduction or the like folds with, and what nothing folds to. */
    const op_def *combine;
    double identity;
    /* For an operator that only picks elements: turns its input's layout into its result's. */
    void (*view)(const void *attrs, const shape *in, layout *l);
};

typedef struct reduce_attrs {
    axis_set axes;
} reduce_attrs;

static inline int op_output_count(const op_def *op) { return op->outputs ? op->outputs : 1; }

/* An exchange is a collective that users call, and that has no token. Whether a value is used or
 * needs a gradient differs from rank to rank. So an exchange is never dead, and every backward pass
 * through its region runs its rule, with no cotangent if need be. */
static inline bool op_is_exchange(const op_def *op) {
    return (op->flags & (OP_COLLECTIVE | OP_EFFECT)) == OP_COLLECTIVE;
}

/* Whether halves become f32 before they reach it or its gradient rule. */
static inline bool op_widens_halves(const op_def *op) {
    return op->infer && !op->view && !(op->flags & (OP_ALIAS | OP_TAKES_HALVES | OP_EFFECT));
}

/* Runs `infer`, and checks the kinds of the inputs and the sizes of the results. */
bool op_infer(const op_def *op, const ir_type *const *in, const void *attrs, ir_type *out,
              error *e);

/* For `infer`: records "OPERATOR: message" and returns false. */
bool infer_fail(const infer_args *a, const char *format, ...) CT_PRINTF(2, 3);

#endif
