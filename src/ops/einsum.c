/* The language of einsum. Letters have labels in ASCII order. The axes under "..." have the labels
 * before those, lined up at their ends as broadcasting asks. */
#include "ops/contract.h"

#include <inttypes.h>
#include <string.h>

static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
enum { FIRST_LETTER = MAX_RANK, NO_ELLIPSIS = -1 };

/* What the spec says of one operand, or of the output. */
typedef struct subscripts {
    shape letters;
    int ellipsis; /* How many letters come before it. */
} subscripts;

typedef struct parser {
    const char *at;
    error *error;
    label_set seen, repeated;
    int broadcast_axes; /* The most under any one "...". */
} parser;

static char letter_of(int64_t label) { return letters[label - FIRST_LETTER]; }

static bool accept(parser *p, const char *token) {
    p->at += strspn(p->at, " ");
    if (strncmp(p->at, token, strlen(token)) != 0) return false;
    p->at += strlen(token);
    return true;
}

/* Stops at the first thing that is not a letter or "...". */
static bool read_subscripts(parser *p, subscripts *out) {
    *out = (subscripts){.ellipsis = NO_ELLIPSIS};
    for (;;) {
        if (accept(p, "...")) {
            if (out->ellipsis != NO_ELLIPSIS)
                return fail(p->error, CT_ERROR_ARGUMENT, "one tensor has \"...\" twice");
            out->ellipsis = out->letters.rank;
            continue;
        }
        const char *letter = *p->at ? strchr(letters, *p->at) : NULL;
        if (!letter) return true;
        if (out->letters.rank == MAX_RANK)
            return fail(p->error, CT_ERROR_LIMIT, "a tensor has at most %d axes", MAX_RANK);
        out->letters.dims[out->letters.rank++] = FIRST_LETTER + (letter - letters);
        p->at++;
    }
}

static bool refuse_rest(const parser *p) {
    return fail(p->error, CT_ERROR_ARGUMENT, "did not expect \"%.20s\"", p->at);
}

/* The labels, with `unnamed` axes under the ellipsis. */
static shape labels_of(const subscripts *s, int unnamed) {
    shape labels = {0};
    for (int i = 0; i <= s->letters.rank; i++) {
        for (int j = unnamed; i == s->ellipsis && j > 0; j--)
            labels.dims[labels.rank++] = FIRST_LETTER - j;
        if (i < s->letters.rank) labels.dims[labels.rank++] = s->letters.dims[i];
    }
    return labels;
}

static bool refuse_sizes(const parser *p, int64_t label, int64_t one, int64_t other) {
    char quoted[] = {'\'', letter_of(label < FIRST_LETTER ? FIRST_LETTER : label), '\'', 0};
    return fail(p->error, CT_ERROR_ARGUMENT, "%s has both the sizes %" PRId64 " and %" PRId64,
                label < FIRST_LETTER ? "an axis under \"...\"" : quoted, one, other);
}

static bool note_sizes(parser *p, contraction *c, const shape *labels, const shape *sizes) {
    for (int i = 0; i < labels->rank; i++) {
        int64_t label = labels->dims[i], size = sizes->dims[i], *known = &c->sizes[label];
        /* A diagonal does not broadcast. */
        for (int j = 0; j < i; j++)
            if (labels->dims[j] == label && sizes->dims[j] != size)
                return refuse_sizes(p, label, sizes->dims[j], size);
        if (!(p->seen & label_bit(label)) || *known == 1) *known = size;
        if (size != *known && size != 1) return refuse_sizes(p, label, *known, size);
        p->repeated |= p->seen & label_bit(label);
        p->seen |= label_bit(label);
    }
    return true;
}

static bool read_operand(parser *p, contraction *c, size_t index) {
    term *t = &c->terms[index];
    const ir_type *type = operand_type(t->value.context, t->value, "einsum");
    subscripts s;
    if (!type || !read_subscripts(p, &s)) return false;
    bool more = accept(p, ",");
    if (!more && *p->at && strncmp(p->at, "->", 2) != 0) return refuse_rest(p);
    if (more != (index + 1 < c->count))
        return fail(p->error, CT_ERROR_ARGUMENT, "it describes %s operands than the %zu given",
                    more ? "more" : "fewer", c->count);
    int unnamed = type->shape.rank - s.letters.rank;
    if (unnamed < 0 || (unnamed && s.ellipsis == NO_ELLIPSIS))
        return fail(p->error, CT_ERROR_ARGUMENT, "it names %d axes of operand %zu, which is %s",
                    s.letters.rank, index, type_name(type).text);
    if (unnamed > p->broadcast_axes) p->broadcast_axes = unnamed;
    t->labels = labels_of(&s, unnamed);
    return note_sizes(p, c, &t->labels, &type->shape);
}

static bool check_output_rank(const parser *p, int named) {
    return named + p->broadcast_axes <= MAX_RANK ||
           fail(p->error, CT_ERROR_LIMIT, "the output would have over %d axes", MAX_RANK);
}

static bool imply_output(const parser *p, subscripts *out) {
    *out = (subscripts){.ellipsis = 0};
    for (int label = FIRST_LETTER; label < LABEL_COUNT; label++) {
        if (!(p->seen & ~p->repeated & label_bit(label))) continue;
        if (!check_output_rank(p, out->letters.rank + 1)) return false;
        out->letters.dims[out->letters.rank++] = label;
    }
    return true;
}

static bool read_output(parser *p, subscripts *out) {
    if (!read_subscripts(p, out)) return false;
    if (*p->at) return refuse_rest(p);
    label_set unused = p->seen;
    for (int i = 0; i < out->letters.rank; i++) {
        int64_t label = out->letters.dims[i];
        if (!(unused & label_bit(label)))
            return fail(p->error, CT_ERROR_ARGUMENT, "the output has '%c'%s", letter_of(label),
                        p->seen & label_bit(label) ? " twice" : ", which no operand has");
        unused &= ~label_bit(label);
    }
    if (p->broadcast_axes && out->ellipsis == NO_ELLIPSIS)
        return fail(p->error, CT_ERROR_ARGUMENT, "the output needs a \"...\" too");
    return check_output_rank(p, out->letters.rank);
}

static bool parse(const char *spec, contraction *c, error *e) {
    parser p = {.at = spec, .error = e};
    for (size_t i = 0; i < c->count; i++)
        if (!read_operand(&p, c, i)) return false;
    subscripts output;
    if (!(accept(&p, "->") ? read_output(&p, &output) : imply_output(&p, &output))) return false;
    c->output = labels_of(&output, p.broadcast_axes);
    return true;
}

ct_tensor ct_einsum(const char *spec, const ct_tensor *operands, size_t count) {
    ct_context *ct = operands ? context_among(operands, count) : NULL;
    if (!ct || !check_factors(ct, "einsum", operands, count)) return poison(ct);
    if (!spec) return ct_fail(ct, CT_ERROR_ARGUMENT, "einsum: the spec is NULL");

    composite scope = composite_begin(ct, "einsum");
    contraction c = {.terms = ct_alloc(ct, count, sizeof(term)), .count = count};
    if (!c.terms) return composite_end(scope, poison(ct));
    for (size_t i = 0; i < count; i++) c.terms[i].value = operands[i];
    bool parsed = parse(spec, &c, context_error(ct));
    if (!parsed) error_prefix(context_error(ct), "\"%.60s\"", spec);
    ct_tensor result = parsed ? contract(&c) : poison(ct);
    ct_free(ct, c.terms);
    return composite_end(scope, result);
}
