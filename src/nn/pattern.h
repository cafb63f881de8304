/* Patterns for the names of variables: * stands for any text, and | parts alternatives. */
#ifndef COTAN_NN_PATTERN_H
#define COTAN_NN_PATTERN_H

#include <stdbool.h>

bool pattern_matches(const char *pattern, const char *name);

#endif
