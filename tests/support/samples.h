/* One table of samples drives every check of the operators. */
#ifndef COTAN_TESTS_SAMPLES_H
#define COTAN_TESTS_SAMPLES_H

#include <cotan/cotan.h>

typedef struct sample {
    const char *name;
    /* One of these three. The result may be a tuple. */
    ct_tensor (*unary)(ct_tensor x);
    ct_tensor (*binary)(ct_tensor a, ct_tensor b);
    ct_tensor (*general)(const ct_tensor *in);
    /* Sets of inputs, with ';' between them. An input is a letter and a shape, as in "x[2,3]":
     * x is a number from -2 to 2, p a positive one, i an i32 from 0 to 2, and b a bool.
     * d is like x, but its elements are well apart: finite differences never change their order. */
    const char *inputs;
    bool integers; /* x, p and d may be integers too. */
    /* The reason, if kernels may disagree on infinite, NaN or huge inputs. */
    const char *ordinary_only;
} sample;

/* A scalar, nothing, less than a vector, an odd length, and enough for several tiles. */
#define UNARY(x) x "[];" x "[0,3];" x "[3];" x "[2,19];" x "[2501]"
#define BINARY(x, y)                                                                               \
    x "[]" y "[];" x "[0,3]" y "[1,3];" x "[2,19]" y "[2,19];" x "[]" y "[21];" x "[21]" y "[];" x \
      "[5,1]" y "[7];" x "[2,1,3]" y "[4,1];" x "[3,1100]" y "[1100];" x "[3,1]" y "[3,1100]"
#define MATRICES "x[1,1];x[4,1];x[1,4];x[70,10];x[3,1300];x[700,3]"

/* One part of the table for each family, in the file of its name. Each ends with a NULL name. */
extern const sample elementwise_samples[], reduce_samples[], shape_samples[], linalg_samples[],
    image_samples[], neural_samples[];

#endif
