#include "arrays.h"
#include "print.h"

/* A file of all of a model's tensors has those that are not trainable too, which is fine as long as
 * they are as they were. */
static void require_unchanged(job *j, const ct_onnx_weight *w, ct_tensor x) {
    if (w->value.context && same_elements(w->value, fitted(j, w, x))) return;
    ct_fail(j->ct, CT_ERROR_UNSUPPORTED,
            "the weight \"%s\" is not trainable (%s); to change it, name it with --trainable",
            w->name, w->fixed_because);
}

static void write_model(job *j) {
    const char *path = option_text(j, "weights"), *out = option_text(j, "out");
    entries arrays = read_arrays(j, path), others = assign_weights(j, &arrays), ignored = {0};
    for (size_t i = 0; i < others.count; i++) {
        const ct_onnx_weight *w = find_weight(j, others.names[i]);
        if (w)
            require_unchanged(j, w, others.values[i]);
        else
            add_name(j, &ignored, others.names[i]);
    }
    size_t count = arrays.count - others.count;
    if (!count) {
        entries trainable = trainable_names(j);
        ct_fail(j->ct, CT_ERROR_ARGUMENT,
                "%s: no array is named after a trainable weight; the arrays are %s, and the "
                "weights are %s",
                path, names_text(j, &arrays), names_text(j, &trainable));
    }
    note_ignored(j, path, &ignored);
    if (ct_save_onnx(out, j->model))
        print_line("Wrote %s with %zu new weight%s", out, count, plural(count));
}

static const option options[] = {
    {"weights", OPTION_READ, "FILE.npz", "The new weights, which may be in safetensors too",
     .required = true},
    {"out", OPTION_WRITE, "FILE.onnx", "Where to write the model", .required = true},
    TRAINABLE_OPTION,
    {0},
};

const command write_command = {
    .name = "write",
    .summary = "Write a model back with new weights",
    .description =
        "Writes a copy of the model in which arrays replace the trainable weights of the\n"
        "same names. The graph and all else stay as they are.",
    .example = "cotan write model.onnx --weights tuned.npz --out tuned.onnx",
    .run = write_model,
    .options = options,
};
