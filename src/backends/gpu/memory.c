/* The device's memory. Drivers are slow to allocate, so what is freed is kept: small blocks by size
 * class, and large ones as whole regions, up to a share of the device. All work is on one queue, so
 * a block can be used again at once. */
#define _DEFAULT_SOURCE /* NOLINT(cert-dcl37-c): for MAP_ANONYMOUS. */
#include "backends/gpu/gpu.h"
#include "base/util.h"

#include <string.h>
#include <sys/mman.h>

enum {
    SMALLEST_BLOCK = 256,
    LARGEST_BLOCK = 512 << 10,
    SLAB_BYTES = 4 << 20,
    REGION_UNIT = 128 << 10,
    SPARE_SHARE = 8, /* One part in so many of the device may be spare. */
    WASTE_SHARE = 8  /* The same for a region that is used again. */
};

/* ---- Regions ---- */

/* How many start at or before the address. */
static size_t regions_up_to(const gpu_memory *m, const void *address) {
    size_t low = 0, high = m->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if ((uintptr_t)m->regions[middle].mirror <= (uintptr_t)address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

gpu_address address_of_mirror(const gpu *g, const void *mirror) {
    size_t count = regions_up_to(&g->memory, mirror);
    if (!count) return (gpu_address){0};
    const region *r = &g->memory.regions[count - 1];
    size_t offset = (uintptr_t)mirror - (uintptr_t)r->mirror;
    return offset < r->bytes ? (gpu_address){r->memory, offset} : (gpu_address){0};
}

static void remove_region(gpu *g, region *r) {
    gpu_memory *m = &g->memory;
    if (g->runtime) {
        gpu_wait(g);
        g->runtime->deallocate(g->runtime, r->memory);
    }
    munmap(r->mirror, r->bytes);
    m->held_bytes -= r->bytes;
    if (r->spare_at) m->spare_bytes -= r->bytes;
    m->generation++;
    memmove(r, r + 1, (size_t)(m->regions + --m->count - r) * sizeof *r);
}

/* Those that have been spare the longest go first. */
static void limit_spares(gpu *g, size_t bytes) {
    gpu_memory *m = &g->memory;
    while (m->spare_bytes > bytes) {
        region *oldest = m->regions;
        for (region *r = m->regions; r < m->regions + m->count; r++)
            if (r->spare_at && (!oldest->spare_at || r->spare_at < oldest->spare_at)) oldest = r;
        remove_region(g, oldest);
    }
}

static bool make_room_in_books(gpu *g) {
    gpu_memory *m = &g->memory;
    if (m->count < m->capacity) return true;
    region *more = mem_alloc(g->device.object.env, 2 * m->count + 16, sizeof *more);
    if (!more) return false;
    if (m->count) memcpy(more, m->regions, m->count * sizeof *more);
    mem_free(g->device.object.env, m->regions);
    m->regions = more;
    m->capacity = 2 * m->count + 16;
    return true;
}

/* OpenCL may promise more than there is, and fail only when it is used. */
static void *try_to_allocate(gpu *g, size_t bytes) {
    runtime *rt = g->runtime;
    return bytes <= rt->memory_bytes - g->memory.held_bytes ? rt->allocate(rt, bytes) : NULL;
}

static double megabytes(size_t bytes) { return (double)bytes / 1e6; }

static void *allocate_or_explain(gpu *g, size_t bytes) {
    const runtime *rt = g->runtime;
    if (bytes > rt->largest_allocation && bytes <= rt->memory_bytes) {
        fail(&g->fault, CT_ERROR_MEMORY,
             "%s: out of device memory: %.0f MB are needed in one piece, and the driver gives at "
             "most %.0f MB",
             rt->name, megabytes(bytes), megabytes(rt->largest_allocation));
        return NULL;
    }
    void *memory = try_to_allocate(g, bytes);
    if (memory) return memory;
    limit_spares(g, 0);
    memory = try_to_allocate(g, bytes);
    if (!memory)
        fail(
            &g->fault, CT_ERROR_MEMORY,
            "%s: out of device memory: %.0f MB more are needed, and this context holds %.0f of the "
            "device's %.0f MB",
            rt->name, megabytes(bytes), megabytes(g->memory.held_bytes),
            megabytes(rt->memory_bytes));
    return memory;
}

static char *add_region(gpu *g, size_t bytes) {
    gpu_memory *m = &g->memory;
    void *memory = make_room_in_books(g) ? allocate_or_explain(g, bytes) : NULL;
    if (!memory) return NULL;
    char *mirror = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mirror == MAP_FAILED) {
        gpu_wait(g);
        g->runtime->deallocate(g->runtime, memory);
        fail(
            &g->fault, CT_ERROR_MEMORY,
            "out of address space: a buffer of %zu bytes on the device needs as much of the host's",
            bytes);
        return NULL;
    }
    region *at = m->regions + regions_up_to(m, mirror);
    memmove(at + 1, at, (size_t)(m->regions + m->count++ - at) * sizeof *at);
    *at = (region){mirror, bytes, memory, 0};
    m->held_bytes += bytes;
    return mirror;
}

/* The latest of the best fits, so that a loop of steps sees the same addresses. */
static char *take_region(gpu *g, size_t bytes) {
    gpu_memory *m = &g->memory;
    region *best = NULL;
    for (region *r = m->regions; m->spare_bytes && r < m->regions + m->count; r++) {
        if (!r->spare_at || r->bytes < bytes || r->bytes - bytes > bytes / WASTE_SHARE) continue;
        if (!best || r->bytes < best->bytes ||
            (r->bytes == best->bytes && r->spare_at > best->spare_at))
            best = r;
    }
    if (!best) return add_region(g, bytes);
    best->spare_at = 0;
    m->spare_bytes -= best->bytes;
    return best->mirror;
}

/* ---- Small blocks ---- */

/* There are four classes to each doubling. It rounds `*bytes` up to that of its class. */
static int size_class(size_t *bytes) {
    int class = 0;
    size_t size = SMALLEST_BLOCK;
    for (size_t step = SMALLEST_BLOCK; size < *bytes; class ++) {
        if (size == 8 * step) step *= 2;
        size += step;
    }
    *bytes = size;
    return class;
}

static void *take_block(gpu *g, size_t bytes) {
    gpu_memory *m = &g->memory;
    void **first = &m->blocks[size_class(&bytes)], *block = *first;
    if (block) {
        *first = *(void **)block;
        return block;
    }
    if (m->slab_left < bytes) {
        char *slab = add_region(g, SLAB_BYTES);
        if (!slab) return NULL;
        m->slab = slab;
        m->slab_left = SLAB_BYTES;
    }
    m->slab_left -= bytes;
    return m->slab + m->slab_left;
}

/* ---- The device's functions ---- */

void *gpu_allocate(device *d, size_t bytes) {
    gpu *g = (gpu *)d;
    void *buffer = NULL;
    if (gpu_enter(g))
        buffer = bytes <= LARGEST_BLOCK ? take_block(g, bytes)
                                        : take_region(g, align_up(bytes, REGION_UNIT));
    gpu_leave(g);
    return buffer;
}

void gpu_deallocate(device *d, void *buffer, size_t bytes) {
    gpu *g = (gpu *)d;
    gpu_memory *m = &g->memory;
    if (bytes <= LARGEST_BLOCK) {
        void **first = &m->blocks[size_class(&bytes)];
        *(void **)buffer = *first;
        *first = buffer;
        return;
    }
    if (gpu_enter(g)) {
        region *r = &m->regions[regions_up_to(m, buffer) - 1];
        r->spare_at = ++m->frees;
        m->spare_bytes += r->bytes;
        limit_spares(g, g->runtime->memory_bytes / SPARE_SHARE);
    }
    gpu_leave_quietly(g);
}

void gpu_trim(device *d) {
    gpu *g = (gpu *)d;
    if (gpu_enter(g)) limit_spares(g, 0);
    gpu_leave_quietly(g);
}

void gpu_free_memory(gpu *g) {
    gpu_memory *m = &g->memory;
    while (m->count) remove_region(g, &m->regions[m->count - 1]);
    mem_free(g->device.object.env, m->regions);
}
