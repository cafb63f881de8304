/* A variable has one piece, or one from each rank that it was split over. Piece i of n holds only
 * ids that leave the remainder i, so a rank need not read them all. */
#include "json_file.h"
#include "saved_rows.h"

#include <cotan-private/rows.h>
#include <cotan-private/stored.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK_BYTES = 1 << 20, KEY_BYTES = 16 };

typedef struct piece {
    char *name; /* The variable's. */
    const input_file *input;
    const array_header *ids, *rows, *origin; /* Only a table has an origin. */
    int64_t whole[CT_MAX_RANK];
    int64_t place, pieces; /* Until the pieces are sorted, the place is among all of them. */
} piece;

/* Goes through the pieces of one variable. */
typedef struct row_reader {
    cti_stored_rows stored;
    const piece *next, *end;
    int64_t done; /* Rows of the next piece. */
} row_reader;

#define REFUSE(f, ...) fail_on_file((f)->ct, (f)->path, CT_ERROR_FILE, "damaged: " __VA_ARGS__)

static size_t count_pieces(const saved_rows *s) { return s->pieces.size / sizeof(piece); }

bool is_of_cached_table(const array_file *f, const stored_array *a) {
    return json_object_get(f->metadata, CACHED_KEY) &&
           !strncmp(a->name, CACHED_PREFIX, strlen(CACHED_PREFIX));
}

/* A file's arrays, in the order of their names. */
typedef struct directory {
    const array_file *file;
    const stored_array **arrays;
} directory;

static int by_array_name(const void *first, const void *second) {
    return strcmp((*(const stored_array *const *)first)->name,
                  (*(const stored_array *const *)second)->name);
}

/* The array that the entry names for this role, or NULL. */
static const array_header *find_array(const directory *d, const json_t *entry, const char *role) {
    const stored_array *key =
        &(stored_array){.name = (char *)json_string_value(json_object_get(entry, role))};
    if (!key->name) return NULL;
    const stored_array **found =
        bsearch(&key, d->arrays, d->file->count, sizeof(stored_array *), by_array_name);
    return found ? &(*found)->header : NULL;
}

static bool is_vector(const array_header *h, ct_dtype dtype) {
    return h && h->rank == 1 && h->dtype == dtype;
}

/* What the piece lacks, or NULL. */
static const char *read_entry(piece *p, const directory *d, const json_t *entry) {
    p->ids = find_array(d, entry, "ids");
    p->rows = find_array(d, entry, "rows");
    p->origin = find_array(d, entry, "origin");
    p->pieces = json_integer_value(json_object_get(entry, "pieces"));
    if (!is_vector(p->ids, CT_I64)) return "an i64 vector as its \"ids\"";
    if (!p->rows || !p->rows->rank || p->rows->shape[0] != p->ids->shape[0])
        return "a tensor as its \"rows\", with a row for each id";
    if (json_object_get(entry, "origin") &&
        (!is_vector(p->origin, CT_U8) || p->origin->bytes < KEY_BYTES))
        return "the bytes of cti_table_origin as its \"origin\"";
    if (!json_to_dims(json_object_get(entry, "whole"), p->rows->rank, p->whole) ||
        memcmp(p->whole + 1, p->rows->shape + 1, sizeof p->whole - sizeof *p->whole) != 0)
        return "a \"whole\" shape that its rows fit";
    return p->pieces < 1 ? "a number of \"pieces\" above 0" : NULL;
}

static bool add_piece(saved_rows *s, const directory *d, const input_file *input, const char *name,
                      const json_t *entry) {
    piece p = {.input = input, .place = (int64_t)count_pieces(s)};
    const char *lack = read_entry(&p, d, entry);
    if (lack) return REFUSE(d->file, "the cached variable \"%s\" needs %s", name, lack);
    if (!(p.name = ct_alloc(s->ct, strlen(name) + 1, 1))) return false;
    memcpy(p.name, name, strlen(name) + 1);
    if (buffer_append(s->ct, &s->pieces, &p, sizeof p)) return true;
    ct_free(s->ct, p.name);
    return false;
}

bool saved_rows_add(saved_rows *s, const array_file *f, const input_file *input) {
    const json_t *text = json_object_get(f->metadata, CACHED_KEY);
    if (!text) return true;
    directory d = {f, ct_alloc(s->ct, f->count, sizeof(stored_array *))};
    if (!d.arrays) return false;
    for (size_t i = 0; i < f->count; i++) d.arrays[i] = &f->arrays[i];
    qsort(d.arrays, f->count, sizeof(stored_array *), by_array_name);
    json_t *entries = parse_json(s->ct, json_string_value(text), json_string_length(text),
                                 JSON_REJECT_DUPLICATES, NULL);
    json_t *entry;
    bool ok = json_is_object(entries) || REFUSE(f, "\"" CACHED_KEY "\" is not a JSON object");
    const char *name;
    json_object_foreach(entries, name, entry) ok = ok && add_piece(s, &d, input, name, entry);
    json_decref(entries);
    ct_free(s->ct, d.arrays);
    return ok;
}

/* ---- Reading rows ---- */

/* The rows to read at once, from `start` on. */
static ct_range chunk_from(const piece *p, int64_t start) {
    int64_t count = p->ids->shape[0];
    int64_t most = CHUNK_BYTES / ((int64_t)(p->ids->bytes + p->rows->bytes) / count) + 1;
    return (ct_range){start, count - start < most ? count : start + most};
}

/* An id can leave both remainders only if they agree modulo the greatest common divisor. */
static bool may_hold_own_rows(const piece *p, const ct_mesh *split) {
    int64_t divisor = p->pieces;
    for (int64_t other = ct_mesh_size(split, NULL); other;) {
        int64_t rest = divisor % other;
        divisor = other, other = rest;
    }
    return p->place % divisor == ct_mesh_rank(split, NULL) % divisor;
}

static ct_value next_rows(const ct_mesh *split, void *user) {
    row_reader *r = user;
    while (r->next < r->end &&
           (r->done == r->next->ids->shape[0] || !may_hold_own_rows(r->next, split)))
        r->next++, r->done = 0;
    if (r->next == r->end) return CT_NONE;
    const piece *p = r->next;
    ct_range chunk = chunk_from(p, r->done);
    r->done = chunk.stop;
    ct_tensor ids = safetensors_rows(p->input, p->ids, chunk);
    return ct_pair(ids, safetensors_rows(p->input, p->rows, chunk));
}

/* ---- Putting pieces together ---- */

static int by_name_and_place(const void *first, const void *second) {
    const piece *a = first, *b = second;
    int order = strcmp(a->name, b->name);
    return order ? order : (a->place > b->place) - (a->place < b->place);
}

static int by_name(const void *first, const void *second) {
    return strcmp(((const cti_stored *)first)->name, ((const cti_stored *)second)->name);
}

/* Only an origin's start counts. The samples after it may differ between processors. */
static bool same_key(const piece *a, const piece *b) {
    if (!a->origin || !b->origin) return a->origin == b->origin;
    char first[KEY_BYTES], second[KEY_BYTES];
    return input_read(a->input, a->origin->start, first, KEY_BYTES) &&
           input_read(b->input, b->origin->start, second, KEY_BYTES) &&
           !memcmp(first, second, KEY_BYTES);
}

static bool check_piece(const saved_rows *s, const piece *p, const piece *first, int64_t found) {
    if (p->pieces != found)
        return REFUSE(s, "it has %" PRId64 " of the %" PRId64 " pieces of \"%s\"", found, p->pieces,
                      p->name);
    if (p->rows->dtype != first->rows->dtype || p->rows->rank != first->rows->rank ||
        memcmp(p->whole, first->whole, sizeof p->whole) != 0)
        return REFUSE(s, "the pieces of \"%s\" disagree about its type or shape", p->name);
    return same_key(p, first) ||
           fail_on_file(s->ct, s->path, CT_ERROR_FILE,
                        "the ranks have other first values for \"%s\"; give the table the same key "
                        "on each",
                        p->name);
}

static bool list_variable(const saved_rows *s, row_reader *r, piece *first, piece *end,
                          buffer *stored) {
    *r = (row_reader){{.next = next_rows, .user = r}, .next = first, .end = end};
    for (piece *p = first; p < end; p++) {
        if (!check_piece(s, p, first, end - first)) return false;
        p->place = p - first;
        r->stored.count += p->ids->shape[0];
    }
    if (first->origin)
        r->stored.origin =
            safetensors_rows(first->input, first->origin, (ct_range){0, first->origin->shape[0]});
    cti_stored variable = {
        first->name, first->rows->dtype, {first->whole, first->rows->rank}, .rows = &r->stored};
    return buffer_append(s->ct, stored, &variable, sizeof variable);
}

bool saved_rows_list(saved_rows *s, buffer *stored) {
    piece *pieces = s->pieces.data;
    size_t count = count_pieces(s);
    if (count) qsort(pieces, count, sizeof *pieces, by_name_and_place);
    if (!(s->readers = ct_alloc(s->ct, count, sizeof *s->readers))) return false;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && !strcmp(pieces[end].name, pieces[first].name)) end++;
        if (!list_variable(s, &s->readers[first], pieces + first, pieces + end, stored))
            return false;
    }
    if (stored->size)
        qsort(stored->data, stored->size / sizeof(cti_stored), sizeof(cti_stored), by_name);
    return !ct_failed(s->ct);
}

void saved_rows_free(saved_rows *s) {
    piece *pieces = s->pieces.data;
    for (size_t i = 0; i < count_pieces(s); i++) ct_free(s->ct, pieces[i].name);
    ct_free(s->ct, pieces);
    ct_free(s->ct, s->readers);
}
