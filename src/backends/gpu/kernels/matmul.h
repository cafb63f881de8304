/* Generated products. Their factors are read by pieces of code, so a convolution is one too, and
 * gathers its patches as it loads them. */
#ifndef COTAN_BACKENDS_GPU_KERNELS_MATMUL_H
#define COTAN_BACKENDS_GPU_KERNELS_MATMUL_H

#include "backends/gpu/kernels/epilogue.h"

typedef struct factor {
    place place;
    /* Statements that set x, which starts as 0, from the buffer a or b. They are given `matrix`,
     * `term`, and `row` for a or `column` for b, all in range. */
    const char *element;
    bool along_terms; /* Neighbours in memory are a term apart. */
} factor;

typedef struct named_number {
    const char *name;
    int64_t value;
} named_number;

enum { MOST_NAMED_NUMBERS = 32 };

typedef struct named_numbers {
    named_number items[MOST_NAMED_NUMBERS];
    int count;
} named_numbers;

static inline void name_number(named_numbers *n, const char *name, int64_t value) {
    n->items[n->count++] = (named_number){name, value};
}
static inline void declare_numbers(source *s, const named_numbers *n) {
    for (int i = 0; i < n->count; i++) source_number(s, n->items[i].name, n->items[i].value);
}

/* For each matrix, row and column, the sum over the terms of a times b. The code may use the four
 * sizes by their names. */
typedef struct implicit_product {
    int64_t matrices, rows, columns, terms;
    factor a, b;
    bool rounds; /* The factors, to bf16. */
    /* Statements that set the result's offset `at`, from `matrix`, `row` and `column`. If they
     * leave it negative, there is no such result. They may also scale the sum, `value`. */
    const char *position;
    bool interleaves; /* In the result, a row of one matrix is followed by that of the next. */
    named_numbers numbers;
    int64_t reach;
    ending ending;
} implicit_product;

/* matmul.c */

/* Whether so many multiplications are best left to a library. */
bool repays_library(const lowering *l, double multiplications);
/* A product of the node's first two inputs, by a library or by a generated kernel. */
void add_matmul(lowering *l, const matmul_problem *problem, ct_precision precision,
                const ending *end);
/* For a product that does not round to bf16. */
ct_precision permitted_precision(const lowering *l);

/* matmul_parts.c */

void add_implicit_product(lowering *l, const implicit_product *c);

/* To fill the device, the terms may be cut into parts. Each part's sums then go to the scratch, and
 * a further kernel adds them in a fixed order. */
typedef struct parted {
    lowering *lowering;
    const implicit_product *whole;
    int64_t parts;
    ending ending; /* Of the first kernel. */
    source *source;
} parted;

/* Begins the source, with all that `c` names, and the numbers `parts` and `part_terms`. */
parted parted_begin(lowering *l, const char *stem, const implicit_product *c, int64_t part_terms);
/* A statement that sets `to` to an element of a factor, or to 0 unless `is_inside`. */
void write_factor(const parted *p, const factor *f, const char *is_inside, const char *to);
/* Statements that store `value`, given `part`, `matrix`, `row` and `column`. */
void write_result(const parted *p);
void parted_launch(const parted *p, int64_t groups_of_a_part);

/* matmul_dots.c and matmul_tiles.c */
void add_dots(lowering *l, const implicit_product *c);
void add_tiles(lowering *l, const implicit_product *c);

#endif
