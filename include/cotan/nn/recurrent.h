/* Recurrent networks over x [steps, batch, inputs].
 *
 * The weights are [inputs, gates * hidden] and [hidden, gates * hidden], with the gates side by
 * side in PyTorch's order. The result is the pair of every step's h, [steps, batch, hidden], and
 * the last state. */
#ifndef COTAN_NN_RECURRENT_H
#define COTAN_NN_RECURRENT_H

#include <cotan/types.h>

typedef struct ct_recurrent_options {
    size_t size;
    /* Each [gates * hidden], or CT_NONE. */
    ct_tensor input_bias, hidden_bias;
    /* The first state, or CT_NONE for zeros. */
    ct_value state;
    /* Goes from the last step to the first. Each output stays at its input's position. */
    bool reverse;
} ct_recurrent_options;

#define CT_RECURRENT_DEFAULTS                                                                      \
    { sizeof(ct_recurrent_options), {NULL, 0, 0}, {NULL, 0, 0}, {NULL, 0, 0}, false }

/* The gates are input, forget, candidate and output. The state is the pair (h, c), each [batch,
 * hidden]. */
CT_API ct_value ct_lstm(ct_tensor x, ct_tensor input_weight, ct_tensor hidden_weight,
                        const ct_recurrent_options *options);
/* The gates are reset, update and candidate, and the reset applies after the hidden weight and
 * bias. The state is h. */
CT_API ct_value ct_gru(ct_tensor x, ct_tensor input_weight, ct_tensor hidden_weight,
                       const ct_recurrent_options *options);

#endif
