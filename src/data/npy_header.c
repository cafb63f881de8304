#include "npy.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 64, LONGEST_WORD = 32 };

/* A `descr` is a byte order and one of these. */
static const char *const codes[] = {
    [CT_BOOL] = "b1", [CT_U8] = "u1",  [CT_U16] = "u2", [CT_U32] = "u4", [CT_U64] = "u8",
    [CT_I8] = "i1",   [CT_I16] = "i2", [CT_I32] = "i4", [CT_I64] = "i8", [CT_F16] = "f2",
    [CT_BF16] = "V2", [CT_F32] = "f4", [CT_F64] = "f8",
};

typedef struct parser {
    ct_context *ct;
    const char *label, *at;
    array_header *out;
} parser;

static bool take(parser *p, const char *token) {
    p->at += strspn(p->at, " \t\n");
    if (strncmp(p->at, token, strlen(token)) != 0) return false;
    p->at += strlen(token);
    return true;
}

static bool take_word(parser *p, char word[LONGEST_WORD]) {
    if (!take(p, "'") && !take(p, "\"")) return false;
    const char *start = p->at, *end = strchr(start, start[-1]);
    if (!end || end - start >= LONGEST_WORD) return false;
    snprintf(word, LONGEST_WORD, "%.*s", (int)(end - start), start);
    p->at = end + 1;
    return true;
}

static bool refuse_type(const parser *p, const char *what, const char *descr) {
    return fail_on_file(p->ct, p->label, CT_ERROR_UNSUPPORTED,
                        "it holds %s (%s), which Cotan lacks; convert it with astype before saving",
                        what, descr);
}

static const char *describe_kind(char kind) {
    switch (kind) {
    case 'O': return "Python objects";
    case 'c': return "complex numbers";
    case 'm':
    case 'M': return "dates or times";
    default: return "elements of another type";
    }
}

static bool parse_type(parser *p) {
    char descr[LONGEST_WORD];
    if (take(p, "[")) return refuse_type(p, "records", "a structured type");
    if (!take_word(p, descr) || !descr[0] || !strchr("<>|=", descr[0])) return false;
    p->out->big_endian = descr[0] == '>';
    if (descr[1] == 'S' || descr[1] == 'U') {
        p->out->dtype = descr[1] == 'S' ? CT_U8 : CT_U32;
        p->out->characters = strtoll(descr + 2, NULL, 10);
        return p->out->characters > 0 && p->out->characters <= INT32_MAX;
    }
    /* The bfloat16 of ml_dtypes differs from two opaque bytes only in having a byte order. */
    bool is_opaque = strcmp(descr, "|V2") == 0;
    for (p->out->dtype = CT_BOOL; !is_opaque && p->out->dtype <= CT_F64; p->out->dtype++)
        if (strcmp(descr + 1, codes[p->out->dtype]) == 0) return true;
    return refuse_type(p, describe_kind(descr[1]), descr);
}

static bool parse_order(parser *p) {
    p->out->fortran_order = take(p, "True");
    return p->out->fortran_order || take(p, "False");
}

static bool parse_shape(parser *p) {
    if (!take(p, "(")) return false;
    for (p->out->rank = 0; !take(p, ")");) {
        if (*p->at < '0' || *p->at > '9') return false;
        if (p->out->rank == CT_MAX_RANK)
            return fail_on_file(p->ct, p->label, CT_ERROR_LIMIT,
                                "it has more axes than the %d that a tensor can", CT_MAX_RANK);
        char *end;
        p->out->shape[p->out->rank++] = strtoll(p->at, &end, 10);
        p->at = end;
        take(p, "L"); /* From Python 2. */
        if (!take(p, ",")) return take(p, ")");
    }
    return true;
}

static bool parse_dictionary(parser *p) {
    static const struct {
        const char *key;
        bool (*parse)(parser *p);
    } entries[] = {{"descr", parse_type}, {"fortran_order", parse_order}, {"shape", parse_shape}};
    enum { ENTRIES = sizeof entries / sizeof *entries };
    bool seen[ENTRIES] = {false};
    for (int count = 0; count < ENTRIES; count++) {
        char key[LONGEST_WORD];
        if (!take(p, count ? "," : "{") || !take_word(p, key) || !take(p, ":")) return false;
        int i = 0;
        while (i < ENTRIES && strcmp(entries[i].key, key) != 0) i++;
        if (i == ENTRIES || seen[i] || !entries[i].parse(p)) return false;
        seen[i] = true;
    }
    take(p, ",");
    return take(p, "}") && take(p, "") && !*p->at;
}

bool npy_parse_header(ct_context *ct, const char *label, const char *text, array_header *out) {
    *out = (array_header){0};
    parser p = {ct, label, text, out};
    if (!parse_dictionary(&p))
        return fail_on_file(ct, label, CT_ERROR_FILE,
                            "damaged: its header is malformed at byte %td", p.at - text);
    size_t element = ct_dtype_size(out->dtype) * (size_t)(out->characters ? out->characters : 1);
    return array_measure(element, out->shape, out->rank, &out->bytes) ||
           fail_on_file(ct, label, CT_ERROR_FILE, "damaged: its shape is impossibly large");
}

size_t npy_format_header(ct_dtype dtype, ct_dims shape, char out[NPY_HEADER_ROOM]) {
    static const char start[] = NPY_MAGIC "\1"; /* With its final zero, version 1.0. */
    const int text = sizeof start + sizeof(uint16_t);
    int size = text;
    size += snprintf(out + size, (size_t)(NPY_HEADER_ROOM - size),
                     "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                     ct_dtype_size(dtype) > 1 ? '<' : '|', codes[dtype]);
    for (int64_t i = 0; i < shape.count; i++)
        size +=
            snprintf(out + size, (size_t)(NPY_HEADER_ROOM - size), "%" PRId64 ",", shape.values[i]);
    out[size++] = ')', out[size++] = '}';
    while ((size + 1) % ALIGNMENT) out[size++] = ' ';
    out[size++] = '\n';
    memcpy(out, start, sizeof start);
    memcpy(out + sizeof start, &(uint16_t){(uint16_t)(size - text)}, sizeof(uint16_t));
    return (size_t)size;
}
