/* Attention in tiles of queries by keys, so that no matrix of all the scores is ever held.
 *
 * Keys are skipped only where that changes nothing. A key is *void* for a query if the masks leave
 * its score at VOID or below, and a query's *reach* ends after the last key that is not. Operands
 * are *tame* if they are so far from overflow that VOID swallows any score. Then a key beyond the
 * reach has the weight 0 exactly, and there is no infinity for that to meet. Anything else is
 * *wild*: it skips nothing, and takes a further sweep to put each NaN where it belongs. */
#ifndef COTAN_BACKENDS_CPU_ATTENTION_H
#define COTAN_BACKENDS_CPU_ATTENTION_H

#include "backends/cpu/kernels/pack.h"
#include "device/attention.h"
#include "device/kernel.h"

enum {
    MOST_QUERIES = 192, /* In a block. */
    MOST_KEYS = 128,
    SCORE_PITCH = MOST_KEYS + LINE_REALS, /* A power of two would put a column in few cache sets. */
    STRIP = 16,                           /* So many queries, or keys, are skipped together. */
    MOST_STEP_ROWS = 3 * STRIP            /* Whose scores stay in L1. */
};

/* What the forward pass leaves about a query. Its softmax is exp(score - shift) * inverse, except
 * that an inverse of 0 clears the row. A reach beyond the last key marks it as wild. */
typedef struct note {
    real shift, inverse, reach;
} note;
_Static_assert(sizeof(note) == NOTES_PER_QUERY * sizeof(real), "a note is a row of its operand");

/* A task's scratch memory. The blocks of operands are in panels. */
typedef enum area {
    AREA_Q,
    AREA_K,
    AREA_K_TRANSPOSED,
    AREA_V, /* Transposed in the backward pass. */
    AREA_Y, /* dy in the backward pass. */
    AREA_SCORES,
    AREA_DSCORES,
    AREAS
} area;

/* A unit is a head, or in the backward pass a key head with all that share it. It is cut into
 * `parts`, and each task takes a run of all the units' parts. */
typedef struct attention_plan {
    attention_problem p;
    int tasks;
    int64_t units, parts, query_block, key_block;
    int64_t areas[AREAS + 1]; /* Where each starts. */
    /* For the micro-kernel: the offsets of the rows and columns of scores and of packed queries,
     * and of the rows that are written of y, dq, dk and dv. */
    const int64_t *score_rows, *score_columns, *packed_rows, *packed_columns;
    const int64_t *written_rows[ATTENTION_OPERANDS];
} attention_plan;

typedef struct tile {
    const attention_plan *plan;
    void *const *buffers;
    real *scratch;
    int64_t head;
    void *starts[ATTENTION_OPERANDS]; /* Of the head's matrices. NULL for those not there. */
    range queries, keys;
    bool wild;
} tile;

/* Rows of a tile that take its first `keys`. Going down, those never get fewer. */
typedef struct step {
    int64_t row, rows, keys;
} step;

static inline real *area_of(const tile *t, area a) { return t->scratch + t->plan->areas[a]; }

static inline real *row_of(const tile *t, attention_operand operand, int64_t row) {
    return (real *)t->starts[operand] + row * t->plan->p.operands[operand].pitch;
}

static inline note *notes_of(const tile *t) {
    return (note *)t->starts[ATTENTION_NOTES] + t->queries.start;
}

static inline bool is_per_key(attention_operand operand) {
    return operand == ATTENTION_K || operand == ATTENTION_V || operand == ATTENTION_DK ||
           operand == ATTENTION_DV;
}

static inline int64_t width_of(const attention_problem *p, attention_operand operand) {
    bool like_keys = operand == ATTENTION_Q || operand == ATTENTION_K || operand == ATTENTION_DQ ||
                     operand == ATTENTION_DK;
    return like_keys ? p->depth : p->value_depth;
}

/* Block number `n` of a part, which is empty once there are no more. Blocks are dealt to the parts
 * forth and back, so that each gets its share of a causal triangle. */
static inline range block_of(const attention_plan *plan, bool of_keys, int64_t part, int64_t n) {
    int64_t size = of_keys ? plan->key_block : plan->query_block;
    int64_t start = size * (n * plan->parts + (n % 2 ? plan->parts - 1 - part : part));
    int64_t left = (of_keys ? plan->p.keys : plan->p.queries) - start;
    return (range){start, max_i64(0, min_i64(size, left))};
}

/* ---- attention_tiles.c ---- */

void SYMBOL(turn_to_head)(tile *t, int64_t head);
bool SYMBOL(is_tame)(const tile *t, attention_operand operand, range rows);
/* Packs rows of an operand, times its factor, as the right operand of a product. */
panels SYMBOL(pack_block)(const tile *t, attention_operand operand, range rows, bool transposed,
                          real *to);
/* Moves on from a step, or from a zeroed one to the first. False at the end. */
bool SYMBOL(next_step)(const tile *t, step *s);
/* The products of a step's rows of a packed block and the columns of `keys`, like scores. */
void SYMBOL(multiply_step)(const tile *t, step s, area rows, int64_t depth, panels keys, real *out);

/* ---- attention_rows.c: one query's row of a tile, which is there to the end of a vector ---- */

typedef struct score_row {
    const tile *tile;
    int64_t query;
    range keys;
} score_row;

static inline score_row row_in(const tile *t, step s, int64_t i) {
    return (score_row){t, t->queries.start + s.row + i, {t->keys.start, s.keys}};
}

static inline void scale_row(real *x, int64_t count, real factor) {
    for (int64_t j = 0; j < count; j += LANES) vec_store(x + j, vec_load(x + j) * factor);
}

/* Sets x from `from` to the end of the vector that holds element count - 1. */
static inline void fill_row(real *x, int64_t from, int64_t count, real value) {
    int64_t j = from / LANES * LANES;
    if (j >= count) return;
    vec_store(x + j, vec_select(mask_first((int)(from - j)), vec_load(x + j), vec_splat(value)));
    for (j += LANES; j < count; j += LANES) vec_store(x + j, vec_splat(value));
}

/* Turns products into scores, with -∞ after the last. */
void SYMBOL(score)(const score_row *r, real *x);
/* Sets the keys that the query does not see. */
void SYMBOL(hide)(const score_row *r, real *x, real fill);
/* Turns scores into their softmax. */
void SYMBOL(weigh)(const score_row *r, const note *n, real *x);
/* What dropout multiplies by, which is 0 for the keys that it drops. */
void SYMBOL(draw_dropout)(const score_row *r, real *factors);
void SYMBOL(apply_dropout)(const score_row *r, const real *factors, real *x);
/* All keys, if all are void. */
int64_t SYMBOL(find_reach)(const tile *t, int64_t query);

/* ---- attention_forward.c and attention_backward.c ---- */

void SYMBOL(attend)(const void *plan, const launch *l);
void SYMBOL(attend_backward)(const void *plan, const launch *l);

/* What the backward pass keeps for each query, after the tasks' scratch memory: the mean of the
 * softmax's cotangents, weighted by the softmax. */
typedef struct row_mean {
    real value;
    bool wild;
} row_mean;

#endif
