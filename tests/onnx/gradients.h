/* Checks a model's gradients for its float inputs, at a point near the given one. */
#ifndef COTAN_TESTS_ONNX_GRADIENTS_H
#define COTAN_TESTS_ONNX_GRADIENTS_H

#include "onnx/ops/operator.h"
#include "support/support.h"

#include <cotan-private/models.h>
#include <stdlib.h>

enum { MOST_INPUTS = 16, TRIED_POINTS = 6 };

typedef struct point {
    ct_value inputs[MOST_INPUTS];
    size_t count;
} point;

static bool holds_floats(ct_value x) {
    return ct_kind_of(x) == CT_KIND_TENSOR && ct_dtype_is_float(ct_dtype_of(x));
}

static ct_tensor finite_part(ct_tensor x) {
    return ct_where(ct_is_finite(x), x, ct_scalar_like(x, 0));
}

static ct_value tuple_at(const point *p) { return ct_tuple(cx, p->inputs, p->count); }

/* (model, inputs) -> a sum of the float outputs with fixed random weights. Masks of the lowest
 * float would drown the rest. */
static ct_value weighted_sum(const ct_value *args, void *user) {
    (void)user;
    ct_value outputs = ct_call1(args[0], args[1]);
    ct_tensor sum = ct_scalar(cx, CT_F64, 0);
    for (size_t i = 0; i < ct_length(outputs); i++) {
        if (!holds_floats(ct_at(outputs, i))) continue;
        ct_tensor y = ct_cast(ct_at(outputs, i), CT_F64);
        y = ct_where(ct_less(ct_abs(y), ct_scalar_like(y, 1e30)), y, ct_scalar_like(y, 0));
        ct_tensor weights = ct_random_normal(ct_key(cx, i), CT_F64, ct_shape(y));
        sum = ct_add(sum, total(ct_mul(y, weights)));
    }
    return sum;
}

static double sum_at(ct_function model, const point *p) {
    return ct_item(weighted_sum((ct_value[]){model, tuple_at(p)}, NULL));
}

static ct_value taped_gradients(ct_function model, const point *p) {
    ct_record(cx, true);
    ct_value watched = ct_watch(tuple_at(p));
    /* The sum may not depend on the inputs, as with Floor, and must be on the tape all the same. */
    ct_tensor sum = ct_add(weighted_sum((ct_value[]){model, watched}, NULL),
                           ct_watch(ct_scalar(cx, CT_F64, 0)));
    ct_value gradients = ct_gradients(sum, watched, NULL);
    ct_record(cx, false);
    return gradients;
}

static ct_value compiled_gradients(ct_function model, const point *p) {
    cti_onnx_compile(model, tuple_at(p));
    if (ct_onnx_eager_at(model, 0)) return taped_gradients(model, p);
    return call2(grad_wrt(function_of(2, weighted_sum, NULL), 1), model, tuple_at(p));
}

/* Whether some operator takes the input for a size or the like, which must stay as it is. */
static bool is_setting(const onnx_model *m, size_t index) {
    for (size_t i = 0; i < m->node_count; i++)
        for (size_t k = 0; k < m->nodes[i]->input_count; k++)
            if (m->nodes[i]->inputs[k] == m->graph->inputs[index] &&
                onnx_role_of(m->nodes[i]->op, k) == ROLE_SETTING)
                return true;
    return false;
}

/* Noise in f64, of the size of each element. */
static ct_tensor noise_for(ct_tensor x, uint64_t *seed) {
    ct_tensor size = ct_shift(ct_abs(ct_cast(x, CT_F64)), 0.1);
    return finite_part(ct_mul(size, random_tensor(cx, seed, CT_F64, ct_shape(x), -1, 1)));
}

typedef enum verdict { AGREES, AT_A_KINK, DIFFERS } verdict;

static double largest(ct_tensor x) {
    return ct_count(x) ? ct_item(ct_max(ct_abs(ct_cast(x, CT_F64)), CT_ALL_AXES, false)) : 0;
}

/* Along one random direction of one input. */
static verdict differentiate(ct_function model, point p, size_t index, ct_tensor gradient,
                             uint64_t *seed) {
    const double h = 1e-6;
    ct_tensor x = p.inputs[index], direction = noise_for(x, seed);
    ct_tensor terms = ct_where(ct_is_finite(x), ct_mul(gradient, direction), ct_scalar_like(x, 0));
    double sums[3];
    for (int k = 0; k < 3; k++) {
        p.inputs[index] = ct_add(x, ct_scale(direction, (k - 1) * h));
        sums[k] = sum_at(model, &p);
    }
    double numeric = (sums[2] - sums[0]) / (2 * h);
    double tolerance = 1e-5 * (fabs(numeric) + largest(terms)) + 1e-7 * (1 + fabs(sums[1]));
    if (fabs(ct_item(total(terms)) - numeric) <= tolerance) return AGREES;
    return fabs(sums[2] - 2 * sums[1] + sums[0]) / h > tolerance ? AT_A_KINK : DIFFERS;
}

static bool are_close(ct_tensor got, ct_tensor expected, ct_tensor x, double tolerance) {
    ct_tensor finite = ct_is_finite(x), zero = ct_scalar_like(expected, 0);
    ct_tensor error = ct_where(finite, ct_sub(ct_cast(got, CT_F64), expected), zero);
    return largest(error) <= tolerance * (1 + largest(ct_where(finite, expected, zero)));
}

typedef struct subjects {
    ct_function compiled, wide, wide_eager; /* The last two compute in f64. */
    bool all_f32;
    bool moves[MOST_INPUTS];
} subjects;

static verdict check_near(const subjects *s, const point *given, uint64_t *seed, size_t *index) {
    point wide = *given, narrow = *given;
    for (size_t i = 0; i < given->count; i++) {
        ct_tensor x = given->inputs[i];
        if (!holds_floats(x)) continue;
        x = ct_cast(x, CT_F64);
        if (s->moves[i]) x = ct_add(x, ct_scale(noise_for(x, seed), 0.01));
        narrow.inputs[i] = ct_cast(x, CT_F32);
        wide.inputs[i] = s->all_f32 ? ct_cast(narrow.inputs[i], CT_F64) : x;
    }
    ct_value compiled = compiled_gradients(s->wide, &wide),
             taped = taped_gradients(s->wide_eager, &wide),
             in_f32 = s->all_f32 ? compiled_gradients(s->compiled, &narrow) : CT_NONE;
    for (size_t i = 0; i < given->count; i++) {
        if (!s->moves[i]) continue;
        *index = i;
        ct_tensor g = ct_at(compiled, i), x = wide.inputs[i];
        verdict v = differentiate(s->wide_eager, wide, i, g, seed);
        if (v != AGREES) return v;
        if (!are_close(ct_at(taped, i), g, x, 1e-9) ||
            (s->all_f32 && !are_close(ct_at(in_f32, i), g, x, 1e-3)))
            return DIFFERS;
    }
    return AGREES;
}

/* Returns whether there was a gradient to check. One that is wrong becomes the pending error. */
static bool check_gradients(const char *path, ct_function model, const point *given,
                            ct_value outputs) {
    subjects s = {.compiled = model, .all_f32 = true};
    size_t float_outputs = 0, float_inputs = 0, index = 0;
    for (size_t i = 0; i < ct_length(outputs); i++) {
        if (!holds_floats(ct_at(outputs, i))) continue;
        float_outputs++;
        s.all_f32 &= ct_dtype_of(ct_at(outputs, i)) == CT_F32;
    }
    onnx_model *file = float_outputs ? onnx_model_load(cx, path, NULL) : NULL;
    for (size_t i = 0; file && i < given->count; i++) {
        if (!holds_floats(given->inputs[i])) continue;
        s.moves[i] = !is_setting(file, i);
        float_inputs += s.moves[i];
        s.all_f32 &= ct_dtype_of(given->inputs[i]) == CT_F32;
    }
    onnx_model_release(file);
    if (!float_inputs) return false;

    ct_onnx_options o = CT_ONNX_DEFAULTS;
    o.floats = CT_F64;
    s.wide = ct_load_onnx(cx, path, &o);
    o.eager = true;
    s.wide_eager = ct_load_onnx(cx, path, &o);
    uint64_t seed = 1;
    verdict v = AT_A_KINK;
    for (int i = 0; i < TRIED_POINTS && v == AT_A_KINK; i++)
        v = check_near(&s, given, &seed, &index);
    if (v != AGREES)
        ct_fail(cx, CT_ERROR_INTERNAL, "the gradient for input %zu %s", index,
                v == DIFFERS ? "is wrong" : "has a kink at every point that was tried");
    return true;
}

#endif
