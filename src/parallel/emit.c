#include "parallel/emit.h"

#include "ops/marks.h"

/* ---- Operators ---- */

static bool has_no_share(const emitter *e, const unit *u, int micro) {
    for (int i = 0; i < port_total(u); i++) {
        const port *p = any_port(u, i);
        ir_type part = part_type(e, p, micro);
        for (int axis = 0; axis < part.shape.rank; axis++)
            if (!part.shape.dims[axis] && p->value->type.shape.dims[axis]) return true;
    }
    return false;
}

/* Its results are empty, or partial ones that change nothing. So no kernel meets such a share. */
static bool give_nothing(emitter *e, const unit *u, int micro, ir_value *const *in) {
    double identity = u->partial == PARTIAL_SUM ? 0 : u->node->op->identity;
    for (int i = 0; i < u->outputs.count; i++) {
        const port *p = port_at(&u->outputs, i);
        ir_type type = part_type(e, p, micro);
        ir_value *value = emit_scalar(e->scope.at, type.dtype, identity);
        value = ir_emit(e->scope.at, &op_broadcast, &value, &(shape_attrs){type.shape});
        if (!give(e, p, micro, u->rule.adds_to_first ? in[0] : value)) return false;
    }
    return true;
}

static ir_node *adapted(const emitter *e, const unit *u, int micro, ir_node *part) {
    if (!u->rule.adapt) return part;
    const port *first = port_at(&u->outputs, 0);
    seat at = seat_for(e, micro);
    shape start = first->value->type.shape;
    for (int i = 0; i < start.rank; i++)
        start.dims[i] = held_range(&first->value->type.shape, &first->sharding, i, &at).start;
    return u->rule.adapt(part, u->node, &start);
}

static ir_value **fetch_all(emitter *e, const list *inputs, int micro) {
    ir_value **values = ARENA_NEW(e->g->arena, ir_value *, inputs->count);
    for (int i = 0; values && i < inputs->count; i++) {
        values[i] = fetch(e, port_at(inputs, i), micro);
        if (!values[i]) return NULL;
    }
    return values;
}

static bool emit_operator(emitter *e, const unit *u, int micro) {
    const ir_node *whole = u->node;
    ir_value **in = fetch_all(e, &u->inputs, micro);
    if (!in) return false;
    if (is_mark(whole)) return give(e, port_at(&u->outputs, 0), micro, in[0]);
    if (has_no_share(e, u, micro)) return give_nothing(e, u, micro, in);

    int token = ir_has_token(whole);
    ir_node *part =
        ir_add_node(e->scope.at, whole->op, whole->attrs, whole->input_count, whole->output_count);
    if (!part) return false;
    part->origin = whole->origin;
    if (token) {
        part->inputs[0] = e->scope.token;
        (e->scope.token = part->outputs[0])->type = token_type();
    }
    for (int i = 0; i < u->inputs.count; i++) part->inputs[token + i] = in[i];
    for (int i = 0; i < u->outputs.count; i++)
        part->outputs[token + i]->type = part_type(e, port_at(&u->outputs, i), micro);
    part = adapted(e, u, micro, part);
    for (int i = 0; part && i < u->outputs.count; i++)
        if (!give(e, port_at(&u->outputs, i), micro, part->outputs[token + i])) return false;
    return part;
}

/* ---- Branches and loops ---- */

static bool emit_step(emitter *e, const unit *u, int micro);

static bool emit_body(emitter *e, const unit *u, int index, ir_value *const *in) {
    const ir_region *whole = ir_region_of(u->node, index);
    const struct region_units *units = &u->regions[index];
    ir_region *r = e->scope.at.region;
    for (int i = 0; i < u->inputs.count; i++) {
        const port *p = e->g->giver[ir_param(whole, ir_has_token(u->node) + i)->id];
        ir_type type = part_type(e, p, 0);
        if (!give(e, p, 0, i < passed_inputs(u->node) ? ir_add_param(r, &type) : in[i]))
            return false;
    }
    for (int i = 0; i < units->steps.count; i++)
        if (!emit_step(e, unit_at(&units->steps, i), 0)) return false;
    ir_value **out = fetch_all(e, &units->results, 0);
    bool ok = out && ir_add_result(r, e->scope.token);
    for (int i = 0; ok && i < units->results.count; i++) ok = ir_add_result(r, out[i]);
    return ok;
}

static bool emit_region(emitter *e, const unit *u, int index, ir_node *part, ir_value *const *in) {
    ir_region *r = ir_region_new(e->g->module);
    if (!ir_add_region(part, r)) return false;
    scope outer = e->scope;
    e->scope = (scope){ir_end(r), .token = ir_add_param(r, &outer.token->type)};
    bool ok = e->scope.token && emit_body(e, u, index, in);
    e->scope = outer;
    return ok;
}

/* It takes a token, for the messages inside, and loses it again if there are none. Its captures
 * cease to be inputs, as later passes expect. */
static bool emit_control(emitter *e, const unit *u) {
    const ir_node *whole = u->node;
    ir_value **in = fetch_all(e, &u->inputs, 0);
    ir_node *part = in ? ir_add_node(e->scope.at, whole->op, whole->attrs, 1 + passed_inputs(whole),
                                     1 + u->outputs.count)
                       : NULL;
    if (!part) return false;
    part->origin = whole->origin;
    if (is_loop(whole)) loop_of(part)->carries += !ir_has_token(whole);
    part->inputs[0] = e->scope.token;
    for (int i = 1; i < part->input_count; i++) part->inputs[i] = in[i - 1];
    for (int i = 0; i < whole->regions.count; i++)
        if (!emit_region(e, u, i, part, in)) return false;
    (e->scope.token = part->outputs[0])->type = token_type();
    for (int i = 0; i < u->outputs.count; i++) {
        part->outputs[1 + i]->type = part_type(e, port_at(&u->outputs, i), 0);
        if (!give(e, port_at(&u->outputs, i), 0, part->outputs[1 + i])) return false;
    }
    return true;
}

/* ---- Main ---- */

static bool emit_step(emitter *e, const unit *u, int micro) {
    bool ok = true;
    if (runs_on(e->g, u, e->stage) && u->kind == UNIT_OPERATOR) ok = emit_operator(e, u, micro);
    if (runs_on(e->g, u, e->stage) && u->kind == UNIT_CONTROL) ok = emit_control(e, u);
    return ok && hand_on(e, u, micro);
}

static bool emit_argument(emitter *e, const unit *u) {
    const port *p = port_at(&u->outputs, 0);
    ir_type type = part_type(e, p, 0);
    return give(e, p, 0, ir_add_param(e->scope.at.region, &type));
}

static bool emit_read(emitter *e, const unit *u) {
    residence home = residence_of(e->g, u);
    ir_type type = resident_type(&u->variable->type, &home);
    type.kind = TYPE_VARIABLE;
    ir_value *in[] = {e->scope.token, ir_add_param(e->scope.at.region, &type)};
    if (!in[1] || !resides_here(&home)) return in[1];
    ir_node *read = ir_emit_node(e->scope.at, &op_read, in, NULL);
    if (read) e->scope.token = read->outputs[0];
    return read && give(e, port_at(&u->outputs, 0), 0, read->outputs[1]);
}

static bool emit_assignment(emitter *e, const unit *u, ir_value *place) {
    if (!u->inputs.count || !runs_on(e->g, u, e->stage)) return true;
    ir_value *value = fetch(e, port_at(&u->inputs, 0), 0);
    e->scope.token =
        ir_emit(e->scope.at, &op_assign, (ir_value *[]){e->scope.token, place, value}, NULL);
    return e->scope.token;
}

static bool emit_ending(emitter *e) {
    const unit_graph *g = e->g;
    ir_region *r = e->scope.at.region;
    if (!ir_add_result(r, e->scope.token)) return false;
    for (int i = 0; i < g->results.count; i++)
        if (!ir_add_result(r, fetch(e, port_at(&unit_at(&g->results, i)->inputs, 0), 0)))
            return false;
    for (int i = 0; i < g->variables.count; i++)
        if (!emit_assignment(e, unit_at(&g->variables, i), ir_param(r, 1 + g->arguments.count + i)))
            return false;
    r->results.items[0] = e->scope.token;
    return true;
}

static bool emit_main(emitter *e, const list *turns) {
    const unit_graph *g = e->g;
    for (int i = 0; i < g->arguments.count; i++)
        if (!emit_argument(e, unit_at(&g->arguments, i))) return false;
    for (int i = 0; i < g->variables.count; i++)
        if (!emit_read(e, unit_at(&g->variables, i))) return false;
    for (int i = 0; i < turns->count; i++) {
        const turn *t = turns->items[i];
        if (!emit_step(e, t->step, t->micro)) return false;
    }
    return emit_ending(e);
}

bool emit_rank(const strategy *s) {
    const unit_graph *g = &s->graph;
    ir_region *main = ir_region_new(g->module);
    emitter e = {g, s->options->bucket_bytes, seat_of(g->mesh, micro_count(g)),
                 g->stage_axis < 0 ? 0 : g->mesh->place[g->stage_axis],
                 .holdings = ARENA_NEW(g->arena, holding, g->port_count)};
    list turns = {0};
    if (!main || !e.holdings || !order_turns(s, &turns)) return false;
    e.scope = (scope){ir_end(main), .token = ir_add_param(main, &(ir_type){.kind = TYPE_TOKEN})};
    if (!e.scope.token || !emit_main(&e, &turns)) return false;
    g->module->main = main;
    return true;
}
