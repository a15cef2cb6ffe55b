/* The point operators in the one form that the public calls and graph nodes share. */
#ifndef LANNER_POINTS_POINTS_H
#define LANNER_POINTS_POINTS_H

#include "base/machine.h"
#include "base/memory.h"
#include "base/sizes.h"
#include "base/tensor.h"
#include "lanner_points.h"

#define MAX_POINT_OPERANDS 3

/* Each operator reads the fields that its public call has. */
typedef struct {
    int64_t count, max_voxels; /* `count` is also a voxel's most points */
    float min_radius, max_radius, threshold;
    lanner_grid grid;
    const char *mode; /* the reduction or the measure */
    bool aligned;
    lanner_box_angle angle;
} point_settings;

typedef struct {
    point_settings settings;
    const lanner_tensor *inputs[MAX_POINT_OPERANDS]; /* NULL where absent */
    lanner_tensor outputs[MAX_POINT_OPERANDS];
    int threads;
    lanner_error *error;
    /* Set by run_point_operator(): */
    instruction_set isa;
    arena memory;
} point_call;

typedef struct {
    const char *name;
    size_t required_inputs, output_count;
    /* Checks all but the inputs' data, and sets each output's type and shape. */
    lanner_status (*shape)(point_call *call);
    /* Fills the outputs. With `drops_rows` it also shortens their first axes, all alike. */
    lanner_status (*run)(point_call *call);
    bool drops_rows;
    bool batched; /* the first axis of each tensor counts separate clouds */
} point_operator;

extern const point_operator sampling_points, knn_points, ball_query_points, three_nn_points;
extern const point_operator interpolate_points, gather_points;
extern const point_operator coordinates_points, voxelize_points, scatter_points;
extern const point_operator overlap_points, nms_points;

/* For a call that has passed `shape` and whose outputs have data. */
lanner_status run_point_operator(const point_operator *op, point_call *call);

#endif
