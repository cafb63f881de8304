#include "parallel/strategy.h"

#include "ops/marks.h"
#include "parallel/propagate.h"

#include <string.h>

static int axis_of_ranks(const ct_mesh *mesh, const char *name) {
    int axis = mesh_find_axis(mesh, name);
    return axis >= 0 && mesh->sizes[axis] > 1 ? axis : -1;
}

/* The data axis comes last, since state is sharded along the axes that the others leave. */
static bool propagate_all(unit_graph *g, ct_sharded sharded) {
    for (int i = 0; i < SEAT_AXES; i++)
        if (splits_along(g, i) && i != g->data_axis && !propagate_choices(g, i, sharded))
            return false;
    return g->data_axis < 0 || propagate_choices(g, g->data_axis, sharded);
}

static bool choose(strategy *s) {
    unit_graph *g = &s->graph;
    const ct_parallel_options *o = s->options;
    if (o->strategy)
        return pin_marks(g, NULL, 0) && strategy_apply(g, o->strategy) &&
               propagate_all(g, CT_SHARD_NOTHING);
    return pin_marks(g, o->placements, o->placement_count) &&
           propagate_all(g, (ct_sharded)o->sharded) && (!o->search || search_choices(s));
}

bool strategy_find(strategy *s, arena *a, const ct_mesh *mesh, const ct_parallel_options *o,
                   ir_module *m, const captures *variables) {
    *s = (strategy){.options = o};
    unit_graph *g = &s->graph;
    *g = (unit_graph){a,
                      m,
                      mesh,
                      seat_of(mesh, o->micro_batches),
                      axis_of_ranks(mesh, DATA_AXIS),
                      axis_of_ranks(mesh, STAGE_AXIS),
                      .shares = o->shares};
    memset(g->origin.place, 0, sizeof g->origin.place);
    s->timetable = (timetable){stage_count(g), g->stage_axis < 0 ? 1 : (int)o->chunks,
                               .micro_batches = micro_count(g)};
    g->stretches = s->timetable.stages * s->timetable.chunks;

    if (!timetable_fill(a, &s->timetable, (ct_pipeline_schedule)o->schedule) ||
        !build_units(g, variables) || !pin_tables(g) || !cost_model_init(&s->costs, g, o) ||
        !assign_stretches(g, &s->costs) || !choose(s) || !settle_shardings(g))
        return false;
    s->costs.settled = true;
    return predict(&s->costs, &s->timetable, &s->prediction, &s->jobs);
}

/* Addresses differ from rank to rank, so they do not count. */
static uint64_t hash_field(uint64_t hash, const void *attrs, const attr_field *field) {
    if (field->kind == ATTR_OBJECT || field->kind == ATTR_FUNCTION) return hash;
    if (field->kind != ATTR_LITERAL) return attrs_hash(hash, &(attr_schema){0, {*field}}, attrs);
    const literal *l = attr_at(attrs, field);
    return hash_bytes(hash, l->data, type_bytes(&l->type));
}

static bool hash_node(ir_node *node, void *user) {
    uint64_t *hash = user;
    const attr_schema *schema = node->op->attrs;
    *hash = hash_bytes(*hash, node->op->name, strlen(node->op->name));
    for (int i = 0; schema && schema->fields[i].name; i++)
        *hash = hash_field(*hash, node->attrs, &schema->fields[i]);
    return true;
}

static uint64_t hash_unit(uint64_t hash, const unit *u) {
    hash = hash_word(hash_bytes(hash, u->choice, sizeof u->choice), (uint64_t)u->stretch);
    for (int i = 0; i < port_total(u); i++) {
        const port *p = any_port(u, i);
        hash = type_hash(hash_word(hash, p->source ? (uint64_t)p->source->id : 0), &p->value->type);
    }
    return u->variable ? hash_bytes(hash, u->variable->name, strlen(u->variable->name)) : hash;
}

uint64_t strategy_fingerprint(const strategy *s) {
    const ct_parallel_options *o = s->options;
    const int64_t settings[] = {o->shares, o->bucket_bytes, o->micro_batches};
    uint64_t hash = hash_bytes(0, settings, sizeof settings);
    ir_walk_module(s->graph.module, hash_node, &hash);
    for (int i = 0; i < s->graph.units.count; i++)
        hash = hash_unit(hash, unit_at(&s->graph.units, i));
    for (int i = 0; i < s->timetable.stages * jobs_per_stage(&s->timetable); i++) {
        pipeline_job job = s->jobs.order[i];
        hash = hash_word(hash_word(hash, (uint64_t)job.stretch),
                         2 * (uint64_t)job.micro + job.backward);
    }
    return hash;
}
