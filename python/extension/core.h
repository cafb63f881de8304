/* cotan._core: the public C API as a Python module, over one context for the process.
 *
 * A thread has the context between `enter` and `leave`, which nest, and may let go of the GIL in
 * between. Functions that return NULL or false have set a Python exception. */
#ifndef COTAN_PYTHON_CORE_H
#define COTAN_PYTHON_CORE_H

#define Py_LIMITED_API 0x030B0000
#include <Python.h>

#include <cotan/cotan.h>
#include <stdlib.h>
#include <string.h>

/* context.c */

extern ct_context *ct;

bool start_locking(void);
/* Opens a scope too. It makes the context if there is none. */
bool enter(ct_scope *scope);
/* Closes the scope. Gives `result`, or else NULL with the context's error as an exception. */
PyObject *leave(ct_scope scope, PyObject *result);
/* From any thread that has the GIL. It does not wait for the context. */
void drop_handle(ct_value kept);

/* Work that needs the GIL and may run any Python, for when the library is no longer in a call. */
typedef struct chore {
    void (*run)(struct chore *c);
    struct chore *next;
} chore;

/* A destructor for the library to call, on a struct that starts with a chore. */
void put_off(void *c);
/* In a callback: ends the library's call, which then raises the present exception. */
ct_value pass_exception_on(void);

PyObject *configure(PyObject *module, PyObject *options);

/* values.c */

typedef struct value_object {
    PyObject base;
    ct_value handle;
    const char *variable_name; /* Its address stands for the variable. */
} value_object;

/* What the package has registered. */
typedef struct python_side {
    PyObject *tensor, *variable, *function; /* Subclasses of Value. */
    PyObject *convert;                      /* From any other object to a Value. */
    PyObject *exceptions;                   /* A tuple, by ct_status. */
} python_side;

extern python_side package;
extern PyObject *value_type;

bool make_value_type(void);
/* Tuples, lists, dictionaries and None become Cotan's. The handle lasts as the open scope. */
bool to_handle(PyObject *object, ct_value *out);
PyObject *to_object(ct_value value);
/* From str or bytes. It lasts as the object. */
const char *to_string(PyObject *object);
PyObject *from_string(const char *string);
PyObject *from_dims(ct_dims dims);

/* exchange.c */

int get_buffer(PyObject *self, Py_buffer *view, int flags);
void release_buffer(PyObject *self, Py_buffer *view);
PyObject *to_dlpack(PyObject *module, PyObject *args);
PyObject *from_dlpack(PyObject *module, PyObject *args);
PyObject *from_buffer(PyObject *module, PyObject *args);

/* callbacks.c */

PyObject *new_function(PyObject *module, PyObject *args);

/* arguments.c */

/* One argument of a call, or a field of options. */
typedef union argument {
    ct_value v;
    int64_t i;
    double d;
    bool b;
    const char *s;
    ct_dims dims;
    struct {
        const ct_value *items;
        size_t count;
    } list;
    const void *options;
} argument;

typedef struct option_field {
    const char *name;
    char kind;
    size_t offset, size;
} option_field;

typedef struct option_table {
    const void *defaults; /* It starts with its size. */
    const option_field *fields;
} option_table;

/* The kinds are v for a value, V for a list of them, i, d and b for numbers, s for a string or
 * None, D for a list of integers or None for all axes, and o for a dictionary of options or None.
 * Fields may also be I, an array of up to three integers, or F, of floats. `keep` is a list that
 * holds the memory which the argument needs. */
bool read_argument(char kind, PyObject *object, const option_table *table, PyObject **keep,
                   argument *out);

/* functions.c */

bool add_functions(PyObject *module);

/* models.c */

PyObject *describe_model(PyObject *module, PyObject *model);

#endif
