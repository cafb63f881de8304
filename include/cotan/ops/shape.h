/* Making tensors from shapes, and rearranging their elements. */
#ifndef COTAN_OPS_SHAPE_H
#define COTAN_OPS_SHAPE_H

#include <cotan/types.h>

CT_API ct_tensor ct_full(ct_context *ct, ct_dtype dtype, ct_dims shape, double value);
CT_API ct_tensor ct_zeros_like(ct_tensor like);
/* 0, 1, 2 and so on in row-major order, as i64. */
CT_API ct_tensor ct_iota(ct_context *ct, ct_dims shape);
/* Ones on a diagonal, and zeros elsewhere. Here and below, a diagonal's `offset` is its columns
 * minus its rows: 0 for the main one, and positive above that. */
CT_API ct_tensor ct_eye(ct_context *ct, ct_dtype dtype, int64_t rows, int64_t columns,
                        int64_t offset);

/* One size may be -1, for whatever is left. */
CT_API ct_tensor ct_reshape(ct_tensor x, ct_dims shape);
CT_API ct_tensor ct_broadcast(ct_tensor x, ct_dims shape);
/* Axis i of the result is axis order[i] of x. */
CT_API ct_tensor ct_transpose(ct_tensor x, ct_dims order);
CT_API ct_tensor ct_swap_axes(ct_tensor x, int64_t a, int64_t b);
/* These drop and add an axis of size 1. A new axis is numbered as in the result. */
CT_API ct_tensor ct_squeeze(ct_tensor x, int64_t axis);
CT_API ct_tensor ct_unsqueeze(ct_tensor x, int64_t axis);
/* Reverses each of a list of axes, or CT_ALL_AXES. */
CT_API ct_tensor ct_flip(ct_tensor x, ct_dims axes);
/* Along `axis`, a b becomes a b a b when tiled twice, and a a b b when repeated twice. */
CT_API ct_tensor ct_tile(ct_tensor x, int64_t axis, int64_t times);
CT_API ct_tensor ct_repeat(ct_tensor x, int64_t axis, int64_t times);

/* Positions start to stop - 1 along `axis`, where 0 <= start <= stop <= its size. */
CT_API ct_tensor ct_slice(ct_tensor x, int64_t axis, int64_t start, int64_t stop);
/* Positions start, start + step and so on, short of stop. With a negative step,
 * size > start >= stop >= -1: positions do not count from the end. */
CT_API ct_tensor ct_slice_step(ct_tensor x, int64_t axis, int64_t start, int64_t stop,
                               int64_t step);
/* A tuple of consecutive slices, whose sizes must add up to that of `axis`. */
CT_API ct_value ct_split(ct_tensor x, int64_t axis, ct_dims sizes);
/* Joins one or more tensors along `axis`. Their other sizes must be equal. */
CT_API ct_tensor ct_concat(const ct_tensor *parts, size_t count, int64_t axis);
/* Joins one or more tensors of one shape along a new axis. */
CT_API ct_tensor ct_stack(const ct_tensor *parts, size_t count, int64_t axis);

/* What lies beyond the ends of a b c. The patterns go on as far as they are needed. */
typedef enum ct_border {
    CT_BORDER_EDGE,    /* a a | a b c | c c */
    CT_BORDER_REFLECT, /* c b | a b c | b a */
    CT_BORDER_WRAP     /* b c | a b c | a b */
} ct_border;

/* These add to both ends of `axis`: zeros, `fill` broadcast, or elements of x. */
CT_API ct_tensor ct_pad(ct_tensor x, int64_t axis, int64_t before, int64_t after);
CT_API ct_tensor ct_pad_fill(ct_tensor x, int64_t axis, int64_t before, int64_t after,
                             ct_tensor fill);
CT_API ct_tensor ct_pad_border(ct_tensor x, int64_t axis, int64_t before, int64_t after,
                               ct_border border);

/* On the last two axes: x with zeros above a diagonal, or below it, or that diagonal alone. */
CT_API ct_tensor ct_tril(ct_tensor x, int64_t offset);
CT_API ct_tensor ct_triu(ct_tensor x, int64_t offset);
CT_API ct_tensor ct_diagonal(ct_tensor x, int64_t offset);

#endif
