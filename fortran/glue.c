#include "glue.h"

#include <cotan/context.h>

ct_array ct_glue_array(const CFI_cdesc_t *array, ct_dtype dtype) {
    ct_array a = {.data = array->base_addr, .dtype = dtype, .rank = array->rank};
    for (int i = 0; i < array->rank && i < CT_MAX_RANK; i++) {
        a.shape[i] = array->dim[i].extent;
        a.strides[i] = array->dim[i].sm;
    }
    return a;
}

void ct_glue_fail(ct_context *ct, ct_status code, const char *message) {
    ct_fail(ct, code, "%s", message);
}
