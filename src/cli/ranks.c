#define _GNU_SOURCE /* NOLINT(cert-dcl37-c): for dladdr and sched_getaffinity. */
#include "ranks.h"

#include "print.h"

#include <dlfcn.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* As in cotan/mpi.h. */
typedef struct mpi_library {
    ct_mesh *(*world)(ct_context *ct, const char *axes);
    int64_t (*local_ranks)(void);
} mpi_library;

/* Beside libcotan, which holds the text of its version. */
static const char *library_path(job *j) {
    Dl_info libcotan;
    const char *slash = dladdr(ct_version(), &libcotan) ? strrchr(libcotan.dli_fname, '/') : NULL;
    if (!slash) return MPI_LIBRARY;
    return job_text(j, "%.*s/" MPI_LIBRARY, (int)(slash - libcotan.dli_fname), libcotan.dli_fname);
}

/* ISO C has no cast to a function's pointer. */
static bool find_function(void *library, const char *name, void *pointer) {
    void *found = library ? dlsym(library, name) : NULL;
    memcpy(pointer, (const void *)&found, sizeof found);
    return found;
}

/* Its symbols are global, since MPI's own plug-ins look for them. */
static bool load_library(job *j, mpi_library *out) {
    void *library = dlopen(library_path(j), RTLD_NOW | RTLD_GLOBAL);
    if (find_function(library, "ct_mpi_world", (void *)&out->world) &&
        find_function(library, "ct_mpi_local_ranks", (void *)&out->local_ranks))
        return true;
    ct_fail(j->ct, CT_ERROR_UNSUPPORTED,
            "--parallel needs libcotan-mpi, which is built where an MPI is installed: %s",
            dlerror());
    return false;
}

/* How many cores a process may run on, or 0 if that is not known. */
static int64_t cores_of(pid_t process) {
#ifdef __linux__
    cpu_set_t cores;
    if (sched_getaffinity(process, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
#endif
    (void)process;
    return 0;
}

/* `alone` is what a process would take by itself. If that is all that the launcher has bound it to,
 * the ranks share the launcher's cores. Otherwise a quota limits them all together. */
static int64_t share_of_cores(int64_t alone, int64_t local_ranks) {
    int64_t launcher = alone == cores_of(0) ? cores_of(getppid()) : 0;
    int64_t share = (launcher > alone ? launcher : alone) / (local_ranks > 1 ? local_ranks : 1);
    return share < 1 ? 1 : share < alone ? share : alone;
}

/* What a launcher's variables say. The size is NULL unless it started several processes. */
typedef struct launch {
    const char *size;
    bool is_first;
} launch;

static launch launch_of_process(void) {
    static const char *const names[][2] = {{"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"},
                                           {"PMI_SIZE", "PMI_RANK"}};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const char *size = getenv(names[i][0]), *rank = getenv(names[i][1]);
        if (size && rank && strcmp(size, "1") != 0) return (launch){size, strcmp(rank, "0") == 0};
    }
    return (launch){0};
}

void join_mpi_job(job *j, bool threads_are_chosen) {
    mpi_library mpi;
    if (!load_library(j, &mpi)) return;
    int64_t local_ranks = mpi.local_ranks(); /* Every rank must ask. */
    if (!threads_are_chosen && !getenv("OMP_NUM_THREADS") && !ct_failed(j->ct))
        new_context(j, share_of_cores(ct_threads(j->ct), local_ranks));
    j->mesh = mpi.world(j->ct, NULL);
    const char *size = launch_of_process().size;
    if (size && ct_mesh_size(j->mesh, NULL) == 1)
        ct_fail(j->ct, CT_ERROR_UNSUPPORTED,
                "%s processes were started, but MPI sees only this one; use the mpirun of the MPI "
                "that libcotan-mpi was built with",
                size);
}

bool speaks_for_job(const job *j) { return ct_mesh_rank(j->mesh, NULL) == 0; }

/* It is no error, since each may have been given a job of its own. */
void warn_of_copies(void) {
    launch l = launch_of_process();
    if (l.size && l.is_first)
        tell("Each of these %s processes trains by itself. For one run on all of them, add "
             "--parallel data.",
             l.size);
}
