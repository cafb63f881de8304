/* Tensors over the host's memory. */
#include "core/arguments.h"
#include "core/tensor.h"

/* The owner of such a tensor, and of its aliases. */
typedef struct loan {
    object object;
    ct_borrow_options terms;
} loan;

static void give_back(const ct_borrow_options *terms) {
    if (terms->release) terms->release(terms->user);
}

static void destroy_loan(object *o) { give_back(&((loan *)o)->terms); }

static const object_class loan_class = {"borrowed memory", destroy_loan};

bool tensor_is_read_only(const tensor *t) {
    return t->owner && is_a(t->owner, &loan_class) && !((const loan *)t->owner)->terms.writable;
}

static tensor *tensor_over(ct_context *ct, loan *l, const ir_type *type, void *data) {
    bool is_usable =
        data && !ct->device->queue && (uintptr_t)data % ct_dtype_size(type->dtype) == 0;
    return is_usable ? tensor_within(ct, &l->object, data, type) : tensor_from(ct, type, data);
}

ct_tensor ct_tensor_borrow(ct_context *ct, ct_dtype dtype, ct_dims dims, void *data,
                           const ct_borrow_options *options) {
    const char *who = "tensor_borrow";
    ct_borrow_options terms = CT_BORROW_DEFAULTS;
    ir_type type;
    bool ok = cti_read_options(ct, who, options, &terms) &&
              read_type(ct, who, dtype, dims, &type) && check_elements(ct, who, &type, data);
    loan *l = ok ? object_new(&ct->env, &loan_class, sizeof *l) : NULL;
    if (!l) {
        if (options && options->size >= offsetof(ct_borrow_options, writable)) give_back(options);
        return poison(ct);
    }
    l->terms = terms;
    tensor *t = tensor_over(ct, l, &type, data);
    release(l);
    return handle_new(ct, t);
}
