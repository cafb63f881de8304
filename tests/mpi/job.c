#include "job.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void fail_job(const char *format, ...) {
    char message[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    fprintf(stderr, "test failed: %s\n", message);
    _Exit(3);
}

void require_ok(const ct_context *ct) {
    if (ct_failed(ct)) fail_job("%s", ct_error_message(ct));
}

void require_error(ct_context *ct, const char *part) {
    if (!strstr(ct_error_message(ct), part))
        fail_job("expected an error with \"%s\", but got \"%s\"", part, ct_error_message(ct));
    ct_clear_error(ct);
}

ct_context *new_context(void) {
    ct_context_options options = CT_CONTEXT_DEFAULTS;
    options.threads = 1;
    return ct_context_new(&options);
}

int world_rank(void) {
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

void run_scenario(const scenario *scenarios, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++) {
        if (strcmp(scenarios[i].name, name) != 0) continue;
        scenarios[i].run();
        return;
    }
    fail_job("there is no scenario \"%s\"", name);
}
