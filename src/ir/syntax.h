/* The IR as text:
 *
 *     main(%0: f32[2,3]) {
 *       %1: f32[] = constant(value=f32[]{0.5})
 *       %2: f32[2,1] = fused_loop(%0, %1) (%3: f32[2,3], %4: f32[]) {
 *         %5: f32[2,3] = mul(%3, %4)
 *         %6: f32[2,1] = sum(%5, axes=[1])
 *         return %6
 *       }
 *       return %2
 *     }
 *
 * Functions follow main, as in `@0(%7: f32[]) { return %7 }`, and a call names one: `callee=@0`.
 * The printer numbers values in order, so equal programs print equally. The parser also takes names
 * such as %x, and comments from '#' to the end of the line. */
#ifndef COTAN_IR_SYNTAX_H
#define COTAN_IR_SYNTAX_H

#include "base/text.h"
#include "ir/ir.h"

/* The text lives in `a`. */
const char *ir_print(const ir_module *m, arena *a);
/* The same for people: it may not parse, since long constants are cut short. */
const char *ir_print_abridged(const ir_module *m, arena *a);
/* A node's attributes in that way, as in "axes=[1]". */
void ir_print_attrs(text *out, const ir_node *node);

/* As in "f32[3]{1, 2, ...}", with at most `most` elements. */
void ir_print_literal(text *out, const literal *l, int64_t most);

/* The operator with this name, which is not terminated, or NULL. */
typedef const op_def *(*op_finder)(const char *name, size_t length);

/* Returns a module that has passed the validator, or NULL. */
ir_module *ir_parse(env *e, const char *source, op_finder find);

#endif
