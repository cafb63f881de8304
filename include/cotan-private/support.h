/* What Cotan's own layers and libraries share beyond the public API.
 *
 * The headers in this folder are not installed, and any release may change them. Their names start
 * with cti_. Such code may also tell variables apart by the addresses of their names. */
#ifndef COTAN_PRIVATE_SUPPORT_H
#define COTAN_PRIVATE_SUPPORT_H

#include <cotan/function.h>

/* Copies the caller's options struct, which may be NULL, older or
 * newer, over the `defaults`. Both start with their size. `who` names the call in errors. */
CT_API bool cti_read_options(ct_context *ct, const char *who, const void *given, void *defaults);

/* The user pointer of `f`, if it was made with this body, and perhaps
 * bound since. Otherwise NULL, which is no error. */
CT_API void *cti_user_data(ct_function f, ct_callback body);
/* The function that ct_bind, ct_jit or another transform made `f` from, or else CT_NONE. */
CT_API ct_function cti_wrapped(ct_function f);
/* A function that calls `f` as it is. Whatever compiles it afresh, such as ct_parallel or
 * ct_export, takes these options, as it does those of a function from ct_jit_with. */
CT_API ct_function cti_with_jit_options(ct_function f, const ct_jit_options *options);
/* While tracing: the tuple of the variables that the function has read so far. */
CT_API ct_value cti_variables_read(ct_context *ct);

/* Whether a pattern, as for ct_freeze, matches the whole name. False if either is NULL. */
CT_API bool cti_name_matches(const char *pattern, const char *name);

#endif
