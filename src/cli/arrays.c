#include "arrays.h"

#include "print.h"

#include <string.h>

bool has_suffix(const char *text, const char *suffix) {
    size_t length = strlen(text), size = strlen(suffix);
    return length >= size && strcmp(text + length - size, suffix) == 0;
}

entries read_arrays(job *j, const char *path) {
    entries arrays = {0};
    add_dict(j, &arrays,
             has_suffix(path, ".safetensors") ? ct_load_safetensors(j->ct, path, NULL)
                                              : ct_load_npz(j->ct, path));
    return arrays;
}

static void flatten(job *j, entries *arrays, const char *name, ct_value x) {
    ct_kind kind = ct_kind_of(x);
    if (kind != CT_KIND_LIST && kind != CT_KIND_TUPLE) {
        add_entry(j, arrays, name, x);
        return;
    }
    /* A tuple is an optional value, whose one item needs no number. */
    for (size_t i = 0; i < ct_length(x); i++)
        flatten(j, arrays, kind == CT_KIND_LIST ? job_text(j, "%s.%zu", name, i) : name,
                ct_at(x, i));
}

entries flattened(job *j, const entries *values) {
    entries arrays = {0};
    for (size_t i = 0; i < values->count; i++)
        flatten(j, &arrays, values->names[i], values->values[i]);
    return arrays;
}

void write_arrays(job *j, const char *path, const entries *values) {
    entries arrays = flattened(j, values);
    ct_value dict = as_dict(j, &arrays);
    if (has_suffix(path, ".safetensors") ? ct_save_safetensors(path, dict, CT_NONE)
                                         : ct_save_npz(path, dict))
        print_line("Wrote %zu array%s to %s", arrays.count, plural(arrays.count), path);
}

void note_ignored(job *j, const char *path, const entries *names) {
    if (names->count && !ct_failed(j->ct))
        tell("note: %s: ignoring %s, which the model does not take", path, names_text(j, names));
}
