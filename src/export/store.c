/* The store is the end of the workspace, for what the memory plan cannot place: boxes, and the
 * frames of recursive calls. It is handed out in order. A procedure that returns no new box gives
 * back all that it has taken. */
#include "export/export.h"
#include "ops/control.h"

#include <math.h>

/* As in routines/control.h, with 64-bit pointers. */
enum { BOX_BYTES = 8, ITEM_BYTES = 24, ITEM_ALIGNMENT = 8 };

/* Of one call, without the recursive calls in it. Doubles, since the products can be huge. */
typedef struct demand {
    double most, left; /* At any moment, and at the end. */
    bool uses_store, returns_new_box;
} demand;

static const demand *demand_of(exporter *e, const procedure *p);

static double packed_bytes(const ir_node *pack) {
    size_t bytes = pack->input_count ? BOX_BYTES : 0;
    for (int i = 0; i < pack->input_count; i++)
        bytes += ITEM_BYTES + align_up(type_bytes(&pack->inputs[i]->type), ITEM_ALIGNMENT);
    return (double)bytes;
}

static void need_bound(exporter *e, const ir_node *node) {
    e->has_bound = true;
    if (e->options.max_iterations) return;
    const ir_function *callee = ir_callee(node);
    const char *label = node->origin.label;
    const char *what = callee  ? SPELT(e, "recursion of %s", callee->name)
                       : label ? SPELT(e, "loop in %s", label)
                               : "loop";
    ct_fail(e->ct, CT_ERROR_ARGUMENT,
            "export: the %s runs for as long as its data says, so it needs a bound: set "
            "max_iterations, or --max-iterations",
            what);
}

static demand demand_of_control(exporter *e, const control *c) {
    const ir_node *node = c->node;
    if (c->recursive || node->op == &op_while) need_bound(e, node);
    if (c->recursive) {
        map_add(&e->recursive, (void *)c->procedures[0]);
        return (demand){.uses_store = true, .returns_new_box = true};
    }
    demand d = {0};
    for (int i = 0; i < (ir_callee(node) ? 1 : node->regions.count); i++) {
        const demand *one = demand_of(e, c->procedures[i]);
        d = (demand){fmax(d.most, one->most), fmax(d.left, one->left),
                     d.uses_store || one->uses_store, d.returns_new_box || one->returns_new_box};
    }
    if (!is_loop(node)) return d;
    double steps =
        (double)(node->op == &op_scan ? loop_of(node)->length : e->options.max_iterations);
    d.most += fmax(steps - 1, 0) * d.left;
    d.left *= steps;
    return d;
}

static demand demand_of_step(exporter *e, const plan_step *s) {
    if (s->control) return demand_of_control(e, s->control);
    bool adds = s->node->op == &op_add_boxes;
    double bytes = s->node->op == &op_pack ? packed_bytes(s->node) : 0;
    e->adds_boxes |= adds;
    return (demand){bytes, bytes, adds || bytes > 0, adds || bytes > 0};
}

/* Whether a new box is among the results, given the nodes that make some. */
static bool reaches_result(exporter *e, const ir_region *r, const map *makers) {
    map fresh = {.arena = &e->arena};
    IR_EACH_NODE (node, r) {
        bool is_fresh = map_get(makers, node);
        for (int i = 0; i < node->input_count; i++)
            is_fresh |= map_get(&fresh, node->inputs[i]) != NULL;
        for (int i = 0; is_fresh && i < node->output_count; i++)
            if (node->outputs[i]->type.kind == TYPE_BOX) map_add(&fresh, node->outputs[i]);
    }
    for (int i = 0; i < r->results.count; i++)
        if (map_get(&fresh, ir_result(r, i))) return true;
    return false;
}

static const demand *demand_of(exporter *e, const procedure *p) {
    static const demand nothing = {0};
    demand *d = map_get(&e->demands, p);
    if (d) return d;
    d = ARENA_NEW(&e->arena, demand, 1);
    if (!map_put(&e->demands, p, d)) return &nothing;
    map makers = {.arena = &e->arena};
    for (const plan_step *s = p->steps; s < p->steps + p->step_count; s++) {
        if (!s->node) continue;
        demand own = demand_of_step(e, s);
        d->most = fmax(d->most, d->left + own.most);
        d->left += own.left;
        d->uses_store |= own.uses_store;
        if (own.returns_new_box) map_add(&makers, (void *)s->node);
    }
    d->returns_new_box = reaches_result(e, p->region, &makers);
    if (!d->returns_new_box) d->left = 0;
    return d;
}

bool returns_new_box(exporter *e, const procedure *p) { return demand_of(e, p)->returns_new_box; }
bool uses_store(exporter *e, const procedure *p) { return demand_of(e, p)->uses_store; }

bool size_store(exporter *e) {
    enum { ROOM_FOR_SUMS = 3 };
    const double largest = 0x1p47;
    e->demands.arena = e->recursive.arena = &e->arena;
    double bytes = demand_of(e, e->plan->main)->most;
    for (int i = 0; i < map_count(&e->recursive); i++) {
        const procedure *p = map_key(&e->recursive, i);
        bytes += (double)e->options.max_iterations *
                 ((double)(frame_bytes(p) + CACHE_LINE) + demand_of(e, p)->most);
    }
    /* A sum is as large as what its boxes hold when it runs, so this part is an estimate. */
    if (e->adds_boxes) bytes *= ROOM_FOR_SUMS;
    if (bytes > largest)
        return fail(context_error(e->ct), CT_ERROR_LIMIT,
                    "export: the loops would need %.3g bytes for their steps; lower max_iterations",
                    bytes);
    e->has_store = uses_store(e, e->plan->main);
    e->store_bytes = (size_t)bytes;
    return context_ok(e->ct);
}
