/* Lookups and updates of a table's rows as single nodes, which only the compiler makes.
 *
 * Both add up terms as device/rows.h describes them, in the way that op_merge_rows specifies. Terms
 * are f32 or f64, and every list of positions is an i64 vector. No operand is empty. */
#ifndef COTAN_OPS_ROW_FUSIONS_H
#define COTAN_OPS_ROW_FUSIONS_H

#include "device/rows.h"
#include "ops/indexing.h"

typedef struct pooled_take_attrs {
    index_attrs index; /* Its axis is 0. */
    int64_t weighting; /* A row_weighting. */
    bool ragged;
} pooled_take_attrs;

/* (table, ids, bags?, weights?): a sum of the table's rows for each row of the result. If it is
 * ragged, the checked `bags` say which sum each id is in. If not, each takes an equal run of ids.
 */
extern const op_def op_pooled_take;

enum { POOLED_TABLE, POOLED_IDS, POOLED_BAGS };

typedef struct row_update_attrs {
    index_attrs index; /* Its axis is 0. */
    int64_t weighting; /* A row_weighting. */
    int64_t tables;
    int64_t block_rows;
} row_update_attrs;

/* (first table, ids, other tables..., source, origins, weights?, captured...): new values of the
 * first tables, in which the row of each distinct id is changed once. The ids and the origins have
 * been checked. An id's gradient is the sum of the terms at its positions.
 *
 * The region maps (a block of each table's rows..., their gradients, captured...) to their new
 * values. It cannot fail and keeps the rows apart, so a block may hold any rows, in any order. */
extern const op_def op_row_update;

/* The inputs after the tables. */
enum { UPDATE_SOURCE, UPDATE_ORIGINS, UPDATE_WEIGHTS };

static inline const row_update_attrs *row_update_of(const ir_node *node) { return node->attrs; }
static inline int table_input(int number) { return number + (number > 0); }
static inline int term_input(const row_update_attrs *a, int which) {
    return (int)a->tables + 1 + which;
}
static inline int first_captured(const row_update_attrs *a) {
    return term_input(a, UPDATE_WEIGHTS) + (a->weighting != UNWEIGHTED);
}

/* For a tensor of rows: the elements and the bytes of one, and the type of `rows` of them. */
int64_t row_width(const ir_type *type);
size_t row_bytes(const ir_type *type);
ir_type with_rows(const ir_type *type, int64_t rows);
/* Whether rows of this type can be terms. */
bool can_be_terms(const ir_type *type);

#endif
