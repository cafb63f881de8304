/* Branches, loops and calls, with their operands where exec/control.c has them. */
#include "ops/control.h"
#include "export/steps/step.h"

static const control *control_of(const step_writer *s) { return s->step->control; }

/* The arguments of `carry`: its first value, and the two places that steps write. */
static const char *places_of(step_writer *s, int carry) {
    return SPELT(s->exporter, "%s, %s, %s", input(s, carry), output(s, carry),
                 scratch_at(s, control_of(s)->operands[carry].spare));
}

static const char *argument_for(step_writer *s, int position) {
    exporter *e = s->exporter;
    const ir_node *node = s->node;
    bool is_output = position >= node->input_count;
    int own = position - (is_output ? node->input_count : 0);
    if (own < carries_of(node))
        return SPELT(e, "carry(step%s, %s)", is_output ? " + 1" : "", places_of(s, own));
    if (!is_per_step(node, position)) return operand_at(s, position);
    const loop_attrs *l = loop_of(node);
    return SPELT(e, "part_of(%s, %s, %zu)", operand_at(s, position),
                 l->reverse ? SPELT(e, "%" PRId64 " - step", l->length - 1) : "step",
                 control_of(s)->operands[position].bytes);
}

static void call_procedure(step_writer *s, int index, const char *work) {
    exporter *e = s->exporter;
    const procedure *callee = control_of(s)->procedures[index];
    text arguments = new_text(e);
    text_add(&arguments, "%s", work ? work : scratch_at(s, control_of(s)->callee_offset));
    if (uses_store(e, callee)) text_add(&arguments, ", s");
    for (int i = 0; i < callee->external_count; i++)
        if (is_passed(callee, i)) text_add(&arguments, ", %s", argument_for(s, i));
    statement(s, "TRY(%s(%s));", procedure_identifier(e, callee), text_chars(&arguments));
}

static void open_block(step_writer *s, const char *line) {
    statement(s, "%s", line);
    s->depth++;
}

static void close_block(step_writer *s) {
    s->depth--;
    statement(s, "}");
}

static const char *selector(step_writer *s) {
    int at = selector_of(s->node);
    return SPELT(s->exporter, "read_%s(%s)", ct_dtype_name(in_type(s, at)->dtype),
                 argument_for(s, at));
}

static void write_switch(step_writer *s) {
    statement(s, "switch (%s) {", selector(s));
    for (int i = 0; i < s->node->regions.count; i++) {
        open_block(s, SPELT(s->exporter, "case %d:", i));
        call_procedure(s, i, NULL);
        statement(s, "break;");
        s->depth--;
    }
    statement(s, "default: return %s_ERROR_INDEX;", s->exporter->upper);
    statement(s, "}");
}

static void write_steps(step_writer *s) {
    exporter *e = s->exporter;
    bool is_scan = s->node->op == &op_scan;
    open_block(s, "{");
    statement(s, "long step = 0;");
    open_block(
        s, SPELT(e, "for (; %s; step++) {",
                 is_scan ? SPELT(e, "step < %" PRId64, loop_of(s->node)->length) : selector(s)));
    if (!is_scan)
        statement(s, "if (step == %s_MAX_ITERATIONS) return %s_ERROR_LIMIT;", e->upper, e->upper);
    call_procedure(s, 0, NULL);
    close_block(s);
    for (int i = 0; i < carries_of(s->node); i++)
        if (control_of(s)->operands[i].bytes)
            statement(s, "settle_carry(step, %s, %zu);", places_of(s, i),
                      control_of(s)->operands[i].bytes);
    close_block(s);
}

static void write_recursion(step_writer *s) {
    exporter *e = s->exporter;
    const procedure *callee = control_of(s)->procedures[0];
    int number = 0;
    while (map_key(&e->recursive, number) != callee) number++;
    open_block(s, "{");
    statement(s, "void *frame = reserve(s, %zu, %d);", frame_bytes(callee), CACHE_LINE);
    require(s, "LIMIT", "(frame && s->calls[%d]++ < %s_MAX_ITERATIONS)", number, e->upper);
    call_procedure(s, 0, "frame");
    close_block(s);
}

void write_control(step_writer *s) {
    if (is_loop(s->node))
        write_steps(s);
    else if (s->node->op == &op_switch)
        write_switch(s);
    else if (control_of(s)->recursive)
        write_recursion(s);
    else
        call_procedure(s, 0, NULL);
}
