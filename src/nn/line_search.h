/* A search along a line for a step that meets the strong Wolfe conditions, after algorithms 3.5 and
 * 3.6 in Nocedal and Wright's "Numerical Optimization". The caller evaluates the loss, so that the
 * loop can be compiled. The state is all doubles, so that it can travel as a tensor. */
#ifndef COTAN_NN_LINE_SEARCH_H
#define COTAN_NN_LINE_SEARCH_H

typedef struct line_point {
    double step, loss, slope;
} line_point;

/* Start with zeros, but for `next`. */
typedef struct line_search {
    double next; /* The step to try, or 0 at the end. */
    double trials;
    double crowded; /* 1 if the latest trial was close to an end of the interval. */
    /* The best point so far, and the other end of an interval that holds an acceptable one. */
    line_point best, bound;
} line_search;

/* Takes in the loss and slope at `next`. The start is at step 0, and its slope is below 0. */
void line_search_advance(line_search *s, line_point start, double loss, double slope);

#endif
