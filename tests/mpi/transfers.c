/* transfers AXES: checks every kind of transfer along every axis of such a mesh. Each rank works
 * out by itself what it must get, from a formula for what the others give. */
#include "core/mesh.h"
#include "job.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_RANKS = 16 };

/* This rank's group along one axis. */
typedef struct circle {
    const ct_mesh *mesh;
    int axis, size, place;
    int64_t members[MOST_RANKS];
} circle;

static circle circle_of(const ct_mesh *m, int axis) {
    circle g = {.mesh = m, .axis = axis};
    for (int64_t rank = 0; rank < m->transport.ranks; rank++) {
        bool member = true;
        int64_t rest = rank;
        for (int i = m->axes - 1; i >= 0; rest /= m->sizes[i--])
            if (axis != WHOLE_MESH && i != axis && rest % m->sizes[i] != m->place[i])
                member = false;
        if (rank == m->transport.rank) g.place = g.size;
        if (member) g.members[g.size++] = rank;
    }
    REQUIRE(g.size > 0 && g.size == group_size(m, axis));
    return g;
}

/* Floats get few enough bits to add exactly, and integers so many that their sums wrap round. */
static uint64_t given(ct_dtype dtype, int64_t rank, int64_t i) {
    uint64_t bits = (uint64_t)(i * MOST_RANKS + rank + 1) * 0x9e3779b97f4a7c15;
    return ct_dtype_is_float(dtype) ? bits >> 48 : bits ^ bits >> 32;
}

static uint64_t sum_given(const circle *g, ct_dtype dtype, int64_t i) {
    uint64_t sum = 0;
    for (int j = 0; j < g->size; j++) sum += given(dtype, g->members[j], i);
    return sum;
}

static void put(void *data, ct_dtype dtype, int64_t i, uint64_t value) {
    size_t size = ct_dtype_size(dtype);
    if (dtype == CT_F32)
        ((float *)data)[i] = (float)value;
    else if (dtype == CT_F64)
        ((double *)data)[i] = (double)value;
    else
        memcpy((char *)data + (size_t)i * size, &value, size);
}

/* A transfer with its memory, and the first `expected_count` elements of its result. */
typedef struct trial {
    cti_transfer transfer;
    int64_t counts[MOST_RANKS], received_counts[MOST_RANKS], expected_count;
    void *expected;
} trial;

/* Uneven, and for every third member empty. */
static int64_t run_length(int64_t scale, int member) {
    return member % 3 == 2 ? 0 : scale + member;
}

static void expect(trial *t, uint64_t value) {
    put(t->expected, (ct_dtype)t->transfer.dtype, t->expected_count++, value);
}

static void expect_from_each(trial *t, const circle *g, int64_t scale) {
    ct_dtype dtype = (ct_dtype)t->transfer.dtype;
    for (int from = 0; from < g->size; from++) {
        int64_t start = 0;
        for (int j = 0; j < g->place; j++) start += run_length(scale, from + j);
        t->received_counts[from] = run_length(scale, from + g->place);
        for (int64_t i = 0; i < t->received_counts[from]; i++)
            expect(t, given(dtype, g->members[from], start + i));
    }
}

static void begin_trial(trial *t, const circle *g, cti_transfer how, int64_t scale) {
    ct_dtype dtype = (ct_dtype)how.dtype;
    size_t room = (size_t)(g->size * (scale + 2L * MOST_RANKS));
    *t = (trial){.transfer = how, .expected = calloc(room, 8)};
    cti_transfer *x = &t->transfer;
    x->axis = g->axis;
    x->data = calloc(room, 8);
    x->received = calloc(room, 8);
    x->counts = t->counts;
    x->received_counts = t->received_counts;
    for (int j = 0; j < g->size; j++) {
        t->counts[j] = run_length(scale, x->kind == CTI_ALL_TO_ALL ? g->place + j : j);
        for (int64_t left = t->counts[j]; left; left--) {
            int64_t i = x->count++;
            if (x->kind != CTI_ALL_GATHER || j == g->place)
                put(x->data, dtype, i, given(dtype, g->members[g->place], i));
            if (x->kind == CTI_ALL_GATHER) expect(t, given(dtype, g->members[j], i));
            if (x->kind == CTI_ALL_REDUCE || (x->kind == CTI_REDUCE_SCATTER && j == g->place))
                expect(t, sum_given(g, dtype, i));
        }
    }
    if (x->kind == CTI_ALL_TO_ALL) expect_from_each(t, g, scale);
    g->mesh->transport.start(g->mesh->transport.user, x);
}

static void end_trial(trial *t, const circle *g) {
    const cti_transfer *x = &t->transfer;
    if (x->tag) g->mesh->transport.finish(g->mesh->transport.user, x->tag);
    size_t bytes = (size_t)t->expected_count * ct_dtype_size((ct_dtype)x->dtype);
    if (memcmp(x->kind == CTI_ALL_TO_ALL ? x->received : x->data, t->expected, bytes) != 0)
        fail_job("transfer %d of %d %s along axis %d is wrong", (int)x->kind, (int)x->count,
                 ct_dtype_name((ct_dtype)x->dtype), g->axis);
    free(x->data);
    free(x->received);
    free(t->expected);
}

/* The largest is past where messages take over from MPI's collectives. */
static const int64_t scales[] = {0, 100, 20000};

static void check_collectives(const circle *g) {
    static const ct_dtype dtypes[] = {CT_F32, CT_F64, CT_U8, CT_I16, CT_I32, CT_I64};
    for (size_t d = 0; d < COUNT_OF(dtypes); d++) {
        for (size_t s = 0; s < COUNT_OF(scales); s++) {
            for (int kind = CTI_ALL_REDUCE; kind <= CTI_ALL_TO_ALL; kind++) {
                trial t;
                begin_trial(&t, g, (cti_transfer){.kind = kind, .dtype = dtypes[d]}, scales[s]);
                end_trial(&t, g);
            }
        }
    }
}

/* Neighbours finish them in opposite orders. */
static void check_many_in_flight(const circle *g) {
    enum { MANY = 12 };
    trial trials[MANY];
    for (int i = 0; i < MANY; i++) {
        cti_transfer how = {.kind = i % 4, .dtype = CT_F32, .tag = (int64_t)(i + 1) << 40};
        begin_trial(&trials[i], g, how, scales[2 - i % 3] + i);
        g->mesh->transport.poll(g->mesh->transport.user);
    }
    for (int i = 0; i < MANY; i++) end_trial(&trials[g->place % 2 ? i : MANY - 1 - i], g);
}

/* Sums that depend on their order. */
static void check_identical_bits(const circle *g, int64_t count) {
    const cti_transport *t = &g->mesh->transport;
    float *all = calloc((size_t)(count * g->size), sizeof *all), *own = all + count * g->place;
    int64_t counts[MOST_RANKS];
    for (int j = 0; j < g->size; j++) counts[j] = count;
    for (int64_t i = 0; i < count; i++) own[i] = 1 / (float)(1 + given(CT_F32, t->rank, i));
    cti_transfer x = {CTI_ALL_REDUCE, CT_F32, g->axis, .data = own, .count = count};
    t->start(t->user, &x);
    x = (cti_transfer){CTI_ALL_GATHER, CT_F32, g->axis, .data = all, .counts = counts};
    t->start(t->user, &x);
    for (int64_t i = 0; i < count * g->size; i++) REQUIRE(all[i] == own[i % count]);
    free(all);
}

/* All send before any receives, from one buffer. The tags differ only in their upper half, and the
 * first and last letters have the same one. */
static void check_letters(const circle *g) {
    enum { LONGEST = 1000003 };
    static const int64_t lengths[] = {LONGEST, 0, 5, 77}, order[] = {2, 0, 1, 3};
    const cti_transport *t = &g->mesh->transport;
    uint8_t *data = malloc(LONGEST);
    int next = (g->place + 1) % g->size, previous = (g->place + g->size - 1) % g->size;
    for (int64_t n = 0; n < 4; n++) {
        for (int64_t i = 0; i < lengths[n]; i++) data[i] = (uint8_t)given(CT_U8, t->rank, i + n);
        t->start(t->user, &(cti_transfer){CTI_SEND, CT_U8, g->axis, data, .count = lengths[n],
                                          .peer = next, .tag = n % 3 << 40});
    }
    for (int j = 0; j < 4; j++) {
        int64_t n = order[j];
        t->start(t->user, &(cti_transfer){CTI_RECEIVE, CT_U8, g->axis, data, .count = lengths[n],
                                          .peer = previous, .tag = n % 3 << 40});
        for (int64_t i = 0; i < lengths[n]; i++)
            REQUIRE(data[i] == (uint8_t)given(CT_U8, g->members[previous], i + n));
    }
    free(data);
}

static void check_mesh(const ct_mesh *m) {
    for (int axis = WHOLE_MESH; axis < m->axes; axis++) {
        circle g = circle_of(m, axis);
        check_collectives(&g);
        check_many_in_flight(&g);
        check_identical_bits(&g, 100);
        check_identical_bits(&g, 40000);
        check_letters(&g);
    }
}

static ct_value cube_sum(const ct_value *x, void *mesh) {
    ct_tensor sum = ct_all_reduce(x[0], mesh, NULL);
    return ct_mul(sum, ct_square(sum));
}

/* With n ranks that give 1 to n, whose sum is s, the objectives add up to n s^3. */
static void check_operators(ct_context *ct, ct_mesh *m) {
    double n = (double)ct_mesh_size(m, NULL), s = n * (n + 1) / 2;
    ct_tensor x = ct_scalar(ct, CT_F64, (double)ct_mesh_rank(m, NULL) + 1);
    ct_function slope = ct_grad(ct_function_new(ct, 1, cube_sum, m, NULL), NULL);
    REQUIRE(ct_item(ct_all_reduce(x, m, NULL)) == s);
    REQUIRE(ct_item(ct_call(ct_jit(slope), &x, 1)) == 3 * n * s * s);
    REQUIRE(cti_mesh_agree(m, "the end"));
}

/* The odd and the even ranks each have a mesh, in reverse order. Meanwhile the caller has a receive
 * open on the same communicator that any message would match. */
static void check_beside_the_caller(void) {
    MPI_Comm half;
    MPI_Request request;
    int rank = 0, size = 0, heard = -1;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank() % 2, -world_rank(), &half);
    MPI_Comm_rank(half, &rank);
    MPI_Comm_size(half, &size);

    ct_context *ct = new_context();
    ct_mesh *m = ct_mpi_mesh(ct, half, NULL, NULL);
    require_ok(ct);
    REQUIRE(ct_mesh_rank(m, "data") == rank && ct_mesh_size(m, "data") == size);
    MPI_Irecv(&heard, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, half, &request);
    circle g = circle_of(m, 0);
    check_many_in_flight(&g);
    check_letters(&g);
    check_operators(ct, m);

    /* Closing must not wait for the ranks that close after the barrier. */
    if (rank == 0) ct_context_free(ct);
    MPI_Barrier(half);
    if (rank != 0) ct_context_free(ct);

    MPI_Send(&rank, 1, MPI_INT, (rank + 1) % size, 0, half);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    REQUIRE(heard == (rank + size - 1) % size);
    MPI_Comm_free(&half);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    REQUIRE(argc == 2);
    ct_context *ct = new_context();
    ct_mesh *m = ct_mpi_mesh(ct, MPI_COMM_WORLD, argv[1], NULL);
    require_ok(ct);
    check_mesh(m);
    check_beside_the_caller();
    check_operators(ct, m);
    ct_context_free(ct);
    return MPI_Finalize();
}
