/* Exchanges within a group of ranks, and messages between two of them. */
#include "ops/collective.h"

#include "base/parallel.h"
#include "ir/edit.h"
#include "ir/validate.h"

#include <inttypes.h>

static const attr_schema exchange_schema = {sizeof(exchange_attrs),
                                            {ATTR_FIELD(exchange_attrs, mesh, ATTR_OBJECT),
                                             ATTR_FIELD(exchange_attrs, over, ATTR_INT),
                                             ATTR_FIELD(exchange_attrs, joined, ATTR_INT),
                                             ATTR_FIELD(exchange_attrs, joined_size, ATTR_INT),
                                             ATTR_FIELD(exchange_attrs, joined_blocks, ATTR_INT),
                                             ATTR_FIELD(exchange_attrs, split, ATTR_INT),
                                             ATTR_FIELD(exchange_attrs, split_blocks, ATTR_INT),
                                             ATTR_FIELD(exchange_attrs, tag, ATTR_INT)}};

static const attr_schema message_schema = {
    sizeof(message_attrs),
    {ATTR_FIELD(message_attrs, mesh, ATTR_OBJECT), ATTR_FIELD(message_attrs, over, ATTR_INT),
     ATTR_FIELD(message_attrs, peer, ATTR_INT), ATTR_FIELD(message_attrs, tag, ATTR_INT)}};

cti_transfer_kind exchange_kind(const exchange_attrs *a) {
    if (a->joined < 0) return a->split < 0 ? CTI_ALL_REDUCE : CTI_REDUCE_SCATTER;
    return a->split < 0 ? CTI_ALL_GATHER : CTI_ALL_TO_ALL;
}

const char *exchange_name(const exchange_attrs *a) {
    static const char *const names[] = {[CTI_ALL_REDUCE] = "all_reduce",
                                        [CTI_ALL_GATHER] = "all_gather",
                                        [CTI_REDUCE_SCATTER] = "reduce_scatter",
                                        [CTI_ALL_TO_ALL] = "all_to_all"};
    return names[exchange_kind(a)];
}

static ct_range share_of(const exchange_attrs *a, int64_t size, int64_t blocks, int64_t place) {
    if (!size) return (ct_range){0};
    int64_t ranks = group_size(a->mesh, (int)a->over), block = size / blocks;
    return (ct_range){part_start(blocks, ranks, place) * block,
                      part_start(blocks, ranks, place + 1) * block};
}

ct_range joined_share(const exchange_attrs *a, int64_t place) {
    return share_of(a, a->joined_size, a->joined_blocks, place);
}

static int64_t split_size(const exchange_attrs *a, const shape *x) {
    return a->split == a->joined ? a->joined_size : x->dims[a->split];
}

ct_range split_share(const exchange_attrs *a, const shape *x, int64_t place) {
    return share_of(a, split_size(a, x), a->split_blocks, place);
}

static int64_t length_of(ct_range r) { return r.stop - r.start; }
static int64_t own_place(const exchange_attrs *a) { return group_place(a->mesh, (int)a->over); }

ir_type exchanged_type(const exchange_attrs *a, const ir_type *x) {
    ir_type y = *x;
    if (a->joined >= 0) y.shape.dims[a->joined] = a->joined_size;
    if (a->split >= 0) y.shape.dims[a->split] = length_of(split_share(a, &x->shape, own_place(a)));
    return y;
}

ir_type exchange_buffer_type(const exchange_attrs *a, const ir_type *x) {
    ir_type y = exchanged_type(a, x);
    int64_t sent = exchange_kind(a) == CTI_ALL_GATHER ? 0 : type_count(x);
    return tensor_type(x->dtype, (shape){1, {sent + (a->joined < 0 ? 0 : type_count(&y))}});
}

bool check_group(error *e, const char *who, const ct_mesh *mesh, int64_t over) {
    return (mesh && over >= WHOLE_MESH && over < mesh->axes) ||
           fail(e, CT_ERROR_ARGUMENT, "%s: it needs a mesh with an axis %" PRId64, who, over);
}

static bool check_blocks(error *e, const char *who, int64_t size, int64_t blocks) {
    return !size || (size > 0 && blocks > 0 && size % blocks == 0) ||
           fail(e, CT_ERROR_ARGUMENT,
                "%s: an axis of size %" PRId64 " cannot have %" PRId64 " blocks", who, size,
                blocks);
}

static bool check_joined(error *e, const char *who, const exchange_attrs *a, const ir_type *x) {
    if (!check_blocks(e, who, a->joined_size, a->joined_blocks)) return false;
    int64_t length = length_of(joined_share(a, own_place(a)));
    return x->shape.dims[a->joined] == length ||
           fail(e, CT_ERROR_ARGUMENT,
                "%s: this rank's share of %" PRId64 " positions is %" PRId64 ", but axis %" PRId64
                " of %s has %" PRId64,
                who, a->joined_size, length, a->joined, type_name(x).text,
                x->shape.dims[a->joined]);
}

static bool check_exchange(error *e, const exchange_attrs *a, const ir_type *x) {
    const char *who = exchange_name(a);
    if (!check_group(e, who, a->mesh, a->over)) return false;
    if (x->kind != TYPE_TENSOR || a->joined < -1 || a->joined >= x->shape.rank || a->split < -1 ||
        a->split >= x->shape.rank)
        return fail(e, CT_ERROR_ARGUMENT,
                    "%s: cannot join axis %" PRId64 " and split axis %" PRId64 " of %s", who,
                    a->joined, a->split, type_name(x).text);
    if (a->joined < 0 && (x->dtype == CT_BOOL || dtype_is_half(x->dtype)))
        return fail(e, CT_ERROR_ARGUMENT, "%s: cannot sum %s; cast it first", who,
                    type_name(x).text);
    if (a->joined >= 0 && !check_joined(e, who, a, x)) return false;
    if (a->split >= 0 && !check_blocks(e, who, split_size(a, &x->shape), a->split_blocks))
        return false;
    ir_type y = exchanged_type(a, x);
    return type_check(&y, who, e);
}

static bool infer_exchange(const infer_args *a, ir_type *out) {
    const exchange_attrs *how = a->attrs;
    if (how->tag) return infer_fail(a, "only its halves can have a tag");
    if (!check_exchange(a->error, how, a->in[0])) return false;
    *out = exchanged_type(how, a->in[0]);
    return true;
}

/* Halves travel as they are, unless they are to be added. */
static ct_tensor exchange(ct_tensor x, const exchange_attrs *a) {
    if (a->joined >= 0) return apply1(&op_exchange, x, a);
    return narrowed(apply1(&op_exchange, widened(x), a), ct_dtype_of(x));
}

ct_tensor or_zeros(const ct_mesh *mesh, ct_tensor cotangent, const ir_type *type) {
    return cotangent.context ? cotangent : ct_full(mesh->ct, type->dtype, dims_of(&type->shape), 0);
}

/* Joining and splitting are each other's transposes, as are summing and giving to all. */
static void exchange_grad(const grad_args *g, ct_tensor *dx) {
    const exchange_attrs *a = g->attrs;
    ir_type y = exchanged_type(a, g->types[0]);
    dx[0] = exchange(or_zeros(a->mesh, g->dout[0], &y),
                     &(exchange_attrs){
                         .mesh = a->mesh,
                         .over = a->over,
                         .joined = a->split,
                         .joined_size = a->split < 0 ? 0 : split_size(a, &g->types[0]->shape),
                         .joined_blocks = a->split_blocks,
                         .split = a->joined,
                         .split_blocks = a->joined_blocks,
                     });
}

const op_def op_exchange = {
    .name = "exchange",
    .inputs = 1,
    .flags = OP_COLLECTIVE | OP_TAKES_HALVES,
    .attrs = &exchange_schema,
    .infer = infer_exchange,
    .grad = exchange_grad,
};

static bool infer_start(const infer_args *a, ir_type *out) {
    if (!check_exchange(a->error, a->attrs, a->in[1])) return false;
    out[0] = token_type();
    out[1] = exchange_buffer_type(a->attrs, a->in[1]);
    return true;
}

const op_def op_start_exchange = {
    .name = "start_exchange",
    .inputs = 2,
    .outputs = 2,
    .flags = OP_COLLECTIVE | OP_EFFECT,
    .attrs = &exchange_schema,
    .infer = infer_start,
};

/* For a node that takes a token first, and gives a token and a tensor. */
static bool verify_operands(const ir_node *node, int inputs) {
    return (node->input_count == inputs && ir_has_token(node) && node->output_count == 2 &&
            node->outputs[0]->type.kind == TYPE_TOKEN &&
            node->outputs[1]->type.kind == TYPE_TENSOR) ||
           fail(ir_error(node->parent->module), CT_ERROR_ARGUMENT,
                "%s: it must take a token%s, and give a token and a tensor", node->op->name,
                inputs > 1 ? " and a buffer" : "");
}

static bool verify_finish(const ir_node *node) {
    if (!verify_operands(node, 2)) return false;
    const ir_node *start = ir_made_by(node->inputs[1], &op_start_exchange);
    if (!start || !attrs_equal(&exchange_schema, start->attrs, node->attrs))
        return ir_malformed(node, "its buffer must come straight from its own start");
    ir_type y = exchanged_type(node->attrs, &start->inputs[1]->type);
    return ir_expect_type(node, "output", 1, node->outputs[1], &y);
}

const op_def op_finish_exchange = {
    .name = "finish_exchange",
    .flags = OP_COLLECTIVE | OP_EFFECT,
    .attrs = &exchange_schema,
    .verify = verify_finish,
};

static bool check_message(error *e, const char *who, const message_attrs *a) {
    if (!check_group(e, who, a->mesh, a->over)) return false;
    int64_t ranks = group_size(a->mesh, (int)a->over);
    return (ranks > 1 && a->peer >= 0 && a->peer < ranks) ||
           fail(e, CT_ERROR_ARGUMENT, "%s: a group of %" PRId64 " has no peer %" PRId64, who, ranks,
                a->peer);
}

static bool infer_send(const infer_args *a, ir_type *out) {
    *out = token_type();
    if (a->in[1]->kind != TYPE_TENSOR)
        return infer_fail(a, "%s is not a tensor", type_name(a->in[1]).text);
    return check_message(a->error, "send", a->attrs);
}

const op_def op_send = {
    .name = "send",
    .inputs = 2,
    .flags = OP_COLLECTIVE | OP_EFFECT,
    .attrs = &message_schema,
    .infer = infer_send,
};

static bool verify_receive(const ir_node *node) {
    return verify_operands(node, 1) &&
           check_message(ir_error(node->parent->module), "receive", node->attrs);
}

const op_def op_receive = {
    .name = "receive",
    .flags = OP_COLLECTIVE | OP_EFFECT,
    .attrs = &message_schema,
    .verify = verify_receive,
};

op_family collective_ops = {&op_exchange, &op_start_exchange, &op_finish_exchange,
                            &op_send,     &op_receive,        &op_swap_edges,
                            NULL};

static ir_node *emit_inferred(ir_builder b, const op_def *op, ir_value **token, ir_value *x,
                              const void *attrs) {
    ir_node *node = ir_emit_node(b, op, (ir_value *[]){*token, x}, attrs);
    *token = node ? node->outputs[0] : NULL;
    return node;
}

/* `input` may be NULL. */
static ir_value *emit_declared(ir_builder b, const op_def *op, ir_value **token, ir_value *input,
                               const void *attrs, const ir_type *type) {
    ir_node *node = *token ? ir_add_node(b, op, attrs, input ? 2 : 1, 2) : NULL;
    if (!node) return *token = NULL;
    node->inputs[0] = *token;
    if (input) node->inputs[1] = input;
    node->outputs[0]->type = token_type();
    node->outputs[1]->type = *type;
    *token = node->outputs[0];
    return ir_validate_node(node) ? node->outputs[1] : NULL;
}

ir_node *emit_start_exchange(ir_builder b, ir_value **token, ir_value *x, const exchange_attrs *a) {
    return emit_inferred(b, &op_start_exchange, token, x, a);
}

ir_value *emit_finish_exchange(ir_builder b, ir_value **token, const ir_node *start) {
    if (!start) return NULL;
    ir_type y = exchanged_type(start->attrs, &start->inputs[1]->type);
    return emit_declared(b, &op_finish_exchange, token, start->outputs[1], start->attrs, &y);
}

bool emit_send(ir_builder b, ir_value **token, ir_value *x, const message_attrs *a) {
    return emit_inferred(b, &op_send, token, x, a);
}

ir_value *emit_receive(ir_builder b, ir_value **token, const ir_type *type,
                       const message_attrs *a) {
    return type ? emit_declared(b, &op_receive, token, NULL, a, type) : NULL;
}

/* ---- The public functions ---- */

/* A call, while its arguments are read. */
typedef struct request {
    const char *who;
    ct_tensor x;
    const ir_type *type;
    exchange_attrs attrs; /* An all-reduce, until it is given axes. */
} request;

static bool read_request(request *r, const char *who, ct_tensor x, const ct_mesh *mesh,
                         const char *over) {
    ct_context *ct = x.context ? x.context : ct_mesh_context(mesh);
    int axis;
    *r = (request){who, x, operand_type(ct, x, who), {mesh, .joined = -1, .split = -1}};
    if (!r->type || !read_mesh_axis(ct, who, mesh, over, &axis)) return false;
    r->attrs.over = axis;
    return true;
}

static bool read_joined(request *r, int64_t axis, int64_t size) {
    ct_context *ct = r->x.context;
    exchange_attrs *a = &r->attrs;
    if (!read_axis(ct, r->who, r->type, &axis)) return false;
    if (size < 0)
        return fail(context_error(ct), CT_ERROR_ARGUMENT, "%s: the size %" PRId64 " is negative",
                    r->who, size);
    if (!size &&
        __builtin_mul_overflow(r->type->shape.dims[axis], group_size(a->mesh, (int)a->over), &size))
        return refuse_size(context_error(ct), true, "%s: the size of the result overflows", r->who);
    a->joined = axis;
    a->joined_size = a->joined_blocks = size;
    return true;
}

static bool read_split(request *r, int64_t axis) {
    if (!read_axis(r->x.context, r->who, r->type, &axis)) return false;
    r->attrs.split = axis;
    r->attrs.split_blocks = split_size(&r->attrs, &r->type->shape);
    return true;
}

static ct_tensor answer(const request *r, bool is_valid) {
    ct_context *ct = r->x.context ? r->x.context : ct_mesh_context(r->attrs.mesh);
    if (!is_valid) return poison(ct);
    composite c = composite_begin(ct, r->who);
    return composite_end(c, exchange(r->x, &r->attrs));
}

ct_tensor ct_all_reduce(ct_tensor x, const ct_mesh *mesh, const char *over) {
    request r;
    return answer(&r, read_request(&r, "all_reduce", x, mesh, over));
}

ct_tensor ct_all_gather(ct_tensor x, const ct_mesh *mesh, const char *over, int64_t axis,
                        int64_t size) {
    request r;
    return answer(&r, read_request(&r, "all_gather", x, mesh, over) && read_joined(&r, axis, size));
}

ct_tensor ct_reduce_scatter(ct_tensor x, const ct_mesh *mesh, const char *over, int64_t axis) {
    request r;
    return answer(&r, read_request(&r, "reduce_scatter", x, mesh, over) && read_split(&r, axis));
}

ct_tensor ct_all_to_all(ct_tensor x, const ct_mesh *mesh, const char *over, int64_t split,
                        int64_t joined, int64_t size) {
    request r;
    return answer(&r, read_request(&r, "all_to_all", x, mesh, over) &&
                          read_joined(&r, joined, size) && read_split(&r, split));
}

ct_tensor ct_take_share(ct_tensor x, const ct_mesh *mesh, const char *over, int64_t axis) {
    request r;
    if (!read_request(&r, "take_share", x, mesh, over) || !read_split(&r, axis))
        return answer(&r, false);
    ct_range mine = split_share(&r.attrs, &r.type->shape, own_place(&r.attrs));
    return ct_slice(x, axis, mine.start, mine.stop);
}
