/* Printing, which is a call of the host. */
#include "base/float_mode.h"
#include "core/tree.h"
#include "ir/syntax.h"

#include <cotan/control.h>
#include <string.h>

typedef struct printer {
    function function;
    FILE *stream;
    char label[];
} printer;

enum { PRINTED_ELEMENTS = 64 };

static bool print_leaf(object *leaf, void *line) {
    if (!is_a(leaf, &tensor_class)) return true;
    text_add(line, " ");
    ir_print_literal(line, &(literal){((tensor *)leaf)->type, tensor_elements((tensor *)leaf)},
                     PRINTED_ELEMENTS);
    return true;
}

/* One write, so that lines from several threads stay whole. */
static object *call_printer(ct_context *ct, function *f, tuple *args) {
    QUIET_FLOATS();
    const printer *p = (printer *)f;
    arena scratch = {.env = &ct->env};
    text line = {.arena = &scratch};
    text_add(&line, "%s:", p->label);
    tree_each(&args->object, print_leaf, &line);
    text_add(&line, "\n");
    if (context_ok(ct) && fwrite(line.chars, 1, line.length, p->stream) < line.length)
        ct_fail(ct, CT_ERROR_FILE, "print: cannot write \"%s\" to its stream", p->label);
    arena_free(&scratch);
    return context_ok(ct) ? retain(ct->none) : NULL;
}

static const function_kind printer_kind = {call_printer, NULL};

void ct_print(FILE *stream, const char *label, ct_value value) {
    ct_context *ct = value.context;
    if (!stream || !label) ct_fail(ct, CT_ERROR_ARGUMENT, "print: the stream or the label is NULL");
    if (!stream || !label || ct_failed(ct)) return;
    size_t size = strlen(label) + 1;
    printer *p = function_new(ct, &printer_kind, sizeof *p + size, "print", 1);
    if (!p) return;
    p->stream = stream;
    memcpy(p->label, label, size);
    ct_scope scope = ct_scope_open(ct);
    ct_call1(ct_host(handle_new(ct, p), CT_NONE, NULL), value);
    ct_scope_close(scope);
}
