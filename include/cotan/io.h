/* Reading data files. These functions are in libcotan-io. */
#ifndef COTAN_IO_H
#define COTAN_IO_H

#include <cotan/types.h>

/* Reads an IDX file, the format of MNIST, gzipped or not. A file that is missing, truncated,
 * damaged or of another format is CT_ERROR_FILE, with the path and the cause in the message. */
CT_API ct_tensor ct_load_idx(ct_context *ct, const char *path);

#endif
