/* The options that Python can set, for functions.c. */
#ifndef COTAN_PYTHON_OPTIONS_H
#define COTAN_PYTHON_OPTIONS_H

#include "core.h"

#include <cotan/onnx.h>
#include <cotan/tune.h>

/* clang-format off */
#define KIND_OF(x) _Generic((x), int64_t: 'i', uint64_t: 'i', double: 'd', bool: 'b', \
    const char *: 's', ct_value: 'v', ct_dims: 'D', int64_t *: 'I', double *: 'F')
#define MEMBER(name, field) ((ct_##name##_options *)0)->field
#define FIELD(name, field) {#field, KIND_OF(MEMBER(name, field)), \
    offsetof(ct_##name##_options, field), sizeof MEMBER(name, field)}

/* NAME_options, for some fields of ct_NAME_options. */
#define TABLE(name, defaults, ...)                                                                 \
    static const ct_##name##_options name##_defaults = defaults;                                   \
    static const option_field name##_fields[] = {__VA_ARGS__, {0}};                                \
    static const option_table name##_options = {&name##_defaults, name##_fields};

TABLE(jit, CT_JIT_DEFAULTS, FIELD(jit, optimize), FIELD(jit, disable), FIELD(jit, memory_budget),
      FIELD(jit, precision), FIELD(jit, flush_subnormals))
TABLE(grad, CT_GRAD_DEFAULTS, FIELD(grad, wrt), FIELD(grad, effects), FIELD(grad, aux))
TABLE(vmap, CT_VMAP_DEFAULTS, FIELD(vmap, axes), FIELD(vmap, result_axis))
TABLE(while, CT_WHILE_DEFAULTS, FIELD(while, checkpoint))
TABLE(scan, CT_SCAN_DEFAULTS, FIELD(scan, length), FIELD(scan, reverse))
TABLE(host, CT_HOST_DEFAULTS, FIELD(host, pure))
TABLE(backward, CT_BACKWARD_DEFAULTS, FIELD(backward, cotangent), FIELD(backward, keep),
      FIELD(backward, record), FIELD(backward, compile))
TABLE(explain, CT_EXPLAIN_DEFAULTS, FIELD(explain, ir), FIELD(explain, profile_runs))
TABLE(export, CT_EXPORT_DEFAULTS, FIELD(export, name), FIELD(export, argument_names),
      FIELD(export, result_name), FIELD(export, max_iterations))
TABLE(window, CT_WINDOW_DEFAULTS, FIELD(window, stride), FIELD(window, dilation),
      FIELD(window, pad_before), FIELD(window, pad_after), FIELD(window, groups),
      FIELD(window, output_padding), FIELD(window, ceil_mode), FIELD(window, count_padding))
TABLE(resize, CT_RESIZE_DEFAULTS, FIELD(resize, scales), FIELD(resize, grid),
      FIELD(resize, rounding), FIELD(resize, cubic_coefficient), FIELD(resize, antialias),
      FIELD(resize, exclude_outside))
TABLE(triangle, CT_TRIANGLE_DEFAULTS, FIELD(triangle, upper), FIELD(triangle, transposed),
      FIELD(triangle, unit_diagonal))
TABLE(norm, CT_NORM_DEFAULTS, FIELD(norm, epsilon), FIELD(norm, axis), FIELD(norm, momentum))
TABLE(attention, CT_ATTENTION_DEFAULTS, FIELD(attention, mask), FIELD(attention, causal),
      FIELD(attention, query_offset), FIELD(attention, scale), FIELD(attention, dropout),
      FIELD(attention, dropout_key))
TABLE(recurrent, CT_RECURRENT_DEFAULTS, FIELD(recurrent, input_bias), FIELD(recurrent, hidden_bias),
      FIELD(recurrent, state), FIELD(recurrent, reverse))
TABLE(cross_entropy, CT_CROSS_ENTROPY_DEFAULTS, FIELD(cross_entropy, reduction),
      FIELD(cross_entropy, ignored_label), FIELD(cross_entropy, weights),
      FIELD(cross_entropy, smoothing))
TABLE(loss, CT_LOSS_DEFAULTS, FIELD(loss, reduction))
TABLE(bag, CT_BAG_DEFAULTS, FIELD(bag, pooling), FIELD(bag, offsets), FIELD(bag, weights))
TABLE(sgd, CT_SGD_DEFAULTS, FIELD(sgd, learning_rate), FIELD(sgd, momentum), FIELD(sgd, nesterov),
      FIELD(sgd, weight_decay), FIELD(sgd, schedule), FIELD(sgd, no_decay), FIELD(sgd, name))
TABLE(adam, CT_ADAM_DEFAULTS, FIELD(adam, learning_rate), FIELD(adam, beta1), FIELD(adam, beta2),
      FIELD(adam, epsilon), FIELD(adam, weight_decay), FIELD(adam, schedule), FIELD(adam, no_decay),
      FIELD(adam, name))
TABLE(adamw, CT_ADAMW_DEFAULTS, FIELD(adamw, learning_rate), FIELD(adamw, beta1),
      FIELD(adamw, beta2), FIELD(adamw, epsilon), FIELD(adamw, weight_decay),
      FIELD(adamw, schedule), FIELD(adamw, no_decay), FIELD(adamw, name))
TABLE(adagrad, CT_ADAGRAD_DEFAULTS, FIELD(adagrad, learning_rate),
      FIELD(adagrad, learning_rate_decay), FIELD(adagrad, initial_sum), FIELD(adagrad, epsilon),
      FIELD(adagrad, weight_decay), FIELD(adagrad, schedule), FIELD(adagrad, no_decay),
      FIELD(adagrad, name))
TABLE(rmsprop, CT_RMSPROP_DEFAULTS, FIELD(rmsprop, learning_rate), FIELD(rmsprop, alpha),
      FIELD(rmsprop, epsilon), FIELD(rmsprop, momentum), FIELD(rmsprop, centered),
      FIELD(rmsprop, weight_decay), FIELD(rmsprop, schedule), FIELD(rmsprop, no_decay),
      FIELD(rmsprop, name))
TABLE(trainer, CT_TRAINER_DEFAULTS, FIELD(trainer, accumulate), FIELD(trainer, max_norm),
      FIELD(trainer, name), FIELD(trainer, precision), FIELD(trainer, flush_subnormals))
TABLE(lbfgs, CT_LBFGS_DEFAULTS, FIELD(lbfgs, history), FIELD(lbfgs, iterations),
      FIELD(lbfgs, gradient_tolerance), FIELD(lbfgs, loss_tolerance), FIELD(lbfgs, name))
TABLE(restore, CT_RESTORE_DEFAULTS, FIELD(restore, allow_missing), FIELD(restore, allow_extra))
TABLE(onnx, CT_ONNX_DEFAULTS, FIELD(onnx, floats), FIELD(onnx, eager), FIELD(onnx, trainable))
TABLE(task, CT_TASK_DEFAULTS, FIELD(task, data), FIELD(task, target), FIELD(task, loss),
      FIELD(task, output), FIELD(task, batch), FIELD(task, text), FIELD(task, text_pair),
      FIELD(task, tokenizer), FIELD(task, max_length), FIELD(task, ignore),
      FIELD(task, skip_bad_rows), FIELD(task, image_height), FIELD(task, image_width))
TABLE(tune, CT_TUNE_DEFAULTS, FIELD(tune, optimizer), FIELD(tune, learning_rate),
      FIELD(tune, momentum), FIELD(tune, weight_decay), FIELD(tune, schedule), FIELD(tune, warmup),
      FIELD(tune, max_norm), FIELD(tune, accumulate), FIELD(tune, epochs), FIELD(tune, steps),
      FIELD(tune, seed), FIELD(tune, shuffle), FIELD(tune, random_crops), FIELD(tune, random_flips),
      FIELD(tune, head), FIELD(tune, freeze), FIELD(tune, lora_rank), FIELD(tune, lora_alpha),
      FIELD(tune, lora_targets), FIELD(tune, lora_out), FIELD(tune, validation),
      FIELD(tune, validation_share), FIELD(tune, keep_best), FIELD(tune, checkpoint),
      FIELD(tune, checkpoint_every), FIELD(tune, resume), FIELD(tune, report),
      FIELD(tune, precision))
/* clang-format on */

#endif
