/* The order of the passes. */
#include "passes/pass.h"
#include "rewrite/engine.h"

#include <string.h>

static const pass clean_up = {
    .name = "clean_up",
    .repeat = (const pass *const[]){&pass_dead_code, &pass_inline, &pass_specialize,
                                    &pass_simplify_control, &pass_simplify,
                                    &pass_common_subexpressions, &pass_loop_products, NULL},
};

const pass *const optimizing_passes[] = {
    /* Before differentiation, so that what is recognised is differentiated by its own rule. */
    &pass_simplify,
    &pass_common_subexpressions,

    /* From here on nothing is differentiated again. */
    &pass_expand_vjp,
    &pass_promote_variables,
    &pass_widen_halves,
    &pass_decompose,
    &pass_widen_halves, /* A decomposition may bring halves of its own. */
    &pass_strip_markers,
    &pass_drop_tokens,

    /* Forward passes are shared before the clean-up, which prunes each in its own way. */
    &pass_common_subexpressions,
    &pass_share_forward,
    &pass_common_subexpressions,
    &clean_up,
    &pass_transpose_products,

    /* On the whole step, with its algebra settled. */
    &pass_dead_code,
    NULL,
};

const pass *const plain_passes[] = {
    &pass_expand_vjp, &pass_promote_variables, &pass_widen_halves,
    &pass_decompose,  &pass_widen_halves,      &pass_strip_markers,
    &pass_inline,     &pass_dead_code,         NULL,
};

const pass *const fusing_passes[] = {
    &pass_lift_captures,
    &pass_fuse_products,
    &pass_fuse_loops,
    NULL,
};

const pass *const lowering_passes[] = {&pass_lift_captures, NULL};

const pass *const light_passes[] = {
    &pass_expand_vjp, &pass_dead_code,
    &pass_simplify,   &pass_common_subexpressions,
    &pass_dead_code,  NULL,
};

const pass *const expanding_passes[] = {
    &pass_simplify, &pass_common_subexpressions, &pass_expand_vjp, &pass_promote_variables, NULL,
};

static bool is_among(const pass *const *passes, const char *name, size_t length) {
    for (; *passes; passes++) {
        const pass *p = *passes;
        if ((strlen(p->name) == length && memcmp(p->name, name, length) == 0) ||
            (p->rules && rule_set_has(p->rules, name, length)) ||
            (p->repeat && is_among(p->repeat, name, length)))
            return true;
    }
    return false;
}

bool is_pass_or_rule(const char *name, size_t length) {
    return is_among(optimizing_passes, name, length) || is_among(fusing_passes, name, length);
}
