/* The IR: static single assignment, with regions.
 *
 * A region lists its nodes so that every value is defined before it is used. A node's regions may
 * use the values that are defined before it. A function's body may use main's variables; while it
 * is traced it may capture other values too, until closure conversion. A token, if there is one,
 * comes first among a node's inputs and outputs and a region's parameters and results. Effects are
 * ordered by a token, so a node that no result depends on is dead, whatever it does.
 *
 * There are no use lists. A pass replaces a value by leaving a forwarding pointer in it, follows
 * such pointers with ir_refresh as it walks, and the pass manager follows the rest.
 *
 * Everything lives in its module's arena. Functions that allocate return NULL or false on failure,
 * with the error in the module's env. */
#ifndef COTAN_IR_IR_H
#define COTAN_IR_IR_H

#include "base/arena.h"
#include "base/object.h"
#include "ir/op.h"

/* How deep regions may nest. It bounds the recursion of everything that walks them. */
enum { MAX_REGION_DEPTH = 64 };

typedef struct ir_value ir_value;
typedef struct ir_node ir_node;
typedef struct ir_region ir_region;
typedef struct ir_module ir_module;

struct ir_value {
    ir_type type;
    int id;        /* Below the module's value_count, so that passes can keep arrays by it. */
    ir_node *node; /* NULL for a parameter. */
    ir_region *param_of;
    ir_value *replacement;
    /* For analyses, which stamp values so that their cost follows what they visit, not the module.
     */
    int stamps[2];
};

/* What an error at run time is put down to. Either may be NULL. They live as literals do. */
typedef struct ir_origin {
    const char *label; /* From ct_label. */
    const char *call;  /* The public function that the node is a part of. */
} ir_origin;

struct ir_node {
    const op_def *op;
    void *attrs; /* Its own copy. */
    ir_value **inputs, **outputs;
    int input_count, output_count;
    int input_capacity, output_capacity;
    list regions;
    int id; /* Below the module's node_count. */
    ir_region *parent;
    ir_node *previous, *next;
    ir_origin origin;
};

struct ir_region {
    ir_module *module;
    ir_node *owner;       /* NULL for main and for a function's body. */
    list params, results; /* Of ir_value. */
    ir_node *first, *last;
};

typedef struct ir_function {
    ir_region *body;
    const char *name; /* For messages. */
    list sites;       /* Of ir_node: the calls that the tracer made. */
    /* A function with the same parameters, whose results are the first of this one's. */
    const struct ir_function *extends;
} ir_function;

typedef struct call_attrs {
    ir_function *callee;
} call_attrs;

/* A program and its memory. It is counted, since a plan keeps it for its constants. */
struct ir_module {
    object object;
    arena arena;
    ir_region *main;
    list functions;
    list held; /* Of object: the owners of literals. */
    int value_count, node_count, stamp_count;
    bool winograd; /* A device may take Winograd's method for its convolutions. */
    bool tf32;     /* It may round the f32 operands of products and convolutions to that. */
    bool has_cached_tables; /* Whose lookups must stay lookups. */
    /* No token orders exchanges, so only their places in the program do, and a pass that moves
     * nodes by their shapes or uses might move them differently on each rank. */
    bool has_exchanges;
};

/* The body may remove or move `node`, and add nodes that have been passed already. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a name to declare. */
#define IR_EACH_NODE(node, region)                                                                 \
    for (ir_node *node = (region)->first, *node##_next; node && (node##_next = node->next, 1);     \
         node = node##_next)
#define IR_EACH_NODE_BACKWARD(node, region)                                                        \
    for (ir_node *node = (region)->last, *node##_next; node && (node##_next = node->previous, 1);  \
         node = node##_next)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline ir_value *ir_param(const ir_region *r, int i) { return r->params.items[i]; }
static inline ir_value *ir_result(const ir_region *r, int i) { return r->results.items[i]; }
static inline ir_region *ir_region_of(const ir_node *node, int i) { return node->regions.items[i]; }
static inline ir_region *ir_home(const ir_value *v) {
    return v->node ? v->node->parent : v->param_of;
}
static inline bool ir_has_token(const ir_node *node) {
    return node->input_count && node->inputs[0]->type.kind == TYPE_TOKEN;
}
static inline bool ir_has_empty_input(const ir_node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (!type_count(&node->inputs[i]->type)) return true;
    return false;
}
static inline ir_function *ir_callee(const ir_node *node) {
    return node->op->flags & OP_CALL ? ((const call_attrs *)node->attrs)->callee : NULL;
}
static inline bool ir_extends(const ir_function *f, const ir_function *base) {
    while (f && f != base) f = f->extends;
    return f;
}
/* Main is body 0, and the functions' bodies follow. */
static inline int ir_body_count(const ir_module *m) { return 1 + m->functions.count; }
static inline ir_region *ir_body(const ir_module *m, int i) {
    return i ? ((ir_function *)m->functions.items[i - 1])->body : m->main;
}
static inline error *ir_error(const ir_module *m) { return &m->object.env->error; }
/* The node that defines `value` if it applies `op`, or NULL. */
static inline ir_node *ir_made_by(const ir_value *value, const op_def *op) {
    return value->node && value->node->op == op ? value->node : NULL;
}

/* With an empty main region. */
ir_module *ir_module_new(env *e);
/* Keeps a reference to `owner` for as long as the module lives. */
bool ir_hold(ir_module *m, object *owner);

/* Takes a NULL body as an earlier failure. */
ir_function *ir_function_new(ir_region *body, const char *name);

/* A value that nothing defines yet. */
ir_value *ir_value_new(ir_module *m, const ir_type *type);
ir_region *ir_region_new(ir_module *m);
ir_value *ir_add_param(ir_region *r, const ir_type *type);
/* Takes a NULL value as an earlier failure. */
bool ir_add_result(ir_region *r, ir_value *value);

/* A place for new nodes: before `before`, or at the region's end if that is NULL. */
typedef struct ir_builder {
    ir_region *region;
    ir_node *before;
} ir_builder;

static inline ir_builder ir_start(ir_region *r) { return (ir_builder){r, r->first}; }
static inline ir_builder ir_end(ir_region *r) { return (ir_builder){r, NULL}; }
static inline ir_builder ir_before(ir_node *node) { return (ir_builder){node->parent, node}; }

/* Adds a node and checks nothing. The caller fills in its inputs, result types and regions. */
ir_node *ir_add_node(ir_builder b, const op_def *op, const void *attrs, int inputs, int outputs);
/* Adds a node of an operator that has `infer`. Takes a NULL input as an earlier failure. */
ir_node *ir_emit_node(ir_builder b, const op_def *op, ir_value *const *inputs, const void *attrs);
/* The same, and gives the node's first result. */
ir_value *ir_emit(ir_builder b, const op_def *op, ir_value *const *inputs, const void *attrs);

static inline ir_value *ir_emit2(ir_builder b, const op_def *op, ir_value *x, ir_value *y) {
    return ir_emit(b, op, (ir_value *[]){x, y}, NULL);
}

void ir_remove(ir_node *node);
/* Puts back a node that was removed. */
void ir_insert(ir_node *node, ir_builder b);
void ir_move(ir_node *node, ir_builder to);

/* Makes all uses of `old` uses of `value`, which must have its type and be defined before them. */
static inline void ir_replace(ir_value *old, ir_value *value) { old->replacement = value; }
ir_value *ir_resolve(ir_value *value);
/* Follows the replacements of a node's inputs, a region's results, or all that a region holds. */
void ir_refresh(ir_node *node);
void ir_refresh_results(ir_region *r);
void ir_refresh_all(ir_region *r);

/* How often each value in the module is an input or a result, by its id. */
int *ir_count_uses(const ir_module *m, arena *a);

#endif
