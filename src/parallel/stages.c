/* The forward pass is cut in the order of the program. The rest of a step carries no trace of where
 * it came from, so each part goes where its inputs are. */
#include "ops/marks.h"
#include "parallel/strategy.h"

#include <limits.h>
#include <math.h>

static bool computes(const unit *u) { return u->kind == UNIT_OPERATOR || u->kind == UNIT_CONTROL; }

static const unit *first_source(const unit *u) { return port_at(&u->inputs, 0)->source->step; }

/* Constants, masks and the like are made by each stage that needs them. */
static bool is_made_anywhere(const unit *u) {
    if (u->kind == UNIT_ARGUMENT || u->kind == UNIT_RESULT) return true;
    if (u->node && u->node->op == &op_pack && !u->inputs.count) return true;
    if (u->kind == UNIT_VARIABLE || u->from_arguments || (u->node && !u->node->op->infer))
        return false;
    for (int i = 0; i < u->inputs.count; i++)
        if (port_at(&u->inputs, i)->source->step->stretch != EVERY_STAGE) return false;
    return !u->node || u->node->op != &op_next_stage;
}

/* Light work on variables alone, such as a cast or a penalty, may stand anywhere in the program. */
static bool is_side_work(const unit *u) {
    return u->kind == UNIT_OPERATOR && !u->from_arguments && u->node->op->infer &&
           !multiply_adds(u->node) && u->node->op != &op_next_stage;
}

/* ---- What cannot be cut ---- */

static bool check_mark(ir_node *node, void *main) {
    return node->op != &op_next_stage || node->parent == main ||
           fail(ir_error(node->parent->module), CT_ERROR_UNSUPPORTED,
                "parallel: ct_next_stage cannot cut a branch, a loop or a recursive function");
}

static bool reads_an_argument(const unit *u) {
    for (int i = 0; i < u->inputs.count; i++) {
        const port *source = port_at(&u->inputs, i)->source;
        if (source->unit->kind == UNIT_ARGUMENT && source->value->type.shape.rank) return true;
    }
    return false;
}

/* One stage would do all the work and hold all the variables, without a sign. */
static bool check_updates(const unit_graph *g) {
    for (int i = 0; i < g->variables.count; i++) {
        const unit *stored = unit_at(&g->variables, i);
        if (!stored->variable->trainable || !stored->inputs.count) continue;
        const unit *maker = first_source(stored);
        while (maker->inputs.count == 1 &&
               (maker->kind == UNIT_RELAY || maker->kind == UNIT_OPERATOR))
            maker = first_source(maker);
        if (maker->kind == UNIT_CONTROL && (maker->forward || reads_an_argument(maker)))
            return fail(
                ir_error(g->module), CT_ERROR_UNSUPPORTED,
                "parallel: the whole step is inside a branch or a loop, as with ct_lbfgs or "
                "a trainer's accumulate, so it cannot be cut into stages; use micro_batches "
                "to accumulate");
    }
    return true;
}

/* ---- The forward pass ---- */

static bool cut_at_marks(const unit_graph *g, const list *forward, int marks) {
    if (marks != g->stretches - 1)
        return fail(ir_error(g->module), CT_ERROR_ARGUMENT,
                    "parallel: %d stages of %d chunks need %d calls of ct_next_stage, or none, but "
                    "the result depends on %d",
                    stage_count(g), g->stretches / stage_count(g), g->stretches - 1, marks);
    for (int i = 0, stretch = 0; i < forward->count; i++)
        unit_at(forward, i)->stretch = stretch += unit_at(forward, i)->node->op == &op_next_stage;
    return true;
}

/* A place to cut, which is before one of the forward steps. */
typedef struct gap {
    double seconds;    /* Of all before it. */
    double bytes;      /* That would cross it. */
    bool parts_fusion; /* Elementwise work follows, which would have joined the step before. */
} gap;

/* The steps hold their positions in `stretch` for now. */
static int last_reader(const port *output) {
    int last = -1;
    for (int i = 0; i < output->readers.count; i++) {
        const unit *reader = port_at(&output->readers, i)->step;
        int at = reader->kind == UNIT_RELAY ? last_reader(port_at(&reader->outputs, 0))
                                            : reader->stretch;
        if (at > last) last = at;
    }
    return last;
}

static double step_seconds(const cost_model *costs, const unit *u) {
    double seconds = work_seconds(costs, u);
    for (int i = 0; u->kind == UNIT_CONTROL && i < u->node->regions.count; i++)
        for (int j = 0; j < u->regions[i].steps.count; j++)
            seconds += step_seconds(costs, unit_at(&u->regions[i].steps, j));
    return seconds;
}

static void survey_gaps(const cost_model *costs, const list *forward, gap *gaps) {
    for (int i = 0; i < forward->count; i++) unit_at(forward, i)->stretch = i;
    for (int i = 0; i < forward->count; i++) {
        const unit *u = unit_at(forward, i);
        gaps[i].parts_fusion = u->node->op->flags & OP_ELEMENTWISE;
        gaps[i + 1].seconds = gaps[i].seconds + step_seconds(costs, u);
        gaps[i + 1].bytes += gaps[i].bytes;
        for (int j = 0; j < u->outputs.count; j++) {
            const port *p = port_at(&u->outputs, j);
            int last = last_reader(p);
            if (last < 0) continue;
            gaps[i + 1].bytes += (double)type_bytes(&p->value->type);
            gaps[last + 1].bytes -= (double)type_bytes(&p->value->type);
        }
    }
}

static bool is_better(const gap *a, const gap *b, double target) {
    if (a->bytes != b->bytes) return a->bytes < b->bytes;
    if (a->parts_fusion != b->parts_fusion) return b->parts_fusion;
    return fabs(a->seconds - target) <= fabs(b->seconds - target);
}

/* Among those that are nearly the closest to the target. */
static int best_gap(const gap *gaps, int first, int last, double target, double slack) {
    double closest = INFINITY;
    for (int i = first; i <= last; i++) closest = fmin(closest, fabs(gaps[i].seconds - target));
    int best = -1;
    for (int i = first; i <= last; i++)
        if (fabs(gaps[i].seconds - target) <= closest + slack &&
            (best < 0 || is_better(&gaps[i], &gaps[best], target)))
            best = i;
    return best;
}

static bool cut_evenly(const unit_graph *g, const cost_model *costs, const list *forward) {
    static const double tolerated_imbalance = 0.1;
    gap *gaps = ARENA_NEW(g->arena, gap, forward->count + 1);
    if (!gaps) return false;
    survey_gaps(costs, forward, gaps);
    double each = gaps[forward->count].seconds / g->stretches;
    for (int stretch = 0, at = 0; stretch < g->stretches; stretch++) {
        int end = stretch == g->stretches - 1
                      ? forward->count
                      : best_gap(gaps, at, forward->count, each * (stretch + 1),
                                 each * tolerated_imbalance);
        while (at < end && at < forward->count) unit_at(forward, at++)->stretch = stretch;
    }
    return true;
}

/* ---- The rest ---- */

static bool has_many(const port *p) { return type_count(&p->value->type) > 1; }

static bool is_activation(const port *p) {
    return has_many(p) && p->step->from_arguments && p->step->stretch != EVERY_STAGE;
}

/* The last stretch that has the value anyway. Every stage has the arguments, but a gradient that
 * reads one belongs where the forward pass did. */
static int reach_of(const port *output) {
    int reach = output->step->stretch;
    if (reach == EVERY_STAGE && output->unit->kind != UNIT_ARGUMENT) return reach;
    for (int i = 0; i < output->readers.count; i++) {
        const unit *reader = port_at(&output->readers, i)->step;
        bool counts = reader->forward || is_activation(output);
        if (counts && computes(reader) && reader->stretch > reach) reach = reader->stretch;
    }
    return reach;
}

/* The last that gives it a tensor which no argument has gone into. */
static int stretch_of_weights(const unit *u) {
    int stretch = UNPLACED;
    for (int i = 0; i < u->inputs.count; i++) {
        const port *source = port_at(&u->inputs, i)->source;
        if (has_many(source) && !source->step->from_arguments && source->step->stretch > stretch)
            stretch = source->step->stretch;
    }
    return stretch;
}

/* Gradients flow towards the first stage, so a step belongs to the earliest that an input calls
 * for. A scalar, such as a clipping factor, travels rather than draw the tensors to it. What is
 * computed again flows the other way, so no step comes before the weights that it reads. */
static int stretch_by_inputs(const unit *u) {
    int by_tensors = INT_MAX, by_scalars = INT_MAX, by_weights = stretch_of_weights(u);
    bool has_tensors = false;
    for (int i = 0; i < u->inputs.count; i++) {
        const port *source = port_at(&u->inputs, i)->source;
        int reach = reach_of(source), *least = has_many(source) ? &by_tensors : &by_scalars;
        has_tensors |= has_many(source) && reach != EVERY_STAGE;
        if (reach >= 0 && reach < *least) *least = reach;
    }
    int stretch = has_tensors ? by_tensors : by_scalars;
    return stretch == INT_MAX ? UNPLACED : stretch > by_weights ? stretch : by_weights;
}

static int earliest_reader(const unit *u, bool only_forward) {
    int stretch = UNPLACED;
    for (int i = 0; i < u->outputs.count; i++) {
        const list *readers = &port_at(&u->outputs, i)->readers;
        for (int j = 0; j < readers->count; j++) {
            const unit *r = port_at(readers, j)->step;
            if (r->stretch >= 0 && (r->forward || !only_forward) &&
                (stretch < 0 || r->stretch < stretch))
                stretch = r->stretch;
        }
    }
    return stretch;
}

/* A box holds addresses, so it cannot be sent. */
static bool stay_with_boxes(const unit_graph *g, unit *u) {
    const unit *maker = NULL;
    for (int i = 0; i < u->inputs.count; i++) {
        const port *source = port_at(&u->inputs, i)->source;
        if (source->value->type.kind != TYPE_BOX || source->step->stretch == EVERY_STAGE) continue;
        if (maker && !runs_on(g, source->step, maker->stretch % stage_count(g)))
            return fail(ir_error(g->module), CT_ERROR_UNSUPPORTED,
                        "parallel: what a loop or a recursion keeps for its gradient would have to "
                        "cross stages; put the cuts elsewhere with ct_next_stage");
        maker = source->step;
        u->stretch = maker->stretch;
    }
    return true;
}

/* A variable lives where the forward pass first needs what is made of it, and that is made there.
 */
static void place_side_work(const list *steps) {
    for (int i = steps->count - 1; i >= 0; i--) {
        unit *u = unit_at(steps, i);
        if (u->stretch == UNPLACED && u->forward && !u->from_arguments)
            u->stretch = earliest_reader(u, true);
    }
    for (int i = 0; i < steps->count; i++) {
        unit *u = unit_at(steps, i);
        if (!u->forward || u->stretch == EVERY_STAGE) continue;
        if (u->kind == UNIT_RELAY) u->stretch = first_source(u)->stretch;
        if (is_side_work(u) && stretch_of_weights(u) != UNPLACED)
            u->stretch = stretch_of_weights(u);
    }
}

static void place_by_inputs(const list *steps) {
    for (int i = 0; i < steps->count; i++) {
        unit *u = unit_at(steps, i);
        if (u->stretch != UNPLACED) continue;
        u->stretch = u->kind == UNIT_VARIABLE ? earliest_reader(u, true)
                     : u->kind == UNIT_RELAY  ? first_source(u)->stretch
                                              : stretch_by_inputs(u);
    }
}

/* A variable that nothing reads stays where its new value is made, or else everywhere. */
static void place_by_readers(const list *steps) {
    for (int i = steps->count - 1; i >= 0; i--) {
        unit *u = unit_at(steps, i);
        if (u->stretch == UNPLACED) u->stretch = earliest_reader(u, false);
        if (u->stretch != UNPLACED) continue;
        if (u->kind != UNIT_VARIABLE)
            u->stretch = 0;
        else
            u->stretch = u->inputs.count && first_source(u)->stretch >= 0 ? first_source(u)->stretch
                                                                          : EVERY_STAGE;
    }
}

bool assign_stretches(unit_graph *g, const cost_model *costs) {
    if (g->stage_axis < 0) return true;
    if (!check_updates(g) || !ir_walk_module(g->module, check_mark, g->module->main)) return false;
    list forward = {0};
    int marks = 0;
    for (int i = 0; i < g->steps.count; i++) {
        unit *u = unit_at(&g->steps, i);
        u->stretch = is_made_anywhere(u) ? EVERY_STAGE : UNPLACED;
        if (u->stretch == EVERY_STAGE || !u->forward || !computes(u) || is_side_work(u)) continue;
        if (!list_push(g->arena, &forward, u)) return false;
        marks += u->node->op == &op_next_stage;
    }
    if (!g->results.count)
        return fail(ir_error(g->module), CT_ERROR_ARGUMENT,
                    "parallel: a pipeline is cut along the way to the function's first result, "
                    "such as its loss, but it returns none");
    if (!(marks ? cut_at_marks(g, &forward, marks) : cut_evenly(g, costs, &forward))) return false;
    place_side_work(&g->steps);
    place_by_inputs(&g->steps);
    place_by_readers(&g->steps);
    for (int i = 0; i < g->steps.count; i++)
        if (!stay_with_boxes(g, unit_at(&g->steps, i))) return false;
    return true;
}
