/* Finds the updates of the Adam family. The kernel does the very operations that were matched, in
 * their order, so no bit changes. Every factor is optional, since simplify drops a factor of 1.
 *
 * Variables have been promoted, so an update in place looks like a pure one, but for the
 * assignments at the end of main. An update is left alone if one of those puts its P, M or V
 * anywhere but in the variable that p, m or v was read from. */
#include "ops/adam.h"
#include "passes/pass.h"
#include "rewrite/rule.h"

#define GRADIENT "g:(add? (mul? (div? gradient $clip_divisor) $clip_factor) (mul p $penalty))"
#define MEAN "M:(add (mul? m $mean_kept) (mul? " GRADIENT " $mean_added))"
#define NEW_SQUARE "(| (mul? (square g) $square_added) (mul (mul g $half_added) g))"
#define SQUARE "V:(add (mul? v $square_kept) " NEW_SQUARE ")"

#define CORRECTED_MEAN "(mul? (div? " MEAN " $mean_divisor) $mean_factor)"
#define ROOT "(sqrt (div? (mul? " SQUARE " $square_factor) $square_divisor))"
#define SPREAD "(add (div? (mul? " ROOT " $root_factor) $root_divisor) $epsilon)"
#define RATIO "(div (mul? " CORRECTED_MEAN " $early_rate) " SPREAD ")"
#define DIRECTION "(add? " RATIO " (mul p $decay))"
#define DECAYED "(sub? (mul? p $kept) (mul p $lost))"

static const char *const array_names[ADAM_ARRAYS] = {
    [ADAM_PARAMETER] = "p", [ADAM_MEAN] = "m", [ADAM_SQUARE] = "v", [ADAM_GRADIENT] = "gradient"};

static const char *const coefficient_names[ADAM_COEFFICIENTS] = {
    [ADAM_MEAN_KEPT] = "mean_kept",
    [ADAM_MEAN_ADDED] = "mean_added",
    [ADAM_SQUARE_KEPT] = "square_kept",
    [ADAM_SQUARE_ADDED] = "square_added",
    [ADAM_EPSILON] = "epsilon",
    [ADAM_RATE] = "rate",
    [ADAM_ROOT_FACTOR] = "root_factor",
    [ADAM_KEPT] = "kept",
    [ADAM_CLIP_DIVISOR] = "clip_divisor",
    [ADAM_CLIP_FACTOR] = "clip_factor",
    [ADAM_PENALTY] = "penalty",
    [ADAM_HALF_ADDED] = "half_added",
    [ADAM_MEAN_DIVISOR] = "mean_divisor",
    [ADAM_MEAN_FACTOR] = "mean_factor",
    [ADAM_EARLY_RATE] = "early_rate",
    [ADAM_SQUARE_DIVISOR] = "square_divisor",
    [ADAM_SQUARE_FACTOR] = "square_factor",
    [ADAM_ROOT_DIVISOR] = "root_divisor",
    [ADAM_DECAY] = "decay",
    [ADAM_LOST] = "lost",
};

/* From each value that is assigned to its variable, or to itself if it goes to several. */
static bool find_destinations(const ir_module *m, map *destinations) {
    IR_EACH_NODE (node, m->main) {
        if (node->op != &op_assign) continue;
        ir_value *value = ir_resolve(node->inputs[2]);
        if (!map_put(destinations, value, map_get(destinations, value) ? value : node->inputs[1]))
            return false;
    }
    return true;
}

/* The variable that held the value before any update, or NULL. */
static const ir_value *origin_of(ir_value *value, int which) {
    while (ir_made_by(value, &op_fused_adam) && value->node->outputs[which] == value)
        value = ir_resolve(value->node->inputs[which]);
    return ir_made_by(value, &op_read) ? value->node->inputs[1] : NULL;
}

static bool goes_astray(const match *m, const ir_value *updated, int which) {
    const ir_value *destination = map_get(m->survey, updated);
    return destination && destination != origin_of(bound(m, array_names[which]), which);
}

/* A half parameter comes with casts and its remainder. A fused loop takes those in too, and so
 * passes over the arrays once where the kernel would need a loop on either side. */
static bool stands_for_half(const ir_value *p) {
    enum { DEEPEST_CAST = 3 };
    for (int i = 0; i < DEEPEST_CAST && p->node && p->node->op->flags & OP_ELEMENTWISE; i++)
        p = p->node->inputs[0];
    return dtype_is_half(p->type.dtype);
}

static bool is_update(const match *m) {
    const ir_value *result = m->root->outputs[0];
    const ir_type *type = &result->type;
    for (int i = 0; i < ADAM_ARRAYS; i++)
        if (!type_equal(&bound(m, array_names[i])->type, type)) return false;
    return type_count(type) && !dtype_is_half(type->dtype) && !stands_for_half(bound(m, "p")) &&
           !goes_astray(m, result, ADAM_PARAMETER) && !goes_astray(m, bound(m, "M"), ADAM_MEAN) &&
           !goes_astray(m, bound(m, "V"), ADAM_SQUARE);
}

static ir_value *fuse(match *m) {
    adam_attrs attrs = {.updates = 1, .subtracts = m->root->op == &op_sub};
    for (int i = 0; i < ADAM_COEFFICIENTS; i++)
        if (bound(m, coefficient_names[i])) attrs.form |= INT64_C(1) << i;
    ir_node *node =
        ir_add_node(m->at, &op_fused_adam, &attrs, adam_input_count(attrs.form), ADAM_OUTPUTS);
    if (!node) return NULL;

    ir_value **input = node->inputs;
    for (int i = 0; i < ADAM_ARRAYS; i++) *input++ = bound(m, array_names[i]);
    for (int i = 0; i < ADAM_COEFFICIENTS; i++)
        if (adam_has(attrs.form, i)) *input++ = bound(m, coefficient_names[i]);
    for (int i = 0; i < ADAM_OUTPUTS; i++) node->outputs[i]->type = m->root->outputs[0]->type;
    also_replace(m, "M", node->outputs[ADAM_MEAN]);
    also_replace(m, "V", node->outputs[ADAM_SQUARE]);
    return node->outputs[ADAM_PARAMETER];
}

static const rule clear_rules[] = {
    {"adam", "(sub " DECAYED " (mul? " DIRECTION " $rate))", .guard = is_update, .build = fuse},
    {"adam-negative-rate", "(add " DECAYED " (mul " DIRECTION " $rate))", .guard = is_update,
     .build = fuse},
    {0},
};

/* A direction with its weight decay looks like this too, so it waits until the others are done. */
static const rule ambiguous_rules[] = {
    {"adam-negative-early-rate",
     "(add " DECAYED " (div (mul " CORRECTED_MEAN " $early_rate) " SPREAD "))", .guard = is_update,
     .build = fuse},
    {0},
};

static const rule_set first_rules = {(const rule *const[]){clear_rules, NULL}, .spans_calls = true,
                                     .survey = find_destinations};
static const rule_set all_rules = {(const rule *const[]){clear_rules, ambiguous_rules, NULL},
                                   .spans_calls = true, .survey = find_destinations};

static void run(pass_state *p) {
    apply_rules(p, &first_rules);
    apply_rules(p, &all_rules);
}

const pass pass_fuse_adam = {.name = "fuse_adam", .run = run, .rules = &all_rules};
