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

void expect_digests(ct_callback body, void *user, const char *shapes, numbers expected) {
    static const double tolerance = 1e-12;
    ct_tensor args[MAX_ARGS];
    size_t count = 0;
    for (char *at = (char *)shapes; *at; count++, at++) {
        shape s = {0};
        while (*at != ']') s.dims[s.rank++] = strtol(at + 1, &at, 10);
        args[count] = wave((double)count + 1, dims_of(&s));
    }
    ct_function f = function_of(count, body, user), scored = function_of(count, digest_of_call, &f);
    expect_numbers(ct_call(scored, args, count), (numbers){expected.values, 1}, tolerance);

    ct_value gradients = ct_call(grad_wrt(scored, CT_WRT_ARGUMENTS), args, count);
    ct_tensor figures[MAX_ARGS + 1] = {ct_call(ct_jit(scored), args, count)};
    for (size_t k = 0; k < count; k++) figures[k + 1] = digest(ct_at(gradients, k));
    expect_numbers(ct_stack(figures, count + 1, 0), expected, tolerance);
}
