/* Nested values. A tree's inner nodes are containers and closures, and all else is a leaf. Its
 * tensor leaves are data, which can cross into and out of a region. The rest is structure, which is
 * fixed while tracing.
 *
 * Functions that return an object return a new reference, and take a NULL tree as a failure. */
#ifndef COTAN_CORE_TREE_H
#define COTAN_CORE_TREE_H

#include "core/function.h"
#include "core/trace.h"

/* A container itself, or a closure's arguments. NULL for a leaf. */
const tuple *children_of(const object *o);
/* Whether both are inner nodes that differ only in what their children are. */
bool nodes_match(const object *a, const object *b);

/* The same structure, with each leaf replaced in order by `change`'s new reference. */
object *tree_map(ct_context *ct, object *tree, object *(*change)(object *leaf, void *user),
                 void *user);
/* Stops and returns false when `visit` does. */
bool tree_each(object *tree, bool (*visit)(object *leaf, void *user), void *user);

/* Whether the two have one structure, and tensors of the same types. */
bool tree_fits(const object *a, const object *b);
/* The same, or an error: "WHAT: got this where that is expected". */
bool tree_expect(ct_context *ct, const object *got, const object *expected, const char *what);

/* With its variables read, but not those that closures hold. */
object *tree_read(ct_context *ct, object *tree);
/* With all its variables read. */
object *tree_read_all(ct_context *ct, object *tree);

/* function_call_with, then tree_read of the result. */
object *call_and_read(ct_context *ct, function *f, tuple *owned);

/* A tuple of its tensors, in order. */
tuple *tree_tensors(ct_context *ct, object *tree);
/* With each tensor replaced by the next of the objects. */
object *tree_fill(ct_context *ct, object *tree, object *const **next);

/* Visits each tensor in `pattern` with what `given` has in its place: a variable's value, any other
 * object as it is, or NULL if there is no value at or above it. */
typedef bool (*pair_visitor)(const object *expected, object *got, void *user);
bool tree_each_like(ct_context *ct, const object *pattern, object *given, const char *what,
                    pair_visitor visit, void *user);

/* Whether arguments that fit a trace's also have the elements that ct_evaluate used there. */
bool tree_matches_pins(const object *tree, const captures *c);

/* The rest need an open trace. */

/* With each tensor as a new parameter of the open region. */
object *tree_params(ct_context *ct, object *tree);
/* Tells ct_evaluate that those parameters stand for the tensors of this tree alone. */
bool tree_note_arguments(ct_context *ct, object *tree);
/* With each tensor as a value of the open trace. */
object *tree_lift(ct_context *ct, object *tree, const char *who);
/* Appends the tensors' IR values to a list in the module's arena. */
bool tree_values(ct_context *ct, object *tree, list *out, const char *who);
/* With each tensor replaced by the next of the values. */
object *tree_wrap(ct_context *ct, object *tree, ir_value *const **next);
/* Sets the IR value of each that tree_each_like finds, which must fit, or else NULL. */
bool tree_values_like(ct_context *ct, const object *pattern, object *given, ir_value ***next,
                      const char *what);

#endif
