/* Squared distances from one place to a leaf's points and a branch's boxes. They are kept as the
 * bits of floats, which order as integers do. */
#ifndef LANNER_POINTS_KERNELS_DISTANCES_H
#define LANNER_POINTS_KERNELS_DISTANCES_H

#include "base/simd/simd.h"
#include "points/tree.h"

#include <math.h>

#define NODE_VECTORS (FANOUT / VF32_LANES)
/* Unrolls a loop over a node's vectors: fully where they are few enough for registers. */
#if NODE_VECTORS <= 8
#define UNROLL_NODE UNROLL
#else
#define UNROLL_NODE
#endif
#define INFINITE_BITS 0x7f800000

typedef enum { IN_FLOAT32, IN_FLOAT16, IN_FLOAT64 } arithmetic;

INLINE arithmetic arithmetic_of(const cloud *points) {
    return points->precise ? IN_FLOAT64 : points->half ? IN_FLOAT16 : IN_FLOAT32;
}

typedef struct {
    const float *at;
    const double *precise;
} place;

INLINE place place_of(const cloud *points, size_t index, arithmetic kind) {
    return (place){points->xyz + 3 * index,
                   kind == IN_FLOAT64 ? points->precise + 3 * index : NULL};
}

/* Each gives its result in every lane. */
INLINE vi32 greatest_lane(vi32 v) {
    UNROLL
    for (int step = VF32_LANES / 2; step; step /= 2)
        v = vi32_max(v, (vi32)vf32_swap((vf32)v, step));
    return v;
}
INLINE vi32 least_lane(vi32 v) {
    UNROLL
    for (int step = VF32_LANES / 2; step; step /= 2)
        v = vi32_min(v, (vi32)vf32_swap((vf32)v, step));
    return v;
}

/* Rounds to float16's precision but not to its range, by adding a number whose last bit is worth as
 * much as that of the result. */
INLINE vf32 round_as_half(vf32 v) {
    const vi32 exponent = vi32_max((vi32)v & INFINITE_BITS, (vi32)vf32_splat(0x1p-14f));
    const vf32 shifter = (vf32)exponent * 0x1.8p13f;
    return (v + shifter) - shifter;
}

INLINE vi32 squared_length(const vf32 *step, arithmetic kind) {
    if (kind != IN_FLOAT16)
        return (vi32)((step[0] * step[0] + step[1] * step[1]) + step[2] * step[2]);
    vf32 squares[3];
    UNROLL
    for (int axis = 0; axis < 3; axis++)
        squares[axis] = round_as_half(round_as_half(step[axis]) * round_as_half(step[axis]));
    /* Whatever overflowed on the way makes the sum overflow too. */
    const vf32 sum = round_as_half(round_as_half(squares[0] + squares[1]) + squares[2]);
    return vi32_select(sum <= 65504.0f, (vi32)sum, vi32_splat(INFINITE_BITS));
}

static inline vi32 precise_distances(const double *points, const int32_t *index, const double *to) {
    vf32 distances = vf32_splat(INFINITY);
    for (int lane = 0; lane < VF32_LANES && index[lane] != NO_POINT; lane++) {
        const double *at = points + 3 * (size_t)index[lane];
        const double x = at[0] - to[0], y = at[1] - to[1], z = at[2] - to[2];
        distances[lane] = (float)((x * x + y * y) + z * z);
    }
    return (vi32)distances;
}

/* To the points in one vector of slots. */
INLINE vi32 point_distances(const cloud *points, const leaf *node, size_t slot, place from,
                            arithmetic kind) {
    if (kind == IN_FLOAT64)
        return precise_distances(points->precise, node->index + slot, from.precise);
    vf32 step[3];
    UNROLL
    for (int axis = 0; axis < 3; axis++)
        step[axis] = vf32_load(node->at[axis] + slot) - from.at[axis];
    return squared_length(step, kind);
}

/* At most the distance to any point inside each box. */
INLINE vi32 box_distances(const branch *node, size_t slot, place from, arithmetic kind) {
    vf32 step[3];
    UNROLL
    for (int axis = 0; axis < 3; axis++) {
        const vf32 at = vf32_splat(from.at[axis]), low = vf32_load(node->low[axis] + slot);
        step[axis] = vf32_max(vf32_min(at, vf32_load(node->high[axis] + slot)), low) - at;
        /* The boxes and `at` were rounded to float32, so allow for that. */
        if (kind == IN_FLOAT64)
            step[axis] = vf32_max(vf32_abs(step[axis]) * (1 - 0x1p-20f) -
                                      (vf32_abs(at) * 0x1p-22f + 0x1p-70f),
                                  vf32_splat(0));
    }
    return squared_length(step, kind);
}

#endif
