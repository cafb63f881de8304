/* A program is a plan, and the shape of the values around it.
 *
 * Its main region takes a token, the arguments' tensors and then the variables, and gives a token
 * and the result's tensors. The trees that tracing saw are kept as patterns: a traced leaf stands
 * for any tensor of its type, and any other leaf for itself. */
#include "core/trace.h"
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

static object *make_param(object *leaf, void *user) {
    ct_context *ct = user;
    if (is_a(leaf, &traced_class) && !trace_owns(ct, (traced *)leaf, "call")) return NULL;
    if (!is_a(leaf, &tensor_class)) return retain(leaf);
    return trace_wrap(ct, ir_add_param(ct->trace->at.region, type_of(leaf)));
}

static bool add_result(object *leaf, void *user) {
    ct_context *ct = user;
    return !is_a(leaf, &traced_class) ||
           ir_add_result(ct->trace->at.region, trace_lift(ct, leaf, "call"));
}

static bool trace_call(ct_context *ct, program *p, function *f, tuple *args) {
    p->args = tree_map(ct, &args->object, make_param, ct);
    p->result = p->args ? function_call(ct, f, (tuple *)p->args) : NULL;
    return p->result && ir_add_result(ct->trace->at.region, ct->trace->token) &&
           tree_each(p->result, add_result, ct);
}

program *program_new(ct_context *ct, function *f, tuple *args) {
    program *p = object_new(&ct->env, &program_class, sizeof *p);
    ir_module *m = p ? ir_module_new(&ct->env) : NULL;
    if (m) {
        trace t;
        bool ok = trace_begin_main(ct, &t, m, &p->captures) && trace_call(ct, p, f, args);
        trace_end(ct, &t);
        if (ok) p->plan = compile_module(ct, m);
        release(m);
    }
    if (p && p->plan) return p;
    release(p);
    return NULL;
}

const plan *program_plan(const program *p) { return p->plan; }

static bool fits(const object *pattern, const object *value) {
    if (is_a(pattern, &traced_class))
        return is_a(value, &tensor_class) && type_equal(type_of(pattern), type_of(value));
    if (!is_a(pattern, &tuple_class) || !is_a(value, &tuple_class)) return pattern == value;
    const tuple *a = (const tuple *)pattern, *b = (const tuple *)value;
    if (a->count != b->count) return false;
    for (size_t i = 0; i < a->count; i++)
        if (!fits(a->items[i], b->items[i])) return false;
    return true;
}

bool program_accepts(const program *p, const tuple *args) { return fits(p->args, &args->object); }

/* Fills in a frame's buffers, in order. */
typedef struct binder {
    ct_context *ct;
    void **buffers;
    int count;
} binder;

static bool bind_argument(object *leaf, void *user) {
    binder *b = user;
    if (is_a(leaf, &tensor_class)) b->buffers[b->count++] = ((tensor *)leaf)->data;
    return true;
}

static bool bind_variables(binder *b, const program *p) {
    const list *all = &p->captures.in_order;
    for (int i = 0; i < all->count; i++) {
        variable *v = ((const capture *)all->items[i])->variable;
        if (p->plan->assigns[b->count] && !variable_unshare(b->ct, v)) return false;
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

/* Whatever needs memory comes before the run, which is the first to change a variable. */
object *program_run(ct_context *ct, const program *p, tuple *args) {
    const ir_region *main = p->plan->module->main;
    size_t bytes = (size_t)(main->params.count + main->results.count) * sizeof(void *);
    binder b = {ct, pool_alloc(&ct->env, bytes), 0};
    if (!b.buffers) return NULL;

    b.buffers[b.count++] = NULL;
    tree_each(&args->object, bind_argument, &b);
    object *result = NULL;
    if (bind_variables(&b, p)) {
        b.buffers[b.count++] = NULL;
        result = tree_map(ct, p->result, bind_result, &b);
    }
    bool ok = result && run_plan(ct, p->plan, b.buffers);
    pool_free(&ct->env, b.buffers, bytes);
    if (ok) return result;
    release(result);
    return NULL;
}
