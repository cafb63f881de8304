#include "gpu/support/gpu.h"

#include "backends/gpu/gpu.h"
#include "core/context.h"
#include "gpu/support/nvrtc_check.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

ct_context *gx;
static ct_context *on_cpu;
static counter blocks;
static ct_scope case_scope;
static int64_t usual_largest_shared;
static char hosted[1024];

const char *tested_device(void) {
    const char *name = getenv("COTAN_TEST_DEVICE");
    return name && *name ? name : "opencl";
}

ct_context *context_on(const char *name, counter *c) {
    ct_allocator counting = counted_allocator(c);
    ct_context_options options = CT_CONTEXT_DEFAULTS;
    options.allocator = c ? &counting : NULL;
    options.device = name;
    return ct_context_new(&options);
}

static bool lower_and_note(device *d, const ir_node *node, arena *a, kernel *out) {
    if (!gpu_lower(d, node, a, out)) return false;
    char name[64];
    snprintf(name, sizeof name, " %s ", node->op->name);
    size_t used = strlen(hosted);
    bool is_noted = strstr(hosted, name) || strstr(hosted, name + 1) == hosted;
    if (out->flags & KERNEL_ON_HOST && !has_empty_operand(node) && !is_noted)
        snprintf(hosted + used, sizeof hosted - used, "%s", name + 1);
    return true;
}

const char *take_hosted_operators(void) {
    static char taken[sizeof hosted];
    memcpy(taken, hosted, sizeof hosted);
    hosted[0] = 0;
    return taken;
}

int open_gpu(void **state) {
    (void)state;
    gx = context_on(tested_device(), &blocks);
    if (ct_failed(gx)) {
        print_error("%s\n", ct_error_message(gx));
        return 1;
    }
    gx->device->lower = lower_and_note;
    usual_largest_shared = ((gpu *)gx->device)->largest_shared;
    return 0;
}

/* cmocka leaves a group's failed teardown out of the exit status. */
int close_gpu(void **state) {
    (void)state;
    bool compiles = ct_failed(gx) || kernels_compile_for_cuda(gx);
    ct_context_free(gx);
    if (blocks.live) print_error("%ld blocks leaked\n", blocks.live);
    if (blocks.live || !compiles) exit(EXIT_FAILURE);
    return 0;
}

int begin_gpu_case(void **state) {
    case_scope = ct_scope_open(gx);
    take_hosted_operators();
    int failed_to_open = open_context(state);
    on_cpu = cx;
    return failed_to_open;
}

void work_on_gpu(void) { cx = gx; }

int end_gpu_case(void **state) {
    bool pending = ct_failed(gx);
    if (pending) print_error("an error is pending on the GPU: %s\n", ct_error_message(gx));
    ct_clear_error(gx);
    ct_scope_close(case_scope);
    ct_clear_caches(gx);
    ((gpu *)gx->device)->largest_shared = usual_largest_shared;
    cx = on_cpu;
    return close_context(state) || pending;
}

void specialise_all_kernels(void) {
    ct_clear_caches(gx);
    ((gpu *)gx->device)->largest_shared = 0;
}

void expect_as_on_cpu(ct_callback body, void *user, const ct_tensor *args, size_t count,
                      double tolerance, const char *what) {
    ct_scope here = ct_scope_open(cx), there = ct_scope_open(gx);
    ct_tensor *copies = test_calloc(count + 1, sizeof *copies);
    for (size_t i = 0; i < count; i++) copies[i] = copy_into(gx, args[i]);
    take_hosted_operators();
    ct_value actual = ct_call(ct_jit(ct_function_new(gx, count, body, user, NULL)), copies, count);
    test_free(copies);
    expect_ok(gx);
    if (*hosted) fail_test("%s: these ran on the CPU: %s", what, hosted);
    expect_close(actual, ct_call(ct_jit(function_of(count, body, user)), args, count), tolerance,
                 what);
    ct_scope_close(there);
    ct_scope_close(here);
}
