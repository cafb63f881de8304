/* A run's report: one page with no script, and its curves as SVG. */
#include "data/atomic_file.h"
#include "tune/run.h"
#include "tune/text_buffer.h"

#include <math.h>
#include <string.h>

/* The plot's area, within a picture of 720 by 300. */
enum { LEFT = 70, TOP = 15, WIDTH = 620, HEIGHT = 240, TICKS = 6 };

static const char head[] =
    "<!doctype html>\n<html lang=en><meta charset=utf-8>"
    "<meta name=viewport content='width=device-width'><title>Fine-tuning report</title><style>"
    ":root{color-scheme:light dark}body{font:15px system-ui,sans-serif;max-width:720px;"
    "margin:2em auto;padding:0 1em}svg{width:100%}text{font-size:12px;fill:currentColor}"
    "line{stroke:#8884}polyline{fill:none;stroke-width:1.5}th{text-align:left;padding-right:2em}"
    ".training{stroke:#2a78c8;color:#2a78c8}.validation{stroke:#d9701a;color:#d9701a;fill:#d9701a}"
    "polyline.validation{fill:none}</style><h1>Fine-tuning report</h1>\n";

static void append_escaped(text_buffer *b, const char *text) {
    for (; *text; text++)
        if (*text == '<' || *text == '&')
            append_text(b, *text == '<' ? "&lt;" : "&amp;");
        else
            append_bytes(b, text, 1);
}

/* Each # in the pattern takes the next number. */
static void append_filled(text_buffer *b, const char *pattern, const double *numbers) {
    for (; *pattern; pattern++)
        if (*pattern == '#')
            append_number(b, *numbers, *numbers >= 1e3 && *numbers < 1e8 ? 8 : 4), numbers++;
        else
            append_bytes(b, pattern, 1);
}

typedef struct series {
    json_t *points;
    size_t column; /* In a validation point, or 0 for the training loss. */
} series;

typedef struct chart {
    text_buffer *page;
    double steps, stride, high;
} chart;

static double value_at(series s, size_t i) {
    json_t *point = json_array_get(s.points, i);
    return json_number_value(s.column ? json_array_get(point, s.column) : point);
}

/* The pattern takes each point's two coordinates. */
static void draw_points(const chart *c, series s, const char *pattern) {
    for (size_t i = 0; i < json_array_size(s.points); i++) {
        double step = s.column ? json_number_value(json_array_get(json_array_get(s.points, i), 0))
                               : fmin((double)(i + 1) * c->stride, c->steps);
        double at[] = {LEFT + WIDTH * step / c->steps,
                       TOP + HEIGHT * (1 - value_at(s, i) / c->high)};
        append_filled(c->page, pattern, at);
    }
}

static void draw_series(const chart *c, series s) {
    append_text(c->page, s.column ? "<polyline class=validation points='"
                                  : "<polyline class=training points='");
    draw_points(c, s, "#,# ");
    append_text(c->page, "'/>");
    if (s.column) draw_points(c, s, "<circle class=validation r=2 cx=# cy='#'/>");
}

/* The least of 1, 2 and 5 times a power of ten that parts the range into at most TICKS. */
static double tick_for(double range) {
    double least = range / TICKS, unit = pow(10, floor(log10(least)));
    return unit * (least <= unit ? 1 : least <= 2 * unit ? 2 : least <= 5 * unit ? 5 : 10);
}

static void draw_axes(const chart *c, double tick) {
    for (int i = 0; i <= TICKS && i <= round(c->high / tick); i++) {
        double y = TOP + HEIGHT * (1 - i * tick / c->high);
        append_filled(c->page,
                      "<line x1=# x2=# y1=# y2='#'/><text x=# y=# text-anchor=end>#</text>",
                      (double[]){LEFT, LEFT + WIDTH, y, y, LEFT - 8, y + 4, i * tick});
    }
    double period = fmax(1, tick_for(c->steps));
    for (int i = 0; i * period <= c->steps; i++)
        append_filled(
            c->page, "<text x=# y=# text-anchor=middle>#</text>",
            (double[]){LEFT + WIDTH * i * period / c->steps, TOP + HEIGHT + 18, i * period});
    append_filled(c->page, "<text x=# y=# text-anchor=middle>step</text>",
                  (double[]){LEFT + WIDTH / 2.0, TOP + HEIGHT + 38});
}

static void draw_chart(chart c, const char *heading, const series *all, size_t count) {
    for (size_t k = 0; k < count; k++)
        for (size_t i = 0; i < json_array_size(all[k].points); i++)
            c.high = fmax(c.high, value_at(all[k], i));
    if (c.high == 0) c.high = 1;
    double tick = tick_for(c.high);
    c.high = tick * ceil(c.high / tick);
    append_text(c.page, heading);
    append_text(c.page, "<svg viewBox='0 0 720 300' role=img>");
    draw_axes(&c, tick);
    for (size_t k = 0; k < count; k++) draw_series(&c, all[k]);
    append_text(c.page, "</svg>\n");
}

static void append_row(text_buffer *b, const char *name, const char *text, json_t *value) {
    append_text(b, "<tr><th>");
    append_escaped(b, name);
    append_text(b, "<td>");
    if (json_is_number(value))
        append_number(b, json_number_value(value), json_is_real(value) ? 5 : 17);
    else if (json_is_boolean(value))
        append_text(b, json_is_true(value) ? "yes" : "no");
    else if (text || json_is_string(value))
        append_escaped(b, text ? text : json_string_value(value));
    append_text(b, "\n");
}

static void append_table(text_buffer *b, const run *r) {
    append_text(b, "<h2>The run</h2><table>\n");
    append_row(b, "model", r->setup.task.model_path, NULL);
    append_row(b, "data", r->setup.task.options.data, NULL);
    json_t *best = json_object_get(r->history, "best"), *value;
    static const char *const names[] = {"best step", "its validation loss", "its accuracy"};
    for (size_t i = 0; i < 3; i++)
        if (json_is_number(json_array_get(best, i)))
            append_row(b, names[i], NULL, json_array_get(best, i));
    const char *key;
    json_object_foreach(json_object_get(r->history, "settings"), key, value) {
        append_row(b, key, NULL, value);
    }
    append_text(b, "</table></html>\n");
}

bool write_curves(const run *r, const char *path) {
    text_buffer page = {.ct = r->setup.ct};
    json_t *validation = json_object_get(r->history, "validation");
    chart c = {&page, (double)r->step, json_number_value(json_object_get(r->history, "stride")), 0};
    append_text(&page, head);
    draw_chart(c,
               json_array_size(validation) ? "<h2>Loss in <span class=training>training</span> and "
                                             "<span class=validation>validation</span></h2>"
                                           : "<h2>Loss in training</h2>",
               (series[]){{json_object_get(r->history, "loss"), 0}, {validation, 1}}, 2);
    c.high = 1;
    if (json_is_number(json_array_get(json_array_get(validation, 0), 2)))
        draw_chart(c, "<h2>Accuracy in validation</h2>", &(series){validation, 2}, 1);
    append_table(&page, r);

    atomic_file file = atomic_open(page.ct, path);
    atomic_write(&file, page.bytes.data, page.bytes.size);
    ct_free(page.ct, page.bytes.data);
    return atomic_finish(&file);
}
