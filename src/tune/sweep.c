#include "tune/setup.h"

#include <string.h>

static row_list part_of(row_list list, int64_t start, int64_t most) {
    return (row_list){list.rows + start, list.count - start < most ? list.count - start : most};
}

static bool request(feed *f, row_list list) {
    return feed_request(f, &(batch){.rows = list.rows, .count = list.count});
}

static bool sweep_window(const setup *s, const sweep *w, feed *f, row_list window) {
    request(f, part_of(window, 0, s->batch));
    for (int64_t at = 0; at < window.count && !ct_failed(s->ct); at += s->batch) {
        ct_scope scope = ct_scope_open(s->ct);
        ct_value taken = feed_take(f);
        if (at + s->batch < window.count) request(f, part_of(window, at + s->batch, s->batch));
        ct_value args[] = {ct_at(taken, 0), ct_at(taken, 1)};
        ct_value result = ct_failed(s->ct) ? CT_NONE : ct_call(w->f, args, 2);
        if (!ct_failed(s->ct)) w->visit(part_of(window, at, s->batch), result, w->user);
        ct_scope_close(scope);
    }
    return !ct_failed(s->ct);
}

bool run_sweep(const setup *s, const sweep *w) {
    int64_t size = WINDOW_BATCHES * s->batch;
    row_list sorted = all_rows(s->ct, part_of(w->rows, 0, size).count);
    feed *f = feed_new(s->ct, w->source);
    feed_share(f, s->mesh, s->batch);
    bool recording = ct_record(s->ct, false);
    for (int64_t at = 0; at < w->rows.count && !ct_failed(s->ct); at += size) {
        row_list window = part_of(w->rows, at, size);
        sorted.count = window.count;
        memcpy(sorted.rows, window.rows, (size_t)window.count * sizeof(int64_t));
        if (sort_by_length(s->ct, w->source, sorted) && sweep_window(s, w, f, sorted) &&
            w->end_window)
            w->end_window(window, w->user);
    }
    ct_record(s->ct, recording);
    feed_free(f);
    ct_free(s->ct, sorted.rows);
    return !ct_failed(s->ct);
}
