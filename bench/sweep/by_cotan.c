/* A task as a compiled function, so its time includes that of a call. It writes into a variable,
 * since the other libraries do not allocate their results either. */
#include "sweep.h"

#include <stdlib.h>

typedef struct compiled {
    const task *task;
    ct_function function;
    ct_variable result;
} compiled;

static ct_tensor turned(ct_tensor x, bool transposed) {
    return transposed ? ct_transpose(x, CT_DIMS(0, 2, 1)) : x;
}

static ct_value forward(const ct_value *arrays, void *user) {
    const task *t = ((const compiled *)user)->task;
    if (t->product)
        return ct_matmul(turned(arrays[LEFT], t->product->transpose_a),
                         turned(arrays[RIGHT], t->product->transpose_b));
    ct_window_options o = CT_WINDOW_DEFAULTS;
    o.groups = t->conv->groups;
    for (int i = 0; i < 2; i++) {
        o.stride[i] = t->conv->stride;
        o.pad_before[i] = o.pad_after[i] = t->conv->window / 2;
    }
    return ct_conv(arrays[LEFT], arrays[RIGHT], &o);
}

static ct_value compute(const ct_value *arrays, void *user) {
    const task *t = ((const compiled *)user)->task;
    if (t->result == OUT) return forward(arrays, user);
    ct_grad_options o = CT_GRAD_DEFAULTS;
    o.wrt = t->result;
    ct_function f = ct_function_new(arrays->context, 2, forward, user, NULL);
    return ct_at(ct_call(ct_vjp(f, &o), arrays, ARRAYS), 1);
}

static ct_value store(const ct_value *arrays, void *user) {
    ct_assign(((const compiled *)user)->result, compute(arrays, user));
    return ct_tuple(arrays->context, NULL, 0);
}

static void run(void *state) {
    const compiled *c = state;
    ct_drop(ct_call(c->function, c->task->arrays, ARRAYS));
}

static bool finish(void *state, float *result) {
    compiled *c = state;
    ct_tensor y = ct_read(c->result);
    free(c);
    return ct_copy_to(y, result, (size_t)ct_count(y) * sizeof *result);
}

entrant by_cotan(const task *t) {
    compiled *c = malloc(sizeof *c);
    if (c)
        *c = (compiled){
            t, ct_jit(ct_function_new(t->arrays->context, ARRAYS, store, c, NULL)),
            ct_variable_like("result", ct_dtype_of(t->arrays[t->result]), t->arrays[t->result])};
    return (entrant){run, finish, c};
}
