/* Masks, weights and dropout on one query's scores. */
#include "backends/cpu/kernels/attention.h"
#include "backends/cpu/kernels/simd_math.h"
#include "base/philox.h"

#include <float.h>

/* A float, since a model that runs in f64 may still hide its keys with the lowest f32. */
#define VOID ((real)-0x1p126)

static const attention_problem *problem_of(const score_row *r) { return &r->tile->plan->p; }

static int64_t mask_stride(const attention_problem *p) { return p->operands[ATTENTION_MASK].step; }

static int64_t mask_start(const score_row *r) {
    const strided *s = &problem_of(r)->operands[ATTENTION_MASK];
    return r->query * s->pitch + r->keys.start * s->step;
}

/* The lanes whose bool is false. Each lane picks its byte from a word of several. */
ALWAYS_INLINE mask false_lanes(const bool *bools) {
    enum { PER_WORD = LANES < 4 ? LANES : 4 };
    mask groups, bits;
    UNROLL
    for (int i = 0; i < LANES; i++) {
        uint32_t word = 0, bit = 0;
        memcpy(&word, bools + i - i % PER_WORD, PER_WORD);
        memcpy((char *)&bit + i % PER_WORD, &(bool){true}, 1);
        groups[i] = (real_bits)word;
        bits[i] = (real_bits)bit;
    }
    return (mask)((groups & bits) == 0);
}

static void hide_masked(const score_row *r, real *x, real fill) {
    const bool *visible = (const bool *)r->tile->starts[ATTENTION_MASK] + mask_start(r);
    int64_t count = r->keys.count, j = 0;
    if (!mask_stride(problem_of(r))) {
        if (!*visible) fill_row(x, 0, count, fill);
        return;
    }
    for (; j + LANES <= count; j += LANES)
        vec_store(x + j, vec_select(false_lanes(visible + j), vec_splat(fill), vec_load(x + j)));
    for (; j < count; j++)
        if (!visible[j]) x[j] = fill;
}

static int64_t keys_in_the_past(const attention_problem *p, int64_t query) {
    return query + p->attrs.query_offset + 1;
}

void SYMBOL(hide)(const score_row *r, real *x, real fill) {
    const attention_problem *p = problem_of(r);
    if (p->attrs.masked && p->bool_mask) hide_masked(r, x, fill);
    if (p->attrs.causal)
        fill_row(x, max_i64(0, keys_in_the_past(p, r->query) - r->keys.start), r->keys.count, fill);
}

static void add_mask(const score_row *r, real *x) {
    const attention_problem *p = problem_of(r);
    if (!p->attrs.masked || p->bool_mask) return;
    const real *bias = (const real *)r->tile->starts[ATTENTION_MASK] + mask_start(r);
    int64_t count = r->keys.count, j = 0;
    if (!mask_stride(p))
        for (; j < count; j += LANES) vec_store(x + j, vec_load(x + j) + *bias);
    for (; j + LANES <= count; j += LANES) vec_store(x + j, vec_load(x + j) + vec_load(bias + j));
    if (j < count) vec_store(x + j, vec_load(x + j) + vec_load_part(bias + j, (int)(count - j)));
}

void SYMBOL(score)(const score_row *r, real *x) {
    const attention_attrs *attrs = &problem_of(r)->attrs;
    if (attrs->scale != 1) scale_row(x, r->keys.count, (real)attrs->scale);
    if (attrs->form == ATTENTION_OWN) add_mask(r, x);
    SYMBOL(hide)(r, x, (real)attrs->fill);
    if (attrs->form != ATTENTION_OWN) add_mask(r, x);
    fill_row(x, r->keys.count, r->keys.count, -INFINITY);
}

void SYMBOL(weigh)(const score_row *r, const note *n, real *x) {
    real shift = n->shift, inverse = n->inverse;
    int64_t count = r->keys.count;
    if (inverse == 0) {
        fill_row(x, 0, count, 0);
        return;
    }
    for (int64_t j = 0; j < count; j += LANES)
        vec_store(x + j, vec_exp(vec_load(x + j) - shift) * inverse);
}

/* The draws of ct_dropout, for a tensor with the shape of the scores. */
void SYMBOL(draw_dropout)(const score_row *r, real *factors) {
    const attention_problem *p = problem_of(r);
    uint64_t key = *(const uint64_t *)r->tile->buffers[p->operands[ATTENTION_DROPOUT_KEY].buffer];
    uint64_t first = (uint64_t)(p->attrs.first_draw +
                                (r->tile->head * p->queries + r->query) * p->keys + r->keys.start);
    double rate = p->attrs.dropout;
    real kept = (real)(rate < 1 ? 1 / (1 - rate) : 0);
    int32_t least = (int32_t)ceilf((float)rate * (1 << FLT_MANT_DIG));
    uint64_t count = (uint64_t)round_up(r->keys.count, LANES);
    for (uint64_t j = 0; j < count; j++) {
        int32_t draw = (int32_t)(philox(key, first + j, STREAM_DRAW) >> (64 - FLT_MANT_DIG));
        factors[j] = draw < least ? 0 : kept;
    }
}

void SYMBOL(apply_dropout)(const score_row *r, const real *factors, real *x) {
    for (int64_t j = 0; j < r->keys.count; j += LANES) {
        vec factor = vec_load(factors + j);
        vec_store(x + j, vec_keep(vec_ne(factor, vec_zero()), vec_load(x + j) * factor));
    }
}

/* To the end of a vector. It masks a row of zeros, since the masks alone make a key void. */
static int64_t reach_within(const score_row *r) {
    real x[MOST_KEYS];
    int64_t reach = round_up(r->keys.count, LANES);
    for (int64_t j = 0; j < reach; j += LANES) vec_store(x + j, vec_zero());
    SYMBOL(score)(r, x);
    while (reach && !mask_any(~vec_le(vec_load(x + reach - LANES), vec_splat(VOID))))
        reach -= LANES;
    return min_i64(reach, r->keys.count);
}

int64_t SYMBOL(find_reach)(const tile *t, int64_t query) {
    const attention_problem *p = &t->plan->p;
    bool adds_last = p->attrs.masked && !p->bool_mask && p->attrs.form != ATTENTION_OWN;
    int64_t end = p->keys;
    if (p->attrs.causal && p->attrs.fill <= VOID && !adds_last)
        end = min_i64(end, keys_in_the_past(p, query));
    while (p->attrs.masked && end > 0) {
        int64_t start = (end - 1) / MOST_KEYS * MOST_KEYS;
        end = start + reach_within(&(score_row){t, query, {start, end - start}});
        if (end > start) break;
    }
    return end > 0 ? end : p->keys;
}
