/* The choice between the two kernels for a product, and what they have in common. */
#include "backends/gpu/kernels/matmul.h"

/* Tiles load far less, but a small product is over sooner as dot products: they spread over the
 * whole device, and wait for memory once where tiles wait at every step. */
void add_implicit_product(lowering *l, const implicit_product *c) {
    enum { SHORTEST_SIDE = 8, FEW_TERMS = 32, SHARE_OF_A_PROCESSOR = 1 << 15 };
    double work = (double)c->ending.count * (double)c->terms;
    bool is_small = work <= (double)l->gpu->runtime->processors * SHARE_OF_A_PROCESSOR;
    if (min_i64(c->rows, c->columns) < SHORTEST_SIDE || (is_small && c->terms > FEW_TERMS))
        add_dots(l, c);
    else
        add_tiles(l, c);
}

parted parted_begin(lowering *l, const char *stem, const implicit_product *c, int64_t part_terms) {
    parted p = {l, c, ceil_div(c->terms, part_terms), .ending = c->ending};
    int64_t sums = p.parts * c->ending.count;
    ct_dtype dtype = c->ending.dtype;
    if (p.parts > 1)
        p.ending = (ending){.dtype = dtype,
                            .count = c->ending.count,
                            .result = scratch_place(l, (size_t)sums * ct_dtype_size(dtype))};
    source *s = p.source = source_begin(l, stem, max_i64(c->reach, sums));
    declare_ending(s, &p.ending);
    source_reads(s, "a", dtype, c->a.place);
    source_reads(s, "b", dtype, c->b.place);
    source_number(s, "matrices", c->matrices);
    source_number(s, "rows", c->rows);
    source_number(s, "columns", c->columns);
    source_number(s, "terms", c->terms);
    source_number(s, "parts", p.parts);
    source_number(s, "part_terms", part_terms);
    declare_numbers(s, &c->numbers);
    return p;
}

void write_factor(const parted *p, const factor *f, const char *is_inside, const char *to) {
    /* As bf16_operand. */
    static const char rounded[] =
        "bf16_to_float(float_to_bf16(BITS_OF(x) & 0x7f800000u ? x : copysign(0.0f, x)))";
    source_format(p->source, "{ T x = 0; if (%s) { %s } %s = %s; }\n", is_inside, f->element, to,
                  p->whole->rounds ? rounded : "x");
}

void write_result(const parted *p) {
    source_format(p->source, "Index at = -1; { %s }\nif (at >= 0) { at += part * count;\n",
                  p->whole->position);
    write_ending(p->lowering, p->source, &p->ending);
    source_add(p->source, "}");
}

/* The sum of the parts is their product with a row of ones. */
void parted_launch(const parted *p, int64_t groups_of_a_part) {
    source_launch(p->source, groups_of_a_part * p->parts);
    if (p->parts == 1) return;
    implicit_product sum = {
        .matrices = 1,
        .rows = 1,
        .columns = p->ending.count,
        .terms = p->parts,
        .a = {p->ending.result, .element = "x = 1;"},
        .b = {p->ending.result, .element = "x = b[term * columns + column];"},
        .position = "at = column;",
        .reach = p->parts * p->ending.count,
        .ending = p->whole->ending,
    };
    add_dots(p->lowering, &sum);
}
