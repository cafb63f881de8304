/* Rotary position embedding. */
#include "base/float_mode.h"
#include "ops/neural.h"

#include <math.h>

static bool check_rotary(ct_context *ct, const ir_type *x, const ir_type *positions, double base) {
    error *e = context_error(ct);
    shape leading = x->shape;
    if (!type_is_float(x) || !leading.rank || leading.dims[--leading.rank] % 2)
        return fail(e, CT_ERROR_ARGUMENT,
                    "rotary: it takes floats whose last axis has an even size, not %s",
                    type_name(x).text);
    if (x->shape.rank == MAX_RANK)
        return fail(e, CT_ERROR_LIMIT, "rotary: %s has over %d axes", type_name(x).text,
                    MAX_RANK - 1);
    if (positions->dtype == CT_BOOL || !shape_broadcasts_to(&positions->shape, &leading))
        return fail(e, CT_ERROR_ARGUMENT,
                    "rotary: the positions %s must be numbers that broadcast to %s",
                    type_name(positions).text, shape_name(&leading).text);
    return (base > 0 && isfinite(base)) ||
           fail(e, CT_ERROR_ARGUMENT, "rotary: the base is %g, but must be finite and above 0",
                base);
}

/* The first `rank` sizes of `s`, then an axis of pairs and an axis within them. */
static shape paired(shape s, int rank, int64_t pairs, int64_t members, bool interleaved) {
    s.dims[rank] = interleaved ? pairs : members;
    s.dims[rank + 1] = interleaved ? members : pairs;
    s.rank = rank + 2;
    return s;
}

/* In f32, the angle at position 100,000 would be off by 0.004. */
static ct_tensor angles_at(ct_tensor positions, const shape *s, int64_t pairs,
                           const ct_rotary_options *o) {
    ct_context *ct = positions.context;
    shape column = paired(*s, s->rank, 1, 1, false);
    shape row = paired(*s, 0, pairs, 1, o->interleaved);
    ct_tensor index = ct_cast(ct_iota(ct, dims_of(&row)), CT_F64);
    ct_tensor exponent = ct_div(index, ct_scalar_like(index, -(double)pairs));
    ct_tensor frequency = ct_pow(ct_scalar_like(index, o->base), exponent);
    return ct_mul(ct_reshape(ct_cast(positions, CT_F64), dims_of(&column)), frequency);
}

/* (a, b) becomes (a, b) cos + (b, a) (-sin, sin), which is one loop over x and a view of it. */
ct_tensor ct_rotary(ct_tensor x, ct_tensor positions, const ct_rotary_options *options) {
    QUIET_FLOATS();
    ct_context *ct = context_of(x, positions);
    const ir_type *type = operand_type(ct, x, "rotary");
    const ir_type *at = operand_type(ct, positions, "rotary");
    ct_rotary_options o = CT_ROTARY_DEFAULTS;
    if (!type || !at || !cti_read_options(ct, "rotary", options, &o) ||
        !check_rotary(ct, type, at, o.base))
        return poison(ct);
    int last = type->shape.rank - 1;
    int64_t pairs = type->shape.dims[last] / 2;
    shape split = paired(type->shape, last, pairs, 2, o.interleaved);
    shape pair = paired(type->shape, 0, 1, 2, o.interleaved);

    composite c = composite_begin(ct, "rotary");
    ct_tensor angles = angles_at(positions, &at->shape, pairs, &o);
    ct_tensor signs = ct_tensor_new(ct, CT_F64, dims_of(&pair), (double[]){-1, 1});
    x = ct_reshape(widened(x), dims_of(&split));
    ct_tensor cosines = ct_cast(ct_cos(angles), ct_dtype_of(x));
    ct_tensor sines = ct_cast(ct_mul(ct_sin(angles), signs), ct_dtype_of(x));
    ct_tensor across = ct_mul(ct_flip(x, CT_DIMS(o.interleaved ? -1 : -2)), sines);
    ct_tensor turned = narrowed(ct_add(ct_mul(x, cosines), across), type->dtype);
    return composite_end(c, ct_reshape(turned, dims_of(&type->shape)));
}
