/* This rank's part of a variable. */
#include "core/arguments.h"
#include "core/tape.h"

#include <cotan/parallel.h>

static bool holds_first_copy(const residence *r) {
    for (int i = 0; i < r->mesh->axes; i++)
        if (i != r->stage_axis && r->sharding.along[i] == REPLICATED && r->mesh->place[i])
            return false;
    return resides_here(r);
}

static ct_part locate(const variable *v) {
    ct_part where = CT_PART_DEFAULTS;
    const residence *r = &v->residence;
    where.sharded = r->mesh;
    where.first_copy = r->mesh && holds_first_copy(r);
    seat at = r->mesh ? seat_of(r->mesh, 1) : (seat){0};
    sharding s = r->mesh ? r->sharding : replicated();
    for (int i = 0; i < v->type.shape.rank; i++)
        where.ranges[i] = resides_here(r) ? held_range(&v->type.shape, &s, i, &at) : (ct_range){0};
    return where;
}

static variable *idle_variable(ct_variable handle, const char *who) {
    ct_context *ct = handle.context;
    variable *v = handle_get_as(ct, handle, &variable_class, who);
    if (v && ct->trace)
        ct_fail(ct, CT_ERROR_ARGUMENT, "%s: it cannot be called while tracing", who);
    return v && context_ok(ct) && variable_is_plain(ct, v) ? v : NULL;
}

ct_tensor ct_read_part(ct_variable handle, ct_part *where) {
    ct_context *ct = handle.context;
    variable *v = idle_variable(handle, "read_part");
    if (!v || !variable_fill(ct, v)) return poison(ct);
    ct_part found = locate(v);
    if (where && !write_sized(ct, "read_part", where, &found)) return poison(ct);
    if (!type_count(&v->value->type)) return CT_NONE;
    return handle_new(ct, unrecorded(ct, &v->value->object));
}

void ct_assign_part(ct_variable handle, ct_tensor part) {
    ct_context *ct = handle.context;
    variable *v = idle_variable(handle, "assign_part");
    object *given = v ? operand_get(ct, part, "assign_part") : NULL;
    if (!given) return;
    ir_type type = resident_type(&v->type, &v->residence);
    if (!type_equal(&type, type_of(given)))
        ct_fail(ct, CT_ERROR_ARGUMENT, "assign_part: this rank holds %s of \"%s\", not %s",
                type_name(&type).text, v->name, type_name(type_of(given)).text);
    tensor *value = context_ok(ct) ? (tensor *)unrecorded(ct, given) : NULL;
    release(given);
    if (!value) return;
    release(v->value);
    v->value = value;
}
