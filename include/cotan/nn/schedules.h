/* Schedules for the learning rate.
 *
 * A schedule is a function from the number of the optimizer's earlier steps, an f64 scalar, to a
 * factor on its learning rate. You can write your own. */
#ifndef COTAN_NN_SCHEDULES_H
#define COTAN_NN_SCHEDULES_H

#include <cotan/types.h>

/* These go from 1 to `last` in that many steps, and stay there. */
CT_API ct_function ct_schedule_linear(ct_context *ct, int64_t steps, double last);
CT_API ct_function ct_schedule_cosine(ct_context *ct, int64_t steps, double last);

/* These start at 1, and multiply by `factor` every so many steps: at a stroke, or smoothly. */
CT_API ct_function ct_schedule_step(ct_context *ct, int64_t steps, double factor);
CT_API ct_function ct_schedule_exponential(ct_context *ct, int64_t steps, double factor);

/* Gives 1 / steps, 2 / steps and so on up to 1. Then it follows the schedule `then` from that one's
 * start, or stays at 1 if `then` is CT_NONE. `steps` may be 0. */
CT_API ct_function ct_schedule_warmup(ct_context *ct, int64_t steps, ct_function then);

#endif
