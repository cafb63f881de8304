/* Runs each target once on its seeds, and on the inputs in findings/ that have broken it before. */
#include "fuzz/target.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SEEDS = 2048 };

/* Seeds run once their writer is done with the context. */
static struct seed {
    byte_span contents;
    bool is_valid;
} seeds[MOST_SEEDS];
static size_t seed_count;

static void keep_seed(byte_span seed, bool is_valid) {
    char *copy = malloc(seed.size + 1);
    if (!copy || seed_count == MOST_SEEDS) fail_test("there is no room for another seed");
    seeds[seed_count++] = (struct seed){{memcpy(copy, seed.data, seed.size), seed.size}, is_valid};
}

static void run_seeds(const fuzz_target *target) {
    seed_count = 0;
    make_seeds(target->seed, keep_seed);
    size_t accepted = 0;
    for (size_t i = 0; i < seed_count; i++) {
        bool is_accepted = run_target(target, seeds[i].contents, i + 1 < seed_count);
        if (seeds[i].is_valid && !is_accepted) fail_test("seed %zu is refused", i);
        accepted += is_accepted;
        free((char *)seeds[i].contents.data);
    }
    assert_true(accepted > seed_count / 2);
}

static void run_findings(const fuzz_target *target) {
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, COTAN_SOURCE_DIR "/tests/fuzz/findings/%s/*", target->name);
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        print_message("%s\n", strrchr(found.gl_pathv[i], '/') + 1);
        byte_span input = read_whole(found.gl_pathv[i]);
        run_target(target, input, false);
        free((char *)input.data);
    }
    globfree(&found);
}

static void replay(void **target) {
    run_seeds(*target);
    run_findings(*target);
}

int main(void) {
    int failures = 0;
    for (size_t i = 0; target_at(i); i++) {
        const struct CMUnitTest test[] = {
            {target_at(i)->name, replay, .initial_state = (void *)target_at(i)}};
        failures += cmocka_run_group_tests(test, NULL, NULL);
    }
    return failures;
}
