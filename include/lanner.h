/* Lanner: runs ONNX and ncnn networks. This header is the whole contract of the C library.
 *
 * Errors.    A call that can fail returns a status and, unless `error` is NULL, writes a message
 *            that names the cause. A failed call hands over nothing that must be freed, and leaves
 *            every model usable. The library never prints, exits or aborts.
 * Ownership. The library keeps no pointer that it is given, unless the call says so. Pointers that
 *            it returns live as long as the object they came from.
 * Threads.   Any number of threads may use one model at once, but none while it is being freed. A
 *            builder belongs to one thread at a time. Models on the CPU keep working in a forked
 *            child. The caller's floating-point mode is left as it was found.
 * Options.   A zeroed options struct, or NULL in its place, asks for the defaults. */
#ifndef LANNER_H
#define LANNER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LANNER_API __attribute__((visibility("default")))
#define LANNER_VERSION "0.1.0"

/* ---- Errors and logging ---- */

typedef enum lanner_status {
    LANNER_OK,
    LANNER_INVALID_ARGUMENT, /* a wrong name, type or option, or input data out of range */
    LANNER_INVALID_SHAPE,
    LANNER_INVALID_MODEL, /* a foreign, truncated or inconsistent model */
    LANNER_UNSUPPORTED,
    LANNER_FILE_ERROR,
    LANNER_LIMIT_EXCEEDED,
    LANNER_OUT_OF_MEMORY,
    LANNER_DEVICE_ERROR,
    LANNER_CANCELLED,
} lanner_status;

typedef struct lanner_error {
    lanner_status status;
    char message[1024]; /* may quote names from the model, whatever bytes those hold */
} lanner_error;

typedef enum lanner_log_level { LANNER_LOG_INFO, LANNER_LOG_WARNING } lanner_log_level;

/* Called on the thread that loads or runs the model, which it must not use meanwhile. */
typedef void lanner_log_function(void *context, lanner_log_level level, const char *message);

/* ---- Tensors ---- */

/* The values are ONNX's. A bool is one byte, 0 or 1. */
typedef enum lanner_type {
    LANNER_NO_TYPE = 0,
    LANNER_FLOAT32 = 1,
    LANNER_UINT8 = 2,
    LANNER_INT8 = 3,
    LANNER_UINT16 = 4,
    LANNER_INT16 = 5,
    LANNER_INT32 = 6,
    LANNER_INT64 = 7,
    LANNER_BOOL = 9,
    LANNER_FLOAT16 = 10,
    LANNER_FLOAT64 = 11,
    LANNER_UINT32 = 12,
    LANNER_UINT64 = 13,
    LANNER_BFLOAT16 = 16,
} lanner_type;

/* Bytes in one element; 0 if `type` is not one of the above. */
LANNER_API size_t lanner_type_size(lanner_type type);
/* NumPy's name for the type, such as "float32". */
LANNER_API const char *lanner_type_name(lanner_type type);

#define LANNER_MAX_RANK 8
#define LANNER_UNKNOWN (-1) /* a free axis, or a rank that only a run will tell */

/* A dense row-major array, aligned to its element. Without `data`, the description of one. */
typedef struct lanner_tensor {
    const char *name;
    lanner_type type;
    int rank;
    int64_t shape[LANNER_MAX_RANK];
    void *data;
} lanner_tensor;

/* Elements in a tensor whose shape is known. */
LANNER_API size_t lanner_tensor_count(const lanner_tensor *tensor);
/* Frees the data of a tensor that the library returned, and sets it to NULL. */
LANNER_API void lanner_tensor_free(lanner_tensor *tensor);

/* ---- GPUs ---- */

typedef struct lanner_device {
    char device[16];  /* for lanner_options: "vulkan:0" */
    char name[256];   /* as its driver has it */
    const char *kind; /* "discrete", "integrated", "virtual", "other" or "software" */
    uint64_t memory_bytes;
    bool fp16, cooperative_matrices; /* whether it takes that precision, and has matrix units */
} lanner_device;

/* Counts the GPUs that Lanner can use, in the order of `kind`, and describes the first `capacity`.
 * Without a Vulkan loader or driver there are none, which is not a failure. */
LANNER_API lanner_status lanner_devices(lanner_device *devices, size_t capacity, size_t *count,
                                        lanner_error *error);

/* ---- Loading ---- */

typedef struct lanner_model lanner_model;

/* An operator of the caller's own, named in a model by `name` ("domain.Name" in ONNX, outside the
 * default domain). Both functions may be called from several threads at once. */
typedef struct lanner_attribute lanner_attribute;
typedef struct lanner_operands {
    const lanner_attribute *attributes; /* an ncnn layer's are named "0", "1"... */
    size_t attribute_count;
    const lanner_tensor *inputs; /* an absent input has no type */
    size_t input_count;
    lanner_tensor *outputs;
    size_t output_count;
} lanner_operands;
typedef struct lanner_operator {
    const char *name;
    /* Sets each output's type, rank and shape. Only constant inputs have data. */
    lanner_status (*shape)(void *context, const lanner_operands *call, lanner_error *error);
    /* Fills each output's data. */
    lanner_status (*run)(void *context, const lanner_operands *call, lanner_error *error);
    void *context; /* must outlive the model */
} lanner_operator;

typedef struct lanner_options {
    int threads;           /* default: the cores that the affinity mask and cgroup quota allow */
    const char *precision; /* "fp32" (default), "bf16", "fp16" or "int8" */
    const char *device;    /* "cpu" (default), "vulkan:N", or "vulkan" for "vulkan:0" */
    bool reference;        /* run the plain reference kernels, unfused: slow, for checking */
    size_t memory_budget;  /* most bytes for one tensor or one run's workspace; default: all RAM */

    const char *const *outputs; /* tensors to return, intermediate ones too; default: the model's */
    size_t output_count;
    const char *const *inputs; /* intermediate tensors that the caller will supply as inputs */
    size_t input_count;
    const lanner_tensor *shapes; /* name, rank and shape of inputs whose declared shape changes */
    size_t shape_count;
    const lanner_operator *operators;
    size_t operator_count;

    lanner_log_function *log;
    void *log_context; /* must outlive the model */

    const char *calibration; /* a table from lanner_calibrate(), which makes a float model int8 */
} lanner_options;

/* Loads an ONNX file, or an ncnn .param or .param.bin with its .bin beside it. The files are not
 * needed after the call. LANNER_UNSUPPORTED lists every operator that Lanner lacks. */
LANNER_API lanner_status lanner_load(const char *path, const lanner_options *options,
                                     lanner_model **model, lanner_error *error);

/* The same from memory. `weights` holds an ncnn model's .bin; NULL makes every weight zero. */
LANNER_API lanner_status lanner_load_memory(const void *bytes, size_t size, const void *weights,
                                            size_t weights_size, const lanner_options *options,
                                            lanner_model **model, lanner_error *error);

LANNER_API void lanner_model_free(lanner_model *model);

/* Names, types and declared shapes. An ncnn blob has a batch axis in front, and its declared size
 * is only a hint. */
LANNER_API const lanner_tensor *lanner_inputs(const lanner_model *model, size_t *count);
LANNER_API const lanner_tensor *lanner_outputs(const lanner_model *model, size_t *count);

/* What the file calls a free axis of an input or output, such as "batch"; NULL if nothing. */
LANNER_API const char *lanner_axis_name(const lanner_model *model, const char *tensor, int axis);

/* What the file says of itself: "format", "producer", "graph", "graph description", "domain",
 * "description" and "version" where it has them, then its own entries, each key after "user.". */
typedef struct lanner_property {
    const char *key, *text;
} lanner_property;
LANNER_API const lanner_property *lanner_properties(const lanner_model *model, size_t *count);

/* ---- Running ---- */

/* One step of a plan. The strings last until the callback returns. */
typedef struct lanner_step {
    const char *name;   /* of the first node that it computes */
    const char *kind;   /* that node's operator, as the file names it */
    const char *kernel; /* how it is computed; "reference" where there is no tuned kernel */
    const char *device;
    uint64_t multiply_adds;
    double start, seconds; /* `start` counts from the beginning of the run */
    const char *output;    /* the file's name for the tensor that it leaves; may be NULL */
} lanner_step;
typedef void lanner_step_function(void *context, const lanner_step *step);

/* Both functions are called on the caller's thread. */
typedef struct lanner_run_options {
    bool (*cancelled)(void *context); /* polled between segments, items and loop iterations */
    lanner_step_function *profile;    /* if set, times each step and reports it */
    void *context;
} lanner_run_options;

/* Runs the model. Inputs are matched by name, or by position where the name is NULL, and are only
 * read. `outputs` has room for each of lanner_outputs(); free each with lanner_tensor_free().
 *
 * Inputs declared with a first axis of 1 take any batch, and each item gets the result that it has
 * alone. An output whose own first axis is not 1 then gains a batch axis. ncnn detections are
 * padded with zero rows to the longest list in the batch. */
LANNER_API lanner_status lanner_run(lanner_model *model, const lanner_tensor *inputs,
                                    size_t input_count, lanner_tensor *outputs,
                                    const lanner_run_options *options, lanner_error *error);

typedef struct lanner_summary {
    uint64_t multiply_adds;
    size_t weight_bytes, workspace_bytes;
    bool partial; /* more steps follow, which depend on the inputs' contents */
    int threads;
    const char *instruction_set;
} lanner_summary;

/* Plans for inputs of these shapes (they need no data) and runs nothing. Reports each step,
 * untimed, to `step` unless that is NULL. */
LANNER_API lanner_status lanner_describe(lanner_model *model, const lanner_tensor *inputs,
                                         size_t input_count, lanner_summary *summary,
                                         lanner_step_function *step, void *context,
                                         lanner_error *error);

/* How often each operator stands in the file, most frequent first. */
typedef struct lanner_operator_count {
    const char *name;
    size_t count;
} lanner_operator_count;
LANNER_API const lanner_operator_count *lanner_operator_counts(const lanner_model *model,
                                                               size_t *count);

/* ---- Big and little cores ----
 * The values are those of ncnn's `powersave`. Where all cores are alike, all are big. */

typedef enum lanner_cores { LANNER_ALL_CORES, LANNER_LITTLE_CORES, LANNER_BIG_CORES } lanner_cores;

/* Among the cores that the process could use when either function was first called. */
LANNER_API int lanner_count_cores(lanner_cores kind);
/* Moves the calling thread and all of the library's to those cores, or to all if there are none. */
LANNER_API lanner_status lanner_use_cores(lanner_cores kind, lanner_error *error);

/* ---- Calibrating ---- */

typedef struct lanner_layer_report {
    const char *name; /* lasts until the callback returns */
    double error;     /* relative L2 error of its output in int8, given its input in fp32 */
    bool is_int8;     /* false if the table leaves it in float */
} lanner_layer_report;

/* The functions are called on the caller's thread. All but `sample` may be NULL. */
typedef struct lanner_calibration {
    size_t sample_count;
    /* Points at a sample's inputs, as for lanner_run(), until the next call. Each sample is asked
     * for four times, and must be the same. */
    lanner_status (*sample)(void *context, size_t index, const lanner_tensor **inputs,
                            size_t *count);
    bool (*progress)(void *context, size_t done, size_t total); /* false cancels */
    void (*report)(void *context, const lanner_layer_report *layer);
    void *context;
    double most_error;                /* a layer with more stays in float; default: 0.05 */
    bool (*cancelled)(void *context); /* polled within a run, as in lanner_run_options */
} lanner_calibration;

/* Measures the model at `path` on the samples, and writes the file `table`, whole or not at all.
 * A file that holds anything but a table is not replaced.
 * The options' precision, device and calibration are ignored. Unless it is NULL, `output_error`
 * gets the relative L2 error of the float32 outputs, on the samples, with the table. */
LANNER_API lanner_status lanner_calibrate(const char *path, const lanner_options *options,
                                          const lanner_calibration *job, const char *table,
                                          double *output_error, lanner_error *error);

/* ---- Building a model in code ----
 * Nodes are ONNX operators, with the meaning that the newest opset gives them, joined by tensor
 * names. The first failure is kept, later calls do nothing, and lanner_builder_finish() returns
 * it. Everything given is copied. */

typedef struct lanner_builder lanner_builder;

/* Set one of `integers`, `floats`, `text` and `tensor`. A single number is a list of one. */
struct lanner_attribute {
    const char *name;
    size_t count; /* of integers or floats */
    const int64_t *integers;
    const float *floats;
    const char *text;
    const lanner_tensor *tensor;
};

typedef struct lanner_node {
    const char *type;          /* "Conv"; "domain.Name" outside the default domain */
    const char *name;          /* for messages and profiles; may be NULL */
    const char *const *inputs; /* "" skips an optional one */
    size_t input_count;
    const char *const *outputs;
    size_t output_count;
    const lanner_attribute *attributes;
    size_t attribute_count;
} lanner_node;

/* NULL if memory ran out, which the other calls accept and finishing reports. */
LANNER_API lanner_builder *lanner_builder_create(void);
LANNER_API void lanner_builder_input(lanner_builder *builder, const lanner_tensor *description);
LANNER_API void lanner_builder_constant(lanner_builder *builder, const lanner_tensor *constant);
LANNER_API void lanner_builder_node(lanner_builder *builder, const lanner_node *node);
LANNER_API void lanner_builder_output(lanner_builder *builder, const char *name);
/* Makes the model, and frees the builder whether or not that succeeds. */
LANNER_API lanner_status lanner_builder_finish(lanner_builder *builder,
                                               const lanner_options *options, lanner_model **model,
                                               lanner_error *error);

#ifdef __cplusplus
}
#endif

#endif
