/* Cached tables under ct_parallel, against one process with no cache. */
#include "support/ranks.h"
#include "support/recommender.h"
#include "support/support.h"

enum { ROWS = 1 << 19, WIDTH = 4, IN_PLAY = 120, STEPS = 12, MOST_RANKS = 4 };

typedef struct job {
    int ranks;
    const char *axes;
    bool split, sgd, plain, search;
    int64_t sharded;
    double losses[MOST_RANKS][STEPS], rows[MOST_RANKS][IN_PLAY * WIDTH];
    int64_t changed[MOST_RANKS], summed_bytes;
} job;

static ct_value look_up(const ct_value *args, void *user) {
    (void)user;
    return ct_lookup(args[0], args[1]);
}

static ct_function spread(ct_function f, const ct_mesh *mesh, const job *j) {
    ct_parallel_options options = CT_PARALLEL_DEFAULTS;
    options.sharded = j->sharded;
    options.search = j->search;
    ct_jit_options how = CT_JIT_DEFAULTS;
    how.optimize = false;
    if (j->plain) f = ct_jit_with(f, &how);
    return mesh ? ct_parallel(f, mesh, &options) : f;
}

static void train(recommender model, const ct_mesh *mesh, job *j) {
    ct_context *ct = model.table.context;
    int64_t rank = mesh ? ct_mesh_rank(mesh, NULL) : 0;
    ct_trainer_options clipped = CT_TRAINER_DEFAULTS;
    clipped.max_norm = j->sgd ? 0.1 : 0;
    ct_function step = spread(
        ct_trainer(model.loss, j->sgd ? ct_sgd(ct, NULL) : ct_adam(ct, NULL), &clipped), mesh, j);
    for (int i = 0; i < STEPS; i++) {
        batch_ids b = batch_at(model.table, IN_PLAY, i);
        ct_prefetch_rows(model.table, batch_at(model.table, IN_PLAY, i + 1).all);
        j->losses[rank][i] = ct_item(ct_call(step, (ct_value[]){b.bags, b.items}, 2));
    }
    if (mesh && !rank)
        j->summed_bytes =
            traffic_of(mesh)->bytes[CTI_ALL_REDUCE] + traffic_of(mesh)->bytes[CTI_REDUCE_SCATTER];
    ct_function reader =
        spread(ct_bind(ct_function_new(ct, 2, look_up, NULL, NULL), &model.table, 1), mesh, j);
    for (int64_t i = 0; i < IN_PLAY; i += 20)
        ct_copy_to(ct_call1(reader, ct_slice(ids_in_play(model.table, IN_PLAY), 0, i, i + 20)),
                   j->rows[rank] + i * WIDTH, sizeof(double) * 20 * WIDTH);
}

static recommender cached_model(ct_mesh *mesh, bool split) {
    recommender model = recommender_new(ct_mesh_context(mesh), CT_F64, ROWS, WIDTH);
    ct_cache_options options = CT_CACHE_DEFAULTS;
    options.mesh = split ? mesh : NULL;
    ct_cache_rows(model.table, BATCH_IDS, &options);
    return model;
}

static void train_cached(ct_mesh *mesh, void *user) {
    job *j = user;
    recommender model = cached_model(mesh, j->split);
    train(model, mesh, j);
    ct_cache_info info = CT_CACHE_INFO_DEFAULTS;
    ct_cache_info_of(model.table, &info);
    j->changed[ct_mesh_rank(mesh, NULL)] = info.changed_rows;
}

static int64_t rows_trained(void) {
    ct_variable like = recommender_new(cx, CT_F64, ROWS, WIDTH).table;
    ct_tensor seen = ct_full(cx, CT_F32, CT_DIMS(ROWS), 0);
    for (int i = 0; i < STEPS; i++)
        seen = ct_put(seen, batch_at(like, IN_PLAY, i).all,
                      ct_full(cx, CT_F32, CT_DIMS(BATCH_IDS), 1), 0);
    return (int64_t)ct_item(total(seen));
}

static void expect_near(const double *found, const double *expected, int count) {
    expect_numbers(ct_tensor_new(cx, CT_F64, CT_DIMS(count), found),
                   (numbers){expected, (size_t)count}, 1e-12);
}

TEST(ranks_train_as_one_process_does_and_each_keeps_only_its_own_rows) {
    static job jobs[] = {
        {2, "data=2", .split = true},
        {3, "data=3", .split = true, .sgd = true},
        {4, "data=2 model=2", .split = true, .sharded = CT_SHARD_PARAMETERS},
        {2, "data=2", .split = true, .search = true},
        {2, "data=2", .split = true, .plain = true},
        {2, "data=2", .sharded = CT_SHARD_STATE},
        {3, "data=3", .sgd = true, .search = true},
    };
    static job alone[] = {{.sgd = false}, {.sgd = true}};
    for (int i = 0; i < 2; i++) train(recommender_new(cx, CT_F64, ROWS, WIDTH), NULL, &alone[i]);
    int64_t distinct = rows_trained();
    for (job *j = jobs; j < jobs + COUNT_OF(jobs); j++) {
        expect_job_ok(run_ranks(j->ranks, j->axes, train_cached, j));
        int64_t changed = 0;
        for (int rank = 0; rank < j->ranks; rank++) {
            expect_near(j->losses[rank], alone[j->sgd].losses[0], STEPS);
            expect_near(j->rows[rank], alone[j->sgd].rows[0], IN_PLAY * WIDTH);
            changed += j->changed[rank];
        }
        assert_int_equal(changed, j->split ? distinct : distinct * j->ranks);
    }
    /* Only the pooled rows and the items are summed, and not the rows of the update. */
    int64_t lookups = (int64_t)sizeof(double) * STEPS * 2 * BAGS * WIDTH;
    assert_in_range(jobs[0].summed_bytes - jobs[5].summed_bytes, 1, lookups);
}

static void misuse(ct_mesh *mesh, void *user) {
    recommender model = cached_model(mesh, true);
    batch_ids b = batch_at(model.table, IN_PLAY, 0);
    ct_value args[] = {b.bags, b.items};
    ct_parallel_options options = CT_PARALLEL_DEFAULTS;
    options.micro_batches = 2;
    switch (*(const int *)user) {
    case 0: ct_lookup(model.table, b.items); break;
    case 1: ct_call(ct_jit(model.loss), args, 2); break;
    case 2: ct_cache_rows(model.table, 5, NULL); break;
    default: ct_call(ct_parallel(model.loss, mesh, &options), args, 2);
    }
}

TEST(a_split_table_is_only_for_ct_parallel) {
    static const char *const messages[] = {"\"table\" is split over ranks",
                                           "\"table\" is split over ranks", "must stay so",
                                           "cannot have stages or micro-batches"};
    for (int i = 0; i < (int)COUNT_OF(messages); i++)
        expect_job_end(run_ranks(2, "data=2", misuse, &i), false, messages[i]);
}

static void overflow(ct_mesh *mesh, void *user) {
    (void)user;
    ct_context *ct = ct_mesh_context(mesh);
    recommender model = cached_model(mesh, true);
    ct_function reader = ct_bind(ct_function_new(ct, 2, look_up, NULL, NULL), &model.table, 1);
    ct_tensor counting = ct_iota(ct, CT_DIMS(BATCH_IDS + 2));
    ct_call1(ct_parallel(reader, mesh, NULL), ct_add(counting, counting));
}

TEST(a_cache_that_is_too_small_on_one_rank_ends_the_job) {
    expect_job_end(run_ranks(2, "data=2", overflow, NULL), true, "give ct_cache_rows 26 or more");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(ranks_train_as_one_process_does_and_each_keeps_only_its_own_rows),
        CASE(a_split_table_is_only_for_ct_parallel),
        CASE(a_cache_that_is_too_small_on_one_rank_ends_the_job),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
