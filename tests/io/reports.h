/* Reading a report's JSON with Jansson, which owes nothing to our writer. */
#ifndef COTAN_TESTS_IO_REPORTS_H
#define COTAN_TESTS_IO_REPORTS_H

#include "support/formulas.h"

#include <jansson.h>
#include <string.h>

/* It lasts until the next is parsed. */
static inline json_t *parse(const char *source, size_t length) {
    static json_t *latest;
    json_error_t fault;
    json_decref(latest);
    latest = json_loadb(source, length, JSON_REJECT_DUPLICATES, &fault);
    if (!latest) fail_test("at byte %d: %s", fault.position, fault.text);
    return latest;
}

static inline json_t *parsed(ct_report report, ct_report_format format) {
    const char *source = ct_report_text(report, format);
    expect_ok(cx);
    return parse(source, strlen(source));
}

static inline json_t *field(const json_t *record, const char *key) {
    json_t *value = json_object_get(record, key);
    if (!value) fail_test("there is no \"%s\"", key);
    return value;
}

static inline double number_at(const json_t *record, const char *key) {
    assert_true(json_is_number(field(record, key)));
    return json_number_value(field(record, key));
}

static inline const char *string_at(const json_t *record, const char *key) {
    assert_true(json_is_string(field(record, key)));
    return json_string_value(field(record, key));
}

/* The first item of a list whose `key` is that string. */
static inline json_t *item_with(const json_t *items, const char *key, const char *value) {
    for (size_t i = 0; i < json_array_size(items); i++)
        if (!strcmp(string_at(json_array_get(items, i), key), value))
            return json_array_get(items, i);
    fail_test("no item has the %s \"%s\"", key, value);
}

#define EACH(item, items)                                                                          \
    for (size_t item##_index = 0; ((item) = json_array_get(items, item##_index)); item##_index++)

static inline ct_report profiled(ct_function f, const ct_value *args, size_t count, int64_t runs) {
    ct_explain_options options = CT_EXPLAIN_DEFAULTS;
    options.profile_runs = runs;
    return ct_explain(f, args, count, &options);
}

static inline ct_function named(const char *name, size_t arity, ct_callback body, void *user) {
    return ct_function_new(cx, arity, body, user,
                           &(ct_function_options){sizeof(ct_function_options), .name = name});
}

static inline ct_tensor ones(int64_t rows, int64_t columns) {
    return ct_broadcast(number(1), CT_DIMS(rows, columns));
}

static inline json_t *explained(ct_function f, const ct_value *args, size_t count) {
    return parsed(ct_explain(f, args, count, NULL), CT_REPORT_JSON);
}

static inline void expect_json(const json_t *value, const char *expected) {
    char actual[256] = "";
    json_dumpb(value, actual, sizeof actual - 1, JSON_COMPACT);
    assert_string_equal(actual, expected);
}

#endif
