#include "backends/gpu/kernels/loop_code.h"

#include <stdlib.h>

static bool has_access(const loop_instr *in) {
    return in->code == LOOP_LOAD || in->code == LOOP_INDEX || in->code == LOOP_STORE;
}

static int64_t extent(const layout *l, const shape *s) {
    int64_t sum = llabs(l->offset);
    for (int i = 0; i < s->rank; i++) sum += llabs(l->strides[i]) * (s->dims[i] - 1);
    return sum;
}

static int64_t reach_of(const loop *l) {
    int64_t reach = position_count(l);
    for (const loop_instr *in = l->instrs; in < l->instrs + l->count; in++)
        if (has_access(in))
            reach = max_i64(reach, extent(&in->access.rows, &l->rows) +
                                       extent(&in->access.columns, &l->columns));
    return reach;
}

/* The first instruction that uses the same buffer in the same direction. It names the pointer. */
static int first_user(const loop *l, int instr) {
    int first = 0;
    while (l->instrs[first].code != l->instrs[instr].code ||
           l->instrs[first].buffer != l->instrs[instr].buffer)
        first++;
    return first;
}

bool writer_begin(loop_writer *w, const char *stem) {
    lowering *l = w->lowering;
    w->source = source_begin(l, stem, reach_of(w->loop));
    w->offsets = ARENA_NEW(&l->scratch, const char *, w->loop->count);
    for (int i = 0; i < w->loop->count; i++) {
        const loop_instr *in = &w->loop->instrs[i];
        l->is_beyond_device |= in->dtype == CT_F64 && !l->gpu->runtime->has_doubles;
        if (in->code == LOOP_LOAD && first_user(w->loop, i) == i)
            source_reads(w->source, spelt(l, "m%d", i), in->dtype, w->inputs[in->buffer]);
        if (in->code == LOOP_STORE)
            source_writes(w->source, spelt(l, "m%d", i), in->dtype, w->outputs[in->buffer]);
    }
    return w->offsets;
}

/* ---- Offsets ---- */

static const char *number(loop_writer *w, int64_t value) {
    const char *name = spelt(w->lowering, "n%d", w->numbers++);
    source_number(w->source, name, value);
    return name;
}

/* Adds a term for each run of axes that the layout steps through evenly. */
static void add_terms(loop_writer *w, text *t, const char *index, const layout *l, const shape *s) {
    for (int end = s->rank, first; end; end = first) {
        first = end - 1;
        while (first && l->strides[first - 1] == l->strides[first] * s->dims[first]) first--;
        int64_t stride = l->strides[end - 1];
        if (!stride) continue;
        text_add(t, " + %s", index);
        if (end < s->rank) text_add(t, " / %s", number(w, shape_product(s, end, s->rank)));
        if (first) text_add(t, " %% %s", number(w, shape_product(s, first, end)));
        if (stride != 1) text_add(t, " * %s", number(w, stride));
    }
}

static const char *offset_of(loop_writer *w, int instr) {
    const loop *l = w->loop;
    const loop_access *a = &l->instrs[instr].access;
    for (int i = 0; i < l->count; i++)
        if (w->offsets[i] && same_access(&l->instrs[i].access, a)) return w->offsets[i];
    text t = {.arena = &w->lowering->scratch};
    text_add(&t, "%s", a->rows.offset ? number(w, a->rows.offset) : "0");
    add_terms(w, &t, "row", &a->rows, &l->rows);
    add_terms(w, &t, "column", &a->columns, &l->columns);
    return w->offsets[instr] = text_chars(&t);
}

const char *element_at(loop_writer *w, int instr) {
    return spelt(w->lowering, "m%d[%s]", first_user(w->loop, instr), offset_of(w, instr));
}

/* ---- Values ---- */

static const char *applied(loop_writer *w, const loop_instr *in) {
    const char *operands[OP_MAX_INPUTS];
    for (int i = 0; i < in->arg_count; i++) operands[i] = spelt(w->lowering, "v%d", in->args[i]);
    ct_dtype last = w->loop->instrs[in->args[in->arg_count - 1]].dtype;
    const char *code =
        formula_of(language_of(w->lowering), in->op->name, last, in->dtype, operands);
    w->lacks_formula |= !code;
    return code ? code : "";
}

static const char *value_in_code(loop_writer *w, int instr) {
    const loop_instr *in = &w->loop->instrs[instr];
    switch (in->code) {
    case LOOP_LOAD: return element_at(w, instr);
    case LOOP_INDEX: return offset_of(w, instr);
    case LOOP_APPLY: return applied(w, in);
    default: return spelt(w->lowering, "v%d", in->args[0]);
    }
}

void write_instr(loop_writer *w, int instr) {
    const loop_instr *in = &w->loop->instrs[instr];
    const char *value = value_in_code(w, instr);
    if (in->code == LOOP_STORE)
        source_format(w->source, "%s = %s;\n", element_at(w, instr), value);
    else
        source_format(w->source, "const %s v%d = %s;\n", type_in_code(in->dtype), instr, value);
}
