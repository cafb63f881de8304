/* Random programs with control flow, as syntax trees. A tree can be run by the library or by an
 * interpreter that owes nothing to it.
 *
 * Every value is a vector of WIDTH doubles. Children are evaluated in order. Names are positions in
 * two short stacks, one of values and one of functions, with the newest first. */
#ifndef COTAN_TESTS_SYNTAX_H
#define COTAN_TESTS_SYNTAX_H

#include "support/support.h"

enum { WIDTH = 2, INPUTS = 2, VARIABLES = 2, NAMES = 4, MAX_TERMS = 1000, MAX_DERIVATIVES = 2 };

/* a, b, c and d are a term's children, and k its number. a(x) is a with x as the newest name. */
typedef enum term_kind {
    /* Values. */
    CONSTANT,    /* k / 4 */
    NAMED_VALUE, /* The kth. */
    READ,        /* Variable k. */
    SINE,        /* sin(a) */
    MEAN,        /* The mean of a, in every element. */
    DIFFERENCE,  /* a - b / 2 */
    PRODUCT,     /* a sin(b) */
    LET,         /* b(a) */
    ASSIGN,      /* Variable k = a, then b. */
    REPORT,      /* Passes a to the host, then b. */
    IF,          /* b(a) or c(a), by a. */
    SWITCH,      /* b(a), c(a) or d(a), by a. */
    PICK,        /* b, c or d, by a. All are evaluated. */
    WHILE,       /* x = a; while (clock < gauge(c(x))) x = b(x). The flag checkpoints it. */
    SCAN,        /* k steps of x = c(row, x) from a, over multiples of b, plus a weighted sum of the
                    outputs d(row, x). The flag reverses it. */

    /* Values from functions. */
    LET_FUNCTION, /* b, with the function a as its newest name. */
    CALL,         /* Function a of b. With the flag, a is passed to a compiled function to call. */
    RECURSION,    /* Two functions with the bodies b and c, which have both as names, and d where
                     the depth runs out. The first is called on a. The flag says that they
                     certainly call each other. */
    CUSTOM,       /* b(a), with a gradient rule. b is pure and sees no other name. */
    GRAD,         /* The gradient of the sum of function a, at b. The flag binds both first. */
    JVP,          /* The derivative of function a, at b along c. */
    JACOBIAN,     /* The same, by way of the matrix. */

    /* Functions of x. */
    NAMED_FUNCTION, /* The kth. */
    LAMBDA,         /* a(x), which captures through its user data. */
    BIND,           /* b(a, x), by ct_bind. b sees no other value. */
    JIT,            /* Function a, compiled. */
    RETURNED,       /* Function b(a), as the result of a compiled function. */
    CHOSEN,         /* Function b(a) or c(a), by a. */
    TERM_KINDS
} term_kind;

typedef struct term {
    term_kind kind;
    int k;
    bool flag;
    const struct term *a, *b, *c, *d;
} term;

static inline bool is_function(const term *t) { return t->kind >= NAMED_FUNCTION; }

/* The root has the inputs as its names. */
typedef struct syntax {
    const term *root;
    term terms[MAX_TERMS];
    int count;
} syntax;

void generate_program(syntax *program, uint64_t seed);

/* Every decision compares a gauge, sin(3 sum(x)), with a threshold. A choice is the number of
 * thresholds below it. A while's clock passes 1 in three ticks, so the loop ends. */
static const double gauge_frequency = 3, thresholds[] = {0.1, -0.6};
static const double clock_start = -0.7, clock_tick = 0.6;

/* A digest of a program's reports, which shows one that is lost, repeated or out of order. */
static inline double with_report(double reports, double sum) { return 0.9 * reports + sum + 1; }

/* How often each kind of term ran, and some special cases of them. */
typedef struct census {
    long kinds[TERM_KINDS], flagged[TERM_KINDS];
    long whiles_without_steps, scans_without_steps, nested_derivatives;
} census;

typedef struct outcome {
    double result[WIDTH], variables[VARIABLES][WIDTH];
    double reports;
    /* The closest that any decision came to going the other way. */
    double margin;
} outcome;

/* `start` holds the elements of the inputs, then those of the variables. */
outcome interpret_program(const syntax *program, const double *start, census *seen);

/* What a program's effects change. */
typedef struct world {
    ct_variable variables[VARIABLES];
    double reports;
    bool marks_functions; /* With ct_recompute. */
} world;

/* The program as a function of its inputs. It borrows both arguments. */
ct_function program_function(const syntax *program, world *w);

#endif
