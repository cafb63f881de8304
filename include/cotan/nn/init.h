/* Initialisers, which give parameters their first values.
 *
 * An initialiser is a function (key, like) that returns a tensor with the type and shape of `like`.
 * You can write your own. Layers take them in their options. */
#ifndef COTAN_NN_INIT_H
#define COTAN_NN_INIT_H

#include <cotan/types.h>

/* A parameter that starts at what `initialiser` gives for `key`. The initialiser is compiled, so
 * that it needs no memory beyond the parameter's. The name is copied.
 *
 * One of 16 MB or more is computed when it is first needed, if the initialiser is elementwise work
 * on random draws, as all here but the orthogonal one are. Once it is cached, only the rows that
 * are used are ever computed, and with the same values. */
CT_API ct_variable ct_parameter_init(const char *name, ct_tensor key, ct_dtype dtype, ct_dims shape,
                                     ct_function initialiser);

CT_API ct_function ct_init_constant(ct_context *ct, double value);
CT_API ct_function ct_init_uniform(ct_context *ct, double low, double high);
/* With mean 0. */
CT_API ct_function ct_init_normal(ct_context *ct, double deviation);
/* The same without the values past two deviations, which leaves 0.88 of that deviation. */
CT_API ct_function ct_init_truncated_normal(ct_context *ct, double deviation);

/* These take their scale from the shape, which must be [window..., inputs, outputs]. The fan in is
 * the inputs times the window's elements, and the fan out likewise. */

/* With variance 2 / (fan in + fan out). */
CT_API ct_function ct_init_glorot_uniform(ct_context *ct);
CT_API ct_function ct_init_glorot_normal(ct_context *ct);
/* With variance 2 / fan in, which suits ReLU. */
CT_API ct_function ct_init_he_uniform(ct_context *ct);
CT_API ct_function ct_init_he_normal(ct_context *ct);
/* As a matrix [fan in, outputs], it has orthonormal columns, or rows if those are fewer. This one
 * works in f64, and needs several times the parameter's memory. */
CT_API ct_function ct_init_orthogonal(ct_context *ct);

#endif
