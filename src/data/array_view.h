/* An array in memory as rows, with any strides and byte order. Any thread may read through it. */
#ifndef COTAN_DATA_ARRAY_VIEW_H
#define COTAN_DATA_ARRAY_VIEW_H

#include "array_file.h"

typedef struct array_view {
    const char *data;
    ct_dtype dtype;
    int64_t characters; /* As in array_header. */
    bool big_endian;
    int64_t rank, shape[CT_MAX_RANK], strides[CT_MAX_RANK]; /* Strides are in bytes. */
    int64_t gap; /* A position on the last axis that is stepped over, or INT64_MAX. */
} array_view;

/* The array has at least one axis. */
array_view view_of(const stored_array *a);
/* These two take a matrix. */
array_view view_column(array_view v, int64_t column);
array_view view_without_column(array_view v, int64_t column);
void view_swap_axes(array_view *v, int first, int second);

/* The elements in a row. */
int64_t view_row_size(const array_view *v);
/* `index` counts through the row in row-major order. */
const char *view_at(const array_view *v, int64_t row, int64_t index);
double view_number(const array_view *v, const char *element);
/* A string as UTF-8, or a whole number's digits, cut to fit. Returns the length. */
size_t view_text(const array_view *v, const char *element, char *text, size_t size);
/* Starts reading a row from the disk, if the array is large. */
void view_prefetch(const array_view *v, int64_t row);
/* Writes a row densely, as the view's own type, CT_F32 or CT_F64. */
void view_read(const array_view *v, int64_t row, ct_dtype as, void *out);

#endif
