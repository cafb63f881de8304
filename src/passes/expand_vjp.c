#include "autodiff/reverse.h"
#include "passes/pass.h"

#include <cotan/grad.h>

typedef struct expander {
    pass_state *p;
    map started, finished; /* Sets of functions. */
    map derivatives;
} expander;

static bool visit(ir_node *node, void *user);

static bool expand_function(expander *e, ir_function *f) {
    if (map_get(&e->finished, f)) return true;
    if (map_get(&e->started, f))
        return fail(context_error(e->p->ct), CT_ERROR_UNSUPPORTED,
                    "grad: %s takes the derivative of a call to itself, which has no finite order",
                    f->name);
    if (!map_add(&e->started, f) || !ir_walk(f->body, visit, e)) return false;
    ir_refresh_all(f->body);
    return map_add(&e->finished, f);
}

/* Expanding one may add calls of others. */
static bool expand_callees(expander *e, ir_region *r) {
    for (int known = -1;;) {
        map callees = {.arena = &e->p->scratch};
        if (!ir_callees(r, &callees)) return false;
        if (known == map_count(&e->finished)) return true;
        known = map_count(&e->finished);
        for (int i = 0; i < map_count(&callees); i++)
            if (!expand_function(e, map_key(&callees, i))) return false;
    }
}

/* With assignments forwarded to later reads, a gradient flows through a variable. Gives what stands
 * in the region for each input to differentiate by: a parameter, or a variable's one read. */
static ir_value **prepare(expander *e, const ir_node *node, int count) {
    ir_region *r = ir_region_of(node, 0);
    map reads = {.arena = &e->p->scratch};
    ir_refresh_all(r);
    if (!expand_callees(e, r) || !promote_variables(e->p, r, &reads)) return NULL;
    /* Inner derivatives each bring a forward pass. Once merged, they share a backward pass too. */
    merge_common_subexpressions(e->p, r);
    hoist_all_invariants(r);
    ir_value **wrt = ARENA_NEW(&e->p->scratch, ir_value *, count);
    for (int i = 1; wrt && i <= count; i++)
        wrt[i - 1] = i < r->params.count ? ir_param(r, i) : map_get(&reads, node->inputs[i]);
    return wrt;
}

/* Runs the backward pass once for each row of the seeds, in a scan. */
static bool reverse_batched(ct_context *ct, reversal *job, ir_value **seeds) {
    loop_attrs attrs = {.length = seeds[0]->type.shape.dims[0]};
    ir_node *scan = emit_loop(job->at, &op_scan, attrs, job->token);
    if (!scan) return false;
    ir_region *body = ir_region_of(scan, 0);
    for (int i = 0; i < job->seed_count; i++) seeds[i] = add_sliced(scan, seeds[i]);
    job->at = ir_end(body);
    job->token = ir_param(body, 0);
    if (ct_failed(ct) || !reverse(ct, job)) return false;

    body->results.items[0] = job->token;
    job->token = scan->outputs[0];
    for (int i = 0; i < job->wrt_count; i++)
        job->gradients[i] = add_stacked(scan, job->gradients[i]);
    return context_ok(ct);
}

/* Appends the backward pass to the node's region, and the gradients to its results. */
static bool differentiate(expander *e, ir_node *node, ir_node **last_forward) {
    ir_region *r = ir_region_of(node, 0);
    arena *a = &e->p->scratch;
    int values = r->results.count, count = node->output_count - values,
        seed_count = node->input_count - 1 - count;
    ir_value **wrt = prepare(e, node, count), **gradients = ARENA_NEW(a, ir_value *, count);
    ir_value **seeds =
        arena_copy(a, node->inputs + 1 + count, (size_t)seed_count, sizeof(ir_value *));
    if (!wrt || !gradients || !seeds) return false;
    bool batched = ((const vjp_attrs *)node->attrs)->batched;
    for (int i = 0; !batched && i < seed_count; i++)
        if (is_zeros(seeds[i])) seeds[i] = NULL;

    *last_forward = r->last;
    reversal job = {r,          r->last,   &e->derivatives, wrt,      count, seeds,
                    seed_count, ir_end(r), ir_result(r, 0), gradients};
    if (!(batched ? reverse_batched(e->p->ct, &job, seeds) : reverse(e->p->ct, &job))) return false;
    r->results.items[0] = job.token;
    for (int i = 0; i < count; i++)
        if (!ir_add_result(r, gradients[i]
                                  ? gradients[i]
                                  : emit_zeros(ir_end(r), &node->outputs[values + i]->type)))
            return false;
    return true;
}

/* The region is differentiated before its parameters give way to the node's inputs. So a value that
 * is both an input and a capture counts only as the input, and nested derivatives stay apart. */
static bool visit(ir_node *node, void *user) {
    if (node->op != &op_vjp) return true;
    expander *e = user;
    ir_region *r = ir_region_of(node, 0);
    ir_node *last_forward, *before = node->previous, *after = node->next;
    ir_refresh(node);
    int functions = e->p->module->functions.count;
    /* A user's rule may map or take derivatives itself. */
    if (!differentiate(e, node, &last_forward) || !vectorize_from(e->p, r, functions) ||
        !ir_walk(r, visit, e))
        return false;
    ir_splice(node, r);
    e->p->changed = true;

    int64_t effects = ((const vjp_attrs *)node->attrs)->effects;
    if (effects == CT_EFFECTS_WHOLE) return true;
    ir_region *parent = node->parent;
    ir_node *first = before && effects == CT_EFFECTS_INPUTS ? before->next : parent->first;
    last_forward = last_forward ? last_forward : before;
    return advance_effects(e->p, parent, first, last_forward ? last_forward->next : parent->first,
                           after);
}

static expander new_expander(pass_state *p) {
    return (expander){p, {.arena = &p->scratch}, {.arena = &p->scratch}, {.arena = &p->scratch}};
}

bool expand_vjp(pass_state *p, ir_node *node) {
    expander e = new_expander(p);
    return visit(node, &e);
}

static void run(pass_state *p) {
    expander e = new_expander(p);
    bool ok = ir_walk(p->module->main, visit, &e);
    for (int i = 0; ok && i < p->module->functions.count; i++)
        ok = expand_function(&e, p->module->functions.items[i]);
}

const pass pass_expand_vjp = {.name = "expand_vjp", .run = run, .lowers = true};
