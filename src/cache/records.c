#include "cache/records.h"

#include "base/util.h"

#include <inttypes.h>
#include <string.h>

/* Large enough for huge pages. Those that no record has reached take no memory. */
enum { LARGEST_BLOCK = 32 << 20 };

bool records_init(record_store *s, env *e, size_t bytes, int64_t rows, int64_t slots) {
    *s = (record_store){e, bytes, .unused = mem_alloc(e, (size_t)slots, sizeof *s->unused)};
    while (INT64_C(1) << s->shift < rows && bytes << s->shift <= LARGEST_BLOCK / 2) s->shift++;
    return s->unused;
}

static size_t block_bytes(const record_store *s) { return s->bytes << s->shift; }

void records_free(record_store *s) {
    for (size_t i = 0; i < s->block_count; i++) pool_free(s->env, s->blocks[i], block_bytes(s));
    mem_free(s->env, s->blocks);
    mem_free(s->env, s->unused);
    row_file_close(s->file);
}

static bool add_block(record_store *s) {
    if (s->block_count == s->block_capacity) {
        size_t capacity = 2 * s->block_capacity + 1;
        char **blocks = mem_alloc(s->env, capacity, sizeof *blocks);
        if (!blocks) return false;
        if (s->blocks) memcpy(blocks, s->blocks, s->block_count * sizeof *blocks);
        mem_free(s->env, s->blocks);
        s->blocks = blocks;
        s->block_capacity = capacity;
    }
    s->blocks[s->block_count] = pool_alloc(s->env, block_bytes(s));
    return s->blocks[s->block_count] && ++s->block_count;
}

bool records_take(record_store *s, row_place *records, int64_t count) {
    int64_t reused = min_i64(count, s->unused_count), total = s->count + count - reused;
    if (total >= RESIDENT)
        return fail(&s->env->error, CT_ERROR_LIMIT, "a rank can store at most %" PRIu32 " rows",
                    RESIDENT - 1);
    while (!s->file && (int64_t)s->block_count << s->shift < total)
        if (!add_block(s)) return false;
    s->unused_count -= reused;
    for (int64_t i = 0; i < count; i++)
        records[i] = i < reused ? s->unused[s->unused_count + i] : ++s->count;
    return true;
}

int records_transfer(const record_store *s, bool writes, const row_place *records, int64_t count,
                     char *staging) {
    for (int64_t i = 0, end = 0; s->file && i < count; i = end) {
        while (end < count && records[end] == records[i] + (end - i)) end++;
        int cause = row_file_transfer(s->file, writes, record_at(s, records[i], staging, i),
                                      (size_t)(end - i) * s->bytes, (records[i] - 1) * s->bytes);
        if (cause) return cause;
    }
    return 0;
}
