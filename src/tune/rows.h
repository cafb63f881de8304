/* The rows of a batch's inputs, which are a dictionary of tensors. */
#ifndef COTAN_TUNE_ROWS_H
#define COTAN_TUNE_ROWS_H

#include <cotan/cotan.h>

/* A dictionary of change(x, a, b) for each tensor x of another. */
ct_value map_dict(ct_value dict, ct_tensor (*change)(ct_tensor, int64_t, int64_t), int64_t a,
                  int64_t b);
/* `count` rows of a tensor or of each input, from `first` on and round again. */
ct_tensor rows_of(ct_tensor x, int64_t first, int64_t count);
ct_value take_rows(ct_value inputs, int64_t first, int64_t count);

#endif
