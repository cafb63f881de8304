#include "page.h"

#include <cotan/mpi.h>

enum { RANKS = 2 };

#include "solvers-with-their-own-subdomains.functions.inc"

static void finalize(void) { MPI_Finalize(); }

/* The cells 0 0 and 1 1 become 0 0.25 and 0.75 1. */
static void run_page(void) {
    MPI_Init(NULL, NULL);
    atexit(finalize);
    MPI_Comm comm = MPI_COMM_WORLD;
#include "solvers-with-their-own-subdomains.inc"
    double rank = (double)ct_mesh_rank(mesh, "x");
    ct_tensor u = ct_full(ct, CT_F64, CT_DIMS(2), rank);
    NEAR(total(ct_call1(ct_function_new(ct, 1, diffuse, mesh, NULL), u)), 0.25 + 1.5 * rank);
}
