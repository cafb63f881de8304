/* Class labels: checking them, and using one for each row. */
#include "ops/indexing.h"

#include <inttypes.h>
#include <string.h>

static const attr_schema label_schema = {sizeof(label_attrs),
                                         {ATTR_FIELD(label_attrs, classes, ATTR_INT)}};

static bool infer_check_labels(const infer_args *a, ir_type *out) {
    *out = tensor_type(CT_I64, a->in[0]->shape);
    return infer_integers(a, a->in[0], "labels");
}

static void check_labels_reference(const kernel_args *k) {
    int64_t classes = ((const label_attrs *)k->attrs)->classes, bad = first_outside(k->in, classes);
    if (bad >= 0)
        fail(k->error, CT_ERROR_INDEX,
             "label %" PRId64 " at position %" PRId64 " is out of range for %" PRId64
             " classes, which count from 0",
             index_at(k->in, bad), bad, classes);
    copy_indices(k->out->data, k->in);
}

/* The labels as i64. With the check on its own, what follows it cannot fail, and can be fused. */
const op_def op_check_labels = {
    .name = "check_labels",
    .inputs = 1,
    .flags = OP_FALLIBLE | OP_NO_GRADIENT,
    .attrs = &label_schema,
    .infer = infer_check_labels,
    .reference = check_labels_reference,
    .split = split_everywhere,
};

typedef struct pick_attrs {
    int64_t axis; /* The last. */
} pick_attrs;

static const attr_schema pick_schema = {sizeof(pick_attrs),
                                        {ATTR_FIELD(pick_attrs, axis, ATTR_INT)}};

static bool infer_pick(const infer_args *a, ir_type *out) {
    int64_t axis = ((const pick_attrs *)a->attrs)->axis;
    *out = *a->in[0];
    if (!infer_integers(a, a->in[1], "labels") || !infer_axis(a, axis, out->shape.rank))
        return false;
    out->shape.dims[axis] = 1;
    return (axis == out->shape.rank - 1 && shape_equal(&out->shape, &a->in[1]->shape)) ||
           infer_fail(a, "%s is not one label for each row of %s", type_name(a->in[1]).text,
                      type_name(a->in[0]).text);
}

static void pick_reference(const kernel_args *k) {
    int64_t classes = k->in->type->shape.dims[((const pick_attrs *)k->attrs)->axis];
    memset(k->out->data, 0, type_bytes(k->out->type));
    for (int64_t i = 0, rows = type_count(k->out->type); i < rows; i++) {
        int64_t label = index_at(&k->in[1], i);
        if (label >= 0 && label < classes) copy_elements(k->out, i, k->in, i * classes + label, 1);
    }
}

/* Unlike a gather, it cannot fail and sees one row at a time, so it can run in blocks. It has no
 * rule, since it is only made after differentiation. */
const op_def op_pick = {
    .name = "pick",
    .inputs = 2,
    .flags = OP_TAKES_HALVES | OP_ALONG_AXES,
    .attrs = &pick_schema,
    .infer = infer_pick,
    .reference = pick_reference,
};

op_family label_ops = {&op_check_labels, &op_pick, NULL};

ct_tensor checked_labels(ct_tensor labels, int64_t classes) {
    return apply1(&op_check_labels, labels, &(label_attrs){classes});
}

ct_tensor picked_by(ct_tensor x, ct_tensor labels) {
    return apply2(&op_pick, x, labels, &(pick_attrs){ct_shape(x).count - 1});
}

ct_tensor ct_one_hot(ct_tensor labels, int64_t classes) {
    ct_context *ct = labels.context;
    const ir_type *type = operand_type(ct, labels, "one_hot");
    if (!type) return poison(ct);
    int64_t column[MAX_RANK + 1];
    memcpy(column, type->shape.dims, sizeof type->shape.dims);
    column[type->shape.rank] = 1;

    composite c = composite_begin(ct, "one_hot");
    ct_tensor positions = ct_iota(ct, CT_DIMS(classes));
    ct_tensor checked = checked_labels(labels, classes);
    checked = ct_reshape(checked, (ct_dims){column, type->shape.rank + 1});
    return composite_end(c, ct_equal(checked, positions));
}
