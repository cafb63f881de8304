#include "support/samples.h"

static ct_tensor sum_all(ct_tensor x) { return ct_sum(x, CT_ALL_AXES, false); }
static ct_tensor sum_rows(ct_tensor x) { return ct_sum(x, CT_DIMS(-1), true); }
static ct_tensor sum_columns(ct_tensor x) { return ct_sum(x, CT_DIMS(0), false); }
static ct_tensor sum_outer(ct_tensor x) { return ct_sum(x, CT_DIMS(0, 2), false); }
static ct_tensor mean_middle(ct_tensor x) { return ct_mean(x, CT_DIMS(1), true); }
static ct_tensor max_rows(ct_tensor x) { return ct_max(x, CT_DIMS(1), false); }
static ct_tensor min_columns(ct_tensor x) { return ct_min(x, CT_DIMS(0), false); }
static ct_tensor argmax(ct_tensor x) { return ct_argmax(x, 1, false); }

const sample reduce_samples[] = {
    {"sum of all", sum_all, .inputs = UNARY("x"), .integers = true},
    {"sum of rows", sum_rows, .inputs = MATRICES ";x[2,0];x[0,2]", .integers = true},
    {"sum of columns", sum_columns, .inputs = MATRICES ";x[2,0];x[0,2]", .integers = true},
    {"sum of outer axes", sum_outer, .inputs = "x[3,4,5];x[40,2,33];x[3,4,5,6]", .integers = true},
    {"mean", mean_middle, .inputs = "x[3,4,5];x[40,30,33];x[0,2,2]"},
    {"max", max_rows, .inputs = MATRICES ";x[0,2]", .integers = true},
    {"min", min_columns, .inputs = MATRICES, .integers = true},
    {"argmax", argmax, .inputs = "x[4,7];x[2,5,3];x[0,2]", .integers = true},
    {.name = NULL},
};
