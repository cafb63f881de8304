/* Eager operators on tiny tensors. */
#include "probes.h"

#include <stdio.h>

enum { CHAIN = 1000 };

static ct_tensor chain(ct_tensor (*op)(ct_tensor, ct_tensor), ct_tensor x, ct_tensor other) {
    ct_tensor y = op(x, other);
    for (int i = 1; i < CHAIN; i++) {
        ct_tensor next = op(y, other);
        ct_drop(y);
        y = next;
    }
    return y;
}

static void sums(const ct_value *in) { chain(ct_add, in[0], in[1]); }
static void products(const ct_value *in) { chain(ct_matmul, in[0], in[1]); }
static void both_ways(const ct_value *in) {
    ct_gradients(chain(ct_mul, in[0], in[1]), in[0], NULL);
}

void probe_eager(ct_context *ct, double seconds) {
    ct_tensor mean = ct_full(ct, CT_F32, CT_DIMS(4, 4), 0.25), one = ct_scale(mean, 4);
    ct_value plain[] = {one, mean}, watched[] = {ct_watch(one), one};
    double each = seconds / 4, scale = 1e6 / CHAIN;
    printf("\"add, us\": %g, ", scale * best_seconds(ct, sums, plain, each));
    printf("\"matmul, us\": %g, ", scale * best_seconds(ct, products, plain, each));
    ct_record(ct, true);
    printf("\"add on the tape, us\": %g, ", scale * best_seconds(ct, sums, watched, each));
    printf("\"mul and its backward, us\": %g", scale * best_seconds(ct, both_ways, watched, each));
}
