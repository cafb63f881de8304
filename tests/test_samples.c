/* Every operator's samples: tuned kernels against plain ones, eager and compiled, and derivatives
 * against finite differences. */
#include "support/instances.h"

#include "backends/cpu/cpu.h"
#include "ir/edit.h"
#include "ops/indexing.h"
#include "support/taped.h"

#include <string.h>

/* Inputs past this size are there to cross tiles and blocks, which not every check needs again. */
enum { SMALL = 512, MAX_LEVELS = 5 };

/* ---- Contexts that note the operators which reach them ---- */

static const op_def *seen[512];

static bool note(ir_node *node, void *user) {
    size_t i = 0;
    while (seen[i] && seen[i] != node->op) i++;
    seen[i] = node->op;
    (void)user;
    return true;
}

static bool note_and_lower(device *d, const ir_node *node, arena *a, kernel *out) {
    note((ir_node *)node, NULL);
    for (int i = 0; i < node->regions.count; i++) ir_walk(ir_region_of(node, i), note, NULL);
    return cpu_lower(d, node, a, out);
}

static bool note_and_decompose(device *d, const ir_node *node) {
    note((ir_node *)node, NULL);
    return cpu_keeps(d, node);
}

static counter blocks;
static ct_context *plain, *tuned[MAX_LEVELS + 1]; /* Best first, then NULL. */

static ct_context *noting_context(const char *level) {
    ct_context *in = counted_context(&blocks, level, 2);
    assert_non_null(strstr(ct_device_name(in), level));
    in->device->lower = note_and_lower;
    in->device->keeps = note_and_decompose;
    return in;
}

static int open_contexts(void **state) {
    (void)state;
    plain = noting_context("reference");
    for (int i = 0, count = 0; i < cpu_level_count; i++)
        if (cpu_levels[i].supported()) tuned[count++] = noting_context(cpu_levels[i].name);
    return 0;
}

static int close_contexts(void **state) {
    (void)state;
    ct_context_free(plain);
    for (ct_context **in = tuned; *in; in++) ct_context_free(*in);
    return blocks.live != 0;
}

/* ---- Against the plain kernels ---- */

/* The plain kernels round once. A tuned f32 sum of 2,501 terms of size 1 strays by 1e-5, which may
 * tip a half to its neighbour. The rest allows for a few operators after that. */
static double tolerance_for(ct_dtype dtype) {
    if (dtype_is_half(dtype)) return ldexp(4, 1 - dtype_digits(dtype));
    return dtype == CT_F32 ? 3e-5 : 1e-13;
}

static ct_value run_plainly(const instance *x) {
    ct_value result = run_sample(x->in, (void *)x);
    if (ct_failed(plain)) fail_test("%s: %s", x->name, ct_error_message(plain));
    return result;
}

static ct_value gradients(const instance *x, ct_callback of) {
    return ct_call(grad_wrt(function_for(x, of), CT_WRT_ARGUMENTS), x->in, x->count);
}

static ct_value compiled(const instance *x, ct_callback body) {
    return ct_call(ct_jit(function_for(x, body)), x->in, x->count);
}

static void compare_levels(const instance *x, ct_callback scored, int levels) {
    bool floats = ct_dtype_is_float(x->dtype);
    double tolerance = tolerance_for(x->dtype);
    ct_value expected = run_plainly(x), slopes = floats ? gradients(x, scored) : CT_NONE;
    for (int i = 0; i < levels && tuned[i]; i++) {
        ct_scope scope = ct_scope_open(tuned[i]);
        instance there = instance_in(tuned[i], x);
        expect_close(run_sample(there.in, &there), expected, tolerance, x->name);
        expect_close(compiled(&there, run_sample), expected, tolerance, x->name);
        if (floats)
            expect_close(gradients(&there, scored), slopes,
                         (dtype_is_half(x->dtype) ? 2 : 10) * tolerance, x->name);
        ct_scope_close(scope);
    }
}

static void on_every_level(const instance *x) { compare_levels(x, objective, MAX_LEVELS); }

static void if_small(const instance *x) {
    if (x->largest <= SMALL) compare_levels(x, objective, 1);
}

TEST(every_level_agrees_with_the_reference_eager_and_compiled) {
    each_instance(plain, CT_I32, on_every_level);
    each_instance(plain, CT_F32, on_every_level);
    each_instance(plain, CT_F64, on_every_level);
}

TEST(the_other_types_agree_too) {
    for (ct_dtype dtype = CT_U8; dtype < CT_F32; dtype++)
        if (dtype != CT_I32) each_instance(plain, dtype, if_small);
}

/* Huge numbers have a round of their own, where no NaN or infinity hides what they do. Their
 * squares overflow, and no small multiples of them cancel. */
static void with_special_values(const instance *x) {
    if (x->sample->ordinary_only || x->largest > SMALL) return;
    double huge = x->dtype == CT_F32 ? 1e30 : 1e300;
    instance rounds[] = {
        instance_with(x, NUMBERS(INFINITY, -0.0, -INFINITY, 0, NAN), "infinities and NaNs"),
        instance_with(x, NUMBERS(1.37 * huge, 0, -0.59 * huge, -0.0), "huge numbers"),
    };
    for (size_t i = 0; i < COUNT_OF(rounds); i++)
        compare_levels(&rounds[i], linear_objective, MAX_LEVELS);
}

TEST(so_do_infinities_nans_zeros_and_huge_numbers) {
    each_instance(plain, CT_F32, with_special_values);
    each_instance(plain, CT_F64, with_special_values);
}

/* ---- Strided inputs ---- */

enum { MARGIN = 3 };

static ct_tensor reverse_axes(ct_tensor x) {
    shape order = {(int)ct_shape(x).count, {0}};
    for (int i = 0; i < order.rank; i++) order.dims[i] = order.rank - 1 - i;
    return ct_transpose(x, dims_of(&order));
}

/* Inputs take turns at being transposed and sliced, and swap roles between f32 and f64. */
static bool is_sliced(const instance *x, size_t input) {
    int64_t rank = ct_shape(x->in[input]).count;
    return rank == 1 || (rank && input % 2 == (x->dtype == CT_F32));
}

static ct_value run_on_views(const ct_value *stored, void *user) {
    const instance *x = user;
    ct_tensor in[MAX_INPUTS] = {0};
    for (size_t i = 0; i < x->count; i++)
        in[i] = is_sliced(x, i) ? ct_slice(stored[i], -1, MARGIN, ct_dim(stored[i], -1) - MARGIN)
                                : reverse_axes(stored[i]);
    return run_sample(in, user);
}

static void through_views(const instance *x) {
    ct_scope scope = ct_scope_open(tuned[0]);
    instance stored = instance_in(tuned[0], x);
    for (size_t i = 0; i < x->count; i++)
        stored.in[i] =
            is_sliced(x, i) ? ct_pad(stored.in[i], -1, MARGIN, MARGIN) : reverse_axes(stored.in[i]);
    expect_close(compiled(&stored, run_on_views), run_plainly(x), tolerance_for(x->dtype), x->name);
    ct_scope_close(scope);
}

TEST(inputs_may_come_through_transposes_and_slices) {
    each_instance(plain, CT_F32, through_views);
    each_instance(plain, CT_F64, through_views);
}

/* ---- Derivatives and coverage ---- */

static void check_derivatives(const instance *x) {
    expect_derivatives(function_for(x, objective), x->in, 3, x->name);
}

TEST(three_derivatives_match_finite_differences) {
    each_instance(tuned[0], CT_F64, check_derivatives);
}

static void check_tape(const instance *x) {
    if (x->largest > SMALL) return;
    ct_function f = function_for(x, objective);
    expect_tape_agrees(f, x->in, EVERY_MODE, 1, 1e-12, x->name);
    expect_tape_agrees(f, x->in, BY_OPERATOR, 2, 1e-11, x->name);
}

TEST(the_tape_gives_the_same_first_and_second_derivatives) {
    each_instance(tuned[0], CT_F64, check_tape);
}

static void check_for_nans(const instance *x) {
    if (x->largest > SMALL) return;
    ct_check_nans(tuned[0], true);
    gradients(x, objective);
    if (ct_failed(tuned[0])) fail_test("%s: %s", x->name, ct_error_message(tuned[0]));
}

TEST(the_search_for_nans_raises_no_false_alarm) { each_instance(tuned[0], CT_F64, check_for_nans); }

/* It goes by what the tests before it have run. */
TEST(every_kernel_has_a_sample_and_every_operator_a_rule_or_a_mark) {
    const op_def *op;
    for (size_t i = 0; (op = op_at(i)); i++) {
        assert_ptr_equal(op_find(op->name, strlen(op->name)), op);
        bool is_packed = op == &op_pack_right || op == &op_packed_matmul; /* See test_scans.c. */
        bool is_collective = op->flags & OP_COLLECTIVE; /* See test_collectives.c. */
        if (op->verify || op->flags & OP_EFFECT || is_packed || is_collective) continue;
        if (!op->grad == !(op->flags & OP_NO_GRADIENT) && op != &op_pick)
            fail_test("%s needs a rule or a mark", op->name);
        bool found = op == &op_constant || op->flags & OP_ALIAS;
        for (size_t j = 0; seen[j]; j++) found |= seen[j] == op;
        if (!found) fail_test("no sample runs %s", op->name);
    }
}

#define NOTING(name) cmocka_unit_test_setup_teardown(name, open_contexts, close_contexts)

int main(void) {
    const struct CMUnitTest tests[] = {
        NOTING(every_level_agrees_with_the_reference_eager_and_compiled),
        NOTING(the_other_types_agree_too),
        NOTING(so_do_infinities_nans_zeros_and_huge_numbers),
        NOTING(inputs_may_come_through_transposes_and_slices),
        NOTING(three_derivatives_match_finite_differences),
        NOTING(the_tape_gives_the_same_first_and_second_derivatives),
        NOTING(the_search_for_nans_raises_no_false_alarm),
        cmocka_unit_test(every_kernel_has_a_sample_and_every_operator_a_rule_or_a_mark),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
