/* Making one rewrite, legally. */
#ifndef COTAN_REWRITE_REPLACE_H
#define COTAN_REWRITE_REPLACE_H

#include "rewrite/pattern.h"

/* Builds the rule's result, and puts it in the place of the root, which it removes. m->at is then
 * before the first node that has not been looked at. Returns false, with the program as it was, if
 * the rule declines. */
bool replace_match(match *m, arena *scratch);

#endif
