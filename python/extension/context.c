/* The process's context, and who has it. */
#include "core.h"

ct_context *ct;

/* The GIL guards these, but for the chores, which only the context's owner touches. */
static PyThread_type_lock lock;
static unsigned long owner;
static int depth;
static PyObject *raised[3]; /* By a callback, as PyErr_Fetch gives it. */
static chore *chores;
static struct {
    ct_value *handles;
    size_t count, room;
} dropped;

/* The context has one such switch, and each thread sees its own. */
static _Thread_local bool records;

bool start_locking(void) { return (lock = PyThread_allocate_lock()) || PyErr_NoMemory(); }

static bool take_context(void) {
    unsigned long thread = PyThread_get_thread_ident();
    if ((!depth || owner != thread) && !PyThread_acquire_lock(lock, NOWAIT_LOCK)) {
        /* At exit, Python stops other threads wherever they are. */
        if (!Py_IsInitialized())
            return PyErr_Format(PyExc_RuntimeError,
                                "Python is exiting, and has stopped a thread in a call of Cotan's");
        PyThreadState *state = PyEval_SaveThread();
        PyThread_acquire_lock(lock, WAIT_LOCK);
        PyEval_RestoreThread(state);
    }
    owner = thread;
    depth++;
    return true;
}

static void raise_error(void) {
    if (raised[0]) {
        PyErr_Restore(raised[0], raised[1], raised[2]);
        raised[0] = NULL;
    } else if (!PyErr_Occurred()) {
        PyObject *message = from_string(ct_error_message(ct));
        PyObject *type = message ? PyTuple_GetItem(package.exceptions, ct_error_code(ct)) : NULL;
        if (type) PyErr_SetObject(type, message);
        Py_XDECREF(message);
    }
    ct_clear_error(ct);
}

static void do_chores(chore *first) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    for (chore *c = first, *next; c; c = next) {
        next = c->next;
        c->run(c);
    }
    PyErr_Restore(type, value, traceback);
}

static void give_context_back(void) {
    while (dropped.count) ct_drop(dropped.handles[--dropped.count]);
    chore *due = chores;
    chores = NULL;
    if (!--depth) PyThread_release_lock(lock);
    if (due) do_chores(due);
}

static bool make_context(const ct_context_options *options) {
    ct = ct_context_new(options);
    if (!ct_failed(ct)) return true;
    raise_error();
    ct_context_free(ct);
    ct = NULL;
    return false;
}

bool enter(ct_scope *scope) {
    if (!package.exceptions) {
        PyErr_SetString(PyExc_ImportError, "import cotan before using cotan._core");
        return false;
    }
    if (!take_context()) return false;
    if (!ct && !make_context(NULL)) {
        give_context_back();
        return false;
    }
    if (depth == 1) ct_record(ct, records);
    *scope = ct_scope_open(ct);
    return true;
}

PyObject *leave(ct_scope scope, PyObject *result) {
    ct_scope_close(scope);
    bool failed = ct_failed(ct);
    if (failed) raise_error();
    if (depth == 1) records = ct_record(ct, false);
    give_context_back();
    if (failed) Py_CLEAR(result);
    return result;
}

/* With no memory to note it down, the handle stays. */
void drop_handle(ct_value kept) {
    if (dropped.count == dropped.room) {
        size_t room = 2 * dropped.room + 64;
        ct_value *handles = realloc(dropped.handles, room * sizeof *handles);
        if (!handles) return;
        dropped.handles = handles;
        dropped.room = room;
    }
    dropped.handles[dropped.count++] = kept;
    if (depth || !PyThread_acquire_lock(lock, NOWAIT_LOCK)) return;
    depth = 1;
    give_context_back();
}

void put_off(void *c) {
    ((chore *)c)->next = chores;
    chores = c;
}

ct_value pass_exception_on(void) {
    if (raised[0])
        PyErr_Clear();
    else
        PyErr_Fetch(&raised[0], &raised[1], &raised[2]);
    return ct_fail(ct, CT_ERROR_STOPPED, "a Python function raised an exception");
}

PyObject *configure(PyObject *module, PyObject *options) {
    (void)module;
    ct_context_options o = CT_CONTEXT_DEFAULTS;
    long long threads;
    if (!PyArg_ParseTuple(options, "zL", &o.device, &threads)) return NULL;
    o.threads = threads;
    if (!take_context()) return NULL;
    if (ct) PyErr_SetString(PyExc_RuntimeError, "configure must come before Cotan's first use");
    bool ok = !ct && make_context(&o);
    give_context_back();
    return ok ? Py_NewRef(Py_None) : NULL;
}
