/* What checkpoints share: those in one file, in shards, and of a fine-tuning run. */
#ifndef COTAN_DATA_CHECKPOINT_H
#define COTAN_DATA_CHECKPOINT_H

#include "safetensors.h"

/* ct_variables, which must give some, with names that a file can tell apart. */
ct_value variables_to_save(const char *who, ct_value model);
/* One whose metadata has the version of the format. */
safetensors_writer checkpoint_writer(ct_context *ct, const char *path);

#endif
