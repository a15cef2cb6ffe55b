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

/* Each cell's coordinate along one axis, repeated for each of its results along the last. */
static value *cell_centres(const onnx_call *call, lanner_type type, int64_t size, int64_t repeats) {
    const bool aligns = integer_attribute(call, "align_corners", 0);
    void *data;
    value *centres = new_constant(call->build, type, SHAPE(times(size, repeats)), &data);
    for (int64_t i = 0; data && i < size * repeats; i++) {
        const int64_t cell = i / repeats;
        const double index = (double)cell, cells = (double)size;
        set_real(type, data, i,
                 (aligns ? 2 * index / MAX(cells - 1, 1) : (2 * index + 1) / cells) - 1);
    }
    return centres;
}

/* A sum with a term for each axis, over lines that hold all the coordinates of a row of cells. */
static value *affine_grid(const onnx_call *call) {
    value *theta = call->inputs[0];
    const shape_settings image = shape_from(call, list_input(call, 1));
    if (!expect(call, image.rank == 4 || image.rank == 5, "expected a size of 4 or 5 numbers"))
        return NULL;
    const int axes = image.rank - 2;
    if (!expect(call, theta->rank == 3 && theta->shape[1] == axes && theta->shape[2] == axes + 1,
                "expected a matrix of %d by %d for each item", axes, axes + 1))
        return NULL;
    builder *build = call->build;
    const int64_t width = image.shape[axes + 1];
    int64_t shape[MAX_RANK] = {theta->shape[0], 1, 1, 1};
    shape[axes] = times(width, axes);
    value *lines = emit_tile(build, theta, (int64_t[]){1, width, 1}), *sum = NULL;
    for (int i = 0; i <= axes && build_ok(build); i++) {
        /* The shift comes first, and then the axes from the innermost on. */
        value *term =
            reshape(call, emit_slice_axis(build, lines, 2, i ? i - 1 : axes, 1), axes + 1, shape);
        const int axis = axes + 1 - i;
        if (i)
            term = multiply(call, term,
                            along_axis(call,
                                       cell_centres(call, theta->type, image.shape[axis + 1],
                                                    i == 1 ? axes : 1),
                                       axis, axes + 1));
        sum = add(call, term, sum);
    }
    for (int axis = 0; axis <= axes; axis++) shape[axis] = image.shape[axis ? axis + 1 : 0];
    shape[axes + 1] = axes;
    return sum ? reshape(call, sum, axes + 2, shape) : NULL;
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
