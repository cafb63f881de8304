/* What only the stand-in can show: other machines than this one, and calls that fail. */
#include "gpu/stand_in/stand_in.h"
#include "gpu/support/gpu.h"

#include <cublasLt.h>
#include <cuda.h>
#include <cudnn.h>
#include <dlfcn.h>
#include <nvrtc.h>
#include <stdlib.h>
#include <string.h>

static counter blocks;

static void open_cuda(const char *name) { gx = context_on(name, &blocks); }

static void close_cuda(void) {
    stand_in.failing = NULL;
    ct_context_free(gx);
    gx = NULL;
    stand_in = (stand_in_machine)STAND_IN_DEFAULTS;
    assert_int_equal(blocks.live, 0);
    assert_int_equal(stand_in_count.live, 0);
}

static int end_case(void **state) {
    close_cuda();
    return close_context(state);
}

#define CUDA_CASE(name) cmocka_unit_test_setup_teardown(name, open_context, end_case)

static void make_fail(const char *function, int status) {
    stand_in.failing = function;
    stand_in.status = status;
}

static void expect_fault(ct_status code, const char *part) {
    if (ct_error_code(gx) != code || !strstr(ct_error_message(gx), part))
        fail_test("\"%s\" is not an error %d with \"%s\"", ct_error_message(gx), code, part);
    ct_clear_error(gx);
}

static void expect_no_start(const char *name, const char *part) {
    open_cuda(name);
    expect_fault(CT_ERROR_DEVICE, part);
    close_cuda();
}

/* ---- Opening ---- */

TEST(the_message_says_what_is_missing) {
    make_fail("cuDriverGetVersion", CUDA_ERROR_STUB_LIBRARY);
    expect_no_start("cuda", "there is no driver, as libcuda.so.1 is the toolkit's stub");
    stand_in.driver_version = 11080;
    expect_no_start("cuda", "the driver is too old: it runs CUDA 11.8");
    stand_in.devices = 0;
    expect_no_start("cuda", "the driver finds no device");
    stand_in.devices = 2;
    expect_no_start("cuda:2", "there is no device 2; the driver finds 2");
    stand_in.sm = 61;
    expect_no_start("cuda", "compute capability of 6.1 is too old for NVRTC 13");
    make_fail("nvrtcCompileProgram", NVRTC_ERROR_COMPILATION);
    expect_no_start("cuda", "NVRTC_ERROR_COMPILATION: the stand-in's log");
}

TEST(a_compiler_that_is_too_new_for_the_driver_is_not_used) {
    if (dlopen("libnvrtc.so.12", RTLD_LAZY)) skip();
    stand_in.driver_version = 12040;
    expect_no_start("cuda", "there is no NVRTC for a driver of CUDA 12.4");
}

TEST(a_call_that_fails_at_the_start_is_named_and_leaves_nothing_behind) {
    static const char *const calls[] = {
        "cuInit",           "cuDeviceGetCount",         "cuDeviceGet",      "cuDeviceGetName",
        "cuDeviceTotalMem", "cuDevicePrimaryCtxRetain", "cuStreamCreate",   "cuDeviceGetAttribute",
        "cuMemAlloc",       "cuMemAllocHost",           "cuModuleLoadData", "cuModuleGetFunction",
        "cuCtxPushCurrent", "cuMemcpyHtoDAsync"};
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        make_fail(calls[i], CUDA_ERROR_UNKNOWN);
        expect_no_start("cuda", calls[i]);
    }
}

TEST(a_device_that_nvrtc_does_not_know_gets_ptx) {
    stand_in.devices = 2;
    stand_in.sm = 120;
    stand_in_count.ptx_loads = 0;
    open_cuda("cuda:1");
    assert_string_equal(ct_device_name(gx), "cuda stand-in 1");
    assert_true(ct_item(ct_neg(ct_scalar(gx, CT_F32, 2))) == -2);
    assert_true(stand_in_count.ptx_loads > 0);
}

TEST(ranks_take_the_devices_in_turn_unless_they_name_one) {
    const char *const cases[][3] = {{"1", "cuda", "cuda stand-in 1"},
                                    {"5", "cuda", "cuda stand-in 2"},
                                    {"1", "cuda:0", "cuda stand-in 0"},
                                    {"x", "cuda", "cuda stand-in 0"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        stand_in.devices = 3;
        setenv("MPI_LOCALRANKID", cases[i][0], 1);
        open_cuda(cases[i][1]);
        unsetenv("MPI_LOCALRANKID");
        assert_string_equal(ct_device_name(gx), cases[i][2]);
        close_cuda();
    }
}

TEST(memory_that_others_hold_is_an_error_that_can_be_cleared) {
    open_cuda("cuda");
    stand_in.taken_bytes = stand_in.memory_bytes - (8 << 20);
    ct_full(gx, CT_F32, CT_DIMS(4 << 20), 1);
    expect_fault(CT_ERROR_MEMORY, "cuda stand-in 0: out of device memory: 17 MB more are needed");
    assert_true(ct_item(ct_scalar(gx, CT_F32, 2)) == 2);
}

/* ---- Running ---- */

static ct_value layers(const ct_value *in, void *user) {
    (void)user;
    ct_tensor h = ct_reshape(ct_tanh(ct_conv(in[0], in[1], NULL)), CT_DIMS(-1, 32));
    return ct_square(ct_sum(ct_tanh(ct_add(ct_matmul(h, in[2]), in[3])), CT_DIMS(1), false));
}

static ct_function compiled_layers(ct_context *in, ct_precision precision, const char *disable) {
    ct_jit_options options = CT_JIT_DEFAULTS;
    options.precision = precision;
    options.disable = disable;
    return ct_jit_with(ct_function_new(in, 4, layers, NULL, NULL), &options);
}

static ct_tensor run_on(ct_function f, uint64_t seed) {
    ct_tensor x = random_tensor(f.context, &seed, CT_F32, CT_DIMS(2, 12, 12, 8), -1, 1);
    ct_tensor w = random_tensor(f.context, &seed, CT_F32, CT_DIMS(3, 3, 8, 32), -0.2, 0.2);
    ct_tensor v = random_tensor(f.context, &seed, CT_F32, CT_DIMS(32, 48), -0.2, 0.2);
    ct_tensor bias = random_tensor(f.context, &seed, CT_F32, CT_DIMS(48), -1, 1);
    return ct_call(f, (ct_value[]){x, w, v, bias}, 4);
}

static void expect_right_runs(ct_function f, int runs) {
    ct_function here = compiled_layers(cx, CT_PRECISION_FULL, "winograd");
    stand_in_count.graph_launches = stand_in_count.products = 0;
    stand_in_count.convolutions = stand_in_count.winograd = 0;
    for (uint64_t seed = 1; seed <= (uint64_t)runs; seed++) {
        ct_tensor actual = run_on(f, seed);
        expect_ok(gx);
        expect_close(actual, run_on(here, seed), 3e-5, "the layers");
    }
}

TEST(a_capture_that_fails_costs_only_the_graph) {
    static const char *const calls[] = {"cuStreamBeginCapture", "cuLaunchKernel",
                                        "cublasLtMatmul",       "cudnnConvolutionForward",
                                        "cuStreamEndCapture",   "cuGraphInstantiateWithFlags"};
    open_cuda("cuda");
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        make_fail(calls[i], CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
        stand_in.fails_only_in_capture = i > 0 && i + 1 < COUNT_OF(calls);
        expect_right_runs(compiled_layers(gx, CT_PRECISION_FULL, NULL), 3);
        assert_int_equal(stand_in_count.graph_launches, 0);
        assert_int_equal(stand_in_count.products, 3);
        assert_int_equal(stand_in_count.convolutions, 3);
    }
    stand_in.failing = NULL;
    expect_right_runs(compiled_layers(gx, CT_PRECISION_FULL, NULL), 3);
    assert_int_equal(stand_in_count.graph_launches, 2);
}

TEST(a_call_that_fails_in_a_run_is_named) {
    static const struct {
        const char *call;
        int status;
        const char *words;
    } cases[] = {
        {"cuLaunchKernel", CUDA_ERROR_UNKNOWN, "cuLaunchKernel has failed with CUDA's error 999"},
        {"cuGraphLaunch", CUDA_ERROR_UNKNOWN, "cuGraphLaunch has failed"},
        {"cuStreamSynchronize", CUDA_ERROR_ILLEGAL_ADDRESS,
         "CUDA_ERROR_ILLEGAL_ADDRESS: a stray access"},
        {"cublasLtMatmul", CUBLAS_STATUS_EXECUTION_FAILED, "CUBLAS_STATUS_EXECUTION_FAILED"},
        {"cudnnConvolutionForward", CUDNN_STATUS_EXECUTION_FAILED, "CUDNN_STATUS_EXECUTION_FAILED"},
    };
    open_cuda("cuda");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ct_function f = compiled_layers(gx, CT_PRECISION_FULL, NULL);
        make_fail(cases[i].call, cases[i].status);
        run_on(f, 1);
        ct_item(total(run_on(f, 2)));
        expect_fault(CT_ERROR_DEVICE, cases[i].words);
        stand_in.failing = NULL;
        expect_right_runs(f, 1);
    }
}

TEST(what_a_library_cannot_do_is_generated) {
    open_cuda("cuda");
    make_fail("cudnnCreate", CUDNN_STATUS_NOT_INITIALIZED);
    stand_in.lacks_epilogues = true;
    expect_right_runs(compiled_layers(gx, CT_PRECISION_FULL, NULL), 1);
    assert_int_equal(stand_in_count.products, 1);
    assert_int_equal(stand_in_count.convolutions, 0);
    close_cuda();

    open_cuda("cuda");
    make_fail("cublasLtCreate", CUBLAS_STATUS_NOT_INITIALIZED);
    expect_right_runs(compiled_layers(gx, CT_PRECISION_FULL, NULL), 1);
    assert_int_equal(stand_in_count.products, 0);
    assert_int_equal(stand_in_count.convolutions, 1);
}

static ct_value convolved(const ct_value *in, void *user) {
    (void)user;
    return ct_conv(in[0], in[1], NULL);
}

static ct_value multiplied(const ct_value *in, void *user) {
    (void)user;
    return ct_matmul(in[0], in[1]);
}

/* Every term is (1 + 2^-12) times 1, which TF32 rounds to 1. */
static bool rounds(ct_callback body, ct_dims first, ct_dims second, ct_precision precision) {
    ct_jit_options options = CT_JIT_DEFAULTS;
    options.precision = precision;
    ct_function f = ct_jit_with(ct_function_new(gx, 2, body, NULL, NULL), &options);
    double *y = elements_of(
        call2(f, ct_full(gx, CT_F32, first, 1 + 0x1p-12), ct_full(gx, CT_F32, second, 1)));
    bool is_whole = y[0] == floor(y[0]);
    free(y);
    return is_whole;
}

TEST(tf32_and_winograd_are_used_only_where_they_are_allowed) {
    open_cuda("cuda");
    for (int allows = 0; allows < 2; allows++) {
        ct_precision precision = allows ? CT_PRECISION_TF32 : CT_PRECISION_FULL;
        assert_int_equal(rounds(multiplied, CT_DIMS(80, 64), CT_DIMS(64, 80), precision), allows);
        assert_int_equal(rounds(convolved, CT_DIMS(2, 12, 12, 8), CT_DIMS(3, 3, 8, 32), precision),
                         allows);
        expect_right_runs(compiled_layers(gx, CT_PRECISION_FULL, allows ? NULL : "winograd"), 1);
        assert_int_equal(stand_in_count.winograd, allows);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CUDA_CASE(the_message_says_what_is_missing),
        CUDA_CASE(a_compiler_that_is_too_new_for_the_driver_is_not_used),
        CUDA_CASE(a_call_that_fails_at_the_start_is_named_and_leaves_nothing_behind),
        CUDA_CASE(a_device_that_nvrtc_does_not_know_gets_ptx),
        CUDA_CASE(ranks_take_the_devices_in_turn_unless_they_name_one),
        CUDA_CASE(memory_that_others_hold_is_an_error_that_can_be_cleared),
        CUDA_CASE(a_capture_that_fails_costs_only_the_graph),
        CUDA_CASE(a_call_that_fails_in_a_run_is_named),
        CUDA_CASE(what_a_library_cannot_do_is_generated),
        CUDA_CASE(tf32_and_winograd_are_used_only_where_they_are_allowed),
    };
    setenv("COTAN_CACHE", "", 1); /* Or nothing would be compiled. */
    return cmocka_run_group_tests(tests, NULL, NULL);
}
