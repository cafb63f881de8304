#include "core/builtin.h"

#include "core/op.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const attr_schema constant_schema = {sizeof(constant_attrs),
                                            {ATTR_FIELD(constant_attrs, value, ATTR_LITERAL)}};

static bool infer_constant(const infer_args *a, ir_type *out) {
    const literal *value = &((const constant_attrs *)a->attrs)->value;
    *out = value->type;
    return value->data || infer_fail(a, "it has no value");
}

const op_def op_constant = {
    .name = "constant",
    .flags = OP_NO_GRADIENT,
    .attrs = &constant_schema,
    .infer = infer_constant,
};

static bool infer_content(const infer_args *a, ir_type *content) {
    *content = tensor_type(a->in[1]->dtype, a->in[1]->shape);
    return a->in[1]->kind == TYPE_VARIABLE ||
           infer_fail(a, "%s is not a variable", type_name(a->in[1]).text);
}

static bool infer_read(const infer_args *a, ir_type *out) {
    out[0] = token_type();
    return infer_content(a, &out[1]);
}

const op_def op_read = {
    .name = "read",
    .inputs = 2,
    .outputs = 2,
    .flags = OP_EFFECT,
    .infer = infer_read,
};

static bool infer_assign(const infer_args *a, ir_type *out) {
    ir_type content;
    *out = token_type();
    return infer_content(a, &content) &&
           (type_equal(&content, a->in[2]) ||
            infer_fail(a, "%s cannot take %s", type_name(a->in[1]).text, type_name(a->in[2]).text));
}

const op_def op_assign = {.name = "assign", .inputs = 3, .flags = OP_EFFECT, .infer = infer_assign};

bool infer_unchanged(const infer_args *a, ir_type *out) {
    *out = *a->in[0];
    return true;
}

const op_def op_stop_gradient = {
    .name = "stop_gradient",
    .inputs = 1,
    .flags = OP_ALIAS | OP_NO_GRADIENT | OP_ALONG_AXES,
    .infer = infer_unchanged,
};

static const attr_schema nan_schema = {
    sizeof(nan_attrs),
    {ATTR_FIELD(nan_attrs, blamed, ATTR_OBJECT), ATTR_FIELD(nan_attrs, backward, ATTR_BOOL)}};

static void check_nans_reference(const kernel_args *k) {
    const nan_attrs *a = k->attrs;
    const ir_type *type = k->in->type;
    for (int64_t i = 0, count = type_count(type); i < count; i++) {
        if (!isnan(load_real(type->dtype, k->in->data, i))) continue;
        fail(k->error, CT_ERROR_NAN, "%s%s gives a NaN, at element %" PRId64 " of %s",
             a->backward ? "the gradient of " : "", a->blamed ? a->blamed->name : "an operator", i,
             type_name(type).text);
        return;
    }
    if (type_count(type)) memcpy(k->out->data, k->in->data, type_bytes(type));
}

static void check_nans_grad(const grad_args *g, ct_tensor *dx) { dx[0] = g->dout[0]; }

const op_def op_check_nans = {
    .name = "check_nans",
    .inputs = 1,
    .flags = OP_FALLIBLE,
    .attrs = &nan_schema,
    .infer = infer_unchanged,
    .reference = check_nans_reference,
    .grad = check_nans_grad,
    .split = split_everywhere,
};

const op_def *const builtin_ops[] = {&op_constant,      &op_read,       &op_assign,
                                     &op_stop_gradient, &op_check_nans, NULL};

const literal *literal_of(const ir_value *value) {
    const ir_node *node = ir_made_by(value, &op_constant);
    return node ? &((const constant_attrs *)node->attrs)->value : NULL;
}

ir_value *emit_constant(ir_builder b, const ir_type *type, const void *data) {
    return ir_emit(b, &op_constant, NULL, &(constant_attrs){{*type, data}});
}

ir_value *emit_scalar(ir_builder b, ct_dtype dtype, double value) {
    void *data = arena_alloc(&b.region->module->arena, 1, ct_dtype_size(dtype));
    if (!data) return NULL;
    store_real(dtype, data, 0, value);
    return emit_constant(b, &(ir_type){.kind = TYPE_TENSOR, .dtype = dtype}, data);
}
