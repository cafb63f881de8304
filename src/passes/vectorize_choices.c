/* Branches and loops in which the samples go different ways.
 *
 * A region runs for all samples if any takes it. Those that do not are given the values of one that
 * does, the *stand-in*, and their results are dropped. So nothing is computed that no sample asks
 * for: there is no NaN, bad index or endless loop to mask, however deep the region nests or calls.
 */
#include "ops/indexing.h"
#include "passes/vectorize.h"

/* Who takes a region. */
typedef struct takers {
    ct_tensor mask;     /* A bool for each sample. */
    ct_tensor stand_in; /* The last of them, or -1. A float, whose maximum has a tuned kernel. */
} takers;

static takers takers_of(const mapper *m, ct_tensor mask) {
    ct_dtype exact = m->count <= INT64_C(1) << dtype_digits(CT_F32) ? CT_F32 : CT_F64;
    ct_tensor numbers = ct_cast(ct_iota(m->ct, CT_DIMS(m->count)), exact);
    mask = ct_reshape(mask, CT_DIMS(m->count));
    numbers = ct_where(mask, numbers, ct_scalar_like(numbers, -1));
    return (takers){mask, ct_max(numbers, CT_ALL_AXES, false)};
}

static ir_value *has_any(mapper *m, takers t) {
    return value_for(m, ct_greater_equal(t.stand_in, ct_scalar_like(t.stand_in, 0)));
}

static ct_tensor for_takers(takers t, ct_tensor theirs, ct_tensor others) {
    return ct_where(with_sample_rank(t.mask, (int)ct_shape(theirs).count - 1), theirs, others);
}

/* Makes that the copy of a value, for which x has all samples. */
static bool stand_in(mapper *m, takers t, const ir_value *value, ct_tensor x) {
    ct_tensor one = ct_take(ct_stop_gradient(x), ct_cast(t.stand_in, CT_I64), 0);
    return set_copy(m, value, for_takers(t, x, one));
}

/* Does so for what the region captures, and keeps the copies that they had in `before`. */
static bool stand_in_captures(mapper *m, takers t, ir_region *r, map *before) {
    map captured = {.arena = before->arena};
    bool ok = ir_captures(r, &captured);
    for (int i = 0; ok && i < map_count(&captured); i++) {
        ir_value *value = map_key(&captured, i);
        if (is_mapped(m, value))
            ok = map_put(before, value, copy_of(m, value)) &&
                 stand_in(m, t, value, all_samples(m, value));
    }
    return ok;
}

/* Copies `from` into `to`, and turns each of `values` into that result for the takers. */
static bool map_for_takers(mapper *m, takers t, ir_region *to, ir_region *from, ct_tensor *values) {
    map before = {.arena = m->copies.arena};
    if (!stand_in_captures(m, t, from, &before) || !map_into(m, to, from)) return false;
    for (int i = 1; i < from->results.count; i++)
        values[i] = for_takers(t, all_samples(m, ir_result(from, i)), values[i]);
    for (int i = 0; i < map_count(&before); i++)
        map_put(&m->copies, map_key(&before, i), map_value(&before, i));
    return context_ok(m->ct);
}

/* ---- Branches ---- */

/* Moves the trace into a new region of the switch. */
static ir_region *open_side(mapper *m, ir_node *guard) {
    ir_region *r = ir_region_new(guard->parent->module);
    if (!ir_add_region(guard, r) || !ir_add_param(r, &guard->inputs[0]->type) ||
        !ir_add_param(r, &guard->inputs[1]->type))
        return NULL;
    m->trace.at = ir_end(r);
    return r;
}

static bool close_side(mapper *m, ir_region *r, const ct_tensor *results, int count) {
    for (int i = 1; i < count; i++) ir_add_result(r, value_for(m, results[i]));
    return context_ok(m->ct);
}

/* Adds a switch that skips the branch, or else changes the takers' `results`. */
static bool add_guarded(mapper *m, takers t, ir_region *branch, ct_tensor *results) {
    ir_builder outside = m->trace.at;
    int count = branch->results.count;
    list inputs = {(void *[]){m->trace.token, has_any(m, t)}, 2, 2};
    ir_node *guard =
        ir_emit_declared(outside, &op_switch, NULL, &inputs, &(list){inputs.items, 1, 1});
    ir_region *skip = guard ? open_side(m, guard) : NULL;
    if (!skip || !ir_add_result(skip, ir_param(skip, 0)) || !close_side(m, skip, results, count))
        return false;
    ir_region *run = open_side(m, guard);
    if (!run || !map_for_takers(m, t, run, branch, results) || !close_side(m, run, results, count))
        return false;
    m->trace.at = outside;
    m->trace.token = guard->outputs[0];
    for (int i = 1; i < count; i++)
        results[i] = tensor_for(m, ir_add_output(guard, &ir_result(run, i)->type));
    return context_ok(m->ct);
}

static ct_tensor choose(ct_tensor index, int branch) {
    if (ct_dtype_of(index) == CT_BOOL) return branch ? index : ct_not(index);
    return ct_equal(index, ct_scalar_like(index, branch));
}

void map_choices(mapper *m, const ir_node *node) {
    ct_tensor index = all_samples(m, node->inputs[1]);
    if (ct_dtype_of(index) != CT_BOOL || node->regions.count != 2) {
        composite c = composite_begin(m->ct, "switch");
        index =
            apply1(&op_check_indices, ct_cast(index, CT_I64), &(bound_attrs){node->regions.count});
        index = composite_end(c, index);
    }
    ct_tensor *results = ARENA_NEW(m->copies.arena, ct_tensor, node->output_count);
    for (int i = 1; results && i < node->output_count; i++) {
        ir_type all = type_stacked(&node->outputs[i]->type, m->count);
        results[i] = tensor_for(m, emit_zeros(m->trace.at, &all));
    }
    bool ok = results;
    for (int i = 0; ok && i < node->regions.count; i++)
        ok = add_guarded(m, takers_of(m, choose(index, i)), ir_region_of(node, i), results);
    for (int i = 1; ok && i < node->output_count; i++)
        ok = set_copy(m, node->outputs[i], results[i]);
}

/* ---- Loops ---- */

/* The new loop carries whether any sample goes on and the stand-in, ahead of the old carries. Of
 * those, the first after the token is the mask. */
enum { ANY = 1, STAND_IN, ADDED = STAND_IN };

static ir_node *emit_while(mapper *m, const ir_node *node) {
    takers t = takers_of(m, all_samples(m, node->inputs[1]));
    ir_value *any = has_any(m, t);
    ir_node *loop = emit_loop(m->trace.at, &op_while, *loop_of(node), m->trace.token);
    if (!loop) return NULL;
    ir_builder after = m->trace.at;
    m->trace.at = ir_before(loop);
    add_carry(loop, any);
    add_carry(loop, value_for(m, t.stand_in));
    for (int i = 1; i < node->input_count; i++)
        add_carry(loop, value_for(m, all_samples(m, node->inputs[i])));
    m->trace.at = after;
    return context_ok(m->ct) ? loop : NULL;
}

static void fill_step(mapper *m, ir_region *step, ir_region *body) {
    ct_tensor *state = ARENA_NEW(m->copies.arena, ct_tensor, body->params.count);
    if (!state) return;
    m->trace.at = ir_end(step);
    for (int i = 1; i < body->params.count; i++)
        state[i] = tensor_for(m, ir_param(step, ADDED + i));
    takers t = {ct_reshape(state[1], CT_DIMS(m->count)), tensor_for(m, ir_param(step, STAND_IN))};
    for (int i = 1; i < body->params.count; i++) stand_in(m, t, ir_param(body, i), state[i]);
    if (!map_for_takers(m, t, step, body, state)) return;

    t = takers_of(m, state[1]);
    step->results.items[ANY] = has_any(m, t);
    step->results.items[STAND_IN] = value_for(m, t.stand_in);
    for (int i = 1; i < body->params.count; i++)
        step->results.items[ADDED + i] = value_for(m, state[i]);
}

void map_trip_counts(mapper *m, const ir_node *node) {
    const ir_node *loop = emit_while(m, node);
    if (!loop) return;
    ir_builder after = m->trace.at;
    fill_step(m, ir_region_of(loop, 0), ir_region_of(node, 0));
    m->trace.at = after;
    m->trace.token = loop->outputs[0];
    for (int i = 1; i < node->output_count; i++)
        map_put(&m->copies, node->outputs[i], loop->outputs[ADDED + i]);
}
