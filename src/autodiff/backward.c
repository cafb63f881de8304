#include "autodiff/backward.h"

#include "autodiff/rule.h"
#include "base/util.h"

#include <stdlib.h>

static backward_step *step_at(const backward_pass *p, int i) { return p->steps.items[i]; }

static bool meet(backward_pass *p, tape_node *node) {
    if (!node || node->met_by == p->serial || node->serial < p->oldest) return true;
    backward_step *step = ARENA_NEW(&p->arena, backward_step, 1);
    if (!list_push(&p->arena, &p->steps, step)) return false;
    step->node = node;
    node->met_by = p->serial;
    node->step = step;
    return true;
}

static int newest_first(const void *a, const void *b) {
    uint64_t first = (*(backward_step *const *)a)->node->serial,
             second = (*(backward_step *const *)b)->node->serial;
    return (first < second) - (first > second);
}

static bool meet_awaited(backward_pass *p) {
    const tape *t = &p->ct->tape;
    for (tape_node *node = t->awaited; node && node->serial > t->awaited_after;
         node = node->older_awaited) {
        p->oldest = 0; /* It would cut the tape at another place on each rank. */
        if (!meet(p, node)) return false;
        node->step->is_awaited = p->has_awaited = true;
    }
    return true;
}

/* The reverse of the order of recording visits a node after all its users, and frees memory in the
 * order in which it was taken. */
bool backward_begin(backward_pass *p, ct_context *ct, const tuple *roots, uint64_t oldest) {
    *p = (backward_pass){ct, {.env = &ct->env}, .serial = ++ct->tape.serial, .oldest = oldest};
    if (!meet_awaited(p)) return false;
    for (size_t i = 0; i < roots->count; i++)
        if (!meet(p, node_behind(roots->items[i]))) return false;
    for (int i = 0; i < p->steps.count; i++) {
        const tape_node *node = step_at(p, i)->node;
        for (int j = 0; j < node->form.input_count; j++)
            if (!meet(p, node->inputs[j].node)) return false;
    }
    if (p->steps.count) qsort(p->steps.items, (size_t)p->steps.count, sizeof(void *), newest_first);

    int slots = 0;
    for (int i = 0; i < p->steps.count; i++) {
        const node_form *form = &step_at(p, i)->node->form;
        step_at(p, i)->first_slot = slots;
        if (__builtin_add_overflow(slots, form->output_count, &slots))
            return fail(context_error(ct), CT_ERROR_LIMIT, "backward: the tape is too long");
        p->widest = (int)max_i64(p->widest, form->input_count);
    }
    p->slots = ARENA_NEW(&p->arena, object *, slots);
    p->wanted = ARENA_NEW(&p->arena, bool, slots);
    if (p->slots) p->slot_count = slots;
    return context_ok(ct);
}

int backward_slot(const backward_pass *p, tape_edge e) {
    return e.node && e.node->met_by == p->serial ? e.node->step->first_slot + e.output : -1;
}

static bool can_run(const backward_pass *p, const tape_node *node) {
    return !node->freed ||
           fail(context_error(p->ct), CT_ERROR_ARGUMENT,
                "backward: an earlier pass has freed what %s saved; set `keep` in the options of "
                "that pass, or compute the value again; if a variable carries it from step to "
                "step, assign that through ct_stop_gradient%s",
                node->form.name,
                p->has_awaited ? "; a pass also runs every collective that was recorded since, so "
                                 "turn recording off for those that need no gradient"
                               : "");
}

bool backward_plan(backward_pass *p) {
    for (int i = p->steps.count - 1; i >= 0; i--) {
        backward_step *step = step_at(p, i);
        const tape_node *node = step->node;
        step->targets = ARENA_NEW(&p->arena, int, node->form.input_count);
        if (!step->targets) return false;
        step->runs = step->is_awaited || (!node->form.backward && p->wanted[step->first_slot]);
        for (int j = 0; j < node->form.input_count; j++) {
            int slot = backward_slot(p, node->inputs[j]);
            bool useful = slot >= 0 && (p->wanted[slot] || node->inputs[j].node->step->runs);
            step->targets[j] = useful ? slot : -1;
            step->runs |= useful;
        }
        if (step->runs && !can_run(p, node)) return false;
    }
    return true;
}

/* Either may be NULL: the total as zero, and the part as an earlier failure. */
static object *gradient_sum(ct_context *ct, object *total, object *part) {
    if (!total || !part) return retain(part);
    ct_scope scope = ct_scope_open(ct);
    ct_value sum = add_gradients(handle_new(ct, retain(total)), handle_new(ct, retain(part)));
    object *result = retain(handle_get(ct, sum, "backward"));
    ct_scope_close(scope);
    return result;
}

object *gradient_total(ct_context *ct, object *const *parts, int count) {
    if (count == 1) return retain(*parts);
    object *first = gradient_total(ct, parts, count / 2);
    object *second = first ? gradient_total(ct, parts + count / 2, count - count / 2) : NULL;
    object *sum = gradient_sum(ct, first, second);
    release(first);
    release(second);
    return sum;
}

static bool replace_slot(backward_pass *p, int slot, object *owned) {
    release(p->slots[slot]);
    return (p->slots[slot] = owned);
}

bool backward_add(backward_pass *p, int slot, object *cotangent) {
    return replace_slot(p, slot, gradient_sum(p->ct, p->slots[slot], cotangent));
}

/* Row-sparse gradients wait for their leaf, since adding them one by one takes quadratic time. */
static void pass_on(backward_pass *p, int slot, object *gradient) {
    if (is_tensor(gradient)) {
        backward_add(p, slot, gradient);
        return;
    }
    if (!p->sparse) p->sparse = ARENA_NEW(&p->arena, list, p->slot_count);
    if (p->sparse && list_push(&p->arena, &p->sparse[slot], gradient)) retain(gradient);
}

static void drop_sparse(list *parts) {
    while (parts->count) release(parts->items[--parts->count]);
}

static void add_sparse(backward_pass *p, int slot) {
    list *parts = &p->sparse[slot];
    object *sum = gradient_total(p->ct, (object **)parts->items, parts->count);
    drop_sparse(parts);
    backward_add(p, slot, sum);
    release(sum);
}

/* Adds a node's saved values to `t`. A recorded pass needs its outputs back on the tape. */
static tuple *add_saved(ct_context *ct, tuple *t, tape_node *node) {
    for (int i = 0; i < node->form.saved_count + node->form.output_count; i++) {
        object *saved = node->saved[i] ? node->saved[i] : ct->none;
        int output = i - node->form.saved_count;
        bool attach =
            ct->recording && output >= 0 && node->saved[i] && type_is_float(type_of(saved));
        t = tuple_add(t, attach ? node_output(node, output, saved) : retain(saved));
    }
    return t;
}

tuple *backward_saved(const backward_pass *p, const backward_step *step) {
    tape_node *node = step->node;
    if (!step->runs) return tuple_new(p->ct, 0);
    if (!node->form.backward)
        return tuple_of(p->ct, (object *[]){(object *)((tape_leaf *)node)->hook}, 1);
    size_t count = (size_t)node->form.saved_count + (size_t)node->form.output_count;
    return add_saved(p->ct, tuple_new(p->ct, count), node);
}

static tuple *arguments_of(const backward_pass *p, const backward_step *step, const tuple *saved) {
    ct_context *ct = p->ct;
    const node_form *form = &step->node->form;
    tuple *args = tuple_new(ct, (size_t)form->saved_count + 2 * (size_t)form->output_count);
    if (!saved) args = add_saved(ct, args, step->node);
    for (size_t i = 0; saved && i < saved->count; i++)
        args = tuple_add(args, retain(saved->items[i]));
    for (int i = 0; i < form->output_count; i++) {
        object *cotangent = p->slots[step->first_slot + i];
        args = tuple_add(args, retain(cotangent ? cotangent : ct->none));
    }
    return args;
}

/* Returns whether there was any. */
static bool drop_cotangents(backward_pass *p, const backward_step *step) {
    bool any = false;
    for (int slot = step->first_slot; slot < step->first_slot + step->node->form.output_count;
         slot++) {
        any |= p->slots[slot] != NULL;
        if (!p->wanted[slot]) replace_slot(p, slot, NULL);
    }
    return any;
}

typedef struct runner {
    backward_pass *p;
    bool frees;
    bool *needs;
    object **gradients;
} runner;

static void run_node(const runner *r, const backward_step *step, const tuple *saved) {
    backward_pass *p = r->p;
    tape_node *node = step->node;
    int count = node->form.input_count;
    for (int i = 0; i < count; i++) r->needs[i] = step->targets[i] >= 0;
    /* A hook may have run a pass of its own since this one was planned. */
    tuple *args = can_run(p, node) ? arguments_of(p, step, saved) : NULL;
    if (!args) return;
    if (drop_cotangents(p, step) || step->is_awaited)
        node->form.backward(p->ct, node, args, r->needs, r->gradients);
    release(args);
    if (r->frees && context_ok(p->ct)) node_free(node);

    for (int i = 0; i < count && context_ok(p->ct); i++)
        if (r->needs[i] && r->gradients[i]) pass_on(p, step->targets[i], r->gradients[i]);
    release_all(r->gradients, (size_t)count);
}

static void run_leaf(backward_pass *p, const backward_step *step, const tuple *saved) {
    object *hook = saved ? saved->items[0] : (object *)((tape_leaf *)step->node)->hook;
    int slot = step->first_slot;
    if (p->sparse && p->sparse[slot].count) add_sparse(p, slot);
    if (hook && hook != p->ct->none)
        replace_slot(p, slot, run_hook(p->ct, (function *)hook, p->slots[slot]));
}

bool backward_run(backward_pass *p, const tuple *saved, bool frees) {
    runner r = {p, frees, ARENA_NEW(&p->arena, bool, p->widest),
                ARENA_NEW(&p->arena, object *, p->widest)};
    for (int i = 0; r.needs && r.gradients && i < p->steps.count && context_ok(p->ct); i++) {
        const backward_step *step = step_at(p, i);
        const tuple *own = saved ? (tuple *)saved->items[i] : NULL;
        if (!step->runs)
            drop_cotangents(p, step);
        else if (step->node->form.backward)
            run_node(&r, step, own);
        else
            run_leaf(p, step, own);
    }
    return context_ok(p->ct);
}

void backward_free_nodes(const backward_pass *p) {
    for (int i = 0; i < p->steps.count; i++)
        if (step_at(p, i)->runs && step_at(p, i)->node->form.backward)
            node_free(step_at(p, i)->node);
}

void backward_end(backward_pass *p) {
    release_all(p->slots, (size_t)p->slot_count);
    for (int i = 0; p->sparse && i < p->slot_count; i++) drop_sparse(&p->sparse[i]);
    arena_free(&p->arena);
}
