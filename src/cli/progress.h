/* Shows how training goes, and turns Ctrl-C into a request to stop. */
#ifndef COTAN_CLI_PROGRESS_H
#define COTAN_CLI_PROGRESS_H

#include <cotan/tune.h>

typedef struct display {
    bool json, terminal;
    bool silent;      /* It only looks out for signals. */
    bool bar_is_open; /* The cursor is at the end of its line. */
    int64_t steps_seen, steps_unshown;
    double total_ms, shown_at_ms;
    double loss_unshown; /* The sum since the last line or bar. */
} display;

display display_new(bool json, bool silent);
/* The two callbacks of ct_tune, for a display. */
bool show_progress(const ct_progress *p, void *user);
void show_note(const char *text, void *user);
void close_bar(display *d);

#endif
