/* Sharded checkpoints of variables that the tests place by hand, and files of strategies. */
#include "core/tensor.h"
#include "io/shards.h"

#include <cotan-private/stored.h>
#include <sys/stat.h>

typedef struct file_path {
    char text[256];
} file_path;

static file_path inside(const char *name) {
    file_path p;
    snprintf(p.text, sizeof p.text, "%s/%s", path, name);
    return p;
}

static void write_text(const char *name, const char *text) {
    write_bytes_to(inside(name).text, text, strlen(text));
}

/* ---- On ranks ---- */

enum { VARIABLES = 7, WIDTH = 1 << 16 };

typedef struct job {
    int edition;              /* Of the variables' contents. */
    int along[3];             /* For each of the mesh's axes: what it splits, or REPLICATED. */
    bool staged;              /* The first axis holds stages instead. */
    int64_t failing, fail_at; /* A rank, and one of its allocations. */
    bool ran_short;
} job;

static ct_tensor contents_of(ct_context *ct, int index, int edition) {
    static const struct {
        ct_dtype dtype;
        int64_t rank, dims[3];
    } types[VARIABLES] = {{CT_F32, 3, {5, 4, 3}}, {CT_F64, 2, {2, 7}}, {CT_BF16, 1, {9}},
                          {CT_I64, 0, {0}},       {CT_U8, 2, {0, 3}},  {CT_I32, 2, {3, 3}},
                          {CT_F32, 1, {6}}};
    ct_dims dims = {types[index].dims, types[index].rank};
    double values[64];
    for (int i = 0; i < 64; i++) values[i] = i + 3 * index + 64 * edition;
    return ct_cast(ct_tensor_new(ct, CT_F64, dims, values), types[index].dtype);
}

static ct_tensor cut_to(ct_tensor whole, const ct_part *where) {
    for (int i = 0; i < ct_shape(whole).count; i++)
        whole = ct_slice(whole, i, where->ranges[i].start, where->ranges[i].stop);
    return whole;
}

static void place(ct_variable handle, const ct_mesh *mesh, const job *j, int index) {
    variable *v = handle_get_as(handle.context, handle, &variable_class, "test");
    if (!v) return;
    ct_tensor whole = ct_read(handle);
    residence r = {mesh, replicated(), j->staged ? 0 : -1, index % mesh->sizes[0]};
    for (int i = j->staged; i < mesh->axes; i++)
        if (j->along[i] < v->type.shape.rank) r.sharding.along[i] = j->along[i];
    memcpy(r.sharding.blocks, v->type.shape.dims, sizeof r.sharding.blocks);
    variable_set(v, NULL);
    v->residence = r;
    ct_part where = CT_PART_DEFAULTS;
    if (ct_read_part(handle, &where).context) ct_assign_part(handle, cut_to(whole, &where));
}

/* The last two stay whole. */
static ct_value model_on(ct_context *ct, const ct_mesh *mesh, const job *j, int edition) {
    ct_variable variables[VARIABLES];
    for (int i = 0; i < VARIABLES; i++) {
        variables[i] = ct_variable_new((char[]){(char)('a' + i), 0}, contents_of(ct, i, edition));
        if (mesh && i < VARIABLES - 2) place(variables[i], mesh, j, i);
    }
    return ct_tuple(ct, variables, VARIABLES);
}

static bool holds_edition(ct_value model, int edition) {
    bool holds = true;
    for (int i = 0; i < VARIABLES; i++) {
        ct_part where = CT_PART_DEFAULTS;
        ct_tensor part = ct_read_part(ct_at(model, (size_t)i), &where);
        if (!part.context) continue;
        ct_tensor expected = cut_to(contents_of(model.context, i, edition), &where);
        holds &=
            ct_item(total(ct_abs(ct_sub(ct_cast(part, CT_F64), ct_cast(expected, CT_F64))))) == 0;
    }
    return holds;
}

static void save(ct_mesh *mesh, void *user) {
    job *j = user;
    ct_context *ct = ct_mesh_context(mesh);
    ct_value model = model_on(ct, mesh, j, j->edition);
    counter *c = memory_of(mesh);
    bool fails = j->fail_at && ct_mesh_rank(mesh, NULL) == j->failing;
    ct_clear_caches(ct);
    if (fails) c->fail_at = c->calls + j->fail_at;
    RANK_CHECK(ct, ct_save_shards(path, model, mesh));
    if (fails) j->ran_short = c->calls >= c->fail_at;
}

static void load(ct_mesh *mesh, void *user) {
    const job *j = user;
    ct_context *ct = ct_mesh_context(mesh);
    ct_value model = model_on(ct, mesh, j, 3);
    RANK_CHECK(ct, ct_load_shards(path, model, mesh, NULL));
    RANK_CHECK(ct, holds_edition(model, j->edition));
    ct_part where = CT_PART_DEFAULTS;
    ct_read_part(ct_at(model, 0), &where);
    RANK_CHECK(ct, where.sharded);
}

static bool folder_holds(int edition) {
    ct_scope scope = ct_scope_open(cx);
    ct_value model = model_on(cx, NULL, NULL, 3);
    ct_load_shards(path, model, NULL, NULL);
    expect_ok(cx);
    bool holds = holds_edition(model, edition);
    ct_scope_close(scope);
    return holds;
}

static const struct {
    int ranks;
    const char *axes;
    job job;
} layouts[] = {
    {4, "data", {.along = {0}}},
    {3, "data", {.along = {1}}},
    {2, "data", {.along = {REPLICATED}}},
    {6, "x=2 y=3", {.along = {0, 0}}},
    {8, "x=2 y=2 z=2", {.along = {2, REPLICATED, 1}}},
    {6, "stage=3 data=2", {.along = {REPLICATED, 0}, .staged = true}},
};

TEST(every_layout_loads_into_every_other_and_into_one_process) {
    for (size_t from = 0; from < COUNT_OF(layouts); from++) {
        job j = layouts[from].job;
        int edition = j.edition = (int)from % 2;
        expect_job_ok(run_ranks(layouts[from].ranks, layouts[from].axes, save, &j));
        assert_int_equal(sweep_shards(false), layouts[from].ranks + 1);
        assert_true(folder_holds(edition) && !folder_holds(!edition));
        for (size_t to = 0; to < COUNT_OF(layouts); to++) {
            j = layouts[to].job;
            j.edition = edition;
            expect_job_ok(run_ranks(layouts[to].ranks, layouts[to].axes, load, &j));
        }
    }
    assert_true(ct_save_shards(path, model_on(cx, NULL, NULL, 2), NULL));
    expect_job_ok(run_ranks(3, NULL, load, &(job){.edition = 2}));
}

static void save_and_load_large(ct_mesh *mesh, void *user) {
    ct_context *ct = ct_mesh_context(mesh);
    ct_variable v[5];
    for (int i = 0; i < 5; i++)
        v[i] = ct_variable_new((char[]){(char)('a' + i), 0},
                               ct_full(ct, CT_U8, CT_DIMS(i ? 1 : 4, WIDTH), i));
    place(v[0], mesh, user, 0);
    ct_clear_caches(ct);
    memory_of(mesh)->largest = 0;
    ct_save_shards(path, ct_tuple(ct, v, 5), mesh);
    ct_load_shards(path, ct_tuple(ct, v, 5), mesh, NULL);
    RANK_CHECK(ct, memory_of(mesh)->largest < (size_t)2 * WIDTH);
}

TEST(ranks_write_equal_amounts_and_none_holds_a_sharded_variable_whole) {
    expect_job_ok(run_ranks(4, NULL, save_and_load_large, &(job){0}));
    for (int rank = 0; rank < 4; rank++) {
        char name[64];
        struct stat status;
        snprintf(name, sizeof name, "cotan-shard-1-%d.safetensors", rank);
        assert_int_equal(stat(inside(name).text, &status), 0);
        assert_in_range(status.st_size, 2 * WIDTH, 2 * WIDTH + 1000);
    }
}

TEST(a_save_that_stops_anywhere_on_one_rank_leaves_the_earlier_checkpoint) {
    job j = {0};
    expect_job_ok(run_ranks(2, NULL, save, &j));
    for (j.failing = 0; j.failing < 2; j.failing++) {
        j.edition++;
        for (j.fail_at = 1;; j.fail_at++) {
            job_end end = run_ranks(2, NULL, save, &j);
            if (!j.ran_short) break;
            expect_job_end(end, true, j.failing ? "rank 1 failed: " : "rank 0 failed: ");
            assert_true(folder_holds(j.edition - 1));
        }
        assert_true(j.fail_at > 10 && folder_holds(j.edition));
        assert_int_equal(sweep_shards(false), 3);
    }
}

TEST(a_full_disk_fails_on_all_ranks_and_does_not_end_the_job) {
    expect_job_ok(run_ranks(2, NULL, save, &(job){0}));
    rlim_t earlier = limit_files(100);
    job_end end = run_ranks(2, NULL, save, &(job){.edition = 1});
    limit_files(earlier);
    expect_job_end(end, false, "cotan-shard-2-0.safetensors: cannot write");
    assert_true(folder_holds(0));
}

static void save_another_model(ct_mesh *mesh, void *user) {
    (void)user;
    ct_tensor zero = ct_scalar(ct_mesh_context(mesh), CT_F32, 0);
    ct_save_shards(path, ct_variable_new(ct_mesh_rank(mesh, NULL) ? "a" : "b", zero), mesh);
}

static void save_elsewhere(ct_mesh *mesh, void *user) {
    (void)user;
    ct_variable v = ct_variable_new("v", ct_scalar(ct_mesh_context(mesh), CT_F32, 0));
    ct_save_shards(ct_mesh_rank(mesh, NULL) ? folder : path, v, mesh);
}

static void save_with_no_mesh(ct_mesh *mesh, void *user) {
    ct_value model = model_on(ct_mesh_context(mesh), mesh, user, 0);
    if (!ct_mesh_rank(mesh, NULL)) ct_save_shards(path, model, NULL);
}

TEST(ranks_that_do_not_make_up_one_model_in_one_folder_commit_nothing) {
    expect_job_end(run_ranks(2, NULL, save_another_model, NULL), true, "1 variables with checksum");
    expect_job_end(run_ranks(2, NULL, save_elsewhere, NULL), true,
                   "cotan-shard-1-1.safetensors: cannot open");
    assert_int_equal(remove(inside("../cotan-shard-1-1.safetensors").text), 0);
    expect_job_end(run_ranks(2, NULL, save_elsewhere, NULL), true, "generation 2 of its folder");
    expect_job_end(run_ranks(2, NULL, save_with_no_mesh, &(job){0}), false, "\"a\" leave a gap");
    expect_job_end(run_ranks(2, NULL, load, &(job){0}), false, "no checkpoint has been completed");
}

/* ---- In one process ---- */

TEST(only_older_shards_are_removed) {
    const char *others[] = {"notes.txt",
                            "cotan-shard-1-0.safetensors.copy",
                            "cotan-shard-1",
                            "cotan-shard-01-0.safetensors",
                            "cotan-shard--1-0.safetensors",
                            "cotan-shard-99999999999999999999-0.safetensors"};
    ct_value model = model_on(cx, NULL, NULL, 0);
    assert_true(ct_save_shards(path, model, NULL));
    for (size_t i = 0; i < COUNT_OF(others); i++) write_text(others[i], "mine");
    write_text("cotan-shard-41-9.safetensors", "left by a job that was killed");
    assert_true(folder_holds(0) && ct_save_shards(path, model, NULL));
    assert_int_equal(sweep_shards(false), COUNT_OF(others) + 2);
    assert_int_equal(access(inside("cotan-shard-42-0.safetensors").text, F_OK), 0);

    write_text("cotan-shard-9223372036854775807-0.safetensors", "");
    assert_false(ct_save_shards(path, model, NULL));
    expect_error(CT_ERROR_LIMIT, "the last generation");
}

TEST(a_model_that_does_not_fit_is_named_and_stays_as_it_is) {
    expect_job_ok(run_ranks(2, NULL, save, &(job){0}));
    ct_variable g = ct_variable_new("g", contents_of(cx, 6, 1));
    ct_value model[] = {g, ct_variable_new("b", VECTOR(CT_F64, 1)), ct_variable_new("z", g)};
    assert_false(ct_load_shards(path, ct_tuple(cx, model, 3), NULL, NULL));
    expect_error(CT_ERROR_ARGUMENT,
                 "/file: restore: the tensors do not fit the model: 1 missing: \"z\"; 5 extra: "
                 "\"a\", \"c\", \"d\", ...; 1 of another type or shape: \"b\" (saved as f64[2,7], "
                 "not f64[1])");
    expect_close(ct_read(g), contents_of(cx, 6, 1), 0, "the untouched variable");
    ct_restore_options o = {sizeof o, true, true};
    assert_true(ct_load_shards(path, ct_pair(g, model[2]), NULL, &o));
    expect_close(ct_read(g), contents_of(cx, 6, 0), 0, "the loaded variable");
}

TEST(any_allocation_may_fail_in_loading) {
    expect_job_ok(run_ranks(2, NULL, save, &(job){0}));
    ct_value model = model_on(cx, NULL, NULL, 1);
    for (long n = 1;; n++) {
        ct_clear_caches(cx);
        memory.fail_at = memory.calls + n;
        bool loaded = ct_load_shards(path, model, NULL, NULL);
        memory.fail_at = 0;
        if (loaded) break;
        expect_error(CT_ERROR_MEMORY, "");
        assert_true(holds_edition(model, 1));
    }
    assert_true(holds_edition(model, 0));
}

static ct_tensor text_of(const char *text) {
    return ct_tensor_new(cx, CT_U8, CT_DIMS((int64_t)strlen(text)), text);
}

/* Its part of "w" has two rows. */
static void write_shard(const char *name, ct_dtype dtype, const char *parts) {
    ct_tensor w = tensor_of(dtype, CT_DIMS(2, 1), NUMBERS(1, 2));
    ct_value metadata = ct_dict(cx, (const char *[]){"cotan.shard", "cotan.parts"},
                                (ct_value[]){text_of(name), text_of(parts)}, 2);
    assert_true(ct_save_safetensors(inside(name).text, ct_dict(cx, (const char *[]){"w"}, &w, 1),
                                    metadata));
}

#define FIRST "cotan-shard-7-0.safetensors"
#define SECOND "cotan-shard-7-1.safetensors"
#define PART(whole, start) "{\"w\": {\"whole\": [" whole "], \"start\": [" start "]}}"
#define MANIFEST(fields) "{\"cotan.shards\": 1, " fields "}"

/* As docs/files.md has it. */
static ct_variable write_by_hand(void) {
    mkdir(path, 0777);
    write_text("cotan-shards.json", MANIFEST("\"generation\": 7, \"ranks\": 2"));
    write_shard(FIRST, CT_F32, PART("2, 2", "0, 0"));
    write_shard(SECOND, CT_F32, PART("2, 2", "0, 1"));
    ct_variable w = ct_variable_new("w", ct_full(cx, CT_F32, CT_DIMS(2, 2), 0));
    assert_true(ct_load_shards(path, w, NULL, NULL));
    EXPECT(w, 1, 1, 2, 2);
    return w;
}

static void expect_refusal(ct_variable w, ct_status code, const char *part) {
    assert_false(ct_load_shards(path, w, NULL, NULL));
    expect_error(code, part);
}

TEST(a_damaged_manifest_is_refused) {
    static const char *const manifests[][2] = {
        {"", "cotan-shards.json: "},
        {"{\"cotan.shards\": 1, \"gener", "cotan-shards.json:1: the JSON is damaged"},
        {"[1]", "not a manifest of shards"},
        {MANIFEST("\"generation\": \"../7\", \"ranks\": 2"), "\"generation\" must be a whole"},
        {MANIFEST("\"generation\": 7"), "\"ranks\" must be a whole number above 0"},
        {MANIFEST("\"generation\": 7, \"ranks\": -2"), "\"ranks\" must be"},
        {MANIFEST("\"generation\": 7, \"ranks\": 1"), "the parts of \"w\" leave a gap"},
        {MANIFEST("\"generation\": 7, \"ranks\": 9000000000000000000"),
         "cotan-shard-7-2.safetensors: cannot open: No such file"},
    };
    ct_variable w = write_by_hand();
    for (size_t i = 0; i < COUNT_OF(manifests); i++) {
        write_text("cotan-shards.json", manifests[i][0]);
        expect_refusal(w, CT_ERROR_FILE, manifests[i][1]);
    }
    write_text("cotan-shards.json", "{\"cotan.shards\": 2}");
    expect_refusal(w, CT_ERROR_UNSUPPORTED, "format version 2, but");
}

TEST(a_damaged_shard_is_refused) {
    static const char *const parts[][2] = {
        {PART("2, 2", "0, 0"), "the parts of \"w\" overlap"},
        {PART("2, 3", "0, 1"), "disagree about its type or shape"},
        {"{}", "disagree about its type or shape"},
        {PART("2, 2", "0, 2"), "lies outside the whole, on axis 1"},
        {PART("2, 2", "9223372036854775807, 1"), "lies outside the whole, on axis 0"},
        {PART("2, 2", "0, -1"), "needs a \"whole\" and a \"start\" for each"},
        {PART("4", "2"), "needs a \"whole\" and a \"start\" for each"},
        {"[", SECOND ": damaged: \"cotan.parts\" is not a JSON object"},
    };
    ct_variable w = write_by_hand();
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        write_shard(SECOND, CT_F32, parts[i][0]);
        expect_refusal(w, CT_ERROR_FILE, parts[i][1]);
    }
    write_shard(SECOND, CT_I32, PART("2, 2", "0, 1"));
    expect_refusal(w, CT_ERROR_FILE, "disagree about its type or shape");
    write_shard(FIRST, CT_F32, PART("3, 1", "0, 0"));
    write_shard(SECOND, CT_F32, PART("3, 1", "1, 0"));
    expect_refusal(w, CT_ERROR_FILE, "overlap");
    write_shard(FIRST, CT_F32, PART("5, 1", "0, 0"));
    write_shard(SECOND, CT_F32, PART("5, 1", "3, 0"));
    expect_refusal(w, CT_ERROR_FILE, "leave a gap");

    assert_int_equal(truncate(inside(SECOND).text, 50), 0);
    expect_refusal(w, CT_ERROR_FILE, SECOND ": truncated");
    assert_int_equal(rename(inside(SECOND).text, inside("spare").text), 0);
    assert_int_equal(link(inside(FIRST).text, inside(SECOND).text), 0);
    expect_refusal(w, CT_ERROR_FILE, "it was saved as " FIRST);
    assert_true(ct_save_checkpoint(inside(SECOND).text, w));
    expect_refusal(w, CT_ERROR_FILE, SECOND ": not a shard");
}

TEST(bad_calls_are_named) {
    ct_variable v = ct_variable_new("v", VECTOR(CT_F32, 1));
    expect_refusal(v, CT_ERROR_FILE, "cannot open the folder: No such file");
    ct_save_shards(NULL, v, NULL);
    expect_error(CT_ERROR_ARGUMENT, "save_shards: the folder has no name");
    ct_save_shards(path, ct_read(v), NULL);
    expect_error(CT_ERROR_ARGUMENT, "the model holds no variables");
    ct_save_shards(path, ct_pair(v, ct_variable_new("v", v)), NULL);
    expect_error(CT_ERROR_ARGUMENT, "two variables are named \"v\"");
    ct_save_shards(path, CT_NONE, ct_mesh_new(cx, NULL));
    expect_error(CT_ERROR_ARGUMENT, "it takes a model from the mesh's context");
    ct_save_shards(inside("deeper").text, v, NULL);
    expect_error(CT_ERROR_FILE, "cannot make the folder: No such file");
    assert_true(ct_save_checkpoint(path, v));
    expect_refusal(v, CT_ERROR_FILE, "it is not a folder");
    ct_save_shards(path, v, NULL);
    expect_error(CT_ERROR_FILE, "cannot open the folder: Not a directory");
}

static ct_tensor read_pair(const ct_range *ranges, void *user) {
    (void)ranges, (void)user;
    return VECTOR(CT_F32, 1, 2);
}

TEST(stored_tensors_are_checked) {
    ct_variable v = ct_variable_new("v", VECTOR(CT_F32, 1));
    cti_stored stored[] = {{"v", CT_F32, CT_DIMS(1), .read = read_pair}, {.name = "a"}};
    assert_false(cti_restore_parts(v, stored, 1, NULL));
    expect_error(CT_ERROR_ARGUMENT, "reading \"v\" gave f32[2], not f32[1]");
    assert_false(cti_restore_parts(v, stored, 2, NULL));
    expect_error(CT_ERROR_ARGUMENT, "tensor 1 needs a name, a shape and a way to be read");
    stored[1].read = read_pair;
    assert_false(cti_restore_parts(v, stored, 2, NULL));
    expect_error(CT_ERROR_ARGUMENT, "\"a\" is out of order");
}

static void expect_strategy(const char *expected) {
    char *text = ct_load_strategy(cx, path);
    expect_ok(cx);
    assert_string_equal(text, expected);
    ct_free(cx, text);
}

TEST(a_strategy_comes_back_as_it_was_even_from_windows) {
    assert_true(ct_save_strategy(cx, path, "one\ntwo\n"));
    assert_false(ct_save_strategy(cx, path, ""));
    expect_error(CT_ERROR_ARGUMENT, "it takes a path and a strategy's text");
    expect_strategy("one\ntwo\n");
    write_bytes("\xef\xbb\xbfone\r\ntwo", 11);
    expect_strategy("one\ntwo");
    write_bytes("o\0n\0e\0", 6);
    assert_null(ct_load_strategy(cx, path));
    expect_error(CT_ERROR_FILE, "not a strategy");
    assert_null(ct_load_strategy(cx, folder));
    expect_error(CT_ERROR_FILE, "it is a folder");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SHARDS_CASE(every_layout_loads_into_every_other_and_into_one_process),
        SHARDS_CASE(ranks_write_equal_amounts_and_none_holds_a_sharded_variable_whole),
        SHARDS_CASE(a_save_that_stops_anywhere_on_one_rank_leaves_the_earlier_checkpoint),
        SHARDS_CASE(a_full_disk_fails_on_all_ranks_and_does_not_end_the_job),
        SHARDS_CASE(ranks_that_do_not_make_up_one_model_in_one_folder_commit_nothing),
        SHARDS_CASE(only_older_shards_are_removed),
        SHARDS_CASE(a_model_that_does_not_fit_is_named_and_stays_as_it_is),
        SHARDS_CASE(any_allocation_may_fail_in_loading),
        SHARDS_CASE(a_damaged_manifest_is_refused),
        SHARDS_CASE(a_damaged_shard_is_refused),
        SHARDS_CASE(bad_calls_are_named),
        SHARDS_CASE(stored_tensors_are_checked),
        SHARDS_CASE(a_strategy_comes_back_as_it_was_even_from_windows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
