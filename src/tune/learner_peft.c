/* Saves LoRA's factors and the head as the PEFT library does. */
#include "tune/learner_state.h"

#include "data/atomic_file.h"
#include "data/folder.h"
#include "data/json_file.h"

#include <cotan/io.h>
#include <string.h>

typedef struct saving {
    const learner_state *s;
    const char **keys;
    ct_tensor *tensors;
    size_t count;
    json_t *targets, *whole; /* The modules that have factors, and those that are saved whole. */
} saving;

static void put(saving *v, const char *module, const char *part, ct_tensor x) {
    v->keys[v->count] = onnx_text(v->s->model, "base_model.model.%s.%s", module, part);
    v->tensors[v->count++] = x;
}

static void list_module(const saving *v, json_t *list, const char *module) {
    if (json_array_insert_new(list, 0, json_string(module)) != 0)
        ct_fail(v->s->ct, CT_ERROR_MEMORY, "out of memory for the name of \"%s\"", module);
}

/* GPT-2's Conv1D keeps its matrix as [inputs, outputs], where the exporter has not transposed it.
 */
static bool is_conv1d(const adapter *a) {
    return !a->transposed && is_op(a->product, "Gemm") &&
           cti_name_matches("*.weight", ct_variable_name(a->matrix));
}

/* A new head goes by the name of the layer that it replaced, so that it loads into that. */
static void put_head(saving *v) {
    const learner_state *s = v->s;
    linear_layer head = last_layer(s->function->outputs[0]);
    ct_variable weight = parameter_behind(head.product ? head.product->inputs[1] : NULL);
    if (!head.product || !weight.context || !ct_is_trainable(weight)) return;
    const json_t *added = json_object_get(s->task->recipe, "head");
    const char *module =
        added ? json_string_value(json_object_get(added, "module")) : module_of(s, head.product);
    if (module) list_module(v, v->whole, module);
    if (!module) {
        module = module_of(s, head.product);
        task_note(s->task,
                  "The PyTorch model has no layer for the head, so PEFT will pass over it; it is "
                  "in the adapter as \"%s\".",
                  module);
    }
    bool transposed;
    weight_behind(head.product->inputs[1], &transposed);
    transposed ^= integer_attribute(head.product, "transB") || is_op(head.product, "Conv");
    put(v, module, "weight", transposed ? ct_read(weight) : ct_swap_axes(weight, 0, -1));
    /* Exporters drop a bias of zeros. PEFT would miss it, and passes over one too many. */
    ct_variable bias = parameter_behind(head.bias);
    ct_dims outputs = CT_DIMS(ct_dim(weight, transposed ? 0 : -1));
    put(v, module, "bias",
        bias.context ? ct_read(bias) : ct_full(s->ct, ct_dtype_of(weight), outputs, 0));
}

static char *config_text(const saving *v) {
    const learner_state *s = v->s;
    int64_t rank = ct_dim(s->adapters->b, 0);
    json_t *config = json_pack(
        "{ss ss? sI sf sO sO? sb ss sf sb}", "peft_type", "LORA", "task_type",
        s->loss == CT_LOSS_CAUSAL_LM ? "CAUSAL_LM" : NULL, "r", (json_int_t)rank, "lora_alpha",
        s->lora_scale * (double)rank, "target_modules", v->targets, "modules_to_save",
        json_array_size(v->whole) ? v->whole : NULL, "fan_in_fan_out", is_conv1d(s->adapters),
        "bias", "none", "lora_dropout", 0.0, "inference_mode", true);
    char *text = print_json_text(s->ct, config, JSON_INDENT(2));
    json_decref(config);
    return text;
}

/* Both files are whole before the configuration, which PEFT looks for, is in place. */
static void write_files(const saving *v, const char *folder) {
    ct_context *ct = v->s->ct;
    const char *weights = onnx_text(v->s->model, "%s/adapter_model.safetensors", folder);
    const char *config = onnx_text(v->s->model, "%s/adapter_config.json", folder);
    char *text = config_text(v);
    if (text && make_folder(ct, folder)) {
        atomic_file file = atomic_open(ct, config);
        atomic_write(&file, text, strlen(text));
        atomic_write(&file, "\n", 1);
        atomic_sync(&file);
        ct_tensor format = ct_tensor_new(ct, CT_U8, CT_DIMS(2), "pt");
        ct_save_safetensors(weights, ct_dict(ct, v->keys, v->tensors, v->count),
                            ct_dict(ct, (const char *[]){"format"}, &format, 1));
        atomic_finish(&file);
    }
    ct_free(ct, text);
}

bool save_adapters(const learner_state *s, const char *folder) {
    if (!s->adapters) return refuse(s, "--lora-out needs --lora RANK");
    size_t most = 2 * s->model->weight_count;
    ct_scope scope = ct_scope_open(s->ct);
    saving v = {s,
                (const char **)ct_alloc(s->ct, most, sizeof *v.keys),
                ct_alloc(s->ct, most, sizeof *v.tensors),
                0,
                json_array(),
                json_array()};
    if (v.keys && v.tensors) {
        for (const adapter *a = s->adapters; a; a = a->next) {
            put(&v, a->module, "lora_A.weight", ct_swap_axes(a->a, 0, 1));
            put(&v, a->module, "lora_B.weight", ct_swap_axes(a->b, 0, 1));
            list_module(&v, v.targets, a->module);
        }
        put_head(&v);
        write_files(&v, folder);
    }
    ct_free(s->ct, (void *)v.keys);
    ct_free(s->ct, v.tensors);
    json_decref(v.targets);
    json_decref(v.whole);
    ct_scope_close(scope);
    return !ct_failed(s->ct);
}
