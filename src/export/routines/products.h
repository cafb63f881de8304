/* Matrix products. steps/products.c knows how much room a panel may take. */

/* A tile of a product stays in registers. Without GNU C, a vector is one number. */
#if defined(__GNUC__) && defined(__AVX512F__)
#define VECTOR __attribute__((vector_size(64), may_alias))
enum { TILE_ROWS = 6, TILE_VECTORS = 4 };
#elif defined(__GNUC__) && defined(__AVX__)
#define VECTOR __attribute__((vector_size(32), may_alias))
enum { TILE_ROWS = 6, TILE_VECTORS = 2 };
#elif defined(__GNUC__) && defined(__SSE2__)
#define VECTOR __attribute__((vector_size(16), may_alias))
enum { TILE_ROWS = 5, TILE_VECTORS = 2 };
#elif defined(__GNUC__) && defined(__aarch64__)
#define VECTOR __attribute__((vector_size(16), may_alias))
enum { TILE_ROWS = 5, TILE_VECTORS = 4 };
#else
#define VECTOR
enum { TILE_ROWS = 4, TILE_VECTORS = 4 };
#endif

/* Within a matrix product, a multiplication and an addition may fuse. */
#if defined(__clang__)
#define FUSING_FUNCTION
#define FUSING_BLOCK _Pragma("STDC FP_CONTRACT ON")
#define UNROLL _Pragma("unroll")
#elif defined(__GNUC__) && __GNUC__ >= 8
#define FUSING_FUNCTION __attribute__((noinline, optimize("fp-contract=fast")))
#define FUSING_BLOCK
#define UNROLL _Pragma("GCC unroll 8")
#else
#define FUSING_FUNCTION
#define FUSING_BLOCK
#define UNROLL
#endif

enum { PANEL_DEPTH = 128 };

typedef T VECTOR vector_T;

enum { lanes_T = sizeof(vector_T) / sizeof(T), tile_width_T = TILE_VECTORS * lanes_T };

/* Entry (i, j) is at[i * down + j * across]. */
typedef struct factor_T {
    const T *at;
    long down, across;
} factor_T;

/* One block of the depth: c[m, n] = a[m, k] b[k, n], added to what c holds if `adds`. */
typedef struct product_T {
    T *c;
    long c_down;
    factor_T a, b;
    long m, n, k;
    bool adds;
} product_T;

/* Rows of `a` past the last are that one again. */
FUSING_FUNCTION static void multiply_tile_T(T *c, long c_down, bool adds, const factor_T *a,
                                            long rows, const vector_T *panel, long depth) {
    FUSING_BLOCK
    const vector_T zero = {0};
    vector_T sums[TILE_ROWS][TILE_VECTORS];
    long starts[TILE_ROWS];
    UNROLL
    for (int i = 0; i < TILE_ROWS; i++) {
        starts[i] = MIN(i, rows - 1) * a->down;
        UNROLL
        for (int v = 0; v < TILE_VECTORS; v++) sums[i][v] = zero;
    }
    for (long p = 0; p < depth; p++, panel += TILE_VECTORS) {
        const T *column = a->at + p * a->across;
        UNROLL
        for (int i = 0; i < TILE_ROWS; i++) {
            UNROLL
            for (int v = 0; v < TILE_VECTORS; v++) sums[i][v] += column[starts[i]] * panel[v];
        }
    }
    UNROLL
    for (int i = 0; i < TILE_ROWS; i++) {
        UNROLL
        for (long v = 0; v < TILE_VECTORS; v++) {
            vector_T sum = zero;
            if (adds) memcpy(&sum, c + i * c_down + v * lanes_T, sizeof sum);
            sum += sums[i][v];
            memcpy(c + i * c_down + v * lanes_T, &sum, sizeof sum);
        }
    }
}

/* Copies `width` columns, and fills the tile's width up with zeros. */
static void pack_panel_T(T *restrict panel, factor_T b, long width, long depth) {
    if (width == tile_width_T && b.across == 1) {
        for (long p = 0; p < depth; p++)
            memcpy(panel + p * tile_width_T, b.at + p * b.down, tile_width_T * sizeof(T));
        return;
    }
    if (width < tile_width_T) memset(panel, 0, (size_t)depth * tile_width_T * sizeof(T));
    for (long j = 0; j < width; j++)
        for (long p = 0; p < depth; p++)
            panel[p * tile_width_T + j] = b.at[p * b.down + j * b.across];
}

static void store_row_T(T *restrict c, const T *restrict sums, long count, bool adds) {
    for (long j = 0; j < count; j++) c[j] = adds ? c[j] + sums[j] : sums[j];
}

static void multiply_in_tiles_T(const product_T *p, void *panel) {
    for (long j = 0; j < p->n; j += tile_width_T) {
        const long width = MIN(tile_width_T, p->n - j);
        pack_panel_T(panel, (factor_T){p->b.at + j * p->b.across, p->b.down, p->b.across}, width,
                     p->k);
        for (long i = 0; i < p->m; i += TILE_ROWS) {
            const long rows = MIN(TILE_ROWS, p->m - i);
            const factor_T a = {p->a.at + i * p->a.down, p->a.down, p->a.across};
            T *c = p->c + i * p->c_down + j, edge[TILE_ROWS * tile_width_T];
            if (rows == TILE_ROWS && width == tile_width_T) {
                multiply_tile_T(c, p->c_down, p->adds, &a, rows, panel, p->k);
                continue;
            }
            multiply_tile_T(edge, tile_width_T, false, &a, rows, panel, p->k);
            for (long r = 0; r < rows; r++)
                store_row_T(c + r * p->c_down, edge + r * tile_width_T, width, p->adds);
        }
    }
}

/* For too few rows to repay packing, where the rows of b are runs of memory. */
static void multiply_by_rows_T(const product_T *p) {
    enum { RUN = 64 };
    for (long i = 0; i < p->m; i++) {
        for (long first = 0; first < p->n; first += RUN) {
            const long width = MIN(RUN, p->n - first);
            T sums[RUN] = {0};
            for (long k = 0; k < p->k; k++) {
                const T a = p->a.at[i * p->a.down + k * p->a.across];
                const T *b = p->b.at + k * p->b.down + first;
                for (long j = 0; j < width; j++) sums[j] += a * b[j];
            }
            store_row_T(p->c + i * p->c_down + first, sums, width, p->adds);
        }
    }
}

static void multiply_by_dots_T(const product_T *p) {
    for (long i = 0; i < p->m; i++) {
        for (long j = 0; j < p->n; j++) {
            const T *a = p->a.at + i * p->a.down, *b = p->b.at + j * p->b.across;
            T terms[PANEL_DEPTH];
            for (long k = 0; k < p->k; k++) terms[k] = a[k * p->a.across] * b[k * p->b.down];
            const T sum = sum_T(terms, p->k);
            store_row_T(p->c + i * p->c_down + j, &sum, 1, p->adds);
        }
    }
}

/* For any depth from 1 up. Taking it in blocks also keeps long sums accurate. */
static void multiply_T(product_T whole, void *panel) {
    const long blocks = (whole.k + PANEL_DEPTH - 1) / PANEL_DEPTH;
    const long depth = (whole.k + blocks - 1) / blocks;
    for (long done = 0; done < whole.k; done += depth) {
        product_T p = whole;
        p.a.at += done * p.a.across;
        p.b.at += done * p.b.down;
        p.k = MIN(depth, whole.k - done);
        p.adds = whole.adds || done;
        if (p.m > 2 && p.n > 2)
            multiply_in_tiles_T(&p, panel);
        else if (p.n > 2 && p.b.across == 1)
            multiply_by_rows_T(&p);
        else
            multiply_by_dots_T(&p);
    }
}

/* Which operands are stored with their last two axes swapped. */
enum { A_B, AT_B, A_BT, AT_BT };

/* c[batch, m, n] = a[batch, m, k] b[batch, k, n] */
KERNEL void matmul_T(T *c, const T *a, const T *b, int form, long batch, long m, long n, long k,
                     void *panel) {
    for (long i = 0; i < batch; i++, a += m * k, b += k * n, c += m * n) {
        const factor_T left = {a, form & AT_B ? 1 : k, form & AT_B ? m : 1};
        const factor_T right = {b, form & A_BT ? 1 : n, form & A_BT ? k : 1};
        multiply_T((product_T){c, n, left, right, m, n, k, false}, panel);
    }
}
