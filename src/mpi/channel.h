/* A channel is what one mesh holds of MPI on one rank.
 *
 * Nothing blocks inside MPI while another rank may have left. Every wait polls, and reads the
 * farewells of those that have. A channel lasts until it has heard every farewell, which may be
 * after its context is gone. So its memory is not the context's. */
#ifndef COTAN_MPI_CHANNEL_H
#define COTAN_MPI_CHANNEL_H

#include <cotan-private/transport.h>
#include <cotan/context.h>
#include <cotan/mpi.h>

/* A channel's first group is the whole mesh, and the axes follow. */
enum { MAX_GROUPS = 1 + CT_MAX_MESH_AXES, MESSAGE_SIZE = 1024, BUFFER_CLASSES = 64 };

typedef struct group {
    MPI_Comm comm;
    int size, place;
    int stride;      /* Between the ranks of neighbours. */
    int64_t started; /* How many collectives. */
} group;

typedef struct channel {
    struct channel *next;
    ct_context *ct; /* NULL once the mesh is closed. */
    int rank, ranks;
    double timeout;
    bool left, left_with_error;

    int group_count;
    group groups[MAX_GROUPS];
    struct collective *collectives; /* Those in flight, oldest first. */

    MPI_Comm post; /* For letters. It is MPI_COMM_NULL once all is over. */
    struct letter *inbox, *outbox;

    struct buffer *spare[BUFFER_CLASSES];
} channel;

/* ---- ending.c ---- */

/* Prints the message as that of `rank`, and aborts every rank. */
_Noreturn void end_job(int rank, const char *format, ...) CT_PRINTF(2, 3);
/* Ends the job unless MPI's `code` means success. */
void must(const channel *c, int code);

/* For less than a second. */
void nap(long microseconds);

typedef struct patience {
    const char *what; /* That is waited for. */
    double since, timeout;
} patience;

patience begin_waiting(const char *what, double timeout);
/* One round of a wait. It lets other processes have the core, and ends the job at the timeout. */
void keep_waiting(const channel *c, const patience *p);

/* ---- buffers.c ---- */

/* Memory that is reused once it is given back. Without any, the job ends. */
void *take_buffer(channel *c, size_t bytes);
void give_buffer_back(channel *c, void *block);
void free_spare_buffers(channel *c);

/* ---- letters.c ---- */

/* The last letter that a rank sends to each of the others. */
typedef struct farewell {
    int64_t started[MAX_GROUPS];
    char error[MESSAGE_SIZE];
} farewell;

void send_letter(channel *c, int to, int64_t tag, const void *data, size_t bytes);
/* False if the letter has not come yet. If it never will, the job ends. */
bool receive_letter(channel *c, int from, int64_t tag, void *data, size_t bytes);
void move_letters(channel *c);
void send_farewells(channel *c, const char *error);
/* Ends the job if a member of the group has left without starting its collective `number`. */
void check_attendance(const channel *c, int group_index, int64_t number);
/* Whether every other rank has left, and no letter is on its way. */
bool all_have_left(const channel *c);
void discard_inbox(channel *c);

/* ---- collectives.c ---- */

void start_collective(channel *c, const cti_transfer *t);
void advance_collectives(channel *c);
/* Whether any with this tag is still going on. */
bool in_flight(const channel *c, int64_t tag);

/* ---- transport.c ---- */

/* Everything but `close`. */
cti_transport channel_transport(channel *c);

#endif
