/* Sharded checkpoints of cached tables, split over the ranks or not. */
#include "io/cached_runs.h"
#include "io/shards.h"

typedef struct job {
    run_options options;
    bool resumes;
    int64_t steps;
} job;

static void train_and_save(ct_mesh *mesh, void *user) {
    const job *j = user;
    run_options o = j->options;
    o.mesh = mesh;
    run r = new_run(ct_mesh_context(mesh), o);
    if (j->resumes) ct_load_shards(path, r.all, mesh, NULL);
    train_until(&r, j->steps);
    ct_save_shards(path, r.all, mesh);
}

static void run_job(int ranks, job j) { expect_job_ok(run_ranks(ranks, NULL, train_and_save, &j)); }

static ct_value saved_values(run_options o) {
    o.seed = 9;
    run r = new_run(cx, o);
    ct_load_shards(path, r.all, NULL, NULL);
    return values_of(r.all);
}

static void save_one_process(run_options o, int64_t steps) {
    run r = new_run(cx, o);
    train_until(&r, steps);
    assert_true(ct_save_shards(path, r.all, NULL));
}

TEST(the_rows_pass_through_any_numbers_of_ranks) {
    static const struct {
        int ranks;
        bool splits;
    } jobs[] = {{2, true}, {4, true}, {6, true}, {3, false}, {3, true}, {2, true}, {1, true}};
    for (int dense = 0; dense < 2; dense++) {
        run_options alone = {dense ? 0 : IDS, .is_small = dense};
        ct_value expected = unbroken(cx, 6, dense);
        save_one_process(alone, 6);
        for (size_t i = 0; i < COUNT_OF(jobs); i++) {
            run_options o = {IDS, .seed = i, .splits = jobs[i].splits, .is_small = dense};
            run_job(jobs[i].ranks, (job){o, .resumes = true});
            expect_close(saved_values(alone), expected, 0, "the checkpoint");
        }
    }
}

TEST(a_parallel_run_resumes_with_the_same_bits) {
    for (int splits = 0; splits < 2; splits++) {
        run_job(3, (job){{IDS, .splits = splits}, .steps = 7});
        ct_value expected = saved_values((run_options){.cache = IDS});
        expect_close(expected, unbroken(cx, 7, false), 1e-12, "the parallel run");
        run_job(3, (job){{IDS, .splits = splits}, .steps = 3});
        run_job(3, (job){{30, .seed = 1, .splits = splits}, .resumes = true, .steps = 7});
        expect_close(saved_values((run_options){.cache = IDS}), expected, 0, "the resumed run");
    }
}

static ct_variable split_table(ct_mesh *mesh, uint64_t seed) {
    run_options o = {IDS, .seed = seed, .mesh = mesh, .splits = true};
    return new_table(ct_mesh_context(mesh), CT_F64, CT_DIMS(ROWS, WIDTH), o);
}

static void save_one_file(ct_mesh *mesh, void *user) {
    (void)user;
    ct_save_checkpoint(path, split_table(mesh, 0));
}

static void save_without_the_mesh(ct_mesh *mesh, void *user) {
    (void)user;
    ct_save_shards(path, split_table(mesh, 0), NULL);
}

static void save_with_other_keys(ct_mesh *mesh, void *user) {
    (void)user;
    ct_save_shards(path, split_table(mesh, (uint64_t)ct_mesh_rank(mesh, NULL)), mesh);
}

TEST(a_split_table_is_saved_whole_or_not_at_all) {
    expect_job_end(run_ranks(2, NULL, save_one_file, NULL), false, "call ct_save_shards");
    expect_job_end(run_ranks(2, NULL, save_without_the_mesh, NULL), false, "pass that one");
    assert_int_equal(access(path, F_OK), -1);
    save_one_process((run_options){.cache = IDS}, 2);
    expect_job_end(run_ranks(2, NULL, save_with_other_keys, NULL), true,
                   "give the table the same key");
    expect_close(saved_values((run_options){.cache = IDS}), unbroken(cx, 2, false), 0,
                 "the earlier checkpoint");
}

TEST(a_shard_that_lacks_its_piece_is_refused) {
    run_job(2, (job){{IDS, .splits = true}, .steps = 2});
    folder_path shard = in_folder("file/cotan-shard-1-0.safetensors");
    ct_value metadata, tensors = ct_load_safetensors(cx, shard.path, &metadata);
    metadata = replaced(metadata, "cotan.cached", ct_at(metadata_of("", "{}"), 0));
    ct_save_safetensors(shard.path, tensors, metadata);
    saved_values((run_options){.cache = IDS});
    expect_error(CT_ERROR_FILE, "damaged: it has 1 of the 2 pieces of \"items\"");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SHARDS_CASE(the_rows_pass_through_any_numbers_of_ranks),
        SHARDS_CASE(a_parallel_run_resumes_with_the_same_bits),
        SHARDS_CASE(a_split_table_is_saved_whole_or_not_at_all),
        SHARDS_CASE(a_shard_that_lacks_its_piece_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
