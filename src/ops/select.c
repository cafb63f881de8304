/* Comparison, selection and conversion. */
#include "ops/ops.h"

#include <cotan/control.h>
#include <string.h>

static bool infer_comparison(const infer_args *a, ir_type *out) {
    if (!infer_elementwise(a, out)) return false;
    out->dtype = CT_BOOL;
    return true;
}

enum { COMPARISON = OP_ELEMENTWISE | OP_TAKES_BOOLS | OP_NO_GRADIENT };

static double equal_real(const double *x) { return x[0] == x[1]; }
static int64_t equal_integer(const int64_t *x) { return x[0] == x[1]; }

static const op_def op_equal = {
    .name = "equal",
    .inputs = 2,
    .flags = COMPARISON | OP_COMMUTATIVE,
    .infer = infer_comparison,
    .real = equal_real,
    .integer = equal_integer,
};

static double not_equal_real(const double *x) { return x[0] != x[1]; }
static int64_t not_equal_integer(const int64_t *x) { return x[0] != x[1]; }

static const op_def op_not_equal = {
    .name = "not_equal",
    .inputs = 2,
    .flags = COMPARISON | OP_COMMUTATIVE,
    .infer = infer_comparison,
    .real = not_equal_real,
    .integer = not_equal_integer,
};

static double less_real(const double *x) { return x[0] < x[1]; }
static int64_t less_integer(const int64_t *x) { return x[0] < x[1]; }
static uint64_t less_u64(const uint64_t *x) { return x[0] < x[1]; }

const op_def op_less = {
    .name = "less",
    .inputs = 2,
    .flags = COMPARISON,
    .infer = infer_comparison,
    .real = less_real,
    .integer = less_integer,
    .u64 = less_u64,
};

static double less_equal_real(const double *x) { return x[0] <= x[1]; }
static int64_t less_equal_integer(const int64_t *x) { return x[0] <= x[1]; }
static uint64_t less_equal_u64(const uint64_t *x) { return x[0] <= x[1]; }

static const op_def op_less_equal = {
    .name = "less_equal",
    .inputs = 2,
    .flags = COMPARISON,
    .infer = infer_comparison,
    .real = less_equal_real,
    .integer = less_equal_integer,
    .u64 = less_equal_u64,
};

static bool infer_where(const infer_args *a, ir_type *out) {
    if (a->in[0]->dtype != CT_BOOL)
        return infer_fail(a, "the condition is %s, not bools", type_name(a->in[0]).text);
    *out = *a->in[1];
    return infer_same_dtype(a, 1) && infer_broadcast_shape(a, &out->shape);
}

static double where_real(const double *x) { return x[0] != 0 ? x[1] : x[2]; }
static int64_t where_integer(const int64_t *x) { return x[0] ? x[1] : x[2]; }

static void where_grad(const grad_args *g, ct_tensor *dx) {
    ct_tensor zero = ct_scalar_like(g->dout[0], 0);
    if (g->needs[1]) dx[1] = ct_where(g->in[0], g->dout[0], zero);
    if (g->needs[2]) dx[2] = ct_where(g->in[0], zero, g->dout[0]);
}

static const op_def op_where = {
    .name = "where",
    .inputs = 3,
    .flags = OP_ELEMENTWISE,
    .infer = infer_where,
    .real = where_real,
    .integer = where_integer,
    .grad = where_grad,
    .grad_reads = READS_FIRST,
};

static const attr_schema cast_schema = {sizeof(cast_attrs),
                                        {ATTR_FIELD(cast_attrs, to, ATTR_DTYPE)}};

static bool infer_cast(const infer_args *a, ir_type *out) {
    *out = tensor_type(((const cast_attrs *)a->attrs)->to, a->in[0]->shape);
    return true;
}

/* Storing the element is what converts it. */
static double cast_real(const double *x) { return x[0]; }
static int64_t cast_integer(const int64_t *x) { return x[0]; }

static void cast_grad(const grad_args *g, ct_tensor *dx) {
    dx[0] = ct_cast(g->dout[0], g->types[0]->dtype);
}

const op_def op_cast = {
    .name = "cast",
    .inputs = 1,
    .flags = OP_ELEMENTWISE | OP_TAKES_HALVES,
    .attrs = &cast_schema,
    .infer = infer_cast,
    .real = cast_real,
    .integer = cast_integer,
    .grad = cast_grad,
};

static void copy_reference(const kernel_args *k) {
    memcpy(k->out->data, k->in->data, type_bytes(k->out->type));
}

static bool infer_bit_cast(const infer_args *a, ir_type *out) {
    infer_cast(a, out);
    if (out->dtype == CT_BOOL) return infer_fail(a, "a bool holds only 0 or 1; use ct_cast");
    return ct_dtype_size(out->dtype) == ct_dtype_size(a->in[0]->dtype) ||
           infer_fail(a, "the elements of %s do not have the size of %s", type_name(a->in[0]).text,
                      ct_dtype_name(out->dtype));
}

/* A copy and no alias, since passes and plans take an alias to have its input's element type. */
static const op_def op_bit_cast = {
    .name = "bit_cast",
    .inputs = 1,
    .flags = OP_NO_GRADIENT | OP_TAKES_HALVES,
    .attrs = &cast_schema,
    .infer = infer_bit_cast,
    .reference = copy_reference,
    .split = split_everywhere,
};

static void depend_grad(const grad_args *g, ct_tensor *dx) { dx[0] = g->dout[0]; }

/* The second input is only waited for, so any part of it will do. */
static void split_depend(const ir_node *node, split_rule *r) {
    const shape *x = operand_shape(node, 0), *other = operand_shape(node, 1);
    for (int i = 0; i < x->rank; i++) {
        split_axis(r, 0, i, i);
        split_axis(r, 2, i, i);
        if (i < other->rank && other->dims[i] == x->dims[i]) split_axis(r, 1, i, i);
    }
}

/* A copy of its first input that takes the second too, so that the schedule puts it after both. */
static const op_def op_depend = {
    .name = "depend",
    .inputs = 2,
    .flags = OP_TAKES_HALVES,
    .infer = infer_unchanged,
    .reference = copy_reference,
    .grad = depend_grad,
    .split = split_depend,
};

op_family select_ops = {&op_equal,    &op_not_equal, &op_less, &op_less_equal, &op_where, &op_cast,
                        &op_bit_cast, &op_depend,    NULL};

ct_tensor ct_equal(ct_tensor a, ct_tensor b) { return apply2(&op_equal, a, b, NULL); }
ct_tensor ct_not_equal(ct_tensor a, ct_tensor b) { return apply2(&op_not_equal, a, b, NULL); }
ct_tensor ct_less(ct_tensor a, ct_tensor b) { return apply2(&op_less, a, b, NULL); }
ct_tensor ct_less_equal(ct_tensor a, ct_tensor b) { return apply2(&op_less_equal, a, b, NULL); }

static ct_tensor swapped(const char *name, const op_def *op, ct_tensor a, ct_tensor b) {
    ct_context *ct = context_of(a, b);
    composite c = composite_begin(ct, name);
    return composite_end(c, apply(ct, op, (ct_tensor[]){b, a}, NULL));
}

ct_tensor ct_greater(ct_tensor a, ct_tensor b) { return swapped("greater", &op_less, a, b); }
ct_tensor ct_greater_equal(ct_tensor a, ct_tensor b) {
    return swapped("greater_equal", &op_less_equal, a, b);
}

ct_tensor ct_where(ct_tensor condition, ct_tensor a, ct_tensor b) {
    return apply3(&op_where, condition, a, b, NULL);
}

ct_tensor ct_cast(ct_tensor x, ct_dtype dtype) { return apply1(&op_cast, x, &(cast_attrs){dtype}); }

ct_tensor ct_bit_cast(ct_tensor x, ct_dtype dtype) {
    return apply1(&op_bit_cast, x, &(cast_attrs){dtype});
}

ct_tensor ct_stop_gradient(ct_tensor x) { return apply1(&op_stop_gradient, x, NULL); }

ct_tensor ct_depend(ct_tensor x, ct_tensor other) { return apply2(&op_depend, x, other, NULL); }

ct_tensor widened(ct_tensor x) { return dtype_is_half(ct_dtype_of(x)) ? ct_cast(x, CT_F32) : x; }

ct_tensor narrowed(ct_tensor result, ct_dtype dtype) {
    return dtype_is_half(dtype) ? ct_cast(result, dtype) : result;
}
