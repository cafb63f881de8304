/* The spellings of a label. */
#ifndef COTAN_TUNE_LABEL_H
#define COTAN_TUNE_LABEL_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* Whether it is a whole number in any usual form: " 3", "03", "3.0" or "3.00e+00". */
bool label_number(const char *label, size_t length, int64_t *number);
/* These give a new string, or NULL if there is no memory. */
/* The same for all forms of a whole number, and otherwise the label itself. */
json_t *label_key(const json_t *label);
/* The same for labels that differ only in spaces, or in the case of ASCII letters. */
json_t *label_folded(const json_t *label);

#endif
