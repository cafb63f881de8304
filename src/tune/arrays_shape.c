/* Gives an array's rows the shape that a model declares, where there is only one way to do so. */
#include "tune/arrays.h"

#include <inttypes.h>
#include <string.h>

enum { IMAGE_RANK = 4, MOST_CHANNELS = 4 };

const char *row_shape_text(ct_dims shape, char text[SHAPE_TEXT_SIZE]) {
    int length = snprintf(text, SHAPE_TEXT_SIZE, "[");
    for (int64_t i = 1; i < shape.count; i++)
        length += snprintf(text + length, (size_t)(SHAPE_TEXT_SIZE - length), "%s%" PRId64,
                           i > 1 ? "," : "", shape.values[i]);
    snprintf(text + length, (size_t)(SHAPE_TEXT_SIZE - length), "]");
    return text;
}

static bool matches(const array_view *v, ct_dims wanted) {
    if (v->rank != wanted.count) return false;
    for (int64_t i = 1; i < v->rank; i++)
        if (wanted.values[i] >= 0 && wanted.values[i] != v->shape[i]) return false;
    return true;
}

/* From last to first, or the other way. */
static bool move_channels(array_view *v, ct_dims wanted) {
    if (v->rank != IMAGE_RANK) return false;
    for (int from = 3; from >= 1; from -= 2) {
        array_view moved = *v;
        view_swap_axes(&moved, from, 2);
        view_swap_axes(&moved, 2, IMAGE_RANK - from);
        if (v->shape[from] > 1 && v->shape[from] <= MOST_CHANNELS && matches(&moved, wanted)) {
            *v = moved;
            return true;
        }
    }
    return false;
}

/* Adds and drops axes of size 1. */
static bool pad_axes(const array_view *v, ct_dims wanted, int64_t *shape) {
    int64_t from = 1;
    for (int64_t i = 1; i < wanted.count; i++) {
        shape[i] = 1;
        if (wanted.values[i] == 1) continue;
        while (from < v->rank && v->shape[from] == 1) from++;
        if (from == v->rank || (wanted.values[i] >= 0 && wanted.values[i] != v->shape[from]))
            return false;
        shape[i] = v->shape[from++];
    }
    while (from < v->rank && v->shape[from] == 1) from++;
    return from == v->rank;
}

static int long_axes(ct_dims shape) {
    int count = 0;
    for (int64_t i = 1; i < shape.count; i++) count += shape.values[i] != 1;
    return count;
}

/* Flattens rows, or folds flat ones into a matrix. With a third axis, such as the channels of an
 * image, nothing would tell their order. */
static bool fold(const array_view *v, ct_dims wanted, int64_t *shape) {
    int64_t size = 1;
    for (int64_t i = 1; i < wanted.count; i++) {
        shape[i] = wanted.values[i];
        if (shape[i] < 0 || __builtin_mul_overflow(size, shape[i], &size)) return false;
    }
    int axes = long_axes(wanted);
    return size == view_row_size(v) &&
           (axes == 1 || (axes == 2 && long_axes((ct_dims){v->shape, v->rank}) == 1));
}

bool fit_shape(feed_array *x, const ct_onnx_port *port) {
    ct_dims wanted = port->shape;
    array_view *v = &x->view;
    if (wanted.count > CT_MAX_RANK) return false;
    if (wanted.count <= 0 || matches(v, wanted) || move_channels(v, wanted)) {
        x->field.rank = v->rank;
        memcpy(x->field.shape, v->shape, sizeof v->shape);
        return true;
    }
    x->field.rank = wanted.count;
    return pad_axes(v, wanted, x->field.shape) || fold(v, wanted, x->field.shape);
}
