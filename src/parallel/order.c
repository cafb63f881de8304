/* The timetable says which work is wanted next, and that work pulls in whatever it needs. So what
 * joins the micro-batches, such as a count of labels or a batch norm, runs as late as it can, and
 * the order is valid for any program. */
#include "parallel/route.h"
#include "parallel/strategy.h"

typedef enum progress { UNSEEN, OPENED, LISTED } progress;

typedef struct orderer {
    const unit_graph *g;
    turn *turns;     /* By unit id, then micro-batch. */
    progress *marks; /* Likewise. */
    unit **effect_before;
    list stack, *out;
} orderer;

static bool want(orderer *o, unit *step, int micro) {
    size_t at = (size_t)step->id * (size_t)micro_count(o->g) + (size_t)micro;
    o->turns[at] = (turn){step, micro};
    return o->marks[at] != UNSEEN || list_push(o->g->arena, &o->stack, &o->turns[at]);
}

static bool stays_in_its_micro_batch(const port *input) {
    route r;
    find_route(&input->source->sharding, &input->sharding, &r);
    for (int i = 0; i < r.count; i++)
        if (r.legs[i].axis == MICRO_AXIS) return false;
    return input->sharding.along[MICRO_AXIS] >= 0;
}

static bool want_source(orderer *o, const port *input, int micro) {
    unit *source = input->source->step;
    if (source->kind == UNIT_ARGUMENT || !runs_in_parts(source)) return want(o, source, 0);
    if (stays_in_its_micro_batch(input)) return want(o, source, micro);
    for (int i = micro_count(o->g) - 1; i >= 0; i--)
        if (!want(o, source, i)) return false;
    return true;
}

static bool want_needs(orderer *o, const turn *t) {
    const unit *u = t->step;
    for (int i = u->inputs.count - 1; u->kind != UNIT_VARIABLE && i >= 0; i--)
        if (!want_source(o, port_at(&u->inputs, i), t->micro)) return false;
    return !o->effect_before[u->id] || want(o, o->effect_before[u->id], 0);
}

static bool pull(orderer *o, unit *step, int micro) {
    bool ok = want(o, step, micro);
    while (ok && o->stack.count) {
        turn *t = o->stack.items[o->stack.count - 1];
        progress *mark = &o->marks[t - o->turns];
        if (*mark == UNSEEN) {
            *mark = OPENED;
            ok = want_needs(o, t);
            continue;
        }
        o->stack.count--;
        if (*mark == OPENED) ok = list_push(o->g->arena, o->out, t);
        *mark = LISTED;
    }
    return ok;
}

/* What any stage can make is left to be pulled in. */
static list *steps_by_job(const unit_graph *g) {
    list *steps = ARENA_NEW(g->arena, list, 2 * g->stretches);
    for (int i = 0; steps && i < g->steps.count; i++) {
        unit *u = unit_at(&g->steps, i);
        if (runs_in_parts(u) && u->stretch >= 0 && u->from_arguments && u->kind != UNIT_ARGUMENT &&
            !list_push(g->arena, &steps[2 * u->stretch + !u->forward], u))
            return NULL;
    }
    return steps;
}

static bool pull_jobs(orderer *o, const strategy *s) {
    const list *steps = steps_by_job(o->g);
    for (int i = 0; steps && i < s->timetable.stages * jobs_per_stage(&s->timetable); i++) {
        pipeline_job job = s->jobs.order[i];
        const list *own = &steps[2 * job.stretch + job.backward];
        for (int j = 0; j < own->count; j++)
            if (!pull(o, unit_at(own, j), job.micro)) return false;
    }
    return steps;
}

/* Arguments and variables come first, since they cost nothing, and a tied weight must be sent. */
bool order_turns(const strategy *s, list *out) {
    const unit_graph *g = &s->graph;
    size_t count = (size_t)g->units.count * (size_t)micro_count(g);
    orderer o = {g, ARENA_NEW(g->arena, turn, count), ARENA_NEW(g->arena, progress, count),
                 ARENA_NEW(g->arena, unit *, g->units.count), .out = out};
    if (!o.turns || !o.marks || !o.effect_before) return false;
    unit *effect = NULL;
    for (int i = 0; i < g->steps.count; i++) {
        unit *u = unit_at(&g->steps, i);
        o.effect_before[u->id] = u->node && ir_has_token(u->node) ? effect : NULL;
        if (u->node && ir_has_token(u->node)) effect = u;
        if ((u->kind == UNIT_ARGUMENT || u->kind == UNIT_VARIABLE) && !pull(&o, u, 0)) return false;
    }
    if (!pull_jobs(&o, s)) return false;
    for (int i = 0; i < g->steps.count; i++) {
        unit *u = unit_at(&g->steps, i);
        int parts = runs_in_parts(u) && u->kind != UNIT_ARGUMENT ? micro_count(g) : 1;
        for (int micro = 0; micro < parts; micro++)
            if (!pull(&o, u, micro)) return false;
    }
    return true;
}
