/* The operators that other layers or other families refer to, by family. */
#ifndef COTAN_OPS_OPS_H
#define COTAN_OPS_OPS_H

#include "core/arguments.h"
#include "core/builtin.h"
#include "core/op.h"
#include "core/tensor.h"
#include "device/problem.h"

#include <cotan/ops.h>

/* registry.c. Each family lists its operators, and ends the list with NULL. */
typedef const op_def *const op_family[];
extern op_family arithmetic_ops, bound_ops, rounding_ops, logic_ops, math_ops, trigonometry_ops,
    activation_ops, select_ops;

extern op_family reduce_ops, statistics_ops, cumsum_ops, sort_ops;

extern op_family shape_ops, slice_ops, join_ops, index_ops, label_ops, untake_ops, put_ops,
    locate_ops, merge_ops, bag_ops;

extern op_family matmul_ops, packed_ops, solve_ops, conv_ops, pool_ops;

extern op_family random_ops, softmax_ops, norm_ops, attention_ops, cross_entropy_ops;

extern op_family collective_ops, mark_ops;

extern op_family sparse_ops, adam_ops, region_ops, control_ops, blocks_ops, box_ops, row_fusion_ops;

/* Operator number `index` of all that there are, or NULL past the last. */
const op_def *op_at(size_t index);
const op_def *op_find(const char *name, size_t length);

/* infer.c */
/* Inputs of one type that the operator has a function for, broadcast together. */
bool infer_elementwise(const infer_args *a, ir_type *out);
bool infer_broadcast_shape(const infer_args *a, shape *out);
/* Inputs `first` and up have one element type. */
bool infer_same_dtype(const infer_args *a, int first);
/* All inputs are floats of one type. */
bool infer_floats(const infer_args *a);
/* The same, but integers will do. */
bool infer_numbers(const infer_args *a);
bool infer_axis(const infer_args *a, int64_t axis, int rank);
/* Whether a result can have this many axes. */
bool infer_rank(const infer_args *a, int rank);
/* For a public function: whether all the operands are floats of one type, or numbers of one. */
bool check_floats(ct_context *ct, const char *who, const ct_tensor *operands, size_t count);
bool check_factors(ct_context *ct, const char *who, const ct_tensor *operands, size_t count);
/* Records that a result cannot have some size, and returns false. One that is `too_large` is past
 * the limit on elements, which the message then ends with. Any other is a bad argument. */
bool refuse_size(error *e, bool too_large, const char *format, ...) CT_PRINTF(3, 4);

/* arithmetic.c, bounds.c */
extern const op_def op_add, op_sub, op_mul, op_div, op_neg, op_square, op_maximum, op_minimum;
/* dout * derivative, except that a zero `dout` gives zero even against an infinity or a NaN. It is
 * differentiated as a plain product: a `where` would cut second derivatives at a zero cotangent. */
extern const op_def op_mul_zero;
ct_tensor mul_zero(ct_tensor dout, ct_tensor derivative);

/* logic.c, trigonometry.c, activations.c */
extern const op_def op_or, op_tanh, op_relu;
/* gate(x, y) is y where x is positive, and else 0. */
extern const op_def op_gate;

/* select.c */
typedef struct cast_attrs {
    ct_dtype to;
} cast_attrs;
extern const op_def op_cast, op_less;
/* For a composed function that must round a half only once: x as f32 if it is a half, and the
 * result back in the type that x had. Neither does anything for other types. */
ct_tensor widened(ct_tensor x);
ct_tensor narrowed(ct_tensor result, ct_dtype dtype);

/* reduce.c */
extern const op_def op_sum, op_max, op_min;
/* Undoes broadcasting: sums x down to a shape that broadcasts to its own. */
ct_tensor sum_to_shape(ct_tensor x, const shape *to);
/* For the gradient of a maximum or minimum: the elements that tie for it, and the share of each. */
ct_tensor attains(ct_tensor x, ct_tensor extremum);
ct_tensor share_among(ct_tensor dout, ct_tensor count);

/* shape.c */
typedef struct shape_attrs {
    shape shape;
} shape_attrs;
typedef struct transpose_attrs {
    shape order;
} transpose_attrs;
extern const op_def op_reshape, op_broadcast, op_transpose, op_iota;
ir_value *emit_zeros(ir_builder b, const ir_type *type);
/* Gives back a value that has the shape already, and NULL for NULL. */
ir_value *emit_reshape(ir_builder b, ir_value *value, shape s);
/* Whether it is a single constant zero, broadcast or not. */
bool is_zeros(const ir_value *value);

/* slice.c */
typedef struct slice_attrs {
    int64_t axis, start, stop;
} slice_attrs;
extern const op_def op_slice;

/* untake.c. The transpose of ct_take: zeros with `size` positions along `axis`, which counts from
 * the start, and each part added where it would be taken from. */
ct_tensor untake(ct_tensor part, ct_tensor indices, int64_t axis, int64_t size);

/* join.c */
typedef struct pad_attrs {
    int64_t axis, before, after;
} pad_attrs;
typedef struct concat_attrs {
    int64_t axis;
} concat_attrs;
extern const op_def op_pad, op_concat;
/* A concat of any number of parts, none of them empty. It is only for a device that fuses. */
extern const op_def op_join;
/* add(x, pad(y)) in place, so that the gradients of many slices cost only their own sizes. */
extern const op_def op_add_padded;

/* labels.c. The labels as i64, or an error that names one out of range. */
ct_tensor checked_labels(ct_tensor labels, int64_t classes);
/* The element at each label [..., 1] of x [..., classes], or 0 for a label out of range. */
ct_tensor picked_by(ct_tensor x, ct_tensor labels);

/* matmul.c */
typedef struct matmul_attrs {
    bool transpose_a, transpose_b; /* Of the last two axes. The axes before them must be equal. */
    bool bf16; /* Its f32 operands are rounded. This is set only after differentiation. */
} matmul_attrs;
extern const op_def op_matmul;
static inline shape batch_of(shape matrices) {
    matrices.rank -= 2;
    return matrices;
}
matmul_problem matmul_problem_of(const ir_type *a, const ir_type *b, const matmul_attrs *attrs);

/* packed.c. A right operand in a layout of the device's own, as a vector of `size` elements, and a
 * product of matrices that reads one. */
typedef struct pack_right_attrs {
    int64_t size;
    bool transposed;
} pack_right_attrs;
typedef struct packed_matmul_attrs {
    int64_t columns;
    bool transpose_a;
} packed_matmul_attrs;
extern const op_def op_pack_right, op_packed_matmul;
/* For a node of either. That of pack_right has one row. */
matmul_problem packed_problem_of(const ir_node *node);

/* conv.c, pool.c. These return false for a node that is not of their kind. */
extern const op_def op_conv;
bool conv_problem_of(const ir_node *node, conv_problem *out);
bool pool_problem_of(const ir_node *node, pool_problem *out);

/* work.c. Of a product or a convolution, and 0 for any other node. */
double multiply_adds(const ir_node *node);

/* random.c, dropout.c. As the public functions, with the draws counted from `first`. */
ct_tensor uniform_from(ct_tensor key, ct_dtype dtype, ct_dims dims, int64_t first);
ct_tensor dropout_from(ct_tensor x, ct_tensor key, double rate, int64_t first);

/* sparse.c */
extern const op_def op_lookup;
/* The row-sparse gradient of a lookup's table. */
ct_value lookup_gradient(ct_tensor ids, ct_tensor cotangent);
/* Either may be row-sparse. The sum is if both are. */
ct_value add_gradients(ct_value a, ct_value b);

/* region.c */
typedef struct vjp_attrs {
    int64_t variables;
    int64_t effects; /* A ct_effects. */
    bool batched;    /* The cotangents and gradients have a further first axis. */
} vjp_attrs;
/* (token, tensors..., variables..., cotangents...) -> token, values..., a gradient for each tensor
 * and variable. Its region maps (token, tensors...) to (token, values...), and the cotangents are
 * those of the first values. */
extern const op_def op_vjp;
/* Both of these compute their region, which captures nothing, as one kernel. A loop holds views of
 * its parameters, elementwise operators, and reductions over one set of axes. A product holds a
 * matmul or a conv of its first two parameters, then an epilogue, whose bias has one axis. */
extern const op_def op_fused_loop, op_fused_product;
/* The same for a pass of attention, the views that it reads through, and the transposes and joins
 * that place its results. Either side may also multiply by a constant. */
extern const op_def op_fused_attention;
/* ACTIVATION_NONE for an operator that no epilogue can hold. */
activation activation_of(const op_def *op);
epilogue epilogue_of(const ir_node *fused_product);
enum {
    /* The most elementwise operators and reductions in one loop. */
    LARGEST_FUSED_LOOP = 48,
    /* A loop may go on to use a reduction's result only if it reduces the last axes, and they have
     * at most this many elements. */
    LONGEST_FUSED_ROW = 4096
};

#endif
