#include "support/recipes.h"

#include "core/arguments.h"

enum { MAX_VALUES = 80 };

/* A program is built as it runs, from choices that depend only on the seed and the shapes. */
typedef struct builder {
    uint64_t seed;
    bool smooth;
    ct_tensor values[MAX_VALUES];
    int count;
    const ct_variable *variables;
} builder;

static int pick(builder *b, int limit) { return random_below(&b->seed, limit); }

static shape shape_of(ct_tensor x) {
    shape s = {0};
    read_list(x.context, "test", ct_shape(x), &s);
    return s;
}

/* Mostly a recent one, so that chains form. */
static ct_tensor any_value(builder *b) {
    return b->values[b->count - 1 - pick(b, pick(b, 3) && b->count > 4 ? 4 : b->count)];
}

/* A value that broadcasts to x. */
static ct_tensor partner(builder *b, ct_tensor x) {
    shape own = shape_of(x);
    for (int tries = 0; tries < 6; tries++) {
        ct_tensor y = any_value(b);
        shape other = shape_of(y);
        if (shape_broadcasts_to(&other, &own)) return y;
    }
    static const double constants[] = {1, 0, 2, -0.3};
    return ct_scalar_like(x, constants[pick(b, COUNT_OF(constants))]);
}

/* Whatever could amplify rounding is kept small, so that one tolerance fits every program. */
static ct_tensor elementwise(builder *b, ct_tensor x) {
    ct_tensor y = partner(b, x);
    switch (pick(b, b->smooth ? 9 : 12)) {
    case 0: return ct_add(x, y);
    case 1: return ct_sub(y, x);
    case 2: return ct_mul(ct_tanh(x), y);
    /* With x alone this could be a SiLU, which is allowed to mend a NaN. */
    case 3: return ct_add(ct_mul(ct_tanh(x), ct_sigmoid(y)), partner(b, x));
    case 4: return ct_div(x, ct_add(ct_square(y), ct_scalar_like(x, 1)));
    case 5: return ct_neg(x);
    case 6: return ct_sin(x);
    case 7: return ct_div(x, ct_scalar_like(x, 4));
    case 8: return ct_add(x, ct_cos(ct_cast(ct_iota(x.context, ct_shape(x)), ct_dtype_of(x))));
    case 9: return ct_relu(x);
    case 10: return ct_maximum(x, y);
    default: return ct_where(ct_less(x, y), x, y);
    }
}

static ct_tensor reduction(builder *b, ct_tensor x) {
    shape s = shape_of(x), axes = {0};
    bool last_only = pick(b, 2);
    for (int i = 0; i < s.rank; i++)
        if (last_only ? i == s.rank - 1 : pick(b, 2)) axes.dims[axes.rank++] = i;
    bool keep = pick(b, 4);
    if (s.rank && !pick(b, 4)) return ct_softmax(x, pick(b, s.rank));
    if (b->smooth || pick(b, 2)) return ct_mean(x, dims_of(&axes), keep);
    return pick(b, 2) ? ct_max(x, dims_of(&axes), keep) : ct_min(x, dims_of(&axes), keep);
}

static ct_tensor rearrangement(builder *b, ct_tensor x) {
    shape s = shape_of(x), order = s;
    if (!s.rank) return ct_reshape(x, CT_DIMS(1, 1));
    int axis = pick(b, s.rank);
    switch (pick(b, 6)) {
    case 0: return ct_slice(x, axis, pick(b, (int)s.dims[axis]), s.dims[axis]);
    case 1: return ct_slice(ct_pad(x, axis, 1, 0), axis, 0, s.dims[axis]);
    case 2: return ct_reshape(x, CT_DIMS(s.dims[0], -1));
    case 3: return ct_broadcast(partner(b, x), dims_of(&s));
    default:
        for (int i = 0; i < s.rank; i++) order.dims[i] = (i + axis + 1) % s.rank;
        return ct_transpose(x, dims_of(&order));
    }
}

/* One step that a transpose can be moved through. It keeps the shape. */
static ct_tensor movable_step(builder *b, ct_tensor x) {
    shape s = shape_of(x);
    int axis = pick(b, s.rank);
    int64_t size = s.dims[axis];
    ct_tensor twice[] = {x, ct_sin(x)};
    switch (pick(b, 8)) {
    case 0: return ct_add(x, ct_mean(x, CT_DIMS(axis), true));
    case 1: return ct_softmax(x, axis);
    case 2: return ct_slice_step(ct_concat(twice, 2, axis), axis, 0, 2 * size, 2);
    case 3: return ct_slice(ct_pad_border(x, axis, 2, 0, CT_BORDER_REFLECT), axis, 0, size);
    case 4: return ct_reshape(ct_tanh(ct_unsqueeze(x, axis)), dims_of(&s));
    case 5:
        return ct_reshape(ct_tanh(ct_reshape(x, CT_DIMS(shape_product(&s, 0, axis), -1))),
                          dims_of(&s));
    default: return elementwise(b, x);
    }
}

/* Work in a random order of axes. What it makes on the way is there for later readers too. */
static ct_tensor between_transposes(builder *b, ct_tensor x) {
    shape order = shape_of(x), back = order;
    if (!order.rank) return x;
    for (int i = 0; i < order.rank; i++) {
        int other = pick(b, i + 1);
        order.dims[i] = order.dims[other];
        order.dims[other] = i;
    }
    for (int i = 0; i < order.rank; i++) back.dims[order.dims[i]] = i;
    x = ct_transpose(x, dims_of(&order));
    for (int steps = 1 + pick(b, 3); steps; steps--) {
        if (!pick(b, 3)) b->values[RECIPE_INPUTS + pick(b, b->count - RECIPE_INPUTS + 1)] = x;
        x = movable_step(b, x);
    }
    return ct_transpose(x, dims_of(&back));
}

static ct_tensor product(builder *b, ct_tensor x) {
    if (shape_of(x).rank != 2 || ct_dim(x, 0) > 100) return x;
    ct_tensor other = ct_div(ct_tanh(x), ct_scalar_like(x, (double)ct_dim(x, 1)));
    ct_tensor y = ct_matmul(x, ct_transpose(other, CT_DIMS(1, 0)));
    if (pick(b, 2)) y = ct_add(y, ct_mean(x, CT_DIMS(1), false));
    if (pick(b, 2)) y = ct_add(y, ct_matmul(other, ct_transpose(x, CT_DIMS(1, 0))));
    return pick(b, 2) ? ct_tanh(y) : y;
}

static ct_tensor access(builder *b) {
    ct_variable v = b->variables[pick(b, RECIPE_VARIABLES)];
    if (!b->smooth && pick(b, 3)) {
        ct_tensor value = partner(b, v);
        ct_assign(v,
                  pick(b, 2) ? ct_broadcast(value, ct_shape(v)) : ct_add(ct_scale(v, 0.5), value));
    }
    return ct_neg(v);
}

static ct_tensor next_value(builder *b) {
    int kind = pick(b, 23);
    ct_tensor x = any_value(b);
    if (kind < 11) return elementwise(b, x);
    if (kind < 14) return reduction(b, x);
    if (kind < 17) return rearrangement(b, x);
    if (kind < 20) return between_transposes(b, x);
    return kind < 21 ? product(b, x) : access(b);
}

ct_value run_recipe(const ct_value *args, void *user) {
    const recipe *r = user;
    builder b = {
        r->seed, r->smooth, {args[0], args[1], args[2]}, RECIPE_INPUTS, args + RECIPE_INPUTS};
    for (int length = RECIPE_INPUTS + 1 + pick(&b, MAX_VALUES - RECIPE_INPUTS); b.count < length;
         b.count++)
        b.values[b.count] = next_value(&b);
    ct_value results[4] = {b.values[b.count - 1]};
    for (int i = 1; i < 4; i++) results[i] = b.values[pick(&b, b.count)];
    if (!r->smooth) return ct_tuple(args->context, results, 4);

    ct_tensor sum = ct_scalar_like(args[0], 0);
    for (int i = 0; i < 4; i++) sum = ct_add(sum, ct_mean(ct_sin(results[i]), CT_ALL_AXES, false));
    return sum;
}

void make_arguments(ct_context *in, uint64_t seed, ct_dtype dtype, ct_value *args) {
    static const int64_t sizes[] = {1, 2, 3, 3, 7, 17}, long_sizes[] = {70, 300, 1500, 4200};
    shape whole = {.rank = 1 + random_below(&seed, 3)};
    for (int i = 0; i < whole.rank; i++)
        whole.dims[i] = sizes[random_below(&seed, COUNT_OF(sizes))];
    if (!random_below(&seed, 4) && shape_count(&whole) < 30)
        whole.dims[random_below(&seed, whole.rank)] =
            long_sizes[random_below(&seed, COUNT_OF(long_sizes))];
    for (int i = 0; i < RECIPE_ARITY; i++) {
        shape s = whole;
        for (int axis = 0; i % 3 && axis < s.rank; axis++)
            if (!random_below(&seed, 3)) s.dims[axis] = 1;
        args[i] = random_tensor(in, &seed, dtype, dims_of(&s), -1, 1);
    }
}
