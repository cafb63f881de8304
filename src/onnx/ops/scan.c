#include "onnx/ops/control.h"

typedef struct scanner {
    const onnx_call *call;
    const onnx_graph *body;
    size_t state_count, input_count, output_count;
} scanner;

/* One of the attributes with an entry for each scanned input or output. Absent, all are 0. */
static int64_t entry(const onnx_call *c, const char *name, size_t index, size_t count) {
    ct_dims list = ints_attribute(c, name);
    if ((size_t)list.count == count) return list.values[index];
    if (list.count) invalid(c, "%s needs %zu entries", name, count);
    return 0;
}

static ct_tensor flipped_if(int64_t backwards, ct_tensor x) {
    return backwards ? ct_flip(x, CT_DIMS(0)) : x;
}

static ct_value run_body(const ct_value *args, void *user) {
    const scanner *s = user;
    return call_graph(s->call, s->body, args[0], args[1], s->state_count);
}

/* From the states and the scanned inputs, the last states and the stacked outputs. */
static ct_value scan_sequences(scanner *s, const ct_value *in) {
    const onnx_call *c = s->call;
    ct_value *items =
        call_alloc(c, s->state_count + s->input_count + s->output_count, sizeof *items);
    if (!items) return CT_NONE;
    const char *directions = c->version < 9 ? "directions" : "scan_input_directions";
    for (size_t i = 0; i < s->input_count; i++)
        items[i] = flipped_if(
            entry(c, directions, i, s->input_count),
            move_axis(in[s->state_count + i], entry(c, "scan_input_axes", i, s->input_count), 0));
    ct_value result =
        ct_scan(ct_function_new(c->ct, 2, run_body, s, NULL), ct_tuple(c->ct, in, s->state_count),
                ct_tuple(c->ct, items, s->input_count), NULL);
    unpack(ct_at(result, 0), items);
    for (size_t i = 0; i < s->output_count; i++)
        items[s->state_count + i] =
            move_axis(flipped_if(entry(c, "scan_output_directions", i, s->output_count),
                                 ct_at(ct_at(result, 1), i)),
                      0, entry(c, "scan_output_axes", i, s->output_count));
    return ct_tuple(c->ct, items, s->state_count + s->output_count);
}

/* In opset 8 everything has a batch axis first, over which an outer scan goes. */
static ct_value scan_sample(const ct_value *args, void *user) {
    scanner *s = user;
    ct_value *in = call_alloc(s->call, s->state_count + s->input_count, sizeof *in);
    if (!in) return CT_NONE;
    unpack(args[1], in);
    return ct_pair(CT_NONE, scan_sequences(s, in));
}

void run_scan(onnx_call *c) {
    size_t first = c->version < 9, given = c->input_count - (c->input_count ? first : 0);
    int64_t scanned = int_attribute(c, "num_scan_inputs", 0);
    if (first && has_input(c, 0)) unsupported(c, "sequence_lens is not implemented");
    if (scanned < 1 || (size_t)scanned > given || given - (size_t)scanned > c->output_count)
        invalid(c, "num_scan_inputs does not fit its inputs and outputs");
    size_t states = given - (size_t)scanned;
    scanner s = {c, subgraph(c, "body", given, c->output_count), states, (size_t)scanned,
                 c->output_count - states};
    if (!s.body) return;
    unpack(first ? ct_at(ct_scan(ct_function_new(c->ct, 2, scan_sample, &s, NULL), CT_NONE,
                                 ct_tuple(c->ct, c->in + 1, given), NULL),
                         1)
                 : scan_sequences(&s, c->in),
           c->out);
}
