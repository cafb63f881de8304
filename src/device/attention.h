/* Attention and its backward pass, as kernels of any device take them. */
#ifndef COTAN_DEVICE_ATTENTION_H
#define COTAN_DEVICE_ATTENTION_H

#include <stdbool.h>
#include <stdint.h>

/* All forms but the first keep the meaning of attention that was spelled out. */
typedef enum attention_form {
    ATTENTION_OWN,           /* That of ct_attention. */
    ATTENTION_SOFTMAX,       /* The weights are a plain softmax, so a fully hidden row is NaN. */
    ATTENTION_SPARES_FINITE, /* They are a softmax with that attribute. */
    ATTENTION_CLEARS_NANS,   /* They are a plain softmax, with 0 for each NaN. */
    ATTENTION_FORMS
} attention_form;

/* The first fields mean what they do in ct_attention_options, but the scale is as given. */
typedef struct attention_attrs {
    bool masked, causal;
    int64_t query_offset;
    double scale, dropout;
    int64_t form;
    /* In a spelled-out form: the score of a hidden key. There, `causal` acts before the mask. */
    double fill;
    int64_t first_draw; /* Of dropout, if these are some of a larger batch's rows. */
} attention_attrs;

/* The forward pass reads those before Y, and writes Y and NOTES. The backward pass reads those
 * before DQ, and writes the rest. The scores that DSCORES belongs to are scaled and masked. */
typedef enum attention_operand {
    ATTENTION_Q,
    ATTENTION_K,
    ATTENTION_V,
    ATTENTION_MASK,
    ATTENTION_DROPOUT_KEY,
    ATTENTION_Y,
    ATTENTION_NOTES,
    ATTENTION_DY,
    ATTENTION_DQ,
    ATTENTION_DK,
    ATTENTION_DV,
    ATTENTION_DSCORES,
    ATTENTION_OPERANDS
} attention_operand;

/* How many numbers a forward kernel may note about each query, for its backward kernel. */
enum { NOTES_PER_QUERY = 3 };

enum { MAX_HEAD_AXES = 6 };

/* An operand as a stack of matrices in one of the kernel's buffers. The elements are multiplied by
 * `factor` once they are read, or before they are written. */
typedef struct strided {
    int buffer; /* Negative for an operand that is not there, or a gradient that nothing needs. */
    int64_t offset, head_strides[MAX_HEAD_AXES], pitch;
    int64_t step; /* Between columns. It is 1, or in a mask perhaps 0. */
    double factor;
} strided;

/* Only Q, K, V, DY, the gradients of the first three, and Y where it is read, have a factor other
 * than 1. The notes are dense, and the mask is seen in the shape of the scores. */
typedef struct attention_problem {
    attention_attrs attrs;
    bool backward, bool_mask;
    int head_axes;
    int64_t heads[MAX_HEAD_AXES], head_count; /* The axes of Q before its last two. */
    int64_t group;                            /* How many share a key head, along the last. */
    int64_t queries, keys, depth, value_depth;
    strided operands[ATTENTION_OPERANDS];
} attention_problem;

#endif
