/* From a loop to a tile program: a step for each instruction. */
#include "backends/cpu/tile.h"
#include "backends/cpu/transpose.h"
#include "base/util.h"

#include <string.h>

typedef struct lowering {
    const cpu_device *cpu;
    const loop *loop;
    tile_program *program;
    unsigned users[MAX_TILE_STEPS]; /* A bit for each loop_code that takes it. */
    bool uniform[MAX_TILE_STEPS];   /* It has one element for each line. */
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

/* Whether the neighbouring positions in each tile of an axis are `step` elements apart. */
static bool advances_by(const layout *l, const tile_axis *axis, int64_t step) {
    for (int i = axis->shape.rank - 1; axis->tile > 1 && i >= 0; i--) {
        if (l->strides[i] != step) return false;
        if (axis->shape.dims[i] % axis->tile == 0 && i == axis->shape.rank - 1) break;
        step *= axis->shape.dims[i];
    }
    return true;
}

/* Whether a tile's elements are these steps apart in the memory that `s` accesses. */
static bool has_steps(const tile_program *p, const tile_step *s, int64_t row, int64_t column) {
    return advances_by(&s->access.rows, &p->rows, row) &&
           (s->reduced || advances_by(&s->access.columns, &p->columns, column));
}

static bool is_dense(const tile_program *p, const tile_step *s) {
    return has_steps(p, s, width_of(p, s), 1);
}

static void find_users(lowering *w) {
    for (const loop_instr *user = w->loop->instrs; user < w->loop->instrs + w->loop->count; user++)
        for (int i = 0; i < user->arg_count; i++) w->users[user->args[i]] |= 1U << user->code;
}

static void set_access(const tile_program *p, tile_step *s, const loop_access *a) {
    s->access = *a;
    s->start = a->rows.offset;
    s->steps = (block_steps){a->rows.strides[p->rows.shape.rank - 1],
                             a->columns.strides[p->columns.shape.rank - 1]};
}

static void lower_load(lowering *w, int index, tile_step *s) {
    const tile_program *p = w->program;
    bool applied = w->users[index] == 1U << LOOP_APPLY,
         copied = w->users[index] == 1U << LOOP_STORE;
    bool by_rows = applied && !s->reduced && p->line_rows == 1;
    bool same_rows = is_constant(&s->access.rows);
    int64_t pitch = p->rows.tile > 1 ? s->steps.row : 0;
    s->buffer = w->loop->instrs[index].buffer;
    s->code = TILE_POINT;
    if (applied && (by_rows || !pitch) && has_steps(p, s, pitch, 0)) {
        w->uniform[index] = true;
        s->pitch = pitch;
        s->hoisted = same_rows && is_constant(&s->access.columns);
    } else if (is_dense(p, s)) {
        return;
    } else if ((by_rows || copied) && has_steps(p, s, pitch, 1)) {
        s->pitch = pitch;
    } else {
        s->code = TILE_GATHER;
        s->hoisted = same_rows && p->columns.tiles == 1;
        /* One line then serves for all. */
        if (s->hoisted && applied && !s->reduced) s->pitch = 0;
    }
}

/* Where a line is one row, the users of a row's value read that value itself. */
static void lower_spread(lowering *w, int index, tile_step *s) {
    w->uniform[index] = w->program->line_rows == 1;
    s->code = w->uniform[index] ? TILE_SKIP : TILE_SPREAD;
    if (w->uniform[index]) s->arg_count = 0;
}

static void lower_apply(const lowering *w, tile_step *s) {
    const tile_program *p = w->program;
    for (int i = 0; i < s->arg_count; i++) {
        s->uniform |= (unsigned)w->uniform[s->args[i]] << i;
        if (p->steps[s->args[i]].code == TILE_SKIP) s->args[i] = p->steps[s->args[i]].args[0];
        s->by_lines |= !is_flat(p, s, i);
    }
    ct_dtype in = p->steps[s->args[s->arg_count - 1]].dtype;
    s->loop = find_loop(w->cpu->level, s->op->name, in, s->dtype);
    s->code = s->loop ? TILE_VECTOR : TILE_ELEMENTS;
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
    /* These need their access for what they read or list. */
    if (maker->buffer >= 0 || maker->code == TILE_INDEX) return;
    if (maker->code != TILE_ACCUMULATE && !is_dense(w->program, s)) return;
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
    s->pitch = width_of(w->program, s);

    switch (instr->code) {
    case LOOP_LOAD: lower_load(w, index, s); break;
    case LOOP_SPREAD: lower_spread(w, index, s); break;
    case LOOP_INDEX: s->code = TILE_INDEX; break;
    case LOOP_APPLY: lower_apply(w, s); break;
    case LOOP_REDUCE: lower_reduce(w, s); break;
    case LOOP_STORE: lower_store(w, instr, s); break;
    }
}

static void add_to(step_list *l, int step) { l->steps[l->count++] = (uint8_t)step; }

static void list_steps(tile_program *p) {
    for (int i = 0; i < p->count; i++) {
        const tile_step *s = &p->steps[i];
        if (s->hoisted || s->code == TILE_SKIP) continue;
        if (s->code != TILE_POINT) add_to(&p->per_tile, i);
        if (s->buffer < 0 || s->code == TILE_GATHER || s->code == TILE_SCATTER) continue;
        add_to(s->code == TILE_ACCUMULATE ? &p->totals : &p->in_memory, i);
    }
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
    tile_choose_tiles(p, l);
    find_users(&w);
    for (int i = 0; i < l->count; i++) lower_instr(&w, i);
    tile_join_compounds(p, cpu->level);
    list_steps(p);
    tile_choose_parts(p, cpu->threads);
    *out =
        (kernel){"loop", tile_run, p, tile_lay_out_scratch(p), .may_overwrite = tile_may_overwrite};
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
