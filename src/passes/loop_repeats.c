/* A loop is bound by memory long before it is by arithmetic. So a value that follows in a few cheap
 * steps from one array that is in memory anyway, as a norm's result does from its input, is not
 * stored for other loops. They read that array in its place, and take the steps again. */
#include "passes/loop_groups.h"
#include "passes/outline.h"

enum {
    MOST_STEPS = 3,
    /* An operand that is repeated this often costs next to nothing to read. */
    LEAST_REPEATS = 8
};

/* How to compute a value that is not in memory. */
typedef struct recipe {
    ir_value *source; /* The one large array that it reads, if any. */
    int steps;
    ir_value *copy; /* The latest. */
} recipe;

typedef struct repeater {
    map *groups;
    map shared;  /* The values that are used outside their groups. */
    map kept;    /* Of those, the ones with a user that could not compute them. */
    map recipes; /* By value. */
} repeater;

static bool spans(const loop_group *g, const ir_value *value) {
    return g && shape_equal(&g->domain, &value->type.shape);
}

static bool find_outside_uses(repeater *w, const ir_region *r) {
    IR_EACH_NODE (node, r) {
        const loop_group *user = group_of(w->groups, node);
        for (int i = 0; i < node->input_count; i++) {
            ir_value *input = node->inputs[i];
            const loop_group *home = group_of(w->groups, input->node);
            if (!home || home == user) continue;
            if (!map_add(&w->shared, input) || (!spans(user, input) && !map_add(&w->kept, input)))
                return false;
        }
    }
    for (int i = 0; i < r->results.count; i++)
        if (!map_add(&w->shared, ir_result(r, i)) || !map_add(&w->kept, ir_result(r, i)))
            return false;
    return true;
}

static bool is_cheap(const op_def *op) {
    return op == &op_add || op == &op_sub || op == &op_mul || op == &op_mul_zero || op == &op_neg ||
           op == &op_square;
}

static bool is_in_memory(const repeater *w, const ir_value *value, const loop_group *reader) {
    if (value->node && is_addressing(value->node)) return false;
    return group_of(w->groups, value->node) != reader || map_get(&w->shared, value);
}

/* Whether the node's value can be left unstored. */
static bool find_recipe(const repeater *w, const ir_node *node, const loop_group *g, recipe *out) {
    const ir_value *value = node->outputs[0];
    if (!is_cheap(node->op) || !spans(g, value) || map_get(&w->kept, value)) return false;
    *out = (recipe){.steps = 1};
    for (int i = 0; i < node->input_count; i++) {
        ir_value *source = node->inputs[i];
        if (type_count(&source->type) <= type_count(&value->type) / LEAST_REPEATS) continue;
        const recipe *before = map_get(&w->recipes, source);
        if (before) {
            source = before->source;
            out->steps += before->steps;
        } else if (!is_in_memory(w, source, g)) {
            return false;
        }
        if (source && out->source && source != out->source) return false;
        if (source) out->source = source;
    }
    return out->steps <= MOST_STEPS;
}

/* What stands for `value` in `user`, a member of `g`. */
static ir_value *value_in(repeater *w, loop_group *g, ir_node *user, ir_value *value) {
    recipe *how = map_get(&w->recipes, value);
    if (!how || !spans(g, value) || group_of(w->groups, value->node) == g) return value;
    if (how->copy && group_of(w->groups, how->copy->node) == g) return how->copy;
    if (g->size + how->steps > LARGEST_FUSED_LOOP) return value;

    const ir_node *node = value->node;
    ir_value *inputs[OP_MAX_INPUTS];
    for (int i = 0; i < node->input_count; i++) inputs[i] = value_in(w, g, user, node->inputs[i]);
    ir_value *copy = how->copy = ir_emit(ir_before(user), node->op, inputs, node->attrs);
    g->size++;
    return copy && map_put(w->groups, copy->node, g) && map_put(&w->recipes, copy, how) ? copy
                                                                                        : NULL;
}

static bool copy_into_users(repeater *w, const ir_region *r) {
    IR_EACH_NODE (node, r) {
        loop_group *g = group_of(w->groups, node);
        if (!g) continue;
        for (int i = 0; i < node->input_count; i++) {
            ir_value *input = value_in(w, g, node, node->inputs[i]);
            if (!input) return false;
            node->inputs[i] = input;
        }
        recipe how;
        if (find_recipe(w, node, g, &how) &&
            !map_put(&w->recipes, node->outputs[0],
                     arena_copy(w->groups->arena, &how, 1, sizeof how)))
            return false;
    }
    return true;
}

/* Some values were computed only for the groups that now have copies. */
static bool remove_unused(repeater *w, const ir_region *r) {
    map used = {.arena = w->groups->arena};
    IR_EACH_NODE_BACKWARD (node, r) {
        loop_group *g = group_of(w->groups, node);
        if (!g) continue;
        if (map_get(&w->recipes, node->outputs[0]) && !map_get(&used, node->outputs[0])) {
            g->size--;
            ir_remove(node);
            continue;
        }
        for (int i = 0; i < node->input_count; i++)
            if (!map_add(&used, node->inputs[i])) return false;
    }
    return true;
}

bool repeat_cheap_values(map *groups, const ir_region *r) {
    map empty = {.arena = groups->arena};
    repeater w = {groups, empty, empty, empty};
    return find_outside_uses(&w, r) && copy_into_users(&w, r) && remove_unused(&w, r);
}
