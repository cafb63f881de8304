/* Making, moving and freeing bindings. */
#include "binding/binding.h"

#include "backends/cpu/cpu.h"
#include "base/float_mode.h"
#include "base/util.h"

#include <stdio.h>

enum { MAX_ARRAYS = 1 << 16 };

static void give_back(const ct_binding *b, void *block, size_t bytes) {
    if (block) b->memory->deallocate(b->memory, block, bytes);
}

static void give_all_back(ct_binding *b) {
    binding_free_records(b);
    for (int i = 0; b->places && i < 2 * b->programs->array_count; i++)
        give_back(b, b->places[i].stage, b->places[i].layout->bytes);
    give_back(b, b->pieces, b->piece_bytes);
    give_back(b, b->workspace, b->workspace_bytes);
}

static void destroy_binding(object *o) {
    ct_binding *b = (ct_binding *)o;
    if (b->memory) give_all_back(b);
    release(b->memory);
    arena_free(&b->arena);
    env_trim(&b->env);
    release(b->programs);
}

static const object_class binding_class = {"a binding", destroy_binding};

static bool take_memory(ct_binding *b) {
    const bound_programs *p = b->programs;
    b->memory = p->uses_context ? retain(b->ct->device)
                                : cpu_device_new(&b->env, "generic", b->ct->threads);
    if (!b->memory) return false;
    for (int i = 0; i < PASS_COUNT && p->of[i]; i++)
        b->workspace_bytes =
            max_size(b->workspace_bytes, program_plan(p->of[i])->main->workspace_bytes);
    for (int i = 0; i < p->piece_count; i++)
        b->piece_bytes += (size_t)p->pieces[i].count * sizeof(double);
    b->workspace = b->memory->allocate(b->memory, b->workspace_bytes);
    if (p->piece_count) b->pieces = b->memory->allocate(b->memory, b->piece_bytes);
    b->places = ARENA_NEW(&b->arena, place, 2 * p->array_count);
    for (int i = 0; b->places && i < 2 * p->array_count; i++)
        b->places[i].layout = &p->arrays[i % p->array_count];
    return b->places && !failed(run_error(b));
}

/* It has no addresses yet, and may have failed. */
static ct_binding *binding_for(ct_context *ct, bound_programs *p) {
    ct_binding *b = object_new(&ct->env, &binding_class, sizeof *b);
    if (!b) return NULL;
    b->ct = ct;
    b->programs = retain(p);
    b->env = env_make(&ct->env.allocator);
    b->arena.env = &b->env;
    bool ok = take_memory(b);
    for (int i = 0; ok && i < PASS_COUNT && p->of[i]; i++) ok = wiring_init(b, (bound_pass)i);
    return b;
}

static bool is_sound(const ct_binding *b) {
    return b && !failed(&b->env.error) && context_ok(b->ct);
}

/* Takes the stages that it needs, and gives it to the context. Takes NULL. */
static ct_binding *finish(ct_binding *b, const char *who) {
    if (!b) return NULL;
    ct_context *ct = b->ct;
    for (int i = 0; is_sound(b) && i < PASS_COUNT && b->programs->of[i]; i++)
        wiring_settle(b, &b->passes[i], who);
    if (failed(&b->env.error)) ct_fail(ct, b->env.error.code, "%s", b->env.error.message);
    ct_value scoped = handle_new(ct, b), kept = ct_keep(scoped);
    ct_drop(scoped);
    if (ct_failed(ct)) return NULL;
    b->handle = kept;
    return b;
}

static bool set_addresses(ct_binding *b, int index, char *data, char *gradient, const char *who) {
    const bound_programs *p = b->programs;
    const array_layout *l = &p->arrays[index];
    if (l->bytes && !data)
        return fail(&b->env.error, CT_ERROR_ARGUMENT, "%s: the data of %s is NULL", who,
                    array_name(p, index).text);
    if (l->bytes && l->has_gradient != (gradient != NULL))
        return fail(&b->env.error, CT_ERROR_ARGUMENT, "%s: %s was bound %s a gradient", who,
                    array_name(p, index).text, l->has_gradient ? "with" : "without");
    b->places[index].host = data ? data + l->start : NULL;
    b->places[p->array_count + index].host = gradient ? gradient + l->start : NULL;
    for (int i = 0; i < PASS_COUNT; i++) b->passes[i].is_settled = false;
    return true;
}

static bool read_array(ct_context *ct, bound_programs *p, int index, const ct_array *a) {
    char who[64];
    snprintf(who, sizeof who, "binding_new: %.32s", array_name(p, index).text);
    array_layout *l = &p->arrays[index];
    if (!array_read_layout(ct, who, a, l)) return false;
    bool is_result = index >= p->argument_count;
    if ((l->may_overlap_itself && (is_result || l->has_gradient)) ||
        (is_result && l->bytes != type_bytes(&l->type)))
        return fail(context_error(ct), CT_ERROR_ARGUMENT,
                    "%s: %s written, so each stride must step over all the smaller ones, in bytes",
                    who, is_result ? "it is" : "its gradient is");
    return true;
}

static bool check_lists(ct_context *ct, const function *f, const ct_array *arguments,
                        size_t argument_count, const ct_array *results, size_t result_count) {
    error *e = context_error(ct);
    if (ct->trace)
        return fail(e, CT_ERROR_ARGUMENT, "binding_new: it cannot be called while tracing");
    if ((argument_count && !arguments) || (result_count && !results))
        return fail(e, CT_ERROR_ARGUMENT, "binding_new: a list of arrays is NULL");
    if (argument_count != f->arity)
        return fail(e, CT_ERROR_ARGUMENT,
                    "binding_new: %s takes %zu arguments, but got arrays for %zu", f->name,
                    f->arity, argument_count);
    return (argument_count <= MAX_ARRAYS && result_count <= MAX_ARRAYS) ||
           fail(e, CT_ERROR_LIMIT, "binding_new: a list has over %d arrays", MAX_ARRAYS);
}

ct_binding *ct_binding_new(ct_function handle, const ct_array *arguments, size_t argument_count,
                           const ct_array *results, size_t result_count,
                           const ct_binding_options *options) {
    QUIET_FLOATS();
    ct_context *ct = handle.context;
    ct_binding_options o = CT_BINDING_DEFAULTS;
    function *f = handle_get_as(ct, handle, &function_class, "binding_new");
    if (!f || !cti_read_options(ct, "binding_new", options, &o) ||
        !check_lists(ct, f, arguments, argument_count, results, result_count))
        return NULL;

    int inputs = (int)argument_count, count = inputs + (int)result_count;
    bound_programs *p = bound_programs_new(ct, inputs, count);
    for (int i = 0; context_ok(ct) && i < count; i++)
        read_array(ct, p, i, i < inputs ? &arguments[i] : &results[i - inputs]);
    retain(f); /* Its body may drop the caller's handle. */
    bool compiled = context_ok(ct) && bound_programs_compile(ct, p, f, o.parameters);
    ct_binding *b = compiled ? binding_for(ct, p) : NULL;
    release(f);
    release(p);
    for (int i = 0; is_sound(b) && i < count; i++) {
        const ct_array *a = i < inputs ? &arguments[i] : &results[i - inputs];
        set_addresses(b, i, a->data, a->gradient, "binding_new");
    }
    return finish(b, "binding_new");
}

ct_binding *ct_binding_copy(const ct_binding *binding) {
    if (!binding || ct_failed(binding->ct)) return NULL;
    ct_binding *b = binding_for(binding->ct, binding->programs);
    for (int i = 0; is_sound(b) && i < 2 * b->programs->array_count; i++)
        b->places[i].host = binding->places[i].host;
    return finish(b, "binding_copy");
}

void ct_binding_free(ct_binding *binding) {
    if (binding) ct_drop(binding->handle);
}

ct_status ct_binding_move(ct_binding *b, size_t index, void *data, void *gradient) {
    if (!b) return CT_ERROR_HANDLE;
    error *e = &b->env.error;
    e->code = CT_OK;
    if (b->is_running)
        fail(e, CT_ERROR_ARGUMENT, "binding_move: the binding is running");
    else if (index >= (size_t)b->programs->array_count)
        fail(e, CT_ERROR_ARGUMENT,
             "binding_move: there is no array %zu among %d, which count from 0", index,
             b->programs->array_count);
    else
        set_addresses(b, (int)index, data, gradient, "binding_move");
    return e->code;
}

const char *ct_binding_error(const ct_binding *binding) {
    if (!binding) return "there is no binding; the context's error says why";
    return failed(&binding->env.error) ? binding->env.error.message : "";
}
