/* Ranks check that they are in step. A transport can only add, so all that they compare is sums.
 * Every decision follows from sums that all ranks have, so all take the same way through here. */
#include "base/table.h"
#include "core/context.h"
#include "core/mesh.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* The squares of a hash's pieces can be added over MAX_RANKS with no overflow. */
enum { PIECES = 4, PIECE_BITS = 16 };

typedef enum topic { TOPIC_CALL, TOPIC_PROGRAM, TOPIC_CONTENTS, TOPICS } topic;

typedef struct tally {
    int64_t voters, sums[PIECES], squares[PIECES];
} tally;

typedef struct ballot {
    int64_t failures;
    tally tallies[TOPICS];
} ballot;

static void add_up(const ct_mesh *m, void *words, size_t bytes) {
    mesh_start(m, &(cti_transfer){CTI_ALL_REDUCE, CT_I64, WHOLE_MESH, words,
                                  .count = (int64_t)(bytes / sizeof(int64_t))});
}

static bool has_vote(topic t, uint64_t hash) { return t != TOPIC_CONTENTS || hash; }

static tally vote(topic t, uint64_t hash) {
    tally mine = {.voters = has_vote(t, hash)};
    for (int i = 0; i < PIECES; i++, hash >>= PIECE_BITS) {
        mine.sums[i] = (int64_t)(hash % (1U << PIECE_BITS));
        mine.squares[i] = mine.sums[i] * mine.sums[i];
    }
    return mine;
}

/* Numbers are equal exactly if they have no variance. */
static bool is_unanimous(const tally *t) {
    for (int i = 0; t->voters && i < PIECES; i++) {
        int64_t mean = t->sums[i] / t->voters;
        if (t->sums[i] != mean * t->voters || t->squares[i] != mean * t->sums[i]) return false;
    }
    return true;
}

/* The lowest of the ranks that pass true, by bisection. */
static int64_t first_rank(const ct_mesh *m, bool is_candidate) {
    int64_t low = 0, high = m->transport.ranks - 1;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        int64_t found = is_candidate && m->transport.rank <= middle;
        add_up(m, &found, sizeof found);
        if (found)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* One rank ends the job, so that the message shows once. The others wait for a sum that never
 * comes, since one that went on might end the job first, with less to say. */
static bool leave_end_to(const ct_mesh *m, int64_t rank) {
    if (m->transport.rank == rank)
        mesh_end_job(m);
    else
        add_up(m, &(int64_t){0}, sizeof(int64_t));
    return false;
}

static bool end_for_failure(const ct_mesh *m, const char *what) {
    int64_t first = first_rank(m, ct_failed(m->ct));
    leave_end_to(m, first);
    return fail(context_error(m->ct), CT_ERROR_ARGUMENT, "rank %" PRId64 " failed in or before %s",
                first, what);
}

/* What one rank has to say on a topic. */
typedef struct testimony {
    uint64_t hash;
    char what[128];
} testimony;

static testimony hear(const ct_mesh *m, int64_t rank, uint64_t hash, const char *what) {
    testimony t = {0};
    if (m->transport.rank == rank) {
        t.hash = hash;
        snprintf(t.what, sizeof t.what, "%s", what);
    }
    add_up(m, &t, sizeof t);
    return t;
}

static bool end_for_dissent(const ct_mesh *m, topic t, uint64_t hash, const char *what) {
    int64_t first = first_rank(m, has_vote(t, hash));
    testimony one = hear(m, first, hash, what);
    int64_t second = first_rank(m, has_vote(t, hash) && hash != one.hash);
    testimony other = hear(m, second, hash, what);

    error *e = context_error(m->ct);
    if (t == TOPIC_CALL)
        fail(e, CT_ERROR_ARGUMENT,
             "the ranks are in different calls: rank %" PRId64 " is in %s, and rank %" PRId64
             " in %s",
             first, one.what, second, other.what);
    else
        fail(e, CT_ERROR_ARGUMENT, "%s: ranks %" PRId64 " and %" PRId64 " %s", what, first, second,
             t == TOPIC_PROGRAM
                 ? "traced different programs; the function must not depend on the rank"
                 : "start from different variables; give all the same seed, or the same file");
    return leave_end_to(m, first);
}

bool mesh_agree(const ct_mesh *m, accord a) {
    if (!m || !mesh_can_run(m, a.what)) return false;
    uint64_t hashes[TOPICS] = {hash_bytes(0, a.what, strlen(a.what)), a.program, a.contents};
    ballot b = {.failures = ct_failed(m->ct)};
    for (topic t = 0; t < TOPICS; t++) b.tallies[t] = vote(t, hashes[t]);
    add_up(m, &b, sizeof b);

    if (b.failures) return b.failures < m->transport.ranks && end_for_failure(m, a.what);
    for (topic t = 0; t < TOPICS; t++)
        if (!is_unanimous(&b.tallies[t])) return end_for_dissent(m, t, hashes[t], a.what);
    return true;
}

bool cti_mesh_agree(const ct_mesh *mesh, const char *what) {
    return mesh_agree(mesh, (accord){.what = what ? what : "mesh_agree"});
}
