#include "support/taped.h"

#include "core/context.h"

enum { MAX_ARGS = 8 };

static bool is_float(ct_tensor x) { return ct_dtype_is_float(ct_dtype_of(x)); }

static ct_tensor sum_of_sines(ct_value gradients, const ct_value *args) {
    ct_tensor sum = ct_scalar(gradients.context, CT_F64, 0);
    for (size_t i = 0; i < ct_length(gradients); i++)
        if (is_float(args[i]))
            sum = ct_add(sum, total(ct_sin(ct_cast(ct_at(gradients, i), CT_F64))));
    return sum;
}

/* (gradient function, arguments...) */
static ct_value next_objective(const ct_value *args, void *user) {
    (void)user;
    return sum_of_sines(ct_call(args[0], args + 1, ct_arity(args[0])), args + 1);
}

static ct_value compiled_gradients(ct_function f, const ct_value *args, int order) {
    size_t count = ct_arity(f);
    ct_function gradient = grad_wrt(f, CT_WRT_ARGUMENTS);
    if (order == 1) return ct_call(gradient, args, count);
    ct_function next = ct_function_new(f.context, count + 1, next_objective, NULL, NULL);
    return compiled_gradients(ct_bind(next, &gradient, 1), args, order - 1);
}

/* CT_NONE if the value turns out not to depend on the arguments. */
static ct_value taped_gradients(ct_function f, const ct_value *args, tape_mode mode, int order) {
    ct_context *in = f.context;
    size_t count = ct_arity(f);
    ct_value watched[MAX_ARGS], gradients = CT_NONE;
    for (size_t i = 0; i < count; i++) watched[i] = ct_watch(args[i]);
    ct_record(in, true);
    ct_tensor y = ct_call(mode == AS_ONE_NODE ? ct_jit(f) : f, watched, count);
    for (int left = order; left && ct_needs_gradient(y); left--) {
        ct_backward_options options = CT_BACKWARD_DEFAULTS;
        options.record = left > 1;
        options.compile = mode == AS_ONE_PLAN;
        gradients = ct_gradients(y, ct_tuple(in, watched, count), &options);
        if (left > 1) y = sum_of_sines(gradients, args);
    }
    ct_record(in, false);
    return gradients;
}

void expect_tape_agrees(ct_function f, const ct_value *args, unsigned modes, int order,
                        double tolerance, const char *what) {
    ct_context *in = f.context;
    ct_scope scope = ct_scope_open(in);
    ct_value expected = compiled_gradients(f, args, order);
    for (tape_mode mode = BY_OPERATOR; mode <= AS_ONE_NODE; mode *= 2) {
        if (!(modes & mode)) continue;
        ct_value actual = taped_gradients(f, args, mode, order);
        if (ct_failed(in)) fail_test("%s, in mode %d: %s", what, mode, ct_error_message(in));
        for (size_t i = 0; i < ct_arity(f); i++)
            if (is_float(args[i]))
                expect_close(actual.context ? ct_at(actual, i) : ct_zeros_like(args[i]),
                             ct_at(expected, i), tolerance, what);
    }
    ct_scope_close(scope);
}

meter metered;
static device unmetered;

static void run_metered(const void *params, const launch *l) {
    const kernel *k = params;
    metered.launched++;
    k->run(k->params, l);
}

static bool lower_metered(device *d, const ir_node *node, arena *a, kernel *out) {
    kernel *inner = ARENA_NEW(a, kernel, 1);
    if (!inner || !unmetered.lower(d, node, a, inner)) return false;
    metered.compiled++;
    *out = (kernel){inner->name, run_metered, inner, .scratch_bytes = inner->scratch_bytes};
    return true;
}

static void *allocate_metered(device *d, size_t bytes) {
    metered.bytes += bytes;
    return unmetered.allocate(d, bytes);
}

static void deallocate_metered(device *d, void *buffer, size_t bytes) {
    metered.bytes -= bytes;
    unmetered.deallocate(d, buffer, bytes);
}

void meter_start(void) {
    metered = (meter){0};
    unmetered = *cx->device;
    cx->device->lower = lower_metered;
    cx->device->allocate = allocate_metered;
    cx->device->deallocate = deallocate_metered;
}
