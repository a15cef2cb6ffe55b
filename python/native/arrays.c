/* Tensors to and from NumPy arrays, through the buffer protocol: the module is tied to no version
 * of NumPy. */
#include "native.h"

static PyObject *ndarray_type, *memory_type, *dtype_attribute;
static PyObject *dtypes[LANNER_BFLOAT16 + 1]; /* each fetched when first needed */

/* The base of an output array, which frees the data with it. */
typedef struct {
    PyObject head;
    lanner_tensor tensor;
    bool owned;
} memory_object;

static int memory_get_buffer(PyObject *self, Py_buffer *view, int flags) {
    static max_align_t nothing; /* stands in for an empty tensor's data */
    const lanner_tensor *tensor = &((memory_object *)self)->tensor;
    const size_t bytes = lanner_tensor_count(tensor) * lanner_type_size(tensor->type);
    return PyBuffer_FillInfo(view, self, bytes ? tensor->data : &nothing, (Py_ssize_t)bytes, 0,
                             flags);
}

static void memory_destroy(PyObject *self) {
    memory_object *memory = (memory_object *)self;
    if (memory->owned) lanner_tensor_free(&memory->tensor);
    PyObject_Free(self);
    Py_DECREF(memory_type);
}

bool prepare_arrays(void) {
    PyType_Slot slots[] = {
        {Py_bf_getbuffer, memory_get_buffer}, {Py_tp_dealloc, memory_destroy}, {0}};
    PyType_Spec spec = {"lanner._native.Memory", sizeof(memory_object), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    PyObject *numpy = PyImport_ImportModule("numpy");
    if (!numpy) return false;
    ndarray_type = PyObject_GetAttrString(numpy, "ndarray");
    Py_DECREF(numpy);
    memory_type = ndarray_type ? PyType_FromSpec(&spec) : NULL;
    dtype_attribute = memory_type ? PyUnicode_InternFromString("dtype") : NULL;
    return dtype_attribute != NULL;
}

/* A borrowed reference. */
static PyObject *dtype_of(lanner_type type) {
    if (!dtypes[type]) dtypes[type] = call_convert("dtype_of", "(i)", (int)type);
    return dtypes[type];
}

/* The usual case, which runs no Python code: a dense, aligned ndarray of the expected type. */
static bool borrow_directly(PyObject *object, lanner_type type, Py_buffer *view) {
    if ((PyObject *)Py_TYPE(object) != ndarray_type || !lanner_type_size(type)) return false;
    PyObject *dtype = PyObject_GetAttr(object, dtype_attribute);
    const bool same_type = dtype && dtype == dtype_of(type);
    Py_XDECREF(dtype);
    if (same_type && PyObject_GetBuffer(object, view, PyBUF_ND) == 0) {
        if ((uintptr_t)view->buf % lanner_type_size(type) == 0) return true;
        PyBuffer_Release(view);
    }
    PyErr_Clear();
    return false;
}

static bool borrow_converted(PyObject *object, const char *name, lanner_type *type,
                             Py_buffer *view) {
    PyObject *pair = call_convert("as_dense", "(OiN)", object, (int)*type, name_to_str(name));
    if (!pair) return false;
    *type = (lanner_type)PyLong_AsLong(PyTuple_GetItem(pair, 1));
    const bool borrowed = PyObject_GetBuffer(PyTuple_GetItem(pair, 0), view, PyBUF_ND) == 0;
    Py_DECREF(pair);
    return borrowed;
}

static bool set_rank(lanner_tensor *tensor, Py_ssize_t rank) {
    tensor->rank = (int)rank;
    if (rank <= LANNER_MAX_RANK) return true;
    lanner_error error = {LANNER_LIMIT_EXCEEDED};
    snprintf(error.message, sizeof error.message, "\"%s\": expected at most %d axes, found %zd",
             tensor->name ? tensor->name : "", LANNER_MAX_RANK, rank);
    raise_error(&error);
    return false;
}

bool borrow_array(PyObject *object, lanner_type expected, lanner_tensor *tensor, Py_buffer *view) {
    tensor->type = expected;
    if (!borrow_directly(object, expected, view) &&
        !borrow_converted(object, tensor->name, &tensor->type, view))
        return false;
    if (!set_rank(tensor, view->ndim)) {
        PyBuffer_Release(view);
        return false;
    }
    for (int axis = 0; axis < tensor->rank; axis++) tensor->shape[axis] = view->shape[axis];
    tensor->data = view->buf;
    return true;
}

bool read_shape(PyObject *sizes, lanner_tensor *tensor) {
    PyObject *checked = call_convert("as_shape", "(O)", sizes);
    const bool valid = checked && set_rank(tensor, PyTuple_Size(checked));
    for (int axis = 0; valid && axis < tensor->rank; axis++)
        tensor->shape[axis] = PyLong_AsLongLong(PyTuple_GetItem(checked, axis));
    Py_XDECREF(checked);
    return valid;
}

PyObject *shape_tuple(const lanner_tensor *tensor) {
    PyObject *shape = PyTuple_New(tensor->rank);
    for (int axis = 0; shape && axis < tensor->rank; axis++) {
        PyObject *size = PyLong_FromLongLong(tensor->shape[axis]);
        if (!size || PyTuple_SetItem(shape, axis, size)) Py_CLEAR(shape);
    }
    return shape;
}

/* Leaves the data to the caller if it fails. */
static PyObject *wrap_tensor(const lanner_tensor *tensor, bool owned) {
    PyObject *dtype = dtype_of(tensor->type);
    memory_object *memory = dtype ? PyObject_New(memory_object, (PyTypeObject *)memory_type) : NULL;
    if (!memory) return NULL;
    memory->tensor = *tensor;
    PyObject *shape = shape_tuple(tensor);
    PyObject *array =
        shape ? PyObject_CallFunctionObjArgs(ndarray_type, shape, dtype, memory, NULL) : NULL;
    memory->owned = owned && array;
    Py_XDECREF(shape);
    Py_DECREF(memory);
    return array;
}

PyObject *adopt_tensor(lanner_tensor *tensor) {
    PyObject *array = wrap_tensor(tensor, true);
    if (array) tensor->data = NULL;
    else lanner_tensor_free(tensor);
    return array;
}

PyObject *view_tensor(const lanner_tensor *tensor) { return wrap_tensor(tensor, false); }
