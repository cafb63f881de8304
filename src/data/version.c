#include "version.h"

#include "errors.h"

#include <inttypes.h>
#include <stdlib.h>

/* 0 if it is none. */
static int64_t number_in(const json_t *value) {
    if (!json_is_string(value)) return json_integer_value(value);
    char *end;
    int64_t number = strtoll(json_string_value(value), &end, 10);
    return *end ? 0 : number;
}

bool check_format_version(ct_context *ct, const char *path, const char *format, const json_t *found,
                          int64_t newest) {
    int64_t version = number_in(found);
    if (version < 1)
        return fail_on_file(ct, path, CT_ERROR_FILE,
                            "damaged: the version of the %s is not a whole number above 0", format);
    return version <= newest ||
           fail_on_file(ct, path, CT_ERROR_UNSUPPORTED,
                        "the %s has format version %" PRId64 ", but Cotan %s reads only up to "
                        "version %" PRId64 "; use a newer Cotan",
                        format, version, ct_version(), newest);
}
