#include "nn/line_search.h"

#include <float.h>
#include <math.h>
#include <stdbool.h>

enum { MAX_TRIALS = 25 };
static const double least_decrease = 1e-4, most_slope = 0.9;

/* The minimum of the cubic through two points, kept within a range. If it has none, or a point is
 * not finite, the middle of the range. */
static double interpolate(line_point a, line_point b, double low, double high) {
    double d1 = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.step - b.step);
    double d2 = copysign(sqrt(d1 * d1 - a.slope * b.slope), b.step - a.step);
    double step = b.step - (b.step - a.step) * (b.slope + d2 - d1) / (b.slope - a.slope + 2 * d2);
    return isnan(step) ? (low + high) / 2 : fmin(fmax(step, low), high);
}

/* It never comes close to an end twice running, so that the interval keeps shrinking. */
static double step_inside(line_search *s, line_point start) {
    double low = fmin(s->best.step, s->bound.step), high = fmax(s->best.step, s->bound.step);
    if ((high - low) * -start.slope <= DBL_EPSILON * fabs(start.loss)) return 0;
    double step = interpolate(s->best, s->bound, low, high), margin = (high - low) / 10;
    double safe = fmin(fmax(step, low + margin), high - margin);
    bool allowed = step != safe && step > low && step < high && s->crowded == 0;
    s->crowded = allowed;
    return allowed ? step : safe;
}

void line_search_advance(line_search *s, line_point start, double loss, double slope) {
    if (s->trials == 0) {
        s->best = start;
        s->bound.step = INFINITY;
    }
    line_point p = {s->next, loss, slope}, earlier = s->best;
    bool better = isfinite(loss) && isfinite(slope) && loss < earlier.loss &&
                  loss <= start.loss + least_decrease * p.step * start.slope;
    *(better ? &s->best : &s->bound) = p;
    if (better && (slope > 0) == (s->bound.step > p.step)) s->bound = earlier;

    if (++s->trials == MAX_TRIALS || (better && fabs(slope) <= most_slope * -start.slope))
        s->next = 0;
    else if (isinf(s->bound.step))
        s->next = interpolate(earlier, p, p.step + 0.01 * (p.step - earlier.step), 10 * p.step);
    else
        s->next = step_inside(s, start);
}
