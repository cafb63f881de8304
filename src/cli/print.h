/* Output. Names come from files, so all that may hold one goes through these functions. */
#ifndef COTAN_CLI_PRINT_H
#define COTAN_CLI_PRINT_H

#include "command.h"

#include <jansson.h>

/* One line on standard output. What a terminal would act on, or is not UTF-8, shows as \xNN. */
void print_line(const char *format, ...) CT_PRINTF(1, 2);
/* The same on standard error, after the program's name. */
void tell(const char *format, ...) CT_PRINTF(1, 2);

/* A JSON string, with U+FFFD for each byte that is not UTF-8. NULL gives null. */
json_t *json_text(const char *text);
/* A number, or null if it is not finite. */
json_t *json_figure(double x);
/* Prints the value unless the job has failed, and releases it. */
void print_json(const job *j, json_t *value);

/* A model's notes, such as ct_onnx_unsupported_at lists. */
typedef const ct_onnx_note *note_list(ct_function model, size_t index);
void print_notes(job *j, ct_function model, note_list *notes);
json_t *notes_json(ct_function model, note_list *notes);

/* "s", unless the count is 1. */
const char *plural(size_t count);
/* Such as "12.5 MB". */
const char *bytes_text(job *j, int64_t bytes);
/* Of a tensor, a sequence or an optional. */
const char *type_text(job *j, ct_value x);

#endif
