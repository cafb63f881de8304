/* Ten steps in every mode give one process's losses and variables. */
#include "support/parallel_runs.h"
#include "support/support.h"

static const small_model *const models[] = {&small_mlp, &small_gpt, &small_cnn, &small_rnn};

/* Seven rows never divide evenly. */
static void check_models(int ranks, const char *axes, training t) {
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        t.model = models[i];
        expect_same_training(ranks, axes, &t);
    }
}

static void check_ranks(const char *axes, training t) {
    for (int ranks = 2; ranks <= 4; ranks++) check_models(ranks, axes, t);
}

TEST(the_batch_is_split) { check_ranks("data", training_of(NULL, 7)); }

TEST(ranks_may_bring_their_own_shares) {
    training t = training_of(NULL, 7);
    t.options.shares = true;
    check_ranks("data", t);
}

TEST(a_rank_may_get_no_rows) {
    for (int64_t rows = 1; rows <= 3; rows++) {
        training t = training_of(NULL, rows);
        t.options.shares = rows != 2;
        t.options.sharded = rows == 3 ? CT_SHARD_STATE : CT_SHARD_NOTHING;
        check_models(4, "data", t);
    }
}

TEST(state_and_parameters_can_be_sharded) {
    training t = training_of(NULL, 7);
    for (t.options.sharded = CT_SHARD_STATE; t.options.sharded <= CT_SHARD_PARAMETERS;
         t.options.sharded++)
        check_ranks("data", t);
}

TEST(so_they_can_with_clipping_accumulation_and_momentum) {
    training t = training_of(NULL, 6);
    t.trainer = (ct_trainer_options)CT_TRAINER_DEFAULTS;
    t.trainer.max_norm = 0.5;
    t.options.sharded = CT_SHARD_STATE;
    check_models(3, "data", t);
    t.sgd = true;
    check_models(2, "data", t);
    t.trainer.accumulate = 2;
    t.options.sharded = CT_SHARD_PARAMETERS;
    check_models(2, "data", t);
}

TEST(weights_are_split_by_placements) {
    training t = training_of(NULL, 7);
    t.places = true;
    check_ranks("model", t);
}

TEST(the_search_splits_them_too) {
    ct_cluster quick_network = {sizeof quick_network, 1e8, 1e10, {0}, {1e10, 1e10}};
    training t = training_of(NULL, 7);
    t.options.search = true;
    t.options.cluster = &quick_network;
    check_ranks("data", t);
    check_models(4, "data=2 model=2", t);
}

TEST(pipelines_run_under_each_schedule) {
    training t = training_of(NULL, 7);
    t.options.micro_batches = 3;
    check_ranks("stage", t);
    t.options.schedule = CT_PIPELINE_GPIPE;
    check_ranks("stage", t);
    t.options.schedule = CT_PIPELINE_1F1B;
    t.options.chunks = 2;
    t.options.micro_batches = 4;
    check_ranks("stage", t);
}

TEST(a_pipeline_takes_any_number_of_micro_batches_and_clipping) {
    training t = training_of(NULL, 3);
    t.trainer = (ct_trainer_options)CT_TRAINER_DEFAULTS;
    t.trainer.max_norm = 0.5;
    t.options.micro_batches = 1;
    check_models(2, "stage", t);
    t.options.micro_batches = 5;
    t.sgd = true;
    check_models(2, "stage", t);
    check_models(1, "data", t);
}

TEST(all_three_combine) {
    training t = training_of(NULL, 7);
    t.places = t.options.shares = true;
    t.options.micro_batches = 2;
    t.options.sharded = CT_SHARD_STATE;
    check_models(8, "data=2 stage=2 model=2", t);
    t.dtype = CT_F32;
    t.options.sharded = CT_SHARD_PARAMETERS;
    check_models(8, "model=2 data=2 stage=2", t);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(the_batch_is_split),
        CASE(ranks_may_bring_their_own_shares),
        CASE(a_rank_may_get_no_rows),
        CASE(state_and_parameters_can_be_sharded),
        CASE(so_they_can_with_clipping_accumulation_and_momentum),
        CASE(weights_are_split_by_placements),
        CASE(the_search_splits_them_too),
        CASE(pipelines_run_under_each_schedule),
        CASE(a_pipeline_takes_any_number_of_micro_batches_and_clipping),
        CASE(all_three_combine),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
