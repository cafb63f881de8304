#include "onnx/messages.h"
#include "tune/source.h"

#define ROWS(name, width) "1'" name "' 2{1{1:1 2{1{2'n'} 1{1:" #width "}}}}"
#define IDENTITY(width)                                                                            \
    MODEL(NODE("Identity", "1'x'", "y", "") "11{" ROWS("x", width) "} 12{" ROWS("y", width) "}")

static task job;
static char notes[4096];

static void keep_note(const char *text, void *user __attribute__((unused))) {
    snprintf(notes + strlen(notes), sizeof notes - strlen(notes), "%s\n", text);
}

static void open_task(const char *model, task_purpose purpose, ct_loss_kind loss) {
    ct_task_options options = CT_TASK_DEFAULTS;
    options.data = "data", options.loss = loss, options.note = keep_note;
    task_close(&job);
    notes[0] = 0;
    assert_true(task_open(&job, load_fields(model), &options, purpose));
}

/* The classes of labels that are parted by bars, in the same form. "" on failure. */
static const char *numbers_of(const char *labels, bool deciding) {
    static char text[1024];
    int64_t provisional[64];
    int count = 0;
    classes *c = classes_new(&job, deciding);
    for (const char *at = labels, *end = at; c && *end && !ct_failed(cx); at = end + 1) {
        end = at + strcspn(at, "|");
        provisional[count++] = classes_add(c, at, (size_t)(end - at));
    }
    text[0] = 0;
    if (ct_failed(cx) || !classes_settle(c)) count = 0;
    for (int i = 0; i < count; i++)
        snprintf(text + strlen(text), sizeof text - strlen(text), "%s%d", i ? "|" : "",
                 (int)classes_number(c, provisional[i]));
    classes_free(c);
    return text;
}

static void expect_names(const char *expected) {
    char text[1024] = "";
    json_dumpb(json_object_get(job.recipe, "classes"), text, sizeof text - 1, JSON_COMPACT);
    for (char *quote; (quote = strchr(text, '"'));) memmove(quote, quote + 1, strlen(quote));
    assert_string_equal(text, expected);
}

static void write_config(const char *id2label) {
    char text[256];
    int size = snprintf(text, sizeof text, "{\"id2label\": %s}", id2label);
    write_bytes_to(in_folder("config.json").path, text, (size_t)size);
}

TEST(labels_get_their_numbers) {
    static const char *const cases[][4] = {
        {"dog|cat|dog|Émeu", "1|0|1|2", "[cat,dog,Émeu]", ""},
        {"3|3.0| 3|+3.|03|3.000e+00|1", "3|3|3|3|3|3|1", "[0,1,2,3]", ""},
        {"1.0e+01|0", "10|0", "[0,1,2,3,4,5,6,7,8,9,10]", ""},
        {"90210|1001|02134", "2|0|1", "[1001,02134,90210]", "names of 3 classes"},
        {"1|-1|1.0", "1|0|1", "[-1,1]", "names of 2 classes"},
        {"10|9|b|2.5|1e3", "1|0|4|3|2", "[9,10,1e3,2.5,b]", ""},
        {"99999999999999999999|0", "1|0", "[0,99999999999999999999]", ""},
        {"cat|Cat |dog", "1|0|2", "[Cat ,cat,dog]", "\"cat\" and \"Cat \" differ only"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        open_task(IDENTITY(3), TO_TRAIN, CT_LOSS_CROSS_ENTROPY);
        assert_string_equal(numbers_of(cases[i][0], true), cases[i][1]);
        expect_names(cases[i][2]);
        assert_true(*cases[i][3] ? strstr(notes, cases[i][3]) != NULL : !*notes);
    }
}

TEST(sparse_numbers_are_the_classes_of_a_model_that_has_them) {
    open_task(IDENTITY(1000), TO_TRAIN, CT_LOSS_CROSS_ENTROPY);
    assert_string_equal(numbers_of("281|900", true), "281|900");
    assert_int_equal(json_array_size(json_object_get(job.recipe, "classes")), 1000);
}

TEST(bce_takes_any_two_numbers) {
    open_task(IDENTITY(1), TO_TRAIN, CT_LOSS_BCE);
    assert_string_equal(numbers_of("2|1", true), "1|0");
}

TEST(useless_labels_are_pointed_out) {
    open_task(IDENTITY(3), TO_TRAIN, CT_LOSS_CROSS_ENTROPY);
    numbers_of("3|3.0", true);
    expect_error(CT_ERROR_FILE, "data: every label is \"3\"");
    numbers_of("caf\xe9|tea", true);
    expect_error(CT_ERROR_FILE, "UTF-8");
    numbers_of("a|b|c|d|e|f|g|h|i|j|k|l|m|n|o|p|q|r|s|a", true);
    assert_non_null(strstr(notes, "19 different labels in 20 rows"));
}

TEST(classes_stay_while_they_cover_the_labels) {
    open_task(IDENTITY(3), TO_TRAIN, CT_LOSS_CROSS_ENTROPY);
    numbers_of("a|b|c", true);
    assert_string_equal(numbers_of("c", false), "2");
    assert_string_equal(numbers_of("c|b", true), "2|1");
    numbers_of("c|B", false);
    expect_error(CT_ERROR_FILE, "\"B\" is not among the model's classes: \"a\", \"b\", \"c\"");
    assert_string_equal(numbers_of("d|b", true), "1|0");
    expect_names("[b,d]");
}

TEST(a_model_with_no_recipe_is_scored_in_its_own_order) {
    open_task(IDENTITY(3), TO_SCORE, CT_LOSS_CROSS_ENTROPY);
    numbers_of("1|3", false);
    expect_error(CT_ERROR_FILE, "the label 3 is no class of the model");
    assert_string_equal(numbers_of("1.0", false), "1");
    expect_names("[0,1,2]");

    write_config("{\"0\": \"LABEL_0\", \"1\": \"LABEL_1\", \"2\": \"LABEL_2\"}");
    open_task(IDENTITY(3), TO_SCORE, CT_LOSS_CROSS_ENTROPY);
    assert_string_equal(numbers_of("up|down|flat", false), "2|0|1");
    assert_non_null(strstr(notes, "taken to be in sorted order"));

    write_config("{\"2\": \"DOWN\", \"0\": \"UP\", \"1\": \"FLAT\"}");
    open_task(IDENTITY(3), TO_SCORE, CT_LOSS_CROSS_ENTROPY);
    assert_string_equal(numbers_of("UP|down|1", false), "0|2|1");
    expect_names("[UP,FLAT,DOWN]");
}

TEST(training_keeps_the_configured_classes_only_if_they_are_the_labels) {
    write_config("{\"2\": \"DOWN\", \"0\": \"UP\", \"1\": \"FLAT\"}");
    open_task(IDENTITY(3), TO_TRAIN, CT_LOSS_CROSS_ENTROPY);
    assert_string_equal(numbers_of("DOWN|FLAT|UP", true), "2|1|0");
    open_task(IDENTITY(3), TO_TRAIN, CT_LOSS_CROSS_ENTROPY);
    assert_string_equal(numbers_of("DOWN|UP", true), "0|1");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FILES_CASE(labels_get_their_numbers),
        FILES_CASE(sparse_numbers_are_the_classes_of_a_model_that_has_them),
        FILES_CASE(bce_takes_any_two_numbers),
        FILES_CASE(useless_labels_are_pointed_out),
        FILES_CASE(classes_stay_while_they_cover_the_labels),
        FILES_CASE(a_model_with_no_recipe_is_scored_in_its_own_order),
        FILES_CASE(training_keeps_the_configured_classes_only_if_they_are_the_labels),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    task_close(&job);
    return failures;
}
