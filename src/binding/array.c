#include "binding/array.h"

#include "backends/cpu/move.h"
#include "base/parallel.h"
#include "base/util.h"
#include "core/arguments.h"
#include "passes/axis_order.h"

#include <cotan/ops.h>
#include <stdlib.h>
#include <string.h>

/* What is wrong with the arguments stays in the array, for ct_binding_new to report. */
static ct_array dense_array(void *data, ct_dtype dtype, ct_dims dims, bool first_is_fastest) {
    ct_array a = {data, .dtype = dtype, .rank = dims.count && !dims.values ? -1 : dims.count};
    uint64_t stride = ct_dtype_size(dtype);
    for (int64_t i = 0; i < a.rank && a.rank <= MAX_RANK; i++) {
        int64_t axis = first_is_fastest ? i : a.rank - 1 - i;
        a.shape[axis] = dims.values[axis];
        a.strides[axis] = (int64_t)stride;
        stride *= (uint64_t)a.shape[axis];
    }
    return a;
}

ct_array ct_row_major(void *data, ct_dtype dtype, ct_dims dims) {
    return dense_array(data, dtype, dims, false);
}

ct_array ct_column_major(void *data, ct_dtype dtype, ct_dims dims) {
    return dense_array(data, dtype, dims, true);
}

/* ---- Layouts ---- */

static bool steps_along(const ct_array *a, int64_t axis) {
    return a->shape[axis] > 1 && a->strides[axis];
}

/* Sets `start` and `span`. Afterwards no stride that counts is near an overflow. */
static bool measure(const ct_array *a, array_layout *l) {
    const int64_t largest = PTRDIFF_MAX / 4 / MAX_RANK;
    l->span = ct_dtype_size(l->type.dtype);
    for (int i = 0; i < a->rank; i++) {
        int64_t reach;
        if (__builtin_mul_overflow(a->shape[i] - 1, a->strides[i], &reach) || reach > largest ||
            reach < -largest)
            return false;
        l->span += (size_t)llabs(reach);
        if (reach >= 0) continue;
        l->start += reach;
        l->reversed.dims[l->reversed.rank++] = i;
    }
    return true;
}

/* The other axes stay in their places, so that they alone cause no transpose. */
static void sort_axes(const ct_array *a, shape *order) {
    int64_t *axes = order->dims;
    for (int i = 0; i < order->rank; i++)
        for (int j = i + 1; steps_along(a, axes[i]) && j < order->rank; j++) {
            if (!steps_along(a, axes[j]) ||
                llabs(a->strides[axes[j]]) <= llabs(a->strides[axes[i]]))
                continue;
            int64_t wider = axes[j];
            axes[j] = axes[i];
            axes[i] = wider;
        }
}

static void find_loops(const ct_array *a, array_layout *l) {
    l->run = ct_dtype_size(l->type.dtype);
    int64_t covered = (int64_t)l->run;
    for (int i = l->order.rank - 1; i >= 0; i--) {
        int64_t axis = l->order.dims[i];
        int64_t count = l->stored.shape.dims[i] = steps_along(a, axis) ? a->shape[axis] : 1;
        if (count == 1) continue;
        int64_t stride = llabs(a->strides[axis]);
        l->may_overlap_itself |= stride < covered;
        covered += (count - 1) * stride;
        if (!l->loops && stride == (int64_t)l->run) {
            l->run *= (size_t)count;
        } else {
            l->counts[l->loops] = count;
            l->strides[l->loops++] = stride;
        }
    }
}

bool array_read_layout(ct_context *ct, const char *who, const ct_array *a, array_layout *out) {
    *out = (array_layout){.has_gradient = a->gradient};
    ct_dtype dtype = a->dtype > 0 && a->dtype < DTYPE_END ? (ct_dtype)a->dtype : CT_NO_DTYPE;
    if (!read_type(ct, who, dtype, (ct_dims){a->shape, a->rank}, &out->type)) return false;
    if (a->gradient && !ct_dtype_is_float(dtype))
        return fail(context_error(ct), CT_ERROR_ARGUMENT, "%s: %s cannot have a gradient", who,
                    type_name(&out->type).text);
    out->stored = out->type;
    out->order = natural_order(out->type.shape.rank);
    if (!type_count(&out->type)) return true;

    if (!measure(a, out))
        return fail(context_error(ct), CT_ERROR_LIMIT, "%s: its strides reach past any memory",
                    who);
    sort_axes(a, &out->order);
    find_loops(a, out);
    out->bytes = type_bytes(&out->stored);
    return true;
}

/* ---- Views ---- */

static ct_tensor transposed(ct_tensor x, const shape *order) {
    return is_natural(order) ? x : ct_transpose(x, dims_of(order));
}

static ct_tensor flipped(ct_tensor x, const shape *axes) {
    return axes->rank ? ct_flip(x, dims_of(axes)) : x;
}

ct_tensor array_from_stored(const array_layout *l, ct_tensor stored) {
    shape back = inverse_order(&l->order);
    ct_tensor x = flipped(transposed(stored, &back), &l->reversed);
    return l->bytes == type_bytes(&l->type) ? x : ct_broadcast(x, dims_of(&l->type.shape));
}

ct_tensor array_to_stored(const array_layout *l, ct_tensor x) {
    return transposed(flipped(x, &l->reversed), &l->order);
}

/* ---- Copies ---- */

bool array_is_dense(const array_layout *l, const char *host) {
    return !l->loops && ((uintptr_t)host & (ct_dtype_size(l->type.dtype) - 1)) == 0;
}

typedef struct copying {
    const array_layout *layout;
    char *dense, *host;
    bool gathers;
    int tasks;
} copying;

/* With a constant `run`, each copy is one move. */
static inline void copy_runs(const copying *c, char *dense, char *host, int64_t count, size_t run) {
    size_t stride = (size_t)c->layout->strides[0];
    char *to = c->gathers ? dense : host;
    const char *from = c->gathers ? host : dense;
    size_t to_step = c->gathers ? run : stride, from_step = c->gathers ? stride : run;
    for (size_t i = 0; i < (size_t)count; i++) memcpy(to + i * to_step, from + i * from_step, run);
}

/* `count` rounds of a loop. Returns where the dense side goes on. */
static char *copy_loop(const copying *c, int loop, char *dense, char *host, int64_t count) {
    const array_layout *l = c->layout;
    if (loop > 0) {
        for (int64_t i = 0; i < count; i++)
            dense = copy_loop(c, loop - 1, dense, host + i * l->strides[loop], l->counts[loop - 1]);
        return dense;
    }
    switch (l->run) {
    case sizeof(double): copy_runs(c, dense, host, count, sizeof(double)); break;
    case sizeof(float): copy_runs(c, dense, host, count, sizeof(float)); break;
    default: copy_runs(c, dense, host, count, l->run);
    }
    return dense + (size_t)count * l->run;
}

static void copy_part(void *arg, int task) {
    const copying *c = arg;
    const array_layout *l = c->layout;
    int outer = l->loops - 1;
    int64_t count = l->counts[outer], first = part_start(count, c->tasks, task);
    copy_loop(c, outer, c->dense + (size_t)first * (l->bytes / (size_t)count),
              c->host + first * l->strides[outer], part_start(count, c->tasks, task + 1) - first);
}

static void copy(copying c, int threads) {
    const array_layout *l = c.layout;
    if (!l->loops) {
        memcpy(c.gathers ? c.dense : c.host, c.gathers ? c.host : c.dense, l->bytes);
        return;
    }
    c.tasks = (int)min_i64(moving_tasks(l->bytes, threads), l->counts[l->loops - 1]);
    parallel_run(c.tasks, copy_part, &c);
}

void array_gather(const array_layout *l, void *dense, const char *host, int threads) {
    copy((copying){l, dense, (char *)host, .gathers = true}, threads);
}

void array_scatter(const array_layout *l, const void *dense, char *host, int threads) {
    copy((copying){l, (char *)dense, host, .gathers = false}, threads);
}
