/* Which stored tensors are trainable. Each rule gives a reason to keep one fixed, or NULL. */
#include "onnx/weights.h"

#include <cotan-private/support.h>
#include <string.h>

/* Additive masks hide scores with -10,000 or less, and no trained bias comes near that. */
static const double HIDING = -1e3;

typedef struct candidate {
    const onnx_value *value;
    unsigned uses;
    contents contents;
} candidate;

bool is_made_up(const char *name) {
    return cti_name_matches("onnx::*|_v_*|val_*", name) && !strpbrk(name, ".@");
}

static const char *by_role(const candidate *c) {
    if (c->uses & USE_CALIBRATION) return "quantisation scale or zero point";
    if (c->uses & USE_STATISTIC) return "batch-norm statistic";
    if (c->uses & USE_ROTARY) return "rotary table";
    if (!(c->uses & (USES_COMPUTED | USE_MASK))) return "shape, index or setting";
    /* The exporter spells out a batch norm that has been frozen. */
    if (cti_name_matches("*running_mean|*running_var|*moving_mean|*moving_variance",
                         c->value->name))
        return "batch-norm statistic";
    return NULL;
}

static bool is_mask(const candidate *c) {
    contents in = c->contents;
    ct_tensor x = c->value->held;
    /* A fused attention takes a learned bias in its mask's place too. */
    if (in.levels == 3 || c->uses & USE_WEIGHT) return false;
    if (c->uses & USE_MASK || in.low <= HIDING) return true;
    if (in.levels == 2) {
        bool multiplied = c->uses & USE_FACTOR && !is_vector(x);
        return in.low == 0 && in.high == 1 && (multiplied || c->uses & USE_SCORES);
    }
    /* One that hides nothing, for the inputs that the model was exported with. */
    bool open = c->uses & USE_SCORES && (ct_shape(x).count == 4 || !is_vector(x));
    return c->uses & USE_CHOSEN || (open && !(c->uses & USE_LOOKED_UP));
}

static const char *by_contents(const candidate *c) {
    ct_tensor x = c->value->held;
    if (is_mask(c)) return "mask";
    if (c->uses & USE_ANGLE && is_falling(x)) return "rotary frequencies";
    if (is_sinusoidal(x)) return "rotary or sinusoidal table";
    if (c->uses & USE_NORMALIZER && is_vector(x)) return "input normalisation";
    if (c->uses & USE_STATE && c->contents.levels == 1) return "initial state";
    return NULL;
}

/* Whether it is added to a product with a stored matrix of one column. */
static bool is_lone_bias(const survey *s, const onnx_value *v) {
    const onnx_node *add = facts_of(s, v)->reader;
    if (!is_op(add, "Add") || add->input_count != 2) return false;
    const onnx_value *other = add->inputs[add->inputs[0] == v];
    if (!other) return false;
    const onnx_node *product = other->producer;
    if (!is_op(product, "MatMul") || product->input_count != 2 || !product->inputs[1]) return false;
    ct_tensor weight = product->inputs[1]->held;
    if (!weight.context) return ct_shape(v->held).count == 1;
    return ct_shape(weight).count < 2 || ct_dim(weight, -1) == 1;
}

static bool is_scalar_constant(const survey *s, const candidate *c) {
    const onnx_value *v = c->value;
    if (ct_count(v->held) > 1 || c->uses & USE_WEIGHT) return false;
    return !is_lone_bias(s, v) && !cti_name_matches("*bias", v->name);
}

/* A file keeps its weights either in initializers or in Constant nodes. Beside initializers, such a
 * node holds what the program made, such as the ones of a norm without a scale. */
static bool is_made_constant(const candidate *c, bool has_initializers) {
    if (!has_initializers || !is_op(c->value->producer, "Constant")) return false;
    return !(c->uses & USE_WEIGHT) || c->contents.levels < 3;
}

static const char *why_fixed(const survey *s, const onnx_value *v, bool has_initializers) {
    if (ct_count(v->held) == 0) return "empty";
    candidate c = {.value = v, .uses = facts_of(s, v)->uses};
    if (!c.uses) return "unused";
    const char *reason = by_role(&c);
    if (reason) return reason;
    if (is_scalar_constant(s, &c)) return "scalar constant";
    c.contents = contents_of(v->held);
    reason = by_contents(&c);
    if (reason) return reason;
    if (facts_of(s, v)->origin.is_constant) return "no parameter in PyTorch";
    return is_made_constant(&c, has_initializers) ? "constant" : NULL;
}

static bool holds_floats(const onnx_value *v) {
    return v->held.context && ct_dtype_is_float(ct_dtype_of(v->held));
}

static bool is_quantized(const survey *s, const onnx_value *v) {
    unsigned uses = facts_of(s, v)->uses;
    if (uses & USE_QUANTIZED) return true;
    /* Bytes that are cast and scaled by hand. */
    ct_dtype dtype = v->held.context ? ct_dtype_of(v->held) : CT_NO_DTYPE;
    return (dtype == CT_I8 || dtype == CT_U8) && uses & (USE_FACTOR | USE_TERM | USE_WEIGHT) &&
           !(uses & USE_SCORES) && !is_vector(v->held);
}

/* What no pattern can make trainable. */
static const char *why_impossible(const survey *s, const onnx_value *v) {
    const value_facts *f = facts_of(s, v);
    if (f->quantized) return "quantised";
    if (v->sparse) return "sparse";
    if (holds_floats(v)) return f->fixed_because;
    if (f->uses & USE_CALIBRATION) return "quantisation scale or zero point";
    if (!v->held.context) return v->refusal ? v->refusal : "cannot be read";
    return ct_dtype_of(v->held) == CT_BOOL ? "mask or condition" : "integers";
}

/* Each call of a local function has values of its own, but the file has room for only one. */
static void fix_shared_messages(const survey *s) {
    const onnx_model *m = s->model;
    for (size_t i = 0; i < m->value_count; i++)
        if (m->values[i]->repeats)
            s->facts[i].fixed_because = facts_of(s, m->values[i]->repeats)->fixed_because =
                "constant of a local function";
}

static bool has_float_initializers(const onnx_model *m) {
    for (size_t i = 0; i < m->value_count; i++)
        if (!m->values[i]->producer && holds_floats(m->values[i])) return true;
    return false;
}

static void find_origins(const survey *s) {
    const Onnx__Graph *g = s->model->graph->proto;
    torch_notes notes = read_torch_notes(s->model);
    for (size_t i = 0; notes.count && i < g->n_value_info; i++) {
        const onnx_value *v = onnx_find(s->model, g->value_info[i]->name);
        if (v) facts_of(s, v)->origin = torch_origin_of(&notes, g->value_info[i]);
    }
    for (size_t i = 0; notes.count && i < s->model->value_count; i++) {
        /* What onnx_part_merged has named has no notes, in this file or in one saved from it. */
        const char *name = s->model->values[i]->name, *mark = strrchr(name, '@');
        if (!mark && !s->facts[i].merged_with) continue;
        const torch_tensor *meant = torch_tensor_named(&notes, mark ? mark + 1 : name);
        s->facts[i].origin.is_constant = meant ? !meant->is_parameter : mark != NULL;
    }
}

void judge_weights(const survey *s) {
    const onnx_model *m = s->model;
    const char *pattern = m->options.trainable;
    bool has_initializers = has_float_initializers(m), matched = false;
    fix_shared_messages(s);
    find_origins(s);
    for (size_t i = 0; i < m->value_count && !ct_failed(m->ct); i++) {
        const onnx_value *v = m->values[i];
        value_facts *f = facts_of(s, v);
        if (!v->stored && !v->sparse && !f->merged_with) continue;
        f->quantized = is_quantized(s, v);
        f->fixed_because = why_impossible(s, v);
        if (f->fixed_because) continue;
        if (cti_name_matches(pattern, v->name))
            matched = true;
        else
            f->fixed_because = why_fixed(s, v, has_initializers);
        f->trainable = !f->fixed_because;
    }
    if (pattern && !matched)
        ct_fail(m->ct, CT_ERROR_ARGUMENT,
                "%s: \"%s\" names no stored tensor of floats that could be made trainable", m->path,
                pattern);
}
