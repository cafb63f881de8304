#include "atomic_file.h"

#include <cotan/context.h>
#include <cotan/io.h>
#include <string.h>

bool ct_save_report(const char *path, ct_report report, ct_report_format format) {
    ct_context *ct = report.context;
    const char *contents = ct_report_text(report, format);
    if (!path) ct_fail(ct, CT_ERROR_ARGUMENT, "save_report: the path is NULL");
    if (!path || ct_failed(ct)) return false;
    atomic_file file = atomic_open(ct, path);
    atomic_write(&file, contents, strlen(contents));
    return atomic_finish(&file);
}
