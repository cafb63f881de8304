/* New values for a model's weights. */
#include "arrays.h"
#include "print.h"

static bool has_shape_of(const ct_onnx_weight *w, ct_tensor x) {
    ct_dims own = ct_shape(w->value), given = ct_shape(x);
    for (int64_t i = 0; i < own.count && own.count == given.count; i++)
        if (given.values[i] != own.values[w->transposed ? own.count - 1 - i : i]) return false;
    return own.count == given.count;
}

static bool overflows(ct_tensor x, ct_tensor narrowed) {
    if (ct_same(x, narrowed) || !ct_dtype_is_float(ct_dtype_of(narrowed))) return false;
    ct_tensor lost = ct_is_inf(narrowed);
    if (ct_dtype_is_float(ct_dtype_of(x))) lost = ct_and(lost, ct_is_finite(x));
    return ct_item(ct_any(lost, CT_ALL_AXES, false)) == 1;
}

ct_tensor fitted(job *j, const ct_onnx_weight *w, ct_tensor x) {
    if (!has_shape_of(w, x))
        return ct_fail(j->ct, CT_ERROR_ARGUMENT, "the weight \"%s\" is %s, but its array is %s",
                       w->name, weight_type(j, w), type_text(j, x));
    ct_dtype dtype = ct_dtype_of(w->value);
    ct_tensor y = ct_dtype_of(x) == dtype ? x : ct_cast(x, dtype);
    if (overflows(x, y))
        return ct_fail(j->ct, CT_ERROR_ARGUMENT,
                       "the array for the weight \"%s\" has numbers that %s cannot hold", w->name,
                       ct_dtype_name(dtype));
    return oriented(w, y);
}

bool same_elements(ct_tensor a, ct_tensor b) {
    ct_scope scope = ct_scope_open(a.context);
    ct_tensor both_nan = ct_and(ct_not_equal(a, a), ct_not_equal(b, b));
    bool same = ct_item(ct_all(ct_or(ct_equal(a, b), both_nan), CT_ALL_AXES, false)) == 1;
    ct_scope_close(scope);
    return same;
}

/* `done` has the parameters that have been assigned, under the names by which that was. */
static void assign_once(job *j, const ct_onnx_weight *w, ct_tensor x, entries *done) {
    for (size_t i = 0; i < done->count; i++)
        if (ct_same(done->values[i], w->value) && !same_elements(w->value, x))
            ct_fail(j->ct, CT_ERROR_ARGUMENT,
                    "\"%s\" and \"%s\" are one tied weight, but their arrays differ; give only one",
                    done->names[i], w->name);
    ct_assign(w->value, x);
    add_entry(j, done, w->name, w->value);
}

entries assign_weights(job *j, const entries *arrays) {
    entries done = {0}, others = {0};
    for (size_t i = 0; i < arrays->count; i++) {
        const ct_onnx_weight *w = find_weight(j, arrays->names[i]);
        if (is_trainable(w) && has_shape_of(w, arrays->values[i]))
            assign_once(j, w, fitted(j, w, arrays->values[i]), &done);
        else
            add_entry(j, &others, arrays->names[i], arrays->values[i]);
    }
    return others;
}
