/* The point-cloud operators of the domain ai.lanner. */
#include "ops/points.h"
#include "import/onnx/operators.h"

#include <string.h>

static value *apply(const onnx_call *call, const point_operator *op, point_settings settings) {
    value *results[MAX_POINT_OPERANDS];
    emit_points(call->build, op, &settings, call->inputs, call->input_count, results);
    for (size_t i = 1; i < op->output_count; i++) give(call, i, results[i]);
    return results[0];
}

static float required_float(const onnx_call *call, const char *name) {
    expect(call, has_attribute(call, name), "the attribute %s is missing", name);
    return float_attribute(call, name, 0);
}

static void read_floats(const onnx_call *call, const char *name, size_t count, float *numbers) {
    const lanner_attribute *found = find_attribute(call->attributes, name);
    if (!expect(call, found && found->count == count && (found->floats || found->integers),
                "expected %zu numbers in %s", count, name))
        return;
    for (size_t i = 0; i < count; i++)
        numbers[i] = found->floats ? found->floats[i] : (float)found->integers[i];
}

static lanner_grid grid_attributes(const onnx_call *call) {
    lanner_grid grid = {0};
    float range[6] = {0};
    read_floats(call, "voxel_size", 3, grid.size);
    read_floats(call, "range", 6, range);
    memcpy(grid.low, range, sizeof grid.low);
    memcpy(grid.high, range + 3, sizeof grid.high);
    return grid;
}

static lanner_box_angle angle_attribute(const onnx_call *call) {
    return (lanner_box_angle)choice_attribute(call, "angle", "given|negated|ignored");
}

static value *sampling(const onnx_call *call) {
    return apply(call, &sampling_points,
                 (point_settings){.count = required_integer(call, "count")});
}

static value *knn(const onnx_call *call) {
    return apply(call, &knn_points, (point_settings){.count = required_integer(call, "count")});
}

static value *ball_query(const onnx_call *call) {
    return apply(call, &ball_query_points,
                 (point_settings){.count = required_integer(call, "count"),
                                  .min_radius = float_attribute(call, "min_radius", 0),
                                  .max_radius = required_float(call, "max_radius")});
}

static value *three_nn(const onnx_call *call) {
    return apply(call, &three_nn_points, (point_settings){0});
}

static value *three_interpolate(const onnx_call *call) {
    return apply(call, &interpolate_points, (point_settings){0});
}

static value *gather(const onnx_call *call) {
    return apply(call, &gather_points, (point_settings){0});
}

static value *voxel_coordinates(const onnx_call *call) {
    return apply(call, &coordinates_points, (point_settings){.grid = grid_attributes(call)});
}

static value *voxelization(const onnx_call *call) {
    return apply(call, &voxelize_points,
                 (point_settings){.count = integer_attribute(call, "max_points", 35),
                                  .max_voxels = integer_attribute(call, "max_voxels", 20000),
                                  .grid = grid_attributes(call)});
}

static value *dynamic_scatter(const onnx_call *call) {
    return apply(call, &scatter_points,
                 (point_settings){.mode = text_attribute(call, "reduction", NULL)});
}

static value *box_overlap(const onnx_call *call) {
    return apply(call, &overlap_points,
                 (point_settings){.mode = text_attribute(call, "measure", NULL),
                                  .aligned = integer_attribute(call, "aligned", 0) != 0,
                                  .angle = angle_attribute(call)});
}

static value *box_nms(const onnx_call *call) {
    return apply(call, &nms_points,
                 (point_settings){.threshold = required_float(call, "threshold"),
                                  .angle = angle_attribute(call)});
}

const onnx_operator onnx_point_operators[] = {
    OPERATOR("ai.lanner.BallQuery", ball_query, 2),
    OPERATOR("ai.lanner.BoxNMS", box_nms, 2),
    OPERATOR("ai.lanner.BoxOverlap", box_overlap, 2),
    OPERATOR("ai.lanner.DynamicScatter", dynamic_scatter, 2),
    OPERATOR("ai.lanner.FurthestPointSampling", sampling, 1),
    OPERATOR("ai.lanner.GatherPoints", gather, 2),
    OPERATOR("ai.lanner.KNN", knn, 2),
    OPERATOR("ai.lanner.ThreeInterpolate", three_interpolate, 3),
    OPERATOR("ai.lanner.ThreeNN", three_nn, 2),
    OPERATOR("ai.lanner.VoxelCoordinates", voxel_coordinates, 1),
    OPERATOR("ai.lanner.Voxelization", voxelization, 1),
    END_OF_TABLE,
};
