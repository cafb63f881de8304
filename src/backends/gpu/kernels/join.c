/* Laying a tensor beside zeros or beside others, and plain copies. A row is all the elements from
 * the node's axis on. */
#include "backends/gpu/kernels/indexing.h"

#include <string.h>

static int64_t width_from(const ir_type *type, int64_t axis) {
    return shape_product(&type->shape, (int)axis, type->shape.rank);
}

/* `x` goes into the rows of `y` from column `start` on. */
static source *begin_padding(lowering *l, const char *stem, int input, ct_dtype dtype) {
    const pad_attrs *p = l->node->attrs;
    const ir_type *whole = output_type(l, 0);
    source *s = source_begin(l, stem, type_count(whole));
    source_reads(s, "x", dtype, input_place(l, input));
    source_writes(s, "y", dtype, output_place(l, 0));
    source_number(s, "start", p->before * width_from(whole, p->axis + 1));
    source_number(s, "x_width", width_from(input_type(l, input), p->axis));
    source_number(s, "y_width", width_from(whole, p->axis));
    return s;
}

static void add_pad(lowering *l) {
    int64_t elements = type_count(output_type(l, 0));
    source *s = begin_padding(l, "pad", 0, unsigned_like(output_type(l, 0)->dtype));
    source_number(s, "elements", elements);
    /* clang-format off */
    source_add(s, CODE(
        if (THREAD >= elements) return;
        const Index row = THREAD / y_width, column = THREAD % y_width - start;
        y[THREAD] = column >= 0 && column < x_width ? x[row * x_width + column] : 0;
    ));
    /* clang-format on */
    source_launch(s, groups_for(elements));
}

static void add_padded_sum(lowering *l) {
    const ir_type *whole = output_type(l, 0);
    ct_dtype dtype = whole->dtype, wide = dtype_widened(dtype);
    int64_t elements = type_count(input_type(l, 1));
    allow_overwriting(l, 0, 0);
    add_copy(l, output_place(l, 0), input_place(l, 0), type_bytes(whole));
    source *s = begin_padding(l, "add_padded", 1, dtype);
    source_number(s, "elements", elements);
    source_add(s, CODE(if (THREAD >= elements) return;));
    source_add(s, CODE(const Index at = THREAD / x_width * y_width + start + THREAD % x_width;));
    source_format(s, "const %s sum = %s + %s;\ny[at] = %s;\n", type_in_code(wide),
                  cast_formula(language_of(l), dtype, wide, "y[at]"),
                  cast_formula(language_of(l), dtype, wide, "x[THREAD]"),
                  cast_formula(language_of(l), wide, dtype, "sum"));
    source_launch(s, groups_for(elements));
}

/* Inputs `first` to `end` - 1 go to the columns from `start` on. Returns how many they fill. */
static int64_t add_parts(lowering *l, int first, int end, int64_t start) {
    const ir_type *whole = output_type(l, 0);
    ct_dtype dtype = unsigned_like(whole->dtype);
    int64_t axis = ((const concat_attrs *)l->node->attrs)->axis, filled = 0;
    int64_t rows = shape_product(&whole->shape, 0, (int)axis);
    source *s = source_begin(l, "join", type_count(whole));
    source_type(s, "T", dtype);
    source_writes(s, "y", dtype,
                  place_after(output_place(l, 0), (size_t)start * ct_dtype_size(dtype)));
    source_number(s, "rows", rows);
    source_number(s, "y_width", width_from(whole, axis));
    source_add(s, CODE(const Index row = THREAD / filled, column = THREAD % filled;));
    source_add(s, CODE(GLOBAL const T *x = 0; Index first = 0, end = 0; if (row >= rows) return;));
    for (int i = 0; i < end - first; i++) {
        filled += width_from(input_type(l, first + i), axis);
        source_reads(s, spelt(l, "x%d", i), dtype, input_place(l, first + i));
        source_number(s, spelt(l, "end%d", i), filled);
        source_format(s, "if (column >= end) { x = x%d; first = end; end = end%d; }\n", i, i);
    }
    source_number(s, "filled", filled);
    source_add(s, CODE(y[row * y_width + column] = x[row * (end - first) + column - first];));
    source_launch(s, groups_for(rows * filled));
    return filled;
}

static void add_join(lowering *l) {
    enum { MOST_AT_ONCE = 32, WORDS_PER_PART = 3, OTHER_WORDS = 7 };
    int count = l->node->input_count, words = l->gpu->runtime->most_parameters - OTHER_WORDS;
    int most = (int)min_i64(MOST_AT_ONCE, words / WORDS_PER_PART);
    int64_t start = 0;
    for (int first = 0; first < count; first += most)
        start += add_parts(l, first, (int)min_i64(first + most, count), start);
}

static void add_plain_copy(lowering *l) {
    allow_overwriting(l, 0, 0);
    add_copy(l, output_place(l, 0), input_place(l, 0), type_bytes(output_type(l, 0)));
}

bool lower_join(lowering *l) {
    const op_def *op = l->node->op;
    if (op == &op_pad)
        add_pad(l);
    else if (op == &op_add_padded)
        add_padded_sum(l);
    else if (op == &op_concat || op == &op_join)
        add_join(l);
    else if (strcmp(op->name, "bit_cast") == 0 || strcmp(op->name, "depend") == 0)
        add_plain_copy(l);
    else
        return false;
    return true;
}
