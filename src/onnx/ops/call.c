#include "onnx/run.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

/* Inputs and outputs. */

ct_value input(const onnx_call *c, size_t index) {
    return index < c->input_count ? c->in[index] : CT_NONE;
}

bool has_input(const onnx_call *c, size_t index) { return input(c, index).context; }

bool wants_output(const onnx_call *c, size_t index) {
    return index < c->output_count && c->node->outputs[index];
}

int64_t rank_of(ct_tensor x) { return ct_shape(x).count; }

CT_PRINTF(3, 0)
static ct_value fail_with(const onnx_call *c, ct_status code, const char *format, va_list args) {
    char cause[512];
    vsnprintf(cause, sizeof cause, format, args);
    return ct_fail(c->ct, code, "%s", cause);
}

ct_value invalid(const onnx_call *c, const char *format, ...) {
    va_list args;
    va_start(args, format);
    ct_value poison = fail_with(c, CT_ERROR_ARGUMENT, format, args);
    va_end(args);
    return poison;
}

ct_value unsupported(const onnx_call *c, const char *format, ...) {
    va_list args;
    va_start(args, format);
    ct_value poison = fail_with(c, CT_ERROR_UNSUPPORTED, format, args);
    va_end(args);
    return poison;
}

void *call_alloc(const onnx_call *c, size_t count, size_t size) {
    return onnx_arena_alloc(c->ct, &c->run->scratch, count, size);
}

/* Attributes. */

/* The standard's numbers for their types. */
typedef enum attribute_type { AN_INT = 2, A_FLOAT = 1, A_TEXT = 3, INTS = 7 } attribute_type;

const onnx_attribute *find_attribute(const onnx_node *node, const char *name) {
    for (size_t i = 0; i < node->attribute_count; i++)
        if (strcmp(node->attributes[i].name, name) == 0) return &node->attributes[i];
    return NULL;
}

bool has_attribute(const onnx_call *c, const char *name) { return find_attribute(c->node, name); }

bool require_attribute(const onnx_call *c, const char *name) {
    if (has_attribute(c, name)) return true;
    invalid(c, "it lacks the attribute %s", name);
    return false;
}

static const Onnx__Attribute *typed(const onnx_call *c, const char *name, attribute_type type,
                                    const char *what) {
    const onnx_attribute *a = find_attribute(c->node, name);
    if (!a || a->proto->type == (int32_t)type) return a ? a->proto : NULL;
    invalid(c, "the attribute %s is not %s", name, what);
    return NULL;
}

int64_t int_attribute(const onnx_call *c, const char *name, int64_t otherwise) {
    const Onnx__Attribute *a = typed(c, name, AN_INT, "an integer");
    return a ? a->i : otherwise;
}

double float_attribute(const onnx_call *c, const char *name, double otherwise) {
    const Onnx__Attribute *a = typed(c, name, A_FLOAT, "a float");
    return a ? a->f : otherwise;
}

const char *text_attribute(const onnx_call *c, const char *name, const char *otherwise) {
    const Onnx__Attribute *a = typed(c, name, A_TEXT, "a string");
    return a ? a->s : otherwise;
}

ct_dims ints_attribute(const onnx_call *c, const char *name) {
    const Onnx__Attribute *a = typed(c, name, INTS, "a list of integers");
    return a ? (ct_dims){a->ints, (int64_t)a->n_ints} : CT_NO_DIMS;
}

int word_position(const char *words, const char *word) {
    for (int i = 0; words && *words; i++) {
        size_t length = strcspn(words, " ");
        if (strncmp(words, word, length) == 0 && !word[length]) return i;
        words += length + (words[length] == ' ');
    }
    return -1;
}

int choice_attribute(const onnx_call *c, const char *name, const char *choices) {
    const char *text = text_attribute(c, name, NULL);
    int position = text ? word_position(choices, text) : 0;
    if (position >= 0) return position;
    unsupported(c, "%s is \"%.64s\", and not one of: %s", name, text, choices);
    return 0;
}

ct_dtype dtype_attribute(const onnx_call *c, const char *name, ct_dtype otherwise) {
    if (!has_attribute(c, name)) return otherwise;
    int64_t type = int_attribute(c, name, 0);
    ct_dtype dtype = onnx_dtype(c->model, type);
    if (!dtype) unsupported(c, "Cotan lacks the element type %s", onnx_type_name(type));
    return dtype;
}

/* Elements that decide a shape. */

ct_value needs_data(const onnx_call *c, const char *why) {
    if (!ct_failed(c->ct)) c->run->needs_data = why;
    return unsupported(c,
                       "%s, so it cannot be traced; call the model outside compiled functions, and "
                       "take its gradients from the tape",
                       why);
}

static ct_tensor evaluated(const onnx_call *c, ct_tensor x, int64_t limit) {
    if (!x.context) return invalid(c, "it lacks an input");
    ct_tensor elements = ct_evaluate(x, limit);
    return elements.context ? elements : needs_data(c, "its output shape depends on data");
}

ct_tensor known(const onnx_call *c, ct_tensor x) { return evaluated(c, x, ONNX_LARGEST_KEY); }

ct_tensor known_data(const onnx_call *c, ct_tensor x) { return evaluated(c, x, 0); }

/* Elements of 8 bytes. Sets their count, which is 0 on failure. */
static void *elements_as(const onnx_call *c, ct_tensor x, ct_dtype dtype, int64_t *count) {
    *count = 0;
    if (!x.context) return NULL;
    size_t length = (size_t)ct_count(x);
    if (!length) return NULL;
    /* A cast of many elements is traced, so it comes first. */
    ct_tensor elements = known(c, ct_dtype_of(x) == dtype ? x : ct_cast(x, dtype));
    void *values = call_alloc(c, length, sizeof(int64_t));
    if (!values || !ct_copy_to(elements, values, length * sizeof(int64_t))) return NULL;
    *count = (int64_t)length;
    return values;
}

ct_dims known_ints(const onnx_call *c, ct_tensor x) {
    ct_dims list;
    list.values = elements_as(c, x, CT_I64, &list.count);
    return list;
}

onnx_reals known_reals(const onnx_call *c, ct_tensor x) {
    onnx_reals list;
    list.values = elements_as(c, x, CT_F64, &list.count);
    return list;
}

static ct_tensor single(const onnx_call *c, size_t index) {
    int64_t count = ct_count(c->in[index]);
    return count == 1 ? c->in[index]
                      : invalid(c, "input %zu has %" PRId64 " elements, and not one", index, count);
}

int64_t known_int(const onnx_call *c, size_t index, int64_t otherwise) {
    if (!has_input(c, index)) return otherwise;
    ct_dims list = known_ints(c, single(c, index));
    return list.count ? list.values[0] : 0;
}

double known_real(const onnx_call *c, size_t index, double otherwise) {
    if (!has_input(c, index)) return otherwise;
    onnx_reals list = known_reals(c, single(c, index));
    return list.count ? list.values[0] : 0;
}

ct_dims moved_ints(const onnx_call *c, const char *attribute, size_t index) {
    return has_attribute(c, attribute) ? ints_attribute(c, attribute)
                                       : known_ints(c, input(c, index));
}

/* What many families need. */

int64_t checked_axis(const onnx_call *c, int64_t axis, int64_t rank) {
    if (axis >= -rank && axis < rank) return axis < 0 ? axis + rank : axis;
    invalid(c, "axis %" PRId64 " is out of range for %" PRId64 " axes", axis, rank);
    return 0;
}

bool has_rank(const onnx_call *c, ct_tensor x, int64_t rank, const char *what) {
    char type[128];
    if (!x.context)
        invalid(c, "it lacks %s", what);
    else if (rank_of(x) != rank)
        invalid(c, "%s is %s, but must have %" PRId64 " axes", what,
                ct_type_text(x, type, sizeof type), rank);
    return !ct_failed(c->ct);
}

ct_tensor move_axis(ct_tensor x, int64_t from, int64_t to) {
    int64_t rank = rank_of(x), order[CT_MAX_RANK];
    if (from < -rank || from >= rank || to < -rank || to >= rank)
        return ct_fail(x.context, CT_ERROR_ARGUMENT,
                       "cannot move axis %" PRId64 " to %" PRId64 " among %" PRId64, from, to,
                       rank);
    from += from < 0 ? rank : 0;
    to += to < 0 ? rank : 0;
    if (from == to) return x;
    for (int64_t i = 0, next = 0; i < rank; i++) {
        next += next == from;
        order[i] = i == to ? from : next++;
    }
    return ct_transpose(x, (ct_dims){order, rank});
}

ct_tensor ints_tensor(ct_context *ct, ct_dims values) {
    return ct_tensor_new(ct, CT_I64, CT_DIMS(values.count), values.values);
}

ct_tensor next_key(const onnx_call *c) {
    /* Dropout's seed is an integer, and the others' a float. */
    const onnx_attribute *a = find_attribute(c->node, "seed");
    uint32_t bits = 0;
    if (a) memcpy(&bits, &a->proto->f, sizeof bits);
    ct_tensor key = ct_key(c->ct, a ? (uint64_t)a->proto->i ^ bits : 0);
    ct_tensor draws = ct_read(c->model->draws);
    ct_assign(c->model->draws, ct_shift(draws, 1));
    return ct_key_fold(key, draws);
}
