/* What the files of the extension module lanner._native share. Every function needs the GIL. One
 * that returns NULL or false has set an exception. */
#ifndef LANNER_PYTHON_NATIVE_H
#define LANNER_PYTHON_NATIVE_H

#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "lanner.h"

#include <stdio.h>

/* ---- module.c ---- */

typedef struct function_table {
    PyMethodDef *functions; /* ends with a zeroed entry */
    struct function_table *next;
} function_table;
void register_functions(function_table *table);

/* Adds a file's table of functions to the module. */
#define EXPORT_FUNCTIONS(table)                                                                    \
    __attribute__((constructor)) static void export_##table(void) {                                \
        static function_table entry = {table, NULL};                                               \
        register_functions(&entry);                                                                \
    }

/* Calls a function of lanner._convert with a tuple of arguments made as by Py_BuildValue(). */
PyObject *call_convert(const char *function, const char *format, ...);

/* Raises lanner.Error, unless a callback has left an exception of its own. Returns NULL. */
PyObject *raise_error(const lanner_error *error);

/* Looks for signals during one call into the library. Starts zeroed. */
typedef struct {
    double last_check;
    bool raised; /* an exception is set */
} signal_watch;
/* Called without the GIL. Runs Python's signal handlers now and then, and returns `raised`. */
bool is_interrupted(signal_watch *watch);

/* A name from a model as a str. Bytes that are not UTF-8 survive as surrogates. */
PyObject *name_to_str(const char *name);

/* Appends `item` to a list and gives up the caller's reference. `item` may be NULL. */
bool append_new(PyObject *list, PyObject *item);

/* ---- arrays.c ---- */

bool prepare_arrays(void);

/* Points `tensor` at the contents of an array, or of a dense copy, until the caller's
 * PyBuffer_Release(view). An array keeps its own type; lists and Python numbers take `expected`
 * where it can hold them. Leaves the tensor's name alone, and quotes it in messages. */
bool borrow_array(PyObject *object, lanner_type expected, lanner_tensor *tensor, Py_buffer *view);

/* An array that takes over data which the library returned. The data is freed on failure. */
PyObject *adopt_tensor(lanner_tensor *tensor);

/* A writable array over the tensor's data, which must outlive it. */
PyObject *view_tensor(const lanner_tensor *tensor);

PyObject *shape_tuple(const lanner_tensor *tensor);

/* Sets the rank and shape from a sequence of integers, in which None is a free axis. */
bool read_shape(PyObject *sizes, lanner_tensor *tensor);

/* ---- load.c ---- */

#define MODEL_CAPSULE "lanner.model"       /* holds and owns a lanner_model */
#define OPERATOR_CAPSULE "lanner.operator" /* holds a lanner_operator */

/* Called without the GIL. */
typedef lanner_status model_maker(void *context, const lanner_options *options,
                                  lanner_model **model, lanner_error *error);

/* Converts a lanner._model.Options and calls `make`, unless the conversion fails. Returns the
 * handle that lanner.Model takes. */
PyObject *make_model(PyObject *options, model_maker *make, void *context);

/* ---- model.c ---- */

PyObject *create_model_type(void);

#endif
