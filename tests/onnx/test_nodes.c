/* ONNX's own tests of its operators, from the folder that $COTAN_NODE_TESTS names. $COTAN_CASE
 * narrows them to those with one of its comma-separated parts in their names. */
#include "gradients.h"

#include <dirent.h>
#include <string.h>
#include <unistd.h>

enum { LONGEST_PATH = 1024 };

/* A case's input or output, or CT_NONE if it has no more. */
static ct_tensor load_tensor(const char *folder, const char *kind, size_t index) {
    char path[2 * LONGEST_PATH];
    snprintf(path, sizeof path, "%s/test_data_set_0/%s_%zu.pb", folder, kind, index);
    if (access(path, F_OK) != 0) return CT_NONE;
    Onnx__Tensor *proto = onnx_read_message(cx, path, &onnx__tensor__descriptor);
    ct_tensor x = proto ? onnx_decode(&(onnx_model){.ct = cx, .path = path}, proto) : CT_NONE;
    onnx_free_message(cx, proto);
    return x;
}

/* The tolerances are those of ONNX's own runner. */
static ct_tensor agreement(ct_tensor got, ct_tensor expected) {
    if (!holds_floats(expected)) return ct_equal(got, expected);
    double relative = ct_dtype_of(expected) == CT_BF16 ? 0x1p-6 : 1e-3;
    ct_tensor a = ct_cast(got, CT_F64), b = ct_cast(expected, CT_F64);
    ct_tensor bound = ct_shift(ct_scale(ct_abs(finite_part(b)), relative), 1e-7);
    return ct_or(ct_or(ct_less_equal(ct_abs(ct_sub(a, b)), bound), ct_equal(a, b)),
                 ct_and(ct_is_nan(a), ct_is_nan(b)));
}

static void compare(ct_tensor got, ct_tensor expected, const char *name, const char *mode) {
    char a[128], b[128];
    if (strcmp(ct_type_text(got, a, sizeof a), ct_type_text(expected, b, sizeof b)) != 0)
        ct_fail(cx, CT_ERROR_INTERNAL, "%s, %s is %s and not %s", mode, name, a, b);
    ct_tensor agrees =
        ct_reshape(ct_cast(agreement(got, expected), CT_I32), CT_DIMS(ct_count(got)));
    if (!ct_count(got) || ct_item(ct_min(agrees, CT_ALL_AXES, false)) != 0) return;
    ct_tensor first = ct_argmin(agrees, 0, false);
    ct_fail(cx, CT_ERROR_INTERNAL, "%s, element %.0f of %s is %.9g and not %.9g", mode,
            ct_item(first), name, ct_item(ct_take(ct_reshape(got, CT_DIMS(-1)), first, 0)),
            ct_item(ct_take(ct_reshape(expected, CT_DIMS(-1)), first, 0)));
}

static ct_value check_outputs(const char *folder, ct_function model, const point *p,
                              const char *mode) {
    ct_value outputs = ct_call1(model, tuple_at(p));
    const ct_onnx_port *port;
    for (size_t i = 0; (port = ct_onnx_output_at(model, i)); i++)
        compare(ct_get(outputs, port->name), load_tensor(folder, "output", i), port->name, mode);
    return outputs;
}

typedef struct tally {
    int passed, differentiated, refused, wrong, left_out;
} tally;

/* These two store 1.9e-7 where the answer is 0, so an exact result misses their tolerance. They do
 * not count as passed. tests/python/test_signals.py checks the inverse transform against NumPy. */
static bool is_stored_wrongly(const char *name) {
    return strcmp(name, "test_dft_inverse") == 0 || strcmp(name, "test_dft_inverse_opset19") == 0;
}

static void run_case(const char *root, const char *name, tally *t) {
    char folder[LONGEST_PATH], path[2 * LONGEST_PATH];
    snprintf(folder, sizeof folder, "%s/%s", root, name);
    snprintf(path, sizeof path, "%s/model.onnx", folder);
    point p = {.count = 0};
    while (p.count < MOST_INPUTS && !ct_failed(cx) &&
           (p.inputs[p.count] = load_tensor(folder, "input", p.count)).context)
        p.count++;

    ct_function model = ct_load_onnx(cx, path, NULL);
    ct_value outputs = check_outputs(folder, model, &p, "compiled");
    bool refused = ct_error_code(cx) == CT_ERROR_UNSUPPORTED;
    ct_onnx_options o = CT_ONNX_DEFAULTS;
    o.eager = true;
    check_outputs(folder, ct_load_onnx(cx, path, &o), &p, "eager");
    bool differentiated = check_gradients(path, model, &p, outputs);

    if (ct_failed(cx))
        print_message("%s %s: %s\n", refused ? "refused" : "WRONG", name, ct_error_message(cx));
    ++*(refused ? &t->refused : ct_failed(cx) ? &t->wrong : &t->passed);
    t->differentiated += differentiated && !ct_failed(cx);
    ct_clear_error(cx);
}

static int is_chosen(const struct dirent *entry) {
    const char *parts = getenv("COTAN_CASE");
    if (strncmp(entry->d_name, "test_", 5) != 0) return false;
    while (parts && *parts) {
        char part[256];
        size_t length = strcspn(parts, ",");
        snprintf(part, sizeof part, "%.*s", (int)length, parts);
        if (strstr(entry->d_name, part)) return true;
        parts += length + (parts[length] == ',');
    }
    return !parts;
}

TEST(each_case_passes_or_is_refused) {
    const char *root = getenv("COTAN_NODE_TESTS");
    if (!root || !*root) {
        print_message("ONNX's node tests are absent; COTAN_NODE_TESTS names their folder.\n");
        skip();
        return;
    }
    struct dirent **cases;
    int count = scandir(root, &cases, is_chosen, alphasort);
    if (count <= 0) fail_test("%s holds no case", root);
    tally t = {0};
    for (int i = 0; i < count; i++) {
        ct_scope scope = ct_scope_open(cx);
        if (is_stored_wrongly(cases[i]->d_name))
            t.left_out++;
        else
            run_case(root, cases[i]->d_name, &t);
        ct_scope_close(scope);
        free(cases[i]);
    }
    free(cases);
    print_message(
        "%d cases: %d passed, %d of them with gradients; %d refused, %d wrong, %d left out\n",
        count, t.passed, t.differentiated, t.refused, t.wrong, t.left_out);
    assert_int_equal(t.wrong, 0);
    assert_true(t.passed * 10 >= count * 9);
}

int main(void) {
    const struct CMUnitTest tests[] = {CASE(each_case_passes_or_is_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
