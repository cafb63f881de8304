#include "support/support.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Thread_local ct_context *cx;
counter memory;

void fail_test(const char *format, ...) {
    va_list args;
    va_start(args, format);
    vprint_error(format, args);
    va_end(args);
    print_error("\n");
    _fail(__FILE__, __LINE__);
    abort();
}

static void *counted_allocate(void *user, size_t size, size_t alignment) {
    counter *c = user;
    /* No test needs this much, and a sanitizer would abort where the system says no. */
    if (++c->calls == c->fail_at || size > (size_t)1 << 33) return NULL;
    void *block = aligned_alloc(alignment, size);
    c->live += block != NULL;
    c->largest = max_size(c->largest, size);
    c->bytes += malloc_usable_size(block);
    return block;
}

static void counted_release(void *user, void *block) {
    counter *c = user;
    c->live--;
    c->bytes -= malloc_usable_size(block);
    free(block);
}

ct_allocator counted_allocator(counter *c) {
    return (ct_allocator){counted_allocate, counted_release, c};
}

ct_context *counted_context(counter *c, const char *cpu, int threads) {
    ct_allocator counting = counted_allocator(c);
    ct_context_options options = CT_CONTEXT_DEFAULTS;
    options.allocator = &counting;
    options.cpu = cpu;
    options.threads = threads;
    return ct_context_new(&options);
}

int open_context(void **state) {
    (void)state;
    memory = (counter){0};
    cx = counted_context(&memory, "avx512", 2);
    return ct_failed(cx);
}

int close_context(void **state) {
    (void)state;
    bool pending = ct_failed(cx);
    if (pending) print_error("an error is pending: %s\n", ct_error_message(cx));
    ct_context_free(cx);
    if (memory.live) print_error("%ld blocks leaked\n", memory.live);
    return pending || memory.live;
}

static ct_tensor from_doubles(ct_context *in, ct_dtype dtype, ct_dims dims, const double *values) {
    return ct_cast(ct_tensor_new(in, CT_F64, dims, values), dtype);
}

static size_t count_of(ct_dims dims) {
    size_t count = 1;
    for (int64_t i = 0; i < dims.count; i++) count *= (size_t)dims.values[i];
    return count;
}

ct_tensor tensor_of(ct_dtype dtype, ct_dims dims, numbers n) {
    assert_int_equal(count_of(dims), n.count);
    return from_doubles(cx, dtype, dims, n.values);
}

static void *allocate(size_t count, size_t size) {
    void *block = calloc(count + 1, size);
    if (!block) fail_test("out of memory");
    return block;
}

static void *bytes_of(ct_tensor x) {
    size_t size = (size_t)ct_count(x) * ct_dtype_size(ct_dtype_of(x));
    void *bytes = allocate(size, 1);
    ct_copy_to(x, bytes, size);
    expect_ok(x.context);
    return bytes;
}

/* A sign bit, an exponent, and `fraction` bits. */
static double half_value(uint16_t bits, int fraction) {
    int top = 0x7fff >> fraction, exponent = bits >> fraction & top, one = 1 << fraction;
    int digits = bits % one + (exponent ? one : 0);
    double size = ldexp(digits, (exponent ? exponent : 1) - top / 2 - fraction);
    if (exponent == top) size = digits == one ? INFINITY : NAN;
    return bits >> 15 ? -size : size;
}

/* Converted here, so that a fault in the library's casts cannot hide itself. */
double *elements_of(ct_tensor x) {
    void *bytes = bytes_of(x);
    size_t count = (size_t)ct_count(x);
    ct_dtype dtype = ct_dtype_of(x);
    double *values = allocate(count, sizeof(double));
    for (size_t i = 0; i < count; i++) {
        switch (dtype) {
        case CT_F64: values[i] = ((double *)bytes)[i]; break;
        case CT_F32: values[i] = ((float *)bytes)[i]; break;
        case CT_BF16: values[i] = half_value(((uint16_t *)bytes)[i], 7); break;
        case CT_F16: values[i] = half_value(((uint16_t *)bytes)[i], 10); break;
        case CT_U64: values[i] = (double)((uint64_t *)bytes)[i]; break;
        case CT_U32: values[i] = ((uint32_t *)bytes)[i]; break;
        case CT_U16: values[i] = ((uint16_t *)bytes)[i]; break;
        case CT_I64: values[i] = (double)((int64_t *)bytes)[i]; break;
        case CT_I32: values[i] = ((int32_t *)bytes)[i]; break;
        case CT_I16: values[i] = ((int16_t *)bytes)[i]; break;
        case CT_I8: values[i] = ((int8_t *)bytes)[i]; break;
        default: values[i] = ((uint8_t *)bytes)[i];
        }
    }
    free(bytes);
    return values;
}

ct_tensor copy_into(ct_context *other, ct_tensor x) {
    void *bytes = bytes_of(x);
    ct_tensor copy = ct_tensor_new(other, ct_dtype_of(x), ct_shape(x), bytes);
    free(bytes);
    return copy;
}

enum { MOST_TENSORS = 1024 };

static void collect_tensors(ct_value tree, ct_value *all, size_t *count) {
    ct_kind kind = ct_kind_of(tree);
    if (kind == CT_KIND_TUPLE || kind == CT_KIND_LIST || kind == CT_KIND_DICT)
        for (size_t i = 0; i < ct_length(tree); i++) collect_tensors(ct_at(tree, i), all, count);
    if (kind != CT_KIND_TENSOR) return;
    assert_true(*count < MOST_TENSORS);
    all[(*count)++] = tree;
}

ct_value tensors_in(ct_value tree) {
    ct_value all[MOST_TENSORS];
    size_t count = 0;
    collect_tensors(tree, all, &count);
    return ct_tuple(tree.context, all, count);
}

ct_function function_of(size_t arity, ct_callback body, void *user) {
    return ct_function_new(cx, arity, body, user, NULL);
}

ct_value call2(ct_function f, ct_value a, ct_value b) { return ct_call(f, (ct_value[]){a, b}, 2); }

ct_function grad_wrt(ct_function f, int64_t wrt) {
    ct_grad_options options = CT_GRAD_DEFAULTS;
    options.wrt = wrt;
    return ct_grad(f, &options);
}

ct_tensor total(ct_tensor x) { return ct_sum(x, CT_ALL_AXES, false); }

uint64_t next_random(uint64_t *seed) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (*seed ^ *seed >> 32) * 0xd6e8feb86659fd93U >> 11;
}

int random_below(uint64_t *seed, int limit) {
    return (int)((next_random(seed) >> 20) % (unsigned)limit);
}

ct_tensor random_tensor(ct_context *in, uint64_t *seed, ct_dtype dtype, ct_dims dims, double low,
                        double high) {
    size_t count = count_of(dims);
    double *values = allocate(count, sizeof(double));
    for (size_t i = 0; i < count; i++) {
        values[i] = low + (high - low) * ldexp((double)next_random(seed), -53);
        if (!ct_dtype_is_float(dtype)) values[i] = floor(values[i]);
    }
    ct_tensor x = from_doubles(in, dtype, dims, values);
    free(values);
    return x;
}

static int setting(const char *name, int otherwise) {
    const char *text = getenv(name);
    return text ? (int)strtol(text, NULL, 10) : otherwise;
}

int program_count(void) { return setting("COTAN_PROGRAMS", 300); }

int first_program(void) { return setting("COTAN_FIRST_PROGRAM", 0); }

void expect_ok(const ct_context *in) {
    if (ct_failed(in)) fail_test("unexpected error: %s", ct_error_message(in));
}

void expect_error(ct_status code, const char *part) {
    char message[1024];
    snprintf(message, sizeof message, "%s", ct_error_message(cx));
    ct_status actual = ct_error_code(cx);
    ct_clear_error(cx);
    if (actual != code || !strstr(message, part))
        fail_test("expected error %d with \"%s\", but got %d, \"%s\"", code, part, actual, message);
}

void expect_type(ct_tensor x, const char *type) {
    char text[200];
    expect_ok(x.context);
    assert_string_equal(ct_type_text(x, text, sizeof text), type);
}

static bool is_close(double actual, double expected, double tolerance) {
    if (isnan(expected)) return isnan(actual);
    return actual == expected ||
           (isfinite(expected) && fabs(actual - expected) <= tolerance * fmax(1, fabs(expected)));
}

static void compare(ct_tensor x, numbers expected, double tolerance, const char *what) {
    double *values = elements_of(x);
    assert_int_equal(ct_count(x), expected.count);
    size_t i = 0;
    while (i < expected.count && is_close(values[i], expected.values[i], tolerance)) i++;
    double actual = values[i];
    free(values);
    if (i < expected.count)
        fail_test("%s: element %zu is %.17g, not %.17g", what, i, actual, expected.values[i]);
}

void expect_numbers(ct_tensor x, numbers expected, double tolerance) {
    compare(x, expected, tolerance, "result");
}

void expect_close(ct_value actual, ct_value expected, double tolerance, const char *what) {
    if (ct_failed(actual.context)) fail_test("%s: %s", what, ct_error_message(actual.context));
    bool is_dict = ct_kind_of(expected) == CT_KIND_DICT;
    if (is_dict || ct_kind_of(expected) == CT_KIND_TUPLE) {
        assert_int_equal(ct_length(actual), ct_length(expected));
        for (size_t i = 0; i < ct_length(expected); i++)
            expect_close(is_dict ? ct_get(actual, ct_dict_key(expected, i)) : ct_at(actual, i),
                         ct_at(expected, i), tolerance, what);
        return;
    }
    char type[200];
    double *values = elements_of(expected);
    expect_type(actual, ct_type_text(expected, type, sizeof type));
    compare(actual, (numbers){values, (size_t)ct_count(expected)}, tolerance, what);
    free(values);
}
