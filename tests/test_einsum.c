/* Einsum, and the broadcasting of matmul that it serves. */
#include "support/ramp.h"

#include <stdlib.h>
#include <string.h>

#define EINSUM(spec, ...)                                                                          \
    ct_einsum(spec, (ct_tensor[]){__VA_ARGS__}, COUNT_OF(((ct_tensor[]){__VA_ARGS__})))

TEST(it_matches_numpy) {
    EXPECT_FIGURES(EINSUM("bij, bkj -> kib", RAMP(2, 2, 3), RAMP(2, 2, 3)), "[2,2,2]", 51, 21, 35,
                   11, 35, 11, 51, 45);
    EXPECT_FIGURES(EINSUM("aB", RAMP(2, 3)), "[3,2]", -5, -1, 5, 5, -1, -5);
    EXPECT_FIGURES(EINSUM("i...i", RAMP(3, 2, 3)), "[2]", -2, 3);
    EXPECT_FIGURES(EINSUM("...j,...j", RAMP(2, 1, 3), RAMP(3, 3)), "[2,3]", 51, 35, 9, 35, 51, 13);
    EXPECT_FIGURES(EINSUM("ij,jk,k,il->l", RAMP(2, 3), RAMP(3, 4), RAMP(4), RAMP(2, 2)), "[2]",
                   3212, -2368);
    EXPECT_FIGURES(EINSUM("ij,jk", RAMP(2, 1), RAMP(3, 2)), "[2,2]", 5, 5, -5, -5);
    EXPECT_FIGURES(EINSUM(",", ramp(CT_NO_DIMS), ramp(CT_NO_DIMS)), "[]", 25);
    EXPECT_FIGURES(EINSUM("ij,j", RAMP(2, 0), RAMP(0)), "[2]", 0, 0);
    EXPECT_FIGURES(ct_matmul(RAMP(2, 1, 2, 3), RAMP(2, 3, 1)), "[2,2,2,1]", 51, 35, 35, 51, 9, -5,
                   13, 31);
}

TEST(integer_products_are_exact_and_wrap) {
    enum { DEPTH = 37 };
    uint64_t seed = 1, a[2][DEPTH], b[DEPTH], expected[2] = {0}, actual[2];
    for (int k = 0; k < DEPTH; k++) {
        b[k] = next_random(&seed);
        for (int i = 0; i < 2; i++) {
            a[i][k] = next_random(&seed);
            expected[i] += a[i][k] * b[k];
        }
    }
    ct_tensor left = ct_tensor_new(cx, CT_U64, CT_DIMS(2, DEPTH), a);
    ct_tensor right = ct_tensor_new(cx, CT_U64, CT_DIMS(DEPTH), b);
    ct_copy_to(ct_matmul(left, right), actual, sizeof actual);
    assert_memory_equal(actual, expected, sizeof actual);
    EXPECT(EINSUM("ik,k", ct_cast(left, CT_I32), ct_cast(right, CT_I32)), (int32_t)expected[0],
           (int32_t)expected[1]);
    ct_matmul(ct_cast(left, CT_BOOL), ct_cast(right, CT_BOOL));
    expect_error(CT_ERROR_ARGUMENT, "matmul: it takes numbers, not bool[2,37]");
}

/* ---- Random problems, against loops over every label ---- */

/* The first labels are the axes under "...". */
enum { UNNAMED = 2, LABELS = 7, MOST_OPERANDS = 5, MOST_AXES = 8 };
static const char names[] = "..AZabz";

typedef struct axes {
    int count, labels[MOST_AXES];
    int64_t sizes[MOST_AXES];
} axes;

typedef struct problem {
    uint64_t seed;
    int count, uses[LABELS];
    int64_t sizes[LABELS]; /* After broadcasting. */
    axes operands[MOST_OPERANDS], output;
    char spec[200];
} problem;

static void write_text(problem *p, const char *text, size_t length) {
    if (!random_below(&p->seed, 8)) p->spec[strlen(p->spec)] = ' ';
    memcpy(p->spec + strlen(p->spec), text, length);
}

static void add_axis(axes *a, int label, int64_t size) {
    a->labels[a->count] = label;
    a->sizes[a->count++] = size;
}

static void add_operand(problem *p, const int64_t *full) {
    axes *a = &p->operands[p->count++];
    int64_t own[LABELS];
    for (int l = 0; l < LABELS; l++) own[l] = random_below(&p->seed, 7) ? full[l] : 1;
    int letters = random_below(&p->seed, 5), ellipsis = random_below(&p->seed, 8);
    for (int i = 0; i <= letters; i++) {
        if (i == ellipsis) {
            write_text(p, "...", 3);
            for (int l = random_below(&p->seed, UNNAMED + 1); l < UNNAMED; l++)
                add_axis(a, l, own[l]);
        }
        if (i == letters) break;
        int l = UNNAMED + random_below(&p->seed, LABELS - UNNAMED);
        write_text(p, &names[l], 1);
        add_axis(a, l, own[l]);
    }
    for (int i = 0; i < a->count; i++) {
        p->uses[a->labels[i]]++;
        if (a->sizes[i] != 1) p->sizes[a->labels[i]] = a->sizes[i];
    }
}

static void add_output(problem *p) {
    bool implicit = !random_below(&p->seed, 3), listed[LABELS] = {0};
    if (!implicit) write_text(p, "->", 2);
    for (int i = 0; i < LABELS; i++) {
        int l = implicit ? i : random_below(&p->seed, LABELS);
        if (!implicit && i == LABELS - 1 && !listed[0]) l = 0;
        if (listed[l]) continue;
        if (l < UNNAMED) {
            if (!implicit) write_text(p, "...", 3);
            for (l = 0; l < UNNAMED; listed[l++] = true)
                if (p->uses[l]) add_axis(&p->output, l, p->sizes[l]);
        } else if (implicit ? p->uses[l] == 1 : p->uses[l] > 0) {
            if (!implicit) write_text(p, &names[l], 1);
            add_axis(&p->output, l, p->sizes[l]);
            listed[l] = true;
        }
    }
}

static problem random_problem(uint64_t seed) {
    problem p = {.seed = seed};
    int64_t full[LABELS];
    for (int l = 0; l < LABELS; l++) {
        full[l] = random_below(&p.seed, 40) ? 2 + random_below(&p.seed, 2) : 0;
        p.sizes[l] = 1;
    }
    for (int count = 1 + random_below(&p.seed, MOST_OPERANDS); p.count < count;) {
        if (p.count) write_text(&p, ",", 1);
        add_operand(&p, full);
    }
    add_output(&p);
    return p;
}

static int64_t offset_in(const axes *a, const int64_t *at) {
    int64_t offset = 0;
    for (int i = 0; i < a->count; i++)
        offset = offset * a->sizes[i] + (a->sizes[i] == 1 ? 0 : at[a->labels[i]]);
    return offset;
}

static ct_tensor by_loops(const problem *p, const ct_tensor *operands) {
    double *values[MOST_OPERANDS] = {0}, out[3 * 3 * 3 * 3 * 3 * 3 * 3] = {0};
    for (int i = 0; i < p->count; i++) values[i] = elements_of(operands[i]);
    int64_t points = 1;
    for (int l = 0; l < LABELS; l++) points *= p->sizes[l];
    for (int64_t point = 0; point < points; point++) {
        int64_t at[LABELS], rest = point;
        for (int l = 0; l < LABELS; rest /= p->sizes[l++]) at[l] = rest % p->sizes[l];
        double product = 1;
        for (int i = 0; i < p->count; i++) product *= values[i][offset_in(&p->operands[i], at)];
        out[offset_in(&p->output, at)] += product;
    }
    for (int i = 0; i < p->count; i++) free(values[i]);
    return ct_tensor_new(cx, CT_F64, (ct_dims){p->output.sizes, p->output.count}, out);
}

static ct_value run_problem(const ct_value *operands, void *user) {
    const problem *p = user;
    return ct_einsum(p->spec, operands, (size_t)p->count);
}

TEST(random_specs_match_plain_loops) {
    for (uint64_t seed = 1; seed <= 600; seed++) {
        ct_scope scope = ct_scope_open(cx);
        problem p = random_problem(seed);
        ct_tensor in[MOST_OPERANDS] = {0};
        for (int i = 0; i < p.count; i++)
            in[i] = random_tensor(cx, &p.seed, CT_F64,
                                  (ct_dims){p.operands[i].sizes, p.operands[i].count}, -1, 1);
        ct_function f = function_of((size_t)p.count, run_problem, &p);
        expect_close(ct_call(seed % 4 ? f : ct_jit(f), in, (size_t)p.count), by_loops(&p, in),
                     1e-13, p.spec);
        ct_scope_close(scope);
    }
}

/* ---- Memory ---- */

static ct_tensor ones(ct_dims dims) { return ct_full(cx, CT_F64, dims, 1); }

TEST(a_chain_avoids_its_huge_products) {
    ct_tensor tall = ones(CT_DIMS(1000, 2)), wide = ones(CT_DIMS(2, 1000));
    memory.largest = 0;
    EXPECT(total(EINSUM("ij,jk,kl,lm,mn->in", tall, wide, tall, wide, tall)), 8e9);
    assert_true(memory.largest < 1000000);
}

TEST(a_transposed_operand_is_not_copied) {
    ct_tensor large = ones(CT_DIMS(2, 400, 300)), rows = ones(CT_DIMS(2, 400)),
              columns = ones(CT_DIMS(2, 300));
    memory.largest = 0;
    EXPECT(total(EINSUM("bji,bj->bi", large, rows)), 240000);
    EXPECT(total(EINSUM("bj,bij->bi", columns, large)), 240000);
    assert_true(memory.largest < 240000 * sizeof(double));
}

static ct_value sum_of_product(const ct_value *args, void *user) {
    (void)user;
    return total(ct_matmul(args[0], args[1]));
}

TEST(matmul_does_not_repeat_a_shared_operand) {
    ct_function f = grad_wrt(function_of(2, sum_of_product, NULL), CT_WRT_ARGUMENTS);
    ct_tensor weights = ones(CT_DIMS(100, 100)), heads = ones(CT_DIMS(2, 100, 100));
    ct_tensor pairs[][2] = {{ones(CT_DIMS(200, 1, 100)), weights},
                            {weights, ones(CT_DIMS(200, 100, 1))},
                            {ones(CT_DIMS(100, 2, 1, 100)), heads},
                            {heads, ones(CT_DIMS(100, 1, 100, 1))}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        memory.largest = 0;
        ct_value gradients = ct_call(f, pairs[i], 2);
        EXPECT(total(ct_at(gradients, 0)), 2e6);
        EXPECT(total(ct_at(gradients, 1)), 2e6);
        /* The repeated operand would take 16 MB. */
        assert_true(memory.largest < 2000000);
    }
}

TEST(malformed_specs_are_explained) {
    static const struct {
        const char *spec, *message;
    } cases[] = {
        {NULL, "einsum: the spec is NULL"},
        {"ij", "einsum: \"ij\": it describes fewer operands than the 2 given"},
        {"ij,jk,k", "it describes more operands than the 2 given"},
        {"i,jk", "it names 1 axes of operand 0, which is f64[2,3]"},
        {"ij,...jkl", "it names 3 axes of operand 1"},
        {"i1,jk", "did not expect \"1,jk\""},
        {"i..,jk", "did not expect \"..,jk\""},
        {"ij,jk-ik", "did not expect \"-ik\""},
        {"ij,jk->i->k", "did not expect \"->k\""},
        {"ij,jk->i,k", "did not expect \",k\""},
        {"...i...,jk", "one tensor has \"...\" twice"},
        {"ij,kj", "'j' has both the sizes 3 and 4"},
        {"ii,jk", "'i' has both the sizes 2 and 3"},
        {"...,...", "an axis under \"...\" has both the sizes 2 and 3"},
        {"ij,jk->iz", "the output has 'z', which no operand has"},
        {"ij,jk->ii", "the output has 'i' twice"},
        {"...j,jk->k", "the output needs a \"...\" too"},
    };
    ct_tensor a = RAMP(2, 3), b = RAMP(3, 4), five = RAMP(2, 2, 2, 2, 2);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        EINSUM(cases[i].spec, a, b);
        expect_error(CT_ERROR_ARGUMENT, cases[i].message);
    }
    EINSUM("abcdefghi", a);
    expect_error(CT_ERROR_LIMIT, "a tensor has at most 8 axes");
    EINSUM("abcde,fghij", five, five);
    expect_error(CT_ERROR_LIMIT, "the output would have over 8 axes");
    EINSUM("ij,jk", a, ct_cast(b, CT_F32));
    expect_error(CT_ERROR_ARGUMENT, "einsum: f64[2,3] and f32[3,4] have different element types");
    EINSUM("ij,jk", a, CT_NONE);
    assert_non_null(strstr(ct_error_message(cx), "einsum: "));
    ct_clear_error(cx);
    assert_null(ct_einsum("", NULL, 0).context);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(it_matches_numpy),
        CASE(integer_products_are_exact_and_wrap),
        CASE(random_specs_match_plain_loops),
        CASE(a_chain_avoids_its_huge_products),
        CASE(a_transposed_operand_is_not_copied),
        CASE(matmul_does_not_repeat_a_shared_operand),
        CASE(malformed_specs_are_explained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
