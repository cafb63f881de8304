#include "page.h"

#include <cotan/onnx.h>

#include "onnx-models.functions.inc"

static double loss_of(const char *path, const ct_value *batch) {
    ct_function model = ct_load_onnx(ct, path, NULL);
    return ct_item(loss(batch, &model));
}

static void run_page(void) {
    ct_value images[] = {ct_random_normal(key, CT_F32, CT_DIMS(4, 3, 8, 8)),
                         integers(CT_DIMS(0, 1, 0, 1))};
    loader data = {images, 5};
    ct_value batch[2];
#include "onnx-models.inc"
    CHECK(loss_of("tuned.onnx", images) < loss_of("resnet.onnx", images));
}
