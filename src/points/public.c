/* The calls of lanner_points.h: each names an operator and its operands. */
#include "points/points.h"

#include <stdlib.h>

static lanner_status check_inputs(const point_operator *op, const point_call *call) {
    for (size_t i = 0; i < MAX_POINT_OPERANDS; i++) {
        const lanner_tensor *input = call->inputs[i];
        size_t count = 0;
        if (input)
            TRY(count_elements(input->type, input->rank, input->shape, SIZE_MAX, &count,
                               call->error));
        if (input ? count && !input->data : i < op->required_inputs)
            return fail(call->error, LANNER_INVALID_ARGUMENT, "tensor %zu has no data", i + 1);
    }
    return LANNER_OK;
}

static lanner_status allocate_output(lanner_tensor *output, lanner_error *error) {
    size_t count;
    TRY(count_elements(output->type, output->rank, output->shape, SIZE_MAX, &count, error));
    /* Asking for the size of memory is slow beside a small call. */
    if (count > 1 << 24)
        TRY(count_elements(output->type, output->rank, output->shape, physical_memory(), &count,
                           error));
    output->data = allocate_aligned(tensor_bytes(output));
    return output->data ? LANNER_OK : out_of_memory(error);
}

static lanner_status allocate_and_run(const point_operator *op, point_call *call) {
    TRY(check_inputs(op, call));
    TRY(op->shape(call));
    for (size_t i = 0; i < op->output_count; i++)
        TRY(allocate_output(&call->outputs[i], call->error));
    return run_point_operator(op, call);
}

static lanner_status apply(const point_operator *op, point_call call, lanner_tensor *const *results,
                           lanner_error *error) {
    lanner_error unread;
    call.error = error ? error : &unread;
    const lanner_status status = allocate_and_run(op, &call);
    for (size_t i = 0; i < op->output_count; i++) {
        if (status != LANNER_OK) lanner_tensor_free(&call.outputs[i]);
        *results[i] = call.outputs[i];
    }
    return status == LANNER_OK ? status : prefix_error(call.error, "%s: ", op->name);
}
#define RESULTS(...) ((lanner_tensor *[MAX_POINT_OPERANDS]){__VA_ARGS__})

lanner_status lanner_furthest_point_sampling(const lanner_tensor *points, int64_t count,
                                             const lanner_tensor *starts,
                                             const lanner_tensor *lengths, int threads,
                                             lanner_tensor *indices, lanner_error *error) {
    const point_call call = {{.count = count}, {points, starts, lengths}, .threads = threads};
    return apply(&sampling_points, call, RESULTS(indices), error);
}

lanner_status lanner_knn(const lanner_tensor *points, const lanner_tensor *centers, int64_t count,
                         int threads, lanner_tensor *indices, lanner_error *error) {
    const point_call call = {{.count = count}, {points, centers}, .threads = threads};
    return apply(&knn_points, call, RESULTS(indices), error);
}

lanner_status lanner_ball_query(const lanner_tensor *points, const lanner_tensor *centers,
                                float min_radius, float max_radius, int64_t count, int threads,
                                lanner_tensor *indices, lanner_error *error) {
    const point_call call = {{.count = count, .min_radius = min_radius, .max_radius = max_radius},
                             {points, centers},
                             .threads = threads};
    return apply(&ball_query_points, call, RESULTS(indices), error);
}

lanner_status lanner_three_nn(const lanner_tensor *targets, const lanner_tensor *sources,
                              int threads, lanner_tensor *distances, lanner_tensor *indices,
                              lanner_error *error) {
    const point_call call = {.inputs = {targets, sources}, .threads = threads};
    return apply(&three_nn_points, call, RESULTS(distances, indices), error);
}

lanner_status lanner_three_interpolate(const lanner_tensor *features, const lanner_tensor *indices,
                                       const lanner_tensor *weights, int threads,
                                       lanner_tensor *result, lanner_error *error) {
    const point_call call = {.inputs = {features, indices, weights}, .threads = threads};
    return apply(&interpolate_points, call, RESULTS(result), error);
}

lanner_status lanner_gather_points(const lanner_tensor *features, const lanner_tensor *indices,
                                   int threads, lanner_tensor *result, lanner_error *error) {
    const point_call call = {.inputs = {features, indices}, .threads = threads};
    return apply(&gather_points, call, RESULTS(result), error);
}

lanner_status lanner_voxel_coordinates(const lanner_tensor *points, const lanner_grid *grid,
                                       lanner_tensor *coordinates, lanner_error *error) {
    const point_call call = {{.grid = *grid}, {points}};
    return apply(&coordinates_points, call, RESULTS(coordinates), error);
}

lanner_status lanner_voxelize(const lanner_tensor *points, const lanner_grid *grid,
                              int64_t max_points, int64_t max_voxels, lanner_tensor *voxels,
                              lanner_tensor *coordinates, lanner_tensor *counts,
                              lanner_error *error) {
    const point_call call = {{.count = max_points, .max_voxels = max_voxels, .grid = *grid},
                             {points}};
    return apply(&voxelize_points, call, RESULTS(voxels, coordinates, counts), error);
}

lanner_status lanner_dynamic_scatter(const lanner_tensor *features,
                                     const lanner_tensor *coordinates, const char *reduction,
                                     lanner_tensor *reduced, lanner_tensor *cells,
                                     lanner_error *error) {
    const point_call call = {{.mode = reduction}, {features, coordinates}};
    return apply(&scatter_points, call, RESULTS(reduced, cells), error);
}

lanner_status lanner_box_overlap(const lanner_tensor *a, const lanner_tensor *b,
                                 const char *measure, bool aligned, lanner_box_angle angle,
                                 int threads, lanner_tensor *overlaps, lanner_error *error) {
    const point_call call = {
        {.mode = measure, .aligned = aligned, .angle = angle}, {a, b}, .threads = threads};
    return apply(&overlap_points, call, RESULTS(overlaps), error);
}

lanner_status lanner_box_nms(const lanner_tensor *boxes, const lanner_tensor *scores,
                             float threshold, lanner_box_angle angle, lanner_tensor *kept,
                             lanner_error *error) {
    const point_call call = {{.threshold = threshold, .angle = angle}, {boxes, scores}};
    return apply(&nms_points, call, RESULTS(kept), error);
}
