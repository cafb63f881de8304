/* Changes that leave JSON, IR text and the like well formed, so that they get past the syntax. */
#include "fuzz/target.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { LONGEST_PART = 512 };

int64_t edge_number(uint64_t *random) {
    static const int powers[] = {7, 8, 15, 16, 20, 24, 30, 31, 32, 40, 47, 48, 53, 61, 62, 63};
    if (random_below(random, 2)) return random_below(random, 11) - 2;
    uint64_t power = (uint64_t)1 << powers[random_below(random, COUNT_OF(powers))];
    uint64_t near = power + (uint64_t)random_below(random, 3) - 1;
    return (int64_t)(random_below(random, 4) ? near : -near);
}

typedef struct part {
    size_t start, end;
} part;

static bool is_in_word(char c) { return isalnum((unsigned char)c) || c == '_'; }
static bool is_among(char c, const char *set) { return c && strchr(set, c); }

/* The word or the brackets at a random place, or else one byte. */
static part random_part(byte_span text, uint64_t *random) {
    size_t at = (size_t)random_below(random, (int)text.size);
    part p = {at, at + 1};
    if (is_in_word(text.data[at])) {
        while (p.start && is_in_word(text.data[p.start - 1])) p.start--;
        while (p.end < text.size && is_in_word(text.data[p.end])) p.end++;
    }
    for (int depth = is_among(text.data[at], "([{"); depth && p.end < text.size; p.end++)
        depth += is_among(text.data[p.end], "([{") - is_among(text.data[p.end], ")]}");
    return p;
}

/* One that starts like `first`, if a few tries find it. */
static part random_part_like(byte_span text, char first, uint64_t *random) {
    enum { TRIES = 32 };
    part p = random_part(text, random);
    for (int i = 0; i < TRIES; i++, p = random_part(text, random)) {
        char own = text.data[p.start];
        bool are_numbers = isdigit((unsigned char)own) && isdigit((unsigned char)first);
        bool are_words = isalpha((unsigned char)own) && isalpha((unsigned char)first);
        if (own == first || are_numbers || are_words) break;
    }
    return p;
}

/* Before the header of a .npy or a safetensors file comes its length. */
static void mend_length(char *data, size_t changed_at, size_t growth) {
    enum { WIDTH = 8, NPY_LENGTH_AT = 8, NPY_TEXT_AT = 10 };
    uint64_t length = 0;
    if (changed_at >= NPY_TEXT_AT && memcmp(data, "\x93NUMPY", 6) == 0) {
        memcpy(&length, data + NPY_LENGTH_AT, 2);
        if (changed_at < NPY_TEXT_AT + length) length += growth;
        memcpy(data + NPY_LENGTH_AT, &length, 2);
        return;
    }
    for (size_t start = changed_at; start-- > WIDTH;) {
        if (memcmp(data + start - WIDTH / 2, "\0\0\0\0{", 5) != 0) continue;
        memcpy(&length, data + start - WIDTH, WIDTH);
        if (changed_at - start < length) length += growth;
        memcpy(data + start - WIDTH, &length, WIDTH);
        return;
    }
}

static size_t copy_part(byte_span text, part p, char *out) {
    size_t size = min_size(p.end - p.start, LONGEST_PART);
    memcpy(out, text.data + p.start, size);
    return size;
}

size_t mutate_text(char *data, size_t size, size_t room, uint64_t *random) {
    enum { NUMBER, OTHER_NUMBER, SIMILAR_PART, ANY_PART, REPEAT, REMOVE, BYTES, WAYS };
    byte_span text = {data, size};
    part old = random_part(text, random);
    char new[LONGEST_PART + 1];
    size_t length = 0;
    switch (random_below(random, WAYS)) {
    case NUMBER:
    case OTHER_NUMBER:
        old = random_part_like(text, '0', random);
        length = (size_t)snprintf(new, sizeof new, "%" PRId64, edge_number(random));
        break;
    case SIMILAR_PART:
        length = copy_part(text, random_part_like(text, data[old.start], random), new);
        break;
    case ANY_PART: length = copy_part(text, random_part(text, random), new); break;
    case REPEAT:
        length = copy_part(text, old, new);
        new[length++] = ',';
        old.end = old.start;
        break;
    case REMOVE: old.end += old.end < size && data[old.end] == ','; break;
    default: return 0;
    }
    size_t changed = size - (old.end - old.start) + length;
    if (!changed || changed > room) return 0;
    memmove(data + old.start + length, data + old.end, size - old.end);
    memcpy(data + old.start, new, length);
    mend_length(data, old.start, changed - size);
    return changed;
}
