#include "page.h"

#include <cotan/onnx.h>
#include <cotan/tune.h>

static void run_page(void) {
#include "fine-tuning.inc"
    NEAR(ct_get(ct_score(ct_load_onnx(ct, "tuned.onnx", NULL), &task), "accuracy"), 1);
}
