/* Control flow and effects that compile, and that gradients flow through.
 *
 * Branches and loop bodies are functions. They may use any value that the function around them can,
 * through their user data or ct_bind. What they take and return may be a tensor or a nested
 * structure. Outside a traced function, they simply run. */
#ifndef COTAN_CONTROL_H
#define COTAN_CONTROL_H

#include <cotan/types.h>
#include <stdio.h>

/* Calls one of two functions on `operand`, by a single bool. The results must have one structure,
 * with the same types, except that functions in them may differ. */
CT_API ct_value ct_if(ct_tensor condition, ct_function then, ct_function otherwise,
                      ct_value operand);
/* The same with any number of branches, by a single integer. One out of range is an error. */
CT_API ct_value ct_switch(ct_tensor index, const ct_function *branches, size_t count,
                          ct_value operand);
/* ct_at with the index in a tensor. The items must be alike, as the results of branches are. */
CT_API ct_value ct_pick(ct_value items, ct_tensor index);

typedef struct ct_while_options {
    size_t size;
    /* Makes a gradient keep only about the square root of the steps' states, and run the steps a
     * second time. The loop may then not print or call the host. */
    bool checkpoint;
} ct_while_options;

#define CT_WHILE_DEFAULTS                                                                          \
    { sizeof(ct_while_options), false }

/* while (condition(state)) state = body(state), which must keep its structure and types. Returns
 * the last state. */
CT_API ct_value ct_while(ct_function condition, ct_function body, ct_value state,
                         const ct_while_options *options);

typedef struct ct_scan_options {
    size_t size;
    /* The number of steps, which -1 takes from the inputs. */
    int64_t length;
    /* Goes from the last position to the first. */
    bool reverse;
} ct_scan_options;

#define CT_SCAN_DEFAULTS                                                                           \
    { sizeof(ct_scan_options), -1, false }

/* (state, output) = body(state, input), for each position on the first axis of `inputs`. Returns
 * the pair of the last state and the outputs, stacked. Any of the three may be CT_NONE. */
CT_API ct_value ct_scan(ct_function body, ct_value state, ct_value inputs,
                        const ct_scan_options *options);

/* Some functions must declare their result before they run. A declaration is an example with the
 * result's structure and types, or a function from the arguments to such an example. */

/* ct_jit for a function that calls itself, directly or through others, by the handle that this
 * returns. The recursion does not use the C stack. */
CT_API ct_function ct_recursive(ct_function f, ct_value declaration);

/* Reads and assignments of variables, prints and host calls are effects. In compiled code they keep
 * the order of the program, and each happens exactly once. */

typedef struct ct_host_options {
    size_t size;
    /* The function only computes its result, so calls may be merged, moved or dropped. */
    bool pure;
} ct_host_options;

#define CT_HOST_DEFAULTS                                                                           \
    { sizeof(ct_host_options), false }

/* A function that is never traced: each time a compiled program reaches it, `f` runs on tensors
 * that have their elements. It must not use the variables of that program. It has no gradient until
 * ct_custom_gradient gives it one; the two together make an operator of your own. */
CT_API ct_function ct_host(ct_function f, ct_value declaration, const ct_host_options *options);

/* Writes "LABEL: f32[2]{1, 2}" and a newline, with the first 64 elements of each tensor in `value`.
 * The label is copied. The stream must be open whenever the program runs. */
CT_API void ct_print(FILE *stream, const char *label, ct_value value);

/* x, but whatever uses the result waits until `other` has been computed. */
CT_API ct_tensor ct_depend(ct_tensor x, ct_tensor other);

#endif
