/* Compiling kernels. Each text is compiled once for a device, and all that are new in a plan as one
 * program, since much of a compiler's time goes to starting. */
#include "backends/gpu/gpu.h"
#include "backends/gpu/kernels/prelude.h"
#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool has_text(const void *item, const void *key) {
    return strcmp(((const gpu_function *)item)->text, key) == 0;
}

gpu_function *function_with_text(gpu *g, const char *stem, const char *code) {
    gpu_programs *p = &g->programs;
    size_t size = strlen(code) + 1;
    uint64_t hash = hash_bytes(0, code, size);
    gpu_function *f = table_find(&p->by_text, hash, has_text, code);
    if (!f) {
        f = ARENA_NEW(&p->arena, gpu_function, 1);
        if (!f) return NULL;
        *f = (gpu_function){stem, .text = arena_copy(&p->arena, code, size, 1)};
        if (!f->text || !list_push(&p->arena, &p->functions, f) ||
            !table_add(&p->arena, &p->by_text, hash, f))
            return NULL;
    }
    if (f->function || f->is_pending) return f;
    f->is_pending = list_push(&p->arena, &p->pending, f);
    return f->is_pending ? f : NULL;
}

const char *program_source(arena *a, const char *dialect, const list *functions) {
    text t = {.arena = a};
    text_add(&t, "%s", dialect);
    for (const char *const *part = prelude; *part; part++) text_add(&t, "%s\n", *part);
    for (int i = 0; i < functions->count; i++) {
        const gpu_function *f = functions->items[i];
        text_add(&t, "\nKERNEL %s_%d%s", f->stem, i, f->text);
    }
    return failed(&a->env->error) ? NULL : t.chars;
}

static void *load_or_compile(gpu *g, const char *code) {
    runtime *rt = g->runtime;
    byte_string binary = cached_binary(rt->compiler, code);
    void *program = binary.data ? rt->load(rt, binary) : NULL;
    free(binary.data);
    if (program) return program;

    binary = (byte_string){0};
    program = rt->compile(rt, code, has_disk_cache() ? &binary : NULL);
    if (program && binary.data) {
        keep_binary(rt->compiler, code, binary, !g->programs.has_pruned);
        g->programs.has_pruned = true;
    }
    free(binary.data);
    return program;
}

static void compile_pending(gpu *g, arena *scratch) {
    gpu_programs *p = &g->programs;
    runtime *rt = g->runtime;
    const char *code = program_source(scratch, rt->dialect, &p->pending);
    void *program = code ? load_or_compile(g, code) : NULL;
    if (!program) return;
    if (!list_push(&p->arena, &p->loaded, program)) {
        gpu_wait(g);
        rt->unload(rt, program);
        return;
    }
    for (int i = 0; i < p->pending.count; i++) {
        gpu_function *f = p->pending.items[i];
        char name[64];
        snprintf(name, sizeof name, "%s_%d", f->stem, i);
        f->function = rt->function(rt, program, name);
    }
}

/* After a failure nothing is pending, so that one bad kernel does not spoil later programs. */
bool gpu_compile(device *d) {
    gpu *g = (gpu *)d;
    list *pending = &g->programs.pending;
    if (!pending->count) return true;
    arena scratch = {.env = d->object.env};
    if (gpu_enter(g)) compile_pending(g, &scratch);
    arena_free(&scratch);
    while (pending->count) ((gpu_function *)pending->items[--pending->count])->is_pending = false;
    return gpu_leave(g) && !failed(&d->object.env->error);
}

void gpu_free_programs(gpu *g) {
    gpu_programs *p = &g->programs;
    runtime *rt = g->runtime;
    for (int i = 0; rt && rt->drop_function && i < p->functions.count; i++) {
        const gpu_function *f = p->functions.items[i];
        if (f->function) rt->drop_function(rt, f->function);
    }
    for (int i = 0; rt && i < p->loaded.count; i++) rt->unload(rt, p->loaded.items[i]);
    arena_free(&p->arena);
}
