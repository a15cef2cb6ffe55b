/* The helpers that translations of ncnn layers share: deferring, parameters and blob axes. */
#include "import/ncnn/layers.h"

#include "ops/border.h"

#include <inttypes.h>
#include <math.h>

#define SAME_UPPER_MARK (-233)
#define SAME_LOWER_MARK (-234)

typedef struct {
    const ncnn_layer *layer;
    layer_function *plan;
    int variant;
} deferred_settings;

static void expand_deferred(builder *build, const node *self, value **outputs) {
    const deferred_settings *settings = self->settings;
    layer_call call = {.build = build,
                       .layer = settings->layer,
                       .variant = settings->variant,
                       .inputs = self->inputs,
                       .input_count = self->input_count,
                       .outputs = outputs,
                       .output_count = self->output_count,
                       .may_be_vector = true};
    outputs[0] = settings->plan(&call);
}

static const operator_record deferred_operator = {
    .name = "NcnnLayer", .settings_size = sizeof(deferred_settings), .expand = expand_deferred};

static const operator_record contents_operator = {.name = "NcnnLayer",
                                                  .settings_size = sizeof(deferred_settings),
                                                  .expand = expand_deferred,
                                                  .known_inputs = 1 << 1};

bool is_deferred(const node *self) { return self->op == &deferred_operator; }

value *defer_for_contents(const layer_call *call, layer_function *plan, value *x, value *numbers) {
    const deferred_settings settings = {call->layer, plan, call->variant};
    return emit(call->build, &contents_operator, &settings, INPUTS(x, numbers));
}

value *defer_layer(const layer_call *call, layer_function *plan, value *const *inputs,
                   size_t count) {
    const deferred_settings settings = {call->layer, plan, call->variant};
    emit_node(call->build, &deferred_operator, &settings, inputs, count, call->outputs,
              call->output_count);
    return call->outputs[0];
}

value *defer(const layer_call *call, layer_function *plan, value *const *inputs, size_t count) {
    const deferred_settings settings = {call->layer, plan, call->variant};
    return emit(call->build, &deferred_operator, &settings, inputs, count);
}

bool expect_inputs(const layer_call *call, size_t count) {
    if (call->input_count < count)
        build_fail(call->build, LANNER_INVALID_MODEL, "expected %zu input%s, found %zu", count,
                   count == 1 ? "" : "s", call->input_count);
    return build_ok(call->build);
}

const parameter *key_list(const layer_call *call, int key) {
    return find_parameter(call->layer, key);
}

int64_t key_int(const layer_call *call, int key, int64_t absent) {
    const parameter *list = key_list(call, key);
    return list->count ? list->items[0] : absent;
}

float float_item(const parameter *list, size_t index, float absent) {
    return index < list->count ? list->floats[index] : absent;
}

float key_float(const layer_call *call, int key, float absent) {
    const parameter *list = key_list(call, key);
    if (list->count > 1)
        build_fail(call->build, LANNER_INVALID_MODEL,
                   "expected parameter %d to be one number, found %zu; a fraction needs a decimal "
                   "point, not a comma",
                   key, list->count);
    return float_item(list, 0, absent);
}

int64_t key_between(const layer_call *call, int key, int64_t absent, int64_t low, int64_t high) {
    const int64_t found = key_int(call, key, absent);
    if (found >= low && found <= high) return found;
    build_fail(call->build, LANNER_INVALID_MODEL,
               "expected parameter %d to be from %" PRId64 " to %" PRId64 ", found %" PRId64, key,
               low, high, found);
    return low;
}

int64_t key_positive(const layer_call *call, int key, int64_t absent) {
    return key_between(call, key, absent, 1, INT32_MAX);
}

int64_t key_quotient(const layer_call *call, int key, int64_t divisor) {
    const int64_t found = key_positive(call, key, 0);
    if (found % divisor == 0) return found / divisor;
    build_fail(call->build, LANNER_INVALID_MODEL,
               "expected parameter %d to be a multiple of %" PRId64 ", found %" PRId64, key,
               divisor, found);
    return 1;
}

void expect_fixed_axes(const layer_call *call, int key) {
    if (!key_int(call, key, 0))
        build_fail(call->build, LANNER_INVALID_MODEL,
                   "the file is too old to tell which axis is meant (no %d=1): convert it again",
                   key);
}

int key_blob_shape(const ncnn_layer *layer, int64_t *shape) {
    const layer_call call = {.layer = layer};
    const int64_t width = key_int(&call, 0, 0), height = key_int(&call, 1, 0);
    const int64_t depth = key_int(&call, 11, 0), channels = key_int(&call, 2, 0);
    int rank = 0;
    shape[rank++] = 1;
    if (depth || channels) shape[rank++] = channels;
    if (depth) shape[rank++] = depth;
    if (rank > 1 || height) shape[rank++] = height;
    shape[rank++] = width;
    return rank > 2 || width ? rank : LANNER_UNKNOWN;
}

unary_settings activation_at(const layer_call *call, int key) {
    const float first = float_item(key_list(call, key + 1), 0, 0);
    const float second = float_item(key_list(call, key + 1), 1, 0);
    const unary_settings activations[] = {
        {.function = UNARY_IDENTITY},     {UNARY_CLIP, 0, INFINITY},   {UNARY_LEAKY_RELU, first, 0},
        {UNARY_CLIP, first, second},      {.function = UNARY_SIGMOID}, {.function = UNARY_MISH},
        {UNARY_HARD_SWISH, first, second}};
    return activations[key_between(call, key, 0, 0, COUNT_OF(activations) - 1)];
}

/* For axis 0, 1 or 2 counted from the width, whose value the others take by default. */
static int64_t window_key(const layer_call *call, int key, int axis, int64_t absent, int64_t low) {
    return key_between(call, key + 10 * axis, key_int(call, key, absent), low, MAX_WINDOW);
}

window key_window(const layer_call *call, int rank, window_keys keys) {
    window geometry = {.rank = rank};
    const int64_t left = key_int(call, keys.before, 0);
    if (left == SAME_UPPER_MARK) geometry.rule = PADDING_SAME_UPPER;
    if (left == SAME_LOWER_MARK) geometry.rule = PADDING_SAME_LOWER;
    for (int i = 0; i < rank; i++) {
        const int axis = rank - 1 - i;
        geometry.kernel[axis] = keys.kernel ? window_key(call, keys.kernel, i, 0, 1) : 0;
        geometry.dilation[axis] = keys.dilation ? window_key(call, keys.dilation, i, 1, 1) : 1;
        geometry.stride[axis] = window_key(call, keys.stride, i, 1, 1);
        if (geometry.rule != PADDING_EXPLICIT) continue;
        geometry.before[axis] = window_key(call, keys.before, i, 0, 0);
        geometry.after[axis] =
            key_between(call, keys.after + i, geometry.before[axis], 0, MAX_WINDOW);
    }
    return geometry;
}

int named_axis(const value *blob, char name) {
    const int rank = MAX(blob->rank - 1, 0);
    switch (name) {
    case 'w': return rank;
    case 'h': return rank >= 2 ? rank - 1 : 0;
    case 'd': return rank >= 4 ? 2 : 0;
    default: return rank >= 3 ? 1 : 0;
    }
}

int tensor_axis(const layer_call *call, int64_t axis, int blob_rank) {
    if (axis >= -blob_rank && axis < blob_rank)
        return (int)(axis < 0 ? axis + blob_rank : axis) + 1;
    build_fail(call->build, LANNER_INVALID_SHAPE, "a %d-D blob has no axis %" PRId64, blob_rank,
               axis);
    return 1;
}

int key_axis(const layer_call *call, int key, const value *blob) {
    return blob->rank == 2 ? 1 : tensor_axis(call, key_int(call, key, 0), blob->rank - 1);
}

unsigned tensor_axes(const layer_call *call, const parameter *list, int blob_rank) {
    unsigned axes = 0;
    for (size_t i = 0; i < list->count; i++)
        axes |= 1u << tensor_axis(call, list->items[i], blob_rank);
    return axes;
}

bool expect_blob_rank(const layer_call *call, const value *blob, int low, int high) {
    if (blob->rank - 1 < low || blob->rank - 1 > high) {
        const shape_text found = format_shape(blob->rank, blob->shape);
        if (low == high)
            build_fail(call->build, LANNER_INVALID_SHAPE,
                       "expected a batch axis and %d more, found %s", low, found.text);
        else
            build_fail(call->build, LANNER_INVALID_SHAPE,
                       "expected a batch axis and %d to %d more, found %s", low, high, found.text);
    }
    return build_ok(call->build);
}

bool expect_blob_size(const layer_call *call, const char *what, int64_t expected, int64_t found) {
    if (found != expected)
        build_fail(call->build, LANNER_INVALID_SHAPE, "expected %" PRId64 " %s, found %" PRId64,
                   expected, what, found);
    return build_ok(call->build);
}

value *widen_outside(builder *build, value *x, int rank) {
    if (x->rank >= rank) return x;
    int64_t shape[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = axis > rank - x->rank ? x->shape[axis - (rank - x->rank)] : 1;
    return emit_reshape(build, x, rank, shape);
}

value *widen_inside(builder *build, value *x, int rank) {
    if (x->rank >= rank) return x;
    int64_t shape[MAX_RANK];
    for (int axis = 0; axis < rank; axis++) shape[axis] = axis < x->rank ? x->shape[axis] : 1;
    return emit_reshape(build, x, rank, shape);
}

value *flatten_blob(builder *build, value *x) {
    return emit_reshape(build, x, SHAPE(1, (int64_t)x->count));
}

value *along_channels(const layer_call *call, value *numbers, const value *blob) {
    if (numbers->count != 1)
        expect_blob_size(call, "channels", (int64_t)numbers->count, blob->shape[1]);
    const int64_t shape[MAX_RANK] = {1, (int64_t)numbers->count, 1, 1, 1};
    return emit_reshape(call->build, numbers, blob->rank, shape);
}

value *as_integers(const layer_call *call, value *blob) {
    if (blob->type == LANNER_FLOAT32 && blob->data)
        return copy_constant(call->build, LANNER_INT32, blob->rank, blob->shape, blob->data);
    if (blob->type != LANNER_INT32)
        build_fail(call->build, LANNER_INVALID_ARGUMENT, "expected int32 numbers, found %s",
                   lanner_type_name(blob->type));
    return blob;
}

value *pad_blob(builder *build, value *x, const pad_settings *margins, int64_t border, float fill) {
    if (border != PADDED_WITH_FILL)
        return emit_border(build, x, margins,
                           border == PADDED_WITH_MIRROR ? BORDER_REFLECT : BORDER_EDGE);
    return emit_pad(build, x, margins, fill != 0 ? scalar_constant(build, x->type, fill) : NULL);
}

value *pad_for_window(builder *build, value *x, window *geometry, float fill) {
    pad_settings margins = {0};
    for (int i = 0; i < geometry->rank; i++) {
        const int64_t last_start =
            (x->shape[i + 2] - 1) / geometry->stride[i] * geometry->stride[i];
        if (geometry->rule != PADDING_EXPLICIT)
            share_padding(geometry, i,
                          MAX(last_start + window_extent(geometry, i) - x->shape[i + 2], 0));
        const bool swaps = i == 0 && has_lopsided_depth(geometry);
        margins.before[i + 2] = swaps ? geometry->after[i] : geometry->before[i];
        margins.after[i + 2] = swaps ? geometry->before[i] : geometry->after[i];
        geometry->before[i] = geometry->after[i] = 0;
    }
    geometry->rule = PADDING_EXPLICIT;
    return pad_blob(build, x, &margins, PADDED_WITH_FILL, fill);
}

value *scale_and_shift(builder *build, value *x, float scale, float shift) {
    if (scale != 1) x = emit_with_number(build, BINARY_MULTIPLY, x, scale);
    return shift != 0 ? emit_with_number(build, BINARY_ADD, x, shift) : x;
}
