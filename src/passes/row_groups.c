/* Sorts a region into layers, by depth from its end. Nodes that work by rows get odd depths, and
 * two share one only if rows pass straight from one to the other, or nothing does. So each odd
 * layer is a group, and a few walks find them all.
 *
 * Every node first goes as late as it can, which keeps a forward pass with its backward pass, even
 * if that has to wait for a check of the labels. Then those that make nothing larger than they read
 * go as early as they can, which brings each weight's gradient back to its operands. */
#include "passes/rows.h"

static int operand_count(const row_survey *s, const ir_node *node) {
    return s->places[node->id].operands.count;
}

/* NULL for an operand that no node of this region makes. */
static row_place *source_of(const row_survey *s, const ir_node *node, int operand) {
    const ir_node *source = ((const ir_value *)s->places[node->id].operands.items[operand])->node;
    return source && source->parent == node->parent ? &s->places[source->id] : NULL;
}

static bool list_operands(arena *a, const ir_node *node, list *operands) {
    *operands = (list){(void **)node->inputs, node->input_count, node->input_count};
    if (!node->regions.count) return true;
    map used = {.arena = a};
    bool ok = ir_add_uses(node, &used);
    *operands = (list){0};
    for (int i = 0; ok && i < map_count(&used); i++) ok = list_push(a, operands, map_key(&used, i));
    return ok;
}

static bool passes_rows(const row_place *from, const row_place *to, int input) {
    return from && from->use.role == ROWS_KEPT && cuts(to->use, input);
}

static bool takes_rows(const row_survey *s, const ir_node *node) {
    for (int i = 0; i < operand_count(s, node); i++)
        if (passes_rows(source_of(s, node, i), &s->places[node->id], i)) return true;
    return false;
}

/* The least difference in depth between a node and the source of an input. */
static int gap(const row_place *from, const row_place *to, int input) {
    if (passes_rows(from, to, input)) return 0;
    return (from->use.role != ROWS_MIXED) + (to->use.role != ROWS_MIXED);
}

/* A reshape of what is made outside is free there. Inside, it would be copied for any later use. */
static bool assign_roles(row_survey *s, const ir_region *r) {
    IR_EACH_NODE (node, r) {
        row_place *own = &s->places[node->id];
        if (!list_operands(s->arena, node, &own->operands)) return false;
        own->use = row_use_of(node, s->rows);
        if (node->op == &op_reshape && !takes_rows(s, node)) own->use = (row_use){ROWS_MIXED, 0};
        own->depth = own->use.role != ROWS_MIXED;
    }
    return true;
}

/* Returns the greatest depth. */
static int place_late(row_survey *s, const ir_region *r) {
    int deepest = 0;
    IR_EACH_NODE_BACKWARD (node, r) {
        const row_place *own = &s->places[node->id];
        deepest = (int)max_i64(deepest, own->depth);
        for (int i = 0; i < operand_count(s, node); i++) {
            row_place *from = source_of(s, node, i);
            if (from) from->depth = (int)max_i64(from->depth, own->depth + gap(from, own, i));
        }
    }
    return deepest;
}

static bool goes_early(const row_survey *s, const ir_node *node) {
    const row_place *own = &s->places[node->id];
    if (own->use.role == ROWS_MIXED) return true;
    for (int i = 0; i < node->input_count; i++)
        if (passes_rows(source_of(s, node, i), own, i) &&
            (own->use.role == ROWS_SUMMED ||
             type_bytes(&node->inputs[i]->type) >= type_bytes(&node->outputs[0]->type)))
            return true;
    return false;
}

/* Adding totals inside their group leaves fewer to keep. */
static bool combines_totals(const row_survey *s, const ir_node *node) {
    if (node->op != &op_add && node->op != &op_reshape) return false;
    for (int i = 0; i < node->input_count; i++) {
        const row_place *from = source_of(s, node, i);
        if (!from || from->use.role != ROWS_SUMMED || from->depth != source_of(s, node, 0)->depth)
            return false;
    }
    return true;
}

static void place_early(row_survey *s, const ir_node *node, int deepest) {
    row_place *own = &s->places[node->id];
    if (combines_totals(s, node)) {
        own->use = (row_use){ROWS_SUMMED, (1U << node->input_count) - 1};
        own->depth = source_of(s, node, 0)->depth;
    } else if (goes_early(s, node)) {
        own->depth = deepest + deepest % 2;
        for (int i = 0; i < operand_count(s, node); i++) {
            const row_place *from = source_of(s, node, i);
            if (from) own->depth = (int)min_i64(own->depth, from->depth - gap(from, own, i));
        }
    }
}

bool find_row_groups(row_survey *s, const ir_region *r, list *groups) {
    if (!assign_roles(s, r)) return false;
    int deepest = place_late(s, r), count = (deepest + 1) / 2;
    row_group *layers = ARENA_NEW(s->arena, row_group, count);
    if (!layers) return false;
    IR_EACH_NODE (node, r) {
        place_early(s, node, deepest);
        row_place *own = &s->places[node->id];
        if (own->use.role == ROWS_MIXED) continue;
        own->group = &layers[own->depth / 2];
        if (!list_push(s->arena, &own->group->members, node)) return false;
        for (int i = 0; i < node->input_count; i++)
            s->uses[node->inputs[i]->id] -= is_made_in(s, node->inputs[i], own->group);
    }
    for (int i = count - 1; i >= 0; i--)
        if (layers[i].members.count && !list_push(s->arena, groups, &layers[i])) return false;
    return true;
}

static const row_group *chosen_group(const row_survey *s, const ir_node *node) {
    const row_group *g = s->places[node->id].group;
    return g && g->split.block_rows ? g : NULL;
}

/* The region is dealt into piles: what stands before the first group, that group, what stands
 * before the second, and so on. A node moves down only as far as it must, and none moves up. From
 * here on, a node's depth is the number of its pile. */
bool gather_row_groups(const row_survey *s, ir_region *r, const list *groups) {
    list *piles = ARENA_NEW(s->arena, list, 2 * groups->count + 1);
    if (!piles) return false;
    for (int i = 0; i < groups->count; i++) ((row_group *)groups->items[i])->turn = i;
    int complete = 0;
    IR_EACH_NODE (node, r) {
        const row_group *g = chosen_group(s, node);
        int pile = g ? 2 * g->turn + 1 : 2 * complete;
        for (int i = 0; !g && i < operand_count(s, node); i++) {
            const row_place *from = source_of(s, node, i);
            if (from) pile = (int)max_i64(pile, from->depth + from->depth % 2);
        }
        s->places[node->id].depth = pile;
        if (!list_push(s->arena, &piles[pile], node)) return false;
        while (complete < groups->count &&
               piles[2 * complete + 1].count ==
                   ((const row_group *)groups->items[complete])->members.count)
            complete++;
    }
    for (int i = 0; i <= 2 * groups->count; i++)
        for (int k = 0; k < piles[i].count; k++) ir_move(piles[i].items[k], ir_end(r));
    return true;
}
