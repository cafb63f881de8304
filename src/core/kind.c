/* Questions that can be asked of any value. */
#include "core/function.h"
#include "core/tensor.h"

ct_kind ct_kind_of(ct_value value) {
    const object *o = handle_get(value.context, value, "kind_of");
    if (!o || o == value.context->none) return CT_KIND_NONE;
    if (is_a(o, &variable_class)) return CT_KIND_VARIABLE;
    if (is_a(o, &tuple_class)) return ((const tuple *)o)->kind;
    if (is_a(o, &function_class)) return CT_KIND_FUNCTION;
    return is_tensor(o) ? CT_KIND_TENSOR : CT_KIND_REPORT;
}

bool ct_same(ct_value a, ct_value b) {
    ct_context *ct = context_of(a, b);
    if (!ct) return true;
    const object *first = handle_get(ct, a, "same");
    return first && first == handle_get(ct, b, "same");
}

int nesting_of(const object *o) {
    if (is_a(o, &tuple_class)) return ((const tuple *)o)->depth;
    return is_a(o, &function_class) ? ((const function *)o)->depth : 0;
}
