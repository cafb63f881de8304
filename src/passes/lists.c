/* The order of the passes. */
#include "passes/pass.h"
#include "rewrite/engine.h"

#include <string.h>

static const pass clean_up = {
    .name = "clean_up",
    .repeat =
        (const pass *const[]){&pass_dead_code, &pass_inline, &pass_specialize,
                              &pass_simplify_control, &pass_simplify, &pass_common_subexpressions,
                              &pass_loop_sums, &pass_loop_products, NULL},
};

/* What these recognise or rewrite is then differentiated in its new form. */
#define BEFORE_DIFFERENTIATION                                                                     \
    &pass_simplify, &pass_common_subexpressions, &pass_recognize, &pass_cancel_transposes,         \
        &pass_simplify_windows, &pass_narrow_rows, &pass_vectorize

const pass *const optimizing_passes[] = {
    BEFORE_DIFFERENTIATION,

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
    &pass_simplify_gradients,

    /* On the whole step, with its algebra settled. */
    &pass_fuse_adam,
    &pass_decompose,
    &pass_dead_code,
    NULL,
};

const pass *const plain_passes[] = {
    &pass_expand_vjp, &pass_promote_variables, &pass_widen_halves,
    &pass_decompose,  &pass_widen_halves,      &pass_strip_markers,
    &pass_inline,     &pass_dead_code,         NULL,
};

/* A permission is a pass so that it can be switched off like one. */
static void allow_winograd(pass_state *p) { p->module->winograd = true; }

static const pass winograd = {.name = "winograd", .run = allow_winograd};

const pass *const fusing_passes[] = {
    &winograd,           &pass_mix_precision, &pass_fuse_row_updates, &pass_fuse_merges,
    &pass_fuse_lookups,  &pass_fuse_blocks,   &pass_pack_weights,     &pass_lift_captures,
    &pass_merge_updates, &pass_fuse_joins,    &pass_fuse_attention,   &pass_fuse_slopes,
    &pass_fuse_products, &pass_fuse_loops,    &pass_cache_tables,     NULL,
};

const pass *const lowering_passes[] = {&pass_mix_precision, &pass_lift_captures, &pass_cache_tables,
                                       NULL};

const pass *const portable_passes[] = {&pass_lift_captures, &pass_fuse_joins, &pass_fuse_loops,
                                       NULL};

const pass *const light_passes[] = {
    &pass_vectorize,
    &pass_expand_vjp,
    &pass_dead_code,
    &pass_simplify,
    &pass_common_subexpressions,
    &pass_dead_code,
    NULL,
};

const pass *const expanding_passes[] = {BEFORE_DIFFERENTIATION, &pass_expand_vjp,
                                        &pass_promote_variables, NULL};

static bool each_among(const pass *const *passes, bool (*visit)(const pass *, void *), void *user) {
    for (; *passes; passes++)
        if (!visit(*passes, user) ||
            ((*passes)->repeat && !each_among((*passes)->repeat, visit, user)))
            return false;
    return true;
}

bool each_pass(bool (*visit)(const pass *which, void *user), void *user) {
    return each_among(optimizing_passes, visit, user) && each_among(fusing_passes, visit, user);
}

typedef struct sought {
    const char *name;
    size_t length;
} sought;

static bool lacks_name(const pass *p, void *user) {
    const sought *s = user;
    return (strlen(p->name) != s->length || memcmp(p->name, s->name, s->length) != 0) &&
           !(p->rules && rule_set_has(p->rules, s->name, s->length));
}

bool is_pass_or_rule(const char *name, size_t length) {
    return !each_pass(lacks_name, &(sought){name, length});
}
