/* Every public header and options macro as C++, and a program that links and trains. */
#define CHECK_DEFAULTS(type, defaults, name)                                                       \
    const type name = defaults;                                                                    \
    static_assert(sizeof name.size == sizeof(size_t), #type " must start with its size");
#include "every_header.inc"

#include <cmath>
#include <cstdio>
#include <vector>

static ct_value loss(const ct_value *in, void *user) {
    ct_tensor prediction = ct_call1(*static_cast<const ct_function *>(user), in[0]);
    return ct_mean(ct_square(ct_sub(prediction, in[1])), CT_ALL_AXES, false);
}

/* The line through them is y = 2 x + 1. */
static double fit_and_predict(ct_context *ct, double x) {
    const std::vector<double> xs = {-1, 0, 1, 2}, ys = {-1, 1, 3, 5};
    const auto column = CT_DIMS(xs.size(), 1);
    const ct_value batch[] = {ct_tensor_new(ct, CT_F64, column, xs.data()),
                              ct_tensor_new(ct, CT_F64, column, ys.data())};

    ct_layer_options layer_options = CT_LAYER_DEFAULTS;
    layer_options.dtype = CT_F64;
    ct_function line = ct_linear_layer("line", ct_key(ct, 0), 1, 1, &layer_options);
    ct_sgd_options sgd_options = CT_SGD_DEFAULTS;
    sgd_options.learning_rate = 0.2;
    ct_function step =
        ct_trainer(ct_function_new(ct, 2, loss, &line, nullptr), ct_sgd(ct, &sgd_options), nullptr);
    for (int i = 0; i < 100; i++) ct_drop(ct_call(step, batch, 2));

    ct_tensor y = ct_call1(line, ct_full(ct, CT_F64, CT_DIMS(1, 1), x));
    return ct_item(ct_clip(ct_reshape(y, CT_NO_DIMS), CT_NONE, CT_NONE));
}

int main() {
    ct_context *ct = ct_context_new(&checked_CT_CONTEXT_DEFAULTS);
    double y = fit_and_predict(ct, 10);
    std::printf("y(10) = %g %s\n", y, ct_error_message(ct));
    ct_context_free(ct);
    return std::fabs(y - 21) < 1e-6 ? 0 : 1;
}
