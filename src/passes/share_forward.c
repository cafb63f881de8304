/* Differentiation leaves a branch or a loop as it was, but for more carries and outputs. This finds
 * a pure one that such another covers, and keeps only the larger. So a program that calls a
 * function and also takes its gradient runs the loops in it once. */
#include "ops/collective.h"
#include "passes/pass.h"

enum {
    DEEPEST_COMPARISON = 1000, /* In operators. Past it, two values count as different. */
    MOST_CANDIDATES = 64       /* How many earlier branches and loops each one is compared with. */
};

typedef struct comparison {
    /* From values of the smaller node to those of the larger that are known or assumed equal. */
    map equal;
    const ir_region *region; /* That holds both nodes. */
    int depth;
} comparison;

/* Where the larger node has the smaller one's input or output. */
static int position_in(const ir_node *large, const ir_node *small, int at) {
    return at < carries_of(small) ? at : at + carries_of(large) - carries_of(small);
}

static bool covers(comparison *c, const ir_node *large, const ir_node *small);

/* Earlier branches and loops have had their chance to merge. Comparing them again would walk back
 * through a whole chain of them for each pair. */
static bool is_settled(const comparison *c, const ir_node *node) {
    return is_control(node) && node->parent == c->region;
}

static bool is_equal(comparison *c, ir_value *large, ir_value *small) {
    large = ir_resolve(large);
    small = ir_resolve(small);
    if (large == small || map_get(&c->equal, small) == large) return true;
    if (!large->node || !small->node || c->depth == DEEPEST_COMPARISON) return false;
    if (is_settled(c, large->node) && is_settled(c, small->node)) return false;
    c->depth++;
    bool same = covers(c, large->node, small->node);
    c->depth--;
    return same && map_get(&c->equal, small) == large;
}

static bool same_operator(const ir_node *large, const ir_node *small) {
    int added = carries_of(large) - carries_of(small);
    if (large->op != small->op || ir_has_token(large) ||
        large->regions.count != small->regions.count || added < 0 ||
        large->input_count != small->input_count + added ||
        large->output_count < small->output_count + added)
        return false;
    if (ir_callee(large)) return ir_extends(ir_callee(large), ir_callee(small));
    if (is_loop(large))
        return loop_of(large)->length == loop_of(small)->length &&
               loop_of(large)->reverse == loop_of(small)->reverse;
    return attrs_equal(large->op->attrs, large->attrs, small->attrs);
}

/* By induction: if equal parameters give equal results, they are equal at every step. */
static bool region_covers(comparison *c, const ir_node *large, const ir_node *small, int index) {
    const ir_region *a = ir_region_of(large, index), *b = ir_region_of(small, index);
    for (int i = 0; i < b->params.count; i++)
        if (!map_put(&c->equal, ir_param(b, i), ir_param(a, position_in(large, small, i))))
            return false;
    for (int i = 0; i < b->results.count; i++)
        if (!is_equal(c, ir_result(a, position_in(large, small, i)), ir_result(b, i))) return false;
    return true;
}

static bool covers(comparison *c, const ir_node *large, const ir_node *small) {
    if (!same_operator(large, small)) return false;
    for (int i = 0; i < small->input_count; i++)
        if (!is_equal(c, large->inputs[position_in(large, small, i)], small->inputs[i]))
            return false;
    for (int i = 0; i < small->regions.count; i++)
        if (!region_covers(c, large, small, i)) return false;
    for (int i = 0; i < small->output_count; i++) {
        ir_value *out = large->outputs[position_in(large, small, i)];
        if (!type_equal(&out->type, &small->outputs[i]->type) ||
            !map_put(&c->equal, small->outputs[i], out))
            return false;
    }
    return true;
}

/* Moves a node, and what it needs from in between, up to just after an earlier one. */
static bool move_up(ir_node *node, ir_node *earlier, arena *a) {
    map needed = {.arena = a};
    list moving = {0};
    for (ir_node *n = node; n != earlier; n = n->previous) {
        if (n != node && !ir_gives_any(n, &needed)) continue;
        ir_refresh(n);
        for (int i = 0; i < n->regions.count; i++) ir_refresh_all(ir_region_of(n, i));
        if (ir_has_token(n) || !ir_add_uses(n, &needed) || !list_push(a, &moving, n)) return false;
    }
    if (ir_gives_any(earlier, &needed)) return false;
    for (int i = 0; i < moving.count; i++) {
        ir_remove(moving.items[i]);
        ir_insert(moving.items[i], (ir_builder){earlier->parent, earlier->next});
    }
    return true;
}

/* Returns the one that is kept, or NULL if they do not merge. */
static ir_node *merge(ir_node *earlier, ir_node *node, arena *a) {
    bool later_is_larger = node->output_count > earlier->output_count;
    ir_node *large = later_is_larger ? node : earlier, *small = later_is_larger ? earlier : node;
    if (!covers(&(comparison){.equal = {.arena = a}, node->parent}, large, small) ||
        (later_is_larger && !move_up(node, earlier, a)))
        return NULL;
    for (int i = 0; i < small->output_count; i++)
        ir_replace(small->outputs[i], large->outputs[position_in(large, small, i)]);
    ir_remove(small);
    return large;
}

static void share(pass_state *p, ir_region *r) {
    list seen = {0};
    IR_EACH_NODE (node, r) {
        if (!is_control(node) || ir_has_token(node)) continue;
        ir_node *kept = NULL;
        for (int i = seen.count - 1; !kept && i >= 0 && i >= seen.count - MOST_CANDIDATES; i--) {
            arena scratch = {.env = p->scratch.env};
            kept = merge(seen.items[i], node, &scratch);
            arena_free(&scratch);
            if (kept) seen.items[i] = kept;
        }
        if (!kept && !list_push(&p->scratch, &seen, node)) return;
        p->changed |= kept != NULL;
    }
}

static void run(pass_state *p) {
    if (p->module->has_exchanges) return;
    list regions = procedures_of(p);
    for (int i = 0; i < regions.count; i++) share(p, regions.items[i]);
}

const pass pass_share_forward = {.name = "share_forward", .run = run};
