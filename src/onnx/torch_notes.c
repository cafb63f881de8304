#include "onnx/torch_notes.h"

#include <cotan-private/support.h>
#include <stdlib.h>
#include <string.h>

const torch_tensor torch_no_scale = {"constant", "", false};

/* A part of a note. */
typedef struct span {
    const char *start;
    size_t length;
} span;

static const char *note(Onnx__Entry *const *entries, size_t count, const char *key) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(entries[i]->key, key) == 0) return entries[i]->value;
    return "";
}

static int compare_span(span s, const char *text) {
    int order = strncmp(s.start, text, s.length);
    return order ? order : -(text[s.length] != 0);
}

static int by_placeholder(const void *a, const void *b) {
    return strcmp(((const torch_tensor *)a)->placeholder, ((const torch_tensor *)b)->placeholder);
}

static int by_name(const void *a, const void *b) {
    return strcmp((*(torch_tensor *const *)a)->name, (*(torch_tensor *const *)b)->name);
}

static int has_placeholder(const void *s, const void *t) {
    return compare_span(*(const span *)s, ((const torch_tensor *)t)->placeholder);
}

static int has_name(const void *s, const void *t) {
    return compare_span(*(const span *)s, (*(torch_tensor *const *)t)->name);
}

static const torch_tensor *find_placeholder(const torch_notes *n, span s) {
    if (!n->count) return NULL;
    return bsearch(&s, n->by_placeholder, n->count, sizeof *n->by_placeholder, has_placeholder);
}

static const torch_tensor *find_name(const torch_notes *n, span s) {
    if (!n->count) return NULL;
    torch_tensor **found = (torch_tensor **)bsearch(&s, (void *)n->by_name, n->count,
                                                    sizeof(torch_tensor *), has_name);
    return found ? *found : NULL;
}

const torch_tensor *torch_tensor_named(const torch_notes *notes, const char *name) {
    return find_name(notes, (span){name, strlen(name)});
}

/* From a line such as "p_fc_weight: PARAMETER target='fc.weight'". */
static bool read_line(onnx_model *m, span line, torch_tensor *out) {
    static const char TARGET[] = " target='";
    char *copy = onnx_alloc(m, line.length + 1, 1);
    if (!copy) return false;
    memcpy(copy, line.start, line.length);
    char *kind = strstr(copy, ": "), *target = kind ? strstr(kind, TARGET) : NULL;
    if (!target) return false;
    char *name = target + strlen(TARGET);
    *kind = *target = name[strcspn(name, "'")] = 0;
    *out = (torch_tensor){name, copy, strcmp(kind + 2, "PARAMETER") == 0};
    return true;
}

torch_notes read_torch_notes(onnx_model *m) {
    const Onnx__Graph *g = m->proto->graph;
    const char *text = note(g->metadata_props, g->n_metadata_props,
                            "pkg.torch.export.ExportedProgram.graph_signature");
    size_t lines = 1;
    for (const char *c = text; *c; c++) lines += *c == '\n';
    torch_notes n = {onnx_alloc(m, lines, sizeof *n.by_placeholder),
                     (torch_tensor **)onnx_alloc(m, lines, sizeof(torch_tensor *)), 0};
    if (!n.by_placeholder || !n.by_name) return n;
    while (*text) {
        span line = {text, strcspn(text, "\n")};
        n.count += read_line(m, line, &n.by_placeholder[n.count]);
        text += line.length + (text[line.length] != 0);
    }
    qsort(n.by_placeholder, n.count, sizeof *n.by_placeholder, by_placeholder);
    for (size_t i = 0; i < n.count; i++) n.by_name[i] = &n.by_placeholder[i];
    qsort((void *)n.by_name, n.count, sizeof(torch_tensor *), by_name);
    return n;
}

/* One call may become several nodes, so its operands are told by PyTorch's names for them. */
typedef enum part { PART_WEIGHT, PART_BIAS, PART_MEAN, PART_VARIANCE, PART_ANY } part;
/* The position of the variance among a batch norm's inputs. */
enum { LAST_PART = 4 };

static part part_named(const char *name) {
    if (cti_name_matches("*running_mean", name)) return PART_MEAN;
    if (cti_name_matches("*running_var", name)) return PART_VARIANCE;
    return cti_name_matches("*bias", name) ? PART_BIAS : PART_WEIGHT;
}

static part part_taken(const Onnx__Node *node, size_t index, const char *call) {
    bool is_layer = cti_name_matches("*Normalization|Conv|ConvTranspose|Gemm", node->op_type);
    if (is_layer) return index ? (part)(index - 1) : PART_ANY;
    if (!cti_name_matches("*aten.linear.*|*_norm.*|*aten.addmm.*", call)) return PART_ANY;
    return strcmp(node->op_type, "Add") == 0 ? PART_BIAS : PART_WEIGHT;
}

/* The call reads like "%y : ...[target=torch.ops.aten.linear.default](args = (%x, %p_w), ...)". */
const torch_tensor *torch_operand(const torch_notes *notes, const Onnx__Node *node, size_t index) {
    if (index > LAST_PART) return NULL;
    const char *call = note(node->metadata_props, node->n_metadata_props, "pkg.torch.onnx.fx_node");
    /* A group norm is an instance norm with ones and zeros, and then its own scale and bias. */
    if (strcmp(node->op_type, "InstanceNormalization") == 0 && strstr(call, "group_norm."))
        return NULL;
    part wanted = part_taken(node, index, call);
    const torch_tensor *found = NULL;
    for (const char *c = strchr(call, '%'); c; c = strchr(c + 1, '%')) {
        const torch_tensor *t = find_placeholder(notes, (span){c + 1, strcspn(c + 1, "%,)]} ")});
        if (!t || (wanted != PART_ANY && part_named(t->name) != wanted)) continue;
        if (found) return NULL;
        found = t;
    }
    bool lacks_scale = wanted == PART_WEIGHT && cti_name_matches("*Normalization", node->op_type) &&
                       strstr(call, ", None, None");
    return !found && lacks_scale ? &torch_no_scale : found;
}

/* The scopes read like "['', 'decoder', 'decoder.attention', 'linear_6']". */
const torch_tensor *torch_namesake(const torch_notes *notes, const Onnx__Node *node,
                                   const char *name) {
    const char *c =
        note(node->metadata_props, node->n_metadata_props, "pkg.torch.onnx.name_scopes");
    const char *last = strrchr(name, '.');
    span module = {"", 0}, call = module;
    while ((c = strchr(c, '\''))) {
        module = call;
        call = (span){c + 1, strcspn(c + 1, "'")};
        c = call.start + call.length + (call.start[call.length] != 0);
    }
    char wanted[512];
    if (!last || module.length + strlen(last) >= sizeof wanted) return NULL;
    snprintf(wanted, sizeof wanted, "%.*s%s", (int)module.length, module.start, last);
    return torch_tensor_named(notes, wanted);
}

torch_origin torch_origin_of(const torch_notes *notes, const Onnx__ValueInfo *info) {
    const torch_tensor *own = torch_tensor_named(notes, info->name);
    if (own) return (torch_origin){own->is_parameter ? own : NULL, !own->is_parameter};
    /* Such as "['fc.weight', 'val_3']". */
    const char *c =
        note(info->metadata_props, info->n_metadata_props, "pkg.onnxscript.optimizer.folded_from");
    bool is_constant = notes->count && strchr(c, '\'');
    while ((c = strchr(c, '\''))) {
        span name = {c + 1, strcspn(c + 1, "'")};
        const torch_tensor *t = find_name(notes, name);
        if (!t) t = find_placeholder(notes, name);
        if (t && t->is_parameter) return (torch_origin){t, false};
        /* Rewrites name what they make of a parameter after it. */
        if (!t && memchr(name.start, '.', name.length)) is_constant = false;
        c = name.start + name.length + (name.start[name.length] != 0);
    }
    return (torch_origin){NULL, is_constant};
}
