/* Sequences, which are lists, and optionals, which are tuples. Both end at tracing, so a plan
 * holds only their tensors. */
#include "onnx/ops/shapes.h"

#include <inttypes.h>
#include <string.h>

/* An empty tensor can have an axis of any size to split. */
enum { MOST_PARTS = 1 << 20 };

typedef struct sequence {
    ct_tensor *items;
    size_t count;
} sequence;

/* The length of the first input, which must be a sequence. */
static size_t input_length(const onnx_call *c) {
    if (ct_kind_of(input(c, 0)) != CT_KIND_LIST) invalid(c, "the first input must be a sequence");
    return ct_length(input(c, 0));
}

/* The items of that, with room for one more. They are NULL on failure. */
static sequence input_sequence(const onnx_call *c) {
    size_t count = input_length(c);
    ct_tensor *items = call_alloc(c, count + 1, sizeof *items);
    for (size_t i = 0; items && i < count; i++) items[i] = ct_at(input(c, 0), i);
    return (sequence){items, count};
}

/* An input that counts from either end of `count` items, and may be up to `last`, its default. */
static size_t position(const onnx_call *c, size_t index, size_t count, int64_t last) {
    int64_t given = known_int(c, index, last), at = given < 0 ? given + (int64_t)count : given;
    if (at >= 0 && at <= last) return (size_t)at;
    ct_fail(c->ct, CT_ERROR_INDEX, "position %" PRId64 " is out of range for a sequence of %zu",
            given, count);
    return 0;
}

static ct_value list_of_tensors(const onnx_call *c, const ct_tensor *items, size_t count) {
    for (size_t i = 1; i < count; i++)
        if (!items[i].context || ct_dtype_of(items[i]) != ct_dtype_of(items[0]))
            return invalid(c, "a sequence holds tensors of one element type, unlike item %zu", i);
    return ct_list(c->ct, items, count);
}

static void construct(onnx_call *c) { c->out[0] = list_of_tensors(c, c->in, c->input_count); }

static void length(onnx_call *c) { c->out[0] = ct_scalar(c->ct, CT_I64, (double)input_length(c)); }

static void item_at(onnx_call *c) {
    size_t count = input_length(c);
    c->out[0] = ct_at(input(c, 0), position(c, 1, count, (int64_t)count - 1));
}

static void insert(onnx_call *c) {
    sequence s = input_sequence(c);
    size_t at = position(c, 2, s.count, (int64_t)s.count);
    if (!s.items) return;
    memmove(s.items + at + 1, s.items + at, (s.count - at) * sizeof *s.items);
    s.items[at] = input(c, 1);
    c->out[0] = list_of_tensors(c, s.items, s.count + 1);
}

static void erase(onnx_call *c) {
    sequence s = input_sequence(c);
    size_t at = position(c, 1, s.count, (int64_t)s.count - 1);
    if (ct_failed(c->ct)) return;
    memmove(s.items + at, s.items + at + 1, (s.count - at - 1) * sizeof *s.items);
    c->out[0] = ct_list(c->ct, s.items, s.count - 1);
}

static ct_dims part_sizes(const onnx_call *c, int64_t total) {
    if (has_input(c, 1) && rank_of(input(c, 1))) return known_ints(c, input(c, 1));
    int64_t longest = known_int(c, 1, 1);
    if (longest < 1) {
        invalid(c, "split must be positive, not %" PRId64, longest);
        return CT_NO_DIMS;
    }
    int64_t count = total / longest + (total % longest != 0);
    if (count <= MOST_PARTS) return chunk_sizes(c, total, longest, count);
    unsupported(c, "it would make %" PRId64 " parts, and Cotan takes at most %d", count,
                MOST_PARTS);
    return CT_NO_DIMS;
}

static void split_to_sequence(onnx_call *c) {
    ct_tensor x = input(c, 0);
    int64_t axis = checked_axis(c, int_attribute(c, "axis", 0), rank_of(x));
    bool keeps_axis = has_input(c, 1) || int_attribute(c, "keepdims", 1);
    ct_dims sizes = part_sizes(c, ct_dim(x, axis));
    size_t count = (size_t)sizes.count;
    ct_value parts = count || ct_dim(x, axis) ? ct_split(x, axis, sizes) : CT_NONE;
    ct_tensor *items = call_alloc(c, count, sizeof *items);
    if (!items) return;
    for (size_t i = 0; i < count; i++)
        items[i] = keeps_axis ? ct_at(parts, i) : ct_squeeze(ct_at(parts, i), axis);
    c->out[0] = ct_list(c->ct, items, count);
}

static void concat_from_sequence(onnx_call *c) {
    sequence s = input_sequence(c);
    if (!s.count) invalid(c, "the sequence is empty, so the result has no shape");
    if (!s.items || !require_attribute(c, "axis")) return;
    c->out[0] = (int_attribute(c, "new_axis", 0) ? ct_stack : ct_concat)(
        s.items, s.count, int_attribute(c, "axis", 0));
}

static void optional(onnx_call *c) { c->out[0] = ct_tuple(c->ct, c->in, has_input(c, 0)); }

/* What the optional holds, or CT_NONE. A tensor or a sequence counts as one that holds it. */
static ct_value element(const onnx_call *c) {
    ct_value x = input(c, 0);
    if (ct_kind_of(x) != CT_KIND_TUPLE) return x;
    return ct_length(x) ? ct_at(x, 0) : CT_NONE;
}

static void has_element(onnx_call *c) {
    c->out[0] = ct_scalar(c->ct, CT_BOOL, element(c).context != NULL);
}

static void get_element(onnx_call *c) {
    c->out[0] = element(c);
    if (!c->out[0].context) invalid(c, "the optional is empty");
}

const onnx_op onnx_sequence_ops[] = {
    {"ConcatFromSequence", "V", "axis new_axis", .run = concat_from_sequence, .since = 11},
    {"Optional", "v", "type", .run = optional, .since = 15},
    {"OptionalGetElement", "V", "", .run = get_element, .since = 15},
    {"OptionalHasElement", "s", "", .run = has_element, .since = 15},
    {"SequenceAt", "VS", "", .run = item_at, .since = 11},
    {"SequenceConstruct", "V*", "", .run = construct, .since = 11},
    {"SequenceEmpty", "", "dtype", .run = construct, .since = 11},
    {"SequenceErase", "Vs", "", .run = erase, .since = 11},
    {"SequenceInsert", "VVs", "", .run = insert, .since = 11},
    {"SequenceLength", "S", "", .run = length, .since = 11},
    {"SplitToSequence", "Vs", "axis keepdims", .run = split_to_sequence, .since = 11},
    {0},
};
