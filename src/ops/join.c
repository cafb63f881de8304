/* Operators that lay a tensor beside zeros or beside another. */
#include "ir/validate.h"
#include "ops/ops.h"

#include <inttypes.h>
#include <string.h>

static const attr_schema pad_schema = {sizeof(pad_attrs),
                                       {ATTR_FIELD(pad_attrs, axis, ATTR_INT),
                                        ATTR_FIELD(pad_attrs, before, ATTR_INT),
                                        ATTR_FIELD(pad_attrs, after, ATTR_INT)}};

static bool infer_pad(const infer_args *a, ir_type *out) {
    const pad_attrs *p = a->attrs;
    *out = *a->in[0];
    if (!infer_axis(a, p->axis, out->shape.rank)) return false;
    if (p->before < 0 || p->after < 0 || p->before > MAX_ELEMENTS || p->after > MAX_ELEMENTS)
        return refuse_size(a->error, p->before >= 0 && p->after >= 0,
                           "%s: cannot add %" PRId64 " and %" PRId64 " zeros", a->op->name,
                           p->before, p->after);
    out->shape.dims[p->axis] += p->before + p->after;
    return true;
}

static void pad_reference(const kernel_args *k) {
    const pad_attrs *p = k->attrs;
    const shape *s = &k->in->type->shape;
    int axis = (int)p->axis;
    size_t unit = (size_t)shape_product(s, axis + 1, s->rank) * ct_dtype_size(k->in->type->dtype);
    size_t before = (size_t)p->before * unit, after = (size_t)p->after * unit;
    size_t middle = (size_t)s->dims[axis] * unit;
    for (size_t i = 0; i < (size_t)shape_product(s, 0, axis); i++) {
        char *row = (char *)k->out->data + i * (before + middle + after);
        memset(row, 0, before);
        if (middle) memcpy(row + before, (const char *)k->in->data + i * middle, middle);
        memset(row + before + middle, 0, after);
    }
}

static void pad_grad(const grad_args *g, ct_tensor *dx) {
    const pad_attrs *p = g->attrs;
    dx[0] = ct_slice(g->dout[0], p->axis, p->before, p->before + g->types[0]->shape.dims[p->axis]);
}

const op_def op_pad = {
    .name = "pad",
    .inputs = 1,
    .flags = OP_TAKES_HALVES | OP_ALONG_AXES,
    .attrs = &pad_schema,
    .infer = infer_pad,
    .reference = pad_reference,
    .grad = pad_grad,
};

static bool infer_add_padded(const infer_args *a, ir_type *out) {
    infer_args part = *a;
    part.in++;
    return infer_floats(a) && infer_pad(&part, out) &&
           (type_equal(out, a->in[0]) ||
            infer_fail(a, "%s does not pad to %s", type_name(a->in[1]).text,
                       type_name(a->in[0]).text));
}

static void add_padded_reference(const kernel_args *k) {
    const pad_attrs *p = k->attrs;
    const shape *s = &k->out->type->shape;
    int64_t unit = shape_product(s, (int)p->axis + 1, s->rank), whole = s->dims[p->axis] * unit;
    int64_t part = k->in[1].type->shape.dims[p->axis] * unit,
            rows = shape_product(s, 0, (int)p->axis);
    if (k->out->data != k->in->data) memcpy(k->out->data, k->in->data, type_bytes(k->out->type));
    for (int64_t i = 0; i < rows; i++)
        add_reals(k->out->type->dtype, k->out->data, i * whole + p->before * unit, k->in[1].data,
                  i * part, part);
}

static void add_padded_grad(const grad_args *g, ct_tensor *dx) {
    grad_args part = *g;
    part.types++;
    dx[0] = g->dout[0];
    pad_grad(&part, dx + 1);
}

const op_def op_add_padded = {
    .name = "add_padded",
    .inputs = 2,
    .flags = OP_IN_PLACE | OP_TAKES_HALVES | OP_ALONG_AXES,
    .attrs = &pad_schema,
    .infer = infer_add_padded,
    .reference = add_padded_reference,
    .grad = add_padded_grad,
};

static const attr_schema concat_schema = {sizeof(concat_attrs),
                                          {ATTR_FIELD(concat_attrs, axis, ATTR_INT)}};

static int64_t concat_axis(const void *attrs) { return ((const concat_attrs *)attrs)->axis; }

static bool infer_concat(const infer_args *a, ir_type *out) {
    int64_t axis = concat_axis(a->attrs);
    const shape *second = &a->in[1]->shape;
    *out = *a->in[0];
    if (!infer_same_dtype(a, 0) || !infer_axis(a, axis, out->shape.rank)) return false;
    out->shape.dims[axis] = second->dims[axis];
    if (!shape_equal(&out->shape, second))
        return infer_fail(a, "%s and %s differ on an axis other than %" PRId64,
                          type_name(a->in[0]).text, type_name(a->in[1]).text, axis);
    out->shape.dims[axis] += a->in[0]->shape.dims[axis];
    return true;
}

static void concat_reference(const kernel_args *k) {
    size_t rows = (size_t)shape_product(&k->out->type->shape, 0, (int)concat_axis(k->attrs));
    size_t first = type_bytes(k->in[0].type) / rows, second = type_bytes(k->in[1].type) / rows;
    for (size_t i = 0; i < rows; i++) {
        char *row = (char *)k->out->data + i * (first + second);
        memcpy(row, (const char *)k->in[0].data + i * first, first);
        memcpy(row + first, (const char *)k->in[1].data + i * second, second);
    }
}

static void concat_grad(const grad_args *g, ct_tensor *dx) {
    int64_t axis = concat_axis(g->attrs), split = g->types[0]->shape.dims[axis];
    if (g->needs[0]) dx[0] = ct_slice(g->dout[0], axis, 0, split);
    if (g->needs[1]) dx[1] = ct_slice(g->dout[0], axis, split, ct_dim(g->dout[0], axis));
}

const op_def op_concat = {
    .name = "concat",
    .inputs = 2,
    .flags = OP_TAKES_HALVES | OP_ALONG_AXES,
    .attrs = &concat_schema,
    .infer = infer_concat,
    .reference = concat_reference,
    .grad = concat_grad,
};

static bool verify_join(const ir_node *node) {
    error *e = ir_error(node->parent->module);
    if (node->input_count < 2 || node->output_count != 1)
        return ir_malformed(node, "it takes several parts, and gives one result");
    ir_type whole = node->inputs[0]->type;
    for (int i = 0; i < node->input_count; i++) {
        const ir_type *part = &node->inputs[i]->type, so_far = whole;
        if (!type_count(part)) return fail(e, CT_ERROR_ARGUMENT, "join: part %d is empty", i);
        if (i && !op_infer(&op_concat, (const ir_type *[]){&so_far, part}, node->attrs, &whole, e))
            return false;
    }
    return ir_expect_type(node, "output", 0, node->outputs[0], &whole);
}

const op_def op_join = {.name = "join", .attrs = &concat_schema, .verify = verify_join};

op_family join_ops = {&op_pad, &op_add_padded, &op_concat, &op_join, NULL};

ct_tensor ct_pad(ct_tensor x, int64_t axis, int64_t before, int64_t after) {
    const ir_type *type = operand_type(x.context, x, "pad");
    if (!type || !read_axis(x.context, "pad", type, &axis)) return poison(x.context);
    return apply1(&op_pad, x, &(pad_attrs){axis, before, after});
}

/* In halves, so that each element is copied a logarithmic number of times. */
static ct_tensor join_halves(const ct_tensor *parts, size_t count, int64_t axis, bool stacks) {
    if (count == 1) return stacks ? ct_unsqueeze(*parts, axis) : *parts;
    ct_scope scope = ct_scope_open(context_among(parts, count));
    ct_tensor first = join_halves(parts, count / 2, axis, stacks);
    ct_tensor second = join_halves(parts + count / 2, count - count / 2, axis, stacks);
    return ct_scope_return(scope, apply2(&op_concat, first, second, &(concat_attrs){axis}));
}

ct_tensor ct_concat(const ct_tensor *parts, size_t count, int64_t axis) {
    if (!parts || !count) return CT_NONE;
    ct_context *ct = context_among(parts, count);
    const ir_type *type = operand_type(ct, parts[0], "concat");
    if (!type || !read_axis(ct, "concat", type, &axis)) return poison(ct);
    if (count == 1) return handle_new(ct, operand_get(ct, parts[0], "concat"));
    return join_halves(parts, count, axis, false);
}

ct_tensor ct_stack(const ct_tensor *parts, size_t count, int64_t axis) {
    if (!parts || !count) return CT_NONE;
    ct_context *ct = context_among(parts, count);
    const ir_type *first = operand_type(ct, parts[0], "stack");
    if (!first || !read_new_axis(ct, "stack", first, &axis)) return poison(ct);
    for (size_t i = 1; i < count; i++) {
        const ir_type *type = operand_type(ct, parts[i], "stack");
        if (!type) return poison(ct);
        if (type->dtype != first->dtype || !shape_equal(&type->shape, &first->shape))
            return ct_fail(ct, CT_ERROR_ARGUMENT, "stack: part %zu is %s, but part 0 is %s", i,
                           type_name(type).text, type_name(first).text);
    }
    composite c = composite_begin(ct, "stack");
    return composite_end(c, join_halves(parts, count, axis, true));
}
