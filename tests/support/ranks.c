/* One lock covers a whole job. Starting a transfer posts a copy of the data to each rank that is to
 * get some, and completing one takes such letters in, in the order of their senders. */
#include "support/ranks.h"

#include "core/mesh.h"
#include "support/support.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { POISON = 0xff }; /* It makes NaNs. */

static const char *const kind_names[] = {"an all-reduce", "an all-gather", "a reduce-scatter",
                                         "an all-to-all", "a send",        "a receive"};

/* What a letter is found by. */
typedef struct address {
    int64_t axis, from; /* The sender's rank. */
    bool is_message;
    int64_t number; /* A message's tag, or how many collectives its group has started before. */
} address;

typedef struct letter {
    struct letter *next;
    address address;
    int64_t kind, dtype, count;
    bool is_tagged;
    _Alignas(8) char data[];
} letter;

typedef struct flight {
    struct flight *next;
    cti_transfer transfer;
    int64_t number;
} flight;

typedef struct member {
    struct job *job;
    int64_t rank;
    pthread_t thread;
    letter *inbox;
    flight *flights;
    int64_t collectives[1 + MAX_MESH_AXES]; /* On the whole mesh, then along each axis. */
    int64_t awaited, awaited_kind;          /* The rank is -1 unless it waits. */
    bool has_left;
    char error[1024];
    traffic traffic;
    counter memory;
} member;

typedef struct job {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int64_t changes;
    int ranks, live, waiting; /* The last counts those that have looked since the latest change. */
    member *members;
    int64_t sizes[MAX_MESH_AXES], axis_count;
    job_end end;

    const char *axes;
    void (*body)(ct_mesh *mesh, void *user);
    void *user;
} job;

static void *allocate(size_t bytes) {
    void *block = calloc(1, bytes);
    if (!block) abort();
    return block;
}

static void announce(job *j) {
    j->changes++;
    j->waiting = 0;
    pthread_cond_broadcast(&j->changed);
}

/* The first message stays. */
static void CT_PRINTF(3, 4) report(job *j, bool ends, const char *format, ...) {
    va_list args;
    va_start(args, format);
    if (!*j->end.message) vsnprintf(j->end.message, sizeof j->end.message, format, args);
    va_end(args);
    j->end.ended |= ends;
    announce(j);
}

static void report_deadlock(job *j, const member *last) {
    for (int i = 0; i < j->ranks; i++) {
        const member *m = &j->members[i], *gone = m->awaited < 0 ? m : &j->members[m->awaited];
        if (gone != m && gone->has_left)
            report(j, true, "rank %" PRId64 " left while rank %d waited for it in %s%s%s",
                   gone->rank, i, kind_names[m->awaited_kind], *gone->error ? ": " : "",
                   gone->error);
    }
    report(j, true, "deadlock: all ranks wait, rank %" PRId64 " for rank %" PRId64 " in %s",
           last->rank, last->awaited, kind_names[last->awaited_kind]);
}

/* ---- Groups ---- */

static int64_t size_along(const job *j, int64_t axis) {
    return axis < 0 ? j->ranks : j->sizes[axis];
}

static int64_t stride_along(const job *j, int64_t axis) {
    int64_t stride = 1;
    for (int64_t i = axis + 1; axis >= 0 && i < j->axis_count; i++) stride *= j->sizes[i];
    return stride;
}

static int64_t place_of(const member *m, int64_t axis) {
    return m->rank / stride_along(m->job, axis) % size_along(m->job, axis);
}

static int64_t rank_at(const member *m, int64_t axis, int64_t place) {
    return m->rank + (place - place_of(m, axis)) * stride_along(m->job, axis);
}

/* ---- Letters ---- */

static size_t bytes_in(const cti_transfer *t, int64_t count) {
    return (size_t)count * ct_dtype_size((ct_dtype)t->dtype);
}

static void post(member *m, const cti_transfer *t, int64_t place, int64_t number, ct_range part) {
    int64_t count = part.stop - part.start;
    letter *l = allocate(sizeof *l + bytes_in(t, count));
    *l = (letter){NULL,    {t->axis, m->rank, t->kind == CTI_SEND, number},
                  t->kind, t->dtype,
                  count,   t->tag != 0};
    if (count) memcpy(l->data, (char *)t->data + bytes_in(t, part.start), bytes_in(t, count));
    letter **end = &m->job->members[rank_at(m, t->axis, place)].inbox;
    while (*end) end = &(*end)->next;
    *end = l;
    announce(m->job);
}

static letter *take_from_inbox(member *m, const address *a) {
    for (letter **at = &m->inbox; *at; at = &(*at)->next) {
        letter *l = *at;
        if (l->address.axis != a->axis || l->address.from != a->from ||
            l->address.is_message != a->is_message || l->address.number != a->number)
            continue;
        *at = l->next;
        return l;
    }
    return NULL;
}

/* NULL once the job has ended. */
static letter *wait_for(member *m, const address *a, int64_t kind) {
    job *j = m->job;
    letter *l = NULL;
    m->awaited = a->from;
    m->awaited_kind = kind;
    while (!j->end.ended && !(l = take_from_inbox(m, a))) {
        int64_t seen = j->changes;
        if (++j->waiting == j->live) report_deadlock(j, m);
        while (j->changes == seen) pthread_cond_wait(&j->changed, &j->lock);
    }
    m->awaited = -1;
    return l;
}

static void add_elements(ct_dtype dtype, void *to, const void *from, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        if (dtype == CT_F32)
            ((float *)to)[i] += ((const float *)from)[i];
        else if (dtype == CT_F64)
            ((double *)to)[i] += ((const double *)from)[i];
        else
            store_integer(dtype, to, i,
                          (int64_t)((uint64_t)load_integer(dtype, to, i) +
                                    (uint64_t)load_integer(dtype, from, i)));
    }
}

/* Copies or adds the letter from a place in the group to a part of an array. */
static void collect(member *m, const cti_transfer *t, int64_t place, int64_t number, void *to,
                    ct_range part, bool adds) {
    bool receives = t->kind == CTI_RECEIVE;
    address a = {t->axis, rank_at(m, t->axis, place), receives, number};
    letter *l = wait_for(m, &a, t->kind);
    if (!l) return;
    int64_t count = part.stop - part.start;
    if (l->kind != (receives ? CTI_SEND : t->kind) || l->dtype != t->dtype || l->count != count ||
        l->is_tagged != (t->tag != 0))
        report(m->job, true,
               "the ranks disagree: rank %" PRId64 " expects %" PRId64 " %s in %s%s, but rank "
               "%" PRId64 " gives %" PRId64 " %s in %s%s",
               m->rank, count, ct_dtype_name((ct_dtype)t->dtype), kind_names[t->kind],
               t->tag ? " with a tag" : "", a.from, l->count, ct_dtype_name((ct_dtype)l->dtype),
               kind_names[l->kind], l->is_tagged ? " with a tag" : "");
    else if (adds)
        add_elements((ct_dtype)t->dtype, to, l->data, count);
    else if (count)
        memcpy((char *)to + bytes_in(t, part.start), l->data, bytes_in(t, count));
    free(l);
}

/* ---- Collectives ---- */

static ct_range run_of(const int64_t *counts, int64_t place) {
    int64_t start = 0;
    for (int64_t i = 0; i < place; i++) start += counts[i];
    return (ct_range){start, start + counts[place]};
}

static size_t data_bytes(const member *m, const cti_transfer *t, const int64_t *counts) {
    return bytes_in(t, counts ? run_of(counts, size_along(m->job, t->axis) - 1).stop : t->count);
}

static bool is_sum(const cti_transfer *t) {
    return t->kind == CTI_ALL_REDUCE || t->kind == CTI_REDUCE_SCATTER;
}

static void post_all(member *m, const cti_transfer *t, int64_t number) {
    if (is_sum(t) && (t->dtype == CT_BOOL || dtype_is_half((ct_dtype)t->dtype)))
        report(m->job, true, "a transport cannot sum %s", ct_dtype_name((ct_dtype)t->dtype));
    for (int64_t place = 0; place < size_along(m->job, t->axis); place++)
        post(m, t, place, number,
             t->kind == CTI_ALL_REDUCE   ? (ct_range){0, t->count}
             : t->kind == CTI_ALL_GATHER ? run_of(t->counts, place_of(m, t->axis))
                                         : run_of(t->counts, place));
}

static void collect_all(member *m, const cti_transfer *t, int64_t number) {
    for (int64_t place = 0; place < size_along(m->job, t->axis); place++) {
        if (is_sum(t)) {
            int64_t count = t->kind == CTI_ALL_REDUCE ? t->count : t->counts[place_of(m, t->axis)];
            collect(m, t, place, number, t->data, (ct_range){0, count}, place > 0);
        } else if (t->kind == CTI_ALL_GATHER) {
            collect(m, t, place, number, t->data, run_of(t->counts, place), false);
        } else {
            collect(m, t, place, number, t->received, run_of(t->received_counts, place), false);
        }
    }
}

/* Returns whether all of it was poison already. */
static bool poison_bytes(void *data, size_t bytes) {
    bool was = true;
    for (unsigned char *p = data; bytes; bytes--, p++) {
        was &= *p == POISON;
        *p = POISON;
    }
    return was;
}

static bool poison_buffers(const member *m, const cti_transfer *t) {
    bool was = poison_bytes(t->data, data_bytes(m, t, t->counts));
    if (t->kind != CTI_ALL_TO_ALL) return was;
    return poison_bytes(t->received, data_bytes(m, t, t->received_counts)) && was;
}

static void take_off(member *m, const cti_transfer *t, int64_t number) {
    int64_t count = 1;
    for (const flight *f = m->flights; f; f = f->next, count++)
        if (f->transfer.tag == t->tag)
            report(m->job, true, "rank %" PRId64 " has the tag %" PRId64 " in flight twice",
                   m->rank, t->tag);
    m->traffic.most_in_flight = max_i64(m->traffic.most_in_flight, count);
    flight *f = allocate(sizeof *f);
    *f = (flight){m->flights, *t, number};
    m->flights = f;
    poison_buffers(m, t);
}

static void land(member *m, int64_t tag) {
    flight **at = &m->flights;
    while (*at && (*at)->transfer.tag != tag) at = &(*at)->next;
    flight *f = *at;
    if (!f) {
        report(m->job, true, "rank %" PRId64 " never started the tag %" PRId64, m->rank, tag);
        return;
    }
    if (!poison_buffers(m, &f->transfer))
        report(m->job, true, "rank %" PRId64 " wrote to the buffer of %s in flight", m->rank,
               kind_names[f->transfer.kind]);
    collect_all(m, &f->transfer, f->number);
    *at = f->next;
    free(f);
}

static void begin(member *m, const cti_transfer *t) {
    m->traffic.started[t->kind]++;
    m->traffic.bytes[t->kind] += (int64_t)data_bytes(m, t, t->counts);
    if (t->kind == CTI_SEND) {
        post(m, t, t->peer, t->tag, (ct_range){0, t->count});
    } else if (t->kind == CTI_RECEIVE) {
        collect(m, t, t->peer, t->tag, t->data, (ct_range){0, t->count}, false);
    } else {
        int64_t number = m->collectives[1 + t->axis]++;
        post_all(m, t, number);
        if (t->tag)
            take_off(m, t, number);
        else
            collect_all(m, t, number);
    }
}

/* ---- The transport ---- */

static void open_rank(void *user, const int64_t *sizes, int64_t axes) {
    job *j = ((member *)user)->job;
    pthread_mutex_lock(&j->lock);
    memcpy(j->sizes, sizes, (size_t)axes * sizeof *sizes);
    j->axis_count = axes;
    pthread_mutex_unlock(&j->lock);
}

static void start_transfer(void *user, const cti_transfer *t) {
    job *j = ((member *)user)->job;
    pthread_mutex_lock(&j->lock);
    if (!j->end.ended) begin(user, t);
    pthread_mutex_unlock(&j->lock);
}

static void finish_transfer(void *user, int64_t tag) {
    job *j = ((member *)user)->job;
    pthread_mutex_lock(&j->lock);
    if (!j->end.ended) land(user, tag);
    pthread_mutex_unlock(&j->lock);
}

static void poll_rank(void *user) { ((member *)user)->traffic.polls++; }

static void end_job(void *user, const char *message) {
    job *j = ((member *)user)->job;
    pthread_mutex_lock(&j->lock);
    report(j, true, "rank %" PRId64 " failed: %s", ((member *)user)->rank, message);
    pthread_mutex_unlock(&j->lock);
}

static void close_rank(void *user, const char *pending) {
    member *m = user;
    pthread_mutex_lock(&m->job->lock);
    if (m->has_left) report(m->job, true, "rank %" PRId64 " was closed twice", m->rank);
    snprintf(m->error, sizeof m->error, "%s", pending ? pending : "");
    m->has_left = true;
    m->job->live--;
    announce(m->job);
    pthread_mutex_unlock(&m->job->lock);
}

/* ---- Jobs ---- */

static void *run_rank(void *user) {
    member *m = user;
    ct_context *ct = counted_context(&m->memory, NULL, 1);
    ct_mesh *mesh = cti_mesh_over(ct, m->job->axes,
                                  &(cti_transport){sizeof(cti_transport), m, m->rank, m->job->ranks,
                                                   open_rank, start_transfer, finish_transfer,
                                                   poll_rank, end_job, close_rank});
    if (mesh) m->job->body(mesh, m->job->user);
    ct_context_free(ct);
    return NULL;
}

static void clear_up(job *j, member *m) {
    if (m->memory.live)
        report(j, false, "rank %" PRId64 " leaked %ld blocks", m->rank, m->memory.live);
    for (flight *f; (f = m->flights); free(f)) {
        report(j, false, "rank %" PRId64 " never finished the tag %" PRId64, m->rank,
               f->transfer.tag);
        m->flights = f->next;
    }
    for (letter *l; (l = m->inbox); free(l)) {
        report(j, false, "rank %" PRId64 " never received what rank %" PRId64 " gave in %s",
               m->rank, l->address.from, kind_names[l->kind]);
        m->inbox = l->next;
    }
}

job_end run_ranks(int ranks, const char *axes, void (*body)(ct_mesh *mesh, void *user),
                  void *user) {
    job j = {.ranks = ranks, .live = ranks, .axes = axes, .body = body, .user = user};
    pthread_mutex_init(&j.lock, NULL);
    pthread_cond_init(&j.changed, NULL);
    member *members = j.members = allocate((size_t)ranks * sizeof(member));
    for (int i = 0; i < ranks; i++) members[i] = (member){&j, i, .awaited = -1};
    for (int i = 0; i < ranks; i++)
        if (pthread_create(&members[i].thread, NULL, run_rank, &members[i])) abort();
    for (int i = 0; i < ranks; i++) pthread_join(members[i].thread, NULL);

    for (int i = 0; i < ranks; i++)
        if (*members[i].error) report(&j, false, "rank %d: %s", i, members[i].error);
    for (int i = 0; i < ranks; i++) clear_up(&j, &members[i]);
    free(members);
    pthread_cond_destroy(&j.changed);
    pthread_mutex_destroy(&j.lock);
    return j.end;
}

void expect_job_ok(job_end end) {
    if (*end.message) fail_test("%s", end.message);
}

void expect_job_end(job_end end, bool ended, const char *part) {
    if (end.ended != ended || !strstr(end.message, part))
        fail_test("the job %s with \"%s\", not \"%s\"", end.ended ? "ended" : "returned",
                  end.message, part);
}

const traffic *traffic_of(const ct_mesh *mesh) {
    return &((const member *)mesh->transport.user)->traffic;
}

counter *memory_of(const ct_mesh *mesh) { return &((member *)mesh->transport.user)->memory; }
