/* Tasks through oneDNN's primitives. */
#include "sweep.h"

#include <dnnl.h>
#include <stdlib.h>
#include <string.h>

typedef struct prepared {
    const task *task;
    bool failed;
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    dnnl_primitive_t primitive;
    dnnl_memory_desc_t ours[ARRAYS], free_choice[ARRAYS];
    dnnl_exec_arg_t args[ARRAYS];
} prepared;

/* By the task's result, and then by array. */
static const int roles[ARRAYS][ARRAYS] = {
    [LEFT] = {DNNL_ARG_DIFF_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_DST},
    [RIGHT] = {DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_DST},
    [OUT] = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST},
};

static void check(prepared *p, dnnl_status_t status) { p->failed |= status != dnnl_success; }

static void describe(prepared *p, int array, ct_dims dims, dnnl_format_tag_t layout) {
    int rank = (int)dims.count;
    dnnl_dims_t sizes = {0};
    memcpy(sizes, dims.values, (size_t)rank * sizeof *sizes);
    check(p, dnnl_memory_desc_create_with_tag(&p->ours[array], rank, sizes, dnnl_f32, layout));
    check(p, dnnl_memory_desc_create_with_tag(&p->free_choice[array], rank, sizes, dnnl_f32,
                                              dnnl_format_tag_any));
}

static dnnl_primitive_desc_t plan_product(prepared *p) {
    const product_shape *s = p->task->product;
    describe(p, LEFT, CT_DIMS(s->batch, s->m, s->k), s->transpose_a ? dnnl_acb : dnnl_abc);
    describe(p, RIGHT, CT_DIMS(s->batch, s->k, s->n), s->transpose_b ? dnnl_acb : dnnl_abc);
    describe(p, OUT, CT_DIMS(s->batch, s->m, s->n), dnnl_abc);
    dnnl_primitive_desc_t plan = NULL;
    check(p, dnnl_matmul_primitive_desc_create(&plan, p->engine, p->ours[LEFT], p->ours[RIGHT],
                                               NULL, p->ours[OUT], NULL));
    return plan;
}

static void describe_conv(prepared *p) {
    const conv_shape *s = p->task->conv;
    int64_t side = ct_dim(p->task->arrays[OUT], 1), g = s->groups;
    describe(p, LEFT, CT_DIMS(s->batch, s->inputs, s->side, s->side), dnnl_nhwc);
    describe(p, OUT, CT_DIMS(s->batch, s->outputs, side, side), dnnl_nhwc);
    if (g == 1)
        describe(p, RIGHT, CT_DIMS(s->outputs, s->inputs, s->window, s->window), dnnl_hwio);
    else
        describe(p, RIGHT, CT_DIMS(g, s->outputs / g, s->inputs / g, s->window, s->window),
                 dnnl_hwigo);
}

static dnnl_primitive_desc_t plan_conv(prepared *p, bool blocked) {
    describe_conv(p);
    const conv_shape *s = p->task->conv;
    const dnnl_memory_desc_t *images = blocked ? p->free_choice : p->ours;
    dnnl_memory_desc_t x = images[LEFT], w = p->free_choice[RIGHT], y = images[OUT];
    dnnl_dims_t stride = {s->stride, s->stride}, gaps = {0}, pad = {s->window / 2, s->window / 2};
    dnnl_alg_kind_t method = dnnl_convolution_auto;
    dnnl_primitive_desc_t forward = NULL, backward = NULL;
    check(p, dnnl_convolution_forward_primitive_desc_create(&forward, p->engine,
                                                            dnnl_forward_training, method, x, w,
                                                            NULL, y, stride, gaps, pad, pad, NULL));
    if (p->task->result == OUT) return forward;
    check(p, p->task->result == LEFT
                 ? dnnl_convolution_backward_data_primitive_desc_create(
                       &backward, p->engine, method, x, w, y, stride, gaps, pad, pad, forward, NULL)
                 : dnnl_convolution_backward_weights_primitive_desc_create(
                       &backward, p->engine, method, x, w, NULL, y, stride, gaps, pad, pad, forward,
                       NULL));
    dnnl_primitive_desc_destroy(forward);
    return backward;
}

static void execute(prepared *p, dnnl_primitive_t primitive, const dnnl_exec_arg_t *args,
                    int count) {
    check(p, dnnl_primitive_execute(primitive, p->stream, count, args));
    check(p, dnnl_stream_wait(p->stream));
}

/* Copies between `data` in Cotan's layout and the primitive's own array. */
static void exchange(prepared *p, int array, float *data, bool inwards) {
    dnnl_memory_t ours = NULL, theirs = p->args[array].memory;
    check(p, dnnl_memory_create(&ours, p->ours[array], p->engine, data));
    dnnl_exec_arg_t args[] = {{DNNL_ARG_FROM, inwards ? ours : theirs},
                              {DNNL_ARG_TO, inwards ? theirs : ours}};
    const_dnnl_memory_desc_t from = NULL, to = NULL;
    dnnl_primitive_desc_t plan = NULL;
    dnnl_primitive_t reorder = NULL;
    check(p, dnnl_memory_get_memory_desc(args[0].memory, &from));
    check(p, dnnl_memory_get_memory_desc(args[1].memory, &to));
    check(p, dnnl_reorder_primitive_desc_create(&plan, from, p->engine, to, p->engine, NULL));
    check(p, dnnl_primitive_create(&reorder, plan));
    execute(p, reorder, args, 2);
    dnnl_primitive_destroy(reorder);
    dnnl_primitive_desc_destroy(plan);
    dnnl_memory_destroy(ours);
}

static void run(void *state) {
    prepared *p = state;
    execute(p, p->primitive, p->args, ARRAYS);
}

static bool finish(void *state, float *result) {
    prepared *p = state;
    exchange(p, p->task->result, result, false);
    for (int i = 0; i < ARRAYS; i++) {
        dnnl_memory_destroy(p->args[i].memory);
        dnnl_memory_desc_destroy(p->ours[i]);
        dnnl_memory_desc_destroy(p->free_choice[i]);
    }
    dnnl_primitive_destroy(p->primitive);
    dnnl_stream_destroy(p->stream);
    dnnl_engine_destroy(p->engine);
    bool failed = p->failed;
    free(p);
    return !failed;
}

static prepared *prepare(const task *t, bool blocked) {
    prepared *p = calloc(1, sizeof *p);
    if (!p) return NULL;
    p->task = t;
    check(p, dnnl_engine_create(&p->engine, dnnl_cpu, 0));
    check(p, dnnl_stream_create(&p->stream, p->engine, dnnl_stream_default_flags));
    dnnl_primitive_desc_t plan = t->product ? plan_product(p) : plan_conv(p, blocked);
    check(p, dnnl_primitive_create(&p->primitive, plan));
    for (int i = 0; i < ARRAYS; i++) {
        int role = p->args[i].arg = roles[t->result][i];
        const_dnnl_memory_desc_t layout =
            dnnl_primitive_desc_query_md(plan, dnnl_query_exec_arg_md, role);
        check(p, dnnl_memory_create(&p->args[i].memory, layout, p->engine, DNNL_MEMORY_ALLOCATE));
        if (i != t->result) exchange(p, i, t->data[i], true);
    }
    dnnl_primitive_desc_destroy(plan);
    return p;
}

entrant by_onednn_plain(const task *t) { return (entrant){run, finish, prepare(t, false)}; }

entrant by_onednn_blocked(const task *t) {
    return (entrant){run, finish, t->conv ? prepare(t, true) : NULL};
}
