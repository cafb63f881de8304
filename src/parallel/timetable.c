/* Makes the timetables of pipelines, and rehearses them. */
#include "parallel/timetable.h"

#include "base/heap.h"
#include "base/util.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>

static bool check_counts(error *e, const timetable *t) {
    if (t->stages < 1 || t->chunks < 1 || t->micro_batches < 1)
        return fail(e, CT_ERROR_ARGUMENT,
                    "a pipeline needs at least one stage, chunk and micro-batch, not %d, %d and %d",
                    t->stages, t->chunks, t->micro_batches);
    if (2.0 * t->stages * t->chunks * t->micro_batches > INT_MAX)
        return fail(e, CT_ERROR_LIMIT,
                    "%d stages of %d chunks, with %d micro-batches, make too many jobs", t->stages,
                    t->chunks, t->micro_batches);
    return true;
}

/* ---- Making one ----
 *
 * Micro-batches go in rounds, and a stage takes a whole round through one chunk before it turns to
 * the next. A round has at least one micro-batch for each stage, where there are that many, so its
 * first is back from the last stage by the time that the first stage wants it. */

static int round_count(const timetable *t) { return (int)max_i64(t->micro_batches / t->stages, 1); }

/* Lists the forward jobs of stage 0. All other lists follow from it. */
static void list_forward_jobs(const timetable *t, pipeline_job *out) {
    int rounds = round_count(t);
    for (int r = 0, first = 0; r < rounds; r++) {
        int size = t->micro_batches / rounds + (r < t->micro_batches % rounds);
        for (int chunk = 0; chunk < t->chunks; chunk++)
            for (int i = 0; i < size; i++)
                *out++ = (pipeline_job){chunk * t->stages, first + i, false};
        first += size;
    }
}

/* How many forward jobs a stage keeps ahead of its backward ones. In 1F1B, the last stage must get
 * a round to its last chunk, and each stage before it needs one more to stay busy. */
static int head_start(const timetable *t, int stage, ct_pipeline_schedule schedule) {
    if (schedule == CT_PIPELINE_GPIPE) return t->chunks * t->micro_batches;
    int largest_round = (int)ceil_div(t->micro_batches, round_count(t));
    return (t->chunks - 1) * largest_round + t->stages - stage;
}

bool timetable_fill(arena *a, timetable *t, ct_pipeline_schedule schedule) {
    if (!check_counts(&a->env->error, t)) return false;
    int passes = t->chunks * t->micro_batches, last_chunk = (t->chunks - 1) * t->stages;
    pipeline_job *pattern = ARENA_NEW(a, pipeline_job, passes);
    pipeline_job *out = ARENA_NEW(a, pipeline_job, t->stages * jobs_per_stage(t));
    if (!pattern || !out) return false;
    t->jobs = out;
    list_forward_jobs(t, pattern);
    for (int stage = 0; stage < t->stages; stage++) {
        int ahead = head_start(t, stage, schedule);
        for (int f = 0, b = 0; b < passes; b++) {
            for (; f < passes && f - b < ahead; f++)
                *out++ = (pipeline_job){pattern[f].stretch + stage, pattern[f].micro, false};
            *out++ =
                (pipeline_job){last_chunk - pattern[b].stretch + stage, pattern[b].micro, true};
        }
    }
    return true;
}

/* ---- Rehearsing one ----
 *
 * A micro-batch's jobs form a chain: forward through every stretch, and then back. */

typedef struct job_name {
    char chars[80];
} job_name;

static job_name name_of(pipeline_job job) {
    job_name name;
    snprintf(name.chars, sizeof name.chars, "the %s job of micro-batch %d in stretch %d",
             job.backward ? "backward" : "forward", job.micro, job.stretch);
    return name;
}

static int chain_length(const timetable *t) { return 2 * t->stages * t->chunks; }

static int place_in_chain(const timetable *t, pipeline_job job) {
    return job.backward ? chain_length(t) - 1 - job.stretch : job.stretch;
}

static pipeline_job job_in_chain(const timetable *t, int micro, int place) {
    bool backward = 2 * place >= chain_length(t);
    return (pipeline_job){backward ? chain_length(t) - 1 - place : place, micro, backward};
}

/* A stage has room for just its own jobs, so one that is listed twice means that one is missing. */
static bool check_jobs(arena *a, const timetable *t) {
    error *e = &a->env->error;
    int count = t->stages * jobs_per_stage(t), length = chain_length(t);
    bool *listed = ARENA_NEW(a, bool, count);
    if (!listed) return false;
    const pipeline_job *repeated = NULL;
    for (int i = 0; i < count; i++) {
        pipeline_job job = t->jobs[i];
        int stage = i / jobs_per_stage(t);
        if (job.stretch < 0 || job.stretch >= length / 2 || job.micro < 0 ||
            job.micro >= t->micro_batches)
            return fail(e, CT_ERROR_ARGUMENT,
                        "stage %d lists %s, but there are %d micro-batches and %d stretches", stage,
                        name_of(job).chars, t->micro_batches, length / 2);
        if (job.stretch % t->stages != stage)
            return fail(e, CT_ERROR_ARGUMENT, "stage %d lists %s, which belongs to stage %d", stage,
                        name_of(job).chars, job.stretch % t->stages);
        bool *seen = &listed[job.micro * length + place_in_chain(t, job)];
        if (*seen && !repeated) repeated = &t->jobs[i];
        *seen = true;
    }
    if (!repeated) return true;
    int missing = 0;
    while (listed[missing]) missing++;
    return fail(e, CT_ERROR_ARGUMENT, "%s is listed twice, and %s is missing",
                name_of(*repeated).chars,
                name_of(job_in_chain(t, missing / length, missing % length)).chars);
}

/* How far a stage, or a micro-batch, has come. */
typedef struct headway {
    int done;
    double free_at;
} headway;

typedef struct run_through {
    const timetable *t;
    headway *stages, *micros;
    min_heap ready; /* Jobs that wait for no other, by their starts. */
} run_through;

/* NULL once the stage has run them all. */
static pipeline_job *next_job(const run_through *r, int stage) {
    int count = jobs_per_stage(r->t), done = r->stages[stage].done;
    return done < count ? &r->t->jobs[stage * count + done] : NULL;
}

/* The first job of a micro-batch that has not run. */
static pipeline_job due_job(const run_through *r, int micro) {
    return job_in_chain(r->t, micro, r->micros[micro].done);
}

static bool queue_if_ready(run_through *r, pipeline_job *job) {
    if (!job || r->micros[job->micro].done != place_in_chain(r->t, *job)) return true;
    double start =
        fmax(r->stages[job->stretch % r->t->stages].free_at, r->micros[job->micro].free_at);
    return heap_push(&r->ready, (heap_entry){start, job});
}

/* Ends a job, which may free the next of its stage and the next of its micro-batch. */
static bool end_job(run_through *r, pipeline_job job, double time) {
    int stage = job.stretch % r->t->stages;
    r->stages[stage] = (headway){r->stages[stage].done + 1, time};
    r->micros[job.micro] = (headway){r->micros[job.micro].done + 1, time};
    if (!queue_if_ready(r, next_job(r, stage))) return false;
    if (r->micros[job.micro].done == chain_length(r->t)) return true;
    int receiver = due_job(r, job.micro).stretch % r->t->stages;
    pipeline_job *next = next_job(r, receiver);
    return receiver == stage || !next || next->micro != job.micro || queue_if_ready(r, next);
}

static bool report_deadlock(error *e, const run_through *r) {
    int stage = 0;
    while (!next_job(r, stage)) stage++;
    /* Following the waits for this long ends in their cycle. */
    for (int i = 0; i < r->t->stages; i++)
        stage = due_job(r, next_job(r, stage)->micro).stretch % r->t->stages;
    pipeline_job stuck = *next_job(r, stage), needed = due_job(r, stuck.micro);
    int other = needed.stretch % r->t->stages;
    return fail(e, CT_ERROR_ARGUMENT,
                "the stages would deadlock: on stage %d, %s waits for %s, which stage %d lists "
                "after %s",
                stage, name_of(stuck).chars, name_of(needed).chars, other,
                name_of(*next_job(r, other)).chars);
}

static int most_held_by(const timetable *t, int stage) {
    int count = jobs_per_stage(t), held = 0, most = 0;
    for (int i = stage * count; i < (stage + 1) * count; i++) {
        held += t->jobs[i].backward ? -1 : 1;
        if (held > most) most = held;
    }
    return most;
}

bool timetable_rehearse(arena *a, const timetable *t, const double *forward, const double *backward,
                        rehearsal *out) {
    if (!check_counts(&a->env->error, t) || !check_jobs(a, t)) return false;
    int count = t->stages * jobs_per_stage(t);
    run_through r = {
        t, ARENA_NEW(a, headway, t->stages), ARENA_NEW(a, headway, t->micro_batches), {.arena = a}};
    *out = (rehearsal){.order = ARENA_NEW(a, pipeline_job, count),
                       .most_held = ARENA_NEW(a, int, t->stages)};
    if (!r.stages || !r.micros || !out->order || !out->most_held) return false;
    if (!queue_if_ready(&r, next_job(&r, 0))) return false;

    double busy = 0;
    for (int i = 0; i < count; i++) {
        if (!r.ready.count) return report_deadlock(&a->env->error, &r);
        heap_entry first = heap_pop(&r.ready);
        pipeline_job job = out->order[i] = *(pipeline_job *)first.item;
        const double *times = job.backward ? backward : forward;
        double seconds = times ? times[job.stretch] : 0;
        busy += seconds;
        out->seconds = fmax(out->seconds, first.key + seconds);
        if (!end_job(&r, job, first.key + seconds)) return false;
    }
    if (out->seconds > 0) out->bubble = fmax(1 - busy / (t->stages * out->seconds), 0);
    for (int stage = 0; stage < t->stages; stage++) out->most_held[stage] = most_held_by(t, stage);
    return true;
}
