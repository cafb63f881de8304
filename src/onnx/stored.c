/* Turns the file's weights and constants into tensors.
 *
 * Afterwards no file is read again, so each may be replaced. A large tensor's message is left with
 * no elements if its value can give them back bit for bit. All others hold their own. */
#include "onnx/file.h"

#include <stdlib.h>
#include <string.h>

/* Takes over the elements, which may be none. */
static void set_elements(onnx_model *m, Onnx__Tensor *t, onnx_bytes elements) {
    void *const arrays[] = {t->float_data,  t->int32_data,  t->int64_data,
                            t->double_data, t->uint64_data, t->raw_data.data};
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++) ct_free(m->ct, arrays[i]);
    for (size_t i = 0; i < t->n_external_data; i++) onnx_free_message(m->ct, t->external_data[i]);
    ct_free(m->ct, (void *)t->external_data);
    m->had_external_data |= t->data_location == LOCATION_EXTERNAL;
    *t = onnx_with_elements(t, elements);
}

static bool gives_back(ct_tensor x, ct_dtype exact, onnx_bytes elements) {
    if (ct_dtype_of(x) == exact && exact != CT_BOOL) return true;
    onnx_bytes again = onnx_encode(x, exact);
    bool same = again.data && memcmp(again.data, elements.data, elements.len) == 0;
    ct_free(x.context, again.data);
    return same;
}

static ct_tensor take_elements(onnx_model *m, Onnx__Tensor *t) {
    onnx_bytes elements = onnx_elements(m, t);
    ct_tensor x = onnx_from_elements(m, t, elements);
    if (!elements.data) return x;
    if (elements.len >= LARGE_TENSOR && gives_back(x, onnx_exact_dtype(t->data_type), elements)) {
        set_elements(m, t, (onnx_bytes){0});
    } else if (onnx_is_outside(t)) {
        set_elements(m, t, elements);
        return x;
    }
    ct_free(m->ct, elements.data);
    return x;
}

static void load_value(onnx_model *m, onnx_value *v) {
    const Onnx__Tensor *t = v->sparse ? v->sparse->values : v->stored;
    size_t rank = v->sparse ? v->sparse->n_dims : t->n_dims;
    if (!t) {
        fail_on_file(m->ct, m->path, CT_ERROR_FILE,
                     "damaged: the sparse tensor \"%s\" has no values", v->name);
    } else if (!t->data_type) {
        onnx_bad_tensor(m, t, "has no element type");
    } else if (!onnx_exact_dtype(t->data_type)) {
        v->refusal = onnx_text(m, "has the element type %s", onnx_type_name(t->data_type));
    } else if (rank > CT_MAX_RANK) {
        v->refusal = onnx_text(m, "has %zu axes, but a tensor has at most %d", rank, CT_MAX_RANK);
    } else {
        ct_scope scope = ct_scope_open(m->ct);
        v->held =
            ct_keep(v->sparse ? onnx_decode_sparse(m, v->sparse) : take_elements(m, v->stored));
        ct_scope_close(scope);
        if (ct_failed(m->ct)) blame_file(m->ct, m->path);
    }
}

static bool bring_inside(Onnx__Tensor *t, void *model) {
    uint64_t length = 0;
    if (!onnx_is_outside(t)) return true;
    if (!onnx_measure(model, t, &length)) return false;
    onnx_bytes elements = onnx_fetch(model, t, length);
    if (elements.data) set_elements(model, t, elements);
    return elements.data != NULL;
}

static uintptr_t message_of(const onnx_value *v) {
    return v->sparse ? (uintptr_t)v->sparse : (uintptr_t)v->stored;
}

static int by_message(const void *first, const void *second) {
    const onnx_value *a = *(onnx_value *const *)first, *b = *(onnx_value *const *)second;
    if (message_of(a) != message_of(b)) return message_of(a) < message_of(b) ? -1 : 1;
    return a->index < b->index ? -1 : a->index > b->index;
}

static void find_repeats(const onnx_model *m) {
    onnx_value **sorted = (onnx_value **)ct_alloc(m->ct, m->value_count, sizeof(onnx_value *));
    if (!sorted) return;
    size_t count = 0;
    for (size_t i = 0; i < m->value_count; i++)
        if (message_of(m->values[i])) sorted[count++] = m->values[i];
    qsort((void *)sorted, count, sizeof(onnx_value *), by_message);
    for (size_t first = 0, i = 1; i < count; i++) {
        if (message_of(sorted[i]) == message_of(sorted[first]))
            sorted[i]->repeats = sorted[first];
        else
            first = i;
    }
    ct_free(m->ct, (void *)sorted);
}

/* A few bytes of the file can stand for a sparse tensor of any size. */
static void check_sparse_sizes(const onnx_model *m) {
    enum { MOST_DENSE_GIB = 4 };
    uint64_t room = (uint64_t)MOST_DENSE_GIB << 30;
    for (size_t i = 0; i < m->value_count && !ct_failed(m->ct); i++) {
        const onnx_value *v = m->values[i];
        uint64_t length = v->sparse && !v->repeats ? onnx_dense_length(m, v->sparse) : 0;
        if (length > room)
            fail_on_file(m->ct, m->path, CT_ERROR_LIMIT,
                         "its sparse tensors, up to \"%s\", would take over %d GiB as dense ones",
                         v->name, MOST_DENSE_GIB);
        room -= length;
    }
}

bool onnx_load_tensors(onnx_model *m) {
    if (!onnx_check_external_data(m)) return false;
    find_repeats(m);
    check_sparse_sizes(m);
    for (size_t i = 0; i < m->value_count && !ct_failed(m->ct); i++) {
        onnx_value *v = m->values[i];
        if (v->repeats && v->repeats->refusal)
            v->refusal = v->repeats->refusal;
        else if (v->repeats)
            v->held = ct_keep(v->repeats->held);
        else if (message_of(v))
            load_value(m, v);
    }
    return !ct_failed(m->ct) && onnx_visit_tensors(&m->proto->base, bring_inside, m);
}
