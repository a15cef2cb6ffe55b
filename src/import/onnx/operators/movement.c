/* Operators that rearrange, cut, join and pad tensors. */
#include "import/onnx/operators.h"
#include "ops/border.h"
#include "ops/checks.h"

#include <inttypes.h>

static value *transpose(const onnx_call *call) {
    value *x = call->inputs[0];
    const integer_list order = list_attribute(call, "perm");
    if (order.count) return permute(call, x, order.count, order.items);
    int reversed[MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++) reversed[axis] = x->rank - 1 - axis;
    return emit_transpose(call->build, x, reversed);
}

static value *gather(const onnx_call *call) {
    value *x = call->inputs[0];
    const int64_t axis = integer_attribute(call, "axis", 0);
    if (axis < 0 && deferred(call)) return call->outputs[0];
    return emit_gather(call->build, x, axis_within(call, axis, axis < 0 ? x->rank : MAX_RANK),
                       call->inputs[1]);
}

/* PyTorch writes an empty vector for "nothing so far", whatever the rank of the other parts. */
static value *concat(const onnx_call *call) {
    value **parts = BUILD_NEW(call->build, value *, call->input_count);
    size_t count = 0;
    for (size_t i = 0; parts && i < call->input_count; i++) {
        value *part = call->inputs[i];
        if (part->count || part->rank != 1 || (!count && i + 1 == call->input_count))
            parts[count++] = part;
    }
    if (!count) return NULL;
    return emit_concat(call->build,
                       axis_within(call, required_integer(call, "axis"), parts[0]->rank), parts,
                       count);
}

static value *split(const onnx_call *call) {
    value *x = call->inputs[0];
    const int axis = axis_attribute(call, 0, x->rank);
    const integer_list sizes = list_argument(call, 1, "split");
    const int64_t length = x->shape[axis];
    const int64_t parts = sizes.count
                              ? (int64_t)sizes.count
                              : integer_attribute(call, "num_outputs", (int64_t)call->output_count);
    if (!expect(call, parts >= (int64_t)call->output_count, "expected %zu parts, found %" PRId64,
                call->output_count, parts))
        return NULL;
    const int64_t even = sizes.count || call->opset >= 18
                             ? divide_up(length, parts)
                             : divide_evenly(call, length, parts, "sizes");
    int64_t start = 0;
    for (size_t i = 0; i < MAX(call->output_count, sizes.count); i++) {
        const int64_t size = item_or(sizes, i, MIN(even, length - start));
        if (!expect(call,
                    size >= 0 && size <= length - start &&
                        (i + 1 != sizes.count || size == length - start),
                    "expected sizes that add up to %" PRId64, length))
            return NULL;
        give(call, i, emit_slice_axis(call->build, x, axis, start, size));
        start += size;
    }
    return call->outputs[0];
}

static void slice_one_axis(slice_settings *slice, int axis, int64_t start, int64_t end,
                           int64_t step) {
    const int64_t size = slice->count[axis];
    const bool backwards = step < 0;
    start = clamp(start < 0 ? start + size : start, 0, size - backwards);
    end = clamp(end < 0 ? end + size : end, -backwards, size - backwards);
    slice->start[axis] = start;
    slice->step[axis] = step = clamp(step, -size - 1, size + 1);
    slice->count[axis] =
        size ? divide_up(MAX(backwards ? start - end : end - start, 0), backwards ? -step : step)
             : 0;
}

static value *slice(const onnx_call *call) {
    value *x = call->inputs[0];
    const integer_list starts = list_argument(call, 1, "starts"),
                       ends = list_argument(call, 2, "ends");
    const integer_list axes = list_argument(call, 3, "axes"), steps = list_input(call, 4);
    if (!expect(call,
                starts.items && ends.count == starts.count &&
                    (!axes.count || axes.count == starts.count) &&
                    (!steps.count || steps.count == starts.count),
                "expected as many ends, axes and steps as the %zu starts", starts.count))
        return NULL;
    slice_settings settings = {.step = {1, 1, 1, 1, 1, 1, 1, 1}};
    for (int axis = 0; axis < x->rank; axis++) settings.count[axis] = x->shape[axis];
    unsigned seen = 0;
    for (size_t i = 0; i < starts.count; i++) {
        const int axis = axis_within(call, item_or(axes, i, (int64_t)i), x->rank);
        if (!expect(call, item_or(steps, i, 1) && !(seen >> axis & 1),
                    "expected each axis once, and no step of 0"))
            return NULL;
        seen |= 1u << axis;
        slice_one_axis(&settings, axis, starts.items[i], ends.items[i], item_or(steps, i, 1));
    }
    return emit_slice(call->build, x, &settings);
}

static value *expand(const onnx_call *call) {
    value *x = call->inputs[0];
    const shape_settings given = shape_from(call, list_input(call, 1));
    shape_settings target = given;
    if (!broadcast_shapes(&target.rank, target.shape, x->rank, x->shape))
        expect(call, false, "cannot broadcast shape %s to %s", format_shape(x->rank, x->shape).text,
               format_shape(given.rank, given.shape).text);
    return emit_expand(call->build, x, target.rank, target.shape);
}

static value *tile(const onnx_call *call) {
    value *x = call->inputs[0];
    const integer_list repeats = list_input(call, 1);
    if (!expect(call, repeats.count == (size_t)x->rank, "expected %d repeats, found %zu", x->rank,
                repeats.count))
        return NULL;
    return emit_tile(call->build, x, repeats.items);
}

typedef enum { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP } pad_mode;

/* Negative padding crops, which comes first. */
static value *crop_and_pad(const onnx_call *call, value *x, pad_settings amounts, pad_mode mode,
                           value *fill) {
    for (int axis = 0; axis < x->rank && build_ok(call->build); axis++) {
        const int64_t size = x->shape[axis], most = (int64_t)MAX_TENSOR_BYTES;
        const int64_t before = clamp(amounts.before[axis], -most, most),
                      after = clamp(amounts.after[axis], -most, most);
        const int64_t total = before + size + after;
        const int64_t start = clamp(-before, 0, size),
                      kept = clamp(size + after, start, size) - start;
        expect(call, total >= 0, "cannot crop %" PRId64 " elements from an axis of %" PRId64,
               size - total, size);
        x = emit_slice_axis(call->build, x, axis, start, kept);
        amounts.before[axis] = clamp(before, 0, total);
        amounts.after[axis] = total - kept - amounts.before[axis];
    }
    static const border_kind borders[] = {[PAD_REFLECT] = BORDER_REFLECT, BORDER_EDGE, BORDER_WRAP};
    return mode == PAD_CONSTANT ? emit_pad(call->build, x, &amounts, fill)
                                : emit_border(call->build, x, &amounts, borders[mode]);
}

static value *pad(const onnx_call *call) {
    value *x = call->inputs[0], *fill = operand(call, 2);
    const integer_list pads = list_argument(call, 1, "pads");
    int axes[MAX_RANK];
    const size_t count = listed_axes(call, list_input(call, 3), x->rank, axes);
    if (!expect(call, pads.count == 2 * count, "expected %zu pads, found %zu", 2 * count,
                pads.count))
        return NULL;
    pad_settings amounts = {0};
    for (size_t i = 0; i < count; i++) {
        amounts.before[axes[i]] = pads.items[i];
        amounts.after[axes[i]] = pads.items[count + i];
    }
    if (has_attribute(call, "value")) fill = number(call, x, float_attribute(call, "value", 0));
    const pad_mode mode = (pad_mode)choice_attribute(call, "mode", "constant|reflect|edge|wrap");
    return crop_and_pad(call, x, amounts, mode, fill && fill->count ? fill : NULL);
}

static value *center_crop_pad(const onnx_call *call) {
    value *x = call->inputs[0];
    const integer_list sizes = list_input(call, 1);
    int axes[MAX_RANK];
    const size_t count = listed_axes(call, list_attribute(call, "axes"), x->rank, axes);
    if (!expect(call, sizes.count == count, "expected %zu sizes, found %zu", count, sizes.count))
        return NULL;
    pad_settings amounts = {0};
    for (size_t i = 0; i < count; i++) {
        const int64_t gained = MAX(sizes.items[i], -1) - x->shape[axes[i]];
        amounts.before[axes[i]] = gained / 2;
        amounts.after[axes[i]] = gained - gained / 2;
    }
    return crop_and_pad(call, x, amounts, PAD_CONSTANT, NULL);
}

static value *depth_to_space(const onnx_call *call) {
    value *x = call->inputs[0];
    if (!expect_rank(call, x, "the input", 4, 4)) return NULL;
    const int64_t side = required_integer(call, "blocksize");
    divide_evenly(call, x->shape[1], times(side, side), "channels");
    return emit_depth_to_space(call->build, x, side, choice_attribute(call, "mode", "DCR|CRD"));
}

static value *space_to_depth(const onnx_call *call) {
    value *x = call->inputs[0];
    if (!expect_rank(call, x, "the input", 4, 4)) return NULL;
    const int64_t side = required_integer(call, "blocksize");
    divide_evenly(call, x->shape[2], side, "rows");
    divide_evenly(call, x->shape[3], side, "columns");
    return emit_space_to_depth(call->build, x, side, choice_attribute(call, "mode", "DCR|CRD"));
}

const onnx_operator onnx_movement_operators[] = {
    OPERATOR("CenterCropPad", center_crop_pad, 2, KNOWN(1)),
    OPERATOR("Concat", concat, 1, VARIADIC),
    OPERATOR("DepthToSpace", depth_to_space, 1),
    OPERATOR("Expand", expand, 2, KNOWN(1)),
    OPERATOR("Gather", gather, 2, DIRECT),
    OPERATOR("Pad", pad, 1, .record.known_inputs = 1 << 1 | 1 << 3),
    OPERATOR("Slice", slice, 1, KNOWN_RANGE(1, 4)),
    OPERATOR("SpaceToDepth", space_to_depth, 1),
    OPERATOR("Split", split, 1, KNOWN(1)),
    OPERATOR("Tile", tile, 2, KNOWN(1)),
    OPERATOR("Transpose", transpose, 1),
    END_OF_TABLE,
};
