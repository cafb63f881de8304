/* Rearrangements that are composed of other operators. */
#include "base/util.h"
#include "ops/ops.h"

#include <inttypes.h>

ct_tensor ct_squeeze(ct_tensor x, int64_t axis) {
    ct_context *ct = x.context;
    const ir_type *type = operand_type(ct, x, "squeeze");
    if (!type || !read_axis(ct, "squeeze", type, &axis)) return poison(ct);
    if (type->shape.dims[axis] != 1)
        return ct_fail(ct, CT_ERROR_ARGUMENT,
                       "squeeze: axis %" PRId64 " of %s does not have size 1", axis,
                       type_name(type).text);
    shape s = {0};
    for (int i = 0; i < type->shape.rank; i++)
        if (i != axis) s.dims[s.rank++] = type->shape.dims[i];
    return ct_reshape(x, dims_of(&s));
}

ct_tensor ct_unsqueeze(ct_tensor x, int64_t axis) {
    const ir_type *type = operand_type(x.context, x, "unsqueeze");
    if (!type || !read_new_axis(x.context, "unsqueeze", type, &axis)) return poison(x.context);
    shape s = {.rank = type->shape.rank + 1};
    for (int i = 0; i < s.rank; i++) s.dims[i] = i == axis ? 1 : type->shape.dims[i - (i > axis)];
    return ct_reshape(x, dims_of(&s));
}

ct_tensor ct_swap_axes(ct_tensor x, int64_t a, int64_t b) {
    ct_context *ct = x.context;
    const ir_type *type = operand_type(ct, x, "swap_axes");
    if (!type || !read_axis(ct, "swap_axes", type, &a) || !read_axis(ct, "swap_axes", type, &b))
        return poison(ct);
    shape order = {.rank = type->shape.rank};
    for (int i = 0; i < order.rank; i++) order.dims[i] = i == a ? b : i == b ? a : i;
    return ct_transpose(x, dims_of(&order));
}

/* Makes `axis` longer by repeating either the whole of it or each of its elements. */
static ct_tensor repeat_along(ct_tensor x, int64_t axis, int64_t times, bool whole,
                              const char *who) {
    ct_context *ct = x.context;
    const ir_type *type = operand_type(ct, x, who);
    if (!type || !read_axis(ct, who, type, &axis)) return poison(ct);
    shape s = type->shape;
    lines l = lines_along(&s, axis);
    if (times < 0 || times > MAX_ELEMENTS / max_i64(l.length, 1)) {
        refuse_size(context_error(ct), times > 0,
                    "%s: cannot repeat axis %" PRId64 " of %s %" PRId64 " times", who, axis,
                    type_name(type).text, times);
        return poison(ct);
    }
    s.dims[axis] *= times;
    int64_t before = whole ? l.outer : l.outer * l.length;
    int64_t after = whole ? l.length * l.inner : l.inner;
    composite c = composite_begin(ct, who);
    x = ct_broadcast(ct_reshape(x, CT_DIMS(before, 1, after)), CT_DIMS(before, times, after));
    return composite_end(c, ct_reshape(x, dims_of(&s)));
}

ct_tensor ct_tile(ct_tensor x, int64_t axis, int64_t times) {
    return repeat_along(x, axis, times, true, "tile");
}

ct_tensor ct_repeat(ct_tensor x, int64_t axis, int64_t times) {
    return repeat_along(x, axis, times, false, "repeat");
}

/* Where `compare(column - row, offset)` holds. Doubles are exact here, and cannot overflow. */
static ct_tensor diagonal_mask(ct_context *ct, int64_t rows, int64_t columns, int64_t offset,
                               ct_tensor (*compare)(ct_tensor a, ct_tensor b)) {
    ct_tensor row = ct_cast(ct_iota(ct, CT_DIMS(rows, 1)), CT_F64);
    ct_tensor column = ct_cast(ct_iota(ct, CT_DIMS(columns)), CT_F64);
    return compare(column, ct_shift(row, (double)offset));
}

static const ir_type *matrices_type(ct_tensor x, const char *who) {
    const ir_type *type = operand_type(x.context, x, who);
    if (!type || type->shape.rank >= 2) return type;
    ct_fail(x.context, CT_ERROR_ARGUMENT, "%s: it takes matrices, not %s", who,
            type_name(type).text);
    return NULL;
}

static ct_tensor triangle(ct_tensor x, int64_t offset, bool lower) {
    const char *who = lower ? "tril" : "triu";
    if (!matrices_type(x, who)) return poison(x.context);
    composite c = composite_begin(x.context, who);
    ct_tensor inside = diagonal_mask(x.context, ct_dim(x, -2), ct_dim(x, -1), offset,
                                     lower ? ct_less_equal : ct_greater_equal);
    return composite_end(c, ct_where(inside, x, ct_scalar_like(x, 0)));
}

ct_tensor ct_tril(ct_tensor x, int64_t offset) { return triangle(x, offset, true); }
ct_tensor ct_triu(ct_tensor x, int64_t offset) { return triangle(x, offset, false); }

ct_tensor ct_eye(ct_context *ct, ct_dtype dtype, int64_t rows, int64_t columns, int64_t offset) {
    ir_type type;
    if (!read_type(ct, "eye", dtype, CT_DIMS(rows, columns), &type)) return poison(ct);
    composite c = composite_begin(ct, "eye");
    return composite_end(c, ct_cast(diagonal_mask(ct, rows, columns, offset, ct_equal), dtype));
}

ct_tensor ct_diagonal(ct_tensor x, int64_t offset) {
    const ir_type *type = matrices_type(x, "diagonal");
    if (!type) return poison(x.context);
    shape flat = type->shape;
    int64_t columns = flat.dims[--flat.rank], rows = flat.dims[flat.rank - 1];
    flat.dims[flat.rank - 1] *= columns;
    offset = max_i64(-rows, min_i64(offset, columns));
    int64_t row = max_i64(-offset, 0), column = max_i64(offset, 0);
    int64_t count = min_i64(rows - row, columns - column);
    int64_t start = count ? row * columns + column : 0;
    int64_t stop = count ? start + (count - 1) * (columns + 1) + 1 : 0;
    composite c = composite_begin(x.context, "diagonal");
    return composite_end(
        c, ct_slice_step(ct_reshape(x, dims_of(&flat)), -1, start, stop, columns + 1));
}

ct_tensor ct_pad_fill(ct_tensor x, int64_t axis, int64_t before, int64_t after, ct_tensor fill) {
    ct_context *ct = context_of(x, fill);
    const ir_type *type = operand_type(ct, x, "pad_fill");
    if (!type || !read_axis(ct, "pad_fill", type, &axis) || !operand_type(ct, fill, "pad_fill"))
        return poison(ct);
    shape first = type->shape, last = type->shape;
    first.dims[axis] = before;
    last.dims[axis] = after;
    composite c = composite_begin(ct, "pad_fill");
    ct_tensor parts[] = {ct_broadcast(fill, dims_of(&first)), x,
                         ct_broadcast(fill, dims_of(&last))};
    return composite_end(c, ct_concat(parts + !before, 1U + (before != 0) + (after != 0), axis));
}

/* The positions on an axis of `size` for `count` places, from `before` ahead of its start. */
static ct_tensor border_positions(ct_context *ct, int64_t size, int64_t before, int64_t count,
                                  ct_border border) {
    ct_tensor at = ct_shift(ct_iota(ct, CT_DIMS(count)), (double)-before);
    if (border == CT_BORDER_EDGE || size <= 1)
        return ct_clip(at, ct_scalar_like(at, 0), ct_scalar_like(at, (double)(size - 1)));
    ct_tensor period = ct_scalar_like(at, (double)(border == CT_BORDER_WRAP ? size : 2 * size - 2));
    at = ct_mod(at, period);
    return border == CT_BORDER_WRAP ? at : ct_minimum(at, ct_sub(period, at));
}

ct_tensor ct_pad_border(ct_tensor x, int64_t axis, int64_t before, int64_t after,
                        ct_border border) {
    ct_context *ct = x.context;
    const ir_type *type = operand_type(ct, x, "pad_border");
    if (!type || !read_axis(ct, "pad_border", type, &axis)) return poison(ct);
    if ((unsigned)border > CT_BORDER_WRAP)
        return ct_fail(ct, CT_ERROR_ARGUMENT, "pad_border: %d is not a ct_border", (int)border);
    int64_t size = type->shape.dims[axis], most = size ? MAX_ELEMENTS : 0;
    if (min_i64(before, after) < 0 || max_i64(before, after) > most) {
        refuse_size(context_error(ct), size && min_i64(before, after) >= 0,
                    "pad_border: cannot add %" PRId64 " and %" PRId64 " elements to axis %" PRId64
                    " of %s",
                    before, after, axis, type_name(type).text);
        return poison(ct);
    }
    composite c = composite_begin(ct, "pad_border");
    ct_tensor positions = border_positions(ct, size, before, before + size + after, border);
    return composite_end(c, ct_take(x, positions, axis));
}
