/* ct_export: what the code does at its limits, and what is refused. */
#include "export/built.h"
#include "support/failing.h"
#include "support/ranks.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* As in the header of each export. */
enum { RAN, BAD_INDEX, PAST_LIMIT, FOUND_NAN, BAD_ARGUMENT };

static ct_tensor number(double x) { return ct_scalar(cx, CT_F64, x); }

static ct_export_options options_for(const char *name, int64_t max_iterations) {
    ct_export_options options = CT_EXPORT_DEFAULTS;
    options.name = name;
    options.max_iterations = max_iterations;
    return options;
}

static int status_on(const built *b, ct_tensor x, ct_value like) {
    ct_value results;
    return run_built(b, &x, 1, like, &results);
}

static void expect_result(const built *b, ct_tensor x, ct_value expected, double tolerance) {
    ct_value results;
    assert_int_equal(run_built(b, &x, 1, expected, &results), RAN);
    expect_close(results, tensors_in(expected), tolerance, "the exported code");
}

/* ---- Loops and recursion ---- */

static ct_value is_above_one(const ct_value *x, void *user) {
    (void)user;
    return ct_greater(*x, number(1));
}

static ct_value shrink(const ct_value *x, void *user) {
    (void)user;
    return ct_scale(ct_sqrt(*x), 0.9);
}

/* n steps give 0.9^(2 - 2^(1-n)) x^(2^-n). */
static ct_value shrink_to_one(const ct_value *x, void *options) {
    return ct_while(function_of(1, is_above_one, NULL), function_of(1, shrink, NULL), *x, options);
}

static double factor_after(int steps) { return pow(0.9, 2 - ldexp(2, -steps)); }

TEST(a_loop_takes_as_many_steps_as_its_bound_to_any_order) {
    ct_function slope = ct_grad(function_of(1, shrink_to_one, NULL), NULL);
    ct_tensor x = number(16); /* Four steps, and five from 100. */
    double power = 1.0 / 16, first = factor_after(4) * power * pow(16, power - 1);
    for (int order = 1; order <= 2; order++, slope = ct_grad(slope, NULL)) {
        built b = build_function(slope, &x, 1, 1, 4);
        expect_result(&b, x, number(order == 1 ? first : first * (power - 1) / 16), 1e-14);
        assert_int_equal(status_on(&b, number(100), x), PAST_LIMIT);
        expect_result(&b, number(0.5), number(order == 1), 0);
        close_built(&b);
    }
}

static ct_value descend(const ct_value *args, void *user) {
    ct_tensor slope = ct_call1(ct_grad(function_of(1, shrink_to_one, user), NULL), args[0]);
    return ct_pair(ct_add(args[0], slope), CT_NONE);
}

static ct_value descend_often(const ct_value *x, void *steps) {
    ct_scan_options options = CT_SCAN_DEFAULTS;
    options.length = *(int64_t *)steps;
    return ct_at(ct_scan(function_of(2, descend, NULL), *x, CT_NONE, &options), 0);
}

static long constant_of_header(const char *name) {
    const char *found = strstr(text_of_file("model.h"), name);
    if (!found) fail_test("the header has no %s", name);
    return strtol(found + strlen(name), NULL, 10);
}

TEST(steps_that_keep_nothing_share_the_store) {
    ct_tensor x = number(16);
    int64_t few = 2, many = 500;
    ct_export_options options = options_for(NULL, 5);
    write_files(ct_export(function_of(1, descend_often, &few), &x, 1, &options));
    long bytes = constant_of_header("#define MODEL_STORE_BYTES");
    assert_in_range(bytes, 5 * sizeof(double), 1000);

    ct_function f = function_of(1, descend_often, &many);
    built b = build_function(f, &x, 1, 1, 5);
    assert_int_equal(constant_of_header("#define MODEL_STORE_BYTES"), bytes);
    expect_result(&b, x, ct_call1(ct_jit(f), x), 1e-13);
    close_built(&b);
}

TEST(a_store_that_is_too_small_is_an_error) {
    ct_tensor x = number(16);
    ct_export_options options = options_for(NULL, 10);
    write_files(ct_export(ct_grad(function_of(1, shrink_to_one, NULL), NULL), &x, 1, &options));
    assert_string_equal(shell("%s -DMODEL_STORE_BYTES=100 *.c -lm && ! ./a.out", strict_compiler()),
                        "the run failed with status 2\n");
}

static ct_value same(const ct_value *x, void *user) {
    (void)user;
    return *x;
}

static ct_value two_halves(const ct_value *x, void *self) {
    ct_tensor half = ct_scale(*x, 0.5);
    ct_tensor first = ct_call1(*(ct_function *)self, half);
    return ct_mul(first, ct_call1(*(ct_function *)self, ct_scale(half, 0.99)));
}

static ct_value product_of_halves(const ct_value *x, void *self) {
    return ct_if(is_above_one(x, NULL), function_of(1, two_halves, self),
                 function_of(1, same, NULL), *x);
}

TEST(recursion_is_bounded_by_its_calls) {
    ct_function_options named = CT_FUNCTION_DEFAULTS;
    named.name = "halves */";
    static ct_function self;
    self = ct_recursive(ct_function_new(cx, 1, product_of_halves, &self, &named), number(0));
    ct_function slope = ct_grad(self, NULL);
    ct_tensor x = number(7); /* 14 calls below the first, and 30 from 9. */
    ct_export(slope, &x, 1, NULL);
    expect_error(CT_ERROR_ARGUMENT, "the recursion of halves */ runs for as long as its data says");

    built b = build_function(slope, &x, 1, 1, 14);
    double value = pow(7.0 / 8, 8) * pow(0.99, 12);
    expect_result(&b, x, number(8 * value / 7), 1e-14);
    assert_int_equal(status_on(&b, number(9), x), PAST_LIMIT);
    close_built(&b);
}

/* ---- Errors at run time ---- */

static ct_value count_and_take(const ct_value *index, void *counts) {
    ct_variable v = *(ct_variable *)counts;
    ct_assign(v, ct_shift(v, 1));
    return ct_take(v, *index, 0);
}

TEST(a_run_that_fails_leaves_the_state) {
    ct_variable counts = ct_variable_new("counts", VECTOR(CT_F32, 10, 20));
    ct_tensor index = VECTOR(CT_I32, 1), like = VECTOR(CT_F32, 21);
    built b = build_function(function_of(1, count_and_take, &counts), &index, 1, 1, 0);
    assert_int_equal(status_on(&b, VECTOR(CT_I32, 2), like), BAD_INDEX);
    assert_int_equal(status_on(&b, VECTOR(CT_I32, -1), like), BAD_INDEX);
    expect_result(&b, index, like, 0);
    expect_result(&b, VECTOR(CT_I32, 0), VECTOR(CT_F32, 12), 0);
    EXPECT(counts, 10, 20);
    close_built(&b);
}

static ct_value index_every_way(const ct_value *args, void *user) {
    (void)user;
    ct_tensor x = tensor_of(CT_F32, CT_DIMS(2, 3), NUMBERS(1, 2, 3, 4, 5, 6)), at[7];
    for (int i = 0; i < 7; i++) at[i] = ct_slice(*args, 0, i, i + 1);
    ct_function branches[] = {function_of(1, same, NULL), function_of(1, shrink, NULL)};
    ct_bag_options bags = CT_BAG_DEFAULTS;
    bags.offsets = ct_pad(at[6], 0, 1, 0);
    ct_value all[] = {
        ct_gather(x, ct_reshape(at[0], CT_DIMS(1, 1)), 1),
        ct_gather_nd(x, ct_reshape(at[1], CT_DIMS(1, 1)), 0),
        ct_slice_at(x, 1, at[2], 2),
        ct_put(x, at[3], ct_slice(x, 0, 0, 1), 0),
        ct_one_hot(at[4], 3),
        ct_switch(ct_reshape(at[5], CT_NO_DIMS), branches, 2, x),
        ct_lookup_bags(x, VECTOR(CT_I64, 1, 0), &bags),
    };
    return ct_tuple(cx, all, 7);
}

TEST(every_kind_of_index_is_checked) {
    double highest[] = {2, 1, 1, 1, 2, 1, 2};
    ct_function f = function_of(1, index_every_way, NULL);
    ct_tensor good = tensor_of(CT_I16, CT_DIMS(7), (numbers){highest, 7});
    ct_value expected = ct_call1(f, good);
    built b = build_function(f, &good, 1, 7, 0);
    expect_result(&b, good, expected, 1e-6);
    for (int i = 0; i < 14; i++) {
        double changed[7];
        memcpy(changed, highest, sizeof changed);
        changed[i / 2] = i % 2 ? -1 : highest[i / 2] + 1;
        assert_int_equal(
            status_on(&b, tensor_of(CT_I16, CT_DIMS(7), (numbers){changed, 7}), expected),
            BAD_INDEX);
    }
    close_built(&b);
}

TEST(checks_for_nans_come_along) {
    ct_check_nans(cx, true);
    ct_tensor x = number(4);
    built b = build_function(function_of(1, shrink, NULL), &x, 1, 1, 0);
    expect_result(&b, x, number(1.8), 1e-15);
    assert_int_equal(status_on(&b, number(-4), x), FOUND_NAN);
    close_built(&b);
}

static ct_value sized_by_argument(const ct_value *size, void *user) {
    (void)user;
    return ct_iota(cx, CT_DIMS((int64_t)ct_item(ct_evaluate(*size, 1))));
}

TEST(an_argument_that_set_a_shape_must_stay) {
    ct_tensor size = VECTOR(CT_I64, 3), counted = VECTOR(CT_I64, 0, 1, 2);
    built b = build_function(function_of(1, sized_by_argument, NULL), &size, 1, 1, 0);
    expect_result(&b, size, counted, 0);
    assert_int_equal(status_on(&b, VECTOR(CT_I64, 4), counted), BAD_ARGUMENT);
    close_built(&b);
}

/* ---- Numbers ---- */

static ct_value awkward_constants(const ct_value *x, void *user) {
    (void)user;
    const int64_t ends[] = {INT64_MIN, INT64_MAX};
    const uint64_t top = UINT64_MAX;
    ct_value all[] = {
        VECTOR(CT_F32, 7.038531e-26, 1e-45, -0.0, 3e38, INFINITY, NAN, 1e7, 1e10),
        VECTOR(CT_F64, 0.1, 5e-324, -INFINITY, 1e22),
        VECTOR(CT_BF16, 1.5, -3),
        VECTOR(CT_BOOL, 1, 0),
        ct_tensor_new(cx, CT_I64, CT_DIMS(2), ends),
        ct_tensor_new(cx, CT_U64, CT_NO_DIMS, &top),
        ct_full(cx, CT_F32, CT_DIMS(0, 2), 1),
        ct_sub(*x, number(-2)),
        *x,
    };
    return ct_tuple(cx, all, sizeof all / sizeof *all);
}

TEST(constants_keep_every_bit) {
    ct_function f = function_of(1, awkward_constants, NULL);
    ct_tensor x = number(1);
    ct_value expected = ct_call1(f, x), actual = run_exported(f, &x, 1, expected, 0);
    for (size_t i = 0; i < ct_length(expected); i++) {
        char ours[32] = "", theirs[32] = "";
        size_t bytes =
            (size_t)ct_count(ct_at(actual, i)) * ct_dtype_size(ct_dtype_of(ct_at(actual, i)));
        assert_true(ct_copy_to(ct_at(actual, i), ours, bytes) &&
                    ct_copy_to(ct_at(expected, i), theirs, bytes));
        assert_memory_equal(ours, theirs, sizeof ours);
    }
}

static ct_value long_sums(const ct_value *x, void *user) {
    (void)user;
    ct_tensor zeros = ct_cast(ct_less(ct_slice(*x, 1, 0, 1), ct_scalar_like(*x, 0)), CT_I64);
    ct_tensor first =
        ct_scatter_add(ct_slice(*x, 0, 0, 1), ct_broadcast(zeros, ct_shape(*x)), *x, 0);
    return ct_tuple(cx, (ct_value[]){total(*x), ct_sum(*x, CT_DIMS(0), false), first}, 3);
}

TEST(long_sums_stay_accurate_along_any_axis) {
    enum { ROWS = 300000 };
    const double tenth = 0.1F, sum = ROWS * tenth;
    ct_tensor x = ct_full(cx, CT_F32, CT_DIMS(ROWS, 2), tenth);
    ct_value expected[] = {ct_scalar(cx, CT_F32, 2 * sum), VECTOR(CT_F32, sum, sum),
                           ct_full(cx, CT_F32, CT_DIMS(1, 2), sum + tenth)};
    ct_value all = ct_tuple(cx, expected, 3);
    expect_close(run_exported(function_of(1, long_sums, NULL), &x, 1, all, 0), all, 4e-6, "sums");
}

static ct_value cancel(const ct_value *args, void *user) {
    (void)user;
    return ct_sub(ct_mul(args[0], args[1]), args[2]);
}

TEST(no_flag_makes_a_product_fuse_with_a_sum) {
    ct_tensor args[] = {number(1e30), number(1.0 / 3), number(1e30 * (1.0 / 3))};
    write_files(ct_export(function_of(3, cancel, NULL), args, 3, NULL));
    assert_string_equal(
        shell("%s -std=gnu99 -O3 -march=native *.c -lm && ./a.out", strict_compiler()), "0 0\n");
}

/* ---- Files and names ---- */

static ct_value scaled(const ct_value *args, void *user) {
    (void)user;
    ct_tensor y = ct_matmul(args[1], args[0]);
    return ct_dict(cx, (const char *[]){"y"}, &y, 1);
}

TEST(two_exports_link_into_one_program) {
    ct_tensor x = ct_full(cx, CT_F32, CT_DIMS(1, 70), 1);
    for (int i = 1; i <= 2; i++) {
        ct_tensor weights = ct_cast(ct_iota(cx, CT_DIMS(70, 1)), CT_F32);
        ct_value bound = i == 1 ? weights : ct_variable_new("class", ct_scale(weights, 2));
        ct_export_options options = options_for(i == 1 ? "first" : "Second_2", 0);
        options.argument_names = "x";
        write_files(
            ct_export(ct_bind(ct_jit(function_of(2, scaled, NULL)), &bound, 1), &x, 1, &options));
    }
    write_text_file(
        "main.c",
        "#include \"first.h\"\n#include \"Second_2.h\"\n#include <stdio.h>\n"
        "int main(void) {\n"
        "    static char work[FIRST_WORKSPACE_BYTES + SECOND_2_WORKSPACE_BYTES];\n"
        "    float x[70] = {0, 0, 0, 1}, a, b;\n"
        "    int failed = first_run(&first_weights, work, x, &a) || "
        "Second_2_run(&Second_2_weights, work, x, &b);\n"
        "    return failed || printf(\"%g %g %g\", a, b, Second_2_weights.var_class[5]) < 0;\n"
        "}\n");
    assert_string_equal(
        shell("%s -c *.c && %s *.o -lm && ./a.out", strict_compiler(), strict_compiler()),
        "3 6 10");
    assert_string_equal(shell("! nm -u first.o Second_2.o | grep -w 'malloc\\|calloc\\|printf'"),
                        "");
    assert_non_null(strstr(text_of_file("first.h"), "const float *in_x, float *out_y);"));
}

static ct_value add_counts(const ct_value *args, void *user) {
    (void)user;
    double counts[100];
    for (int i = 0; i < 100; i++) counts[i] = i * i;
    return ct_add(ct_add(args[0], args[1]), ct_tensor_new(cx, CT_F64, CT_DIMS(100), counts));
}

TEST(no_argument_hides_what_the_export_defines) {
    ct_tensor args[] = {ct_full(cx, CT_F64, CT_DIMS(100), 10), number(20)};
    ct_export_options options = options_for("in", 0);
    options.argument_names = "constant_1,file_header";
    write_files(ct_export(function_of(2, add_counts, NULL), args, 2, &options));
    assert_string_equal(shell("%s *.c -lm && ./a.out", strict_compiler()), "0 30 31 34 39 ...\n");
}

/* ---- Refusals ---- */

static ct_value print_it(const ct_value *x, void *user) {
    (void)user;
    ct_print(stdout, "seen", *x);
    return *x;
}

static ct_value add_two(const ct_value *args, void *user) {
    (void)user;
    return ct_add(args[0], args[1]);
}

static ct_value export_inside(const ct_value *x, void *user) {
    return ct_export(function_of(1, same, user), x, 1, NULL);
}

TEST(what_cannot_be_exported_is_named) {
    ct_tensor x = number(1);
    ct_function_options named = CT_FUNCTION_DEFAULTS;
    named.name = "read_sensor";
    ct_export(ct_host(ct_function_new(cx, 1, same, NULL, &named), x, NULL), &x, 1, NULL);
    expect_error(CT_ERROR_UNSUPPORTED, "the host call read_sensor cannot be exported");
    ct_export(function_of(1, print_it, NULL), &x, 1, NULL);
    expect_error(CT_ERROR_UNSUPPORTED, "the host call print");
    ct_export(function_of(1, shrink_to_one, NULL), &x, 1, NULL);
    expect_error(CT_ERROR_ARGUMENT, "needs a bound: set max_iterations");
    ct_export(function_of(2, add_two, NULL),
              (ct_value[]){ct_variable_new("v", x), ct_variable_new("v", x)}, 2, NULL);
    expect_error(CT_ERROR_ARGUMENT, "two variables are called \"v\"");
    ct_export(function_of(2, add_two, NULL), (ct_value[]){ct_variable_new("__metadata__", x), x}, 2,
              NULL);
    expect_error(CT_ERROR_ARGUMENT, "the name \"__metadata__\" is reserved");
    ct_export(function_of(2, add_two, NULL), &x, 1, NULL);
    expect_error(CT_ERROR_ARGUMENT, "takes 2 arguments, but got 1");
    ct_call1(ct_jit(function_of(1, export_inside, NULL)), x);
    expect_error(CT_ERROR_ARGUMENT, "while tracing");

    static const char *const names[][2] = {{"", "start with"},
                                           {"2nd", "start with"},
                                           {"../a", "start with"},
                                           {"a/b", "only hold"},
                                           {"Main", "the example"}};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        ct_export_options options = options_for(names[i][0], 0);
        ct_export(function_of(1, same, NULL), &x, 1, &options);
        expect_error(CT_ERROR_ARGUMENT, names[i][1]);
    }
}

static ct_value look_up(const ct_value *args, void *user) {
    (void)user;
    return ct_lookup(args[0], args[1]);
}

TEST(so_is_a_cached_table) {
    ct_variable rows = ct_parameter_init("rows", ct_key(cx, 0), CT_F32, CT_DIMS(100000000, 8),
                                         ct_init_normal(cx, 1));
    ct_cache_rows(rows, 16, NULL);
    ct_export(function_of(2, look_up, NULL), (ct_value[]){rows, VECTOR(CT_I64, 1)}, 2, NULL);
    expect_error(CT_ERROR_UNSUPPORTED, "the table \"rows\" is cached");
}

static ct_value sum_over_ranks(const ct_value *x, void *mesh) {
    return ct_all_reduce(*x, mesh, NULL);
}

static void export_on_rank(ct_mesh *mesh, void *user) {
    (void)user;
    ct_context *ct = ct_mesh_context(mesh);
    ct_tensor x = ct_scalar(ct, CT_F32, 1);
    ct_export(ct_function_new(ct, 1, sum_over_ranks, mesh, NULL), &x, 1, NULL);
    bool is_named = strstr(ct_error_message(ct), "the collective all_reduce needs the library");
    ct_clear_error(ct);
    RANK_CHECK(ct, is_named);
}

TEST(and_a_collective) { expect_job_ok(run_ranks(2, "data", export_on_rank, NULL)); }

static ct_value scale_and_shrink(const ct_value *args, void *user) {
    ct_tensor x = ct_mul(args[0], args[1]);
    return shrink_to_one(&x, user);
}

static double export_a_loop(void) {
    ct_value args[] = {number(2), ct_variable_new("v", number(3))};
    ct_export_options options = options_for(NULL, 3);
    size_t files = ct_length(
        ct_export(ct_grad(function_of(2, scale_and_shrink, NULL), NULL), args, 2, &options));
    return files ? (double)files : NAN;
}

TEST(running_out_of_memory_is_an_error) { fail_each_allocation(export_a_loop); }

int main(void) {
    const struct CMUnitTest tests[] = {
        EXPORT_CASE(a_loop_takes_as_many_steps_as_its_bound_to_any_order),
        EXPORT_CASE(steps_that_keep_nothing_share_the_store),
        EXPORT_CASE(a_store_that_is_too_small_is_an_error),
        EXPORT_CASE(recursion_is_bounded_by_its_calls),
        EXPORT_CASE(a_run_that_fails_leaves_the_state),
        EXPORT_CASE(every_kind_of_index_is_checked),
        EXPORT_CASE(checks_for_nans_come_along),
        EXPORT_CASE(an_argument_that_set_a_shape_must_stay),
        EXPORT_CASE(constants_keep_every_bit),
        EXPORT_CASE(long_sums_stay_accurate_along_any_axis),
        EXPORT_CASE(no_flag_makes_a_product_fuse_with_a_sum),
        EXPORT_CASE(two_exports_link_into_one_program),
        EXPORT_CASE(no_argument_hides_what_the_export_defines),
        CASE(what_cannot_be_exported_is_named),
        CASE(so_is_a_cached_table),
        CASE(and_a_collective),
        CASE(running_out_of_memory_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
