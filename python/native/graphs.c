/* Models built in code: passes what lanner.Builder has collected to the library's builder. */
#include "native.h"

#include <string.h>

/* Keeps alive, in a list, the memory that a node's description points to. */
static void *room(PyObject *owner, size_t count, size_t size) {
    PyObject *block = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)((count + 1) * size));
    if (!append_new(owner, block)) return NULL;
    return memset(PyByteArray_AsString(block), 0, (count + 1) * size);
}

/* The array is dense already, so its data lasts as long as it does. */
static bool read_array(PyObject *array, lanner_tensor *tensor) {
    Py_buffer view;
    if (!borrow_array(array, LANNER_NO_TYPE, tensor, &view)) return false;
    PyBuffer_Release(&view);
    return true;
}

static const char *const *read_names(PyObject *owner, PyObject *names, size_t *count) {
    *count = (size_t)PyList_Size(names);
    const char **texts = room(owner, *count, sizeof *texts);
    for (size_t i = 0; texts && i < *count; i++)
        if (!PyArg_Parse(PyList_GetItem(names, (Py_ssize_t)i), "y", &texts[i])) return NULL;
    return texts;
}

/* (name, value, whether an array is a tensor and not a list); the value is bytes or an array. */
static bool read_attribute(PyObject *owner, PyObject *fields, lanner_attribute *attribute) {
    PyObject *given;
    int is_tensor;
    if (!PyArg_ParseTuple(fields, "yOp", &attribute->name, &given, &is_tensor)) return false;
    if (PyBytes_Check(given)) return PyArg_Parse(given, "y", &attribute->text);
    lanner_tensor *tensor = room(owner, 1, sizeof *tensor);
    if (!tensor || !read_array(given, tensor)) return false;
    attribute->count = is_tensor ? 0 : lanner_tensor_count(tensor);
    if (is_tensor) attribute->tensor = tensor;
    else if (tensor->type == LANNER_INT64) attribute->integers = tensor->data;
    else if (tensor->type == LANNER_FLOAT32) attribute->floats = tensor->data;
    return true;
}

static bool add_node(lanner_builder *builder, PyObject *owner, PyObject *fields) {
    lanner_node node = {0};
    PyObject *inputs, *outputs, *listed;
    if (!PyArg_ParseTuple(fields, "yO!O!O!", &node.type, &PyList_Type, &inputs, &PyList_Type,
                          &outputs, &PyList_Type, &listed) ||
        !(node.inputs = read_names(owner, inputs, &node.input_count)) ||
        !(node.outputs = read_names(owner, outputs, &node.output_count)))
        return false;
    node.attribute_count = (size_t)PyList_Size(listed);
    lanner_attribute *attributes = room(owner, node.attribute_count, sizeof *attributes);
    if (!attributes) return false;
    for (size_t i = 0; i < node.attribute_count; i++)
        if (!read_attribute(owner, PyList_GetItem(listed, (Py_ssize_t)i), &attributes[i]))
            return false;
    node.attributes = attributes;
    lanner_builder_node(builder, &node);
    return true;
}

static bool add_part(lanner_builder *builder, PyObject *owner, PyObject *part) {
    const char *role;
    PyObject *fields, *given;
    lanner_tensor tensor = {0};
    if (!PyArg_ParseTuple(part, "sO", &role, &fields)) return false;
    if (strcmp(role, "node") == 0) return add_node(builder, owner, fields);
    if (strcmp(role, "input") == 0) {
        if (!PyArg_ParseTuple(fields, "yiO", &tensor.name, &tensor.type, &given) ||
            !read_shape(given, &tensor))
            return false;
        lanner_builder_input(builder, &tensor);
    } else if (strcmp(role, "constant") == 0) {
        if (!PyArg_ParseTuple(fields, "yO", &tensor.name, &given) || !read_array(given, &tensor))
            return false;
        lanner_builder_constant(builder, &tensor);
    } else {
        if (!PyArg_ParseTuple(fields, "y", &tensor.name)) return false;
        lanner_builder_output(builder, tensor.name);
    }
    return true;
}

static lanner_status finish(void *context, const lanner_options *options, lanner_model **model,
                            lanner_error *error) {
    lanner_builder **slot = context, *builder = *slot;
    *slot = NULL;
    return lanner_builder_finish(builder, options, model, error);
}

static PyObject *build_model(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *parts, *options, *owner;
    if (!PyArg_ParseTuple(arguments, "O!O", &PyTuple_Type, &parts, &options) ||
        !(owner = PyList_New(0)))
        return NULL;
    lanner_builder *builder = lanner_builder_create();
    bool added = true;
    for (Py_ssize_t i = 0; added && i < PyTuple_Size(parts); i++)
        added = add_part(builder, owner, PyTuple_GetItem(parts, i));
    Py_DECREF(owner);
    PyObject *handle = added ? make_model(options, finish, &builder) : NULL;
    if (builder) { /* Only finishing frees it. The missing name makes that fail at once. */
        lanner_model *unmade;
        lanner_builder_output(builder, NULL);
        lanner_builder_finish(builder, NULL, &unmade, NULL);
    }
    return handle;
}

static PyMethodDef graph_functions[] = {{"build_model", build_model, METH_VARARGS}, {0}};
EXPORT_FUNCTIONS(graph_functions)
