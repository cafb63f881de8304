/* Moves a program onto the caches of its tables. Each cached variable becomes as long as its cache,
 * and each node that uses it by rows gets slots in place of ids, from a host call that brings the
 * rows in. No kernel knows the difference. It comes last, so every other pass decides as it would
 * without a cache, and no bit changes. */
#include "cache/cache.h"
#include "core/builtin.h"
#include "core/trace.h"
#include "ops/indexing.h"
#include "passes/locator.h"
#include "passes/pass.h"

/* A table and what travels with it. */
typedef struct table_use {
    variable *table;
    int64_t *most_ids; /* In a run. The module keeps it. */
    list locators;     /* Of ir_node. */
} table_use;

typedef struct rewriter {
    pass_state *p;
    map uses;     /* By table. */
    map holders;  /* The variable of each value that stands for one, or for its old contents. */
    map written;  /* The same for new contents. */
    list skipped; /* Nodes between ids and their uses, which may be dead now. */
} rewriter;

/* A fused node is named after what it does first with that input. */
static const char *culprit(const ir_node *node, int input) {
    if (node->origin.call) return node->origin.call;
    const ir_region *r = node->regions.count && !is_control(node) ? ir_region_of(node, 0) : NULL;
    for (const ir_node *n = r && input < r->params.count ? r->first : NULL; n; n = n->next)
        for (int i = 0; i < n->input_count; i++)
            if (n->inputs[i] == ir_param(r, input)) return culprit(n, i);
    return node->op->name;
}

static bool refuse(const rewriter *r, const variable *v, const char *who, const char *does) {
    return fail(context_error(r->p->ct), CT_ERROR_UNSUPPORTED,
                "\"%s\" is cached, but %s %s; a cached table can only be looked up by rows, and "
                "then be given one row-sparse update, outside branches and loops",
                v->name, who, does);
}

static bool hold(map *values, ir_value *value, variable *v) {
    value->type.shape.dims[0] = slot_count(cache_of(v));
    return map_put(values, value, v);
}

/* ---- From ids to slots ---- */

/* The locator checks the ids itself, and takes any type and shape. */
static ir_value *source_of_ids(rewriter *r, ir_value *ids, int64_t rows) {
    for (ir_node *n; (n = ids->node); ids = n->inputs[0]) {
        bool widens = n->op == &op_cast && ids->type.dtype == CT_I64 &&
                      dtype_is_integer(n->inputs[0]->type.dtype);
        bool checks = n->op == &op_check_indices && result_bound(n) == rows;
        if (!widens && !checks && n->op != &op_reshape) break;
        if (!list_push(&r->p->scratch, &r->skipped, n)) return NULL;
    }
    return ids;
}

/* Moves what computes the ids to before the locator, unless that needs an effect or the locator. */
static bool hoist(pass_state *p, ir_value *ids, ir_node *locator, ir_node *user) {
    map needed = {.arena = &p->scratch};
    list early = {0};
    if (!map_add(&needed, ids)) return false;
    for (ir_node *n = user->previous; n != locator; n = n->previous)
        if (ir_gives_any(n, &needed) &&
            (ir_has_token(n) || !ir_add_uses(n, &needed) || !list_push(&p->scratch, &early, n)))
            return false;
    if (ir_gives_any(locator, &needed)) return false;
    while (early.count) ir_move(early.items[--early.count], ir_before(locator));
    return true;
}

/* One call for all the lookups lets no row leave that the next lookup needs, and knows how large a
 * cache they need together. */
static ir_node *locator_for(pass_state *p, table_use *use, ir_value *ids, ir_node *user) {
    ir_node *latest = NULL;
    for (int i = 0; i < use->locators.count; i++) {
        ir_node *each = use->locators.items[i];
        if (each->parent != user->parent) continue;
        if (locator_position(each, ids) >= 0) return each;
        latest = each;
    }
    if (latest && hoist(p, ids, latest, user)) return latest;
    ir_node *made = emit_locator(ir_before(user), use->table, use->most_ids);
    return list_push(&p->scratch, &use->locators, made) ? made : NULL;
}

static table_use *use_of(rewriter *r, const variable *v) {
    variable *owner = cache_of(v)->table;
    table_use *use = map_get(&r->uses, owner);
    if (use) return use;
    table_use first = {owner, .most_ids = ARENA_NEW(&r->p->module->arena, int64_t, 1)};
    use = first.most_ids ? arena_copy(&r->p->scratch, &first, 1, sizeof first) : NULL;
    return map_put(&r->uses, owner, use) ? use : NULL;
}

static bool use_slots(rewriter *r, ir_node *node, const variable *v, bool writes) {
    table_use *use = use_of(r, v);
    ir_value *ids = use ? source_of_ids(r, node->inputs[1], v->type.shape.dims[0]) : NULL;
    ir_node *locator = ids ? locator_for(r->p, use, ids, node) : NULL;
    ir_value *slots = locator ? locator_slots(locator, ids, writes) : NULL;
    slots = emit_reshape(ir_before(node), slots, node->inputs[1]->type.shape);
    if (!slots) return false;
    node->inputs[1] = slots;
    ((index_attrs *)node->attrs)->size = slot_count(cache_of(v));
    return true;
}

/* ---- Each kind of use ---- */

/* `first` is the first of its inputs that is cached. */
static bool rewrite_access(rewriter *r, ir_node *node, const variable *first) {
    bool writes = false;
    for (int i = 0; i < node->input_count; i++) {
        variable *v = map_get(&r->holders, node->inputs[i]);
        row_access access = row_access_of(node, i);
        if (v && !access.by_rows) return refuse(r, v, culprit(node, i), "uses all of it");
        if (!access.by_rows) continue;
        if (!v || cache_of(v) != cache_of(first))
            return refuse(r, first, "its update", "has state that was not made like it");
        writes |= access.output >= 0;
        if (access.output >= 0 && !hold(&r->written, node->outputs[access.output], v)) return false;
    }
    return use_slots(r, node, first, writes);
}

static bool rewrite_region(rewriter *r, ir_region *region);

static bool rewrite_control(rewriter *r, ir_node *node) {
    int first_fixed = is_loop(node) ? carries_of(node) + (int)loop_of(node)->sliced : 0;
    for (int i = 0; i < node->input_count; i++) {
        variable *v = map_get(&r->holders, node->inputs[i]);
        if (v && i < first_fixed) return refuse(r, v, "a loop", "changes it or runs along it");
        for (int j = 0; v && j < node->regions.count; j++)
            if (!hold(&r->holders, ir_param(ir_region_of(node, j), i), v)) return false;
    }
    for (int j = 0; j < node->regions.count; j++)
        if (!rewrite_region(r, ir_region_of(node, j))) return false;
    return true;
}

/* The function may serve other tables too, so this call gets a copy. */
static bool inline_call(rewriter *r, ir_node *call, const variable *v) {
    const ir_function *f = ir_callee(call);
    map reached = {.arena = &r->p->scratch};
    if (!ir_callees(f->body, &reached)) return false;
    if (map_get(&reached, f)) return refuse(r, v, f->name, "is recursive, and uses it");
    ir_region *body = ir_clone_region(f->body, &(map){.arena = &r->p->scratch});
    if (body) ir_splice(call, body);
    return body;
}

static bool check_assignment(const rewriter *r, const ir_node *node) {
    const variable *to = map_get(&r->holders, node->inputs[1]);
    const variable *from = map_get(&r->written, node->inputs[2]);
    if (!from) from = map_get(&r->holders, node->inputs[2]);
    return to == from || refuse(r, to ? to : from, "an assignment", "takes all of it");
}

/* It would search all the slots, even the empty ones. The new rows have had checks of their own. */
static bool drop_nan_check(ir_node *node) {
    ir_replace(node->outputs[0], node->inputs[0]);
    ir_remove(node);
    return true;
}

static bool rewrite_node(rewriter *r, ir_node *node) {
    if (node->op == &op_assign) return check_assignment(r, node);
    if (node->op == &op_check_nans && map_get(&r->written, node->inputs[0]))
        return drop_nan_check(node);
    variable *first = NULL;
    for (int i = node->input_count - 1; i >= 0; i--) {
        variable *v = map_get(&r->written, node->inputs[i]);
        if (v) return refuse(r, v, culprit(node, i), "uses it after its update");
        if ((v = map_get(&r->holders, node->inputs[i]))) first = v;
    }
    if (!first) return true;
    if (node->op == &op_read) return hold(&r->holders, node->outputs[1], first);
    if (is_control(node)) return rewrite_control(r, node);
    if (ir_callee(node)) return inline_call(r, node, first);
    if (node->op->flags & OP_ALIAS && node->op != &op_reshape)
        return hold(&r->holders, node->outputs[0], first);
    return rewrite_access(r, node, first);
}

static bool rewrite_region(rewriter *r, ir_region *region) {
    for (ir_node *node = region->first, *next; node; node = next) {
        ir_node *before = node->previous, *after = node->next;
        ir_refresh(node);
        if (!rewrite_node(r, node)) return false;
        /* What takes the place of a call comes next. */
        next = before ? before->next : region->first;
        if (!ir_callee(node) || next == node) next = after;
    }
    ir_refresh_results(region);
    for (int i = 0; i < region->results.count; i++) {
        const variable *v = map_get(&r->holders, ir_result(region, i));
        if (v || (v = map_get(&r->written, ir_result(region, i))))
            return refuse(r, v, region->owner ? "a branch or a loop" : "the function",
                          "returns all of it");
    }
    return true;
}

/* Each was listed after those that use it, though perhaps several times. */
static void remove_skipped(rewriter *r) {
    int *uses = ir_count_uses(r->p->module, &r->p->scratch);
    for (int i = 0; uses && i < r->skipped.count; i++) {
        ir_node *node = r->skipped.items[i];
        if (uses[node->outputs[0]->id]) continue;
        uses[node->outputs[0]->id] = -1;
        uses[node->inputs[0]->id]--;
        ir_remove(node);
    }
}

static bool hold_variable(rewriter *r, ir_value *param, variable *v) {
    if (cache_of(v)->ranks > 1 && !r->p->how->distribution) return fail_as_split(cache_of(v));
    r->p->changed = true;
    return hold(&r->holders, param, v);
}

static void run(pass_state *p) {
    arena *a = &p->scratch;
    rewriter r = {p, {.arena = a}, {.arena = a}, {.arena = a}, {0}};
    const ir_region *main = p->module->main;
    for (int i = 0, count = 0; p->how->captures && i < main->params.count; i++) {
        if (ir_param(main, i)->type.kind != TYPE_VARIABLE) continue;
        variable *v = ((const capture *)p->how->captures->in_order.items[count++])->variable;
        if (variable_is_cached(v) && !hold_variable(&r, ir_param(main, i), v)) return;
    }
    if (p->changed && rewrite_region(&r, p->module->main)) remove_skipped(&r);
}

const pass pass_cache_tables = {.name = "cache_tables", .run = run, .lowers = true};
