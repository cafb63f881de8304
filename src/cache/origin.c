/* The first values of a table's rows: computing them, and knowing them again in another run. */
#include "base/util.h"
#include "cache/cache.h"

#include <math.h>

/* In elements. Pieces have a power of two of rows, so that few programs are compiled. */
enum { SMALLEST_PIECE = 1 << 10, LARGEST_PIECE = 1 << 18 };

static int64_t row_elements(const row_cache *c) {
    return shape_product(&c->table->type.shape, 1, c->table->type.shape.rank);
}

/* Returns how many of the rows it has computed. A last piece is filled up with the id 0. */
static int64_t compute_piece(const row_cache *c, const int64_t *ids, int64_t count, char *out) {
    device *d = c->ct->device;
    int64_t rows = 1;
    while (2 * rows * row_elements(c) <= (2 * rows <= count ? LARGEST_PIECE : SMALLEST_PIECE))
        rows *= 2;
    count = min_i64(count, rows);
    tensor *some = tensor_zeros(c->ct, &(ir_type){TYPE_TENSOR, CT_I64, {1, {rows}}});
    if (some) d->copy(d, some->data, ids, (size_t)count * sizeof *ids);
    tensor *values = some ? first_values_of(c->ct, &c->first, some) : NULL;
    if (values) d->copy(d, out, values->data, (size_t)count * c->columns->bytes);
    release(values);
    release(some);
    return count;
}

tensor *first_rows(const row_cache *c, const int64_t *ids, int64_t count) {
    ir_type type = c->table->type;
    type.shape.dims[0] = count;
    tensor *rows = tensor_new(c->ct, &type);
    for (int64_t done = 0; rows && done < count && context_ok(c->ct);)
        done += compute_piece(c, ids + done, count - done,
                              (char *)rows->data + (size_t)done * c->columns->bytes);
    if (context_ok(c->ct)) return rows;
    release(rows);
    return NULL;
}

enum { SAMPLES = 16 };

/* As it is saved; see docs/files.md. All of it is zero for a table with no initialiser. */
typedef struct origin {
    int64_t has_initialiser, key;
    double sample[SAMPLES];
} origin;

static bool describe_origin(const row_cache *c, origin *out) {
    *out = (origin){0};
    if (!c->first.compute) return true;
    int64_t ids[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) ids[i] = (c->places.rows - 1) * i / (SAMPLES - 1);
    tensor *rows = first_rows(c, ids, SAMPLES);
    if (!rows) return false;
    out->has_initialiser = true;
    out->key = tensor_integer(c->first.key);
    size_t size = ct_dtype_size(rows->type.dtype);
    for (int i = 0; i < SAMPLES; i++) {
        double element;
        size_t at = (size_t)(i * row_elements(c) + i % row_elements(c));
        rows->device->copy(rows->device, &element, (char *)rows->data + at * size, size);
        out->sample[i] = load_real(rows->type.dtype, &element, 0);
    }
    release(rows);
    return true;
}

/* Another processor's logarithms may differ in the last bit, and so round to another half. */
static bool samples_agree(const origin *a, const origin *b, ct_dtype dtype) {
    double largest = 0, gap = 0;
    for (int i = 0; i < SAMPLES; i++) {
        largest = fmax(largest, fabs(a->sample[i]));
        gap += a->sample[i] == b->sample[i] ? 0 : fabs(a->sample[i] - b->sample[i]);
    }
    return gap <= largest * (dtype_is_half(dtype) ? 0x1p-6 : 0x1p-14);
}

bool adopt_origin(row_cache *c, ct_tensor given, bool *fits) {
    ct_context *ct = c->ct;
    origin saved, own;
    if (ct_dtype_of(given) != CT_U8 || ct_count(given) != sizeof saved)
        ct_fail(ct, CT_ERROR_ARGUMENT, "the origin of \"%s\" is not one from cti_table_origin",
                c->table->name);
    if (ct_failed(ct) || !ct_copy_to(given, &saved, sizeof saved)) return false;
    *fits = !saved.has_initialiser;
    if (*fits || !c->table->first.compute) return true;
    c->first = (first_values){retain(c->table->first.compute),
                              tensor_from(ct, &c->table->first.key->type, &saved.key)};
    if (!c->first.key || !describe_origin(c, &own)) return false;
    *fits = samples_agree(&own, &saved, c->table->type.dtype);
    return true;
}

ct_tensor origin_of(const row_cache *c) {
    origin o;
    return describe_origin(c, &o) ? ct_tensor_new(c->ct, CT_U8, CT_DIMS(sizeof o), &o)
                                  : poison(c->ct);
}
