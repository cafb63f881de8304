/* Makes one node of each group that gains from running over its batch block by block. The node's
 * regions are ordinary programs, which the later passes fuse. */
#include "ops/collective.h"
#include "passes/rows.h"

/* Each size of batch takes its own walks, so only the first few in a module are tried. */
enum { MOST_BATCH_SIZES = 4 };

/* A group's connections with the rest, as sets of values. It captures those that it reads whole. */
typedef struct boundary {
    const row_survey *survey;
    const row_group *group;
    map cut, joined, totals;
} boundary;

static bool add_connections(boundary *b, const ir_node *node) {
    row_use use = use_of(b->survey, node);
    for (int i = 0; i < node->input_count; i++)
        if (cuts(use, i) && !is_made_in(b->survey, node->inputs[i], b->group) &&
            !map_add(&b->cut, node->inputs[i]))
            return false;
    for (int i = 0; i < node->output_count; i++)
        if (b->survey->uses[node->outputs[i]->id] &&
            !map_add(use.role == ROWS_KEPT ? &b->joined : &b->totals, node->outputs[i]))
            return false;
    return true;
}

/* The region for blocks of one size. */
typedef struct body {
    const boundary *boundary;
    int64_t block_rows;
    ir_builder end;
    map blocks; /* From each value outside to this block's rows of it, or its share of the sum. */
    map totals; /* The same for the totals: their parameters, until this block has been added. */
} body;

static ir_type type_in_block(const body *b, const ir_value *value) {
    return block_type(&value->type, b->boundary->survey->rows, b->block_rows);
}

static bool add_params(body *b, const map *values, map *inner) {
    for (int i = 0; i < map_count(values); i++) {
        const ir_value *value = map_key(values, i);
        ir_type type = inner == &b->blocks ? type_in_block(b, value) : value->type;
        if (!map_put(inner, value, ir_add_param(b->end.region, &type))) return false;
    }
    return true;
}

static bool add_member(body *b, const ir_node *node) {
    row_use use = use_of(b->boundary->survey, node);
    ir_value *inputs[OP_MAX_INPUTS];
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = cuts(use, i) ? map_get(&b->blocks, node->inputs[i]) : node->inputs[i];
    ir_node *copy = emit_on_block(b->end, node, inputs, b->boundary->survey->rows, b->block_rows);
    for (int i = 0; copy && i < node->output_count; i++) {
        const ir_value *out = node->outputs[i];
        ir_value *total = map_get(&b->totals, out);
        if (!map_put(&b->blocks, out, copy->outputs[i]) ||
            (total &&
             !map_put(&b->totals, out, ir_emit2(b->end, &op_add, total, copy->outputs[i]))))
            return false;
    }
    return copy;
}

static bool add_results(ir_region *r, const map *values, const map *inner) {
    for (int i = 0; i < map_count(values); i++)
        if (!ir_add_result(r, map_get(inner, map_key(values, i)))) return false;
    return true;
}

static bool add_body(ir_node *node, const boundary *edge, int64_t block_rows) {
    arena *a = edge->survey->arena;
    ir_region *r = ir_region_new(node->parent->module);
    body b = {edge, block_rows, ir_end(r), {.arena = a}, {.arena = a}};
    bool ok = ir_add_region(node, r) && add_params(&b, &edge->totals, &b.totals) &&
              add_params(&b, &edge->cut, &b.blocks);
    for (int i = 0; ok && i < edge->group->members.count; i++)
        ok = add_member(&b, edge->group->members.items[i]);
    return ok && add_results(r, &edge->totals, &b.totals) &&
           add_results(r, &edge->joined, &b.blocks);
}

/* The parts' totals are added by an ordinary sum, at `after`. */
static bool add_outputs(ir_node *node, const map *values, bool are_totals, ir_builder after) {
    int64_t parts = blocks_of(node)->parts;
    for (int i = 0; i < map_count(values); i++) {
        ir_value *old = map_key(values, i);
        ir_type type = are_totals ? totals_type(&old->type, parts) : old->type;
        ir_value *out = ir_add_output(node, &type);
        if (are_totals && parts > 1) out = ir_emit(after, &op_sum, &out, &(reduce_attrs){1});
        if (are_totals) out = ir_emit(after, &op_reshape, &out, &(shape_attrs){old->type.shape});
        if (!out) return false;
        ir_replace(old, out);
    }
    return true;
}

static bool emit_blocks(const boundary *b, ir_builder at) {
    blocks_attrs attrs = b->group->split;
    attrs.totals = map_count(&b->totals);
    attrs.cut = map_count(&b->cut);
    ir_node *node = ir_add_node(at, &op_blocks, &attrs, map_count(&b->cut), 0);
    for (int i = 0; node && i < node->input_count; i++) node->inputs[i] = map_key(&b->cut, i);
    return node && add_body(node, b, attrs.block_rows) &&
           (!rows_left(&attrs) || add_body(node, b, rows_left(&attrs))) &&
           add_outputs(node, &b->totals, true, at) && add_outputs(node, &b->joined, false, at);
}

static bool replace_group(const row_survey *s, const row_group *g) {
    map none = {.arena = s->arena};
    boundary b = {s, g, none, none, none};
    for (int i = 0; i < g->members.count; i++)
        if (!add_connections(&b, g->members.items[i])) return false;
    bool is_used = map_count(&b.totals) || map_count(&b.joined);
    if (is_used && !emit_blocks(&b, ir_before(g->members.items[0]))) return false;
    for (int i = 0; i < g->members.count; i++) ir_remove(g->members.items[i]);
    return true;
}

static bool fuse_region(pass_state *p, row_survey *s, ir_region *r) {
    list groups = {0}, chosen = {0};
    if (!find_row_groups(s, r, &groups)) return false;
    for (int i = 0; i < groups.count; i++) {
        row_group *g = groups.items[i];
        if (!choose_split(s, g, p->ct->device) ||
            (g->split.block_rows && !list_push(s->arena, &chosen, g)))
            return false;
    }
    if (!chosen.count) return true;
    if (!gather_row_groups(s, r, &chosen)) return false;
    for (int i = 0; i < chosen.count; i++)
        if (!replace_group(s, chosen.items[i])) return false;
    p->changed = true;
    return true;
}

typedef struct batch_sizes {
    int count;
    int64_t rows[MOST_BATCH_SIZES];
} batch_sizes;

/* The rows of a product's left operand are a batch. */
static bool note_batch_size(ir_node *node, void *user) {
    batch_sizes *sizes = user;
    if (node->op != &op_matmul) return true;
    int64_t rows = node->inputs[0]->type.shape.dims[0];
    if (rows / SHORTEST_BLOCK < 2 || row_use_of(node, rows).role != ROWS_KEPT) return true;
    for (int i = 0; i < sizes->count; i++)
        if (sizes->rows[i] == rows) return true;
    sizes->rows[sizes->count++] = rows;
    return sizes->count < MOST_BATCH_SIZES;
}

static void run(pass_state *p) {
    batch_sizes sizes = {0};
    if (p->ct->device->workers && !p->module->has_exchanges)
        ir_walk_module(p->module, note_batch_size, &sizes);
    list regions = sizes.count ? procedures_of(p) : (list){0};
    for (int i = 0; i < sizes.count; i++) {
        row_survey s = {&p->scratch, sizes.rows[i],
                        ARENA_NEW(&p->scratch, row_place, p->module->node_count),
                        ir_count_uses(p->module, &p->scratch)};
        if (!s.places || !s.uses) return;
        for (int k = 0; k < regions.count; k++)
            if (!fuse_region(p, &s, regions.items[k])) return;
        follow_replacements(p);
    }
}

const pass pass_fuse_blocks = {.name = "fuse_blocks", .run = run};
