#include "onnx/ops/cells.h"

#include <math.h>

/* `count` gates' columns, from the `first`. */
static ct_tensor gates(const sweep *s, ct_tensor x, int64_t first, int64_t count) {
    return ct_slice(x, -1, first * s->hidden, (first + count) * s->hidden);
}

static ct_tensor gate(const sweep *s, ct_tensor x, int64_t index) { return gates(s, x, index, 1); }

static ct_tensor fire(const sweep *s, size_t activation, ct_tensor x) {
    if (s->clip < INFINITY) x = clipped(x, -s->clip, s->clip);
    return activated(x, &s->f[activation]);
}

static void advance_rnn(const sweep *s, ct_tensor from_input, ct_tensor *state) {
    state[0] = fire(s, 0, ct_add(from_input, ct_matmul(state[0], s->weights)));
}

static void advance_gru(const sweep *s, ct_tensor from_input, ct_tensor *state) {
    enum { UPDATE, RESET, CANDIDATE };
    ct_tensor h = state[0];
    ct_tensor from_hidden =
        ct_matmul(h, s->linear_before_reset ? s->weights : gates(s, s->weights, UPDATE, 2));
    ct_tensor update =
        fire(s, 0, ct_add(gate(s, from_input, UPDATE), gate(s, from_hidden, UPDATE)));
    ct_tensor reset = fire(s, 0, ct_add(gate(s, from_input, RESET), gate(s, from_hidden, RESET)));
    ct_tensor recalled =
        s->linear_before_reset
            ? ct_mul(reset, with_bias(gate(s, from_hidden, CANDIDATE), s->reset_bias))
            : ct_matmul(ct_mul(reset, h), gate(s, s->weights, CANDIDATE));
    ct_tensor candidate = fire(s, 1, ct_add(gate(s, from_input, CANDIDATE), recalled));
    state[0] = ct_add(candidate, ct_mul(update, ct_sub(h, candidate)));
}

static ct_tensor lstm_gate(const sweep *s, ct_tensor sums, int64_t index, ct_tensor memory) {
    ct_tensor sum = gate(s, sums, index);
    if (s->peepholes.context) sum = ct_add(sum, ct_mul(gate(s, s->peepholes, index), memory));
    return fire(s, 0, sum);
}

static void advance_lstm(const sweep *s, ct_tensor from_input, ct_tensor *state) {
    enum { ADMIT, OUTPUT, FORGET, CANDIDATE };
    ct_tensor sums = ct_add(from_input, ct_matmul(state[0], s->weights)), memory = state[1];
    ct_tensor admit = lstm_gate(s, sums, ADMIT, memory);
    ct_tensor retain =
        s->input_forget ? ct_shift(ct_neg(admit), 1) : lstm_gate(s, sums, FORGET, memory);
    ct_tensor candidate = fire(s, 1, gate(s, sums, CANDIDATE));
    state[1] = memory = ct_add(ct_mul(retain, memory), ct_mul(admit, candidate));
    state[0] = ct_mul(lstm_gate(s, sums, OUTPUT, memory), activated(memory, &s->f[2]));
}

const cell rnn_cell = {1, 1, 1, {"Tanh"}, advance_rnn};
const cell gru_cell = {3, 1, 2, {"Sigmoid", "Tanh"}, advance_gru};
const cell lstm_cell = {4, 2, 3, {"Sigmoid", "Tanh", "Tanh"}, advance_lstm};

ct_value cell_step(const ct_value *args, void *user) {
    const sweep *s = user;
    ct_tensor state[MAX_STATES] = {0}, running = ct_at(args[1], 1);
    for (size_t i = 0; i < s->cell->states; i++) state[i] = ct_at(args[0], i);
    s->cell->advance(s, ct_at(args[1], 0), state);
    for (size_t i = 0; running.context && i < s->cell->states; i++)
        state[i] = ct_where(running, state[i], ct_at(args[0], i));
    return ct_pair(ct_tuple(args[0].context, state, s->cell->states), state[0]);
}

ct_tensor hoisted_bias(sweep *s, ct_tensor biases) {
    if (!biases.context) return biases;
    int64_t count = s->cell->gates;
    ct_tensor of_input = gates(s, biases, 0, count);
    if (!s->linear_before_reset) return ct_add(of_input, gates(s, biases, count, count));
    s->reset_bias = gate(s, biases, 2 * count - 1);
    return ct_add(of_input, ct_pad(gates(s, biases, count, count - 1), 0, 0, s->hidden));
}
