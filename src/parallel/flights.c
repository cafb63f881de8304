/* An exchange starts as soon as its input is there, and finishes when its result is needed, so
 * gradients are summed while the backward pass goes on. Small sums share a bucket. */
#include "parallel/emit.h"

/* Each holds a buffer, so older ones must finish for their memory to be used again. */
enum { MOST_FLIGHTS = 4 };

typedef struct flight {
    list members; /* Of version. */
    exchange_attrs attrs;
    size_t bytes;
    ir_node *start; /* NULL while it is a bucket. */
} flight;

static version *member(const flight *f, int i) { return f->members.items[i]; }

static void remove_from(list *flights, const flight *f) {
    for (int i = 0; i < flights->count; i++)
        if (flights->items[i] == f) list_remove(flights, i);
}

static ir_value *pack(ir_builder b, const flight *f) {
    if (f->members.count == 1) return member(f, 0)->value;
    ir_value *all = NULL;
    for (int i = 0; i < f->members.count; i++) {
        ir_value *x = member(f, i)->value;
        x = emit_reshape(b, x, (shape){1, {type_count(&x->type)}});
        all = i ? ir_emit(b, &op_concat, (ir_value *[]){all, x}, &(concat_attrs){0}) : x;
    }
    return all;
}

static bool unpack(ir_builder b, const flight *f, ir_value *all) {
    int64_t at = 0;
    for (int i = 0; i < f->members.count; i++) {
        version *v = member(f, i);
        slice_attrs part = {0, at, at + type_count(&v->value->type)};
        at = part.stop;
        v->value = f->members.count == 1
                       ? all
                       : emit_reshape(b, ir_emit(b, &op_slice, &all, &part), v->value->type.shape);
        v->flight = NULL;
        if (!v->value) return false;
    }
    return true;
}

static bool finish(emitter *e, flight *f) {
    scope *s = &e->scope;
    remove_from(&s->flights, f);
    return unpack(s->at, f, emit_finish_exchange(s->at, &s->token, f->start));
}

static bool start(emitter *e, flight *f) {
    scope *s = &e->scope;
    remove_from(&s->buckets, f);
    f->attrs.tag = ++e->last_tag;
    f->start = emit_start_exchange(s->at, &s->token, pack(s->at, f), &f->attrs);
    return f->start && list_push(e->g->arena, &s->flights, f) &&
           (s->flights.count <= MOST_FLIGHTS || finish(e, s->flights.items[0]));
}

static flight *open_bucket(const emitter *e, const version *v, int64_t over) {
    for (int i = 0; i < e->scope.buckets.count; i++) {
        flight *f = e->scope.buckets.items[i];
        if (f->attrs.over == over && member(f, 0)->value->type.dtype == v->value->type.dtype)
            return f;
    }
    return NULL;
}

bool take_off(emitter *e, version *v, exchange_attrs attrs, size_t whole) {
    bool shares = attrs.joined < 0 && attrs.split < 0 && shares_bucket(whole, e->bucket_bytes);
    flight *f = shares ? open_bucket(e, v, attrs.over) : NULL;
    if (!f) {
        f = arena_copy(e->g->arena, &(flight){.attrs = attrs}, 1, sizeof *f);
        if (!list_push(e->g->arena, &e->scope.buckets, f)) return false;
    }
    v->flight = f;
    f->bytes += whole;
    return list_push(e->g->arena, &f->members, v) &&
           ((shares && f->bytes < (size_t)e->bucket_bytes) || start(e, f));
}

bool land(emitter *e, const version *v) {
    flight *f = v->flight;
    return !f || ((f->start || start(e, f)) && finish(e, f));
}
