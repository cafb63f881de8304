/* Checks of pass_recognize: that a way to spell something out is recognised or not, and that it
 * computes what the unoptimised program does. */
#ifndef COTAN_TESTS_SPELLINGS_H
#define COTAN_TESTS_SPELLINGS_H

#include "support/formulas.h"
#include "support/passes.h"

enum { MOST_OPERANDS = 4 };

/* Defines a function of the operands, the first of which is also called x. */
#define SPELLING(name, expression)                                                                 \
    BODY(name) {                                                                                   \
        ct_tensor x __attribute__((unused)) = in[0];                                               \
        return expression;                                                                         \
    }
#define NAMED(f) .name = #f, .body = (f)

typedef struct spelling {
    const char *name;
    ct_callback body;
    /* The rule that must fire once, or after a '!', the start of the names of those that must not.
     */
    const char *rule;
    /* Of the float operands, as in "2,3;3". NULL is the table's. */
    const char *shapes;
    /* It is among the few that may give a number in place of a NaN. */
    bool mends;
} spelling;

/* Compares values, two derivatives and the tape's gradient. Then it tries infinities and NaNs in
 * each operand, with and without zero cotangents. The table ends with a NULL name. */
void expect_spellings(const spelling *rows, const char *shapes);

/* Calls `body` as a compiled function of its own. */
#define CALL_APART(body, ...)                                                                      \
    CALL(ct_jit(FUNCTION(sizeof((ct_value[]){__VA_ARGS__}) / sizeof(ct_value), body)), __VA_ARGS__)

static inline ct_tensor over_number(ct_tensor x, double divisor) {
    return ct_div(x, ct_scalar_like(x, divisor));
}
static inline ct_tensor power_of(ct_tensor x, double exponent) {
    return ct_pow(x, ct_scalar_like(x, exponent));
}

#endif
