#include "gpu/support/nvrtc_check.h"

#include "backends/gpu/gpu.h"
#include "core/context.h"
#include "support/support.h"

#ifdef COTAN_NVRTC_FILE

#include "backends/gpu/cuda/compiler.h"

#include <stdio.h>
#include <stdlib.h>

static bool compile_together(const cuda_compiler *c, const list *functions, error *why) {
    env e = env_make(NULL);
    arena a = {.env = &e};
    const char *code = program_source(&a, cuda_dialect, functions);
    byte_string binary = code ? cuda_compile(c, code, why) : (byte_string){0};
    arena_free(&a);
    env_trim(&e);
    bool compiles = binary.data;
    free(binary.data);
    return compiles;
}

static void print_first_to_fail(const cuda_compiler *c, const gpu *g) {
    const list *all = &g->programs.functions;
    for (int i = 0; i < all->count; i++) {
        error why = {0};
        if (compile_together(c, &(list){all->items + i, 1, 1}, &why)) continue;
        const gpu_function *f = all->items[i];
        /* cmocka would cut it short. */
        fprintf(stderr, "%s\nin %s%s\n", why.message, f->stem, f->text);
        return;
    }
}

bool kernels_compile_for_cuda(ct_context *context) {
    const gpu *g = (const gpu *)context->device;
    cuda_compiler c = {0};
    error why = {0};
    bool ok = cuda_compiler_load(&c, (const char *[]){COTAN_NVRTC_FILE, NULL}, &why);
    for (int sm = 80; ok && sm <= 90; sm += 10) {
        ok = cuda_compiler_aim(&c, sm) && !c.gives_ptx &&
             compile_together(&c, &g->programs.functions, &why);
        if (!ok) print_first_to_fail(&c, g);
    }
    if (ok)
        print_message("NVRTC has compiled %d kernels for sm_80 and sm_90\n",
                      g->programs.functions.count);
    else
        print_error("NVRTC has failed, with %s: %s\n", c.target, why.message);
    return ok;
}

#else

bool kernels_compile_for_cuda(ct_context *context) {
    (void)context;
    print_message("the kernels are not compiled for CUDA, since this build has no toolkit\n");
    return true;
}

#endif
