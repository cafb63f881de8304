/* Memory budgets, on small models of several kinds. */
#include "base/heap.h"
#include "core/context.h"
#include "support/failing.h"
#include "support/formulas.h"
#include "support/workspace.h"

enum { DEPTH = 8, WIDTH = 16, CLASSES = 10 };

typedef struct task_kind {
    const char *name;
    ct_function (*block)(const char *name, ct_tensor key);
    int depth;
    bool embeds; /* The inputs are ids. */
} task_kind;

static ct_function dense_block(const char *name, ct_tensor key) {
    ct_function layers[] = {ct_linear_layer(name, key, WIDTH, WIDTH, NULL),
                            ct_activation_layer(cx, ct_tanh)};
    return ct_sequential(cx, layers, COUNT_OF(layers));
}

/* (layer, x, mode) */
BODY(add_input) { return ct_add(in[1], ct_call_layer(in[0], in[1], in[2])); }

static ct_function residual(const ct_function *layers, size_t count) {
    return BIND(FUNCTION(3, add_input), ct_sequential(cx, layers, count));
}

static ct_tensor pad_image(ct_tensor x) {
    return ct_concat((ct_tensor[]){x, ct_slice(x, 1, 0, 1)}, 2, 1);
}

static ct_function resnet_block(const char *name, ct_tensor key) {
    ct_function layers[] = {ct_activation_layer(cx, pad_image),
                            ct_conv_layer(name, key, WIDTH, WIDTH, CT_DIMS(2), NULL),
                            ct_batch_norm_layer(name, key, WIDTH, NULL),
                            ct_activation_layer(cx, ct_relu)};
    return residual(layers, COUNT_OF(layers));
}

static ct_function transformer_block(const char *name, ct_tensor key) {
    ct_function layers[] = {
        ct_layer_norm_layer(name, key, WIDTH, NULL), ct_attention_layer(name, key, WIDTH, 2, NULL),
        ct_activation_layer(cx, ct_gelu_tanh), ct_dropout_layer(name, key, 0.25)};
    return residual(layers, COUNT_OF(layers));
}

static const task_kind mlp = {"mlp", dense_block, DEPTH, false},
                       resnet = {"resnet", resnet_block, 5, false},
                       transformer = {"transformer", transformer_block, 4, true};

/* (model, inputs, labels) */
BODY(classify) {
    return ct_cross_entropy(ct_call_layer(in[0], in[1], ct_scalar(cx, CT_BOOL, true)), in[2], NULL);
}

typedef struct training {
    ct_function model, trainer;
    ct_tensor batch[2];
} training;

static training training_of(const task_kind *kind, int64_t accumulate) {
    ct_tensor key = ct_key(cx, 1);
    ct_function layers[1 + DEPTH] = {ct_embedding_layer("embedding", key, CLASSES, WIDTH, NULL)};
    for (int i = 1; i <= kind->depth; i++)
        layers[i] = kind->block(kind->name, ct_key_split(key, i));
    training t = {
        .model = ct_sequential(cx, layers + !kind->embeds, (size_t)kind->depth + kind->embeds)};
    ct_trainer_options o = CT_TRAINER_DEFAULTS;
    o.accumulate = accumulate;
    t.trainer = ct_trainer(BIND(FUNCTION(3, classify), t.model), ct_sgd(cx, NULL), &o);
    uint64_t seed = 5;
    t.batch[1] = ct_cast(random_tensor(cx, &seed, CT_F32, CT_DIMS(16, 16), 0, CLASSES - 1), CT_I64);
    t.batch[0] =
        kind->embeds ? t.batch[1] : random_tensor(cx, &seed, CT_F32, CT_DIMS(16, 16, WIDTH), -1, 1);
    return t;
}

static plan_size size_within(const training *t, size_t budget) {
    return plan_size_of(t->trainer, t->batch, 2, budget);
}

/* The kernels are the same, so the bits are too. */
static void expect_same_training(const task_kind *kind, int64_t accumulate, size_t budget) {
    training plain = training_of(kind, accumulate), tight = training_of(kind, accumulate);
    assert_in_range(size_within(&tight, budget).bytes, 1, budget);
    ct_function step = with_budget(tight.trainer, budget);
    for (int i = 0; i < 2; i++)
        expect_close(ct_call(step, tight.batch, 2), ct_call(plain.trainer, plain.batch, 2), 0,
                     kind->name);
    expect_close(ct_variables(tight.model), ct_variables(plain.model), 0, kind->name);
}

TEST(a_failure_names_a_budget_that_can_be_met) {
    const task_kind *kinds[] = {&mlp, &resnet, &transformer};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        training t = training_of(kinds[i], 1);
        size_t least = least_budget(t.trainer, t.batch, 2);
        assert_true(least < size_within(&t, 0).bytes / 2);
        expect_same_training(kinds[i], 1, least);
    }
}

TEST(a_looser_budget_repeats_less_and_one_that_is_met_changes_nothing) {
    training t = training_of(&transformer, 1);
    plan_size plain = size_within(&t, (size_t)1 << 30), met = size_within(&t, plain.bytes);
    assert_int_equal(met.bytes, plain.bytes);
    assert_int_equal(met.steps, plain.steps);
    plan_size loose = size_within(&t, plain.bytes * 9 / 10),
              tight = size_within(&t, plain.bytes / 2);
    assert_in_range(loose.bytes, plain.bytes * 8 / 10, plain.bytes * 9 / 10);
    assert_in_range(loose.steps, plain.steps + 1, plain.steps * 11 / 10);
    assert_in_range(tight.steps, loose.steps + 1, plain.steps * 3 / 2);
    expect_same_training(&transformer, 1, plain.bytes / 2);
}

TEST(it_reaches_into_branches) {
    training t = training_of(&resnet, 2);
    expect_same_training(&resnet, 2, size_within(&t, 0).bytes * 2 / 3);
}

TEST(a_step_that_fails_changes_no_variable) {
    training t = training_of(&transformer, 1), untouched = training_of(&transformer, 1);
    ct_function step = with_budget(t.trainer, size_within(&t, 0).bytes / 2);
    ct_tensor outside = ct_full(cx, CT_I64, ct_shape(t.batch[0]), CLASSES + WIDTH);
    CALL(step, outside, t.batch[1]);
    expect_error(CT_ERROR_INDEX, "take: index 26");
    CALL(step, t.batch[0], outside);
    expect_error(CT_ERROR_INDEX, "label 26");
    expect_close(ct_variables(t.model), ct_variables(untouched.model), 0, "variables");
}

enum { WIDE = 64, MATRIX_BYTES = sizeof(float) * WIDE * WIDE };

/* (weights, ids) */
BODY(embedded_products) {
    ct_tensor x = ct_take(ct_at(in[0], 0), in[1], 0);
    for (size_t i = 1; i < DEPTH; i++) x = ct_matmul(x, ct_at(in[0], i));
    return total(x);
}

TEST(an_embedding_does_not_make_a_step_hold_all_its_gradients) {
    ct_variable weights[DEPTH];
    for (int i = 0; i < DEPTH; i++)
        weights[i] = ct_parameter_new("w", ct_full(cx, CT_F32, CT_DIMS(WIDE, WIDE), 1));
    ct_function loss = BIND(FUNCTION(2, embedded_products), ct_tuple(cx, weights, DEPTH));
    ct_tensor ids = VECTOR(CT_I64, 3, 1);
    assert_true(plan_size_of(ct_trainer(loss, ct_sgd(cx, NULL), NULL), &ids, 1, 0).bytes <
                (size_t)4 * MATRIX_BYTES);
}

/* (small variable, large table, ids) */
BODY(assign_and_take_twice) {
    ct_tensor first = ct_take(in[1], in[2], 0);
    ct_assign(in[0], ct_neg(in[0]));
    return ct_take(ct_sin(first), in[2], 0);
}

TEST(indices_that_fit_one_table_can_still_fail_on_a_smaller_one) {
    ct_variable v = ct_variable_new("v", number(1));
    CALL(ct_jit(FUNCTION(3, assign_and_take_twice)), v, VECTOR(CT_F64, 1, 2, 3), VECTOR(CT_I64, 2));
    expect_error(CT_ERROR_INDEX, "take: index 2");
    EXPECT(v, 1);
}

BODY(count_call) {
    ++*(int *)user;
    return ct_cos(in[0]);
}

/* (host, x). The host's result is needed at the start and at the end. */
BODY(chain_after_host) {
    ct_tensor x = ct_mul(in[1], ct_call1(in[0], ct_stop_gradient(in[1])));
    for (int i = 0; i < 2 * DEPTH; i++) x = ct_tanh(ct_matmul(x, ct_stop_gradient(in[1])));
    return total(x);
}

static ct_function gradient_with_host(int *calls) {
    ct_function host = ct_host(function_of(1, count_call, calls),
                               ct_full(cx, CT_F32, CT_DIMS(WIDE, WIDE), 0), NULL);
    return ct_grad(BIND(FUNCTION(2, chain_after_host), host), NULL);
}

TEST(a_host_call_is_never_repeated) {
    int calls = 0;
    ct_function f = gradient_with_host(&calls);
    ct_tensor x = random_tensor(cx, &(uint64_t){2}, CT_F32, CT_DIMS(WIDE, WIDE), -0.2, 0.2);
    ct_tensor gradient = ct_call1(with_budget(f, plan_size_of(f, &x, 1, 0).bytes / 2), x);
    assert_int_equal(calls, 1);
    expect_close(gradient, ct_call1(f, x), 0, "gradient");
}

static double gradient_within_budget(void) {
    int calls = 0;
    ct_function f = with_budget(gradient_with_host(&calls), (size_t)(DEPTH + 2) * MATRIX_BYTES);
    return ct_item(total(ct_call1(f, ct_full(cx, CT_F32, CT_DIMS(WIDE, WIDE), 0))));
}

TEST(any_allocation_may_fail) { fail_each_allocation(gradient_within_budget); }

TEST(a_heap_gives_the_least_key_first) {
    arena a = {.env = &cx->env};
    min_heap h = {.arena = &a};
    for (int i = 0; i < 101; i++) assert_true(heap_push(&h, (heap_entry){i * 37 % 101, NULL}));
    for (int i = 0; i < 101; i++) assert_int_equal((int)heap_pop(&h).key, i);
    arena_free(&a);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_failure_names_a_budget_that_can_be_met),
        CASE(a_looser_budget_repeats_less_and_one_that_is_met_changes_nothing),
        CASE(it_reaches_into_branches),
        CASE(a_step_that_fails_changes_no_variable),
        CASE(an_embedding_does_not_make_a_step_hold_all_its_gradients),
        CASE(indices_that_fit_one_table_can_still_fail_on_a_smaller_one),
        CASE(a_host_call_is_never_repeated),
        CASE(any_allocation_may_fail),
        CASE(a_heap_gives_the_least_key_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
