#include "support/digests.h"

#include "core/arguments.h"

#include <stdlib.h>

enum { MAX_ARGS = 8 };

ct_tensor wave(double phase, ct_dims dims) {
    ct_tensor i = ct_cast(ct_iota(cx, dims), CT_F64);
    return ct_sin(ct_add(ct_shift(ct_scale(i, 1.7), phase), ct_mul(ct_scale(i, 0.1), i)));
}

static ct_tensor digest(ct_value x) {
    if (ct_kind_of(x) != CT_KIND_TUPLE) return total(ct_mul(x, wave(0.5, ct_shape(x))));
    ct_tensor sum = number(0);
    for (size_t k = 0; k < ct_length(x); k++)
        sum = ct_add(sum, ct_scale(digest(ct_at(x, k)), (double)k + 1));
    return sum;
}

static ct_value digest_of_call(const ct_value *args, void *user) {
    const ct_function *f = user;
    return digest(ct_call(*f, args, ct_arity(*f)));
}

/* `both` is the pair of the result's digest and the gradients. */
static void expect_figures(ct_value both, numbers expected) {
    ct_value gradients = ct_at(both, 1);
    ct_tensor figures[MAX_ARGS + 1] = {ct_at(both, 0)};
    for (size_t k = 0; k < ct_length(gradients); k++) figures[k + 1] = digest(ct_at(gradients, k));
    expect_numbers(ct_stack(figures, ct_length(gradients) + 1, 0), expected, 1e-12);
}

static ct_value on_the_tape(ct_function f, const ct_tensor *args, size_t count) {
    bool was_recording = ct_record(cx, true);
    ct_tensor watched[MAX_ARGS];
    for (size_t k = 0; k < count; k++) watched[k] = ct_watch(args[k]);
    ct_tensor y = ct_call(f, watched, count);
    ct_record(cx, was_recording);
    return ct_pair(y, ct_gradients(y, ct_tuple(cx, watched, count), NULL));
}

void expect_digests(ct_callback body, void *user, const char *shapes, numbers expected) {
    ct_tensor args[MAX_ARGS];
    size_t count = 0;
    for (char *at = (char *)shapes; *at; count++, at++) {
        shape s = {0};
        while (*at != ']') s.dims[s.rank++] = strtol(at + 1, &at, 10);
        args[count] = wave((double)count + 1, dims_of(&s));
    }
    ct_function f = function_of(count, body, user), scored = function_of(count, digest_of_call, &f);
    expect_figures(on_the_tape(scored, args, count), expected);
    ct_value gradients = ct_call(grad_wrt(scored, CT_WRT_ARGUMENTS), args, count);
    expect_figures(ct_pair(ct_call(ct_jit(scored), args, count), gradients), expected);
}
