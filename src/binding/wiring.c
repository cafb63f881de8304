/* Connects a plan's buffers to the host's arrays: straight where it can, or else through stages. */
#include "binding/binding.h"

static void add_ports(ct_binding *b, wiring *w, bool arguments, bool gradients, int *next) {
    const bound_programs *p = b->programs;
    int end = arguments ? p->argument_count : p->array_count;
    for (int i = arguments ? 0 : p->argument_count; i < end; i++)
        if (!gradients || p->arrays[i].has_gradient)
            w->ports[w->port_count++] =
                (port){&b->places[gradients ? p->array_count + i : i], .buffer = (*next)++};
}

/* Main's parameters and its results each start with a token. */
bool wiring_init(ct_binding *b, bound_pass which) {
    const bound_programs *p = b->programs;
    wiring *w = &b->passes[which];
    w->program = p->of[which];
    w->plan = program_plan(w->program);
    w->buffers = ARENA_NEW(&b->arena, void *, w->plan->main->external_count);
    w->ports = ARENA_NEW(&b->arena, port, p->array_count);
    if (!w->buffers || !w->ports) return false;

    bool backward = which == PASS_BACKWARD;
    int params = w->plan->main->region->params.count, input = 1, output = params + 1;
    add_ports(b, w, !backward, backward, &input);
    w->input_count = w->port_count;
    add_ports(b, w, backward, backward, &output);
    w->first_saved = backward ? input : output;
    w->first_variable = params - program_snapshot(w->program)->captures.in_order.count;

    double *piece = b->pieces;
    for (int i = 0; backward && i < p->piece_count; piece += p->pieces[i++].count)
        w->buffers[output + i] = piece;
    return true;
}

/* Arrays with gaps may also just be interleaved. */
static bool may_overlap(const place *a, const place *b) {
    uintptr_t first = (uintptr_t)a->host, second = (uintptr_t)b->host;
    return a->layout->bytes && b->layout->bytes && first < second + b->layout->span &&
           second < first + a->layout->span;
}

static bool do_overlap(const place *a, const place *b) {
    return may_overlap(a, b) && (a->host == b->host || (!a->layout->loops && !b->layout->loops));
}

static bool check_outputs(const ct_binding *b, const wiring *w, const char *who) {
    const bound_programs *p = b->programs;
    for (const port *one = w->ports + w->input_count; one < w->ports + w->port_count; one++)
        for (const port *other = w->ports + w->input_count; other < one; other++)
            if (do_overlap(one->place, other->place))
                return fail(run_error(b), CT_ERROR_ARGUMENT, "%s: %s%s and %s overlap", who,
                            w == &b->passes[PASS_BACKWARD] ? "the gradients of " : "",
                            array_name(p, (int)(other->place->layout - p->arrays)).text,
                            array_name(p, (int)(one->place->layout - p->arrays)).text);
    return true;
}

/* Whether the plan could write the output while the input, as the host has it, is still needed. A
 * run that fails must leave that as it was. */
static bool endangers(const wiring *w, const port *output, const port *input) {
    const place *to = output->place, *from = input->place;
    if (!may_overlap(to, from)) return false;
    return input->is_staged || to->host != from->host || to->layout->bytes != from->layout->bytes ||
           !plan_may_overwrite(w->plan, input->buffer, output->buffer);
}

static bool needs_stage(const ct_binding *b, const wiring *w, const port *p) {
    if (b->memory->queue || !array_is_dense(p->place->layout, p->place->host)) return true;
    for (int i = 0; p >= w->ports + w->input_count && i < w->input_count; i++)
        if (endangers(w, p, &w->ports[i])) return true;
    return false;
}

bool wiring_settle(ct_binding *b, wiring *w, const char *who) {
    if (!check_outputs(b, w, who)) return false;
    for (port *p = w->ports; p < w->ports + w->port_count; p++) {
        place *at = p->place;
        p->is_staged = at->layout->bytes && needs_stage(b, w, p);
        if (p->is_staged && !at->stage &&
            !(at->stage = b->memory->allocate(b->memory, at->layout->bytes)))
            return false;
        /* An empty array may have no address, which kernels do not expect. */
        w->buffers[p->buffer] = p->is_staged        ? at->stage
                                : at->layout->bytes ? at->host
                                                    : b->workspace;
    }
    return w->is_settled = true;
}

void wiring_copy_in(const ct_binding *b, const wiring *w) {
    for (const port *p = w->ports; p < w->ports + w->input_count; p++) {
        if (!p->is_staged) continue;
        const place *at = p->place;
        array_gather(at->layout, at->stage, at->host, b->ct->threads);
        from_mirror(b->memory, at->stage, at->layout->bytes);
    }
}

void wiring_copy_out(const ct_binding *b, const wiring *w) {
    for (const port *p = w->ports + w->input_count; p < w->ports + w->port_count; p++) {
        if (!p->is_staged) continue;
        const place *at = p->place;
        to_mirror(b->memory, at->stage, at->layout->bytes);
        array_scatter(at->layout, at->stage, at->host, b->ct->threads);
    }
}
