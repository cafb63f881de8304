/* The derivative transforms. Each traces its function into vjp nodes, which a pass expands later.
 */
#include "driver/vjp.h"

#include <inttypes.h>

typedef struct transform transform;

typedef struct transform_kind {
    const char *name;
    /* Gets the function's own arguments, and the one after them if `takes_vector`. It leaves the
     * value and aux in `v`. The trace holds its result. */
    object *(*trace)(vjp *v, ct_context *ct, const transform *t, tuple *args, object *vector);
    bool takes_vector, gives_value;
} transform_kind;

struct transform {
    function function;
    const transform_kind *kind;
    ct_grad_options options;
};

static vjp_attrs attrs_of(const transform *t) { return (vjp_attrs){.effects = t->options.effects}; }

static bool refuse_value(const vjp *v, const transform *t, const char *wanted) {
    return fail(context_error(v->ct), CT_ERROR_ARGUMENT, "%s: %s must return %s, but gives %s",
                t->kind->name, t->function.name, wanted,
                is_tensor(v->value) ? type_name(type_of(v->value)).text : v->value->class->name);
}

static object *trace_grad(vjp *v, ct_context *ct, const transform *t, tuple *args, object *vector) {
    (void)vector;
    if (!vjp_trace(v, ct, t->function.inner, args, &t->options) || !vjp_as_tape(v)) return NULL;
    const ir_type *type = type_of(v->value);
    if (!type || !type_is_float(type) || type_count(type) != 1) {
        refuse_value(v, t, "one float, such as a sum");
        return NULL;
    }
    ir_value *one = emit_scalar(ct->trace->at, type->dtype, 1);
    ir_value *seed = ir_emit(ct->trace->at, &op_reshape, &one, &(shape_attrs){type->shape});
    return seed ? vjp_finish(v, &seed, attrs_of(t)) : NULL;
}

static object *trace_vjp(vjp *v, ct_context *ct, const transform *t, tuple *args,
                         object *cotangent) {
    if (!vjp_trace(v, ct, t->function.inner, args, &t->options) || !vjp_as_tape(v)) return NULL;
    return vjp_finish_with(v, cotangent, attrs_of(t), "vjp: the cotangent must be like the value");
}

/* A vjp is linear in its cotangent, and its own vjp with respect to that is the jvp. So forward
 * mode needs no rules of its own. The cotangent is zero, and what depends on its value is dead
 * code. */
static object *trace_jvp(vjp *v, ct_context *ct, const transform *t, tuple *args, object *tangent) {
    ir_builder outside = ct->trace->at;
    vjp inner;
    object *gradient = NULL, *rest = NULL;
    if (vjp_open(v, ct) && vjp_trace(&inner, ct, t->function.inner, args, &t->options)) {
        object *cotangent = vjp_params(v, trace_hold(ct, tree_zeros(ct, inner.value, outside)));
        gradient = vjp_finish_with(&inner, cotangent, attrs_of(t), "jvp");
    }
    if (gradient) rest = trace_hold(ct, tuple_pair(ct, retain(inner.value), retain(inner.aux)));
    if (!vjp_close(v, gradient, rest)) return NULL;

    object *result =
        vjp_finish_with(v, tangent, attrs_of(t), "jvp: the tangent must be like the argument");
    if (!result) return NULL;
    const tuple *pair = (tuple *)v->aux;
    v->value = pair->items[0];
    v->aux = pair->items[1];
    return result;
}

typedef struct unflattening {
    ct_context *ct;
    const shape *rows;
} unflattening;

static object *unflatten_rows(object *leaf, void *user) {
    const unflattening *u = user;
    if (!is_tensor(leaf)) return retain(leaf);
    const shape *flat = &type_of(leaf)->shape;
    shape_attrs attrs = {*u->rows};
    if (attrs.shape.rank + flat->rank - 1 > MAX_RANK) {
        ct_fail(u->ct, CT_ERROR_LIMIT, "jacobian: it would have over %d axes", MAX_RANK);
        return NULL;
    }
    for (int i = 1; i < flat->rank; i++) attrs.shape.dims[attrs.shape.rank++] = flat->dims[i];
    return trace_wrap(u->ct,
                      ir_emit(u->ct->trace->at, &op_reshape, &((traced *)leaf)->value, &attrs));
}

/* A one at each position of the type in turn, stacked. */
static ir_value *emit_basis(ct_context *ct, const ir_type *type) {
    ct_scope scope = ct_scope_open(ct);
    int64_t count = type_count(type), dims[MAX_RANK + 1] = {count};
    for (int i = 0; i < type->shape.rank; i++) dims[1 + i] = type->shape.dims[i];
    ct_tensor identity = ct_equal(ct_iota(ct, CT_DIMS(count, 1)), ct_iota(ct, CT_DIMS(count)));
    ct_tensor basis =
        ct_reshape(ct_cast(identity, type->dtype), (ct_dims){dims, type->shape.rank + 1});
    object *o = handle_get(ct, basis, "jacobian");
    ir_value *value = o ? trace_lift(ct, o, "jacobian") : NULL;
    ct_scope_close(scope);
    return value;
}

static object *trace_jacobian(vjp *v, ct_context *ct, const transform *t, tuple *args,
                              object *vector) {
    (void)vector;
    if (!vjp_trace(v, ct, t->function.inner, args, &t->options)) return NULL;
    const ir_type *type = type_of(v->value);
    if (!type || !type_is_float(type)) {
        refuse_value(v, t, "one tensor of floats");
        return NULL;
    }
    vjp_attrs attrs = attrs_of(t);
    attrs.batched = true;
    ir_value *basis = emit_basis(ct, type);
    object *rows = basis ? vjp_finish(v, &basis, attrs) : NULL;
    return trace_hold(ct, tree_map(ct, rows, unflatten_rows, &(unflattening){ct, &type->shape}));
}

static object *call_transform(ct_context *ct, function *f, tuple *all) {
    const transform *t = (transform *)f;
    size_t own = f->inner->arity;
    tuple *args = tuple_new(ct, own);
    for (size_t i = 0; i < own; i++) args = tuple_add(args, retain(all->items[i]));
    vjp v;
    object *result =
        trace_hold(ct, args)
            ? t->kind->trace(&v, ct, t, args, own < all->count ? all->items[own] : NULL)
            : NULL;
    if (!result) return NULL;

    bool aux = t->options.aux;
    if (!t->kind->gives_value)
        return aux ? (object *)tuple_pair(ct, retain(result), retain(v.aux)) : retain(result);
    void *value = aux ? tuple_pair(ct, retain(v.value), retain(v.aux)) : retain(v.value);
    return (object *)tuple_pair(ct, value, retain(result));
}

static const function_kind transformed_kind = {call_transform, NULL};

static bool check_options(ct_context *ct, const char *who, function *f, const ct_grad_options *o) {
    error *e = context_error(ct);
    if (o->wrt < CT_WRT_BOUND || (o->wrt >= 0 && (uint64_t)o->wrt >= f->arity))
        return fail(e, CT_ERROR_ARGUMENT,
                    "%s: %s takes %zu arguments, so it has no argument %" PRId64, who, f->name,
                    f->arity, o->wrt);
    if (o->wrt == CT_WRT_BOUND && !closure_arguments(&f->object))
        return fail(e, CT_ERROR_ARGUMENT,
                    "%s: %s does not come straight from ct_bind, so it has no bound arguments", who,
                    f->name);
    return (o->effects >= CT_EFFECTS_WHOLE && o->effects <= CT_EFFECTS_NONE) ||
           fail(e, CT_ERROR_ARGUMENT, "%s: %" PRId64 " is not a level of effects", who, o->effects);
}

static ct_function new_transform(const transform_kind *kind, ct_function handle,
                                 const ct_grad_options *options) {
    ct_context *ct = handle.context;
    ct_grad_options o = CT_GRAD_DEFAULTS;
    function *f = handle_get_as(ct, handle, &function_class, kind->name);
    if (!f || !cti_read_options(ct, kind->name, options, &o) ||
        !check_options(ct, kind->name, f, &o))
        return poison(ct);
    transform *t = function_wrap(ct, &transformed_kind, sizeof *t, f);
    if (!t) return poison(ct);
    t->function.arity += kind->takes_vector;
    t->kind = kind;
    t->options = o;
    return handle_new(ct, jit_outside_traces(ct, &t->function));
}

ct_function ct_grad(ct_function f, const ct_grad_options *options) {
    static const transform_kind kind = {"grad", trace_grad, false, false};
    return new_transform(&kind, f, options);
}

ct_function ct_value_and_grad(ct_function f, const ct_grad_options *options) {
    static const transform_kind kind = {"value_and_grad", trace_grad, false, true};
    return new_transform(&kind, f, options);
}

ct_function ct_vjp(ct_function f, const ct_grad_options *options) {
    static const transform_kind kind = {"vjp", trace_vjp, true, true};
    return new_transform(&kind, f, options);
}

ct_function ct_jvp(ct_function f, const ct_grad_options *options) {
    static const transform_kind kind = {"jvp", trace_jvp, true, true};
    return new_transform(&kind, f, options);
}

ct_function ct_jacobian(ct_function f, const ct_grad_options *options) {
    static const transform_kind kind = {"jacobian", trace_jacobian, false, false};
    return new_transform(&kind, f, options);
}

static ct_function of_gradient(const transform_kind *kind, ct_function f,
                               const ct_grad_options *options) {
    ct_scope scope = ct_scope_open(f.context);
    return ct_scope_return(scope, new_transform(kind, ct_grad(f, options), options));
}

ct_function ct_hessian(ct_function f, const ct_grad_options *options) {
    static const transform_kind kind = {"hessian", trace_jacobian, false, false};
    return of_gradient(&kind, f, options);
}

/* A Hessian is symmetric, so the gradient's vjp is its product with a vector. */
ct_function ct_hvp(ct_function f, const ct_grad_options *options) {
    static const transform_kind kind = {"hvp", trace_vjp, true, false};
    return of_gradient(&kind, f, options);
}
