/* Makes random syntax trees in which every name is bound and every run ends. */
#include "support/syntax.h"

typedef struct generator {
    syntax *program;
    uint64_t seed;
    int derivatives;
    bool reports; /* Or else it may checkpoint, since a checkpointed loop cannot call the host. */
} generator;

/* What a term may use, and about how many terms it may have. */
typedef struct place {
    int values, functions, size;
    bool pure, in_recursion;
} place;

static const term *any_value(generator *g, place p);

static int pick(generator *g, int limit) { return random_below(&g->seed, limit); }

/* Mostly the newest, so that bodies depend on their arguments. */
static int pick_name(generator *g, int count) {
    return pick(g, 3) ? pick(g, count < 2 ? count : 2) : pick(g, count < NAMES ? count : NAMES);
}

static term *new_term(generator *g, term_kind kind, int k) {
    if (g->program->count == MAX_TERMS) fail_test("a program has over %d terms", MAX_TERMS);
    term *t = &g->program->terms[g->program->count++];
    *t = (term){.kind = kind, .k = k};
    return t;
}

/* The place of a child that gets one part in `parts` of the size, and further values as names. */
static place child(place p, int parts, int values) {
    p.size = (p.size - 1) / parts;
    p.values += values;
    return p;
}

static const term *leaf(generator *g, place p) {
    int kind = pick(g, 12);
    if (kind == 0) return new_term(g, CONSTANT, pick(g, 5));
    if (kind < 4 && !p.pure) return new_term(g, READ, pick(g, VARIABLES));
    return new_term(g, NAMED_VALUE, pick_name(g, p.values));
}

/* A function that `escapes` outlives the trace that makes it, so it can hold values only by
 * ct_bind. */
static const term *any_function(generator *g, place p, bool escapes) {
    static const term_kind kinds[] = {BIND, BIND, RETURNED, CHOSEN, LAMBDA, LAMBDA, LAMBDA, JIT};
    if (p.functions && !pick(g, 3)) return new_term(g, NAMED_FUNCTION, pick_name(g, p.functions));
    term_kind kind = kinds[pick(g, escapes ? 4 : COUNT_OF(kinds))];
    term *t = new_term(g, p.size < 2 && kind != LAMBDA ? BIND : kind, 0);
    if (t->kind == JIT)
        t->a = any_function(g, child(p, 1, 0), false);
    else
        t->a = any_value(g, t->kind == LAMBDA ? child(p, 1, 1) : child(p, 5, 0));

    if (t->kind == BIND) t->b = any_value(g, child(p, 1, 2 - p.values));
    if (t->kind == RETURNED) t->b = any_function(g, child(p, 1, 1), true);
    if (t->kind == CHOSEN) {
        t->b = any_function(g, child(p, 2, 1), true);
        t->c = any_function(g, child(p, 2, 1), true);
    }
    return t;
}

static const term *call_of(generator *g, place p, int function) {
    term *t = new_term(g, CALL, 0);
    t->a = new_term(g, NAMED_FUNCTION, function);
    t->b = any_value(g, p);
    return t;
}

static void fill_arithmetic(generator *g, place p, term *t) {
    bool unary = t->kind == SINE || t->kind == MEAN;
    if (t->kind == ASSIGN) t->k = pick(g, VARIABLES);
    t->a = any_value(g, child(p, unary ? 1 : 2, 0));
    if (!unary) t->b = any_value(g, child(p, 2, t->kind == LET));
}

static void fill_branch(generator *g, place p, term *t) {
    place branch = child(p, t->kind == IF ? 2 : 3, t->kind != PICK);
    t->a = any_value(g, child(p, 5, 0));
    t->b = any_value(g, branch);
    t->c = any_value(g, branch);
    if (t->kind != IF) t->d = any_value(g, branch);
}

static void fill_while(generator *g, place p, term *t) {
    t->flag = !g->reports && pick(g, 2);
    t->a = any_value(g, child(p, 5, 0));
    t->b = any_value(g, child(p, 1, 1));
    t->c = any_value(g, child(p, 6, 1));
}

static void fill_scan(generator *g, place p, term *t) {
    t->k = pick(g, 4);
    t->flag = pick(g, 2);
    t->a = any_value(g, child(p, 6, 0));
    t->b = any_value(g, child(p, 6, 0));
    t->c = any_value(g, child(p, 2, 2));
    t->d = any_value(g, child(p, 4, 2));
}

/* The function is called at least twice. */
static void fill_let_function(generator *g, place p, term *t) {
    term *compiled = new_term(g, JIT, 0), *calls = new_term(g, PRODUCT, 0);
    compiled->a = any_function(g, child(p, 2, 0), false);
    t->a = pick(g, 4) ? compiled : compiled->a;
    t->b = calls;
    p.functions++;
    calls->a = call_of(g, child(p, 3, 0), 0);
    calls->b = call_of(g, child(p, 5, 0), 0);
}

static void fill_call(generator *g, place p, term *t) {
    t->flag = !pick(g, 3);
    t->a = any_function(g, child(p, 1, 0), false);
    t->b = any_value(g, child(p, 5, 0));
}

static const term *recursive_body(generator *g, place p, int callee) {
    term *t = new_term(g, pick(g, 2) ? LET : PRODUCT, 0);
    t->a = call_of(g, child(p, 2, 0), callee);
    t->b = any_value(g, child(p, 1, t->kind == LET));
    return t;
}

static void fill_recursion(generator *g, place p, term *t) {
    t->flag = pick(g, 2);
    t->a = any_value(g, child(p, 6, 0));
    t->d = any_value(g, child(p, 5, 1));
    p.functions += 2;
    p.in_recursion = true;
    t->b = recursive_body(g, child(p, 2, 1), t->flag);
    t->c = recursive_body(g, child(p, 4, 1), 0);
}

static void fill_custom(generator *g, place p, term *t) {
    t->a = any_value(g, child(p, 2, 0));
    t->b = any_value(g, (place){.values = 1, .size = p.size / 2, .pure = true});
}

static void fill_derivative(generator *g, place p, term *t) {
    g->derivatives++;
    t->flag = t->kind == GRAD && pick(g, 2);
    place inner = child(p, 1, 0);
    /* A function that held its own derivative would need derivatives of every order. */
    if (p.in_recursion) inner.functions = 0;
    t->a = any_function(g, inner, false);
    t->b = any_value(g, child(p, 6, 0));
    if (t->kind != GRAD) t->c = any_value(g, child(p, 6, 0));
}

typedef struct production {
    term_kind kind;
    int weight, least_size;
    void (*fill)(generator *g, place p, term *t);
} production;

static const production productions[] = {
    {SINE, 3, 1, fill_arithmetic},
    {MEAN, 1, 1, fill_arithmetic},
    {DIFFERENCE, 4, 1, fill_arithmetic},
    {PRODUCT, 8, 1, fill_arithmetic},
    {ASSIGN, 5, 1, fill_arithmetic},
    {REPORT, 4, 1, fill_arithmetic},
    {LET, 3, 3, fill_arithmetic},
    {IF, 4, 3, fill_branch},
    {SWITCH, 2, 4, fill_branch},
    {PICK, 1, 3, fill_branch},
    {WHILE, 5, 3, fill_while},
    {SCAN, 4, 3, fill_scan},
    {LET_FUNCTION, 3, 4, fill_let_function},
    {CALL, 5, 2, fill_call},
    {RECURSION, 3, 5, fill_recursion},
    {CUSTOM, 2, 3, fill_custom},
    {GRAD, 2, 4, fill_derivative},
    {JVP, 1, 4, fill_derivative},
    {JACOBIAN, 1, 4, fill_derivative},
};

static int weight_at(const generator *g, place p, const production *rule) {
    if (p.size < rule->least_size || (rule->kind == ASSIGN && p.pure)) return 0;
    if (rule->kind == REPORT && (p.pure || !g->reports)) return 0;
    return rule->fill == fill_derivative && g->derivatives == MAX_DERIVATIVES ? 0 : rule->weight;
}

static const term *any_value(generator *g, place p) {
    int weights = 0;
    for (size_t i = 0; i < COUNT_OF(productions); i++) weights += weight_at(g, p, &productions[i]);
    if (!weights) return leaf(g, p);

    const production *rule = productions;
    for (int left = pick(g, weights); left >= weight_at(g, p, rule); rule++)
        left -= weight_at(g, p, rule);
    term *t = new_term(g, rule->kind, 0);
    rule->fill(g, p, t);
    return t;
}

void generate_program(syntax *program, uint64_t seed) {
    generator g = {.program = program, .seed = seed};
    g.reports = !pick(&g, 3);
    int size = 4 + pick(&g, pick(&g, 3) ? 16 : 60);
    program->count = 0;
    program->root = any_value(&g, (place){.values = INPUTS, .size = size});
}
