/* What a checkpoint in one file shares with one in shards. */
#ifndef COTAN_DATA_CHECKPOINT_H
#define COTAN_DATA_CHECKPOINT_H

#include <cotan/types.h>

/* ct_variables, which must give some, with names that a file can tell apart. */
ct_value variables_to_save(const char *who, ct_value model);

#endif
