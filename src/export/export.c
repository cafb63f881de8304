/* The public function. */
#include "export/export.h"

#include "driver/driver.h"
#include "driver/snapshot.h"
#include "ops/control.h"

#include <string.h>
#include <strings.h>

static const char *fault_in_name(const char *name) {
    enum { LONGEST = 64 };
    if (!is_letter(*name)) return "must start with a letter";
    for (const char *c = name; *c; c++)
        if (!is_letter_or_digit(*c) && *c != '_') return "may only hold letters, digits and _";
    if (strlen(name) > LONGEST) return "has over 64 characters";
    return strcasecmp(name, "main") != 0 ? NULL : "is that of the example";
}

static bool read_name(exporter *e) {
    e->name = e->options.name ? e->options.name : "model";
    const char *fault = fault_in_name(e->name);
    if (fault)
        return fail(context_error(e->ct), CT_ERROR_ARGUMENT, "export: the name \"%.100s\" %s",
                    e->name, fault);
    char *upper = arena_copy(&e->arena, e->name, strlen(e->name) + 1, 1);
    for (char *c = upper; c && *c; c++) *c = capital(*c);
    return (e->upper = upper);
}

static bool check_request(exporter *e, const function *f, size_t count) {
    ct_context *ct = e->ct;
    if (ct->trace) ct_fail(ct, CT_ERROR_ARGUMENT, "export: it cannot be called while tracing");
    if (count != f->arity)
        ct_fail(ct, CT_ERROR_ARGUMENT, "export: %s takes %zu argument%s, but got %zu", f->name,
                f->arity, f->arity == 1 ? "" : "s", count);
    if (e->options.max_iterations < 0 || e->options.max_iterations > INT32_MAX)
        ct_fail(ct, CT_ERROR_ARGUMENT, "export: max_iterations must be from 0 to %d", INT32_MAX);
    return context_ok(ct) && read_name(e);
}

/* A result that does not depend on the arguments must be computed like any other. */
static object *call_lifting(ct_context *ct, function *f, tuple *args) {
    object *result = call_and_read(ct, f->inner, retain(args));
    object *lifted = tree_lift(ct, result, "export");
    release(result);
    return lifted;
}

static const function_kind lifting_kind = {call_lifting, NULL};

static program *compile(exporter *e, function *f, tuple *args, device *d) {
    compilation how = {0};
    bool is_closure = closure_arguments(&f->object);
    function *source = jit_source(is_closure ? f->inner : f, &how);
    if (how.distribution) {
        ct_fail(e->ct, CT_ERROR_UNSUPPORTED,
                "export: %s is split over ranks, which needs the library", f->name);
        return NULL;
    }
    how.portable = d;
    function *lifting =
        function_wrap(e->ct, &lifting_kind, sizeof *lifting, source && !is_closure ? source : f);
    program *p = lifting ? program_new(e->ct, lifting, args, &how) : NULL;
    release(lifting);
    return p;
}

static bool is_exportable(ir_node *node, void *user) {
    error *fault = user;
    if (node->op == &op_host)
        return fail(fault, CT_ERROR_UNSUPPORTED,
                    "export: the host call %s cannot be exported; make it outside the function",
                    ((const host_attrs *)node->attrs)->routine->name);
    return !(node->op->flags & OP_COLLECTIVE) ||
           fail(fault, CT_ERROR_UNSUPPORTED, "export: the collective %s needs the library",
                node->origin.call ? node->origin.call : node->op->name);
}

static ct_tensor bytes_of(exporter *e, const text *t) {
    return ct_tensor_new(e->ct, CT_U8, CT_DIMS((int64_t)t->length), t->chars);
}

static ct_tensor state_file(exporter *e) {
    text header = state_file_header(e);
    size_t bytes = header.length;
    char *file = context_ok(e->ct) ? ct_alloc(e->ct, bytes + e->state_bytes, 1) : NULL;
    if (!file) return poison(e->ct);
    memcpy(file, header.chars, bytes);
    for (int i = 0; i < e->members.count; i++) {
        const port *p = port_at(&e->members, i);
        memcpy(file + bytes, tensor_elements(p->value), type_bytes(p->type));
        bytes += type_bytes(p->type);
    }
    ct_tensor contents = bytes_of(e, &(text){.chars = file, .length = bytes});
    ct_free(e->ct, file);
    return contents;
}

static ct_value write_files(exporter *e) {
    static const struct {
        const char *ending; /* After the export's name. */
        void (*write)(exporter *e, text *out);
    } sources[] = {{".h", write_header},
                   {".c", write_source},
                   {"_weights.c", write_weights},
                   {"_example.h", write_example_data},
                   {NULL, write_example}};
    enum { COUNT = COUNT_OF(sources) + 1 };
    const char *names[COUNT] = {SPELT(e, "%s_state.safetensors", e->name)};
    ct_scope scope = ct_scope_open(e->ct);
    ct_value contents[COUNT] = {state_file(e)};
    for (size_t i = 0; i < COUNT_OF(sources) && context_ok(e->ct); i++) {
        text out = new_text(e);
        sources[i].write(e, &out);
        names[1 + i] = sources[i].ending ? SPELT(e, "%s%s", e->name, sources[i].ending) : "main.c";
        contents[1 + i] = bytes_of(e, &out);
    }
    return ct_scope_return(scope, ct_dict(e->ct, names, contents, COUNT));
}

ct_value ct_export(ct_function handle, const ct_value *args, size_t count,
                   const ct_export_options *options) {
    ct_context *ct = handle.context;
    function *f = retain(handle_get_as(ct, handle, &function_class, "export"));
    if (!f) return poison(ct);
    exporter e = {ct, {.env = &ct->env}, .options = CT_EXPORT_DEFAULTS};
    bool ok = cti_read_options(ct, "export", options, &e.options) && check_request(&e, f, count);
    tuple *packed = ok ? tuple_of_handles(ct, args, count, "export") : NULL;
    device *d = packed ? source_device_new(&e) : NULL;
    program *p = d ? compile(&e, f, packed, d) : NULL;
    if (p) e.plan = program_plan(p);
    ok = p && ir_walk_module(e.plan->module, is_exportable, context_error(ct)) &&
         list_ports(&e, program_snapshot(p), packed) && size_store(&e);
    ct_value files = ok ? write_files(&e) : poison(ct);
    release(p);
    release(d);
    release(packed);
    release(f);
    arena_free(&e.arena);
    return files;
}
