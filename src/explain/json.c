#include "explain/json.h"

#include <math.h>
#include <string.h>

enum { REPLACEMENT_CHARACTER = 0xFFFD };

/* Moves past one character, or past one byte if there is no such thing. */
static uint32_t next_character(const unsigned char **at) {
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    const unsigned char *s = (*at)++;
    if (s[0] < 0x80) return s[0];
    if (s[0] < 0xC0 || s[0] >= 0xF8) return REPLACEMENT_CHARACTER;
    int more = 1 + (s[0] >= 0xE0) + (s[0] >= 0xF0);
    uint32_t code = s[0] & (0x3Fu >> more);
    for (int i = 1; i <= more; i++) {
        if ((s[i] & 0xC0) != 0x80) return REPLACEMENT_CHARACTER;
        code = code << 6 | (s[i] & 0x3F);
    }
    if (code < least[more] || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF))
        return REPLACEMENT_CHARACTER;
    *at += more;
    return code;
}

/* It would break a terminal's line, or turn the rest of it around. */
static bool moves_text(uint32_t code) {
    return (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
}

static bool needs_escape(uint32_t code) {
    return code < ' ' || code == '"' || code == '\\' || (code >= 0x7F && code <= 0x9F) ||
           moves_text(code) || code == REPLACEMENT_CHARACTER;
}

void add_quoted(text *out, const char *string) {
    const unsigned char *written = (const unsigned char *)string, *at = written;
    text_add_bytes(out, "\"", 1);
    while (*at) {
        const unsigned char *start = at;
        uint32_t code = next_character(&at);
        if (!needs_escape(code)) continue;
        text_add_bytes(out, written, (size_t)(start - written));
        written = at;
        if (code == '"' || code == '\\' || code == '\n')
            text_add(out, "\\%c", code == '\n' ? 'n' : (char)code);
        else
            text_add(out, "\\u%04x", (unsigned)code);
    }
    text_add_bytes(out, written, (size_t)(at - written));
    text_add_bytes(out, "\"", 1);
}

static void begin_value(json *j, const char *key) {
    if (j->needs_comma) text_add_bytes(j->out, ",", 1);
    j->needs_comma = true;
    if (!key) return;
    add_quoted(j->out, key);
    text_add_bytes(j->out, ":", 1);
}

void json_open(json *j, const char *key, char bracket) {
    begin_value(j, key);
    text_add_bytes(j->out, &bracket, 1);
    j->needs_comma = false;
}

void json_close(json *j, char bracket) {
    text_add_bytes(j->out, &bracket, 1);
    j->needs_comma = true;
}

void json_add_string(json *j, const char *key, const char *value) {
    begin_value(j, key);
    add_quoted(j->out, value);
}

void json_add_number(json *j, const char *key, double value) {
    begin_value(j, key);
    if (value == floor(value))
        text_add(j->out, "%.0f", value);
    else
        text_add_real(j->out, round(value * 1e6) / 1e6, false);
}

void json_add_bool(json *j, const char *key, bool value) {
    json_add_raw(j, key, value ? "true" : "false");
}

void json_add_raw(json *j, const char *key, const char *value) {
    begin_value(j, key);
    text_add_bytes(j->out, value, strlen(value));
}
