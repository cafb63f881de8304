/* Looking rows of a cached table up at once, outside any compiled function. */
#include "cache/cache.h"
#include "core/tape.h"
#include "driver/driver.h"
#include "driver/recording.h"
#include "ops/indexing.h"

static tensor *slots_for(row_cache *c, const tensor *ids) {
    tensor *slots = tensor_new(c->ct, &(ir_type){TYPE_TENSOR, CT_I64, ids->type.shape});
    if (!slots) return NULL;
    id_list all = ids_in(ids);
    all.slots = slots->data;
    cache_start_run(c);
    if (cache_locate(c, &all, 1, all.count)) return slots;
    release(slots);
    return NULL;
}

/* The tape takes only the table's type and leaf, since a lookup saves nothing but its ids. */
static bool record_lookup(ct_context *ct, variable *v, tensor *ids, object **rows) {
    tensor *hollow = tensor_within(ct, v->mark, NULL, &v->type);
    object *leaf = node_output((tape_node *)leaf_of(ct, v), 0, (object *)hollow);
    op_use use = {&op_lookup, NULL, (ir_type[]){v->type, ids->type, *type_of(*rows)}};
    bool ok = leaf && record_op(ct, &use, NULL, (tensor *[]){(tensor *)leaf, ids}, rows);
    release(leaf);
    release(hollow);
    return ok;
}

bool eager_lookup(ct_context *ct, const op_def *op, variable *v, tensor *ids, const void *attrs,
                  object **out) {
    if (op != &op_lookup && (op != &op_take || ((const index_attrs *)attrs)->axis))
        return variable_is_plain(ct, v);
    ir_type result;
    if (!op_infer(op, (const ir_type *[]){&v->type, &ids->type}, attrs, &result,
                  context_error(ct)) ||
        !cache_join(ct, &(list){(void *[]){v}, 1, 1}))
        return false;
    row_cache *c = cache_of(v);
    if (c->ranks > 1) return fail_as_split(c);
    tensor *in[] = {column_with(c, v->mark)->rows, slots_for(c, ids)};
    bool ok = in[1] && eager_run(ct, &op_take, in, &(index_attrs){0, slot_count(c)}, out);
    release(in[1]);
    return ok && (!ct->recording || !v->trainable || record_lookup(ct, v, ids, out));
}
