/* Large products by CLBlast, which is loaded when the first one is met. */
#include "backends/gpu/kernels/product.h"
#include "backends/gpu/opencl/opencl.h"

#include <clblast_c.h>
#include <limits.h>

typedef struct clblast {
    POINTER_TO(CLBlastSgemmWithTempBuffer);
    POINTER_TO(CLBlastDgemmWithTempBuffer);
    POINTER_TO(CLBlastSGemmTempBufferSize);
    POINTER_TO(CLBlastDGemmTempBufferSize);
    POINTER_TO(CLBlastClearCache);
    bool is_loaded;
    /* For its padded copies. It would otherwise allocate them at every call. */
    cl_mem room;
    size_t room_bytes;
} clblast;

enum { A, B, C, MATRICES };

/* CLBlast's offsets are ints. A matrix and its offset each get a share of that range. */
enum { MOST_ELEMENTS = INT_MAX / 4 };

static bool load(opencl *cl) {
    static const symbol symbols[] = {
        SYMBOL(clblast, CLBlastSgemmWithTempBuffer), SYMBOL(clblast, CLBlastDgemmWithTempBuffer),
        SYMBOL(clblast, CLBlastSGemmTempBufferSize), SYMBOL(clblast, CLBlastDGemmTempBufferSize),
        SYMBOL(clblast, CLBlastClearCache),          {0}};
    if (!cl->blast && (cl->blast = mem_zalloc(cl->env, 1, sizeof *cl->blast)))
        cl->blast->is_loaded = load_symbols((const char *[]){"libclblast.so.1", NULL}, symbols,
                                            cl->blast, &(error){0});
    return cl->blast && cl->blast->is_loaded;
}

/* Its cache of programs would keep the context alive. Other contexts must then compile again. */
void clblast_close(opencl *cl) {
    clblast *blast = cl->blast;
    if (blast && blast->room) cl->api.clReleaseMemObject(blast->room);
    if (blast && blast->is_loaded) blast->CLBlastClearCache();
    mem_free(cl->env, blast);
}

/* ---- A call ---- */

typedef struct gemm {
    size_t m, n, k, item;
    CLBlastTranspose transposes[2];
    size_t pitches[MATRICES], bytes[MATRICES];
} gemm;

typedef struct matrix {
    cl_mem memory;
    size_t offset; /* In elements. */
} matrix;

/* One that lies too far into its memory gets an object of its own, which the caller releases. */
static matrix matrix_at(opencl *cl, gpu_address at, size_t bytes, size_t item) {
    enum { ANY_ALIGNMENT = 1 << 16 };
    if (at.offset / item <= MOST_ELEMENTS) return (matrix){at.memory, at.offset / item};
    size_t slack = at.offset % ANY_ALIGNMENT;
    cl_int status;
    cl_mem part =
        cl->api.clCreateSubBuffer(at.memory, 0, CL_BUFFER_CREATE_TYPE_REGION,
                                  &(cl_buffer_region){at.offset - slack, slack + bytes}, &status);
    return (matrix){opencl_check(cl, "clCreateSubBuffer", status) ? part : NULL, slack / item};
}

/* OpenCL keeps the old room until the work that uses it is done. */
static bool make_room(opencl *cl, const gemm *g, const matrix *x) {
    clblast *blast = cl->blast;
    size_t bytes = 0;
    cl_int status = (g->item == sizeof(float) ? blast->CLBlastSGemmTempBufferSize
                                              : blast->CLBlastDGemmTempBufferSize)(
        CLBlastLayoutRowMajor, g->transposes[A], g->transposes[B], g->m, g->n, g->k, x[A].offset,
        g->pitches[A], x[B].offset, g->pitches[B], x[C].offset, g->pitches[C], &cl->queue, &bytes);
    if (!opencl_check(cl, "CLBlast's GemmTempBufferSize", status)) return false;
    if (bytes <= blast->room_bytes) return true;
    if (blast->room) cl->api.clReleaseMemObject(blast->room);
    blast->room = cl->api.clCreateBuffer(cl->context, CL_MEM_READ_WRITE, bytes, NULL, &status);
    blast->room_bytes = blast->room ? bytes : 0;
    return opencl_check(cl, "clCreateBuffer", status);
}

/* With a beta of 0 it does not read c, so what is there cannot spoil the result. */
static void queue_gemm(opencl *cl, const gemm *g, const matrix *x) {
    const clblast *blast = cl->blast;
#define GEMM(name)                                                                                 \
    blast->name(CLBlastLayoutRowMajor, g->transposes[A], g->transposes[B], g->m, g->n, g->k, 1,    \
                x[A].memory, x[A].offset, g->pitches[A], x[B].memory, x[B].offset, g->pitches[B],  \
                0, x[C].memory, x[C].offset, g->pitches[C], &cl->queue, NULL, blast->room)
    opencl_check(cl, "CLBlast's Gemm",
                 g->item == sizeof(float) ? GEMM(CLBlastSgemmWithTempBuffer)
                                          : GEMM(CLBlastDgemmWithTempBuffer));
}

static void run_gemm(runtime *r, void *params, const gpu_address *addresses) {
    opencl *cl = (opencl *)r;
    const gemm *g = params;
    matrix x[MATRICES];
    for (int i = 0; i < MATRICES; i++) x[i] = matrix_at(cl, addresses[i], g->bytes[i], g->item);
    if (!failed(r->fault) && make_room(cl, g, x)) queue_gemm(cl, g, x);
    for (int i = 0; i < MATRICES; i++)
        if (x[i].memory && x[i].memory != addresses[i].memory)
            cl->api.clReleaseMemObject(x[i].memory);
}

/* ---- The offer ---- */

/* CLBlast's fast kernel works on padded copies, which only a large product repays, and the other is
 * much like our own. Neither cuts a sum into blocks, which long ones need to be accurate, and
 * narrow products to fill the device. */
static bool suits(const product *offer) {
    enum { SHORTEST_SIDE = 128, LONGEST_SUM = 4096, LEAST_WORK = 1 << 27 };
    const matmul_problem *p = &offer->problem;
    return offer->precision != CT_PRECISION_BF16 && min_i64(p->m, p->n) >= SHORTEST_SIDE &&
           p->k <= LONGEST_SUM && p->m * p->n + (p->m + p->n) * p->k <= MOST_ELEMENTS &&
           p->m * p->n * p->k >= LEAST_WORK;
}

/* A batch is a call for each matrix. The strided routine loses the offset of an operand that it
 * need not copy, and would be a second long compilation. */
bool clblast_product(runtime *r, lowering *l, product *offer) {
    if (!suits(offer) || (offer->dtype == CT_F64 && !r->has_doubles) || !load((opencl *)r))
        return false;
    const matmul_problem *p = &offer->problem;
    size_t m = (size_t)p->m, n = (size_t)p->n, k = (size_t)p->k, item = ct_dtype_size(offer->dtype);
    gemm *g = ARENA_NEW(l->kept, gemm, 1);
    if (!g) return false;
    *g = (gemm){m,
                n,
                k,
                item,
                .transposes = {p->transpose_a ? CLBlastTransposeYes : CLBlastTransposeNo,
                               p->transpose_b ? CLBlastTransposeYes : CLBlastTransposeNo},
                .pitches = {p->transpose_a ? m : k, p->transpose_b ? k : n, n},
                .bytes = {m * k * item, k * n * item, m * n * item}};
    place places[MATRICES] = {offer->a, offer->b, offer->c};
    for (int64_t i = 0; i < p->batch; i++) {
        add_library_call(l, run_gemm, g, places, MATRICES);
        for (int j = 0; j < MATRICES; j++) places[j] = place_after(places[j], g->bytes[j]);
    }
    return true;
}
