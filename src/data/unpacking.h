/* How far a compressed file may grow. Only data that is all but constant packs 500 to 1. */
#ifndef COTAN_DATA_UNPACKING_H
#define COTAN_DATA_UNPACKING_H

#include "errors.h"

#include <inttypes.h>

enum { ALWAYS_UNPACKED = 1 << 30, MOST_UNPACKING = 500 };

/* `instead` tells the user what to do. */
static inline bool check_unpacking(ct_context *ct, const char *path, uint64_t packed,
                                   uint64_t unpacked, const char *instead) {
    return unpacked <= ALWAYS_UNPACKED || unpacked / MOST_UNPACKING <= packed ||
           fail_on_file(ct, path, CT_ERROR_LIMIT,
                        "its %" PRIu64 " bytes would unpack to over %d GiB, and over %d times as "
                        "many; if that is right, %s",
                        packed, ALWAYS_UNPACKED >> 30, MOST_UNPACKING, instead);
}

#endif
