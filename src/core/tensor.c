#include "core/tensor.h"

#include "base/float_mode.h"
#include "core/arguments.h"
#include "core/tape.h"
#include "core/trace.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static void destroy_tensor(object *o) {
    tensor *t = (tensor *)o;
    if (t->origin.node) node_release(t->origin.node);
    if (t->owner)
        release(t->owner);
    else if (t->data)
        t->device->deallocate(t->device, t->data, type_bytes(&t->type));
}

const object_class tensor_class = {"a tensor", destroy_tensor};
const object_class traced_class = {"a tensor", NULL};

const ir_type *type_of(const object *o) {
    if (is_a(o, &tensor_class)) return &((const tensor *)o)->type;
    if (is_a(o, &traced_class)) return &((const traced *)o)->type;
    return is_a(o, &variable_class) ? &((const variable *)o)->type : NULL;
}

static tensor *new_header(ct_context *ct, const ir_type *type) {
    tensor *t = object_new(&ct->env, &tensor_class, sizeof *t);
    if (!t) return NULL;
    t->type = *type;
    t->device = ct->device;
    return t;
}

tensor *tensor_new(ct_context *ct, const ir_type *type) {
    tensor *t = new_header(ct, type);
    if (!t) return NULL;
    t->data = ct->device->allocate(ct->device, type_bytes(type));
    if (t->data) return t;
    release(t);
    return NULL;
}

tensor *tensor_zeros(ct_context *ct, const ir_type *type) {
    tensor *t = tensor_new(ct, type);
    if (t) ct->device->clear(ct->device, t->data, type_bytes(type));
    return t;
}

tensor *tensor_from(ct_context *ct, const ir_type *type, const void *data) {
    enum { LARGEST_MIRRORED = 4096 };
    device *d = ct->device;
    size_t bytes = type_bytes(type);
    tensor *t = tensor_new(ct, type);
    if (!t || !bytes || !data) return t;
    d->copy(d, t->data, data, bytes);
    /* The tracer is likely to read a small one, and would have to wait for the device. */
    t->is_mirrored = d->queue && bytes <= LARGEST_MIRRORED && !d->queue->owns(d, data);
    if (t->is_mirrored) memcpy(t->data, data, bytes);
    return t;
}

const void *tensor_elements(const tensor *t) {
    if (!t->device->queue || t->is_mirrored) return t->data;
    to_mirror(t->device, t->data, type_bytes(&t->type));
    ((tensor *)t)->is_mirrored = !failed(&t->object.env->error);
    return t->data;
}

tensor *tensor_within(ct_context *ct, object *owner, void *data, const ir_type *type) {
    tensor *t = new_header(ct, type);
    if (!t) return NULL;
    t->owner = retain(owner);
    t->data = data;
    return t;
}

tensor *tensor_alias(ct_context *ct, tensor *of, const ir_type *type) {
    tensor *t = tensor_within(ct, of->owner ? of->owner : &of->object, of->data, type);
    if (t) t->is_mirrored = of->is_mirrored;
    return t;
}

object *placeholder_new(ct_context *ct, const ir_type *type) {
    traced *x = object_new(&ct->env, &traced_class, sizeof *x);
    if (x) x->type = *type;
    return (object *)x;
}

static object *operand_lend(ct_context *ct, ct_tensor x, const char *who) {
    object *o = handle_get(ct, x, who);
    return !o || type_of(o) ? o : handle_get_as(ct, x, &tensor_class, who);
}

const ir_type *operand_type(ct_context *ct, ct_tensor x, const char *who) {
    object *o = operand_lend(ct, x, who);
    return o ? type_of(o) : NULL;
}

object *value_of(ct_context *ct, object *o) {
    if (!o || !is_a(o, &variable_class)) return retain(o);
    variable *v = (variable *)o;
    if (ct->trace) return trace_read(ct, v);
    return variable_is_whole(ct, v) ? tape_read(ct, v) : NULL;
}

object *operand_get(ct_context *ct, ct_tensor x, const char *who) {
    object *o = operand_lend(ct, x, who);
    if (o && is_a(o, &traced_class) && !trace_owns(ct, (traced *)o, who)) return NULL;
    return value_of(ct, o);
}

bool check_elements(ct_context *ct, const char *who, const ir_type *type, const void *data) {
    if (!data && type_count(type))
        return fail(context_error(ct), CT_ERROR_ARGUMENT, "%s: the data for %s is NULL", who,
                    type_name(type).text);
    const uint8_t *bools = type->dtype == CT_BOOL ? data : NULL;
    for (int64_t i = 0, count = bools ? type_count(type) : 0; i < count; i++)
        if (bools[i] > 1)
            return fail(context_error(ct), CT_ERROR_ARGUMENT,
                        "%s: a bool is 0 or 1, but element %lld is %d", who, (long long)i,
                        bools[i]);
    return true;
}

ct_tensor ct_tensor_new(ct_context *ct, ct_dtype dtype, ct_dims dims, const void *data) {
    ir_type type;
    if (!read_type(ct, "tensor_new", dtype, dims, &type) ||
        !check_elements(ct, "tensor_new", &type, data))
        return poison(ct);
    return handle_new(ct, tensor_from(ct, &type, data));
}

/* Room for one element of any type. */
typedef union any_element {
    uint8_t u8;
    int16_t i16;
    int32_t i32;
    int64_t i64;
    float f32;
    double f64;
} any_element;

int64_t tensor_integer(const tensor *t) { return load_index(t->type.dtype, tensor_elements(t), 0); }

ct_tensor ct_scalar(ct_context *ct, ct_dtype dtype, double value) {
    QUIET_FLOATS();
    ir_type type;
    if (!read_type(ct, "scalar", dtype, CT_NO_DIMS, &type)) return poison(ct);
    if (!dtype_holds(dtype, value))
        return ct_fail(ct, CT_ERROR_ARGUMENT, "scalar: %s cannot hold %g", ct_dtype_name(dtype),
                       value);
    any_element element;
    store_real(dtype, &element, 0, value);
    return handle_new(ct, tensor_from(ct, &type, &element));
}

ct_tensor ct_scalar_like(ct_tensor like, double value) {
    const ir_type *type = operand_type(like.context, like, "scalar_like");
    return type ? ct_scalar(like.context, type->dtype, value) : poison(like.context);
}

ct_dtype ct_dtype_of(ct_tensor x) {
    const ir_type *type = operand_type(x.context, x, "dtype_of");
    return type ? type->dtype : CT_NO_DTYPE;
}

ct_dims ct_shape(ct_tensor x) {
    const ir_type *type = operand_type(x.context, x, "shape");
    return type ? dims_of(&type->shape) : CT_NO_DIMS;
}

int64_t ct_dim(ct_tensor x, int64_t axis) {
    const ir_type *type = operand_type(x.context, x, "dim");
    return type && read_axis(x.context, "dim", type, &axis) ? type->shape.dims[axis] : 0;
}

int64_t ct_count(ct_tensor x) {
    const ir_type *type = operand_type(x.context, x, "count");
    return type ? type_count(type) : 0;
}

const char *ct_type_text(ct_tensor x, char *buffer, size_t size) {
    const ir_type *type = operand_type(x.context, x, "type_text");
    if (buffer) snprintf(buffer, size, "%s", type ? type_name(type).text : "");
    return buffer;
}

/* A new reference to a tensor that has its elements. */
static tensor *concrete(ct_tensor x, const char *who) {
    object *o = operand_get(x.context, x, who);
    if (!o || is_a(o, &tensor_class)) return (tensor *)o;
    ct_fail(x.context, CT_ERROR_ARGUMENT,
            "%s: this %s is being traced, so it has no elements yet; return it from the function",
            who, type_name(type_of(o)).text);
    release(o);
    return NULL;
}

double ct_item(ct_tensor x) {
    QUIET_FLOATS();
    tensor *t = concrete(x, "item");
    if (!t) return NAN;
    double value = NAN;
    if (type_count(&t->type) == 1) {
        value = load_real(t->type.dtype, tensor_elements(t), 0);
    } else {
        ct_fail(x.context, CT_ERROR_ARGUMENT, "item: %s does not have exactly one element",
                type_name(&t->type).text);
    }
    release(t);
    return context_ok(x.context) ? value : NAN;
}

bool ct_copy_to(ct_tensor x, void *buffer, size_t size) {
    tensor *t = concrete(x, "copy_to");
    if (!t) return false;
    size_t bytes = type_bytes(&t->type), room = buffer ? size : 0;
    if (room != bytes)
        ct_fail(x.context, CT_ERROR_ARGUMENT, "copy_to: %s takes %zu bytes, but the buffer has %zu",
                type_name(&t->type).text, bytes, room);
    else if (bytes)
        t->device->copy(t->device, buffer, t->data, bytes);
    release(t);
    return context_ok(x.context);
}

const void *ct_elements(ct_tensor x) {
    tensor *t = ct_kind_of(x) == CT_KIND_VARIABLE
                    ? retain(handle_get_as(x.context, x, &tensor_class, "elements"))
                    : concrete(x, "elements");
    const void *elements = t ? tensor_elements(t) : NULL;
    release(t);
    return context_ok(x.context) ? elements : NULL;
}
