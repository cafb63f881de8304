#include "rewrite/pattern.h"

#include "base/text.h"

#include <ctype.h>
#include <string.h>

typedef struct parser {
    pattern *pattern;
    arena *arena;
    const char *at;
    bool in_result;                 /* Where names must be known, and nothing is left open. */
    term *parts[MAX_PATTERN_NAMES]; /* What each name has been given to. */
} parser;

static void *malformed(const parser *p, const char *fault) {
    fail(&p->arena->env->error, CT_ERROR_INTERNAL, "the rule %s: %s, at \"%.20s\"",
         p->pattern->rule->name, fault, p->at);
    return NULL;
}

static bool accept(parser *p, char c) {
    if (*p->at != c) return false;
    p->at++;
    return true;
}

static void skip_spaces(parser *p) { p->at += strspn(p->at, " "); }

static size_t word_length(const char *at) {
    size_t length = 0;
    while (isalnum((unsigned char)at[length]) || at[length] == '_') length++;
    return length;
}

int pattern_name(const pattern *p, const char *name, size_t length) {
    for (int i = 0; i < p->name_count; i++)
        if (word_length(p->names[i]) == length && memcmp(p->names[i], name, length) == 0) return i;
    return -1;
}

static bool read_name(parser *p, term *t) {
    pattern *all = p->pattern;
    size_t length = word_length(p->at);
    if (!length) return malformed(p, "expected a name");
    t->name = pattern_name(all, p->at, length);
    if (t->name < 0 && p->in_result) return malformed(p, "the pattern has no such name");
    if (t->name < 0 && (length > 1 || *p->at != '_')) {
        if (all->name_count == MAX_PATTERN_NAMES) return malformed(p, "too many names");
        all->names[t->name = all->name_count++] = p->at;
    }
    p->at += length;
    return true;
}

static term *term_new(const parser *p, term_kind kind) {
    return arena_copy(p->arena, &(term){kind, .name = -1}, 1, sizeof(term));
}

static term *parse_term(parser *p);

static bool parse_parts(parser *p, term *t) {
    for (skip_spaces(p); !accept(p, ')'); skip_spaces(p))
        if (!list_push(p->arena, &t->parts, parse_term(p))) return false;
    return true;
}

static term *either(const parser *p, term *first, term *second) {
    term *t = term_new(p, TERM_EITHER);
    return t && list_push(p->arena, &t->parts, first) && list_push(p->arena, &t->parts, second)
               ? t
               : NULL;
}

static term *parse_list(parser *p) {
    term *t = term_new(p, !p->in_result && accept(p, '|') ? TERM_EITHER : TERM_APPLY);
    if (!t || t->kind == TERM_EITHER) return t && parse_parts(p, t) ? t : NULL;
    t->op = op_find(p->at, word_length(p->at));
    if (!t->op || !t->op->infer || t->op->flags & OP_EFFECT)
        return malformed(p, "expected an operator with no effects");
    p->at += word_length(p->at);
    if (accept(p, '.') && isdigit((unsigned char)*p->at)) t->output = *p->at++ - '0';
    bool optional = !p->in_result && accept(p, '?');
    if (!parse_parts(p, t)) return NULL;
    if (t->parts.count != t->op->inputs || t->output >= op_output_count(t->op) ||
        (optional && !t->parts.count))
        return malformed(p, "the operator before has other inputs or outputs");
    return optional ? either(p, t, t->parts.items[0]) : t;
}

static term *parse_number(parser *p) {
    term *t = term_new(p, TERM_NUMBER);
    if (!t) return NULL;
    t->rounded = accept(p, '~');
    char *end;
    t->number = parse_real(p->at, &end);
    if (end == p->at) return malformed(p, "expected a number");
    p->at = end;
    return t;
}

static term *parse_repeat(parser *p) {
    size_t length = word_length(p->at);
    int name = pattern_name(p->pattern, p->at, length);
    if (name < 0 || !p->parts[name]) return malformed(p, "no part before has this name");
    p->at += length;
    return p->parts[name];
}

static term *parse_term(parser *p) {
    if (accept(p, '(')) return parse_list(p);
    if (!p->in_result && accept(p, '@')) return parse_repeat(p);
    if (*p->at == '~' || *p->at == '-' || isdigit((unsigned char)*p->at)) return parse_number(p);
    term_kind kind = accept(p, '$') ? TERM_SCALAR : accept(p, '#') ? TERM_CONSTANT : TERM_ANY;
    term *t = term_new(p, kind);
    if (!t || !read_name(p, t)) return NULL;
    if (kind != TERM_ANY || p->in_result || !accept(p, ':')) return t;
    /* A name for a part is a choice of one. */
    t->kind = TERM_EITHER;
    if (!list_push(p->arena, &t->parts, parse_term(p))) return NULL;
    if (t->name >= 0) p->parts[t->name] = t;
    return t;
}

static const term *parse_whole(parser *p, const char *source) {
    p->at = source;
    const term *t = source ? parse_term(p) : NULL;
    return t && *p->at ? malformed(p, "expected the end") : t;
}

pattern *pattern_parse(const rule *r, arena *a) {
    pattern *parsed = ARENA_NEW(a, pattern, 1);
    if (!parsed) return NULL;
    parsed->rule = r;
    parser p = {parsed, a, .at = ""};
    if (!r->result == !r->build) return malformed(&p, "it needs a result or a builder");
    parsed->root = parse_whole(&p, r->pattern);
    p.in_result = true;
    parsed->result = parse_whole(&p, r->result);
    return failed(&a->env->error) ? NULL : parsed;
}
