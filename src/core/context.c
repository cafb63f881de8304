#include "core/context.h"

#include "core/tape.h"

#include <string.h>

static const object_class none_class = {"no value", NULL};

bool context_init(ct_context *ct) {
    ct->none = object_new(&ct->env, &none_class, sizeof(object));
    return ct->none && handles_init(ct);
}

void context_finish(ct_context *ct) {
    tape_finish(ct);
    handles_finish(ct);
    release(ct->none);
}

const char *ct_device_name(const ct_context *ct) {
    return ct && ct->device ? ct->device->name : "";
}

int64_t ct_threads(const ct_context *ct) { return ct ? ct->threads : 0; }

bool ct_failed(const ct_context *ct) { return !context_ok(ct); }

ct_status ct_error_code(const ct_context *ct) { return ct ? ct->env.error.code : CT_ERROR_MEMORY; }

const char *ct_error_message(const ct_context *ct) {
    if (!ct) return "out of memory: there is no context";
    return ct_failed(ct) ? ct->env.error.message : "";
}

/* A context that could not be set up has no device, and stays failed. */
void ct_clear_error(ct_context *ct) {
    if (ct && ct->device) ct->env.error.code = CT_OK;
}

ct_value ct_fail(ct_context *ct, ct_status code, const char *format, ...) {
    if (!ct) return CT_NONE;
    if (!format) format = "an error with no message";
    va_list args;
    va_start(args, format);
    vfail(context_error(ct), code == CT_OK ? CT_ERROR_ARGUMENT : code, NULL, format, args);
    va_end(args);
    return poison(ct);
}

void *ct_alloc(ct_context *ct, size_t count, size_t size) {
    return context_ok(ct) ? mem_zalloc(&ct->env, count, size) : NULL;
}

void ct_free(ct_context *ct, void *block) {
    if (ct) mem_free(&ct->env, block);
}

bool cti_read_options(ct_context *ct, const char *who, const void *given, void *defaults) {
    enum { LARGEST_OPTIONS = 4096 };
    if (!context_ok(ct)) return false;
    if (!given) return true;
    size_t size = *(const size_t *)given, known = *(const size_t *)defaults;
    if (size < sizeof(size_t) || size > LARGEST_OPTIONS)
        return fail(context_error(ct), CT_ERROR_ARGUMENT,
                    "%s: the options give their size as %zu; start from their CT_*_DEFAULTS macro",
                    who, size);
    for (size_t i = known; i < size; i++)
        if (((const char *)given)[i])
            return fail(context_error(ct), CT_ERROR_UNSUPPORTED,
                        "%s: the options set a field that this version of Cotan does not have",
                        who);
    memcpy((size_t *)defaults + 1, (const size_t *)given + 1,
           (size < known ? size : known) - sizeof(size_t));
    return true;
}
