/* A program is a plan, and the shape of the values around it.
 *
 * Its main region takes a token, the arguments' tensors and then the variables, and gives a token
 * and the result's tensors. The trees that tracing saw are kept as patterns: a traced leaf stands
 * for any tensor of its type, and any other leaf for itself. */

#include "driver/driver.h"

struct program {
    object object;
    object *args, *result;
    captures captures;
    plan *plan;
};

static void destroy_program(object *o) {
    program *p = (program *)o;
    release(p->args);
    release(p->result);
    release(p->plan);
}

static const object_class program_class = {"a program", destroy_program};

static bool add_result(object *leaf, void *user) {
    ct_context *ct = user;
    return !is_a(leaf, &traced_class) ||
           ir_add_result(ct->trace->at.region, trace_lift(ct, leaf, "call"));
}

static bool trace_main(ct_context *ct, program *p, function *f, tuple *args) {
    p->args = tree_params(ct, &args->object);
    p->result = function_call(ct, f, (tuple *)p->args);
    return p->result && ir_add_result(ct->trace->at.region, ct->trace->token) &&
           tree_each(p->result, add_result, ct);
}

/* The trace stays open while the module compiles, since users' gradient rules are traced then. */
static void compile(ct_context *ct, program *p, ir_module *m, function *f, tuple *args) {
    trace t;
    if (trace_begin_main(ct, &t, m, &p->captures) && trace_main(ct, p, f, args))
        p->plan = compile_module(ct, m);
    trace_end(ct, &t);
    for (int i = 0; i < p->captures.held.count; i++) release(p->captures.held.items[i]);
}

program *program_new(ct_context *ct, function *f, tuple *args) {
    program *p = object_new(&ct->env, &program_class, sizeof *p);
    ir_module *m = p ? ir_module_new(&ct->env) : NULL;
    if (m) compile(ct, p, m, f, args);
    release(m);
    if (p && p->plan) return p;
    release(p);
    return NULL;
}

const plan *program_plan(const program *p) { return p->plan; }

bool program_accepts(const program *p, const tuple *args) {
    return tree_fits(p->args, &args->object) && captures_hold(&p->captures);
}

tuple *program_variables(ct_context *ct, const program *p) {
    const list *all = &p->captures.in_order;
    tuple *variables = tuple_new(ct, (size_t)all->count);
    for (int i = 0; i < all->count; i++)
        variables = tuple_add(variables, retain(((const capture *)all->items[i])->variable));
    return variables;
}

/* Fills in a frame's buffers, in order. */
typedef struct binder {
    ct_context *ct;
    void **buffers;
    int count;
} binder;

static bool bind_argument(object *leaf, void *user) {
    binder *b = user;
    if (is_a(leaf, &traced_class)) return trace_owns(b->ct, (traced *)leaf, "call");
    if (is_a(leaf, &tensor_class)) b->buffers[b->count++] = ((tensor *)leaf)->data;
    return true;
}

static bool bind_variables(binder *b, const program *p) {
    const list *all = &p->captures.in_order;
    for (int i = 0; i < all->count; i++) {
        variable *v = ((const capture *)all->items[i])->variable;
        if (!variable_is_free(b->ct, v) ||
            (p->plan->assigns[b->count] && !variable_unshare(b->ct, v)))
            return false;
        b->buffers[b->count++] = v->value->data;
    }
    return true;
}

static object *bind_result(object *leaf, void *user) {
    binder *b = user;
    if (!is_a(leaf, &traced_class)) return retain(leaf);
    tensor *t = tensor_new(b->ct, type_of(leaf));
    if (t) b->buffers[b->count++] = t->data;
    return (object *)t;
}

static void set_in_use(const program *p, bool in_use) {
    const list *all = &p->captures.in_order;
    for (int i = 0; i < all->count; i++)
        ((const capture *)all->items[i])->variable->in_use = in_use;
}

static bool run_holding_variables(ct_context *ct, const program *p, void *const *buffers) {
    set_in_use(p, true);
    bool ok = run_plan(ct, p->plan, buffers);
    set_in_use(p, false);
    return ok;
}

/* Whatever needs memory comes before the run, which is the first to change a variable. */
object *program_run(ct_context *ct, const program *p, tuple *args) {
    const ir_region *main = p->plan->module->main;
    size_t bytes = (size_t)(main->params.count + main->results.count) * sizeof(void *);
    binder b = {ct, pool_alloc(&ct->env, bytes), 0};
    if (!b.buffers) return NULL;

    b.buffers[b.count++] = NULL;
    object *result = NULL;
    if (tree_each(&args->object, bind_argument, &b) && bind_variables(&b, p)) {
        b.buffers[b.count++] = NULL;
        result = tree_map(ct, p->result, bind_result, &b);
    }
    bool ok = result && run_holding_variables(ct, p, b.buffers);
    pool_free(&ct->env, b.buffers, bytes);
    if (ok) return result;
    release(result);
    return NULL;
}
