/* Files of the text that ct_strategy gives. Whether it makes sense is for ct_parallel to say. */
#include "atomic_file.h"
#include "errors.h"
#include "input_file.h"

#include <cotan/io.h>
#include <string.h>

bool ct_save_strategy(ct_context *ct, const char *path, const char *text) {
    if (!path || !text || !*text)
        ct_fail(ct, CT_ERROR_ARGUMENT, "save_strategy: it takes a path and a strategy's text");
    if (!path || !text || ct_failed(ct)) return false;
    atomic_file file = atomic_open(ct, path);
    atomic_write(&file, text, strlen(text));
    return atomic_finish(&file);
}

/* Drops what editors on Windows add. */
static void tidy(char *text) {
    size_t mark = strlen(BYTE_ORDER_MARK);
    const char *from = text + (strncmp(text, BYTE_ORDER_MARK, mark) == 0 ? mark : 0);
    for (; *from; from++)
        if (from[0] != '\r' || from[1] != '\n') *text++ = *from;
    *text = 0;
}

char *ct_load_strategy(ct_context *ct, const char *path) {
    if (!path) ct_fail(ct, CT_ERROR_ARGUMENT, "load_strategy: the path is NULL");
    input_file f = input_open(ct, path);
    char *text =
        !ct_failed(ct) && check_may_be_text(&f, "a strategy") ? ct_alloc(ct, f.size + 1, 1) : NULL;
    if (text && input_read(&f, 0, text, f.size) && strlen(text) < f.size)
        fail_on_file(ct, path, CT_ERROR_FILE, "not a strategy: it is not text in UTF-8");
    input_close(&f);
    if (text && !ct_failed(ct)) {
        tidy(text);
        return text;
    }
    ct_free(ct, text);
    return NULL;
}
