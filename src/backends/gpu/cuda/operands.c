/* Putting operands into the form that a library takes. */
#include "backends/gpu/cuda/libraries.h"

enum { WORKSPACE_ALIGNMENT = 256 };

place workspace_place(lowering *l, size_t bytes) {
    return scratch_place(l, bytes + WORKSPACE_ALIGNMENT);
}

void *workspace_at(gpu_address a) {
    return as_pointer(align_up(device_pointer(a), WORKSPACE_ALIGNMENT));
}

void copy_on_stream(cuda *cu, gpu_address to, gpu_address from, size_t bytes) {
    if (cu->mode == STREAM_DISCARDS) return;
    CUDA_CALL(cu, cuMemcpyDtoDAsync, device_pointer(to), device_pointer(from), bytes, cu->stream);
}

void *aligned_operand(cuda *cu, gpu_address operand, gpu_address spare, size_t bytes) {
    if (is_vector_aligned(operand)) return pointer_at(operand);
    copy_on_stream(cu, spare, operand, bytes);
    return pointer_at(spare);
}

/* clang-format off */

/* All of a thread's loads come before its stores, so that they are under way together. */
static const char rounding[] = CODE(
    const Index first = GROUP * (TURNS * GROUP_SIZE) + LANE;
    u32 bits[TURNS];
    UNROLL for (int turn = 0; turn < TURNS; turn++)
        bits[turn] = BITS_OF(x[MIN(first + turn * GROUP_SIZE, count - 1)]);
    UNROLL for (int turn = 0; turn < TURNS; turn++) {
        const Index at = first + turn * GROUP_SIZE;
        const u32 normal = bits[turn] & 0x7f800000u ? bits[turn] : bits[turn] & 0x80000000u;
        if (at < count) y[at + at / columns * gap] = float_to_bf16(FLOAT_FROM(normal));
    }
);

/* The extra column spreads a tile's columns over the banks of shared memory. */
static const char transposition[] = CODE(
    SHARED f32 tile[TILE][TILE + 1];
    const Index across = (columns + TILE - 1) / TILE;
    const Index top = GROUP / across * TILE, left = GROUP % across * TILE;
    const i32 near = LANE % TILE;
    for (i32 far = LANE / TILE; far < TILE; far += GROUP_SIZE / TILE)
        if (top + far < rows && left + near < columns)
            tile[far][near] = x[(top + far) * columns + left + near];
    BARRIER();
    for (i32 far = LANE / TILE; far < TILE; far += GROUP_SIZE / TILE)
        if (top + near < rows && left + far < columns)
            y[(left + far) * rows + top + near] = tile[near][far];
);

/* clang-format on */

place add_bf16_copy(lowering *l, place from, int64_t rows, int64_t columns, int64_t pitch) {
    enum { TURNS = 4 };
    place to = scratch_place(l, (size_t)(rows * pitch) * sizeof(uint16_t));
    source *s = source_begin(l, "round_to_bf16", rows * pitch);
    source_reads(s, "x", CT_F32, from);
    source_writes(s, "y", CT_BF16, to);
    source_number(s, "count", rows * columns);
    source_number(s, "columns", columns);
    source_number(s, "gap", pitch - columns);
    source_constant(s, "TURNS", TURNS);
    source_add(s, rounding);
    source_launch(s, groups_for(ceil_div(rows * columns, TURNS)));
    return to;
}

void add_transposition(lowering *l, place to, place from, int64_t rows, int64_t columns) {
    enum { TILE = 32 };
    source *s = source_begin(l, "transpose_weights", rows * columns);
    source_passes_numbers(s);
    source_reads(s, "x", CT_F32, from);
    source_writes(s, "y", CT_F32, to);
    source_number(s, "rows", rows);
    source_number(s, "columns", columns);
    source_constant(s, "TILE", TILE);
    source_add(s, transposition);
    source_launch(s, ceil_div(rows, TILE) * ceil_div(columns, TILE));
}
