/* Makes one node of a row-sparse update: a merge_rows, the takes and puts at its ids, and the
 * formulas between them. Those work on every position, but only an id's last write stays. The node
 * works on each distinct id once, and its region is an ordinary program, which later passes fuse.
 *
 * As in merge_updates, an update is open until something uses one of its results. */
#include "ops/adam.h"
#include "passes/rows.h"
#include "passes/spread.h"

enum {
    BLOCK_BYTES = 32 << 10, /* Of a block's parameters and results together. */
    DEEPEST_FORMULA = 256
};

typedef struct row_update {
    ir_value *ids;
    int64_t size; /* Of the tables. */
    list puts;
    ir_node *merge;
    map known; /* The values that follow row by row from the takes and the merge. */
} row_update;

static int64_t positions_of(const row_update *u) { return type_count(&u->ids->type); }

static const ir_value *unchecked(const ir_value *ids) {
    return ir_made_by(ids, &op_check_indices) ? ids->node->inputs[0] : ids;
}

static bool indexes_alike(const row_update *u, const ir_node *node) {
    const index_attrs *at = node->attrs;
    return !at->axis && at->size == u->size && unchecked(node->inputs[1]) == unchecked(u->ids) &&
           !ir_has_empty_input(node);
}

/* A product's bits may depend on where in a block a row is. */
static row_use use_in_formula(const row_update *u, const ir_node *node) {
    if (node->op == &op_fused_adam && node->output_count == ADAM_OUTPUTS)
        return (row_use){ROWS_KEPT, (1U << ADAM_ARRAYS) - 1};
    return node->op == &op_matmul ? (row_use){ROWS_MIXED, 0} : row_use_of(node, positions_of(u));
}

static bool adopt_merge(row_update *u, ir_node *merge) {
    if (!u->merge && unchecked(merge->inputs[0]) == unchecked(u->ids) &&
        can_be_terms(&merge->outputs[0]->type))
        u->merge = merge;
    return u->merge == merge;
}

static bool is_formula(row_update *u, ir_value *value, int depth) {
    ir_node *node = value->node;
    if (map_get(&u->known, value)) return true;
    if (!node || depth == DEEPEST_FORMULA) return false;
    if (node->op == &op_take) return indexes_alike(u, node);
    if (node->op == &op_merge_rows) return adopt_merge(u, node);
    row_use use = use_in_formula(u, node);
    if (use.role != ROWS_KEPT) return false;
    for (int i = 0; i < node->input_count; i++)
        if (cuts(use, i) && !is_formula(u, node->inputs[i], depth + 1)) return false;
    return map_add(&u->known, value);
}

/* ---- The node ---- */

typedef struct formula {
    const row_update *update;
    ir_region *region;
    int64_t block_rows;
    list tables;
    map blocks;       /* From a value with a row for each position, to its block. */
    map table_blocks; /* From a table to its parameter. */
} formula;

static int64_t block_rows_for(const row_update *u) {
    size_t bytes = row_bytes(&u->merge->outputs[0]->type);
    for (int i = 0; i < u->puts.count; i++)
        bytes += 2 * row_bytes(&((const ir_node *)u->puts.items[i])->outputs[0]->type);
    int64_t rows = 1;
    while (rows < positions_of(u) && (size_t)rows * 2 * bytes <= BLOCK_BYTES) rows *= 2;
    return rows;
}

static ir_value *add_table(formula *f, ir_value *whole) {
    ir_type type = with_rows(&whole->type, f->block_rows);
    ir_value *param = ir_insert_param(f->region, f->tables.count, &type);
    bool ok =
        list_push(f->blocks.arena, &f->tables, whole) && map_put(&f->table_blocks, whole, param);
    return ok ? param : NULL;
}

static ir_node *emit_adam_block(formula *f, const ir_node *node, ir_value *const *blocks) {
    ir_node *copy =
        ir_add_node(ir_end(f->region), node->op, node->attrs, node->input_count, ADAM_OUTPUTS);
    for (int i = 0; copy && i < node->input_count; i++)
        copy->inputs[i] = i < ADAM_ARRAYS ? blocks[i] : node->inputs[i];
    for (int i = 0; copy && i < ADAM_OUTPUTS; i++)
        copy->outputs[i]->type =
            block_type(&node->outputs[i]->type, positions_of(f->update), f->block_rows);
    return copy;
}

static ir_value *block_of(formula *f, ir_value *value) {
    const ir_node *node = value->node;
    if (map_get(&f->blocks, value)) return map_get(&f->blocks, value);
    if (node->op == &op_take) {
        ir_value *param = map_get(&f->table_blocks, node->inputs[0]);
        return param ? param : add_table(f, node->inputs[0]);
    }
    row_use use = use_in_formula(f->update, node);
    ir_value *inputs[OP_MAX_INPUTS] = {0};
    for (int i = 0; i < node->input_count && i < OP_MAX_INPUTS; i++) {
        inputs[i] = cuts(use, i) ? block_of(f, node->inputs[i]) : node->inputs[i];
        if (!inputs[i]) return NULL;
    }
    const ir_node *copy = node->op == &op_fused_adam
                              ? emit_adam_block(f, node, inputs)
                              : emit_on_block(ir_end(f->region), node, inputs,
                                              positions_of(f->update), f->block_rows);
    for (int i = 0; copy && i < node->output_count; i++)
        if (!map_put(&f->blocks, node->outputs[i], copy->outputs[i])) return NULL;
    return map_get(&f->blocks, value);
}

static bool build_formula(formula *f) {
    const row_update *u = f->update;
    ir_type gradients = with_rows(&u->merge->outputs[0]->type, f->block_rows);
    if (!f->region ||
        !map_put(&f->blocks, u->merge->outputs[0], ir_add_param(f->region, &gradients)))
        return false;
    for (int i = 0; i < u->puts.count; i++)
        if (!add_table(f, ((ir_node *)u->puts.items[i])->inputs[0])) return false;
    for (int i = 0; i < u->puts.count; i++)
        if (!ir_add_result(f->region, block_of(f, ((ir_node *)u->puts.items[i])->inputs[2])))
            return false;
    return true;
}

static bool emit_update(const formula *f, ir_builder at) {
    const row_update *u = f->update;
    spread gradient = spread_of(at, u->merge->inputs[1]);
    row_update_attrs attrs = {{0, u->size}, gradient.weighting, f->tables.count, f->block_rows};
    ir_node *node = ir_add_node(at, &op_row_update, &attrs, first_captured(&attrs), u->puts.count);
    if (!gradient.source || !node || !ir_add_region(node, f->region)) return false;
    node->inputs[1] = u->ids;
    for (int i = 0; i < f->tables.count; i++) node->inputs[table_input(i)] = f->tables.items[i];
    node->inputs[term_input(&attrs, UPDATE_SOURCE)] = gradient.source;
    node->inputs[term_input(&attrs, UPDATE_ORIGINS)] = gradient.origins;
    if (gradient.weights) node->inputs[term_input(&attrs, UPDATE_WEIGHTS)] = gradient.weights;
    for (int i = 0; i < u->puts.count; i++) {
        ir_value *old = ((ir_node *)u->puts.items[i])->outputs[0];
        node->outputs[i]->type = old->type;
        ir_replace(old, node->outputs[i]);
    }
    return true;
}

/* ---- The walk ---- */

typedef struct finder {
    pass_state *p;
    list open;   /* Of row_update. */
    map updates; /* By the results of their puts. */
} finder;

static bool fuse(pass_state *p, const row_update *u) {
    if (!u->merge || !u->puts.count) return true;
    map none = {.arena = &p->scratch};
    formula f = {u, ir_region_new(p->module), block_rows_for(u), {0}, none, none};
    p->changed = true;
    return build_formula(&f) && emit_update(&f, ir_before(u->puts.items[u->puts.count - 1]));
}

/* Does nothing to one that is NULL, or closed already. */
static bool close_update(finder *f, const row_update *u) {
    for (int i = 0; u && i < f->open.count; i++) {
        if (f->open.items[i] != u) continue;
        list_remove(&f->open, i);
        return fuse(f->p, u);
    }
    return true;
}

static bool close_those_used(finder *f, const ir_node *node) {
    map used = {.arena = &f->p->scratch};
    if (f->open.count && !ir_add_uses(node, &used)) return false;
    for (int i = 0; i < map_count(&used); i++)
        if (!close_update(f, map_get(&f->updates, map_key(&used, i)))) return false;
    return true;
}

/* With a single position, a row could not be told from what all rows share. */
static bool is_row_write(const ir_node *node) {
    if (node->op != &op_put || ((const index_attrs *)node->attrs)->axis) return false;
    const ir_type *ids = &node->inputs[1]->type;
    return ids->dtype == CT_I64 && ids->shape.rank == 1 && type_count(ids) > 1 &&
           type_count(ids) <= MOST_ROW_TERMS && !ir_has_empty_input(node);
}

static row_update *update_for(finder *f, const ir_node *write) {
    for (int i = 0; i < f->open.count; i++)
        if (indexes_alike(f->open.items[i], write)) return f->open.items[i];
    arena *a = &f->p->scratch;
    row_update fresh = {write->inputs[1], ((const index_attrs *)write->attrs)->size,
                        .known = {.arena = a}};
    row_update *u = arena_copy(a, &fresh, 1, sizeof fresh);
    return list_push(a, &f->open, u) ? u : NULL;
}

static bool visit(finder *f, ir_node *node) {
    if (!close_those_used(f, node)) return false;
    ir_refresh(node);
    if (!is_row_write(node)) return true;
    row_update *u = update_for(f, node);
    return u && (!is_formula(u, node->inputs[2], 0) || (list_push(&f->p->scratch, &u->puts, node) &&
                                                        map_put(&f->updates, node->outputs[0], u)));
}

static void run(pass_state *p) {
    if (!p->ct->device->lower_row_update) return;
    finder f = {p, .updates = {.arena = &p->scratch}};
    list regions = procedures_of(p);
    for (int i = 0; i < regions.count; i++) {
        IR_EACH_NODE (node, (ir_region *)regions.items[i])
            if (!visit(&f, node)) return;
        while (f.open.count)
            if (!close_update(&f, f.open.items[0])) return;
    }
    remove_replaced(p);
}

const pass pass_fuse_row_updates = {.name = "fuse_row_updates", .run = run};
