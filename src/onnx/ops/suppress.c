/* Non-maximum suppression of a detector's boxes. */
#include "onnx/ops/shapes.h"

#include <math.h>

typedef struct interval {
    double low, high;
} interval;

typedef struct box {
    interval sides[2];
} box;

typedef struct criteria {
    int64_t most; /* For each image and class. */
    double overlap, score;
    bool has_score, in_f32;
} criteria;

/* A row of the result. */
typedef struct selection {
    int64_t image, class_index, box;
} selection;

/* NULL on failure. */
static box *read_boxes(const onnx_call *c) {
    const double *numbers = read_data(c, input(c, 0), CT_F64);
    bool centered = int_attribute(c, "center_point_box", 0);
    size_t count = (size_t)ct_count(input(c, 0)) / 4;
    box *boxes = call_alloc(c, count, sizeof *boxes);
    if (!numbers || !boxes) return NULL;
    for (size_t i = 0; i < count; i++) {
        for (size_t side = 0; side < 2; side++) {
            double a = numbers[4 * i + side], b = numbers[4 * i + side + 2];
            boxes[i].sides[side] =
                centered ? (interval){a - b / 2, a + b / 2} : (interval){fmin(a, b), fmax(a, b)};
        }
    }
    return boxes;
}

static double shared_area(const box *a, const box *b) {
    double area = 1;
    for (int i = 0; i < 2; i++) {
        interval s = a->sides[i], t = b->sides[i];
        area *= fmax(fmin(s.high, t.high) - fmax(s.low, t.low), 0);
    }
    return area;
}

static bool overlaps(const box *a, const box *b, const criteria *rules) {
    double shared = shared_area(a, b);
    if (shared <= 0) return false;
    double ratio = shared / (shared_area(a, a) + shared_area(b, b) - shared);
    /* Rounded as the threshold was, so that one which equals it does not exceed it. */
    return (rules->in_f32 ? (float)ratio : ratio) > rules->overlap;
}

/* The boxes of one image, with their scores for one class, and their order from the best down. */
typedef struct candidates {
    const box *boxes;
    const double *scores;
    const int64_t *order;
    int64_t count, image, class_index;
} candidates;

/* Returns how many it has selected. */
static int64_t select_boxes(const candidates *from, const criteria *rules, selection *out) {
    int64_t count = 0;
    for (int64_t i = 0; i < from->count && count < rules->most; i++) {
        int64_t next = from->order[i];
        bool kept = !rules->has_score || from->scores[next] > rules->score;
        for (int64_t j = 0; kept && j < count; j++)
            kept = !overlaps(&from->boxes[out[j].box], &from->boxes[next], rules);
        if (kept) out[count++] = (selection){from->image, from->class_index, next};
    }
    return count;
}

static void non_max_suppression(onnx_call *c) {
    ct_tensor scores = input(c, 1);
    if (!has_rank(c, scores, 3, "scores")) return;
    int64_t classes = ct_dim(scores, 1), each = ct_dim(scores, 2), total = ct_count(scores);
    if (!has_shape(c, input(c, 0), CT_DIMS(ct_dim(scores, 0), each, 4), "boxes")) return;
    const box *boxes = read_boxes(c);
    const double *values = read_data(c, scores, CT_F64);
    const int64_t *order = read_data(c, ct_argsort(scores, -1, true), CT_I64);
    criteria rules = {known_int(c, 2, 0), known_real(c, 3, 0), known_real(c, 4, 0), has_input(c, 4),
                      ct_dtype_of(scores) == CT_F32};
    if (!(rules.overlap >= 0 && rules.overlap <= 1))
        invalid(c, "iou_threshold must be from 0 to 1, not %g", rules.overlap);
    selection *selected = call_alloc(c, (size_t)total, sizeof *selected);
    if (!boxes || !values || !order || !selected) return;

    int64_t count = 0;
    for (int64_t at = 0; at < total; at += each) {
        int64_t image = at / each / classes, class_index = at / each % classes;
        candidates from = {boxes + image * each, values + at, order + at, each, image, class_index};
        count += select_boxes(&from, &rules, selected + count);
    }
    c->out[0] = ct_tensor_new(c->ct, CT_I64, CT_DIMS(count, 3), selected);
}

const onnx_op onnx_suppress_ops[] = {
    {"NonMaxSuppression", "SSsss", "center_point_box", .run = non_max_suppression, .since = 10,
     .limits = "Eager"},
    {0},
};
