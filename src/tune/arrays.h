/* What the files about arrays as a source share. */
#ifndef COTAN_TUNE_ARRAYS_H
#define COTAN_TUNE_ARRAYS_H

#include "data/array_view.h"
#include "tune/source.h"

#include <limits.h>

enum { CHANNELS = 3, SHAPE_TEXT_SIZE = 192 };

/* An array, and what a batch makes of its rows. */
typedef struct feed_array {
    array_view view;
    field field; /* Its first size is left to the batch. */
    char label[LONGEST_ARRAY_LABEL];
} feed_array;

typedef struct arrays {
    source source;
    const task *t;
    bool deciding;
    array_file file, labels_file;
    char labels_path[PATH_MAX];
    feed_array inputs[MAX_FIELDS - 1], target; /* The target has no type if there is none. */
    int input_count;
    int64_t target_column; /* Of the one bare array, or -1. */

    bool scales_pixels;
    double mean[CHANNELS], deviation[CHANNELS];
    classes *classes;       /* If the target's elements are labels. */
    const array_view *mask; /* Unless NULL, the target's tokens count only where this is not 0. */
} arrays;

/* arrays.c */

/* NULL if there is none. */
stored_array *array_named(const array_file *f, const char *name);
/* Gives the field the array's own type and shape. The array must have rows. */
bool take_array(const array_file *f, stored_array *a, feed_array *out);
/* Fails with the file's path, the cause, and the names of its arrays. */
bool fail_with_arrays(const array_file *f, const char *format, ...) CT_PRINTF(2, 3);

/* arrays_shape.c */

/* Such as "[28,28]": the shape of a row, from that of the whole. */
const char *row_shape_text(ct_dims shape, char text[SHAPE_TEXT_SIZE]);
/* Whether the rows can have the shape that the model declares. If so, it gives them that. */
bool fit_shape(feed_array *x, const ct_onnx_port *port);

/* arrays_inputs.c */

/* `target` is the target's array in the same file, or NULL. */
bool choose_inputs(arrays *s, const stored_array *target);
void read_input(const arrays *s, const feed_array *x, int64_t row, void *out);

/* arrays_target.c */

/* Checks all of the target, and sets its field for the loss. */
bool settle_target(arrays *s);
void read_target(const arrays *s, int64_t row, void *out);

#endif
