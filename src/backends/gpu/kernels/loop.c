/* Fused loops. One without reductions gives each thread a few positions, a group's width apart. */
#include "backends/gpu/kernels/kernels.h"
#include "backends/gpu/kernels/loop_code.h"
#include "ops/ops.h"

/* A thread loads for all its positions before it stores for any. That keeps enough loads under way
 * to fill the memory's bandwidth, which the compiler would not dare, as an output may be an input.
 */
enum { MOST_ITEMS = 4, MOST_LOADS_AHEAD = 32, POSITIONS_TO_FILL_DEVICE = 1 << 18 };

static int items_per_thread(const loop *code) {
    int loads = 0;
    for (int i = 0; i < code->count; i++) loads += code->instrs[i].code == LOOP_LOAD;
    bool pays = position_count(code) > POSITIONS_TO_FILL_DEVICE;
    return pays && loads * MOST_ITEMS <= MOST_LOADS_AHEAD ? MOST_ITEMS : 1;
}

static void open_items(const loop_writer *w) {
    source_add(w->source, "UNROLL for (int item = 0; item < ITEMS; item++) {");
    source_add(w->source, CODE(const Index position = (GROUP * ITEMS + item) * GROUP_SIZE + LANE;
                               if (position >= positions) continue;));
    source_add(w->source, shape_count(&w->loop->rows) == 1
                              ? CODE(const Index column = position;)
                              : CODE(const Index row = position / columns,
                                     column = position - row * columns;));
}

static bool add_elementwise_loop(loop_writer *w) {
    const loop *code = w->loop;
    int items = items_per_thread(code);
    if (!writer_begin(w, "loop")) return false;
    source *s = w->source;
    source_constant(s, "ITEMS", items);
    source_number(s, "positions", position_count(code));
    if (shape_count(&code->rows) > 1) source_number(s, "columns", shape_count(&code->columns));

    for (int i = 0; i < code->count; i++)
        if (code->instrs[i].code == LOOP_LOAD)
            source_format(s, "%s loaded%d[ITEMS];\n", type_in_code(code->instrs[i].dtype), i);
    open_items(w);
    for (int i = 0; i < code->count; i++)
        if (code->instrs[i].code == LOOP_LOAD)
            source_format(s, "loaded%d[item] = %s;\n", i, element_at(w, i));
    source_add(s, "}");
    open_items(w);
    for (int i = 0; i < code->count; i++) {
        if (code->instrs[i].code == LOOP_LOAD)
            source_format(s, "const %s v%d = loaded%d[item];\n",
                          type_in_code(code->instrs[i].dtype), i, i);
        else
            write_instr(w, i);
    }
    source_add(s, "}");
    if (!w->lacks_formula) source_launch(s, groups_for(ceil_div(position_count(code), items)));
    return !w->lacks_formula;
}

static void allow_all_overwriting(lowering *l, const loop *code) {
    const ir_node *node = l->node;
    for (const loop_instr *in = code->instrs; in < code->instrs + code->count; in++)
        for (int i = 0; in->code == LOOP_STORE && i < node->input_count; i++)
            if (loop_may_overwrite(code, i, in)) allow_overwriting(l, i, in->buffer);
}

bool lower_loop(lowering *l) {
    const ir_node *node = l->node;
    if (!is_loop_like(node->op)) return false;
    if (node->op->flags & OP_REDUCTION &&
        type_count(input_type(l, 0)) == type_count(output_type(l, 0))) {
        add_copy(l, output_place(l, 0), input_place(l, 0), type_bytes(input_type(l, 0)));
        return true;
    }
    loop code;
    place *places = ARENA_NEW(&l->scratch, place, node->input_count + node->output_count);
    if (!places || !loop_build(node, &l->scratch, &code)) return false;
    for (int i = 0; i < node->input_count + node->output_count; i++) places[i].buffer = i;
    const place *outputs = places + node->input_count;
    allow_all_overwriting(l, &code);
    if (node->op == &op_fused_loop) l->name = "loop";
    return code.direction == NO_REDUCTION
               ? add_elementwise_loop(&(loop_writer){l, &code, places, .outputs = outputs})
               : add_reducing_loop(l, &code, places, outputs);
}
