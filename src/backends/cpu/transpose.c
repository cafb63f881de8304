#include "backends/cpu/transpose.h"

#include "backends/cpu/move.h"
#include "base/parallel.h"
#include "base/util.h"

#include <string.h>

enum {
    EDGE = 64,
    /* A square's rows are this far apart in the scratch, so that they spread over the cache. */
    PITCH = EDGE + 4,
    SHORTEST_RUN = 8,
    ELEMENTS_PER_TASK = 1 << 15
};

typedef uint32_t quad __attribute__((vector_size(16), aligned(4), may_alias));

/* Four runs of 4-byte elements become four neighbouring columns. Returns how many rows it filled.
 */
static int64_t transpose_quads(uint32_t *to, const uint32_t *in, const int64_t *runs,
                               int64_t length) {
    int64_t i = 0;
    for (; i + 4 <= length; i += 4) {
        quad a = *(const quad *)(in + runs[0] + i), b = *(const quad *)(in + runs[1] + i);
        quad c = *(const quad *)(in + runs[2] + i), d = *(const quad *)(in + runs[3] + i);
        *(quad *)(to + i * PITCH) = (quad){a[0], b[0], c[0], d[0]};
        *(quad *)(to + (i + 1) * PITCH) = (quad){a[1], b[1], c[1], d[1]};
        *(quad *)(to + (i + 2) * PITCH) = (quad){a[2], b[2], c[2], d[2]};
        *(quad *)(to + (i + 3) * PITCH) = (quad){a[3], b[3], c[3], d[3]};
    }
    return i;
}

/* Column j of the square is the run of the input that starts at runs[j]. */
static void fill_square(char *square, char *in, const int64_t *runs, block_size size) {
    int64_t element = (int64_t)size.element;
    for (int64_t j = 0, done = 0; j < size.columns; j++) {
        if (j % 4 == 0)
            done =
                size.element == sizeof(uint32_t) && j + 4 <= size.columns
                    ? transpose_quads((uint32_t *)square + j, (uint32_t *)in, runs + j, size.rows)
                    : 0;
        if (done < size.rows)
            move_block((block){square + (done * PITCH + j) * element, {0, PITCH}},
                       (block){in + (runs[j] + done) * element, {0, 1}},
                       (block_size){1, size.rows - done, size.element});
    }
}

/* The offsets of `count` positions from `first` on, with few divisions. */
static void list_offsets(int64_t *offsets, const layout *l, const shape *s, int64_t first,
                         int64_t count) {
    int64_t length = s->dims[s->rank - 1], stride = l->strides[s->rank - 1];
    for (int64_t i = 0, left = 0; i < count; i++, left--) {
        offsets[i] = left ? offsets[i - 1] + stride : layout_offset(l, s, first + i);
        if (!left) left = length - (first + i) % length;
    }
}

static void copy_square(const transposition *t, int64_t number, char *in, char *out, char *square) {
    int64_t rows = shape_count(&t->read.shape), columns = shape_count(&t->written.shape);
    int64_t down = ceil_div(rows, EDGE), across = ceil_div(columns, EDGE);
    int64_t row = number / across % down * EDGE, column = number % across * EDGE;
    int64_t other = number / across / down, element = (int64_t)t->element;
    block_size size = {min_i64(EDGE, rows - row), min_i64(EDGE, columns - column), t->element};
    in += (layout_offset(&t->others.in, &t->others.shape, other) + row) * element;
    out += (layout_offset(&t->others.out, &t->others.shape, other) + column) * element;

    int64_t runs[EDGE] = {0};
    list_offsets(runs, &t->written.in, &t->written.shape, column, size.columns);
    fill_square(square, in, runs, size);
    list_offsets(runs, &t->read.out, &t->read.shape, row, size.rows);
    for (int64_t i = 0; i < size.rows; i++)
        memcpy(out + runs[i] * element, square + i * PITCH * element,
               (size_t)(size.columns * element));
}

static size_t square_bytes(const transposition *t) { return t->element * EDGE * PITCH; }

typedef struct job {
    const transposition *transposition;
    const launch *launch;
} job;

static void run_task(void *arg, int index) {
    const job *j = arg;
    const transposition *t = j->transposition;
    char *square = (char *)j->launch->scratch + (size_t)index * square_bytes(t);
    for (int64_t i = part_start(t->squares, t->tasks, index);
         i < part_start(t->squares, t->tasks, index + 1); i++)
        copy_square(t, i, j->launch->buffers[0], j->launch->buffers[1], square);
}

static void run(const void *params, const launch *l) {
    job j = {params, l};
    parallel_run(j.transposition->tasks, run_task, &j);
}

static void add_outer_axis(copy_axes *axes, int64_t size, int64_t in, int64_t out) {
    for (int i = axes->shape.rank++; i > 0; i--) {
        axes->shape.dims[i] = axes->shape.dims[i - 1];
        axes->in.strides[i] = axes->in.strides[i - 1];
        axes->out.strides[i] = axes->out.strides[i - 1];
    }
    axes->shape.dims[0] = size;
    axes->in.strides[0] = in;
    axes->out.strides[0] = out;
}

/* Lengthens a run by the axis of `rest` that continues it, which is left with size 1. */
static bool extend(copy_axes *axes, copy_axes *rest, const layout *side) {
    for (int i = 0; i < rest->shape.rank; i++) {
        if (rest->shape.dims[i] == 1 || side->strides[i] != shape_count(&axes->shape)) continue;
        add_outer_axis(axes, rest->shape.dims[i], rest->in.strides[i], rest->out.strides[i]);
        rest->shape.dims[i] = 1;
        return true;
    }
    return false;
}

/* The shorter run has the first claim to an axis. */
static bool extend_either(transposition *t) {
    copy_axes *rest = &t->others;
    bool read_is_shorter = shape_count(&t->read.shape) < shape_count(&t->written.shape);
    return (read_is_shorter && extend(&t->read, rest, &rest->in)) ||
           extend(&t->written, rest, &rest->out) || extend(&t->read, rest, &rest->in);
}

bool find_transposition(const loop *l, int threads, transposition *out) {
    if (l->count != 2 || l->instrs[0].code != LOOP_LOAD || l->instrs[0].buffer != 0) return false;
    const loop_access *from = &l->instrs[0].access, *to = &l->instrs[1].access;
    *out = (transposition){.others = {l->rows, from->rows, to->rows},
                           .element = ct_dtype_size(l->instrs[0].dtype)};
    add_outer_axis(&out->written, l->columns.dims[0], from->columns.strides[0], 1);
    while (extend_either(out)) continue;

    int64_t rows = shape_count(&out->read.shape), columns = shape_count(&out->written.shape);
    int64_t others = shape_count(&out->others.shape);
    out->squares = others * ceil_div(rows, EDGE) * ceil_div(columns, EDGE);
    out->tasks = (int)min_i64(threads, max_i64(others * rows * columns / ELEMENTS_PER_TASK, 1));
    return rows >= SHORTEST_RUN && columns >= SHORTEST_RUN;
}

bool transposition_kernel(const transposition *t, arena *a, kernel *out) {
    *out = (kernel){"transpose", run, arena_copy(a, t, 1, sizeof *t),
                    .scratch_bytes = (size_t)t->tasks * square_bytes(t)};
    return out->params;
}
