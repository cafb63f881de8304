/* Writing one rank's program. Every rank writes its own, with the shapes of its own shares, so
 * nothing is padded. All walk the same turns and decide by global sizes alone, which is why their
 * messages match. */
#ifndef COTAN_PARALLEL_EMIT_H
#define COTAN_PARALLEL_EMIT_H

#include "parallel/route.h"
#include "parallel/strategy.h"

/* emit.c. Replaces the module's main region. The parameters and results keep their positions. */
bool emit_rank(const strategy *s);

/* The rest is shared by its files. */

/* A value after some legs of a route. */
typedef struct version {
    sharding sharding;
    int micro;
    bool forward;
    ir_value *value;       /* While it has a flight, this is what goes in. */
    struct flight *flight; /* NULL once it has arrived. */
    struct version *next;
} version;

/* What this rank has of an output. */
typedef struct holding {
    ir_value **parts; /* For each micro-batch, or else just the first. */
    int64_t *tags;    /* Of the messages that carry them to other stages. */
    int combined;     /* How many micro-batches have gone into a partial result. */
    version *versions;
} holding;

/* A region that is being written. */
typedef struct scope {
    ir_builder at;
    ir_value *token;
    list buckets, flights; /* Of flight: those that are filling, and those that have started. */
} scope;

typedef struct emitter {
    const unit_graph *g;
    int64_t bucket_bytes;
    seat seat;
    int64_t stage;
    int64_t last_tag, last_message; /* Of exchanges within the stage, and between stages. */
    holding *holdings;              /* By port id. */
    scope scope;
} emitter;

static inline seat seat_for(const emitter *e, int micro) {
    seat at = e->seat;
    at.place[MICRO_AXIS] = micro;
    return at;
}
static inline ir_type part_type(const emitter *e, const port *p, int micro) {
    seat at = seat_for(e, micro);
    return held_type(&p->value->type, &p->sharding, &at);
}

/* values.c */
/* An input, in the layout that its port asks for. */
ir_value *fetch(emitter *e, const port *input, int micro);
/* Notes an output's value. Takes NULL as an earlier failure. */
bool give(emitter *e, const port *output, int micro, ir_value *value);
/* After a step's turn, on every stage: sends its outputs on, and starts their reductions. */
bool hand_on(emitter *e, const unit *step, int micro);

/* flights.c. Exchanges that go on beside the kernels. */
/* `whole` is the size of the global tensor, in bytes. */
bool take_off(emitter *e, version *v, exchange_attrs attrs, size_t whole);
/* Afterwards the version has its value. */
bool land(emitter *e, const version *v);

#endif
