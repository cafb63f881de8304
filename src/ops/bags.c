/* Pooled lookups. They are composed of a lookup and a sum, which bring the gradients. */
#include "ops/indexing.h"

#include <inttypes.h>

typedef struct bag_attrs {
    int64_t count; /* Of the ids. */
} bag_attrs;

static const attr_schema bag_schema = {sizeof(bag_attrs), {ATTR_FIELD(bag_attrs, count, ATTR_INT)}};

static bool infer_bag_numbers(const infer_args *a, ir_type *out) {
    *out = tensor_type(CT_I64, (shape){1, {((const bag_attrs *)a->attrs)->count}});
    return infer_integers(a, a->in[0], "offsets") &&
           ((a->in[0]->shape.rank == 1 && type_count(a->in[0])) ||
            infer_fail(a, "the offsets are %s, not a vector of each bag's start and the last's end",
                       type_name(a->in[0]).text));
}

static bool check_offset(const kernel_args *k, int64_t at) {
    int64_t offset = index_at(k->in, at), count = type_count(k->out->type);
    if (!at)
        return !offset ||
               fail(k->error, CT_ERROR_INDEX, "the offsets start at %" PRId64 ", not at 0", offset);
    int64_t before = index_at(k->in, at - 1);
    return (offset >= before && offset <= count) ||
           fail(k->error, CT_ERROR_INDEX,
                "offset %" PRId64 " at position %" PRId64
                " must be from the one before it, %" PRId64 ", to the number of ids, %" PRId64,
                offset, at, before, count);
}

static void bag_numbers_reference(const kernel_args *k) {
    int64_t bags = type_count(k->in->type) - 1, *out = k->out->data, done = 0;
    for (int64_t i = 0; i <= bags; i++) {
        if (!check_offset(k, i)) return;
        for (int64_t end = index_at(k->in, i); done < end; done++) out[done] = i - 1;
    }
    for (int64_t count = type_count(k->out->type); done < count; done++) out[done] = bags;
}

/* From offsets to the bag of each position. Padding is in one more bag, after the last. */
const op_def op_bag_numbers = {
    .name = "bag_numbers",
    .inputs = 1,
    .flags = OP_FALLIBLE | OP_NO_GRADIENT,
    .attrs = &bag_schema,
    .infer = infer_bag_numbers,
    .reference = bag_numbers_reference,
};

op_family bag_ops = {&op_bag_numbers, NULL};

/* With one factor for each row, as a tensor that broadcasts against the rows. */
static ct_tensor for_rows(ct_tensor factors, ct_tensor rows) {
    for (int64_t i = ct_shape(factors).count; i < ct_shape(rows).count; i++)
        factors = ct_unsqueeze(factors, -1);
    return ct_cast(factors, ct_dtype_of(rows));
}

static ct_tensor weighted_rows(ct_tensor table, ct_tensor ids, const ct_bag_options *o) {
    ct_tensor rows = widened(ct_lookup(table, ids));
    return o->weights.context ? ct_mul(rows, for_rows(o->weights, rows)) : rows;
}

static ct_tensor means(ct_tensor sums, ct_tensor sizes) {
    return ct_div(sums, for_rows(ct_maximum(sizes, ct_scalar_like(sizes, 1)), sums));
}

static ct_tensor pool_fixed(ct_tensor table, ct_tensor ids, const ct_bag_options *o) {
    int64_t axis = ct_shape(ids).count - 1;
    ct_tensor sums = ct_sum(weighted_rows(table, ids, o), CT_DIMS(axis), false);
    if (o->pooling == CT_BAG_SUM) return sums;
    return means(sums, ct_scalar(ids.context, CT_I64, (double)ct_dim(ids, axis)));
}

/* Padding looks up the first id again, so that it may hold anything and adds no row to the
 * gradient's. If that is padding too, there is no such row, and it takes row 0. */
static ct_tensor without_padding(ct_tensor ids, ct_tensor bag_numbers, int64_t bags) {
    if (!ct_count(ids)) return ids;
    ct_tensor padding = ct_equal(bag_numbers, ct_scalar_like(bag_numbers, (double)bags));
    ct_tensor first =
        ct_where(ct_slice(padding, 0, 0, 1), ct_scalar_like(ids, 0), ct_slice(ids, 0, 0, 1));
    return ct_where(padding, first, ids);
}

static ct_tensor pool_ragged(ct_tensor table, ct_tensor ids, const ct_bag_options *o) {
    ct_tensor bag_numbers = apply1(&op_bag_numbers, o->offsets, &(bag_attrs){ct_count(ids)});
    int64_t bags = ct_count(o->offsets) - 1;
    ct_tensor rows = weighted_rows(table, without_padding(ids, bag_numbers, bags), o);
    ct_tensor sums = ct_slice(untake(rows, bag_numbers, 0, bags + 1), 0, 0, bags);
    if (o->pooling == CT_BAG_SUM) return sums;
    ct_tensor starts = ct_slice(o->offsets, 0, 0, bags),
              ends = ct_slice(o->offsets, 0, 1, bags + 1);
    return means(sums, ct_sub(ends, starts));
}

static void check_bags(ct_context *ct, ct_tensor table, ct_tensor ids, const ct_bag_options *o) {
    const char *who = "lookup_bags";
    const ir_type *rows = operand_type(ct, table, who), *listed = operand_type(ct, ids, who);
    const ir_type *weights = o->weights.context ? operand_type(ct, o->weights, who) : NULL;
    if (!rows || !listed) return;
    if (o->pooling != CT_BAG_SUM && o->pooling != CT_BAG_MEAN)
        ct_fail(ct, CT_ERROR_ARGUMENT, "%s: %" PRId64 " is not a ct_bag_pooling", who, o->pooling);
    if (!type_is_float(rows))
        ct_fail(ct, CT_ERROR_ARGUMENT, "%s: the table is %s, not floats", who,
                type_name(rows).text);
    if (o->offsets.context ? listed->shape.rank != 1 : !listed->shape.rank)
        ct_fail(ct, CT_ERROR_ARGUMENT,
                "%s: the ids are %s, but must be [bags..., ids in a bag], or a vector with offsets",
                who, type_name(listed).text);
    if (weights && (!type_is_float(weights) || !shape_equal(&weights->shape, &listed->shape)))
        ct_fail(ct, CT_ERROR_ARGUMENT, "%s: the weights are %s, not one float for each id of %s",
                who, type_name(weights).text, type_name(listed).text);
}

ct_tensor ct_lookup_bags(ct_tensor table, ct_tensor ids, const ct_bag_options *options) {
    ct_context *ct = context_of(table, ids);
    ct_bag_options o = CT_BAG_DEFAULTS;
    if (cti_read_options(ct, "lookup_bags", options, &o)) check_bags(ct, table, ids, &o);
    if (ct_failed(ct)) return poison(ct);
    composite c = composite_begin(ct, "lookup_bags");
    ct_tensor bags = (o.offsets.context ? pool_ragged : pool_fixed)(table, ids, &o);
    return composite_end(c, narrowed(bags, ct_dtype_of(table)));
}
