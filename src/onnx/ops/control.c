/* Subgraphs, branches and maps over sequences. */
#include "onnx/ops/control.h"

const onnx_graph *subgraph(const onnx_call *c, const char *name, size_t inputs, size_t outputs) {
    const onnx_attribute *a = find_attribute(c->node, name);
    const onnx_graph *g = a ? a->graph : NULL;
    if (!g)
        invalid(c, "it lacks the graph %s", name);
    else if (g->input_count != inputs || g->output_count != outputs)
        invalid(c, "%s has %zu inputs and %zu outputs, but needs %zu and %zu", name, g->input_count,
                g->output_count, inputs, outputs);
    return ct_failed(c->ct) ? NULL : g;
}

static ct_value empty_tuple(const onnx_call *c) { return ct_tuple(c->ct, NULL, 0); }

void unpack(ct_value tuple, ct_value *out) {
    for (size_t i = 0; i < ct_length(tuple); i++) out[i] = ct_at(tuple, i);
}

ct_value call_graph(const onnx_call *c, const onnx_graph *g, ct_value first, ct_value second,
                    size_t split) {
    ct_scope scope = ct_scope_open(c->ct);
    ct_value *args = ct_alloc(c->ct, g->input_count + g->output_count, sizeof *args);
    ct_value *results = args ? args + g->input_count : NULL, pair = CT_NONE;
    if (args) {
        unpack(first, args);
        unpack(second, args + ct_length(first));
    }
    if (args && run_graph(c->run, g, args, results))
        pair = ct_pair(ct_tuple(c->ct, results, split),
                       ct_tuple(c->ct, results + split, g->output_count - split));
    ct_free(c->ct, args);
    return ct_scope_return(scope, pair);
}

ct_tensor decided(const onnx_call *c, ct_tensor x, const char *why) {
    ct_tensor elements = ct_evaluate(x, ONNX_LARGEST_KEY);
    return elements.context ? elements : needs_data(c, why);
}

bool recover(const onnx_call *c) {
    /* Each level of nested subgraphs multiplies the tries. */
    enum { MOST_RETRIES = 4096 };
    ct_status code = ct_error_code(c->ct);
    if (code == CT_OK || code == CT_ERROR_MEMORY || code == CT_ERROR_INTERNAL) return false;
    ct_clear_error(c->ct);
    c->run->needs_data = NULL;
    if (++c->run->retries <= MOST_RETRIES) return true;
    needs_data(c, "its subgraphs have failed to compile too often");
    return false;
}

typedef struct branch {
    const onnx_call *call;
    const onnx_graph *graph;
} branch;

static ct_value run_branch(const ct_value *args, void *user) {
    (void)args;
    const branch *b = user;
    ct_value none = empty_tuple(b->call);
    return ct_at(call_graph(b->call, b->graph, none, none, 0), 1);
}

/* Branches that cannot both be compiled, as when their shapes differ, leave the condition to join
 * the plan's key. That is how a decoder chooses between its first step and later ones. */
static void run_if(onnx_call *c) {
    branch then = {c, subgraph(c, "then_branch", 0, c->output_count)};
    branch otherwise = {c, subgraph(c, "else_branch", 0, c->output_count)};
    ct_tensor condition = ct_reshape(c->in[0], CT_NO_DIMS);
    if (!then.graph || !otherwise.graph || ct_failed(c->ct)) return;

    if (!ct_evaluate(condition, 0).context) {
        unpack(ct_if(condition, ct_function_new(c->ct, 1, run_branch, &then, NULL),
                     ct_function_new(c->ct, 1, run_branch, &otherwise, NULL), CT_NONE),
               c->out);
        if (!recover(c)) return;
    }
    double chosen =
        ct_item(decided(c, condition, "data chooses between branches whose shapes may differ"));
    if (!ct_failed(c->ct)) unpack(run_branch(NULL, chosen != 0 ? &then : &otherwise), c->out);
}

static ct_value items_at(const onnx_call *c, size_t position, ct_value *room) {
    for (size_t i = 0; i < c->input_count; i++) {
        bool is_sequence = ct_kind_of(c->in[i]) == CT_KIND_LIST;
        if (is_sequence && ct_length(c->in[i]) != ct_length(c->in[0]))
            return invalid(c, "its sequences differ in length");
        room[i] = is_sequence ? ct_at(c->in[i], position) : c->in[i];
    }
    return ct_tuple(c->ct, room, c->input_count);
}

static void run_sequence_map(onnx_call *c) {
    const onnx_graph *body = subgraph(c, "body", c->input_count, c->output_count);
    size_t length = ct_length(c->in[0]);
    ct_value *args = call_alloc(c, c->input_count, sizeof *args),
             *items = call_alloc(c, length * c->output_count, sizeof *items);
    if (!body || !args || !items) return;
    for (size_t k = 0; k < length; k++) {
        ct_value results = ct_at(call_graph(c, body, items_at(c, k, args), empty_tuple(c), 0), 1);
        for (size_t i = 0; i < c->output_count; i++) items[i * length + k] = ct_at(results, i);
    }
    for (size_t i = 0; i < c->output_count; i++)
        c->out[i] = ct_list(c->ct, items + i * length, length);
}

const onnx_op onnx_control_ops[] = {
    {"If", "S", "then_branch else_branch", .run = run_if},
    {"Loop", "ssx*", "body", .run = run_loop,
     .limits = "The body's condition counts even if the node has none, as in ONNX Runtime"},
    {"Scan", "x*",
     "body num_scan_inputs directions scan_input_axes scan_input_directions scan_output_axes "
     "scan_output_directions",
     .run = run_scan, .since = 8, .limits = "No `sequence_lens` in opset 8"},
    {"SequenceMap", "Xx*", "body", .run = run_sequence_map, .since = 17},
    {0},
};
