/* Running and measuring a workload's training steps, in one process or in several. */
#ifndef COTAN_BENCH_STEPS_H
#define COTAN_BENCH_STEPS_H

#include "workloads.h"

#include <stdio.h>

/* How many steps a timing takes. */
enum { MIN_STEPS = 5, MAX_STEPS = 1 << 20 };

/* NULL if there is none. */
const workload *find_workload(const char *name);

/* These give the loss, and the seconds. */
double take_step(ct_function trainer, const model *m);
double time_step(ct_function trainer, const model *m);

/* Of the process's resident memory. 0 means unknown. */
double peak_megabytes(void);
/* It sorts them. */
double median(float *times, size_t count);

/* Reads the parameters and then the batch from a file of bare elements, and takes ten steps. Unless
 * `out` is NULL, it gets their losses as JSON. */
void replay(ct_function trainer, model *m, const char *path, FILE *out);
void print_losses(FILE *out, const double *losses, int count);
/* Each kernel's time. */
void print_profile(ct_function trainer, const model *m, int64_t runs);

/* For options. Both take only numbers above 0. */
bool parse_positive(const char *text, double *value);
bool parse_count(const char *text, int64_t *value);

#endif
