/* A binding is shared programs, and all that a run of them changes. Unless those use the context,
 * a run touches nothing of it: errors and memory go through the binding's own `env`, and no
 * reference is counted. */
#ifndef COTAN_BINDING_BINDING_H
#define COTAN_BINDING_BINDING_H

#include "binding/programs.h"

/* An array's data, or its gradient. */
typedef struct place {
    const array_layout *layout;
    char *host;  /* Its lowest byte. */
    void *stage; /* Room for a dense copy, from when that was first needed. */
} place;

/* A place as one of a plan's buffers. */
typedef struct port {
    place *place;
    int buffer;
    bool is_staged;
} port;

/* How one pass's plan is connected to the host's arrays. */
typedef struct wiring {
    const program *program;
    const plan *plan;
    void **buffers;
    port *ports; /* The inputs, then the outputs. */
    int input_count, port_count;
    int first_saved, first_variable; /* Among the buffers. */
    bool is_settled;                 /* The ports are right for the present addresses. */
} wiring;

/* One block of the device's memory, in which the saved values follow. */
typedef struct record {
    box_heap boxes;
    bool is_filled;
} record;

struct ct_binding {
    object object;
    ct_context *ct;
    ct_value handle; /* By which the context owns it. */
    bound_programs *programs;

    env env;
    device *memory; /* The context's if the programs use that, and otherwise one over `env`. */
    arena arena;
    void *workspace;
    size_t workspace_bytes;
    double *pieces; /* One after the other. */
    size_t piece_bytes;

    place *places; /* Each array's data, then each one's gradient. */
    wiring passes[PASS_COUNT];
    record **records; /* By number. NULL for one that was never used. */
    size_t record_capacity;
    bool is_running;
};

/* Where a run's errors go. */
static inline error *run_error(const ct_binding *b) { return &b->memory->object.env->error; }

/* wiring.c */

bool wiring_init(ct_binding *b, bound_pass which);
/* Decides which arrays pass through their stages. `who` names the call in errors. */
bool wiring_settle(ct_binding *b, wiring *w, const char *who);
void wiring_copy_in(const ct_binding *b, const wiring *w);
void wiring_copy_out(const ct_binding *b, const wiring *w);

/* records.c */

/* Empty, for a forward pass. */
record *record_to_fill(ct_binding *b, int64_t number);
record *record_to_read(ct_binding *b, int64_t number);
/* Makes its saved values the buffers of a pass. */
void record_connect(const ct_binding *b, record *r, wiring *w);
void binding_free_records(ct_binding *b);

#endif
