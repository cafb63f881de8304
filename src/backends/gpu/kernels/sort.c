/* A stable sort of each line, by keys. A group sorts short runs with a bitonic network, and each
 * further launch merges a few runs into one: an element's new place is the sum of its ranks in
 * them. A run only holds as many elements as the result keeps, so a top-k has little to merge. */
#include "backends/gpu/kernels/indexing.h"
#include "ops/order.h"

enum { TILE = 2048, WAYS = 4, LONGEST_LINE = 1 << 29 };

/* ---- Keys ---- */

static ct_dtype key_type_of(ct_dtype dtype) { return ct_dtype_size(dtype) == 8 ? CT_U64 : CT_U32; }

void source_keys(source *s, ct_dtype dtype, place x) {
    source_type(s, "Key", key_type_of(dtype));
    source_reads(s, "x", ct_dtype_is_float(dtype) ? key_type_of(dtype) : dtype, x);
    source_add(s, CODE(const Key top = ~(Key)0, zero = top / 2 + 1;));
}

void source_reads_key(source *s, ct_dtype dtype) {
    if (!ct_dtype_is_float(dtype)) {
        source_format(s, "Key key = (Key)x[at]%s; const bool is_nan = false;\n",
                      dtype_holds(dtype, -1) ? " + zero" : "");
        return;
    }
    source_format(s,
                  "const Key bits = x[at], size = bits %% zero; const bool is_nan = size > %s;\n",
                  dtype == CT_F32 ? "0x7f800000u" : "0x7ff0000000000000ul");
    source_add(s, CODE(Key key = is_nan ? top : bits >= zero ? zero - size : zero + size;));
}

/* ---- Sorting ---- */

/* clang-format off */

/* The tile has runs of one or several lines. What pads a run comes last, by its position. */
static const char slot_in_tile[] = CODE(
    const Index number = GROUP * (TILE / run) + slot / run, rank = slot % run;
    const Index line = number / runs, start = number % runs * run;
    const bool is_real = line < lines && start + rank < length;
);

static const char network[] = CODE(
    for (i32 span = 2; span <= run; span *= 2) {
        for (i32 gap = span / 2; gap; gap /= 2) {
            BARRIER();
            for (i32 pair = LANE; pair < TILE / 2; pair += GROUP_SIZE) {
                const i32 low = 2 * pair - (pair & (gap - 1));
                const i32 high = 2 * gap == span ? low ^ (span - 1) : low + gap;
                const Key one = keys[low], other = keys[high];
                const i32 position = positions[low], others = positions[high];
                if (one > other || (one == other && position > others)) {
                    keys[low] = other; positions[low] = others;
                    keys[high] = one; positions[high] = position;
                }
            }
        }
    }
    BARRIER();
);

static const char merge[] = CODE(
    const Index own = THREAD % held, number = THREAD / held % runs, line = THREAD / held / runs;
    if (line >= lines || number * run + own >= length) return;
    keys += line * length;
    const Key key = keys[number * run + own];
    const i32 position = positions[line * length + number * run + own];
    const Index first = number - number % WAYS, start = first * run;
    Index rank = own;
    for (Index other = first; other < MIN(first + WAYS, runs); other++) {
        Index low = 0, high = other == number ? 0 : MIN(held, length - other * run);
        while (low < high) {
            const Index middle = (low + high) / 2;
            const Key seen = keys[other * run + middle];
            if (seen < key || (seen == key && other < number)) low = middle + 1;
            else high = middle;
        }
        rank += low;
    }
    if (rank >= kept) return;
);

/* clang-format on */

typedef struct pairs {
    place keys, positions; /* Both are [lines, length]. */
} pairs;

typedef struct sorter {
    lowering *lowering;
    place x;
    ct_dtype dtype, key_type;
    lines shape;
    int64_t kept;
    bool descending;
    bool sorts_ids; /* They are their own keys, and the result stays in the scratch. */
    int64_t run;    /* The length of those that are sorted so far. */
    pairs sorted, spare;
} sorter;

static int64_t line_count(const sorter *t) { return t->shape.outer * t->shape.inner; }
static int64_t runs_of_a_line(const sorter *t) { return ceil_div(t->shape.length, t->run); }

static pairs scratch_pairs(const sorter *t) {
    size_t count = (size_t)(line_count(t) * t->shape.length);
    place keys = scratch_place(t->lowering, count * ct_dtype_size(t->key_type));
    return (pairs){keys, scratch_place(t->lowering, count * sizeof(int32_t))};
}

static source *begin_pass(const sorter *t, const char *stem) {
    source *s = source_begin(t->lowering, stem, line_count(t) * runs_of_a_line(t) * t->run);
    source_number(s, "lines", line_count(t));
    source_number(s, "length", t->shape.length);
    source_number(s, "inner", t->shape.inner);
    source_number(s, "kept", t->kept);
    source_number(s, "run", t->run);
    source_number(s, "runs", runs_of_a_line(t));
    return s;
}

/* Stores `key` and `position` at `rank` in the run from `start` on, which has `run` elements. */
static void write_store(source *s, const sorter *t, pairs to, int64_t run) {
    if (run >= t->shape.length && !t->sorts_ids) {
        source_writes(s, "y", CT_I64, output_place(t->lowering, 0));
        source_add(s, CODE(y[(line / inner * kept + rank) * inner + line % inner] = position;));
        return;
    }
    source_writes(s, "new_keys", t->key_type, to.keys);
    source_writes(s, "new_positions", CT_I32, to.positions);
    source_add(s, CODE(new_keys[line * length + start + rank] = key;));
    source_add(s, CODE(new_positions[line * length + start + rank] = position;));
}

static void write_loading(source *s, const sorter *t) {
    if (t->sorts_ids) {
        source_type(s, "Key", t->key_type);
        source_reads(s, "x", t->dtype, t->x);
    } else {
        source_keys(s, t->dtype, t->x);
    }
    source_add(s, CODE(SHARED Key keys[TILE]; SHARED i32 positions[TILE];));
    source_format(s, "for (i32 slot = LANE; slot < TILE; slot += GROUP_SIZE) { %s\n", slot_in_tile);
    source_add(s, "keys[slot] = ~(Key)0; positions[slot] = (i32)(start + rank); if (is_real) {");
    source_add(
        s, CODE(const Index at = (line / inner * length + start + rank) * inner + line % inner;));
    if (t->sorts_ids)
        source_add(s, CODE(const Key key = (Key)x[at];));
    else
        source_reads_key(s, t->dtype);
    source_number(s, "descending", t->descending);
    source_add(s, "keys[slot] = descending ? ~key : key; } }");
}

static void add_tiles(const sorter *t) {
    source *s = begin_pass(t, "sort_tiles");
    source_constant(s, "TILE", TILE);
    write_loading(s, t);
    source_add(s, network);
    source_format(s, "for (i32 slot = LANE; slot < TILE; slot += GROUP_SIZE) { %s\n", slot_in_tile);
    source_add(s, "if (is_real && rank < kept) {");
    source_add(s, CODE(const Key key = keys[slot]; const i32 position = positions[slot];));
    write_store(s, t, t->sorted, t->run);
    source_add(s, "} }");
    source_launch(s, ceil_div(line_count(t) * runs_of_a_line(t), TILE / t->run));
}

static void add_merge(const sorter *t) {
    int64_t held = min_i64(t->run, t->kept);
    source *s = begin_pass(t, "merge_runs");
    source_passes_numbers(s);
    source_constant(s, "WAYS", WAYS);
    source_type(s, "Key", t->key_type);
    source_reads(s, "keys", t->key_type, t->sorted.keys);
    source_reads(s, "positions", CT_I32, t->sorted.positions);
    source_number(s, "held", held);
    source_add(s, merge);
    write_store(s, t, t->spare, t->run * WAYS);
    source_launch(s, groups_for(line_count(t) * runs_of_a_line(t) * held));
}

static void add_sort(sorter *t) {
    t->run = power_of_two_above(t->shape.length, TILE);
    if (t->sorts_ids || t->run < t->shape.length) {
        t->sorted = scratch_pairs(t);
        t->spare = scratch_pairs(t);
    }
    add_tiles(t);
    for (; t->run < t->shape.length; t->run *= WAYS) {
        add_merge(t);
        pairs merged = t->spare;
        t->spare = t->sorted;
        t->sorted = merged;
    }
}

sorted_ids add_id_sort(lowering *l, index_list ids, int64_t bound) {
    sorter t = {l,
                ids.at,
                ids.dtype,
                bound <= UINT32_MAX ? CT_U32 : CT_U64,
                {1, ids.count, 1},
                ids.count,
                .sorts_ids = true};
    add_sort(&t);
    return (sorted_ids){{t.sorted.keys, t.key_type, ids.count}, t.sorted.positions};
}

bool lower_sort(lowering *l) {
    if (l->node->op != &op_argsort) return false;
    const argsort_attrs *a = l->node->attrs;
    const ir_type *x = input_type(l, 0);
    sorter t = {l,
                input_place(l, 0),
                x->dtype,
                key_type_of(x->dtype),
                lines_along(&x->shape, a->axis),
                a->count,
                .descending = a->descending};
    if (dtype_is_half(x->dtype) || t.shape.length > LONGEST_LINE) return false;
    add_sort(&t);
    return true;
}
