/* Runs a syntax tree in plain C. Derivatives inside a program come from dual numbers, so they are
 * exact, and share no method with the library's reverse mode. */
#include "support/syntax.h"

#include <string.h>

/* Each level of derivative has an infinitesimal whose square is zero. Part i is the coefficient of
 * the product of those whose bits are set in i. */
enum { PARTS = 1 << MAX_DERIVATIVES };

typedef struct number {
    double parts[PARTS];
} number;

typedef struct vector {
    number at[WIDTH];
} vector;

static vector filled(double value) {
    vector x = {0};
    for (int i = 0; i < WIDTH; i++) x.at[i].parts[0] = value;
    return x;
}

/* x + factor y */
static vector add_scaled(vector x, double factor, vector y) {
    for (int i = 0; i < WIDTH; i++)
        for (int p = 0; p < PARTS; p++) x.at[i].parts[p] += factor * y.at[i].parts[p];
    return x;
}

static vector multiply(vector x, vector y) {
    vector z = {0};
    for (int i = 0; i < WIDTH; i++)
        for (int p = 0; p < PARTS; p++)
            for (int q = 0; q < PARTS; q++)
                if (!(p & q)) z.at[i].parts[p | q] += x.at[i].parts[p] * y.at[i].parts[q];
    return z;
}

static vector sum(vector x) {
    vector z = {0};
    for (int i = 0; i < WIDTH; i++)
        for (int j = 0; j < WIDTH; j++)
            for (int p = 0; p < PARTS; p++) z.at[i].parts[p] += x.at[j].parts[p];
    return z;
}

static vector sine(vector x) {
    _Static_assert(MAX_DERIVATIVES == 2, "this is the chain rule for two levels");
    for (int i = 0; i < WIDTH; i++) {
        const double *p = x.at[i].parts, s = sin(p[0]), c = cos(p[0]);
        x.at[i] = (number){{s, c * p[1], c * p[2], c * p[3] - s * p[1] * p[2]}};
    }
    return x;
}

/* The coefficient of a level's infinitesimal, or with `slope` false, what is left without it. */
static vector component(vector x, int level, bool slope) {
    vector z = {0};
    for (int i = 0; i < WIDTH; i++)
        for (int p = 0; p < PARTS; p++)
            if (!(p >> level & 1)) z.at[i].parts[p] = x.at[i].parts[p | slope << level];
    return z;
}

static vector infinitesimal(int level) {
    vector x = {0};
    for (int i = 0; i < WIDTH; i++) x.at[i].parts[1 << level] = 1;
    return x;
}

typedef struct machine {
    vector variables[VARIABLES];
    int level; /* How many derivatives are being taken. */
    double reports, margin;
    census *seen;
} machine;

typedef struct names {
    vector values[NAMES];
    const struct closure *functions[NAMES];
} names;

typedef struct closure {
    const term *body;
    names names;
    /* For a recursive function, its RECURSION and the levels of calls that are left. */
    const term *recursion;
    int depth;
} closure;

static vector evaluate(machine *m, const term *t, names n);

static names with_value(names n, vector x) {
    memmove(&n.values[1], &n.values[0], (NAMES - 1) * sizeof(vector));
    n.values[0] = x;
    return n;
}

static names with_function(names n, const closure *f) {
    memmove(&n.functions[1], &n.functions[0], (NAMES - 1) * sizeof(closure *));
    n.functions[0] = f;
    return n;
}

static void count(machine *m, const term *t) {
    m->seen->kinds[t->kind]++;
    m->seen->flagged[t->kind] += t->flag;
}

static bool exceeds(machine *m, vector x, double threshold) {
    double gauge = sin(gauge_frequency * sum(x).at[0].parts[0]);
    m->margin = fmin(m->margin, fabs(gauge - threshold));
    return gauge > threshold;
}

static int choice(machine *m, vector x, int choices) {
    int chosen = 0;
    for (int i = 0; i < choices - 1; i++) chosen += exceeds(m, x, thresholds[i]);
    return chosen;
}

static const term *branch(const term *t, int chosen) {
    return (const term *[]){t->b, t->c, t->d}[chosen];
}

static closure evaluate_function(machine *m, const term *t, names n) {
    count(m, t);
    if (t->kind == NAMED_FUNCTION) return *n.functions[t->k];
    if (t->kind == LAMBDA) return (closure){.body = t->a, .names = n};
    if (t->kind == JIT) return evaluate_function(m, t->a, n);
    vector x = evaluate(m, t->a, n);
    if (t->kind == BIND) return (closure){.body = t->b, .names = with_value(n, x)};
    const term *maker = t->kind == CHOSEN ? branch(t, choice(m, x, 2)) : t->b;
    return evaluate_function(m, maker, with_value(n, x));
}

static vector call(machine *m, const closure *f, vector x) {
    const term *t = f->recursion;
    names n = with_value(f->names, x);
    if (!t) return evaluate(m, f->body, n);
    if (f->depth < 0) return evaluate(m, t->d, n);
    closure first = {t->b, f->names, t, f->depth - 1}, second = {t->c, f->names, t, f->depth - 1};
    return evaluate(m, f->body, with_function(with_function(n, &second), &first));
}

static vector run_pick(machine *m, const term *t, names n, vector x) {
    vector items[3];
    for (int i = 0; i < 3; i++) items[i] = evaluate(m, branch(t, i), n);
    return items[choice(m, x, 3)];
}

static vector run_while(machine *m, const term *t, names n, vector x) {
    int steps = 0;
    for (; exceeds(m, evaluate(m, t->c, with_value(n, x)), clock_start + steps * clock_tick);
         steps++)
        x = evaluate(m, t->b, with_value(n, x));
    m->seen->whiles_without_steps += !steps;
    return x;
}

static vector run_scan(machine *m, const term *t, names n, vector x) {
    vector base = evaluate(m, t->b, n), outputs = filled(0);
    for (int step = 0; step < t->k; step++) {
        double weight = cos(t->flag ? t->k - 1 - step : step);
        names inner = with_value(with_value(n, multiply(filled(weight), base)), x);
        x = evaluate(m, t->c, inner);
        outputs = add_scaled(outputs, weight, evaluate(m, t->d, inner));
    }
    m->seen->scans_without_steps += !t->k;
    return add_scaled(x, 1, outputs);
}

static vector slope_along(machine *m, const closure *f, vector x, vector direction) {
    int level = m->level++;
    m->seen->nested_derivatives += level > 0;
    vector y = call(m, f, add_scaled(x, 1, multiply(direction, infinitesimal(level))));
    m->level--;
    for (int i = 0; i < VARIABLES; i++) m->variables[i] = component(m->variables[i], level, false);
    return component(y, level, true);
}

/* It takes a run for each element, but the effects must happen once. */
static vector gradient(machine *m, const closure *f, vector x) {
    const machine before = *m;
    vector result;
    for (int i = 0; i < WIDTH; i++) {
        vector direction = filled(0);
        direction.at[i].parts[0] = 1;
        *m = before;
        result.at[i] = sum(slope_along(m, f, x, direction)).at[0];
    }
    return result;
}

/* The terms whose first child is a function. */
static vector use_function(machine *m, const term *t, names n) {
    closure f = evaluate_function(m, t->a, n);
    if (t->kind == LET_FUNCTION) return evaluate(m, t->b, with_function(n, &f));
    vector x = evaluate(m, t->b, n);
    if (t->kind == CALL) return call(m, &f, x);
    return t->kind == GRAD ? gradient(m, &f, x) : slope_along(m, &f, x, evaluate(m, t->c, n));
}

/* The terms whose first child is a value. */
static vector use_value(machine *m, const term *t, names n) {
    vector x = evaluate(m, t->a, n);
    switch (t->kind) {
    case SINE: return sine(x);
    case MEAN: return multiply(sum(x), filled(1.0 / WIDTH));
    case DIFFERENCE: return add_scaled(x, -0.5, evaluate(m, t->b, n));
    case PRODUCT: return multiply(x, sine(evaluate(m, t->b, n)));
    case ASSIGN: m->variables[t->k] = x; return evaluate(m, t->b, n);
    case REPORT:
        m->reports = with_report(m->reports, sum(x).at[0].parts[0]);
        return evaluate(m, t->b, n);
    case IF: return evaluate(m, branch(t, choice(m, x, 2)), with_value(n, x));
    case SWITCH: return evaluate(m, branch(t, choice(m, x, 3)), with_value(n, x));
    case PICK: return run_pick(m, t, n, x);
    case WHILE: return run_while(m, t, n, x);
    case SCAN: return run_scan(m, t, n, x);
    case RECURSION: return call(m, &(closure){t->b, n, t, choice(m, x, 3)}, x);
    default: return evaluate(m, t->b, with_value(n, x));
    }
}

static vector evaluate(machine *m, const term *t, names n) {
    count(m, t);
    if (t->kind == CONSTANT) return filled(t->k / 4.0);
    if (t->kind == NAMED_VALUE) return n.values[t->k];
    if (t->kind == READ) return m->variables[t->k];
    return is_function(t->a) ? use_function(m, t, n) : use_value(m, t, n);
}

outcome interpret_program(const syntax *program, const double *start, census *seen) {
    machine m = {.margin = INFINITY, .seen = seen};
    names n = {0};
    for (int i = 0; i < INPUTS + VARIABLES; i++) {
        vector *x = i < INPUTS ? &n.values[i] : &m.variables[i - INPUTS];
        for (int j = 0; j < WIDTH; j++) x->at[j].parts[0] = *start++;
    }
    vector result = evaluate(&m, program->root, n);
    outcome o = {.reports = m.reports, .margin = m.margin};
    for (int j = 0; j < WIDTH; j++) {
        o.result[j] = result.at[j].parts[0];
        for (int i = 0; i < VARIABLES; i++) o.variables[i][j] = m.variables[i].at[j].parts[0];
    }
    return o;
}
