/* Runs a normalizer or a pre-tokenizer. Each piece of a split goes through all the later steps
 * before the next is cut, so a step needs room for only one result. */
#include "parts.h"

/* A few steps that each double a text would fill any memory. NFKD can make 11 bytes of one. */
enum { MOST_GROWTH = 32, SPARE_BYTES = 256 };

static void begin_text(steps *s, text_span text) {
    s->room = MOST_GROWTH * text.length + SPARE_BYTES;
}

static bool write_text(ct_context *ct, text_span text, buffer *out) {
    return buffer_append(ct, out, text.bytes, text.length);
}

/* It stops early once it has written more than `most` bytes. */
static bool write_replaced(ct_context *ct, const step *s, text_span text, size_t most,
                           buffer *out) {
    text_span space = span_of(" "), replacement = {s->replacement.data, s->replacement.size};
    size_t done = 0;
    for (match m = {0}; out->size <= most && pattern_next(ct, &s->pattern, text, &m);
         done = m.end) {
        if (!write_text(ct, slice(text, done, m.start), out)) return false;
        bool ok = s->kind == STEP_REPLACE ? write_text(ct, replacement, out)
                                          : write_text(ct, space, out) &&
                                                write_text(ct, slice(text, m.start, m.end), out) &&
                                                write_text(ct, space, out);
        if (!ok) return false;
    }
    return !ct_failed(ct) && write_text(ct, slice(text, done, text.length), out);
}

static bool write_result(ct_context *ct, const step *s, text_span text, size_t most, buffer *out) {
    switch (s->kind) {
    case STEP_NORMAL_FORM: return write_normal_form(ct, text, s->compatible, s->composed, out);
    case STEP_LOWERCASE: return write_lowercase(ct, text, out);
    case STEP_BYTES: return write_byte_characters(ct, text, out);
    case STEP_LEADING_SPACE:
        return write_text(ct, span_of(*text.bytes == ' ' ? "" : " "), out) &&
               write_text(ct, text, out);
    default: return write_replaced(ct, s, text, most, out);
    }
}

static bool rewrite(ct_context *ct, steps *all, size_t index, text_span *text) {
    step *s = &all->list[index];
    size_t most = text->length + all->room;
    s->result.size = 0;
    if (!write_result(ct, s, *text, most, &s->result)) return false;
    if (s->result.size > most) {
        ct_fail(ct, CT_ERROR_LIMIT, "the tokenizer makes a text over %d times as long",
                MOST_GROWTH);
        return false;
    }
    if (s->result.size > text->length) all->room = most - s->result.size;
    *text = (text_span){s->result.data, s->result.size};
    return true;
}

bool normalize(ct_context *ct, steps *s, text_span *text) {
    begin_text(s, *text);
    for (size_t i = 0; i < s->count && text->length; i++)
        if (!rewrite(ct, s, i, text)) return false;
    return true;
}

typedef struct run {
    ct_context *ct;
    steps *steps;
    word_sink sink;
    void *user;
} run;

/* A text that is being split, and the piece of it that is held back because it may still grow. */
typedef struct splitting {
    const run *run;
    size_t step;
    text_span text;
    size_t start, end;
    bool matched; /* Whether the piece's last part is a match. */
} splitting;

static bool run_from(const run *r, size_t first, text_span text);

static bool pass_on(splitting *s) {
    text_span piece = slice(s->text, s->start, s->end);
    s->start = s->end;
    if (s->matched && s->run->steps->list[s->step].behavior == REMOVED) return true;
    return run_from(s->run, s->step + 1, piece);
}

static bool joins(behavior how, bool last_matched, bool matched) {
    if (last_matched == matched) return how == CONTIGUOUS;
    return how == (matched ? WITH_PREVIOUS : WITH_NEXT);
}

/* Takes the next part of the text: a match, or what lies between two. */
static bool take(splitting *s, size_t end, bool matched) {
    if (!matched && end == s->end) return true;
    const step *how = &s->run->steps->list[s->step];
    matched = matched != how->inverted;
    if (!joins(how->behavior, s->matched, matched) && !pass_on(s)) return false;
    s->end = end;
    s->matched = matched;
    return true;
}

static bool split(const run *r, size_t index, text_span text) {
    splitting s = {r, index, .text = text};
    for (match m = {0}; pattern_next(r->ct, &r->steps->list[index].pattern, text, &m);)
        if (!take(&s, m.start, false) || !take(&s, m.end, true)) return false;
    return !ct_failed(r->ct) && take(&s, text.length, false) && pass_on(&s);
}

static bool run_from(const run *r, size_t first, text_span text) {
    if (!text.length) return true;
    if (first == r->steps->count) return r->sink(r->ct, r->user, text);
    if (r->steps->list[first].kind == STEP_SPLIT) return split(r, first, text);
    return rewrite(r->ct, r->steps, first, &text) && run_from(r, first + 1, text);
}

bool pre_tokenize(ct_context *ct, steps *s, text_span text, word_sink sink, void *user) {
    begin_text(s, text);
    return run_from(&(run){ct, s, sink, user}, 0, text);
}

void steps_free(ct_context *ct, steps *s) {
    for (size_t i = 0; i < s->count; i++) {
        pattern_free(&s->list[i].pattern);
        ct_free(ct, s->list[i].replacement.data);
        ct_free(ct, s->list[i].result.data);
    }
}
