#include "support/failing.h"

#include "core/context.h"
#include "parallel/timetable.h"

enum { MOST_STAGES = 6, MOST_CHUNKS = 4, MOST_MICROS = 20, STRETCHES = MOST_STAGES * MOST_CHUNKS };

typedef struct job_times {
    double forward[STRETCHES], backward[STRETCHES];
} job_times;

static job_times equal_times(double forward, double backward) {
    job_times times;
    for (int i = 0; i < STRETCHES; i++) {
        times.forward[i] = forward;
        times.backward[i] = backward;
    }
    return times;
}

static rehearsal rehearse(arena *a, const timetable *t, const job_times *times) {
    rehearsal r;
    if (!timetable_rehearse(a, t, times->forward, times->backward, &r))
        fail_test("%d stages, %d chunks, %d micro-batches: %s", t->stages, t->chunks,
                  t->micro_batches, ct_error_message(cx));
    return r;
}

static void for_each_timetable(void (*check)(arena *, const timetable *, ct_pipeline_schedule)) {
    for (int stages = 1; stages <= MOST_STAGES; stages++)
        for (int chunks = 1; chunks <= MOST_CHUNKS; chunks++)
            for (int micros = 1; micros <= MOST_MICROS; micros++)
                for (ct_pipeline_schedule kind = CT_PIPELINE_1F1B; kind <= CT_PIPELINE_GPIPE;
                     kind++) {
                    arena a = {.env = &cx->env};
                    timetable t = {stages, chunks, micros, NULL};
                    assert_true(timetable_fill(&a, &t, kind));
                    check(&a, &t, kind);
                    arena_free(&a);
                }
}

/* Runs the rehearsal's order by itself, with uneven times of which some are 0. */
static void check_order(arena *a, const timetable *t, ct_pipeline_schedule kind) {
    uint64_t seed = (uint64_t)t->stages * 1000 + (uint64_t)jobs_per_stage(t) + kind;
    job_times times;
    for (int i = 0; i < STRETCHES; i++) {
        times.forward[i] = random_below(&seed, 3);
        times.backward[i] = random_below(&seed, 5);
    }
    rehearsal r = rehearse(a, t, &times);

    int done[MOST_STAGES] = {0}, last = t->stages * t->chunks - 1;
    double free_at[MOST_STAGES] = {0}, ends[2][STRETCHES][MOST_MICROS] = {0}, start = 0, end = 0;
    bool ran[2][STRETCHES][MOST_MICROS] = {0};
    for (int i = 0; i < t->stages * jobs_per_stage(t); i++) {
        pipeline_job job = r.order[i];
        int stage = job.stretch % t->stages;
        pipeline_job listed = t->jobs[stage * jobs_per_stage(t) + done[stage]++];
        assert_true(job.stretch == listed.stretch && job.micro == listed.micro &&
                    job.backward == listed.backward);
        bool from_backward = job.backward && job.stretch < last;
        int from = job.backward ? job.stretch + from_backward : job.stretch - 1;
        if (from >= 0) {
            assert_true(ran[from_backward][from][job.micro]);
            free_at[stage] = fmax(free_at[stage], ends[from_backward][from][job.micro]);
        }
        assert_true(free_at[stage] >= start);
        start = free_at[stage];
        free_at[stage] += (job.backward ? times.backward : times.forward)[job.stretch];
        assert_false(ran[job.backward][job.stretch][job.micro]);
        ran[job.backward][job.stretch][job.micro] = true;
        ends[job.backward][job.stretch][job.micro] = free_at[stage];
        end = fmax(end, free_at[stage]);
    }
    assert_true(r.seconds == end);
}

TEST(every_timetable_runs_each_job_once_after_those_that_it_needs) {
    for_each_timetable(check_order);
}

/* With fewer micro-batches than stages, the last one's own chain of jobs is what takes the time. */
static void check_bubble(arena *a, const timetable *t, ct_pipeline_schedule kind) {
    (void)kind;
    double s = t->stages, v = t->chunks, m = t->micro_batches;
    for (int backward = 1; backward <= 3; backward++) {
        job_times times = equal_times(2, backward);
        rehearsal r = rehearse(a, t, &times);
        assert_true(r.seconds == (2 + backward) * (m >= s ? v * m + s - 1 : v * s + m - 1));
        if (m >= s || v == 1) assert_true(fabs(r.bubble - (s - 1) / (v * m + s - 1)) < 1e-15);
    }
}

TEST(the_bubble_is_what_theory_gives) { for_each_timetable(check_bubble); }

static void check_held(arena *a, const timetable *t, ct_pipeline_schedule kind) {
    job_times times = equal_times(0, 0);
    rehearsal r = rehearse(a, t, &times);
    assert_true(r.seconds == 0 && r.bubble == 0);
    for (int s = 0; s < t->stages; s++) {
        if (kind == CT_PIPELINE_GPIPE)
            assert_int_equal(r.most_held[s], t->chunks * t->micro_batches);
        else if (t->chunks == 1)
            assert_int_equal(r.most_held[s], min_i64(t->micro_batches, t->stages - s));
        else if (t->micro_batches % t->stages == 0)
            assert_int_equal(r.most_held[s], t->chunks * t->stages - s);
        else
            assert_in_range(r.most_held[s], 1, 2 * t->chunks * t->stages);
    }
}

TEST(what_1f1b_holds_does_not_grow_with_the_micro_batches) { for_each_timetable(check_held); }

/* Two stages and two micro-batches. "b10" is the backward job of stretch 1 and micro-batch 0. */
static void expect_refusal(const char *spelling, const char *message) {
    pipeline_job jobs[8];
    for (int i = 0; i < 8; i++, spelling += 4)
        jobs[i] = (pipeline_job){spelling[1] - '0', spelling[2] - '0', spelling[0] == 'b'};
    arena a = {.env = &cx->env};
    job_times times = equal_times(1, 2);
    rehearsal r;
    assert_false(
        timetable_rehearse(&a, &(timetable){2, 1, 2, jobs}, times.forward, times.backward, &r));
    expect_error(CT_ERROR_ARGUMENT, message);
    arena_free(&a);
}

TEST(deadlocks_are_refused) {
    expect_refusal("f00 b00 f01 b01 f10 f11 b10 b11",
                   "deadlock: on stage 0, the backward job of micro-batch 0 in stretch 0 waits for "
                   "the backward job of micro-batch 0 in stretch 1, which stage 1 lists after the "
                   "forward job of micro-batch 1 in stretch 1");
    /* Stage 0 is stuck too, but is not the cause. */
    expect_refusal("f00 f01 b00 b01 b10 f10 f11 b11",
                   "deadlock: on stage 1, the backward job of micro-batch 0 in stretch 1 waits for "
                   "the forward job of micro-batch 0 in stretch 1");
}

TEST(wrong_lists_of_jobs_are_refused) {
    expect_refusal("f00 f01 b00 b00 f10 b10 f11 b11",
                   "the backward job of micro-batch 0 in stretch 0 is listed twice, and the "
                   "backward job of micro-batch 1 in stretch 0 is missing");
    expect_refusal("f00 f01 b00 b11 f10 b10 f11 b01",
                   "stage 0 lists the backward job of micro-batch 1 in stretch 1, which belongs to "
                   "stage 1");
    expect_refusal("f00 f02 b00 b01 f10 b10 f11 b11",
                   "micro-batch 2 in stretch 0, but there are 2 micro-batches and 2 stretches");
    expect_refusal("f00 f21 b00 b01 f10 b10 f11 b11", "micro-batch 1 in stretch 2, but there are");
}

TEST(counts_are_checked) {
    arena a = {.env = &cx->env};
    assert_false(timetable_fill(&a, &(timetable){2, 1, 0, NULL}, CT_PIPELINE_1F1B));
    expect_error(CT_ERROR_ARGUMENT, "not 2, 1 and 0");
    assert_false(timetable_fill(&a, &(timetable){1024, 1024, 1024, NULL}, CT_PIPELINE_1F1B));
    expect_error(CT_ERROR_LIMIT, "too many jobs");
}

static double fill_and_rehearse(void) {
    if (ct_error_code(cx) != CT_OK) return NAN;
    arena a = {.env = &cx->env};
    timetable t = {MOST_STAGES, MOST_CHUNKS, MOST_MICROS, NULL};
    job_times times = equal_times(1, 2);
    rehearsal r;
    bool ok = timetable_fill(&a, &t, CT_PIPELINE_1F1B) &&
              timetable_rehearse(&a, &t, times.forward, times.backward, &r);
    arena_free(&a);
    return ok ? r.seconds : NAN;
}

TEST(failed_allocations_are_reported) { fail_each_allocation(fill_and_rehearse); }

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(every_timetable_runs_each_job_once_after_those_that_it_needs),
        CASE(the_bubble_is_what_theory_gives),
        CASE(what_1f1b_holds_does_not_grow_with_the_micro_batches),
        CASE(deadlocks_are_refused),
        CASE(wrong_lists_of_jobs_are_refused),
        CASE(counts_are_checked),
        CASE(failed_allocations_are_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
