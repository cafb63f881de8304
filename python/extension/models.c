/* What an ONNX model holds. */
#include "core.h"

#include <cotan/onnx.h>

/* Takes over the item, and gives up the list on failure. */
static PyObject *appended(PyObject *list, PyObject *item) {
    if (!item || PyList_Append(list, item) < 0) Py_CLEAR(list);
    Py_XDECREF(item);
    return list;
}

static PyObject *ports_of(ct_function model, const ct_onnx_port *(*port_at)(ct_function, size_t)) {
    PyObject *all = PyList_New(0);
    const ct_onnx_port *p;
    for (size_t i = 0; all && (p = port_at(model, i)); i++)
        all = appended(all, Py_BuildValue("NN", from_string(p->name), from_string(p->type)));
    return all;
}

static PyObject *weights_of(ct_function model) {
    PyObject *all = PyList_New(0);
    const ct_onnx_weight *w;
    for (size_t i = 0; all && (w = ct_onnx_weight_at(model, i)); i++)
        if (!w->tied_to)
            all = appended(all, Py_BuildValue("NN", from_string(w->name), to_object(w->value)));
    return all;
}

/* The inputs and the outputs as pairs of a name and a type, and the weights with their values. */
PyObject *describe_model(PyObject *module, PyObject *model) {
    (void)module;
    ct_scope scope;
    ct_function f;
    if (!enter(&scope)) return NULL;
    if (!to_handle(model, &f)) return leave(scope, NULL);
    return leave(scope, Py_BuildValue("NNN", ports_of(f, ct_onnx_input_at),
                                      ports_of(f, ct_onnx_output_at), weights_of(f)));
}
