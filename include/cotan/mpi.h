/* libcotan-mpi: meshes of MPI ranks. docs/mpi.md is the guide.
 *
 * A mesh closes when its context is freed, or else at MPI_Finalize. If a rank then still needs one
 * that has left, or waits too long, or MPI fails, a message goes to stderr and the job is aborted.
 * The thread that uses the context calls MPI. Messages in transit take memory from malloc. */
#ifndef COTAN_MPI_H
#define COTAN_MPI_H

#include <cotan/mesh.h>

/* A mesh of all the ranks of the job, with `axes` as for ct_mesh_new. Every rank must call it. If
 * nobody has initialised MPI, this does, and then the last mesh to close finalises it. */
CT_API ct_mesh *ct_mpi_world(ct_context *ct, const char *axes);

/* How many ranks of the job share this machine, for choosing a context's threads. Every rank must
 * call it, and then ct_mpi_world, since it initialises MPI in the same way. It is 0 on failure. */
CT_API int64_t ct_mpi_local_ranks(void);

typedef struct ct_mpi_options {
    size_t size;
    /* The job ends when a rank has waited this many seconds for others. It may be INFINITY. */
    double timeout;
} ct_mpi_options;

#define CT_MPI_DEFAULTS                                                                            \
    { sizeof(ct_mpi_options), 30 * 60 }

/* ct_mpi_mesh, below, for a communicator as Fortran has it: an integer, or mpi_f08's MPI_VAL. */
CT_API ct_mesh *ct_mpi_mesh_fortran(ct_context *ct, int64_t comm, const char *axes,
                                    const ct_mpi_options *options);

/* Programs that need only the above build without MPI's own header. */
#if __has_include(<mpi.h>)
#include <mpi.h>

/* A mesh of the ranks of `comm`, all of which must call it. It works on a duplicate, so it never
 * meets your own messages. You initialise and finalise MPI. */
CT_API ct_mesh *ct_mpi_mesh(ct_context *ct, MPI_Comm comm, const char *axes,
                            const ct_mpi_options *options);
#endif

#endif
