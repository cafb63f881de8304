/* This builds only with MPI's own header and library. */
#include <cotan/mpi.h>

ct_mesh *own_mesh(ct_context *ct) {
    MPI_Barrier(MPI_COMM_WORLD);
    return ct_mpi_mesh(ct, MPI_COMM_WORLD, NULL, NULL);
}
