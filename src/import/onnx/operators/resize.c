/* Resize and Upsample: where each output cell lies in the input, one axis at a time. */
#include "ops/resize.h"
#include "import/onnx/operators.h"

#include <math.h>

typedef enum {
    HALF_PIXEL,
    SYMMETRIC,
    PYTORCH,
    ALIGN_CORNERS,
    ASYMMETRIC,
    TF_NEAREST,
    CROP
} coordinate_mode;
typedef enum { HALF_DOWN, HALF_UP, FLOOR, CEILING, TOWARDS_SCALE } nearest_mode;

typedef struct {
    int axis;
    int64_t from, to;
    float scale, start, end; /* the last two bound the region of interest */
} resized_axis;

/* In float32, as exporters and other engines have it: it decides ties between nearest cells. */
static float source_position(coordinate_mode mode, const resized_axis *along, int64_t index) {
    const float x = (float)index, from = (float)along->from, to = (float)along->to,
                scale = along->scale;
    const float centred = (x + 0.5f) / scale - 0.5f;
    switch (mode) {
    case HALF_PIXEL: return centred;
    case SYMMETRIC: return from / 2 * (1 - to / (scale * from)) + centred;
    case PYTORCH: return along->to > 1 ? centred : 0;
    case ALIGN_CORNERS: return along->to > 1 ? x * (from - 1) / (to - 1) : 0;
    case ASYMMETRIC: return x / scale;
    case TF_NEAREST: return (x + 0.5f) / scale;
    case CROP: break;
    }
    if (along->to == 1) return (along->start + along->end) * (from - 1) / 2;
    return along->start * (from - 1) + x * (along->end - along->start) * (from - 1) / (to - 1);
}

/* A position this near to a half is one that rounding has moved off it. */
#define TIE_WIDTH 1e-6f

static float nearest_cell(nearest_mode mode, float position, float scale) {
    const float below = floorf(position), fraction = position - below;
    switch (mode) {
    case HALF_DOWN: return fraction <= 0.5f + TIE_WIDTH ? below : below + 1;
    case HALF_UP: return fraction < 0.5f - TIE_WIDTH ? below : below + 1;
    case FLOOR: return below;
    case CEILING: return ceilf(position);
    case TOWARDS_SCALE: break;
    }
    return scale < 1 ? ceilf(position) : below;
}

typedef struct {
    resize_settings settings;
    coordinate_mode coordinates;
    nearest_mode nearest;
    bool antialias;
    value *inside; /* the cells whose position lies in the input; NULL for all */
} resizing;

static resizing resize_attributes(const onnx_call *call) {
    const int mode = choice_attribute(call, "mode", "nearest|linear|cubic|bilinear");
    resizing how = {{mode == 3 ? RESIZE_LINEAR : (resize_kernel)mode,
                     float_attribute(call, "cubic_coeff_a", -0.75f),
                     .excludes_outside = integer_attribute(call, "exclude_outside", 0) != 0},
                    ASYMMETRIC,
                    TOWARDS_SCALE,
                    integer_attribute(call, "antialias", 0) && mode != RESIZE_NEAREST};
    if (call->op->variant || call->opset < 11) return how;
    how.coordinates = (coordinate_mode)choice_attribute(
        call, "coordinate_transformation_mode",
        "half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric|"
        "tf_half_pixel_for_nn|tf_crop_and_resize");
    how.nearest = (nearest_mode)choice_attribute(call, "nearest_mode",
                                                 "round_prefer_floor|round_prefer_ceil|floor|ceil");
    return how;
}

static value *resize_axis(const onnx_call *call, resizing *how, value *x,
                          const resized_axis *along) {
    const bool crops = how->coordinates == CROP && (along->start != 0 || along->end != 1);
    if (along->scale == 1 && along->from == along->to && !crops) return x;
    double *positions = new_positions(call->build, along->to);
    void *inside = NULL;
    value *flags = crops ? new_constant(call->build, LANNER_BOOL, 1, &along->to, &inside) : NULL;
    for (int64_t i = 0; positions && i < along->to; i++) {
        const float position = source_position(how->coordinates, along, i);
        if (inside) ((bool *)inside)[i] = position >= 0 && position <= (float)(along->from - 1);
        positions[i] = how->settings.kernel == RESIZE_NEAREST
                           ? nearest_cell(how->nearest, position, along->scale)
                           : position;
    }
    flags = along_axis(call, flags, along->axis, x->rank);
    if (flags) how->inside = how->inside ? binary(call, BINARY_AND, how->inside, flags) : flags;
    how->settings.stretch = how->antialias && along->to ? 1 / along->scale : 1;
    return emit_resize_axis(call->build, x, along->axis, positions, along->to, &how->settings);
}

static int64_t whole_size(float size) {
    return (int64_t)fminf(size, (float)(2 * MAX_TENSOR_BYTES));
}

static void sizes_from_scales(const onnx_call *call, const value *scales, resized_axis *axes,
                              size_t count) {
    const lanner_attribute *listed = find_attribute(call->attributes, "scales");
    const size_t found = scales ? scales->count : listed && listed->floats ? listed->count : 0;
    if (!expect(call, found == count, "expected %zu scales or sizes, found %zu", count, found))
        return;
    for (size_t i = 0; i < count; i++) {
        const float scale =
            scales ? (float)read_real(scales->type, scales->data, i) : listed->floats[i];
        if (!expect(call, scale > 0 && isfinite(scale), "expected positive scales, found %g",
                    scale))
            return;
        axes[i].scale = scale;
        axes[i].to = scale == 1 ? axes[i].from : whole_size((float)axes[i].from * scale);
    }
}

static void scales_from_sizes(const onnx_call *call, integer_list sizes, resized_axis *axes,
                              size_t count) {
    enum { STRETCH, NOT_LARGER, NOT_SMALLER };
    const int policy =
        choice_attribute(call, "keep_aspect_ratio_policy", "stretch|not_larger|not_smaller");
    if (!expect(call, sizes.count == count, "expected %zu sizes, found %zu", count, sizes.count))
        return;
    float common = NAN;
    for (size_t i = 0; i < count; i++) {
        if (!expect(call, sizes.items[i] >= 0, "expected no negative size")) return;
        axes[i].to = sizes.items[i];
        axes[i].scale = axes[i].from ? (float)axes[i].to / (float)axes[i].from : 1;
        common = (policy == NOT_LARGER ? fminf : fmaxf)(common, axes[i].scale);
    }
    for (size_t i = 0; policy != STRETCH && i < count; i++) {
        axes[i].scale = common;
        axes[i].to = whole_size(roundf((float)axes[i].from * common));
    }
}

static value *resize(const onnx_call *call) {
    value *x = call->inputs[0];
    const bool has_region = !call->op->variant && call->opset >= 11;
    resizing how = resize_attributes(call);
    int listed[MAX_RANK];
    resized_axis axes[MAX_RANK];
    const size_t count = listed_axes(call, list_attribute(call, "axes"), x->rank, listed);
    const value *region = how.coordinates == CROP ? operand(call, 1) : NULL;
    if (region &&
        !expect(call, region->count == 2 * count, "expected a region of %zu numbers", 2 * count))
        return NULL;
    for (size_t i = 0; i < count; i++)
        axes[i] = (resized_axis){
            listed[i], x->shape[listed[i]],
            .start = region ? (float)read_real(region->type, region->data, i) : 0,
            .end = region ? (float)read_real(region->type, region->data, count + i) : 1};
    const integer_list sizes = list_input(call, 3);
    if (sizes.count) scales_from_sizes(call, sizes, axes, count);
    else sizes_from_scales(call, operand(call, has_region ? 2 : 1), axes, count);

    const lanner_type type = x->type;
    const bool blends_integers = how.settings.kernel != RESIZE_NEAREST && !type_is_float(type);
    if (blends_integers)
        x = cast(call, x, lanner_type_size(type) > 2 ? LANNER_FLOAT64 : LANNER_FLOAT32);
    /* Moving whole rows is cheaper, so the last axis is resized while the tensor is smallest. */
    for (size_t i = 0; i < count && build_ok(call->build); i++)
        if (axes[i].to < axes[i].from) x = resize_axis(call, &how, x, &axes[i]);
    for (size_t i = count; i-- > 0 && build_ok(call->build);)
        if (axes[i].to >= axes[i].from) x = resize_axis(call, &how, x, &axes[i]);
    if (how.inside)
        x = emit_where(call->build, how.inside, x,
                       number(call, x, float_attribute(call, "extrapolation_value", 0)));
    return blends_integers ? cast(call, unary(call, UNARY_ROUND, x), type) : x;
}

const onnx_operator onnx_resize_operators[] = {
    OPERATOR("Resize", resize, 1, KNOWN_RANGE(1, 3), WIDENS),
    OPERATOR("Upsample", resize, 1, KNOWN(1), WIDENS, .variant = true),
    END_OF_TABLE,
};
