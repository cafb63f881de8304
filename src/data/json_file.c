#include "json_file.h"

#include "errors.h"
#include "input_file.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

json_t *parse_json(ct_context *ct, const char *text, size_t length, size_t flags,
                   json_error_t *error) {
    errno = 0;
    json_t *json = json_loadb(text, length, flags, error);
    if (!json) had_memory(ct);
    return json;
}

json_t *json_of_text(ct_context *ct, const char *text, size_t length) {
    errno = 0;
    json_t *string = json_stringn(text, length);
    if (!string) had_memory(ct);
    return string;
}

/* Not json_dumps, which drops part of a key if its buffer cannot grow. */
char *print_json_text(ct_context *ct, const json_t *value, size_t flags) {
    size_t length = json_dumpb(value, NULL, 0, flags);
    char *text = length ? ct_alloc(ct, length + 1, 1) : NULL;
    if (text && json_dumpb(value, text, length, flags) == length) return text;
    ct_fail(ct, CT_ERROR_MEMORY, "out of memory for a text of JSON");
    ct_free(ct, text);
    return NULL;
}

/* With a final zero, for ct_free. */
static char *read_text(const input_file *f) {
    char *text = ct_failed(f->ct) ? NULL : ct_alloc(f->ct, f->size + 1, 1);
    if (text && input_read(f, 0, text, f->size)) return text;
    ct_free(f->ct, text);
    return NULL;
}

static json_t *parse(const input_file *f, const char *text) {
    size_t mark = strlen(BYTE_ORDER_MARK);
    size_t start = strncmp(text, BYTE_ORDER_MARK, mark) == 0 ? mark : 0;
    json_error_t error = {0};
    json_t *json = parse_json(f->ct, text + start, f->size - start, JSON_ALLOW_NUL, &error);
    if (json) return json;
    if (text[start + strspn(text + start, " \t\r\n")] == '{' || check_not_foreign(f, "JSON"))
        ct_fail(f->ct, CT_ERROR_FILE, "%s:%d: the JSON is damaged: %s", f->path, error.line,
                error.text);
    return NULL;
}

json_t *read_json_file(ct_context *ct, const char *path) {
    input_file f = input_open(ct, path);
    char *text = read_text(&f);
    json_t *json = text ? parse(&f, text) : NULL;
    ct_free(ct, text);
    input_close(&f);
    return json;
}

json_t *read_json_if_any(ct_context *ct, const char *path, size_t flags) {
    if (access(path, R_OK) != 0 && !is_system_fault(errno)) return NULL;
    input_file f = input_open(ct, path);
    char *text = read_text(&f);
    json_t *json = text ? parse_json(ct, text, f.size, flags, NULL) : NULL;
    ct_free(ct, text);
    input_close(&f);
    return json;
}

json_t *json_of_dims(ct_dims dims) {
    json_t *list = json_array();
    for (int64_t i = 0; i < dims.count; i++) {
        if (json_array_append_new(list, json_integer(dims.values[i])) == 0) continue;
        json_decref(list);
        return NULL;
    }
    return list;
}

bool json_to_dims(const json_t *list, int64_t count, int64_t *out) {
    if (!json_is_array(list) || json_array_size(list) != (size_t)count) return false;
    for (int64_t i = 0; i < count; i++) {
        const json_t *number = json_array_get(list, (size_t)i);
        out[i] = json_integer_value(number);
        if (!json_is_integer(number) || out[i] < 0) return false;
    }
    return true;
}
