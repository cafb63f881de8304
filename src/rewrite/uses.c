/* Who else uses a value inside a match. The IR has no use lists, so uses are counted when a rule
 * first asks. A rewrite hands the root's count on, and leaves the others as they were. */
#include "rewrite/rule.h"

static bool is_unused(const ir_node *node, const int *counts) {
    for (int i = 0; i < node->output_count; i++)
        if (counts[node->outputs[i]->id]) return false;
    return true;
}

static bool count_use(map *uses, int *counts, ir_value *value) {
    value = ir_resolve(value);
    return ++counts[value->id] != 2 || map_put(uses, value, &counts[value->id]);
}

/* Backward, so that the dead nodes that rewrites leave behind do not count. */
static bool count_region(map *uses, int *counts, const ir_region *r) {
    for (int i = 0; i < r->results.count; i++)
        if (!count_use(uses, counts, ir_result(r, i))) return false;
    IR_EACH_NODE_BACKWARD (node, r) {
        if (is_unused(node, counts)) continue;
        for (int i = 0; i < node->input_count; i++)
            if (!count_use(uses, counts, node->inputs[i])) return false;
        for (int i = 0; i < node->regions.count; i++)
            if (!count_region(uses, counts, ir_region_of(node, i))) return false;
    }
    return true;
}

static void count_uses(match *m) {
    const ir_module *module = m->root->parent->module;
    m->shared = (map){.arena = m->shared.arena};
    int *counts = ARENA_NEW(m->shared.arena, int, module->value_count);
    m->shared_known = counts != NULL;
    for (int i = 0; m->shared_known && i < ir_body_count(module); i++)
        m->shared_known = count_region(&m->shared, counts, ir_body(module, i));
}

/* A node is listed once for each place in the pattern that it has matched. */
static bool is_listed_before(const match *m, int position) {
    for (int i = 0; i < position; i++)
        if (m->nodes[i] == m->nodes[position]) return true;
    return false;
}

static bool outlives_root(const match *m, const ir_value *value) {
    if (ir_home(value) != m->root->parent) return true;
    const int *uses = map_get(&m->shared, value);
    int outside = uses ? *uses : 1;
    for (int i = 0; i < m->node_count; i++) {
        const ir_node *user = m->nodes[i];
        for (int j = 0; j < user->input_count; j++) {
            if (ir_resolve(user->inputs[j]) != value || is_listed_before(m, i)) continue;
            if (user != m->root && outlives_root(m, user->outputs[0])) return true;
            outside--;
        }
    }
    return outside > 0;
}

bool is_needed_elsewhere(match *m, const char *name) {
    const ir_value *value = bound(m, name);
    if (value && !m->shared_known) count_uses(m);
    return value && outlives_root(m, value);
}
