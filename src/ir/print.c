
#include "ir/syntax.h"

#include <inttypes.h>

enum { ABRIDGED_ELEMENTS = 8 };

typedef struct printer {
    const ir_module *module;
    text out;
    int *numbers; /* By value id, plus 1. 0 means not yet defined. */
    int defined;
    int64_t most; /* Elements of a constant. */
} printer;

static const char *separator(int index) { return index ? ", " : ""; }

static void print_definition(printer *p, const ir_value *v, int index) {
    p->numbers[v->id] = ++p->defined;
    text_add(&p->out, "%s%%%d: %s", separator(index), p->defined - 1, type_name(&v->type).text);
}

/* Broken IR is worth printing too, so an undefined value shows as %-1. */
static void print_use(printer *p, const ir_value *v, int index) {
    text_add(&p->out, "%s%%%d", separator(index), p->numbers[v->id] - 1);
}

void ir_print_literal(text *out, const literal *l, int64_t most) {
    ct_dtype dtype = l->type.dtype;
    text_add(out, "%s{", type_name(&l->type).text);
    for (int64_t i = 0; i < type_count(&l->type); i++) {
        text_add(out, "%s", separator(i > 0));
        if (i == most) {
            text_add(out, "...");
            break;
        }
        if (ct_dtype_is_float(dtype))
            text_add_real(out, load_real(dtype, l->data, i), dtype != CT_F64);
        else if (dtype == CT_U64)
            text_add(out, "%" PRIu64, ((const uint64_t *)l->data)[i]);
        else
            text_add(out, "%" PRId64, load_integer(dtype, l->data, i));
    }
    text_add(out, "}");
}

static void print_axes(text *out, axis_set axes) {
    shape listed = {0};
    for (int i = 0; i < MAX_RANK; i++)
        if (has_axis(axes, i)) listed.dims[listed.rank++] = i;
    text_add(out, "%s", shape_name(&listed).text);
}

static int number_of(const ir_module *m, const ir_function *f) {
    int index = m->functions.count - 1;
    while (index >= 0 && m->functions.items[index] != f) index--;
    return index;
}

static void print_attr(printer *p, attr_kind kind, const void *value) {
    text *out = &p->out;
    switch (kind) {
    case ATTR_INT:
    case ATTR_OFFSET: text_add(out, "%" PRId64, *(const int64_t *)value); break;
    case ATTR_REAL: text_add_real(out, *(const double *)value, false); break;
    case ATTR_BOOL:
    case ATTR_FLAG: text_add(out, "%s", *(const bool *)value ? "true" : "false"); break;
    case ATTR_DTYPE: text_add(out, "%s", ct_dtype_name(*(const ct_dtype *)value)); break;
    case ATTR_AXES: print_axes(out, *(const axis_set *)value); break;
    case ATTR_SHAPE: text_add(out, "%s", shape_name(value).text); break;
    case ATTR_LITERAL: ir_print_literal(out, value, p->most); break;
    case ATTR_FUNCTION:
        text_add(out, "@%d", number_of(p->module, *(ir_function *const *)value));
        break;
    case ATTR_OBJECT: text_add(out, "host"); break;
    }
}

static void print_attrs(printer *p, const ir_node *node, int printed) {
    const attr_schema *schema = node->op->attrs;
    for (int i = 0; schema && schema->fields[i].name; i++) {
        const attr_field *field = &schema->fields[i];
        const void *value = attr_at(node->attrs, field);
        if (field->kind == ATTR_FLAG && !*(const bool *)value) continue;
        if (field->kind == ATTR_OFFSET && !*(const int64_t *)value) continue;
        text_add(&p->out, "%s%s=", separator(printed++), field->name);
        print_attr(p, field->kind, value);
    }
}

void ir_print_attrs(text *out, const ir_node *node) {
    printer p = {node->parent->module, *out, .most = ABRIDGED_ELEMENTS};
    print_attrs(&p, node, 0);
    *out = p.out;
}

static void print_region(printer *p, const ir_region *r, int indent);

static void print_node(printer *p, const ir_node *node, int indent) {
    text_add(&p->out, "%*s", indent, "");
    for (int i = 0; i < node->output_count; i++) print_definition(p, node->outputs[i], i);
    text_add(&p->out, " = %s(", node->op->name);
    for (int i = 0; i < node->input_count; i++) print_use(p, node->inputs[i], i);
    print_attrs(p, node, node->input_count);
    text_add(&p->out, ")");

    for (int i = 0; i < node->regions.count; i++) {
        text_add(&p->out, " ");
        print_region(p, ir_region_of(node, i), indent);
    }
    text_add(&p->out, "\n");
}

static void print_region(printer *p, const ir_region *r, int indent) {
    text_add(&p->out, "(");
    for (int i = 0; i < r->params.count; i++) print_definition(p, ir_param(r, i), i);
    text_add(&p->out, ") {\n");
    IR_EACH_NODE (node, r) print_node(p, node, indent + 2);
    text_add(&p->out, "%*sreturn%s", indent + 2, "", r->results.count ? " " : "");
    for (int i = 0; i < r->results.count; i++) print_use(p, ir_result(r, i), i);
    text_add(&p->out, "\n%*s}", indent, "");
}

static const char *print_module(const ir_module *m, arena *a, int64_t most) {
    printer p = {m, .out = {.arena = a}, .numbers = ARENA_NEW(a, int, m->value_count),
                 .most = most};
    if (!p.numbers) return NULL;
    for (int i = 0; i < ir_body_count(m); i++) {
        if (i)
            text_add(&p.out, "@%d", i - 1);
        else
            text_add(&p.out, "main");
        print_region(&p, ir_body(m, i), 0);
        text_add(&p.out, "\n");
    }
    return failed(&a->env->error) ? NULL : p.out.chars;
}

const char *ir_print(const ir_module *m, arena *a) { return print_module(m, a, INT64_MAX); }

const char *ir_print_abridged(const ir_module *m, arena *a) {
    return print_module(m, a, ABRIDGED_ELEMENTS);
}
