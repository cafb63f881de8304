/* Bringing values to their readers: across layouts, micro-batches and stages. */
#include "parallel/emit.h"

static bool is_in_parts(const sharding *s) { return s->along[MICRO_AXIS] >= 0; }
static bool runs_here(const emitter *e, const unit *step) { return runs_on(e->g, step, e->stage); }

static const op_def *combiner(int partial) {
    return partial == PARTIAL_SUM ? &op_add : partial == PARTIAL_MAX ? &op_maximum : &op_minimum;
}

static holding *holding_of(emitter *e, const port *output) {
    holding *h = &e->holdings[output->id];
    if (h->parts) return h;
    int count = is_in_parts(&output->sharding) ? micro_count(e->g) : 1;
    h->tags = ARENA_NEW(e->g->arena, int64_t, count);
    h->parts = h->tags ? ARENA_NEW(e->g->arena, ir_value *, count) : NULL;
    return h->parts ? h : NULL;
}

/* The barrier keeps the additions from being fused into one, for which every part would be held. */
bool give(emitter *e, const port *output, int micro, ir_value *value) {
    holding *h = holding_of(e, output);
    if (!h || !value) return false;
    if (!is_in_parts(&output->sharding) && h->parts[0]) {
        value = ir_emit2(e->scope.at, combiner(output->unit->partial), value, h->parts[0]);
        ir_node *barrier = value ? ir_add_node(e->scope.at, &op_barrier, NULL, 1, 1) : NULL;
        if (!barrier) return false;
        barrier->inputs[0] = value;
        barrier->outputs[0]->type = value->type;
        value = barrier->outputs[0];
    }
    h->parts[is_in_parts(&output->sharding) ? micro : 0] = value;
    return true;
}

static message_attrs message_for(const emitter *e, int64_t stage, int64_t tag) {
    return (message_attrs){e->g->mesh, e->g->stage_axis, stage, tag};
}

/* A relay, and a message from another stage, wait until they are needed. */
static ir_value *given(emitter *e, const port *output, int micro) {
    holding *h = holding_of(e, output);
    if (!is_in_parts(&output->sharding)) micro = 0;
    if (!h || h->parts[micro]) return h ? h->parts[micro] : NULL;
    if (runs_here(e, output->step))
        return h->parts[micro] = fetch(e, port_at(&output->unit->inputs, 0), micro);
    ir_type type = part_type(e, output, micro);
    message_attrs from = message_for(e, output->step->stretch % stage_count(e->g), h->tags[micro]);
    return h->parts[micro] = emit_receive(e->scope.at, &e->scope.token, &type, &from);
}

/* ---- Routes ---- */

typedef struct journey {
    emitter *e;
    const port *input;
    route route;
} journey;

static ir_value *value_after(const journey *j, int legs, int micro);

static ir_value *join_micro_batches(const journey *j, int legs) {
    concat_attrs attrs = {j->route.legs[legs].from.along[MICRO_AXIS]};
    ir_value *all = value_after(j, legs, 0);
    for (int i = 1; all && i < micro_count(j->e->g); i++) {
        ir_value *parts[] = {all, value_after(j, legs, i)};
        all = ir_emit(j->e->scope.at, &op_concat, parts, &attrs);
    }
    return all;
}

/* MPI's maximum would lose NaNs, so the ranks' candidates are gathered, and compared here. */
static ir_value *extremum_of_ranks(emitter *e, const leg *l, ir_value *x) {
    int64_t ranks = e->seat.sizes[l->axis];
    version all = {.value = emit_reshape(e->scope.at, x, (shape){2, {1, type_count(&x->type)}})};
    exchange_attrs gather = {e->g->mesh, l->axis, 0, ranks, ranks, .split = -1};
    if (!all.value || !take_off(e, &all, gather, 0) || !land(e, &all)) return NULL;
    const op_def *op = l->from.along[l->axis] == PARTIAL_MAX ? &op_max : &op_min;
    return emit_reshape(e->scope.at, ir_emit(e->scope.at, op, &all.value, &(reduce_attrs){1}),
                        x->type.shape);
}

static bool travel(const journey *j, int index, version *v) {
    emitter *e = j->e;
    const leg *l = &j->route.legs[index];
    const ir_type *whole = &j->input->value->type;
    if (l->kind == LEG_GATHER && l->axis == MICRO_AXIS)
        return (v->value = join_micro_batches(j, index));
    ir_value *x = v->value = value_after(j, index, v->micro);
    if (!x) return false;
    seat at = seat_for(e, v->micro);
    if (l->kind == LEG_SLICE) {
        slice_attrs attrs = slice_for(l, &whole->shape, &at);
        return (v->value = ir_emit(e->scope.at, &op_slice, &x, &attrs));
    }
    if (l->kind == LEG_UNSUM)
        return !at.place[l->axis] || (v->value = emit_zeros(e->scope.at, &x->type));
    if (l->from.along[l->axis] < PARTIAL_SUM) return (v->value = extremum_of_ranks(e, l, x));
    return take_off(e, v, exchange_for(l, &whole->shape, e->g->mesh, &at), type_bytes(whole));
}

/* The backward pass gathers a value afresh, so that a whole weight is not held in between. With
 * micro-batches the two passes alternate, and one copy is the least. */
static bool is_only_for_forward(const journey *j, int legs) {
    bool gathers = false;
    for (int i = 0; i < legs; i++) gathers |= j->route.legs[i].kind == LEG_GATHER;
    return gathers && j->input->step->forward && micro_count(j->e->g) == 1;
}

static version *version_after(const journey *j, int legs, int micro) {
    const sharding *s = &j->route.legs[legs - 1].to;
    version wanted = {*s, is_in_parts(s) ? micro : 0, .forward = is_only_for_forward(j, legs)};
    holding *h = &j->e->holdings[j->input->source->id];
    for (version *v = h->versions; v; v = v->next)
        if (v->micro == wanted.micro && v->forward == wanted.forward &&
            sharding_equal(&v->sharding, s))
            return v;
    version *v = arena_copy(j->e->g->arena, &wanted, 1, sizeof wanted);
    if (!v || !travel(j, legs - 1, v)) return NULL;
    v->next = h->versions;
    return h->versions = v;
}

static ir_value *value_after(const journey *j, int legs, int micro) {
    if (!legs) return given(j->e, j->input->source, micro);
    const version *v = version_after(j, legs, micro);
    return v && land(j->e, v) ? v->value : NULL;
}

static void set_out(journey *j, emitter *e, const port *input) {
    j->e = e;
    j->input = input;
    find_route(&input->source->sharding, &input->sharding, &j->route);
}

ir_value *fetch(emitter *e, const port *input, int micro) {
    journey j;
    set_out(&j, e, input);
    return value_after(&j, j.route.count, micro);
}

/* ---- After a turn ---- */

/* A sum makes nothing larger by starting early, and neither does a variable's new value. */
static bool start_early(emitter *e, const port *input, int micro) {
    journey j;
    set_out(&j, e, input);
    for (int i = 0; i < j.route.count && j.route.legs[i].axis != MICRO_AXIS; i++) {
        const leg *l = &j.route.legs[i];
        if (!communicates(l)) continue;
        bool pays = l->from.along[l->axis] == PARTIAL_SUM || input->unit->kind == UNIT_VARIABLE;
        return !pays || version_after(&j, i + 1, micro);
    }
    return true;
}

static bool is_read_on(const unit_graph *g, const port *output, int stage) {
    for (int i = 0; i < output->readers.count; i++)
        if (runs_on(g, port_at(&output->readers, i)->step, stage)) return true;
    return false;
}

static bool send_to_stages(emitter *e, const port *output, int micro) {
    holding *h = &e->holdings[output->id];
    for (int stage = 0; stage < stage_count(e->g); stage++) {
        if (runs_on(e->g, output->step, stage) || !is_read_on(e->g, output, stage)) continue;
        if (!h->tags[micro]) h->tags[micro] = ++e->last_message;
        if (!runs_here(e, output->step)) continue;
        ir_value *value = given(e, output, micro);
        message_attrs to = message_for(e, stage, h->tags[micro]);
        if (!emit_send(e->scope.at, &e->scope.token, value, &to)) return false;
    }
    return true;
}

static bool hand_on_output(emitter *e, const port *output, int micro) {
    holding *h = holding_of(e, output);
    if (!h) return false;
    if (layout_along(output, MICRO_AXIS) < REPLICATED && ++h->combined < micro_count(e->g))
        return true;
    if (!is_in_parts(&output->sharding)) micro = 0;
    if (output->step->in_main && !send_to_stages(e, output, micro)) return false;
    for (int i = 0; runs_here(e, output->step) && i < output->readers.count; i++) {
        const port *reader = port_at(&output->readers, i);
        if (runs_here(e, reader->step) && !start_early(e, reader, micro)) return false;
    }
    return true;
}

bool hand_on(emitter *e, const unit *step, int micro) {
    for (int i = 0; i < step->outputs.count; i++)
        if (!hand_on_output(e, port_at(&step->outputs, i), micro)) return false;
    return true;
}
