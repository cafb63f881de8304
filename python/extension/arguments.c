/* Python objects as the arguments of C functions. */
#include "core.h"

static void *room_for(PyObject **keep, size_t bytes) {
    if (!*keep) *keep = PyList_New(0);
    PyObject *block = *keep ? PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)bytes + 1) : NULL;
    void *room = block && PyList_Append(*keep, block) == 0 ? PyByteArray_AsString(block) : NULL;
    Py_XDECREF(block);
    return room;
}

/* The items of a sequence, each of one kind and `size` bytes. */
static void *read_items(char kind, size_t size, PyObject *object, PyObject **keep, size_t *count) {
    PyObject *items = PySequence_Tuple(object);
    *count = items ? (size_t)PyTuple_Size(items) : 0;
    char *all = items ? room_for(keep, *count * size) : NULL;
    for (size_t i = 0; all && i < *count; i++) {
        argument item;
        if (read_argument(kind, PyTuple_GetItem(items, (Py_ssize_t)i), NULL, keep, &item))
            memcpy(all + i * size, &item, size);
        else
            all = NULL;
    }
    Py_XDECREF(items);
    return all;
}

static bool read_field(const option_field *field, PyObject *object, PyObject **keep,
                       char *options) {
    argument one;
    const void *from = &one;
    size_t bytes = field->size;
    if (field->kind == 'I' || field->kind == 'F') {
        from = read_items(field->kind == 'I' ? 'i' : 'd', sizeof(int64_t), object, keep, &bytes);
        bytes *= sizeof(int64_t);
        if (from && bytes > field->size)
            return PyErr_Format(PyExc_ValueError, "%s has too many entries", field->name);
    } else if (!read_argument(field->kind, object, NULL, keep, &one)) {
        return false;
    }
    return from && memcpy(options + field->offset, from, bytes);
}

static const void *read_options(const option_table *table, PyObject *dict, PyObject **keep) {
    if (!PyDict_Check(dict))
        return PyErr_Format(PyExc_TypeError, "options are a dictionary, not %R", dict);
    size_t size = *(const size_t *)table->defaults;
    char *options = room_for(keep, size);
    if (options) memcpy(options, table->defaults, size);
    PyObject *key, *value;
    for (Py_ssize_t at = 0; options && PyDict_Next(dict, &at, &key, &value);) {
        const char *name = to_string(key);
        const option_field *field = table->fields;
        while (name && field->name && strcmp(field->name, name) != 0) field++;
        if (name && !field->name)
            return PyErr_Format(PyExc_TypeError, "there is no option %R", key);
        if (!name || !read_field(field, value, keep, options)) return NULL;
    }
    return options;
}

bool read_argument(char kind, PyObject *object, const option_table *table, PyObject **keep,
                   argument *out) {
    size_t count = 0;
    *out = (argument){.dims = {NULL, 0}};
    switch (kind) {
    case 'v': return to_handle(object, &out->v);
    case 'V':
        return (out->list.items =
                    read_items('v', sizeof(ct_value), object, keep, &out->list.count));
    case 'i': return (out->i = PyLong_AsLongLong(object)) != -1 || !PyErr_Occurred();
    case 'd': return (out->d = PyFloat_AsDouble(object)) != -1 || !PyErr_Occurred();
    case 'b': out->b = PyObject_IsTrue(object) > 0; return !PyErr_Occurred();
    case 's': return object == Py_None || (out->s = to_string(object));
    case 'o': return object == Py_None || (out->options = read_options(table, object, keep));
    default:
        if (object != Py_None)
            out->dims.values = read_items('i', sizeof(int64_t), object, keep, &count);
        out->dims.count = object == Py_None ? -1 : (int64_t)count;
        return object == Py_None || out->dims.values;
    }
}
