/* Letters: messages from one rank to another, which are copied so that sending never waits.
 *
 * They all have one MPI tag, and carry their own. So a tag may have 64 bits, and the letters of one
 * rank arrive in order. Once its farewell is here, nothing more will come. */
#include "channel.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

/* What travels, as 64-bit words. */
typedef struct envelope {
    int64_t tag, is_farewell;
    uint64_t bytes;
    int64_t contents[];
} envelope;

typedef struct letter {
    struct letter *next;
    int peer;
    MPI_Request request; /* MPI_REQUEST_NULL once it has left or arrived. */
    envelope *envelope;
} letter;

static letter *new_letter(channel *c, int peer, size_t words) {
    letter *l = take_buffer(c, sizeof *l + words * sizeof(int64_t));
    *l = (letter){.peer = peer, .envelope = (envelope *)(l + 1)};
    return l;
}

/* Takes the letter out of its list. */
static void discard(channel *c, letter **link) {
    letter *l = *link;
    *link = l->next;
    give_buffer_back(c, l);
}

static bool travelling(const letter *l) { return l->request != MPI_REQUEST_NULL; }

static void post(channel *c, int to, const envelope *head, const void *data) {
    size_t words = (sizeof *head + head->bytes + 7) / sizeof(int64_t);
    if (words > INT_MAX)
        end_job(c->rank, "cannot send %" PRIu64 " bytes at once: the limit is 16 GB", head->bytes);
    letter *l = new_letter(c, to, words);
    ((int64_t *)l->envelope)[words - 1] = 0; /* The padding. */
    *l->envelope = *head;
    if (head->bytes) memcpy(l->envelope->contents, data, head->bytes);
    l->next = c->outbox;
    c->outbox = l;
    must(c, MPI_Isend(l->envelope, (int)words, MPI_INT64_T, to, 0, c->post, &l->request));
}

void send_letter(channel *c, int to, int64_t tag, const void *data, size_t bytes) {
    post(c, to, &(envelope){.tag = tag, .bytes = bytes}, data);
}

void send_farewells(channel *c, const char *error) {
    farewell f = {0};
    for (int i = 0; i < c->group_count; i++) f.started[i] = c->groups[i].started;
    snprintf(f.error, sizeof f.error, "%s", error ? error : "");
    envelope head = {.is_farewell = true, .bytes = offsetof(farewell, error) + strlen(f.error) + 1};
    for (int rank = 0; rank < c->ranks; rank++)
        if (rank != c->rank) post(c, rank, &head, &f);
}

/* Starts to receive the next letter from anyone, if there is one. */
static letter *accept_letter(channel *c) {
    int found = 0, words = 0;
    MPI_Message message;
    MPI_Status status;
    must(c, MPI_Improbe(MPI_ANY_SOURCE, 0, c->post, &found, &message, &status));
    if (!found) return NULL;
    must(c, MPI_Get_count(&status, MPI_INT64_T, &words));
    letter *l = new_letter(c, status.MPI_SOURCE, (size_t)words);
    must(c, MPI_Imrecv(l->envelope, words, MPI_INT64_T, &message, &l->request));
    return l;
}

static bool has_landed(const channel *c, letter *l) {
    int done = !travelling(l);
    if (!done) must(c, MPI_Test(&l->request, &done, MPI_STATUS_IGNORE));
    return done;
}

void move_letters(channel *c) {
    for (letter **link = &c->outbox; *link;) {
        if (has_landed(c, *link))
            discard(c, link);
        else
            link = &(*link)->next;
    }
    for (letter **link = &c->inbox;; link = &(*link)->next) {
        if (!*link) *link = accept_letter(c);
        if (!*link) return;
        has_landed(c, *link);
    }
}

static const farewell *read_farewell(const letter *l) {
    return !travelling(l) && l->envelope->is_farewell ? (const void *)l->envelope->contents : NULL;
}

static _Noreturn void end_job_without(const channel *c, int rank, const farewell *f) {
    if (f->error[0]) end_job(rank, "%s", f->error);
    end_job(rank, "it has left the job, but rank %d still needs it", c->rank);
}

bool receive_letter(channel *c, int from, int64_t tag, void *data, size_t bytes) {
    for (letter **link = &c->inbox; *link; link = &(*link)->next) {
        const letter *l = *link;
        if (l->peer != from) continue;
        if (travelling(l)) return false; /* It may have the tag, and must not be overtaken. */
        if (read_farewell(l)) end_job_without(c, from, read_farewell(l));
        if (l->envelope->tag != tag) continue;
        if (l->envelope->bytes != bytes)
            end_job(c->rank, "expected %zu bytes from rank %d, which sent %" PRIu64, bytes, from,
                    l->envelope->bytes);
        if (bytes) memcpy(data, l->envelope->contents, bytes);
        discard(c, link);
        return true;
    }
    return false;
}

static bool is_member(const channel *c, const group *g, int rank) {
    int distance = rank - c->rank, place = g->place + distance / g->stride;
    return distance % g->stride == 0 && place >= 0 && place < g->size;
}

void check_attendance(const channel *c, int group_index, int64_t number) {
    for (const letter *l = c->inbox; l; l = l->next) {
        const farewell *f = read_farewell(l);
        if (f && f->started[group_index] <= number &&
            is_member(c, &c->groups[group_index], l->peer))
            end_job_without(c, l->peer, f);
    }
}

bool all_have_left(const channel *c) {
    int farewells = 0;
    for (const letter *l = c->inbox; l; l = l->next) {
        if (travelling(l)) return false;
        if (read_farewell(l)) farewells++;
    }
    return farewells == c->ranks - 1 && !c->outbox;
}

void discard_inbox(channel *c) {
    while (c->inbox) discard(c, &c->inbox);
}
