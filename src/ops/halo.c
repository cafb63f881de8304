/* The halo exchange: slices and a concat around one operator that swaps edges with two neighbours.
 */
#include "base/util.h"
#include "ops/collective.h"

#include <inttypes.h>

static const attr_schema swap_schema = {
    sizeof(swap_attrs),
    {ATTR_FIELD(swap_attrs, mesh, ATTR_OBJECT), ATTR_FIELD(swap_attrs, over, ATTR_INT),
     ATTR_FIELD(swap_attrs, lower, ATTR_INT), ATTR_FIELD(swap_attrs, upper, ATTR_INT)}};

static bool infer_swap(const infer_args *a, ir_type *out) {
    const swap_attrs *s = a->attrs;
    if (!check_group(a->error, a->op->name, s->mesh, s->over)) return false;
    int64_t ranks = group_size(s->mesh, (int)s->over);
    if (ranks == 1 || s->lower >= ranks || s->upper >= ranks)
        return infer_fail(a, "a group of %" PRId64 " has no neighbours %" PRId64 " and %" PRId64,
                          ranks, s->lower, s->upper);
    out[LOWER] = *a->in[UPPER];
    out[UPPER] = *a->in[LOWER];
    return true;
}

/* A cotangent goes back the way that its edge came, so the operator is its own transpose. */
static void swap_grad(const grad_args *g, ct_tensor *dx) {
    const swap_attrs *s = g->attrs;
    ct_tensor back[] = {or_zeros(s->mesh, g->dout[LOWER], g->types[UPPER]),
                        or_zeros(s->mesh, g->dout[UPPER], g->types[LOWER])};
    apply_all(NULL, &op_swap_edges, back, s, dx);
}

const op_def op_swap_edges = {
    .name = "swap_edges",
    .inputs = 2,
    .outputs = 2,
    .flags = OP_COLLECTIVE | OP_TAKES_HALVES,
    .attrs = &swap_schema,
    .infer = infer_swap,
    .grad = swap_grad,
};

/* ---- The public function ---- */

static const char who[] = "halo_exchange";

/* A call, once its arguments are read. Along the axis, x is lower ghosts, interior, upper ghosts.
 */
typedef struct halo {
    int64_t axis, length;
    ct_range interior;
    swap_attrs swap;
} halo;

static bool is_own_place(const swap_attrs *s, int64_t place) {
    return place == group_place(s->mesh, (int)s->over);
}

static bool read_neighbours(swap_attrs *s, const ct_halo_options *o) {
    error *e = context_error(s->mesh->ct);
    int64_t ranks = group_size(s->mesh, (int)s->over), place = group_place(s->mesh, (int)s->over);
    if (!o->neighbors) {
        s->lower = place > 0 ? place - 1 : o->periodic ? ranks - 1 : -1;
        s->upper = place < ranks - 1 ? place + 1 : o->periodic ? 0 : -1;
        return true;
    }
    s->lower = o->neighbors[LOWER];
    s->upper = o->neighbors[UPPER];
    if (s->lower >= ranks || s->upper >= ranks)
        return fail(e, CT_ERROR_ARGUMENT,
                    "%s: the neighbours %" PRId64 " and %" PRId64
                    " are not both among the group's %" PRId64 " ranks",
                    who, s->lower, s->upper, ranks);
    return is_own_place(s, s->lower) == is_own_place(s, s->upper) ||
           fail(e, CT_ERROR_ARGUMENT,
                "%s: rank %" PRId64 " is its own neighbour on one side, so it must be on both", who,
                place);
}

static bool read_widths(halo *h, const ir_type *x, const int64_t *widths) {
    error *e = context_error(h->swap.mesh->ct);
    h->length = x->shape.dims[h->axis];
    if (widths[LOWER] < 0 || widths[UPPER] < 0 || widths[UPPER] > h->length - widths[LOWER])
        return fail(e, CT_ERROR_ARGUMENT,
                    "%s: axis %" PRId64 " of %s cannot have %" PRId64 " and %" PRId64
                    " ghost cells at its ends",
                    who, h->axis, type_name(x).text, widths[LOWER], widths[UPPER]);
    h->interior = (ct_range){widths[LOWER], h->length - widths[UPPER]};
    int64_t cells = h->interior.stop - h->interior.start;
    int64_t sent =
        max_i64(h->swap.lower < 0 ? 0 : widths[UPPER], h->swap.upper < 0 ? 0 : widths[LOWER]);
    return cells >= sent || fail(e, CT_ERROR_ARGUMENT,
                                 "%s: a neighbour needs %" PRId64 " cells, but axis %" PRId64
                                 " of %s has %" PRId64 " between its ghost cells",
                                 who, sent, h->axis, type_name(x).text, cells);
}

static ct_tensor filled(ct_tensor x, const halo *h) {
    const swap_attrs *s = &h->swap;
    int64_t start = h->interior.start, stop = h->interior.stop;
    /* Each edge is as wide as the ghost cells at the other end, which it fills on a neighbour. */
    ct_tensor edges[] = {ct_slice(x, h->axis, start, start + h->length - stop),
                         ct_slice(x, h->axis, stop - start, stop)};
    ct_tensor ghosts[] = {edges[UPPER], edges[LOWER]};
    if ((s->lower >= 0 || s->upper >= 0) && !is_own_place(s, s->lower))
        apply_all(NULL, &op_swap_edges, edges, s, ghosts);
    ct_tensor parts[] = {s->lower < 0 ? ct_slice(x, h->axis, 0, start) : ghosts[LOWER],
                         ct_slice(x, h->axis, start, stop),
                         s->upper < 0 ? ct_slice(x, h->axis, stop, h->length) : ghosts[UPPER]};
    return ct_concat(parts, COUNT_OF(parts), h->axis);
}

ct_tensor ct_halo_exchange(ct_tensor x, const ct_mesh *mesh, const char *over, int64_t axis,
                           const ct_halo_options *options) {
    ct_context *ct = x.context ? x.context : ct_mesh_context(mesh);
    ct_halo_options o = CT_HALO_DEFAULTS;
    const ir_type *type = operand_type(ct, x, who);
    int group;
    if (!type || !cti_read_options(ct, who, options, &o) ||
        !read_mesh_axis(ct, who, mesh, over, &group) || !read_axis(ct, who, type, &axis))
        return poison(ct);
    halo h = {axis, .swap = {mesh, group, .lower = 0}};
    if (!read_neighbours(&h.swap, &o) || !read_widths(&h, type, o.widths)) return poison(ct);
    composite c = composite_begin(ct, who);
    return composite_end(c, filled(x, &h));
}
