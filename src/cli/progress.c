#include "progress.h"

#include "print.h"

#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <unistd.h>

enum { BAR_WIDTH = 24, BAR_PERIOD_MS = 200, PLAIN_LINES = 20 };

static volatile sig_atomic_t interrupted;

static void interrupt(int signal_number) {
    (void)signal_number;
    interrupted = true;
}

/* Until the first step is done there is nothing to save. A second Ctrl-C ends the program, but the
 * other signals often come twice, from a parent and to the whole group. nohup is respected. */
static void catch_signals(void) {
    struct sigaction action = {.sa_flags = SA_RESTART}, hangup;
    action.sa_handler = interrupt;
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGUSR1, &action, NULL); /* The one that mpirun passes on without a kill after it. */
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaction(SIGHUP, &action, NULL);
    action.sa_flags |= (int)SA_RESETHAND;
    sigaction(SIGINT, &action, NULL);
}

display display_new(bool json, bool silent) {
    return (display){.json = json, .terminal = isatty(STDERR_FILENO), .silent = silent};
}

void close_bar(display *d) {
    if (d->bar_is_open) fputc('\n', stderr);
    d->bar_is_open = false;
}

void show_note(const char *text, void *user) {
    close_bar(user);
    tell("%s", text);
}

static void print_json_line(const ct_progress *p) {
    printf("{\"step\": %" PRId64 ", \"loss\": %.17g, \"ms\": %.4f, \"epoch\": %.6g, \"lr\": %.9g",
           p->step, p->loss, p->ms, p->epoch, p->learning_rate);
    if (isfinite(p->validation_loss)) printf(", \"validation_loss\": %.17g", p->validation_loss);
    if (isfinite(p->validation_accuracy))
        printf(", \"validation_accuracy\": %.17g", p->validation_accuracy);
    puts("}");
    fflush(stdout);
}

/* The loss is the mean since it was last shown. */
static void print_status(display *d, const ct_progress *p) {
    if (d->terminal) {
        int filled = (int)(BAR_WIDTH * ((double)p->step / (double)p->steps));
        fputs("\r[", stderr);
        for (int i = 0; i < BAR_WIDTH; i++) fputc(i < filled ? '#' : '.', stderr);
        fputs("] ", stderr);
    }
    double left = ceil(d->total_ms / (double)d->steps_seen * (double)(p->steps - p->step) / 1e3);
    fprintf(stderr, "step %" PRId64 "/%" PRId64 "  loss %.4g  %.0f:%02.0f left%s", p->step,
            p->steps, d->loss_unshown / (double)d->steps_unshown, floor(left / 60), fmod(left, 60),
            d->terminal ? "\033[K" : "\n");
    d->bar_is_open = d->terminal;
    d->shown_at_ms = d->total_ms;
    d->loss_unshown = 0;
    d->steps_unshown = 0;
}

static void print_validation(display *d, const ct_progress *p) {
    if (d->bar_is_open) fputs("\r\033[K", stderr);
    d->bar_is_open = false;
    fprintf(stderr, "epoch %.4g: validation loss %.4g", p->epoch, p->validation_loss);
    if (!isnan(p->validation_accuracy))
        fprintf(stderr, ", accuracy %.2f%%", 100 * p->validation_accuracy);
    fputc('\n', stderr);
}

bool show_progress(const ct_progress *p, void *user) {
    display *d = user;
    if (!d->steps_seen++) catch_signals();
    if (d->silent) return !interrupted;
    if (d->json) {
        print_json_line(p);
        return !interrupted && !ferror(stdout);
    }
    d->total_ms += p->ms;
    d->loss_unshown += p->loss;
    d->steps_unshown++;
    if (!isnan(p->validation_loss)) print_validation(d, p);
    bool due = d->terminal ? !d->bar_is_open || d->total_ms - d->shown_at_ms > BAR_PERIOD_MS
                           : p->step % (p->steps / PLAIN_LINES + 1) == 0;
    if (due || p->step == p->steps) print_status(d, p);
    return !interrupted;
}
