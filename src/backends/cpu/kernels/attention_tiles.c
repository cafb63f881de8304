/* What both passes of attention do with blocks of their operands. */
#include "backends/cpu/kernels/attention.h"

void SYMBOL(turn_to_head)(tile *t, int64_t head) {
    const attention_problem *p = &t->plan->p;
    int64_t position[MAX_HEAD_AXES];
    t->head = head;
    for (int axis = p->head_axes - 1; axis >= 0; head /= p->heads[axis--])
        position[axis] = head % p->heads[axis];
    for (attention_operand i = 0; i < ATTENTION_OPERANDS; i++) {
        const strided *s = &p->operands[i];
        if (s->buffer < 0 || i == ATTENTION_DROPOUT_KEY) continue;
        int64_t start = s->offset;
        for (int axis = 0; axis < p->head_axes; axis++) {
            bool shared = is_per_key(i) && axis == p->head_axes - 1;
            start += (shared ? position[axis] / p->group : position[axis]) * s->head_strides[axis];
        }
        bool holds_bools = i == ATTENTION_MASK && p->bool_mask;
        t->starts[i] = (char *)t->buffers[s->buffer] + start * (holds_bools ? 1 : REAL_SIZE);
    }
}

/* With these limits no score is above 2^70, which is less than half of VOID's last place. */
bool SYMBOL(is_tame)(const tile *t, attention_operand operand, range rows) {
    static const double largest_element = 0x1p28, largest_scaled_depth = 0x1p14;
    const attention_problem *p = &t->plan->p;
    int64_t width = width_of(p, operand), whole = width / LANES * LANES;
    vec limit = vec_splat((real)(largest_element / fmax(1, fabs(p->operands[operand].factor))));
    mask tame = mask_first(LANES);
    for (int64_t i = 0; i < rows.count; i++) {
        const real *x = row_of(t, operand, rows.start + i);
        for (int64_t j = 0; j < whole; j += LANES) tame &= vec_lt(vec_abs(vec_load(x + j)), limit);
        if (whole < width)
            tame &= vec_lt(vec_abs(vec_load_part(x + whole, (int)(width - whole))), limit);
    }
    return !mask_any(~tame) && !isnan(p->operands[operand].factor) &&
           fabs(p->attrs.scale) * (double)p->depth <= largest_scaled_depth;
}

panels SYMBOL(pack_block)(const tile *t, attention_operand operand, range rows, bool transposed,
                          real *to) {
    const attention_plan *plan = t->plan;
    int64_t width = width_of(&plan->p, operand);
    int64_t depth = transposed ? width : rows.count, columns = transposed ? rows.count : width;
    int64_t block = is_per_key(operand) ? plan->key_block : plan->query_block;
    panels packed = {to, PANEL, PANEL * (transposed ? width : block)};
    matrix from = {row_of(t, operand, rows.start), plan->p.operands[operand].pitch, transposed};
    SYMBOL(pack_panels)(to, packed, from, depth, columns);

    real factor = (real)plan->p.operands[operand].factor;
    for (int64_t j = 0; factor != 1 && j < columns; j += PANEL, to += packed.next)
        for (int64_t k = 0; k < depth; k++)
            scale_row(to + k * PANEL, min_i64(PANEL, columns - j), factor);
    return packed;
}

/* How many of the tile's keys a strip of queries takes. */
static int64_t keys_of_strip(const tile *t, int64_t row) {
    if (t->wild) return t->keys.count;
    const note *notes = notes_of(t);
    int64_t reach = t->keys.start, end = min_i64(row + STRIP, t->queries.count);
    for (; row < end; row++) reach = max_i64(reach, (int64_t)notes[row].reach);
    return min_i64(round_up(reach - t->keys.start, STRIP), t->keys.count);
}

bool SYMBOL(next_step)(const tile *t, step *s) {
    int64_t end = t->queries.count;
    for (s->row += s->rows; s->row < end; s->row += STRIP) {
        if (s->keys < t->keys.count) s->keys = max_i64(s->keys, keys_of_strip(t, s->row));
        if (s->keys) break;
    }
    s->rows = STRIP;
    while (s->rows < MOST_STEP_ROWS && s->row + s->rows < end &&
           (s->keys == t->keys.count || keys_of_strip(t, s->row + s->rows) <= s->keys))
        s->rows += STRIP;
    s->rows = min_i64(s->rows, end - s->row);
    return s->rows > 0;
}

void SYMBOL(multiply_step)(const tile *t, step s, area rows, int64_t depth, panels keys,
                           real *out) {
    const attention_plan *plan = t->plan;
    product p = {.rows = s.rows,
                 .columns = round_up(s.keys, LANES),
                 .depth = depth,
                 .a = area_of(t, rows),
                 .a_rows = plan->packed_rows + s.row,
                 .a_depth = plan->packed_columns,
                 .b = keys,
                 .c_rows = plan->score_rows};
    p.c = out;
    SYMBOL(multiply)(&p);
}
