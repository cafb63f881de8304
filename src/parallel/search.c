/* The search takes one axis of the mesh at a time, with the choices along the others fixed. Along
 * one, a unit has a handful of options, so the solver can be exact where the graph allows. */
#include "parallel/solver.h"
#include "parallel/strategy.h"

#include <inttypes.h>
#include <math.h>

enum { ROUNDS = 2 };

typedef struct options {
    int count, choices[MOST_OPTIONS];
} options;

/* Blocks that cannot go round would also be forced on all the neighbours that share the split. */
static bool goes_round(const unit *u, int factor, int64_t ranks) {
    for (int i = 0; u->blocks[factor] < ranks && i < port_total(u); i++) {
        const port *p = any_port(u, i);
        for (int axis = 0; axis < p->value->type.shape.rank; axis++)
            if (p->factors.of_axis[axis] == factor &&
                p->value->type.shape.dims[axis] != u->blocks[factor])
                return false;
    }
    return true;
}

/* The present choice comes first. */
static options options_of(const unit_graph *g, const unit *u, int axis) {
    int present = u->choice[axis];
    options o = {1, {present}};
    if (u->pinned[axis] || u->kind == UNIT_ARGUMENT) return o;
    for (int choice = PARTIAL_SUM; choice < MAX_FACTORS; choice++) {
        bool allowed = choice == PARTIAL_SUM
                           ? u->rule.linear
                           : choice == REPLICATED || (has_factor(u, choice) &&
                                                      goes_round(u, choice, g->origin.sizes[axis]));
        if (allowed && choice != present) o.choices[o.count++] = choice;
    }
    return o;
}

typedef struct posing {
    const strategy *s;
    arena *arena;
    int axis;
    options *options; /* By unit id, as are the vertices. */
    vertex *vertices;
    edge *edges;
    int edge_count;
} posing;

static void add_vertex(const posing *p, unit *u) {
    const options *o = &p->options[u->id];
    vertex *v = &p->vertices[u->id];
    v->options = o->count;
    for (int i = o->count - 1; i >= 0; i--) {
        u->choice[p->axis] = o->choices[i];
        v->cost[i] = work_seconds(&p->s->costs, u);
        v->memory[i] = held_bytes(&p->s->costs, u);
    }
}

static bool add_edge(posing *p, const port *input) {
    unit *from = input->source->unit, *to = input->unit;
    const options *rows = &p->options[from->id], *columns = &p->options[to->id];
    if (from == to) return true;
    double *cost = ARENA_NEW(p->arena, double, rows->count * columns->count);
    for (int i = rows->count - 1; cost && i >= 0; i--)
        for (int j = columns->count - 1; j >= 0; j--) {
            from->choice[p->axis] = rows->choices[i];
            to->choice[p->axis] = columns->choices[j];
            cost[i * columns->count + j] = route_seconds(&p->s->costs, input);
        }
    p->edges[p->edge_count++] = (edge){from->id, to->id, cost};
    return cost;
}

static bool pose(posing *p) {
    const unit_graph *g = &p->s->graph;
    p->options = ARENA_NEW(p->arena, options, g->units.count);
    p->vertices = ARENA_NEW(p->arena, vertex, g->units.count);
    p->edges = ARENA_NEW(p->arena, edge, g->port_count);
    if (!p->options || !p->vertices || !p->edges) return false;
    for (int i = 0; i < g->units.count; i++)
        p->options[i] = options_of(g, unit_at(&g->units, i), p->axis);
    for (int i = 0; i < g->units.count; i++) {
        unit *u = unit_at(&g->units, i);
        add_vertex(p, u);
        for (int j = 0; u->kind != UNIT_CONTROL && j < u->inputs.count; j++)
            if (!add_edge(p, port_at(&u->inputs, j))) return false;
    }
    return true;
}

/* The solver adds up all the stages and micro-batches, of which a rank holds only some. */
static double limit_for_solver(strategy *s, const posing *p) {
    if (!s->options->memory_limit) return INFINITY;
    double sum = 0, limit = (double)s->options->memory_limit;
    for (int i = 0; i < s->graph.units.count; i++) sum += p->vertices[i].memory[0];
    return s->prediction.bytes ? limit * (sum / (double)s->prediction.bytes) : limit;
}

static bool search_axis(strategy *s, int axis, bool *changed) {
    const unit_graph *g = &s->graph;
    arena scratch = {.env = g->arena->env};
    posing p = {s, &scratch, .axis = axis};
    choice_outcome outcome = {0};
    bool ok = pose(&p) && solve_choices(scratch.env,
                                        &(choice_problem){p.vertices, p.edges, g->units.count,
                                                          p.edge_count, limit_for_solver(s, &p)},
                                        &outcome);
    for (int i = 0; ok && i < g->units.count; i++) {
        unit_at(&g->units, i)->choice[axis] = p.options[i].choices[p.vertices[i].choice];
        *changed |= p.vertices[i].choice;
    }
    s->optimal = outcome.exact;
    arena_free(&scratch);
    return ok && predict(&s->costs, &s->timetable, &s->prediction, &s->jobs);
}

/* It starts from data parallelism along the data axis, so the others go first. */
bool search_choices(strategy *s) {
    const unit_graph *g = &s->graph;
    int axes[MAX_MESH_AXES], count = 0;
    for (int i = 0; i < MAX_MESH_AXES; i++)
        if (splits_along(g, i) && i != g->data_axis) axes[count++] = i;
    if (g->data_axis >= 0) axes[count++] = g->data_axis;
    if (!predict(&s->costs, &s->timetable, &s->prediction, &s->jobs)) return false;

    bool is_simple = count == 1 && g->stage_axis < 0 && micro_count(g) == 1;
    for (int round = 0; round < (is_simple ? 1 : ROUNDS); round++) {
        bool changed = false;
        for (int i = 0; i < count; i++)
            if (!search_axis(s, axes[i], &changed)) return false;
        if (!changed) break;
    }
    s->searched = true;
    s->optimal &= is_simple;
    int64_t limit = s->options->memory_limit;
    return !limit || s->prediction.bytes <= limit ||
           fail(ir_error(g->module), CT_ERROR_LIMIT,
                "parallel: no strategy was found that fits in %" PRId64
                " bytes a rank; the least was %" PRId64 " bytes",
                limit, s->prediction.bytes);
}
