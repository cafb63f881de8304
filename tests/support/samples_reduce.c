#include "support/samples.h"

#include <math.h>

static ct_tensor sum_all(ct_tensor x) { return ct_sum(x, CT_ALL_AXES, false); }
static ct_tensor sum_rows(ct_tensor x) { return ct_sum(x, CT_DIMS(-1), true); }
static ct_tensor sum_columns(ct_tensor x) { return ct_sum(x, CT_DIMS(0), false); }
static ct_tensor sum_outer(ct_tensor x) { return ct_sum(x, CT_DIMS(0, 2), false); }
static ct_tensor mean_middle(ct_tensor x) { return ct_mean(x, CT_DIMS(1), true); }
static ct_tensor max_rows(ct_tensor x) { return ct_max(x, CT_DIMS(1), false); }
static ct_tensor min_columns(ct_tensor x) { return ct_min(x, CT_DIMS(0), false); }
static ct_tensor argmax(ct_tensor x) { return ct_argmax(x, 1, false); }
static ct_tensor argmin(ct_tensor x) { return ct_argmin(x, 1, true); }
static ct_tensor prod(ct_tensor x) { return ct_prod(x, CT_DIMS(0, -1), false); }
static ct_tensor any(ct_tensor x) { return ct_any(x, CT_DIMS(1), false); }
static ct_tensor all(ct_tensor x) { return ct_all(x, CT_DIMS(0), true); }
static ct_tensor variance(ct_tensor x) { return ct_variance(x, CT_DIMS(1), 0.5, false); }
static ct_tensor logsumexp(ct_tensor x) { return ct_logsumexp(x, CT_DIMS(1), true); }
static ct_tensor norm_1(ct_tensor x) { return ct_norm(x, CT_DIMS(0), 1, false); }
static ct_tensor norm_2(ct_tensor x) { return ct_norm(x, CT_ALL_AXES, 2, false); }
static ct_tensor norm_p(ct_tensor x) { return ct_norm(x, CT_DIMS(1), 4.5, true); }
static ct_tensor norm_max(ct_tensor x) { return ct_norm(x, CT_DIMS(1), INFINITY, true); }
static ct_tensor cumsum(ct_tensor x) { return ct_cumsum(x, 1, false, false); }
static ct_tensor cumsum_back(ct_tensor x) { return ct_cumsum(x, 0, true, true); }
static ct_tensor sort(ct_tensor x) { return ct_sort(x, 1, true); }
static ct_tensor argsort(ct_tensor x) { return ct_argsort(x, 0, false); }
static ct_tensor top_k(ct_tensor x) { return ct_at(ct_top_k(x, 1, 2, true), 0); }

const sample reduce_samples[] = {
    {"sum of all", sum_all, .inputs = UNARY("x"), .integers = true},
    {"sum of rows", sum_rows, .inputs = MATRICES ";x[2,0];x[0,2]", .integers = true},
    {"sum of columns", sum_columns, .inputs = MATRICES ";x[2,0];x[0,2]", .integers = true},
    {"sum of outer axes", sum_outer, .inputs = "x[3,4,5];x[40,2,33];x[3,4,5,6]", .integers = true},
    {"mean", mean_middle, .inputs = "x[3,4,5];x[40,30,33];x[0,2,2]"},
    {"max", max_rows, .inputs = MATRICES ";x[0,2]", .integers = true},
    {"min", min_columns, .inputs = MATRICES, .integers = true},
    {"argmax", argmax, .inputs = "x[4,7];x[2,5,3];x[0,2]", .integers = true},
    {"argmin", argmin, .inputs = "x[4,7];x[2,5,3];x[0,2]", .integers = true},
    {"prod", prod, .inputs = "x[1,1];x[2,3];x[1,2,5];x[0,2,3];x[2,0,3]", .integers = true},
    {"any", any, .inputs = "b[9,2];b[2,0]"},
    {"all", all, .inputs = "b[2,9];b[0,2]"},
    {"variance", variance, .inputs = "x[2,1];x[3,4,5];x[2,300];x[0,2]"},
    {"logsumexp", logsumexp, .inputs = "x[2,1];x[3,4,5];x[2,300];x[0,2]"},
    {"norm 1", norm_1, .inputs = "x[5,3];x[0,2]"},
    {"norm 2", norm_2, .inputs = "x[];x[3,4];x[300];x[0,2]"},
    {"norm p", norm_p, .inputs = "x[3,4,2];x[0,2];x[2,0]"},
    {"norm infinity", norm_max, .inputs = "x[3,4];x[2,0]"},
    {"cumsum", cumsum, .inputs = "x[2,1];x[2,19];x[2,3,70];x[2,0]", .integers = true},
    {"cumsum from the end", cumsum_back, .inputs = "x[1];x[5,3];x[0]", .integers = true},
    {"sort", sort, .inputs = "x[2,1];x[2,5,3];x[2,0];x[0,2]", .integers = true},
    {"argsort", argsort, .inputs = "x[7,2];b[9]", .integers = true},
    {"top_k", top_k, .inputs = "x[3,2];x[2,40,2];x[0,2]", .integers = true},
    {.name = NULL},
};
