#include <cotan-private/support.h>
#include <cotan/nn/state.h>

#include <string.h>

/* After a mismatch only the latest star needs to take more, since it can take whatever an earlier
 * one could have. */
static bool alternative_matches(const char *pattern, const char *end, const char *name) {
    const char *after_star = NULL, *taken = NULL;
    while (*name) {
        if (pattern < end && *pattern == '*') {
            after_star = ++pattern;
            taken = name;
        } else if (pattern < end && *pattern == *name) {
            pattern++, name++;
        } else if (after_star) {
            pattern = after_star;
            name = ++taken;
        } else {
            return false;
        }
    }
    return pattern + strspn(pattern, "*") == end;
}

bool cti_name_matches(const char *pattern, const char *name) {
    if (!pattern || !name) return false;
    for (;;) {
        const char *end = pattern + strcspn(pattern, "|");
        if (alternative_matches(pattern, end, name)) return true;
        if (!*end) return false;
        pattern = end + 1;
    }
}
