/* Runs a syntax tree through the library's public calls, inside a trace or not. */
#include "support/syntax.h"

#include <string.h>

typedef struct names {
    world *world;
    ct_tensor values[NAMES];
    ct_function functions[NAMES];
} names;

/* The user data of every function here. */
typedef struct closure {
    const term *term;
    names names;
    /* For a recursive function, its RECURSION and the two functions of that. */
    const term *recursion;
    const ct_function *group;
} closure;

static ct_value trace(const term *t, names n);

static void push(ct_value *stack, ct_value newest) {
    memmove(&stack[1], &stack[0], (NAMES - 1) * sizeof *stack);
    stack[0] = newest;
}

static names with_value(names n, ct_tensor x) {
    push(n.values, x);
    return n;
}

static names with_function(names n, ct_function f) {
    push(n.functions, f);
    return n;
}

static ct_function close_over(size_t arity, ct_callback body, closure c) {
    ct_function_options options = CT_FUNCTION_DEFAULTS;
    options.user_size = sizeof c;
    return ct_function_new(cx, arity, body, &c, &options);
}

static ct_function function_for(size_t arity, ct_callback body, const term *t, names n) {
    ct_function f = close_over(arity, body, (closure){.term = t, .names = n});
    return n.world->marks_functions ? ct_recompute(f) : f;
}

static ct_value unary_body(const ct_value *args, void *user) {
    const closure *c = user;
    return trace(c->term, with_value(c->names, args[0]));
}

static ct_value binary_body(const ct_value *args, void *user) {
    const closure *c = user;
    return trace(c->term, with_value(with_value(c->names, args[0]), args[1]));
}

static ct_function lambda(const term *t, names n) { return function_for(1, unary_body, t, n); }

static ct_tensor exceeds(ct_tensor x, ct_tensor threshold) {
    return ct_greater(ct_sin(ct_scale(total(x), gauge_frequency)), threshold);
}

static ct_tensor passes(ct_tensor x, int threshold) {
    return exceeds(x, ct_scalar_like(x, thresholds[threshold]));
}

static ct_tensor choice_of_three(ct_tensor x) {
    return ct_add(ct_cast(passes(x, 0), CT_I32), ct_cast(passes(x, 1), CT_I32));
}

static ct_value trace_switch(const term *t, names n, ct_tensor x) {
    ct_function branches[] = {lambda(t->b, n), lambda(t->c, n), lambda(t->d, n)};
    return ct_switch(choice_of_three(x), branches, 3, x);
}

static ct_value trace_pick(const term *t, names n, ct_tensor x) {
    const term *terms[] = {t->b, t->c, t->d};
    ct_value items[3];
    for (int i = 0; i < 3; i++) items[i] = trace(terms[i], n);
    return ct_pick(ct_tuple(cx, items, 3), choice_of_three(x));
}

/* A while's state is the pair of its clock and its value. */
static ct_value while_condition(const ct_value *args, void *user) {
    return exceeds(unary_body((ct_value[]){ct_at(args[0], 1)}, user), ct_at(args[0], 0));
}

static ct_value while_step(const ct_value *args, void *user) {
    return ct_pair(ct_add(ct_at(args[0], 0), ct_scalar(cx, CT_F64, clock_tick)),
                   unary_body((ct_value[]){ct_at(args[0], 1)}, user));
}

static ct_value trace_while(const term *t, names n, ct_tensor x) {
    ct_while_options options = CT_WHILE_DEFAULTS;
    options.checkpoint = t->flag;
    ct_value last =
        ct_while(function_for(1, while_condition, t->c, n), function_for(1, while_step, t->b, n),
                 ct_pair(ct_scalar(cx, CT_F64, clock_start), x), &options);
    return ct_at(last, 1);
}

static ct_value scan_step(const ct_value *args, void *user) {
    const closure *c = user;
    names inner = with_value(with_value(c->names, args[1]), args[0]);
    ct_tensor next = trace(c->term->c, inner);
    return ct_pair(next, trace(c->term->d, inner));
}

static ct_value trace_scan(const term *t, names n, ct_tensor x) {
    ct_scan_options options = CT_SCAN_DEFAULTS;
    options.reverse = t->flag;
    ct_tensor weights = ct_cos(ct_cast(ct_iota(cx, CT_DIMS(t->k, 1)), CT_F64));
    ct_tensor rows = ct_mul(weights, trace(t->b, n));
    ct_value pair = ct_scan(function_for(2, scan_step, t, n), x, rows, &options);
    return ct_add(ct_at(pair, 0), ct_sum(ct_mul(weights, ct_at(pair, 1)), CT_DIMS(0), false));
}

/* (depth, x) */
static ct_value recursive_body(const ct_value *args, void *user) {
    const closure *c = user;
    ct_tensor less = ct_sub(args[0], ct_scalar_like(args[0], 1));
    names inner = c->names;
    for (int i = 1; i >= 0; i--) push(inner.functions, ct_bind(c->group[i], &less, 1));
    return ct_if(ct_less(args[0], ct_scalar_like(args[0], 0)), lambda(c->recursion->d, c->names),
                 lambda(c->term, inner), args[1]);
}

static ct_value trace_recursion(const term *t, names n, ct_tensor x) {
    ct_function group[2];
    for (int i = 0; i < 2; i++)
        group[i] =
            ct_recursive(close_over(2, recursive_body, (closure){i ? t->c : t->b, n, t, group}),
                         ct_full(cx, CT_F64, CT_DIMS(WIDTH), 0));
    return call2(group[0], choice_of_three(x), x);
}

static ct_value custom_rule(const ct_value *args, void *user) {
    const closure *c = user;
    ct_value pair = call2(ct_vjp(lambda(c->term, c->names), NULL), ct_at(args[0], 0), args[2]);
    return ct_tuple(cx, (ct_value[]){ct_at(pair, 1)}, 1);
}

static ct_value trace_custom(const term *t, names n, ct_tensor x) {
    return ct_call1(ct_custom_gradient(lambda(t->b, n), function_for(3, custom_rule, t->b, n)), x);
}

static ct_value report(const ct_value *args, void *user) {
    world *w = user;
    w->reports = with_report(w->reports, ct_item(total(args[0])));
    return CT_NONE;
}

/* (function, x) */
static ct_value apply(const ct_value *args, void *user) {
    (void)user;
    return ct_call1(args[0], args[1]);
}

static ct_value apply_and_sum(const ct_value *args, void *user) { return total(apply(args, user)); }

static ct_value trace_grad(const term *t, ct_function f, ct_tensor x) {
    ct_function summed = function_of(2, apply_and_sum, NULL);
    if (!t->flag) return call2(grad_wrt(summed, 1), f, x);
    ct_function bound = ct_bind(summed, (ct_value[]){f, x}, 2);
    return ct_at(ct_call(grad_wrt(bound, CT_WRT_BOUND), NULL, 0), 1);
}

/* The terms whose first child is a function. */
static ct_value use_function(const term *t, names n) {
    ct_function f = trace(t->a, n);
    if (t->kind == JIT) return ct_jit(f);
    if (t->kind == LET_FUNCTION) return trace(t->b, with_function(n, f));
    ct_tensor x = trace(t->b, n);
    if (t->kind == CALL)
        return t->flag ? call2(ct_jit(function_of(2, apply, NULL)), f, x) : ct_call1(f, x);
    if (t->kind == GRAD) return trace_grad(t, f, x);
    ct_tensor direction = trace(t->c, n);
    if (t->kind == JVP) return ct_at(call2(ct_jvp(f, NULL), x, direction), 1);
    return ct_sum(ct_mul(ct_call1(ct_jacobian(f, NULL), x), direction), CT_DIMS(1), false);
}

/* The terms whose first child is a value. */
static ct_value use_value(const term *t, names n) {
    ct_tensor x = trace(t->a, n);
    switch (t->kind) {
    case SINE: return ct_sin(x);
    case MEAN: return ct_broadcast(ct_mean(x, CT_ALL_AXES, false), CT_DIMS(WIDTH));
    case DIFFERENCE: return ct_sub(x, ct_scale(trace(t->b, n), 0.5));
    case PRODUCT: return ct_mul(x, ct_sin(trace(t->b, n)));
    case ASSIGN: ct_assign(n.world->variables[t->k], x); return trace(t->b, n);
    case REPORT:
        ct_call1(ct_host(function_of(1, report, n.world), CT_NONE, NULL), x);
        return trace(t->b, n);
    case IF:
    case CHOSEN: return ct_if(passes(x, 0), lambda(t->c, n), lambda(t->b, n), x);
    case SWITCH: return trace_switch(t, n, x);
    case PICK: return trace_pick(t, n, x);
    case WHILE: return trace_while(t, n, x);
    case SCAN: return trace_scan(t, n, x);
    case RECURSION: return trace_recursion(t, n, x);
    case CUSTOM: return trace_custom(t, n, x);
    case BIND: return ct_bind(function_for(2, binary_body, t->b, n), &x, 1);
    case RETURNED: return ct_call1(ct_jit(lambda(t->b, n)), x);
    default: return trace(t->b, with_value(n, x));
    }
}

static ct_value trace(const term *t, names n) {
    switch (t->kind) {
    case CONSTANT: return ct_full(cx, CT_F64, CT_DIMS(WIDTH), t->k / 4.0);
    case NAMED_VALUE: return n.values[t->k];
    case READ: return ct_read(n.world->variables[t->k]);
    case NAMED_FUNCTION: return n.functions[t->k];
    case LAMBDA: return lambda(t->a, n);
    default: return is_function(t->a) ? use_function(t, n) : use_value(t, n);
    }
}

static ct_value program_body(const ct_value *args, void *user) {
    const closure *c = user;
    names n = c->names;
    memcpy(n.values, args, INPUTS * sizeof *args);
    return trace(c->term, n);
}

ct_function program_function(const syntax *program, world *w) {
    return function_for(INPUTS, program_body, program->root, (names){.world = w});
}
