/* Elements that decide a shape, and so are needed while tracing. */
#include "onnx/run.h"

#include <inttypes.h>

ct_value needs_data(const onnx_call *c, const char *why) {
    if (!ct_failed(c->ct)) c->run->needs_data = why;
    return unsupported(c,
                       "%s, so it cannot be traced; call the model outside compiled functions, and "
                       "take its gradients from the tape",
                       why);
}

static ct_tensor evaluated(const onnx_call *c, ct_tensor x, int64_t limit) {
    if (!x.context) return invalid(c, "it lacks an input");
    ct_tensor elements = ct_evaluate(x, limit);
    return elements.context ? elements : needs_data(c, "its output shape depends on data");
}

ct_tensor known(const onnx_call *c, ct_tensor x) { return evaluated(c, x, ONNX_LARGEST_KEY); }

ct_tensor known_data(const onnx_call *c, ct_tensor x) { return evaluated(c, x, 0); }

/* Elements of 8 bytes. Sets their count, which is 0 on failure. */
static void *elements_as(const onnx_call *c, ct_tensor x, ct_dtype dtype, int64_t *count) {
    *count = 0;
    if (!x.context) return NULL;
    size_t length = (size_t)ct_count(x);
    if (!length) return NULL;
    /* A cast of many elements is traced, so it comes first. */
    ct_tensor elements = known(c, ct_dtype_of(x) == dtype ? x : ct_cast(x, dtype));
    void *values = call_alloc(c, length, sizeof(int64_t));
    if (!values || !ct_copy_to(elements, values, length * sizeof(int64_t))) return NULL;
    *count = (int64_t)length;
    return values;
}

ct_dims known_ints(const onnx_call *c, ct_tensor x) {
    ct_dims list;
    list.values = elements_as(c, x, CT_I64, &list.count);
    return list;
}

onnx_reals known_reals(const onnx_call *c, ct_tensor x) {
    onnx_reals list;
    list.values = elements_as(c, x, CT_F64, &list.count);
    return list;
}

static ct_tensor single(const onnx_call *c, size_t index) {
    int64_t count = ct_count(c->in[index]);
    return count == 1 ? c->in[index]
                      : invalid(c, "input %zu has %" PRId64 " elements, and not one", index, count);
}

int64_t known_int(const onnx_call *c, size_t index, int64_t otherwise) {
    if (!has_input(c, index)) return otherwise;
    ct_dims list = known_ints(c, single(c, index));
    return list.count ? list.values[0] : 0;
}

double known_real(const onnx_call *c, size_t index, double otherwise) {
    if (!has_input(c, index)) return otherwise;
    onnx_reals list = known_reals(c, single(c, index));
    return list.count ? list.values[0] : 0;
}

ct_dims moved_ints(const onnx_call *c, const char *attribute, size_t index) {
    return has_attribute(c, attribute) ? ints_attribute(c, attribute)
                                       : known_ints(c, input(c, index));
}
