/* The two things that the module cannot do in Fortran. They are no part of the C API. */
#ifndef COTAN_FORTRAN_GLUE_H
#define COTAN_FORTRAN_GLUE_H

#include <ISO_Fortran_binding.h>
#include <cotan/binding.h>

/* An array or a section, with its strides. Past CT_MAX_RANK axes, only its rank is right. */
CT_API ct_array ct_glue_array(const CFI_cdesc_t *array, ct_dtype dtype);
/* ct_fail, which is variadic. */
CT_API void ct_glue_fail(ct_context *ct, ct_status code, const char *message);

#endif
