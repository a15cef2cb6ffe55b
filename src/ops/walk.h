/* Walking several strided arrays in step, a run of elements at a time. */
#ifndef LANNER_OPS_WALK_H
#define LANNER_OPS_WALK_H

#include "graph/graph.h"

#define MAX_WALKED_ARRAYS 7

/* Where an array's elements lie, counted in elements. */
typedef struct {
    int64_t offset, strides[MAX_RANK];
} placement;

placement dense_placement(int rank, const int64_t *shape);
/* Of a dense array that is broadcast to `rank` axes. */
placement broadcast_placement(int own_rank, const int64_t *own_shape, int rank);

/* Element i of the current run of array a is at offset[a] + i * step[a], for i below `length`. */
typedef struct {
    int64_t length, offset[MAX_WALKED_ARRAYS], step[MAX_WALKED_ARRAYS];

    int rank, arrays;
    int64_t shape[MAX_RANK], index[MAX_RANK], strides[MAX_RANK][MAX_WALKED_ARRAYS];
} walker;

/* Visits `shape` in row-major order, in runs as long as the placements allow:
 * for (bool more = first_run(&walk, ...); more; more = next_run(&walk)) */
bool first_run(walker *walk, int rank, const int64_t *shape, const placement *arrays, int count);
bool next_run(walker *walk);
/* Walks a node's inputs, broadcast, and after them its output. */
bool first_broadcast_run(walker *walk, const node *self);

/* Copies elements of `size` bytes. */
void copy_placed(int rank, const int64_t *shape, size_t size, void *target, placement to,
                 const void *source, placement from);

#endif
