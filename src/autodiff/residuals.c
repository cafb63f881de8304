/* A backward region is built as if it could see the forward region's values. What it turns out to
 * use are the residuals, which are then handed over explicitly. Values from further out need no
 * handing over, so a loop never stores what is the same at every step. */
#include "autodiff/sweep.h"

list find_residuals(reverser *r, const ir_region *forward, ir_region *backward) {
    map used = {.arena = &r->scratch}, constants = {.arena = &r->scratch};
    list residuals = {0};
    if (ct_failed(r->ct) || !ir_captures(backward, &used)) return residuals;
    for (int i = 0; i < map_count(&used); i++) {
        ir_value *value = map_key(&used, i);
        if (ir_home(value) != forward) continue;
        if (literal_of(value))
            ir_clone_node(value->node, ir_start(backward), &constants);
        else
            list_push(&r->scratch, &residuals, value);
    }
    if (map_count(&constants)) ir_substitute(backward, &constants);
    return residuals;
}

ir_node *unpack_residuals(reverser *r, ir_region *backward, ir_value *box, const list *values) {
    ir_node *unpack = ir_emit_declared(ir_start(backward), &op_unpack, NULL,
                                       &(list){(void *[]){box}, 1, 1}, values);
    map unpacked = {.arena = &r->scratch};
    for (int i = 0; unpack && i < values->count; i++)
        if (!map_put(&unpacked, values->items[i], unpack->outputs[i])) return NULL;
    if (!unpack) return NULL;
    ir_substitute(backward, &unpacked);
    if (!values->count) ir_remove(unpack);
    return unpack;
}

map needed_captures(reverser *r, const ir_node *node) {
    map all = {.arena = &r->scratch}, needed = {.arena = &r->scratch};
    for (int i = 0; i < node->regions.count; i++) ir_captures(ir_region_of(node, i), &all);
    for (int i = 0; i < map_count(&all); i++)
        if (needs_gradient(r, map_key(&all, i))) map_add(&needed, map_key(&all, i));
    return needed;
}
