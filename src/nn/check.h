/* Checks that the files of nn share. */
#ifndef COTAN_NN_CHECK_H
#define COTAN_NN_CHECK_H

#include <cotan/cotan.h>

/* For messages: `describe(x).text` is "f32[2,3]". */
typedef struct description {
    char text[200];
} description;

static inline description describe(ct_tensor x) {
    description d;
    ct_type_text(x, d.text, sizeof d.text);
    return d;
}

static inline bool same_dims(ct_dims a, ct_dims b) {
    for (int64_t i = 0; a.count == b.count && i < a.count; i++)
        if (a.values[i] != b.values[i]) return false;
    return a.count == b.count;
}

static inline bool same_type(ct_tensor a, ct_tensor b) {
    return ct_dtype_of(a) == ct_dtype_of(b) && same_dims(ct_shape(a), ct_shape(b));
}

#endif
