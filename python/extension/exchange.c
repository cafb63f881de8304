/* Elements that go in and out without a copy, by the buffer protocol and by DLPack. */
#include "core.h"

#include "dlpack.h"

_Static_assert(sizeof(Py_ssize_t) == sizeof(int64_t), "both protocols share one list of sizes");

static const struct {
    const char *format; /* As in the module struct. */
    uint8_t code;
} spellings[CT_F64 + 1] = {
    [CT_BOOL] = {"?", DL_BOOL}, [CT_U8] = {"B", DL_UINT},      [CT_U16] = {"H", DL_UINT},
    [CT_U32] = {"I", DL_UINT},  [CT_U64] = {"L", DL_UINT},     [CT_I8] = {"b", DL_INT},
    [CT_I16] = {"h", DL_INT},   [CT_I32] = {"i", DL_INT},      [CT_I64] = {"l", DL_INT},
    [CT_F16] = {"e", DL_FLOAT}, [CT_BF16] = {NULL, DL_BFLOAT}, [CT_F32] = {"f", DL_FLOAT},
    [CT_F64] = {"d", DL_FLOAT},
};

/* ---- Out ---- */

/* Its handle keeps the elements as they are, even those of a variable that is assigned later. */
typedef struct lease {
    union {
        dl_managed plain;
        dl_versioned versioned;
    };
    ct_tensor kept;
    ct_dtype dtype;
    void *data;
    int64_t rank, count, shape[CT_MAX_RANK], strides[CT_MAX_RANK];
} lease;

static void end_lease(lease *l) {
    if (l && l->kept.context) drop_handle(l->kept);
    free(l);
}

static void fill_lease(lease *l, ct_tensor x, bool in_bytes) {
    if (ct_kind_of(x) == CT_KIND_VARIABLE) x = ct_read(x);
    ct_dims dims = ct_shape(x);
    *l = (lease){
        .kept = ct_keep(x), ct_dtype_of(x), (void *)ct_elements(x), dims.count, ct_count(x)};
    for (int64_t i = l->rank - 1, stride = in_bytes ? (int64_t)ct_dtype_size(l->dtype) : 1; i >= 0;
         stride *= l->shape[i--]) {
        l->shape[i] = dims.values[i];
        l->strides[i] = stride;
    }
}

static lease *new_lease(PyObject *value, bool in_bytes) {
    ct_scope scope;
    if (!enter(&scope)) return NULL;
    lease *l = calloc(1, sizeof *l);
    if (l) fill_lease(l, ((value_object *)value)->handle, in_bytes);
    PyObject *done = leave(scope, l ? Py_NewRef(Py_None) : PyErr_NoMemory());
    Py_XDECREF(done);
    if (!done) end_lease(l);
    return done ? l : NULL;
}

int get_buffer(PyObject *self, Py_buffer *view, int flags) {
    view->obj = NULL;
    lease *l = new_lease(self, true);
    if (!l) return -1;
    const char *fault = flags & PyBUF_WRITABLE ? "tensors are immutable"
                        : l->dtype == CT_BF16
                            ? "buffers have no bfloat16; convert it, or use DLPack"
                        : (flags & PyBUF_F_CONTIGUOUS) == PyBUF_F_CONTIGUOUS && l->rank > 1
                            ? "tensors are row-major"
                            : NULL;
    if (fault) {
        end_lease(l);
        PyErr_SetString(PyExc_BufferError, fault);
        return -1;
    }
    Py_ssize_t size = (Py_ssize_t)ct_dtype_size(l->dtype);
    bool has_shape = flags & PyBUF_ND, has_strides = (flags & PyBUF_STRIDES) == PyBUF_STRIDES;
    *view = (Py_buffer){l->data,
                        Py_NewRef(self),
                        l->count * size,
                        size,
                        .readonly = 1,
                        .ndim = has_shape ? (int)l->rank : 1,
                        .format = flags & PyBUF_FORMAT ? (char *)spellings[l->dtype].format : NULL,
                        .shape = has_shape && l->rank ? (Py_ssize_t *)l->shape : NULL,
                        .strides = has_strides && l->rank ? (Py_ssize_t *)l->strides : NULL,
                        .internal = l};
    return 0;
}

void release_buffer(PyObject *self, Py_buffer *view) {
    (void)self;
    end_lease(view->internal);
}

/* A consumer may call these from any thread, and after Python has ended. */
static void end_lease_anywhere(lease *l) {
    if (!Py_IsInitialized()) return;
    PyGILState_STATE state = PyGILState_Ensure();
    end_lease(l);
    PyGILState_Release(state);
}

static void delete_plain(dl_managed *self) { end_lease_anywhere(self->manager); }
static void delete_versioned(dl_versioned *self) { end_lease_anywhere(self->manager); }

/* A consumer renames the capsule. */
static void destroy_capsule(PyObject *capsule) {
    const char *name = PyCapsule_GetName(capsule);
    if (strncmp(name, DL_CAPSULE, strlen(DL_CAPSULE)) == 0)
        end_lease(PyCapsule_GetPointer(capsule, name));
}

PyObject *to_dlpack(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *value;
    int is_versioned, is_read_only;
    lease *l = PyArg_ParseTuple(args, "O!pp", value_type, &value, &is_versioned, &is_read_only)
                   ? new_lease(value, false)
                   : NULL;
    if (!l) return NULL;
    dl_tensor t = {l->data,
                   DL_CPU,
                   0,
                   (int32_t)l->rank,
                   spellings[l->dtype].code,
                   (uint8_t)(8 * ct_dtype_size(l->dtype)),
                   1,
                   l->shape,
                   l->strides,
                   0};
    if (is_versioned)
        l->versioned =
            (dl_versioned){1, 0, l, delete_versioned, is_read_only ? DL_READ_ONLY : 0, t};
    else
        l->plain = (dl_managed){t, l, delete_plain};
    PyObject *capsule =
        PyCapsule_New(l, is_versioned ? DL_VERSIONED_CAPSULE : DL_CAPSULE, destroy_capsule);
    if (!capsule) end_lease(l);
    return capsule;
}

/* ---- In ---- */

/* One of the three sources. */
typedef struct foreign {
    chore give_back;
    Py_buffer view;
    dl_managed *plain;
    dl_versioned *versioned;

    char *data;
    ct_dtype dtype;
    int64_t rank, shape[CT_MAX_RANK], strides[CT_MAX_RANK]; /* In bytes. */
    bool is_read_only;
} foreign;

static void give_back(chore *c) {
    foreign *f = (foreign *)c;
    if (f->view.obj) PyBuffer_Release(&f->view);
    if (f->plain && f->plain->deleter) f->plain->deleter(f->plain);
    if (f->versioned && f->versioned->deleter) f->versioned->deleter(f->versioned);
    free(f);
}

static ct_dtype dtype_for(int code, size_t size) {
    for (ct_dtype dtype = CT_BOOL; dtype <= CT_F64; dtype++)
        if (spellings[dtype].code == code && ct_dtype_size(dtype) == size) return dtype;
    return CT_NO_DTYPE;
}

/* `strides` count in `unit` bytes, and may be NULL. */
static bool read_layout(foreign *f, int64_t rank, const int64_t *shape, const int64_t *strides,
                        int64_t unit) {
    if (!f->dtype)
        return PyErr_Format(
            PyExc_TypeError,
            "Cotan has no such element type; it has bools, integers and floats of up to 64 bits");
    if (rank > CT_MAX_RANK)
        return PyErr_Format(PyExc_ValueError, "a tensor has at most %d axes, not %d", CT_MAX_RANK,
                            (int)rank);
    f->rank = rank;
    for (int64_t i = rank - 1, dense = (int64_t)ct_dtype_size(f->dtype); i >= 0;
         dense *= shape[i--]) {
        f->shape[i] = shape[i];
        f->strides[i] = strides ? strides[i] * unit : dense;
    }
    return true;
}

static bool open_buffer(foreign *f, PyObject *object) {
    if (PyObject_GetBuffer(object, &f->view, PyBUF_RECORDS_RO) < 0) return false;
    const char *format = f->view.format ? f->view.format + strspn(f->view.format, "@=<") : "B";
    int code = strlen(format) != 1         ? -1
               : *format == '?'            ? DL_BOOL
               : strchr("bhilqn", *format) ? DL_INT
               : strchr("BHILQN", *format) ? DL_UINT
               : strchr("efd", *format)    ? DL_FLOAT
                                           : -1;
    f->dtype = dtype_for(code, (size_t)f->view.itemsize);
    f->data = f->view.buf;
    f->is_read_only = f->view.readonly;
    return read_layout(f, f->view.ndim, (int64_t *)f->view.shape, (int64_t *)f->view.strides, 1);
}

static bool open_capsule(foreign *f, PyObject *capsule) {
    bool is_versioned = PyCapsule_IsValid(capsule, DL_VERSIONED_CAPSULE);
    void *managed = PyCapsule_GetPointer(capsule, is_versioned ? DL_VERSIONED_CAPSULE : DL_CAPSULE);
    if (!managed) return false;
    PyCapsule_SetName(capsule, is_versioned ? "used_" DL_VERSIONED_CAPSULE : "used_" DL_CAPSULE);
    f->versioned = is_versioned ? managed : NULL;
    f->plain = is_versioned ? NULL : managed;
    if (is_versioned && f->versioned->major != 1)
        return PyErr_Format(PyExc_BufferError, "Cotan reads version 1 of DLPack, not %u",
                            f->versioned->major);
    const dl_tensor *t = is_versioned ? &f->versioned->tensor : &f->plain->tensor;
    if (t->device_type != DL_CPU && t->device_type != DL_CUDA_HOST)
        return PyErr_Format(PyExc_BufferError, "the tensor must be in the host's memory");
    f->dtype = t->lanes == 1 && t->bits % 8 == 0 ? dtype_for(t->code, t->bits / 8) : CT_NO_DTYPE;
    f->data = t->data ? (char *)t->data + t->byte_offset : NULL;
    f->is_read_only = is_versioned && f->versioned->flags & DL_READ_ONLY;
    return read_layout(f, t->rank, t->shape, t->strides, t->bits / 8);
}

/* How many of the first axes are not part of one dense run, whose bytes go to `run`. */
static int64_t strided_axes(const foreign *f, int64_t *run) {
    int64_t axes = f->rank;
    for (*run = (int64_t)ct_dtype_size(f->dtype);
         axes && (f->shape[axes - 1] == 1 || f->strides[axes - 1] == *run);)
        *run *= f->shape[--axes];
    return axes;
}

/* Returns the end of what it has written. */
static char *gather(char *to, const char *from, const foreign *f, int64_t axis, int64_t axes,
                    size_t run) {
    for (int64_t i = 0; i < f->shape[axis]; i++, from += f->strides[axis]) {
        if (axis + 1 < axes)
            to = gather(to, from, f, axis + 1, axes, run);
        else /* With a constant size, the usual case needs no call. */
            to = (char *)(run == sizeof(float) ? memcpy(to, from, sizeof(float))
                                               : memcpy(to, from, run)) +
                 run;
    }
    return to;
}

static ct_tensor gathered(const foreign *f, int64_t axes, size_t run) {
    size_t bytes = run;
    for (int64_t i = 0; i < axes; i++)
        if (__builtin_mul_overflow(bytes, (size_t)f->shape[i], &bytes)) bytes = SIZE_MAX;
    char *dense = bytes ? malloc(bytes) : NULL;
    if (bytes && !dense)
        return ct_fail(ct, CT_ERROR_MEMORY, "there is no memory for a dense copy of the array");
    if (bytes) gather(dense, f->data, f, 0, axes, run);
    return ct_tensor_borrow(ct, f->dtype, (ct_dims){f->shape, f->rank}, dense,
                            &(ct_borrow_options){sizeof(ct_borrow_options), free, dense, true});
}

typedef enum sharing { COPIED, BORROWED, UPDATED_IN_PLACE } sharing;

static PyObject *tensor_of(PyObject *args, bool (*open)(foreign *f, PyObject *source)) {
    PyObject *source;
    int how;
    ct_scope scope;
    if (!PyArg_ParseTuple(args, "Oi", &source, &how) || !enter(&scope)) return NULL;
    foreign *f = calloc(1, sizeof *f);
    if (!f) return leave(scope, PyErr_NoMemory());
    f->give_back.run = give_back;
    bool is_open = open(f, source);
    int64_t run = 0, axes = is_open ? strided_axes(f, &run) : 0;
    ct_dims dims = {f->shape, f->rank};
    if (is_open && !axes && how != COPIED) {
        ct_borrow_options loan = {sizeof loan, put_off, f,
                                  how == UPDATED_IN_PLACE && !f->is_read_only};
        return leave(scope, to_object(ct_tensor_borrow(ct, f->dtype, dims, f->data, &loan)));
    }
    put_off(f);
    if (!is_open) return leave(scope, NULL);
    return leave(scope, to_object(axes ? gathered(f, axes, (size_t)run)
                                       : ct_tensor_new(ct, f->dtype, dims, f->data)));
}

PyObject *from_buffer(PyObject *module, PyObject *args) {
    return (void)module, tensor_of(args, open_buffer);
}
PyObject *from_dlpack(PyObject *module, PyObject *args) {
    return (void)module, tensor_of(args, open_capsule);
}
