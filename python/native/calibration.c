/* Calibration, with samples and progress from a lanner._calibration._Job. */
#include "native.h"

typedef struct {
    PyObject *job, *sample; /* the second keeps the names of the current inputs alive */
    lanner_tensor *inputs;
    Py_buffer *views;
    size_t count;
    signal_watch watch;
} sample_feed;

static void release_sample(sample_feed *feed) {
    for (size_t i = 0; i < feed->count; i++) PyBuffer_Release(&feed->views[i]);
    PyMem_Free(feed->inputs);
    Py_XDECREF(feed->sample);
    *feed = (sample_feed){feed->job};
}

/* A sample comes as a list of (name, the type that it should have, array). */
static bool borrow_sample(sample_feed *feed, size_t index) {
    release_sample(feed);
    feed->sample = PyObject_CallMethod(feed->job, "sample", "n", (Py_ssize_t)index);
    if (!feed->sample) return false;
    const size_t count = (size_t)PyList_Size(feed->sample);
    feed->inputs = PyMem_Calloc(count, sizeof(lanner_tensor) + sizeof(Py_buffer));
    if (!feed->inputs) return PyErr_NoMemory() != NULL;
    feed->views = (Py_buffer *)(feed->inputs + count);
    for (; feed->count < count; feed->count++) {
        lanner_tensor *input = &feed->inputs[feed->count];
        PyObject *array;
        int type;
        if (!PyArg_ParseTuple(PyList_GetItem(feed->sample, (Py_ssize_t)feed->count), "yiO",
                              &input->name, &type, &array) ||
            !borrow_array(array, (lanner_type)type, input, &feed->views[feed->count]))
            return false;
    }
    return true;
}

static lanner_status give_sample(void *context, size_t index, const lanner_tensor **inputs,
                                 size_t *count) {
    sample_feed *feed = context;
    const PyGILState_STATE state = PyGILState_Ensure();
    const bool is_read = borrow_sample(feed, index);
    PyGILState_Release(state);
    *inputs = feed->inputs;
    *count = feed->count;
    return is_read ? LANNER_OK : LANNER_CANCELLED;
}

static bool is_cancelled(void *context) { return is_interrupted(&((sample_feed *)context)->watch); }

static bool tell_progress(void *context, size_t done, size_t total) {
    const PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result = PyObject_CallMethod(((sample_feed *)context)->job, "advance", "nn",
                                           (Py_ssize_t)done, (Py_ssize_t)total);
    Py_XDECREF(result);
    PyGILState_Release(state);
    return result != NULL;
}

static void note_layer(void *context, const lanner_layer_report *layer) {
    const PyGILState_STATE state = PyGILState_Ensure();
    if (!PyErr_Occurred())
        Py_XDECREF(PyObject_CallMethod(((sample_feed *)context)->job, "note", "Ndi",
                                       name_to_str(layer->name), layer->error, layer->is_int8));
    PyGILState_Release(state);
}

typedef struct {
    const char *path, *table;
    lanner_calibration job;
    double output_error;
} calibration_call;

static lanner_status calibrate_and_load(void *context, const lanner_options *options,
                                        lanner_model **model, lanner_error *error) {
    calibration_call *call = context;
    const lanner_status status =
        lanner_calibrate(call->path, options, &call->job, call->table, &call->output_error, error);
    return status == LANNER_OK ? lanner_load(call->path, options, model, error) : status;
}

static PyObject *calibrate(PyObject *module, PyObject *arguments) {
    (void)module;
    sample_feed feed = {0};
    calibration_call call = {
        .job = {0, give_sample, tell_progress, note_layer, &feed, .cancelled = is_cancelled}};
    PyObject *options;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(arguments, "yyOOnd", &call.path, &call.table, &options, &feed.job, &count,
                          &call.job.most_error))
        return NULL;
    call.job.sample_count = (size_t)count;
    PyObject *handle = make_model(options, calibrate_and_load, &call);
    release_sample(&feed);
    if (PyErr_Occurred()) Py_CLEAR(handle);
    return handle ? Py_BuildValue("(Nd)", handle, call.output_error) : NULL;
}

static PyMethodDef calibration_functions[] = {{"calibrate", calibrate, METH_VARARGS}, {0}};
EXPORT_FUNCTIONS(calibration_functions)
