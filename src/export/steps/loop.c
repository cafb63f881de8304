/* A fused loop as a C function. Instruction i gives the value v<i>.
 *
 * The innermost loops hold only elementwise work, which a C compiler can vectorise. So a row's
 * terms are first written out and then reduced, and a row whose later work needs such a result
 * takes several sweeps. Stores come last, since an output may be where an input is. */
#include "codegen/loop.h"
#include "export/steps/step.h"

#include <string.h>

/* A column's sum of floats is set aside after this many rows. */
enum { ROWS_IN_TURN = 256 };

typedef struct value_notes {
    const char *pointer; /* Of a load or a store, or to a reduction's terms or totals. */
    const char *earlier; /* To the part of a column's sum that has been set aside. */
    int level;           /* How many sweeps it must wait for. */
    int kept_by;         /* A reduction whose terms hold it from an earlier sweep, or 0. */
    bool is_needed;      /* In the present sweep. */
} value_notes;

typedef struct loop_printer {
    step_writer *step;
    exporter *e;
    loop loop;
    value_notes *notes;
    text parameters, arguments, body;
    int depth;
} loop_printer;

static const loop_instr *instr_at(const loop_printer *p, int i) { return &p->loop.instrs[i]; }
static int64_t width_of(const loop_printer *p) { return shape_count(&p->loop.columns); }

/* Along axes of size 1, a reduction is only its operand. */
static bool is_reduction(const loop_instr *in) { return in->code == LOOP_REDUCE && in->reduced; }

static void line(loop_printer *p, const char *format, ...) CT_PRINTF(2, 3);
static void line(loop_printer *p, const char *format, ...) {
    va_list args;
    va_start(args, format);
    add_line(&p->body, p->depth, formatted_va(&p->e->arena, format, args));
    va_end(args);
}

/* ---- Parameters ---- */

/* A constant of one element, which goes into the code, or NULL. */
static const void *literal_loaded(const loop_printer *p, const loop_instr *in) {
    const ir_value *value = p->step->node->inputs[in->buffer];
    while (value->node && value->node->op->flags & OP_ALIAS && value->node->output_count == 1)
        value = value->node->inputs[0];
    const literal *l = type_count(&value->type) == 1 ? literal_of(value) : NULL;
    return l ? l->data : NULL;
}

static const char *add_parameter(loop_printer *p, bool writes, ct_dtype dtype, const char *name,
                                 const char *argument) {
    const char *comma = p->parameters.length ? ", " : "";
    text_add(&p->parameters, "%s%s%s *restrict %s", comma, writes ? "" : "const ",
             type_in_code(dtype), name);
    text_add(&p->arguments, "%s%s", comma, argument);
    return name;
}

static const char *pointer_for_load(loop_printer *p, int load) {
    const loop_instr *in = instr_at(p, load);
    for (int i = 0; i < p->loop.count; i++) {
        const loop_instr *other = instr_at(p, i);
        if (other->code == LOOP_STORE
                ? is_in_place(p->step, in->buffer, other->buffer)
                : other->code == LOOP_LOAD && i < load && other->buffer == in->buffer)
            return p->notes[i].pointer;
    }
    const char *place =
        type_count(in_type(p->step, in->buffer)) ? input(p->step, in->buffer) : "NULL";
    return add_parameter(p, false, in->dtype, SPELT(p->e, "x%d", in->buffer), place);
}

/* Whether a row's terms lie side by side in an input already. */
static bool reads_terms_in_place(const loop_printer *p, const loop_instr *reduction) {
    const loop_instr *terms = instr_at(p, reduction->args[0]);
    layout dense = layout_dense(&p->loop.columns);
    return p->loop.direction == REDUCE_EACH_ROW && width_of(p) && terms->code == LOOP_LOAD &&
           !literal_loaded(p, terms) &&
           !memcmp(terms->access.columns.strides, dense.strides,
                   (size_t)p->loop.columns.rank * sizeof(int64_t));
}

static const char *add_scratch(loop_printer *p, ct_dtype dtype, const char *stem, int instr) {
    size_t bytes = (size_t)width_of(p) * ct_dtype_size(dtype);
    const char *place = bytes ? scratch(p->step, bytes) : "NULL";
    return add_parameter(p, true, dtype, SPELT(p->e, "%s%d", stem, instr), place);
}

static void add_reduction_parameters(loop_printer *p, int i) {
    const loop_instr *in = instr_at(p, i);
    bool by_rows = p->loop.direction == REDUCE_EACH_ROW;
    if (!reads_terms_in_place(p, in))
        p->notes[i].pointer = add_scratch(p, in->dtype, by_rows ? "terms" : "totals", i);
    if (!by_rows && in->op == &op_sum && ct_dtype_is_float(in->dtype) &&
        shape_count(&p->loop.rows) > ROWS_IN_TURN)
        p->notes[i].earlier = add_scratch(p, CT_F64, "earlier", i);
}

static void add_parameters(loop_printer *p) {
    for (int i = 0; i < p->loop.count; i++) {
        const loop_instr *in = instr_at(p, i);
        if (in->code != LOOP_STORE) continue;
        const char *place =
            type_count(out_type(p->step, in->buffer)) ? output(p->step, in->buffer) : "NULL";
        p->notes[i].pointer =
            add_parameter(p, true, in->dtype, SPELT(p->e, "y%d", in->buffer), place);
    }
    for (int i = 0; i < p->loop.count; i++)
        if (instr_at(p, i)->code == LOOP_LOAD && !literal_loaded(p, instr_at(p, i)))
            p->notes[i].pointer = pointer_for_load(p, i);
    for (int i = 0; i < p->loop.count; i++)
        if (is_reduction(instr_at(p, i))) add_reduction_parameters(p, i);
}

/* ---- Positions ---- */

static void add_terms(text *t, char index, const layout *l, const shape *s) {
    for (int axis = 0; axis < s->rank; axis++) {
        int64_t stride = l->strides[axis];
        if (!stride || s->dims[axis] == 1) continue;
        text_add(t, "%s%c%d",
                 t->length    ? (stride < 0 ? " - " : " + ")
                 : stride < 0 ? "-"
                              : "",
                 index, axis);
        if (stride != 1 && stride != -1) text_add(t, " * %" PRId64, stride < 0 ? -stride : stride);
    }
}

static const char *offset_in(loop_printer *p, loop_access access) {
    text t = new_text(p->e);
    if (access.rows.offset) text_add(&t, "%" PRId64, access.rows.offset);
    add_terms(&t, 'i', &access.rows, &p->loop.rows);
    add_terms(&t, 'j', &access.columns, &p->loop.columns);
    return t.length ? t.chars : "0";
}

static const char *column_number(loop_printer *p) {
    return offset_in(p, (loop_access){.columns = layout_dense(&p->loop.columns)});
}

/* Returns the depth to close them down to. */
static int open_loops(loop_printer *p, char index, const shape *s) {
    int outside = p->depth;
    for (int axis = 0; axis < s->rank; axis++) {
        if (s->dims[axis] == 1) continue;
        line(p, "for (long %c%d = 0; %c%d < %" PRId64 "; %c%d++) {", index, axis, index, axis,
             s->dims[axis], index, axis);
        p->depth++;
    }
    return outside;
}

static void close_loops(loop_printer *p, int outside) {
    while (p->depth > outside) {
        p->depth--;
        line(p, "}");
    }
}

/* ---- Values ---- */

static const char *literal_in_code(loop_printer *p, const loop_instr *load) {
    text number = new_text(p->e);
    add_number(&number, load->dtype, literal_loaded(p, load), 0);
    return text_chars(&number);
}

/* Not an integer, nor what a cast takes: compilers warn of the branches that are never taken. */
static bool needs_no_name(const loop_printer *p, int i) {
    const loop_instr *in = instr_at(p, i);
    for (int user = i; user < p->loop.count; user++)
        if (instr_at(p, user)->op == &op_cast && instr_at(p, user)->args[0] == i) return false;
    return in->code == LOOP_LOAD && !p->notes[i].pointer && in->dtype >= CT_F32;
}

static const char *name_of(loop_printer *p, int i) {
    const loop_instr *in = instr_at(p, i);
    if (needs_no_name(p, i)) {
        const char *number = literal_in_code(p, in);
        return *number == '-' ? SPELT(p->e, "(%s)", number) : number;
    }
    bool is_alias = in->code == LOOP_SPREAD || (in->code == LOOP_REDUCE && !in->reduced);
    return is_alias ? name_of(p, in->args[0]) : SPELT(p->e, "v%d", i);
}

static const char *applied(loop_printer *p, const op_def *op, ct_dtype in, ct_dtype out,
                           const char *const *operands) {
    const char *code = formula_of(language_in(p->e), op->name, in, out, operands);
    if (!code)
        ct_fail(p->e->ct, CT_ERROR_UNSUPPORTED, "export: the operator %s has no C form for %s",
                op->name, ct_dtype_name(in));
    return code ? code : "";
}

static const char *identity_of(loop_printer *p, const loop_instr *in) {
    return in->op == &op_sum ? "0" : limit_formula(language_in(p->e), in->dtype, in->op == &op_min);
}

static const char *reduced_row(loop_printer *p, int i) {
    const loop_instr *in = instr_at(p, i);
    const char *terms = p->notes[i].pointer, *type = ct_dtype_name(in->dtype);
    if (!terms)
        terms = SPELT(p->e, "&%s[%s]", p->notes[in->args[0]].pointer,
                      offset_in(p, (loop_access){.rows = instr_at(p, in->args[0])->access.rows}));
    if (in->op == &op_sum)
        return SPELT(p->e, "%ssum_%s(%s, %" PRId64 ")",
                     ct_dtype_is_float(in->dtype) ? "" : "wrapping_", type, terms, width_of(p));
    return SPELT(p->e, "%s_%s(%s, %" PRId64 ", %s)", in->op == &op_max ? "largest" : "smallest",
                 type, terms, width_of(p), identity_of(p, in));
}

static const char *reduced_column(loop_printer *p, int i) {
    const value_notes *n = &p->notes[i];
    const char *total = SPELT(p->e, "%s[%s]", n->pointer, column_number(p));
    if (!n->earlier) return total;
    return SPELT(p->e, "(%s)(%s[%s] + %s)", type_in_code(instr_at(p, i)->dtype), n->earlier,
                 column_number(p), total);
}

static const char *expression_for(loop_printer *p, int i) {
    const loop_instr *in = instr_at(p, i);
    if (p->notes[i].kept_by)
        return SPELT(p->e, "%s[%s]", p->notes[p->notes[i].kept_by].pointer, column_number(p));
    if (in->code == LOOP_INDEX) return offset_in(p, in->access);
    if (in->code == LOOP_REDUCE)
        return (p->loop.direction == REDUCE_EACH_ROW ? reduced_row : reduced_column)(p, i);
    if (in->code == LOOP_APPLY) {
        const char *operands[OP_MAX_INPUTS];
        for (int k = 0; k < in->arg_count; k++) operands[k] = name_of(p, in->args[k]);
        return applied(p, in->op, instr_at(p, in->args[in->arg_count - 1])->dtype, in->dtype,
                       operands);
    }
    if (!p->notes[i].pointer) return literal_in_code(p, in);
    return SPELT(p->e, "%s[%s]", p->notes[i].pointer, offset_in(p, in->access));
}

static void print_instr(loop_printer *p, int i) {
    const loop_instr *in = instr_at(p, i);
    if (in->code == LOOP_STORE)
        line(p, "%s[%s] = %s;", p->notes[i].pointer, offset_in(p, in->access),
             name_of(p, in->args[0]));
    else if (in->code != LOOP_SPREAD && (in->code != LOOP_REDUCE || in->reduced) &&
             !needs_no_name(p, i))
        line(p, "const %s v%d = %s;", type_in_code(in->dtype), i, expression_for(p, i));
}

/* ---- Sweeps ---- */

/* Returns the number of the last sweep. */
static int find_levels(loop_printer *p) {
    int last = 0;
    for (int i = 0; i < p->loop.count; i++) {
        const loop_instr *in = instr_at(p, i);
        int level = 0;
        for (int k = 0; k < in->arg_count; k++)
            level = (int)max_i64(level, p->notes[in->args[k]].level);
        bool is_swept = is_reduction(in) && p->notes[i].pointer;
        p->notes[i].level = level + is_swept;
        if (is_swept || !in->reduced) last = (int)max_i64(last, level);
    }
    return last;
}

static bool has_terms_in(const loop_printer *p, int i, int sweep) {
    return is_reduction(instr_at(p, i)) && p->notes[i].pointer && p->notes[i].level == sweep + 1;
}

/* Returns whether the sweep has any work. */
static bool mark_needed(loop_printer *p, int sweep, bool stores) {
    bool any = false;
    for (int i = 0; i < p->loop.count; i++) p->notes[i].is_needed = false;
    for (int i = p->loop.count - 1; i >= 0; i--) {
        const loop_instr *in = instr_at(p, i);
        bool is_root =
            has_terms_in(p, i, sweep) || (stores && in->code == LOOP_STORE && !in->reduced);
        any |= is_root;
        if (!is_root && (!p->notes[i].is_needed || p->notes[i].kept_by)) continue;
        for (int k = 0; k < in->arg_count; k++)
            p->notes[in->args[k]].is_needed = !instr_at(p, in->args[k])->reduced;
    }
    return any;
}

static void print_term(loop_printer *p, int i) {
    const loop_instr *in = instr_at(p, i);
    const char *place = SPELT(p->e, "%s[%s]", p->notes[i].pointer, column_number(p));
    const char *term = name_of(p, in->args[0]);
    if (p->loop.direction == REDUCE_EACH_COLUMN)
        term = applied(p, in->op->combine, in->dtype, in->dtype, (const char *[]){place, term});
    else if (instr_at(p, in->args[0])->code == LOOP_APPLY)
        p->notes[in->args[0]].kept_by = i;
    line(p, "%s = %s;", place, term);
}

static void print_sweep(loop_printer *p, int sweep, bool stores) {
    if (!mark_needed(p, sweep, stores)) return;
    int outside = open_loops(p, 'j', &p->loop.columns);
    for (int i = 0; i < p->loop.count; i++)
        if (p->notes[i].is_needed) print_instr(p, i);
    for (int i = 0; i < p->loop.count; i++) {
        if (has_terms_in(p, i, sweep)) print_term(p, i);
        if (stores && instr_at(p, i)->code == LOOP_STORE && !instr_at(p, i)->reduced)
            print_instr(p, i);
    }
    close_loops(p, outside);
}

static void print_reduced(loop_printer *p, int first_level, int last_level) {
    for (int i = 0; i < p->loop.count; i++)
        if (instr_at(p, i)->reduced && p->notes[i].level >= first_level &&
            p->notes[i].level <= last_level)
            print_instr(p, i);
}

static void print_by_rows(loop_printer *p) {
    int last = find_levels(p), outside = open_loops(p, 'i', &p->loop.rows);
    for (int sweep = 0; sweep <= last; sweep++) {
        print_reduced(p, sweep, sweep);
        print_sweep(p, sweep, sweep == last);
    }
    print_reduced(p, last + 1, last + 1);
    close_loops(p, outside);
}

static void print_by_columns(loop_printer *p) {
    find_levels(p);
    for (int i = 0; i < p->loop.count; i++) {
        const value_notes *n = &p->notes[i];
        if (!is_reduction(instr_at(p, i))) continue;
        line(p, "for (long j = 0; j < %" PRId64 "; j++) %s[j] = %s;", width_of(p), n->pointer,
             identity_of(p, instr_at(p, i)));
        if (n->earlier)
            line(p, "for (long j = 0; j < %" PRId64 "; j++) %s[j] = 0;", width_of(p), n->earlier);
    }
    int outside = open_loops(p, 'i', &p->loop.rows);
    print_sweep(p, 0, true);
    for (int i = 0; i < p->loop.count; i++)
        if (p->notes[i].earlier)
            line(p, "if ((%s) %% %d == %d) set_aside_%s(%s, %s, %" PRId64 ");",
                 offset_in(p, (loop_access){.rows = layout_dense(&p->loop.rows)}), ROWS_IN_TURN,
                 ROWS_IN_TURN - 1, ct_dtype_name(instr_at(p, i)->dtype), p->notes[i].earlier,
                 p->notes[i].pointer, width_of(p));
    close_loops(p, outside);
    open_loops(p, 'j', &p->loop.columns);
    print_reduced(p, 0, 1);
    close_loops(p, outside);
}

/* ---- Functions ---- */

typedef struct printed_loop {
    const char *code; /* All that follows the name. */
    const char *identifier;
} printed_loop;

static bool has_code(const void *item, const void *code) {
    return !strcmp(((const printed_loop *)item)->code, code);
}

/* Layers of one shape share a function. */
static const char *function_for(exporter *e, const char *parameters, const char *body) {
    const char *code = SPELT(e, "%s%s", parameters, body);
    uint64_t hash = hash_bytes(0, code, strlen(code));
    printed_loop *known = table_find(&e->loop_by_text, hash, has_code, code);
    if (known) return known->identifier;
    const char *identifier = SPELT(e, "loop_%zu", e->loop_by_text.count + 1);
    known = arena_copy(&e->arena, &(printed_loop){code, identifier}, 1, sizeof *known);
    if (known) table_add(&e->arena, &e->loop_by_text, hash, known);
    add_line(&e->loops, 0, SPELT(e, "KERNEL void %s(%s) {", identifier, parameters));
    text_add(&e->loops, "%s}\n\n", body);
    return identifier;
}

static bool reduces_columns(const loop *l) {
    for (int i = 0; l->direction == REDUCE_EACH_COLUMN && i < l->count; i++)
        if (is_reduction(&l->instrs[i])) return true;
    return false;
}

void write_loop(step_writer *s) {
    exporter *e = s->exporter;
    loop_printer p = {
        s, e, .parameters = new_text(e), .arguments = new_text(e), .body = new_text(e), .depth = 1};
    if (!loop_build(s->node, &e->arena, &p.loop)) return;
    p.notes = ARENA_NEW(&e->arena, value_notes, p.loop.count);
    if (!p.notes) return;
    add_parameters(&p);
    if (!s->step) return;
    (reduces_columns(&p.loop) ? print_by_columns : print_by_rows)(&p);
    statement(s, "%s(%s);", function_for(e, text_chars(&p.parameters), text_chars(&p.body)),
              text_chars(&p.arguments));
}
