/* Running a binding's passes. */
#include "base/float_mode.h"
#include "base/parallel.h"
#include "binding/binding.h"

#include <inttypes.h>

typedef struct request {
    bound_pass pass;
    const char *who;
    int64_t record;
    double *flat_gradient;
    int64_t count;
} request;

static bool check_request(const ct_binding *b, const request *r) {
    const bound_programs *p = b->programs;
    if (!p->of[r->pass])
        return fail(run_error(b), CT_ERROR_ARGUMENT,
                    "%s: no result was bound with a cotangent; set a result's `gradient`", r->who);
    return !r->flat_gradient || r->count == p->flat_size ||
           fail(run_error(b), CT_ERROR_ARGUMENT,
                "%s: the binding's parameters have %" PRId64
                " elements, but the vector has %" PRId64,
                r->who, p->flat_size, r->count);
}

/* A program that uses the context finds its variables by itself. */
static bool find_variables(const ct_binding *b, wiring *w, const char *who) {
    const list *all = &program_snapshot(w->program)->captures.in_order;
    for (int i = 0; i < all->count; i++) {
        const capture *c = all->items[i];
        const variable *v = c->variable;
        if (c->revision != variable_revision(v))
            return fail(run_error(b), CT_ERROR_ARGUMENT,
                        "%s: \"%s\" has been frozen, thawed, hooked or cached since the function "
                        "was bound; bind it again",
                        who, v->name);
        if (b->programs->uses_context) continue;
        if (!v->value || v->residence.mesh)
            return fail(run_error(b), CT_ERROR_ARGUMENT,
                        "%s: \"%s\" is sharded; call ct_unshard on every rank first", who, v->name);
        w->buffers[w->first_variable + i] = v->value->data;
    }
    return true;
}

static bool prepare(ct_binding *b, const request *r, record **saved) {
    wiring *w = &b->passes[r->pass];
    if (!check_request(b, r)) return false;
    if (r->pass != PASS_CALL) {
        *saved = (r->pass == PASS_FORWARD ? record_to_fill : record_to_read)(b, r->record);
        if (!*saved) return false;
        record_connect(b, *saved, w);
    }
    return (w->is_settled || wiring_settle(b, w, r->who)) && find_variables(b, w, r->who);
}

static bool run_wired(ct_binding *b, const wiring *w, box_heap *kept) {
    ct_context *ct = b->ct;
    frame f = {w->buffers,        b->workspace, run_error(b),       ct->max_iterations,
               ct->max_recursion, kept,         .memory = b->memory};
    wiring_copy_in(b, w);
    if (!(b->programs->uses_context ? program_run_in(ct, w->program, w->buffers, &f)
                                    : plan_run(w->plan, &f)))
        return false;
    wiring_copy_out(b, w);
    return !failed(run_error(b));
}

static void add_pieces(const ct_binding *b, double *restrict flat) {
    const bound_programs *p = b->programs;
    const double *restrict from = b->pieces;
    if (b->piece_bytes) to_mirror(b->memory, from, b->piece_bytes);
    for (const flat_piece *piece = p->pieces; piece < p->pieces + p->piece_count; piece++)
        for (int64_t i = piece->start; i < piece->start + piece->count; i++) flat[i] += *from++;
}

/* Other ranks must not wait for this one. */
static void abandon(const ct_binding *b, const request *r) {
    plan_abandon(b->passes[b->programs->of[r->pass] ? r->pass : PASS_CALL].plan);
}

static void run_pass(ct_binding *b, const request *r) {
    record *saved = NULL;
    if (!prepare(b, r, &saved)) {
        abandon(b, r);
        return;
    }
    bool fills = r->pass == PASS_FORWARD;
    int hosts_threads = parallel_set_threads(b->ct->threads);
    bool ok = run_wired(b, &b->passes[r->pass], fills ? &saved->boxes : NULL);
    if (hosts_threads != b->ct->threads) parallel_set_threads(hosts_threads);
    if (fills) saved->is_filled = ok;
    if (ok && r->flat_gradient) add_pieces(b, r->flat_gradient);
}

/* The run's error moves to the binding. One that was pending stops the run, and stays pending. A
 * host call may free the binding. */
static ct_status run_in_context(ct_binding *b, const request *r) {
    ct_context *ct = b->ct;
    bool was_ok = context_ok(ct);
    if (ct->trace) ct_fail(ct, CT_ERROR_ARGUMENT, "%s: it cannot be called while tracing", r->who);
    retain(b);
    b->is_running = true;
    if (context_ok(ct))
        run_pass(b, r);
    else
        abandon(b, r);
    b->is_running = false;
    ct_status status = b->env.error.code = ct_error_code(ct);
    if (status != CT_OK) b->env.error = *context_error(ct);
    if (was_ok) ct_clear_error(ct);
    release(b);
    return status;
}

static ct_status run(ct_binding *b, const request *r) {
    if (!b) return CT_ERROR_HANDLE;
    QUIET_FLOATS();
    error *e = &b->env.error;
    e->code = CT_OK;
    if (b->is_running)
        fail(e, CT_ERROR_ARGUMENT, "%s: the binding is running; call a ct_binding_copy", r->who);
    else if (b->programs->uses_context)
        return run_in_context(b, r);
    else
        run_pass(b, r);
    return e->code;
}

ct_status ct_binding_call(ct_binding *binding) {
    return run(binding, &(request){PASS_CALL, .who = "binding_call"});
}

ct_status ct_binding_forward(ct_binding *binding, int64_t number) {
    return run(binding, &(request){PASS_FORWARD, "binding_forward", .record = number});
}

ct_status ct_binding_backward(ct_binding *binding, int64_t number, double *flat_gradient,
                              int64_t count) {
    return run(binding,
               &(request){PASS_BACKWARD, "binding_backward", number, flat_gradient, count});
}
