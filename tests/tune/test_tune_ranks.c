/* Training on ranks, against the same run in one process. */
#include "onnx/messages.h"
#include "support/ranks.h"

#include <cotan/io.h>
#include <cotan/tune.h>

#define ROWS_OF(name, size) "1'" name "' 2{1{1:1 2{1{2'N'} 1{1:" #size "}}}}"
#define VECTOR_OF_3(name) "5{1:3 2:1 8'" name "' 9#3}"
/* A linear layer, batch norm on the batch's own statistics, dropout, and another linear layer. */
#define LAYERS                                                                                     \
    NODE("MatMul", "1'x' 1'v'", "h", "")                                                           \
    NODE("BatchNormalization", "1'h' 1'scale' 1'bias' 1'mean' 1'var'", "n",                        \
         "2'new_mean' 2'new_var' 5{1'training_mode' 3:1 20:2}")                                    \
    NODE("Tanh", "1'n'", "t", "")                                                                  \
    NODE("Dropout", "1't' 1'ratio' 1'on'", "d", "") NODE("MatMul", "1'd' 1'w'", "z", "")
#define WEIGHTS                                                                                    \
    "5{1:2 1:3 2:1 8'v' 9#6} 5{1:3 1:2 2:1 8'w' 9#6} 5{2:1 8'ratio' 9<0000803e>} "                 \
    "5{2:9 8'on' 9<01>}" VECTOR_OF_3("scale") VECTOR_OF_3("bias") VECTOR_OF_3("mean")              \
        VECTOR_OF_3("var")
#define NOISY MODEL(LAYERS WEIGHTS "11{" ROWS_OF("x", 2) "} 12{" ROWS_OF("z", 2) "}")

enum { ROWS = 23, STEPS = 8, MOST_RANKS = 3, WEIGHT_COUNT = 6 };

/* What one rank, or the single process, saw. */
typedef struct outcome {
    const struct trial *trial;
    int64_t rank, notes, last_step;
    double losses[STEPS], validation_losses[STEPS];
    float weights[2][WEIGHT_COUNT];
    ct_status code;
    char message[1024];
} outcome;

typedef struct trial {
    ct_task_options task;
    ct_tune_options options;
    /* Unless 0 or NULL, the last rank alone asks to stop after this step, or reads this data. */
    int64_t stop_after;
    const char *other_data;
    int64_t ranks;
    outcome outcomes[MOST_RANKS];
} trial;

static folder_path data, other_data, checkpoints, report;

static void write_table(const folder_path *p, uint64_t seed) {
    char table[1024] = "a,b,y\n";
    for (int row = 0; row < ROWS; row++) {
        int a = random_below(&seed, 19) - 9, b = random_below(&seed, 19) - 9;
        snprintf(table + strlen(table), 32, "%d,%d,%s\n", a, b, a + b > 0 ? "yes" : "no");
    }
    write_bytes_to(p->path, table, strlen(table));
}

static void count_note(const char *text, void *user) {
    (void)text;
    ((outcome *)user)->notes++;
}

static bool record_step(const ct_progress *p, void *user) {
    outcome *o = user;
    o->last_step = p->step;
    o->losses[p->step - 1] = p->loss;
    o->validation_losses[p->step - 1] = p->validation_loss;
    return o->rank != o->trial->ranks - 1 || p->step != o->trial->stop_after;
}

/* Batches of 7 leave a last one of 2, so that a third rank gets no rows. */
static trial prepare(void) {
    data = in_folder("d.csv"), other_data = in_folder("e.csv");
    checkpoints = in_folder("c"), report = in_folder("curves.html");
    write_fields(NOISY);
    write_table(&data, 1);
    write_table(&other_data, 2);
    trial t = {.task = CT_TASK_DEFAULTS, .options = CT_TUNE_DEFAULTS};
    t.task.data = data.path, t.task.target = "y", t.task.loss = CT_LOSS_CROSS_ENTROPY;
    t.task.batch = 7, t.task.note = count_note;
    t.options.learning_rate = 0.05, t.options.max_norm = 1, t.options.steps = STEPS;
    t.options.progress = record_step;
    return t;
}

static void copy_weights(ct_function model, outcome *o) {
    const ct_onnx_weight *w;
    for (size_t i = 0; (w = ct_onnx_weight_at(model, i)); i++)
        if (strcmp(w->name, "v") == 0 || strcmp(w->name, "w") == 0)
            ct_copy_to(w->value, o->weights[*w->name - 'v'], sizeof *o->weights);
}

static void train_in(ct_context *ct, const ct_mesh *mesh, trial *t) {
    int64_t rank = ct_mesh_rank(mesh, NULL);
    outcome *o = &t->outcomes[rank];
    *o = (outcome){.trial = t, .rank = rank};
    ct_task_options task = t->task;
    ct_tune_options options = t->options;
    task.user = o, options.mesh = mesh;
    if (t->other_data && rank == t->ranks - 1) task.data = t->other_data;
    copy_weights(ct_tune(ct_load_onnx(ct, path, NULL), &task, &options), o);
    o->code = ct_error_code(ct);
    snprintf(o->message, sizeof o->message, "%s", ct_error_message(ct));
    ct_clear_error(ct);
}

static void train_on_rank(ct_mesh *mesh, void *t) { train_in(ct_mesh_context(mesh), mesh, t); }

static job_end train_on(trial *t, int ranks) {
    t->ranks = ranks;
    return run_ranks(ranks, NULL, train_on_rank, t);
}

static outcome train_alone(trial t) {
    t.ranks = 1;
    t.options.search = false;
    train_in(cx, NULL, &t);
    assert_string_equal(t.outcomes[0].message, "");
    return t.outcomes[0];
}

static void expect_near(double actual, double expected) {
    if (isnan(actual) != isnan(expected) || fabs(actual - expected) > 2e-5 * (1 + fabs(expected)))
        fail_test("got %.9g, where one process gets %.9g", actual, expected);
}

/* From this step on, which counts from 0. */
static void expect_same_run(trial *t, int ranks, const outcome *alone, int first_step) {
    assert_string_equal(train_on(t, ranks).message, "");
    for (const outcome *o = t->outcomes; o < t->outcomes + ranks; o++) {
        assert_string_equal(o->message, "");
        assert_int_equal(o->notes > 0, o->rank == 0);
        for (int i = first_step; i < STEPS; i++) {
            expect_near(o->losses[i], alone->losses[i]);
            expect_near(o->validation_losses[i], alone->validation_losses[i]);
        }
        for (int i = 0; i < 2 * WEIGHT_COUNT; i++)
            expect_near(o->weights[i % 2][i / 2], alone->weights[i % 2][i / 2]);
    }
}

static void expect_same_runs(trial *t) {
    outcome alone = train_alone(*t);
    assert_true(alone.last_step == STEPS && alone.weights[0][0] != 1);
    for (int ranks = 1; ranks <= MOST_RANKS; ranks++) expect_same_run(t, ranks, &alone, 0);
}

static void expect_error_on_all(trial *t, int ranks, ct_status code, const char *part) {
    assert_string_equal(train_on(t, ranks).message, "");
    for (const outcome *o = t->outcomes; o < t->outcomes + ranks; o++)
        if (o->code != code || !strstr(o->message, part))
            fail_test("rank %d has \"%s\", and not \"%s\"", (int)o->rank, o->message, part);
}

static void expect_job_to_end(trial *t, const char *part) {
    job_end end = train_on(t, MOST_RANKS);
    if (!end.ended || !strstr(end.message, part))
        fail_test("the job has \"%s\", and not \"%s\"", end.message, part);
}

TEST(ranks_train_as_one_process_does) {
    trial t = prepare();
    expect_same_runs(&t);
}

TEST(ranks_accumulate_and_validate_as_one_process_does) {
    trial t = prepare();
    t.task.batch = 4;
    t.options.accumulate = 3, t.options.optimizer = "sgd", t.options.momentum = 0.9;
    t.options.validation_share = 0.25, t.options.keep_best = true;
    expect_same_runs(&t);
}

TEST(a_search_trains_as_one_process_does) {
    trial t = prepare();
    t.options.search = true, t.options.accumulate = 2, t.options.validation = other_data.path;
    outcome alone = train_alone(t);
    expect_same_run(&t, 2, &alone, 0);
    t.options.memory_limit = 16;
    expect_error_on_all(&t, 2, CT_ERROR_LIMIT, "16 bytes");
}

TEST(a_strategy_is_written_once_and_then_followed) {
    trial t = prepare();
    outcome alone = train_alone(t);
    folder_path strategy = in_folder("strategy.txt");
    t.options.search = true, t.options.strategy = strategy.path;
    expect_same_run(&t, 2, &alone, 0);
    expect_same_run(&t, 3, &alone, 0);
    char *saved = ct_load_strategy(cx, strategy.path);
    assert_true(saved && strstr(saved, "\nmesh data=2\n"));
    ct_free(cx, saved);

    t.options.memory_limit = 16;
    expect_error_on_all(&t, 2, CT_ERROR_LIMIT, "strategy.txt: it needs");
    t.options.memory_limit = 0, t.options.accumulate = 2;
    expect_error_on_all(&t, 2, CT_ERROR_ARGUMENT, "--accumulate");
    t.options.accumulate = 0;
    ct_save_strategy(cx, strategy.path, "cotan-strategy 1\nmesh data=2\nvariable u\nend\n");
    expect_error_on_all(&t, 2, CT_ERROR_ARGUMENT, "strategy.txt: parallel: line 3");
}

/* A search would not split so small a model. */
TEST(split_weights_are_gathered_to_validate_and_to_save) {
    trial t = prepare();
    t.options.validation = other_data.path, t.options.keep_best = true;
    outcome alone = train_alone(t);
    folder_path strategy = in_folder("strategy.txt");
    ct_save_strategy(cx, strategy.path,
                     "cotan-strategy 1\nmesh data=2\nvariable v data=1\nvariable w data=0\nend\n");
    t.options.search = true, t.options.strategy = strategy.path;
    t.options.checkpoint = checkpoints.path, t.options.checkpoint_every = 3;
    expect_same_run(&t, 2, &alone, 0);
}

TEST(one_rank_stops_them_all_and_another_number_resumes) {
    trial t = prepare();
    outcome alone = train_alone(t);
    t.stop_after = 3, t.options.checkpoint_if_stopped = checkpoints.path;
    expect_error_on_all(&t, 3, CT_ERROR_STOPPED, "stopped after step 3");
    t.options.checkpoint = checkpoints.path;
    expect_error_on_all(&t, 2, CT_ERROR_FILE, "an earlier run left this checkpoint");

    t.options.resume = true, t.options.checkpoint_every = 2, t.options.report = report.path;
    expect_same_run(&t, 2, &alone, 3);
    assert_true(t.outcomes[0].losses[2] == 0);
    /* The model, two tables, the report, and the checkpoint in its folder. */
    assert_int_equal(count_files(folder, false), 6);
}

TEST(an_error_on_all_ranks_is_returned_on_each) {
    trial t = prepare();
    t.task.target = "z";
    expect_error_on_all(&t, 3, CT_ERROR_ARGUMENT, "\"z\"");
    t = prepare();
    t.options.optimizer = "lion";
    expect_error_on_all(&t, 3, CT_ERROR_ARGUMENT, "adamw or sgd");
    t = prepare();
    t.options.optimizer = "sgd", t.options.learning_rate = 1e38, t.options.max_norm = 0;
    expect_error_on_all(&t, 3, CT_ERROR_NAN, "at step");
}

TEST(an_error_on_one_rank_ends_the_job) {
    trial t = prepare();
    folder_path missing = in_folder("missing/x");
    t.other_data = missing.path;
    expect_job_to_end(&t, "missing/x");
    t.other_data = other_data.path;
    expect_job_to_end(&t, "on the data with the hash");
    t.other_data = NULL;
    t.options.checkpoint_if_stopped = data.path, t.stop_after = 2;
    expect_job_to_end(&t, "d.csv");
}

TEST(wrong_meshes_and_searches_are_refused) {
    trial t = prepare();
    ct_tune_options o = CT_TUNE_DEFAULTS;
    t.task.note = NULL;
    o.search = true;
    ct_tune(ct_load_onnx(cx, path, NULL), &t.task, &o);
    expect_error(CT_ERROR_ARGUMENT, "a search needs a mesh");
    o.mesh = ct_mesh_new(cx, "model=1");
    ct_tune(ct_load_onnx(cx, path, NULL), &t.task, &o);
    expect_error(CT_ERROR_ARGUMENT, "no axis \"data\"");
    o.search = false, o.memory_limit = 1000;
    ct_tune(ct_load_onnx(cx, path, NULL), &t.task, &o);
    expect_error(CT_ERROR_ARGUMENT, "need --parallel auto");

    ct_context *other = ct_context_new(NULL);
    o.mesh = ct_mesh_new(other, NULL), o.memory_limit = 0;
    ct_tune(ct_load_onnx(cx, path, NULL), &t.task, &o);
    expect_error(CT_ERROR_ARGUMENT, "another context");
    ct_context_free(other);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FILES_CASE(ranks_train_as_one_process_does),
        FILES_CASE(ranks_accumulate_and_validate_as_one_process_does),
        FILES_CASE(a_search_trains_as_one_process_does),
        FILES_CASE(a_strategy_is_written_once_and_then_followed),
        FILES_CASE(split_weights_are_gathered_to_validate_and_to_save),
        FILES_CASE(one_rank_stops_them_all_and_another_number_resumes),
        FILES_CASE(an_error_on_all_ranks_is_returned_on_each),
        FILES_CASE(an_error_on_one_rank_ends_the_job),
        FILES_CASE(wrong_meshes_and_searches_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
