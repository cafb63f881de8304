/* NAME.h and NAME.c */
#include "export/export.h"

#include <string.h>

static void add_constants_of_header(exporter *e, text *out) {
    const char *upper = e->upper;
    if (e->has_bound) {
        add_comment(out, 0,
                    "The most steps of a loop whose length depends on data, and the most recursive "
                    "calls of a function in one run.");
        text_add(out, "#define %s_MAX_ITERATIONS %" PRId64 "\n\n", upper,
                 e->options.max_iterations);
    }
    if (e->has_store) {
        add_comment(out, 0,
                    "The part of the workspace for recursion, and for what branches and loops keep "
                    "for a backward pass. You may define it for all files. A run that needs more "
                    "returns an error.");
        text_add(out, "#ifndef %s_STORE_BYTES\n#define %s_STORE_BYTES %zu\n#endif\n\n", upper,
                 upper, e->store_bytes);
    }
    add_comment(out, 0, "The workspace may have any alignment, and holds nothing between runs.");
    size_t fixed = frame_bytes(e->plan->main) + CACHE_LINE;
    text_add(out, "#define %s_WORKSPACE_BYTES %s\n", upper,
             e->has_store ? SPELT(e, "((size_t)%zu + %s_STORE_BYTES)", fixed, upper)
                          : SPELT(e, "%zu", fixed));
    text_add(out, "#define %s_STATE_BYTES %zu\n\n", upper, e->state_bytes);
}

static void add_statuses(exporter *e, text *out) {
    static const char *const statuses[][2] = {
        {"OK", NULL},
        {"ERROR_INDEX", "An index, a label or a branch's number is out of range."},
        {"ERROR_LIMIT", "A loop or a recursion has gone past its bound."},
        {"ERROR_NAN", "A check has found a NaN."},
        {"ERROR_ARGUMENT", "An argument that was fixed at export has other values."},
    };
    text_add(out, "typedef enum %s_status {\n", e->name);
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        text_add(out, "    %s_%s%s%s\n", e->upper, statuses[i][0],
                 i + 1 < COUNT_OF(statuses) ? "," : "",
                 statuses[i][1] ? SPELT(e, " /* %s */", statuses[i][1]) : "");
    text_add(out, "} %s_status;\n\n", e->name);
}

static void add_state(exporter *e, text *out) {
    text_add(out, "typedef struct %s_state {\n", e->name);
    for (int i = 0; i < e->members.count; i++) {
        const port *p = port_at(&e->members, i);
        text_add(out, "    %s %s[%" PRId64 "]; /* %s, %s */\n", standard_type(p->type->dtype),
                 p->identifier, type_count(p->type), comment_from(e, p->name),
                 type_name(p->type).text);
    }
    if (!e->members.count) text_add(out, "    char unused;\n");
    text_add(out, "} %s_state;\n\n", e->name);

    if (embeds_state(e)) {
        add_comment(out, 0, "Sets the state to what it was at export.");
        text_add(out, "void %s_init(%s_state *state);\n", e->name, e->name);
    }
    if (embeds_state(e) && !e->assigns) {
        add_comment(out, 0, "The same in read-only memory, which a run can take as it is.");
        text_add(out, "extern const %s_state %s_weights;\n", e->name, e->name);
    }
    text_add(out, "%s", embeds_state(e) ? "\n" : "");
    add_comment(out, 0,
                SPELT(e,
                      "On a little-endian machine, these bytes and then the state's %s_STATE_BYTES "
                      "are a safetensors file, such as %s_state.safetensors.",
                      e->upper, e->name));
    text_add(out, "#define %s_FILE_HEADER_BYTES %zu\n", e->upper, state_file_header(e).length);
    text_add(out, "extern const uint8_t %s_file_header[%s_FILE_HEADER_BYTES];\n\n", e->name,
             e->upper);
}

static void list_ports_in_comment(exporter *e, text *out, const list *ports) {
    for (int i = 0; i < ports->count; i++) {
        const port *p = port_at(ports, i);
        bool says_more = *p->name && strcmp(strchr(p->identifier, '_') + 1, p->name) != 0;
        text_add(out, "\n *   %-24s %s%s%s%s", p->identifier, type_name(p->type).text,
                 says_more ? ", " : "", says_more ? comment_from(e, p->name) : "",
                 p->is_pinned ? ", which must have the values of the example" : "");
    }
}

void write_header(exporter *e, text *out) {
    add_banner(out, "It needs only libm, and allocates nothing.");
    text_add(out,
             "#ifndef %s_EXPORTED_H\n#define %s_EXPORTED_H\n\n#include <stddef.h>\n#include "
             "<stdint.h>\n\n",
             e->upper, e->upper);
    text_add(out, "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n");
    add_constants_of_header(e, out);
    add_statuses(e, out);
    add_state(e, out);
    text_add(out,
             "/* Runs the function once%s. Arrays are dense and row-major.\n"
             " * A result must overlap nothing else. After an error the state is as it was.\n *",
             e->assigns ? ", and updates the state" : "");
    list_ports_in_comment(e, out, &e->arguments);
    list_ports_in_comment(e, out, &e->results);
    text_add(out, "\n */\n");
    add_line(out, 0, SPELT(e, "%s;", run_declaration(e, NULL)));
    text_add(out, "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
}

static void add_run(exporter *e, text *out) {
    add_line(out, 0, SPELT(e, "%s {", run_declaration(e, NULL)));
    for (int i = 0; i < e->arguments.count; i++) {
        const port *p = port_at(&e->arguments, i);
        if (p->is_pinned && type_count(p->type))
            add_line(out, 1,
                     SPELT(e, "if (memcmp(%s, %s, %zu) != 0) return %s_ERROR_ARGUMENT;",
                           p->identifier,
                           constant_identifier(e, (literal){*p->type, tensor_elements(p->value)}),
                           type_bytes(p->type), e->upper));
    }
    text_add(out,
             "    unsigned char *work = (unsigned char *)workspace + (0 - (uintptr_t)workspace) %% "
             "%d;\n",
             CACHE_LINE);
    if (e->has_store) {
        size_t start = frame_bytes(e->plan->main);
        int count = map_count(&e->recursive);
        if (count) text_add(out, "    long calls[%d] = {0};\n", count);
        text_add(out, "    store s = {work + %zu, work + %zu + %s_STORE_BYTES, %s};\n", start,
                 start, e->upper, count ? "calls" : "NULL");
    }
    if (e->plan->flushes) text_add(out, "    const u64 mode = start_flushing();\n");
    add_line(out, 1,
             SPELT(e, "const status outcome = run_all(state, work%s%s);",
                   e->has_store ? ", &s" : "", port_identifiers(e)));
    if (e->plan->flushes) text_add(out, "    stop_flushing(mode);\n");
    text_add(out, "    return outcome;\n}\n");
}

static void declare_constants(exporter *e, text *out) {
    for (int i = 0; i < e->constants.count; i++) {
        const constant_array *c = e->constants.items[i];
        const char *declared =
            SPELT(e, "const %s %s", type_in_code(c->value.type.dtype), c->identifier);
        int64_t count = type_count(&c->value.type);
        if (count <= LARGEST_LOCAL_CONSTANT)
            add_array(out, SPELT(e, "static %s", declared), c->value.type.dtype, c->value.data,
                      count);
        else
            text_add(out, "extern %s[%" PRId64 "];\n", declared, count);
    }
    if (e->constants.count) text_add(out, "\n");
}

void write_source(exporter *e, text *out) {
    text program = new_text(e);
    e->loops = new_text(e);
    add_procedures(e, &program);
    add_run(e, &program);

    add_banner(out, "General routines come first, then this program's loops, and then its steps.");
    text_add(out, "#include \"%s.h\"\n\ntypedef %s_status status;\n\n", e->name, e->name);
    add_routines(e, out, SPELT(e, "%s%s", text_chars(&e->loops), text_chars(&program)));
    text_add(out, "%s", text_chars(&e->loops));
    declare_constants(e, out);
    text_add(out, "%s", text_chars(&program));
}
