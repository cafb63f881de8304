#include "base/float_mode.h"
#include "core/arguments.h"
#include "core/tape.h"
#include "core/trace.h"

#include <cotan/tape.h>
#include <string.h>

static void destroy_variable(object *o) {
    variable *v = (variable *)o;
    if (v->leaf) v->leaf->variable = NULL;
    node_release((tape_node *)v->leaf);
    release(v->value);
    first_values_clear(&v->first);
    release(v->cache);
    release(v->mark);
    release(v->leader);
}

const object_class variable_class = {"a variable", destroy_variable};

void variable_set(variable *v, tensor *owned) {
    tensor *old = v->value;
    v->value = owned;
    v->residence.mesh = NULL;
    release(old);
}

bool variable_is_free(ct_context *ct, const variable *v) {
    return !v->in_use || fail(context_error(ct), CT_ERROR_ARGUMENT,
                              "a host call cannot use \"%s\", a variable of the program that is "
                              "running; pass its value as an argument",
                              v->name);
}

bool variable_is_plain(ct_context *ct, const variable *v) {
    if (!variable_is_cached(v)) return variable_is_free(ct, v);
    return fail(context_error(ct), CT_ERROR_UNSUPPORTED,
                "\"%s\" is cached, so it cannot be used as a whole; read its rows with ct_lookup, "
                "update them in a compiled function, and load it with ct_restore",
                v->name);
}

void variable_detach(variable *v) {
    if (!v->leader) return;
    v->revision = variable_revision(v);
    release(v->leader);
    v->leader = NULL;
}

tensor *first_values_of(ct_context *ct, const first_values *f, tensor *ids) {
    QUIET_FLOATS();
    bool recording = set_recording(ct, false);
    object *rows = function_call_with(
        ct, f->compute, tuple_of(ct, (object *[]){&f->key->object, (object *)ids}, 2));
    set_recording(ct, recording);
    return (tensor *)rows;
}

void first_values_clear(first_values *f) {
    release(f->compute);
    release(f->key);
    *f = (first_values){0};
}

bool variable_fill(ct_context *ct, variable *v) {
    if (v->value) return true;
    if (v->first.compute && !v->residence.mesh)
        return (v->value = first_values_of(ct, &v->first, NULL));
    ir_type type = resident_type(&v->type, &v->residence);
    return (v->value = tensor_zeros(ct, &type));
}

bool variable_is_whole(ct_context *ct, variable *v) {
    if (v->residence.mesh)
        return fail(context_error(ct), CT_ERROR_ARGUMENT,
                    "\"%s\" is sharded, so this rank has only a part of it; use it in a function "
                    "from ct_parallel, or call ct_unshard on every rank first",
                    v->name);
    return variable_is_plain(ct, v) && variable_fill(ct, v);
}

bool variable_unshare(ct_context *ct, variable *v) {
    tensor *t = v->value;
    bool is_alone = t->object.refs == 1 && (!t->owner || t->owner->refs == 1);
    if (is_alone && !t->origin.node && !tensor_is_read_only(t)) {
        t->is_mirrored = false;
        return true;
    }
    tensor *copy = tensor_from(ct, &t->type, t->data);
    if (!copy) return false;
    v->value = copy;
    release(t);
    return true;
}

static bool can_train(ct_context *ct, const char *who, const char *name, const ir_type *type) {
    return type_is_float(type) || fail(context_error(ct), CT_ERROR_ARGUMENT,
                                       "%s: \"%s\" is %s, but only floats can be trained", who,
                                       name, type_name(type).text);
}

static bool can_change(ct_context *ct, const char *who, const char *name) {
    return !ct->trace ||
           fail(context_error(ct), CT_ERROR_ARGUMENT,
                "%s: \"%s\" cannot be changed while tracing; do it before the call", who, name);
}

variable *variable_new(ct_context *ct, const char *who, const char *name, const ir_type *type) {
    if (!name) ct_fail(ct, CT_ERROR_ARGUMENT, "%s: the name is NULL", who);
    if (!name || ct_failed(ct)) return NULL;
    size_t name_size = strlen(name) + 1;
    variable *v = object_new(&ct->env, &variable_class, sizeof *v + name_size);
    if (!v) return NULL;
    v->type = *type;
    memcpy(v->name, name, name_size);
    return v;
}

static ct_variable starting_at(const char *who, const char *name, ct_tensor initial,
                               bool trainable) {
    ct_context *ct = initial.context;
    const ir_type *type = operand_type(ct, initial, who);
    variable *v = type ? variable_new(ct, who, name, type) : NULL;
    if (v && ct->trace)
        ct_fail(ct, CT_ERROR_ARGUMENT,
                "%s: \"%s\" cannot be made while tracing; make it before the call", who, name);
    if (v && context_ok(ct) && (!trainable || can_train(ct, who, name, type))) {
        object *value = operand_get(ct, initial, who);
        v->value = (tensor *)unrecorded(ct, value);
        release(value);
        v->trainable = trainable;
    }
    return handle_new(ct, v);
}

ct_variable ct_variable_new(const char *name, ct_tensor initial) {
    return starting_at("variable_new", name, initial, false);
}

ct_variable ct_parameter_new(const char *name, ct_tensor initial) {
    return starting_at("parameter_new", name, initial, true);
}

/* Its zeros are made when they are first needed, so a rank makes only its own part. */
ct_variable ct_variable_like(const char *name, ct_dtype dtype, ct_tensor like) {
    ct_context *ct = like.context;
    ir_type type;
    if (!operand_type(ct, like, "variable_like") ||
        !read_type(ct, "variable_like", dtype, ct_shape(like), &type))
        return poison(ct);
    variable *v = variable_new(ct, "variable_like", name, &type);
    variable *model = v ? (variable *)handle_get(ct, like, "variable_like") : NULL;
    if (model && is_a(model, &variable_class))
        v->leader = retain(model->leader ? model->leader : model);
    return handle_new(ct, v);
}

void ct_set_trainable(ct_variable handle, bool trainable) {
    ct_context *ct = handle.context;
    variable *v = handle_get_as(ct, handle, &variable_class, "set_trainable");
    if (!v || v->trainable == trainable || !can_change(ct, "set_trainable", v->name) ||
        !can_train(ct, "set_trainable", v->name, &v->type))
        return;
    v->trainable = trainable;
    v->frozen = !trainable;
    if (!variable_is_cached(v)) variable_detach(v); /* Its own state must follow it. */
    v->revision++;
}

bool ct_is_trainable(ct_variable handle) {
    ct_context *ct = handle.context;
    variable *v = handle_get_as(ct, handle, &variable_class, "is_trainable");
    /* What is traced may depend on the answer, so a change must be noticed. */
    if (v && ct->trace) trace_lift(ct, &v->object, "is_trainable");
    return v && v->trainable;
}

bool ct_is_parameter(ct_variable handle) {
    const variable *v = handle_get_as(handle.context, handle, &variable_class, "is_parameter");
    return v && (v->trainable || v->frozen);
}

void ct_set_hook(ct_variable handle, ct_function hook) {
    ct_context *ct = context_of(handle, hook);
    variable *v = handle_get_as(ct, handle, &variable_class, "set_hook");
    function *f = hook.context ? handle_get_as(ct, hook, &function_class, "set_hook") : NULL;
    if (!v || !context_ok(ct) || !can_change(ct, "set_hook", v->name) || !leaf_of(ct, v)) return;
    function *old = v->leaf->hook;
    v->leaf->hook = retain(f);
    v->revision++;
    release(old);
}

const char *ct_variable_name(ct_variable handle) {
    const variable *v = handle_get_as(handle.context, handle, &variable_class, "variable_name");
    return v ? v->name : "";
}

ct_tensor ct_read(ct_variable handle) {
    ct_context *ct = handle.context;
    if (!handle_get_as(ct, handle, &variable_class, "read")) return poison(ct);
    return handle_new(ct, operand_get(ct, handle, "read"));
}

void ct_assign(ct_variable handle, ct_tensor value) {
    ct_context *ct = context_of(handle, value);
    variable *v = handle_get_as(ct, handle, &variable_class, "assign");
    object *o = operand_get(ct, value, "assign");
    if (!v || !o) return;
    if (!type_equal(&v->type, type_of(o)))
        ct_fail(ct, CT_ERROR_ARGUMENT, "assign: \"%s\" holds %s, and cannot take %s", v->name,
                type_name(&v->type).text, type_name(type_of(o)).text);
    else if (ct->trace)
        trace_assign(ct, v, o);
    else if (variable_is_plain(ct, v))
        tape_assign(ct, v, o);
    release(o);
}
