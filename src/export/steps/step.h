/* How a step of the plan becomes statements.
 *
 * A node's writer runs twice. While the plan is made, only the scratch that it asks for counts.
 * Afterwards its operands have places, and it writes the statements. */
#ifndef COTAN_EXPORT_STEPS_STEP_H
#define COTAN_EXPORT_STEPS_STEP_H

#include "export/export.h"
#include "ops/ops.h"

typedef struct step_writer {
    exporter *exporter;
    const ir_node *node;
    const plan_step *step; /* NULL while the plan is made. */
    struct procedure_writer *within;
    size_t scratch_bytes;
    int depth; /* Of braces. */
} step_writer;

/* The line of a table, which ends with a NULL name. `op` may list several. */
typedef struct step_kind {
    const char *op;
    void (*write)(step_writer *s);
} step_kind;

extern const step_kind move_steps[], index_steps[], order_steps[], product_steps[], factor_steps[],
    box_steps[];

/* device.c */

/* False if no writer knows the operator. */
bool write_node(step_writer *s);

/* loop.c */

void write_loop(step_writer *s);

/* control.c */

void write_control(step_writer *s);

/* procedures.c. Expressions for pointers. */

/* The inputs come first, and then the outputs. */
const char *operand_at(step_writer *s, int index);
/* Uninitialised, and aligned to a cache line. */
const char *scratch(step_writer *s, size_t bytes);
/* This far into the step's scratch. */
const char *scratch_at(step_writer *s, size_t offset);
const char *procedure_identifier(exporter *e, const procedure *p);
/* Whether a procedure takes this one of its parameters and results. */
bool is_passed(const procedure *p, int position);

void statement(step_writer *s, const char *format, ...) CT_PRINTF(2, 3);
/* Returns NAME_ERROR_`code` unless the condition holds. */
void require(step_writer *s, const char *code, const char *format, ...) CT_PRINTF(3, 4);

static inline const char *input(step_writer *s, int i) { return operand_at(s, i); }
static inline const char *output(step_writer *s, int i) {
    return operand_at(s, s->node->input_count + i);
}
static inline const ir_type *in_type(const step_writer *s, int i) {
    return &s->node->inputs[i]->type;
}
static inline const ir_type *out_type(const step_writer *s, int i) {
    return &s->node->outputs[i]->type;
}
/* The ending of a template's name, for the first output. */
static inline const char *out_suffix(const step_writer *s) {
    return ct_dtype_name(out_type(s, 0)->dtype);
}
static inline const char *truth(bool x) { return x ? "true" : "false"; }
static inline bool is_named(const step_writer *s, const char *op) {
    return is_listed(op, s->node->op->name);
}

/* moves.c */

/* Whether the plan has put an output where an input is. */
bool is_in_place(const step_writer *s, int in, int out);
/* Both do nothing where there is nothing to do. */
void copy_input(step_writer *s, int in, int out);
void clear_output(step_writer *s, int out);

#endif
