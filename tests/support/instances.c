#include "support/instances.h"

#include "core/arguments.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* One number in each of as many equal steps as there are elements, in a random order. */
static ct_tensor spread_out(ct_context *in, uint64_t *seed, ct_dims dims, double low, double high) {
    ct_tensor offsets = random_tensor(in, seed, CT_F64, dims, 0.25, 0.75);
    double *values = elements_of(offsets);
    int count = (int)ct_count(offsets);
    for (int i = 0; i < count; i++) {
        int j = random_below(seed, i + 1);
        double value = low + (high - low) * (i + values[i]) / count;
        values[i] = values[j];
        values[j] = value;
    }
    ct_tensor x = ct_tensor_new(in, CT_F64, dims, values);
    free(values);
    return x;
}

static ct_tensor make_input(ct_context *in, const char **at, uint64_t *seed, ct_dtype dtype) {
    char letter = **at;
    shape s = {0};
    char *next = (char *)*at + 2;
    for (; *next != ']'; next += *next == ',') s.dims[s.rank++] = strtol(next, &next, 10);
    *at = next + 1;
    if (letter == 'b') return random_tensor(in, seed, CT_BOOL, dims_of(&s), 0, 2);
    if (letter == 'i') return random_tensor(in, seed, CT_I32, dims_of(&s), 0, 3);
    if (!ct_dtype_is_float(dtype))
        return random_tensor(in, seed, dtype, dims_of(&s), dtype_holds(dtype, -1) ? -20 : 0, 20);
    if (letter == 'd') return ct_cast(spread_out(in, seed, dims_of(&s), -2, 2), dtype);
    return random_tensor(in, seed, dtype, dims_of(&s), letter == 'p' ? 0.5 : -2, 2);
}

static bool is_chosen(const sample *s, ct_dtype dtype) {
    const char *part = getenv("COTAN_SAMPLE");
    return (!part || strstr(s->name, part)) && (s->integers || ct_dtype_is_float(dtype));
}

static void each_of_sample(const sample *s, ct_context *in, ct_dtype dtype,
                           void (*check)(const instance *x)) {
    uint64_t seed = 1;
    for (const char *at = s->inputs; *at; at += *at == ';') {
        ct_scope scope = ct_scope_open(in);
        instance x = {s, .dtype = dtype};
        snprintf(x.name, sizeof x.name, "%s on %.*s in %s", s->name, (int)strcspn(at, ";"), at,
                 ct_dtype_name(dtype));
        for (; *at && *at != ';'; x.count++) {
            x.in[x.count] = make_input(in, &at, &seed, dtype);
            x.largest = max_i64(x.largest, ct_count(x.in[x.count]));
        }
        check(&x);
        ct_scope_close(scope);
    }
}

void each_instance(ct_context *in, ct_dtype dtype, void (*check)(const instance *x)) {
    static const sample *const families[] = {elementwise_samples, reduce_samples, shape_samples,
                                             linalg_samples,      image_samples,  neural_samples};
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (const sample *s = families[i]; s->name; s++)
            if (is_chosen(s, dtype)) each_of_sample(s, in, dtype, check);
}

instance instance_in(ct_context *other, const instance *x) {
    instance copy = *x;
    for (size_t i = 0; i < x->count; i++) copy.in[i] = copy_into(other, x->in[i]);
    return copy;
}

/* At most a third of a small tensor, rounded up, so that ordinary numbers meet the special ones. */
static ct_tensor sprinkle(ct_tensor x, numbers specials, uint64_t *seed) {
    double *values = elements_of(x);
    int count = (int)ct_count(x), kinds = (int)specials.count, first = random_below(seed, kinds);
    for (int i = 0; i < kinds && 3 * i < count; i++)
        values[random_below(seed, count)] = specials.values[(first + i) % kinds];
    ct_tensor wide = ct_tensor_new(x.context, CT_F64, ct_shape(x), values);
    free(values);
    return ct_cast(wide, ct_dtype_of(x));
}

instance instance_with(const instance *x, numbers specials, const char *called) {
    instance changed = *x;
    uint64_t seed = (uint64_t)x->largest + strlen(x->sample->name);
    for (size_t i = 0; i < x->count; i++)
        if (ct_dtype_is_float(ct_dtype_of(x->in[i])))
            changed.in[i] = sprinkle(x->in[i], specials, &seed);
    snprintf(changed.name, sizeof changed.name, "%.150s, with %s", x->name, called);
    return changed;
}

ct_value run_sample(const ct_value *in, void *user) {
    const sample *s = ((const instance *)user)->sample;
    if (s->unary) return s->unary(in[0]);
    return s->binary ? s->binary(in[0], in[1]) : s->general(in);
}

static ct_tensor wave(ct_tensor y, ct_tensor phase) {
    return ct_sin(ct_add(ct_scale(y, 0.25), phase));
}

/* Adds up term(y, weights) over the tensors y of a result. */
static ct_tensor score(ct_value result, ct_tensor (*term)(ct_tensor, ct_tensor), double offset) {
    ct_context *in = result.context;
    if (ct_kind_of(result) == CT_KIND_TUPLE) {
        ct_tensor sum = ct_scalar(in, CT_F64, 0);
        for (size_t i = 0; i < ct_length(result); i++)
            sum = ct_add(sum, score(ct_at(result, i), term, offset + (double)i));
        return sum;
    }
    ct_tensor angles = ct_cast(ct_iota(in, ct_shape(result)), CT_F64);
    return total(term(ct_cast(result, CT_F64), ct_cos(ct_shift(angles, offset))));
}

ct_value objective(const ct_value *in, void *user) { return score(run_sample(in, user), wave, 0); }

ct_value linear_objective(const ct_value *in, void *user) {
    return score(run_sample(in, user), ct_mul, 0);
}

ct_function function_for(const instance *x, ct_callback body) {
    return ct_function_new(x->in[0].context, x->count, body, (void *)x, NULL);
}
