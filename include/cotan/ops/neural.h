/* The operators that neural networks are made of. */
#ifndef COTAN_OPS_NEURAL_H
#define COTAN_OPS_NEURAL_H

#include <cotan/types.h>

CT_API ct_tensor ct_softmax(ct_tensor x, int64_t axis);
CT_API ct_tensor ct_log_softmax(ct_tensor x, int64_t axis);

#endif
