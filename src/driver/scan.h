/* What a traced scan and one that runs at once share. */
#ifndef COTAN_DRIVER_SCAN_H
#define COTAN_DRIVER_SCAN_H

#include "driver/region.h"

/* scan.c: calls the body, and checks that it gives a pair whose first is like the state. */
tuple *scan_step(ct_context *ct, function *body, object *state, object *owned_input);

/* scan_eager.c: takes (body, state, inputs), for one step or more. */
object *scan_at_once(ct_context *ct, tuple *args, const ct_scan_options *options);

#endif
