/* Inside the GPU device: all that is the same for CUDA and OpenCL. */
#ifndef COTAN_BACKENDS_GPU_GPU_H
#define COTAN_BACKENDS_GPU_GPU_H

#include "backends/gpu/runtime.h"
#include "base/table.h"
#include "device/device.h"

#include <pthread.h>
#include <sys/types.h>

enum { SIZE_CLASSES = 64 };

/* One allocation of the runtime's, and its mirror. */
typedef struct region {
    char *mirror;
    size_t bytes;
    void *memory;
    uint64_t spare_at; /* When it was freed, by `frees`, or 0 while it is in use. */
} region;

typedef struct gpu_memory {
    region *regions; /* In the order of their mirrors. */
    size_t count, capacity;
    size_t held_bytes, spare_bytes;
    uint64_t frees;
    uint64_t generation;        /* It goes up when a region goes, whose address may come back. */
    void *blocks[SIZE_CLASSES]; /* Free ones, listed through their mirrors. */
    char *slab;                 /* The region that new blocks are cut from. */
    size_t slab_left;
} gpu_memory;

/* A kernel's text, and once that is compiled its function. */
typedef struct gpu_function {
    const char *stem, *text; /* Of its name, and what follows its name. */
    void *function;
    bool is_pending;
} gpu_function;

typedef struct gpu_programs {
    arena arena;
    table by_text;
    list functions, pending; /* Of gpu_function. */
    list loaded;             /* The runtime's programs. */
    bool has_pruned;         /* The cache on disk. */
} gpu_programs;

typedef struct gpu {
    device device;
    device *cpu;
    runtime *runtime;

    /* A prefetch copies rows from its own thread. */
    pthread_mutex_t lock;
    int depth;
    pid_t process;
    error fault;

    gpu_memory memory;
    gpu_programs programs;
    int64_t largest_shared; /* See source_begin. */
    uint32_t *rejected;     /* On the device: not 0 once a kernel has rejected its data. */

    char *pinned; /* Uploads pass through it. */
    size_t pinned_used;
    char *row_stage; /* On the device, for copy_rows. */
    gpu_function *copy_one, *copy_most, *row_mover;
} gpu;

/* device.c. These bracket every use of the runtime or of the memory's books, and may nest. A forked
 * child cannot enter, and must leave all the same. Leaving makes a fault the context's error, and
 * returns false if there was one. Another thread leaves quietly, and the fault waits. */
bool gpu_enter(gpu *g);
bool gpu_leave(gpu *g);
void gpu_leave_quietly(gpu *g);

/* memory.c */
void *gpu_allocate(device *d, size_t bytes);
void gpu_deallocate(device *d, void *buffer, size_t bytes);
void gpu_trim(device *d);
void gpu_free_memory(gpu *g);
/* Its memory is NULL for an address that is not a mirror's. */
gpu_address address_of_mirror(const gpu *g, const void *mirror);

/* copy.c */
bool copies_open(gpu *g);
void gpu_copy(device *d, void *to, const void *from, size_t bytes);
void gpu_clear(device *d, void *buffer, size_t bytes);
void gpu_copy_several(device *d, const row_copy *copies, int count);
void gpu_to_mirror(device *d, const void *buffer, size_t bytes);
void gpu_from_mirror(device *d, const void *buffer, size_t bytes);
/* As the runtime's, but an upload takes any host memory and is done with it at once. */
bool gpu_upload(gpu *g, gpu_address to, const void *from, size_t bytes);
bool gpu_download(gpu *g, void *to, gpu_address from, size_t bytes);
bool gpu_wait(gpu *g);

/* copy_rows.c */
bool row_copies_open(gpu *g);
void gpu_copy_rows(device *d, const row_copy *rows, size_t count);

/* programs.c */
/* The one with this text, which is compiled by the next gpu_compile if it is new. */
gpu_function *function_with_text(gpu *g, const char *stem, const char *code);
bool gpu_compile(device *d);
void gpu_free_programs(gpu *g);
/* A whole program in a dialect, for these functions. Each is called STEM_POSITION. */
const char *program_source(arena *a, const char *dialect, const list *functions);

/* disk_cache.c. None fails: a cache that cannot be used is as good as an empty one. */
bool has_disk_cache(void);
byte_string cached_binary(const char *compiler, const char *source);
void keep_binary(const char *compiler, const char *source, byte_string binary, bool prunes);

/* lower.c */
/* Such a node has next to nothing to do, and is left to the CPU. */
bool has_empty_operand(const ir_node *node);
bool gpu_keeps(device *d, const ir_node *node);
bool gpu_lower(device *d, const ir_node *node, arena *a, kernel *out);

#endif
