/* Fused loops of many tiles, against the plain kernels: every kind of operand, on rows of awkward
 * lengths, split over few threads and many. */
#include "backends/cpu/tile.h"
#include "driver/driver.h"
#include "ops/ops.h"
#include "support/support.h"

#include <string.h>

enum { OPERANDS = 6, STEPS = 14, RESULTS = 4 };

typedef struct loop_recipe {
    int64_t dims[3];
    uint64_t seed;
} loop_recipe;

static ct_tensor pick(const ct_tensor *values, int count, uint64_t *seed) {
    return values[random_below(seed, 2) ? count - 1 : random_below(seed, count)];
}

/* Each is continuous and keeps its numbers small, so that a rounding stays one. */
static ct_tensor random_step(ct_tensor a, ct_tensor b, uint64_t *seed) {
    switch (random_below(seed, 12)) {
    case 0: return ct_add(a, b);
    case 1: return ct_sub(a, b);
    case 2: return ct_scale(ct_mul(a, b), 0.25);
    case 3: return ct_maximum(a, b);
    case 4: return ct_relu(ct_neg(a));
    case 5: return ct_div(a, ct_shift(ct_square(b), 1));
    case 6: return ct_tanh(a);
    case 7: return ct_where(ct_less(a, b), a, b);
    case 8: return ct_sub(a, ct_mean(b, CT_DIMS(-1), true));
    case 9: return ct_sub(a, ct_max(b, CT_DIMS(random_below(seed, 3)), true));
    case 10: return ct_cast(ct_sigmoid(ct_cast(a, CT_F64)), ct_dtype_of(a));
    default: return ct_scale(ct_shift(a, 1), 0.5);
    }
}

static ct_value run_program(const ct_value *args, void *user) {
    const loop_recipe *p = user;
    uint64_t seed = p->seed;
    ct_tensor values[OPERANDS + STEPS], results[RESULTS];
    values[0] = ct_slice(args[0], 2, 2, 2 + p->dims[2]);
    values[1] = ct_transpose(args[1], CT_DIMS(1, 0, 2));
    for (int i = 2; i < OPERANDS; i++) values[i] = args[i];
    for (int i = OPERANDS; i < OPERANDS + STEPS; i++) {
        ct_tensor a = pick(values, i, &seed), b = pick(values, i, &seed);
        values[i] = random_below(&seed, 2) ? random_step(a, b, &seed) : random_step(b, a, &seed);
    }
    for (int i = 0; i < RESULTS; i++) results[i] = pick(values, OPERANDS + STEPS - i, &seed);
    results[1] = ct_mean(results[1], CT_DIMS(0, 1), false);
    results[2] = ct_mean(results[2], CT_DIMS(random_below(&seed, 3)), false);
    return ct_tuple(args[0].context, results, RESULTS);
}

static void check_program(loop_recipe p, ct_dtype dtype, const char *cpu, int threads) {
    ct_context *tuned = counted_context(&memory, cpu, threads);
    ct_context *plain = counted_context(&memory, "reference", 1);
    int64_t n = p.dims[0], h = p.dims[1], c = p.dims[2];
    const int64_t shapes[OPERANDS][3] = {{n, h, c + 5}, {h, n, c}, {1, 1, c},
                                         {n, 1, c},     {n, h, 1}, {n, h, c}};
    ct_tensor given[OPERANDS], own[OPERANDS];
    for (int i = 0; i < OPERANDS; i++) {
        given[i] = random_tensor(plain, &p.seed, dtype,
                                 CT_DIMS(shapes[i][0], shapes[i][1], shapes[i][2]), -1, 1);
        own[i] = copy_into(tuned, given[i]);
    }
    ct_function f = ct_jit(ct_function_new(tuned, OPERANDS, run_program, &p, NULL));
    expect_close(ct_call(f, own, OPERANDS), run_program(given, &p), dtype == CT_F32 ? 1e-5 : 1e-13,
                 "a random loop");
    ct_context_free(tuned);
    ct_context_free(plain);
}

TEST(random_loops_on_awkward_shapes) {
    static const int64_t widths[] = {1,   3,   10,  16,  24,   32,   64,
                                     100, 128, 197, 768, 1100, 2500, 4200};
    static const int threads[] = {1, 2, 3, 64};
    for (int i = first_program(); i < first_program() + program_count() / 3; i++) {
        uint64_t seed = (uint64_t)i;
        int64_t c = widths[(size_t)i % COUNT_OF(widths)], n = 1 + random_below(&seed, 3);
        int64_t h = 1 + random_below(&seed, (int)(3 + 6000 / c / n));
        check_program((loop_recipe){{n, h, c}, seed}, random_below(&seed, 2) ? CT_F32 : CT_F64,
                      random_below(&seed, 4) ? NULL : "generic", threads[random_below(&seed, 4)]);
    }
}

static ct_value column_totals(const ct_value *args, void *user) {
    (void)user;
    return ct_pair(ct_mean(ct_square(args[0]), CT_DIMS(0), false),
                   ct_max(args[0], CT_DIMS(0), false));
}

TEST(many_tasks_share_the_merging_of_their_totals) {
    uint64_t seed = 1;
    ct_tensor x = random_tensor(cx, &seed, CT_F32, CT_DIMS(300, 1003), -1, 1);
    ct_context *many = counted_context(&memory, NULL, 64);
    ct_tensor own = copy_into(many, x);
    ct_function f = ct_jit(ct_function_new(many, 1, column_totals, NULL, NULL));
    expect_close(ct_call(f, &own, 1), column_totals(&x, NULL), 1e-6, "totals");
    ct_context_free(many);
}

/* ---- Compounds ---- */

enum { ROWS = 3, WIDTH = 320 };

static ct_tensor trace_formula(const char **text, const ct_tensor *letters) {
    if (**text != '(') return letters[*(*text)++ - 'a'];
    size_t length = strcspn(++*text, " ");
    const op_def *op = op_find(*text, length);
    if (!op) fail_test("there is no operator at \"%s\"", *text);
    ct_tensor in[OP_MAX_INPUTS];
    *text += length;
    for (int i = 0; *(*text)++ == ' '; i++) in[i] = trace_formula(text, letters);
    return apply(cx, op, in, NULL);
}

/* The letters are slices, since a formula of one operator serves only for lines that lie apart. */
static ct_value run_formula(const ct_value *x, void *user) {
    const char *text = ((const compound_entry *)user)->formula;
    ct_tensor letters[COMPOUND_MAX_ARGS];
    for (int i = 0; i < COMPOUND_MAX_ARGS; i++) letters[i] = ct_slice(*x, 1, i, i + WIDTH);
    return trace_formula(&text, letters);
}

static bool calls_compound(const plan *p, compound_loop compound) {
    for (const plan_step *s = p->main->steps; s < p->main->steps + p->main->step_count; s++) {
        const tile_program *tiles = s->kernel.run == tile_run ? s->kernel.params : NULL;
        for (int i = 0; tiles && i < tiles->count; i++)
            if (tiles->steps[i].compound == compound) return true;
    }
    return false;
}

/* One would not if a rewrite took its pattern apart, or if an earlier row took its place. */
TEST(each_compound_runs_for_its_own_pattern) {
    const cpu_level *level = ((const cpu_device *)cx->device)->level;
    uint64_t seed = 1;
    ct_tensor x = random_tensor(cx, &seed, CT_F32, CT_DIMS(ROWS, WIDTH + COMPOUND_MAX_ARGS), -1, 1);
    tuple *args = tuple_of_handles(cx, &x, 1, "test");
    for (const compound_entry *e = level->f32->compounds; e->formula; e++) {
        ct_function f = function_of(1, run_formula, (void *)e);
        program *p = program_new(cx, handle_get_as(cx, f, &function_class, "test"), args, NULL);
        expect_ok(cx);
        if (!calls_compound(program_plan(p), e->run)) fail_test("%s does not run", e->formula);
        release(p);
        expect_close(ct_call1(ct_jit(f), x), ct_call1(f, x), 0, e->formula);
    }
    release(args);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(random_loops_on_awkward_shapes),
        CASE(many_tasks_share_the_merging_of_their_totals),
        CASE(each_compound_runs_for_its_own_pattern),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
