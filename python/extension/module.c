#include "core.h"

static PyObject *register_package(PyObject *module, PyObject *args) {
    (void)module;
    python_side p;
    if (!PyArg_ParseTuple(args, "OOOOO!", &p.tensor, &p.variable, &p.function, &p.convert,
                          &PyTuple_Type, &p.exceptions))
        return NULL;
    Py_INCREF(args); /* For good. */
    package = p;
    return Py_NewRef(Py_None);
}

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void) {
    static PyMethodDef functions[] = {
        {"register", register_package, METH_VARARGS, NULL},
        {"configure", configure, METH_VARARGS, NULL},
        {"function", new_function, METH_VARARGS, NULL},
        {"from_buffer", from_buffer, METH_VARARGS, NULL},
        {"from_dlpack", from_dlpack, METH_VARARGS, NULL},
        {"to_dlpack", to_dlpack, METH_VARARGS, NULL},
        {"describe_model", describe_model, METH_O, NULL},
        {0},
    };
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "cotan._core", .m_size = -1,
                                     .m_methods = functions};
    PyObject *module = start_locking() && make_value_type() ? PyModule_Create(&definition) : NULL;
    if (module &&
        (PyModule_AddObjectRef(module, "Value", value_type) < 0 ||
         PyModule_AddStringConstant(module, "version", ct_version()) < 0 || !add_functions(module)))
        Py_CLEAR(module);
    return module;
}
