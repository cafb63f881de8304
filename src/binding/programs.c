/* The function is wrapped so that it takes and gives the arrays as stored. The tape's machinery
 * then splits that in two, and each half is wrapped again into an ordinary program. */
#include "binding/programs.h"

#include "base/util.h"
#include "binding/flat.h"
#include "core/tape.h"
#include "driver/parallel.h"
#include "driver/recording.h"
#include "ir/edit.h"

#include <cotan/ops.h>
#include <stdio.h>

static void destroy_programs(object *o) {
    bound_programs *p = (bound_programs *)o;
    for (int i = 0; i < PASS_COUNT; i++) release(p->of[i]);
    arena_free(&p->arena);
}

static const object_class programs_class = {"bound programs", destroy_programs};

bound_programs *bound_programs_new(ct_context *ct, int argument_count, int array_count) {
    bound_programs *p = object_new(&ct->env, &programs_class, sizeof *p);
    if (!p) return NULL;
    p->arena.env = &ct->env;
    p->argument_count = argument_count;
    p->array_count = array_count;
    p->arrays = ARENA_NEW(&p->arena, array_layout, array_count);
    if (p->arrays) return p;
    release(p);
    return NULL;
}

short_text array_name(const bound_programs *p, int index) {
    short_text name;
    bool is_argument = index < p->argument_count;
    snprintf(name.text, sizeof name.text, "%s %d", is_argument ? "argument" : "result",
             is_argument ? index : index - p->argument_count);
    return name;
}

typedef struct builder {
    ct_context *ct;
    bound_programs *programs;
    function *f;
    compilation how;
    map parameters;

    pure_function pure;
    split *split;
    const bool *reads; /* For each argument of the backward half. NULL if there is no such half. */
    tuple *saved;      /* A placeholder for each that the forward half has to save. */
} builder;

static int result_count(const bound_programs *p) { return p->array_count - p->argument_count; }

/* A function that is only traced, while its builder lasts. */
typedef struct wrapper {
    function function;
    builder *builder;
    tuple *(*body)(builder *b, tuple *args);
} wrapper;

static object *call_wrapper(ct_context *ct, function *f, tuple *args) {
    const wrapper *w = (wrapper *)f;
    ct_scope scope = ct_scope_open(ct);
    tuple *results = w->body(w->builder, args);
    ct_scope_close(scope);
    return (object *)results;
}

static const function_kind wrapper_kind = {call_wrapper, NULL};

static function *wrap(builder *b, tuple *(*body)(builder *, tuple *), const tuple *example) {
    wrapper *w =
        example ? function_new(b->ct, &wrapper_kind, sizeof *w, b->f->name, example->count) : NULL;
    if (!w) return NULL;
    w->builder = b;
    w->body = body;
    return &w->function;
}

static bool compile(builder *b, bound_pass which, tuple *(*body)(builder *, tuple *),
                    tuple *example) {
    function *f = wrap(b, body, example);
    if (f) b->programs->of[which] = program_new(b->ct, f, example, &b->how);
    release(f);
    return context_ok(b->ct);
}

static ct_tensor handle_to(const builder *b, object *o) { return handle_new(b->ct, retain(o)); }

/* A constant too becomes a value of the trace, and so a result of the plan. */
static tuple *add_traced(const builder *b, tuple *to, ct_tensor x) {
    return tuple_add(to, tree_lift(b->ct, handle_get(b->ct, x, "binding_new"), "binding_new"));
}

static tuple *add_placeholder(const builder *b, tuple *to, const ir_type *type) {
    return tuple_add(to, placeholder_new(b->ct, type));
}

/* ---- The call ---- */

static bool check_results(const builder *b, const tuple *results) {
    const bound_programs *p = b->programs;
    error *e = context_error(b->ct);
    if (results->count != (size_t)result_count(p))
        return fail(e, CT_ERROR_ARGUMENT,
                    "binding_new: %s returns %zu tensors, but got arrays for %d", b->f->name,
                    results->count, result_count(p));
    for (int i = 0; i < result_count(p); i++) {
        const ir_type *got = type_of(results->items[i]),
                      *room = &p->arrays[p->argument_count + i].type;
        if (!type_equal(got, room))
            return fail(e, CT_ERROR_ARGUMENT,
                        "binding_new: result %d of %s is %s, but its array is %s", i, b->f->name,
                        type_name(got).text, type_name(room).text);
    }
    return true;
}

static tuple *call_on_stored(builder *b, tuple *stored) {
    ct_context *ct = b->ct;
    const array_layout *l = b->programs->arrays;
    tuple *args = tuple_new(ct, stored->count);
    for (size_t i = 0; i < stored->count; i++)
        args = add_traced(b, args, array_from_stored(l++, handle_to(b, stored->items[i])));
    object *tree = call_and_read(ct, b->f, args);
    tuple *results = tree_tensors(ct, tree);
    tuple *all = results && check_results(b, results) ? tuple_new(ct, results->count) : NULL;
    for (size_t i = 0; all && i < results->count; i++, l++) {
        ct_tensor x = array_to_stored(l, handle_to(b, results->items[i]));
        bool is_cut_off = !l->has_gradient && type_is_float(&l->type);
        all = add_traced(b, all, is_cut_off ? ct_stop_gradient(x) : x);
    }
    release(results);
    release(tree);
    return all;
}

/* ---- The forward pass ---- */

static int input_count(const builder *b) { return b->split->input_count; }

/* Those arguments of the backward half that are not cotangents. */
static int savable_count(const builder *b) {
    return b->reads ? input_count(b) + b->split->residual_count + b->split->output_count : 0;
}

static tuple *add_saved(const builder *b, tuple *to, const tuple *inputs, const tuple *outputs) {
    const split *s = b->split;
    object *const *residual = outputs->items + s->output_count;
    for (int i = 0; i < savable_count(b); i++) {
        int as_output = i - s->input_count - s->residual_count;
        if (!b->reads[i]) continue;
        to = tuple_add(to, retain(i < s->input_count ? inputs->items[i]
                                  : as_output < 0    ? *residual++
                                                     : outputs->items[as_output]));
    }
    return to;
}

static tuple *run_forward(builder *b, tuple *args) {
    ct_context *ct = b->ct;
    tuple *inputs = tuple_new(ct, (size_t)input_count(b));
    for (size_t i = 0; i < args->count; i++) inputs = tuple_add(inputs, retain(args->items[i]));
    for (int i = 0; i < b->pure.reads.count; i++)
        inputs = tuple_add(inputs, value_of(ct, b->pure.reads.items[i]));
    tuple *outputs =
        (tuple *)function_call(ct, b->reads ? b->split->forward : b->pure.function, inputs);

    int results = result_count(b->programs);
    tuple *all = outputs ? tuple_new(ct, (size_t)results + b->saved->count) : NULL;
    if (all) {
        for (int i = 0; i < b->pure.assigns.count; i++)
            trace_assign(ct, b->pure.assigns.items[i], outputs->items[results + i]);
        for (int i = 0; i < results; i++) all = tuple_add(all, retain(outputs->items[i]));
        all = add_saved(b, all, inputs, outputs);
    }
    release(outputs);
    release(inputs);
    return all;
}

/* ---- The backward pass ---- */

static tuple *backward_arguments(const builder *b, const tuple *args) {
    const bound_programs *p = b->programs;
    object *const *cotangent = args->items;
    object *const *saved = args->items + args->count - b->saved->count;
    tuple *all = tuple_new(b->ct, b->split->derivative->example->count);
    for (int i = 0; i < savable_count(b); i++)
        all = tuple_add(all, retain(b->reads[i] ? *saved++ : b->ct->none));
    for (int i = p->argument_count; i < p->argument_count + b->split->output_count; i++) {
        bool is_given = i < p->array_count && p->arrays[i].has_gradient;
        all = tuple_add(all, retain(is_given ? *cotangent++ : b->ct->none));
    }
    return all;
}

/* CT_NONE stands for zeros. */
static ct_tensor gradient_at(const builder *b, const tuple *gradients, int input) {
    return gradients ? handle_to(b, gradients->items[input]) : CT_NONE;
}

static tuple *add_pieces(builder *b, tuple *to, const tuple *gradients) {
    bound_programs *p = b->programs;
    for (int i = 0; i < b->pure.reads.count; i++) {
        const flat_piece *piece = map_get(&b->parameters, b->pure.reads.items[i]);
        ct_tensor gradient = gradient_at(b, gradients, p->argument_count + i);
        if (!piece || !gradient.context) continue;
        p->pieces[p->piece_count++] = *piece;
        to = add_traced(b, to, ct_cast(gradient, CT_F64));
    }
    return to;
}

static tuple *run_backward(builder *b, tuple *args) {
    ct_context *ct = b->ct;
    const bound_programs *p = b->programs;
    tuple *gradients = NULL;
    if (b->reads)
        gradients = (tuple *)function_call_with(ct, b->split->derivative->backward,
                                                backward_arguments(b, args));
    tuple *all = tuple_new(ct, (size_t)input_count(b));
    for (int i = 0; i < p->argument_count; i++) {
        if (!p->arrays[i].has_gradient) continue;
        const ir_type *type = &p->arrays[i].stored;
        ct_tensor gradient = gradient_at(b, gradients, i);
        if (!gradient.context) gradient = ct_full(ct, type->dtype, dims_of(&type->shape), 0);
        all = add_traced(b, all, gradient);
    }
    all = add_pieces(b, all, gradients);
    release(gradients);
    return all;
}

/* ---- Splitting ---- */

static bool can_differentiate(ct_context *ct, const variable *v, bool is_wanted) {
    if (is_wanted && v->leaf && v->leaf->hook)
        return fail(context_error(ct), CT_ERROR_UNSUPPORTED,
                    "binding_new: \"%s\" has a hook, which a binding cannot run; use ct_hook where "
                    "it is read",
                    v->name);
    return variable_is_plain(ct, v);
}

static bool split_pure(builder *b, const tuple *args) {
    ct_context *ct = b->ct;
    size_t count = b->pure.function->arity;
    bool *needs = ARENA_NEW(b->parameters.arena, bool, count);
    tuple *example = needs ? tuple_new(ct, count) : NULL;
    for (size_t i = 0; example && i < args->count; i++) {
        needs[i] = b->programs->arrays[i].has_gradient;
        example = tuple_add(example, retain(args->items[i]));
    }
    for (size_t i = args->count; example && i < count; i++) {
        const variable *v = b->pure.reads.items[i - args->count];
        needs[i] = map_get(&b->parameters, v);
        can_differentiate(ct, v, needs[i]);
        example = add_placeholder(b, example, &v->type);
    }
    if (context_ok(ct))
        b->split = split_new(ct, b->pure.function, example, needs, result_count(b->programs));
    release(example);
    /* The split's own list also has what a second derivative would read. */
    if (b->split && b->split->derivative)
        b->reads = derivative_reads(ct, b->split->derivative, needs);
    return context_ok(ct);
}

static bool lay_out_record(builder *b) {
    bound_programs *p = b->programs;
    p->saved_offsets = ARENA_NEW(&p->arena, size_t, savable_count(b));
    b->saved = p->saved_offsets ? tuple_new(b->ct, (size_t)savable_count(b)) : NULL;
    for (int i = 0; b->saved && i < savable_count(b); i++) {
        if (!b->reads[i]) continue;
        const ir_type *type = type_of(b->split->derivative->example->items[i]);
        p->saved_offsets[p->saved_count++] = p->saved_bytes;
        p->saved_bytes += align_up(storage_bytes(type), CACHE_LINE);
        b->saved = add_placeholder(b, b->saved, type);
    }
    return b->saved;
}

static bool compile_backward(builder *b) {
    const bound_programs *p = b->programs;
    tuple *cotangents = tuple_new(b->ct, (size_t)result_count(p));
    for (int i = p->argument_count; i < p->array_count; i++)
        if (p->arrays[i].has_gradient)
            cotangents = add_placeholder(b, cotangents, &p->arrays[i].stored);
    tuple *example = tuple_joined(b->ct, cotangents, b->saved);
    bool ok = compile(b, PASS_BACKWARD, run_backward, example);
    release(example);
    release(cotangents);
    return ok;
}

static bool compile_passes(builder *b, tuple *example) {
    function *whole = wrap(b, call_on_stored, example);
    recordable *r = whole ? recordable_new(b->ct, whole, example, RECORDED_AS_CONSTANTS) : NULL;
    if (r) b->pure = recordable_as_pure(r);
    bool ok = r && split_pure(b, example) && lay_out_record(b) &&
              compile(b, PASS_FORWARD, run_forward, example) && compile_backward(b);
    release(b->saved);
    release(b->split);
    release(r);
    release(whole);
    return ok;
}

/* Maps each parameter to its piece. */
static bool place_parameters(builder *b, ct_value parameters) {
    bound_programs *p = b->programs;
    map set = {.arena = b->parameters.arena};
    p->flat_size = flat_parameters(b->ct, parameters, "binding_new", &set);
    p->pieces = ARENA_NEW(&p->arena, flat_piece, map_count(&set));
    flat_piece piece = {0};
    for (int i = 0; i < map_count(&set); i++) {
        piece = (flat_piece){piece.start + piece.count, type_count(type_of(map_key(&set, i)))};
        map_put(&b->parameters, map_key(&set, i), arena_copy(set.arena, &piece, 1, sizeof piece));
    }
    return context_ok(b->ct);
}

static bool any_gradient(const bound_programs *p, int first, int end) {
    for (int i = first; i < end; i++)
        if (p->arrays[i].has_gradient) return true;
    return false;
}

static bool compile_all(builder *b, ct_value parameters) {
    const bound_programs *p = b->programs;
    bool has_cotangent = any_gradient(p, p->argument_count, p->array_count);
    if (!has_cotangent && (parameters.context || any_gradient(p, 0, p->argument_count)))
        return fail(context_error(b->ct), CT_ERROR_ARGUMENT,
                    "binding_new: gradients are asked for, but no result has a cotangent; set a "
                    "result's `gradient`");
    tuple *example = tuple_new(b->ct, (size_t)p->argument_count);
    for (int i = 0; i < p->argument_count; i++)
        example = add_placeholder(b, example, &p->arrays[i].stored);
    bool ok = compile(b, PASS_CALL, call_on_stored, example) &&
              (!has_cotangent || (place_parameters(b, parameters) && compile_passes(b, example)));
    release(example);
    return ok;
}

/* ---- What a run needs ---- */

static bool is_no_host_call(ir_node *node, void *user) {
    (void)user;
    return node->op != &op_host;
}

static bool needs_context(const plan *p) {
    for (int i = 0; i < p->main->region->params.count; i++)
        if (p->assigns[i]) return true;
    return p->device->queue || p->meshes.count || !ir_walk_module(p->module, is_no_host_call, NULL);
}

/* A run that leaves the context alone cannot compute first values. */
static bool fill_variables(ct_context *ct, const program *p) {
    const list *all = &program_snapshot(p)->captures.in_order;
    for (int i = 0; i < all->count; i++) {
        variable *v = ((const capture *)all->items[i])->variable;
        if (!variable_is_cached(v) && !variable_is_whole(ct, v)) return false;
    }
    return true;
}

bool bound_programs_compile(ct_context *ct, bound_programs *p, function *f, ct_value parameters) {
    function *unbound = closure_arguments(&f->object) ? f->inner : f;
    if (parallel_inside(unbound))
        return fail(context_error(ct), CT_ERROR_UNSUPPORTED,
                    "binding_new: %s comes from ct_parallel; bind a function of this rank's own "
                    "arrays, with its collectives written out",
                    f->name);
    arena scratch = {.env = &ct->env};
    builder b = {ct, p, f, .parameters = {.arena = &scratch}};
    jit_source(unbound, &b.how);
    bool ok = compile_all(&b, parameters);
    arena_free(&scratch);
    for (int i = 0; ok && i < PASS_COUNT && p->of[i]; i++) {
        p->uses_context |= needs_context(program_plan(p->of[i]));
        ok = fill_variables(ct, p->of[i]);
    }
    return ok;
}
