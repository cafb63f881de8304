#include "ir/dtype.h"

#include <math.h>

typedef struct dtype_info {
    const char *name;
    size_t size;
    bool is_float;
    int64_t lowest, highest;
} dtype_info;

static const dtype_info infos[DTYPE_END] = {
    [CT_NO_DTYPE] = {"?", 0, false, 0, 0},
    [CT_BOOL] = {"bool", 1, false, 0, 1},
    [CT_U8] = {"u8", 1, false, 0, UINT8_MAX},
    [CT_I32] = {"i32", 4, false, INT32_MIN, INT32_MAX},
    [CT_I64] = {"i64", 8, false, INT64_MIN, INT64_MAX},
    [CT_F32] = {"f32", 4, true, 0, 0},
    [CT_F64] = {"f64", 8, true, 0, 0},
};

static const dtype_info *info(ct_dtype dtype) {
    return &infos[(unsigned)dtype < DTYPE_END ? dtype : CT_NO_DTYPE];
}

const char *ct_dtype_name(ct_dtype dtype) { return info(dtype)->name; }
size_t ct_dtype_size(ct_dtype dtype) { return info(dtype)->size; }
bool ct_dtype_is_float(ct_dtype dtype) { return info(dtype)->is_float; }

bool dtype_holds(ct_dtype dtype, double value) {
    const dtype_info *i = info(dtype);
    return i->is_float ||
           (value == trunc(value) && value >= (double)i->lowest && value < (double)i->highest + 1);
}

double load_real(ct_dtype dtype, const void *data, int64_t index) {
    switch (dtype) {
    case CT_F32: return ((const float *)data)[index];
    case CT_F64: return ((const double *)data)[index];
    default: return (double)load_integer(dtype, data, index);
    }
}

int64_t load_integer(ct_dtype dtype, const void *data, int64_t index) {
    switch (dtype) {
    case CT_I32: return ((const int32_t *)data)[index];
    case CT_I64: return ((const int64_t *)data)[index];
    default: return ((const uint8_t *)data)[index];
    }
}

static int64_t saturate(const dtype_info *i, double value) {
    if (isnan(value)) return 0;
    if (value <= (double)i->lowest) return i->lowest;
    return value >= (double)i->highest ? i->highest : (int64_t)value;
}

void store_real(ct_dtype dtype, void *data, int64_t index, double value) {
    switch (dtype) {
    case CT_F32: ((float *)data)[index] = (float)value; break;
    case CT_F64: ((double *)data)[index] = value; break;
    case CT_BOOL: ((uint8_t *)data)[index] = value != 0; break;
    default: store_integer(dtype, data, index, saturate(info(dtype), value));
    }
}

void store_integer(ct_dtype dtype, void *data, int64_t index, int64_t value) {
    switch (dtype) {
    case CT_BOOL: ((uint8_t *)data)[index] = value != 0; break;
    case CT_U8: ((uint8_t *)data)[index] = (uint8_t)value; break;
    case CT_I32: ((uint32_t *)data)[index] = (uint32_t)value; break;
    case CT_I64: ((int64_t *)data)[index] = value; break;
    case CT_F32: ((float *)data)[index] = (float)value; break;
    case CT_F64: ((double *)data)[index] = (double)value; break;
    case CT_NO_DTYPE: break;
    }
}

void add_reals(ct_dtype dtype, void *to, int64_t to_index, const void *from, int64_t from_index,
               int64_t count) {
    if (dtype == CT_F32)
        for (int64_t i = 0; i < count; i++)
            ((float *)to)[to_index + i] += ((const float *)from)[from_index + i];
    else
        for (int64_t i = 0; i < count; i++)
            ((double *)to)[to_index + i] += ((const double *)from)[from_index + i];
}
