/* The base class of lanner.Model. run() is here whole, so that a call runs no Python code. */
#include "native.h"

typedef struct {
    PyObject head;
    PyObject *handle;
    lanner_model *model;
    PyObject *input_positions; /* dict of name to index */
    PyObject *output_names;    /* list */
} model_object;

/* ---- Callbacks, which are made without the GIL ---- */

typedef struct {
    signal_watch watch;
    PyObject *steps; /* a list, or NULL */
} call_state;

static bool is_cancelled(void *context) { return is_interrupted(&((call_state *)context)->watch); }

static void record_step(void *context, const lanner_step *step) {
    call_state *call = context;
    if (call->watch.raised) return;
    const PyGILState_STATE state = PyGILState_Ensure();
    PyObject *fields =
        Py_BuildValue("(NNNNKdd)", name_to_str(step->name), name_to_str(step->kind),
                      name_to_str(step->kernel), name_to_str(step->device),
                      (unsigned long long)step->multiply_adds, step->start, step->seconds);
    call->watch.raised = !append_new(call->steps, fields);
    PyGILState_Release(state);
}

/* ---- Running ---- */

/* The tensors of one call, and the objects that keep their names and data alive. */
typedef struct {
    size_t input_count;
    lanner_tensor *inputs, *outputs;
    Py_buffer *views;
    PyObject **names;
} feed;

static void release_feed(feed *call) {
    for (size_t i = 0; i < call->input_count; i++) {
        if (call->views[i].obj) PyBuffer_Release(&call->views[i]);
        Py_DECREF(call->names[i]);
    }
    PyMem_Free(call->inputs);
}

/* Sets the name and the declared type. A name that the model lacks is the library's to refuse. */
static bool identify_input(const model_object *self, PyObject *name, lanner_tensor *tensor) {
    PyObject *position = PyDict_GetItemWithError(self->input_positions, name);
    if (position) {
        size_t count;
        const lanner_tensor *declared = lanner_inputs(self->model, &count);
        *tensor = declared[PyLong_AsSize_t(position)];
        return true;
    }
    PyObject *checked = PyErr_Occurred() ? NULL : call_convert("check_input_name", "(O)", name);
    Py_XDECREF(checked);
    return checked && (tensor->name = PyUnicode_AsUTF8AndSize(name, NULL));
}

/* The dict's values are arrays, or else shapes. Release the feed whatever the result. */
static bool fill_feed(const model_object *self, PyObject *dict, bool are_arrays, feed *call) {
    const size_t count = (size_t)PyDict_Size(dict);
    const size_t tensors = count + (size_t)PyList_Size(self->output_names);
    call->inputs = PyMem_Calloc(1, tensors * sizeof(lanner_tensor) +
                                       count * (sizeof(Py_buffer) + sizeof(PyObject *)));
    if (!call->inputs) return PyErr_NoMemory() != NULL;
    call->outputs = call->inputs + count;
    call->views = (Py_buffer *)(call->inputs + tensors);
    call->names = (PyObject **)(call->views + count);

    PyObject *name, *value;
    bool valid = true;
    for (Py_ssize_t cursor = 0;
         valid && call->input_count < count && PyDict_Next(dict, &cursor, &name, &value);) {
        const size_t i = call->input_count++;
        lanner_tensor *tensor = &call->inputs[i];
        call->names[i] = Py_NewRef(name);
        Py_INCREF(value);
        valid = identify_input(self, name, tensor) &&
                (are_arrays ? borrow_array(value, tensor->type, tensor, &call->views[i])
                            : read_shape(value, tensor));
        Py_DECREF(value);
    }
    return valid;
}

static PyObject *adopt_outputs(const model_object *self, lanner_tensor *outputs, bool raised) {
    PyObject *result = raised ? NULL : PyDict_New();
    for (Py_ssize_t i = 0; i < PyList_Size(self->output_names); i++) {
        PyObject *array = result ? adopt_tensor(&outputs[i]) : NULL;
        if (!array || PyDict_SetItem(result, PyList_GetItem(self->output_names, i), array))
            Py_CLEAR(result);
        Py_XDECREF(array);
        lanner_tensor_free(&outputs[i]);
    }
    return result;
}

static PyObject *run_feed(const model_object *self, feed *call, PyObject *steps) {
    call_state state = {.steps = steps};
    const lanner_run_options options = {is_cancelled, steps ? record_step : NULL, &state};
    lanner_error error;
    PyThreadState *thread = PyEval_SaveThread();
    const lanner_status status =
        lanner_run(self->model, call->inputs, call->input_count, call->outputs, &options, &error);
    PyEval_RestoreThread(thread);
    if (status != LANNER_OK) return raise_error(&error);
    return adopt_outputs(self, call->outputs, state.watch.raised);
}

static PyObject *describe_feed(const model_object *self, feed *call, PyObject *steps) {
    call_state state = {.steps = steps};
    lanner_summary summary;
    lanner_error error;
    PyThreadState *thread = PyEval_SaveThread();
    const lanner_status status = lanner_describe(self->model, call->inputs, call->input_count,
                                                 &summary, record_step, &state, &error);
    PyEval_RestoreThread(thread);
    if (status != LANNER_OK || state.watch.raised) return raise_error(&error);
    return Py_BuildValue("(KnnNis)", (unsigned long long)summary.multiply_adds,
                         (Py_ssize_t)summary.weight_bytes, (Py_ssize_t)summary.workspace_bytes,
                         PyBool_FromLong(summary.partial), summary.threads,
                         summary.instruction_set);
}

typedef PyObject *feed_action(const model_object *self, feed *call, PyObject *steps);

static PyObject *with_feed(PyObject *object, PyObject *inputs, feed_action *act, PyObject *steps) {
    const model_object *self = (model_object *)object;
    PyObject *dict =
        PyDict_CheckExact(inputs) ? Py_NewRef(inputs) : call_convert("as_dict", "(O)", inputs);
    if (!dict) return NULL;
    feed call = {0};
    PyObject *result =
        fill_feed(self, dict, act == run_feed, &call) ? act(self, &call, steps) : NULL;
    release_feed(&call);
    Py_DECREF(dict);
    return result;
}

static PyObject *model_run(PyObject *self, PyObject *inputs) {
    return with_feed(self, inputs, run_feed, NULL);
}

static PyObject *model_profile(PyObject *self, PyObject *arguments) {
    PyObject *inputs, *steps;
    if (!PyArg_ParseTuple(arguments, "OO", &inputs, &steps)) return NULL;
    return with_feed(self, inputs, run_feed, steps);
}

static PyObject *model_describe(PyObject *self, PyObject *arguments) {
    PyObject *shapes, *steps;
    if (!PyArg_ParseTuple(arguments, "OO", &shapes, &steps)) return NULL;
    return with_feed(self, shapes, describe_feed, steps);
}

/* ---- What a model says of itself ---- */

static PyObject *model_tensors(PyObject *self, PyObject *want_outputs) {
    const lanner_model *model = ((model_object *)self)->model;
    size_t count;
    const lanner_tensor *tensors =
        want_outputs == Py_True ? lanner_outputs(model, &count) : lanner_inputs(model, &count);
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < count; i++) {
        const lanner_tensor *tensor = &tensors[i];
        PyObject *shape = tensor->rank < 0 ? Py_NewRef(Py_None) : shape_tuple(tensor);
        if (!append_new(list,
                        Py_BuildValue("(NiN)", name_to_str(tensor->name), tensor->type, shape)))
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *model_axis_name(PyObject *self, PyObject *arguments) {
    const char *tensor;
    int axis;
    if (!PyArg_ParseTuple(arguments, "yi", &tensor, &axis)) return NULL;
    return name_to_str(lanner_axis_name(((model_object *)self)->model, tensor, axis));
}

static PyObject *model_properties(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    size_t count;
    const lanner_property *entries = lanner_properties(((model_object *)self)->model, &count);
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < count; i++)
        if (!append_new(list, Py_BuildValue("(NN)", name_to_str(entries[i].key),
                                            name_to_str(entries[i].text))))
            Py_CLEAR(list);
    return list;
}

static PyObject *model_operator_counts(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    size_t count;
    const lanner_operator_count *entries =
        lanner_operator_counts(((model_object *)self)->model, &count);
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < count; i++)
        if (!append_new(list, Py_BuildValue("(Nn)", name_to_str(entries[i].name),
                                            (Py_ssize_t)entries[i].count)))
            Py_CLEAR(list);
    return list;
}

/* ---- The type ---- */

static bool collect_names(model_object *self) {
    self->input_positions = PyDict_New();
    self->output_names = self->input_positions ? PyList_New(0) : NULL;
    bool valid = self->output_names != NULL;
    size_t count;
    const lanner_tensor *tensors = lanner_inputs(self->model, &count);
    for (size_t i = 0; valid && i < count; i++) {
        PyObject *name = name_to_str(tensors[i].name), *position = PyLong_FromSize_t(i);
        valid = name && position && PyDict_SetItem(self->input_positions, name, position) == 0;
        Py_XDECREF(name);
        Py_XDECREF(position);
    }
    tensors = lanner_outputs(self->model, &count);
    for (size_t i = 0; valid && i < count; i++)
        valid = append_new(self->output_names, name_to_str(tensors[i].name));
    return valid;
}

/* The first argument is the handle; the others are for the subclass. */
static PyObject *model_create(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    (void)keywords;
    PyObject *handle = PyTuple_Size(arguments) ? PyTuple_GetItem(arguments, 0) : Py_None;
    if (!PyCapsule_IsValid(handle, MODEL_CAPSULE))
        return PyErr_Format(PyExc_TypeError, "a Model comes from lanner.load()");
    PyObject *object = PyType_GenericAlloc(type, 0);
    if (!object) return NULL;
    model_object *self = (model_object *)object;
    self->handle = Py_NewRef(handle);
    self->model = PyCapsule_GetPointer(handle, MODEL_CAPSULE);
    if (!collect_names(self)) Py_CLEAR(object);
    return object;
}

static void model_destroy(PyObject *object) {
    model_object *self = (model_object *)object;
    PyTypeObject *type = Py_TYPE(object);
    Py_XDECREF(self->input_positions);
    Py_XDECREF(self->output_names);
    Py_XDECREF(self->handle);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
    Py_DECREF(type);
}

static const char run_manual[] =
    "run($self, inputs, /)\n--\n\n"
    "Run the model. Releases the GIL, and may be called from several threads at once.\n\n"
    "Parameters\n----------\n"
    "inputs : mapping of str to array_like\n"
    "    One for each input. An array may have any strides but must have the input's type. Lists\n"
    "    and Python numbers are converted to it.\n\n"
    "Returns\n-------\n"
    "dict of str to numpy.ndarray\n"
    "    The outputs, in order. The arrays are the caller's.\n";

PyObject *create_model_type(void) {
    static PyMethodDef methods[] = {{"run", model_run, METH_O, run_manual},
                                    {"_profile", model_profile, METH_VARARGS},
                                    {"_describe", model_describe, METH_VARARGS},
                                    {"_tensors", model_tensors, METH_O},
                                    {"_axis_name", model_axis_name, METH_VARARGS},
                                    {"_properties", model_properties, METH_NOARGS},
                                    {"_operator_counts", model_operator_counts, METH_NOARGS},
                                    {0}};
    PyType_Slot slots[] = {
        {Py_tp_new, model_create}, {Py_tp_dealloc, model_destroy}, {Py_tp_methods, methods}, {0}};
    PyType_Spec spec = {"lanner._native.Model", sizeof(model_object), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
    return PyType_FromSpec(&spec);
}
