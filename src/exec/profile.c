#include "exec/profile.h"

#include "base/clock.h"

void profile_kernel(profile *p, const plan_step *s, const launch *l) {
    double start = seconds_now();
    s->kernel.run(s->kernel.params, l);
    double end = seconds_now();
    p->steps[s->number].calls++;
    p->steps[s->number].seconds += end - start;
    if (p->calls < p->most_events) p->events[p->calls] = (profile_event){s, start, end};
    p->calls++;
}
