/* L-BFGS, as two compiled loops over the parameters laid end to end: iterations, and in each the
 * trials of a line search, whose decisions the host takes.
 *
 * Between calls each parameter keeps its own columns of the history, and nothing is derived from
 * them ahead. So the history stays usable when parameters are frozen or come in another order. */
#include "nn/line_search.h"
#include "nn/objective.h"
#include "nn/store.h"

#include <math.h>

/* A row of the history is a move of the parameters, and the change in the gradient that it made.
 * The latest comes last, and rows not yet used are zeros. */
enum { MOVES, CHANGES, HISTORIES };
/* The state of the iterations goes on from there. */
enum { POSITION = HISTORIES, LOSS, GRADIENT, ITERATIONS_LEFT, FIELDS };

typedef struct problem {
    ct_context *ct;
    const ct_lbfgs_options *o;
    ct_function objective;
    const ct_value *args;
    ct_dtype dtype;
    size_t count;                           /* Of parameters. */
    ct_variable *variables[POSITION + 1];   /* Where each one keeps its part of these fields. */
    ct_tensor at[FIELDS], direction, slope; /* Of the iteration that is being traced. */
} problem;

static ct_tensor total(ct_tensor x) { return ct_sum(x, CT_DIMS(-1), false); }
static ct_tensor dot(ct_tensor a, ct_tensor b) { return total(ct_mul(a, b)); }
static ct_tensor exceeds(ct_tensor x, double bound) {
    return ct_greater(x, ct_scalar_like(x, bound));
}
static ct_tensor or_zero(ct_tensor condition, ct_tensor x) {
    return ct_where(condition, x, ct_scalar_like(x, 0));
}

/* One tensor for each parameter, side by side in `rows` rows. */
static ct_tensor join(const problem *p, const ct_value *each, int64_t rows) {
    ct_tensor *parts = ct_alloc(p->ct, p->count, sizeof *parts);
    for (size_t i = 0; parts && i < p->count; i++)
        parts[i] = ct_cast(ct_reshape(each[i], CT_DIMS(rows, ct_count(each[i]) / rows)), p->dtype);
    ct_tensor all = ct_concat(parts, p->count, -1);
    ct_free(p->ct, parts);
    return all;
}

static ct_tensor flat(ct_tensor x) { return ct_reshape(x, CT_DIMS(ct_count(x))); }

/* The reverse: assigns each variable its columns. */
static void spread(const problem *p, const ct_variable *each, ct_tensor all) {
    int64_t start = 0;
    for (size_t i = 0; i < p->count; i++) {
        int64_t stop = start + ct_count(p->variables[POSITION][i]);
        ct_tensor part = ct_reshape(ct_slice(all, -1, start, stop), ct_shape(each[i]));
        ct_assign(each[i], ct_cast(part, ct_dtype_of(each[i])));
        start = stop;
    }
}

static gradients evaluate(const problem *p, ct_tensor *loss) {
    gradients g = objective_evaluate(p->objective, "lbfgs", p->args, loss);
    make_dense(g, "lbfgs");
    return g;
}

/* Frees the items. */
static ct_tensor join_gradients(const problem *p, gradients g) {
    if (g.count != p->count)
        ct_fail(p->ct, CT_ERROR_ARGUMENT,
                "lbfgs: the loss must read the same parameters each time");
    ct_tensor *values = ct_alloc(p->ct, g.count, sizeof *values);
    for (size_t i = 0; values && i < g.count; i++) values[i] = g.items[i].value;
    ct_tensor all = values ? flat(join(p, values, 1)) : CT_NONE;
    ct_free(p->ct, values);
    ct_free(p->ct, g.items);
    return all;
}

/* A step of either of the two loops: (vector, (probe, update, weight, offset)). It adds to the
 * vector a multiple of the update, and gives that multiple too. */
static ct_value project(const ct_value *args, void *user) {
    (void)user;
    ct_value row = args[1];
    ct_tensor share = ct_mul(ct_at(row, 2), dot(ct_at(row, 0), args[0]));
    ct_tensor multiple = ct_sub(ct_at(row, 3), share);
    return ct_pair(ct_add(args[0], ct_mul(multiple, ct_at(row, 1))), ct_neg(multiple));
}

/* The two-loop recursion. With no history it is downhill, and no longer than 1. */
static ct_tensor search_direction(const problem *p) {
    ct_tensor moves = p->at[MOVES], changes = p->at[CHANGES], gradient = p->at[GRADIENT];
    ct_tensor one = ct_scalar_like(gradient, 1), curvatures = dot(moves, changes);
    ct_tensor weights = or_zero(exceeds(curvatures, 0), ct_div(one, curvatures));

    int64_t last = p->o->history - 1;
    ct_tensor curvature = ct_slice(curvatures, 0, last, last + 1);
    ct_tensor change = ct_slice(changes, 0, last, last + 1);
    ct_tensor scale = ct_where(exceeds(curvature, 0), ct_div(curvature, dot(change, change)),
                               ct_minimum(one, ct_div(one, total(ct_abs(gradient)))));

    ct_function body = ct_function_new(p->ct, 2, project, NULL, NULL);
    ct_scan_options backwards = CT_SCAN_DEFAULTS;
    backwards.reverse = true;
    ct_value rows =
        ct_tuple(p->ct, (ct_value[]){moves, changes, weights, ct_zeros_like(weights)}, 4);
    ct_value first = ct_scan(body, ct_neg(gradient), rows, &backwards);
    rows = ct_tuple(p->ct, (ct_value[]){changes, moves, weights, ct_at(first, 1)}, 4);
    return ct_at(ct_scan(body, ct_mul(scale, ct_at(first, 0)), rows, NULL), 0);
}

enum { SEARCH_SIZE = sizeof(line_search) / sizeof(double) };

static ct_tensor search_tensor(ct_context *ct, const line_search *s) {
    return ct_tensor_new(ct, CT_F64, CT_DIMS(SEARCH_SIZE), s);
}

static ct_tensor search_field(ct_tensor search, size_t offset) {
    int64_t index = (int64_t)(offset / sizeof(double));
    return ct_reshape(ct_slice(search, 0, index, index + 1), CT_NO_DIMS);
}

#define SEARCH_FIELD(search, field) search_field(search, offsetof(line_search, field))

/* On the host: (search, loss and slope at the start, loss and slope at the trial). */
static ct_value advance(const ct_value *args, void *user) {
    (void)user;
    line_search s = {0};
    ct_copy_to(args[0], &s, sizeof s);
    line_point start = {0, ct_item(args[1]), ct_item(args[2])};
    line_search_advance(&s, start, ct_item(args[3]), ct_item(args[4]));
    return search_tensor(args[0].context, &s);
}

/* The trials' state is the search, and the gradient at its best point. */
static ct_value has_next_trial(const ct_value *state, void *user) {
    const problem *p = user;
    return ct_less(ct_mul(ct_cast(p->slope, CT_F64), SEARCH_FIELD(ct_at(*state, 0), next)),
                   ct_scalar(p->ct, CT_F64, 0));
}

static ct_tensor move_by(const problem *p, ct_tensor step) {
    return ct_mul(ct_cast(step, p->dtype), p->direction);
}

static ct_value try_step(const ct_value *state, void *user) {
    const problem *p = user;
    ct_tensor search = ct_at(*state, 0), step = SEARCH_FIELD(search, next), loss;
    spread(p, p->variables[POSITION], ct_add(p->at[POSITION], move_by(p, step)));
    ct_tensor gradient = join_gradients(p, evaluate(p, &loss));

    ct_host_options pure = {sizeof pure, true};
    ct_function line_search_step = named_function(p->ct, "lbfgs", 5, advance, NULL, 0);
    ct_function host = ct_host(line_search_step, search, &pure);
    search = ct_call(
        host, (ct_value[]){search, p->at[LOSS], p->slope, loss, dot(gradient, p->direction)}, 5);
    ct_tensor is_best = ct_equal(SEARCH_FIELD(search, best.step), step);
    return ct_pair(search, ct_where(is_best, gradient, ct_at(*state, 1)));
}

static ct_tensor with_row(const problem *p, ct_tensor history, ct_tensor row) {
    ct_tensor parts[] = {ct_slice(history, 0, 1, p->o->history),
                         ct_reshape(row, CT_DIMS(1, ct_count(row)))};
    return ct_concat(parts, 2, 0);
}

static ct_value iterate(const ct_value *state, void *user) {
    problem p = *(const problem *)user;
    for (size_t i = 0; i < FIELDS; i++) p.at[i] = ct_at(*state, i);
    p.direction = search_direction(&p);
    p.slope = dot(p.at[GRADIENT], p.direction);
    ct_value found =
        ct_while(ct_function_new(p.ct, 1, has_next_trial, &p, NULL),
                 ct_function_new(p.ct, 1, try_step, &p, NULL),
                 ct_pair(search_tensor(p.ct, &(line_search){.next = 1}), p.at[GRADIENT]), NULL);

    ct_tensor step = SEARCH_FIELD(ct_at(found, 0), best.step), moved = exceeds(step, 0);
    ct_tensor next[FIELDS] = {[GRADIENT] = ct_at(found, 1)};
    ct_tensor rows[HISTORIES] = {or_zero(moved, move_by(&p, step)),
                                 ct_sub(next[GRADIENT], p.at[GRADIENT])};
    next[POSITION] = ct_add(p.at[POSITION], rows[MOVES]);
    next[LOSS] = ct_where(moved, SEARCH_FIELD(ct_at(found, 0), best.loss), p.at[LOSS]);
    next[ITERATIONS_LEFT] = or_zero(exceeds(ct_sub(p.at[LOSS], next[LOSS]), p.o->loss_tolerance),
                                    ct_sub(p.at[ITERATIONS_LEFT], ct_scalar(p.ct, CT_I64, 1)));
    /* Only a row of positive curvature keeps directions downhill. A history that led nowhere goes.
     */
    ct_tensor curves = exceeds(dot(rows[MOVES], rows[CHANGES]), 0);
    for (int i = 0; i < HISTORIES; i++)
        next[i] = ct_where(curves, with_row(&p, p.at[i], rows[i]), or_zero(moved, p.at[i]));
    return ct_tuple(p.ct, next, FIELDS);
}

static ct_value goes_on(const ct_value *state, void *user) {
    const problem *p = user;
    ct_tensor steepest = ct_max(ct_abs(ct_at(*state, GRADIENT)), CT_ALL_AXES, false);
    ct_tensor left = ct_at(*state, ITERATIONS_LEFT);
    return exceeds(or_zero(exceeds(steepest, p->o->gradient_tolerance), left), 0);
}

static void list_variables(problem *p, gradients g, ct_value store) {
    for (int i = 0; i <= POSITION; i++)
        p->variables[i] = ct_alloc(p->ct, g.count, sizeof(ct_variable));
    for (; !ct_failed(p->ct) && p->count < g.count; p->count++) {
        ct_variable parameter = p->variables[POSITION][p->count] = g.items[p->count].parameter;
        for (size_t i = 0; i < HISTORIES; i++)
            p->variables[i][p->count] = ct_at(store_slots(store, parameter), i);
        if (ct_dtype_of(parameter) == CT_F64) p->dtype = CT_F64;
    }
}

/* (objective, store, the loss's arguments...), of which the first two are bound. */
static ct_value minimise(const ct_value *args, void *options) {
    problem p = {args[0].context, options, args[0], args + 2, .dtype = CT_F32};
    ct_tensor loss, start[FIELDS];
    gradients g = evaluate(&p, &loss);
    list_variables(&p, g, args[1]);
    store_count_step(args[1]);

    for (int i = 0; i < HISTORIES; i++) start[i] = join(&p, p.variables[i], p.o->history);
    start[POSITION] = flat(join(&p, p.variables[POSITION], 1));
    start[LOSS] = ct_cast(ct_reshape(loss, CT_NO_DIMS), CT_F64);
    start[GRADIENT] = join_gradients(&p, g);
    start[ITERATIONS_LEFT] = ct_scalar(p.ct, CT_I64, (double)p.o->iterations);
    ct_value end =
        ct_while(ct_function_new(p.ct, 1, goes_on, &p, NULL),
                 ct_function_new(p.ct, 1, iterate, &p, NULL), ct_tuple(p.ct, start, FIELDS), NULL);
    for (size_t i = 0; i <= POSITION; i++) spread(&p, p.variables[i], ct_at(end, i));
    for (size_t i = 0; i <= POSITION; i++) ct_free(p.ct, p.variables[i]);
    return loss;
}

ct_function ct_lbfgs(ct_function loss, const ct_lbfgs_options *options) {
    ct_context *ct = loss.context;
    ct_lbfgs_options o = CT_LBFGS_DEFAULTS;
    cti_read_options(ct, "lbfgs", options, &o);
    check_count(ct, "lbfgs", "history", o.history);
    check_count(ct, "lbfgs", "iterations", o.iterations);
    check_setting(ct, "lbfgs", "gradient_tolerance", o.gradient_tolerance, INFINITY);
    check_setting(ct, "lbfgs", "loss_tolerance", o.loss_tolerance, INFINITY);
    if (ct_kind_of(loss) != CT_KIND_FUNCTION)
        return ct_fail(ct, CT_ERROR_ARGUMENT, "lbfgs: it takes a loss function");

    ct_scope scope = ct_scope_open(ct);
    slot slots[MAX_SLOTS] = {
        [MOVES] = {SLOT_ROWS, "moves", o.history}, [CHANGES] = {SLOT_ROWS, "changes", o.history}};
    ct_value bound[] = {objective_new(loss), store_new(ct, o.name ? o.name : "lbfgs", slots)};
    ct_function f = named_function(ct, "lbfgs", 2 + ct_arity(loss), minimise, &o, sizeof o);
    return ct_scope_return(scope, ct_jit(ct_bind(f, bound, 2)));
}
