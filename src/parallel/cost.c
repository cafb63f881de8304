#include "parallel/cost.h"

#include "base/util.h"
#include "cache/cache.h"
#include "ops/adam.h"
#include "ops/attention.h"
#include "parallel/route.h"

#include <math.h>

/* An alias keeps its input's memory. A relay may hold a converted copy in place of its source. */
static void mark_kept(bool *kept, bool *met, const port *p) {
    const port *holder = NULL;
    for (const unit *u; (u = p->unit)->kind == UNIT_RELAY ||
                        (u->kind == UNIT_OPERATOR && u->node->op->flags & OP_ALIAS);
         p = port_at(&u->inputs, 0)->source)
        if (u->kind == UNIT_RELAY) holder = p;
    if (met[p->id] || !p->unit->from_arguments || p->unit->kind == UNIT_ARGUMENT) return;
    met[p->id] = kept[(holder ? holder : p)->id] = true;
}

static void mark_urgent(const unit_graph *g, bool *urgent) {
    for (int i = g->units.count - 1; i >= 0; i--) {
        const unit *u = unit_at(&g->units, i);
        if (u->kind == UNIT_VARIABLE) continue;
        urgent[i] |=
            u->forward || !u->in_main || (u->kind == UNIT_OPERATOR && multiply_adds(u->node) > 0);
        for (int j = 0; urgent[i] && j < u->inputs.count; j++) {
            const unit *source = port_at(&u->inputs, j)->source->unit;
            urgent[source->id] = source->kind != UNIT_VARIABLE;
        }
    }
}

bool cost_model_init(cost_model *c, const unit_graph *g, const ct_parallel_options *o) {
    *c = (cost_model){g, o->cluster, o->bucket_bytes,
                      .kept = ARENA_NEW(g->arena, bool, g->port_count),
                      .urgent = ARENA_NEW(g->arena, bool, g->units.count)};
    if (!c->urgent) return false;
    mark_urgent(g, c->urgent);
    bool *met = ARENA_NEW(g->arena, bool, g->port_count);
    for (int i = 0; c->kept && met && i < g->steps.count; i++) {
        const unit *u = unit_at(&g->steps, i);
        bool is_backward = !u->forward && (u->kind == UNIT_OPERATOR || u->kind == UNIT_CONTROL);
        for (int j = 0; is_backward && j < u->inputs.count; j++) {
            const port *source = port_at(&u->inputs, j)->source;
            if (source->step->forward) mark_kept(c->kept, met, source);
        }
    }
    return c->kept && met;
}

static sharding sharding_of(const cost_model *c, const port *p) {
    return c->settled ? p->sharding : rough_sharding(c->g, p);
}

static double bytes_in(const cost_model *c, const ir_value *value, const sharding *s) {
    ir_type part = held_type(&value->type, s, &c->g->origin);
    return part.kind == TYPE_BOX ? 0 : (double)type_bytes(&part);
}

static double port_bytes(const cost_model *c, const port *p) {
    sharding s = sharding_of(c, p);
    if (p->cached)
        return bytes_in(c, p->value, &s) * (double)slot_count(cache_of(p->cached)) /
               (double)p->cached->type.shape.dims[0];
    return bytes_in(c, p->value, &s);
}

static double times_run(const cost_model *c, const port *p, bool in_parts) {
    return p->repeats * (in_parts ? micro_count(c->g) : 1);
}

/* ---- Work ---- */

static double whole_flops(const ir_node *node) {
    attention_problem p;
    if (!attention_problem_of(node, &p)) return 2 * multiply_adds(node);
    double scores = (double)p.head_count * (double)p.queries * (double)p.keys;
    return scores * (double)(p.depth + p.value_depth) * (p.backward ? 5 : 2);
}

static double share_of_work(const cost_model *c, const unit *u) {
    double share = 1;
    for (int factor = 0; factor < MAX_FACTORS; factor++) {
        int64_t blocks = u->blocks[factor];
        for (int i = 0; blocks && i < SEAT_AXES; i++)
            if (u->choice[i] == factor) blocks = ceil_div(blocks, c->g->origin.sizes[i]);
        if (blocks) share *= (double)blocks / (double)u->blocks[factor];
    }
    return share;
}

/* Most elementwise work will be fused with what makes its inputs, so only its result counts. */
double work_seconds(const cost_model *c, const unit *u) {
    if (u->kind != UNIT_OPERATOR || !u->outputs.count) return 0;
    const op_def *op = u->node->op;
    if (op->flags & OP_ALIAS || op == &op_constant) return 0;
    double bytes = 0;
    for (int i = op->flags & OP_ELEMENTWISE ? u->inputs.count : 0; i < port_total(u); i++)
        if (any_port(u, i)->is_input || any_port(u, i)->readers.count)
            bytes += port_bytes(c, any_port(u, i));
    double seconds = whole_flops(u->node) * share_of_work(c, u) / c->cluster->flops +
                     bytes / c->cluster->memory_bandwidth;
    return seconds * times_run(c, port_at(&u->outputs, 0), runs_in_parts(u));
}

/* ---- Communication ---- */

static double leg_seconds(const cost_model *c, const leg *l, const port *input) {
    const ir_value *value = input->value;
    double before = bytes_in(c, value, &l->from), after = bytes_in(c, value, &l->to);
    if (!communicates(l)) return after / c->cluster->memory_bandwidth;
    double ranks = (double)c->g->origin.sizes[l->axis];
    double messages = l->kind == LEG_SWAP ? ranks - 1 : ceil(log2(ranks));
    size_t whole = type_bytes(&value->type);
    if (l->kind == LEG_REDUCE && !c->urgent[input->unit->id] &&
        shares_bucket(whole, c->bucket_bytes))
        messages *= (double)whole / (double)c->bucket_bytes;
    double seconds = messages * c->cluster->latency[l->axis] +
                     (ranks - 1) / ranks * fmax(before, after) / c->cluster->bandwidth[l->axis];
    return l->kind == LEG_REDUCE ? 2 * seconds : seconds;
}

static double legs_seconds(const cost_model *c, const port *input, bool only_messages) {
    sharding from = sharding_of(c, input->source), to = sharding_of(c, input);
    route r;
    find_route(&from, &to, &r);
    double seconds = 0;
    for (const leg *l = r.legs; l < r.legs + r.count; l++)
        if (communicates(l) || !only_messages)
            seconds += leg_seconds(c, l, input) * times_run(c, input, l->to.along[MICRO_AXIS] >= 0);
    return seconds;
}

double route_seconds(const cost_model *c, const port *input) {
    return legs_seconds(c, input, false);
}

/* To the first other stage that reads it. */
static double sending_seconds(const cost_model *c, const port *output) {
    const unit_graph *g = c->g;
    for (int i = 0; output->step->stretch != EVERY_STAGE && i < output->readers.count; i++) {
        if (runs_on(g, port_at(&output->readers, i)->step, output->step->stretch % stage_count(g)))
            continue;
        double seconds = c->cluster->latency[g->stage_axis] +
                         port_bytes(c, output) / c->cluster->bandwidth[g->stage_axis];
        return seconds * times_run(c, output, layout_along(output, MICRO_AXIS) >= 0);
    }
    return 0;
}

/* ---- Memory ---- */

static double bytes_with(const cost_model *c, const unit *u, double micro_batches) {
    double bytes = 0;
    for (int i = 0; i < u->outputs.count; i++) {
        const port *p = port_at(&u->outputs, i);
        int form = layout_along(p, MICRO_AXIS);
        if (u->kind == UNIT_VARIABLE || c->kept[p->id] || form < REPLICATED)
            bytes += port_bytes(c, p) * (form >= 0 ? micro_batches : 1);
    }
    return bytes;
}

double held_bytes(const cost_model *c, const unit *u) {
    return u->kind == UNIT_CONTROL ? 0 : bytes_with(c, u, micro_count(c->g));
}

/* ---- The whole call ---- */

typedef struct load {
    double seconds, communication;
} load;

static void add_inputs(const cost_model *c, const list *inputs, load *l) {
    for (int i = 0; i < inputs->count; i++) {
        l->seconds += route_seconds(c, port_at(inputs, i));
        l->communication += legs_seconds(c, port_at(inputs, i), true);
    }
}

static void add_step(const cost_model *c, const unit *u, load *l) {
    l->seconds += work_seconds(c, u);
    add_inputs(c, &u->inputs, l);
    for (int i = 0; u->kind == UNIT_CONTROL && i < u->node->regions.count; i++) {
        const struct region_units *r = &u->regions[i];
        for (int j = 0; j < r->steps.count; j++) add_step(c, unit_at(&r->steps, j), l);
        add_inputs(c, &r->results, l);
    }
    for (int i = 0; u->in_main && i < u->outputs.count; i++) {
        double seconds = sending_seconds(c, port_at(&u->outputs, i));
        *l = (load){l->seconds + seconds, l->communication + seconds};
    }
}

typedef struct stage_totals {
    double rest; /* The seconds outside its jobs. */
    double communication, bytes, variable_bytes;
} stage_totals;

static void add_times(const cost_model *c, double *forward, double *backward,
                      stage_totals *totals) {
    const unit_graph *g = c->g;
    for (int i = 0; i < g->steps.count; i++) {
        const unit *u = unit_at(&g->steps, i);
        load l = {0};
        add_step(c, u, &l);
        /* With one micro-batch, nothing is in parts, but the stages still take turns. */
        bool in_job = u->stretch >= 0 && (runs_in_parts(u) || micro_count(g) == 1);
        if (in_job) (u->forward ? forward : backward)[u->stretch] += l.seconds / micro_count(g);
        for (int stage = 0; stage < stage_count(g); stage++) {
            if (!runs_on(g, u, stage)) continue;
            totals[stage].rest += in_job ? 0 : l.seconds;
            totals[stage].communication += l.communication;
        }
    }
}

static void add_memory(const cost_model *c, int stage, double micro_batches, stage_totals *totals) {
    for (int i = 0; i < c->g->steps.count; i++) {
        const unit *u = unit_at(&c->g->steps, i);
        double bytes = runs_on(c->g, u, stage) ? bytes_with(c, u, micro_batches) : 0;
        totals->bytes += bytes;
        if (u->kind == UNIT_VARIABLE) totals->variable_bytes += bytes;
    }
}

bool predict(const cost_model *c, const timetable *t, ct_prediction *out, rehearsal *jobs) {
    arena *a = c->g->arena;
    double *forward = ARENA_NEW(a, double, c->g->stretches);
    double *backward = ARENA_NEW(a, double, c->g->stretches);
    stage_totals *totals = ARENA_NEW(a, stage_totals, t->stages), most = {0};
    if (!forward || !backward || !totals) return false;
    add_times(c, forward, backward, totals);
    if (!timetable_rehearse(a, t, forward, backward, jobs)) return false;
    for (int i = 0; i < t->stages; i++) {
        stage_totals *s = &totals[i];
        add_memory(c, i, (double)jobs->most_held[i] / t->chunks, s);
        most = (stage_totals){fmax(most.rest, s->rest), fmax(most.communication, s->communication),
                              fmax(most.bytes, s->bytes),
                              fmax(most.variable_bytes, s->variable_bytes)};
    }
    *out = (ct_prediction){sizeof *out,
                           jobs->seconds + most.rest,
                           most.communication,
                           (int64_t)fmin(most.bytes, 0x1p62),
                           (int64_t)fmin(most.variable_bytes, 0x1p62),
                           jobs->bubble};
    return true;
}
