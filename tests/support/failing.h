/* Running out of memory at every point in turn. */
#ifndef COTAN_TESTS_FAILING_H
#define COTAN_TESTS_FAILING_H

#include "support/support.h"

/* Runs the scenario in a new `cx` whose first allocation fails, then its second, and so on. Each
 * failure must be reported, give NaN and leak nothing. */
void fail_each_allocation(double (*scenario)(void));

#endif
