#include "onnx/messages.h"
#include "tune/source.h"

#include <pthread.h>

enum { BAD_ROW = 99 };

static pthread_t filler;
static bool blocks_signals;

/* The input is the row's number plus the seed, and the target is its negative. */
static void describe(const source *s __attribute__((unused)), batch *b) {
    b->fields[0] = (field){"x", CT_U8, 1, .shape = {b->count}};
    b->fields[1] = (field){NULL, CT_I64, 1, .shape = {b->count}};
    b->field_count = 2;
}

static ct_status fill(const source *s __attribute__((unused)), const batch *b, char *fault) {
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    filler = pthread_self(), blocks_signals = sigismember(&mask, SIGINT);
    for (int64_t i = 0; i < b->count; i++) {
        ((uint8_t *)b->fields[0].data)[i] = (uint8_t)((uint64_t)b->rows[i] + b->seed);
        ((int64_t *)b->fields[1].data)[i] = -b->rows[i];
    }
    snprintf(fault, FAULT_SIZE, "a bad row");
    return b->rows[0] == BAD_ROW ? CT_ERROR_FILE : CT_OK;
}

static const source numbered = {&(const source_kind){.describe = describe, fill}, .rows = 100};

static bool request(feed *f, ct_dims rows) {
    return feed_request(f, &(batch){rows.values, rows.count, .seed = 10});
}

TEST(a_batch_outlives_the_next_request) {
    feed *f = feed_new(cx, &numbered);
    request(f, CT_DIMS(3, 1));
    ct_value first = feed_take(f);
    request(f, CT_DIMS(1, 2, 3, 4, 5, 6, 7, 8, 9));
    EXPECT(ct_get(ct_at(first, 0), "x"), 13, 11);
    EXPECT(ct_at(first, 1), -3, -1);
    EXPECT(ct_at(feed_take(f), 1), -1, -2, -3, -4, -5, -6, -7, -8, -9);
    assert_false(pthread_equal(filler, pthread_self()));
    assert_true(blocks_signals);

    long calls = memory.calls;
    request(f, CT_DIMS(4));
    assert_int_equal(memory.calls, calls);
    feed_free(f);
}

TEST(a_fault_ends_only_its_batch) {
    feed *f = feed_new(cx, &numbered);
    request(f, CT_DIMS(BAD_ROW));
    feed_take(f);
    expect_error(CT_ERROR_FILE, "a bad row");
    feed_take(f);
    expect_error(CT_ERROR_INTERNAL, "no batch");
    request(f, CT_DIMS(BAD_ROW));
    request(f, CT_DIMS(2));
    EXPECT(ct_at(feed_take(f), 1), -2);
    feed_free(f);
}

TEST(each_allocation_for_a_batch_of_arrays_may_fail) {
    ct_task_options options = CT_TASK_DEFAULTS;
    options.data = path, options.target = "y", options.loss = CT_LOSS_CROSS_ENTROPY;
    ct_function model = load_fields(MODEL(NODE("Identity", "1'x'", "y", "") "11{1'x'} 12{1'y'}"));
    ct_value arrays = ct_dict(cx, (const char *[]){"x", "y"},
                              (ct_value[]){VECTOR(CT_F32, 5, 6), VECTOR(CT_I8, 1, -1)}, 2);
    for (int format = 0; format < 2; format++) {
        assert_true(format ? ct_save_npz(path, arrays)
                           : ct_save_safetensors(path, arrays, CT_NONE));
        for (long failing = 1;; failing++) {
            task t;
            assert_true(task_open(&t, model, &options, TO_TRAIN));
            memory.fail_at = memory.calls + failing;
            source *s = source_open(&t, path, true);
            feed *f = feed_new(cx, s);
            ct_value taken = f && request(f, CT_DIMS(1, 0)) ? feed_take(f) : CT_NONE;
            memory.fail_at = 0;
            feed_free(f);
            source_close(s);
            task_close(&t);
            if (!ct_failed(cx)) {
                EXPECT(ct_at(taken, 1), 0, 1);
                break;
            }
            expect_error(CT_ERROR_MEMORY, "");
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_batch_outlives_the_next_request),
        CASE(a_fault_ends_only_its_batch),
        FILES_CASE(each_allocation_for_a_batch_of_arrays_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
