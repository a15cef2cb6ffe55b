/* The module object, and the conversion of errors, signals and names. */
#include "native.h"

#include <string.h>
#include <time.h>

/* Looking for a signal takes the GIL, which another thread may hold for milliseconds. */
#define SECONDS_BETWEEN_SIGNAL_CHECKS 0.1

static function_table *tables;
static PyObject *convert_module;

void register_functions(function_table *table) {
    table->next = tables;
    tables = table;
}

PyObject *call_convert(const char *function, const char *format, ...) {
    va_list list;
    va_start(list, format);
    PyObject *arguments = Py_VaBuildValue(format, list);
    va_end(list);
    PyObject *callable = arguments ? PyObject_GetAttrString(convert_module, function) : NULL;
    PyObject *result = callable ? PyObject_CallObject(callable, arguments) : NULL;
    Py_XDECREF(callable);
    Py_XDECREF(arguments);
    return result;
}

PyObject *raise_error(const lanner_error *error) {
    if (!PyErr_Occurred())
        Py_XDECREF(call_convert("raise_error", "(iy)", (int)error->status, error->message));
    return NULL;
}

bool is_interrupted(signal_watch *watch) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    const double now = (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
    if (watch->last_check == 0) watch->last_check = now;
    if (watch->raised || now - watch->last_check < SECONDS_BETWEEN_SIGNAL_CHECKS)
        return watch->raised;
    watch->last_check = now;
    const PyGILState_STATE state = PyGILState_Ensure();
    watch->raised = PyErr_CheckSignals() != 0;
    PyGILState_Release(state);
    return watch->raised;
}

PyObject *name_to_str(const char *name) {
    if (!name) name = "";
    return PyUnicode_DecodeUTF8(name, (Py_ssize_t)strlen(name), "surrogateescape");
}

bool append_new(PyObject *list, PyObject *item) {
    const bool appended = item && PyList_Append(list, item) == 0;
    Py_XDECREF(item);
    return appended;
}

static bool fill_module(PyObject *module) {
    convert_module = PyImport_ImportModule("lanner._convert");
    if (!convert_module || !prepare_arrays()) return false;
    for (const function_table *table = tables; table; table = table->next)
        if (PyModule_AddFunctions(module, table->functions)) return false;
    PyObject *model_type = create_model_type();
    const bool added = PyModule_AddObjectRef(module, "Model", model_type) == 0;
    Py_XDECREF(model_type);
    return added && PyModule_AddStringConstant(module, "version", LANNER_VERSION) == 0;
}

PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "lanner._native",
                                     "Lanner's C library, as the package's modules call it.", -1};
    PyObject *module = PyModule_Create(&definition);
    if (module && !fill_module(module)) Py_CLEAR(module);
    return module;
}
