/* The calls of lanner_points.h, behind one function, and what DLPack needs for bfloat16. */
#include "native.h"

#include "lanner_points.h"

#include <string.h>

#define MAX_TENSORS 3

typedef struct {
    const char *name, *mode;
    const lanner_tensor *in[MAX_TENSORS];
    lanner_tensor out[MAX_TENSORS];
    long long count, max_voxels;
    float min_radius, max_radius, threshold;
    lanner_grid grid;
    int threads, aligned, angle;
} request;

static lanner_status dispatch(request *call, lanner_error *error) {
    const lanner_tensor *a = call->in[0], *b = call->in[1], *c = call->in[2];
    lanner_tensor *out = call->out;
    const char *name = call->name;
    const int threads = call->threads;
    if (!strcmp(name, "sample"))
        return lanner_furthest_point_sampling(a, call->count, b, c, threads, out, error);
    if (!strcmp(name, "knn")) return lanner_knn(a, b, call->count, threads, out, error);
    if (!strcmp(name, "ball"))
        return lanner_ball_query(a, b, call->min_radius, call->max_radius, call->count, threads,
                                 out, error);
    if (!strcmp(name, "three_nn")) return lanner_three_nn(a, b, threads, out, out + 1, error);
    if (!strcmp(name, "interpolate")) return lanner_three_interpolate(a, b, c, threads, out, error);
    if (!strcmp(name, "gather")) return lanner_gather_points(a, b, threads, out, error);
    if (!strcmp(name, "locate")) return lanner_voxel_coordinates(a, &call->grid, out, error);
    if (!strcmp(name, "voxelize"))
        return lanner_voxelize(a, &call->grid, call->count, call->max_voxels, out, out + 1, out + 2,
                               error);
    if (!strcmp(name, "scatter"))
        return lanner_dynamic_scatter(a, b, call->mode, out, out + 1, error);
    if (!strcmp(name, "overlap"))
        return lanner_box_overlap(a, b, call->mode, call->aligned, call->angle, threads, out,
                                  error);
    return lanner_box_nms(a, b, call->threshold, call->angle, out, error);
}

/* bfloat16 crosses as uint16 both ways, since NumPy alone has no such type. */
static PyObject *run_request(request *call) {
    lanner_error error;
    PyThreadState *thread = PyEval_SaveThread();
    const lanner_status status = dispatch(call, &error);
    PyEval_RestoreThread(thread);
    PyObject *results = status == LANNER_OK ? PyList_New(0) : raise_error(&error);
    for (lanner_tensor *out = call->out; out < call->out + MAX_TENSORS && out->data; out++) {
        if (out->type == LANNER_BFLOAT16) out->type = LANNER_UINT16;
        if (!results) lanner_tensor_free(out);
        else if (!append_new(results, adopt_tensor(out))) Py_CLEAR(results);
    }
    return results;
}

/* Each of `inputs` is None, or an array with the code of its type. */
static PyObject *borrow_and_run(request *call, PyObject *inputs) {
    lanner_tensor tensors[MAX_TENSORS] = {0};
    Py_buffer views[MAX_TENSORS];
    bool borrowed = true;
    for (Py_ssize_t i = 0; borrowed && i < Py_MIN(PyList_Size(inputs), MAX_TENSORS); i++) {
        PyObject *input = PyList_GetItem(inputs, i), *array;
        int type;
        if (input == Py_None) continue;
        borrowed = PyArg_ParseTuple(input, "Oi", &array, &type) &&
                   borrow_array(array, type == LANNER_BFLOAT16 ? LANNER_UINT16 : type, &tensors[i],
                                &views[i]);
        if (borrowed) call->in[i] = &tensors[i];
        if (borrowed && type == LANNER_BFLOAT16 && tensors[i].type == LANNER_UINT16)
            tensors[i].type = LANNER_BFLOAT16;
    }
    PyObject *results = borrowed ? run_request(call) : NULL;
    for (size_t i = 0; i < MAX_TENSORS; i++)
        if (call->in[i]) PyBuffer_Release(&views[i]);
    return results;
}

static PyObject *apply_to_points(PyObject *module, PyObject *arguments, PyObject *keywords) {
    (void)module;
    static char *names[] = {"",      "",      "",          "count", "max_voxels", "aligned",
                            "angle", "radii", "threshold", "grid",  "mode",       NULL};
    request call = {0};
    float *size = call.grid.size, *low = call.grid.low, *high = call.grid.high;
    PyObject *inputs;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "sO!i|LLpi(ff)f((fff)(ffffff))s", names,
                                     &call.name, &PyList_Type, &inputs, &call.threads, &call.count,
                                     &call.max_voxels, &call.aligned, &call.angle, &call.min_radius,
                                     &call.max_radius, &call.threshold, size, size + 1, size + 2,
                                     low, low + 1, low + 2, high, high + 1, high + 2, &call.mode))
        return NULL;
    return borrow_and_run(&call, inputs);
}

/* The start of DLPack's DLManagedTensor. */
typedef struct {
    void *data;
    int32_t device_type, device_number, rank;
    uint8_t type_code, type_bits;
} dlpack_tensor;
enum { DLPACK_UNSIGNED = 1, DLPACK_BFLOAT = 4 };

static PyObject *relabel_bfloat16(PyObject *module, PyObject *capsule) {
    (void)module;
    dlpack_tensor *tensor = PyCapsule_GetPointer(capsule, "dltensor");
    if (!tensor) return NULL;
    const bool is_bfloat16 = tensor->type_code == DLPACK_BFLOAT && tensor->type_bits == 16;
    if (is_bfloat16) tensor->type_code = DLPACK_UNSIGNED;
    return PyBool_FromLong(is_bfloat16);
}

static PyMethodDef point_functions[] = {
    {"apply_to_points", (PyCFunction)(void (*)(void))apply_to_points, METH_VARARGS | METH_KEYWORDS},
    {"relabel_bfloat16", relabel_bfloat16, METH_O},
    {0}};
EXPORT_FUNCTIONS(point_functions)
