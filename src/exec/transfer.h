/* The kernels of the collective operators.
 *
 * An exchange has two halves with a buffer between them, on which the transport works in place.
 * The first fills the buffer and starts the transfer. The second waits, and delivers the result. */
#ifndef COTAN_EXEC_TRANSFER_H
#define COTAN_EXEC_TRANSFER_H

#include "device/device.h"

/* For an exchange or a half of one: whether the buffer is the result as soon as the first half has
 * run, so that the second has nothing to do. */
bool needs_no_finish(const ir_node *node);
/* For any collective node. That of op_exchange is its first half. */
bool transfer_kernel(device *d, const ir_node *node, arena *a, kernel *out);
/* Turns the kernel of an exchange's first half into that of its second. */
kernel second_half(kernel first);

#endif
