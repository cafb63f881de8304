/* Values and programs that ask for too much. docs/limits.md lists the limits. */
#include "io/capped.h"
#include "support/formulas.h"

/* How much of the limited thing a program asks for. */
static int64_t asked;

static void expect_allowed(void (*program)(void), int64_t amount, int64_t mebibytes) {
    asked = amount;
    expect_capped(program, mebibytes, CT_OK, "");
}

/* Just past the limit, and so far past that only a refusal can end in time. */
static void expect_refused_past(void (*program)(void), int64_t most, int64_t mebibytes,
                                const char *cause) {
    asked = most + 1;
    expect_capped(program, mebibytes, CT_ERROR_LIMIT, cause);
    asked = INT64_MAX;
    expect_capped(program, mebibytes, CT_ERROR_LIMIT, cause);
}

static void expect_limit(void (*program)(void), int64_t most, int64_t mebibytes,
                         const char *cause) {
    expect_allowed(program, most, mebibytes);
    expect_refused_past(program, most, mebibytes, cause);
}

/* A failed assertion would not end the child, so this leaves an error for its parent to see. */
static void check_equal(double got, int64_t expected) {
    if (got != (double)expected)
        ct_fail(cx, CT_ERROR_INTERNAL, "got %g, not %lld", got, (long long)expected);
}

/* ---- Tensors ---- */

static ct_tensor with_axes(ct_dtype dtype, int64_t count) {
    ct_tensor x = ct_scalar(cx, dtype, 0);
    for (int64_t i = 0; i < count && !ct_failed(cx); i++) x = ct_unsqueeze(x, 0);
    return x;
}

static void add_axes(void) { with_axes(CT_F32, asked); }
static void take_axes(void) { ct_take(with_axes(CT_F32, 2), with_axes(CT_I64, asked - 1), 0); }
static void look_axes_up(void) { ct_lookup(with_axes(CT_F32, 2), with_axes(CT_I64, asked - 1)); }

TEST(an_operator_gives_only_so_many_axes) {
    void (*const programs[])(void) = {add_axes, take_axes, look_axes_up};
    for (size_t i = 0; i < COUNT_OF(programs); i++)
        expect_limit(programs[i], 8, LITTLE_MEMORY, "the result would have over 8 axes");
}

static ct_tensor no_images(void) { return ct_full(cx, CT_F32, CT_DIMS(0, 1, 1), 0); }
static void broadcast_far(void) { ct_broadcast(no_images(), CT_DIMS(0, asked, 1)); }
static void tile_far(void) { ct_tile(no_images(), 1, asked); }
static void repeat_far(void) { ct_repeat(no_images(), 1, asked); }
static void pad_far(void) { ct_pad(no_images(), 1, 0, asked - 1); }
static void pad_border_far(void) { ct_pad_border(no_images(), 1, asked - 1, 0, CT_BORDER_EDGE); }
static void resize_far(void) { ct_resize(no_images(), CT_DIMS(asked), CT_RESIZE_NEAREST, NULL); }

TEST(an_operator_gives_only_so_many_elements) {
    const int64_t most = INT64_C(1) << 48;
    const char *cause = "a tensor holds at most 2^48 elements";
    void (*const programs[])(void) = {broadcast_far, tile_far, repeat_far, pad_far};
    for (size_t i = 0; i < COUNT_OF(programs); i++)
        expect_limit(programs[i], most, LITTLE_MEMORY, cause);
    /* At the limit, these would list a position for each element. */
    expect_refused_past(pad_border_far, most, LITTLE_MEMORY, cause);
    expect_refused_past(resize_far, most, LITTLE_MEMORY, cause);
}

/* ---- Containers and functions ---- */

/* Its halves are one tuple, so it takes hardly any memory. */
static ct_value holding(int64_t values) {
    ct_tensor leaf = number(0);
    if (values < 2) return ct_tuple(cx, &leaf, (size_t)values);
    ct_value half = holding(values / 2 - 1);
    return ct_tuple(cx, (ct_value[]){half, half, leaf}, 2 + (size_t)values % 2);
}

static void fill_container(void) { holding(asked); }

TEST(a_container_holds_only_so_many_values) {
    expect_limit(fill_container, 1 << 24, LITTLE_MEMORY, "holds at most 16777216 values");
}

BODY(itself) { return in[0]; }

static ct_value nested_lists(void) {
    ct_value x = number(0);
    for (int64_t i = 0; i < asked && !ct_failed(cx); i++) x = ct_list(cx, &x, 1);
    return x;
}

static void nest_lists(void) { nested_lists(); }
static void pass_nested_lists(void) { ct_call1(ct_jit(FUNCTION(1, itself)), nested_lists()); }

static void nest_transforms(void) {
    ct_function f = FUNCTION(1, itself);
    for (int64_t i = 0; i < asked && !ct_failed(cx); i++) f = ct_jit(f);
}

TEST(containers_and_transforms_nest_only_so_deep) {
    expect_limit(nest_lists, 64, LITTLE_MEMORY, "containers nest over 64 deep");
    expect_limit(pass_nested_lists, 63, LITTLE_MEMORY, "containers nest over 64 deep");
    expect_limit(nest_transforms, 64, LITTLE_MEMORY, "functions nest over 64 deep");
}

/* ---- Depth of code ---- */

/* Calls `f` on `x`, one level further in. */
static ct_value (*enter)(ct_function f, ct_tensor x);

BODY(descend) {
    int64_t depth = *(int64_t *)user + 1;
    if (depth > asked) return ct_neg(in[0]);
    ct_function_options o = CT_FUNCTION_DEFAULTS;
    o.user_size = sizeof depth;
    return enter(ct_function_new(cx, 1, descend, &depth, &o), in[0]);
}

static ct_tensor is_positive(ct_tensor x) { return ct_greater(x, ct_scalar_like(x, 0)); }
BODY(positive) { return is_positive(in[0]); }

static ct_value in_branch(ct_function f, ct_tensor x) {
    return ct_if(is_positive(x), f, FUNCTION(1, itself), x);
}
static ct_value in_loop(ct_function f, ct_tensor x) {
    return ct_while(FUNCTION(1, positive), f, x, NULL);
}
static ct_value in_jit(ct_function f, ct_tensor x) { return ct_call1(ct_jit(f), x); }
static ct_value in_derivative(ct_function f, ct_tensor x) { return ct_call1(derivative(f, 1), x); }

static void nest_traced_code(void) {
    ct_call1(ct_jit(function_of(1, descend, &(int64_t){0})), number(1));
}

TEST(traced_code_nests_only_so_deep) {
    ct_value (*const ways[])(ct_function, ct_tensor) = {in_branch, in_loop, in_jit, in_derivative};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        enter = ways[i];
        expect_limit(nest_traced_code, 62, LITTLE_MEMORY, "nest over 62 deep");
    }
}

static void nest_calls(void) { ct_call1(function_of(1, descend, &(int64_t){1}), number(1)); }

TEST(plain_calls_nest_only_so_deep) {
    enter = ct_call1;
    expect_limit(nest_calls, 500, LITTLE_MEMORY, "calls nest over 500 deep");
}

/* ---- Compiled code that runs on ---- */

enum { LOW_LIMIT = 1000 };

/* Reaching the usual limits takes seconds, so their edges are tried on lower ones. */
static void lower_limits(void) {
    ct_context_options o = CT_CONTEXT_DEFAULTS;
    o.max_iterations = o.max_recursion = LOW_LIMIT;
    o.threads = 1;
    cx = ct_context_new(&o);
}

static ct_tensor asked_tensor(void) { return ct_tensor_new(cx, CT_I64, CT_NO_DIMS, &asked); }
BODY(one_less) { return ct_shift(in[0], -1); }
BODY(count_down) { return ct_while(FUNCTION(1, positive), FUNCTION(1, one_less), in[0], NULL); }

static void run_loop(void) {
    lower_limits();
    check_equal(ct_item(ct_call1(ct_jit(FUNCTION(1, count_down)), asked_tensor())), 0);
}

BODY(always) { return ct_scalar(cx, CT_BOOL, true); }
BODY(endless) { return ct_while(FUNCTION(1, itself), FUNCTION(1, always), in[0], NULL); }
static void run_endless_loop(void) {
    ct_call1(ct_jit(FUNCTION(1, endless)), is_positive(number(1)));
}

TEST(a_loop_takes_only_so_many_steps) {
    expect_limit(run_loop, LOW_LIMIT, LITTLE_MEMORY, "over 1000 steps in one call");
    expect_capped(run_endless_loop, LITTLE_MEMORY, CT_ERROR_LIMIT,
                  "over 16777216 steps in one call");
}

BODY(recur) { return ct_shift(ct_call1(*(ct_function *)user, ct_shift(in[0], -1)), 1); }
BODY(count_by_recursion) {
    return ct_if(is_positive(in[0]), function_of(1, recur, user), FUNCTION(1, itself), in[0]);
}

static void run_recursion(void) {
    lower_limits();
    ct_function f = ct_recursive(function_of(1, count_by_recursion, &f), integer(0));
    check_equal(ct_item(ct_call1(f, asked_tensor())), asked);
}

BODY(call_again) { return ct_call1(*(ct_function *)user, in[0]); }

static void run_endless_recursion(void) {
    ct_function f = ct_recursive(function_of(1, call_again, &f), number(0));
    ct_call1(f, number(0));
}

TEST(a_recursion_goes_only_so_deep) {
    expect_limit(run_recursion, LOW_LIMIT, LITTLE_MEMORY, "the recursion is over 1000 calls deep");
    expect_capped(run_endless_recursion, 384, CT_ERROR_LIMIT, "is over 1048576 calls deep");
}

/* ---- Meshes ---- */

static void add_mesh_axes(void) {
    char axes[] = "a=1 b=1 c=1 d=1 e=1 f=1 g=1 h=1 ";
    axes[4 * min_i64(asked, 8)] = '\0';
    ct_mesh_new(cx, axes);
}

static void add_ranks(const char *other_axes, int64_t others) {
    char axes[64];
    long long size = (asked - 1) / others + 1;
    snprintf(axes, sizeof axes, "%s data=%lld", other_axes, size);
    check_equal((double)ct_mesh_size(ct_mesh_new(cx, axes), NULL), asked);
}

static void add_ranks_in_a_line(void) { add_ranks("", 1); }
static void add_ranks_in_a_grid(void) { add_ranks("model=4096", 4096); }

TEST(a_mesh_has_only_so_many_axes_and_ranks) {
    expect_limit(add_mesh_axes, 4, LITTLE_MEMORY, "a mesh has at most 4 axes");
    expect_limit(add_ranks_in_a_line, 1 << 24, LITTLE_MEMORY, "makes over 16777216 ranks");
    expect_limit(add_ranks_in_a_grid, 1 << 24, LITTLE_MEMORY, "makes over 16777216 ranks");
}

/* ---- What is remembered, where the oldest goes and nothing is refused ---- */

BODY(counted_total) {
    ++*(int64_t *)user;
    return total(in[0]);
}

static void call_with_many_shapes_twice(void) {
    int64_t traces = 0;
    ct_function f = ct_jit(function_of(1, counted_total, &traces));
    for (int64_t i = 0; i < 2 * asked; i++) {
        ct_scope scope = ct_scope_open(cx);
        int64_t size = 1 + i % asked;
        check_equal(ct_item(ct_call1(f, ct_full(cx, CT_F32, CT_DIMS(size), 1))), size);
        ct_scope_close(scope);
    }
    check_equal((double)traces, asked <= 32 ? asked : 2 * asked);
}

TEST(a_compiled_function_remembers_only_so_many_types) {
    expect_allowed(call_with_many_shapes_twice, 32, LITTLE_MEMORY);
    expect_allowed(call_with_many_shapes_twice, 33, LITTLE_MEMORY);
}

static void record_many_slices(void) {
    enum { STARTS = 128 };
    ct_record(cx, true);
    ct_tensor x = ct_watch(ct_cast(ct_iota(cx, CT_DIMS(1024)), CT_F32));
    for (int64_t i = 0; i < asked && !ct_failed(cx); i++) {
        ct_scope scope = ct_scope_open(cx);
        int64_t start = i % STARTS;
        const float *part = ct_elements(ct_slice(x, 0, start, STARTS + i / STARTS));
        if (part) check_equal(*part, start);
        ct_scope_close(scope);
    }
}

/* All of them together would take about 180 MiB. */
TEST(eager_code_remembers_only_so_many_operators) {
    expect_allowed(record_many_slices, INT64_C(3) * 4096, 128);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(an_operator_gives_only_so_many_axes),
        CASE(an_operator_gives_only_so_many_elements),
        CASE(a_container_holds_only_so_many_values),
        CASE(containers_and_transforms_nest_only_so_deep),
        CASE(traced_code_nests_only_so_deep),
        CASE(plain_calls_nest_only_so_deep),
        CASE(a_loop_takes_only_so_many_steps),
        CASE(a_recursion_goes_only_so_deep),
        CASE(a_mesh_has_only_so_many_axes_and_ranks),
        CASE(a_compiled_function_remembers_only_so_many_types),
        CASE(eager_code_remembers_only_so_many_operators),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
