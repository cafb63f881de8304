/* What differs between CUDA and OpenCL: a thin table over each one's driver and libraries.
 *
 * All work goes on one queue, in order. Calls come between `enter` and `leave`, from one thread at
 * a time. One that fails records the cause in `fault`, and returns false or NULL. */
#ifndef COTAN_BACKENDS_GPU_RUNTIME_H
#define COTAN_BACKENDS_GPU_RUNTIME_H

#include "device/problem.h"
#include "ir/ir.h"

/* The threads of a group, in every kernel. */
enum { GROUP_SIZE = 256 };

typedef struct gpu_address {
    void *memory; /* From `allocate`. */
    size_t offset;
} gpu_address;

/* A kernel's parameters are its buffers, and then its numbers. */
typedef struct gpu_launch {
    void *function;
    int64_t groups;
    const gpu_address *buffers;
    const int64_t *numbers;
    int buffer_count, number_count;
} gpu_launch;

typedef struct byte_string {
    void *data; /* From malloc. */
    size_t size;
} byte_string;

typedef struct runtime runtime;
struct lowering;
struct product;
struct convolution;

/* A runtime's own struct starts with this one. */
struct runtime {
    error *fault;
    char name[56];       /* Such as "cuda NVIDIA H100". */
    char compiler[512];  /* All that a binary depends on, besides its source. */
    const char *dialect; /* The macros that kernels/prelude.h lists. */
    size_t memory_bytes, largest_allocation;
    int processors;
    int most_parameters; /* Of a kernel, in words of 8 bytes. A buffer takes two. */
    bool has_doubles;

    void (*close)(runtime *r);
    /* Make the device the calling thread's, and undo that. Both may be NULL. */
    void (*enter)(runtime *r);
    void (*leave)(runtime *r);

    /* Aligned to 256 bytes. If memory is short, it gives NULL and no fault. */
    void *(*allocate)(runtime *r, size_t bytes);
    /* The queue is empty when this is called, or `unpin` or `unload`. */
    void (*deallocate)(runtime *r, void *memory);
    /* Host memory for uploads. There is one such block. */
    void *(*pin)(runtime *r, size_t bytes);
    void (*unpin)(runtime *r, void *pinned);
    /* From pinned memory, which stays as it is until the host has waited. */
    bool (*upload)(runtime *r, gpu_address to, const void *from, size_t bytes);
    /* It waits for all that is queued. */
    bool (*download)(runtime *r, void *to, gpu_address from, size_t bytes);
    bool (*wait)(runtime *r);

    /* A program, from its source. Unless `binary` is NULL, it may also give one for `load`. */
    void *(*compile)(runtime *r, const char *source, byte_string *binary);
    /* NULL and no fault, if the binary does not suit. */
    void *(*load)(runtime *r, byte_string binary);
    void (*unload)(runtime *r, void *program);
    void *(*function)(runtime *r, void *program, const char *name);
    /* It may be NULL. */
    void (*drop_function)(runtime *r, void *function);
    bool (*launch)(runtime *r, const gpu_launch *l);

    /* Between these two, launches and library calls are kept and not run. The second gives NULL and
     * no fault if that has not worked. All four may be NULL. */
    bool (*begin_graph)(runtime *r);
    void *(*end_graph)(runtime *r);
    bool (*launch_graph)(runtime *r, void *graph);
    void (*drop_graph)(runtime *r, void *graph);

    /* These add a library's calls to the lowering, or else leave it as it is and return false. See
     * kernels/product.h. Both may be NULL. */
    bool (*product)(runtime *r, struct lowering *l, struct product *p);
    bool (*convolution)(runtime *r, struct lowering *l, struct convolution *c);
};

typedef struct device_choice {
    int number;
    bool wraps; /* It is a rank's, and more ranks than devices share them in turn. */
} device_choice;

static inline int chosen_among(device_choice c, int devices) {
    return c.wraps && devices ? c.number % devices : c.number;
}

/* The message tells a missing driver from a missing device. */
runtime *cuda_open(env *e, error *fault, device_choice choice);
runtime *opencl_open(env *e, error *fault, device_choice choice);

/* symbols.c */

typedef struct symbol {
    const char *name;
    size_t offset; /* Of its pointer, in a struct of them. */
} symbol;

/* A header's macro may stand for a versioned name, so it is expanded first. */
#define SYMBOL_TEXT(name) #name
#define SYMBOL(type, name)                                                                         \
    { SYMBOL_TEXT(name), offsetof(type, name) }
/* NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name to declare. */
#define POINTER_TO(name) __typeof__(name) *name

/* Opens the first of the files that loads, and fills in the pointers. Both lists end with NULL. The
 * library stays for good, since drivers leave threads and exit handlers behind. On failure `why`
 * has the loader's words. */
bool load_symbols(const char *const *files, const symbol *symbols, void *pointers, error *why);

#endif
