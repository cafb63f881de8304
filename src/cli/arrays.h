/* Files of arrays, and how their names meet the model's. */
#ifndef COTAN_CLI_ARRAYS_H
#define COTAN_CLI_ARRAYS_H

#include "entries.h"

#include <jansson.h>

#define INPUTS_OPTION(is_required)                                                                 \
    {                                                                                              \
        .name = "inputs", .kind = OPTION_READ, .placeholder = "FILE.npz",                          \
        .required = (is_required), .help = "The inputs, under the model's names for them"          \
    }
#define SIZE_OPTION                                                                                \
    {                                                                                              \
        .name = "size", .kind = OPTION_SIZES, .placeholder = "AXIS=N,...", .excludes = "inputs",   \
        .help = "Without --inputs, the sizes of named axes; others are 1"                          \
    }

/* arrays.c */

bool has_suffix(const char *text, const char *suffix);
/* From an .npz, or a safetensors file if it is named so. */
entries read_arrays(job *j, const char *path);
/* The tensors in these values. Item 0 of a sequence "s" is called "s.0". */
entries flattened(job *j, const entries *values);
/* Writes those, and says so. */
void write_arrays(job *j, const char *path, const entries *values);
/* Says that the file's arrays of these names are passed over, if there are any. */
void note_ignored(job *j, const char *path, const entries *names);

/* inputs.c */

/* The prepared inputs of `model`, which is the job's or a selection from it. They are read from
 * --inputs, or else made up for --size. Arrays that name trainable weights are assigned to them. */
ct_value load_inputs(job *j, ct_function model);
/* With --batch, that many copies of their first row. */
ct_value in_batches(job *j, ct_function model, ct_value inputs);
/* Such as "x f32[1,3], n i64[]". */
const char *inputs_text(job *j, ct_function model, ct_value inputs);
json_t *inputs_json(job *j, ct_function model, ct_value inputs);

/* sizes.c */

entries axis_names(job *j);
/* From --size, for ct_onnx_example. */
ct_value chosen_sizes(job *j);

/* names.c */

entries input_names(job *j);
/* NULL if there is none. */
const ct_onnx_weight *find_weight(const job *j, const char *name);
bool is_trainable(const ct_onnx_weight *w);
/* With their parameters, and without tied copies. */
entries trainable_names(job *j);
size_t count_quantized(const job *j);
/* The weight's elements in the shape that the file gives it, from `x` in that of its `value`, or
 * the other way round. */
ct_tensor oriented(const ct_onnx_weight *w, ct_tensor x);
const char *weight_type(job *j, const ct_onnx_weight *w);
/* The outputs and inner values that an option names. */
entries value_names(job *j, const char *option_name);
ct_function select_values(const job *j, const entries *names);
/* The job's model, or the selection from it that --output names. */
ct_function chosen_outputs(job *j);

/* weights.c */

/* The array in the type and orientation of the weight's `value`. Another shape is an error. */
ct_tensor fitted(job *j, const ct_onnx_weight *w, ct_tensor x);
/* Assigns those of the arrays that name trainable weights and have their shapes, and returns the
 * others. */
entries assign_weights(job *j, const entries *arrays);
bool same_elements(ct_tensor a, ct_tensor b);

#endif
