#include "onnx/file.h"

bool onnx_save(onnx_model *m, const char *path) {
    return fail_on_file(m->ct, path, CT_ERROR_UNSUPPORTED, "saving is not implemented");
}
