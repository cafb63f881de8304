#include "tune/rows.h"

ct_value map_dict(ct_value dict, ct_tensor (*change)(ct_tensor, int64_t, int64_t), int64_t a,
                  int64_t b) {
    size_t count = ct_length(dict);
    const char **keys = ct_alloc(dict.context, count, sizeof *keys);
    ct_value *items = ct_alloc(dict.context, count, sizeof *items);
    for (size_t i = 0; keys && items && i < count; i++) {
        keys[i] = ct_dict_key(dict, i);
        items[i] = change(ct_at(dict, i), a, b);
    }
    ct_value changed = ct_dict(dict.context, keys, items, count);
    ct_free(dict.context, (void *)keys);
    ct_free(dict.context, items);
    return changed;
}

ct_tensor rows_of(ct_tensor x, int64_t first, int64_t count) {
    int64_t rows = ct_dim(x, 0);
    if (rows && first + count > rows) x = ct_tile(x, 0, (first + count + rows - 1) / rows);
    return ct_slice(x, 0, first, first + count);
}

ct_value take_rows(ct_value inputs, int64_t first, int64_t count) {
    return map_dict(inputs, rows_of, first, count);
}
