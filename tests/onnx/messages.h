/* Models written out field by field, so that a test can say what no exporter would.
 *
 * A field is its number and one of :INTEGER, 'TEXT', <HEX>, {FIELDS}, or #N for N floats that are
 * 1, 2, 3 and so on. A test declared with FILES_CASE may fill its folder as it likes. */
#ifndef COTAN_TESTS_ONNX_MESSAGES_H
#define COTAN_TESTS_ONNX_MESSAGES_H

#include "io/folder.h"

#include <cotan/onnx.h>
#include <dirent.h>
#include <sys/stat.h>

#define MODEL(graph) "1:8 7{" graph "} 8{2:18}"
#define NODE(op, inputs, output, more) "1{" inputs " 2'" output "' 4'" op "' " more "}"
#define FLOATS(name, size) "1'" name "' 2{1{1:1 2{1{1:" #size "}}}}"
/* The output y is the initializer w, which has these fields. */
#define ONE_TENSOR(fields) MODEL(NODE("Identity", "1'w'", "y", "") "5{" fields " 8'w'} 12{1'y'}")
#define ENTRY(key, value) " 13{1'" key "' 2'" value "'}"
#define EXTERNAL(location) ENTRY("location", location) " 14:1"

static inline void append_varint(contents *c, uint64_t value) {
    do c->bytes[c->size++] = (char)(value % 128 + (value > 127 ? 128 : 0));
    while (value /= 128);
}

static inline char *append_fields(contents *c, char *text);

/* Returns where its text ends. */
static inline char *append_contents(contents *c, char kind, char *text) {
    if (kind == '{') return append_fields(c, text) + 1;
    if (kind == '#') {
        for (long i = 1, count = strtol(text, &text, 10); i <= count; i++, c->size += sizeof(float))
            memcpy(c->bytes + c->size, &(float){(float)i}, sizeof(float));
        return text;
    }
    for (; kind == '<' && *text != '>'; text += 2)
        c->bytes[c->size++] = (char)strtol((char[]){text[0], text[1], 0}, NULL, 16);
    while (kind == '\'' && *text != '\'') c->bytes[c->size++] = *text++;
    return text + 1;
}

static inline char *append_fields(contents *c, char *text) {
    while (*(text += strspn(text, " ")) && *text != '}') {
        uint64_t number = strtoull(text, &text, 10);
        char kind = *text++;
        append_varint(c, number * 8 + (kind == ':' ? 0 : 2));
        if (kind == ':') {
            append_varint(c, (uint64_t)strtoll(text, &text, 10));
            continue;
        }
        contents inner = {0};
        text = append_contents(&inner, kind, text);
        append_varint(c, inner.size);
        assert_true(c->size + inner.size < sizeof c->bytes);
        memcpy(c->bytes + c->size, inner.bytes, inner.size);
        c->size += inner.size;
    }
    return text;
}

/* Writes them to `path` too. */
static inline contents write_fields(const char *text) {
    contents c = {0};
    append_fields(&c, (char *)text);
    write_bytes(c.bytes, c.size);
    return c;
}

static inline ct_function load_fields(const char *text) {
    write_fields(text);
    return ct_load_onnx(cx, path, NULL);
}

static inline ct_value weight_of(ct_function model, const char *name) {
    const ct_onnx_weight *w;
    for (size_t i = 0; (w = ct_onnx_weight_at(model, i)); i++)
        if (strcmp(w->name, name) == 0) return w->value;
    return ct_fail(cx, CT_ERROR_ARGUMENT, "there is no weight \"%s\"", name);
}

static inline ct_value run_example(ct_function model) {
    return ct_call1(model, ct_onnx_example(model, CT_NONE));
}

/* Of what is in the folder at any depth. With `clear` it removes them. */
static inline int count_files(const char *where, bool clear) {
    DIR *listing = opendir(where);
    int count = 0;
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (!entry->d_name[strspn(entry->d_name, ".")]) continue;
        folder_path p;
        struct stat status;
        assert_true(snprintf(p.path, sizeof p.path, "%s/%s", where, entry->d_name) <
                    (int)sizeof p.path);
        if (lstat(p.path, &status) == 0 && S_ISDIR(status.st_mode))
            count += count_files(p.path, clear);
        count++;
        if (clear) remove(p.path);
    }
    if (listing) closedir(listing);
    return count;
}

static inline int clear_folder(void **state) {
    count_files(folder, true);
    return close_folder(state);
}

#define FILES_CASE(name) cmocka_unit_test_setup_teardown(name, open_folder, clear_folder)

/* A file of 1024 floats that are 0, 1, 2 and so on. */
static inline void write_data(const char *name) {
    float data[1024];
    for (size_t i = 0; i < sizeof data / sizeof *data; i++) data[i] = (float)i;
    write_bytes_to(in_folder(name).path, data, sizeof data);
}

#endif
