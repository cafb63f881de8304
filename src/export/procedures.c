/* Each procedure of the plan as a C function. Its part of the workspace starts at `work`. */
#include "core/builtin.h"
#include "explain/report.h"
#include "export/steps/step.h"

#include <string.h>

typedef struct procedure_writer {
    const procedure *procedure;
    text body;
    bool *is_used; /* For each parameter and result. */
    bool uses_work, uses_state;
} procedure_writer;

static const ir_type *external_type(const procedure *p, int position) {
    int count = p->region->params.count;
    return &(position < count ? ir_param(p->region, position)
                              : ir_result(p->region, position - count))
                ->type;
}

bool is_passed(const procedure *p, int position) {
    return storage_bytes(external_type(p, position));
}

static bool is_main(const exporter *e, const procedure *p) { return p == e->plan->main; }

static const char *external_identifier(exporter *e, const procedure *p, int position) {
    int count = p->region->params.count;
    if (is_main(e, p)) return port_of_main(e, position)->identifier;
    return position < count ? SPELT(e, "in%d", position) : SPELT(e, "out%d", position - count);
}

const char *procedure_identifier(exporter *e, const procedure *p) {
    int number = 0;
    while (e->plan->procedures.items[number] != p) number++;
    const char *kind = p->region->owner ? "body_of" : "call";
    return number ? SPELT(e, "%s_%d", identifier_from(e, kind, body_name(p->region)), number)
                  : "run_all";
}

/* ---- Operands ---- */

static bool has_value(const void *item, const void *key) {
    const literal *a = &((const constant_array *)item)->value, *b = key;
    return a->data == b->data && a->type.dtype == b->type.dtype &&
           type_count(&a->type) == type_count(&b->type);
}

const char *constant_identifier(exporter *e, literal value) {
    uint64_t hash = hash_pointer(0, value.data);
    constant_array *c = table_find(&e->constant_by_value, hash, has_value, &value);
    if (c) return c->identifier;
    bool is_local = type_count(&value.type) <= LARGEST_LOCAL_CONSTANT;
    const char *start = is_local ? "" : SPELT(e, "%s_", e->name), *identifier;
    int number = e->constants.count;
    do identifier = SPELT(e, "%sconstant_%d", start, ++number);
    while (!claim_identifier(e, identifier));
    c = arena_copy(&e->arena, &(constant_array){value, identifier}, 1, sizeof *c);
    if (list_push(&e->arena, &e->constants, c))
        table_add(&e->arena, &e->constant_by_value, hash, c);
    return identifier;
}

static const char *in_workspace(step_writer *s, size_t offset) {
    s->within->uses_work = true;
    return SPELT(s->exporter, "AT(%zu)", offset - s->within->procedure->record_bytes);
}

/* A copy has no node to tell the type. */
static ir_type operand_type_at(const step_writer *s, int index) {
    if (s->node)
        return *(index < s->node->input_count ? in_type(s, index)
                                              : out_type(s, index - s->node->input_count));
    const plan_operand *o = &s->step->operands[index];
    const literal *l =
        o->kind == BUFFER_CONSTANT ? map_get(&s->exporter->literals, o->constant) : NULL;
    ct_dtype dtype = l ? l->type.dtype : CT_U8;
    size_t bytes =
        s->step->kernel.run == box_copy_kernel.run ? sizeof(box *) : copied_bytes(&s->step->kernel);
    return tensor_type(dtype, (shape){1, {(int64_t)(bytes / ct_dtype_size(dtype))}});
}

const char *operand_at(step_writer *s, int index) {
    if (!s->step) return "";
    exporter *e = s->exporter;
    const procedure *p = s->within->procedure;
    const plan_operand *o = &s->step->operands[index];
    ir_type type = operand_type_at(s, index);
    if (!storage_bytes(&type)) return in_workspace(s, p->record_bytes);
    if (o->kind == BUFFER_TEMPORARY) return in_workspace(s, o->offset);
    if (o->kind == BUFFER_CONSTANT) return constant_identifier(e, (literal){type, o->constant});
    s->within->is_used[o->external] = true;
    bool is_state = external_type(p, o->external)->kind == TYPE_VARIABLE && is_main(e, p);
    s->within->uses_state |= is_state;
    return SPELT(e, "%s%s", is_state ? "state->" : "", external_identifier(e, p, o->external));
}

const char *scratch_at(step_writer *s, size_t offset) {
    return s->step ? in_workspace(s, s->step->scratch_offset + offset) : "";
}

const char *scratch(step_writer *s, size_t bytes) {
    size_t offset = s->scratch_bytes;
    s->scratch_bytes += align_up(bytes, CACHE_LINE);
    return scratch_at(s, offset);
}

/* ---- Statements ---- */

void statement(step_writer *s, const char *format, ...) {
    if (!s->step) return;
    va_list args;
    va_start(args, format);
    add_line(&s->within->body, s->depth, formatted_va(&s->exporter->arena, format, args));
    va_end(args);
}

void require(step_writer *s, const char *code, const char *format, ...) {
    va_list args;
    va_start(args, format);
    const char *condition = formatted_va(&s->exporter->arena, format, args);
    va_end(args);
    statement(s, "if (!%s) return %s_ERROR_%s;", condition, s->exporter->upper, code);
}

/* Such as "f32[8,64]: add tanh, in layer 1". */
static void describe(step_writer *s) {
    const ir_node *node = s->node;
    text t = new_text(s->exporter);
    if (!s->step->control && node->output_count && out_type(s, 0)->kind == TYPE_TENSOR)
        text_add(&t, "%s: ", type_name(out_type(s, 0)).text);
    const ir_node *first = first_fused(s->step);
    if (!first) text_add(&t, "%s", node->op->name);
    for (const ir_node *inner = first; inner; inner = inner->next)
        text_add(&t, "%s%s", inner == first ? "" : " ", inner->op->name);
    if (node->origin.label) text_add(&t, ", in %s", comment_from(s->exporter, node->origin.label));
    add_comment(&s->within->body, 1, text_chars(&t));
}

static void write_step(step_writer *s) {
    if (!s->node) {
        ir_type type = operand_type_at(s, 0);
        statement(s, "memcpy(%s, %s, %zu);", operand_at(s, 1), operand_at(s, 0), type_bytes(&type));
        return;
    }
    describe(s);
    if (s->step->control)
        write_control(s);
    else
        write_node(s);
}

/* ---- Functions ---- */

static const char *declaration_of(exporter *e, const procedure *p) {
    text t = new_text(e);
    text_add(&t, "static status %s(", procedure_identifier(e, p));
    if (is_main(e, p)) text_add(&t, "%s%s_state *state, ", e->assigns ? "" : "const ", e->name);
    text_add(&t, "unsigned char *work%s", uses_store(e, p) ? ", store *s" : "");
    if (is_main(e, p)) return run_declaration(e, text_chars(&t));
    for (int i = 0; i < p->external_count; i++) {
        const ir_type *type = external_type(p, i);
        if (is_passed(p, i))
            text_add(&t, ", %s%s *%s", i < p->region->params.count ? "const " : "",
                     type->kind == TYPE_BOX ? "void" : type_in_code(type->dtype),
                     external_identifier(e, p, i));
    }
    return SPELT(e, "%s)", text_chars(&t));
}

static void add_unused(exporter *e, text *out, const procedure_writer *w) {
    const procedure *p = w->procedure;
    text names = new_text(e);
    if (is_main(e, p) && !w->uses_state) text_add(&names, ", (void)state");
    if (!w->uses_work) text_add(&names, ", (void)work");
    for (int i = 0; i < p->external_count; i++) {
        bool is_parameter =
            is_main(e, p) ? external_type(p, i)->kind == TYPE_TENSOR : is_passed(p, i);
        if (is_parameter && !w->is_used[i])
            text_add(&names, ", (void)%s", external_identifier(e, p, i));
    }
    if (names.length) add_line(out, 1, SPELT(e, "%s;", names.chars + 2));
}

static void add_procedure(exporter *e, text *out, const procedure *p) {
    procedure_writer w = {p, new_text(e), .is_used = ARENA_NEW(&e->arena, bool, p->external_count)};
    for (int i = 0; w.is_used && i < p->step_count; i++)
        write_step(&(step_writer){e, p->steps[i].node, &p->steps[i], &w, .depth = 1});
    if (!w.is_used || !context_ok(e->ct)) return;
    bool gives_back = !is_main(e, p) && uses_store(e, p) && !returns_new_box(e, p);
    add_line(out, 0, SPELT(e, "%s {", declaration_of(e, p)));
    add_unused(e, out, &w);
    if (gives_back) add_line(out, 1, "unsigned char *const unreserved = s->next;");
    text_add(out, "%s", text_chars(&w.body));
    if (gives_back) add_line(out, 1, "s->next = unreserved;");
    text_add(out, "    return %s_OK;\n}\n\n", e->upper);
}

static bool note_literal(ir_node *node, void *user) {
    exporter *e = user;
    const literal *l = node->op == &op_constant ? literal_of(node->outputs[0]) : NULL;
    return !l || !type_count(&l->type) || map_put(&e->literals, l->data, (void *)l);
}

void add_procedures(exporter *e, text *out) {
    const list *all = &e->plan->procedures;
    e->literals.arena = &e->arena;
    ir_walk_module(e->plan->module, note_literal, e);
    for (int i = 1; i < all->count; i++)
        add_line(out, 0, SPELT(e, "%s;", declaration_of(e, all->items[i])));
    if (all->count > 1) text_add(out, "\n");
    for (int i = 0; i < all->count; i++) add_procedure(e, out, all->items[i]);
}
