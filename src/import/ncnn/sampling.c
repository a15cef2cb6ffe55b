/* ncnn's layers that read an image at other positions: resizing, patches and regions. */
#include "import/ncnn/layers.h"

#include "ops/columns.h"
#include "ops/sample.h"

#include <math.h>

enum { NEAREST = 1, BILINEAR, BICUBIC };

/* Of the width for axis 0, and of the height for axis 1. */
static float resize_factor(const layer_call *call, int axis) {
    return key_float(call, 2 - axis, 1);
}

/* Width, then height. Returns whether the factors decide them. */
static bool find_new_size(const layer_call *call, int64_t sizes[MAX_SIZES]) {
    const value *x = call->inputs[0];
    const char *expression = key_list(call, 9)->text;
    if (expression && *expression) {
        sizes[1] = blob_size(x, 'h');
        evaluate_expressions(call, expression, sizes);
        return false;
    }
    const bool has_reference = key_int(call, 5, 0) && expect_inputs(call, 2);
    const bool has_size = key_int(call, 3, 0) && key_int(call, 4, 0);
    for (int i = 0; i < 2; i++) {
        const float length = x->rank == 2 ? 1 : (float)blob_size(x, "wh"[i]);
        if (has_reference) sizes[i] = blob_size(call->inputs[1], "wh"[i]);
        else if (has_size) sizes[i] = key_int(call, 4 - i, 0);
        else sizes[i] = (int64_t)fminf(fmaxf(length * resize_factor(call, i), 0), 0x1p40f);
    }
    return !has_reference && !has_size;
}

/* The nearest cell is found in float, as ncnn does it, since rounding decides between two. */
static value *resize_axis(const layer_call *call, value *x, int axis, int64_t size, double step) {
    static const resize_kernel kernels[] = {
        [NEAREST] = RESIZE_NEAREST, [BILINEAR] = RESIZE_LINEAR, [BICUBIC] = RESIZE_CUBIC};
    const int64_t kind = key_between(call, 0, 0, NEAREST, BICUBIC), length = x->shape[axis];
    if (kind == BILINEAR && size == length) return x;
    const bool aligns_corners = key_int(call, 6, 0);
    double *positions = new_positions(call->build, size);
    for (int64_t i = 0; positions && i < size; i++) {
        if (kind == NEAREST) positions[i] = (float)i * (float)step;
        else if (aligns_corners)
            positions[i] = (double)i * (double)(length - 1) / (double)MAX(size - 1, 1);
        else positions[i] = ((double)i + 0.5) * step - 0.5;
    }
    const resize_settings settings = {.kernel = kernels[kind], .cubic_coefficient = -0.75};
    return emit_resize_axis(call->build, x, axis, positions, size, &settings);
}

static value *plan_interp(layer_call *call) {
    value *x = call->inputs[0];
    int64_t sizes[MAX_SIZES] = {0};
    const bool by_factor = find_new_size(call, sizes);
    if (sizes[0] < 1 || (sizes[1] < 1 && x->rank != 3))
        build_fail(call->build, LANNER_INVALID_SHAPE, "cannot resize to %lld by %lld",
                   (long long)sizes[0], (long long)sizes[1]);
    if (!expect_blob_rank(call, x, 1, 3)) return failed_value();
    if (x->rank == 2)
        return emit_expand(call->build, widen_inside(call->build, x, 4),
                           SHAPE(1, x->shape[1], sizes[1], sizes[0]));
    const bool keeps_size =
        sizes[0] == blob_size(x, 'w') && (x->rank == 3 || sizes[1] == blob_size(x, 'h'));
    if (keeps_size && key_int(call, 0, 0) != BICUBIC) return x;
    /* Moving whole rows is cheaper, so the width is resized while the blob is smallest. */
    const int rank = x->rank, last = rank - 3;
    const bool grows = rank == 4 && sizes[1] > x->shape[2];
    for (int turn = 0; turn <= last; turn++) {
        const int i = grows ? turn : last - turn, axis = rank - 1 - i;
        const double step =
            by_factor ? 1.0 / resize_factor(call, i) : (double)x->shape[axis] / (double)sizes[i];
        x = resize_axis(call, x, axis, sizes[i], step);
    }
    return x;
}

static value *load_interp(layer_call *call) {
    call->may_be_vector = false;
    return defer(call, plan_interp, call->inputs, call->input_count);
}

static value *plan_grid_sample(layer_call *call) {
    static const resize_kernel kernels[] = {RESIZE_LINEAR, RESIZE_NEAREST, RESIZE_CUBIC};
    value *x = call->inputs[0], *grid = call->inputs[1];
    expect_blob_rank(call, x, 3, 4);
    if (!expect_blob_rank(call, grid, x->rank - 1, x->rank - 1)) return failed_value();
    const sample_settings settings = {kernels[key_between(call, 0, 1, 1, 3) - 1],
                                      (outside_rule)(key_between(call, 1, 1, 1, 3) - 1),
                                      key_int(call, 2, 0)};
    int coordinates_last[MAX_RANK] = {0, 2, 3, 4};
    coordinates_last[grid->rank - 1] = 1;
    if (key_int(call, 3, 0)) grid = emit_transpose(call->build, grid, coordinates_last);
    return emit(call->build, &sample_operator, &settings, INPUTS(x, grid));
}

static value *plan_regions(layer_call *call) {
    region_settings settings = {.mode = (region_mode)call->variant};
    const bool by_position = settings.mode == REGION_BY_POSITION;
    settings.width = key_positive(call, 0, by_position ? 7 : 0);
    settings.height = key_positive(call, 1, by_position ? 7 : 0);
    settings.scale = key_float(call, 2, by_position ? 0.0625f : 1);
    if (settings.mode == REGION_AVERAGE) {
        settings.samples = key_int(call, 3, 0);
        settings.half_pixel = key_int(call, 4, 0);
        settings.clips_bins = key_between(call, 5, 0, 0, 1) == 0;
    }
    value *corners =
        emit_slice_axis(call->build, flatten_blob(call->build, call->inputs[1]), 1, 0, 4);
    value *y = emit(call->build, &region_operator, &settings, INPUTS(call->inputs[0], corners));
    if (by_position) expect_blob_size(call, "output channels", key_int(call, 3, 0), y->shape[1]);
    return y;
}

/* For x [1, channels, taps, H, W]: repeats the taps for each of the window's along one axis, which
 * then has the window's positions. */
static value *unfold_axis(builder *build, value *x, const window *geometry, int index) {
    const int axis = index + 3;
    const int64_t room = x->shape[axis] - window_extent(geometry, index),
                  taps = geometry->kernel[index];
    if (room < 0) build_fail(build, LANNER_INVALID_SHAPE, "the kernel is larger than the blob");
    value **parts = BUILD_NEW(build, value *, (size_t)taps);
    if (!parts) return failed_value();
    slice_settings under_tap = {.step = {1, 1, 1, 1, 1}};
    for (int i = 0; i < x->rank; i++) under_tap.count[i] = x->shape[i];
    under_tap.step[axis] = geometry->stride[index];
    under_tap.count[axis] = room / geometry->stride[index] + 1;
    for (int64_t tap = 0; tap < taps && build_ok(build); tap++) {
        under_tap.start[axis] = tap * geometry->dilation[index];
        parts[tap] = emit_slice(build, x, &under_tap);
    }
    return build_ok(build) ? emit_concat(build, 2, parts, (size_t)taps) : failed_value();
}

static value *plan_unfold(layer_call *call) {
    builder *build = call->build;
    window geometry = key_window(call, 2, CONVOLUTION_KEYS);
    if (!expect_blob_rank(call, call->inputs[0], 3, 3)) return failed_value();
    value *x = pad_for_window(build, call->inputs[0], &geometry, key_float(call, 18, 0));
    x = emit_reshape(build, x, SHAPE(1, x->shape[1], 1, x->shape[2], x->shape[3]));
    x = unfold_axis(build, unfold_axis(build, x, &geometry, 1), &geometry, 0);
    return emit_reshape(build, x,
                        SHAPE(1, shape_product(x->shape, 1, 3), shape_product(x->shape, 3, 5)));
}

static value *load_fold(layer_call *call) {
    const int64_t width = key_positive(call, 20, 0);
    const fold_settings settings = {key_window(call, 2, CONVOLUTION_KEYS),
                                    {key_positive(call, 21, width), width}};
    return emit(call->build, &fold_operator, &settings, call->inputs, 1);
}

const layer_type ncnn_sampling_layers[] = {
    {"Fold", 1, .load = load_fold},
    {"GridSample", 2, .plan = plan_grid_sample},
    {"Interp", 1, .load = load_interp},
    {"PSROIPooling", 2, .plan = plan_regions, .variant = REGION_BY_POSITION},
    {"ROIAlign", 2, .plan = plan_regions, .variant = REGION_AVERAGE},
    {"ROIPooling", 2, .plan = plan_regions, .variant = REGION_WHOLE_CELLS},
    {"Unfold", 1, .plan = plan_unfold},
    {0},
};
