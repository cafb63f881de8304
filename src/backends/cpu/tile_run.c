#include "backends/cpu/tile.h"
#include "base/parallel.h"
#include "base/util.h"
#include "core/reference.h"

#include <string.h>

/* Totals are doubles, and are set aside after this many tiles, so that a long sum of doubles is
 * blocked too. */
enum { TILES_PER_BLOCK = 256 };

/* Positions along one axis. */
typedef struct span {
    int64_t start, count;
} span;

typedef struct worker {
    const tile_program *program;
    void *const *buffers;
    char *scratch;
    span rows, columns;           /* The present tile. */
    void *values[MAX_TILE_STEPS]; /* Where each step's part of it is. */
} worker;

static inline int64_t offset_at(const worker *w, const tile_step *s, int64_t row, int64_t column) {
    const shape *rows = &w->program->rows.shape, *columns = &w->program->columns.shape;
    if (rows->rank == 1 && columns->rank == 1)
        return s->start + row * s->steps.row + column * s->steps.column;
    return layout_offset(&s->access.rows, rows, row) +
           layout_offset(&s->access.columns, columns, column);
}

static inline char *element_at(const worker *w, const tile_step *s, int64_t offset) {
    return (char *)w->buffers[s->buffer] + offset * (int64_t)s->size;
}

static inline char *address_at(const worker *w, const tile_step *s, int64_t row, int64_t column) {
    return element_at(w, s, offset_at(w, s, row, column));
}

/* The positions from `start` on, and before the end of `all`, that are one stride apart. */
static span run_from(const tile_axis *axis, span all, int64_t start) {
    int64_t left = all.start + all.count - start, length = axis->shape.dims[axis->shape.rank - 1];
    return (span){start, axis->shape.rank == 1 ? left : min_i64(left, length - start % length)};
}

static void list_offsets(block to, int64_t first, block_steps steps, block_size size) {
    int64_t *offsets = to.data;
    for (int64_t i = 0; i < size.rows; i++, offsets += to.steps.row)
        for (int64_t j = 0; j < size.columns; j++)
            offsets[j] = first + i * steps.row + j * steps.column;
}

static void transfer_block(const worker *w, const tile_step *s, block dense, span rows,
                           span columns) {
    block_size size = {rows.count, columns.count, s->size};
    int64_t first = offset_at(w, s, rows.start, columns.start);
    if (s->code == TILE_GATHER)
        move_block(dense, (block){element_at(w, s, first), s->steps}, size);
    else if (s->code == TILE_SCATTER)
        move_block((block){element_at(w, s, first), s->steps}, dense, size);
    else
        list_offsets(dense, first, s->steps, size);
}

/* Visits the tile in blocks that have one stride in each direction. Most tiles are one such. */
static void transfer(const worker *w, const tile_step *s, char *values, int64_t pitch) {
    const tile_program *p = w->program;
    span columns = {w->columns.start, s->reduced ? 1 : w->columns.count};
    for (int64_t i = 0; i < w->rows.count;) {
        span down = run_from(&p->rows, w->rows, w->rows.start + i);
        for (int64_t j = 0; j < columns.count;) {
            span across = run_from(&p->columns, columns, columns.start + j);
            char *corner = values + (i * pitch + j) * (int64_t)s->size;
            transfer_block(w, s, (block){corner, {pitch, 1}}, down, across);
            j += across.count;
        }
        i += down.count;
    }
}

static void apply_plain(const worker *w, const tile_step *s, void *out, const void *const *data,
                        int64_t count) {
    element in[LOOP_MAX_INPUTS];
    for (int i = 0; i < s->arg_count; i++)
        in[i] = (element){w->program->steps[s->args[i]].dtype, (void *)data[i], 0};
    for (int64_t at = 0; at < count; at++) {
        for (int i = 0; i < s->arg_count; i++) in[i].index = s->uniform >> i & 1 ? 0 : at;
        compute_element(s->op, in, (element){s->dtype, out, at});
    }
}

static void compute(const worker *w, const tile_step *s, char *out) {
    const tile_program *p = w->program;
    int64_t count = s->reduced ? w->rows.count : w->rows.count * w->columns.count;
    int64_t length = s->by_lines ? p->line_rows * w->columns.count : count;
    if (s->code == TILE_COMPOUND) {
        compound_arg args[COMPOUND_MAX_ARGS];
        for (int i = 0; i < s->arg_count; i++)
            args[i] =
                (compound_arg){w->values[s->args[i]], p->steps[s->args[i]].pitch * p->line_rows,
                               s->uniform >> i & 1};
        s->compound(out, args, count, length);
        return;
    }
    for (int64_t row = 0, done = 0; done < count; row += p->line_rows, done += length) {
        const void *in[LOOP_MAX_INPUTS];
        for (int i = 0; i < s->arg_count; i++) {
            const tile_step *arg = &p->steps[s->args[i]];
            in[i] = (char *)w->values[s->args[i]] + row * arg->pitch * (int64_t)arg->size;
        }
        char *to = out + (size_t)done * s->size;
        if (s->loop)
            s->loop(to, in, s->uniform, (size_t)min_i64(length, count - done));
        else
            apply_plain(w, s, to, in, min_i64(length, count - done));
    }
}

static void spread(const worker *w, const tile_step *s, void *out) {
    move_block((block){out, {w->columns.count, 1}}, (block){w->values[s->args[0]], {1, 0}},
               (block_size){w->rows.count, w->columns.count, s->size});
}

/* The running totals. Those of the finished blocks follow them. */
static double *totals_of(const worker *w, const tile_step *s) {
    return (double *)(w->scratch + s->totals_offset);
}

static void reset(const tile_step *s, double *totals, int64_t count) {
    for (int64_t i = 0; i < count; i++) totals[i] = s->op->identity;
}

static void fold(const worker *w, const tile_step *s) {
    s->fold(totals_of(w, s), w->values[s->args[0]], (size_t)w->rows.count,
            (size_t)w->columns.count);
}

static void narrow(const tile_step *s, void *out, const double *totals, int64_t count) {
    s->loop(out, (const void *[LOOP_MAX_INPUTS]){totals}, 0, (size_t)count);
}

static void run_step(const worker *w, const tile_step *s, void *out) {
    switch (s->code) {
    case TILE_GATHER:
    case TILE_INDEX: transfer(w, s, out, width_of(w->program, s)); break;
    case TILE_SCATTER:
        transfer(w, s, w->values[s->args[0]], w->program->steps[s->args[0]].pitch);
        break;
    case TILE_SPREAD: spread(w, s, out); break;
    case TILE_ACCUMULATE: fold(w, s); break;
    case TILE_REDUCE:
        reset(s, totals_of(w, s), w->rows.count);
        fold(w, s);
        narrow(s, out, totals_of(w, s), w->rows.count);
        break;
    default: compute(w, s, out); break;
    }
}

static span tile_span(const tile_axis *axis, int64_t tile) {
    int64_t start = tile * axis->tile;
    return (span){start, min_i64(axis->tile, axis->length - start)};
}

/* The tiles that one part of an axis has. */
static span part_span(const tile_axis *axis, int part) {
    if (axis->parts == 1) return (span){0, axis->tiles};
    int64_t start = part_start(axis->tiles, axis->parts, part);
    return (span){start, part_start(axis->tiles, axis->parts, part + 1) - start};
}

static void run_tiles(worker *w, span outer, span tiles) {
    const tile_program *p = w->program;
    bool by_column = p->direction == REDUCE_EACH_COLUMN;
    *(by_column ? &w->columns : &w->rows) = outer;
    for (int64_t tile = tiles.start; tile < tiles.start + tiles.count; tile++) {
        *(by_column ? &w->rows : &w->columns) = tile_span(inner_axis(p), tile);
        for (int i = 0; i < p->in_memory.count; i++) {
            int step = p->in_memory.steps[i];
            w->values[step] = address_at(w, &p->steps[step], w->rows.start, w->columns.start);
        }
        for (int i = 0; i < p->per_tile.count; i++) {
            int step = p->per_tile.steps[i];
            run_step(w, &p->steps[step], w->values[step]);
        }
    }
}

/* Finds the registers, and the values that are the same for all tiles. */
static void start_task(worker *w) {
    const tile_program *p = w->program;
    w->columns = (span){0, p->columns.tile};
    for (int i = 0; i < p->count; i++) {
        const tile_step *s = &p->steps[i];
        bool points = s->code == TILE_POINT;
        w->values[i] = points ? element_at(w, s, s->start) : w->scratch + s->register_offset;
        if (!s->hoisted || points) continue;
        w->rows = (span){0, s->pitch ? p->rows.tile : p->line_rows};
        run_step(w, s, w->values[i]);
    }
}

typedef struct job {
    const tile_program *program;
    const launch *launch;
} job;

/* Each part of the inner axis has a line of totals, as long as the outer axis. */
static double *partials_of(const job *j, const tile_step *s, int part) {
    const tile_program *p = j->program;
    size_t tasks = (size_t)p->rows.parts * (size_t)p->columns.parts;
    char *shared = (char *)j->launch->scratch + tasks * p->task_bytes;
    return (double *)(shared + s->partials_offset) + part * outer_axis(p)->length;
}

static void store_totals(const job *j, const tile_step *s, const double *totals, span outer) {
    char *out = (char *)j->launch->buffers[s->buffer] + (size_t)outer.start * s->size;
    narrow(s, out, totals, outer.count);
}

static const tile_step *total_step(const tile_program *p, int i) {
    return &p->steps[p->totals.steps[i]];
}

static void accumulate_tiles(worker *w, const job *j, span outer, span tiles, int part) {
    const tile_program *p = w->program;
    for (int i = 0; i < p->totals.count; i++)
        reset(total_step(p, i), totals_of(w, total_step(p, i)), 2 * outer.count);

    for (int64_t done = 0; done < tiles.count; done += TILES_PER_BLOCK) {
        run_tiles(w, outer,
                  (span){tiles.start + done, min_i64(TILES_PER_BLOCK, tiles.count - done)});
        for (int i = 0; i < p->totals.count; i++) {
            const tile_step *s = total_step(p, i);
            s->merge(totals_of(w, s) + outer.count, totals_of(w, s), 1, (size_t)outer.count);
            reset(s, totals_of(w, s), outer.count);
        }
    }

    for (int i = 0; i < p->totals.count; i++) {
        const tile_step *s = total_step(p, i);
        const double *totals = totals_of(w, s) + outer.count;
        if (p->merge_tasks)
            memcpy(partials_of(j, s, part) + outer.start, totals,
                   (size_t)outer.count * sizeof(double));
        else
            store_totals(j, s, totals, outer);
    }
}

static void run_task(void *arg, int index) {
    const job *j = arg;
    const tile_program *p = j->program;
    const tile_axis *outer = outer_axis(p), *inner = inner_axis(p);
    worker w; /* Not cleared: `values` is large, and each is set before it is read. */
    w.program = p;
    w.buffers = j->launch->buffers;
    w.scratch = (char *)j->launch->scratch + (size_t)index * p->task_bytes;
    start_task(&w);

    int part = index % inner->parts;
    span outer_tiles = part_span(outer, index / inner->parts), inner_tiles = part_span(inner, part);
    for (int64_t i = 0; i < outer_tiles.count; i++) {
        span positions = tile_span(outer, outer_tiles.start + i);
        if (p->accumulates)
            accumulate_tiles(&w, j, positions, inner_tiles, part);
        else
            run_tiles(&w, positions, inner_tiles);
    }
}

static void merge_partials(void *arg, int index) {
    const job *j = arg;
    const tile_program *p = j->program;
    int64_t length = outer_axis(p)->length, start = part_start(length, p->merge_tasks, index);
    span own = {start, part_start(length, p->merge_tasks, index + 1) - start};
    for (int i = 0; i < p->totals.count; i++) {
        const tile_step *s = total_step(p, i);
        double *totals = partials_of(j, s, 0) + start;
        for (int part = 1; part < inner_axis(p)->parts; part++)
            s->merge(totals, partials_of(j, s, part) + start, 1, (size_t)own.count);
        store_totals(j, s, totals, own);
    }
}

void tile_run(const void *params, const launch *l) {
    const tile_program *p = params;
    job j = {p, l};
    parallel_run(p->rows.parts * p->columns.parts, run_task, &j);
    if (p->merge_tasks) parallel_run(p->merge_tasks, merge_partials, &j);
}
