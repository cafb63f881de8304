/* The fused update of the Adam family. Its decomposition is the specification of its kernels, to
 * the bit. */
#include "ops/adam.h"

#include "ir/validate.h"
#include "ops/ops.h"

static const attr_schema adam_schema = {sizeof(adam_attrs),
                                        {ATTR_FIELD(adam_attrs, updates, ATTR_INT),
                                         ATTR_FIELD(adam_attrs, form, ATTR_INT),
                                         ATTR_FIELD(adam_attrs, subtracts, ATTR_BOOL)}};

static bool verify_update(const ir_node *node, int update, int inputs) {
    int first = update * inputs;
    const ir_type *type = &node->inputs[first]->type;
    if (!type_is_float(type) || dtype_is_half(type->dtype) || !type_count(type) ||
        type->dtype != node->inputs[0]->type.dtype)
        return ir_malformed(node, "its parameters must have elements, and be all f32 or all f64");
    for (int i = first; i < first + ADAM_ARRAYS; i++)
        if (!ir_expect_type(node, "input", i, node->inputs[i], type)) return false;
    for (int i = first + ADAM_ARRAYS; i < first + inputs; i++) {
        const ir_type *c = &node->inputs[i]->type;
        if (!type_is_float(c) || c->dtype != type->dtype || type_count(c) != 1 ||
            c->shape.rank > type->shape.rank)
            return ir_malformed(node, "a coefficient must be one element of its parameter's type");
    }
    for (int i = update * ADAM_OUTPUTS; i < (update + 1) * ADAM_OUTPUTS; i++)
        if (!ir_expect_type(node, "output", i, node->outputs[i], type)) return false;
    return true;
}

static bool verify_adam(const ir_node *node) {
    const adam_attrs *a = node->attrs;
    if (a->form < 0 || a->form >> ADAM_COEFFICIENTS || !adam_has(a->form, ADAM_EPSILON))
        return ir_malformed(node, "there is no such form");
    int inputs = adam_input_count(a->form);
    if (a->updates < 1 || a->updates > node->output_count ||
        node->input_count != a->updates * inputs || node->output_count != a->updates * ADAM_OUTPUTS)
        return ir_malformed(node, "its counts do not fit its inputs and outputs");
    for (int i = 0; i < a->updates; i++)
        if (!verify_update(node, i, inputs)) return false;
    return true;
}

/* In these three, a coefficient that the form lacks is CT_NONE. */

static ct_tensor times(ct_tensor x, ct_tensor c) { return c.context ? ct_mul(x, c) : x; }
static ct_tensor over(ct_tensor x, ct_tensor c) { return c.context ? ct_div(x, c) : x; }
static ct_tensor with_term(ct_tensor x, const op_def *op, ct_tensor p, ct_tensor c) {
    return c.context ? apply2(op, x, ct_mul(p, c), NULL) : x;
}

static void spell_out(const adam_attrs *a, const ct_tensor *in, ct_tensor *out) {
    ct_tensor c[ADAM_COEFFICIENTS] = {0}, p = in[ADAM_PARAMETER];
    for (int i = 0, next = ADAM_ARRAYS; i < ADAM_COEFFICIENTS; i++)
        if (adam_has(a->form, i)) c[i] = in[next++];

    ct_tensor g = times(over(in[ADAM_GRADIENT], c[ADAM_CLIP_DIVISOR]), c[ADAM_CLIP_FACTOR]);
    g = with_term(g, &op_add, p, c[ADAM_PENALTY]);
    ct_tensor mean = times(in[ADAM_MEAN], c[ADAM_MEAN_KEPT]);
    mean = out[ADAM_MEAN] = ct_add(mean, times(g, c[ADAM_MEAN_ADDED]));
    ct_tensor square = times(ct_mul(times(g, c[ADAM_HALF_ADDED]), g), c[ADAM_SQUARE_ADDED]);
    square = out[ADAM_SQUARE] = ct_add(times(in[ADAM_SQUARE], c[ADAM_SQUARE_KEPT]), square);

    mean = times(times(over(mean, c[ADAM_MEAN_DIVISOR]), c[ADAM_MEAN_FACTOR]), c[ADAM_EARLY_RATE]);
    ct_tensor root = ct_sqrt(over(times(square, c[ADAM_SQUARE_FACTOR]), c[ADAM_SQUARE_DIVISOR]));
    root = over(times(root, c[ADAM_ROOT_FACTOR]), c[ADAM_ROOT_DIVISOR]);
    ct_tensor change = ct_div(mean, ct_add(root, c[ADAM_EPSILON]));
    change = times(with_term(change, &op_add, p, c[ADAM_DECAY]), c[ADAM_RATE]);
    ct_tensor rest = with_term(times(p, c[ADAM_KEPT]), &op_sub, p, c[ADAM_LOST]);
    out[ADAM_PARAMETER] = a->subtracts ? ct_sub(rest, change) : ct_add(rest, change);
}

static void decompose_adam(const decompose_args *d, ct_tensor *out) {
    const adam_attrs *a = d->attrs;
    for (int64_t i = 0; i < a->updates; i++)
        spell_out(a, d->in + i * adam_input_count(a->form), out + i * ADAM_OUTPUTS);
}

/* Updates are merged only after they have been split. */
static void split_adam(const ir_node *node, split_rule *r) {
    if (((const adam_attrs *)node->attrs)->updates == 1) split_aligned(r, 0);
}

const op_def op_fused_adam = {
    .name = "fused_adam",
    .attrs = &adam_schema,
    .verify = verify_adam,
    .decompose = decompose_adam,
    .split = split_adam,
};

op_family adam_ops = {&op_fused_adam, NULL};
