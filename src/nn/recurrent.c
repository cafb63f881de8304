/* LSTM and GRU, and their layers. The inputs' share of the gates is one product ahead of the scan.
 */
#include "nn/layer.h"

typedef struct cell {
    const char *name;
    int64_t gates;
    bool has_memory; /* The state is (h, c), and not h alone. */
    /* From a step's two shares of the gates, and the state, to the next state. */
    ct_value (*next)(ct_tensor from_input, ct_tensor from_hidden, ct_value state);
} cell;

static ct_tensor gate(ct_tensor gates, int64_t index, ct_tensor h) {
    return ct_slice(gates, 1, index * ct_dim(h, 1), (index + 1) * ct_dim(h, 1));
}

static ct_value lstm_next(ct_tensor from_input, ct_tensor from_hidden, ct_value state) {
    enum { INPUT, FORGET, CANDIDATE, OUTPUT };
    ct_tensor z = ct_add(from_input, from_hidden), c = ct_at(state, 1);
    ct_tensor kept = ct_mul(ct_sigmoid(gate(z, FORGET, c)), c);
    c = ct_add(kept, ct_mul(ct_sigmoid(gate(z, INPUT, c)), ct_tanh(gate(z, CANDIDATE, c))));
    return ct_pair(ct_mul(ct_sigmoid(gate(z, OUTPUT, c)), ct_tanh(c)), c);
}

static ct_value gru_next(ct_tensor from_input, ct_tensor from_hidden, ct_value h) {
    enum { RESET, UPDATE, CANDIDATE };
    ct_tensor reset = ct_sigmoid(ct_add(gate(from_input, RESET, h), gate(from_hidden, RESET, h)));
    ct_tensor update =
        ct_sigmoid(ct_add(gate(from_input, UPDATE, h), gate(from_hidden, UPDATE, h)));
    ct_tensor recalled = ct_mul(reset, gate(from_hidden, CANDIDATE, h));
    ct_tensor candidate = ct_tanh(ct_add(gate(from_input, CANDIDATE, h), recalled));
    return ct_add(candidate, ct_mul(update, ct_sub(h, candidate)));
}

static const cell lstm = {"lstm", 4, true, lstm_next}, gru = {"gru", 3, false, gru_next};

static ct_tensor output_of(const cell *c, ct_value state) {
    return c->has_memory ? ct_at(state, 0) : state;
}

/* (hidden weight, hidden bias, state, the input's share of the gates) -> state, h */
static ct_value step(const ct_value *args, void *user) {
    const cell *c = user;
    ct_tensor from_hidden = layer_affine(output_of(c, args[2]), args[0], args[1]);
    ct_value state = c->next(args[3], from_hidden, args[2]);
    return ct_pair(state, output_of(c, state));
}

/* An operand that is left out passes. */
static void check_operand(const cell *c, const char *what, ct_tensor given, ct_tensor x,
                          ct_dims shape) {
    if (!given.context || !check_tensor(x.context, c->name, what, given)) return;
    if (ct_dtype_of(given) == ct_dtype_of(x) && same_dims(ct_shape(given), shape)) return;
    ct_fail(x.context, CT_ERROR_ARGUMENT, "%s: %s is %s, but must be %s", c->name, what,
            describe(given).text, describe_type(ct_dtype_of(x), shape).text);
}

static ct_value first_state(const cell *c, ct_value given, ct_tensor x, ct_dims shape) {
    ct_context *ct = x.context;
    if (!given.context) {
        ct_tensor zeros = ct_full(ct, ct_dtype_of(x), shape, 0);
        return c->has_memory ? ct_pair(zeros, zeros) : zeros;
    }
    if (c->has_memory && (ct_kind_of(given) != CT_KIND_TUPLE || ct_length(given) != 2))
        return ct_fail(ct, CT_ERROR_ARGUMENT, "%s: the state must be the pair (h, c)", c->name);
    ct_tensor parts[2];
    for (size_t i = 0; i <= c->has_memory; i++) {
        ct_tensor part = c->has_memory ? ct_at(given, i) : given;
        if (check_tensor(ct, c->name, "the state", part))
            check_operand(c, "the state", part, x, shape);
        parts[i] = ct_kind_of(part) == CT_KIND_VARIABLE ? ct_read(part) : part;
    }
    return c->has_memory ? ct_pair(parts[0], parts[1]) : parts[0];
}

static bool check_sequence(const cell *c, ct_context *ct, ct_tensor x, ct_tensor input_weight,
                           ct_tensor hidden_weight, const ct_recurrent_options *o) {
    if (!check_tensor(ct, c->name, "the input", x) ||
        !check_tensor(ct, c->name, "the input weight", input_weight) ||
        !check_tensor(ct, c->name, "the hidden weight", hidden_weight))
        return false;
    if (ct_shape(x).count != 3 || !ct_dtype_is_float(ct_dtype_of(x)) ||
        ct_shape(hidden_weight).count != 2)
        ct_fail(ct, CT_ERROR_ARGUMENT,
                "%s: it takes floats [steps, batch, inputs] and a matrix of hidden weights, not %s "
                "and %s",
                c->name, describe(x).text, describe(hidden_weight).text);
    int64_t hidden = ct_dim(hidden_weight, 0), width = c->gates * hidden;
    check_operand(c, "the hidden weight", hidden_weight, x, CT_DIMS(hidden, width));
    check_operand(c, "the input weight", input_weight, x, CT_DIMS(ct_dim(x, 2), width));
    check_operand(c, "the input bias", o->input_bias, x, CT_DIMS(width));
    check_operand(c, "the hidden bias", o->hidden_bias, x, CT_DIMS(width));
    return !ct_failed(ct);
}

static ct_value run(const cell *c, ct_tensor x, ct_tensor input_weight, ct_tensor hidden_weight,
                    const ct_recurrent_options *options) {
    ct_context *ct = x.context ? x.context : input_weight.context;
    ct_recurrent_options o = CT_RECURRENT_DEFAULTS;
    cti_read_options(ct, c->name, options, &o);
    ct_scope scope = ct_scope_open(ct);
    if (!check_sequence(c, ct, x, input_weight, hidden_weight, &o))
        return ct_scope_return(scope, x);

    ct_value state = first_state(c, o.state, x, CT_DIMS(ct_dim(x, 1), ct_dim(hidden_weight, 0)));
    ct_function body = ct_bind(ct_function_new(ct, 4, step, (void *)c, NULL),
                               (ct_value[]){hidden_weight, o.hidden_bias}, 2);
    ct_scan_options order = CT_SCAN_DEFAULTS;
    order.reverse = o.reverse;
    ct_value both = ct_scan(body, state, layer_affine(x, input_weight, o.input_bias), &order);
    return ct_scope_return(scope, ct_pair(ct_at(both, 1), ct_at(both, 0)));
}

ct_value ct_lstm(ct_tensor x, ct_tensor input_weight, ct_tensor hidden_weight,
                 const ct_recurrent_options *options) {
    return run(&lstm, x, input_weight, hidden_weight, options);
}

ct_value ct_gru(ct_tensor x, ct_tensor input_weight, ct_tensor hidden_weight,
                const ct_recurrent_options *options) {
    return run(&gru, x, input_weight, hidden_weight, options);
}

enum { INPUT_WEIGHT, HIDDEN_WEIGHT, INPUT_BIAS, HIDDEN_BIAS };

typedef struct recurrent_layer {
    layer base;
    const cell *cell;
    bool reverse;
} recurrent_layer;

static ct_value recur(const layer_call *call) {
    const recurrent_layer *l = call->layer;
    const ct_variable *v = call->variables;
    ct_recurrent_options o = {sizeof o, v[INPUT_BIAS], v[HIDDEN_BIAS], .reverse = l->reverse};
    ct_tensor x = layer_input(call, &o.state);
    ct_value both = run(l->cell, x, v[INPUT_WEIGHT], v[HIDDEN_WEIGHT], &o);
    return ct_kind_of(call->x) == CT_KIND_TUPLE ? both : ct_at(both, 0);
}

static ct_function new_recurrent_layer(layer_builder b, const cell *c, int64_t inputs,
                                       int64_t hidden) {
    if (layer_check_size(&b, "inputs", inputs) && layer_check_size(&b, "hidden", hidden)) {
        int64_t width = c->gates * hidden;
        ct_function uniform = layer_uniform(&b, (double)hidden);
        layer_add_weight(&b, "input_weight", CT_DIMS(inputs, width), uniform);
        layer_add_weight(&b, "hidden_weight", CT_DIMS(hidden, width), uniform);
        layer_add_bias(&b, "input_bias", width, uniform);
        layer_add_bias(&b, "hidden_bias", width, uniform);
    }
    recurrent_layer l = {{.forward = recur}, c, b.options.reverse};
    return layer_end(&b, &l.base, sizeof l);
}

ct_function ct_lstm_layer(const char *name, ct_tensor key, int64_t inputs, int64_t hidden,
                          const ct_layer_options *options) {
    return new_recurrent_layer(layer_begin("lstm_layer", name, key, options), &lstm, inputs,
                               hidden);
}

ct_function ct_gru_layer(const char *name, ct_tensor key, int64_t inputs, int64_t hidden,
                         const ct_layer_options *options) {
    return new_recurrent_layer(layer_begin("gru_layer", name, key, options), &gru, inputs, hidden);
}
