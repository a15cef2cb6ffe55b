/* Custom operators: calls a lanner.Operator from the library's shape rule and kernel. */
#include "native.h"

#include <string.h>

/* A copy, since Python code may keep it. */
static PyObject *copy_tensor(const lanner_tensor *tensor) {
    PyObject *view = view_tensor(tensor);
    PyObject *copy = view ? PyObject_CallMethod(view, "copy", NULL) : NULL;
    Py_XDECREF(view);
    return copy;
}

/* None if absent, an array if `with_data` and it has some, and else its type's code and shape. */
static PyObject *list_tensors(const lanner_tensor *tensors, size_t count, bool with_data) {
    PyObject *list = PyList_New(0);
    for (const lanner_tensor *x = tensors; list && x < tensors + count; x++)
        if (!append_new(list, !x->type ? Py_NewRef(Py_None)
                              : with_data && x->data
                                  ? copy_tensor(x)
                                  : Py_BuildValue("(iN)", (int)x->type, shape_tuple(x))))
            Py_CLEAR(list);
    return list;
}

static PyObject *attribute_value(const lanner_attribute *attribute) {
    if (attribute->text) return name_to_str(attribute->text);
    if (attribute->tensor) return copy_tensor(attribute->tensor);
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < attribute->count && (attribute->floats || attribute->integers);
         i++)
        if (!append_new(list, attribute->floats ? PyFloat_FromDouble(attribute->floats[i])
                                                : PyLong_FromLongLong(attribute->integers[i])))
            Py_CLEAR(list);
    return list;
}

static PyObject *list_attributes(const lanner_operands *call) {
    PyObject *list = PyList_New(0);
    for (const lanner_attribute *item = call->attributes;
         list && item < call->attributes + call->attribute_count; item++)
        if (!append_new(list,
                        Py_BuildValue("(NN)", name_to_str(item->name), attribute_value(item))))
            Py_CLEAR(list);
    return list;
}

/* Takes one of the results that lanner.Operator has checked. */
typedef bool result_reader(PyObject *result, lanner_tensor *output);

static bool read_description(PyObject *result, lanner_tensor *output) {
    PyObject *sizes;
    return PyArg_ParseTuple(result, "iO", &output->type, &sizes) && read_shape(sizes, output);
}

static bool read_contents(PyObject *result, lanner_tensor *output) {
    lanner_tensor found = {0};
    Py_buffer view;
    if (!borrow_array(result, output->type, &found, &view)) return false;
    const size_t bytes = lanner_tensor_count(output) * lanner_type_size(output->type);
    if (bytes && (size_t)view.len == bytes) memcpy(output->data, view.buf, bytes);
    PyBuffer_Release(&view);
    return true;
}

/* The exception becomes the library's error, as this may not be the thread that will raise it. */
static lanner_status take_exception(lanner_error *error) {
    PyObject *type, *exception, *traceback;
    const bool interrupted = PyErr_ExceptionMatches(PyExc_KeyboardInterrupt);
    PyErr_Fetch(&type, &exception, &traceback);
    PyErr_NormalizeException(&type, &exception, &traceback);
    PyObject *text = PyObject_Repr(exception);
    const char *message = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
    snprintf(error->message, sizeof error->message, "%s", message ? message : "");
    Py_XDECREF(text), Py_XDECREF(type), Py_XDECREF(exception), Py_XDECREF(traceback);
    PyErr_Clear();
    if (interrupted) PyErr_SetInterrupt();
    return interrupted ? LANNER_CANCELLED : LANNER_INVALID_ARGUMENT;
}

static lanner_status call_python(PyObject *owner, const char *method, result_reader *read,
                                 const lanner_operands *call, lanner_error *error) {
    const PyGILState_STATE state = PyGILState_Ensure();
    lanner_status status = LANNER_CANCELLED; /* by an exception from another callback */
    if (!PyErr_Occurred()) {
        PyObject *results = PyObject_CallMethod(
            owner, method, "NNN", list_tensors(call->inputs, call->input_count, true),
            list_attributes(call), list_tensors(call->outputs, call->output_count, false));
        for (size_t i = 0; i < call->output_count && !PyErr_Occurred(); i++) {
            PyObject *result = PyList_GetItem(results, (Py_ssize_t)i);
            if (result) read(result, &call->outputs[i]);
        }
        Py_XDECREF(results);
        status = PyErr_Occurred() ? take_exception(error) : LANNER_OK;
    }
    PyGILState_Release(state);
    return status;
}

static lanner_status shape_in_python(void *owner, const lanner_operands *call,
                                     lanner_error *error) {
    return call_python(owner, "_describe", read_description, call, error);
}

static lanner_status run_in_python(void *owner, const lanner_operands *call, lanner_error *error) {
    return call_python(owner, "_compute", read_contents, call, error);
}

static void destroy_operator(PyObject *handle) {
    PyMem_Free(PyCapsule_GetPointer(handle, OPERATOR_CAPSULE));
}

/* The owner keeps the capsule, so the capsule must not keep the owner. */
static PyObject *operator_handle(PyObject *module, PyObject *arguments) {
    (void)module;
    const char *name;
    PyObject *owner;
    if (!PyArg_ParseTuple(arguments, "yO", &name, &owner)) return NULL;
    lanner_operator *custom = PyMem_Malloc(sizeof *custom + strlen(name) + 1);
    if (!custom) return PyErr_NoMemory();
    *custom = (lanner_operator){memcpy(custom + 1, name, strlen(name) + 1), shape_in_python,
                                run_in_python, owner};
    PyObject *handle = PyCapsule_New(custom, OPERATOR_CAPSULE, destroy_operator);
    if (!handle) PyMem_Free(custom);
    return handle;
}

static PyMethodDef operator_functions[] = {{"operator_handle", operator_handle, METH_VARARGS}, {0}};
EXPORT_FUNCTIONS(operator_functions)
