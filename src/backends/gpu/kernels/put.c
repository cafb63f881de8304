/* Writing at the positions that data gives. Of the parts for one position the last wins, so each
 * thread first finds the last place that holds its id.
 *
 * Many ids go into a hash table, whose entries are 0 or one more than a position. An entry only
 * ever changes to a later position of the same id, so the threads' order leaves no trace. */
#include "backends/gpu/kernels/indexing.h"
#include "device/rows.h"

enum { MOST_SCANNED = 64 };

/* clang-format off */

static const char first_slot[] = CODE(
    u64 mixed = (u64)ids[position] * 0x9e3779b97f4a7c15ul;
    mixed = (mixed ^ mixed >> 32) * 0x9e3779b97f4a7c15ul;
    Index slot = (Index)(mixed >> 32 & (u64)last_slot);
);

static const char insertion[] = CODE(
    for (;; slot = (slot + 1) & last_slot) {
        const u32 entry = (u32)position + 1, held = ATOMIC_SWAP_IF(&entries[slot], 0u, entry);
        if (!held) return;
        if (ids[held - 1] != ids[position]) continue;
        if (held < entry) ATOMIC_MAX(&entries[slot], entry);
        return;
    }
);

static const char last_by_hash[] = CODE(
    while (ids[entries[slot] - 1] != ids[position]) slot = (slot + 1) & last_slot;
    const Index last = entries[slot] - 1;
);

static const char last_by_scan[] = CODE(
    Index last = count - 1;
    while (ids[last] != ids[position]) last--;
);

static const char writing[] = CODE(
    const u64 row = (u64)ids[position];
    if (last == position && row < (u64)size)
        y[(run / count * size + (Index)row) * inner + THREAD % inner] = x[THREAD];
);

/* clang-format on */

typedef struct last_finder {
    index_list ids;
    bool are_distinct;
    place entries;
    int64_t slots; /* 0 if there is no table. */
} last_finder;

static void source_slots(source *s, const last_finder *f) {
    source_number(s, "last_slot", f->slots - 1);
    source_add(s, first_slot);
}

static last_finder add_finder(lowering *l, index_list ids, bool are_distinct) {
    last_finder f = {ids, .are_distinct = are_distinct};
    if (are_distinct || ids.count <= MOST_SCANNED) return f;
    f.slots = power_of_two_above(2 * ids.count, INT64_MAX);
    f.entries = scratch_place(l, (size_t)f.slots * sizeof(uint32_t));
    add_clear(l, f.entries, (size_t)f.slots * sizeof(uint32_t));
    source *s = source_begin(l, "hash_ids", f.slots);
    source_passes_numbers(s);
    source_ids(s, ids);
    source_writes(s, "entries", CT_U32, f.entries);
    /* From the end, so that few entries have to change. */
    source_add(s, CODE(const Index position = count - 1 - THREAD; if (position < 0) return;));
    source_slots(s, &f);
    source_add(s, insertion);
    source_launch(s, groups_for(ids.count));
    return f;
}

/* From `position` to `last`. */
static void source_finds_last(source *s, const last_finder *f) {
    source_ids(s, f->ids);
    if (!f->slots) {
        source_add(s, f->are_distinct ? CODE(const Index last = position;) : last_by_scan);
        return;
    }
    source_reads(s, "entries", CT_U32, f->entries);
    source_slots(s, f);
    source_add(s, last_by_hash);
}

void add_last_positions(lowering *l, index_list ids, place to) {
    last_finder f = add_finder(l, ids, false);
    source *s = source_begin(l, "last_positions", max_i64(ids.count, f.slots));
    source_passes_numbers(s);
    source_writes(s, "y", CT_I64, to);
    source_add(s, CODE(const Index position = THREAD; if (position >= count) return;));
    source_finds_last(s, &f);
    source_add(s, CODE(y[position] = last;));
    source_launch(s, groups_for(ids.count));
}

static void add_put(lowering *l) {
    const ir_type *type = output_type(l, 0);
    lines whole = lines_along(&type->shape, ((const index_attrs *)l->node->attrs)->axis);
    int64_t elements = type_count(input_type(l, 2));
    last_finder f =
        add_finder(l, indices_in(l, 1), ir_made_by(l->node->inputs[1], &op_locate_range));
    allow_overwriting(l, 0, 0);
    add_copy(l, output_place(l, 0), input_place(l, 0), type_bytes(type));
    source *s = source_begin(l, "put", max_i64(type_count(type), max_i64(elements, f.slots)));
    source_reads(s, "x", unsigned_like(type->dtype), input_place(l, 2));
    source_writes(s, "y", unsigned_like(type->dtype), output_place(l, 0));
    source_number(s, "elements", elements);
    source_number(s, "size", whole.length);
    source_number(s, "inner", whole.inner);
    source_add(s, CODE(if (THREAD >= elements) return;));
    source_add(s, CODE(const Index run = THREAD / inner, position = run % count;));
    source_finds_last(s, &f);
    source_add(s, writing);
    source_launch(s, groups_for(elements));
}

bool lower_put(lowering *l) {
    const op_def *op = l->node->op;
    if (op == &op_put && indices_in(l, 1).count <= MOST_ROW_TERMS)
        add_put(l);
    else if (op == &op_last_positions && indices_in(l, 0).count <= MOST_ROW_TERMS)
        add_last_positions(l, indices_in(l, 0), output_place(l, 0));
    else
        return false;
    return true;
}
