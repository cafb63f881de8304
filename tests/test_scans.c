/* Recurrent models, optimised for each level and thread count, against the short list of passes. */
#include "support/passes.h"

#include "backends/cpu/cpu.h"

#include <string.h>

enum { INPUTS, WEIGHTS, BIAS, READOUT, ARGUMENTS };

typedef enum form { JOINED_LSTM, SEPARATE_RNN, LIBRARY_GRU, UNROLLED_LSTM, FORMS } form;

typedef struct model {
    form form;
    int64_t steps, batch, inputs, hidden;
    bool reverse;
    const ct_value *args;
} model;

static ct_tensor gate(const model *m, ct_tensor z, int64_t index) {
    return ct_slice(z, 1, index * m->hidden, (index + 1) * m->hidden);
}

static ct_tensor input_weights(const model *m) {
    return ct_slice(m->args[WEIGHTS], 0, 0, m->inputs);
}

static ct_tensor hidden_weights(const model *m) {
    return ct_slice(m->args[WEIGHTS], 0, m->inputs, m->inputs + m->hidden);
}

/* (h, c), x -> (h, c), y */
static ct_value cell(const ct_value *args, void *user) {
    const model *m = user;
    ct_tensor h = ct_at(args[0], 0), c = ct_at(args[0], 1);
    if (m->form == SEPARATE_RNN) {
        ct_tensor from_input = ct_add(ct_matmul(args[1], input_weights(m)), m->args[BIAS]);
        h = ct_tanh(ct_add(from_input, ct_matmul(h, ct_swap_axes(hidden_weights(m), 0, 1))));
        return ct_pair(ct_pair(h, c), h);
    }
    ct_tensor both = ct_concat((ct_tensor[]){args[1], h}, 2, 1);
    ct_tensor z = ct_add(ct_matmul(both, m->args[WEIGHTS]), m->args[BIAS]);
    c = ct_add(ct_mul(ct_sigmoid(gate(m, z, 1)), c),
               ct_mul(ct_sigmoid(gate(m, z, 0)), ct_tanh(gate(m, z, 2))));
    h = ct_mul(ct_sigmoid(gate(m, z, 3)), ct_tanh(c));
    return ct_pair(ct_pair(h, c), ct_matmul(h, m->args[READOUT]));
}

static ct_tensor unrolled_loss(const model *m, ct_value state) {
    for (int64_t t = 0; t < m->steps; t++) {
        ct_tensor x = ct_squeeze(ct_slice(m->args[INPUTS], 0, t, t + 1), 0);
        state = ct_at(cell((ct_value[]){state, x}, (void *)m), 0);
    }
    return total(ct_at(state, 0));
}

static ct_value loss(const ct_value *args, void *user) {
    model m = *(const model *)user;
    m.args = args;
    ct_context *ct = args[0].context;
    ct_tensor zeros = ct_full(ct, ct_dtype_of(args[0]), CT_DIMS(m.batch, m.hidden), 0);
    if (m.form == UNROLLED_LSTM) return unrolled_loss(&m, ct_pair(zeros, zeros));
    if (m.form == LIBRARY_GRU) {
        ct_recurrent_options o = {sizeof o, .hidden_bias = args[BIAS], .reverse = m.reverse};
        return total(
            ct_sin(ct_at(ct_gru(args[INPUTS], input_weights(&m), hidden_weights(&m), &o), 0)));
    }
    ct_scan_options order = CT_SCAN_DEFAULTS;
    order.reverse = m.reverse;
    ct_value both = ct_scan(ct_function_new(ct, 2, cell, &m, NULL), ct_pair(zeros, zeros),
                            args[INPUTS], &order);
    return ct_add(total(ct_sin(ct_at(both, 1))), total(ct_at(ct_at(both, 0), 0)));
}

/* How many nodes of an operator have reached the device. */
static int packings, joins;

static bool count_and_lower(device *d, const ir_node *node, arena *a, kernel *out) {
    packings += node->op == &op_pack_right;
    joins += node->op == &op_join;
    return cpu_lower(d, node, a, out);
}

static void expect_same_gradients(model m, ct_dtype dtype, const char *level, int threads,
                                  double poison) {
    static const int64_t gates[FORMS] = {4, 1, 3, 4};
    counter blocks = {0};
    ct_context *ct = counted_context(&blocks, level, threads);
    ct->device->lower = count_and_lower;
    uint64_t seed = (uint64_t)m.batch;
    int64_t width = gates[m.form] * m.hidden;
    ct_value args[ARGUMENTS] = {
        random_tensor(ct, &seed, dtype, CT_DIMS(m.steps, m.batch, m.inputs), -1, 1),
        random_tensor(ct, &seed, dtype, CT_DIMS(m.inputs + m.hidden, width), -0.2, 0.2),
        random_tensor(ct, &seed, dtype, CT_DIMS(width), -1, 1),
        random_tensor(ct, &seed, dtype, CT_DIMS(m.hidden, 9), -0.2, 0.2)};
    ct_tensor place = ct_equal(ct_iota(ct, ct_shape(args[INPUTS])), ct_scalar(ct, CT_I64, 1));
    args[INPUTS] = ct_where(place, ct_scalar(ct, dtype, poison), args[INPUTS]);

    ct_function f = grad_wrt(ct_function_new(ct, ARGUMENTS, loss, &m, NULL), CT_WRT_ARGUMENTS);
    ct_value expected = ct_call(unoptimized(f), args, ARGUMENTS);
    expect_close(ct_call(ct_jit(f), args, ARGUMENTS), expected, dtype == CT_F32 ? 1e-4 : 1e-12,
                 level);
    expect_ok(ct);
    ct_context_free(ct);
    assert_int_equal(blocks.live, 0);
}

static const char *best_level(void) {
    const cpu_level *level = cpu_levels;
    while (!level->supported()) level++;
    return level->name;
}

TEST(each_form_on_each_level_and_type) {
    for (const cpu_level *level = cpu_levels; level < cpu_levels + cpu_level_count; level++)
        for (form f = 0; level->supported() && f < FORMS; f++) {
            packings = joins = 0;
            expect_same_gradients((model){f, 5, 3, 7, 19, .reverse = f % 2}, CT_F32, level->name, 1,
                                  0);
            expect_same_gradients((model){f, 4, 1, 33, 9, .reverse = !f}, CT_F64, level->name, 2,
                                  0);
            assert_true(packings >= 4);
            assert_true(f == SEPARATE_RNN || joins >= 2);
        }
}

TEST(on_many_threads_and_with_a_nan_in_one_sequence) {
    static const int threads[] = {2, 3, 64};
    for (form f = 0; f < UNROLLED_LSTM; f++)
        for (size_t i = 0; i < COUNT_OF(threads); i++)
            expect_same_gradients((model){f, 6 + (int64_t)i, 12, 5, 65, .reverse = i == 1},
                                  i ? CT_F32 : CT_F64, best_level(), threads[i], i == 2 ? NAN : 0);
}

TEST(with_one_or_two_steps) {
    for (int64_t steps = 1; steps <= 2; steps++)
        for (form f = 0; f < UNROLLED_LSTM; f++)
            expect_same_gradients((model){f, steps, 2, 3, 8, .reverse = false}, CT_F64,
                                  best_level(), 2, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(each_form_on_each_level_and_type),
        CASE(on_many_threads_and_with_a_nan_in_one_sequence),
        CASE(with_one_or_two_steps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
