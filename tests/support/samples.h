/* One table of samples drives every check of the operators. */
#ifndef COTAN_TESTS_SAMPLES_H
#define COTAN_TESTS_SAMPLES_H

#include <cotan/cotan.h>

typedef struct sample {
    const char *name;
    /* One of these three. */
    ct_tensor (*unary)(ct_tensor x);
    ct_tensor (*binary)(ct_tensor a, ct_tensor b);
    ct_tensor (*general)(const ct_tensor *in);
    /* Sets of inputs, with ';' between them. An input is a letter and a shape, as in "x[2,3]":
     * x is a number from -2 to 2, p a positive one, i an i32 from 0 to 2, and b a bool. */
    const char *inputs;
    bool integers; /* x and p may be integers too. */
} sample;

/* It ends with a NULL name. */
extern const sample samples[];

#endif
