/* Lanner's point-cloud operators. The rules at the top of lanner.h hold here too.
 *
 * Tensors.  Inputs are only read. Results are allocated by the call: free each with
 *           lanner_tensor_free(). "Floats" are float32, float16, bfloat16 or float64. Indices that
 *           are given may be int32 or int64.
 * Distance. d2 is (dx * dx + dy * dy) + dz * dz in float32, with nothing fused. float16 and
 *           bfloat16 are widened first. For float64 the sum is made in float64 and then rounded.
 *           A coordinate that is not finite in float32 is an error.
 * Results   are the same on every instruction set and for any `threads`, where 0 asks for the
 *           available cores. Ties go to the lowest index. */
#ifndef LANNER_POINTS_H
#define LANNER_POINTS_H

#include "lanner.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Sampling and neighbours ---- */

/* Picks `count` points from each cloud of floats [B, N, 3], each the furthest from those before it,
 * and gives int32 [B, count]. Once every point has been covered, the picks are 0. For float16, d2
 * is rounded to float16 after every operation.
 *
 * `starts` holds the first picks and `lengths` the points in use, as one integer or as [B]. NULL
 * stands for 0 and N. */
LANNER_API lanner_status lanner_furthest_point_sampling(const lanner_tensor *points, int64_t count,
                                                        const lanner_tensor *starts,
                                                        const lanner_tensor *lengths, int threads,
                                                        lanner_tensor *indices,
                                                        lanner_error *error);

/* The `count` points of [B, N, 3] that are nearest to each center of [B, M, 3], nearest first, as
 * int32 [B, count, M]. Slots past N hold 0. */
LANNER_API lanner_status lanner_knn(const lanner_tensor *points, const lanner_tensor *centers,
                                    int64_t count, int threads, lanner_tensor *indices,
                                    lanner_error *error);

/* For each center, the first `count` points by index with d2 = 0 or min_radius^2 <= d2 <
 * max_radius^2, as int32 [B, M, count]. Spare slots repeat the first, or hold 0 if none is. */
LANNER_API lanner_status lanner_ball_query(const lanner_tensor *points,
                                           const lanner_tensor *centers, float min_radius,
                                           float max_radius, int64_t count, int threads,
                                           lanner_tensor *indices, lanner_error *error);

/* The three sources nearest to each target of [B, M, 3]: distances, not squared and of the targets'
 * type, and int32 indices, both [B, M, 3]. Spare slots hold infinity and 0. */
LANNER_API lanner_status lanner_three_nn(const lanner_tensor *targets, const lanner_tensor *sources,
                                         int threads, lanner_tensor *distances,
                                         lanner_tensor *indices, lanner_error *error);

/* ---- Features ---- */

/* Weighted sums of floats [B, C, N] at indices [B, M, 3] with weights [B, M, 3]: [B, C, M]. */
LANNER_API lanner_status lanner_three_interpolate(const lanner_tensor *features,
                                                  const lanner_tensor *indices,
                                                  const lanner_tensor *weights, int threads,
                                                  lanner_tensor *result, lanner_error *error);

/* Features [B, C, N] of any type at indices [B, M] or [B, M, S]: [B, C, M] or [B, C, M, S]. */
LANNER_API lanner_status lanner_gather_points(const lanner_tensor *features,
                                              const lanner_tensor *indices, int threads,
                                              lanner_tensor *result, lanner_error *error);

/* ---- Voxels ---- */

/* A point p lies in cell floor((p - low) / size), of round((high - low) / size) along x, y and z.
 */
typedef struct lanner_grid {
    float size[3], low[3], high[3];
} lanner_grid;

/* The cell of each row of floats [N, F], which starts with x, y and z, as int32 [N, 3] in the order
 * z, y, x. A row that is outside the grid, or not finite, gets -1 three times. */
LANNER_API lanner_status lanner_voxel_coordinates(const lanner_tensor *points,
                                                  const lanner_grid *grid,
                                                  lanner_tensor *coordinates, lanner_error *error);

/* The first `max_points` rows in each of the first `max_voxels` cells to be met: zero-padded voxels
 * [V, max_points, F], their int32 coordinates [V, 3], and their int32 counts [V]. */
LANNER_API lanner_status lanner_voxelize(const lanner_tensor *points, const lanner_grid *grid,
                                         int64_t max_points, int64_t max_voxels,
                                         lanner_tensor *voxels, lanner_tensor *coordinates,
                                         lanner_tensor *counts, lanner_error *error);

/* Combines the rows of floats [N, C] that have the same int32 coordinates [N, D] by "max", "sum" or
 * "mean". Gives [V, C] and the sorted coordinates [V, D]. Drops rows with a negative coordinate. */
LANNER_API lanner_status lanner_dynamic_scatter(const lanner_tensor *features,
                                                const lanner_tensor *coordinates,
                                                const char *reduction, lanner_tensor *reduced,
                                                lanner_tensor *cells, lanner_error *error);

/* ---- Rotated boxes ----
 * Boxes are finite floats, [N, 5] of x, y, width, height, angle or [N, 7] of x, y, z, dx, dy, dz,
 * angle. x, y and z are the center. The first size lies along (cos angle, sin angle). */

typedef enum lanner_box_angle {
    LANNER_ANGLE_AS_GIVEN,
    LANNER_ANGLE_NEGATED,
    LANNER_ANGLE_IGNORED,
} lanner_box_angle;

/* How much each box of `a` overlaps each of `b`: [N, M], or with `aligned`, pair by pair: [N].
 * `measure` is the shared "area" on the ground plane, that over the union ("iou") or over the area
 * of a's box ("iof"), or for boxes of 7 the shared volume over the union ("iou3d"). */
LANNER_API lanner_status lanner_box_overlap(const lanner_tensor *a, const lanner_tensor *b,
                                            const char *measure, bool aligned,
                                            lanner_box_angle angle, int threads,
                                            lanner_tensor *overlaps, lanner_error *error);

/* Goes through the boxes by their scores [N], best first, and keeps each whose ground-plane IoU
 * with every kept one is at most `threshold`. Gives their indices as int64 [K]. */
LANNER_API lanner_status lanner_box_nms(const lanner_tensor *boxes, const lanner_tensor *scores,
                                        float threshold, lanner_box_angle angle,
                                        lanner_tensor *kept, lanner_error *error);

#ifdef __cplusplus
}
#endif

#endif
