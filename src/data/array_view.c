#include "array_view.h"

#include <cotan/value.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <utf8proc.h>

array_view view_of(const stored_array *a) {
    const array_header *h = &a->header;
    array_view v = {a->elements, h->dtype, h->characters, h->big_endian, h->rank, .gap = INT64_MAX};
    int64_t stride = (int64_t)ct_dtype_size(h->dtype) * (h->characters ? h->characters : 1);
    for (int64_t i = 0; i < h->rank; i++) {
        int64_t axis = h->fortran_order ? i : h->rank - 1 - i;
        v.shape[axis] = h->shape[axis];
        v.strides[axis] = stride;
        stride *= h->shape[axis];
    }
    return v;
}

array_view view_column(array_view v, int64_t column) {
    v.data += column * v.strides[1];
    v.rank = 1;
    return v;
}

array_view view_without_column(array_view v, int64_t column) {
    v.gap = column;
    v.shape[1]--;
    return v;
}

void view_swap_axes(array_view *v, int first, int second) {
    const array_view old = *v;
    v->shape[first] = old.shape[second], v->strides[first] = old.strides[second];
    v->shape[second] = old.shape[first], v->strides[second] = old.strides[first];
}

int64_t view_row_size(const array_view *v) {
    int64_t size = 1;
    for (int64_t axis = 1; axis < v->rank; axis++) size *= v->shape[axis];
    return size;
}

const char *view_at(const array_view *v, int64_t row, int64_t index) {
    const char *at = v->data + row * v->strides[0];
    for (int64_t axis = v->rank - 1; axis > 1; index /= v->shape[axis--])
        at += index % v->shape[axis] * v->strides[axis];
    return v->rank > 1 ? at + (index + (index >= v->gap)) * v->strides[1] : at;
}

/* Each size has its own copy, which then compiles to one load. */
static uint64_t bits_of(const array_view *v, const char *element, size_t size) {
    uint64_t bits = 0;
    switch (size) {
    case 1: memcpy(&bits, element, 1); break;
    case 2: memcpy(&bits, element, 2); break;
    case 4: memcpy(&bits, element, 4); break;
    default: memcpy(&bits, element, 8);
    }
    if (v->dtype == CT_BOOL) return bits != 0;
    return v->big_endian ? __builtin_bswap64(bits) >> (64 - 8 * size) : bits;
}

static double half_of(uint64_t bits) {
    int exponent = (int)(bits >> 10 & 31);
    double fraction = (double)(bits & 1023);
    double size = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
    if (exponent == 31) size = fraction > 0 ? NAN : INFINITY;
    return bits >> 15 ? -size : size;
}

static double number_of(ct_dtype dtype, uint64_t bits) {
    union {
        uint64_t bits;
        float f32;
        double f64;
    } x = {dtype == CT_BF16 ? bits << 16 : bits};
    switch (dtype) {
    case CT_I8: return (int8_t)bits;
    case CT_I16: return (int16_t)bits;
    case CT_I32: return (int32_t)bits;
    case CT_I64: return (double)(int64_t)bits;
    case CT_F16: return half_of(bits);
    case CT_BF16:
    case CT_F32: return x.f32;
    case CT_F64: return x.f64;
    default: return (double)bits;
    }
}

double view_number(const array_view *v, const char *element) {
    return number_of(v->dtype, bits_of(v, element, ct_dtype_size(v->dtype)));
}

size_t view_text(const array_view *v, const char *element, char *text, size_t size) {
    enum { LONGEST_CHARACTER = 4 };
    size_t unit = ct_dtype_size(v->dtype), length = 0;
    if (!v->characters) {
        uint64_t bits = bits_of(v, element, unit);
        int count = v->dtype == CT_I64   ? snprintf(text, size, "%" PRId64, (int64_t)bits)
                    : v->dtype == CT_U64 ? snprintf(text, size, "%" PRIu64, bits)
                                         : snprintf(text, size, "%.0f", number_of(v->dtype, bits));
        return (size_t)count < size ? (size_t)count : size - 1;
    }
    for (size_t i = 0; i < (size_t)v->characters && length + LONGEST_CHARACTER <= size; i++) {
        uint64_t code = bits_of(v, element + i * unit, unit);
        if (!code) break;
        if (unit == 1)
            text[length++] = (char)code;
        else
            length += (size_t)utf8proc_encode_char((int32_t)code, (uint8_t *)text + length);
    }
    return length;
}

/* A page fault would read megabytes around the row, which shuffled batches have no use for. Rows in
 * Fortran order do not lie in one piece. */
void view_prefetch(const array_view *v, int64_t row) {
    enum { LARGE = 1 << 28 };
    if (v->rank < 2 || v->strides[0] < v->strides[1] || v->shape[0] * v->strides[0] < LARGE) return;
    const char *start = view_at(v, row, 0);
    size_t before = (uintptr_t)start % (size_t)sysconf(_SC_PAGESIZE);
    posix_madvise((void *)(start - before), before + (size_t)v->strides[0], POSIX_MADV_WILLNEED);
}

/* Goes along the last axis. */
static void read_run(const array_view *v, const char *from, int64_t count, ct_dtype as, char *out) {
    size_t size = ct_dtype_size(v->dtype), out_size = ct_dtype_size(as);
    int64_t stride = v->strides[v->rank - 1];
    if (as == v->dtype && as != CT_BOOL && !v->big_endian && stride == (int64_t)size) {
        memcpy(out, from, (size_t)count * size);
        return;
    }
    for (int64_t i = 0; i < count; i++, out += out_size) {
        uint64_t bits = bits_of(v, from + i * stride, size);
        if (as == v->dtype)
            memcpy(out, &bits, size);
        else if (as == CT_F32)
            memcpy(out, &(float){(float)number_of(v->dtype, bits)}, sizeof(float));
        else
            memcpy(out, &(double){number_of(v->dtype, bits)}, sizeof(double));
    }
}

void view_read(const array_view *v, int64_t row, ct_dtype as, void *out) {
    int64_t size = view_row_size(v);
    int64_t run = v->rank > 1 && v->gap == INT64_MAX ? v->shape[v->rank - 1] : 1;
    for (int64_t i = 0; i < size; i += run)
        read_run(v, view_at(v, row, i), run, as, (char *)out + (size_t)i * ct_dtype_size(as));
}
