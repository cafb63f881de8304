#include "ir/lexer.h"

#include "base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

bool word_is(word w, const char *chars) {
    return strlen(chars) == w.length && memcmp(w.start, chars, w.length) == 0;
}

bool lex_fail(lexer *l, const char *format, ...) {
    if (failed(l->error)) return false;
    va_list args;
    va_start(args, format);
    vfail(l->error, CT_ERROR_ARGUMENT, NULL, format, args);
    va_end(args);
    return error_prefix(l->error, "line %d", l->line);
}

char lex_peek(lexer *l) {
    for (;; l->at++) {
        if (*l->at == '#') l->at += strcspn(l->at, "\n");
        if (!*l->at || !strchr(" \t\r\n", *l->at)) return *l->at;
        l->line += *l->at == '\n';
    }
}

static bool expected(lexer *l, const char *what) {
    if (!lex_peek(l)) return lex_fail(l, "expected %s, but the text ends", what);
    size_t length = strcspn(l->at, " \r\n");
    return lex_fail(l, "expected %s, not \"%.*s\"", what, length < 20 ? (int)length : 20, l->at);
}

bool lex_accept(lexer *l, char c) {
    if (lex_peek(l) != c) return false;
    l->at++;
    return true;
}

bool lex_expect(lexer *l, char c) {
    return lex_accept(l, c) || expected(l, (char[]){'\'', c, '\'', 0});
}

bool lex_word(lexer *l, word *out) {
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    lex_peek(l);
    *out = (word){l->at, strspn(l->at, letters)};
    l->at += out->length;
    return out->length || expected(l, "a name");
}

static bool lex_integer(lexer *l, int64_t *out) {
    lex_peek(l);
    char *end;
    errno = 0;
    *out = strtoll(l->at, &end, 10);
    if (end == l->at || errno) return expected(l, "a 64-bit integer");
    l->at = end;
    return true;
}

static bool lex_unsigned(lexer *l, uint64_t *out) {
    bool negative = lex_peek(l) == '-';
    char *end;
    errno = 0;
    *out = strtoull(l->at, &end, 10);
    if (negative || end == l->at || errno) return expected(l, "an unsigned 64-bit integer");
    l->at = end;
    return true;
}

static bool lex_shape(lexer *l, shape *out) {
    *out = (shape){0};
    if (!lex_expect(l, '[')) return false;
    if (lex_accept(l, ']')) return true;
    do {
        if (out->rank == MAX_RANK) return lex_fail(l, "a list has over %d entries", MAX_RANK);
        if (!lex_integer(l, &out->dims[out->rank++])) return false;
    } while (lex_accept(l, ','));
    return lex_expect(l, ']');
}

static bool lex_axes(lexer *l, axis_set *out) {
    shape listed;
    if (!lex_shape(l, &listed)) return false;
    *out = 0;
    for (int i = 0; i < listed.rank; i++) {
        int64_t axis = listed.dims[i];
        if (axis < 0 || axis >= MAX_RANK) return lex_fail(l, "%" PRId64 " is not an axis", axis);
        *out |= 1U << axis;
    }
    return true;
}

static bool find_dtype(lexer *l, word w, ct_dtype *out) {
    for (*out = CT_NO_DTYPE + 1; (int)*out < DTYPE_END; ++*out)
        if (word_is(w, ct_dtype_name(*out))) return true;
    l->at = w.start;
    return expected(l, "an element type");
}

bool lex_type(lexer *l, ir_type *out) {
    word w;
    *out = token_type();
    if (!lex_word(l, &w)) return false;
    if (word_is(w, "box")) *out = box_type();
    if (word_is(w, "token") || word_is(w, "box")) return true;

    out->kind = word_is(w, "var") ? TYPE_VARIABLE : TYPE_TENSOR;
    if (out->kind == TYPE_VARIABLE && !lex_word(l, &w)) return false;
    if (!find_dtype(l, w, &out->dtype) || !lex_shape(l, &out->shape)) return false;
    return type_check(out, "type", l->error) || error_prefix(l->error, "line %d", l->line);
}

static bool lex_element(lexer *l, ct_dtype dtype, void *data, int64_t index) {
    if (ct_dtype_is_float(dtype)) {
        lex_peek(l);
        char *end;
        store_real(dtype, data, index, parse_real(l->at, &end));
        if (end == l->at) return expected(l, "a number");
        l->at = end;
        return true;
    }
    if (dtype == CT_U64) return lex_unsigned(l, (uint64_t *)data + index);
    int64_t value;
    if (!lex_integer(l, &value)) return false;
    store_integer(dtype, data, index, value);
    return load_integer(dtype, data, index) == value ||
           lex_fail(l, "%s cannot hold %" PRId64, ct_dtype_name(dtype), value);
}

static bool lex_literal(lexer *l, arena *a, literal *out) {
    if (!lex_type(l, &out->type) || !lex_expect(l, '{')) return false;
    if (out->type.kind != TYPE_TENSOR) return lex_fail(l, "a constant must be a tensor");
    /* An element takes at least a character, which bounds what a wrong type can make us allocate.
     */
    int64_t count = type_count(&out->type);
    if (strnlen(l->at, (size_t)count) < (size_t)count)
        return lex_fail(l, "the text is too short to hold %s", type_name(&out->type).text);

    void *data = arena_alloc(a, type_bytes(&out->type), 1);
    if (!data) return false;
    out->data = data;
    for (int64_t i = 0; i < count; i++)
        if ((i && !lex_expect(l, ',')) || !lex_element(l, out->type.dtype, data, i)) return false;
    return lex_expect(l, '}');
}

static bool lex_bool(lexer *l, bool *out) {
    word w;
    if (!lex_word(l, &w)) return false;
    *out = word_is(w, "true");
    if (*out || word_is(w, "false")) return true;
    l->at = w.start;
    return expected(l, "true or false");
}

bool lex_attr(lexer *l, attr_kind kind, arena *a, void *out) {
    word w;
    switch (kind) {
    case ATTR_OFFSET:
    case ATTR_INT: return lex_integer(l, out);
    case ATTR_REAL: return lex_element(l, CT_F64, out, 0);
    case ATTR_BOOL:
    case ATTR_FLAG: return lex_bool(l, out);
    case ATTR_DTYPE: return lex_word(l, &w) && find_dtype(l, w, out);
    case ATTR_AXES: return lex_axes(l, out);
    case ATTR_SHAPE: return lex_shape(l, out);
    case ATTR_LITERAL: return lex_literal(l, a, out);
    default: return lex_fail(l, "text cannot refer to the host's objects");
    }
}
