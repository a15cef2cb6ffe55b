/* Operators that read images at computed positions, and Col2Im. */
#include "import/onnx/operators.h"
#include "ops/columns.h"
#include "ops/sample.h"

static value *grid_sample(const onnx_call *call) {
    static const resize_kernel kernels[] = {RESIZE_LINEAR, RESIZE_LINEAR, RESIZE_NEAREST,
                                            RESIZE_CUBIC, RESIZE_CUBIC};
    const sample_settings settings = {
        kernels[choice_attribute(call, "mode", "linear|bilinear|nearest|cubic|bicubic")],
        (outside_rule)choice_attribute(call, "padding_mode", "zeros|border|reflection"),
        integer_attribute(call, "align_corners", 0) != 0};
    return emit(call->build, &sample_operator, &settings, INPUTS(call->inputs[0], call->inputs[1]));
}

/* The homogeneous coordinates of every cell, innermost first, times each item's matrix. */
static value *affine_grid(const onnx_call *call) {
    value *theta = call->inputs[0];
    const shape_settings image = shape_from(call, list_input(call, 1));
    if (!expect(call, image.rank == 4 || image.rank == 5, "expected a size of 4 or 5 numbers"))
        return NULL;
    const int axes = image.rank - 2;
    const bool aligns = integer_attribute(call, "align_corners", 0);
    int64_t shape[MAX_RANK] = {image.shape[0]}, cells = 1;
    for (int axis = 0; axis < axes; axis++)
        cells = times(cells, shape[axis + 1] = image.shape[axis + 2]);
    shape[axes + 1] = axes;
    void *data;
    value *grid = new_constant(call->build, theta->type, SHAPE(cells, axes + 1), &data);
    for (int64_t cell = 0, at = 0; data && cell < cells; cell++) {
        for (int64_t axis = axes, rest = cell; axis > 0; rest /= shape[axis--]) {
            const double index = (double)(rest % shape[axis]), size = (double)shape[axis];
            set_real(theta->type, data, at++,
                     (aligns ? 2 * index / MAX(size - 1, 1) : (2 * index + 1) / size) - 1);
        }
        set_real(theta->type, data, at++, 1);
    }
    return reshape(call, matrix_product(call, grid, theta, true), axes + 2, shape);
}

static value *deformed_convolution(const onnx_call *call) {
    const convolution_settings settings = convolution_attributes(call);
    return emit_deformed_convolution(
        call->build, settings, integer_attribute(call, "offset_group", 1), call->inputs[0],
        call->inputs[1], call->inputs[2], operand(call, 3), operand(call, 4));
}

static value *align_regions(const onnx_call *call) {
    const bool shifts = has_attribute(call, "coordinate_transformation_mode")
                            ? !choice_attribute(call, "coordinate_transformation_mode",
                                                "half_pixel|output_half_pixel")
                            : call->opset >= 16;
    const region_settings settings = {(region_mode)choice_attribute(call, "mode", "avg|max"),
                                      integer_attribute(call, "output_height", 1),
                                      integer_attribute(call, "output_width", 1),
                                      integer_attribute(call, "sampling_ratio", 0),
                                      float_attribute(call, "spatial_scale", 1),
                                      shifts};
    return emit(call->build, &region_operator, &settings,
                INPUTS(call->inputs[0], call->inputs[1], call->inputs[2]));
}

static value *pool_regions(const onnx_call *call) {
    value *regions = call->inputs[1];
    const integer_list bins = list_attribute(call, "pooled_shape");
    const region_settings settings = {REGION_WHOLE_CELLS, item_or(bins, 0, -1),
                                      item_or(bins, 1, -1),
                                      .scale = float_attribute(call, "spatial_scale", 1)};
    return emit(call->build, &region_operator, &settings,
                INPUTS(call->inputs[0], emit_slice_axis(call->build, regions, 1, 1, 4),
                       emit_slice_axis(call->build, regions, 1, 0, 1)));
}

static value *columns_to_image(const onnx_call *call) {
    const integer_list sizes = list_input(call, 1), block = list_input(call, 2);
    fold_settings settings = {window_attributes(call)};
    if (sizes.count > MAX_SPATIAL_RANK) return unsupported(call, "an image of more than 3 axes");
    if (!expect(call,
                block.count == sizes.count &&
                    (!settings.window.rank || (size_t)settings.window.rank == sizes.count),
                "expected a block with the %zu axes of the image", sizes.count))
        return NULL;
    settings.window.rank = (int)sizes.count;
    for (size_t i = 0; i < sizes.count; i++)
        settings.sizes[i] = sizes.items[i], settings.window.kernel[i] = block.items[i];
    return emit(call->build, &fold_operator, &settings, INPUTS(call->inputs[0]));
}

const onnx_operator onnx_sampling_operators[] = {
    OPERATOR("AffineGrid", affine_grid, 2, KNOWN(1), WIDENS),
    OPERATOR("Col2Im", columns_to_image, 3, KNOWN_RANGE(1, 2), WIDENS),
    OPERATOR("DeformConv", deformed_convolution, 3, WIDENS),
    OPERATOR("GridSample", grid_sample, 2, DIRECT),
    OPERATOR("MaxRoiPool", pool_regions, 2),
    OPERATOR("RoiAlign", align_regions, 3, DIRECT),
    END_OF_TABLE,
};
