#include "support/support.h"

#include "base/philox.h"
#include "base/table.h"
#include "base/text.h"
#include "core/context.h"

#include <string.h>

TEST(pool_blocks_are_aligned_whole_and_reused) {
    for (size_t size = 0; size < 1 << 22; size += size / 7 + 1) {
        char *block = pool_alloc(&cx->env, size);
        assert_int_equal((uintptr_t)block % CACHE_LINE, 0);
        memset(block, 1, size);
        pool_free(&cx->env, block, size);
        long calls = memory.calls;
        assert_ptr_equal(pool_alloc(&cx->env, size), block);
        assert_int_equal(memory.calls, calls);
        pool_free(&cx->env, block, size);
    }
}

TEST(the_pool_is_bounded) {
    enum { BLOCKS = 40, SIZE = 8 << 20 };
    void *blocks[BLOCKS];
    long before = memory.live;
    for (int i = 0; i < BLOCKS; i++) blocks[i] = pool_alloc(&cx->env, SIZE);
    for (int i = 0; i < BLOCKS; i++) pool_free(&cx->env, blocks[i], SIZE);
    assert_in_range(memory.live - before, 1, 8);
}

TEST(sizes_that_overflow_are_errors) {
    arena a = {.env = &cx->env};
    assert_null(ct_alloc(cx, SIZE_MAX / 2, 3));
    expect_error(CT_ERROR_LIMIT, "overflows");
    assert_null(ct_alloc(cx, SIZE_MAX - 1, 1));
    expect_error(CT_ERROR_MEMORY, "out of memory");
    assert_null(arena_alloc(&a, SIZE_MAX - 1, 1));
    expect_error(CT_ERROR_LIMIT, "too many");
}

static bool same_int(const void *item, const void *key) {
    return *(const int *)item == *(const int *)key;
}

TEST(a_table_finds_what_was_added_despite_collisions) {
    arena a = {.env = &cx->env};
    table t = {0};
    int *items = ARENA_NEW(&a, int, 500);
    for (int i = 0; i < 500; i++) {
        items[i] = 2 * i;
        assert_true(table_add(&a, &t, (uint64_t)items[i] % 7, &items[i]));
    }
    for (int key = 0; key < 1000; key++)
        assert_ptr_equal(table_find(&t, (uint64_t)key % 7, same_int, &key),
                         key % 2 ? NULL : &items[key / 2]);
    arena_free(&a);
}

TEST(reals_print_briefly_and_read_back) {
    arena a = {.env = &cx->env};
    text t = {.arena = &a};
    text_add_real(&t, 0.1F, true);
    text_add(&t, " ");
    text_add_real(&t, 0.1 + 0.2, false);
    assert_string_equal(t.chars, "0.1 0.30000000000000004");
    assert_true(parse_real(t.chars + 4, NULL) == 0.1 + 0.2);
    arena_free(&a);
}

/* The first two words of the three known answers that Random123 publishes for philox4x32-10. */
TEST(philox_gives_the_published_answers) {
    assert_int_equal(philox(0, 0, 0), 0xe169c58d6627e8d5U);
    assert_int_equal(philox(UINT64_MAX, UINT64_MAX, UINT64_MAX), 0x41c83b0e408f276dU);
    assert_int_equal(philox(0x299f31d0a4093822U, 0x85a308d3243f6a88U, 0x0370734413198a2eU),
                     0x94fdccebd16cfe09U);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(pool_blocks_are_aligned_whole_and_reused),
        CASE(the_pool_is_bounded),
        CASE(sizes_that_overflow_are_errors),
        CASE(a_table_finds_what_was_added_despite_collisions),
        CASE(reals_print_briefly_and_read_back),
        CASE(philox_gives_the_published_answers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
