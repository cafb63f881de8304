#include "rewrite/engine.h"

#include "base/text.h"
#include "ops/blocks.h"
#include "rewrite/replace.h"

#include <string.h>

/* A rule set, parsed, and listed by what a match can start at. */
typedef struct rule_index {
    map by_op;     /* To a list of patterns, with those that match any node among them. */
    list anywhere; /* Those alone. */
} rule_index;

/* The context's: each rule set that it has used. */
typedef struct rule_cache {
    object object;
    arena arena;
    map indexes;
} rule_cache;

static void destroy_cache(object *o) { arena_free(&((rule_cache *)o)->arena); }

static const object_class cache_class = {"parsed rules", destroy_cache};

static bool index_under_roots(rule_index *index, const term *t, pattern *p) {
    arena *a = index->by_op.arena;
    if (t->kind != TERM_APPLY) {
        bool ok =
            t->kind == TERM_EITHER || fail(&a->env->error, CT_ERROR_INTERNAL,
                                           "the rule %s starts with no operator", p->rule->name);
        for (int i = 0; ok && i < t->parts.count; i++)
            ok = index_under_roots(index, t->parts.items[i], p);
        return ok;
    }
    list *patterns = map_get(&index->by_op, t->op);
    if (!patterns) {
        patterns = ARENA_NEW(a, list, 1);
        if (!map_put(&index->by_op, t->op, patterns)) return false;
        for (int i = 0; i < index->anywhere.count; i++)
            if (!list_push(a, patterns, index->anywhere.items[i])) return false;
    }
    return (patterns->count && patterns->items[patterns->count - 1] == p) ||
           list_push(a, patterns, p);
}

static bool index_rule(rule_index *index, const rule *r) {
    arena *a = index->by_op.arena;
    pattern *p = pattern_parse(r, a);
    if (!p || p->root) return p && index_under_roots(index, p->root, p);
    for (int i = 0; i < map_count(&index->by_op); i++)
        if (!list_push(a, map_value(&index->by_op, i), p)) return false;
    return list_push(a, &index->anywhere, p);
}

static const rule_index *index_of(ct_context *ct, const rule_set *rules) {
    if (!ct->parsed_rules)
        ct->parsed_rules = object_new(&ct->env, &cache_class, sizeof(rule_cache));
    rule_cache *cache = (rule_cache *)ct->parsed_rules;
    if (!cache) return NULL;
    cache->arena.env = &ct->env;
    cache->indexes.arena = &cache->arena;
    rule_index *index = map_get(&cache->indexes, rules);
    if (index) return index;

    index = arena_copy(&cache->arena, &(rule_index){.by_op = {.arena = &cache->arena}}, 1,
                       sizeof *index);
    for (const rule *const *each = rules->tables; index && *each; each++)
        for (const rule *r = *each; r->name; r++)
            if (!index_rule(index, r)) return NULL;
    return map_put(&cache->indexes, rules, index) ? index : NULL;
}

bool rule_set_has(const rule_set *rules, const char *name, size_t length) {
    for (const rule *const *each = rules->tables; *each; each++)
        for (const rule *r = *each; r->name; r++)
            if (strlen(r->name) == length && memcmp(r->name, name, length) == 0) return true;
    return false;
}

typedef struct engine {
    const rewriting *rewriting;
    const rule_index *index;
    bool spans_calls, changed;
    match match;
} engine;

static bool try_rules(engine *e, ir_node *root, const ir_node *call, match_acceptor accept) {
    if (root->output_count != 1 || !root->op->infer || ir_has_token(root)) return false;
    const list *patterns = map_get(&e->index->by_op, root->op);
    if (!patterns) patterns = &e->index->anywhere;
    const char *disabled = e->rewriting->disabled;
    e->match.root = root;
    for (int i = 0; i < patterns->count && context_ok(e->rewriting->ct); i++) {
        e->match.pattern = patterns->items[i];
        if (disabled && is_listed(disabled, e->match.pattern->rule->name)) continue;
        if (match_search(&e->match, call, accept, e)) return true;
    }
    return false;
}

static void count_firing(map *fired, const rule *r) {
    int64_t *count = map_get(fired, r);
    if (!count) count = ARENA_NEW(fired->arena, int64_t, 1);
    if (map_put(fired, r, count)) ++*count;
}

static bool make_rewrite(match *m, void *user) {
    const rewriting *r = ((engine *)user)->rewriting;
    if (!context_ok(r->ct) || !replace_match(m, r->scratch)) return false;
    if (r->fired) count_firing(r->fired, m->pattern->rule);
    return true;
}

/* Matches across a call. They are only looked for, and are made once the call is inlined. */

static bool any_will_do(match *m, void *user) {
    (void)m, (void)user;
    return true;
}

/* It calls nothing, so inlining always comes to an end. */
static bool is_small_call(const ir_node *node) {
    enum { LARGEST_SPANNED = 256 };
    return node && ir_callee(node) && ir_is_small_leaf(ir_callee(node), LARGEST_SPANNED);
}

static bool match_starts_inside(engine *e, const ir_node *call) {
    if (!is_small_call(call)) return false;
    IR_EACH_NODE (node, ir_callee(call)->body)
        if (try_rules(e, node, call, any_will_do)) return true;
    return false;
}

/* The call behind `node`, at most `depth` nodes back, that a match at `root` reaches into. */
static ir_node *call_reached(engine *e, ir_node *root, const ir_node *node, int depth) {
    for (int i = 0; i < node->input_count; i++) {
        ir_node *behind = ir_resolve(node->inputs[i])->node;
        if (!behind || behind->parent != root->parent) continue;
        if (is_small_call(behind) && try_rules(e, root, behind, any_will_do)) return behind;
        ir_node *further =
            depth && behind->op->infer ? call_reached(e, root, behind, depth - 1) : NULL;
        if (further) return further;
    }
    return NULL;
}

/* Returns the first node that it has inlined, or NULL. A callee that a match crosses has some. */
static ir_node *inline_for_match(engine *e, ir_node *node) {
    enum { FURTHEST_CALL = 5 };
    ir_node *call = NULL;
    if (match_starts_inside(e, node))
        call = node;
    else if (map_get(&e->index->by_op, node->op))
        call = call_reached(e, node, node, FURTHEST_CALL);
    ir_region *body =
        call ? ir_clone_region(ir_callee(call)->body, &(map){.arena = e->rewriting->scratch})
             : NULL;
    if (!body) return NULL;
    ir_node *first = body->first;
    for (int i = 0; i < call->output_count; i++) {
        void *note = map_get(e->match.survey, call->outputs[i]);
        if (note && !map_put(e->match.survey, ir_result(body, i), note)) return NULL;
    }
    ir_splice(call, body);
    e->match.shared_known = false;
    return first;
}

static void rewrite_region(engine *e, ir_region *r) {
    for (ir_node *node = r->first; node && context_ok(e->rewriting->ct);) {
        ir_refresh(node);
        for (int i = 0; i < node->regions.count; i++) rewrite_region(e, ir_region_of(node, i));
        bool rewritten = try_rules(e, node, NULL, make_rewrite);
        ir_node *inlined = !rewritten && e->spans_calls ? inline_for_match(e, node) : NULL;
        e->changed |= rewritten || inlined;
        node = rewritten ? e->match.at.before : inlined ? inlined : node->next;
    }
    ir_refresh_results(r);
}

/* The inputs of a match pass to the new nodes, so the counts of uses stay right. */
static void consume_region(engine *e, ir_region *r) {
    const match *m = &e->match;
    for (ir_node *node = r->last; node && context_ok(e->rewriting->ct);) {
        for (int i = 0; has_procedures(node) && i < node->regions.count; i++)
            consume_region(e, ir_region_of(node, i));
        if (!try_rules(e, node, NULL, make_rewrite)) {
            node = node->previous;
            continue;
        }
        e->changed = true;
        for (int i = 1; i < m->node_count; i++) ir_remove((ir_node *)m->nodes[i]);
        node = m->at.before->previous;
    }
}

bool rewrite_module(const rewriting *r, const rule_set *rules, ir_module *m) {
    engine e = {r, index_of(r->ct, rules), .spans_calls = rules->spans_calls && m->functions.count};
    if (rules->consumes)
        e.match = (match){.uses = ir_count_uses(m, r->scratch), .counted = m->value_count};
    map notes = {.arena = r->scratch};
    if (rules->survey && !rules->survey(m, &notes)) return false;
    e.match.survey = &notes;
    e.match.shared.arena = r->scratch;
    for (int i = ir_body_count(m) - 1; e.index && i >= 0 && context_ok(r->ct); i--)
        (rules->consumes ? consume_region : rewrite_region)(&e, ir_body(m, i));
    return e.changed;
}
