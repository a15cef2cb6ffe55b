/* Rules that drop a node, merge it with the one before, or put it in a cheaper form. */
#include "ops/elements.h"
#include "ops/layer.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "passes/rewrite.h"

#include <math.h>
#include <string.h>

#define WIDE_KERNEL 9

value *merged_reshape(builder *build, value *x, int rank, const int64_t *shape) {
    const node *before = made_by(x, &reshape_operator);
    return emit_reshape(build, before ? before->inputs[0] : x, rank, shape);
}

static bool moves_only_unit_axes(const value *x, const int *order) {
    int last = -1;
    for (int axis = 0; axis < x->rank; axis++) {
        if (x->shape[order[axis]] == 1) continue;
        if (order[axis] < last) return false;
        last = order[axis];
    }
    return true;
}

value *merged_transpose(builder *build, value *x, const int *order) {
    const node *before = made_by(x, &transpose_operator);
    int merged[MAX_RANK] = {0};
    int64_t shape[MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++) {
        merged[axis] = before ? ((const transpose_settings *)before->settings)->order[order[axis]]
                              : order[axis];
        shape[axis] = x->shape[order[axis]];
    }
    if (before) x = before->inputs[0];
    return moves_only_unit_axes(x, merged) ? merged_reshape(build, x, x->rank, shape)
                                           : emit_transpose(build, x, merged);
}

static value *simplify_reshape(builder *build, const node *self) {
    value *x = self->inputs[0];
    const value *output = self->outputs[0];
    if (!made_by(x, &reshape_operator)) return same_shape(x, output) ? x : NULL;
    return merged_reshape(build, x, output->rank, output->shape);
}

static value *simplify_transpose(builder *build, const node *self) {
    const int *order = ((const transpose_settings *)self->settings)->order;
    value *x = self->inputs[0];
    if (!made_by(x, &transpose_operator) && !moves_only_unit_axes(x, order)) return NULL;
    return merged_transpose(build, x, order);
}

/* Evenly spaced indices make a slice, which a back end need not copy. */
static value *simplify_gather(builder *build, const node *self) {
    value *x = self->inputs[0];
    const value *indices = self->inputs[1], *output = self->outputs[0];
    const int axis = ((const axis_settings *)self->settings)->axis;
    if (!indices->data || !indices->count || is_constant(x)) return NULL;
    slice_settings slice = {0};
    for (int i = 0; i < x->rank; i++) {
        slice.step[i] = 1;
        slice.count[i] = i == axis ? (int64_t)indices->count : x->shape[i];
    }
    const int64_t size = x->shape[axis];
    for (size_t i = 0; i < indices->count; i++) {
        int64_t index = read_integer(indices->type, indices->data, i);
        if (index < -size || index >= size) return NULL;
        if (index < 0) index += size;
        if (i == 0) slice.start[axis] = index;
        if (i == 1) slice.step[axis] = index - slice.start[axis];
        if (slice.step[axis] <= 0 || index != slice.start[axis] + (int64_t)i * slice.step[axis])
            return NULL;
    }
    return emit_reshape(build, emit_slice(build, x, &slice), output->rank, output->shape);
}

/* How many of the parts from `first` on are slices that make up one whole value again; 0 if none.
 */
static size_t count_pieces(const node *self, size_t first) {
    const int axis = ((const axis_settings *)self->settings)->axis;
    const node *lead = made_by(self->inputs[first], &slice_operator);
    int64_t reached = 0;
    for (size_t i = first; lead && i < self->input_count; i++) {
        const node *piece = made_by(self->inputs[i], &slice_operator);
        const value *whole = lead->inputs[0];
        if (!piece || piece->inputs[0] != whole) return 0;
        const slice_settings *slice = piece->settings;
        for (int j = 0; j < whole->rank; j++)
            if (slice->step[j] != 1 ||
                (j == axis ? slice->start[j] != reached : slice->count[j] != whole->shape[j]))
                return 0;
        reached += slice->count[axis];
        if (reached == whole->shape[axis]) return i + 1 - first;
    }
    return 0;
}

static value *rejoin_pieces(builder *build, const node *self) {
    size_t first = 0, count = 0;
    while (first < self->input_count && !count_pieces(self, first)) first++;
    value **parts = first < self->input_count ? BUILD_NEW(build, value *, self->input_count) : NULL;
    if (!parts) return NULL;
    for (size_t i = 0; i < self->input_count;) {
        const size_t pieces = count_pieces(self, i);
        parts[count++] = pieces ? self->inputs[i]->producer->inputs[0] : self->inputs[i];
        i += MAX(pieces, 1);
    }
    return emit_concat(build, ((const axis_settings *)self->settings)->axis, parts, count);
}

static value *simplify_concat(builder *build, const node *self) {
    for (size_t i = 0; i < self->input_count; i++)
        if (same_shape(self->inputs[i], self->outputs[0]) && !is_constant(self->inputs[i]))
            return self->inputs[i];
    return rejoin_pieces(build, self);
}

static bool holds_every(lanner_type wide, lanner_type narrow) {
    if (narrow == LANNER_BOOL) return true;
    if (lanner_type_size(wide) <= lanner_type_size(narrow)) return false;
    if (type_is_float(wide)) return true;
    const bool is_signed = wide == LANNER_INT16 || wide == LANNER_INT32 || wide == LANNER_INT64;
    return is_signed && !type_is_float(narrow);
}

static value *simplify_cast(const node *self) {
    value *x = self->inputs[0];
    const lanner_type type = self->outputs[0]->type;
    if (x->type == type) return x;
    const node *before = made_by(x, &cast_operator);
    return before && before->inputs[0]->type == type && holds_every(x->type, type)
               ? before->inputs[0]
               : NULL;
}

static value *emit_clip(builder *build, value *x, float low, float high) {
    return emit_activation(build, (unary_settings){UNARY_CLIP, low, high}, x);
}

/* Only float32 has a quick kernel for it. */
static value *spell_out_clip(builder *build, value *x, const unary_settings *bounds) {
    if (isnan(bounds->alpha) || isnan(bounds->beta)) return NULL;
    if (bounds->alpha > -INFINITY)
        x = emit_binary(build, BINARY_MAX, x, scalar_constant(build, x->type, bounds->alpha));
    return bounds->beta < INFINITY
               ? emit_binary(build, BINARY_MIN, x, scalar_constant(build, x->type, bounds->beta))
               : x;
}

static value *simplify_unary(builder *build, const node *self) {
    const unary_settings *outer = self->settings;
    if (outer->function == UNARY_IDENTITY) return self->inputs[0];
    if (outer->function == UNARY_CLIP && self->inputs[0]->type != LANNER_FLOAT32)
        return spell_out_clip(build, self->inputs[0], outer);
    value *x = outer->function == UNARY_CLIP ? unary_argument(self->inputs[0], UNARY_CLIP) : NULL;
    if (!x) return NULL;
    const unary_settings *inner = self->inputs[0]->producer->settings;
    if (isnan(inner->alpha) || isnan(inner->beta)) return NULL;
    return emit_clip(build, x, (float)apply_unary(outer, inner->alpha),
                     (float)apply_unary(outer, inner->beta));
}

static value *simplify_power(builder *build, value *x, double exponent) {
    if (exponent == 1) return x;
    if (exponent != 2 && exponent != 3) return NULL;
    value *square = emit_binary(build, BINARY_MULTIPLY, x, x);
    return exponent == 2 ? square : emit_binary(build, BINARY_MULTIPLY, square, x);
}

/* `number` is the first operand if `leads`, else the second. */
static value *simplify_with_scalar(builder *build, binary_function function, value *x,
                                   double number, bool leads) {
    switch (function) {
    case BINARY_MULTIPLY: return number == 1 ? x : NULL;
    case BINARY_DIVIDE:
        if (number != 1) return NULL;
        return leads ? emit_unary(build, UNARY_RECIPROCAL, x) : x;
    case BINARY_MAX: return emit_clip(build, x, (float)number, INFINITY);
    case BINARY_MIN: return emit_clip(build, x, -INFINITY, (float)number);
    case BINARY_POWER: return leads ? NULL : simplify_power(build, x, number);
    case BINARY_PRELU:
        if (leads) return NULL;
        return emit_activation(build, (unary_settings){UNARY_LEAKY_RELU, (float)number}, x);
    default: return NULL;
    }
}

/* Exporters make whole tensors of zeros and ones. */
static value *as_one_number(builder *build, const value *tensor) {
    const size_t size = lanner_type_size(tensor->type);
    const char *data = tensor->data;
    if (!data || tensor->count < 2 || memcmp(data, data + size, value_bytes(tensor) - size) != 0)
        return NULL;
    return copy_constant(build, tensor->type, 0, NULL, data);
}

/* Broadcasting does an operand's expansion, or else it is done later, on the result. */
static value *drop_expansion(builder *build, const node *self, int side) {
    const node *expand = made_by(self->inputs[side], &expand_operator);
    value *source = expand ? expand->inputs[0] : as_one_number(build, self->inputs[side]);
    if (!source || !self->outputs[0]->count) return NULL;
    value *inputs[] = {self->inputs[0], self->inputs[1]};
    inputs[side] = source;
    value *result = emit_variant(build, self, self->settings, inputs);
    return emit_expand(build, result, self->outputs[0]->rank, self->outputs[0]->shape);
}

static value *simplify_binary(builder *build, const node *self) {
    const binary_function function = ((const binary_settings *)self->settings)->function;
    value *result = NULL;
    for (int side = 0; side < 2 && !result; side++) {
        value *x = self->inputs[side];
        double number;
        /* An integer to a float power saturates, where a product would wrap around. */
        const bool is_power = function == BINARY_POWER &&
                              (type_is_float(x->type) || !type_is_float(self->inputs[1]->type));
        if ((self->outputs[0]->type == LANNER_FLOAT32 || is_power) &&
            same_shape(x, self->outputs[0]) && read_scalar(self->inputs[!side], &number) &&
            !isnan(number))
            result = simplify_with_scalar(build, function, x, number, side);
        if (!result) result = drop_expansion(build, self, side);
    }
    return result;
}

static value *simplify_pool(builder *build, const node *self) {
    const pool_settings *pool = self->settings;
    const window *frame = &pool->window;
    value *x = self->inputs[0];
    for (int axis = 0; axis < frame->rank; axis++)
        if (frame->kernel[axis] != spatial_size(x, axis) || frame->dilation[axis] != 1 ||
            frame->before[axis] || frame->after[axis])
            return NULL;
    return emit_reduce(build, pool->is_max ? REDUCE_MAX : REDUCE_MEAN, x,
                       ((1u << frame->rank) - 1) << 2, true);
}

static value *absorb_padding(builder *build, const node *self) {
    const node *padding = made_by(self->inputs[LAYER_INPUT], &pad_operator);
    double fill = 0;
    if (!padding || (padding->inputs[1] && !read_scalar(padding->inputs[1], &fill)) || fill != 0)
        return NULL;
    const pad_settings *pad = padding->settings;
    if (pad->before[0] || pad->after[0] || pad->before[1] || pad->after[1]) return NULL;
    if (!padding->inputs[0]->count) return NULL;
    convolution_settings settings = *(const convolution_settings *)self->settings;
    window *frame = &settings.window;
    for (int axis = 0; axis < frame->rank; axis++) {
        frame->before[axis] += pad->before[axis + 2];
        frame->after[axis] += pad->after[axis + 2];
        if (MAX(frame->before[axis], frame->after[axis]) > MAX_WINDOW) return NULL;
    }
    value *inputs[LAYER_INPUT_COUNT] = {padding->inputs[0]};
    for (int i = LAYER_WEIGHTS; i < LAYER_INPUT_COUNT; i++) inputs[i] = self->inputs[i];
    return emit_variant(build, self, &settings, inputs);
}

/* Under a wide depthwise kernel, many pixels lie at the ends of lines, and each would have taps of
 * its own. Lines with their padding written out have none such. */
static value *place_padding(builder *build, const node *self) {
    convolution_settings settings = *(const convolution_settings *)self->settings;
    window *frame = &settings.window;
    const int last = frame->rank - 1;
    value *inputs[LAYER_INPUT_COUNT];
    memcpy(inputs, self->inputs, sizeof inputs);
    if (!last || frame->kernel[last] < WIDE_KERNEL || settings.groups == 1 ||
        inputs[LAYER_WEIGHTS]->shape[1] != 1)
        return absorb_padding(build, self);
    pad_settings ends = {0};
    ends.before[last + 2] = frame->before[last];
    ends.after[last + 2] = frame->after[last];
    const int64_t added = frame->before[last] + frame->after[last];
    if (!added || added > 2 * spatial_size(inputs[LAYER_INPUT], last)) return NULL;
    frame->before[last] = frame->after[last] = 0;
    inputs[LAYER_INPUT] = emit_pad(build, inputs[LAYER_INPUT], &ends, NULL);
    return emit_variant(build, self, &settings, inputs);
}

value *simplify_node(builder *build, const node *self) {
    const operator_record *op = self->op;
    if (op == &binary_operator) return simplify_binary(build, self);
    if (op == &unary_operator) return simplify_unary(build, self);
    if (op == &reshape_operator) return simplify_reshape(build, self);
    if (op == &transpose_operator) return simplify_transpose(build, self);
    if (op == &convolution_operator) return place_padding(build, self);
    if (op == &gather_operator) return simplify_gather(build, self);
    if (op == &concat_operator) return simplify_concat(build, self);
    if (op == &cast_operator) return simplify_cast(self);
    if (op == &pool_operator) return simplify_pool(build, self);
    if (op == &reduce_operator || op == &expand_operator || op == &pad_operator)
        return same_shape(self->inputs[0], self->outputs[0]) ? self->inputs[0] : NULL;
    return NULL;
}
