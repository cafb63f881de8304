/* RNN, GRU and LSTM. Each direction is one scan, and the input's share of the gates is one product
 * ahead of it. ct_lstm and ct_gru are built the same way, but have none of these options. */
#include "onnx/ops/cells.h"

#include <inttypes.h>
#include <math.h>

enum { INPUT, INPUT_WEIGHTS, HIDDEN_WEIGHTS, BIASES, LENGTHS, FIRST_H, FIRST_C, PEEPHOLES };
enum { FORWARD, REVERSE, BIDIRECTIONAL };

/* A node, with its operands in the layout that has the steps first. */
typedef struct layer {
    const onnx_call *call;
    const cell *cell;
    int direction;
    int64_t directions, hidden;
    bool batch_first;
    ct_tensor x, first[MAX_STATES];
    ct_tensor running; /* CT_NONE, or bools [steps, batch, 1]. */
    named_activation activations[2 * MAX_ACTIVATIONS];
} layer;

static ct_tensor steps_first(const layer *l, ct_tensor x) {
    return x.context && l->batch_first ? ct_swap_axes(x, 0, 1) : x;
}

static bool check_operands(const layer *l) {
    const onnx_call *c = l->call;
    int64_t batch = ct_dim(l->x, 1), count = l->directions, hidden = l->hidden;
    if (hidden < 1 || hidden > INT32_MAX) {
        invalid(c, "hidden_size is %" PRId64, hidden);
        return false;
    }
    int64_t width = l->cell->gates * hidden;
    ct_dims state = l->batch_first ? CT_DIMS(batch, count, hidden) : CT_DIMS(count, batch, hidden);
    return has_shape(c, input(c, INPUT_WEIGHTS), CT_DIMS(count, width, ct_dim(l->x, 2)), "W") &&
           has_shape(c, input(c, HIDDEN_WEIGHTS), CT_DIMS(count, width, hidden), "R") &&
           has_shape(c, input(c, BIASES), CT_DIMS(count, 2 * width), "B") &&
           has_shape(c, input(c, LENGTHS), CT_DIMS(batch), "sequence_lens") &&
           has_shape(c, input(c, FIRST_H), state, "initial_h") &&
           has_shape(c, input(c, FIRST_C), state, "initial_c") &&
           has_shape(c, input(c, PEEPHOLES), CT_DIMS(count, 3 * hidden), "P");
}

/* The next number of a list that the activations take in turn. */
static double next_number(const onnx_call *c, const char *name, size_t *taken, double otherwise) {
    const onnx_attribute *list = find_attribute(c->node, name);
    return list && *taken < list->proto->n_floats ? list->proto->floats[(*taken)++] : otherwise;
}

static void read_activations(layer *l) {
    const onnx_call *c = l->call;
    const onnx_attribute *names = find_attribute(c->node, "activations");
    size_t each = l->cell->activation_count, count = each * (size_t)l->directions;
    if (names && names->proto->n_strings < count) {
        invalid(c, "it needs %zu activations, but has %zu", count, names->proto->n_strings);
        return;
    }
    for (size_t i = 0, alphas = 0, betas = 0; i < count; i++) {
        named_activation *f = &l->activations[i];
        *f = find_activation(c, names ? names->proto->strings[i] : l->cell->activations[i % each]);
        if (!f->plain) f->alpha = next_number(c, "activation_alpha", &alphas, f->alpha);
        if (f->with_both) f->beta = next_number(c, "activation_beta", &betas, f->beta);
    }
}

static bool read_layer(layer *l) {
    const onnx_call *c = l->call;
    if (!has_rank(c, input(c, INPUT), 3, "X") || !has_rank(c, input(c, HIDDEN_WEIGHTS), 3, "R"))
        return false;
    l->direction = choice_attribute(c, "direction", "forward reverse bidirectional");
    l->directions = l->direction == BIDIRECTIONAL ? 2 : 1;
    l->hidden = int_attribute(c, "hidden_size", ct_dim(input(c, HIDDEN_WEIGHTS), 2));
    l->batch_first = int_attribute(c, "layout", 0);
    l->x = steps_first(l, unhalved(input(c, INPUT)));
    if (!check_operands(l)) return false;
    for (size_t i = 0; i < l->cell->states; i++)
        l->first[i] = steps_first(l, input(c, FIRST_H + i));
    if (has_input(c, LENGTHS)) {
        ct_tensor lengths = ct_unsqueeze(converted(input(c, LENGTHS), CT_I64), 1);
        l->running = ct_less(ct_iota(c->ct, CT_DIMS(ct_dim(l->x, 0), 1, 1)), lengths);
        l->x = zero_unless(l->running, l->x);
    }
    read_activations(l);
    return !ct_failed(c->ct);
}

/* One direction's part of an operand, which may be CT_NONE. */
static ct_tensor part_for(ct_tensor x, int64_t direction) {
    return x.context ? ct_squeeze(ct_slice(unhalved(x), 0, direction, direction + 1), 0) : x;
}

/* The pair of the last state and every step's h. */
static ct_value run_direction(const layer *l, int64_t direction) {
    const onnx_call *c = l->call;
    sweep s = {l->cell,
               l->hidden,
               &l->activations[(size_t)direction * l->cell->activation_count],
               float_attribute(c, "clip", INFINITY),
               int_attribute(c, "input_forget", 0),
               int_attribute(c, "linear_before_reset", 0),
               ct_swap_axes(part_for(input(c, HIDDEN_WEIGHTS), direction), 0, 1),
               .peepholes = part_for(input(c, PEEPHOLES), direction)};
    ct_tensor weights = ct_swap_axes(part_for(input(c, INPUT_WEIGHTS), direction), 0, 1);
    ct_tensor bias = hoisted_bias(&s, part_for(input(c, BIASES), direction));
    ct_tensor from_input = with_bias(ct_matmul(l->x, weights), bias);

    ct_tensor state[MAX_STATES];
    for (size_t i = 0; i < l->cell->states; i++)
        state[i] = l->first[i].context
                       ? part_for(l->first[i], direction)
                       : ct_full(c->ct, ct_dtype_of(l->x), CT_DIMS(ct_dim(l->x, 1), l->hidden), 0);
    ct_value first = ct_tuple(c->ct, state, l->cell->states);
    /* With no samples, there may be any number of steps. */
    if (!ct_count(from_input)) return ct_pair(first, ct_slice(from_input, -1, 0, l->hidden));
    ct_scan_options order = CT_SCAN_DEFAULTS;
    order.reverse = direction == 1 || l->direction == REVERSE;
    return ct_scan(ct_function_new(c->ct, 2, cell_step, &s, NULL), first,
                   ct_pair(from_input, l->running), &order);
}

/* An output, from each direction's part, [..., batch, hidden]. It is 0 where `valid` is false. */
static ct_tensor joined(const layer *l, ct_tensor *parts, ct_tensor valid) {
    for (int64_t i = 0; valid.context && i < l->directions; i++)
        parts[i] = zero_unless(valid, parts[i]);
    ct_tensor y = l->directions == 1 ? ct_unsqueeze(parts[0], -3) : ct_stack(parts, 2, -3);
    if (l->batch_first) y = move_axis(y, rank_of(y) - 2, 0);
    return converted(y, ct_dtype_of(input(l->call, INPUT)));
}

static void run_layer(onnx_call *c, const cell *kind) {
    layer l = {.call = c, .cell = kind};
    if (!read_layer(&l)) return;
    ct_tensor steps[2] = {0}, last[MAX_STATES][2] = {0};
    for (int64_t d = 0; d < l.directions; d++) {
        ct_value both = run_direction(&l, d);
        steps[d] = ct_at(both, 1);
        for (size_t i = 0; i < kind->states; i++) last[i][d] = ct_at(ct_at(both, 0), i);
    }
    if (wants_output(c, 0)) c->out[0] = joined(&l, steps, l.running);
    /* As in ONNX Runtime, a sample with no steps ends in 0, and not in its first state. */
    ct_tensor has_run = l.running.context ? ct_any(l.running, CT_DIMS(0), false) : CT_NONE;
    for (size_t i = 0; i < kind->states; i++) c->out[1 + i] = joined(&l, last[i], has_run);
}

static void rnn(onnx_call *c) { run_layer(c, &rnn_cell); }
static void gru(onnx_call *c) { run_layer(c, &gru_cell); }
static void lstm(onnx_call *c) { run_layer(c, &lstm_cell); }

#define SHARED "activation_alpha activation_beta activations clip direction hidden_size layout"

const onnx_op onnx_recurrent_ops[] = {
    {"RNN", "XWWwsx", SHARED, .run = rnn},
    {"GRU", "XWWwsx", SHARED " linear_before_reset", .run = gru},
    {"LSTM", "XWWwsxxw", SHARED " input_forget", .run = lstm},
    {0},
};
