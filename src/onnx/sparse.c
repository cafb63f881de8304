/* Sparse tensors, which Cotan holds dense. An index is a position in row-major order, or a row of
 * coordinates. */
#include "onnx/file.h"

#include <string.h>

static bool check_parts(const onnx_model *m, const Onnx__SparseTensor *s) {
    const Onnx__Tensor *values = s->values, *indices = s->indices;
    if (values->n_dims != 1) return onnx_bad_tensor(m, values, "is sparse, but is not a list");
    if (!indices)
        return !values->dims[0] || onnx_bad_tensor(m, values, "is sparse, but has no indices");
    ct_dtype dtype = onnx_exact_dtype(indices->data_type);
    bool has_rows = indices->n_dims == 2 && indices->dims[1] == (int64_t)s->n_dims;
    return (dtype >= CT_I8 && dtype <= CT_I64 && (has_rows || indices->n_dims == 1) &&
            indices->dims[0] == values->dims[0]) ||
           onnx_bad_tensor(m, values, "has sparse indices of the wrong type or shape");
}

/* -1 if it is out of range. */
static int64_t position_of(const int64_t *index, ct_dims shape) {
    int64_t position = 0;
    for (int64_t i = 0; i < shape.count; i++) {
        if (index[i] < 0 || index[i] >= shape.values[i]) return -1;
        position = position * shape.values[i] + index[i];
    }
    return position;
}

static void scatter(const onnx_model *m, const Onnx__SparseTensor *s, onnx_bytes dense) {
    size_t size = ct_dtype_size(onnx_exact_dtype(s->values->data_type));
    int64_t count = (int64_t)(dense.len / size);
    ct_dims shape = {&count, 1};
    if (s->indices->n_dims == 2) shape = (ct_dims){s->dims, (int64_t)s->n_dims};
    onnx_bytes values = onnx_elements(m, s->values);
    onnx_bytes indices = onnx_encode(onnx_decode(m, s->indices), CT_I64);
    const int64_t *index = (const void *)indices.data;
    for (size_t at = 0; index && at < values.len; at += size, index += shape.count) {
        int64_t position = position_of(index, shape);
        if (position < 0) {
            onnx_bad_tensor(m, s->values, "has a sparse index out of range");
            break;
        }
        memcpy(dense.data + (size_t)position * size, values.data + at, size);
    }
    ct_free(m->ct, values.data);
    ct_free(m->ct, indices.data);
}

static Onnx__Tensor whole_of(const Onnx__SparseTensor *s) {
    Onnx__Tensor whole = *s->values;
    whole.dims = s->dims, whole.n_dims = s->n_dims;
    return whole;
}

uint64_t onnx_dense_length(const onnx_model *m, const Onnx__SparseTensor *s) {
    if (!s->values || !onnx_exact_dtype(s->values->data_type) || s->n_dims > CT_MAX_RANK) return 0;
    Onnx__Tensor whole = whole_of(s);
    uint64_t length = 0;
    onnx_measure(m, &whole, &length);
    return length;
}

ct_tensor onnx_decode_sparse(const onnx_model *m, const Onnx__SparseTensor *s) {
    Onnx__Tensor whole = whole_of(s);
    uint64_t length = check_parts(m, s) ? onnx_dense_length(m, s) : 0;
    onnx_bytes dense = {length, ct_alloc(m->ct, length, 1)};
    if (dense.data && s->indices) scatter(m, s, dense);
    ct_tensor x = onnx_from_elements(m, &whole, dense);
    ct_free(m->ct, dense.data);
    return x;
}
