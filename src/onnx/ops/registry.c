#include "onnx/ops/operator.h"

#include <ctype.h>
#include <string.h>

static const struct family {
    const char *domain;
    const onnx_op *ops;
} families[] = {
    /* Arithmetic. */
    {"", onnx_arithmetic_ops},
    {"", onnx_logic_ops},
    {"", onnx_activation_ops},
    {"", onnx_reduce_ops},
    {"", onnx_product_ops},
    {"", onnx_random_ops},
    {"", onnx_signal_ops},
    {"", onnx_quantize_ops},
    {"", onnx_quantized_product_ops},
    {"com.microsoft", onnx_microsoft_quantize_ops},
    {"com.microsoft", onnx_microsoft_quantized_product_ops},

    /* Shapes and indexing. */
    {"", onnx_create_ops},
    {"", onnx_find_ops},
    {"", onnx_gather_ops},
    {"", onnx_reshape_ops},
    {"", onnx_sequence_ops},
    {"", onnx_slice_ops},
    {"", onnx_suppress_ops},

    /* Images. */
    {"", onnx_conv_ops},
    {"", onnx_pool_ops},
    {"", onnx_image_norm_ops},
    {"", onnx_resize_ops},
    {"", onnx_sample_ops},
    {"", onnx_roi_ops},

    /* Neural networks. */
    {"", onnx_softmax_ops},
    {"", onnx_dropout_ops},
    {"", onnx_layer_norm_ops},
    {"", onnx_loss_ops},
    {"", onnx_attention_ops},
    {"", onnx_rotary_ops},
    {"", onnx_linear_attention_ops},
    {"", onnx_recurrent_ops},
    {"com.microsoft", onnx_microsoft_softmax_ops},
    {"com.microsoft", onnx_microsoft_layer_norm_ops},
    {"com.microsoft", onnx_microsoft_attention_ops},
    {"com.microsoft", onnx_microsoft_grouped_attention_ops},
    {"com.microsoft", onnx_microsoft_rotary_ops},
    {"com.microsoft", onnx_microsoft_fused_ops},

    /* Control flow. */
    {"", onnx_control_ops},
};

const onnx_op *onnx_find_op(const char *domain, const char *name) {
    for (size_t i = 0; i < ONNX_COUNT(families); i++) {
        if (strcmp(families[i].domain, domain) != 0) continue;
        for (const onnx_op *op = families[i].ops; op->name; op++)
            if (*op->name == *name && strcmp(op->name, name) == 0) return op;
    }
    return NULL;
}

const onnx_op *onnx_op_at(size_t index, const char **domain) {
    for (size_t i = 0; i < ONNX_COUNT(families); i++) {
        *domain = families[i].domain;
        for (const onnx_op *op = families[i].ops; op->name; op++)
            if (!index--) return op;
    }
    return NULL;
}

onnx_role onnx_role_of(const onnx_op *op, size_t input) {
    size_t count = strcspn(op->inputs, "*");
    return (onnx_role)tolower(op->inputs[input < count ? input : count - 1]);
}
