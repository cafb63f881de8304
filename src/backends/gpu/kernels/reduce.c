/* Loops with reductions. Each result has some of a group's threads, its *lanes*, which stride over
 * its terms and then combine their totals as a tree. Neighbouring threads read neighbouring
 * elements, whichever way the reduction runs. Nothing is atomic, so the order is fixed.
 *
 * A loop that uses its results, as a norm does, makes a pass for each level of them. Later passes
 * compute again what they need, from inputs that are then in the cache.
 *
 * Any other may cut its terms into parts, whose totals a second such loop reduces. That fills the
 * device when there are few results, and keeps each thread's sum short. */
#include "backends/gpu/kernels/loop_code.h"
#include "ops/ops.h"

enum {
    FEWEST_TERMS = 4,         /* For a lane of a row. */
    FEWEST_TERMS_IF_CUT = 32, /* Fewer would not repay a second launch. */
    MOST_TERMS = 256,
    GROUPS_PER_PROCESSOR = 4,
    TREES_AT_ONCE = 4 /* That bounds the shared memory. */
};

typedef struct reducer {
    loop_writer w;
    bool along_rows;
    int64_t results, terms, lanes, parts;
    int *levels; /* For each instruction: the longest chain of reductions that it follows from. */
    bool *needed;
    int last_pass;
} reducer;

/* ---- Geometry ---- */

static int64_t groups_of_a_part(const reducer *r) {
    return ceil_div(r->results, GROUP_SIZE / r->lanes);
}

static void choose_geometry(reducer *r, const loop *code, int processors) {
    r->along_rows = code->direction == REDUCE_EACH_ROW;
    r->results = shape_count(r->along_rows ? &code->rows : &code->columns);
    r->terms = position_count(code) / r->results;
    r->lanes =
        power_of_two_above(ceil_div(r->terms, FEWEST_TERMS),
                           GROUP_SIZE / (r->along_rows ? 1 : power_of_two_above(r->results, WARP)));
    int64_t each = ceil_div(r->terms, r->lanes);
    int64_t to_fill = (int64_t)processors * GROUPS_PER_PROCESSOR / groups_of_a_part(r);
    r->parts = code->uses_reductions ? 1
                                     : max_i64(ceil_div(each, MOST_TERMS),
                                               min_i64(to_fill, each / FEWEST_TERMS_IF_CUT));
}

/* The stores of positions all go in the last pass, so that they may overwrite its inputs. */
static void find_levels(reducer *r) {
    const loop *code = r->w.loop;
    for (int i = 0; i < code->count; i++) {
        const loop_instr *in = &code->instrs[i];
        for (int a = 0; a < in->arg_count; a++)
            if (r->levels[in->args[a]] > r->levels[i]) r->levels[i] = r->levels[in->args[a]];
        bool ends_in_pass = in->code == LOOP_REDUCE || (in->code == LOOP_STORE && !in->reduced);
        if (ends_in_pass && r->levels[i] > r->last_pass) r->last_pass = r->levels[i];
        r->levels[i] += in->code == LOOP_REDUCE;
    }
}

/* ---- The text ---- */

static bool is_total_of(const reducer *r, int instr, int pass) {
    return r->w.loop->instrs[instr].code == LOOP_REDUCE && r->levels[instr] == pass + 1;
}

/* A sum starts from -0, which changes no term. */
static const char *identity_of(lowering *l, const loop_instr *in) {
    if (in->op->combine != &op_add)
        return limit_formula(language_of(l), in->dtype, in->op->identity > 0);
    return ct_dtype_is_float(in->dtype) ? "-0.0f" : "0";
}

static void write_combining(reducer *r, const loop_instr *in, const char *total, const char *term) {
    const char *code = formula_of(language_of(r->w.lowering), in->op->combine->name, in->dtype,
                                  in->dtype, (const char *[]){total, term});
    r->w.lacks_formula |= !code;
    source_format(r->w.source, "%s = %s;\n", total, code ? code : "");
}

static void mark_needed(reducer *r, int pass) {
    const loop *code = r->w.loop;
    for (int i = 0; i < code->count; i++) {
        const loop_instr *in = &code->instrs[i];
        r->needed[i] = is_total_of(r, i, pass) ||
                       (in->code == LOOP_STORE && !in->reduced && pass == r->last_pass);
    }
    for (int i = code->count - 1; i >= 0; i--)
        for (int a = 0; r->needed[i] && a < code->instrs[i].arg_count; a++)
            r->needed[code->instrs[i].args[a]] |= !code->instrs[code->instrs[i].args[a]].reduced;
}

static void write_pass(reducer *r, int pass) {
    lowering *l = r->w.lowering;
    const loop *code = r->w.loop;
    source *s = r->w.source;
    mark_needed(r, pass);
    for (int i = 0; i < code->count; i++)
        if (is_total_of(r, i, pass))
            source_format(s, "%s v%d = %s;\n", type_in_code(code->instrs[i].dtype), i,
                          identity_of(l, &code->instrs[i]));
    const char *term = r->along_rows ? "column" : "row";
    source_format(s, "for (Index %s = first + lane; %s < end; %s += lanes) {\n", term, term, term);
    for (int i = 0; i < code->count; i++)
        if (r->needed[i] && code->instrs[i].code == LOOP_LOAD) write_instr(&r->w, i);
    for (int i = 0; i < code->count; i++) {
        const loop_instr *in = &code->instrs[i];
        if (r->needed[i] && in->code == LOOP_REDUCE)
            write_combining(r, in, spelt(l, "v%d", i), spelt(l, "v%d", in->args[0]));
        else if (r->needed[i] && in->code != LOOP_LOAD)
            write_instr(&r->w, i);
    }
    source_add(s, "}");
}

static const char *in_tree(const reducer *r, const int *totals, int which, const char *index) {
    return spelt(r->w.lowering, "tree_%s[%d][%s]",
                 ct_dtype_name(r->w.loop->instrs[totals[which]].dtype), which, index);
}

/* Afterwards each lane has the whole totals. */
static void write_trees(reducer *r, const int *totals, int count) {
    source *s = r->w.source;
    for (int i = 0; i < count; i++)
        source_format(s, "%s = v%d;\n", in_tree(r, totals, i, "LANE"), totals[i]);
    source_add(s, "BARRIER(); for (Index left = lanes / 2; left; left /= 2) { if (lane < left) {");
    for (int i = 0; i < count; i++)
        write_combining(r, &r->w.loop->instrs[totals[i]], in_tree(r, totals, i, "LANE"),
                        in_tree(r, totals, i, "LANE + left * apart"));
    source_add(s, "} BARRIER(); }");
    for (int i = 0; i < count; i++)
        source_format(s, "v%d = %s;\n", totals[i], in_tree(r, totals, i, "LANE - lane * apart"));
    source_add(s, "BARRIER();");
}

static void combine_lanes(reducer *r, int pass) {
    int totals[TREES_AT_ONCE], count = 0;
    for (int i = 0; i < r->w.loop->count; i++) {
        if (is_total_of(r, i, pass)) totals[count++] = i;
        if (!count || (count < TREES_AT_ONCE && i + 1 < r->w.loop->count)) continue;
        write_trees(r, totals, count);
        count = 0;
    }
}

static void declare_trees(const reducer *r) {
    int counts[DTYPE_END] = {0}, all = 0;
    for (const loop_instr *in = r->w.loop->instrs; in < r->w.loop->instrs + r->w.loop->count; in++)
        if (in->code == LOOP_REDUCE) counts[in->dtype] = (int)min_i64(++all, TREES_AT_ONCE);
    for (ct_dtype dtype = CT_BOOL; dtype <= CT_F64; dtype++)
        if (counts[dtype])
            source_format(r->w.source, "SHARED %s tree_%s[%d][GROUP_SIZE];\n", type_in_code(dtype),
                          ct_dtype_name(dtype), counts[dtype]);
}

/* A thread past the last result takes no terms, but keeps the others company at the barriers. */
static void write_head(const reducer *r) {
    source *s = r->w.source;
    source_number(s, "results", r->results);
    source_number(s, "terms", r->terms);
    source_number(s, "lanes", r->lanes);
    source_number(s, "groups", groups_of_a_part(r));
    source_number(s, "part_terms", ceil_div(r->terms, r->parts));
    declare_trees(r);
    source_add(s, r->along_rows
                      ? CODE(const Index apart = 1, lane = LANE % lanes, own = LANE / lanes;)
                      : CODE(const Index apart = GROUP_SIZE / lanes, lane = LANE / apart,
                             own = LANE % apart;));
    source_add(s, CODE(const Index part = GROUP / groups, first = part * part_terms;
                       const Index result = GROUP % groups * (GROUP_SIZE / lanes) + own;
                       const Index end = result < results ? MIN(first + part_terms, terms) : 0;));
    source_format(s, "const Index %s = MIN(result, results - 1);\n",
                  r->along_rows ? "row" : "column");
}

static void write_reduced_values(reducer *r, int level) {
    for (int i = 0; i < r->w.loop->count; i++) {
        const loop_instr *in = &r->w.loop->instrs[i];
        if (in->reduced && in->code != LOOP_REDUCE && in->code != LOOP_STORE &&
            r->levels[i] == level)
            write_instr(&r->w, i);
    }
}

static void write_reduced_stores(reducer *r) {
    source_add(r->w.source, "if (!lane && result < results) {");
    for (int i = 0; i < r->w.loop->count; i++) {
        const loop_instr *in = &r->w.loop->instrs[i];
        if (in->code == LOOP_STORE && in->reduced)
            source_format(r->w.source, "m%d[part * results + result] = v%d;\n", i, in->args[0]);
    }
    source_add(r->w.source, "}");
}

static bool add_launch(reducer *r) {
    if (!writer_begin(&r->w, "reduce")) return false;
    find_levels(r);
    write_head(r);
    write_reduced_values(r, 0);
    for (int pass = 0; pass <= r->last_pass; pass++) {
        write_pass(r, pass);
        combine_lanes(r, pass);
        write_reduced_values(r, pass + 1);
    }
    write_reduced_stores(r);
    if (!r->w.lacks_formula) source_launch(r->w.source, groups_of_a_part(r) * r->parts);
    return !r->w.lacks_formula;
}

/* ---- Parts ---- */

/* Sends each reduced store to a scratch array [parts, results], and builds the loop over those. */
static bool divert_totals(reducer *r, loop *rest) {
    lowering *l = r->w.lowering;
    const loop *code = r->w.loop;
    place *outputs = ARENA_NEW(&l->scratch, place, l->node->output_count);
    *rest = (loop){{1, {r->parts}},
                   {1, {r->results}},
                   REDUCE_EACH_COLUMN,
                   .instrs = ARENA_NEW(&l->scratch, loop_instr, 3 * code->count)};
    if (!outputs || !rest->instrs) return false;
    const loop_access all = {{0, {r->results}}, {0, {1}}};
    for (const loop_instr *in = code->instrs; in < code->instrs + code->count; in++) {
        if (in->code != LOOP_STORE) continue;
        outputs[in->buffer] = r->w.outputs[in->buffer];
        if (!in->reduced) continue;
        outputs[in->buffer] =
            scratch_place(l, (size_t)(r->parts * r->results) * ct_dtype_size(in->dtype));
        int at = rest->count;
        rest->instrs[rest->count++] =
            (loop_instr){LOOP_LOAD, in->dtype, .buffer = in->buffer, .access = all};
        rest->instrs[rest->count++] = (loop_instr){
            LOOP_REDUCE, in->dtype, true, code->instrs[in->args[0]].op, {at}, .arg_count = 1};
        rest->instrs[rest->count++] =
            (loop_instr){LOOP_STORE, in->dtype, true, NULL, {at + 1}, 1, .buffer = in->buffer};
    }
    r->w.outputs = outputs;
    return true;
}

bool add_reducing_loop(lowering *l, const loop *code, const place *inputs, const place *outputs) {
    reducer r = {{l, code, inputs, .outputs = outputs},
                 .levels = ARENA_NEW(&l->scratch, int, code->count),
                 .needed = ARENA_NEW(&l->scratch, bool, code->count)};
    if (!r.levels || !r.needed) return false;
    choose_geometry(&r, code, l->gpu->runtime->processors);
    if (r.parts == 1) return add_launch(&r);
    loop rest;
    return divert_totals(&r, &rest) && add_launch(&r) &&
           add_reducing_loop(l, &rest, r.w.outputs, outputs);
}
