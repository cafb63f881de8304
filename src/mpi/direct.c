/* Large collectives in small groups, as messages from every member to every other.
 *
 * MPI's nonblocking sums allocate and copy whole buffers. Here each member sums only its own run,
 * in place, and hands it round. So each byte travels once each way, and all get the same bits. */
#include "collective.h"

#include <cotan/value.h>
#include <string.h>

enum { LARGEST_GROUP = 8, FEWEST_BYTES = 128 << 10 };
enum { ADDENDS, RESULTS };

static size_t bytes_of(const collective *k, int count) {
    return (size_t)count * ct_dtype_size((ct_dtype)k->transfer.dtype);
}

static char *run_of(const collective *k, int member) {
    return (char *)k->transfer.data + bytes_of(k, k->runs.starts[member]);
}

bool goes_direct(const collective *k) {
    if (k->transfer.kind == CTI_ALL_TO_ALL) return false;
    /* Open MPI's vector sums of 8 and 16 bits saturate, where ours wrap round. */
    if (k->transfer.kind != CTI_ALL_GATHER && bytes_of(k, 1) < 4) return true;
    return k->group->size <= LARGEST_GROUP && bytes_of(k, k->runs.total) >= FEWEST_BYTES;
}

/* Sends `given` elements to a member, and receives `taken`. Collectives may overtake one another,
 * so each has its own tags, below the 32,768 that every MPI allows. */
static void trade(const channel *c, collective *k, int member, int round, const void *from,
                  int given, void *into, int taken) {
    int tag = (int)(k->number % 16384) * 2 + round;
    MPI_Request *requests = &k->requests[k->request_count];
    k->request_count += 2;
    must(c, MPI_Irecv(into, taken, k->datatype, member, tag, k->group->comm, &requests[0]));
    must(c, MPI_Isend(from, given, k->datatype, member, tag, k->group->comm, &requests[1]));
}

/* Each member starts with the next, so that they do not all turn to the same one. */
static int neighbour(const group *g, int distance) { return (g->place + distance) % g->size; }

static void trade_addends(channel *c, collective *k) {
    const group *g = k->group;
    int own = k->runs.counts[g->place];
    k->addends = take_buffer(c, bytes_of(k, own) * (size_t)(g->size - 1));
    for (int i = 1; i < g->size; i++) {
        int member = neighbour(g, i);
        trade(c, k, member, ADDENDS, run_of(k, member), k->runs.counts[member],
              k->addends + bytes_of(k, own) * (size_t)(i - 1), own);
    }
}

static void trade_results(const channel *c, collective *k) {
    const group *g = k->group;
    for (int i = 1; i < g->size; i++) {
        int member = neighbour(g, i);
        trade(c, k, member, RESULTS, run_of(k, g->place), k->runs.counts[g->place],
              run_of(k, member), k->runs.counts[member]);
    }
}

void start_direct(channel *c, collective *k) {
    if (k->transfer.kind == CTI_ALL_GATHER)
        trade_results(c, k);
    else
        trade_addends(c, k);
}

static void add(ct_dtype dtype, void *restrict sums, const void *restrict addends, int count) {
#define ADD(type)                                                                                  \
    for (int i = 0; i < count; i++) ((type *)sums)[i] += ((const type *)addends)[i];               \
    return
    switch (dtype) {
    case CT_F32: ADD(float);
    case CT_F64: ADD(double);
    case CT_U8:
    case CT_I8: ADD(uint8_t);
    case CT_U16:
    case CT_I16: ADD(uint16_t);
    case CT_U32:
    case CT_I32: ADD(uint32_t);
    default: ADD(uint64_t);
    }
#undef ADD
}

void finish_direct_sum(channel *c, collective *k) {
    const group *g = k->group;
    int own = k->runs.counts[g->place];
    char *sums = run_of(k, g->place);
    for (int i = 1; i < g->size; i++)
        add((ct_dtype)k->transfer.dtype, sums, k->addends + bytes_of(k, own) * (size_t)(i - 1),
            own);
    give_buffer_back(c, k->addends);
    k->addends = NULL;
    if (k->transfer.kind == CTI_ALL_REDUCE)
        trade_results(c, k);
    else if (g->place > 0)
        memmove(k->transfer.data, sums, bytes_of(k, own));
}
