/* The tokens and lines of C source. Users' text gets into the source only through this file. */
#include "export/export.h"

#include <limits.h>
#include <math.h>
#include <string.h>

enum { LINE_WIDTH = 100, INDENT = 4, LONGEST_NAME = 48, LONGEST_QUOTE = 80 };

const char *identifier_from(exporter *e, const char *prefix, const char *name) {
    text t = new_text(e);
    text_add(&t, "%s", prefix);
    for (const char *c = name; *c && t.length < LONGEST_NAME; c++)
        if (is_letter_or_digit(*c))
            text_add(&t, "%s%c", c > name && is_letter_or_digit(c[-1]) ? "" : "_", *c);
    return text_chars(&t);
}

/* With no star, backslash or question mark, nothing can end the comment or join its lines. */
const char *comment_from(exporter *e, const char *name) {
    text t = new_text(e);
    for (; *name && t.length < LONGEST_QUOTE && !ct_failed(e->ct); name++)
        text_add(&t, "%c",
                 is_letter_or_digit(*name) || strchr(" ._-:,/()[]=+", *name) ? *name : '_');
    return SPELT(e, "%s%s", text_chars(&t), *name ? "..." : "");
}

/* How much of the line to put in `room` columns. Code breaks best after a comma in few brackets. */
static size_t fitting_part(const char *line, size_t room, bool is_prose) {
    size_t length = strnlen(line, room + 1), after_comma = 0, at_space = 0;
    if (length <= room) return length;
    int depth = 0, best_depth = INT_MAX;
    for (size_t i = 1; i <= room; i++) {
        depth += (line[i] == '(' || line[i] == '{') - (line[i] == ')' || line[i] == '}');
        if (line[i] != ' ') continue;
        at_space = i;
        if (is_prose || line[i - 1] != ',' || i < room / 3 || depth > best_depth) continue;
        after_comma = i;
        best_depth = depth;
    }
    return after_comma ? after_comma : at_space ? at_space : strcspn(line, " ");
}

static void add_broken(text *out, int depth, const char *line, const char *continued,
                       bool is_prose) {
    int indent = INDENT * (int)min_i64(depth, 12);
    for (const char *start = ""; *line; start = continued) {
        size_t length = fitting_part(line, LINE_WIDTH - (size_t)indent - strlen(start), is_prose);
        text_add(out, "%*s%s%.*s\n", indent, "", start, (int)length, line);
        line += length + strspn(line + length, " ");
    }
}

void add_line(text *out, int depth, const char *line) {
    add_broken(out, depth, line, "    ", false);
}

void add_comment(text *out, int depth, const char *words) {
    add_broken(out, depth, formatted(out->arena, "/* %s */", words), " * ", true);
}

void add_banner(text *out, const char *contents) {
    add_comment(out, 0, formatted(out->arena, "Exported by Cotan %s. %s", ct_version(), contents));
}

const char *standard_type(ct_dtype dtype) {
    static const char *const names[DTYPE_END] = {
        [CT_BOOL] = "uint8_t", [CT_U8] = "uint8_t",   [CT_U16] = "uint16_t",  [CT_U32] = "uint32_t",
        [CT_U64] = "uint64_t", [CT_I8] = "int8_t",    [CT_I16] = "int16_t",   [CT_I32] = "int32_t",
        [CT_I64] = "int64_t",  [CT_F16] = "uint16_t", [CT_BF16] = "uint16_t", [CT_F32] = "float",
        [CT_F64] = "double"};
    return names[dtype];
}

static void add_real(text *out, double x, bool single) {
    if (!isfinite(x)) {
        text_add(out, "%s", isnan(x) ? "NAN" : x < 0 ? "-INFINITY" : "INFINITY");
        return;
    }
    size_t start = out->length;
    text_add_real(out, x, single);
    text_add(out, "%s%s", strpbrk(text_chars(out) + start, ".e") ? "" : ".0", single ? "f" : "");
}

void add_number(text *out, ct_dtype dtype, const void *data, int64_t index) {
    if (dtype == CT_F32 || dtype == CT_F64) {
        add_real(out, load_real(dtype, data, index), dtype == CT_F32);
        return;
    }
    int64_t x = load_integer(dtype_is_half(dtype) ? CT_U16 : dtype, data, index);
    if (dtype == CT_U64)
        text_add(out, "%" PRIu64 "u", (uint64_t)x);
    else if (x == INT64_MIN)
        text_add(out, "INT64_MIN");
    else
        text_add(out, "%" PRId64, x);
}

void add_elements(text *out, const char *start, ct_dtype dtype, const void *data, int64_t count) {
    enum { LONGEST_NUMBER = 26 };
    size_t line_start = out->length;
    text_add(out, "%s{", start);
    for (int64_t i = 0; i < count && !failed(&out->arena->env->error); i++) {
        bool breaks = out->length - line_start > LINE_WIDTH - LONGEST_NUMBER;
        text_add(out, "%s%s", i ? "," : "", breaks ? "\n    " : i ? " " : "");
        if (breaks) line_start = out->length - INDENT;
        add_number(out, dtype, data, i);
    }
    text_add(out, "}");
}

void add_array(text *out, const char *declaration, ct_dtype dtype, const void *data,
               int64_t count) {
    add_elements(out, formatted(out->arena, "%s[%" PRId64 "] = ", declaration, count), dtype, data,
                 count);
    text_add(out, ";\n");
}

const char *braced(exporter *e, const int64_t *numbers, int count) {
    text t = new_text(e);
    for (int i = 0; i < count; i++) text_add(&t, "%s%" PRId64, i ? ", " : "", numbers[i]);
    return SPELT(e, "{%s}", count ? text_chars(&t) : "0");
}
