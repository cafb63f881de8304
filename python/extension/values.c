/* Handles as Python objects, and containers in both directions. */
#include "core.h"

enum { DEEPEST_NESTING = 64 };

python_side package;
PyObject *value_type;

/* From a variable to the address of its object, so that `is` works on variables. */
static PyObject *variables;

static ct_value handle_of(PyObject *self) { return ((value_object *)self)->handle; }

static void forget_variable(const char *name) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *key = PyLong_FromVoidPtr((void *)name);
    if (key) PyDict_DelItem(variables, key);
    Py_XDECREF(key);
    PyErr_Restore(type, value, traceback);
}

static void deallocate(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    value_object *v = (value_object *)self;
    if (v->variable_name) forget_variable(v->variable_name);
    if (v->handle.context) drop_handle(v->handle);
    if (PyType_GetFlags(type) & Py_TPFLAGS_HAVE_GC)
        PyObject_GC_Del(self);
    else
        PyObject_Free(self);
    Py_DECREF(type);
}

static PyObject *get_shape(PyObject *self, void *unused) {
    (void)unused;
    ct_scope scope;
    return enter(&scope) ? leave(scope, from_dims(ct_shape(handle_of(self)))) : NULL;
}

static PyObject *get_dtype(PyObject *self, void *unused) {
    (void)unused;
    ct_scope scope;
    return enter(&scope) ? leave(scope, PyLong_FromLong(ct_dtype_of(handle_of(self)))) : NULL;
}

/* ISO C has no cast from a function's pointer. */
#define SLOT(number, function)                                                                     \
    { number, __extension__(void *)(function) }

bool make_value_type(void) {
    static PyGetSetDef attributes[] = {
        {"shape", .get = get_shape}, {"_dtype", .get = get_dtype}, {0}};
    static PyType_Slot slots[] = {SLOT(Py_tp_dealloc, deallocate),
                                  SLOT(Py_bf_getbuffer, get_buffer),
                                  SLOT(Py_bf_releasebuffer, release_buffer),
                                  {Py_tp_getset, attributes},
                                  {0}};
    static PyType_Spec spec = {"cotan._core.Value", sizeof(value_object), 0,
                               Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    return (variables = PyDict_New()) && (value_type = PyType_FromSpec(&spec));
}

const char *to_string(PyObject *object) {
    Py_ssize_t length = PyBytes_Check(object) ? PyBytes_Size(object) : 0;
    const char *string =
        PyBytes_Check(object) ? PyBytes_AsString(object) : PyUnicode_AsUTF8AndSize(object, &length);
    if (!string || strlen(string) == (size_t)length) return string;
    PyErr_Format(PyExc_ValueError, "%R holds a zero character", object);
    return NULL;
}

PyObject *from_string(const char *string) {
    return string ? PyUnicode_DecodeUTF8(string, (Py_ssize_t)strlen(string), "replace")
                  : Py_NewRef(Py_None);
}

PyObject *from_dims(ct_dims dims) {
    PyObject *sizes = dims.count < 0 ? Py_NewRef(Py_None) : PyTuple_New(dims.count);
    for (int64_t i = 0; sizes && i < dims.count; i++) {
        PyObject *size = PyLong_FromLongLong(dims.values[i]);
        if (!size || PyTuple_SetItem(sizes, i, size) < 0) Py_CLEAR(sizes);
    }
    return sizes;
}

/* ---- From Python ---- */

static bool nested_to_handle(PyObject *object, int depth, ct_value *out);

static bool read_keys(PyObject *keys, const char **names) {
    for (Py_ssize_t i = 0; i < PyList_Size(keys); i++) {
        PyObject *key = PyList_GetItem(keys, i);
        if (!PyUnicode_Check(key))
            return PyErr_Format(PyExc_TypeError, "a dictionary's keys must be strings, not %R",
                                key);
        if (!(names[i] = to_string(key))) return false;
    }
    return true;
}

static bool container_to_handle(PyObject *object, int depth, ct_value *out) {
    if (depth > DEEPEST_NESTING)
        return PyErr_Format(PyExc_ValueError, "containers nest over %d deep", DEEPEST_NESTING);
    bool is_dict = PyDict_Check(object);
    PyObject *keys = is_dict ? PyDict_Keys(object) : NULL;
    PyObject *items = !is_dict ? PySequence_List(object) : keys ? PyDict_Values(object) : NULL;
    size_t count = items ? (size_t)PyList_Size(items) : 0;
    ct_value *handles = items ? PyMem_Calloc(count, sizeof(ct_value) + sizeof(char *)) : NULL;
    bool ok = handles;
    if (items && !ok) PyErr_NoMemory();
    for (size_t i = 0; ok && i < count; i++)
        ok = nested_to_handle(PyList_GetItem(items, (Py_ssize_t)i), depth + 1, &handles[i]);
    const char **names = ok ? (const char **)(handles + count) : NULL;
    ok = ok && (!is_dict || read_keys(keys, names));
    if (ok)
        *out = is_dict ? ct_dict(ct, names, handles, count)
                       : (PyList_Check(object) ? ct_list : ct_tuple)(ct, handles, count);
    PyMem_Free(handles);
    Py_XDECREF(items);
    Py_XDECREF(keys);
    return ok;
}

static bool is_value(PyObject *object) {
    return PyObject_TypeCheck(object, (PyTypeObject *)value_type);
}

static bool nested_to_handle(PyObject *object, int depth, ct_value *out) {
    *out = CT_NONE;
    if (object == Py_None) return true;
    if (PyTuple_Check(object) || PyList_Check(object) || PyDict_Check(object))
        return container_to_handle(object, depth, out);
    PyObject *value = is_value(object)
                          ? Py_NewRef(object)
                          : PyObject_CallFunctionObjArgs(package.convert, object, NULL);
    bool ok = value && (is_value(value) ||
                        PyErr_Format(PyExc_TypeError, "%R is no value of Cotan's", value));
    if (ok) *out = ct_scope_return(ct_scope_open(ct), handle_of(value));
    Py_XDECREF(value);
    return ok;
}

bool to_handle(PyObject *object, ct_value *out) { return nested_to_handle(object, 0, out); }

/* ---- To Python ---- */

static PyObject *wrap(PyObject *type, ct_value value) {
    value_object *v = (value_object *)PyType_GenericAlloc((PyTypeObject *)type, 0);
    if (v) v->handle = ct_keep(value);
    return (PyObject *)v;
}

/* An object that is being destroyed still runs its weak references' callbacks. It gives way. */
static PyObject *living_object(PyObject *key) {
    PyObject *address = PyDict_GetItem(variables, key);
    PyObject *object = address ? PyLong_AsVoidPtr(address) : NULL;
    if (!object || Py_REFCNT(object)) return object;
    ((value_object *)object)->variable_name = NULL;
    PyDict_DelItem(variables, key);
    return NULL;
}

static PyObject *wrap_variable(ct_variable variable) {
    const char *name = ct_variable_name(variable);
    PyObject *key = PyLong_FromVoidPtr((void *)name);
    PyObject *known = key ? living_object(key) : NULL;
    PyObject *object = known ? Py_NewRef(known) : key ? wrap(package.variable, variable) : NULL;
    if (object && !known) {
        PyObject *address = PyLong_FromVoidPtr(object);
        if (address && PyDict_SetItem(variables, key, address) == 0)
            ((value_object *)object)->variable_name = name;
        else
            Py_CLEAR(object);
        Py_XDECREF(address);
    }
    Py_XDECREF(key);
    return object;
}

/* Takes over the reference to the item. */
static bool set_item(PyObject *container, ct_value of, size_t index, PyObject *item) {
    if (!item) return false;
    if (PyTuple_Check(container)) return PyTuple_SetItem(container, (Py_ssize_t)index, item) == 0;
    if (PyList_Check(container)) return PyList_SetItem(container, (Py_ssize_t)index, item) == 0;
    PyObject *key = from_string(ct_dict_key(of, index));
    bool ok = key && PyDict_SetItem(container, key, item) == 0;
    Py_XDECREF(key);
    Py_DECREF(item);
    return ok;
}

static PyObject *filled(PyObject *container, ct_value of) {
    for (size_t i = 0, count = ct_length(of); container && i < count; i++)
        if (!set_item(container, of, i, to_object(ct_at(of, i)))) Py_CLEAR(container);
    return container;
}

PyObject *to_object(ct_value value) {
    switch (ct_kind_of(value)) {
    case CT_KIND_NONE: return Py_NewRef(Py_None);
    case CT_KIND_TENSOR: return wrap(package.tensor, value);
    case CT_KIND_VARIABLE: return wrap_variable(value);
    case CT_KIND_FUNCTION: return wrap(package.function, value);
    case CT_KIND_TUPLE: return filled(PyTuple_New((Py_ssize_t)ct_length(value)), value);
    case CT_KIND_LIST: return filled(PyList_New((Py_ssize_t)ct_length(value)), value);
    case CT_KIND_DICT: return filled(PyDict_New(), value);
    default: return wrap(value_type, value);
    }
}
