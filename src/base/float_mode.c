#include "base/float_mode.h"

static _Thread_local float_mode added;

void start_flushing(void) { added = set_float_mode(FLUSHING) ^ FLUSHING; }

void stop_flushing(void) {
    set_float_mode(hosts_float_mode());
    added = 0;
}

float_mode hosts_float_mode(void) { return present_float_mode() & ~added; }
