#include "ir/dtype.h"

#include "base/half.h"

#include <float.h>
#include <math.h>

typedef struct dtype_info {
    const char *name;
    size_t size;
    int digits; /* Of a float. */
    int64_t lowest;
    uint64_t highest;
} dtype_info;

static const dtype_info infos[DTYPE_END] = {
    [CT_NO_DTYPE] = {"?", .size = 0},
    [CT_BOOL] = {"bool", 1, .highest = 1},
    [CT_U8] = {"u8", 1, .highest = UINT8_MAX},
    [CT_U16] = {"u16", 2, .highest = UINT16_MAX},
    [CT_U32] = {"u32", 4, .highest = UINT32_MAX},
    [CT_U64] = {"u64", 8, .highest = UINT64_MAX},
    [CT_I8] = {"i8", 1, .lowest = INT8_MIN, .highest = INT8_MAX},
    [CT_I16] = {"i16", 2, .lowest = INT16_MIN, .highest = INT16_MAX},
    [CT_I32] = {"i32", 4, .lowest = INT32_MIN, .highest = INT32_MAX},
    [CT_I64] = {"i64", 8, .lowest = INT64_MIN, .highest = INT64_MAX},
    [CT_F16] = {"f16", 2, .digits = FLT_MANT_DIG - F16_FEWER_DIGITS},
    [CT_BF16] = {"bf16", 2, .digits = FLT_MANT_DIG - BF16_FEWER_DIGITS},
    [CT_F32] = {"f32", 4, .digits = FLT_MANT_DIG},
    [CT_F64] = {"f64", 8, .digits = DBL_MANT_DIG},
};

static const dtype_info *info(ct_dtype dtype) {
    return &infos[(unsigned)dtype < DTYPE_END ? dtype : CT_NO_DTYPE];
}

const char *ct_dtype_name(ct_dtype dtype) { return info(dtype)->name; }
size_t ct_dtype_size(ct_dtype dtype) { return info(dtype)->size; }
bool ct_dtype_is_float(ct_dtype dtype) { return info(dtype)->digits > 0; }
int dtype_digits(ct_dtype dtype) { return info(dtype)->digits; }

bool dtype_holds(ct_dtype dtype, double value) {
    const dtype_info *i = info(dtype);
    return i->digits ||
           (value == trunc(value) && value >= (double)i->lowest && value < (double)i->highest + 1);
}

double load_real(ct_dtype dtype, const void *data, int64_t index) {
    switch (dtype) {
    case CT_F16: return f16_to_float(((const uint16_t *)data)[index]);
    case CT_BF16: return bf16_to_float(((const uint16_t *)data)[index]);
    case CT_F32: return ((const float *)data)[index];
    case CT_F64: return ((const double *)data)[index];
    case CT_U64: return (double)((const uint64_t *)data)[index];
    default: return (double)load_integer(dtype, data, index);
    }
}

int64_t load_integer(ct_dtype dtype, const void *data, int64_t index) {
    switch (dtype) {
    case CT_U16: return ((const uint16_t *)data)[index];
    case CT_U32: return ((const uint32_t *)data)[index];
    case CT_I8: return ((const int8_t *)data)[index];
    case CT_I16: return ((const int16_t *)data)[index];
    case CT_I32: return ((const int32_t *)data)[index];
    case CT_U64:
    case CT_I64: return ((const int64_t *)data)[index];
    default: return ((const uint8_t *)data)[index];
    }
}

int64_t load_index(ct_dtype dtype, const void *data, int64_t index) {
    int64_t value = load_integer(dtype, data, index);
    return dtype == CT_U64 && value < 0 ? INT64_MAX : value;
}

/* Rounding twice can make a tie out of what was none. It cannot if the first rounding is towards
 * zero and sets the last bit when it loses anything, as these two do. */
static float odd_float(double value) {
    float near = (float)value;
    if (near == value || isnan(value)) return near;
    return float_from_bits((float_bits(near) - (fabsf(near) > fabs(value))) | 1);
}

static double odd_double(uint64_t value) {
    const uint64_t last = 1U << (64 - DBL_MANT_DIG), lost = value % last;
    return (double)(value >> DBL_MANT_DIG && lost ? (value - lost) | last : value);
}

/* The bits of the integer. */
static uint64_t saturate(const dtype_info *i, double value) {
    if (isnan(value)) return 0;
    if (value <= (double)i->lowest) return (uint64_t)i->lowest;
    if (value >= (double)i->highest) return i->highest;
    return value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
}

void store_real(ct_dtype dtype, void *data, int64_t index, double value) {
    switch (dtype) {
    case CT_F16: ((uint16_t *)data)[index] = float_to_f16(odd_float(value)); break;
    case CT_BF16: ((uint16_t *)data)[index] = float_to_bf16(odd_float(value)); break;
    case CT_F32: ((float *)data)[index] = (float)value; break;
    case CT_F64: ((double *)data)[index] = value; break;
    case CT_BOOL: ((uint8_t *)data)[index] = value != 0; break;
    default: store_unsigned(dtype, data, index, saturate(info(dtype), value));
    }
}

void store_unsigned(ct_dtype dtype, void *data, int64_t index, uint64_t value) {
    switch (dtype) {
    case CT_BOOL: ((uint8_t *)data)[index] = value != 0; break;
    case CT_U8:
    case CT_I8: ((uint8_t *)data)[index] = (uint8_t)value; break;
    case CT_U16:
    case CT_I16: ((uint16_t *)data)[index] = (uint16_t)value; break;
    case CT_U32:
    case CT_I32: ((uint32_t *)data)[index] = (uint32_t)value; break;
    case CT_U64:
    case CT_I64: ((uint64_t *)data)[index] = value; break;
    case CT_F16:
    case CT_BF16:
    case CT_F32: store_real(dtype, data, index, odd_double(value)); break;
    case CT_F64: ((double *)data)[index] = (double)value; break;
    case CT_NO_DTYPE: break;
    }
}

void store_integer(ct_dtype dtype, void *data, int64_t index, int64_t value) {
    if (value >= 0 || !ct_dtype_is_float(dtype))
        store_unsigned(dtype, data, index, (uint64_t)value);
    else
        store_real(dtype, data, index,
                   dtype == CT_F64 ? (double)value : -odd_double(0 - (uint64_t)value));
}

void add_reals(ct_dtype dtype, void *to, int64_t to_index, const void *from, int64_t from_index,
               int64_t count) {
    if (dtype == CT_F32)
        for (int64_t i = 0; i < count; i++)
            ((float *)to)[to_index + i] += ((const float *)from)[from_index + i];
    else if (dtype == CT_F64)
        for (int64_t i = 0; i < count; i++)
            ((double *)to)[to_index + i] += ((const double *)from)[from_index + i];
    else
        for (int64_t i = 0; i < count; i++)
            store_real(dtype, to, to_index + i,
                       load_real(dtype, to, to_index + i) + load_real(dtype, from, from_index + i));
}
