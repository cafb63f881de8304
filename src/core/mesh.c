/* Making a mesh, asking about it, and calling its transport. */
#include "core/mesh.h"

#include "base/parallel.h"
#include "base/text.h"
#include "base/util.h"
#include "core/context.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const char name_letters[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

int mesh_find_axis(const ct_mesh *m, const char *name) {
    for (int i = 0; i < m->axes; i++)
        if (!strcmp(m->names[i], name)) return i;
    return -1;
}

/* It is 0 unless all are digits, and stops just past MAX_RANKS. */
static int64_t parse_size(const char *digits, size_t length) {
    int64_t size = 0;
    for (size_t i = 0; i < length; i++) {
        if (digits[i] < '0' || digits[i] > '9') return 0;
        size = min_i64(10 * size + digits[i] - '0', MAX_RANKS + 1);
    }
    return size;
}

/* A size that is left out stays 0. */
static bool add_axis(ct_mesh *m, const char *word, size_t length) {
    error *e = context_error(m->ct);
    size_t letters = strspn(word, name_letters);
    int shown = length < 64 ? (int)length : 64;
    if (m->axes == MAX_MESH_AXES)
        return fail(e, CT_ERROR_LIMIT, "mesh_new: a mesh has at most %d axes", MAX_MESH_AXES);
    if (!letters || (word[0] >= '0' && word[0] <= '9') ||
        (letters < length && word[letters] != '='))
        return fail(e, CT_ERROR_ARGUMENT,
                    "mesh_new: \"%.*s\" is not an axis; list names and sizes, as in \"data=4 "
                    "model=2\"",
                    shown, word);
    if (letters >= sizeof *m->names)
        return fail(e, CT_ERROR_LIMIT, "mesh_new: the name in \"%.*s\" has over %zu characters",
                    shown, word, sizeof *m->names - 1);

    char *name = memcpy(m->names[m->axes], word, letters);
    if (mesh_find_axis(m, name) >= 0)
        return fail(e, CT_ERROR_ARGUMENT, "mesh_new: the axis \"%s\" is listed twice", name);
    int64_t *size = &m->sizes[m->axes++];
    if (letters == length) return true;
    *size = parse_size(word + letters + 1, length - letters - 1);
    return *size || fail(e, CT_ERROR_ARGUMENT,
                         "mesh_new: the size in \"%.*s\" must be a whole number from 1 to %d",
                         shown, word, MAX_RANKS);
}

static bool parse_axes(ct_mesh *m, const char *axes) {
    for (size_t length; (length = next_listed(&axes)); axes += length)
        if (!add_axis(m, axes, length)) return false;
    return m->axes || fail(context_error(m->ct), CT_ERROR_ARGUMENT,
                           "mesh_new: it needs an axis, as in \"data=4\"");
}

/* Fills in the size that was left out. With no transport, the sizes say how many ranks there are.
 */
static bool fit_to_ranks(ct_mesh *m, const char *axes) {
    error *e = context_error(m->ct);
    int64_t product = 1, *rest = NULL;
    for (int i = 0; i < m->axes; i++) {
        if (!m->sizes[i] && rest)
            return fail(e, CT_ERROR_ARGUMENT, "mesh_new: \"%s\" leaves out more than one size",
                        axes);
        if (!m->sizes[i])
            rest = &m->sizes[i];
        else if ((product *= m->sizes[i]) > MAX_RANKS)
            return fail(e, CT_ERROR_LIMIT, "mesh_new: \"%s\" makes over %d ranks", axes, MAX_RANKS);
    }
    if (!m->transport.start) m->transport.ranks = product;
    int64_t ranks = m->transport.ranks;
    if (rest ? ranks % product != 0 : ranks != product)
        return fail(e, CT_ERROR_ARGUMENT,
                    "mesh_new: \"%s\" needs %s%" PRId64 " ranks, but the job has %" PRId64, axes,
                    rest ? "a multiple of " : "", product, ranks);
    if (rest) *rest = ranks / product;
    return true;
}

static bool read_transport(ct_context *ct, const cti_transport *given, cti_transport *t) {
    *t = (cti_transport){.size = sizeof *t};
    if (!cti_read_options(ct, "mesh_new", given, t)) return false;
    if (!given) return true;
    if (!t->start || !t->finish || !t->end_job)
        return fail(context_error(ct), CT_ERROR_ARGUMENT,
                    "mesh_new: a transport needs start, finish and end_job");
    return (t->rank >= 0 && t->rank < t->ranks && t->ranks <= MAX_RANKS) ||
           fail(context_error(ct), CT_ERROR_ARGUMENT,
                "mesh_new: a transport cannot be rank %" PRId64 " of %" PRId64, t->rank, t->ranks);
}

/* It may be the caller's own, of any size. */
static void close_transport(const ct_context *ct, const cti_transport *t) {
    if (t && t->size >= offsetof(cti_transport, close) + sizeof t->close && t->close)
        t->close(t->user, ct_failed(ct) ? ct_error_message(ct) : NULL);
}

ct_mesh *cti_mesh_over(ct_context *ct, const char *axes, const cti_transport *transport) {
    if (!axes) axes = "data";
    ct_mesh draft = {.ct = ct};
    bool valid = read_transport(ct, transport, &draft.transport) && parse_axes(&draft, axes) &&
                 fit_to_ranks(&draft, axes);
    ct_mesh *m = valid ? mem_alloc(&ct->env, 1, sizeof *m) : NULL;
    if (!m) {
        close_transport(ct, transport);
        return NULL;
    }
    *m = draft;
    m->next = ct->meshes;
    ct->meshes = m;
    int64_t rank = m->transport.rank;
    for (int i = m->axes - 1; i >= 0; rank /= m->sizes[i--]) m->place[i] = rank % m->sizes[i];
    if (m->transport.open) m->transport.open(m->transport.user, m->sizes, m->axes);
    return m;
}

ct_mesh *ct_mesh_new(ct_context *ct, const char *axes) { return cti_mesh_over(ct, axes, NULL); }

void meshes_close(ct_context *ct) {
    while (ct->meshes) {
        ct_mesh *m = ct->meshes;
        ct->meshes = m->next;
        close_transport(ct, &m->transport);
        mem_free(&ct->env, m);
    }
}

/* Unlike read_mesh_axis, it answers while an error is pending. */
static bool look_up_axis(const ct_mesh *m, const char *who, const char *name, int *axis) {
    *axis = name ? mesh_find_axis(m, name) : WHOLE_MESH;
    if (!name || *axis >= 0) return true;
    char known[MAX_MESH_AXES * (sizeof *m->names + 2)];
    for (int i = 0, at = 0; i < m->axes; i++)
        at += snprintf(known + at, sizeof known - (size_t)at, "%s%s", i ? ", " : "", m->names[i]);
    return fail(context_error(m->ct), CT_ERROR_ARGUMENT,
                "%s: the mesh has no axis \"%s\"; it has %s", who, name, known);
}

bool read_mesh_axis(ct_context *ct, const char *who, const ct_mesh *m, const char *name,
                    int *axis) {
    *axis = WHOLE_MESH;
    if (!context_ok(ct)) return false;
    if (!m || m->ct != ct)
        return fail(context_error(ct), CT_ERROR_ARGUMENT, "%s: the mesh %s", who,
                    m ? "belongs to another context" : "is missing");
    return look_up_axis(m, who, name, axis);
}

ct_context *ct_mesh_context(const ct_mesh *mesh) { return mesh ? mesh->ct : NULL; }

int64_t ct_mesh_size(const ct_mesh *mesh, const char *axis) {
    int at;
    return mesh && look_up_axis(mesh, "mesh_size", axis, &at) ? group_size(mesh, at) : 1;
}

int64_t ct_mesh_rank(const ct_mesh *mesh, const char *axis) {
    int at;
    return mesh && look_up_axis(mesh, "mesh_rank", axis, &at) ? group_place(mesh, at) : 0;
}

ct_range ct_share(const ct_mesh *mesh, const char *axis, int64_t count) {
    int at;
    if (!mesh || !look_up_axis(mesh, "share", axis, &at)) return (ct_range){0};
    if (count < 0) {
        ct_fail(mesh->ct, CT_ERROR_ARGUMENT, "share: cannot share out %" PRId64 " rows", count);
        return (ct_range){0};
    }
    int64_t ranks = group_size(mesh, at), place = group_place(mesh, at);
    return (ct_range){part_start(count, ranks, place), part_start(count, ranks, place + 1)};
}

bool mesh_can_run(const ct_mesh *m, const char *who) {
    return m->transport.start || m->transport.ranks == 1 ||
           fail(context_error(m->ct), CT_ERROR_ARGUMENT,
                "%s: the mesh of %" PRId64 " ranks has no transport, so it can only be planned "
                "for; ct_mpi_mesh makes one that runs",
                who, m->transport.ranks);
}

void mesh_start(const ct_mesh *m, const cti_transfer *t) {
    if (group_size(m, (int)t->axis) > 1)
        m->transport.start(m->transport.user, t);
    else if (t->kind == CTI_ALL_TO_ALL && t->counts[0])
        memcpy(t->received, t->data, (size_t)t->counts[0] * ct_dtype_size((ct_dtype)t->dtype));
}

void mesh_finish(const ct_mesh *m, int axis, int64_t tag) {
    if (tag && group_size(m, axis) > 1) m->transport.finish(m->transport.user, tag);
}

void mesh_poll(const ct_mesh *m) {
    if (m->transport.poll) m->transport.poll(m->transport.user);
}

void mesh_end_job(const ct_mesh *m) {
    if (m->transport.start && m->transport.ranks > 1)
        m->transport.end_job(m->transport.user, ct_error_message(m->ct));
}
