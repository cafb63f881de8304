#include "onnx/model.h"

#include <cotan-private/support.h>

static bool read_options(onnx_model *m, const ct_onnx_options *options) {
    m->options = (ct_onnx_options)CT_ONNX_DEFAULTS;
    if (!cti_read_options(m->ct, "load_onnx", options, &m->options)) return false;
    if (m->options.trainable) m->options.trainable = onnx_text(m, "%s", m->options.trainable);
    int64_t floats = m->options.floats;
    if (floats != CT_NO_DTYPE && (floats < CT_F16 || floats > CT_F64))
        ct_fail(m->ct, CT_ERROR_ARGUMENT, "load_onnx: `floats` is no float type");
    return !ct_failed(m->ct);
}

onnx_model *onnx_model_load(ct_context *ct, const char *path, const ct_onnx_options *options) {
    if (!path) ct_fail(ct, CT_ERROR_ARGUMENT, "load_onnx: the path is NULL");
    if (ct_tracing(ct))
        ct_fail(ct, CT_ERROR_ARGUMENT, "load_onnx: it cannot be called while tracing");
    onnx_model *m = ct_failed(ct) ? NULL : ct_alloc(ct, 1, sizeof *m);
    if (!m) return NULL;
    *m = (onnx_model){.ct = ct, .references = 1};
    m->path = onnx_text(m, "%s", path);

    ct_scope scope = ct_scope_open(ct);
    m->draws = ct_keep(ct_variable_new("onnx.draws", ct_scalar(ct, CT_I64, 0)));
    bool ok = read_options(m, options) && onnx_parse(m) && onnx_part_merged(m) && onnx_link(m) &&
              onnx_load_tensors(m) && onnx_find_weights(m);
    ct_scope_close(scope);
    if (ok && !ct_failed(ct)) return m;
    onnx_model_release(m);
    return NULL;
}

void onnx_model_release(onnx_model *m) {
    if (!m || --m->references) return;
    for (size_t i = 0; i < m->value_count; i++) ct_drop(m->values[i]->held);
    ct_drop(m->draws);
    if (!m->base) onnx_free_message(m->ct, m->proto);
    onnx_model_release(m->base);
    onnx_arena_free(m->ct, m->blocks);
    ct_free(m->ct, m);
}
