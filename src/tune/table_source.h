/* A table as a source. One pass turns each row into a record of fixed size, and writes it to a
 * spool. A record holds the numbers for each field, a provisional class, and where the row's tokens
 * lie in a second spool. */
#ifndef COTAN_TUNE_TABLE_SOURCE_H
#define COTAN_TUNE_TABLE_SOURCE_H

#include "data/mapping.h"
#include "data/table.h"
#include "data/tokenizer.h"
#include "onnx/inputs.h"
#include "tune/source.h"

/* In the recipe: the names of the columns that feed the model's only input. */
#define COLUMNS_KEY "columns"

typedef struct column_list {
    int64_t *items; /* With room for all of the table's. */
    size_t count;
} column_list;

/* An input or a target that is made of the numbers in some columns. */
typedef struct number_field {
    field form;               /* With no rows yet. */
    const ct_onnx_port *port; /* NULL for the target. */
    column_list columns;
    size_t width, offset; /* Its count of numbers, and where they lie in a record. */
} number_field;

typedef enum token_role { ROLE_IDS, ROLE_MASK, ROLE_TYPES, ROLE_POSITIONS, ROLE_TARGET } token_role;

typedef struct text_fields {
    tokenizer *tokenizer;
    int64_t column, pair_column;
    const char *names[MAX_FIELDS];
    token_role roles[MAX_FIELDS];
    int count; /* 0 if the inputs are numbers. */
    int32_t pad_id;
    int64_t max_length;   /* Of a row's tokens. */
    int64_t fixed_length; /* Of every batch, or 0. */
    bool sees_padding;    /* What the model gives for a row depends on how far that is padded. */
    int64_t longest, truncated, ended;
    size_t offset;
    spool spool;
    mapping tokens;
} text_fields;

typedef struct table_source {
    source base;
    ct_context *ct;
    number_field numbers[MAX_FIELDS];
    int number_count;
    text_fields text;
    classes *classes; /* NULL unless the target is a label. */
    int64_t label_column;
    size_t label_offset, record_size;
    ct_dtype label_dtype;
    mapping records;
    buffer skipped;

    /* Only while it is opened. */
    const task *t;
    bool deciding;
    table table;
    bool *is_spare; /* By column: it is neither the target nor ignored. */
    char *record;
    table_number *cell_numbers;
    double *largest; /* By column, of its numbers' sizes. */
} table_source;

/* Returns their offset. */
static inline size_t add_to_record(table_source *s, size_t size) {
    s->record_size += size;
    return s->record_size - size;
}

static inline const char *record_of(const table_source *s, int64_t row) {
    return s->records.bytes + (size_t)row * s->record_size;
}

/* table_columns.c */

/* An error about the table, which returns false. */
#define refuse_table(s, ...) fail_on_file((s)->ct, (s)->table.path, CT_ERROR_ARGUMENT, __VA_ARGS__)

/* The caller frees the items of these lists, even on failure. */
column_list new_columns(const table_source *s);
/* From names that are parted by commas, or NULL. Unless `purpose` is NULL, each must exist. */
column_list named_columns(const table_source *s, const char *names, const char *purpose);
column_list spare_columns(const table_source *s);
const char *list_columns(const table_source *s, column_list columns, onnx_listing *list);
/* Puts their names in the recipe. */
bool record_columns(const table_source *s, const char *key, column_list columns);
/* Takes NULL. */
int64_t find_column(const table_source *s, const char *name);
/* Fails and lists those that there are. `purpose` is as "for --text". */
bool lacks_column(const table_source *s, const char *name, size_t length, const char *purpose);
/* The inputs that must be given, of which there are fewer than MAX_FIELDS, or 0 on failure. */
int inputs_to_feed(const table_source *s, const ct_onnx_port **ports);

/* table_inputs.c: inputs of numbers. */

bool plan_number_inputs(table_source *s);
/* Takes over `columns`. The field's shape is [rows, width]. */
number_field *add_number_field(table_source *s, const ct_onnx_port *port, column_list columns);
bool read_number_field(table_source *s, const number_field *f);
void note_scales(const table_source *s);

/* table_text.c: which columns are text, and how they become tokens. */

/* Leaves `count` at 0 if the inputs are numbers. */
bool plan_text(table_source *s);
/* Once all rows are in. */
bool settle_text_length(table_source *s);

/* table_tokens.c */

/* Adds the tokens' place to the record. */
void plan_tokens(table_source *s);
bool read_text(table_source *s, encoding *out);
bool keep_tokens(table_source *s, const encoding *e);
int64_t row_length(const source *s, int64_t row);
/* The next of a few lengths, so that few plans are compiled. */
int64_t padded_length(const text_fields *text, int64_t length);
/* These deal with the first `count` fields of a batch. */
void describe_tokens(const table_source *s, batch *b);
void fill_tokens(const table_source *s, const batch *b);

/* table_target.c */

/* Takes over `columns`. */
bool plan_target(table_source *s, column_list columns);
/* A row's last step, since a class that has been added stays. */
bool read_label(table_source *s);
bool settle_labels(const table_source *s);
void fill_labels(const table_source *s, const batch *b, void *data);

#endif
