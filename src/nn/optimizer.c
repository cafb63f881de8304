#include "nn/optimizer.h"

#include "nn/gradients.h"

#include <math.h>
#include <string.h>

/* What rounding to 16 bits took from a parameter. Without it, steps of under 1 part in 256 would
 * never move a bf16. Unlike a full copy, it does no harm when the user assigns the parameter. */
enum { REMAINDER = MAX_SLOTS - 1 };

ct_tensor penalised_gradient(const update *u) {
    if (u->weight_decay == 0) return u->gradient;
    return ct_add(ct_scale(u->value, u->weight_decay), u->gradient);
}

ct_tensor update_average(ct_tensor *average, double beta, ct_tensor sample) {
    return update_velocity(average, beta, ct_scale(sample, 1 - beta));
}

ct_tensor update_velocity(ct_tensor *velocity, double momentum, ct_tensor direction) {
    *velocity = ct_add(ct_scale(*velocity, momentum), direction);
    return *velocity;
}

ct_tensor descend(const update *u, ct_tensor direction) {
    ct_tensor step_size = ct_cast(ct_neg(u->learning_rate), ct_dtype_of(direction));
    return ct_add(ct_mul(step_size, direction), u->value);
}

/* The user data of an optimizer's function. It owns the pattern. */
typedef struct instance {
    ct_context *ct;
    optimizer o;
    char *no_decay;
} instance;

/* With CT_NONE for the ids, these two read and write the whole variable. */
static ct_tensor read_rows(ct_variable from, ct_tensor ids) {
    return ids.context ? ct_take(from, ids, 0) : ct_read(from);
}

static void write_rows(ct_variable to, ct_tensor ids, ct_tensor rows) {
    ct_assign(to, ids.context ? ct_put(to, ids, rows, 0) : rows);
}

static update begin_update(const instance *self, ct_value store, gradient_pair g, ct_tensor rate) {
    const optimizer *o = &self->o;
    bool exempt = self->no_decay && cti_name_matches(self->no_decay, ct_variable_name(g.parameter));
    update u = {.learning_rate = rate,
                .weight_decay = exempt ? 0 : o->weight_decay,
                .gradient = merged_value(g)};
    ct_value slots = store_slots(store, g.parameter);
    for (size_t i = 0; i < MAX_SLOTS; i++)
        if (o->slots[i].kind == SLOT_SCALAR) u.state[i] = ct_read(ct_at(slots, i));
    if (o->prepare) o->prepare(&u, &o->options);
    return u;
}

/* An infinity leaves nothing, or its remainder would turn every later value into a NaN. */
static ct_tensor lost_in_rounding(ct_tensor exact, ct_tensor rounded) {
    ct_tensor lost = ct_sub(exact, ct_cast(rounded, ct_dtype_of(exact)));
    return ct_where(ct_is_finite(lost), lost, ct_scalar_like(lost, 0));
}

/* Of an id that repeats, only the last position has the whole gradient, and that is the one whose
 * rows stay. */
static void finish_update(const optimizer *o, update u, ct_value store, gradient_pair g) {
    ct_dtype dtype = ct_dtype_of(g.parameter), working = working_dtype(dtype);
    ct_value slots = store_slots(store, g.parameter);
    for (size_t i = 0; i < MAX_SLOTS; i++)
        if (o->slots[i].kind != SLOT_SCALAR && ct_kind_of(ct_at(slots, i)) != CT_KIND_NONE)
            u.state[i] = read_rows(ct_at(slots, i), g.ids);
    u.value = ct_cast(read_rows(g.parameter, g.ids), working);
    if (dtype != working) u.value = ct_add(u.value, u.state[REMAINDER]);

    ct_tensor exact = o->apply(&u, &o->options), rounded = ct_cast(exact, dtype);
    if (dtype != working) u.state[REMAINDER] = lost_in_rounding(exact, rounded);

    for (size_t i = 0; i < MAX_SLOTS; i++)
        if (u.state[i].context)
            write_rows(ct_at(slots, i), o->slots[i].kind == SLOT_SCALAR ? CT_NONE : g.ids,
                       u.state[i]);
    write_rows(g.parameter, g.ids, rounded);
}

/* (store, schedule, pairs), of which the first two are bound. */
static ct_value step(const ct_value *args, void *user) {
    const instance *self = user;
    ct_context *ct = self->ct;
    ct_value store = args[0], schedule = args[1];

    ct_tensor rate = ct_scalar(ct, CT_F64, self->o.learning_rate), steps = store_count_step(store);
    if (ct_kind_of(schedule) != CT_KIND_NONE)
        rate = ct_mul(rate, ct_cast(ct_reshape(ct_call1(schedule, steps), CT_NO_DIMS), CT_F64));

    gradients g = read_gradients(ct, self->o.kind, args[2]);
    update *updates = ct_alloc(ct, g.count, sizeof *updates);
    for (size_t i = 0; updates && i < g.count; i++)
        updates[i] = begin_update(self, store, g.items[i], rate);
    for (size_t i = 0; updates && i < g.count; i++)
        finish_update(&self->o, updates[i], store, g.items[i]);
    ct_free(ct, updates);
    ct_free(ct, g.items);
    return CT_NONE;
}

static void destroy(void *user) {
    const instance *self = user;
    ct_free(self->ct, self->no_decay);
}

ct_function optimizer_new(ct_context *ct, optimizer o) {
    check_setting(ct, o.kind, "learning_rate", o.learning_rate, INFINITY);
    check_setting(ct, o.kind, "weight_decay", o.weight_decay, INFINITY);
    if (o.schedule.context && (o.schedule.context != ct || !is_function_of(o.schedule, 1)))
        return ct_fail(ct, CT_ERROR_ARGUMENT,
                       "%s: the schedule must be a function of one argument, from this context",
                       o.kind);
    o.slots[REMAINDER] = (slot){SLOT_REMAINDER, "remainder", 0};
    instance self = {ct, o, o.no_decay ? ct_alloc(ct, strlen(o.no_decay) + 1, 1) : NULL};
    if (self.no_decay) memcpy(self.no_decay, o.no_decay, strlen(o.no_decay) + 1);

    ct_scope scope = ct_scope_open(ct);
    ct_function_options options = {sizeof options, o.kind, sizeof self, destroy};
    ct_function f = ct_function_new(ct, 3, step, &self, &options);
    ct_value bound[] = {store_new(ct, o.name ? o.name : o.kind, o.slots), o.schedule};
    /* Compiled, so that on its own too it is fused, and updates all the parameters or none. */
    return ct_scope_return(scope, ct_jit(ct_bind(f, bound, 2)));
}
