/* Lists of names, each with a value or without, that live as long as the job. */
#ifndef COTAN_CLI_ENTRIES_H
#define COTAN_CLI_ENTRIES_H

#include "command.h"

typedef struct entries {
    const char **names; /* Borrowed. */
    ct_value *values;
    size_t count, room;
} entries;

void add_entry(job *j, entries *list, const char *name, ct_value value);
void add_name(job *j, entries *list, const char *name);
bool has_name(const entries *list, const char *name);
/* CT_NONE if it is not there. */
ct_value find_entry(const entries *list, const char *name);

void add_dict(job *j, entries *list, ct_value dict);
ct_value as_dict(const job *j, const entries *list);

/* The first few, such as `"a", "b" and 3 more`. */
const char *names_text(job *j, const entries *list);
/* `; did you mean "NAME"?` if one of the names is close to the wrong one, and otherwise "". */
const char *suggestion(job *j, const entries *known, const char *wrong);
/* The names in a list that commas part, each once. A known name may hold commas itself. An unknown
 * one is an error: "the model has no WHAT ...". */
entries split_names(job *j, const char *text, const entries *known, const char *what);

#endif
