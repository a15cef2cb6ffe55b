/* ncnn's layers that cut blobs apart, join them or pad them. */
#include "import/ncnn/layers.h"

static value *plan_concat(layer_call *call) {
    const int axis = key_axis(call, 0, call->inputs[0]);
    return emit_concat(call->build, axis, call->inputs, call->input_count);
}

static int64_t from_end_if_negative(int64_t index, int64_t size) {
    return index < 0 ? index + size : index;
}

/* Key 2 lists where the parts end, or key 0 their sizes, with -233 for an equal share. */
static value *plan_slice(layer_call *call) {
    value *x = call->inputs[0];
    const int axis = key_axis(call, 1, x);
    const parameter *sizes = key_list(call, 0), *ends = key_list(call, 2);
    const size_t parts = call->output_count, given = ends->count ? ends->count + 1 : sizes->count;
    if (given < parts) expect_blob_size(call, "slices", (int64_t)parts, (int64_t)given);
    const int64_t length = x->shape[axis];
    int64_t start = 0;
    for (size_t i = 0; i < parts && build_ok(call->build); i++) {
        int64_t size = (length - start) / (int64_t)(parts - i);
        if (ends->count && i + 1 < parts)
            size = from_end_if_negative(ends->items[i], length) - start;
        if (!ends->count && sizes->items[i] != UNSET) size = sizes->items[i];
        call->outputs[i] = emit_slice_axis(call->build, x, axis, start, size);
        start += size;
    }
    return call->outputs[0];
}

typedef struct {
    size_t count;
    int64_t items[MAX_SIZES];
} bounds;

/* From the expression ten keys above `key` if there is one, else from its list. */
static bounds key_bounds(const layer_call *call, int key) {
    bounds result = {0};
    const parameter *list = key_list(call, key);
    const char *expression = key_list(call, key + 10)->text;
    if (expression && *expression)
        result.count = evaluate_expressions(call, expression, result.items);
    else
        for (; result.count < MIN(list->count, MAX_BLOB_RANK); result.count++)
            result.items[result.count] = list->items[result.count];
    return result;
}

static slice_settings whole_of(const value *x) {
    slice_settings region = {0};
    for (int axis = 0; axis < x->rank; axis++) {
        region.step[axis] = 1;
        region.count[axis] = x->shape[axis];
    }
    return region;
}

/* Keys 9, 10 and 11 are starts, ends and axes. An end of 0 or none is the end of the axis. */
static slice_settings listed_region(const layer_call *call, const bounds *starts) {
    const value *x = call->inputs[0];
    const bounds ends = key_bounds(call, 10), axes = key_bounds(call, 11);
    slice_settings region = whole_of(x);
    const size_t count = axes.count ? axes.count : MIN(starts->count, (size_t)x->rank - 1);
    for (size_t i = 0; i < count; i++) {
        const int axis =
            x->rank == 2 ? 1
                         : tensor_axis(call, axes.count ? axes.items[i] : (int64_t)i, x->rank - 1);
        const int64_t size = x->shape[axis], start = starts->items[i], end = ends.items[i];
        region.start[axis] = start == UNSET ? 0 : clamp(from_end_if_negative(start, size), 0, size);
        const int64_t stop = end == UNSET || end == 0 ? size : from_end_if_negative(end, size);
        region.count[axis] = clamp(stop, region.start[axis], size) - region.start[axis];
    }
    return region;
}

static const struct {
    char name;
    int offset, size, far_offset;
} crop_keys[] = {{'w', 0, 3, 6}, {'h', 1, 4, 7}, {'d', 13, 14, 15}, {'c', 2, 5, 8}};

static bool crops_to_reference(const layer_call *call) {
    for (size_t i = 0; i < COUNT_OF(crop_keys); i++)
        if (key_int(call, crop_keys[i].size, 0) || key_int(call, crop_keys[i].far_offset, 0))
            return false;
    return call->input_count > 1;
}

static slice_settings offset_region(const layer_call *call, bool has_reference) {
    const value *x = call->inputs[0];
    slice_settings region = whole_of(x);
    for (size_t i = 0; i < COUNT_OF(crop_keys); i++) {
        const int axis = named_axis(x, crop_keys[i].name);
        if (!axis) continue;
        region.start[axis] = key_int(call, crop_keys[i].offset, 0);
        if (has_reference) {
            if (crop_keys[i].name != 'c' || call->inputs[1]->rank == x->rank)
                region.count[axis] = blob_size(call->inputs[1], crop_keys[i].name);
            continue;
        }
        const int64_t size = key_int(call, crop_keys[i].size, 0);
        region.count[axis] -= region.start[axis] + key_int(call, crop_keys[i].far_offset, 0);
        if (size > 0) region.count[axis] = MIN(size, region.count[axis]);
    }
    return region;
}

/* The second input holds int32 offsets and then sizes: three of each, or four for a 4-D blob. */
static value *plan_crop_by_data(layer_call *call) {
    value *x = call->inputs[0], *numbers = as_integers(call, call->inputs[1]);
    const int rank = x->rank - 1, stride = MAX(rank, 3);
    const int32_t *items = constant_data(call->build, numbers);
    if (numbers->count < (size_t)stride + (size_t)rank)
        expect_blob_size(call, "offsets and sizes", stride + rank, (int64_t)numbers->count);
    slice_settings region = whole_of(x);
    for (int i = 0; i < rank && build_ok(call->build); i++) {
        region.start[rank - i] = items[i];
        region.count[rank - i] = items[stride + i];
    }
    return emit_slice(call->build, x, &region);
}

static value *plan_crop(layer_call *call) {
    const bounds starts = key_bounds(call, 9);
    const slice_settings region =
        starts.count ? listed_region(call, &starts) : offset_region(call, crops_to_reference(call));
    return emit_slice(call->build, call->inputs[0], &region);
}

static value *load_crop(layer_call *call) {
    if (key_int(call, 0, 0) != UNSET || call->input_count < 2)
        return defer(call, plan_crop, call->inputs, call->input_count);
    call->integer_input = call->inputs[1];
    return defer_for_contents(call, plan_crop_by_data, call->inputs[0], call->inputs[1]);
}

/* Cuts out the slab that holds the patch along one axis, pastes into that, and joins the rest. */
static value *paste(builder *build, value *x, value *patch, const int64_t *start, int axis) {
    if (axis >= x->rank || !build_ok(build)) return patch;
    const int64_t end = start[axis] + patch->shape[axis];
    value *slab = emit_slice_axis(build, x, axis, start[axis], patch->shape[axis]), *parts[3];
    size_t count = 0;
    if (start[axis]) parts[count++] = emit_slice_axis(build, x, axis, 0, start[axis]);
    parts[count++] = paste(build, slab, patch, start, axis + 1);
    if (end < x->shape[axis])
        parts[count++] = emit_slice_axis(build, x, axis, end, x->shape[axis] - end);
    return emit_concat(build, axis, parts, count);
}

static value *plan_copy_to(layer_call *call) {
    value *x = call->inputs[0], *patch = widen_outside(call->build, call->inputs[1], x->rank);
    if (same_shape(x, patch) || !expect_blob_rank(call, patch, x->rank - 1, x->rank - 1))
        return patch;
    const bounds starts = key_bounds(call, 9);
    const slice_settings region =
        starts.count ? listed_region(call, &starts) : offset_region(call, false);
    return paste(call->build, x, patch, region.start, 1);
}

/* A border of one number for each channel: pad with zeros, and pick by a padded mask. */
static value *pad_each_channel(const layer_call *call, value *x, pad_settings margins,
                               value *fills) {
    builder *build = call->build;
    value *padded = emit_pad(build, x, &margins, NULL);
    value *inside = emit_expand(build, scalar_constant(build, LANNER_BOOL, 1), x->rank, x->shape);
    return emit_where(build, emit_pad(build, inside, &margins, NULL), padded,
                      along_channels(call, fills, padded));
}

static value *plan_padding(layer_call *call) {
    value *x = call->inputs[0], *fills = call->inputs[1];
    const int axes[] = {named_axis(x, 'h'), named_axis(x, 'w'), x->rank > 3 ? x->rank - 3 : 0};
    const int keys[] = {0, 2, 7};
    pad_settings margins = {0};
    for (int i = 0; i < 3; i++) {
        if (!axes[i]) continue;
        margins.before[axes[i]] = key_between(call, keys[i], 0, 0, INT32_MAX);
        margins.after[axes[i]] = key_between(call, keys[i] + 1, 0, 0, INT32_MAX);
    }
    const int64_t type = key_between(call, 4, 0, PADDED_WITH_FILL, PADDED_WITH_MIRROR);
    if (fills && x->rank > 3 && type == PADDED_WITH_FILL)
        return pad_each_channel(call, x, margins, fills);
    return pad_blob(call->build, x, &margins, type, key_float(call, 5, 0));
}

static value *load_padding(layer_call *call) {
    const int64_t count = key_int(call, 6, 0);
    value *fills = count ? read_bare(call->weights, SHAPE(count)) : NULL;
    return defer(call, plan_padding, INPUTS(call->inputs[0], fills));
}

/* In a flat matrix of `width` columns, a diagonal is every (width + 1)th element. */
static value *plan_diagonal(layer_call *call) {
    builder *build = call->build;
    value *x = call->inputs[0];
    if (!expect_blob_rank(call, x, 1, 2)) return failed_value();
    const int64_t offset = key_int(call, 0, 0), row = MAX(-offset, 0), column = MAX(offset, 0);
    const int64_t width = blob_size(x, 'w');
    if (x->rank == 3) {
        const int64_t count = MAX(MIN(x->shape[1] - row, width - column), 0);
        const slice_settings diagonal = {
            {0, count ? row * width + column : 0}, {1, width + 1}, {1, count}};
        return emit_slice(build, flatten_blob(build, x), &diagonal);
    }
    value *spread =
        emit_pad(build, widen_inside(build, x, 3), &(pad_settings){.after = {0, 0, width}}, NULL);
    if (!build_ok(build)) return failed_value();
    value *square = emit_slice_axis(build, flatten_blob(build, spread), 1, 0, width * width);
    square = emit_reshape(build, square, SHAPE(1, width, width));
    return emit_pad(build, square, &(pad_settings){{0, row, column}, {0, column, row}}, NULL);
}

const layer_type ncnn_cutting_layers[] = {
    {"Concat", 1, .plan = plan_concat},
    {"CopyTo", 2, .plan = plan_copy_to},
    {"Crop", 1, .load = load_crop},
    {"Diag", 1, .plan = plan_diagonal, .flattens = true},
    {"Padding", 1, .load = load_padding},
    {"Slice", 1, .plan = plan_slice},
    {0},
};
