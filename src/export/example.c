/* main.c, and the arguments that it passes. */
#include "export/export.h"

#include <string.h>

/* Of a larger argument, the example repeats this many first elements. */
enum { MOST_EXAMPLE_ELEMENTS = 1 << 18 };

static const char fill_function[] =
    "static void fill(void *to, size_t bytes, const void *pattern, size_t length) {\n"
    "    for (size_t i = 0; i < bytes; i++) ((char *)to)[i] = ((const char *)pattern)[i % "
    "length];\n"
    "}\n\n";

/* In what follows, $n is the export's name and $N the same in capitals. */

static const char load_function[] =
    "/* The state is too large for a source file. It is in a file beside this one. */\n"
    "static int load(void) {\n"
    "    static char path[sizeof __FILE__ + sizeof \"$n_state.safetensors\"] = __FILE__;\n"
    "    static uint8_t header[$N_FILE_HEADER_BYTES];\n"
    "    strcpy(strrchr(path, '/') ? strrchr(path, '/') + 1 : path, \"$n_state.safetensors\");\n"
    "    FILE *file = fopen(path, \"rb\");\n"
    "    int ok = file && fread(header, sizeof header, 1, file) &&\n"
    "             !memcmp(header, $n_file_header, sizeof header) &&\n"
    "             fread(&state, $N_STATE_BYTES, 1, file);\n"
    "    if (file) fclose(file);\n"
    "    if (!ok) fprintf(stderr, \"%s: it is missing, or is not this program's state\\n\", "
    "path);\n"
    "    return ok;\n"
    "}\n\n";

static const char save_function[] =
    "/* Under another name first, so that a failure spoils no earlier file. */\n"
    "static int save(const char *path) {\n"
    "#if defined(__unix__) || defined(__APPLE__) || defined(_WIN32)\n"
    "    char partial[1024];\n"
    "    int ok = snprintf(partial, sizeof partial, \"%s.partial\", path) < (int)sizeof partial;\n"
    "    FILE *file = ok ? fopen(partial, \"wb\") : NULL;\n"
    "    ok = file && fwrite($n_file_header, $N_FILE_HEADER_BYTES, 1, file) &&\n"
    "         fwrite(&state, $N_STATE_BYTES, 1, file);\n"
    "    if (file && !fclose(file) && ok && !rename(partial, path)) return 1;\n"
    "    perror(path);\n"
    "    if (file) remove(partial);\n"
    "#else\n"
    "    fprintf(stderr, \"%s: this system has no files\\n\", path);\n"
    "#endif\n"
    "    return 0;\n"
    "}\n\n";

static void add_template(const exporter *e, text *out, const char *code) {
    for (const char *mark; (mark = strchr(code, '$')); code = mark + 2)
        text_add(out, "%.*s%s", (int)(mark - code), code, mark[1] == 'n' ? e->name : e->upper);
    text_add(out, "%s", code);
}

static void declare_ports(text *out, const list *ports) {
    for (int i = 0; i < ports->count; i++) {
        const port *p = port_at(ports, i);
        text_add(out, "static %s %s[%" PRId64 "];\n", standard_type(p->type->dtype), p->identifier,
                 max_i64(type_count(p->type), 1));
    }
}

typedef struct printing {
    const char *format, *type;
} printing;

/* A half is its bits, which must not look like its value. */
static printing printing_of(ct_dtype dtype) {
    return dtype_is_half(dtype) ? (printing){"0x%04x", "unsigned"} : (printing){"%.9g", "double"};
}

static void add_printing(exporter *e, text *out, int depth) {
    enum { SHOWN = 4 };
    for (int i = 0; i < e->results.count; i++) {
        const port *p = port_at(&e->results, i);
        int64_t count = type_count(p->type);
        printing how = printing_of(p->type->dtype);
        text format = new_text(e), values = new_text(e);
        for (int k = 0; k < min_i64(count, SHOWN); k++) {
            text_add(&format, " %s", how.format);
            text_add(&values, ", (%s)%s[%d]", how.type, p->identifier, k);
        }
        text_add(out, "%*sprintf(\"%s%s%s\\n\"%s);\n", 4 * depth, "",
                 p->identifier + strlen("out_"), text_chars(&format), count > SHOWN ? " ..." : "",
                 text_chars(&values));
    }
}

static void add_call(exporter *e, text *out, int depth) {
    add_line(out, depth,
             SPELT(e, "const %s_status status = %s_run(&state, workspace%s);", e->name, e->name,
                   port_identifiers(e)));
    add_line(out, depth, SPELT(e, "if (status != %s_OK) {", e->upper));
    text_add(out, "%*sfprintf(stderr, \"the run failed with status %%d\\n\", (int)status);\n",
             4 * depth + 4, "");
    add_line(out, depth + 1, "return 1;");
    add_line(out, depth, "}");
    add_printing(e, out, depth);
}

void write_example(exporter *e, text *out) {
    add_banner(out,
               e->assigns
                   ? "An example: it takes ten steps, and saves the state if it is given a path."
                   : "An example: it runs once, and prints the start of each result.");
    add_template(e, out,
                 "#include \"$n.h\"\n#include \"$n_example.h\"\n\n#include <stdio.h>\n#include "
                 "<string.h>\n\n"
                 "static $n_state state;\nstatic unsigned char workspace[$N_WORKSPACE_BYTES];\n");
    declare_ports(out, &e->arguments);
    declare_ports(out, &e->results);
    text fills = new_text(e);
    for (int i = 0; i < e->arguments.count; i++) {
        const char *name = port_at(&e->arguments, i)->identifier;
        if (type_count(port_at(&e->arguments, i)->type))
            add_line(&fills, 1,
                     SPELT(e, "fill(%s, sizeof %s, example_%s, sizeof example_%s);", name, name,
                           name, name));
    }
    text_add(out, "\n%s", fills.length ? fill_function : "");
    if (!embeds_state(e)) add_template(e, out, load_function);
    if (e->assigns) add_template(e, out, save_function);

    text_add(out, "int main(%s) {\n%s", e->assigns ? "int argc, char **argv" : "void",
             text_chars(&fills));
    add_template(e, out,
                 embeds_state(e) ? "    $n_init(&state);\n" : "    if (!load()) return 1;\n");
    if (e->assigns) text_add(out, "    for (int step = 0; step < 10; step++) {\n");
    add_call(e, out, 1 + e->assigns);
    text_add(out, "%s}\n",
             e->assigns ? "    }\n    return argc > 1 && !save(argv[1]);\n" : "    return 0;\n");
}

/* How many elements the example needs to hold: one if all are the same, or a row if all rows are.
 */
static int64_t period_of(const port *p) {
    const char *bytes = tensor_elements(p->value);
    size_t size = ct_dtype_size(p->type->dtype);
    const shape *s = &p->type->shape;
    for (int axis = s->rank;; axis--) {
        int64_t period = shape_product(s, axis, s->rank);
        if (!memcmp(bytes, bytes + (size_t)period * size,
                    type_bytes(p->type) - (size_t)period * size))
            return min_i64(period, MOST_EXAMPLE_ELEMENTS);
    }
}

void write_example_data(exporter *e, text *out) {
    add_banner(
        out, "The arguments that main.c passes. It repeats each array until the argument is full.");
    text_add(out, "#include <math.h>\n#include <stdint.h>\n\n");
    for (int i = 0; i < e->arguments.count; i++) {
        const port *p = port_at(&e->arguments, i);
        if (type_count(p->type))
            add_array(out,
                      SPELT(e, "static const %s example_%s", standard_type(p->type->dtype),
                            p->identifier),
                      p->type->dtype, tensor_elements(p->value), period_of(p));
    }
}
