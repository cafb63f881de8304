/* Moves transposes down through the operators that can work in any order of axes, until they meet
 * and cancel. So a channels-first program runs channels-last between its convolutions.
 *
 * A transpose is put off: its result counts as stored in another order, and its readers follow that
 * order if they can. A reader that stays behind gets a transpose after all. Nodes that follow each
 * other form a group, which is rewritten only if that saves more data movement than it adds. Each
 * step is one sweep over the nodes. What is replaced is left to dead_code. */
#include "base/util.h"
#include "ops/attention.h"
#include "passes/axis_order.h"
#include "passes/pass.h"

/* What a transpose costs for each element. A loop reads through one, and anything else needs a
 * copy. One that moves no elements costs 1 in all, for it could be a reshape. */
enum { STRIDED_READ = 1, COPY = 2 };

typedef enum reader_kind { IN_LOOP, IN_PRODUCT, ELSEWHERE, READER_KINDS } reader_kind;

typedef struct readers {
    int count[READER_KINDS];
} readers;

/* A node that may work in another order. */
typedef struct move {
    shape in, out;
    struct move *group; /* NULL for the one that stands for its group. */
    double saving;      /* The group's. */
} move;

typedef struct value_facts {
    readers all, staying;
    ir_value *stored;
} value_facts;

typedef struct state {
    pass_state *p;
    list nodes; /* In program order. */
    bool has_transposes;
    move **moves;        /* By node id. */
    value_facts *values; /* By value id. */
} state;

static int total(const readers *r) {
    return r->count[IN_LOOP] + r->count[IN_PRODUCT] + r->count[ELSEWHERE];
}

static reader_kind kind_of(const ir_node *reader) {
    const op_def *op = reader->op;
    if (op == &op_matmul || op == &op_attention) return IN_PRODUCT;
    bool becomes_loop = op->decompose && op->flags & OP_ALONG_AXES;
    return op->view || becomes_loop || op->flags & (OP_ELEMENTWISE | OP_REDUCTION) ? IN_LOOP
                                                                                   : ELSEWHERE;
}

static bool is_read(const state *s, const ir_node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (total(&s->values[node->outputs[i]->id].all)) return true;
    return false;
}

static void add_reader(state *s, const ir_value *value, reader_kind kind) {
    s->values[value->id].all.count[kind]++;
    s->values[value->id].staying.count[kind]++;
}

static void read_results(state *s, const ir_region *r) {
    for (int i = 0; i < r->results.count; i++) add_reader(s, ir_result(r, i), ELSEWHERE);
}

/* Dead nodes read nothing. */
static void count_readers(state *s) {
    for (int i = 0; i < ir_body_count(s->p->module); i++) read_results(s, ir_body(s->p->module, i));
    for (int n = s->nodes.count; n-- > 0;) {
        const ir_node *node = s->nodes.items[n];
        if (!is_read(s, node)) continue;
        for (int i = 0; i < node->input_count; i++) add_reader(s, node->inputs[i], kind_of(node));
        for (int i = 0; i < node->regions.count; i++) read_results(s, ir_region_of(node, i));
    }
}

/* The move that gives an input, or NULL. None reaches into a loop or a branch. */
static move *source_of(const state *s, const ir_node *node, int input) {
    const ir_node *maker = node->inputs[input]->node;
    return maker && maker->parent == node->parent ? s->moves[maker->id] : NULL;
}

static shape order_of_input(const state *s, const ir_node *node, int input) {
    const move *source = source_of(s, node, input);
    return source ? source->out : natural_order(node->inputs[input]->type.shape.rank);
}

/* How many of an input's elements are waiting for a transpose. */
static int64_t displaced(const state *s, const ir_node *node, int input) {
    const shape *own = &node->inputs[input]->type.shape;
    shape order = order_of_input(s, node, input), natural = natural_order(own->rank);
    return moves_elements(own, &order, &natural) ? shape_count(own) : 0;
}

/* The input whose order a node follows, or -1. One that is broadcast to another never leads. */
static int leader(const state *s, const ir_node *node) {
    if (node->op == &op_transpose) return 0;
    int lead = -1;
    int64_t largest = 0;
    bool broadcasts = node->op->flags & OP_ELEMENTWISE;
    for (int i = 0; broadcasts && i < node->input_count; i++)
        largest = max_i64(largest, type_count(&node->inputs[i]->type));
    for (int i = 0; i < reorderable_inputs(node); i++) {
        const move *source = source_of(s, node, i);
        if (!source || is_natural(&source->out) || type_count(&node->inputs[i]->type) < largest ||
            (broadcasts && source->out.rank < node->outputs[0]->type.shape.rank))
            continue;
        if (lead < 0 || displaced(s, node, i) > displaced(s, node, lead)) lead = i;
    }
    return lead;
}

static bool propose(state *s, const ir_node *node) {
    int lead = reorderable_inputs(node) && is_read(s, node) ? leader(s, node) : -1;
    if (lead < 0) return true;
    move m = {.in = order_of_input(s, node, lead)};
    if (!order_after(node, &m.in, &m.out)) return true;
    s->moves[node->id] = ARENA_NEW(&s->p->scratch, move, 1);
    if (s->moves[node->id]) *s->moves[node->id] = m;
    return s->moves[node->id];
}

/* Whether it is a transpose, leads to a node that moves, or leaves fewer elements to transpose. */
static bool is_useful(const state *s, const ir_node *node) {
    for (int i = 0; i < node->output_count; i++) {
        const value_facts *v = &s->values[node->outputs[i]->id];
        if (total(&v->staying) < total(&v->all)) return true;
    }
    int64_t waiting = 0;
    for (int i = 0; i < reorderable_inputs(node); i++) waiting += displaced(s, node, i);
    return node->op == &op_transpose || waiting > type_count(&node->outputs[0]->type);
}

static void keep_if_useful(state *s, const ir_node *node) {
    if (s->moves[node->id] && !is_useful(s, node)) s->moves[node->id] = NULL;
    for (int i = 0; s->moves[node->id] && i < reorderable_inputs(node); i++)
        if (source_of(s, node, i)) s->values[node->inputs[i]->id].staying.count[kind_of(node)]--;
}

static double cost(const shape *s, const shape *from, const shape *to, const readers *r) {
    if (!total(r) || !moves_elements(s, from, to)) return 0;
    shape step = transpose_between(from, to);
    if (total(r) == r->count[IN_PRODUCT] && swaps_last_axes(&step)) return 0;
    return (double)shape_count(s) * (total(r) == r->count[IN_LOOP] ? STRIDED_READ : COPY);
}

static double present_cost(const state *s, const ir_node *transpose) {
    const ir_value *x = transpose->inputs[0];
    const shape *order = &((const transpose_attrs *)transpose->attrs)->order;
    shape natural = natural_order(order->rank);
    if (!moves_elements(&x->type.shape, &natural, order)) return 1;
    /* transpose_products takes such a one. */
    if (swaps_last_axes(order) && ir_made_by(x, &op_matmul) && total(&s->values[x->id].all) == 1)
        return 0;
    return cost(&x->type.shape, &natural, order, &s->values[transpose->outputs[0]->id].all);
}

static double saving_of(const state *s, const ir_node *node, const move *m) {
    double saving = node->op == &op_transpose ? present_cost(s, node) : 0;
    if (breaks_rows(node, &m->in)) saving -= COPY * (double)type_count(&node->inputs[0]->type);
    readers itself = {0};
    itself.count[kind_of(node)] = 1;
    for (int i = 0; i < reorderable_inputs(node); i++) {
        shape order = order_of_input(s, node, i);
        saving -= cost(&node->inputs[i]->type.shape, &order, &m->in, &itself);
    }
    shape natural = natural_order(m->out.rank);
    for (int i = 0; i < node->output_count; i++) {
        const ir_value *y = node->outputs[i];
        saving -= cost(&y->type.shape, &m->out, &natural, &s->values[y->id].staying);
    }
    return saving;
}

static move *group_of(move *m) {
    for (; m->group; m = m->group)
        if (m->group->group) m->group = m->group->group;
    return m;
}

static void join_sources(const state *s, const ir_node *node, move *m) {
    m->saving = saving_of(s, node, m);
    for (int i = 0; i < reorderable_inputs(node); i++) {
        move *source = source_of(s, node, i), *own = group_of(m);
        if (!source || group_of(source) == own) continue;
        own->group = group_of(source);
        own->group->saving += own->saving;
    }
}

static bool rewrite(state *s, ir_node *node, const move *m) {
    ir_value *inputs[OP_MAX_INPUTS] = {0};
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = node->inputs[i];
        if (i >= reorderable_inputs(node)) continue;
        shape order = order_of_input(s, node, i);
        if (source_of(s, node, i)) inputs[i] = s->values[inputs[i]->id].stored;
        inputs[i] = emit_reordered(ir_before(node), inputs[i], &order, &m->in);
        if (!inputs[i]) return false;
    }
    bool vanishes = node->op == &op_transpose;
    const ir_node *twin = vanishes ? NULL : emit_in_order(node, inputs, &m->in, &m->out);
    if (!vanishes && !twin) return false;

    shape natural = natural_order(m->out.rank);
    for (int i = 0; i < node->output_count; i++) {
        value_facts *v = &s->values[node->outputs[i]->id];
        v->stored = twin ? twin->outputs[i] : inputs[0];
        if (!total(&v->staying)) continue;
        ir_value *restored = emit_reordered(ir_before(node), v->stored, &m->out, &natural);
        if (!restored) return false;
        ir_replace(node->outputs[i], restored);
    }
    return s->p->changed = true;
}

static bool collect(ir_node *node, void *user) {
    state *s = user;
    s->has_transposes |= node->op == &op_transpose;
    return list_push(&s->p->scratch, &s->nodes, node);
}

static void run(pass_state *p) {
    state s = {.p = p};
    if (!ir_walk_module(p->module, collect, &s) || !s.has_transposes) return;
    s.moves = ARENA_NEW(&p->scratch, move *, p->module->node_count);
    s.values = ARENA_NEW(&p->scratch, value_facts, p->module->value_count);
    if (!s.moves || !s.values) return;
    count_readers(&s);
    for (int i = 0; i < s.nodes.count; i++)
        if (!propose(&s, s.nodes.items[i])) return;
    for (int i = s.nodes.count; i-- > 0;) keep_if_useful(&s, s.nodes.items[i]);
    for (int i = 0; i < s.nodes.count; i++) {
        const ir_node *node = s.nodes.items[i];
        if (s.moves[node->id]) join_sources(&s, node, s.moves[node->id]);
    }
    for (int i = 0; i < s.nodes.count; i++) {
        ir_node *node = s.nodes.items[i];
        move *m = s.moves[node->id];
        if (m && group_of(m)->saving > 0 && !rewrite(&s, node, m)) return;
    }
}

const pass pass_cancel_transposes = {.name = "cancel_transposes", .run = run};
