#include "nn/gradients.h"

#include <cotan-private/rows.h>
#include <float.h>
#include <math.h>

static ct_dims row_shape(ct_tensor x) {
    ct_dims all = ct_shape(x);
    return (ct_dims){all.values + 1, all.count - 1};
}

static bool has_fitting_shape(gradient_pair g) {
    if (!g.ids.context) return same_dims(ct_shape(g.parameter), ct_shape(g.value));
    return ct_shape(g.parameter).count && ct_shape(g.value).count &&
           ct_dim(g.value, 0) == ct_count(g.ids) &&
           same_dims(row_shape(g.parameter), row_shape(g.value));
}

static gradient_pair read_sparse(const char *who, ct_variable parameter, ct_value gradient) {
    ct_tensor ids = ct_get(gradient, "ids");
    if (!holds_tensor(ids) || ct_shape(ids).count != 1 || ct_dtype_is_float(ct_dtype_of(ids)) ||
        ct_dtype_of(ids) == CT_BOOL)
        ct_fail(parameter.context, CT_ERROR_ARGUMENT,
                "%s: the ids in the gradient of \"%s\" are not a vector of integers", who,
                ct_variable_name(parameter));
    return (gradient_pair){parameter, ct_get(gradient, "rows"), ct_cast(ids, CT_I64)};
}

static gradient_pair read_pair(ct_context *ct, const char *who, ct_value pair, size_t index) {
    if (ct_kind_of(pair) != CT_KIND_TUPLE || ct_length(pair) != 2 ||
        ct_kind_of(ct_at(pair, 0)) != CT_KIND_VARIABLE) {
        ct_fail(ct, CT_ERROR_ARGUMENT, "%s: item %zu is not a (parameter, gradient) pair", who,
                index);
        return (gradient_pair){CT_NONE, CT_NONE, CT_NONE};
    }
    gradient_pair g = {ct_at(pair, 0), ct_at(pair, 1), CT_NONE};
    if (ct_kind_of(g.value) == CT_KIND_DICT) g = read_sparse(who, g.parameter, g.value);
    const char *name = ct_variable_name(g.parameter);
    ct_dtype dtype = ct_dtype_of(g.parameter), working = working_dtype(dtype);
    if (!ct_dtype_is_float(dtype))
        ct_fail(ct, CT_ERROR_ARGUMENT, "%s: \"%s\" does not hold floats", who, name);
    if (!holds_tensor(g.value))
        ct_fail(ct, CT_ERROR_ARGUMENT, "%s: the gradient of \"%s\" is not a tensor", who, name);
    if (!has_fitting_shape(g) || (ct_dtype_of(g.value) != dtype && ct_dtype_of(g.value) != working))
        ct_fail(ct, CT_ERROR_ARGUMENT, "%s: \"%s\" holds %s, but its gradient is %s%s%s", who, name,
                describe(g.parameter).text, describe(g.value).text,
                g.ids.context ? " for the ids " : "", g.ids.context ? describe(g.ids).text : "");
    g.value = ct_cast(g.value, working);
    return g;
}

gradients read_gradients(ct_context *ct, const char *who, ct_value pairs) {
    if (ct_kind_of(pairs) != CT_KIND_TUPLE && ct_kind_of(pairs) != CT_KIND_LIST)
        ct_fail(ct, CT_ERROR_ARGUMENT, "%s: it takes a tuple of (parameter, gradient) pairs", who);
    gradients g = {ct, ct_alloc(ct, ct_length(pairs), sizeof(gradient_pair)), 0};
    const char **names = ct_alloc(ct, ct_length(pairs), sizeof *names);
    for (size_t i = 0; g.items && names && i < ct_length(pairs); i++) {
        gradient_pair next = read_pair(ct, who, ct_at(pairs, i), i);
        const char *name = ct_variable_name(next.parameter);
        for (size_t j = 0; j < g.count; j++)
            if (names[j] == name)
                ct_fail(ct, CT_ERROR_ARGUMENT, "%s: \"%s\" has two gradients; add them first", who,
                        name);
        names[g.count] = name;
        if (ct_is_trainable(next.parameter) || !ct_is_parameter(next.parameter))
            g.items[g.count++] = next;
    }
    ct_free(ct, (void *)names);
    if (ct_failed(ct)) g.count = 0;
    return g;
}

static ct_value gradient_of(gradient_pair g) {
    if (!g.ids.context) return g.value;
    return ct_dict(g.ids.context, (const char *[]){"ids", "rows"}, (ct_value[]){g.ids, g.value}, 2);
}

ct_tensor merged_value(gradient_pair g) {
    return g.ids.context ? ct_merge_rows(g.ids, g.value) : g.value;
}

void make_dense(gradients g, const char *who) {
    for (size_t i = 0; i < g.count; i++) {
        gradient_pair *each = &g.items[i];
        if (!each->ids.context) continue;
        if (cti_cached_table(each->parameter).context)
            ct_fail(g.ct, CT_ERROR_UNSUPPORTED,
                    "%s needs dense gradients, but \"%s\" is cached, and has only row-sparse ones",
                    who, ct_variable_name(each->parameter));
        ct_tensor like = ct_broadcast(ct_scalar_like(each->value, 0), ct_shape(each->parameter));
        each->value = ct_dense_gradient(like, gradient_of(*each));
        each->ids = CT_NONE;
    }
}

ct_value pack_gradients(gradients g) {
    ct_value *pairs = ct_alloc(g.ct, g.count, sizeof *pairs);
    for (size_t i = 0; pairs && i < g.count; i++)
        pairs[i] = ct_pair(g.items[i].parameter, gradient_of(g.items[i]));
    ct_value all = ct_tuple(g.ct, pairs, g.count);
    ct_free(g.ct, pairs);
    ct_free(g.ct, g.items);
    return all;
}

/* The norm is the product of these f64 scalars, and may overflow where neither does. */
typedef struct norm {
    ct_tensor scale, root;
} norm;

static ct_tensor cast_like(ct_tensor x, ct_tensor like) { return ct_cast(x, ct_dtype_of(like)); }

static ct_tensor sum_of_squares(ct_tensor x) { return ct_sum(ct_square(x), CT_ALL_AXES, false); }

static bool is_wide(ct_tensor x) { return ct_dtype_of(x) == CT_F64; }

/* Near the root of the f32s' sum of squares, and itself an f32 by which they can be divided. */
static ct_tensor narrow_scale(ct_tensor sum) {
    ct_tensor root = ct_sqrt(ct_stop_gradient(sum));
    ct_tensor scale = ct_clip(root, ct_scalar_like(root, FLT_MIN), ct_scalar_like(root, FLT_MAX));
    return ct_where(ct_is_inf(root), root, ct_cast(ct_cast(scale, CT_F32), CT_F64));
}

/* The square of any f32 is a normal f64, so those are read once, each as soon as it is there. An
 * f64 has to wait for a scale that none of them exceeds. */
static norm norm_of_all(ct_context *ct, const ct_tensor *values, size_t count) {
    ct_tensor sum = ct_scalar(ct, CT_F64, 0);
    bool any_narrow = false;
    for (size_t i = 0; i < count; i++) {
        if (is_wide(values[i])) continue;
        sum = ct_add(sum, sum_of_squares(ct_cast(values[i], CT_F64)));
        any_narrow = true;
    }
    ct_tensor scale = any_narrow ? narrow_scale(sum) : ct_scalar(ct, CT_F64, DBL_MIN);
    for (size_t i = 0; i < count; i++) {
        ct_tensor x = values[i];
        if (is_wide(x) && ct_count(x))
            scale = ct_maximum(scale, ct_max(ct_abs(x), CT_ALL_AXES, false));
    }
    sum = ct_div(ct_div(sum, scale), scale);
    for (size_t i = 0; i < count; i++)
        if (is_wide(values[i])) sum = ct_add(sum, sum_of_squares(ct_div(values[i], scale)));
    return (norm){scale, ct_sqrt(sum)};
}

static norm norm_of(gradients g) {
    ct_tensor *values = ct_alloc(g.ct, g.count, sizeof *values);
    for (size_t i = 0; values && i < g.count; i++) values[i] = merged_value(g.items[i]);
    norm n = norm_of_all(g.ct, values, values ? g.count : 0);
    ct_free(g.ct, values);
    return n;
}

ct_tensor ct_gradient_norm(ct_value pairs) {
    ct_scope scope = ct_scope_open(pairs.context);
    gradients g = read_gradients(pairs.context, "gradient_norm", pairs);
    norm n = norm_of(g);
    ct_free(g.ct, g.items);
    return ct_scope_return(scope, ct_mul(n.scale, n.root));
}

ct_value ct_clip_gradients(ct_value pairs, double max_norm) {
    ct_context *ct = pairs.context;
    check_setting(ct, "clip_gradients", "max_norm", max_norm, INFINITY);
    ct_scope scope = ct_scope_open(ct);
    gradients g = read_gradients(ct, "clip_gradients", pairs);
    norm n = norm_of(g);
    ct_tensor limit = ct_scalar(ct, CT_F64, max_norm), one = ct_scalar(ct, CT_F64, 1);
    ct_tensor too_long = ct_greater(ct_mul(n.scale, n.root), limit);
    /* In two steps, since the whole factor could underflow. */
    ct_tensor divisor = ct_where(too_long, n.scale, one);
    ct_tensor factor = ct_where(too_long, ct_div(limit, n.root), one);
    for (size_t i = 0; i < g.count; i++) {
        ct_tensor x = g.items[i].value;
        g.items[i].value = ct_mul(ct_div(x, cast_like(divisor, x)), cast_like(factor, x));
    }
    return ct_scope_return(scope, pack_gradients(g));
}
