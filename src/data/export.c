#include "atomic_file.h"
#include "errors.h"
#include "folder.h"
#include "safetensors.h"

#include <cotan/io.h>
#include <string.h>

#define BANNER "/* Exported by Cotan "

typedef struct pending_file {
    char *path;
    atomic_file file;
} pending_file;

static bool is_file_entry(ct_value files, size_t index) {
    const char *name = ct_dict_key(files, index);
    ct_value contents = ct_at(files, index);
    return *name && *name != '.' && !strchr(name, '/') && ct_kind_of(contents) == CT_KIND_TENSOR &&
           ct_dtype_of(contents) == CT_U8;
}

/* The folder may be one where the user has a main.c. */
static void check_replaceable(ct_context *ct, const char *path) {
    const char *ending = strrchr(path, '.');
    bool is_source = ending && (!strcmp(ending, ".c") || !strcmp(ending, ".h"));
    if (!is_source || !path_exists(ct, path, &(struct stat){0})) return;
    input_file earlier = input_open(ct, path);
    char start[sizeof BANNER] = "";
    size_t size = earlier.size < sizeof start ? (size_t)earlier.size : sizeof start - 1;
    if (size && input_read(&earlier, 0, start, size) && strcmp(start, BANNER) != 0)
        fail_on_file(
            ct, path, CT_ERROR_FILE,
            "no export wrote it, so it is not replaced; move it, or choose another folder");
    input_close(&earlier);
}

/* All are written before the first is put in place, so a full disk leaves the earlier export whole.
 */
bool ct_save_export(const char *folder, ct_value files) {
    ct_context *ct = files.context;
    ct_scope scope = ct_scope_open(ct);
    bool fits = folder && ct_kind_of(files) == CT_KIND_DICT;
    size_t count = fits ? ct_length(files) : 0, opened = 0;
    for (size_t i = 0; fits && i < count; i++) fits = is_file_entry(files, i);
    if (!fits)
        ct_fail(ct, CT_ERROR_ARGUMENT, "save_export: it takes a folder, and what ct_export gave");
    pending_file *all = fits && make_folder(ct, folder) ? ct_alloc(ct, count, sizeof *all) : NULL;
    for (; all && opened < count && !ct_failed(ct); opened++) {
        pending_file *f = &all[opened];
        f->path = path_in(ct, folder, ct_dict_key(files, opened));
        if (!f->path) break;
        f->file = atomic_open(ct, f->path);
        check_replaceable(ct, f->path);
        write_tensor(&f->file, ct_at(files, opened));
        atomic_sync(&f->file);
    }
    for (size_t i = 0; i < opened; i++) {
        atomic_finish(&all[i].file);
        ct_free(ct, all[i].path);
    }
    ct_free(ct, all);
    ct_scope_close(scope);
    return !ct_failed(ct);
}
