/* What the translations of ncnn's layer types share.
 *
 * A blob of c, h, w is a tensor [1, c, h, w], and likewise for w; h, w; and c, d, h, w. Most layers
 * mean different things for different ranks, which only a run tells. So a type has a `load`
 * function, which runs at import and may read weights, or a `plan` function, which runs once its
 * inputs have shapes; the first may hand over to the second through defer(). */
#ifndef LANNER_IMPORT_NCNN_LAYERS_H
#define LANNER_IMPORT_NCNN_LAYERS_H

#include "import/compositions.h"
#include "import/ncnn/param.h"
#include "import/ncnn/weights.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/window.h"

#define MAX_SIZES 5     /* in an expression, which may count the batch axis */
#define MAX_BLOB_RANK 4 /* without the batch axis */

typedef struct {
    builder *build;
    const ncnn_layer *layer;
    int variant; /* from the layer's type */
    value *const *inputs;
    size_t input_count;
    value **outputs;
    size_t output_count;
    weight_file *weights; /* NULL at plan time */
    /* False if the first input is known not to be 1-D. `load` may update it for the outputs. */
    bool may_be_vector;
    bool holds_int8;            /* the same, for whether ncnn would hold it as int8 */
    const value *integer_input; /* `load` sets it to an input that holds int32 */
} layer_call;

/* Returns the first output, and sets any others. */
typedef value *layer_function(layer_call *call);

typedef struct {
    const char *name;
    size_t required_inputs;
    layer_function *load, *plan; /* one of them */
    int variant;                 /* tells apart the types that share a function */
    bool flattens;               /* may give a 1-D blob where its first input is not one */
    int int8_key;                /* the key of an int8 form that is refused; 0 if there is none */
} layer_type;

/* Each ends with an entry that has no name. */
extern const layer_type ncnn_convolution_layers[], ncnn_pooling_layers[], ncnn_dense_layers[],
    ncnn_elementwise_layers[], ncnn_normalization_layers[], ncnn_shape_layers[],
    ncnn_cutting_layers[], ncnn_sampling_layers[], ncnn_sequence_layers[], ncnn_spectrum_layers[],
    ncnn_detection_layers[], ncnn_quantized_layers[];

/* Emits a node that calls `plan` on these inputs once they have shapes. The first has one output.
 * The second has the layer's own outputs, and returns the first of them. */
value *defer(const layer_call *call, layer_function *plan, value *const *inputs, size_t count);
value *defer_layer(const layer_call *call, layer_function *plan, value *const *inputs,
                   size_t count);

/* The same as defer(), once the contents of `numbers` are known too. */
value *defer_for_contents(const layer_call *call, layer_function *plan, value *x, value *numbers);
bool is_deferred(const node *self);

/* Records a failure if the layer has fewer inputs, and returns whether all is still well. */
bool expect_inputs(const layer_call *call, size_t count);

/* ---- Parameters ---- */

int64_t key_int(const layer_call *call, int key, int64_t absent);
float key_float(const layer_call *call, int key, float absent);
const parameter *key_list(const layer_call *call, int key);
float float_item(const parameter *list, size_t index, float absent);
/* These record a failure and return `low`, or 1, where the value is out of range. */
int64_t key_between(const layer_call *call, int key, int64_t absent, int64_t low, int64_t high);
int64_t key_positive(const layer_call *call, int key, int64_t absent);
/* The value must be a positive multiple of `divisor`, which is positive. */
int64_t key_quotient(const layer_call *call, int key, int64_t divisor);
/* Old converters numbered axes otherwise. Like ncnn, refuses a layer whose `key` does not say that
 * this was mended. */
void expect_fixed_axes(const layer_call *call, int key);
/* The tensor that an Input or MemoryData layer declares. Returns its rank, or LANNER_UNKNOWN. */
int key_blob_shape(const ncnn_layer *layer, int64_t *shape);
/* The function at `key`, with its parameters at the next. */
unary_settings activation_at(const layer_call *call, int key);
static inline unary_settings fused_activation(const layer_call *call) {
    return activation_at(call, 9);
}

/* The keys of a window's width. Those of its height and depth lie 10 and 20 above them, but for
 * `after`, whose keys lie 1 and 2 above. A key of 0 is none. */
typedef struct {
    int kernel, dilation, stride, before, after;
} window_keys;
#define CONVOLUTION_KEYS ((window_keys){1, 2, 3, 4, 15})
/* Padding of -233 or -234 becomes a rule. */
window key_window(const layer_call *call, int rank, window_keys keys);

/* Evaluates a list such as "-1,*(0h,2)" on the shapes of the inputs. Returns its length. */
size_t evaluate_expressions(const layer_call *call, const char *text, int64_t results[MAX_SIZES]);

/* ---- Blobs that have shapes ---- */

/* The tensor's axis for 'w', 'h', 'd' or 'c'. Where it has none, the batch axis, of size 1. */
int named_axis(const value *blob, char name);
static inline int64_t blob_size(const value *blob, char name) {
    return blob->shape[named_axis(blob, name)];
}
/* The tensor's axis for one of a blob of this rank, which counts from the outermost or, if
 * negative, from the end. */
int tensor_axis(const layer_call *call, int64_t axis, int blob_rank);
/* The same for a parameter, which a 1-D blob ignores. */
int key_axis(const layer_call *call, int key, const value *blob);
/* Bit i: the list names axis i of the tensor. */
unsigned tensor_axes(const layer_call *call, const parameter *list, int blob_rank);
/* Each records a failure unless it holds, and returns whether all is still well. */
bool expect_blob_rank(const layer_call *call, const value *blob, int low, int high);
bool expect_blob_size(const layer_call *call, const char *what, int64_t expected, int64_t found);

/* Adds axes of size 1 after the batch axis, or at the end, until the tensor has this rank. */
value *widen_outside(builder *build, value *x, int rank);
value *widen_inside(builder *build, value *x, int rank);
value *flatten_blob(builder *build, value *x);
/* A constant of one number for each channel, or one in all, shaped to broadcast over the blob. */
value *along_channels(const layer_call *call, value *numbers, const value *blob);
/* ncnn's blobs have no type, so a constant of integers has been read as floats. */
value *as_integers(const layer_call *call, value *blob);
enum { PADDED_WITH_FILL, PADDED_WITH_EDGE, PADDED_WITH_MIRROR };
value *pad_blob(builder *build, value *x, const pad_settings *margins, int64_t border, float fill);
/* Under SAME_LOWER, ncnn still puts the odd cell of the depth last, which no core operator does. */
static inline bool has_lopsided_depth(const window *geometry) {
    return geometry->rank == 3 && geometry->rule == PADDING_SAME_LOWER;
}
/* Pads the spatial axes as the window asks, which is then left with no padding. */
value *pad_for_window(builder *build, value *x, window *geometry, float fill);

/* ---- Arithmetic that needs no shapes ---- */

value *scale_and_shift(builder *build, value *x, float scale, float shift);

#endif
