/* The targets under libFuzzer: fuzzer --target=NAME [ITS OWN OPTIONS] CORPUS
 *
 * The target's seeds are first written into the folder CORPUS. With files in its place, each
 * runs once, in a context of its own and with no limit on time. With no target, this lists them. */
#include "fuzz/target.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MILLISECONDS_A_CALL = 100, INPUTS_A_CONTEXT = 256 };

int LLVMFuzzerInitialize(const int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

static const fuzz_target *target;
static const char *corpus;

static void save_seed(byte_span seed, bool is_valid) {
    static int count;
    (void)is_valid;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/seed-%d", corpus, count++);
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(seed.data, 1, seed.size, file) != seed.size || fclose(file))
        fail_test("cannot write %s", path);
}

static const fuzz_target *target_of(const char *option) {
    static const char prefix[] = "--target=";
    if (strncmp(option, prefix, strlen(prefix)) != 0) return NULL;
    for (size_t i = 0; target_at(i); i++)
        if (strcmp(target_at(i)->name, option + strlen(prefix)) == 0) return target_at(i);
    return NULL;
}

int LLVMFuzzerInitialize(const int *count, char ***arguments) {
    target = *count > 1 ? target_of((*arguments)[1]) : NULL;
    if (!target) {
        for (size_t i = 0; target_at(i); i++) puts(target_at(i)->name);
        exit(*count > 1);
    }
    struct stat status;
    const char *last = (*arguments)[*count - 1];
    if (stat(last, &status) != 0 || !S_ISDIR(status.st_mode)) return 0;
    corpus = last;
    make_seeds(target->seed, save_seed);
    if (target->borrow) make_seeds(target->borrow, save_seed);
    limit_time(MILLISECONDS_A_CALL);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static unsigned count;
    run_target(target, (byte_span){(const char *)data, size}, corpus && ++count % INPUTS_A_CONTEXT);
    return 0;
}

/* Most changes respect the format, and the rest are libFuzzer's. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    uint64_t random = seed;
    size_t changed = target->mutate && size && random_below(&random, 8)
                         ? target->mutate((char *)data, size, room, &random)
                         : 0;
    return changed ? changed : LLVMFuzzerMutate(data, size, room);
}
