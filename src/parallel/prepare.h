/* The passes around the splitting of a program. */
#ifndef COTAN_PARALLEL_PREPARE_H
#define COTAN_PARALLEL_PREPARE_H

#include "passes/pass.h"

/* From a module as it was traced to one that build_units takes: optimised, with no calls but those
 * of recursive functions, and with no captures. Main's trace must still be open. */
bool prepare_module(ct_context *ct, ir_module *m, const compilation *how, bool micro_batches);
/* Clears up after emit_rank. It merges nothing, since what is done twice is so on purpose. */
bool finish_module(ct_context *ct, ir_module *m, const compilation *how);

#endif
