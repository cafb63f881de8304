/* An operator's backward function is its rule, traced and simplified once for each signature. */
#include "autodiff/rule.h"
#include "driver/recording.h"
#include "driver/snapshot.h"

static size_t operand_count(const op_def *op) {
    return (size_t)op->inputs + (size_t)op_output_count(op);
}

bool op_use_copy(op_use *to, const op_use *from, arena *a) {
    const op_def *op = from->op;
    *to = (op_use){op, arena_copy(a, from->attrs, 1, op->attrs ? op->attrs->size : 0),
                   arena_copy(a, from->types, operand_count(op), sizeof(ir_type))};
    return to->attrs && to->types;
}

/* (inputs..., outputs..., cotangents...) -> gradients */
typedef struct op_backward {
    function function;
    arena arena;
    op_use use;
    /* By the set of outputs that have a cotangent, since a rule skips the work for the others. */
    function *simplified[1 << OP_MAX_OUTPUTS];
} op_backward;

static tuple *example_for(ct_context *ct, const op_use *use) {
    size_t operands = operand_count(use->op), outputs = (size_t)op_output_count(use->op);
    tuple *t = tuple_new(ct, operands + outputs);
    for (size_t i = 0; i < operands + outputs; i++)
        t = tuple_add(t, placeholder_new(ct, &use->types[i < operands ? i : i - outputs]));
    return t;
}

typedef struct rule_function {
    function function;
    const op_use *use;
    unsigned present;
} rule_function;

static object *call_rule(ct_context *ct, function *f, tuple *args) {
    const rule_function *r = (rule_function *)f;
    const op_def *op = r->use->op;
    const ir_type *types[OP_MAX_INPUTS];
    bool needs[OP_MAX_INPUTS];
    object *dout[OP_MAX_OUTPUTS] = {0}, *gradients[OP_MAX_INPUTS] = {0};
    for (int i = 0; i < op->inputs; i++) {
        types[i] = &r->use->types[i];
        needs[i] = type_is_float(types[i]);
    }
    for (int i = 0; i < op_output_count(op); i++)
        if (r->present >> i & 1) dout[i] = args->items[operand_count(op) + (size_t)i];

    rule_call call = {op, r->use->attrs, types, args->items, args->items + op->inputs, dout, needs};
    tuple *all =
        run_rule(ct, &call, gradients) ? tuple_of(ct, gradients, (size_t)op->inputs) : NULL;
    release_all(gradients, OP_MAX_INPUTS);
    return (object *)all;
}

static const function_kind rule_kind = {call_rule, NULL};

static function *simplify_rule(ct_context *ct, const op_backward *b, unsigned present) {
    const char *name = b->function.name;
    rule_function *r = function_new(ct, &rule_kind, sizeof *r, name, b->function.arity);
    if (!r) return NULL;
    r->use = &b->use;
    r->present = present;
    tuple *example = example_for(ct, &b->use);
    snapshot *s = snapshot_take(ct, &r->function, example, light_passes);
    function *simplified = s ? replay_new(ct, s, s->module->main, s->result, name) : NULL;
    release(s);
    release(example);
    release(r);
    return simplified;
}

static object *call_backward(ct_context *ct, function *f, tuple *args) {
    op_backward *b = (op_backward *)f;
    object *const *cotangents = args->items + operand_count(b->use.op);
    unsigned present = 0;
    for (int i = 0; i < op_output_count(b->use.op); i++)
        if (cotangents[i] != ct->none && type_is_float(type_of(cotangents[i]))) present |= 1U << i;
    if (!b->simplified[present]) b->simplified[present] = simplify_rule(ct, b, present);
    return b->simplified[present] ? function_call(ct, b->simplified[present], args) : NULL;
}

static void destroy_backward(function *f) {
    op_backward *b = (op_backward *)f;
    for (int i = 0; i < 1 << OP_MAX_OUTPUTS; i++) release(b->simplified[i]);
    arena_free(&b->arena);
}

static const function_kind backward_kind = {call_backward, destroy_backward};

static derivative *derivative_of(ct_context *ct, const op_use *use) {
    const op_def *op = use->op;
    op_backward *b = function_new(ct, &backward_kind, sizeof *b, op->name,
                                  operand_count(op) + (size_t)op_output_count(op));
    if (!b) return NULL;
    b->arena.env = &ct->env;
    tuple *example = op_use_copy(&b->use, use, &b->arena) ? example_for(ct, use) : NULL;
    return derivative_new(ct, &b->function, example, op->inputs);
}

/* (table, ids, output, cotangent), of which the table and the output are not saved. */
static bool sparse_backward(ct_context *ct, const tape_node *node, tuple *args, const bool *needs,
                            object **gradients) {
    (void)needs;
    ct_scope scope = ct_scope_open(ct);
    ct_tensor ids = handle_new(ct, retain(args->items[1]));
    ct_value sparse = lookup_gradient(ids, handle_new(ct, retain(args->items[3])));
    gradients[0] = retain(handle_get(ct, sparse, node->form.name));
    ct_scope_close(scope);
    return context_ok(ct);
}

static bool is_parameter(const tensor *t) {
    const tape_node *node = t->origin.node;
    return node && !node->form.backward && ((const tape_leaf *)node)->variable;
}

static bool add_node(ct_context *ct, const op_def *op, const node_form *form, const bool *reads,
                     tensor *const *in, object **out) {
    tape_node *node = node_new(ct, form);
    if (!node) return false;
    if (op_is_exchange(op)) node_await(node);
    for (int i = 0; i < form->input_count; i++) {
        node_connect(node, i, &in[i]->object);
        if (reads[i]) node->saved[i] = retain(in[i]);
    }
    for (int i = 0; i < form->output_count; i++) {
        object *bare = out[i];
        if (reads[form->saved_count + i]) node->saved[form->saved_count + i] = retain(bare);
        if (!type_is_float(type_of(bare))) continue;
        out[i] = node_output(node, i, bare);
        release(bare);
    }
    node_release(node);
    return context_ok(ct);
}

bool record_op(ct_context *ct, const op_use *use, derivative **cached, tensor *const *in,
               object **out) {
    const op_def *op = use->op;
    bool needs[OP_MAX_INPUTS], any_needed = op_is_exchange(op), any_float = false;
    for (int i = 0; i < op->inputs; i++) any_needed |= needs[i] = in[i]->origin.node;
    for (int i = 0; i < op_output_count(op); i++)
        any_float |= type_is_float(&use->types[op->inputs + i]);
    if (!any_needed || !any_float || !op->grad) return true;

    node_form form = {op->name, sparse_backward, NULL, op->inputs, op->inputs, op_output_count(op)};
    if (op == &op_lookup && is_parameter(in[0]))
        return add_node(ct, op, &form, (const bool[OP_MAX_INPUTS + OP_MAX_OUTPUTS]){[1] = true}, in,
                        out);

    if (!*cached) *cached = derivative_of(ct, use);
    const bool *reads = *cached ? derivative_reads(ct, *cached, needs) : NULL;
    form.backward = derivative_run;
    form.data = (object *)*cached;
    return reads && add_node(ct, op, &form, reads, in, out);
}
