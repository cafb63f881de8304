/* Checkpoints and shards, of a model with a cached table and an optimizer. */
#include "data/shards.h"
#include "fuzz/target.h"

#include <cotan/cache.h>
#include <stdlib.h>
#include <string.h>

/* A table of 16 MB saves only the rows that have changed. */
enum { SMALL_TABLE = 4, LARGE_TABLE = 1 << 21, WIDTH = 2, CACHED_ROWS = 4 };

typedef struct model {
    ct_variable small, large, weights;
    ct_function optimizer;
} model;

static ct_variable cached(ct_variable table) {
    ct_cache_rows(table, CACHED_ROWS, NULL);
    return table;
}

static model new_model(void) {
    ct_variable large = ct_parameter_init("large", ct_key(cx, 1), CT_F32,
                                          CT_DIMS(LARGE_TABLE, WIDTH), ct_init_normal(cx, 1));
    return (model){
        cached(ct_parameter_new("small", ct_full(cx, CT_F32, CT_DIMS(SMALL_TABLE, WIDTH), 1))),
        cached(large), ct_parameter_new("w", tensor_of(CT_F32, CT_DIMS(2, 2), NUMBERS(1, 2, 3, 4))),
        ct_adam(cx, NULL)};
}

static ct_value whole(model m) {
    return ct_tuple(cx, (ct_value[]){m.small, m.large, m.weights, m.optimizer}, 4);
}

static ct_value loss(const ct_value *args, void *user) {
    const model *m = user;
    ct_tensor rows = ct_add(ct_lookup(m->small, args[0]), ct_lookup(m->large, args[0]));
    return total(ct_matmul(rows, m->weights));
}

static ct_value trained_model(void) {
    model m = new_model();
    ct_call1(ct_trainer(function_of(1, loss, &m), m.optimizer, NULL), VECTOR(CT_I64, 1, 3));
    return whole(m);
}

static const ct_restore_options lenient = {sizeof lenient, true, true};

/* A load that fails changes nothing, and one that succeeds leaves tables that can be read. */
static bool check_load(model m) {
    bool loaded = was_read();
    if (ct_error_code(cx) == CT_ERROR_MEMORY || ct_error_code(cx) == CT_ERROR_INTERNAL)
        return false;
    ct_clear_error(cx);
    if (!loaded) EXPECT(ct_read(m.weights), 1, 2, 3, 4);
    ct_lookup(m.small, VECTOR(CT_I64, 0, 3));
    if (loaded) ct_lookup(m.large, VECTOR(CT_I64, 0, 3));
    expect_ok(cx);
    return loaded;
}

static void seed_checkpoints(seed_sink *add) {
    ct_save_checkpoint(scratch_path("checkpoint"), trained_model());
    add_file(add, scratch_path("checkpoint"));
    const char *names[] = {"small", "w"};
    ct_tensor weights[] = {ct_full(cx, CT_F32, CT_DIMS(SMALL_TABLE, WIDTH), 1),
                           ct_full(cx, CT_F32, CT_DIMS(2, 2), 1)};
    ct_save_safetensors(scratch_path("checkpoint"), ct_dict(cx, names, weights, 2), CT_NONE);
    add_file(add, scratch_path("checkpoint"));
}

static bool run_checkpoint(byte_span input) {
    model m = new_model();
    ct_load_checkpoint(scratch_file("checkpoint", input), whole(m), &lenient);
    return check_load(m);
}

const fuzz_target checkpoint_target = {"checkpoint", seed_checkpoints, run_checkpoint,
                                       .mutate = mutate_text};

/* An input is the manifest and the shards of two ranks, each followed by this. */
static const char next_file[] = "\n--\n";
enum { FILES = 3, NEXT_FILE_SIZE = sizeof next_file - 1 };

static shard_name file_name(int index) {
    return index ? name_shard(1, index - 1) : (shard_name){"cotan-shards.json"};
}

static void add_folder(seed_sink *add, int files) {
    expect_ok(cx);
    buffer all = {0};
    for (int i = 0; i < files; i++) {
        byte_span file = read_whole(scratch_path(file_name(i).text));
        buffer_append(cx, &all, file.data, file.size);
        buffer_append(cx, &all, next_file, NEXT_FILE_SIZE);
        free((char *)file.data);
    }
    add((byte_span){all.data, all.size}, true);
    ct_free(cx, all.data);
}

static void save_column(int rank) {
    safetensors_writer w = {cx, .path = scratch_path(name_shard(1, rank).text)};
    safetensors_add(&w, "w", ct_full(cx, CT_F32, CT_DIMS(2, 1), rank));
    safetensors_add_text(&w, SHARD_KEY, name_shard(1, rank).text);
    safetensors_add_json(&w, PARTS_KEY,
                         json_pack("{s{s[ii]s[ii]}}", "w", "whole", 2, 2, "start", 0, rank));
    safetensors_finish(&w);
}

static void seed_shards(seed_sink *add) {
    ct_save_shards(scratch_folder(), trained_model(), NULL);
    add_folder(add, 2);
    save_column(0);
    save_column(1);
    commit_generation(cx, scratch_folder(), (manifest){1, 2});
    add_folder(add, FILES);
}

static bool run_shards(byte_span input) {
    const char *end = input.data + input.size;
    for (int i = 0; i < FILES; i++) {
        const char *cut = input.data;
        while (cut < end && strncmp(cut, next_file, NEXT_FILE_SIZE) != 0) cut++;
        scratch_file(file_name(i).text, (byte_span){input.data, (size_t)(cut - input.data)});
        input.data = cut < end ? cut + NEXT_FILE_SIZE : end;
    }
    model m = new_model();
    ct_load_shards(scratch_folder(), whole(m), NULL, &lenient);
    return check_load(m);
}

const fuzz_target shards_target = {"shards", seed_shards, run_shards, .mutate = mutate_text};
