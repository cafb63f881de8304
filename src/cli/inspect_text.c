#include "inspect.h"
#include "print.h"

#include <string.h>

enum { WIDEST_NAME = 64 };

static int widen(int width, const char *name) {
    size_t length = strlen(name);
    return length > (size_t)width && length <= WIDEST_NAME ? (int)length : width;
}

static void print_heading(const char *heading) {
    putchar('\n');
    print_line("%s", heading);
}

static void print_origin(job *j) {
    const ct_onnx_info *about = ct_onnx_info_of(j->model);
    const char *maker = job_text(j, ", from %s%s%s", about->producer,
                                 *about->producer_version ? " " : "", about->producer_version);
    print_line("%s: %lld node%s, opset %lld%s", j->path, (long long)about->node_count,
               plural((size_t)about->node_count), (long long)about->opset,
               *about->producer ? maker : "");
}

static void print_ports(const job *j, const char *heading, port_list *ports) {
    int width = 0;
    const ct_onnx_port *p = NULL;
    for (size_t i = 0; (p = ports(j->model, i)); i++) width = widen(width, p->name);
    print_heading(heading);
    for (size_t i = 0; (p = ports(j->model, i)); i++)
        print_line("  %-*s  %s%s", width, p->name, p->type, p->optional ? ", may be left out" : "");
}

static const char *remark_on(job *j, const ct_onnx_weight *w) {
    if (w->fixed_because) return job_text(j, ", %s", w->fixed_because);
    if (w->tied_to)
        return job_text(j, ", %s of %s", w->transposed ? "the transpose" : "a copy", w->tied_to);
    return w->untied_from ? job_text(j, ", untied from %s", w->untied_from) : "";
}

static void print_weights(job *j, weight_group group) {
    int width = 0;
    const ct_onnx_weight *w = NULL;
    for (size_t i = 0; (w = ct_onnx_weight_at(j->model, i)); i++)
        if (group_of(w) == group) width = widen(width, w->name);
    for (size_t i = 0; (w = ct_onnx_weight_at(j->model, i)); i++)
        if (group_of(w) == group)
            print_line("  %-*s  %s%s", width, w->name, weight_type(j, w), remark_on(j, w));
}

/* The weights of a group, and only those with this reason unless it is NULL. */
static entries names_in(job *j, weight_group group, const char *reason) {
    entries names = {0};
    const ct_onnx_weight *w = NULL;
    for (size_t i = 0; (w = ct_onnx_weight_at(j->model, i)); i++)
        if (group_of(w) == group && (!reason || strcmp(w->fixed_because, reason) == 0))
            add_name(j, &names, w->name);
    return names;
}

static void print_reasons(job *j) {
    entries reasons = {0};
    const ct_onnx_weight *w = NULL;
    for (size_t i = 0; (w = ct_onnx_weight_at(j->model, i)); i++) {
        if (is_trainable(w) || has_name(&reasons, w->fixed_because)) continue;
        add_name(j, &reasons, w->fixed_because);
        entries names = names_in(j, FIXED, w->fixed_because);
        print_line("  %s: %s", w->fixed_because, names_text(j, &names));
    }
}

static const char *with_commas(job *j, int64_t number) {
    if (number < 1000) return job_text(j, "%d", (int)number);
    return job_text(j, "%s,%03d", with_commas(j, number / 1000), (int)(number % 1000));
}

static void print_all_weights(job *j, const training_memory *m) {
    const char *count =
        job_text(j, "%zu weight%s, with %s parameter%s", m->weight_count, plural(m->weight_count),
                 with_commas(j, m->parameters), plural((size_t)m->parameters));
    print_heading(job_text(j, "Trainable: %s", m->weight_count ? count : "none"));
    print_weights(j, TRAINABLE);
    if (names_in(j, TIED, NULL).count) print_heading("Tied, and so trained together");
    print_weights(j, TIED);

    size_t fixed = names_in(j, FIXED, NULL).count, quantized = count_quantized(j);
    if (fixed) print_heading(job_text(j, "Not trainable: %zu", fixed));
    if (has_option(j, "all"))
        print_weights(j, FIXED);
    else
        print_reasons(j);
    if (quantized)
        print_heading(job_text(j,
                               "The model is quantised, in %zu weight%s. To train those, use the "
                               "model from before quantisation.",
                               quantized, plural(quantized)));
}

static void print_size(job *j, const char *what, int64_t bytes, const char *remark) {
    print_line("  %-12s %9s%s", what, bytes_text(j, bytes), remark);
}

static void print_memory(job *j, const training_memory *m) {
    print_heading("Memory for training with AdamW");
    print_size(j, "weights", m->weights, "");
    print_size(j, "AdamW state", m->optimizer, "");
    if (m->unplanned_because) {
        print_size(j, "gradients", m->gradients, "");
        print_size(j, "total", m->total, ", and a workspace of unknown size");
        print_line("  No step could be planned: %s", m->unplanned_because);
        return;
    }
    print_size(j, "workspace", m->workspace,
               job_text(j, ", through which %s of gradients pass", bytes_text(j, m->gradients)));
    print_size(j, "total", m->total, job_text(j, ", for %s", inputs_text(j, j->model, m->inputs)));
}

void print_inspection(job *j, const training_memory *memory) {
    print_origin(j);
    print_ports(j, "Inputs", ct_onnx_input_at);
    print_ports(j, "Outputs", ct_onnx_output_at);
    print_all_weights(j, memory);
    print_heading(ct_onnx_unsupported_at(j->model, 0) ? "Unsupported operators"
                                                      : "Unsupported operators: none");
    print_notes(j, j->model, ct_onnx_unsupported_at);
    if (!memory->weight_count) return;
    print_memory(j, memory);
    entries axes = axis_names(j);
    if (axes.count && !has_option(j, "size") && !has_option(j, "inputs"))
        print_line("  The workspace grows with the inputs: --size sets %s", names_text(j, &axes));
}
