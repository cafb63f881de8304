#include "support/figures.h"

#include "driver/driver.h"
#include "exec/procedure.h"

#include <string.h>

figures figures_of(ct_function f, const ct_value *args) {
    tuple *packed = tuple_of_handles(cx, args, ct_arity(f), "test");
    program *p = program_new(cx, handle_get_as(cx, f, &function_class, "test"), packed, NULL);
    expect_ok(cx);
    const procedure *main = program_plan(p)->main;
    figures count = {main->step_count, .workspace = main->workspace_bytes};
    for (int i = 0; i < main->step_count; i++) {
        count.updates += strcmp(main->steps[i].kernel.name, "adam") == 0;
        count.copies += strcmp(main->steps[i].kernel.name, "copy") == 0;
    }
    release(p);
    release(packed);
    return count;
}
