/* The probes of cotan-probe. Each prints its figures as the members of a JSON object. */
#ifndef COTAN_BENCH_PROBES_H
#define COTAN_BENCH_PROBES_H

#include <cotan/cotan.h>

void probe_compile(ct_context *ct, double seconds);
void probe_eager(ct_context *ct, double seconds);
void probe_binding(ct_context *ct, double seconds);
void probe_adamw(ct_context *ct, double seconds);
void probe_recompute(ct_context *ct, double seconds);
void probe_plan(ct_context *ct, double seconds);
void probe_vmap(ct_context *ct, double seconds);

/* The least time of one call of `round`, over rounds that last for `seconds` in all. */
double best_seconds(ct_context *ct, void (*round)(const ct_value *in), const ct_value *in,
                    double seconds);

#endif
