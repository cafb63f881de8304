/* The tape's public functions, but for hooks. */
#include "autodiff/rule.h"
#include "base/float_mode.h"
#include "driver/recording.h"
#include "driver/region.h"

#include <cotan/tape.h>

bool ct_record(ct_context *ct, bool on) { return ct && set_recording(ct, on); }

static object *watch_leaf(object *leaf, void *ct) { return watched(ct, leaf); }

ct_value ct_watch(ct_value x) {
    ct_context *ct = x.context;
    object *tree = handle_get(ct, x, "watch");
    if (!tree) return poison(ct);
    return handle_new(ct, ct->trace ? retain(tree) : tree_map(ct, tree, watch_leaf, ct));
}

const char *ct_recorded_by(ct_tensor x) {
    const object *o =
        operand_type(x.context, x, "recorded_by") ? handle_get(x.context, x, "") : NULL;
    if (o && is_a(o, &variable_class)) return ct_is_trainable(x) ? ct_variable_name(x) : "";
    return o && node_behind(o) ? node_behind(o)->form.name : "";
}

/* A compiled function's node also keeps the inputs that only a recorded pass would read. */
static const bool *plain_reads(ct_context *ct, const tape_node *node) {
    size_t count = (size_t)node->form.input_count;
    bool *needs = pool_alloc(&ct->env, count);
    for (size_t i = 0; needs && i < count; i++) needs[i] = node->inputs[i].node;
    const bool *reads = needs ? derivative_reads(ct, (derivative *)node->form.data, needs) : NULL;
    pool_free(&ct->env, needs, count);
    return reads;
}

/* A tuple of what the node's backward function reads, with no value for the rest. */
static tuple *saved_trees(ct_context *ct, const tape_node *node) {
    if (!node || !node->form.backward || node->freed) return tuple_new(ct, 0);
    const bool *reads = node->form.backward == derivative_run ? plain_reads(ct, node) : NULL;
    int count = node->form.saved_count + node->form.output_count;
    tuple *trees = tuple_new(ct, (size_t)count);
    for (int i = 0; i < count; i++) {
        object *saved = !reads || reads[i] ? node->saved[i] : NULL;
        bool is_box = saved && is_tensor(saved) && type_of(saved)->kind == TYPE_BOX;
        trees = tuple_add(trees, saved && !is_box ? unrecorded(ct, saved) : retain(ct->none));
    }
    return trees;
}

ct_value ct_saved_by(ct_tensor x) {
    ct_context *ct = x.context;
    if (!operand_type(ct, x, "saved_by")) return poison(ct);
    tuple *trees = saved_trees(ct, node_behind(handle_get(ct, x, "saved_by")));
    tuple *tensors = trees ? tree_tensors(ct, &trees->object) : NULL;
    release(trees);
    return handle_new(ct, tensors);
}

bool ct_needs_gradient(ct_tensor x) {
    ct_context *ct = x.context;
    const ir_type *type = operand_type(ct, x, "needs_gradient");
    if (!type || !type_is_float(type)) return false;
    const object *o = handle_get(ct, x, "needs_gradient");
    if (is_a(o, &traced_class)) return !((const traced *)o)->unneeded;
    if (is_a(o, &tensor_class)) return node_behind(o) && !((const tensor *)o)->unneeded;
    const variable *v = (const variable *)o;
    return ct->trace || v->trainable || (v->value && v->value->origin.node);
}

static bool is_eager(ct_context *ct, const char *who) {
    return context_ok(ct) &&
           (!ct->trace ||
            fail(context_error(ct), CT_ERROR_UNSUPPORTED,
                 "%s: a traced function has no tape; use ct_grad or ct_vjp there", who));
}

/* One call of ct_backward or ct_gradients. */
typedef struct request {
    ct_context *ct;
    const char *who;
    ct_backward_options options;
    bool was_recording, ends_waiting;
    object *value;
    tuple *roots; /* The value's tensors. */
    backward_pass pass;
} request;

static bool any_recorded(const request *r) {
    if (r->pass.has_awaited) return true;
    for (size_t i = 0; i < r->roots->count; i++)
        if (node_behind(r->roots->items[i])) return true;
    return fail(
        context_error(r->ct), CT_ERROR_ARGUMENT,
        "%s: the value is not on the tape; compute it from a parameter or a watched tensor, "
        "after ct_record(ct, true)",
        r->who);
}

static bool seed_with(const object *root, object *given, void *user) {
    request *r = user;
    if (!given) return true;
    if (!tree_expect(r->ct, given, root, "backward: the cotangent must be like the value"))
        return false;
    if (is_a(given, &traced_class)) return trace_owns(r->ct, (traced *)given, r->who);
    int slot = node_behind(root) ? backward_slot(&r->pass, ((tensor *)root)->origin) : -1;
    if (slot < 0) return true;
    object *seed = r->options.record ? retain(given) : unrecorded(r->ct, given);
    bool ok = seed && backward_add(&r->pass, slot, seed);
    release(seed);
    return ok;
}

static bool seed_with_ones(object *root, void *user) {
    request *r = user;
    if (!node_behind(root)) return true;
    ct_tensor ones = ct_full(r->ct, type_of(root)->dtype, dims_of(&type_of(root)->shape), 1);
    bool ok = seed_with(root, handle_get(r->ct, ones, r->who), r) && context_ok(r->ct);
    ct_drop(ones);
    return ok;
}

/* Finds the nodes behind `y`, and seeds them. request_end must follow, even if this fails. */
static bool request_begin(request *r, const char *who, ct_value y, ct_context *ct, uint64_t oldest,
                          const ct_backward_options *options) {
    *r = (request){ct, who, CT_BACKWARD_DEFAULTS, .was_recording = ct_record(ct, true)};
    if (!is_eager(ct, who) || !cti_read_options(ct, who, options, &r->options)) return false;
    r->value = tree_read(ct, handle_get(ct, y, who));
    r->roots = tree_tensors(ct, r->value);
    set_recording(ct, r->options.record);
    if (!r->roots || !backward_begin(&r->pass, ct, r->roots, oldest) || !any_recorded(r))
        return false;
    if (!r->options.cotangent.context) return tree_each(r->value, seed_with_ones, r);
    return tree_each_like(ct, r->value, handle_get(ct, r->options.cotangent, who),
                          "backward: the cotangent must be like the value", seed_with, r);
}

static bool run_pass(request *r, bool frees) {
    const ct_backward_options *o = &r->options;
    if (!backward_plan(&r->pass)) return false;
    if (!o->compile || o->record) return backward_run(&r->pass, NULL, frees);
    if (backward_run_compiled(&r->pass) && frees) backward_free_nodes(&r->pass);
    return context_ok(r->ct);
}

/* A pass that a hook or a rule starts leaves this one's awaited nodes alone. */
static bool request_run(request *r) {
    tape *t = &r->ct->tape;
    bool frees = !r->options.keep && !r->options.record;
    uint64_t outer = t->awaited_after;
    t->awaited_after = r->pass.serial;
    bool ok = run_pass(r, frees);
    t->awaited_after = outer;
    /* After a failure too, or they might make every later pass fail. */
    r->ends_waiting = frees || !ok;
    return ok;
}

static void request_end(request *r) {
    backward_end(&r->pass);
    if (r->ends_waiting) tape_drop_awaited(r->ct, r->ct->tape.awaited_after);
    release(r->roots);
    release(r->value);
    ct_record(r->ct, r->was_recording);
}

static tape_leaf *leaf_at(const backward_pass *p, int i) {
    tape_node *node = ((backward_step *)p->steps.items[i])->node;
    return node->form.backward ? NULL : (tape_leaf *)node;
}

static int slot_at(const backward_pass *p, int i) {
    return ((backward_step *)p->steps.items[i])->first_slot;
}

/* All the sums come first, since they may fail. */
static void add_to_totals(backward_pass *p) {
    for (int i = 0; i < p->steps.count; i++) {
        const tape_leaf *l = leaf_at(p, i);
        if (l && l->total && !backward_add(p, slot_at(p, i), l->total)) return;
    }
    for (int i = 0; i < p->steps.count; i++) {
        tape_leaf *l = leaf_at(p, i);
        if (!l) continue;
        object *old = l->total;
        l->total = p->slots[slot_at(p, i)];
        p->slots[slot_at(p, i)] = old;
    }
}

void ct_backward(ct_value y, const ct_backward_options *options) {
    QUIET_FLOATS();
    request r;
    if (request_begin(&r, "backward", y, y.context, 0, options)) {
        for (int i = 0; i < r.pass.steps.count; i++)
            if (leaf_at(&r.pass, i)) r.pass.wanted[slot_at(&r.pass, i)] = true;
        if (request_run(&r)) add_to_totals(&r.pass);
    }
    request_end(&r);
}

ct_value ct_gradient_of(ct_value x) {
    ct_context *ct = x.context;
    if (!is_eager(ct, "gradient_of") || !operand_type(ct, x, "gradient_of")) return poison(ct);
    const object *o = handle_get(ct, x, "gradient_of");
    const tape_leaf *l =
        is_a(o, &variable_class) ? ((const variable *)o)->leaf : (tape_leaf *)node_behind(o);
    if (!is_a(o, &variable_class) && (!l || l->node.form.backward))
        return ct_fail(
            ct, CT_ERROR_ARGUMENT,
            "gradient_of: only parameters and watched tensors have totals; for a value in "
            "between, use ct_gradients");
    return l && l->total ? handle_new(ct, retain(l->total)) : CT_NONE;
}

static bool has_gradient_to_take(const tape_leaf *l) {
    return l->total && l->variable && l->variable->trainable;
}

ct_value ct_take_gradients(ct_context *ct) {
    if (!is_eager(ct, "take_gradients")) return poison(ct);
    size_t count = 0;
    for (const tape_leaf *l = ct->tape.first_leaf; l; l = l->next) count += has_gradient_to_take(l);
    tuple *pairs = tuple_new(ct, count);
    for (const tape_leaf *l = ct->tape.first_leaf; l; l = l->next)
        if (has_gradient_to_take(l))
            pairs = tuple_add(pairs, tuple_pair(ct, retain(l->variable), retain(l->total)));
    ct_value result = handle_new(ct, pairs);

    for (tape_leaf *l = context_ok(ct) ? retain(ct->tape.first_leaf) : NULL, *next; l; l = next) {
        if (l->variable) release_all(&l->total, 1);
        next = retain(l->next);
        node_release(&l->node);
    }
    return result;
}

/* The slot of each leaf of `wrt`, in order. */
typedef struct subjects {
    request *r;
    int *slots, count;
} subjects;

static bool can_have_gradient(const object *o) {
    return is_a(o, &variable_class) ? ((const variable *)o)->trainable
                                    : type_of(o) && type_is_float(type_of(o));
}

static tape_edge edge_of(const object *o) {
    if (is_a(o, &variable_class)) return (tape_edge){(tape_node *)((const variable *)o)->leaf, 0};
    return node_behind(o) ? ((const tensor *)o)->origin : (tape_edge){NULL, 0};
}

/* No node that is older than all the subjects leads to one. Leaving those out keeps a gradient for
 * each step of a long tape from taking quadratic time. */
static bool find_oldest(object *o, void *user) {
    uint64_t *oldest = user;
    const tape_node *node = edge_of(o).node;
    if (node && node->serial < *oldest) *oldest = node->serial;
    return true;
}

static bool want(object *o, void *user) {
    subjects *s = user;
    if (!can_have_gradient(o)) return true;
    if (is_tensor(o) && !node_behind(o))
        return fail(context_error(s->r->ct), CT_ERROR_ARGUMENT,
                    "gradients: the %s to differentiate by is not on the tape; use the result of "
                    "ct_watch",
                    type_name(type_of(o)).text);
    int slot = s->slots[s->count++] = backward_slot(&s->r->pass, edge_of(o));
    if (slot >= 0) s->r->pass.wanted[slot] = true;
    return true;
}

/* In a recorded pass even a constant gradient is on the tape, so that its own gradient is zero. */
static object *gradient_for(object *o, void *user) {
    subjects *s = user;
    ct_context *ct = s->r->ct;
    if (!can_have_gradient(o)) return retain(ct->none);
    int slot = s->slots[s->count++];
    object *gradient = slot >= 0 ? retain(s->r->pass.slots[slot]) : NULL;
    if (!gradient) gradient = (object *)tensor_zeros(ct, type_of(o));
    object *result = s->r->options.record ? watched(ct, gradient) : retain(gradient);
    release(gradient);
    return result;
}

ct_value ct_gradients(ct_value y, ct_value wrt, const ct_backward_options *options) {
    QUIET_FLOATS();
    ct_context *ct = context_of(y, wrt);
    request r;
    object *tree = retain(handle_get(ct, wrt, "gradients")), *result = NULL;
    uint64_t oldest = tree ? ct->tape.serial : 0;
    tree_each(tree, find_oldest, &oldest);
    if (request_begin(&r, "gradients", y, ct, oldest, options)) {
        size_t most = children_of(tree) ? children_of(tree)->size : 1;
        subjects s = {&r, ARENA_NEW(&r.pass.arena, int, most), 0};
        if (s.slots && tree_each(tree, want, &s) && request_run(&r))
            result = tree_map(ct, tree, gradient_for, &(subjects){&r, s.slots, 0});
    }
    request_end(&r);
    release(tree);
    return handle_new(ct, result);
}
