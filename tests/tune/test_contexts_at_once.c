/* Contexts on several threads share nothing. The suite `tsan` runs this under ThreadSanitizer. */
#include "onnx/messages.h"
#include "support/formulas.h"

#include <cotan/tune.h>
#include <pthread.h>

enum { THREADS = 4, STEPS = 5 };

#define ROWS(name) "1'" name "' 2{1{1:1 2{1{2'N'} 1{1:2}}}}"
#define LINEAR                                                                                     \
    MODEL(NODE("MatMul", "1'x' 1'w'", "z",                                                         \
               "") "5{1:2 1:2 2:1 8'w' 9#4} 11{" ROWS("x") "} 12{" ROWS("z") "}")

static const char table[] = "a,b,y\n1,0,no\n0,1,yes\n2,0.5,no\n0,2,yes\n";

/* libzip calls mktime. glibc guards its time zone with a lock that the sanitizer cannot see. */
/* NOLINTBEGIN(cert-dcl37-c) */
__attribute__((visibility("default"))) const char *__tsan_default_suppressions(void);
const char *__tsan_default_suppressions(void) { return "race:tzset_internal"; }
/* NOLINTEND(cert-dcl37-c) */

typedef struct worker {
    pthread_t thread;
    pthread_barrier_t *start;
    folder_path file;
    double (*work)(const struct worker *w);
    double result;
    char error[256];
} worker;

/* (layers, images, labels) */
BODY(classify) {
    ct_tensor features = ct_gelu(ct_call1(ct_at(in[0], 0), in[1]));
    ct_tensor mixed = ct_call1(ct_at(in[0], 1), ct_reshape(features, CT_DIMS(4, -1, 8)));
    return ct_cross_entropy(ct_mean(mixed, CT_DIMS(1), false), in[2], NULL);
}

static double train_and_resume(const worker *w) {
    ct_tensor key = ct_key(cx, 1);
    ct_value layers = TUPLE(ct_conv_layer("conv", key, 3, 8, CT_DIMS(3, 3), NULL),
                            ct_attention_layer("attention", key, 8, 2, NULL));
    ct_function step = ct_trainer(BIND(FUNCTION(3, classify), layers), ct_adamw(cx, NULL), NULL);
    ct_tensor batch[] = {ct_random_normal(key, CT_F32, CT_DIMS(4, 6, 6, 3)),
                         ct_iota(cx, CT_DIMS(4))};
    for (int i = 0; i < STEPS; i++) ct_call(step, batch, 2);
    ct_save_checkpoint(w->file.path, step);
    ct_load_checkpoint(w->file.path, step, NULL);
    ct_report_text(ct_explain(step, batch, 2, NULL), CT_REPORT_HTML);
    ct_export(step, batch, 2, NULL);
    return ct_item(ct_call(step, batch, 2));
}

BODY(is_small) { return ct_less(in[0], number(100)); }
BODY(grow) { return ct_mul(in[0], ct_shift(ct_sigmoid(in[0]), 1)); }
BODY(grown) { return ct_while(FUNCTION(1, is_small), FUNCTION(1, grow), in[0], NULL); }

static double differentiate(const worker *w) {
    ct_record(cx, true);
    ct_tensor x = ct_watch(number(0.5));
    ct_tensor slope = ct_gradients(ct_sin(CALL(derivative(FUNCTION(1, grown), 1), x)), x, NULL);
    ct_save_npz(w->file.path, ct_dict(cx, (const char *[]){"slope"}, &slope, 1));
    return ct_item(ct_get(ct_load_npz(cx, w->file.path), "slope"));
}

/* Batches are filled on a thread of their own. */
static double fine_tune(const worker *w) {
    folder_path data = in_folder("data.csv");
    ct_task_options task = CT_TASK_DEFAULTS;
    task.data = data.path, task.target = "y", task.loss = CT_LOSS_CROSS_ENTROPY, task.batch = 2;
    ct_tune_options options = CT_TUNE_DEFAULTS;
    options.steps = STEPS;
    ct_save_onnx(w->file.path, ct_tune(ct_load_onnx(cx, path, NULL), &task, &options));
    return ct_item(ct_get(ct_score(ct_load_onnx(cx, w->file.path, NULL), &task), "loss"));
}

static void *run_worker(void *user) {
    worker *w = user;
    pthread_barrier_wait(w->start);
    counter blocks = {0};
    cx = counted_context(&blocks, NULL, 1);
    w->result = w->work(w);
    snprintf(w->error, sizeof w->error, "%s", ct_error_message(cx));
    ct_context_free(cx);
    return NULL;
}

static void run_workers(worker *workers, int count, double (*work)(const worker *w)) {
    pthread_barrier_t start;
    assert_int_equal(pthread_barrier_init(&start, NULL, (unsigned)count), 0);
    for (int i = 0; i < count; i++) {
        char name[] = {(char)('a' + i), '\0'};
        workers[i] = (worker){.start = &start, .file = in_folder(name), .work = work};
        assert_int_equal(pthread_create(&workers[i].thread, NULL, run_worker, &workers[i]), 0);
    }
    for (int i = 0; i < count; i++) pthread_join(workers[i].thread, NULL);
    pthread_barrier_destroy(&start);
    for (int i = 0; i < count; i++) assert_string_equal(workers[i].error, "");
}

/* The threads go first, so that they meet in whatever is set up on first use. */
static void expect_the_same_as_alone(double (*work)(const worker *w)) {
    worker together[THREADS], alone;
    run_workers(together, THREADS, work);
    run_workers(&alone, 1, work);
    assert_true(isfinite(alone.result) && alone.result != 0);
    for (int i = 0; i < THREADS; i++) assert_true(together[i].result == alone.result);
}

TEST(threads_train_save_explain_and_export) { expect_the_same_as_alone(train_and_resume); }

TEST(threads_record_and_differentiate_loops) { expect_the_same_as_alone(differentiate); }

TEST(threads_fine_tune_one_file) {
    write_fields(LINEAR);
    write_bytes_to(in_folder("data.csv").path, table, strlen(table));
    expect_the_same_as_alone(fine_tune);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FILES_CASE(threads_train_save_explain_and_export),
        FILES_CASE(threads_record_and_differentiate_loops),
        FILES_CASE(threads_fine_tune_one_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
