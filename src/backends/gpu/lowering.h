/* How a node becomes a kernel of the plan: as a list of launches and library calls, over the node's
 * buffers and some scratch. Kernels are written once, in the language of kernels/prelude.h:
 *
 *     source *s = source_begin(l, "negate", count);
 *     source_type(s, "T", dtype);
 *     source_reads(s, "x", dtype, input_place(l, 0));
 *     source_writes(s, "y", dtype, output_place(l, 0));
 *     source_number(s, "count", count);
 *     source_add(s, CODE(if (THREAD < count) y[THREAD] = -x[THREAD];));
 *     source_launch(s, groups_for(count));
 *
 * After a failed allocation all of these do nothing, so only lowering_end needs a check. */
#ifndef COTAN_BACKENDS_GPU_LOWERING_H
#define COTAN_BACKENDS_GPU_LOWERING_H

#include "backends/gpu/gpu.h"
#include "base/text.h"
#include "base/util.h"
#include "codegen/formulas.h"

/* A buffer of the launch, or the scratch, from some byte on. */
typedef struct place {
    int buffer;
    size_t offset;
} place;

enum { IN_SCRATCH = -1 };

typedef struct lowering {
    gpu *gpu;
    const ir_node *node;
    arena *kept;   /* The plan's. */
    arena scratch; /* Until the lowering ends. */
    const char *name;
    list steps;
    size_t scratch_bytes;
    unsigned flags; /* Of kernel_flag. */
    bool *overwrites;
    bool is_beyond_device; /* It takes a type or more parameters than the device has. */
} lowering;

static inline place input_place(const lowering *l, int input) {
    (void)l;
    return (place){input, 0};
}
static inline place output_place(const lowering *l, int output) {
    return (place){l->node->input_count + output, 0};
}
static inline place place_after(place p, size_t bytes) {
    return (place){p.buffer, p.offset + bytes};
}
static inline const ir_type *input_type(const lowering *l, int i) {
    return &l->node->inputs[i]->type;
}
static inline const ir_type *output_type(const lowering *l, int i) {
    return &l->node->outputs[i]->type;
}

/* Uninitialised, and aligned to a cache line. */
place scratch_place(lowering *l, size_t bytes);
/* The output may be the very buffer of the input. */
void allow_overwriting(lowering *l, int input, int output);

/* These do nothing if the two turn out to be the same, or for no bytes. */
void add_copy(lowering *l, place to, place from, size_t bytes);
void add_clear(lowering *l, place to, size_t bytes);

/* It queues work on these addresses, and may record a fault. */
typedef void library_call(runtime *r, void *params, const gpu_address *addresses);
/* `params` must be in the plan's arena. No guard stops a library, so this makes the kernel
 * KERNEL_UNGUARDED. */
void add_library_call(lowering *l, library_call *call, void *params, const place *places,
                      int count);

/* ---- Source ---- */

#define CODE(...) #__VA_ARGS__

typedef struct source source;

/* `reach` bounds the offsets and counts that the kernel computes. It chooses the type Index, and
 * whether numbers are written into the text, which is faster, or passed as parameters, so that
 * small kernels of all shapes share one compilation. `stem` must be a literal. */
source *source_begin(lowering *l, const char *stem, int64_t reach);
/* Its numbers are parameters at any size, as nothing would be gained from knowing them. */
void source_passes_numbers(source *s);
/* These declare a name: for the type that stores a dtype, for a pointer, and for a constant Index.
 */
void source_type(source *s, const char *name, ct_dtype dtype);
void source_reads(source *s, const char *name, ct_dtype dtype, place at);
void source_writes(source *s, const char *name, ct_dtype dtype, place at);
void source_number(source *s, const char *name, int64_t value);
/* A number that is always in the text, as the size of an array must be. */
void source_constant(source *s, const char *name, int value);
/* Both append to the body. */
void source_add(source *s, const char *code);
void source_format(source *s, const char *format, ...) CT_PRINTF(2, 3);
/* The kernel may call REJECT(), and must have no barrier. The CPU's kernel then words the error. */
void source_checks(source *s);
/* Adds it to the lowering, unless there are no groups. */
void source_launch(source *s, int64_t groups);

/* So many neighbouring threads run in step, and read memory together. */
enum { WARP = 32 };

static inline int64_t groups_for(int64_t threads) { return ceil_div(threads, GROUP_SIZE); }

/* The least power of two that reaches `count` or `most`. */
static inline int64_t power_of_two_above(int64_t count, int64_t most) {
    int64_t power = 1;
    while (power < count && power < most) power *= 2;
    return power;
}

/* Of a window's sizes along the spatial axes. */
static inline int64_t volume(const int64_t *sizes) { return sizes[0] * sizes[1] * sizes[2]; }

static inline language language_of(lowering *l) {
    return (language){&l->scratch, .overloads = true};
}
/* A name or a piece of code that lasts as long as the lowering. "" after a failure. */
const char *spelt(lowering *l, const char *format, ...) CT_PRINTF(2, 3);

/* ---- For lower.c and source.c ---- */

typedef struct lowered_step {
    enum { STEP_LAUNCH, STEP_LIBRARY, STEP_COPY, STEP_CLEAR } kind;
    const place *places;
    int place_count;
    const gpu_function *function;
    const int64_t *numbers;
    int number_count;
    int64_t size; /* Groups, or bytes. */
    library_call *call;
    void *params;
} lowered_step;

enum { MOST_PLACES = 256 };

void add_lowered_step(lowering *l, lowered_step step);
bool lowering_end(lowering *l, kernel *out);
/* on_host.c: the CPU's kernel, between copies to and from the mirrors. */
bool lower_on_host(gpu *g, const ir_node *node, arena *a, kernel *out);

#endif
