/* What ONNX's operators are written against. Each is a row in its family's table, and a function
 * that calls the public API, so the same code runs eagerly and under the tracer.
 *
 * A function runs in a scope of its own. Errors stick, so it need not check each call, but it must
 * not index, divide or loop by what a failed one returned. The runner puts the node's name before
 * an error. A sequence is a list, and an optional is a tuple of one item or none. */
#ifndef COTAN_ONNX_OPS_OPERATOR_H
#define COTAN_ONNX_OPS_OPERATOR_H

#include "onnx/model.h"

#define ONNX_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* One node being run. */
typedef struct onnx_call {
    ct_context *ct;
    const onnx_model *model;
    const onnx_node *node;
    int64_t version; /* Of the operator's opset. */
    const ct_value *in;
    size_t input_count, output_count; /* With those that are left out. */
    /* Has room for `output_count` results, and at least ONNX_MIN_OUTPUTS. */
    ct_value *out;
    struct onnx_run *run;
} onnx_call;

enum { ONNX_MIN_OUTPUTS = 8 };

/* What an operator does with an input. It decides which of a file's tensors are trainable. */
typedef enum onnx_role {
    ROLE_VALUE = 'x',     /* Computes with it, and may give it a gradient. */
    ROLE_WEIGHT = 'w',    /* The same, in a place that is meant for a weight or a bias. */
    ROLE_MOVED = 'v',     /* Only moves, picks, joins or converts its elements. */
    ROLE_SETTING = 's',   /* A size, index, condition, bound or label, or only its type is read. */
    ROLE_MASK = 'm',      /* An attention mask. */
    ROLE_ROTARY = 'r',    /* A table of sines or cosines. */
    ROLE_STATISTIC = 't', /* A running mean or variance. */
    ROLE_QUANTIZED = 'q', /* Quantised elements. */
    ROLE_CALIBRATION = 'c', /* Their scale or zero point. */
} onnx_role;

struct onnx_op {
    const char *name;
    /* A letter of onnx_role for each input, in capitals if every version requires it. A final *
     * lets the last letter repeat. A node with fewer or more inputs is refused. */
    const char *inputs;
    /* All that any version has, parted by spaces. A node with another is refused. */
    const char *attributes;
    /* One of these three. */
    void (*run)(onnx_call *c);
    ct_tensor (*unary)(ct_tensor x);
    ct_tensor (*binary)(ct_tensor a, ct_tensor b);
    /* The oldest opset in which it has a meaning that is implemented. 0 means ONNX_OLDEST_OPSET,
     * and 1 for Microsoft's. */
    int since;
    /* What it refuses, or does in its own way, for the manual's table. */
    const char *limits;
};

/* The families, each closed by a row with no name. registry.c lists them. */

/* Arithmetic. */
extern const onnx_op onnx_arithmetic_ops[];
extern const onnx_op onnx_logic_ops[];
extern const onnx_op onnx_activation_ops[];
extern const onnx_op onnx_reduce_ops[];
extern const onnx_op onnx_product_ops[];
extern const onnx_op onnx_random_ops[];
extern const onnx_op onnx_signal_ops[];
extern const onnx_op onnx_quantize_ops[];
extern const onnx_op onnx_quantized_product_ops[];
extern const onnx_op onnx_microsoft_quantize_ops[];
extern const onnx_op onnx_microsoft_quantized_product_ops[];

/* Shapes and indexing. */
extern const onnx_op onnx_create_ops[], onnx_find_ops[], onnx_gather_ops[], onnx_reshape_ops[],
    onnx_sequence_ops[], onnx_slice_ops[], onnx_suppress_ops[];

/* Images. */
extern const onnx_op onnx_conv_ops[], onnx_pool_ops[], onnx_image_norm_ops[], onnx_resize_ops[],
    onnx_sample_ops[], onnx_roi_ops[];

/* Neural networks. */
extern const onnx_op onnx_softmax_ops[];
extern const onnx_op onnx_dropout_ops[];
extern const onnx_op onnx_layer_norm_ops[];
extern const onnx_op onnx_loss_ops[];
extern const onnx_op onnx_attention_ops[];
extern const onnx_op onnx_rotary_ops[];
extern const onnx_op onnx_linear_attention_ops[];
extern const onnx_op onnx_recurrent_ops[];
extern const onnx_op onnx_microsoft_softmax_ops[];
extern const onnx_op onnx_microsoft_layer_norm_ops[];
extern const onnx_op onnx_microsoft_attention_ops[];
extern const onnx_op onnx_microsoft_grouped_attention_ops[];
extern const onnx_op onnx_microsoft_rotary_ops[];
extern const onnx_op onnx_microsoft_fused_ops[];

/* Control flow. */
extern const onnx_op onnx_control_ops[];

/* registry.c: the operator, or NULL. The standard's domain is "". */
const onnx_op *onnx_find_op(const char *domain, const char *name);
/* Each in turn, and NULL past the end. */
const onnx_op *onnx_op_at(size_t index, const char **domain);
onnx_role onnx_role_of(const onnx_op *op, size_t input);

/* call.c: inputs and outputs. */

/* CT_NONE if it is left out. */
ct_value input(const onnx_call *c, size_t index);
bool has_input(const onnx_call *c, size_t index);
bool wants_output(const onnx_call *c, size_t index);
int64_t rank_of(ct_tensor x);

/* These fail the call, and return poison: for a node that breaks the standard, and for one that
 * asks for what Cotan lacks. */
ct_value invalid(const onnx_call *c, const char *format, ...) CT_PRINTF(2, 3);
ct_value unsupported(const onnx_call *c, const char *format, ...) CT_PRINTF(2, 3);

/* Zeroed memory that lives until the node is done. NULL on failure. */
void *call_alloc(const onnx_call *c, size_t count, size_t size);

/* attributes.c: one of another type is an error. */

/* NULL if it is absent. */
const onnx_attribute *find_attribute(const onnx_node *node, const char *name);
bool has_attribute(const onnx_call *c, const char *name);
/* The same, but it is an error if it is absent. */
bool require_attribute(const onnx_call *c, const char *name);
int64_t int_attribute(const onnx_call *c, const char *name, int64_t otherwise);
double float_attribute(const onnx_call *c, const char *name, double otherwise);
const char *text_attribute(const onnx_call *c, const char *name, const char *otherwise);
/* Empty if it is absent. */
ct_dims ints_attribute(const onnx_call *c, const char *name);
/* Among words that are parted by spaces, or -1. They may be NULL. */
int word_position(const char *words, const char *word);
/* The text's position among `choices`, which are parted by spaces. 0 if it is absent. */
int choice_attribute(const onnx_call *c, const char *name, const char *choices);
/* An element type that Cotan lacks is refused by name. */
ct_dtype dtype_attribute(const onnx_call *c, const char *name, ct_dtype otherwise);

/* known.c: elements that C code needs, since they decide a shape. Small inputs of the model that
 * they come from join the key of its plans. If they depend on other data, these fail in such a way
 * that the node is run eagerly instead. On failure they give 0, or nothing. */

typedef struct onnx_reals {
    const double *values;
    int64_t count;
} onnx_reals;

/* `x`, with its elements. */
ct_tensor known(const onnx_call *c, ct_tensor x);
/* The same for data, which never joins the key: an operator such as NonZero would compile again at
 * each call. */
ct_tensor known_data(const onnx_call *c, ct_tensor x);
/* All elements of `x`, which may be CT_NONE. They live until the node is done. */
ct_dims known_ints(const onnx_call *c, ct_tensor x);
onnx_reals known_reals(const onnx_call *c, ct_tensor x);
/* The only element of an input. */
int64_t known_int(const onnx_call *c, size_t index, int64_t otherwise);
double known_real(const onnx_call *c, size_t index, double otherwise);
/* For a list that later opsets moved from an attribute to an input: whichever the node has. */
ct_dims moved_ints(const onnx_call *c, const char *attribute, size_t index);

/* call.c: what many families need. */

/* From 0 to rank - 1. One out of range is an error, and gives 0. */
int64_t checked_axis(const onnx_call *c, int64_t axis, int64_t rank);
/* Whether `x` has this rank. If not, that is an error which calls it `what`. */
bool has_rank(const onnx_call *c, ct_tensor x, int64_t rank, const char *what);
/* `x` with one axis in another place. */
ct_tensor move_axis(ct_tensor x, int64_t from, int64_t to);
/* An i64 vector. */
ct_tensor ints_tensor(ct_context *ct, ct_dims values);
/* A new key for random numbers, from the node's `seed` attribute and the model's count of draws. */
ct_tensor next_key(const onnx_call *c);

#endif
