/* Many small copies, of which either end may be on the device. They pass through a stage there, so
 * that a batch takes one upload, a few launches and at most one download.
 *
 * The stage starts with two lists of moves: into it, and out of it. The rows follow. */
#include "backends/gpu/lowering.h"

#include <string.h>

enum {
    LARGEST_BATCH = 8192,
    ROOM_FOR_ROWS = 2 << 20,
    LONGEST_PIECE = 4096, /* So that a long row has many threads. */
    LANES_PER_PIECE = 32
};

/* Between an offset in some region and one in the stage. */
typedef struct staged_move {
    int64_t in_region, in_stage, bytes;
} staged_move;

/* A copy that goes one way. A swap is two. */
typedef struct piece {
    char *to;
    const char *from;
    size_t bytes, in_stage;
} piece;

/* It is a buffer of the device's, whose mirror also holds the host's books. */
typedef struct stage {
    char shared[2 * sizeof(staged_move) * LARGEST_BATCH + ROOM_FOR_ROWS];
    piece pieces[LARGEST_BATCH];
    void *memories[2 * LARGEST_BATCH]; /* The region of each move. */
} stage;

typedef struct move_list {
    staged_move *moves;
    void **memories;
    int count;
} move_list;

/* clang-format off */

/* It has no guard, since a prefetch must go on while a step fails. */
static const char mover[] = CODE(
    (BUFFER(u8, region), BUFFER(u8, stage), BUFFER(const i64, moves), i64 count, i64 inward) {
        typedef i64 Index;
        BIND(u8, region) BIND(u8, stage) BIND(const i64, moves)
        const Index piece = THREAD / 32;
        if (piece >= count) return;
        GLOBAL u8 *outside = region + moves[3 * piece], *inside = stage + moves[3 * piece + 1];
        GLOBAL u8 *to = inward ? inside : outside, *from = inward ? outside : inside;
        const Index bytes = moves[3 * piece + 2];
        if (((u64)outside | (u64)bytes) % 4 == 0)
            for (Index at = LANE % 32; at < bytes / 4; at += 32)
                ((GLOBAL u32 *)to)[at] = ((GLOBAL u32 *)from)[at];
        else
            for (Index at = LANE % 32; at < bytes; at += 32) to[at] = from[at];
    }
);

/* clang-format on */

bool row_copies_open(gpu *g) {
    g->row_stage = gpu_allocate(&g->device, sizeof(stage));
    g->row_mover = function_with_text(g, "move_rows", mover);
    return g->row_stage && g->row_mover;
}

/* One launch for each region, whose moves it brings together. */
static void sort_by_region(move_list *l) {
    for (int first = 0, end; first < l->count; first = end) {
        end = first + 1;
        for (int i = end; i < l->count; i++) {
            if (l->memories[i] != l->memories[first]) continue;
            staged_move held = l->moves[i];
            l->moves[i] = l->moves[end];
            l->memories[i] = l->memories[end];
            l->moves[end] = held;
            l->memories[end++] = l->memories[first];
        }
    }
}

static void launch_moves(gpu *g, const move_list *l, bool inward) {
    for (int first = 0, end = 0; first < l->count; first = end) {
        while (end < l->count && l->memories[end] == l->memories[first]) end++;
        gpu_address buffers[] = {{l->memories[first], 0},
                                 address_of_mirror(g, g->row_stage),
                                 address_of_mirror(g, &l->moves[first])};
        int64_t numbers[] = {end - first, inward};
        g->runtime->launch(g->runtime,
                           &(gpu_launch){g->row_mover->function,
                                         groups_for(numbers[0] * LANES_PER_PIECE), buffers, numbers,
                                         COUNT_OF(buffers), COUNT_OF(numbers)});
    }
}

typedef struct batch {
    gpu *gpu;
    piece *pieces;
    int count;
    size_t bytes; /* Of the rows. */
} batch;

/* False if the address is the host's. */
static bool add_move(const gpu *g, move_list *l, const void *address, const piece *p) {
    gpu_address at = address_of_mirror(g, address);
    if (!at.memory) return false;
    l->moves[l->count] = (staged_move){(int64_t)at.offset, (int64_t)p->in_stage, (int64_t)p->bytes};
    l->memories[l->count++] = at.memory;
    return true;
}

static void flush(batch *b) {
    gpu *g = b->gpu;
    stage *s = (stage *)g->row_stage;
    size_t lists = 2 * (size_t)b->count * sizeof(staged_move);
    move_list in = {(staged_move *)g->row_stage, s->memories, 0};
    move_list out = {in.moves + b->count, in.memories + b->count, 0};
    for (piece *p = b->pieces; p < b->pieces + b->count; p++) {
        p->in_stage += lists;
        if (!p->from)
            memset(s->shared + p->in_stage, 0, p->bytes);
        else if (!add_move(g, &in, p->from, p))
            memcpy(s->shared + p->in_stage, p->from, p->bytes);
        if (add_move(g, &out, p->to, p)) p->to = NULL;
    }
    sort_by_region(&in);
    sort_by_region(&out);
    gpu_upload(g, address_of_mirror(g, s), s, lists + (in.count < b->count ? b->bytes : 0));
    launch_moves(g, &in, true);
    launch_moves(g, &out, false);
    if (out.count < b->count &&
        gpu_download(g, s->shared + lists, address_of_mirror(g, s->shared + lists), b->bytes))
        for (const piece *p = b->pieces; p < b->pieces + b->count; p++)
            if (p->to) memcpy(p->to, s->shared + p->in_stage, p->bytes);
    b->count = 0;
    b->bytes = 0;
}

static void add_piece(batch *b, void *to, const void *from, size_t bytes) {
    b->pieces[b->count++] = (piece){to, from, bytes, b->bytes};
    b->bytes += align_up(bytes, sizeof(int64_t));
}

static void add_row(batch *b, const row_copy *row) {
    for (size_t done = 0, part; done < row->bytes; done += part) {
        part = row->bytes - done < LONGEST_PIECE ? row->bytes - done : LONGEST_PIECE;
        if (b->count + 2 > LARGEST_BATCH ||
            b->bytes + 2 * align_up(part, sizeof(int64_t)) > ROOM_FOR_ROWS)
            flush(b);
        char *to = (char *)row->to + done, *from = row->from ? (char *)row->from + done : NULL;
        add_piece(b, to, from, part);
        if (row->swaps) add_piece(b, from, to, part);
    }
}

void gpu_copy_rows(device *d, const row_copy *rows, size_t count) {
    gpu *g = (gpu *)d;
    batch b = {g, .pieces = ((stage *)g->row_stage)->pieces};
    if (gpu_enter(g)) {
        for (size_t i = 0; i < count; i++) add_row(&b, &rows[i]);
        if (b.count) flush(&b);
    }
    gpu_leave_quietly(g);
}
