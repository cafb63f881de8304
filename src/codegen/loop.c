#include "codegen/loop.h"

#include "ops/ops.h"

#include <string.h>

/* Until the axes are sorted, an instruction's `access.rows` is a layout over the whole domain. */
typedef struct builder {
    loop *loop;
    const ir_node *node;
    const ir_region *body; /* NULL if the node is the loop's only one. */
    shape domain;
    axis_set reduced;
    const ir_value **sources; /* For each instruction, the value that it gives. */
} builder;

static const ir_node *first_member(const builder *b) { return b->body ? b->body->first : b->node; }
static const ir_node *next_member(const builder *b, const ir_node *member) {
    return b->body ? member->next : NULL;
}
static const ir_value *input_at(const builder *b, int i) {
    return b->body ? ir_param(b->body, i) : b->node->inputs[i];
}
static const ir_value *result_at(const builder *b, int i) {
    return b->body ? ir_result(b->body, i) : b->node->outputs[i];
}
/* NULL for an input of the loop. */
static const ir_node *maker_of(const builder *b, const ir_value *value) {
    return b->body || value->node == b->node ? value->node : NULL;
}

static bool is_computed(const ir_node *node) {
    return node && node->op->flags & (OP_ELEMENTWISE | OP_REDUCTION);
}

/* A reduction's input has the domain's shape, and without one, every result has. */
static void find_domain(builder *b) {
    b->domain = result_at(b, 0)->type.shape;
    for (const ir_node *node = first_member(b); node; node = next_member(b, node)) {
        if (!(node->op->flags & OP_REDUCTION)) continue;
        b->domain = node->inputs[0]->type.shape;
        b->reduced = ((const reduce_attrs *)node->attrs)->axes;
    }
}

static bool is_reduced(const builder *b, const ir_value *value) {
    return !shape_equal(&value->type.shape, &b->domain);
}

static int add(builder *b, const ir_value *source, loop_instr instr) {
    b->sources[b->loop->count] = source;
    b->loop->instrs[b->loop->count] = instr;
    return b->loop->count++;
}

static int find(const builder *b, const ir_value *value, bool reduced) {
    for (int i = 0; i < b->loop->count; i++)
        if (b->sources[i] == value && b->loop->instrs[i].reduced == reduced) return i;
    return -1;
}

/* Follows views back to a parameter or an iota. */
static layout trace_access(const builder *b, const ir_value *value, loop_instr *load) {
    const ir_node *node = maker_of(b, value);
    if (node && node->op->view) {
        layout l = trace_access(b, node->inputs[0], load);
        node->op->view(node->attrs, &node->inputs[0]->type.shape, &l);
        return l;
    }
    load->code = node ? LOOP_INDEX : LOOP_LOAD;
    for (int i = 0; i < b->node->input_count; i++)
        if (input_at(b, i) == value) load->buffer = i;
    return layout_dense(&value->type.shape);
}

/* The instruction that gives `value` to a user. Loads come just before their first use. */
static int operand(builder *b, const ir_value *value, bool reduced) {
    int found = find(b, value, reduced);
    if (found >= 0) return found;
    loop_instr instr = {.dtype = value->type.dtype, .reduced = reduced};
    if (is_computed(maker_of(b, value))) {
        instr.code = LOOP_SPREAD;
        instr.args[instr.arg_count++] = find(b, value, true);
    } else {
        layout own = trace_access(b, value, &instr);
        instr.access.rows = layout_broadcast(&own, &value->type.shape, &b->domain);
    }
    return add(b, value, instr);
}

static void add_computation(builder *b, const ir_node *node) {
    bool reduction = node->op->flags & OP_REDUCTION;
    loop_instr instr = {reduction ? LOOP_REDUCE : LOOP_APPLY, node->outputs[0]->type.dtype,
                        is_reduced(b, node->outputs[0]), node->op, .arg_count = node->input_count};
    for (int i = 0; i < node->input_count; i++) {
        const ir_value *input = node->inputs[i];
        instr.args[i] = operand(b, input, instr.reduced && !reduction);
        b->loop->uses_reductions |= is_computed(maker_of(b, input)) && is_reduced(b, input);
    }
    add(b, node->outputs[0], instr);
}

static void add_stores(builder *b, const ir_value *value) {
    for (int i = 0; i < b->node->output_count; i++) {
        if (result_at(b, i) != value) continue;
        layout dense = layout_dense(&value->type.shape);
        bool reduced = is_reduced(b, value);
        loop_instr store = {LOOP_STORE, value->type.dtype, reduced, .arg_count = 1, .buffer = i};
        store.args[0] = operand(b, value, reduced);
        store.access.rows = layout_broadcast(&dense, &value->type.shape, &b->domain);
        add(b, NULL, store);
    }
}

/* Whether every access steps through `outer` as it would by running on past the end of `inner`. */
static bool axes_merge(const builder *b, int outer, int inner) {
    if (has_axis(b->reduced, outer) != has_axis(b->reduced, inner)) return false;
    for (int i = 0; i < b->loop->count; i++) {
        const int64_t *strides = b->loop->instrs[i].access.rows.strides;
        if (strides[outer] != strides[inner] * b->domain.dims[inner]) return false;
    }
    return true;
}

/* Gives each run of axes that merge to its innermost, and leaves the others with size 1. */
static void merge_axes(builder *b) {
    int inner = -1;
    for (int axis = b->domain.rank - 1; axis >= 0; axis--) {
        if (b->domain.dims[axis] == 1) continue;
        if (inner < 0 || !axes_merge(b, axis, inner)) {
            inner = axis;
            continue;
        }
        b->domain.dims[inner] *= b->domain.dims[axis];
        b->domain.dims[axis] = 1;
    }
}

/* The innermost axis is always a column, so that rows are read in memory order. */
static axis_set choose_columns(builder *b) {
    int innermost = b->domain.rank - 1;
    while (innermost >= 0 && b->domain.dims[innermost] == 1) innermost--;
    if (innermost < 0) return 0;
    if (!b->reduced) return 1U << innermost;
    bool rows = has_axis(b->reduced, innermost);
    b->loop->direction = rows ? REDUCE_EACH_ROW : REDUCE_EACH_COLUMN;
    return rows ? b->reduced : ~b->reduced;
}

static shape pick_sizes(const shape *domain, axis_set axes) {
    shape s = {0, {1}};
    for (int axis = 0; axis < domain->rank; axis++)
        if (has_axis(axes, axis) && domain->dims[axis] != 1) s.dims[s.rank++] = domain->dims[axis];
    if (!s.rank) s.rank = 1;
    return s;
}

static layout pick_strides(const layout *whole, const shape *domain, axis_set axes) {
    layout l = {0};
    for (int axis = 0, kept = 0; axis < domain->rank; axis++)
        if (has_axis(axes, axis) && domain->dims[axis] != 1)
            l.strides[kept++] = whole->strides[axis];
    return l;
}

static void sort_axes(builder *b) {
    merge_axes(b);
    axis_set columns = choose_columns(b);
    b->loop->rows = pick_sizes(&b->domain, ~columns);
    b->loop->columns = pick_sizes(&b->domain, columns);
    for (int i = 0; i < b->loop->count; i++) {
        loop_access *access = &b->loop->instrs[i].access;
        layout whole = access->rows;
        access->rows = pick_strides(&whole, &b->domain, ~columns);
        access->columns = pick_strides(&whole, &b->domain, columns);
        access->rows.offset = whole.offset;
    }
}

bool is_loop_like(const op_def *op) {
    return op == &op_fused_loop || op == &op_iota || op->view ||
           op->flags & (OP_ELEMENTWISE | OP_REDUCTION);
}

bool loop_build(const ir_node *node, arena *a, loop *out) {
    builder b = {out, node, .body = node->regions.count ? ir_region_of(node, 0) : NULL};
    int most = 2 * node->output_count;
    for (const ir_node *inner = first_member(&b); inner; inner = next_member(&b, inner))
        most += 1 + inner->input_count;
    *out = (loop){.instrs = ARENA_NEW(a, loop_instr, most)};
    b.sources = ARENA_NEW(a, const ir_value *, most);
    if (!out->instrs || !b.sources) return false;

    find_domain(&b);
    for (const ir_node *inner = first_member(&b); inner; inner = next_member(&b, inner)) {
        if (is_computed(inner)) add_computation(&b, inner);
        add_stores(&b, inner->outputs[0]);
    }
    sort_axes(&b);
    return true;
}

bool same_access(const loop_access *a, const loop_access *b) { return !memcmp(a, b, sizeof *a); }

bool loop_may_overwrite(const loop *l, int input, const loop_instr *store) {
    for (const loop_instr *in = l->instrs; in < l->instrs + l->count; in++)
        if (in->code == LOOP_LOAD && in->buffer == input &&
            (in->reduced || !same_access(&in->access, &store->access) ||
             ct_dtype_size(in->dtype) != ct_dtype_size(store->dtype)))
            return false;
    return !store->reduced;
}
