/* Attention in compiled programs: it reaches its kernels, with no copies around it. */
#include "support/digests.h"
#include "support/failing.h"
#include "support/spellings.h"
#include "support/workspace.h"

enum { BATCH = 2, TOKENS = 19, HEADS = 4, DEPTH = 5 };

static ct_tensor heads_first(ct_tensor x) { return ct_swap_axes(x, 1, 2); }

static ct_tensor causal(ct_tensor q, ct_tensor k, ct_tensor v) {
    ct_attention_options o = {sizeof o, .causal = true};
    return heads_first(ct_attention(q, k, v, &o));
}

static ct_tensor spelled_out(ct_tensor q, ct_tensor k, ct_tensor v) {
    ct_tensor scores = ct_matmul(ct_scale(q, 0.7), ct_scale(ct_swap_axes(k, 2, 3), 0.6));
    return heads_first(ct_matmul(ct_softmax(scores, -1), v));
}

static ct_tensor repeated(ct_tensor x) {
    x = ct_broadcast(ct_unsqueeze(x, 2), CT_DIMS(BATCH, HEADS / 2, 2, TOKENS, DEPTH));
    return ct_reshape(x, CT_DIMS(BATCH, HEADS, TOKENS, DEPTH));
}

static ct_tensor cut(ct_tensor x, int64_t start, int64_t stop) {
    return heads_first(ct_slice(x, 2, start, stop));
}

BODY(cut_last) {
    ct_tensor x = heads_first(in[0]);
    return causal(ct_slice(x, 1, 0, 4), ct_slice(x, 1, 4, 6), ct_slice(x, 1, 6, 8));
}

SPELLING(separate, causal(heads_first(x), heads_first(in[1]), heads_first(in[2])))
SPELLING(cut_first, spelled_out(cut(x, 8, 12), cut(x, 0, 4), cut(x, 4, 8)))
SPELLING(packed_keys, causal(heads_first(x), cut(in[1], 0, 2), cut(in[1], 2, 4)))
SPELLING(shared,
         spelled_out(heads_first(x), repeated(heads_first(in[1])), repeated(heads_first(in[2]))))
SPELLING(overlapping, causal(cut(x, 0, 4), cut(x, 3, 5), cut(x, 6, 8)))
SPELLING(with_a_gap, causal(cut(x, 0, 4), cut(x, 4, 6), cut(x, 7, 9)))
SPELLING(itself, causal(heads_first(x), heads_first(x), heads_first(x)))
SPELLING(twice, separate((ct_value[]){separate(in, user), in[1], in[2]}, user))
SPELLING(backwards, causal(ct_flip(heads_first(x), CT_DIMS(2)), ct_flip(heads_first(x), CT_DIMS(3)),
                           ct_scale(ct_scale(heads_first(x), 2), 3)))

typedef struct example {
    ct_callback body;
    int64_t heads[3]; /* Of each operand that there is. */
    bool copies;
} example;

/* The last argument is the cotangent. */
BODY(value_and_gradients) {
    const example *e = user;
    size_t count = 1 + (e->heads[1] > 0) + (e->heads[2] > 0);
    ct_grad_options o = CT_GRAD_DEFAULTS;
    o.wrt = CT_WRT_ARGUMENTS;
    return ct_call(ct_vjp(function_of(count, e->body, NULL), &o), in, count + 1);
}

static void expect_example(const example *e) {
    ct_value in[4];
    size_t count = 0;
    for (; count < 3 && e->heads[count]; count++)
        in[count] = wave((double)count, CT_DIMS(BATCH, TOKENS, e->heads[count], DEPTH));
    in[count++] = wave(4, CT_DIMS(BATCH, TOKENS, HEADS, DEPTH));
    ct_function f = function_of(count, value_and_gradients, (void *)e);
    assert_int_equal(count_in_program(f, in, count, "matmul"), 0);
    if (!e->copies) assert_int_equal(plan_size_of(f, in, count, 0).steps, 2);
    expect_close(ct_call(ct_jit(f), in, count), ct_call(unoptimized(f), in, count), 1e-13, "fused");
}

TEST(projections_are_read_and_written_in_place) {
    const example examples[] = {{separate, {4, 2, 2}, false},
                                {cut_last, {8}, false},
                                {cut_first, {12}, false},
                                {packed_keys, {4, 4}, false},
                                {shared, {4, 2, 2}, false}};
    for (size_t i = 0; i < COUNT_OF(examples); i++) expect_example(&examples[i]);
}

TEST(other_views_keep_their_meaning) {
    const example examples[] = {{overlapping, {8}, true},
                                {with_a_gap, {9}, true},
                                {itself, {4}, true},
                                {twice, {4, 2, 2}, true},
                                {backwards, {4}, true}};
    for (size_t i = 0; i < COUNT_OF(examples); i++) expect_example(&examples[i]);
}

#define ATTRS "masked=false, causal=true, query_offset=0, scale=1, dropout=0, form=0, fill=0"

TEST(a_frozen_operand_gets_no_gradient) {
    expect_pass(&pass_fuse_attention,
                "main(%x: f32[8,2,4], %y: f32[2,8,4], %n: f32[2,8,3], %u: bool[]) {"
                "  %q: f32[2,8,4] = transpose(%x, order=[1,0,2])"
                "  %dq: f32[2,8,4], %dk: f32[2,8,4], %dv: f32[2,8,4], %ds: f32[2,8,8] ="
                "    attention_grad(%q, %y, %y, %u, %u, %y, %n, %y, " ATTRS ")"
                "  %dx: f32[8,2,4] = transpose(%dq, order=[1,0,2])"
                "  return %dx }",
                "main(%x: f32[8,2,4], %y: f32[2,8,4], %n: f32[2,8,3], %u: bool[]) {"
                "  %dx: f32[8,2,4] = fused_attention(%x, %y, %y, %u, %u, %y, %n, %y)"
                "      (%a: f32[8,2,4], %k: f32[2,8,4], %v: f32[2,8,4], %m: bool[], %r: bool[],"
                "       %o: f32[2,8,4], %notes: f32[2,8,3], %dy: f32[2,8,4]) {"
                "    %q: f32[2,8,4] = transpose(%a, order=[1,0,2])"
                "    %dq: f32[2,8,4], %dk: f32[2,8,4], %dv: f32[2,8,4], %ds: f32[2,8,8] ="
                "      attention_grad(%q, %k, %v, %m, %r, %o, %notes, %dy, " ATTRS ")"
                "    %da: f32[8,2,4] = transpose(%dq, order=[1,0,2])"
                "    return %da }"
                "  return %dx }");
}

BODY(biased) {
    ct_attention_options o = {sizeof o, .mask = in[3], .causal = true, .dropout = 0.2};
    o.dropout_key = ct_key(cx, 1);
    return total(ct_sin(ct_attention(in[0], in[1], in[2], &o)));
}

TEST(the_kernels_have_higher_derivatives) {
    ct_value in[] = {wave(1, CT_DIMS(2, 9, 3)), wave(2, CT_DIMS(1, 11, 3)),
                     wave(3, CT_DIMS(1, 11, 2)), wave(4, CT_DIMS(9, 11))};
    expect_derivatives(FUNCTION(4, biased), in, 3, "attention");
}

TEST(memory_grows_with_the_length_and_not_its_square) {
    ct_tensor x = ct_full(cx, CT_F32, CT_DIMS(1, 4096, 1, 8), 1);
    ct_value in[] = {x, x};
    ct_function f = function_of(2, value_and_gradients, &(example){itself, {1}, true});
    assert_true(plan_size_of(f, in, 2, 0).bytes < (size_t)4096 * 4096);
}

static double packed_gradient(void) {
    ct_value in[] = {wave(1, CT_DIMS(1, 8, 8, 2)), wave(2, CT_DIMS(1, 8, HEADS, 2))};
    ct_function f = ct_jit(function_of(2, value_and_gradients, &(example){cut_last, {8}, false}));
    return ct_item(total(ct_at(ct_call(f, in, 2), 0)));
}

TEST(any_allocation_may_fail) { fail_each_allocation(packed_gradient); }

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(projections_are_read_and_written_in_place),
        CASE(other_views_keep_their_meaning),
        CASE(a_frozen_operand_gets_no_gradient),
        CASE(the_kernels_have_higher_derivatives),
        CASE(memory_grows_with_the_length_and_not_its_square),
        CASE(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
