/* Exported code, compiled with warnings as errors, and called as a user's program would. */
#ifndef COTAN_TESTS_EXPORT_BUILT_H
#define COTAN_TESTS_EXPORT_BUILT_H

#include "support/support.h"

/* A test declared with EXPORT_CASE works in an empty folder, which $COTAN_KEEP makes it leave. */
int enter_folder(void **state);
int leave_folder(void **state);
#define EXPORT_CASE(name) cmocka_unit_test_setup_teardown(name, enter_folder, leave_folder)

/* Writes what ct_export gave. */
void write_files(ct_value files);
void write_text_file(const char *name, const char *text);
/* The text of a file, until the next call. */
const char *text_of_file(const char *name);
/* Fails the test unless the command succeeds. Gives what it printed, until the next call. */
const char *shell(const char *format, ...) CT_PRINTF(1, 2);
/* The compiler, and the flags under which exported code must be clean. */
const char *strict_compiler(void);

typedef struct built {
    void *library, *state;
    const struct entry_points *entry;
} built;

/* `f` under the name "model", with `results` tensors in its result. */
built build_function(ct_function f, const ct_value *args, size_t count, size_t results,
                     int64_t max_iterations);
/* Gives the status. On success, `results` is the tuple of what takes the place of `like`'s tensors.
 */
int run_built(const built *b, const ct_value *args, size_t count, ct_value like, ct_value *results);
void close_built(built *b);

/* Builds and runs `f` once, and gives that tuple. */
ct_value run_exported(ct_function f, const ct_value *args, size_t count, ct_value like,
                      int64_t max_iterations);

#endif
