/* The choice between big and little cores. */
#include "native.h"

static PyObject *count_cores(PyObject *module, PyObject *arguments) {
    (void)module;
    int kind;
    if (!PyArg_ParseTuple(arguments, "i", &kind)) return NULL;
    return PyLong_FromLong(lanner_count_cores((lanner_cores)kind));
}

static PyObject *use_cores(PyObject *module, PyObject *arguments) {
    (void)module;
    int kind;
    lanner_error error;
    if (!PyArg_ParseTuple(arguments, "i", &kind)) return NULL;
    if (lanner_use_cores((lanner_cores)kind, &error)) return raise_error(&error);
    Py_RETURN_NONE;
}

static PyMethodDef core_functions[] = {
    {"count_cores", count_cores, METH_VARARGS}, {"use_cores", use_cores, METH_VARARGS}, {0}};
EXPORT_FUNCTIONS(core_functions)
