/* Loop, in the first of three ways that fits.
 *
 * - A scan, if the number of steps is fixed. It has the cheapest gradient.
 * - A while loop, if nothing is stacked.
 * - Step by step, which unrolls it in a trace. The state may then change its shape, and shapes in
 *   the body may depend on the step's number. */
#include "onnx/ops/control.h"

#include <inttypes.h>

enum { MOST_STEPS = 1 << 24, MOST_UNROLLED_NODES = 1 << 16 };

typedef struct loop {
    onnx_call *call;
    const onnx_graph *body;
    ct_tensor limit, go; /* Scalars, from the node's inputs. */
    ct_value carries;
    size_t carry_count, stacked_count;
} loop;

/* The results of one step. */
typedef struct step {
    ct_tensor go;
    ct_value carries, stacked;
} step;

static const Onnx__TensorType *declared_type(const onnx_value *v) {
    return v->declared ? v->declared->tensor_type : NULL;
}

/* A body may declare the step's number and the condition as vectors of one element. */
static ct_tensor as_declared(ct_tensor scalar, const onnx_value *input) {
    const Onnx__TensorType *type = declared_type(input);
    return type && type->shape && type->shape->n_dim ? ct_unsqueeze(scalar, 0) : scalar;
}

static step run_step(const loop *l, ct_tensor number, ct_value carries) {
    const onnx_call *c = l->call;
    ct_value counters = ct_pair(as_declared(number, l->body->inputs[0]),
                                as_declared(ct_scalar(c->ct, CT_BOOL, true), l->body->inputs[1]));
    ct_value results = call_graph(c, l->body, counters, carries, 1 + l->carry_count);
    ct_value *first = ct_alloc(c->ct, 1 + l->carry_count, sizeof *first);
    if (!first) return (step){results, results, results};
    unpack(ct_at(results, 0), first);
    step s = {ct_reshape(first[0], CT_NO_DIMS), ct_tuple(c->ct, first + 1, l->carry_count),
              ct_at(results, 1)};
    ct_free(c->ct, first);
    return s;
}

static bool is_surely_true(ct_tensor x, int64_t limit) {
    ct_tensor elements = ct_evaluate(x, limit);
    return elements.context && ct_item(elements) == 1;
}

/* As a scan. Its state is (number, carries). */

static ct_value scan_step(const ct_value *args, void *user) {
    const loop *l = user;
    step s = run_step(l, ct_at(args[0], 0), ct_at(args[0], 1));
    if (!is_surely_true(s.go, 0)) return unsupported(l->call, "the body may end the loop");
    return ct_pair(ct_pair(ct_shift(ct_at(args[0], 0), 1), s.carries), s.stacked);
}

static void as_scan(loop *l, int64_t length) {
    onnx_call *c = l->call;
    ct_scan_options o = CT_SCAN_DEFAULTS;
    o.length = length;
    ct_value result = ct_scan(ct_function_new(c->ct, 2, scan_step, l, NULL),
                              ct_pair(ct_scalar(c->ct, CT_I64, 0), l->carries), CT_NONE, &o);
    unpack(ct_at(ct_at(result, 0), 1), c->out);
    unpack(ct_at(result, 1), c->out + l->carry_count);
}

/* The most steps that it takes, or -1 if that is not known. An input joins the plan's key only
 * where it sets a shape. */
static int64_t fixed_length(const loop *l) {
    int64_t limit = l->stacked_count ? ONNX_LARGEST_KEY : 0;
    ct_tensor count = is_surely_true(l->go, limit) ? ct_evaluate(l->limit, limit) : CT_NONE;
    double length = count.context ? ct_item(count) : -1;
    return length >= 0 && length <= MOST_STEPS ? (int64_t)length : -1;
}

/* As a while loop. Its state is ((number, go), carries). */

static ct_value while_test(const ct_value *args, void *user) {
    const loop *l = user;
    ct_value counters = ct_at(args[0], 0);
    return ct_and(ct_at(counters, 1), ct_less(ct_at(counters, 0), l->limit));
}

static ct_value while_step(const ct_value *args, void *user) {
    ct_tensor number = ct_at(ct_at(args[0], 0), 0);
    step s = run_step(user, number, ct_at(args[0], 1));
    return ct_pair(ct_pair(ct_shift(number, 1), s.go), s.carries);
}

static void as_while(loop *l) {
    ct_context *ct = l->call->ct;
    ct_value last = ct_while(ct_function_new(ct, 1, while_test, l, NULL),
                             ct_function_new(ct, 1, while_step, l, NULL),
                             ct_pair(ct_pair(ct_scalar(ct, CT_I64, 0), l->go), l->carries), NULL);
    unpack(ct_at(last, 1), l->call->out);
}

/* Step by step. */

static bool goes_on(const loop *l, ct_tensor go, int64_t count) {
    const onnx_call *c = l->call;
    ct_tensor more = ct_and(go, ct_less(ct_scalar(c->ct, CT_I64, (double)count), l->limit));
    if (ct_item(decided(c, more, "data decides how often it runs, and its shapes follow")) != 1)
        return false;
    if (ct_tracing(c->ct) && count * (int64_t)(1 + l->body->node_count) > MOST_UNROLLED_NODES)
        needs_data(c, "its shapes change from step to step, and it is too long to unroll");
    if (count == MOST_STEPS)
        ct_fail(c->ct, CT_ERROR_LIMIT, "it has not ended after %" PRId64 " steps", count);
    return !ct_failed(c->ct);
}

typedef struct history {
    ct_value *steps; /* Each a tuple of that step's stacked outputs. */
    size_t count;
} history;

static void remember(const onnx_call *c, history *h, ct_value stacked) {
    ct_value *steps = onnx_arena_grow(c->ct, &c->run->scratch, h->steps, h->count, sizeof *steps);
    if (!steps) return;
    h->steps = steps;
    h->steps[h->count++] = stacked;
}

/* With no step to look at, only the body's declaration tells the type. */
static ct_tensor no_steps(const onnx_call *c, const onnx_value *output) {
    const Onnx__TensorType *type = declared_type(output);
    size_t rank = type && type->shape && type->shape->n_dim < CT_MAX_RANK ? type->shape->n_dim : 0;
    int64_t shape[CT_MAX_RANK] = {0};
    for (size_t i = 0; i < rank; i++) shape[1 + i] = type->shape->dim[i]->dim_value;
    ct_dtype dtype = onnx_dtype(c->model, type && type->elem_type ? type->elem_type : ONNX_FLOAT);
    return ct_full(c->ct, dtype, (ct_dims){shape, 1 + (int64_t)rank}, 0);
}

static void stack_history(const loop *l, const history *h) {
    onnx_call *c = l->call;
    ct_tensor *parts = call_alloc(c, h->count, sizeof *parts);
    for (size_t i = 0; parts && i < l->stacked_count; i++) {
        for (size_t k = 0; k < h->count; k++) parts[k] = ct_at(h->steps[k], i);
        c->out[l->carry_count + i] = h->count
                                         ? ct_stack(parts, h->count, 0)
                                         : no_steps(c, l->body->outputs[1 + l->carry_count + i]);
    }
}

static void step_by_step(const loop *l) {
    onnx_call *c = l->call;
    history h = {0};
    ct_value state = ct_keep(ct_pair(l->go, l->carries));
    for (int64_t count = 0;; count++) {
        ct_scope scope = ct_scope_open(c->ct);
        if (!goes_on(l, ct_at(state, 0), count)) {
            ct_scope_close(scope);
            break;
        }
        step s = run_step(l, ct_scalar(c->ct, CT_I64, (double)count), ct_at(state, 1));
        ct_drop(state);
        state = ct_keep(ct_pair(s.go, s.carries));
        if (l->stacked_count)
            remember(c, &h, ct_scope_return(scope, s.stacked));
        else
            ct_scope_close(scope);
    }
    unpack(ct_at(state, 1), c->out);
    ct_drop(state);
    stack_history(l, &h);
}

/* Returns whether that is the end of it, for better or worse. */
static bool as_compiled_loop(loop *l) {
    int64_t length = fixed_length(l);
    if (length > 0) {
        as_scan(l, length);
        if (!recover(l->call)) return true;
    }
    if (l->stacked_count) return false;
    as_while(l);
    return !recover(l->call);
}

void run_loop(onnx_call *c) {
    size_t carries = c->input_count > 2 ? c->input_count - 2 : 0;
    if (c->output_count < carries) {
        invalid(c, "it carries %zu values, but has %zu outputs", carries, c->output_count);
        return;
    }
    loop l = {
        c,
        subgraph(c, "body", 2 + carries, 1 + c->output_count),
        has_input(c, 0) ? ct_reshape(c->in[0], CT_NO_DIMS)
                        : ct_tensor_new(c->ct, CT_I64, CT_NO_DIMS, &(int64_t){INT64_MAX}),
        has_input(c, 1) ? ct_reshape(c->in[1], CT_NO_DIMS) : ct_scalar(c->ct, CT_BOOL, true),
        ct_tuple(c->ct, carries ? c->in + 2 : NULL, carries),
        carries,
        c->output_count - carries,
    };
    if (ct_failed(c->ct) || (ct_tracing(c->ct) && as_compiled_loop(&l))) return;
    step_by_step(&l);
}
