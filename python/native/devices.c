/* The list of GPUs. */
#include "native.h"

#define MAX_LISTED 64

static PyObject *list_devices(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    lanner_device devices[MAX_LISTED];
    size_t count;
    lanner_error error;
    PyThreadState *thread = PyEval_SaveThread();
    const lanner_status status = lanner_devices(devices, MAX_LISTED, &count, &error);
    PyEval_RestoreThread(thread);
    PyObject *list = status == LANNER_OK ? PyList_New(0) : raise_error(&error);
    for (size_t i = 0; list && i < Py_MIN(count, MAX_LISTED); i++) {
        const lanner_device *gpu = &devices[i];
        PyObject *entry =
            Py_BuildValue("(sNsKNN)", gpu->device, name_to_str(gpu->name), gpu->kind,
                          (unsigned long long)gpu->memory_bytes, PyBool_FromLong(gpu->fp16),
                          PyBool_FromLong(gpu->cooperative_matrices));
        if (!append_new(list, entry)) Py_CLEAR(list);
    }
    return list;
}

static PyMethodDef device_functions[] = {{"list_devices", list_devices, METH_NOARGS}, {0}};
EXPORT_FUNCTIONS(device_functions)
