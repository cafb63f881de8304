/* A compiled function as C99 source that needs no Cotan, no malloc and no threads. docs/export.md
 * describes the files. */
#ifndef COTAN_EXPORT_H
#define COTAN_EXPORT_H

#include <cotan/types.h>

typedef struct ct_export_options {
    size_t size;
    /* Starts the name of each file and of each public identifier. NULL means "model". */
    const char *name;
    /* Unless NULL, names for the arguments, parted by commas, and one for the result. Tensors in a
     * dictionary go by their keys. */
    const char *argument_names, *result_name;
    /* The most steps of a loop whose length depends on data, and the most recursive calls of a
     * function in one run. The workspace is sized for it, and past it a run returns an error. A
     * program that has such a loop or call is refused if this is 0. */
    int64_t max_iterations;
} ct_export_options;

#define CT_EXPORT_DEFAULTS                                                                         \
    { sizeof(ct_export_options), NULL, NULL, NULL, 0 }

/* Traces and compiles `f` for arguments like these, with the options that it has from ct_jit_with,
 * and does not run it. The variables that it uses become the state, which starts at their present
 * values, and the example program passes these very arguments.
 *
 * Returns a dictionary from file names to their contents, as u8 vectors, for ct_save_export. Host
 * calls, collectives and cached tables are CT_ERROR_UNSUPPORTED. */
CT_API ct_value ct_export(ct_function f, const ct_value *args, size_t count,
                          const ct_export_options *options);

#endif
