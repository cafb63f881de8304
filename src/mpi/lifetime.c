/* The beginning and the end of channels, and of MPI itself.
 *
 * Closing a mesh only says farewell. Waiting there for the others would be a barrier that the
 * caller does not expect. The waiting is left to MPI_Finalize, which is one anyway. */
#include "channel.h"

#include <cotan-private/support.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>

/* A process has one MPI, so this is global too. */
static struct {
    pthread_mutex_t lock; /* Guards the list, and channels whose meshes are closed. */
    channel *channels;
    bool watching;    /* For MPI_Finalize. */
    bool initialised; /* By us, so that finalising falls to us too. */
} process = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* ---- Leaving ---- */

static void leave(channel *c, const char *error) {
    if (c->left) return;
    /* MPI cannot call off a collective, and its memory is about to go. */
    if (c->collectives)
        end_job(c->rank, "%s", error ? error : "it has left the job in the middle of a collective");
    send_farewells(c, error);
    for (int i = 0; i < c->group_count; i++) must(c, MPI_Comm_free(&c->groups[i].comm));
    free_spare_buffers(c);
    c->left = true;
    c->left_with_error = error != NULL;
}

/* For a channel that has left. Once all the others have too, it lets go of MPI and returns true. */
static bool wind_down(channel *c) {
    if (c->post == MPI_COMM_NULL) return true;
    move_letters(c);
    if (!all_have_left(c)) return false;
    discard_inbox(c);
    free_spare_buffers(c);
    must(c, MPI_Comm_free(&c->post));
    return true;
}

static void free_finished_channels(void) {
    for (channel **link = &process.channels; *link;) {
        channel *c = *link;
        if (!c->ct && wind_down(c)) {
            *link = c->next;
            free(c);
        } else {
            link = &c->next;
        }
    }
}

/* MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF, which calls this. */
static int before_finalize(MPI_Comm comm, int key, void *attribute, void *user) {
    (void)comm, (void)key, (void)attribute, (void)user;
    pthread_mutex_lock(&process.lock);
    for (channel *c = process.channels; c; c = c->next)
        if (c->ct) leave(c, ct_failed(c->ct) ? ct_error_message(c->ct) : NULL);
    for (channel *c = process.channels; c; c = c->next) {
        /* If all went well, the others may have any amount of work of their own left. */
        patience p = begin_waiting("the others to stop too, after an error",
                                   c->left_with_error ? c->timeout : INFINITY);
        while (!wind_down(c)) keep_waiting(c, &p);
    }
    free_finished_channels();
    process.initialised = false;
    pthread_mutex_unlock(&process.lock);
#ifdef MPICH
    /* Over TCP, MPICH 4.0 can hang if a rank disconnects while another is still polling. */
    nap(100000);
#endif
    return MPI_SUCCESS;
}

static void close_channel(void *user, const char *error) {
    channel *c = user;
    pthread_mutex_lock(&process.lock);
    leave(c, error);
    c->ct = NULL;
    free_finished_channels();
    bool finalise = process.initialised;
    for (c = process.channels; c; c = c->next)
        if (c->ct) finalise = false;
    pthread_mutex_unlock(&process.lock);
    if (finalise) MPI_Finalize();
}

/* ---- Joining ---- */

static void remember(channel *c) {
    pthread_mutex_lock(&process.lock);
    if (!process.watching) {
        int key = 0;
        must(c, MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, before_finalize, &key, NULL));
        must(c, MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL));
        must(c, MPI_Comm_free_keyval(&key));
        process.watching = true;
    }
    c->next = process.channels;
    process.channels = c;
    pthread_mutex_unlock(&process.lock);
}

static void duplicate(const channel *c, MPI_Comm comm, MPI_Comm *copy) {
    MPI_Request request;
    must(c, MPI_Comm_idup(comm, copy, &request));
    patience p = begin_waiting("the others to make the mesh", c->timeout);
    for (int done = 0; !done;) {
        must(c, MPI_Test(&request, &done, MPI_STATUS_IGNORE));
        if (!done) keep_waiting(c, &p);
    }
    must(c, MPI_Comm_set_errhandler(*copy, MPI_ERRORS_RETURN));
}

static channel *new_channel(ct_context *ct, MPI_Comm comm, double timeout) {
    int rank = 0;
    MPI_Comm_rank(comm, &rank);
    channel *c = malloc(sizeof *c);
    if (!c) end_job(rank, "out of memory for a mesh");
    *c = (channel){.ct = ct, .rank = rank, .timeout = timeout, .group_count = 1};
    must(c, MPI_Comm_size(comm, &c->ranks));
    c->groups[0] = (group){.size = c->ranks, .place = rank, .stride = 1};
    duplicate(c, comm, &c->groups[0].comm);
    duplicate(c, comm, &c->post);
    return c;
}

/* Why no mesh can be made on this communicator, or NULL. */
static const char *obstacle(MPI_Comm comm) {
    int initialised = 0, finalised = 0, between_groups = 0;
    MPI_Initialized(&initialised);
    MPI_Finalized(&finalised);
    if (!initialised) return "MPI is not initialised; call MPI_Init first, or use ct_mpi_world";
    if (finalised) return "MPI has been finalised, and cannot start again";
    if (comm == MPI_COMM_NULL) return "the communicator is MPI_COMM_NULL";
    MPI_Comm_test_inter(comm, &between_groups);
    return between_groups ? "the communicator joins two groups; MPI_Intercomm_merge makes them one"
                          : NULL;
}

static double read_timeout(ct_context *ct, const char *who, const ct_mpi_options *given) {
    ct_mpi_options defaults = CT_MPI_DEFAULTS, options = defaults;
    if (!cti_read_options(ct, who, given, &options)) return defaults.timeout;
    if (options.timeout > 0) return options.timeout;
    ct_fail(ct, CT_ERROR_ARGUMENT, "%s: the timeout must be above 0 seconds, not %g", who,
            options.timeout);
    return defaults.timeout;
}

static ct_mesh *new_mesh(ct_context *ct, const char *who, MPI_Comm comm, const char *axes,
                         const ct_mpi_options *options) {
    const char *why = obstacle(comm);
    if (why) {
        ct_fail(ct, CT_ERROR_ARGUMENT, "%s: %s", who, why);
        return NULL;
    }
    /* A rank that has failed joins all the same, so that the others hear of it. */
    channel *c = new_channel(ct, comm, read_timeout(ct, who, options));
    remember(c);
    if (ct_failed(ct)) {
        close_channel(c, ct_error_message(ct));
        return NULL;
    }
    cti_transport transport = channel_transport(c);
    transport.close = close_channel;
    return cti_mesh_over(ct, axes, &transport);
}

static void initialise(void) {
    int initialised = 0, level = 0;
    pthread_mutex_lock(&process.lock);
    MPI_Initialized(&initialised);
    if (!initialised)
        process.initialised =
            MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level) == MPI_SUCCESS;
    pthread_mutex_unlock(&process.lock);
}

ct_mesh *ct_mpi_mesh(ct_context *ct, MPI_Comm comm, const char *axes,
                     const ct_mpi_options *options) {
    return new_mesh(ct, "mpi_mesh", comm, axes, options);
}

ct_mesh *ct_mpi_mesh_fortran(ct_context *ct, int64_t comm, const char *axes,
                             const ct_mpi_options *options) {
    /* Unless MPI is running, even converting a handle may abort. */
    MPI_Comm converted = obstacle(MPI_COMM_SELF) ? MPI_COMM_NULL : MPI_Comm_f2c((MPI_Fint)comm);
    return new_mesh(ct, "mpi_mesh", converted, axes, options);
}

ct_mesh *ct_mpi_world(ct_context *ct, const char *axes) {
    initialise();
    return new_mesh(ct, "mpi_world", MPI_COMM_WORLD, axes, NULL);
}

int64_t ct_mpi_local_ranks(void) {
    initialise();
    MPI_Comm machine;
    int ranks = 0;
    if (obstacle(MPI_COMM_WORLD) || MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0,
                                                        MPI_INFO_NULL, &machine) != MPI_SUCCESS)
        return 0;
    MPI_Comm_size(machine, &ranks);
    MPI_Comm_free(&machine);
    return ranks;
}
