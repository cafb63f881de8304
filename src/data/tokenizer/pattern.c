/* PCRE2 runs patterns that were written for Oniguruma. What the two are known to read differently
 * is rewritten or refused. */
#include "parts.h"

#define WORD "\\p{Alphabetic}\\p{M}\\p{Nd}\\p{Pc}"
/* Outside a class, Latin-1's superscripts and fractions count too. */
#define BARE_WORD WORD "\\xb2\\xb3\\xb9\\xbc-\\xbe"

/* For backtracking. PCRE2's own limit is 20 GB. */
enum { MOST_HEAP_KIB = 256 << 10 };

typedef struct translation {
    ct_context *ct;
    text_span source; /* A zero follows it. */
    size_t at;
    int depth; /* Of character classes. PCRE2 has no nested ones, so they are flattened. */
    buffer out;
} translation;

static bool looking_at(const translation *t, const char *text) {
    return strncmp(t->source.bytes + t->at, text, strlen(text)) == 0;
}

static bool looking_at_any(const translation *t, const char *const *texts) {
    while (*texts && !looking_at(t, *texts)) texts++;
    return *texts;
}

static bool refuse(const translation *t) {
    return refuse_part(t->ct, "regular expression, at", t->source.bytes + t->at);
}

static bool replace(translation *t, size_t length, const char *with) {
    t->at += length;
    return buffer_append(t->ct, &t->out, with, strlen(with));
}

static bool copy(translation *t, size_t length) {
    t->at += length;
    return buffer_append(t->ct, &t->out, t->source.bytes + t->at - length, length);
}

/* A name longer than a category's is taken as a script's. To PCRE2, a bare one would also cover the
 * punctuation that is used with that script. */
static bool translate_property(translation *t) {
    const char *name = t->source.bytes + t->at + 3;
    size_t length = strcspn(name, "}");
    if (!name[length]) return refuse(t);
    return copy(t, 3) && replace(t, 0, length > 2 ? "sc:" : "") && copy(t, length + 1);
}

static bool translate_escape(translation *t) {
    char c = t->source.bytes[t->at + 1];
    if (looking_at(t, "\\p{") || looking_at(t, "\\P{")) return translate_property(t);
    if (c == 's') return replace(t, 2, "\\p{White_Space}");
    if (c == 'S') return replace(t, 2, "\\P{White_Space}");
    if (c == 'w') return replace(t, 2, t->depth ? WORD : "[" BARE_WORD "]");
    if (c == 'W' && !t->depth) return replace(t, 2, "[^" BARE_WORD "]");
    if (c == 'v') return replace(t, 2, "\\x0b");
    if (c == 'u' && strspn(t->source.bytes + t->at + 2, "0123456789abcdefABCDEF") >= 4)
        return replace(t, 2, "\\x{") && copy(t, 4) && replace(t, 0, "}");
    bool is_letter = (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
    return c && (!is_letter || strchr("dDtnrfxAzZ", c)) ? copy(t, 2) : refuse(t);
}

static bool translate_next(translation *t) {
    if (looking_at(t, "\\")) return translate_escape(t);
    if (!t->depth) {
        if (looking_at_any(t, (const char *[]){"}+", "}?", "{,", "(?m", NULL})) return refuse(t);
        t->depth = looking_at(t, "[");
        return copy(t, looking_at(t, "[^]") ? 3 : looking_at(t, "[]") ? 2 : 1);
    }
    if (looking_at_any(t, (const char *[]){"&&", "[^", "[:", NULL})) return refuse(t);
    if (looking_at(t, "[")) return t->depth++, replace(t, 1, "");
    if (looking_at(t, "]") && --t->depth) return replace(t, 1, "");
    return copy(t, 1);
}

static bool compile(ct_context *ct, pattern *p, text_span source, text_span text,
                    uint32_t options) {
    int error = 0;
    size_t offset = 0;
    p->code = pcre2_compile((PCRE2_SPTR)text.bytes, text.length, options | PCRE2_UTF, &error,
                            &offset, NULL);
    if (!p->code) {
        PCRE2_UCHAR cause[128];
        pcre2_get_error_message(error, cause, sizeof cause);
        ct_status code = error == PCRE2_ERROR_HEAP_FAILED ? CT_ERROR_MEMORY : CT_ERROR_UNSUPPORTED;
        ct_fail(ct, code, "cannot use the regular expression \"%.200s\": %s", source.bytes, cause);
        return false;
    }
    /* Where this fails, PCRE2 interprets. */
    pcre2_jit_compile(p->code, PCRE2_JIT_COMPLETE);
    p->match = pcre2_match_data_create(1, NULL);
    p->limits = pcre2_match_context_create(NULL);
    if (p->match && p->limits) return pcre2_set_heap_limit(p->limits, MOST_HEAP_KIB) == 0;
    ct_fail(ct, CT_ERROR_MEMORY, "out of memory for a regular expression");
    return false;
}

bool pattern_compile(ct_context *ct, pattern *p, text_span source, bool literal) {
    if (literal || !source.length) return compile(ct, p, source, source, PCRE2_LITERAL);
    translation t = {ct, .source = source};
    bool ok = true;
    while (ok && t.at < source.length) ok = translate_next(&t);
    text_span translated = {t.out.data, t.out.size};
    /* A comment can hide a \C from the translation, and that would cut a character in two. */
    uint32_t options = PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
    ok = ok && compile(ct, p, source, translated, options);
    ct_free(ct, t.out.data);
    return ok;
}

static bool search(ct_context *ct, const pattern *p, text_span text, size_t from, match *m) {
    PCRE2_SPTR bytes = (PCRE2_SPTR)text.bytes;
    /* The check would go through the rest of the text for every match. */
    uint32_t options = PCRE2_NO_UTF_CHECK;
    int result = pcre2_match(p->code, bytes, text.length, from, options, p->match, p->limits);
    if (result == PCRE2_ERROR_JIT_STACKLIMIT)
        result = pcre2_match(p->code, bytes, text.length, from, options | PCRE2_NO_JIT, p->match,
                             p->limits);
    if (result == PCRE2_ERROR_NOMEMORY)
        ct_fail(ct, CT_ERROR_MEMORY, "out of memory for a regular expression");
    else if (result < 0 && result != PCRE2_ERROR_NOMATCH)
        ct_fail(ct, CT_ERROR_LIMIT,
                "the tokenizer's regular expression takes too much time or memory on this text");
    if (result < 0) return false;
    const size_t *ends = pcre2_get_ovector_pointer(p->match);
    *m = (match){ends[0], ends[1], true};
    return true;
}

bool pattern_next(ct_context *ct, const pattern *p, text_span text, match *m) {
    match last = *m;
    if (!text.length || !search(ct, p, text, last.end, m)) return false;
    if (!last.found || m->end > last.end) return true;
    /* An empty match does not count where the last one ended. */
    return last.end < text.length && search(ct, p, text, character_end(text, last.end), m);
}

void pattern_free(pattern *p) {
    pcre2_match_context_free(p->limits);
    pcre2_match_data_free(p->match);
    pcre2_code_free(p->code);
}
