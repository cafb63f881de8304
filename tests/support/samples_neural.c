#include "support/samples.h"

static ct_tensor softmax(ct_tensor x) { return ct_softmax(x, -1); }
static ct_tensor log_softmax(ct_tensor x) { return ct_log_softmax(x, 0); }

static ct_tensor cross_entropy(ct_tensor x, ct_tensor labels) {
    return ct_cross_entropy(x, labels, NULL);
}
static ct_tensor squared_error(ct_tensor a, ct_tensor b) { return ct_squared_error(a, b, NULL); }

const sample neural_samples[] = {
    {"softmax", softmax, .inputs = MATRICES ";x[2,0];x[2,4100]"},
    {"log_softmax", log_softmax, .inputs = MATRICES ";x[5]"},
    {"cross_entropy", .binary = cross_entropy, .inputs = "x[3]i[];x[6,4]i[6];x[2,3,5]i[2,3]"},
    {"squared_error", .binary = squared_error, .inputs = "x[]x[];x[4,3]x[4,3]"},
    {.name = NULL},
};
