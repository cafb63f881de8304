/* Memory stays flat over many steps, and over many shapes. */
#include "core/context.h"
#include "onnx/messages.h"
#include "support/formulas.h"

enum { STEPS = 100000, SHAPES = 1000, WARM_UP = 10 };

static ct_function new_layer(void) { return ct_linear_layer("layer", ct_key(cx, 1), 2, 1, NULL); }

/* (layer, x) */
BODY(distance_from_one) {
    return ct_mean(ct_square(ct_shift(CALL(in[0], in[1]), -1)), CT_ALL_AXES, false);
}

BODY(is_large) { return ct_greater(ct_max(in[0], CT_ALL_AXES, false), ct_scalar_like(in[0], 2)); }
BODY(halve) { return ct_scale(in[0], 0.5); }

/* The same, after a loop whose residuals are allocated as it goes. */
BODY(distance_after_a_loop) {
    ct_tensor large = ct_shift(CALL(in[0], in[1]), 20);
    ct_tensor small = ct_while(FUNCTION(1, is_large), FUNCTION(1, halve), large, NULL);
    return ct_mean(ct_square(ct_shift(small, -1.5)), CT_ALL_AXES, false);
}

/* (loss, optimizer, x) */
BODY(recorded_step) {
    ct_record(cx, true);
    ct_tensor loss = CALL(in[0], in[2]);
    ct_backward(loss, NULL);
    CALL(in[1], ct_take_gradients(cx));
    return loss;
}

static ct_function compiled(ct_callback loss) {
    return ct_trainer(BIND(FUNCTION(2, loss), new_layer()), ct_adam(cx, NULL), NULL);
}

static ct_function on_the_tape(ct_callback loss) {
    return BIND(FUNCTION(3, recorded_step), BIND(FUNCTION(2, loss), new_layer()), ct_sgd(cx, NULL));
}

static double take_step(ct_function step, int64_t rows) {
    static const float zeros[2 * SHAPES][2];
    ct_scope scope = ct_scope_open(cx);
    double loss = ct_item(CALL(step, ct_tensor_new(cx, CT_F32, CT_DIMS(rows, 2), zeros)));
    ct_scope_close(scope);
    return loss;
}

static void expect_flat_over_steps(ct_function step) {
    for (int i = 0; i < WARM_UP; i++) assert_true(take_step(step, 3) > 1e-6);
    size_t early = memory.bytes;
    for (int i = 0; i < STEPS; i++) take_step(step, 3);
    assert_int_equal(memory.bytes, early);
    assert_true(take_step(step, 3) < 1e-6);
}

TEST(compiled_steps) { expect_flat_over_steps(compiled(distance_from_one)); }
TEST(compiled_steps_with_a_loop) { expect_flat_over_steps(compiled(distance_after_a_loop)); }
TEST(steps_on_the_tape) { expect_flat_over_steps(on_the_tape(distance_from_one)); }

/* The most that is held after any call in the second half may be hardly more than in the first. The
 * pool of spare blocks has a bound of its own, and does not count. */
static void expect_flat_over_shapes(ct_function step, int shapes) {
    size_t most[2] = {0};
    for (int i = 0; i < shapes; i++) {
        take_step(step, 1 + i * 377 % shapes); /* Each size once, large and small in turn. */
        size_t *half = &most[2 * i / shapes];
        *half = max_size(*half, memory.bytes - cx->env.pool_bytes);
    }
    expect_ok(cx);
    if (most[1] > most[0] + most[0] / 20)
        fail_test("it grew from %zu bytes to %zu", most[0], most[1]);
}

TEST(shapes_of_a_compiled_step) { expect_flat_over_shapes(compiled(distance_from_one), SHAPES); }

/* It takes about 700 shapes to fill the cache of eager operators. */
TEST(shapes_on_the_tape) { expect_flat_over_shapes(on_the_tape(distance_from_one), 2 * SHAPES); }

#define NODES NODE("MatMul", "1'x' 1'w'", "y", "") NODE("ReduceSum", "1'y'", "z", "")
#define ROWS "11{1'x' 2{1{1:1 2{1{2'N'} 1{1:2}}}}}"

/* (model, x) */
BODY(output) { return ct_get(CALL(in[0], in[1]), "z"); }

TEST(shapes_of_a_model_from_a_file) {
    ct_function model = load_fields(MODEL(NODES "5{1:2 1:2 2:1 8'w' 9#4} " ROWS " 12{1'z'}"));
    expect_flat_over_shapes(BIND(FUNCTION(2, output), model), SHAPES);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(compiled_steps),     CASE(compiled_steps_with_a_loop),
        CASE(steps_on_the_tape),  CASE(shapes_of_a_compiled_step),
        CASE(shapes_on_the_tape), FILES_CASE(shapes_of_a_model_from_a_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
