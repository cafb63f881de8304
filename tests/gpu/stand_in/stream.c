/* The driver's memory, streams and graphs. All streams share one queue, which runs when the host
 * waits. Only then is device memory accessible. */
#define _DEFAULT_SOURCE /* NOLINT(cert-dcl37-c): for MAP_ANONYMOUS. */
#include "inside.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef struct work {
    struct work *next;
    void (*run)(const void *);
    size_t bytes;
    max_align_t arg[];
} work;

struct CUgraph_st {
    work *first, *last;
};
struct CUgraphExec_st {
    struct CUgraph_st graph;
};
struct CUstream_st {
    CUgraph capture;
    bool is_spoilt;
};

typedef struct allocation {
    struct allocation *next;
    char *start;
    size_t bytes;
    bool is_pinned;
} allocation;

enum { GUARD_BYTES = 1 << 16 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct CUgraph_st queue;
static allocation *allocations;
static _Thread_local CUstream captured;

bool may_block(void) { return has_context() && !captured; }

/* The header may have added a version to the function's name. */
int asked_failure(const char *function) {
    size_t length = strcspn(function, "_");
    const char *asked = stand_in.failing;
    if (!asked || strlen(asked) != length || strncmp(asked, function, length) != 0) return 0;
    if (captured) captured->is_spoilt = true;
    return captured || !stand_in.fails_only_in_capture ? stand_in.status : 0;
}

/* ---- The queue ---- */

static void append(CUgraph to, void (*run)(const void *), const void *arg, size_t bytes) {
    work *w = malloc(sizeof *w + bytes);
    REQUIRE(w);
    *w = (work){.run = run, .bytes = bytes};
    memcpy(w->arg, arg, bytes);
    *(to->first ? &to->last->next : &to->first) = w;
    to->last = w;
}

static void append_all(CUgraph to, CUgraph from) {
    for (const work *w = from->first; w; w = w->next) append(to, w->run, w->arg, w->bytes);
}

static void empty(CUgraph graph) {
    for (work *w; (w = graph->first); free(w)) graph->first = w->next;
}

void put_on_stream(CUstream stream, void (*run)(const void *), const void *arg, size_t bytes) {
    REQUIRE(has_context() && stream && stream->capture == (captured ? captured->capture : NULL));
    pthread_mutex_lock(&lock);
    append(stream->capture ? stream->capture : &queue, run, arg, bytes);
    pthread_mutex_unlock(&lock);
}

static void protect_device(int access) {
    for (const allocation *a = allocations; a; a = a->next)
        if (!a->is_pinned) mprotect(a->start, a->bytes, access);
}

static void finish_queue(void) {
    REQUIRE(may_block());
    pthread_mutex_lock(&lock);
    protect_device(PROT_READ | PROT_WRITE);
    for (const work *w = queue.first; w; w = w->next) w->run(w->arg);
    empty(&queue);
    protect_device(PROT_NONE);
    pthread_mutex_unlock(&lock);
}

/* ---- Memory ---- */

static char *pointer_of(CUdeviceptr address) {
    return (char *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

static bool is_within(const void *address, size_t bytes, bool pinned) {
    bool found = false;
    pthread_mutex_lock(&lock);
    for (const allocation *a = allocations; a; a = a->next) {
        size_t offset = (uintptr_t)address - (uintptr_t)a->start;
        found |= a->is_pinned == pinned && offset < a->bytes && bytes <= a->bytes - offset;
    }
    pthread_mutex_unlock(&lock);
    return found;
}

bool is_on_device(const void *address, size_t bytes, size_t alignment) {
    return (uintptr_t)address % alignment == 0 && is_within(address, bytes, false);
}

/* NULL if the device is full. Its memory starts out as NaNs. */
static char *allocate(size_t bytes, bool pinned) {
    REQUIRE(may_block() && bytes);
    pthread_mutex_lock(&lock);
    size_t used = stand_in.taken_bytes;
    for (const allocation *a = allocations; a; a = a->next) used += a->is_pinned ? 0 : a->bytes;
    char *start = NULL;
    if (pinned || used + bytes <= stand_in.memory_bytes) {
        start = mmap(NULL, bytes + GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        REQUIRE(start != MAP_FAILED && !mprotect(start, bytes, PROT_READ | PROT_WRITE));
        if (!pinned) mprotect(memset(start, 0xff, bytes), bytes, PROT_NONE);
        allocation *a = new_handle(sizeof *a);
        *a = (allocation){allocations, start, bytes, pinned};
        allocations = a;
    }
    pthread_mutex_unlock(&lock);
    return start;
}

/* What is still queued for it will crash. */
static CUresult deallocate(const char *start, bool pinned) {
    REQUIRE(may_block());
    pthread_mutex_lock(&lock);
    allocation **link = &allocations;
    while (*link && (*link)->start != start) link = &(*link)->next;
    allocation *a = *link;
    REQUIRE(a && a->is_pinned == pinned);
    *link = a->next;
    munmap(a->start, a->bytes + GUARD_BYTES);
    pthread_mutex_unlock(&lock);
    return drop_handle(a);
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize) {
    MAY_FAIL();
    *dptr = (uintptr_t)allocate(bytesize, false);
    return *dptr ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemAllocHost(void **pp, size_t bytesize) {
    MAY_FAIL();
    *pp = allocate(bytesize, true);
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr dptr) { return deallocate(pointer_of(dptr), false); }
CUresult cuMemFreeHost(void *p) { return deallocate(p, true); }

typedef struct copy {
    void *to;
    const void *from;
    size_t bytes;
} copy;

static void run_copy(const void *arg) {
    const copy *c = arg;
    memcpy(c->to, c->from, c->bytes);
}

static CUresult queue_copy(CUstream stream, void *to, const void *from, size_t bytes) {
    put_on_stream(stream, run_copy, &(copy){to, from, bytes}, sizeof(copy));
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
                           CUstream hStream) {
    REQUIRE(is_on_device(pointer_of(dstDevice), ByteCount, 1));
    REQUIRE(is_within(srcHost, ByteCount, true));
    MAY_FAIL();
    return queue_copy(hStream, pointer_of(dstDevice), srcHost, ByteCount);
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream) {
    REQUIRE(may_block() && is_on_device(pointer_of(srcDevice), ByteCount, 1));
    MAY_FAIL();
    return queue_copy(hStream, dstHost, pointer_of(srcDevice), ByteCount);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream) {
    REQUIRE(is_on_device(pointer_of(dstDevice), ByteCount, 1));
    REQUIRE(is_on_device(pointer_of(srcDevice), ByteCount, 1));
    MAY_FAIL();
    return queue_copy(hStream, pointer_of(dstDevice), pointer_of(srcDevice), ByteCount);
}

/* ---- Streams ---- */

CUresult cuStreamCreate(CUstream *phStream, unsigned int Flags) {
    REQUIRE(has_context() && Flags == CU_STREAM_NON_BLOCKING);
    MAY_FAIL();
    *phStream = new_handle(sizeof **phStream);
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream hStream) {
    REQUIRE(has_context() && !hStream->capture);
    return drop_handle(hStream);
}

CUresult cuStreamSynchronize(CUstream hStream) {
    REQUIRE(hStream && !hStream->capture);
    finish_queue();
    MAY_FAIL();
    return CUDA_SUCCESS;
}

/* ---- Graphs ---- */

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode) {
    REQUIRE(may_block() && !hStream->capture && mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    MAY_FAIL();
    *hStream = (struct CUstream_st){.capture = new_handle(sizeof *hStream->capture)};
    captured = hStream;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph) {
    REQUIRE(has_context() && hStream && hStream == captured);
    asked_failure(__func__);
    if (hStream->is_spoilt) cuGraphDestroy(hStream->capture);
    *phGraph = hStream->is_spoilt ? NULL : hStream->capture;
    hStream->capture = NULL;
    captured = NULL;
    return *phGraph ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuGraphDestroy(CUgraph hGraph) {
    empty(hGraph);
    return drop_handle(hGraph);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *phGraphExec, CUgraph hGraph,
                                     unsigned long long flags) {
    REQUIRE(may_block() && hGraph && !flags);
    MAY_FAIL();
    *phGraphExec = new_handle(sizeof **phGraphExec);
    append_all(&(*phGraphExec)->graph, hGraph);
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec) {
    REQUIRE(may_block());
    return cuGraphDestroy(&hGraphExec->graph);
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
    REQUIRE(may_block() && hStream);
    MAY_FAIL();
    stand_in_count.graph_launches++;
    pthread_mutex_lock(&lock);
    append_all(&queue, &hGraphExec->graph);
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}
