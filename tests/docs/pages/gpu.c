#include "page.h"

/* Without a GPU, the context must fail for that reason. */
static void run_page(void) {
#include "gpus.inc"
    CHECK(strstr(ct_failed(ct) ? ct_error_message(ct) : ct_device_name(ct), "cuda"));
    ct_context_free(ct);
}
