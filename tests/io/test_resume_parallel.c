/* A parallel run that is saved, and resumed on other ranks, must be the unbroken run of one
 * process.
 */
#include "io/shards.h"

enum { LAYERS = 4, MOST_RANKS = 4, STEPS_A_LEG = 2, LEGS = 4 };
enum { WIDTH = 67 }; /* Large enough to be sharded, and never evenly. */

/* A stretch of the run between two checkpoints. */
typedef struct leg {
    int ranks;
    const char *axes;
    ct_sharded sharded;
    const ct_placement *placement;
    const char *strategy;

    int first_step, steps;
    double losses[MOST_RANKS][LEGS * STEPS_A_LEG];
    int sharded_variables[MOST_RANKS]; /* After loading. */
} leg;

static ct_value loss(const ct_value *args, void *user) {
    (void)user;
    ct_tensor h = args[1];
    for (size_t i = 0; i < LAYERS; i++) h = ct_tanh(ct_call1(ct_at(args[0], i), h));
    return ct_squared_error(h, ct_sin(args[1]), NULL);
}

static ct_tensor batch(ct_context *ct, int step) {
    return ct_random_normal(ct_key(ct, (uint64_t)step), CT_F32, CT_DIMS(24, WIDTH));
}

/* Each leg starts from weights of its own, which the checkpoint must replace. */
static ct_function step_for(ct_context *ct, const ct_mesh *mesh, const leg *l) {
    ct_function layers[LAYERS];
    for (int i = 0; i < LAYERS; i++)
        layers[i] = ct_linear_layer((char[]){(char)('a' + i), 0},
                                    ct_key(ct, 10 * (uint64_t)l->first_step + (uint64_t)i), WIDTH,
                                    WIDTH, NULL);
    ct_value model = ct_tuple(ct, layers, LAYERS);
    ct_adam_options adam = CT_ADAM_DEFAULTS;
    adam.learning_rate = 0.01;
    ct_function step = ct_trainer(ct_bind(ct_function_new(ct, 2, loss, NULL, NULL), &model, 1),
                                  ct_adam(ct, &adam), NULL);
    ct_parallel_options o = CT_PARALLEL_DEFAULTS;
    o.sharded = l->sharded;
    o.strategy = l->strategy;
    o.placements = l->placement;
    o.placement_count = l->placement != NULL;
    return mesh ? ct_parallel(step, mesh, &o) : step;
}

static int count_sharded(ct_value variables) {
    int count = 0;
    for (size_t i = 0; i < ct_length(variables); i++) {
        ct_part where = CT_PART_DEFAULTS;
        ct_read_part(ct_at(variables, i), &where);
        count += where.sharded;
    }
    return count;
}

static void run_leg(ct_context *ct, const ct_mesh *mesh, leg *l) {
    int64_t rank = ct_mesh_rank(mesh, NULL);
    ct_function step = step_for(ct, mesh, l);
    ct_compile(step, (ct_value[]){batch(ct, 0)}, 1);
    if (l->first_step) ct_load_shards(path, step, mesh, NULL);
    l->sharded_variables[rank] = count_sharded(ct_variables(step));
    for (int i = 0; i < l->steps; i++)
        l->losses[rank][i] = ct_item(ct_call1(step, batch(ct, l->first_step + i)));
    ct_save_shards(path, step, mesh);
}

static void run_on_rank(ct_mesh *mesh, void *user) { run_leg(ct_mesh_context(mesh), mesh, user); }

/* A leg with no axes runs in one process, with no mesh. */
static void expect_unbroken(leg legs[LEGS]) {
    leg unbroken = {.steps = LEGS * STEPS_A_LEG};
    run_leg(cx, NULL, &unbroken);
    for (int i = 0; i < LEGS; i++) {
        leg *l = &legs[i];
        l->first_step = i * STEPS_A_LEG;
        l->steps = STEPS_A_LEG;
        if (l->axes)
            expect_job_ok(run_ranks(l->ranks, l->axes, run_on_rank, l));
        else
            run_leg(cx, NULL, l);
        expect_ok(cx);
        for (int rank = 0; rank < l->ranks; rank++) {
            assert_int_equal(l->sharded_variables[rank] > 0, l->axes != NULL);
            expect_numbers(
                tensor_of(CT_F64, CT_DIMS(STEPS_A_LEG), (numbers){l->losses[rank], STEPS_A_LEG}),
                (numbers){unbroken.losses[0] + l->first_step, STEPS_A_LEG}, 1e-5);
        }
    }
}

TEST(sharded_parameters_resume_on_fewer_and_fewer_ranks) {
    expect_unbroken((leg[]){{4, "data", .sharded = CT_SHARD_PARAMETERS},
                            {3, "data", .sharded = CT_SHARD_PARAMETERS},
                            {2, "data", .sharded = CT_SHARD_STATE},
                            {.ranks = 1}});
}

TEST(so_does_a_pipeline) {
    expect_unbroken(
        (leg[]){{4, .axes = "stage"}, {3, .axes = "stage"}, {2, .axes = "stage"}, {.ranks = 1}});
}

/* Planned in one process, and passed through a file. */
static char *saved_strategy(const leg *l) {
    ct_function planned = step_for(cx, ct_mesh_new(cx, l->axes), l);
    ct_save_strategy(cx, path, ct_strategy(planned, (ct_value[]){batch(cx, 0)}, 1, NULL));
    char *text = ct_load_strategy(cx, path);
    expect_ok(cx);
    assert_int_equal(remove(path), 0);
    return text;
}

TEST(each_leg_may_have_a_strategy_of_its_own) {
    char *by_rows =
        saved_strategy(&(leg){2, "model=2", .placement = &(ct_placement){"*.weight", "model", 0}});
    expect_unbroken((leg[]){{.ranks = 1},
                            {3, "model", .placement = &(ct_placement){"*.weight", "model", 1}},
                            {4, "stage=2 data=2", .sharded = CT_SHARD_STATE},
                            {2, "model", .strategy = by_rows}});
    ct_free(cx, by_rows);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SHARDS_CASE(sharded_parameters_resume_on_fewer_and_fewer_ranks),
        SHARDS_CASE(so_does_a_pipeline),
        SHARDS_CASE(each_leg_may_have_a_strategy_of_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
