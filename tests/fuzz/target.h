/* A target gives one of our parsers any bytes. Besides what the sanitizers catch, it is a fault if
 * the library then leaks, reports an internal error, or does not name a file that it refuses. */
#ifndef COTAN_TESTS_FUZZ_TARGET_H
#define COTAN_TESTS_FUZZ_TARGET_H

#include "support/support.h"

typedef struct byte_span {
    const char *data;
    size_t size;
} byte_span;

static inline size_t min_size(size_t a, size_t b) { return a < b ? a : b; }

/* Takes a seed. One that `is_valid` must be accepted. */
typedef void seed_sink(byte_span seed, bool is_valid);
/* Changes an input in place. Returns its new size, or 0 to leave the job to libFuzzer. */
typedef size_t mutator(char *data, size_t size, size_t room, uint64_t *random);

/* Its functions find a context in `cx`. That of `run` gets only some megabytes. */
typedef struct fuzz_target {
    const char *name;
    void (*seed)(seed_sink *add);
    /* Whether the input was accepted. A zero follows it. An error may be left pending. */
    bool (*run)(byte_span input);
    mutator *mutate;
    /* Unless NULL, more seeds from outside the repository, which only the fuzzer takes. */
    void (*borrow)(seed_sink *add);
} fuzz_target;

extern const fuzz_target ir_target, pattern_target, strategy_target, onnx_target, npy_target,
    npz_target, safetensors_target, idx_target, checkpoint_target, shards_target, tokenizer_target,
    table_target, exif_target;

/* harness.c */

/* NULL past the end. */
const fuzz_target *target_at(size_t index);
void make_seeds(void (*seed)(seed_sink *add), seed_sink *add);
/* A context that is kept for the next input saves most of the compiling, but shows a leak late. */
bool run_target(const fuzz_target *target, byte_span input, bool keeps_context);

/* A model is a program, and may rightly run for ever. So once a target has called start_clock, its
 * input is given up after this much CPU time. The default of 0 is no limit. */
void limit_time(int milliseconds);
void start_clock(void);

/* files.c */

/* A folder that lasts until the process ends, and a path in it that lasts until the next call. */
const char *scratch_folder(void);
const char *scratch_path(const char *name);
/* Writes a file there, and gives that path. */
const char *scratch_file(const char *name, byte_span contents);
/* The caller frees the data, which a zero follows. */
byte_span read_whole(const char *path);
void add_file(seed_sink *add, const char *path);
/* A valid seed, with ' for ". */
void add_quoted(seed_sink *add, const char *text);
/* Whether the file was read. If not, the error must name it. */
bool was_read(void);

/* mutate_text.c: replaces numbers, words and brackets. It keeps a header's length true. */
mutator mutate_text;
/* A number at which sizes are apt to overflow, or loops to go wrong. */
int64_t edge_number(uint64_t *random);

/* mutate_onnx.c: changes a model's nodes, attributes and tensors. */
mutator mutate_onnx;

#endif
