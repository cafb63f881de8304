#include "passes/locator.h"

#include "cache/cache.h"

typedef struct locator {
    host_routine routine;
    variable *table; /* Its cache may be another at each run, but has the same size. */
    list lists;      /* Of id_list, with no ids: one for each input. */
    int64_t *most_ids;
} locator;

static const object_class locator_class = {"a locator", NULL};

static locator *locator_of(const ir_node *node) {
    return (locator *)((const host_attrs *)node->attrs)->routine;
}

static bool run_locator(host_routine *routine, void *const *in, void *const *out) {
    const locator *l = (locator *)routine;
    size_t bytes = (size_t)l->lists.count * sizeof(id_list);
    id_list *lists = pool_alloc(routine->object.env, bytes);
    for (int i = 0; lists && i < l->lists.count; i++) {
        lists[i] = *(const id_list *)l->lists.items[i];
        lists[i].ids = in[i];
        lists[i].slots = out[i];
    }
    bool ok = lists && cache_locate(cache_of(l->table), lists, l->lists.count, *l->most_ids);
    pool_free(routine->object.env, lists, bytes);
    return ok;
}

ir_node *emit_locator(ir_builder b, variable *owner, int64_t *most_ids) {
    ir_module *m = b.region->module;
    locator *l = object_new(m->object.env, &locator_class, sizeof *l);
    bool held = l && ir_hold(m, &l->routine.object);
    release(l);
    if (!held) return NULL;
    l->routine.name = "locate_rows";
    l->routine.run = run_locator;
    l->routine.result_bound = slot_count(cache_of(owner));
    l->table = owner;
    l->most_ids = most_ids;
    return ir_add_node(b, &op_host, &(host_attrs){&l->routine}, 0, 0);
}

int locator_position(const ir_node *node, const ir_value *ids) {
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] == ids) return i;
    return -1;
}

/* How many ids it can see in a run, up to the table's rows. */
static int64_t ids_per_run(const ir_node *node, const ir_value *ids, int64_t rows) {
    double count = (double)type_count(&ids->type);
    for (const ir_node *n = node->parent->owner; n; n = n->parent->owner)
        if (is_loop(n)) count *= (double)(n->op == &op_scan ? loop_of(n)->length : rows);
    return count < (double)rows ? (int64_t)count : rows;
}

ir_value *locator_slots(ir_node *node, ir_value *ids, bool writes) {
    locator *l = locator_of(node);
    arena *a = &node->parent->module->arena;
    int at = locator_position(node, ids);
    if (at < 0) {
        at = node->input_count;
        id_list added = {ids->type.dtype, .count = type_count(&ids->type)};
        if (!list_push(a, &l->lists, arena_copy(a, &added, 1, sizeof added)) ||
            !ir_add_input(node, ids) ||
            !ir_add_output(node, &(ir_type){TYPE_TENSOR, CT_I64, ids->type.shape}))
            return NULL;
        *l->most_ids += ids_per_run(node, ids, l->table->type.shape.dims[0]);
    }
    ((id_list *)l->lists.items[at])->writes |= writes;
    return node->outputs[at];
}
