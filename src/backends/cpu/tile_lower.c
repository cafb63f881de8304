/* From a loop to a tile program: the tiles, a step for each instruction, and registers. */
#include "backends/cpu/tile.h"
#include "backends/cpu/transpose.h"
#include "base/util.h"
#include "ops/ops.h"

#include <string.h>

enum {
    TILE_BYTES = 4096,
    /* In elements times vector loops: a few times what it costs to start a thread's task. */
    WORK_PER_TASK = 1 << 15,
    /* An element through the operator's plain function, in the same unit. */
    PLAIN_COST = 32
};

typedef struct lowering {
    const cpu_device *cpu;
    const loop *loop;
    tile_program *program;
    bool only_applied[MAX_TILE_STEPS]; /* Its users can all take a uniform argument. */
    bool uniform[MAX_TILE_STEPS];
} lowering;

static vector_loop find_loop(const cpu_level *level, const char *op, ct_dtype in, ct_dtype out) {
    const loop_entry *tables[] = {level->f32->loops, level->f64->loops, level->f32->mixed_loops,
                                  level->f64->mixed_loops};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const loop_entry *e = tables[i]; e->op; e++)
            if (e->in == in && e->out == out && strcmp(e->op, op) == 0) return e->run;
    return NULL;
}

static const reduce_entry *find_reduction(const cpu_level *level, const op_def *op,
                                          ct_dtype dtype) {
    const reduce_entry *e = kernels_for(level, dtype)->reductions;
    while (e->op && strcmp(e->op, op->name) != 0) e++;
    return e;
}

static tile_axis make_axis(const shape *s, int64_t tile) {
    int64_t length = shape_count(s);
    tile = min_i64(length, max_i64(tile, 1));
    return (tile_axis){*s, length, tile, ceil_div(length, tile), 1};
}

static void choose_tiles(tile_program *p, const loop *l) {
    size_t widest = sizeof(float);
    for (int i = 0; i < l->count; i++) widest = max_size(widest, ct_dtype_size(l->instrs[i].dtype));
    int64_t positions = (int64_t)(TILE_BYTES / widest);
    /* A row somewhat longer than a tile is better whole than with a small remainder. */
    bool whole = l->uses_reductions || shape_count(&l->columns) <= 2 * positions;
    p->columns = make_axis(&l->columns, whole ? INT64_MAX : positions);
    p->rows = make_axis(&l->rows, positions / p->columns.tile);
    p->direction = l->direction;
    p->accumulates = l->direction == REDUCE_EACH_COLUMN ||
                     (l->direction == REDUCE_EACH_ROW && p->columns.tiles > 1);
}

/* Whether neighbouring positions of an axis are `step` elements apart. */
static bool advances_by(const layout *l, const tile_axis *axis, int64_t step) {
    for (int i = axis->shape.rank - 1; axis->tile > 1 && i >= 0; i--) {
        if (l->strides[i] != step) return false;
        step *= axis->shape.dims[i];
    }
    return true;
}

/* Whether a tile is one run of memory (step 1), or one element (step 0). */
static bool is_linear(const tile_program *p, const loop_instr *instr, int64_t step) {
    if (instr->reduced) return advances_by(&instr->access.rows, &p->rows, step);
    return advances_by(&instr->access.columns, &p->columns, step) &&
           advances_by(&instr->access.rows, &p->rows, step * p->columns.length);
}

static bool is_constant(const layout *l) {
    for (int i = 0; i < MAX_RANK; i++)
        if (l->strides[i]) return false;
    return true;
}

static void find_only_applied(lowering *w) {
    for (int i = 0; i < w->loop->count; i++) {
        const loop_instr *instr = &w->loop->instrs[i];
        w->only_applied[i] = true;
        for (int j = 0; j < instr->arg_count; j++)
            w->only_applied[instr->args[j]] &= instr->code == LOOP_APPLY;
    }
}

static void set_access(const tile_program *p, tile_step *s, const loop_access *a) {
    s->access = *a;
    s->start = a->rows.offset;
    s->steps = (block_steps){a->rows.strides[p->rows.shape.rank - 1],
                             a->columns.strides[p->columns.shape.rank - 1]};
}

static void lower_load(lowering *w, int index, tile_step *s) {
    const tile_program *p = w->program;
    const loop_instr *instr = &w->loop->instrs[index];
    bool same_rows = is_constant(&s->access.rows);
    s->buffer = instr->buffer;
    w->uniform[index] = w->only_applied[index] && is_linear(p, instr, 0);
    if (w->uniform[index]) {
        s->hoisted = same_rows && is_constant(&s->access.columns);
        s->code = s->hoisted ? TILE_SCALAR : TILE_POINT;
    } else if (is_linear(p, instr, 1)) {
        s->code = TILE_POINT;
    } else {
        s->hoisted = same_rows && p->columns.tiles == 1 && p->rows.tiles > 1;
        s->code = TILE_GATHER;
    }
}

static void lower_apply(const lowering *w, tile_step *s) {
    ct_dtype in = w->program->steps[s->args[s->arg_count - 1]].dtype;
    s->loop = find_loop(w->cpu->level, s->op->name, in, s->dtype);
    s->code = s->loop ? TILE_VECTOR : TILE_ELEMENTS;
    for (int i = 0; i < s->arg_count; i++) s->uniform |= (unsigned)w->uniform[s->args[i]] << i;
}

static void lower_reduce(const lowering *w, tile_step *s) {
    const cpu_level *level = w->cpu->level;
    const reduce_entry *own = find_reduction(level, s->op, s->dtype);
    s->code = w->program->accumulates ? TILE_ACCUMULATE : TILE_REDUCE;
    s->fold = w->loop->direction == REDUCE_EACH_ROW ? own->each_row : own->each_column;
    s->merge = find_reduction(level, s->op, CT_F64)->each_column;
    s->loop = find_loop(level, s->dtype == CT_F64 ? "copy" : "cast", CT_F64, s->dtype);
}

/* Where it can, the step that makes the value writes it straight to the output. */
static void lower_store(const lowering *w, const loop_instr *instr, tile_step *s) {
    tile_step *maker = &w->program->steps[s->args[0]];
    s->code = TILE_SCATTER;
    s->buffer = w->program->input_count + instr->buffer;
    if (maker->buffer >= 0 || (maker->code != TILE_ACCUMULATE && !is_linear(w->program, instr, 1)))
        return;
    maker->buffer = s->buffer;
    set_access(w->program, maker, &s->access);
    *s = (tile_step){TILE_SKIP, .buffer = -1};
}

static void lower_instr(lowering *w, int index) {
    const loop_instr *instr = &w->loop->instrs[index];
    tile_step *s = &w->program->steps[index];
    *s = (tile_step){.reduced = instr->reduced,
                     .arg_count = (uint8_t)instr->arg_count,
                     .buffer = -1,
                     .size = ct_dtype_size(instr->dtype),
                     .op = instr->op,
                     .dtype = instr->dtype,
                     .last_use = index};
    for (int i = 0; i < instr->arg_count; i++) s->args[i] = (uint8_t)instr->args[i];
    set_access(w->program, s, &instr->access);

    switch (instr->code) {
    case LOOP_LOAD: lower_load(w, index, s); break;
    case LOOP_SPREAD:
        w->uniform[index] = w->program->rows.tile == 1;
        s->code = w->uniform[index] ? TILE_SAME : TILE_SPREAD;
        break;
    case LOOP_INDEX: s->code = TILE_INDEX; break;
    case LOOP_APPLY: lower_apply(w, s); break;
    case LOOP_REDUCE: lower_reduce(w, s); break;
    case LOOP_STORE: lower_store(w, instr, s); break;
    }
}

static void find_last_uses(tile_program *p) {
    for (int i = p->count - 1; i >= 0; i--) {
        const tile_step *s = &p->steps[i];
        for (int j = 0; j < s->arg_count; j++) {
            int *last = &p->steps[s->args[j]].last_use;
            *last = (int)max_i64(*last, s->code == TILE_SAME ? s->last_use : i);
        }
    }
}

static void list_steps(tile_program *p) {
    for (int i = 0; i < p->count; i++) {
        step_list *to = p->steps[i].hoisted ? &p->per_task : &p->per_tile;
        if (p->steps[i].code != TILE_SKIP) to->steps[to->count++] = (uint8_t)i;
    }
}

static bool needs_register(const tile_step *s) {
    switch (s->code) {
    case TILE_GATHER: return true;
    case TILE_SKIP:
    case TILE_SAME:
    case TILE_ACCUMULATE: return false;
    default: return s->buffer < 0;
    }
}

/* Whether step `index` can write to the register that `holder` has. */
static bool can_reuse(const tile_program *p, int holder, int index) {
    const tile_step *old = &p->steps[holder], *s = &p->steps[index];
    if (old->hoisted || s->hoisted) return false;
    if (old->last_use != index) return old->last_use < index;
    /* These loops work in place, unless they are still reading that register as a uniform. */
    bool in_place = s->code == TILE_VECTOR || s->code == TILE_COMPOUND;
    return in_place && old->size == s->size && old->reduced == s->reduced;
}

/* Returns how many bytes they take. */
static size_t assign_registers(tile_program *p) {
    size_t widest = 0;
    for (int i = 0; i < p->count; i++) widest = max_size(widest, p->steps[i].size);
    size_t bytes = align_up((size_t)(p->rows.tile * p->columns.tile) * widest, CACHE_LINE);
    /* A load waits for an earlier store that is a multiple of 4 KB away, as if they overlapped. */
    if (bytes % 2048 == 0) bytes += 4 * (size_t)CACHE_LINE;

    int holders[MAX_TILE_STEPS], count = 0;
    for (int i = 0; i < p->count; i++) {
        if (!needs_register(&p->steps[i])) continue;
        int chosen = 0;
        while (chosen < count && !can_reuse(p, holders[chosen], i)) chosen++;
        if (chosen == count) count++;
        holders[chosen] = i;
        p->steps[i].register_offset = (size_t)chosen * bytes;
    }
    return (size_t)count * bytes;
}

/* In vector loops, which read about two arguments each. */
static int step_cost(const tile_step *s) {
    switch (s->code) {
    case TILE_POINT: return 0;
    case TILE_COMPOUND: return s->arg_count / 2;
    case TILE_ELEMENTS: return PLAIN_COST;
    default: return 1;
    }
}

/* Splitting the outer axis is free. Splitting the inner one may leave partial totals to merge. */
static void choose_parts(tile_program *p, int threads) {
    int64_t cost = 0;
    for (int i = 0; i < p->per_tile.count; i++) cost += step_cost(&p->steps[p->per_tile.steps[i]]);
    int64_t work = p->rows.length * p->columns.length * cost;
    int64_t tasks = min_i64(threads, max_i64(work / WORK_PER_TASK, 1));
    bool by_column = p->direction == REDUCE_EACH_COLUMN;
    tile_axis *outer = by_column ? &p->columns : &p->rows,
              *inner = by_column ? &p->rows : &p->columns;
    if (outer->tiles >= 4 * tasks || outer->tiles >= inner->tiles)
        outer->parts = (int)min_i64(tasks, outer->tiles);
    inner->parts = (int)min_i64(tasks / outer->parts, inner->tiles);
}

/* Returns the size of the whole scratch. */
static size_t lay_out_scratch(tile_program *p) {
    const tile_axis *outer = outer_axis(p), *inner = inner_axis(p);
    size_t shared = 0;
    p->task_bytes = assign_registers(p);
    for (tile_step *s = p->steps; s < p->steps + p->count; s++) {
        if (!s->fold) continue;
        s->totals_offset = p->task_bytes;
        p->task_bytes += align_up(2 * (size_t)outer->tile * sizeof(double), CACHE_LINE);
        s->partials_offset = shared;
        if (inner->parts > 1) shared += (size_t)(inner->parts * outer->length) * sizeof(double);
    }
    return (size_t)(outer->parts * inner->parts) * p->task_bytes + shared;
}

static bool same_access(const loop_access *a, const loop_access *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

/* Each tile must read the very elements that it writes, and be done with them by then. */
static bool may_overwrite(const void *params, int input, int output) {
    const tile_program *p = params;
    int writer = 0;
    while (p->steps[writer].buffer != p->input_count + output) writer++;
    const tile_step *out = &p->steps[writer];
    if (out->reduced) return false;
    for (int i = 0; i < p->count; i++) {
        const tile_step *s = &p->steps[i];
        if (s->buffer != input) continue;
        int done = s->code == TILE_GATHER ? i : s->last_use;
        if (s->size != out->size || !same_access(&s->access, &out->access) || done > writer ||
            (done == writer && out->code == TILE_SCATTER))
            return false;
    }
    return true;
}

static bool lower_loop(const cpu_device *cpu, const ir_node *node, const loop *l, arena *a,
                       kernel *out) {
    if (l->count > MAX_TILE_STEPS)
        return fail(&a->env->error, CT_ERROR_LIMIT, "a loop has over %d steps", MAX_TILE_STEPS);
    tile_program *p = ARENA_NEW(a, tile_program, 1);
    tile_step *steps = ARENA_NEW(a, tile_step, l->count);
    if (!p || !steps) return false;
    *p = (tile_program){.steps = steps, .count = l->count, .input_count = node->input_count};

    lowering w = {cpu, l, .program = p};
    choose_tiles(p, l);
    find_only_applied(&w);
    for (int i = 0; i < l->count; i++) lower_instr(&w, i);
    tile_join_compounds(p, cpu->level);
    find_last_uses(p);
    list_steps(p);
    choose_parts(p, cpu->threads);
    *out = (kernel){"loop", tile_run, p, lay_out_scratch(p), may_overwrite};
    return true;
}

bool tile_lower(const cpu_device *cpu, const ir_node *node, arena *a, kernel *out) {
    arena scratch = {.env = a->env};
    loop l;
    transposition t;
    bool ok = loop_build(node, &scratch, &l) &&
              (find_transposition(&l, cpu->threads, &t) ? transposition_kernel(&t, a, out)
                                                        : lower_loop(cpu, node, &l, a, out));
    arena_free(&scratch);
    return ok;
}
