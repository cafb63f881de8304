#include "onnx/ops/operator.h"

const onnx_op onnx_control_ops[] = {{0}};
