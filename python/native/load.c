/* Loading: Python's options become the library's, and the model becomes a handle. */
#include "native.h"

static void log_to_python(void *context, lanner_log_level level, const char *message) {
    (void)context;
    const PyGILState_STATE state = PyGILState_Ensure();
    if (!PyErr_Occurred()) {
        PyObject *result = call_convert("log", "(iy)", level == LANNER_LOG_WARNING, message);
        if (!result) PyErr_WriteUnraisable(NULL);
        Py_XDECREF(result);
    }
    PyGILState_Release(state);
}

typedef bool item_reader(PyObject *item, void *element);

static bool read_name(PyObject *item, void *element) {
    return PyArg_Parse(item, "y", (const char **)element);
}

static bool read_named_shape(PyObject *item, void *element) {
    lanner_tensor *tensor = element;
    PyObject *sizes;
    return PyArg_ParseTuple(item, "yO", &tensor->name, &sizes) && read_shape(sizes, tensor);
}

static bool read_operator(PyObject *item, void *element) {
    const lanner_operator *custom = PyCapsule_GetPointer(item, OPERATOR_CAPSULE);
    if (custom) *(lanner_operator *)element = *custom;
    return custom != NULL;
}

/* An array to release with PyMem_Free(). Does nothing once an exception is set. */
static void *read_list(PyObject *list, item_reader *read, size_t size, size_t *count) {
    if (PyErr_Occurred() || PyList_Size(list) <= 0) return NULL;
    *count = (size_t)PyList_Size(list);
    char *array = PyMem_Calloc(*count, size);
    if (!array) return PyErr_NoMemory();
    for (size_t i = 0; i < *count; i++)
        if (!read(PyList_GetItem(list, (Py_ssize_t)i), array + i * size)) break;
    return array;
}

/* `fields` comes from Options.fields(), and must outlive `options`. */
static bool read_options(PyObject *fields, lanner_options *options) {
    PyObject *outputs, *inputs, *shapes, *operators;
    int reference;
    Py_ssize_t budget;
    if (!PyArg_ParseTuple(fields, "iyypnOOOOy", &options->threads, &options->precision,
                          &options->device, &reference, &budget, &outputs, &inputs, &shapes,
                          &operators, &options->calibration))
        return false;
    if (!*options->calibration) options->calibration = NULL;
    options->reference = reference;
    options->memory_budget = (size_t)budget;
    options->outputs = read_list(outputs, read_name, sizeof(char *), &options->output_count);
    options->inputs = read_list(inputs, read_name, sizeof(char *), &options->input_count);
    options->shapes =
        read_list(shapes, read_named_shape, sizeof(lanner_tensor), &options->shape_count);
    options->operators =
        read_list(operators, read_operator, sizeof(lanner_operator), &options->operator_count);
    return !PyErr_Occurred();
}

static void destroy_handle(PyObject *handle) {
    lanner_model_free(PyCapsule_GetPointer(handle, MODEL_CAPSULE));
}

static PyObject *make_handle(const lanner_options *options, model_maker *make, void *context) {
    lanner_model *model;
    lanner_error error;
    PyThreadState *thread = PyEval_SaveThread();
    const lanner_status status = make(context, options, &model, &error);
    PyEval_RestoreThread(thread);
    if (status != LANNER_OK) return raise_error(&error);
    PyObject *handle = PyCapsule_New(model, MODEL_CAPSULE, destroy_handle);
    if (!handle) lanner_model_free(model);
    return handle;
}

PyObject *make_model(PyObject *options, model_maker *make, void *context) {
    PyObject *fields = PyObject_CallMethod(options, "fields", NULL);
    if (!fields) return NULL;
    lanner_options converted = {.log = log_to_python};
    PyObject *handle =
        read_options(fields, &converted) ? make_handle(&converted, make, context) : NULL;
    PyMem_Free((void *)converted.outputs);
    PyMem_Free((void *)converted.inputs);
    PyMem_Free((void *)converted.shapes);
    PyMem_Free((void *)converted.operators);
    Py_DECREF(fields);
    return handle;
}

static lanner_status from_path(void *path, const lanner_options *options, lanner_model **model,
                               lanner_error *error) {
    return lanner_load(path, options, model, error);
}

static PyObject *load_path(PyObject *module, PyObject *arguments) {
    (void)module;
    char *path;
    PyObject *options;
    if (!PyArg_ParseTuple(arguments, "yO", &path, &options)) return NULL;
    return make_model(options, from_path, path);
}

static lanner_status from_buffers(void *context, const lanner_options *options,
                                  lanner_model **model, lanner_error *error) {
    const Py_buffer *bytes = context, *weights = bytes + 1;
    return lanner_load_memory(bytes->buf, (size_t)bytes->len, weights->buf, (size_t)weights->len,
                              options, model, error);
}

static PyObject *load_bytes(PyObject *module, PyObject *arguments) {
    (void)module;
    Py_buffer buffers[2];
    PyObject *options;
    if (!PyArg_ParseTuple(arguments, "y*z*O", &buffers[0], &buffers[1], &options)) return NULL;
    PyObject *handle = make_model(options, from_buffers, buffers);
    PyBuffer_Release(&buffers[0]);
    PyBuffer_Release(&buffers[1]);
    return handle;
}

static PyMethodDef load_functions[] = {
    {"load_path", load_path, METH_VARARGS}, {"load_bytes", load_bytes, METH_VARARGS}, {0}};
EXPORT_FUNCTIONS(load_functions)
