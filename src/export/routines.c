/* Chooses the routines that generated code needs, from the files that cmake/Routines.cmake lists.
 *
 * A routine is a paragraph of those files: it starts at the left margin after an empty line, and
 * defines one name or several. One whose names end in _T is a template. Mentioning NAME_f32 brings
 * in NAME_T for that type, unless a routine has that very name. */
#include "export/export.h"

#include <string.h>

static const unsigned char preamble[] = {
#include "preamble_data.inc"
    0};
static const unsigned char library[] = {
#include "routines_data.inc"
    0};

typedef struct span {
    const char *start, *end;
} span;

typedef struct routine {
    span code;
    bool is_needed[DTYPE_END]; /* As a template of each type, or as it is for CT_NO_DTYPE. */
} routine;

typedef struct definition {
    span name;
    routine *routine;
} definition;

typedef struct catalogue {
    exporter *exporter;
    list routines;
    table definitions;
} catalogue;

static int length_of(span s) { return (int)(s.end - s.start); }
static span span_of(const char *string) { return (span){string, string + strlen(string)}; }

static bool spans_equal(span a, span b) {
    return length_of(a) == length_of(b) && !memcmp(a.start, b.start, (size_t)length_of(a));
}

static bool spells(span s, const char *word) { return spans_equal(s, span_of(word)); }

static bool is_word_part(char c) { return is_letter_or_digit(c) || c == '_'; }

/* A word or one other character, or nothing at the end. It passes over spaces and comments. */
static span next_token(span *rest) {
    const char *c = rest->start;
    while (c < rest->end && (*c == ' ' || *c == '\n' || (*c == '/' && c[1] == '*')))
        c = *c == '/' ? strstr(c + 2, "*/") + 2 : c + 1;
    span token = {c, c + (c < rest->end)};
    while (token.end < rest->end && is_word_part(*c) && is_word_part(*token.end)) token.end++;
    rest->start = token.end;
    return token;
}

static uint64_t hash_of(span s) { return hash_bytes(0, s.start, (size_t)length_of(s)); }

static bool has_name(const void *item, const void *name) {
    return spans_equal(((const definition *)item)->name, *(const span *)name);
}

static routine *find(const catalogue *c, span name) {
    const definition *d = table_find(&c->definitions, hash_of(name), has_name, &name);
    return d ? d->routine : NULL;
}

static void define(catalogue *c, routine *r, span name) {
    arena *a = &c->exporter->arena;
    definition *d = arena_copy(a, &(definition){name, r}, 1, sizeof *d);
    if (d) table_add(a, &c->definitions, hash_of(name), d);
}

static void skip_directive(span *rest) {
    while (rest->start < rest->end && (*rest->start != '\n' || rest->start[-1] == '\\'))
        rest->start++;
}

/* Macros, the constants of enums, and at the outermost level, functions and types. */
static void read_definitions(catalogue *c, routine *r) {
    span rest = r->code, before = span_of("");
    int depth = 0;
    bool in_enum = false;
    for (span token; length_of(token = next_token(&rest)); before = token) {
        if (spells(token, "#")) {
            if (spells(next_token(&rest), "define")) define(c, r, next_token(&rest));
            skip_directive(&rest);
        }
        depth += (strchr("({", *token.start) != NULL) - (strchr(")}", *token.start) != NULL);
        if (!depth) in_enum = spells(token, "enum");
        if (!is_word_part(*token.start)) continue;
        bool is_constant = in_enum && depth == 1 && strchr("{,", *before.start);
        if (is_constant || (!depth && strchr("(;", *token.end))) define(c, r, token);
    }
}

static void read_library(catalogue *c) {
    arena *a = &c->exporter->arena;
    for (const char *start = (const char *)library, *end; *start; start = end + strspn(end, "\n")) {
        end = strstr(start, "\n\n");
        while (end[2] == ' ') end = strstr(end + 2, "\n\n");
        routine *r = arena_copy(a, &(routine){.code = {start, end}}, 1, sizeof *r);
        if (!list_push(a, &c->routines, r)) return;
        read_definitions(c, r);
    }
}

/* The routine for one type, which counts only if it is a template. */
static const char *instance_of(exporter *e, const routine *r, ct_dtype dtype) {
    text out = new_text(e);
    span rest = r->code;
    const char *done = rest.start;
    for (span token; dtype && length_of(token = next_token(&rest));) {
        bool is_type = spells(token, "T");
        if (!is_type && (length_of(token) < 3 || strncmp(token.end - 2, "_T", 2) != 0)) continue;
        text_add(&out, "%.*s%s", length_of((span){done, token.end - 1}), done,
                 is_type ? type_in_code(dtype) : ct_dtype_name(dtype));
        done = token.end;
    }
    text_add_bytes(&out, done, (size_t)(r->code.end - done));
    return text_chars(&out);
}

static routine *find_template(const catalogue *c, span name, ct_dtype *dtype) {
    for (*dtype = CT_BOOL; (int)*dtype < DTYPE_END; ++*dtype) {
        span type = span_of(ct_dtype_name(*dtype));
        int stem = length_of(name) - length_of(type);
        if (stem > 1 && name.start[stem - 1] == '_' &&
            spans_equal((span){name.start + stem, name.end}, type))
            return find(c, span_of(SPELT(c->exporter, "%.*sT", stem, name.start)));
    }
    return NULL;
}

static void note_needs(const catalogue *c, const char *code) {
    span rest = span_of(ct_failed(c->exporter->ct) ? "" : code);
    for (span token; length_of(token = next_token(&rest));) {
        ct_dtype dtype = CT_NO_DTYPE;
        routine *r = find(c, token);
        if (!r) r = find_template(c, token, &dtype);
        if (!r || r->is_needed[dtype]) continue;
        r->is_needed[dtype] = true;
        note_needs(c, instance_of(c->exporter, r, dtype));
    }
}

void add_routines(exporter *e, text *out, const char *code) {
    catalogue c = {.exporter = e};
    read_library(&c);
    note_needs(&c, code);
    text_add(out, "%s", (const char *)preamble);
    for (int i = 0; i < c.routines.count; i++) {
        const routine *r = c.routines.items[i];
        for (ct_dtype dtype = CT_NO_DTYPE; (int)dtype < DTYPE_END; dtype++)
            if (r->is_needed[dtype]) text_add(out, "%s\n\n", instance_of(e, r, dtype));
    }
}
