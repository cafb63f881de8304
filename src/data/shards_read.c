/* Finds the parts of each variable among the shards, and reads any box of one. The files are
 * mapped, so a rank takes from the disk only their headers and what it asks for. */
#include "json_file.h"
#include "shards.h"

#include <cotan-private/stored.h>
#include <cotan/value.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

typedef struct shard {
    struct shard *earlier;
    char *path;
    array_file arrays;
    input_file input; /* Open only if it has cached tables, whose rows are read from here. */
} shard;

typedef struct part {
    const stored_array *array;
    mapping file;
    int64_t whole[CT_MAX_RANK];
    ct_range ranges[CT_MAX_RANK];
} part;

/* The parts of one variable. */
typedef struct assembly {
    const shard_set *set;
    const part *first, *end;
} assembly;

#define REFUSE(f, ...) fail_on_file((f)->ct, (f)->path, CT_ERROR_FILE, "damaged: " __VA_ARGS__)

/* With no `place`, the array is the whole variable. */
static bool add_part(shard_set *s, const array_file *f, const stored_array *a,
                     const json_t *place) {
    const array_header *h = &a->header;
    part p = {a, .file = f->whole};
    int64_t start[CT_MAX_RANK] = {0};
    memcpy(p.whole, h->shape, sizeof p.whole);
    if (place && !(json_to_dims(json_object_get(place, "whole"), h->rank, p.whole) &&
                   json_to_dims(json_object_get(place, "start"), h->rank, start)))
        return REFUSE(f,
                      "the part of \"%s\" needs a \"whole\" and a \"start\" for each of its axes",
                      a->name);
    for (int64_t i = 0; i < h->rank; i++) {
        if (start[i] > p.whole[i] - h->shape[i])
            return REFUSE(f, "the part of \"%s\" lies outside the whole, on axis %" PRId64, a->name,
                          i);
        p.ranges[i] = (ct_range){start[i], start[i] + h->shape[i]};
    }
    return buffer_append(s->ct, &s->parts, &p, sizeof p);
}

static bool add_parts(shard_set *s, const array_file *f, const char *name) {
    const char *own_name = json_string_value(json_object_get(f->metadata, SHARD_KEY));
    const char *text = json_string_value(json_object_get(f->metadata, PARTS_KEY));
    if (!own_name || !text)
        return fail_on_file(s->ct, f->path, CT_ERROR_FILE,
                            "not a shard: its metadata lacks \"" SHARD_KEY "\" or \"" PARTS_KEY
                            "\"");
    if (strcmp(own_name, name) != 0)
        return fail_on_file(s->ct, f->path, CT_ERROR_FILE,
                            "it was saved as %s, so it does not belong here", own_name);
    json_t *places = parse_json(s->ct, text, strlen(text), JSON_REJECT_DUPLICATES, NULL);
    bool ok = json_is_object(places) || REFUSE(f, "\"" PARTS_KEY "\" is not a JSON object");
    for (size_t i = 0; ok && i < f->count; i++)
        ok = is_of_cached_table(f, &f->arrays[i]) ||
             add_part(s, f, &f->arrays[i], json_object_get(places, f->arrays[i].name));
    json_decref(places);
    return ok;
}

static bool add_file(shard_set *s, const char *name) {
    shard *file = ct_alloc(s->ct, 1, sizeof *file);
    if (!file) return false;
    *file = (shard){s->last, .path = path_in(s->ct, s->folder, name)};
    s->last = file;
    file->input = input_open(s->ct, file->path);
    array_file *f = &file->arrays;
    *f = (array_file){s->ct, file->path, SAFETENSORS_FILE, .whole = map_file(&file->input)};
    if (!safetensors_list(f, &file->input) || !add_parts(s, f, name)) return false;
    if (json_object_get(f->metadata, CACHED_KEY)) return saved_rows_add(&s->rows, f, &file->input);
    input_close(&file->input);
    file->input.descriptor = -1;
    return true;
}

static int by_name_and_place(const void *first, const void *second) {
    const part *a = first, *b = second;
    int order = strcmp(a->array->name, b->array->name);
    for (int i = 0; !order && i < CT_MAX_RANK; i++)
        order =
            (a->ranges[i].start > b->ranges[i].start) - (a->ranges[i].start < b->ranges[i].start);
    return order;
}

static bool refuse_parts(const shard_set *s, const part *p, const char *fault) {
    return fail_on_file(s->ct, s->folder, CT_ERROR_FILE, "damaged: the parts of \"%s\" %s",
                        p->array->name, fault);
}

/* These sorted parts have the same ranges on the axes before `axis`. Along it they must form slabs
 * that follow one another, each of which is filled in the same way. */
static bool check_slabs(const shard_set *s, const part *first, const part *end, int axis) {
    if (axis == first->array->header.rank)
        return end == first + 1 || refuse_parts(s, first, "overlap");
    int64_t covered = 0;
    for (const part *slab = first, *next = first; slab < end; slab = next) {
        ct_range r = slab->ranges[axis];
        while (next < end && !memcmp(&next->ranges[axis], &r, sizeof r)) next++;
        if (r.start != covered)
            return refuse_parts(s, first, r.start < covered ? "overlap" : "leave a gap");
        if (!check_slabs(s, slab, next, axis + 1)) return false;
        covered = r.stop;
    }
    return covered == first->whole[axis] || refuse_parts(s, first, "leave a gap");
}

static bool check_assembly(const assembly *a) {
    const array_header *h = &a->first->array->header;
    for (const part *p = a->first; p < a->end; p++)
        if (p->array->header.dtype != h->dtype || p->array->header.rank != h->rank ||
            memcmp(p->whole, a->first->whole, sizeof p->whole) != 0)
            return refuse_parts(a->set, p, "disagree about its type or shape");
    return check_slabs(a->set, a->first, a->end, 0);
}

static int64_t length_of(ct_range r) { return r.stop - r.start; }

/* Copies what a part and a box have in common, from `axis` on. `from` and `to` count the rows that
 * come before, in the part and in the box. */
static void copy_common(const part *p, const ct_range *box, int axis, int64_t from, int64_t to,
                        char *elements) {
    const array_header *h = &p->array->header;
    ct_range mine = h->rank ? p->ranges[axis] : (ct_range){0, 1},
             wanted = h->rank ? box[axis] : mine;
    int64_t start = mine.start > wanted.start ? mine.start : wanted.start;
    int64_t count = (mine.stop < wanted.stop ? mine.stop : wanted.stop) - start;
    if (count <= 0) return;
    from = from * length_of(mine) + start - mine.start;
    to = to * length_of(wanted) + start - wanted.start;
    if (axis + 1 < h->rank) {
        for (int64_t i = 0; i < count; i++)
            copy_common(p, box, axis + 1, from + i, to + i, elements);
        return;
    }
    size_t size = ct_dtype_size(h->dtype);
    memcpy(elements + (size_t)to * size, p->array->elements + (size_t)from * size,
           (size_t)count * size);
}

static ct_tensor read_box(const ct_range *box, void *user) {
    const assembly *a = user;
    ct_context *ct = a->set->ct;
    const array_header *h = &a->first->array->header;
    int64_t shape[CT_MAX_RANK];
    size_t count = 1;
    for (int64_t i = 0; i < h->rank; i++) count *= (size_t)(shape[i] = length_of(box[i]));
    char *elements = ct_alloc(ct, count, ct_dtype_size(h->dtype));
    for (const part *p = a->first; elements && count && p < a->end; p++) {
        copy_common(p, box, 0, 0, 0, elements);
        release_pages(p->file);
    }
    ct_tensor tensor = ct_tensor_new(ct, h->dtype, (ct_dims){shape, h->rank}, elements);
    ct_free(ct, elements);
    return tensor;
}

static bool assemble(shard_set *s) {
    size_t count = s->parts.size / sizeof(part);
    const part *parts = s->parts.data;
    if (count) qsort(s->parts.data, count, sizeof(part), by_name_and_place);
    assembly *a = s->assemblies = ct_alloc(s->ct, count, sizeof *a);
    if (!a) return false;
    for (size_t first = 0, end = 0; first < count; first = end, a++) {
        const stored_array *array = parts[first].array;
        while (end < count && !strcmp(parts[end].array->name, array->name)) end++;
        *a = (assembly){s, parts + first, parts + end};
        cti_stored variable = {array->name,
                               array->header.dtype,
                               {a->first->whole, array->header.rank},
                               read_box,
                               .user = a};
        if (!check_assembly(a) || !buffer_append(s->ct, &s->stored, &variable, sizeof variable))
            return false;
    }
    return saved_rows_list(&s->rows, &s->stored);
}

bool shards_open(shard_set *s, ct_context *ct, const char *folder, manifest m) {
    *s = (shard_set){ct, folder, .rows = {ct, .path = folder}};
    for (int64_t rank = 0; rank < m.ranks; rank++)
        if (!add_file(s, name_shard(m.generation, rank).text)) return false;
    return assemble(s);
}

void shards_close(shard_set *s) {
    for (shard *file; (file = s->last);) {
        s->last = file->earlier;
        array_file_close(&file->arrays);
        input_close(&file->input);
        ct_free(s->ct, file->path);
        ct_free(s->ct, file);
    }
    saved_rows_free(&s->rows);
    ct_free(s->ct, s->parts.data);
    ct_free(s->ct, s->assemblies);
    ct_free(s->ct, s->stored.data);
}
