/* Each row of functions.inc is a function of the module. It has its C function's name without ct_,
 * and the same arguments without the context. It runs without the GIL. */
#include "options.h"

#include <cotan/io.h>

enum { MOST_ARGUMENTS = 8 };

typedef enum result_kind { VALUE, NOTHING, TRUTH, INTEGER, TEXT } result_kind;

typedef struct row {
    const char *name, *kinds; /* As for read_argument. */
    const option_table *tables[2];
    result_kind result;
    void (*run)(const argument *a, argument *out);
} row;

static PyObject *result_of(result_kind kind, const argument *out) {
    switch (kind) {
    case VALUE: return to_object(out->v);
    case TRUTH: return PyBool_FromLong(out->b);
    case INTEGER: return PyLong_FromLongLong(out->i);
    case TEXT: return from_string(out->s);
    default: return Py_NewRef(Py_None);
    }
}

static PyObject *dispatch(const row *r, PyObject *const *args, Py_ssize_t count) {
    if ((size_t)count != strlen(r->kinds))
        return PyErr_Format(PyExc_TypeError, "%s takes %zu arguments, not %zd", r->name,
                            strlen(r->kinds), count);
    ct_scope scope;
    if (!enter(&scope)) return NULL;
    argument a[MOST_ARGUMENTS], out;
    PyObject *keep = NULL, *result = NULL;
    bool ok = true;
    for (int i = 0, tables = 0; ok && i < count; i++)
        ok = read_argument(r->kinds[i], args[i], r->kinds[i] == 'o' ? r->tables[tables++] : NULL,
                           &keep, &a[i]);
    if (ok) {
        PyThreadState *state = PyEval_SaveThread();
        r->run(a, &out);
        PyEval_RestoreThread(state);
        result = result_of(r->result, &out);
    }
    Py_XDECREF(keep);
    return leave(scope, result);
}

#define V(at) a[at].v
#define I(at) a[at].i
#define R(at) a[at].d
#define B(at) a[at].b
#define S(at) a[at].s
#define O(at) a[at].options
#define DIMS(at) a[at].dims
#define LIST(at) a[at].list.items, a[at].list.count
#define ENUM(at) (int)a[at].i
#define DTYPE(at) ENUM(at)

#define KEEP_VALUE out->v =
#define KEEP_NOTHING
#define KEEP_TRUTH out->b =
#define KEEP_INTEGER out->i =
#define KEEP_TEXT out->s =

#define WITH_TWO(name, kinds, first, second, result, call)                                         \
    ENTRY(name, kinds, &first##_options, &second##_options, result, call)
#define WITH(name, kinds, table, result, call)                                                     \
    ENTRY(name, kinds, &table##_options, NULL, result, call)
#define ROW(name, kinds, result, call) ENTRY(name, kinds, NULL, NULL, result, call)
#define UNARY(name) ROW(name, "v", VALUE, ct_##name(V(0)))
#define BINARY(name) ROW(name, "vv", VALUE, ct_##name(V(0), V(1)))

#define ENTRY(name, kinds, first, second, result, call)                                            \
    static void run_##name(const argument *a, argument *out) {                                     \
        (void)a, (void)out;                                                                        \
        KEEP_##result call;                                                                        \
    }                                                                                              \
    static PyObject *py_##name(PyObject *module, PyObject *const *args, Py_ssize_t count) {        \
        static const row r = {#name, kinds, {first, second}, result, run_##name};                  \
        return (void)module, dispatch(&r, args, count);                                            \
    }
#include "functions.inc"
#undef ENTRY

bool add_functions(PyObject *module) {
#define ENTRY(name, ...) {#name, (PyCFunction)(void (*)(void))py_##name, METH_FASTCALL, NULL},
    static PyMethodDef all[] = {
#include "functions.inc" /* NOLINT(readability-duplicate-include) */
        {0}};
    return PyModule_AddFunctions(module, all) == 0;
}
