/* Copies to, from and within the device. Those within it are a kernel, so that the guard stops them
 * as it does any other. */
#include "backends/gpu/lowering.h"

#include <string.h>

enum { PINNED_BYTES = 16 << 20, BYTES_PER_GROUP = 16 * GROUP_SIZE };

/* ---- To and from the host ---- */

bool gpu_wait(gpu *g) {
    g->pinned_used = 0;
    return g->runtime->wait(g->runtime);
}

bool gpu_download(gpu *g, void *to, gpu_address from, size_t bytes) {
    g->pinned_used = 0;
    return g->runtime->download(g->runtime, to, from, bytes);
}

/* The host waits only when the pinned block is full. */
bool gpu_upload(gpu *g, gpu_address to, const void *from, size_t bytes) {
    for (size_t done = 0, part; done < bytes; done += part, to.offset += part) {
        part = bytes - done < PINNED_BYTES ? bytes - done : PINNED_BYTES;
        if (part > PINNED_BYTES - g->pinned_used && !gpu_wait(g)) return false;
        char *pinned = memcpy(g->pinned + g->pinned_used, (const char *)from + done, part);
        g->pinned_used += align_up(part, CACHE_LINE);
        if (!g->runtime->upload(g->runtime, to, pinned, part)) return false;
    }
    return true;
}

void gpu_to_mirror(device *d, const void *buffer, size_t bytes) {
    gpu *g = (gpu *)d;
    gpu_address at = address_of_mirror(g, buffer);
    if (!bytes || !at.memory) return;
    if (gpu_enter(g)) gpu_download(g, (void *)buffer, at, bytes);
    gpu_leave(g);
}

void gpu_from_mirror(device *d, const void *buffer, size_t bytes) {
    gpu *g = (gpu *)d;
    gpu_address at = address_of_mirror(g, buffer);
    if (!bytes || !at.memory) return;
    if (gpu_enter(g)) gpu_upload(g, at, buffer, bytes);
    gpu_leave(g);
}

/* ---- Within the device ---- */

/* Each group takes its piece of one copy. A negative size is for zeros. Where both ends allow it, a
 * thread moves 16 bytes at once, or else 4. */
static const char copy_piece[] = CODE(
    const i64 start = (GROUP - first) * (16 * GROUP_SIZE), all = size < 0 ? -size : size;
    const i32 bytes = (i32)(all - start < 16 * GROUP_SIZE ? all - start : 16 * GROUP_SIZE);
    const u32 skew = (u32)((u64)to | (u64)from); const i32 unit = skew % 16 == 0  ? 16
                                                                  : skew % 4 == 0 ? 4
                                                                                  : 1,
                                                 whole = bytes / unit * unit;
    to += start; from += start; for (i32 at = LANE * unit; at < whole; at += GROUP_SIZE * unit) {
        if (unit == 16)
            *(GLOBAL uint4 *)(to + at) = size < 0 ? ZERO_UINT4 : *(GLOBAL const uint4 *)(from + at);
        else if (unit == 4)
            *(GLOBAL u32 *)(to + at) = size < 0 ? 0 : *(GLOBAL const u32 *)(from + at);
        else
            to[at] = size < 0 ? 0 : from[at];
    } if (whole + LANE < bytes) to[whole + LANE] = size < 0 ? 0 : from[whole + LANE];);

static gpu_function *copier_for(gpu *g, int count, arena *scratch) {
    text t = {.arena = scratch};
    text_add(&t, "(BUFFER(u32, rejected)");
    for (int i = 0; i < count; i++)
        text_add(&t, ", BUFFER(u8, to%d), BUFFER(const u8, from%d)", i, i);
    for (int i = 0; i < count; i++) text_add(&t, ", i64 first%d, i64 size%d", i, i);
    text_add(&t, ") {\ntypedef i64 Index;\nBIND(u32, rejected)\nif (*rejected) return;\n"
                 "GLOBAL u8 *to = 0; GLOBAL const u8 *from = 0; i64 first = 0, size = 0;\n");
    for (int i = 0; i < count; i++)
        text_add(&t,
                 "if (GROUP >= first%d) { BIND(u8, to%d) BIND(const u8, from%d) "
                 "to = to%d; from = from%d; first = first%d; size = size%d; }\n",
                 i, i, i, i, i, i, i);
    text_add(&t, "%s\n}\n", copy_piece);
    return failed(&scratch->env->error) ? NULL : function_with_text(g, "copy", t.chars);
}

bool copies_open(gpu *g) {
    arena scratch = {.env = g->device.object.env};
    g->copy_one = copier_for(g, 1, &scratch);
    g->copy_most = copier_for(g, COPIES_AT_ONCE, &scratch);
    arena_free(&scratch);
    if (gpu_enter(g)) g->pinned = g->runtime->pin(g->runtime, PINNED_BYTES);
    return gpu_leave(g) && g->copy_one && g->copy_most;
}

/* The copies that are not needed start past the last group. */
void gpu_copy_several(device *d, const row_copy *copies, int count) {
    gpu *g = (gpu *)d;
    int slots = count == 1 ? 1 : COPIES_AT_ONCE;
    gpu_address buffers[1 + 2 * COPIES_AT_ONCE];
    int64_t numbers[2 * COPIES_AT_ONCE], groups = 0;
    buffers[0] = address_of_mirror(g, g->rejected);
    for (ptrdiff_t i = 0; i < slots; i++) {
        const row_copy *c = &copies[i < count ? i : 0];
        buffers[1 + 2 * i] = address_of_mirror(g, c->to);
        buffers[2 + 2 * i] = address_of_mirror(g, c->from ? c->from : c->to);
        numbers[2 * i] = groups;
        numbers[2 * i + 1] = c->from ? (int64_t)c->bytes : -(int64_t)c->bytes;
        if (i < count) groups += ceil_div((int64_t)c->bytes, BYTES_PER_GROUP);
    }
    void *function = (count == 1 ? g->copy_one : g->copy_most)->function;
    if (gpu_enter(g))
        g->runtime->launch(g->runtime, &(gpu_launch){function, groups, buffers, numbers,
                                                     1 + 2 * slots, 2 * slots});
    gpu_leave(g);
}

void gpu_clear(device *d, void *buffer, size_t bytes) {
    if (bytes) gpu_copy_several(d, &(row_copy){buffer, NULL, bytes, false}, 1);
}

void gpu_copy(device *d, void *to, const void *from, size_t bytes) {
    gpu *g = (gpu *)d;
    if (!bytes || to == from) return;
    gpu_address target = address_of_mirror(g, to), origin = address_of_mirror(g, from);
    if (target.memory && origin.memory) {
        gpu_copy_several(d, &(row_copy){to, from, bytes, false}, 1);
    } else if (!target.memory && !origin.memory) {
        memcpy(to, from, bytes);
    } else {
        if (gpu_enter(g))
            target.memory ? gpu_upload(g, target, from, bytes) : gpu_download(g, to, origin, bytes);
        gpu_leave(g);
    }
}
