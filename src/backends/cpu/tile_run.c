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
    const loop_access *a = &s->access;
    if (rows->rank == 1 && columns->rank == 1)
        return a->rows.offset + row * a->rows.strides[0] + column * a->columns.strides[0];
    return layout_offset(&a->rows, rows, row) + layout_offset(&a->columns, columns, column);
}

static inline char *element_at(const worker *w, const tile_step *s, int64_t offset) {
    return (char *)w->buffers[s->buffer] + offset * (int64_t)s->size;
}

static inline char *address_at(const worker *w, const tile_step *s, int64_t row, int64_t column) {
    return element_at(w, s, offset_at(w, s, row, column));
}

/* The size is a constant in each call, so the copy of an element is one instruction. */
static inline void move_sized(char *to, int64_t to_step, const char *from, int64_t from_step,
                              int64_t count, int64_t size) {
    if (!from_step && to_step == 1) {
        char value[sizeof(int64_t)];
        memcpy(value, from, (size_t)size);
        for (int64_t i = 0; i < count; i++) memcpy(to + i * size, value, (size_t)size);
        return;
    }
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_step * size, from + i * from_step * size, (size_t)size);
}

static void move(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count,
                 size_t size) {
    if (to_step == 1 && from_step == 1)
        memcpy(to, from, (size_t)count * size);
    else if (size == sizeof(int32_t))
        move_sized(to, to_step, from, from_step, count, sizeof(int32_t));
    else if (size == sizeof(int64_t))
        move_sized(to, to_step, from, from_step, count, sizeof(int64_t));
    else
        move_sized(to, to_step, from, from_step, count, 1);
}

/* Visits the tile's positions in order, a run with one stride at a time. */
static void transfer(const worker *w, const tile_step *s, char *dense) {
    const shape *columns = &w->program->columns.shape;
    int64_t run = columns->dims[columns->rank - 1];
    int64_t stride = s->access.columns.strides[columns->rank - 1];
    int64_t end = w->columns.start + (s->reduced ? 1 : w->columns.count);
    for (int64_t row = w->rows.start; row < w->rows.start + w->rows.count; row++) {
        for (int64_t column = w->columns.start, count; column < end; column += count) {
            count = columns->rank == 1 ? end - column : min_i64(end - column, run - column % run);
            if (s->code == TILE_GATHER) {
                move(dense, 1, address_at(w, s, row, column), stride, count, s->size);
            } else if (s->code == TILE_SCATTER) {
                move(address_at(w, s, row, column), stride, dense, 1, count, s->size);
            } else {
                int64_t first = offset_at(w, s, row, column);
                for (int64_t i = 0; i < count; i++) ((int64_t *)dense)[i] = first + i * stride;
            }
            dense += (size_t)count * s->size;
        }
    }
}

static void apply_plain(const worker *w, const tile_step *s, void *out, size_t count) {
    element in[LOOP_MAX_INPUTS];
    for (int i = 0; i < s->arg_count; i++)
        in[i] = (element){w->program->steps[s->args[i]].dtype, w->values[s->args[i]], 0};
    for (int64_t at = 0; at < (int64_t)count; at++) {
        for (int i = 0; i < s->arg_count; i++) in[i].index = s->uniform >> i & 1 ? 0 : at;
        compute_element(s->op, in, (element){s->dtype, out, at});
    }
}

static void spread(const worker *w, const tile_step *s, char *out) {
    const char *in = w->values[s->args[0]];
    size_t row_bytes = (size_t)w->columns.count * s->size;
    for (size_t row = 0; row < (size_t)w->rows.count; row++)
        move(out + row * row_bytes, 1, in + row * s->size, 0, w->columns.count, s->size);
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

static void *run_step(const worker *w, const tile_step *s) {
    bool in_memory = s->buffer >= 0 && s->code != TILE_GATHER;
    char *out = in_memory ? address_at(w, s, w->rows.start, w->columns.start)
                          : w->scratch + s->register_offset;
    size_t count = (size_t)(s->reduced ? w->rows.count : w->rows.count * w->columns.count);
    const void *in[LOOP_MAX_INPUTS];

    switch (s->code) {
    case TILE_VECTOR:
        in[0] = w->values[s->args[0]];
        in[1] = s->arg_count > 1 ? w->values[s->args[1]] : NULL;
        in[2] = s->arg_count > 2 ? w->values[s->args[2]] : NULL;
        s->loop(out, in, s->uniform, count);
        break;
    case TILE_ELEMENTS: apply_plain(w, s, out, count); break;
    case TILE_GATHER:
    case TILE_INDEX: transfer(w, s, out); break;
    case TILE_SCATTER: transfer(w, s, w->values[s->args[0]]); break;
    case TILE_SAME: return w->values[s->args[0]];
    case TILE_SPREAD: spread(w, s, out); break;
    case TILE_ACCUMULATE: fold(w, s); break;
    case TILE_REDUCE:
        reset(s, totals_of(w, s), w->rows.count);
        fold(w, s);
        narrow(s, out, totals_of(w, s), w->rows.count);
        break;
    case TILE_SKIP:
    case TILE_SCALAR:
    case TILE_POINT: break;
    }
    return out;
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
        for (int i = 0; i < p->active_count; i++)
            w->values[p->active[i]] = run_step(w, &p->steps[p->active[i]]);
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

static bool accumulates(const tile_step *s) { return s->code == TILE_ACCUMULATE && s->buffer >= 0; }

static void accumulate_tiles(worker *w, const job *j, span outer, span tiles, int part) {
    const tile_program *p = w->program;
    const tile_step *end = p->steps + p->count;
    for (const tile_step *s = p->steps; s < end; s++)
        if (s->fold) reset(s, totals_of(w, s), 2 * outer.count);

    for (int64_t done = 0; done < tiles.count; done += TILES_PER_BLOCK) {
        run_tiles(w, outer,
                  (span){tiles.start + done, min_i64(TILES_PER_BLOCK, tiles.count - done)});
        for (const tile_step *s = p->steps; s < end; s++) {
            if (!s->fold) continue;
            s->merge(totals_of(w, s) + outer.count, totals_of(w, s), 1, (size_t)outer.count);
            reset(s, totals_of(w, s), outer.count);
        }
    }

    for (const tile_step *s = p->steps; s < end; s++) {
        if (!accumulates(s)) continue;
        const double *totals = totals_of(w, s) + outer.count;
        if (inner_axis(p)->parts > 1)
            memcpy(partials_of(j, s, part) + outer.start, totals,
                   (size_t)outer.count * sizeof(double));
        else
            narrow(s, (char *)w->buffers[s->buffer] + (size_t)outer.start * s->size, totals,
                   outer.count);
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
    for (int i = 0; i < p->count; i++) {
        const tile_step *s = &p->steps[i];
        if (s->code == TILE_SCALAR) w.values[i] = element_at(&w, s, s->access.rows.offset);
    }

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

void tile_run(const void *params, const launch *l) {
    const tile_program *p = params;
    job j = {p, l};
    parallel_run(p->rows.parts * p->columns.parts, run_task, &j);

    int parts = inner_axis(p)->parts;
    int64_t length = outer_axis(p)->length;
    for (const tile_step *s = p->steps; parts > 1 && s < p->steps + p->count; s++) {
        if (!accumulates(s)) continue;
        s->merge(partials_of(&j, s, 0), partials_of(&j, s, 1), (size_t)parts - 1, (size_t)length);
        narrow(s, l->buffers[s->buffer], partials_of(&j, s, 0), length);
    }
}
