#include "exec/profile.h"

#include "base/clock.h"

static double seconds_once_idle(device *d) {
    if (d->queue) d->queue->wait(d);
    return seconds_now();
}

void profile_kernel(profile *p, const plan_step *s, const launch *l) {
    double start = seconds_once_idle(p->device);
    s->kernel.run(s->kernel.params, l);
    double end = seconds_once_idle(p->device);
    p->steps[s->number].calls++;
    p->steps[s->number].seconds += end - start;
    if (p->calls < p->most_events) p->events[p->calls] = (profile_event){s, start, end};
    p->calls++;
}
