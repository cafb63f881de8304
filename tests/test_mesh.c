/* Making meshes, agreeing on them, and the faults that the tests' own transport must catch. */
#include "core/mesh.h"
#include "support/ranks.h"
#include "support/support.h"

#include <string.h>

/* ---- Making one ---- */

typedef struct calls {
    int opened, closed;
    int64_t sizes[CT_MAX_MESH_AXES];
    char error[256];
} calls;

static void note_open(void *user, const int64_t *sizes, int64_t axes) {
    calls *c = user;
    c->opened++;
    memcpy(c->sizes, sizes, (size_t)axes * sizeof *sizes);
}

static void note_close(void *user, const char *pending) {
    calls *c = user;
    c->closed++;
    snprintf(c->error, sizeof c->error, "%s", pending ? pending : "none");
}

static void never_start(void *user, const cti_transfer *t) { fail_test("%p %p", user, (void *)t); }
static void never_finish(void *user, int64_t tag) { fail_test("%p %d", user, (int)tag); }
static void never_end(void *user, const char *message) { fail_test("%p %s", user, message); }

static cti_transport noting(calls *c, int64_t rank, int64_t ranks) {
    *c = (calls){0};
    return (cti_transport){
        sizeof(cti_transport), c,    rank,      ranks,     note_open, never_start,
        never_finish,          NULL, never_end, note_close};
}

TEST(the_last_axis_varies_fastest_and_one_size_may_be_left_out) {
    calls c;
    ct_context *ct = ct_context_new(NULL);
    cti_transport t = noting(&c, 17, 24);
    ct_mesh *mesh = cti_mesh_over(ct, " stage=2, data,model=3 ", &t);
    t = (cti_transport){0};
    assert_ptr_equal(ct_mesh_context(mesh), ct);
    assert_memory_equal(c.sizes, ((int64_t[]){2, 4, 3, 0}), sizeof c.sizes);
    const char *names[] = {"stage", "data", "model", NULL};
    for (int i = 0; i < 4; i++) {
        assert_int_equal(ct_mesh_size(mesh, names[i]), ((int[]){2, 4, 3, 24})[i]);
        assert_int_equal(ct_mesh_rank(mesh, names[i]), ((int[]){1, 1, 2, 17})[i]);
    }
    ct_range rows = ct_share(mesh, "data", 10), none = ct_share(mesh, "model", 2);
    assert_true(rows.start == 3 && rows.stop == 6 && none.start == 2 && none.stop == 2);
    assert_true(c.opened == 1 && !c.closed);

    ct_fail(ct, CT_ERROR_STOPPED, "enough");
    assert_int_equal(ct_mesh_rank(mesh, NULL), 17);
    ct_context_free(ct);
    assert_int_equal(c.closed, 1);
    assert_string_equal(c.error, "enough");
}

TEST(bad_axes_are_named_and_the_transport_is_closed) {
    static const struct {
        const char *axes;
        ct_status code;
        const char *message;
    } bad[] = {
        {"", CT_ERROR_ARGUMENT, "it needs an axis"},
        {"6", CT_ERROR_ARGUMENT, "\"6\" is not an axis"},
        {"data:6", CT_ERROR_ARGUMENT, "\"data:6\" is not an axis"},
        {"data = 6", CT_ERROR_ARGUMENT, "\"=\" is not an axis"},
        {"data=", CT_ERROR_ARGUMENT, "the size in \"data=\" must be"},
        {"data=0", CT_ERROR_ARGUMENT, "the size in \"data=0\" must be"},
        {"data=-6", CT_ERROR_ARGUMENT, "the size in \"data=-6\" must be"},
        {"data=6x", CT_ERROR_ARGUMENT, "the size in \"data=6x\" must be"},
        {"data=18446744073709551622", CT_ERROR_LIMIT, "makes over 16777216 ranks"},
        {"a=65536 b=65536 c=65536 d=65536", CT_ERROR_LIMIT, "makes over 16777216 ranks"},
        {"a=2 a=3", CT_ERROR_ARGUMENT, "\"a\" is listed twice"},
        {"a b", CT_ERROR_ARGUMENT, "more than one size"},
        {"a=1 b=1 c=1 d=1 e", CT_ERROR_LIMIT, "at most 4 axes"},
        {"abcdefghijklmnopqrstuvwxyzabcdef", CT_ERROR_LIMIT, "over 31 characters"},
        {"a=2 b=2", CT_ERROR_ARGUMENT, "needs 4 ranks, but the job has 6"},
        {"a b=4", CT_ERROR_ARGUMENT, "needs a multiple of 4 ranks, but the job has 6"},
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        calls c;
        cti_transport t = noting(&c, 0, 6);
        assert_null(cti_mesh_over(cx, bad[i].axes, &t));
        assert_true(!c.opened && c.closed == 1 && strstr(c.error, bad[i].message));
        expect_error(bad[i].code, bad[i].message);
    }
}

TEST(so_it_is_after_any_other_failure) {
    calls c;
    cti_transport t = noting(&c, 2, 2);
    assert_null(cti_mesh_over(cx, NULL, &t));
    expect_error(CT_ERROR_ARGUMENT, "cannot be rank 2 of 2");
    t.rank = 0;
    memory.fail_at = memory.calls + 1;
    assert_null(cti_mesh_over(cx, NULL, &t));
    assert_null(cti_mesh_over(cx, NULL, &t));
    expect_error(CT_ERROR_MEMORY, "");
    assert_null(cti_mesh_over(NULL, NULL, &t));
    t.finish = NULL;
    assert_null(cti_mesh_over(cx, NULL, &t));
    expect_error(CT_ERROR_ARGUMENT, "needs start, finish and end_job");
    assert_true(!c.opened && c.closed == 5);
}

TEST(a_mesh_needs_no_transport_for_one_rank_or_for_questions) {
    assert_true(cti_mesh_agree(ct_mesh_new(cx, NULL), "this"));
    ct_mesh *large = ct_mesh_new(cx, "data=128 model=8");
    assert_int_equal(ct_mesh_size(large, NULL), 1024);
    assert_false(cti_mesh_agree(large, "this"));
    expect_error(CT_ERROR_ARGUMENT, "can only be planned for");
    assert_int_equal(ct_mesh_size(large, "stage"), 1);
    expect_error(CT_ERROR_ARGUMENT, "mesh_size: the mesh has no axis \"stage\"");
    assert_int_equal(ct_share(large, NULL, -1).stop, 0);
    expect_error(CT_ERROR_ARGUMENT, "cannot share out -1 rows");
    assert_true(!ct_mesh_context(NULL) && ct_mesh_size(NULL, NULL) == 1 &&
                !cti_mesh_agree(NULL, ""));
}

/* ---- Agreeing ---- */

enum { RANKS = 5 };

typedef struct meeting {
    accord accords[RANKS];
    bool fails[RANKS];
    bool agreed[RANKS], has_error[RANKS];
    int64_t transfers[RANKS], allocations[RANKS];
} meeting;

static void meet(ct_mesh *mesh, void *user) {
    meeting *m = user;
    ct_context *ct = ct_mesh_context(mesh);
    int64_t rank = ct_mesh_rank(mesh, NULL), before = memory_of(mesh)->calls;
    if (m->fails[rank]) ct_fail(ct, CT_ERROR_FILE, "no file %d", (int)rank);
    m->agreed[rank] = mesh_agree(mesh, m->accords[rank]);
    m->has_error[rank] = ct_failed(ct);
    m->transfers[rank] = traffic_of(mesh)->started[CTI_ALL_REDUCE];
    m->allocations[rank] = memory_of(mesh)->calls - before;
}

static meeting harmony(void) {
    meeting m = {0};
    for (int i = 0; i < RANKS; i++) m.accords[i] = (accord){"the step", UINT64_MAX - 1, 77};
    return m;
}

static void expect_quarrel(meeting m, bool ended, const char *part) {
    expect_job_end(run_ranks(RANKS, NULL, meet, &m), ended, part);
    for (int i = 0; i < RANKS; i++)
        assert_true(!m.agreed[i] && m.has_error[i] && !m.allocations[i]);
}

TEST(agreeing_takes_one_sum_and_no_memory) {
    meeting m = harmony();
    m.accords[0].contents = m.accords[3].contents = 0;
    expect_job_ok(run_ranks(RANKS, NULL, meet, &m));
    for (int i = 0; i < RANKS; i++)
        assert_true(m.agreed[i] && m.transfers[i] == 1 && !m.allocations[i]);
}

TEST(any_bit_of_a_hash_may_differ) {
    for (int bit = 0; bit < 64; bit += 7) {
        meeting m = harmony();
        m.accords[3].program ^= UINT64_C(1) << bit;
        expect_quarrel(m, true, "the step: ranks 0 and 3 traced different programs");
    }
}

TEST(differences_that_cancel_are_found_too) {
    meeting m = harmony();
    m.accords[0].contents = 0;
    m.accords[2].contents++;
    m.accords[4].contents--;
    expect_quarrel(m, true, "ranks 1 and 2 start from different variables");
}

TEST(both_calls_are_named) {
    meeting m = harmony();
    m.accords[4] = (accord){.what = "save_shards"};
    expect_quarrel(m, true, "different calls: rank 0 is in the step, and rank 4 in save_shards");
}

TEST(the_first_rank_that_failed_ends_the_job_unless_all_did) {
    meeting m = harmony();
    for (int i = RANKS - 1; i >= 0; i--) {
        char message[64];
        snprintf(message, sizeof message, "rank %d%s: no file %d", i, i ? " failed" : "", i);
        m.fails[i] = true;
        expect_quarrel(m, i > 0, message);
    }
}

/* ---- Measuring ---- */

static void measure(ct_mesh *mesh, void *user) {
    ct_cluster *own = (ct_cluster *)user + ct_mesh_rank(mesh, NULL);
    *own = (ct_cluster){sizeof *own, .latency = {-1, -1, -1, -1}};
    RANK_CHECK(ct_mesh_context(mesh), ct_measure_cluster(mesh, own));
}

TEST(all_ranks_measure_the_same_figures) {
    ct_cluster figures[3];
    expect_job_ok(run_ranks(3, "model=1 data=3", measure, figures));
    const ct_cluster *c = figures;
    double measured[] = {c->flops, c->memory_bandwidth, c->latency[1], c->bandwidth[1]};
    for (size_t i = 0; i < COUNT_OF(measured); i++)
        assert_true(measured[i] > 0 && isfinite(measured[i]));
    assert_true(c->latency[0] == -1 && c->latency[2] == -1);
    for (int i = 1; i < 3; i++) assert_memory_equal(&figures[i], c, sizeof *c);

    ct_mesh *planned = ct_mesh_new(cx, "data=2");
    assert_false(ct_measure_cluster(planned, figures));
    expect_error(CT_ERROR_ARGUMENT, "can only be planned for");
    assert_false(ct_measure_cluster(planned, NULL));
    expect_error(CT_ERROR_ARGUMENT, "no place for the figures");
}

static void measure_with_little_memory(ct_mesh *mesh, void *user) {
    if (ct_mesh_rank(mesh, NULL)) memory_of(mesh)->fail_at = memory_of(mesh)->calls + 2;
    measure(mesh, user);
}

TEST(a_rank_that_fails_while_measuring_ends_the_job) {
    ct_cluster figures[2];
    expect_job_end(run_ranks(2, NULL, measure_with_little_memory, figures), true,
                   "rank 1 failed: ");
}

/* ---- The transport of the tests ---- */

typedef struct script {
    cti_transfer transfers[2]; /* For each rank. A rank with no type of element leaves at once. */
    bool scribbles, finishes;
} script;

static void follow(ct_mesh *mesh, void *user) {
    const script *s = user;
    float data[4] = {0};
    cti_transfer t = s->transfers[ct_mesh_rank(mesh, NULL)];
    if (!t.dtype) {
        ct_fail(ct_mesh_context(mesh), CT_ERROR_STOPPED, "it gave up");
        return;
    }
    t.data = data;
    mesh_start(mesh, &t);
    if (s->scribbles) data[0] = 1;
    if (s->finishes) mesh_finish(mesh, 0, t.tag);
}

TEST(the_transport_of_the_tests_catches_misuse) {
    const cti_transfer sum = {CTI_ALL_REDUCE, CT_F32, .count = 2};
    const cti_transfer longer = {CTI_ALL_REDUCE, CT_F32, .count = 3};
    const cti_transfer tagged = {CTI_ALL_REDUCE, CT_F32, .count = 2, .tag = 5};
    const cti_transfer sent = {CTI_SEND, CT_F32, .count = 1},
                       got = {CTI_RECEIVE, CT_F32, .peer = 1};
    const struct {
        script script;
        bool ended;
        const char *message;
    } misuses[] = {
        {{.transfers = {sum, longer}}, true, "the ranks disagree"},
        {{.transfers = {sum, tagged}}, true, "the ranks disagree"},
        {{.transfers = {sum}},
         true,
         "rank 1 left while rank 0 waited for it in an all-reduce: it gave up"},
        {{.transfers = {got, sum}}, true, "deadlock"},
        {{{tagged, tagged}, true, true}, true, "wrote to the buffer of an all-reduce in flight"},
        {{.transfers = {tagged, tagged}}, false, "rank 0 never finished the tag 5"},
        {{.transfers = {sent, sent}}, false, "rank 0 never received"},
    };
    for (size_t i = 0; i < COUNT_OF(misuses); i++)
        expect_job_end(run_ranks(2, NULL, follow, (void *)&misuses[i].script), misuses[i].ended,
                       misuses[i].message);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(the_last_axis_varies_fastest_and_one_size_may_be_left_out),
        CASE(bad_axes_are_named_and_the_transport_is_closed),
        CASE(so_it_is_after_any_other_failure),
        CASE(a_mesh_needs_no_transport_for_one_rank_or_for_questions),
        CASE(agreeing_takes_one_sum_and_no_memory),
        CASE(any_bit_of_a_hash_may_differ),
        CASE(differences_that_cancel_are_found_too),
        CASE(both_calls_are_named),
        CASE(the_first_rank_that_failed_ends_the_job_unless_all_did),
        CASE(all_ranks_measure_the_same_figures),
        CASE(a_rank_that_fails_while_measuring_ends_the_job),
        CASE(the_transport_of_the_tests_catches_misuse),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
