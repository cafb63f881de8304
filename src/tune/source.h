/* A source is data of one kind, as rows that can be fetched in any order.
 *
 * Opening checks all of it that can be checked at a reasonable cost, so that a fault shows before
 * training starts. It holds no more than a few bytes a row in memory: the rest is mapped or read
 * when it is needed. */
#ifndef COTAN_TUNE_SOURCE_H
#define COTAN_TUNE_SOURCE_H

#include "tune/task.h"

/* The axis of a mesh along which rows are shared out. */
#define ROWS_AXIS "data"

enum { MAX_FIELDS = 16, IGNORED_LABEL = -100 };

/* One array of a batch. */
typedef struct field {
    const char
        *name;      /* Of the model's input, or NULL for the target. It lives as the source does. */
    ct_dtype dtype; /* Any that cti_onnx_prepare can convert. */
    int64_t rank, shape[CT_MAX_RANK];
    void *data;
} field;

/* The target is the last field, unless the source has none:
 *
 * - Cross entropy: i64 [rows, ...] class numbers or IGNORED_LABEL, or floats [rows, classes].
 * - MSE and BCE: floats [rows, ...]. For BCE, two classes with names become 0 and 1.
 * - Causal LM: i64 [rows, tokens], in step with the inputs, and IGNORED_LABEL for padding. */
typedef struct batch {
    const int64_t *rows;
    int64_t count;
    /* For random crops and flips, which depend only on this and the row's number. */
    uint64_t seed;
    bool random_crops, random_flips;
    field fields[MAX_FIELDS];
    int field_count;
} batch;

typedef struct source source;

typedef struct source_kind {
    /* Sets the fields of a batch that has its rows, but for their data. */
    void (*describe)(const source *s, batch *b);
    /* Writes all the data. It runs on another thread, one call at a time, and must not use the
     * context. Unless it gives CT_OK, it writes the message to `fault`, which has FAULT_SIZE bytes.
     */
    ct_status (*fill)(const source *s, const batch *b, char *fault);
    /* May be NULL. A row's length in tokens, so that like rows can be put together. */
    int64_t (*length)(const source *s, int64_t row);
    /* May be NULL. What tells a row in the predictions, such as an image's path. */
    const char *(*name)(const source *s, int64_t row);
    void (*close)(source *s);
} source_kind;

/* Each kind's own struct starts with this one. */
struct source {
    const source_kind *kind;
    int64_t rows; /* At least 1. */
    /* A hash of the rows, or of the files' names and sizes, to tell other data when resuming. */
    uint64_t fingerprint;
    /* When predicting: the rows that could not be read and were passed over, by their positions in
     * the input, in rising order. The output keeps an empty row for each. */
    const int64_t *skipped;
    int64_t skipped_count;
};

/* Each of these returns NULL on failure. With `deciding`, the source makes its choices and records
 * them in the recipe. Otherwise, as for validation data, it follows the recipe, and falls back on
 * the same choices where that is silent. When predicting, there is no target. */

/* source.c: chooses among the others, by what is at the path. */
source *source_open(const task *t, const char *path, bool deciding);
source *open_arrays(const task *t, const char *path, bool deciding);
source *open_table(const task *t, const char *path, bool deciding);
source *open_images(const task *t, const char *path, bool deciding);
/* Takes NULL. */
void source_close(source *s);

/* classes.c: labels, as texts. The recipe's "classes" is the list of their names, by number. If all
 * are whole numbers from 0 up, with no wide gaps, they are their own numbers, and otherwise they go
 * in sorted order. A tuned model's classes stay as they are while they cover the labels. */

typedef struct classes classes;

classes *classes_new(const task *t, bool deciding);
/* Takes NULL. */
void classes_free(classes *c);
/* A provisional number for the label, or -1 on failure. Unless deciding, one that the recipe lacks
 * is an error, which the caller puts the place before. Call it once for each row. */
int64_t classes_add(classes *c, const char *label, size_t length);
/* What classes_add gave for this spelling, or -1. Once all are in, any thread may call it. */
int64_t classes_find(const classes *c, const char *label, size_t length);
/* Settles the numbers once all labels are in, and records the names. */
bool classes_settle(classes *c);
/* The class for a provisional number. Any thread may call it. */
int64_t classes_number(const classes *c, int64_t provisional);

/* class_names.c */

typedef struct number_text {
    char text[32];
} number_text;

/* How many the recipe has. */
size_t class_count(const task *t);
/* From the recipe, or else the number, which is written to `room`. */
const char *class_name(const task *t, int64_t number, number_text *room);
/* How many classes the model's output declares, or 0. */
int64_t model_class_count(const task *t);
/* A new list of their names from the config.json beside or above the model, or NULL. */
json_t *configured_classes(const task *t);
/* Records classes that are named by their numbers. */
bool record_numbered_classes(const task *t, int64_t count);

/* feed.c: makes batches, each on a second thread while the one before it is in use. */

typedef struct feed feed;

feed *feed_new(ct_context *ct, const source *s);
/* Takes NULL. */
void feed_free(feed *f);
/* From now on a batch holds only this rank's share of each run of `part` rows, though it is padded
 * as the whole would be. It takes NULL for the feed, and for the mesh of a single process. */
void feed_share(feed *f, const ct_mesh *mesh, int64_t part);
/* That share of `count` rows. */
ct_range own_rows(const ct_mesh *mesh, int64_t count);
/* Starts on a batch, of which only the rows and the random settings are read. They are copied. One
 * batch can be under way at a time, and one that was not taken is dropped. */
bool feed_request(feed *f, const batch *wanted);
/* Waits for it. Gives the pair of a dictionary of the inputs and the target, which may be CT_NONE.
 */
ct_value feed_take(feed *f);

#endif
