#include "ranks.h"

#include <cotan-private/transport.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

typedef struct block {
    struct block *next;
    max_align_t bytes[];
} block;

static _Noreturn void run_out_of_memory(void) {
    fputs("cotan: out of memory\n", stderr);
    _Exit(EXIT_FAILURE);
}

void *allocate(size_t size) {
    void *bytes = calloc(1, size);
    if (!bytes) run_out_of_memory();
    return bytes;
}

void *job_alloc(job *j, size_t count, size_t size) {
    if (count > (SIZE_MAX - sizeof(block)) / size) run_out_of_memory();
    block *b = allocate(sizeof *b + count * size);
    b->next = j->blocks;
    j->blocks = b;
    return b->bytes;
}

char *job_text(job *j, const char *format, ...) {
    va_list args;
    va_start(args, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, args) + 1;
    va_end(args);
    char *text = job_alloc(j, size, 1);
    va_start(args, format);
    vsnprintf(text, size, format, args);
    va_end(args);
    return text;
}

void new_context(job *j, int64_t threads) {
    ct_context_options context = CT_CONTEXT_DEFAULTS;
    context.threads = threads;
    context.device = option_text(j, "device");
    ct_context_free(j->ct);
    j->ct = ct_context_new(&context);
    if (!j->ct) run_out_of_memory();
}

bool open_job(job *j) {
    new_context(j, option_count(j, "threads", 0));
    if (has_option(j, "parallel")) join_mpi_job(j, has_option(j, "threads"));

    ct_onnx_options options = CT_ONNX_DEFAULTS;
    const char *floats = option_text(j, "floats");
    if (floats) options.floats = strcmp(floats, "f64") == 0 ? CT_F64 : CT_F32;
    options.eager = has_option(j, "eager");
    options.trainable = option_text(j, "trainable");
    j->model = ct_load_onnx(j->ct, j->path, &options);
    return j->mesh ? cti_mesh_agree(j->mesh, "loading the model") : !ct_failed(j->ct);
}

void close_job(job *j) {
    ct_context_free(j->ct);
    while (j->blocks) {
        block *next = j->blocks->next;
        free(j->blocks);
        j->blocks = next;
    }
}
