/* A program is compiled for the even shares of ct_share. Ranks that bring other numbers of rows
 * first pass some on, so a new way of dividing a batch needs no new program. */
#include "base/parallel.h"
#include "base/util.h"
#include "driver/parallel.h"
#include "ops/marks.h"

static bool has_rows(const object *leaf) {
    return is_a(leaf, &tensor_class) && type_of(leaf)->shape.rank;
}

typedef struct sharing {
    ct_context *ct;
    const ct_mesh *mesh;
    int axis;
    int64_t ranks, place;
    int64_t count, next; /* Of the arguments that have rows. */
    uint64_t hash;       /* Of their types, without the rows. */
    int64_t *rows;       /* By rank, then by argument. */
    int64_t *sent, *received;
} sharing;

static bool survey(object *leaf, void *user) {
    sharing *s = user;
    if (!has_rows(leaf)) return true;
    ir_type row = type_unstacked(type_of(leaf));
    s->hash = type_hash(s->hash, &row);
    s->count++;
    return true;
}

static bool note_rows(object *leaf, void *user) {
    sharing *s = user;
    if (has_rows(leaf)) s->rows[s->place * s->count + s->next++] = type_of(leaf)->shape.dims[0];
    return true;
}

static int64_t rows_from(const sharing *s, int64_t rank) {
    return s->rows[rank * s->count + s->next];
}

static int64_t rows_before(const sharing *s, int64_t rank) {
    int64_t rows = 0;
    for (int64_t i = 0; i < rank; i++) rows += rows_from(s, i);
    return rows;
}

static ct_range even_share(const sharing *s, int64_t total, int64_t rank) {
    return (ct_range){part_start(total, s->ranks, rank), part_start(total, s->ranks, rank + 1)};
}

static int64_t overlap(ct_range a, ct_range b) {
    return max_i64(0, min_i64(a.stop, b.stop) - max_i64(a.start, b.start));
}

static object *global_leaf(object *leaf, void *user) {
    sharing *s = user;
    if (!has_rows(leaf)) return retain(leaf);
    ir_type type = *type_of(leaf);
    type.shape.dims[0] = rows_before(s, s->ranks);
    s->next++;
    return type_check(&type, "parallel", context_error(s->ct)) ? placeholder_new(s->ct, &type)
                                                               : NULL;
}

/* Counts the elements to and from each rank. False if no rank has any to move. */
static bool count_moves(const sharing *s, int64_t total, int64_t row_size) {
    int64_t first = rows_before(s, s->place);
    ct_range had = {first, first + rows_from(s, s->place)}, other = {0, 0};
    bool moves = false;
    for (int64_t i = 0; i < s->ranks; i++) {
        other = (ct_range){other.stop, other.stop + rows_from(s, i)};
        s->sent[i] = overlap(had, even_share(s, total, i)) * row_size;
        s->received[i] = overlap(other, even_share(s, total, s->place)) * row_size;
        moves |= other.stop != even_share(s, total, i).stop;
    }
    return moves;
}

static object *local_leaf(object *leaf, void *user) {
    sharing *s = user;
    if (!has_rows(leaf)) return retain(leaf);
    ir_type type = *type_of(leaf);
    int64_t total = rows_before(s, s->ranks);
    bool moves = count_moves(s, total, shape_product(&type.shape, 1, type.shape.rank));
    s->next++;
    if (!moves) return retain(leaf);
    ct_range own = even_share(s, total, s->place);
    type.shape.dims[0] = own.stop - own.start;
    tensor *even = tensor_new(s->ct, &type);
    if (!even) return NULL;
    mesh_start(s->mesh, &(cti_transfer){CTI_ALL_TO_ALL, type.dtype, s->axis,
                                        (void *)tensor_elements((tensor *)leaf), even->data,
                                        .counts = s->sent, .received_counts = s->received});
    from_mirror(even->device, even->data, type_bytes(&type));
    return (object *)even;
}

static void exchange_rows(sharing *s, tuple *args, shared_arguments *out) {
    tree_each(&args->object, note_rows, s);
    for (int64_t i = 0; i < s->ranks; i++) s->sent[i] = s->count;
    mesh_start(s->mesh,
               &(cti_transfer){CTI_ALL_GATHER, CT_I64, s->axis, s->rows, .counts = s->sent});
    s->next = 0;
    out->global = (tuple *)tree_map(s->ct, &args->object, global_leaf, s);
    s->next = 0;
    out->local = out->global ? (tuple *)tree_map(s->ct, &args->object, local_leaf, s) : NULL;
    if (out->local) return;
    release(out->global);
    out->global = NULL;
    mesh_end_job(s->mesh);
}

bool gather_shares(ct_context *ct, const ct_mesh *mesh, const char *who, tuple *args,
                   shared_arguments *out) {
    int axis = mesh_find_axis(mesh, DATA_AXIS);
    sharing s = {ct, mesh, axis, mesh->sizes[axis], mesh->place[axis], .hash = 0};
    tree_each(&args->object, survey, &s);
    s.rows = ct_alloc(ct, (size_t)(s.ranks * (s.count + 2)), sizeof *s.rows);
    *out = (shared_arguments){0};
    if (mesh_agree(mesh, (accord){who, s.hash, 0}) && s.rows) {
        s.sent = s.rows + s.ranks * s.count;
        s.received = s.sent + s.ranks;
        exchange_rows(&s, args, out);
    }
    ct_free(ct, s.rows);
    return out->local;
}
