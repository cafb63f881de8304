/* Python functions as Cotan's. */
#include "core.h"

typedef struct callback {
    chore forget;
    PyObject *callable;
    size_t arity;
} callback;

static void forget(chore *c) {
    Py_DECREF(((callback *)c)->callable);
    free(c);
}

static ct_value call_python(const ct_value *args, void *user) {
    const callback *c = user;
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *given = to_object(ct_tuple(ct, args, c->arity));
    PyObject *result = given && !ct_failed(ct) ? PyObject_CallObject(c->callable, given) : NULL;
    ct_value value = CT_NONE;
    if (result) to_handle(result, &value);
    if (PyErr_Occurred()) value = pass_exception_on();
    Py_XDECREF(result);
    Py_XDECREF(given);
    PyGILState_Release(state);
    return value;
}

PyObject *new_function(PyObject *module, PyObject *args) {
    (void)module;
    ct_function_options options = CT_FUNCTION_DEFAULTS;
    PyObject *callable;
    Py_ssize_t arity;
    ct_scope scope;
    if (!PyArg_ParseTuple(args, "Ons", &callable, &arity, &options.name) || !enter(&scope))
        return NULL;
    callback *c = malloc(sizeof *c);
    if (!c) return leave(scope, PyErr_NoMemory());
    *c = (callback){{.run = forget}, Py_NewRef(callable), (size_t)arity};
    options.destroy = put_off;
    return leave(scope, to_object(ct_function_new(ct, c->arity, call_python, c, &options)));
}
