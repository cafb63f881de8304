#include "parts.h"

#include <stdlib.h>
#include <utf8proc.h>

enum { LONGEST_DECOMPOSITION = 32, CODE_BITS = 21, CLASS_SHIFT = 56 };

/* The character's length, or a negative number if it is not UTF-8. */
static utf8proc_ssize_t decode(text_span text, size_t at, int32_t *c) {
    return utf8proc_iterate((const uint8_t *)text.bytes + at, (utf8proc_ssize_t)(text.length - at),
                            c);
}

static bool write_character(ct_context *ct, int32_t c, buffer *out) {
    uint8_t bytes[4];
    return buffer_append(ct, out, bytes, (size_t)utf8proc_encode_char(c, bytes));
}

size_t valid_length(text_span text) {
    size_t at = 0;
    int32_t c = 0;
    for (utf8proc_ssize_t length; (length = decode(text, at, &c)) > 0;) at += (size_t)length;
    return at;
}

int32_t character_at(text_span text, size_t at) {
    int32_t c = 0;
    decode(text, at, &c);
    return c;
}

static bool within(int32_t c, int32_t first, int32_t last) { return c >= first && c <= last; }

bool is_white_space(int32_t c) {
    return within(c, '\t', '\r') || c == 0x85 ||
           within(utf8proc_category(c), UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_word_character(int32_t c) {
    utf8proc_category_t category = utf8proc_category(c);
    bool is_joiner = within(c, 0x200c, 0x200d);
    bool is_enclosed_letter = within(c, 0x24b6, 0x24e9) || within(c, 0x1f130, 0x1f149) ||
                              within(c, 0x1f150, 0x1f169) || within(c, 0x1f170, 0x1f189);
    return within(category, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NL) ||
           category == UTF8PROC_CATEGORY_PC || is_joiner || is_enclosed_letter;
}

bool write_lowercase(ct_context *ct, text_span text, buffer *out) {
    for (size_t at = 0; at < text.length; at = character_end(text, at)) {
        int32_t c = character_at(text, at);
        if (!write_character(ct, utf8proc_tolower(c), out)) return false;
        /* Only İ becomes two characters: it keeps its dot. */
        if (c == 0x130 && !write_character(ct, 0x307, out)) return false;
    }
    return true;
}

bool write_byte_characters(ct_context *ct, text_span text, buffer *out) {
    for (size_t at = 0; at < text.length; at++) {
        /* Bytes that Latin-1 does not print are numbered from 256. */
        int32_t c = (uint8_t)text.bytes[at];
        if (c <= ' ')
            c += 256;
        else if (within(c, 0x7f, 0xa0))
            c += 256 + 33 - 0x7f;
        else if (c == 0xad)
            c = 256 + 67;
        if (!write_character(ct, c, out)) return false;
    }
    return true;
}

static bool decompose(ct_context *ct, text_span text, bool compatible, buffer *codes) {
    utf8proc_option_t options = UTF8PROC_DECOMPOSE | (compatible ? UTF8PROC_COMPAT : 0);
    for (size_t at = 0; at < text.length; at = character_end(text, at)) {
        int32_t parts[LONGEST_DECOMPOSITION];
        utf8proc_ssize_t count = utf8proc_decompose_char(character_at(text, at), parts,
                                                         LONGEST_DECOMPOSITION, options, NULL);
        if (!buffer_append(ct, codes, parts, (size_t)count * sizeof *parts)) return false;
    }
    return true;
}

static uint64_t class_of(int32_t c) { return (uint64_t)utf8proc_get_property(c)->combining_class; }

static int compare_keys(const void *a, const void *b) {
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

/* Sorts by class, and within one by position. utf8proc's own sort takes quadratic time. */
static bool sort_marks(ct_context *ct, int32_t *marks, size_t count) {
    uint64_t *keys = ct_alloc(ct, count, sizeof *keys);
    if (!keys) return false;
    for (size_t i = 0; i < count; i++)
        keys[i] = class_of(marks[i]) << CLASS_SHIFT | i << CODE_BITS | (uint64_t)marks[i];
    qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 0; i < count; i++) marks[i] = (int32_t)(keys[i] % (1 << CODE_BITS));
    ct_free(ct, keys);
    return true;
}

static bool order_marks(ct_context *ct, int32_t *codes, size_t count) {
    for (size_t start = 0, end = 0; start < count; start = ++end) {
        while (end < count && class_of(codes[end])) end++;
        if (end - start > 1 && !sort_marks(ct, codes + start, end - start)) return false;
    }
    return true;
}

static bool write_codes(ct_context *ct, int32_t *codes, size_t count, bool composed, buffer *out) {
    utf8proc_option_t options = composed ? UTF8PROC_COMPOSE | UTF8PROC_STABLE : 0;
    for (size_t start = 0, end = 1; start < count; start = end++) {
        /* utf8proc 2.8 would drop the vowel U+11A7 after a Hangul syllable. */
        while (end < count && codes[end] != 0x11a7) end++;
        utf8proc_ssize_t left =
            utf8proc_normalize_utf32(codes + start, (utf8proc_ssize_t)(end - start), options);
        for (size_t i = 0; i < (size_t)left; i++)
            if (!write_character(ct, codes[start + i], out)) return false;
    }
    return true;
}

bool write_normal_form(ct_context *ct, text_span text, bool compatible, bool composed,
                       buffer *out) {
    buffer codes = {0};
    bool ok = decompose(ct, text, compatible, &codes);
    size_t count = codes.size / sizeof(int32_t);
    ok = ok && order_marks(ct, codes.data, count) &&
         write_codes(ct, codes.data, count, composed, out);
    ct_free(ct, codes.data);
    return ok;
}
