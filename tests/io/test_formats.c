/* The files in tests/formats must open for good. Each is checked against figures that owe nothing
 * to a reader, and so is what today's writer makes of the same values. With $COTAN_NEW_FORMATS set,
 * a file that is missing there is written. tests/python/test_formats.py has the command's. */
#include "backends/gpu/gpu.h"
#include "onnx/messages.h"
#include "support/ranks.h"

#include <cotan/cache.h>
#include <glob.h>

typedef struct format format;
struct format {
    const char *name;
    void (*write)(const format *f, const char *where);
    void (*check)(const format *f, const char *where);
    /* The version's digit comes right after this, in the file or in the folder's last one. */
    const char *before_version;
    /* Part of the error for version 2. */
    const char *refusal;
    void (*open)(const format *f, const char *where);

    /* For a checkpoint of the bowl: its step, and w after three calls and after five. */
    ct_function (*step)(ct_function loss);
    double figures[4];
};

static folder_path kept_file(const char *name) {
    folder_path p;
    snprintf(p.path, sizeof p.path, "%s/tests/formats/%s", COTAN_SOURCE_DIR, name);
    return p;
}

static contents read_from(const char *where) {
    contents c = {0};
    FILE *file = fopen(where, "rb");
    if (!file) fail_test("%s is missing", where);
    c.size = fread(c.bytes, 1, sizeof c.bytes, file);
    fclose(file);
    return c;
}

static void copy_file(const char *from, const char *to) {
    contents c = read_from(from);
    write_bytes_to(to, c.bytes, c.size);
}

/* The file itself, or the last by name in a folder. */
static folder_path last_file(const char *where) {
    folder_path p;
    glob_t found;
    snprintf(p.path, sizeof p.path, "%s/*", where);
    bool is_folder = glob(p.path, 0, NULL, &found) == 0;
    snprintf(p.path, sizeof p.path, "%s", is_folder ? found.gl_pathv[found.gl_pathc - 1] : where);
    globfree(&found);
    return p;
}

/* ---- Checkpoints: steps down the bowl (w0^2 + 3 w1^2) / 2, from (1, -2) ---- */

static ct_value bowl(const ct_value *w, void *user) {
    (void)user;
    return total(ct_mul(ct_square(*w), ct_cast(VECTOR(CT_F64, 0.5, 1.5), ct_dtype_of(*w))));
}

static ct_function sgd(ct_function loss) {
    ct_sgd_options o = {sizeof o, 0.1, .momentum = 0.9};
    return ct_trainer(loss, ct_sgd(cx, &o), NULL);
}

static ct_function adagrad(ct_function loss) {
    ct_adagrad_options o = {sizeof o, 0.1, .learning_rate_decay = 0.5, .epsilon = 1e-10};
    return ct_trainer(loss, ct_adagrad(cx, &o), NULL);
}

static const ct_adam_options adam_options = {sizeof adam_options, 0.1, 0.9, 0.999, 1e-8,
                                             .weight_decay = 0.01};

static ct_function adam(ct_function loss) {
    return ct_trainer(loss, ct_adam(cx, &adam_options), NULL);
}

static ct_function adamw(ct_function loss) {
    return ct_trainer(loss, ct_adamw(cx, &adam_options), NULL);
}

static ct_function rmsprop(ct_function loss) {
    ct_rmsprop_options o = {sizeof o, 0.01, 0.99, 1e-8, .momentum = 0.5, .centered = true};
    return ct_trainer(loss, ct_rmsprop(cx, &o), NULL);
}

/* The third call leaves half of a sum, which the fourth needs. */
static ct_function accumulating(ct_function loss) {
    ct_sgd_options o = {sizeof o, .learning_rate = 0.1};
    return ct_trainer(loss, ct_sgd(cx, &o),
                      &(ct_trainer_options){sizeof(ct_trainer_options), .accumulate = 2});
}

static ct_function lbfgs(ct_function loss) {
    return ct_lbfgs(loss, &(ct_lbfgs_options){sizeof(ct_lbfgs_options), 4, .iterations = 1});
}

static ct_function small_steps(ct_function loss) {
    ct_sgd_options o = {sizeof o, .learning_rate = 0x1p-12};
    return ct_trainer(loss, ct_sgd(cx, &o), NULL);
}

static ct_function step_from(const format *f, double w0, double w1, int calls) {
    ct_variable w =
        ct_parameter_new("w", VECTOR(f->step == small_steps ? CT_BF16 : CT_F64, w0, w1));
    ct_function step = f->step(ct_bind(function_of(1, bowl, NULL), &w, 1));
    ct_compile(step, NULL, 0);
    while (calls--) ct_call(step, NULL, 0);
    return step;
}

static void write_checkpoint(const format *f, const char *where) {
    ct_save_checkpoint(where, step_from(f, 1, -2, f->step == lbfgs ? 1 : 3));
}

static void write_exported_state(const format *f, const char *where) {
    ct_value files = ct_export(step_from(f, 1, -2, 3), NULL, 0, NULL);
    ct_tensor state = ct_get(files, "model_state.safetensors");
    contents c = {.size = (size_t)ct_count(state)};
    assert_true(c.size < sizeof c.bytes && ct_copy_to(state, c.bytes, c.size));
    write_bytes_to(where, c.bytes, c.size);
}

static ct_function loaded_step(const format *f, const char *where) {
    ct_function step = step_from(f, 9, 9, 0);
    ct_load_checkpoint(where, step, NULL);
    return step;
}

static void open_checkpoint(const format *f, const char *where) { loaded_step(f, where); }

static void check_steps(const format *f, const char *where) {
    ct_function step = loaded_step(f, where);
    expect_numbers(ct_get(ct_snapshot(step), "w"), (numbers){f->figures, 2}, 1e-12);
    ct_call(step, NULL, 0), ct_call(step, NULL, 0);
    expect_numbers(ct_get(ct_snapshot(step), "w"), (numbers){f->figures + 2, 2}, 1e-12);
}

/* Whatever the line search chose, the one move leads downhill to w, and changes the gradient by the
 * bowl's curvatures. */
static void check_history(const format *f, const char *where) {
    ct_value state = ct_snapshot(loaded_step(f, where));
    double *w = elements_of(ct_get(state, "w")), move = w[0] - 1, other = w[1] + 2;
    free(w);
    assert_true(move < 0 && fabs(other + 6 * move) < 1e-12);
    EXPECT_NEAR(ct_get(state, "w/lbfgs.moves"), 1e-12, 0, 0, 0, 0, 0, 0, move, other);
    EXPECT_NEAR(ct_get(state, "w/lbfgs.changes"), 1e-12, 0, 0, 0, 0, 0, 0, move, 3 * other);
}

/* Three steps with the gradient (1, -6) are too small to show in bf16 at 1. */
static void check_remainder(const format *f, const char *where) {
    ct_value state = ct_snapshot(loaded_step(f, where));
    EXPECT(ct_get(state, "w"), 1, -2 + 0x1p-7);
    EXPECT_NEAR(ct_get(state, "w/sgd.remainder"), 1e-5, -3 * 0x1p-12, 18 * 0x1p-12 - 0x1p-7);
}

/* ---- A cached table, which is large enough to leave out the rows that have not changed ---- */

enum { LAST_ROW = 699999 };

static ct_value sum_of_rows(const ct_value *args, void *user) {
    (void)user;
    return total(ct_lookup(args[0], args[1]));
}

static ct_variable large_table(uint64_t seed) {
    ct_variable items = ct_parameter_init("table", ct_key(cx, seed), CT_F64,
                                          CT_DIMS(LAST_ROW + 1, 3), ct_init_uniform(cx, 0, 1));
    ct_cache_rows(items, 4, NULL);
    return items;
}

static ct_function table_step(ct_variable items) {
    ct_sgd_options o = {sizeof o, 1, .momentum = 0.5};
    ct_function loss = ct_bind(function_of(2, sum_of_rows, NULL), &items, 1);
    ct_function step = ct_trainer(loss, ct_sgd(cx, &o), NULL);
    ct_compile(step, (ct_value[]){VECTOR(CT_I64, 0, 0)}, 1);
    return step;
}

static void write_cached(const format *f __attribute__((unused)), const char *where) {
    ct_function step = table_step(large_table(1));
    ct_call1(step, VECTOR(CT_I64, 5, LAST_ROW));
    ct_call1(step, VECTOR(CT_I64, 5));
    ct_save_checkpoint(where, step);
}

/* A row's velocity goes 1, 1.5, 1.75. Row 7 has never changed, and comes from the saved key. */
static void check_cached(const format *f __attribute__((unused)), const char *where) {
    ct_variable items = large_table(2);
    ct_function step = table_step(items);
    ct_load_checkpoint(where, step, NULL);
    ct_call1(step, VECTOR(CT_I64, 5, LAST_ROW));
    ct_tensor ids = VECTOR(CT_I64, 5, 7, LAST_ROW);
    EXPECT_NEAR(ct_sub(ct_lookup(large_table(1), ids), ct_lookup(items, ids)), 1e-14, 4.25, 4.25,
                4.25, 0, 0, 0, 2.5, 2.5, 2.5);
}

/* ---- Shards: a variable in two parts, a whole one, and a table in two pieces ---- */

static ct_tensor counting(ct_context *ct, int64_t rows, int64_t columns) {
    return ct_cast(ct_iota(ct, CT_DIMS(rows, columns)), CT_F32);
}

static ct_value double_it(const ct_value *v, void *user) {
    (void)user;
    ct_assign(*v, ct_scale(*v, 2));
    return ct_sum(*v, CT_ALL_AXES, false);
}

static void save_on_rank(ct_mesh *mesh, void *where) {
    ct_context *ct = ct_mesh_context(mesh);
    ct_value model[] = {ct_variable_new("parted", counting(ct, 2, 4)),
                        ct_variable_new("whole", ct_scalar(ct, CT_I64, 7)),
                        ct_variable_new("table", counting(ct, 3, 2))};
    ct_cache_rows(model[2], 1, &(ct_cache_options){sizeof(ct_cache_options), NULL, mesh});
    ct_parallel_options o = CT_PARALLEL_DEFAULTS;
    o.placements = &(ct_placement){"parted", "model", 1}, o.placement_count = 1;
    ct_function f = ct_bind(ct_function_new(ct, 1, double_it, NULL, NULL), model, 1);
    ct_call(ct_parallel(f, mesh, &o), NULL, 0);
    ct_save_shards(where, ct_tuple(ct, model, COUNT_OF(model)), mesh);
}

static void write_shards(const format *f __attribute__((unused)), const char *where) {
    expect_job_ok(run_ranks(2, "model", save_on_rank, (void *)where));
}

static ct_value loaded_shards(const char *where) {
    ct_value all[] = {ct_variable_new("parted", ct_full(cx, CT_F32, CT_DIMS(2, 4), 0)),
                      ct_variable_new("whole", ct_scalar(cx, CT_I64, 0)),
                      ct_variable_new("table", ct_full(cx, CT_F32, CT_DIMS(3, 2), 0))};
    ct_value model = ct_tuple(cx, all, COUNT_OF(all));
    ct_load_shards(where, model, NULL, NULL);
    return ct_snapshot(model);
}

static void open_shards(const format *f __attribute__((unused)), const char *where) {
    loaded_shards(where);
}

static void check_shards(const format *f __attribute__((unused)), const char *where) {
    ct_value values = loaded_shards(where);
    EXPECT(ct_get(values, "parted"), 0, 2, 4, 6, 8, 10, 12, 14);
    EXPECT(ct_get(values, "whole"), 7);
    EXPECT(ct_get(values, "table"), 0, 1, 2, 3, 4, 5);
}

/* ---- A strategy ---- */

static ct_value two_layers(const ct_value *args, void *user) {
    (void)user;
    return total(ct_matmul(ct_relu(ct_matmul(args[2], args[0])), args[1]));
}

static const char *strategy_for(const ct_parallel_options *o) {
    ct_value weights[] = {ct_parameter_new("up", counting(cx, 4, 8)),
                          ct_parameter_new("down", counting(cx, 8, 4))};
    ct_function f = ct_bind(function_of(3, two_layers, NULL), weights, 2);
    f = ct_parallel(f, ct_mesh_new(cx, "data=2 model=2"), o);
    return ct_strategy(f, (ct_value[]){counting(cx, 6, 4)}, 1, NULL);
}

static void write_strategy(const format *f __attribute__((unused)), const char *where) {
    ct_parallel_options o = CT_PARALLEL_DEFAULTS;
    o.placements = (ct_placement[]){{"up", "model", 1}, {"down", "model", 0}};
    o.placement_count = 2;
    ct_save_strategy(cx, where, strategy_for(&o));
}

static const char *followed_strategy(const char *where) {
    ct_parallel_options o = CT_PARALLEL_DEFAULTS;
    char *saved = ct_load_strategy(cx, where);
    o.strategy = saved;
    const char *text = strategy_for(&o);
    ct_free(cx, saved);
    return text;
}

static void open_strategy(const format *f __attribute__((unused)), const char *where) {
    followed_strategy(where);
}

static void check_strategy(const format *f __attribute__((unused)), const char *where) {
    const char *text = followed_strategy(where);
    expect_ok(cx);
    assert_non_null(strstr(text, "# f32[6/data,4] f32[4,8/model] -> f32[6/data,8/model]\n"));
    assert_non_null(strstr(text, " f32[8/model,4] -> f32[6/data,4]+model\n"));
}

/* ---- What a killed run leaves of a cached table's file ---- */

static void cache_in(const char *file, int64_t rows) {
    ct_cache_options o = {sizeof o, file, NULL};
    ct_cache_rows(ct_variable_new("table", counting(cx, rows, 2)), 1, &o);
}

static void write_row_file(const format *f __attribute__((unused)), const char *where) {
    ct_scope scope = ct_scope_open(cx);
    cache_in(in_folder("live").path, 3);
    copy_file(in_folder("live").path, where);
    ct_scope_close(scope);
}

static void open_row_file(const format *f __attribute__((unused)), const char *where) {
    ct_scope scope = ct_scope_open(cx);
    cache_in(where, 3);
    ct_scope_close(scope);
}

static void check_row_file(const format *f, const char *where) {
    folder_path copy = in_folder("copy");
    copy_file(where, copy.path);
    cache_in(copy.path, 4);
    expect_error(CT_ERROR_FILE, "it is the file of a table f32[3,2], not f32[4,2]");
    open_row_file(f, copy.path);
}

/* ---- The cache of GPU kernels ---- */

static void write_kernels(const format *f __attribute__((unused)), const char *where) {
    setenv("COTAN_CACHE", where, 1);
    keep_binary("compiler", "source", (byte_string){"binary", strlen("binary")}, false);
}

static bool finds_kernels(const char *where) {
    setenv("COTAN_CACHE", where, 1);
    byte_string found = cached_binary("compiler", "source");
    bool is_right = found.size == strlen("binary") && !memcmp(found.data, "binary", found.size);
    free(found.data);
    return is_right;
}

/* In a copy, since only the user's own files are read. */
static void check_kernels(const format *f __attribute__((unused)), const char *where) {
    folder_path file = last_file(where);
    copy_file(file.path, in_folder(strrchr(file.path, '/') + 1).path);
    assert_true(finds_kernels(folder));
}

static void open_kernels(const format *f __attribute__((unused)), const char *where) {
    if (!finds_kernels(where)) ct_fail(cx, CT_ERROR_UNSUPPORTED, "a miss");
}

/* ---- All of them ---- */

#define OF_CHECKPOINT                                                                              \
    "\"cotan.checkpoint\":\"", "the checkpoint has format version 2, but", open_checkpoint
#define STEPS(name, write, step, ...)                                                              \
    {                                                                                              \
        name, write, check_steps, OF_CHECKPOINT, step, { __VA_ARGS__ }                             \
    }
#define ADAMW_FIGURES 0.698911184715693, -1.6949445141299, 0.504080092747201, -1.49404569362814

/* The figures are from PyTorch's formulas, worked in plain Python. */
static const format formats[] = {
    STEPS("sgd-1.safetensors", write_checkpoint, sgd, 0.486, 0.556, -0.02916, 1.55656),
    STEPS("adagrad-1.safetensors", write_checkpoint, adagrad, 0.82857503842471, -1.82619232346895,
          0.796427474317727, -1.7925932957462),
    STEPS("adam-1.safetensors", write_checkpoint, adam, 0.701586274473556, -1.70062339178955,
          0.50796366187449, -1.50295578085948),
    STEPS("adamw-1.safetensors", write_checkpoint, adamw, ADAMW_FIGURES),
    STEPS("rmsprop-1.safetensors", write_checkpoint, rmsprop, 0.67122145637375, -1.66417091002414,
          0.493983108095889, -1.46743532701887),
    STEPS("accumulation-1.safetensors", write_checkpoint, accumulating, 0.9, -1.4, 0.81, -0.98),
    STEPS("exported-state-1.safetensors", write_exported_state, adamw, ADAMW_FIGURES),
    {"lbfgs-1.safetensors", write_checkpoint, check_history, OF_CHECKPOINT, .step = lbfgs},
    {"bf16-1.safetensors", write_checkpoint, check_remainder, OF_CHECKPOINT, .step = small_steps},
    {"cached-table-1.safetensors", write_cached, check_cached, OF_CHECKPOINT, .step = sgd},
    {"shards-1", write_shards, check_shards,
     "\"cotan.shards\": ", "the sharded checkpoint has format version 2, but", .open = open_shards},
    {"strategy-1.txt", write_strategy, check_strategy, "cotan-strategy ",
     "the strategy has format version 2, but", .open = open_strategy},
    {"rows-1.bin", write_row_file, check_row_file, "COTANROW", "it has format version 2, not 1",
     .open = open_row_file},
    {"kernels-1", write_kernels, check_kernels, "COTANGPU", "a miss", .open = open_kernels},
};

/* So a change to what is written fails here, until it has a version and a file of its own. */
static void expect_same_layout(const char *kept) {
    ct_value kept_texts, texts;
    ct_value kept_tensors = ct_load_safetensors(cx, kept, &kept_texts);
    expect_close(ct_load_safetensors(cx, path, &texts), kept_tensors, 1e-6, "a tensor");
    expect_close(texts, kept_texts, 0, "the metadata");
}

static void raise_version(const format *f) {
    folder_path file = last_file(path);
    contents c = read_from(file.path);
    size_t at = 0, length = strlen(f->before_version);
    while (at + length < c.size && memcmp(c.bytes + at, f->before_version, length) != 0) at++;
    assert_true(at + length < c.size);
    c.bytes[at + length]++;
    write_bytes_to(file.path, c.bytes, c.size);
}

static void test_format(void **state) {
    const format *f = *state;
    folder_path kept = kept_file(f->name);
    if (getenv("COTAN_NEW_FORMATS") && access(kept.path, F_OK) != 0) f->write(f, kept.path);
    f->check(f, kept.path);

    f->write(f, path);
    f->check(f, path);
    if (strstr(f->name, ".safetensors")) expect_same_layout(kept.path);

    raise_version(f);
    f->open(f, path);
    expect_error(CT_ERROR_UNSUPPORTED, f->refusal);
}

TEST(every_reader_of_a_checkpoint_checks_its_version) {
    ct_value tensors = metadata_of("w", "elements");
    ct_save_safetensors(path, tensors, metadata_of("cotan.checkpoint", "10"));
    ct_load_safetensors(cx, path, NULL);
    expect_error(CT_ERROR_UNSUPPORTED, "/file: the checkpoint has format version 10, but Cotan ");
    static const char *const others[] = {"", "0", "-1", "1.5", "one"};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        ct_save_safetensors(path, tensors, metadata_of("cotan.checkpoint", others[i]));
        ct_load_safetensors(cx, path, NULL);
        expect_error(CT_ERROR_FILE, "damaged: the version of the checkpoint is not a whole number");
    }
}

int main(void) {
    struct CMUnitTest tests[1 + COUNT_OF(formats)] = {
        FILES_CASE(every_reader_of_a_checkpoint_checks_its_version)};
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        tests[1 + i] = (struct CMUnitTest){formats[i].name, test_format, open_folder, clear_folder,
                                           (void *)&formats[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
