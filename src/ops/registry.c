#include "base/util.h"
#include "ops/ops.h"

#include <string.h>

static const op_def *const *const families[] = {
    builtin_ops,
    /* Elementwise. */
    arithmetic_ops,
    bound_ops,
    rounding_ops,
    logic_ops,
    math_ops,
    trigonometry_ops,
    activation_ops,
    select_ops,
    /* Along axes. */
    reduce_ops,
    statistics_ops,
    cumsum_ops,
    sort_ops,
    /* Moving elements. */
    shape_ops,
    slice_ops,
    join_ops,
    index_ops,
    label_ops,
    untake_ops,
    put_ops,
    locate_ops,
    merge_ops,
    bag_ops,
    /* Products and windows. */
    matmul_ops,
    packed_ops,
    solve_ops,
    conv_ops,
    pool_ops,
    /* For neural networks. */
    random_ops,
    softmax_ops,
    norm_ops,
    attention_ops,
    cross_entropy_ops,
    /* Between ranks. */
    collective_ops,
    /* The compiler's own. */
    sparse_ops,
    mark_ops,
    adam_ops,
    region_ops,
    control_ops,
    blocks_ops,
    row_fusion_ops,
    box_ops,
};

const op_def *op_at(size_t index) {
    for (size_t family = 0; family < COUNT_OF(families); family++)
        for (const op_def *const *op = families[family]; *op; op++)
            if (!index--) return *op;
    return NULL;
}

const op_def *op_find(const char *name, size_t length) {
    for (size_t family = 0; family < COUNT_OF(families); family++)
        for (const op_def *const *op = families[family]; *op; op++)
            if (strncmp((*op)->name, name, length) == 0 && !(*op)->name[length]) return *op;
    return NULL;
}
