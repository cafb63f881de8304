/* Parameters from initialisers. A large one is computed only when it is needed, and if its table is
 * cached by then, only for the rows that are. That takes an initialiser whose every row follows
 * from its own positions, as random draws and their elementwise functions do. */
#include "base/float_mode.h"
#include "driver/driver.h"
#include "driver/snapshot.h"

#include <cotan/nn/init.h>

/* Below this, putting it off saves nothing worth a second trace. */
enum { SMALLEST_LAZY = 16 << 20 };

typedef struct request {
    const char *name;
    ir_type type;
    ct_function initialiser;
} request;

/* Traced, so the example takes no memory. */
static ct_value whole_value(const ct_value *key, void *user) {
    const request *r = user;
    ct_context *ct = key->context;
    ct_tensor like = ct_full(ct, r->type.dtype, dims_of(&r->type.shape), 0);
    ct_tensor x = ct_call(r->initialiser, (ct_value[]){*key, like}, 2);
    if (ct_kind_of(x) == CT_KIND_TENSOR &&
        type_equal(operand_type(ct, x, "parameter_init"), &r->type))
        return x;
    return ct_fail(ct, CT_ERROR_ARGUMENT,
                   "parameter_init: the initialiser of \"%s\" must return %s", r->name,
                   type_name(&r->type).text);
}

/* (key, ids or none) -> rows. It can only be traced. */
typedef struct row_function {
    function function;
    snapshot *whole;
} row_function;

/* Whether the value has an entry for each row of the result. */
static bool is_tall(const ir_value *value) {
    const shape *s = &value->type.shape, *all = &ir_result(ir_home(value), 1)->type.shape;
    return value->type.kind == TYPE_TENSOR && s->rank == all->rank && s->dims[0] == all->dims[0];
}

static bool goes_by_rows(const ir_node *node) {
    if (!node->op->infer || node->op->flags & (OP_EFFECT | OP_COLLECTIVE)) return false;
    if (node->op->flags & OP_ELEMENTWISE || node->op == &op_broadcast || node->op == &op_iota)
        return node->outputs[0]->type.shape.rank <= ir_result(node->parent, 1)->type.shape.rank;
    for (int i = 0; i < node->input_count + node->output_count; i++)
        if (is_tall(i < node->input_count ? node->inputs[i] : node->outputs[i - node->input_count]))
            return false;
    return true;
}

static bool has_separate_rows(const ir_region *main) {
    if (main->results.count != 2) return false;
    for (const ir_node *node = main->first; node; node = node->next)
        if (!goes_by_rows(node)) return false;
    return true;
}

/* The positions in the whole of the elements of these rows, whose shape is `s`. */
static ir_value *positions_of(ir_builder b, ir_value *ids, shape s) {
    shape column = s, row = s;
    for (int i = 1; i < s.rank; i++) column.dims[i] = 1;
    row.dims[0] = 1;
    ir_value *starts = ir_emit2(b, &op_mul, emit_reshape(b, ids, column),
                                emit_scalar(b, CT_I64, (double)shape_count(&row)));
    return ir_emit2(b, &op_add, starts, ir_emit(b, &op_iota, NULL, &(shape_attrs){row}));
}

static bool copy_for_rows(ir_builder b, const ir_node *node, ir_value *ids, map *copies) {
    if (!ids || !is_tall(node->outputs[0])) return ir_clone_node(node, b, copies);
    shape_attrs part = {node->outputs[0]->type.shape};
    part.shape.dims[0] = type_count(&ids->type);
    ir_value *in[OP_MAX_INPUTS];
    for (int i = 0; i < node->input_count; i++) in[i] = map_get(copies, node->inputs[i]);
    return map_put(copies, node->outputs[0],
                   node->op == &op_iota
                       ? positions_of(b, ids, part.shape)
                       : ir_emit(b, node->op, in, node->op == &op_broadcast ? &part : node->attrs));
}

static object *call_rows(ct_context *ct, function *f, tuple *args) {
    ir_module *whole = ((row_function *)f)->whole->module;
    ir_builder b = ct->trace->at;
    map copies = {.arena = trace_arena(ct)};
    ir_value *ids = args->items[1] == ct->none ? NULL : trace_lift(ct, args->items[1], f->name);
    if (!ir_hold(b.region->module, &whole->object) ||
        !map_put(&copies, ir_param(whole->main, 1), trace_lift(ct, args->items[0], f->name)))
        return NULL;
    for (const ir_node *node = whole->main->first; node; node = node->next)
        if (ct_failed(ct) || !copy_for_rows(b, node, ids, &copies)) return NULL;
    return trace_wrap(ct, map_get(&copies, ir_result(whole->main, 1)));
}

static void destroy_rows(function *f) { release(((row_function *)f)->whole); }

static const function_kind rows_kind = {call_rows, destroy_rows};

/* NULL, and perhaps no error, if its rows cannot be computed apart. */
static function *rows_of(ct_context *ct, function *whole, tensor *key) {
    static const pass *const passes[] = {&pass_inline, &pass_dead_code, NULL};
    tuple *args = tuple_of(ct, (object *[]){&key->object}, 1);
    snapshot *s = snapshot_take(ct, whole, args, passes);
    row_function *f = s && has_separate_rows(s->module->main)
                          ? function_new(ct, &rows_kind, sizeof *f, "first values", 2)
                          : NULL;
    if (f) {
        snapshot_settle(s);
        f->whole = retain(s);
    }
    function *compiled = f ? jit_new(ct, &f->function, &(compilation){0}) : NULL;
    release(f);
    release(s);
    release(args);
    return compiled;
}

static variable *lazy_parameter(const request *r, ct_function whole, ct_tensor given) {
    ct_context *ct = given.context;
    tensor *key = (tensor *)operand_get(ct, given, "parameter_init");
    bool is_key = key && key->type.dtype == CT_I64 && !key->type.shape.rank;
    function *f = is_key ? handle_get_as(ct, whole, &function_class, "parameter_init") : NULL;
    first_values first = {f ? rows_of(ct, f, key) : NULL, key};
    variable *v = first.compute ? variable_new(ct, "parameter_init", r->name, &r->type) : NULL;
    if (!v) {
        first_values_clear(&first);
        return NULL;
    }
    v->first = first;
    v->trainable = true;
    return v;
}

ct_variable ct_parameter_init(const char *name, ct_tensor key, ct_dtype dtype, ct_dims dims,
                              ct_function initialiser) {
    QUIET_FLOATS();
    ct_context *ct = context_of(key, initialiser);
    if (!name || !key.context || ct_kind_of(initialiser) != CT_KIND_FUNCTION ||
        ct_arity(initialiser) != 2)
        return ct_fail(ct, CT_ERROR_ARGUMENT,
                       "parameter_init: it takes a name, a key, and an initialiser such as "
                       "ct_init_normal gives");
    if (!ct_dtype_is_float(dtype))
        return ct_fail(ct, CT_ERROR_ARGUMENT,
                       "parameter_init: \"%s\" is %s, but only floats can be trained", name,
                       ct_dtype_name(dtype));
    request r = {name, .initialiser = initialiser};
    if (!read_type(ct, "parameter_init", dtype, dims, &r.type)) return poison(ct);
    ct_scope scope = ct_scope_open(ct);
    ct_function whole = ct_function_new(ct, 1, whole_value, &r, NULL);
    variable *lazy =
        !ct->trace && type_bytes(&r.type) >= SMALLEST_LAZY ? lazy_parameter(&r, whole, key) : NULL;
    return ct_scope_return(scope, lazy ? handle_new(ct, lazy)
                                       : ct_parameter_new(name, ct_call1(ct_jit(whole), key)));
}
