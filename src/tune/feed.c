/* The batch belongs to the second thread while `filling` is set, and to the caller otherwise. Each
 * hand-over goes through the lock. One buffer does, since taking a batch copies it into tensors. */
#include "tune/source.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>

enum { ALIGNMENT = 64 };

struct feed {
    ct_context *ct;
    const source *source;
    const ct_mesh *mesh;
    int64_t part;
    batch batch;
    bool requested;
    ct_status status; /* Of the last filling. */
    char fault[FAULT_SIZE];
    int64_t *rows;
    char *data;
    size_t rows_room, data_room; /* In bytes. */

    bool has_thread;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool filling, closing; /* Under the lock. */
};

static void fill(feed *f) { f->status = f->source->kind->fill(f->source, &f->batch, f->fault); }

static void *work(void *user) {
    feed *f = user;
    pthread_mutex_lock(&f->lock);
    while (!f->closing) {
        if (!f->filling) {
            pthread_cond_wait(&f->changed, &f->lock);
            continue;
        }
        pthread_mutex_unlock(&f->lock);
        fill(f);
        pthread_mutex_lock(&f->lock);
        f->filling = false;
        pthread_cond_signal(&f->changed);
    }
    pthread_mutex_unlock(&f->lock);
    return NULL;
}

/* The thread inherits the mask, so that the host's signals go to its own threads. */
static bool start_thread(feed *f) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&f->thread, NULL, work, f) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

static void announce(feed *f, bool *flag) {
    pthread_mutex_lock(&f->lock);
    *flag = true;
    pthread_cond_signal(&f->changed);
    pthread_mutex_unlock(&f->lock);
}

static void wait_for_thread(feed *f) {
    pthread_mutex_lock(&f->lock);
    while (f->filling) pthread_cond_wait(&f->changed, &f->lock);
    pthread_mutex_unlock(&f->lock);
}

feed *feed_new(ct_context *ct, const source *s) {
    feed *f = s ? ct_alloc(ct, 1, sizeof *f) : NULL;
    if (!f) return NULL;
    *f = (feed){ct, s, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    f->has_thread = start_thread(f);
    return f;
}

void feed_free(feed *f) {
    if (!f) return;
    announce(f, &f->closing);
    if (f->has_thread) pthread_join(f->thread, NULL);
    pthread_cond_destroy(&f->changed);
    pthread_mutex_destroy(&f->lock);
    ct_free(f->ct, f->rows);
    ct_free(f->ct, f->data);
    ct_free(f->ct, f);
}

void feed_share(feed *f, const ct_mesh *mesh, int64_t part) {
    if (f) f->mesh = mesh, f->part = part;
}

ct_range own_rows(const ct_mesh *mesh, int64_t count) {
    return mesh ? ct_share(mesh, ROWS_AXIS, count) : (ct_range){0, count};
}

static void keep_own_rows(feed *f) {
    batch *b = &f->batch;
    int64_t kept = 0;
    for (int64_t start = 0; start < b->count; start += f->part) {
        ct_range own = own_rows(f->mesh, b->count - start < f->part ? b->count - start : f->part);
        for (int64_t i = own.start; i < own.stop; i++) f->rows[kept++] = f->rows[start + i];
    }
    b->count = kept;
    for (int i = 0; i < b->field_count; i++) b->fields[i].shape[0] = kept;
}

/* The block itself if it has the room, or else a new one in its place. */
static void *reserve(ct_context *ct, void *block, size_t *room, size_t size) {
    if (block && size <= *room) return block;
    ct_free(ct, block);
    *room = size;
    return ct_alloc(ct, size, 1);
}

/* One that overflows is more than can be allocated. */
static size_t room_for(const field *x) {
    const size_t most = SIZE_MAX / MAX_FIELDS - ALIGNMENT;
    size_t bytes = ct_dtype_size(x->dtype);
    for (int64_t i = 0; i < x->rank; i++)
        if (__builtin_mul_overflow(bytes, x->shape[i], &bytes) || bytes > most) return most;
    return (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static bool place_fields(feed *f) {
    size_t offsets[MAX_FIELDS], size = 0;
    int count = f->batch.field_count;
    for (int i = 0; i < count; i++) offsets[i] = size, size += room_for(&f->batch.fields[i]);
    f->data = reserve(f->ct, f->data, &f->data_room, size);
    for (int i = 0; f->data && i < count; i++) f->batch.fields[i].data = f->data + offsets[i];
    return f->data;
}

bool feed_request(feed *f, const batch *wanted) {
    wait_for_thread(f);
    f->requested = false;
    size_t size = (size_t)wanted->count * sizeof *f->rows;
    f->rows = reserve(f->ct, f->rows, &f->rows_room, size);
    if (!f->rows || ct_failed(f->ct)) return false;
    memcpy(f->rows, wanted->rows, size);
    f->batch = (batch){f->rows, wanted->count, wanted->seed, wanted->random_crops,
                       .random_flips = wanted->random_flips};
    f->source->kind->describe(f->source, &f->batch);
    if (f->mesh) keep_own_rows(f);
    f->requested = place_fields(f);
    if (f->requested && f->has_thread) announce(f, &f->filling);
    return f->requested;
}

ct_value feed_take(feed *f) {
    ct_context *ct = f->ct;
    if (!f->requested) return ct_fail(ct, CT_ERROR_INTERNAL, "no batch was asked for");
    f->requested = false;
    if (f->has_thread)
        wait_for_thread(f);
    else
        fill(f);
    if (f->status != CT_OK) return ct_fail(ct, f->status, "%s", f->fault);

    ct_scope scope = ct_scope_open(ct);
    const char *names[MAX_FIELDS];
    ct_value inputs[MAX_FIELDS], target = CT_NONE;
    size_t count = 0;
    for (const field *x = f->batch.fields; x < f->batch.fields + f->batch.field_count; x++) {
        ct_tensor tensor = ct_tensor_new(ct, x->dtype, (ct_dims){x->shape, x->rank}, x->data);
        if (x->name)
            names[count] = x->name, inputs[count++] = tensor;
        else
            target = tensor;
    }
    return ct_scope_return(scope, ct_pair(ct_dict(ct, names, inputs, count), target));
}
