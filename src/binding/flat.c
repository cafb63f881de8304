#include "binding/flat.h"

#include "base/float_mode.h"
#include "core/tree.h"

#include <cotan/binding.h>
#include <inttypes.h>

/* Unlike tree_each, it looks inside transforms too. */
static bool collect(object *o, map *set) {
    if (is_a(o, &variable_class)) return !((variable *)o)->trainable || map_add(set, o);
    function *inner = is_a(o, &function_class) ? ((function *)o)->inner : NULL;
    if (inner && !collect(&inner->object, set)) return false;
    const tuple *children = children_of(o);
    for (size_t i = 0; children && i < children->count; i++)
        if (!collect(children->items[i], set)) return false;
    return true;
}

int64_t flat_parameters(ct_context *ct, ct_value value, const char *who, map *set) {
    object *o = handle_get(ct, value, who);
    if (!o || !collect(o, set)) return 0;
    int64_t size = 0;
    for (int i = 0; i < map_count(set); i++) size += type_count(type_of(map_key(set, i)));
    return size;
}

int64_t ct_flat_size(ct_value parameters) {
    ct_context *ct = parameters.context;
    if (!context_ok(ct)) return 0;
    arena scratch = {.env = &ct->env};
    int64_t size = flat_parameters(ct, parameters, "flat_size", &(map){.arena = &scratch});
    arena_free(&scratch);
    return size;
}

/* Whether there is anything to move. */
static bool check_vector(ct_value parameters, const char *who, const double *flat, int64_t count,
                         map *set) {
    ct_context *ct = parameters.context;
    int64_t size = flat_parameters(ct, parameters, who, set);
    if (ct->trace) ct_fail(ct, CT_ERROR_ARGUMENT, "%s: it cannot be called while tracing", who);
    if (count != size || (size && !flat))
        ct_fail(ct, CT_ERROR_ARGUMENT,
                "%s: the parameters have %" PRId64 " elements, but the vector has %" PRId64, who,
                size, flat ? count : 0);
    return context_ok(ct) && flat;
}

static void read_all(ct_context *ct, const map *set, double *flat) {
    for (int i = 0; i < map_count(set) && variable_is_whole(ct, map_key(set, i)); i++) {
        const tensor *t = ((const variable *)map_key(set, i))->value;
        const void *elements = tensor_elements(t);
        for (int64_t j = 0, count = type_count(&t->type); j < count; j++)
            *flat++ = load_real(t->type.dtype, elements, j);
    }
}

static tensor *tensor_of_reals(ct_context *ct, const ir_type *type, const double *reals) {
    tensor *t = tensor_new(ct, type);
    if (!t) return NULL;
    for (int64_t i = 0, count = type_count(type); i < count; i++)
        store_real(type->dtype, t->data, i, reals[i]);
    from_mirror(ct->device, t->data, type_bytes(type));
    return t;
}

/* Whatever can fail comes before the first assignment. */
static void assign_all(ct_context *ct, const map *set, const double *flat) {
    tuple *values = tuple_new(ct, (size_t)map_count(set));
    for (int i = 0; values && i < map_count(set); i++) {
        variable *v = map_key(set, i);
        values = tuple_add(values,
                           variable_is_plain(ct, v) ? tensor_of_reals(ct, &v->type, flat) : NULL);
        flat += type_count(&v->type);
    }
    for (int i = 0; values && context_ok(ct) && i < map_count(set); i++)
        variable_set(map_key(set, i), retain(values->items[i]));
    release(values);
}

bool ct_flat_read(ct_value parameters, double *flat, int64_t count) {
    QUIET_FLOATS();
    ct_context *ct = parameters.context;
    if (!context_ok(ct)) return false;
    arena scratch = {.env = &ct->env};
    map set = {.arena = &scratch};
    if (check_vector(parameters, "flat_read", flat, count, &set)) read_all(ct, &set, flat);
    arena_free(&scratch);
    return context_ok(ct);
}

bool ct_flat_assign(ct_value parameters, const double *flat, int64_t count) {
    QUIET_FLOATS();
    ct_context *ct = parameters.context;
    if (!context_ok(ct)) return false;
    arena scratch = {.env = &ct->env};
    map set = {.arena = &scratch};
    if (check_vector(parameters, "flat_assign", flat, count, &set)) assign_all(ct, &set, flat);
    arena_free(&scratch);
    return context_ok(ct);
}
