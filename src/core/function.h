/* Functions as values. The core has callbacks and partial application; the driver adds the kinds
 * that need the compiler. */
#ifndef COTAN_CORE_FUNCTION_H
#define COTAN_CORE_FUNCTION_H

#include "core/tuple.h"

#include <cotan/function.h>

typedef struct function function;

typedef struct function_kind {
    /* Gets `arity` arguments, and returns a new reference or NULL. */
    object *(*call)(ct_context *ct, function *f, tuple *args);
    void (*destroy)(function *f); /* May be NULL. */
} function_kind;

/* Each kind's own struct starts with this one. */
struct function {
    object object;
    const function_kind *kind;
    function *inner; /* The function that this one transforms, if any. */
    size_t arity;
    int depth;
    char name[64];
};

extern const object_class function_class;

/* How deep tuples and functions nest inside an object. */
int nesting_of(const object *o);

/* A zeroed function of `size` bytes. */
void *function_new(ct_context *ct, const function_kind *kind, size_t size, const char *name,
                   size_t arity);
/* The same, but it holds `inner`, and has its name and arity. */
void *function_wrap(ct_context *ct, const function_kind *kind, size_t size, function *inner);

/* Takes NULL arguments as an earlier failure. */
object *function_call(ct_context *ct, function *f, tuple *args);
/* The same, and releases the arguments. */
object *function_call_with(ct_context *ct, function *f, tuple *owned);

/* The closure of `f`, which is not one itself, over these first arguments. */
function *closure_new(ct_context *ct, function *f, tuple *owned);
/* The arguments that a closure holds. NULL for any other object. */
tuple *closure_arguments(const object *o);

#endif
