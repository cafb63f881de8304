/* What the command needs of libcotan-io to explain and export a model. */
#ifndef COTAN_PRIVATE_MODELS_H
#define COTAN_PRIVATE_MODELS_H

#include <cotan/explain.h>
#include <cotan/export.h>
#include <cotan/onnx.h>
#include <cotan/tune.h>

/* The inputs as a call would take them: a dictionary, checked, converted and completed. */
CT_API ct_value cti_onnx_prepare(ct_function model, ct_value inputs);
/* Compiles what a call does not run eagerly, and returns it as a function of prepared inputs. */
CT_API ct_function cti_onnx_compile(ct_function model, ct_value inputs);

/* ct_explain of the step that ct_tune would run in one process. If the task has no data, it is for
 * `inputs`, with a target that fits the model as it is. Otherwise `inputs` is not read. */
CT_API ct_report cti_tune_explain(ct_function model, const ct_task_options *task_options,
                                  const ct_tune_options *options, ct_value inputs,
                                  const ct_explain_options *how);
/* ct_export of that step, as a function from the inputs and the target to the loss. The task must
 * have no data. The rate is constant unless `steps` is given. */
CT_API ct_value cti_tune_export(ct_function model, const ct_task_options *task_options,
                                const ct_tune_options *options, ct_value inputs,
                                const ct_export_options *how);

#endif
