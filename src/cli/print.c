#include "print.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* Longer lines are cut. */
enum { LONGEST_LINE = 4096, LONGEST_TYPE = 200 };

/* The length of the UTF-8 character at `text`, or 0 if there is none. */
static size_t decode(const char *text, uint32_t *code) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    *code = bytes[0];
    if (*code < 0x80) return 1;
    if (*code < 0xC0 || *code >= 0xF8) return 0;
    size_t length = 2 + (size_t)(*code >= 0xE0) + (size_t)(*code >= 0xF0);
    *code &= 0x7FU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80) return 0;
        *code = *code << 6 | (bytes[i] & 0x3FU);
    }
    bool surrogate = *code >= 0xD800 && *code < 0xE000;
    return *code < smallest[length] || *code > 0x10FFFF || surrogate ? 0 : length;
}

/* Control characters, and those that break a line or turn its direction. */
static bool acts_on_terminal(uint32_t code) {
    return code < 0x20 || (code >= 0x7F && code < 0xA0) || (code >= 0x2028 && code <= 0x202E) ||
           (code >= 0x2066 && code <= 0x2069);
}

static void write_line(FILE *stream, const char *format, va_list args) CT_PRINTF(2, 0);
static void write_line(FILE *stream, const char *format, va_list args) {
    char line[LONGEST_LINE];
    vsnprintf(line, sizeof line, format, args);
    for (const char *next = line; *next;) {
        uint32_t code = 0;
        size_t length = decode(next, &code);
        if (length && !acts_on_terminal(code)) {
            fwrite(next, 1, length, stream);
            next += length;
        } else {
            fprintf(stream, "\\x%02x", (unsigned char)*next++);
        }
    }
    fputc('\n', stream);
}

void print_line(const char *format, ...) {
    va_list args;
    va_start(args, format);
    write_line(stdout, format, args);
    va_end(args);
}

void tell(const char *format, ...) {
    fputs("cotan: ", stderr);
    va_list args;
    va_start(args, format);
    write_line(stderr, format, args);
    va_end(args);
}

json_t *json_text(const char *text) {
    static const char replacement[] = "\xEF\xBF\xBD";
    if (!text) return json_null();
    char *valid = allocate(strlen(text) * (sizeof replacement - 1) + 1), *end = valid;
    while (*text) {
        uint32_t code = 0;
        size_t length = decode(text, &code);
        end = length ? stpncpy(end, text, length) : stpcpy(end, replacement);
        text += length ? length : 1;
    }
    json_t *string = json_string(valid);
    free(valid);
    return string;
}

json_t *json_figure(double x) { return isfinite(x) ? json_real(x) : json_null(); }

void print_json(const job *j, json_t *value) {
    if (!ct_failed(j->ct)) {
        json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12));
        putchar('\n');
    }
    json_decref(value);
}

void print_notes(job *j, ct_function model, note_list *notes) {
    const ct_onnx_note *n = NULL;
    for (size_t i = 0; (n = notes(model, i)); i++) {
        const char *more =
            n->count > 1 ? job_text(j, " and %lld more", (long long)n->count - 1) : "";
        print_line("  %s \"%s\"%s: %s", n->op, n->first_node, more, n->reason);
    }
}

json_t *notes_json(ct_function model, note_list *notes) {
    json_t *list = json_array();
    const ct_onnx_note *n = NULL;
    for (size_t i = 0; (n = notes(model, i)); i++)
        json_array_append_new(list,
                              json_pack("{so sI so so}", "op", json_text(n->op), "count",
                                        (json_int_t)n->count, "first_node",
                                        json_text(n->first_node), "reason", json_text(n->reason)));
    return list;
}

const char *plural(size_t count) { return count == 1 ? "" : "s"; }

const char *bytes_text(job *j, int64_t bytes) {
    static const char prefixes[] = "kMGTPE";
    if (bytes < 1000) return job_text(j, "%d B", (int)bytes);
    const char *prefix = prefixes;
    double size = (double)bytes / 1000;
    for (; size >= 999.95; prefix++) size /= 1000;
    return job_text(j, "%.1f %cB", size, *prefix);
}

const char *type_text(job *j, ct_value x) {
    ct_kind kind = ct_kind_of(x);
    if (kind == CT_KIND_LIST) return job_text(j, "sequence of %zu", ct_length(x));
    if (kind == CT_KIND_TUPLE) return ct_length(x) ? type_text(j, ct_at(x, 0)) : "absent";
    return ct_type_text(x, job_alloc(j, LONGEST_TYPE, 1), LONGEST_TYPE);
}
