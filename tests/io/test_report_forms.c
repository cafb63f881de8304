/* A report's forms, and users' names in them. $COTAN_PAGE names a file to leave a page in. */
#include "folder.h"
#include "reports.h"

#define REPLACED "\xEF\xBF\xBD"

static const struct {
    const char *given, *read;
} names[] = {
    {"a<b && c>d", NULL},
    {"</script><b>bold</b> &amp; &lt;", NULL},
    {"<!-- <script>", NULL},
    {"\"double\" 'single' back\\slash \\u0041 %s @report@", NULL},
    {"line\nfeed\ttab\x1b[31m\x7f\xC2\x9B\xE2\x80\xA8", NULL},
    {"déjà 重み \xF0\x9F\x99\x82", NULL},
    {"", NULL},
    {"stray \x80 \xFF cut \xE2\x82", "stray " REPLACED " " REPLACED " cut " REPLACED REPLACED},
    {"overlong \xC0\xBC", "overlong " REPLACED REPLACED},
    {"surrogate \xED\xA0\x80", "surrogate " REPLACED REPLACED REPLACED},
    {"too high \xF4\x90\x80\x80", "too high " REPLACED REPLACED REPLACED REPLACED},
};

BODY(same) { return in[0]; }
BODY(squash) { return ct_pair(ct_tanh(ct_mul(in[0], in[0])), CT_NONE); }

/* (variables, x) */
BODY(use_all) {
    ct_tensor x = in[1];
    ct_scan_options options = {sizeof options, .length = 3};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        x = ct_matmul(x, ct_at(in[0], i));
        ct_assign(ct_at(in[0], i), ct_mul(x, x));
    }
    x = ct_call1(ct_host(named(names[2].given, 1, same, NULL), x, NULL), x);
    return ct_at(ct_scan(ct_jit(named(names[0].given, 2, squash, NULL)), x, CT_NONE, &options), 0);
}

static ct_report report_with_names(void) {
    ct_tensor x = tensor_of(CT_F32, CT_DIMS(2, 2), NUMBERS(0, 1, 1, 0));
    ct_variable variables[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(names); i++) variables[i] = ct_variable_new(names[i].given, x);
    ct_function f = ct_jit(named(names[1].given, 2, use_all, NULL));
    return profiled(f, VALUES(ct_tuple(cx, variables, COUNT_OF(names)), x), 2);
}

static void expect_names(const json_t *j) {
    assert_string_equal(string_at(j, "function"), names[1].given);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_string_equal(string_at(json_array_get(field(j, "variables"), i), "name"),
                            names[i].read ? names[i].read : names[i].given);
    item_with(field(j, "before"), "name", names[0].given);
    json_t *nodes = field(json_array_get(field(j, "after"), 0), "nodes");
    assert_string_equal(string_at(item_with(nodes, "op", "host"), "name"), names[2].given);
}

TEST(names_stay_text_in_json_and_in_a_trace) {
    ct_report report = report_with_names();
    expect_names(parsed(report, CT_REPORT_JSON));
    json_t *events = field(parsed(report, CT_REPORT_TRACE), "traceEvents");
    assert_string_equal(string_at(field(item_with(events, "name", "process_name"), "args"), "name"),
                        names[1].given);
}

TEST(names_stay_inside_the_pages_data) {
    static const char opening[] = "type=\"application/json\">";
    ct_report report = report_with_names();
    const char *page = ct_report_text(report, CT_REPORT_HTML), *data = strstr(page, opening);
    if (!data) fail_test("the page has no data");
    data += strlen(opening);
    size_t length = strcspn(data, "<");
    assert_memory_equal(data + length, "</script>", strlen("</script>"));
    expect_names(parse(data, length));
    static const char *const absent[] = {"<!--", "<b>", "://", "src=", "/*@", "innerHTML"};
    for (size_t i = 0; i < COUNT_OF(absent); i++) assert_null(strstr(page, absent[i]));
    if (getenv("COTAN_PAGE")) ct_save_report(getenv("COTAN_PAGE"), report, CT_REPORT_HTML);
}

TEST(text_is_fit_for_a_terminal) {
    const char *text = ct_report_text(report_with_names(), CT_REPORT_TEXT);
    for (const char *c = text; *c; c++) assert_true(*c == '\n' || (unsigned char)*c >= ' ');
    json_t *valid = json_string(text);
    assert_non_null(valid);
    json_decref(valid);
    static const char *const present[] = {
        "f32[2,2] \"a<b && c>d\", assigned\n",
        "\"line\\nfeed\\u0009tab\\u001b[31m\\u007f\\u009b\\u2028",
        "  matmul: f32[2,2], f32[2,2] -> f32[2,2]\n",
        "  scan of procedure 1: ",
        "\nProcedure 1, \"scan\", in ",
        "  arena_bytes ",
        "  run_ms ",
        "\n  simplify: ",
        "\n# after trace\nmain(",
        "\n# after fuse_loops\nmain(",
    };
    for (size_t i = 0; i < COUNT_OF(present); i++)
        if (!strstr(text, present[i])) fail_test("it lacks %s:\n%s", present[i], text);
}

BODY(add_ramp) { return ct_add(in[0], ct_iota(cx, CT_DIMS(1000))); }

TEST(long_constants_are_cut_short) {
    ct_report report = ct_explain(FUNCTION(1, add_ramp), VALUES(integer(1)), NULL);
    for (int format = CT_REPORT_TEXT; format <= CT_REPORT_JSON; format++) {
        const char *text = ct_report_text(report, (ct_report_format)format);
        assert_non_null(strstr(text, "i64[1000]{0, 1, 2, 3, 4, 5, 6, 7, ...}"));
        assert_null(strstr(text, "998, 999"));
    }
}

TEST(a_saved_report_replaces_its_file_whole_or_not_at_all) {
    ct_report report = ct_explain(FUNCTION(1, same), VALUES(number(1)), NULL);
    assert_true(ct_save_report(path, report, CT_REPORT_JSON));
    contents saved = read_file();
    assert_string_equal(saved.bytes, ct_report_text(report, CT_REPORT_JSON));

    assert_false(ct_save_report(path, report, (ct_report_format)9));
    expect_error(CT_ERROR_ARGUMENT, "no format 9");
    assert_false(ct_save_report(NULL, report, CT_REPORT_TEXT));
    expect_error(CT_ERROR_ARGUMENT, "the path is NULL");
    assert_false(ct_save_report(folder, report, CT_REPORT_TEXT));
    expect_error(CT_ERROR_FILE, "not a regular file");
    assert_false(ct_save_report(path, CT_NONE, CT_REPORT_TEXT));
    expect_file(&saved);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(names_stay_text_in_json_and_in_a_trace),
        CASE(names_stay_inside_the_pages_data),
        CASE(text_is_fit_for_a_terminal),
        CASE(long_constants_are_cut_short),
        FOLDER_CASE(a_saved_report_replaces_its_file_whole_or_not_at_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
