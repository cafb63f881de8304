#include "core/function.h"

#include "base/float_mode.h"

#include <stdalign.h>
#include <stdio.h>
#include <string.h>

/* Calls between functions use the C stack. */
enum { MAX_CALL_DEPTH = 500 };

static void destroy_function(object *o) {
    function *f = (function *)o;
    if (f->kind->destroy) f->kind->destroy(f);
    release(f->inner);
}

const object_class function_class = {"a function", destroy_function};

void *function_new(ct_context *ct, const function_kind *kind, size_t size, const char *name,
                   size_t arity) {
    function *f = object_new(&ct->env, &function_class, size);
    if (!f) return NULL;
    f->kind = kind;
    f->arity = arity;
    snprintf(f->name, sizeof f->name, "%s", name);
    return f;
}

void *function_wrap(ct_context *ct, const function_kind *kind, size_t size, function *inner) {
    if (inner->depth >= MAX_NESTING) {
        ct_fail(ct, CT_ERROR_LIMIT, "%s: functions nest over %d deep", inner->name, MAX_NESTING);
        return NULL;
    }
    function *f = function_new(ct, kind, size, inner->name, inner->arity);
    if (!f) return NULL;
    f->inner = retain(inner);
    f->depth = inner->depth + 1;
    return f;
}

object *function_call(ct_context *ct, function *f, tuple *args) {
    if (!args) return NULL;
    if (args->count != f->arity)
        ct_fail(ct, CT_ERROR_ARGUMENT, "call: %s takes %zu argument%s, but got %zu", f->name,
                f->arity, f->arity == 1 ? "" : "s", args->count);
    if (ct->call_depth == MAX_CALL_DEPTH)
        ct_fail(ct, CT_ERROR_LIMIT, "call: calls nest over %d deep in %s", MAX_CALL_DEPTH, f->name);
    if (ct_failed(ct)) return NULL;

    retain(f); /* Its body may drop the caller's handle. */
    ct->call_depth++;
    object *result = f->kind->call(ct, f, args);
    ct->call_depth--;
    release(f);
    return result;
}

object *function_call_with(ct_context *ct, function *f, tuple *owned) {
    object *result = function_call(ct, f, owned);
    release(owned);
    return result;
}

size_t ct_arity(ct_function handle) {
    const function *f = handle_get_as(handle.context, handle, &function_class, "arity");
    return f ? f->arity : 0;
}

ct_value ct_call(ct_function handle, const ct_value *args, size_t count) {
    QUIET_FLOATS();
    ct_context *ct = handle.context || !args ? handle.context : context_among(args, count);
    function *f = handle_get_as(ct, handle, &function_class, "call");
    tuple *packed = tuple_of_handles(ct, args, count, "call");
    /* Once the call has changed variables, returning its result must not fail. */
    object *result = f && packed && handle_reserve(ct) ? function_call(ct, f, packed) : NULL;
    release(packed);
    return handle_new(ct, result);
}

ct_value ct_call1(ct_function f, ct_value arg) { return ct_call(f, &arg, 1); }

/* Callbacks. */

typedef struct callback {
    function function;
    ct_callback body;
    void *user;
    void (*destroy)(void *user);
    alignas(max_align_t) char user_copy[];
} callback;

static object *call_callback(ct_context *ct, function *f, tuple *args) {
    const callback *c = (callback *)f;
    size_t bytes = args->count * sizeof(ct_value);
    ct_value *handles = pool_alloc(&ct->env, bytes);
    if (!handles) return NULL;

    ct_scope scope = scope_open_guarded(ct);
    for (size_t i = 0; i < args->count; i++) handles[i] = handle_new(ct, retain(args->items[i]));
    ct_value returned = ct_failed(ct) ? CT_NONE : c->body(handles, c->user);
    object *result = retain(handle_get(ct, returned, f->name));
    ct_scope_close(scope);
    pool_free(&ct->env, handles, bytes);
    return result;
}

static void destroy_callback(function *f) {
    const callback *c = (callback *)f;
    if (c->destroy) c->destroy(c->user);
}

static const function_kind callback_kind = {call_callback, destroy_callback};

static callback *new_callback(ct_context *ct, size_t arity, ct_callback body, void *user,
                              const ct_function_options *o) {
    if (!body) ct_fail(ct, CT_ERROR_ARGUMENT, "function_new: the body is NULL");
    if (o->user_size && (!user || o->user_size > PTRDIFF_MAX))
        ct_fail(ct, CT_ERROR_ARGUMENT, "function_new: cannot copy %zu bytes from %p", o->user_size,
                user);
    if (ct_failed(ct)) return NULL;

    callback *c = function_new(ct, &callback_kind, sizeof *c + o->user_size,
                               o->name ? o->name : "the function", arity);
    if (!c) return NULL;
    c->body = body;
    c->user = user && o->user_size ? memcpy(c->user_copy, user, o->user_size) : user;
    c->destroy = o->destroy;
    return c;
}

ct_function ct_function_new(ct_context *ct, size_t arity, ct_callback body, void *user,
                            const ct_function_options *options) {
    ct_function_options o = CT_FUNCTION_DEFAULTS;
    callback *c = NULL;
    if (cti_read_options(ct, "function_new", options, &o))
        c = new_callback(ct, arity, body, user, &o);
    /* An error that was pending leaves `o` unread, and the user's data must still be freed. */
    if (!c && options &&
        options->size >= offsetof(ct_function_options, destroy) + sizeof o.destroy &&
        options->destroy)
        options->destroy(user);
    return handle_new(ct, c);
}

void *cti_user_data(ct_function handle, ct_callback body) {
    const function *f = handle_get_as(handle.context, handle, &function_class, "user_data");
    if (f && closure_arguments(&f->object)) f = f->inner;
    const callback *c = (const callback *)f;
    return f && f->kind == &callback_kind && c->body == body ? c->user : NULL;
}

/* Closures. */

typedef struct closure {
    function function;
    tuple *bound;
} closure;

static object *call_closure(ct_context *ct, function *f, tuple *args) {
    return function_call_with(ct, f->inner, tuple_joined(ct, ((closure *)f)->bound, args));
}

static void destroy_closure(function *f) { release(((closure *)f)->bound); }

static const function_kind closure_kind = {call_closure, destroy_closure};

function *closure_new(ct_context *ct, function *f, tuple *owned) {
    closure *c = owned ? function_wrap(ct, &closure_kind, sizeof *c, f) : NULL;
    if (!c) {
        release(owned);
        return NULL;
    }
    c->bound = owned;
    c->function.arity -= owned->count;
    if (owned->depth > c->function.depth) c->function.depth = owned->depth;
    return &c->function;
}

tuple *closure_arguments(const object *o) {
    const closure *c = (const closure *)o;
    return o->class == &function_class && c->function.kind == &closure_kind ? c->bound : NULL;
}

ct_function ct_bind(ct_function handle, const ct_value *args, size_t count) {
    ct_context *ct = handle.context;
    function *f = handle_get_as(ct, handle, &function_class, "bind");
    if (!f) return poison(ct);
    if (count > f->arity)
        return ct_fail(ct, CT_ERROR_ARGUMENT,
                       "bind: cannot fix %zu arguments of %s, which takes %zu", count, f->name,
                       f->arity);

    tuple *added = tuple_of_handles(ct, args, count, "bind"),
          *earlier = closure_arguments(&f->object);
    if (!earlier) return handle_new(ct, closure_new(ct, f, added));
    tuple *all = tuple_joined(ct, earlier, added);
    release(added);
    return handle_new(ct, closure_new(ct, f->inner, all));
}

ct_value ct_bound(ct_function handle) {
    ct_context *ct = handle.context;
    const function *f = handle_get_as(ct, handle, &function_class, "bound");
    if (!f) return poison(ct);
    tuple *bound = closure_arguments(&f->object);
    return handle_new(ct, bound ? retain(bound) : tuple_new(ct, 0));
}

ct_function cti_wrapped(ct_function handle) {
    ct_context *ct = handle.context;
    const function *f = handle_get_as(ct, handle, &function_class, "wrapped");
    if (!f) return poison(ct);
    return f->inner ? handle_new(ct, retain(f->inner)) : CT_NONE;
}
