/* One step of each recurrent layer. */
#ifndef COTAN_ONNX_OPS_CELLS_H
#define COTAN_ONNX_OPS_CELLS_H

#include "onnx/ops/neural.h"

enum { MAX_ACTIVATIONS = 3, MAX_STATES = 2 };

typedef struct sweep sweep;

typedef struct cell {
    int64_t gates;
    size_t states; /* h, or h and c. */
    size_t activation_count;
    const char *activations[MAX_ACTIVATIONS];
    /* Takes the input's share of the gates, and replaces the state by the next. */
    void (*advance)(const sweep *s, ct_tensor from_input, ct_tensor *state);
} cell;

/* One direction of a layer. */
struct sweep {
    const cell *cell;
    int64_t hidden;
    const named_activation *f;
    double clip; /* Infinite for none. */
    bool input_forget, linear_before_reset;
    ct_tensor weights; /* [hidden, gates * hidden] */
    ct_tensor peepholes;
    ct_tensor reset_bias; /* The hidden bias of a GRU's candidate, if the reset gate scales it. */
};

extern const cell rnn_cell, gru_cell, lstm_cell;

/* What can be added to the gates ahead of the scan: the sum of the input's and the hidden biases,
 * but for what this puts in `reset_bias`. It passes CT_NONE along. */
ct_tensor hoisted_bias(sweep *s, ct_tensor biases);
/* The body of a scan, whose user pointer is a sweep. The state is a tuple. The input is the pair of
 * its share of the gates and CT_NONE, or bools for the samples that have not ended. It gives h. */
ct_value cell_step(const ct_value *args, void *user);

#endif
