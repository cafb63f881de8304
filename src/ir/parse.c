#include "base/table.h"
#include "ir/lexer.h"
#include "ir/syntax.h"
#include "ir/validate.h"

#include <string.h>

typedef struct parser {
    lexer lex;
    ir_module *module;
    op_lookup find;
    arena scratch;
    table names; /* Of definition. A name is defined once in the whole text. */
    int depth;
} parser;

typedef struct definition {
    word name;
    ir_type type;
    ir_value *value;
} definition;

static bool defines(const void *item, const void *key) {
    const word *a = &((const definition *)item)->name, *b = key;
    return a->length == b->length && memcmp(a->start, b->start, a->length) == 0;
}

static uint64_t hash_name(word name) { return hash_bytes(0, name.start, name.length); }

static bool parse_name(parser *p, word *out) {
    return lex_expect(&p->lex, '%') && lex_word(&p->lex, out);
}

/* %name: type, ... */
static bool parse_definitions(parser *p, list *out) {
    do {
        definition *d = ARENA_NEW(&p->scratch, definition, 1);
        if (!d || !parse_name(p, &d->name) || !lex_expect(&p->lex, ':') ||
            !lex_type(&p->lex, &d->type) || !list_push(&p->scratch, out, d))
            return false;
    } while (lex_accept(&p->lex, ','));
    return true;
}

static bool define(parser *p, definition *d, ir_value *value) {
    if (!value) return false;
    if (table_find(&p->names, hash_name(d->name), defines, &d->name))
        return lex_fail(&p->lex, "%%%.*s is defined twice", (int)d->name.length, d->name.start);
    d->value = value;
    value->type = d->type;
    return table_add(&p->scratch, &p->names, hash_name(d->name), d);
}

static ir_value *parse_use(parser *p) {
    word name;
    if (!parse_name(p, &name)) return NULL;
    const definition *d = table_find(&p->names, hash_name(name), defines, &name);
    if (!d) lex_fail(&p->lex, "%%%.*s is not defined", (int)name.length, name.start);
    return d ? d->value : NULL;
}

/* name=value. An attribute that is left out is zero. */
static bool parse_attr(parser *p, const op_def *op, void *attrs) {
    word name;
    if (!lex_word(&p->lex, &name) || !lex_expect(&p->lex, '=')) return false;
    for (int i = 0; op->attrs && op->attrs->fields[i].name; i++) {
        const attr_field *field = &op->attrs->fields[i];
        if (word_is(name, field->name))
            return lex_attr(&p->lex, field->kind, &p->module->arena, (char *)attrs + field->offset);
    }
    return lex_fail(&p->lex, "%s has no attribute \"%.*s\"", op->name, (int)name.length,
                    name.start);
}

static bool parse_operands(parser *p, const op_def *op, list *inputs, void *attrs) {
    if (!lex_expect(&p->lex, '(')) return false;
    if (lex_accept(&p->lex, ')')) return true;
    do {
        if (lex_peek(&p->lex) == '%') {
            ir_value *input = parse_use(p);
            if (!input || !list_push(&p->scratch, inputs, input)) return false;
        } else if (!parse_attr(p, op, attrs)) {
            return false;
        }
    } while (lex_accept(&p->lex, ','));
    return lex_expect(&p->lex, ')');
}

static const op_def *parse_op(parser *p) {
    word name;
    if (!lex_word(&p->lex, &name)) return NULL;
    const op_def *op = p->find(name.start, name.length);
    if (!op) lex_fail(&p->lex, "there is no operator \"%.*s\"", (int)name.length, name.start);
    return op;
}

static bool parse_region(parser *p, ir_region *r);

static bool parse_node(parser *p, ir_region *r) {
    list outputs = {0}, inputs = {0};
    if (!parse_definitions(p, &outputs) || !lex_expect(&p->lex, '=')) return false;
    const op_def *op = parse_op(p);
    if (!op) return false;
    void *attrs = arena_alloc(&p->scratch, 1, op->attrs ? op->attrs->size : 0);
    if (!attrs || !parse_operands(p, op, &inputs, attrs)) return false;

    ir_node *node = ir_add_node((ir_builder){r, NULL}, op, attrs, inputs.count, outputs.count);
    if (!node) return false;
    for (int i = 0; i < inputs.count; i++) node->inputs[i] = inputs.items[i];
    for (int i = 0; i < outputs.count; i++)
        if (!define(p, outputs.items[i], node->outputs[i])) return false;
    int line = p->lex.line;
    for (int i = 0; i < op->regions; i++) {
        node->regions[i] = ir_region_new(p->module);
        if (!node->regions[i] || !parse_region(p, node->regions[i])) return false;
    }
    return ir_validate_node(node) || error_prefix(p->lex.error, "line %d", line);
}

static bool parse_params(parser *p, ir_region *r) {
    list params = {0};
    if (!lex_expect(&p->lex, '(')) return false;
    if (lex_peek(&p->lex) == '%' && !parse_definitions(p, &params)) return false;
    for (int i = 0; i < params.count; i++) {
        definition *d = params.items[i];
        if (!define(p, d, ir_add_param(r, &d->type))) return false;
    }
    return lex_expect(&p->lex, ')');
}

static bool parse_keyword(parser *p, const char *keyword) {
    word w;
    return lex_word(&p->lex, &w) &&
           (word_is(w, keyword) ||
            lex_fail(&p->lex, "expected \"%s\", not \"%.*s\"", keyword, (int)w.length, w.start));
}

static bool parse_results(parser *p, ir_region *r) {
    if (!parse_keyword(p, "return")) return false;
    if (lex_peek(&p->lex) != '%') return true;
    do {
        if (!ir_add_result(r, parse_use(p))) return false;
    } while (lex_accept(&p->lex, ','));
    return true;
}

static bool parse_region(parser *p, ir_region *r) {
    if (++p->depth > MAX_REGION_DEPTH)
        return lex_fail(&p->lex, "regions nest over %d deep", MAX_REGION_DEPTH);
    if (!parse_params(p, r) || !lex_expect(&p->lex, '{')) return false;
    while (lex_peek(&p->lex) == '%')
        if (!parse_node(p, r)) return false;
    p->depth--;
    return parse_results(p, r) && lex_expect(&p->lex, '}');
}

ir_module *ir_parse(env *e, const char *source, op_lookup find) {
    parser p = {{source, 1, &e->error}, ir_module_new(e), find, .scratch = {.env = e}};
    bool ok = p.module && parse_keyword(&p, "main") && parse_region(&p, p.module->main) &&
              (!lex_peek(&p.lex) || lex_fail(&p.lex, "there is text after the end of main")) &&
              ir_validate(p.module);
    arena_free(&p.scratch);
    if (ok) return p.module;
    release(p.module);
    return NULL;
}
