/* The GPU as a device: its memory, its errors, the cache on disk, and what the host does with it.
 */
#include "backends/gpu/gpu.h"
#include "core/context.h"
#include "gpu/support/gpu.h"
#include "support/failing.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utime.h>

static gpu *gpu_of(const ct_context *ct) { return (gpu *)ct->device; }

/* ---- Errors ---- */

static void expect_refusal(const char *name, ct_status code, const char *part) {
    ct_context *ct = context_on(name, &memory);
    if (ct_error_code(ct) != code || !strstr(ct_error_message(ct), part))
        fail_test("%s: %s", name, ct_error_message(ct));
    ct_clear_error(ct);
    assert_true(isnan(ct_item(ct_scalar(ct, CT_F32, 1))));
    ct_context_free(ct);
}

TEST(a_device_that_is_not_there_is_named) {
    static const char *const names[] = {"gpu", "cuda:", "cuda:-1", "opencl:1x", "opencl1", "cpu:0"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        expect_refusal(names[i], CT_ERROR_ARGUMENT, "choose cpu, cuda or opencl");
    char name[32];
    snprintf(name, sizeof name, "%.*s:99", (int)strcspn(tested_device(), ":"), tested_device());
    expect_refusal(name, CT_ERROR_DEVICE, "no device 99");
}

TEST(too_little_device_memory_is_an_error_that_passes) {
    work_on_gpu();
    ct_tensor x = VECTOR(CT_F32, 1, 2);
    ct_broadcast(x, CT_DIMS(INT64_C(1) << 40, 2));
    expect_error(CT_ERROR_MEMORY, "out of device memory: 8796093 MB more are needed");
    EXPECT(ct_add(x, x), 2, 4);
}

TEST(spare_memory_is_given_up_before_that) {
    enum { MEGABYTE = 1 << 20 };
    ct_context *ct = context_on(tested_device(), &memory);
    device *d = ct->device;
    gpu_of(ct)->runtime->memory_bytes = gpu_of(ct)->memory.held_bytes + 64 * (size_t)MEGABYTE;
    d->deallocate(d, d->allocate(d, 6 * (size_t)MEGABYTE), 6 * (size_t)MEGABYTE);
    assert_int_equal(gpu_of(ct)->memory.spare_bytes, 6 * (size_t)MEGABYTE);
    assert_non_null(d->allocate(d, 62 * (size_t)MEGABYTE));
    assert_null(d->allocate(d, 3 * (size_t)MEGABYTE));
    assert_int_equal(ct_error_code(ct), CT_ERROR_MEMORY);
    ct_context_free(ct);
}

TEST(a_forked_child_is_refused_and_the_parent_goes_on) {
    work_on_gpu();
    ct_tensor x = VECTOR(CT_F32, 1, 2), y = ct_add(x, x);
    pid_t child = fork();
    if (!child) {
        ct_add(y, y);
        bool refused =
            ct_error_code(gx) == CT_ERROR_DEVICE && strstr(ct_error_message(gx), "forked");
        ct_context_free(gx);
        _exit(!refused);
    }
    int status = 1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
    EXPECT(ct_add(y, y), 4, 8);
}

/* ---- Memory ---- */

TEST(copies_take_any_offsets_and_sizes) {
    enum { BYTES = 40 << 20, ROUNDS = 60 };
    device *d = gx->device;
    uint64_t seed = 1;
    uint64_t *model = test_malloc(BYTES), *seen = test_malloc(BYTES);
    for (size_t i = 0; i < BYTES / sizeof *model; i++) model[i] = next_random(&seed);
    char *there = d->allocate(d, BYTES), *here = (char *)model;
    d->copy(d, there, here, BYTES);
    for (int i = 0; i < ROUNDS; i++) {
        row_copy copies[COPIES_AT_ONCE];
        int count = 1 + random_below(&seed, COPIES_AT_ONCE), unit = 1 << random_below(&seed, 5);
        for (int k = 0; k < count; k++) {
            int to = (k << 20) + unit * random_below(&seed, 999);
            int from = BYTES / 2 + unit * random_below(&seed, 99999);
            size_t bytes = 1 + (size_t)random_below(&seed, i % 2 ? 40 : 20000);
            bool clears = !random_below(&seed, 4);
            copies[k] = (row_copy){there + to, clears ? NULL : there + from, bytes, false};
            clears ? memset(here + to, 0, bytes) : memcpy(here + to, here + from, bytes);
        }
        d->queue->copy_several(d, copies, count);
    }
    d->copy(d, seen, there, BYTES);
    d->deallocate(d, there, BYTES);
    assert_true(memcmp(seen, model, BYTES) == 0);
    test_free(model);
    test_free(seen);
}

TEST(blocks_do_not_overlap_and_are_used_again) {
    enum { BLOCKS = 200 };
    device *d = gx->device;
    char *blocks[BLOCKS];
    size_t sizes[BLOCKS], held = 0;
    for (int round = 0; round < 2; round++) {
        uint64_t seed = 1;
        for (int i = 0; i < BLOCKS; i++) {
            sizes[i] = (size_t)random_below(&seed, 2 << random_below(&seed, 21));
            blocks[i] = d->allocate(d, sizes[i]);
            gpu_address at = address_of_mirror(gpu_of(gx), blocks[i]);
            assert_true(at.memory && at.offset % 256 == 0);
            for (int k = 0; k < i; k++)
                assert_true(blocks[i] >= blocks[k] + max_size(sizes[k], 1) ||
                            blocks[k] >= blocks[i] + max_size(sizes[i], 1));
        }
        if (round) assert_int_equal(gpu_of(gx)->memory.held_bytes, held);
        held = gpu_of(gx)->memory.held_bytes;
        for (int i = 0; i < BLOCKS; i++) d->deallocate(d, blocks[i], sizes[i]);
    }
    ct_clear_caches(gx);
    assert_true(gpu_of(gx)->memory.held_bytes < held);
}

/* ---- The host's view ---- */

static ct_value add_to_variable(const ct_value *args, void *user) {
    (void)user;
    ct_assign(args[0], ct_add(args[0], args[1]));
    return CT_NONE;
}

TEST(a_mirror_does_not_outlive_an_update_in_place) {
    work_on_gpu();
    ct_scope scope = ct_scope_open(gx);
    ct_variable v = ct_scope_return(scope, ct_variable_new("v", ct_scalar(gx, CT_F32, 1)));
    ct_function step = ct_jit(function_of(2, add_to_variable, NULL));
    for (int i = 0; i < 4; i++) {
        assert_true(ct_item(v) == 1 + 2 * i);
        call2(step, v, ct_scalar(gx, CT_F32, 2));
    }
}

/* The constant is folded, and read as a size. */
static ct_value use_constant(const ct_value *args, void *user) {
    ct_tensor constant = *(ct_tensor *)user;
    int64_t count = (int64_t)ct_item(ct_evaluate(ct_sum(constant, CT_ALL_AXES, false), 1));
    return ct_add(ct_slice(args[0], 0, 0, count), ct_max(constant, CT_ALL_AXES, false));
}

TEST(the_tracer_and_printing_see_what_the_device_has_computed) {
    work_on_gpu();
    ct_tensor halves = VECTOR(CT_F32, 0.5, 1), constant = ct_add(halves, halves);
    ct_tensor y =
        ct_call1(ct_jit(function_of(1, use_constant, &constant)), VECTOR(CT_F32, 1, 2, 3, 4));
    char line[64] = "";
    FILE *stream = fmemopen(line, sizeof line, "w");
    ct_print(stream, "y", y);
    fclose(stream);
    assert_non_null(strstr(line, "{3, 4, 5}"));
}

TEST(the_tape_differentiates_twice) {
    work_on_gpu();
    ct_record(gx, true);
    ct_tensor x = ct_watch(ct_scalar(gx, CT_F32, 3));
    ct_backward_options again = CT_BACKWARD_DEFAULTS;
    again.record = true;
    ct_tensor slope = ct_gradients(ct_mul(x, ct_mul(x, x)), x, &again);
    ct_tensor bend = ct_gradients(slope, x, NULL);
    ct_record(gx, false);
    EXPECT(slope, 27);
    EXPECT(bend, 18);
}

static ct_value solve_doubled(const ct_value *args, void *user) {
    (void)user;
    ct_tensor x = ct_solve(ct_add(args[0], args[0]), args[1], NULL);
    return ct_add(x, x);
}

TEST(an_operator_without_a_kernel_runs_on_the_cpu_and_is_named) {
    work_on_gpu();
    ct_tensor args[] = {tensor_of(CT_F32, CT_DIMS(2, 2), NUMBERS(2, 0, 1, 4)),
                        tensor_of(CT_F32, CT_DIMS(2, 1), NUMBERS(2, 9))};
    ct_function f = ct_jit(function_of(2, solve_doubled, NULL));
    EXPECT(ct_call(f, args, 2), 1, 2);
    ct_report report = ct_explain(f, args, 2, NULL);
    assert_int_equal(ct_report_figure(report, "cpu_kernels"), 2);
    assert_int_equal(ct_report_figure(report, "queued_whole"), 0);
    assert_non_null(strstr(ct_report_text(report, CT_REPORT_TEXT), "solve on the CPU"));
    assert_non_null(strstr(ct_report_text(report, CT_REPORT_JSON), "solve on the CPU"));
}

static ct_value sum_bags(const ct_value *args, void *user) {
    (void)user;
    return ct_lookup_bags(args[0], args[1], NULL);
}

/* The CPU's kernel words a bad index, and that level has none for a fused node. */
TEST(the_cpus_reference_level_serves_too) {
    ct_context_options options = CT_CONTEXT_DEFAULTS;
    options.device = tested_device();
    options.cpu = "reference";
    ct_context *ct = ct_context_new(&options);
    ct_tensor args[] = {copy_into(ct, tensor_of(CT_F32, CT_DIMS(3, 2), NUMBERS(1, 2, 3, 4, 5, 6))),
                        copy_into(ct, tensor_of(CT_I64, CT_DIMS(2, 2), NUMBERS(0, 2, 1, 1)))};
    ct_tensor sums = ct_call(ct_jit(ct_function_new(ct, 2, sum_bags, NULL, NULL)), args, 2);
    expect_ok(ct);
    EXPECT(sums, 6, 8, 6, 8);
    ct_context_free(ct);
}

/* ---- The cache on disk ---- */

static int compilations;
static void *(*real_compile)(runtime *r, const char *source, byte_string *binary);

static void *counting_compile(runtime *r, const char *source, byte_string *binary) {
    compilations++;
    return real_compile(r, source, binary);
}

static int compilations_in_new_context(void) {
    ct_context *ct = context_on(tested_device(), &memory);
    expect_ok(ct);
    real_compile = gpu_of(ct)->runtime->compile;
    gpu_of(ct)->runtime->compile = counting_compile;
    compilations = 0;
    assert_true(ct_item(ct_neg(ct_scalar(ct, CT_F32, 3))) == -3);
    ct_context_free(ct);
    return compilations;
}

static int each_file(const char *folder, void (*visit)(const char *path)) {
    char pattern[128];
    glob_t found = {0};
    snprintf(pattern, sizeof pattern, "%s/*", folder);
    glob(pattern, 0, NULL, &found);
    int count = (int)found.gl_pathc;
    for (int i = 0; visit && i < count; i++) visit(found.gl_pathv[i]);
    globfree(&found);
    return count;
}

static void flip_last_byte(const char *path) {
    FILE *file = fopen(path, "r+b");
    assert_non_null(file);
    fseek(file, -1, SEEK_END);
    int last = getc(file);
    fseek(file, -1, SEEK_END);
    putc(~last, file);
    fclose(file);
}

static void make_old(const char *path) { utime(path, &(struct utimbuf){1, 1}); }
static void remove_file(const char *path) { remove(path); }

static void make_file(const char *folder, const char *name) {
    char path[128];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fclose(file);
}

TEST(compiled_kernels_are_kept_on_disk) {
    char parent[] = "/tmp/cotan-kernels-XXXXXX", folder[64];
    snprintf(folder, sizeof folder, "%s/cache", mkdtemp(parent));
    setenv("COTAN_CACHE", folder, 1);
    assert_int_equal(compilations_in_new_context(), 1);
    assert_int_equal(compilations_in_new_context(), 0);
    int files = each_file(folder, flip_last_byte);

    make_file(folder, "kernels-0123456789abcdef");
    make_file(folder, "kernels-of-my-own");
    each_file(folder, make_old);
    assert_int_equal(compilations_in_new_context(), 1);
    assert_int_equal(compilations_in_new_context(), 0);
    assert_int_equal(each_file(folder, remove_file), files + 1);

    setenv("COTAN_CACHE", "/dev/null/cache", 1);
    assert_int_equal(compilations_in_new_context(), 1);
    setenv("COTAN_CACHE", "", 1);
    assert_int_equal(compilations_in_new_context(), 1);
    assert_int_equal(rmdir(folder) | rmdir(parent), 0);
}

/* ---- Running out of the host's memory ---- */

static ct_value sum_in_steps(const ct_value *args, void *user) {
    (void)user;
    ct_tensor x = args[0];
    for (int i = 0; i < 3; i++)
        x = ct_transpose(ct_add(x, ct_sum(x, CT_DIMS(0), true)), CT_DIMS(1, 0));
    return ct_sum(x, CT_ALL_AXES, false);
}

static double compile_and_run(void) {
    ct_function f = ct_jit(function_of(1, sum_in_steps, NULL));
    ct_tensor x = ct_tensor_new(cx, CT_F32, CT_DIMS(2, 2), (float[]){1, 2, 3, 4});
    return ct_item(ct_call1(f, x)) + ct_item(ct_call1(f, x));
}

TEST(any_allocation_may_fail) {
    setenv("COTAN_DEVICE", tested_device(), 1);
    fail_each_allocation(compile_and_run);
    unsetenv("COTAN_DEVICE");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        GPU_CASE(a_device_that_is_not_there_is_named),
        GPU_CASE(too_little_device_memory_is_an_error_that_passes),
        GPU_CASE(spare_memory_is_given_up_before_that),
        GPU_CASE(a_forked_child_is_refused_and_the_parent_goes_on),
        GPU_CASE(copies_take_any_offsets_and_sizes),
        GPU_CASE(blocks_do_not_overlap_and_are_used_again),
        GPU_CASE(a_mirror_does_not_outlive_an_update_in_place),
        GPU_CASE(the_tracer_and_printing_see_what_the_device_has_computed),
        GPU_CASE(the_tape_differentiates_twice),
        GPU_CASE(an_operator_without_a_kernel_runs_on_the_cpu_and_is_named),
        GPU_CASE(the_cpus_reference_level_serves_too),
        GPU_CASE(compiled_kernels_are_kept_on_disk),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, open_gpu, close_gpu);
}
