#include "ir/edit.h"
#include "ir/lexer.h"
#include "ir/syntax.h"
#include "ir/validate.h"

#include <string.h>

typedef struct parser {
    lexer lex;
    ir_module *module;
    op_finder find;
    arena scratch;
    table names;    /* Of definition. A name is defined once in the whole text. */
    list functions; /* Of named_function. */
    int depth;
} parser;

typedef struct definition {
    word name;
    ir_type type;
    ir_value *value;
} definition;

static bool same_word(word a, word b) {
    return a.length == b.length && memcmp(a.start, b.start, a.length) == 0;
}

static bool defines(const void *item, const void *key) {
    return same_word(((const definition *)item)->name, *(const word *)key);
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

typedef struct named_function {
    word name;
    ir_function *function;
    bool defined;
} named_function;

/* @name, which may come before its definition. */
static named_function *parse_function_name(parser *p) {
    word name;
    if (!lex_expect(&p->lex, '@') || !lex_word(&p->lex, &name)) return NULL;
    for (int i = 0; i < p->functions.count; i++) {
        named_function *known = p->functions.items[i];
        if (same_word(known->name, name)) return known;
    }
    named_function first = {name, ir_function_new(ir_region_new(p->module), "a function"), false};
    named_function *f = first.function ? arena_copy(&p->scratch, &first, 1, sizeof first) : NULL;
    return list_push(&p->scratch, &p->functions, f) ? f : NULL;
}

static bool parse_attr_value(parser *p, attr_kind kind, void *out) {
    if (kind != ATTR_FUNCTION) return lex_attr(&p->lex, kind, &p->module->arena, out);
    const named_function *f = parse_function_name(p);
    if (f) *(ir_function **)out = f->function;
    return f;
}

/* name=value. An attribute that is left out is zero. */
static bool parse_attr(parser *p, const op_def *op, void *attrs) {
    word name;
    if (!lex_word(&p->lex, &name) || !lex_expect(&p->lex, '=')) return false;
    for (int i = 0; op->attrs && op->attrs->fields[i].name; i++) {
        const attr_field *field = &op->attrs->fields[i];
        if (word_is(name, field->name))
            return parse_attr_value(p, field->kind, (char *)attrs + field->offset);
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

    ir_node *node = ir_add_node(ir_end(r), op, attrs, inputs.count, outputs.count);
    if (!node) return false;
    for (int i = 0; i < inputs.count; i++) node->inputs[i] = inputs.items[i];
    for (int i = 0; i < outputs.count; i++)
        if (!define(p, outputs.items[i], node->outputs[i])) return false;
    int line = p->lex.line;
    while (lex_peek(&p->lex) == '(') {
        ir_region *inner = ir_region_new(p->module);
        if (!ir_add_region(node, inner) || !parse_region(p, inner)) return false;
    }
    /* A call is checked at the end, when its function is known. */
    return op->flags & OP_CALL || ir_validate_node(node) ||
           error_prefix(p->lex.error, "line %d", line);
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

static bool parse_functions(parser *p) {
    list in_order = {0};
    while (lex_peek(&p->lex) == '@') {
        named_function *f = parse_function_name(p);
        if (!f) return false;
        if (f->defined)
            return lex_fail(&p->lex, "@%.*s is defined twice", (int)f->name.length, f->name.start);
        f->defined = true;
        if (!parse_region(p, f->function->body) ||
            !list_push(&p->module->arena, &in_order, f->function))
            return false;
    }
    for (int i = 0; i < p->functions.count; i++) {
        const named_function *f = p->functions.items[i];
        if (!f->defined)
            return lex_fail(&p->lex, "@%.*s is not defined", (int)f->name.length, f->name.start);
    }
    p->module->functions = in_order;
    return true;
}

ir_module *ir_parse(env *e, const char *source, op_finder find) {
    parser p = {{source, 1, &e->error}, ir_module_new(e), find, .scratch = {.env = e}};
    bool ok = p.module && parse_keyword(&p, "main") && parse_region(&p, p.module->main) &&
              parse_functions(&p) &&
              (!lex_peek(&p.lex) || lex_fail(&p.lex, "there is text after the end")) &&
              ir_validate(p.module);
    arena_free(&p.scratch);
    if (ok) return p.module;
    release(p.module);
    return NULL;
}
