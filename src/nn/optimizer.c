#include "nn/optimizer.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* All its handles are kept. */
typedef struct state {
    ct_variable parameter;
    ct_variable slots[MAX_SLOTS];
    /* Parameters first seen in one call share a count of their steps, which the first of them has.
     */
    size_t leader;
    ct_variable steps;
    uint64_t counted_in; /* The last call that has advanced the count. */
} state;

typedef struct optimizer {
    ct_context *ct;
    const optimizer_kind *kind;
    optimizer_settings settings;
    double learning_rate;
    state *states;
    size_t count, capacity;
    size_t known; /* How many states there were when the present call began. */
    uint64_t calls;
} optimizer;

static void drop_state(const state *s) {
    ct_drop(s->parameter);
    ct_drop(s->steps);
    for (int i = 0; i < MAX_SLOTS; i++) ct_drop(s->slots[i]);
}

static void destroy(void *user) {
    const optimizer *o = user;
    for (size_t i = 0; i < o->count; i++) drop_state(&o->states[i]);
    ct_free(o->ct, o->states);
}

/* Named "PARAMETER/OPTIMIZER.SLOT". */
static ct_variable new_slot(const optimizer *o, ct_variable parameter, const char *slot,
                            ct_tensor like) {
    const char *owner = ct_variable_name(parameter);
    size_t size = strlen(owner) + strlen(o->kind->name) + strlen(slot) + sizeof "/.";
    char *name = ct_alloc(o->ct, size, 1);
    if (name) snprintf(name, size, "%s/%s.%s", owner, o->kind->name, slot);
    ct_variable variable = ct_keep(ct_variable_like(name, like));
    ct_free(o->ct, name);
    return variable;
}

static bool make_room(optimizer *o) {
    if (o->count < o->capacity) return true;
    size_t capacity = 2 * o->capacity + 8;
    state *states = ct_alloc(o->ct, capacity, sizeof(state));
    if (!states) return false;
    if (o->count) memcpy(states, o->states, o->count * sizeof(state));
    ct_free(o->ct, o->states);
    o->states = states;
    o->capacity = capacity;
    return true;
}

/* Parameters tend to come in the order in which they were first seen, so look at `hint` first. */
static const state *state_of(optimizer *o, ct_variable parameter, size_t hint) {
    for (size_t i = 0; i < o->known; i++) {
        const state *s = &o->states[(hint + i) % o->known];
        if (ct_same(s->parameter, parameter)) return s;
    }
    if (!make_room(o)) return NULL;
    state s = {.parameter = ct_keep(parameter), .leader = o->known};
    if (o->count == o->known)
        s.steps = new_slot(o, parameter, "steps", ct_scalar(o->ct, CT_F64, 0));
    for (int i = 0; i < MAX_SLOTS && o->kind->slots[i]; i++)
        s.slots[i] = new_slot(o, parameter, o->kind->slots[i], parameter);
    if (ct_failed(o->ct)) {
        drop_state(&s);
        return NULL;
    }
    o->states[o->count] = s;
    return &o->states[o->count++];
}

static void increment(ct_variable count) {
    ct_assign(count, ct_add(count, ct_scalar_like(count, 1)));
}

static ct_tensor step_number(optimizer *o, const state *s) {
    state *leader = &o->states[s->leader];
    if (leader->counted_in != o->calls) increment(leader->steps);
    leader->counted_in = o->calls;
    return ct_read(leader->steps);
}

static void update_pair(optimizer *o, update u, ct_value pair, size_t index) {
    const char *who = o->kind->name;
    if (ct_kind_of(pair) != CT_KIND_TUPLE || ct_length(pair) != 2 ||
        ct_kind_of(ct_at(pair, 0)) != CT_KIND_VARIABLE) {
        ct_fail(o->ct, CT_ERROR_ARGUMENT, "%s: item %zu is not a (parameter, gradient) pair", who,
                index);
        return;
    }
    u.parameter = ct_at(pair, 0);
    u.gradient = ct_at(pair, 1);
    if (!ct_dtype_is_float(ct_dtype_of(u.parameter)))
        ct_fail(o->ct, CT_ERROR_ARGUMENT, "%s: \"%s\" does not hold floats", who,
                ct_variable_name(u.parameter));
    if (!same_type(u.parameter, u.gradient))
        ct_fail(o->ct, CT_ERROR_ARGUMENT, "%s: \"%s\" holds %s, but its gradient is %s", who,
                ct_variable_name(u.parameter), describe(u.parameter).text,
                describe(u.gradient).text);
    const state *s = ct_failed(o->ct) ? NULL : state_of(o, u.parameter, index);
    if (!s) return;
    u.slots = s->slots;
    u.step = step_number(o, s);
    o->kind->apply(&u, &o->settings);
}

/* (the schedule's step count, schedule, pairs), of which the first two are bound. */
static ct_value step(const ct_value *args, void *user) {
    optimizer *o = user;
    ct_variable count = args[0];
    ct_value schedule = args[1], pairs = args[2];

    update u = {.learning_rate = ct_scalar(o->ct, CT_F64, o->learning_rate)};
    if (schedule.context) {
        ct_tensor factor = ct_reshape(ct_call1(schedule, ct_cast(count, CT_F64)), CT_NO_DIMS);
        u.learning_rate = ct_mul(u.learning_rate, ct_cast(factor, CT_F64));
        increment(count);
    }
    o->known = o->count;
    o->calls++;

    for (size_t i = 0; i < ct_length(pairs); i++) {
        ct_scope scope = ct_scope_open(o->ct);
        update_pair(o, u, ct_at(pairs, i), i);
        ct_scope_close(scope);
    }
    return CT_NONE;
}

ct_function optimizer_new(ct_context *ct, const optimizer_kind *kind,
                          const optimizer_settings *settings, double learning_rate,
                          ct_function schedule) {
    check_setting(ct, kind->name, "learning_rate", learning_rate, INFINITY);
    if (schedule.context && (schedule.context != ct || ct_arity(schedule) != 1))
        return ct_fail(ct, CT_ERROR_ARGUMENT,
                       "%s: the schedule must be a function of one argument, from this context",
                       kind->name);

    ct_function_options options = CT_FUNCTION_DEFAULTS;
    options.name = kind->name;
    options.user_size = sizeof(optimizer);
    options.destroy = destroy;
    optimizer o = {ct, kind, *settings, .learning_rate = learning_rate};
    char name[32];
    snprintf(name, sizeof name, "%s.steps", kind->name);

    ct_scope scope = ct_scope_open(ct);
    ct_value bound[] = {ct_variable_new(name, ct_scalar(ct, CT_I64, 0)), schedule};
    /* Compiled, so that on its own too it is fused, and updates all the parameters or none. */
    return ct_scope_return(scope,
                           ct_jit(ct_bind(ct_function_new(ct, 3, step, &o, &options), bound, 2)));
}
