/* The spatial index that sampling and searches share.
 *
 * Points are sorted along a Hilbert curve and cut into leaves of FANOUT. A branch holds the boxes
 * of FANOUT consecutive leaves, or of as many branches of the level below, so a few vectors test
 * them all. A box's distance is computed with the same operations as a point's, and rounding keeps
 * order, so it is never more than that of a point inside: pruning changes no result. */
#ifndef LANNER_POINTS_TREE_H
#define LANNER_POINTS_TREE_H

#include "points/call.h"

#define FANOUT 64
#define MAX_LEVELS 4 /* enough for MAX_CLOUD_POINTS */
#define NO_POINT INT32_MAX

typedef struct {
    const float *xyz;      /* [count, 3] */
    const double *precise; /* a float64 cloud, of which `xyz` is a moved and rounded copy */
    size_t count;
    bool half; /* distances are rounded to float16 after every operation */
} cloud;

/* Spare slots hold NO_POINT, at infinity. */
typedef struct {
    float at[3][FANOUT];
    int32_t index[FANOUT];
} leaf;

/* Spare slots hold NO_POINT, and a box from infinity down to minus infinity. */
typedef struct {
    float low[3][FANOUT], high[3][FANOUT];
    int32_t first[FANOUT]; /* the lowest index in each child */
} branch;

typedef struct {
    cloud points;
    leaf *leaves;
    branch *branches; /* level by level, from those over the leaves to the root */
    size_t level_start[MAX_LEVELS], branch_count;
    int root_level;
} tree;

static inline size_t groups_of(size_t count) { return (count + FANOUT - 1) / FANOUT; }

/* Every cloud of floats [B, N, 3] as one; NULL in `xyz` if memory ran out. Clouds with the same
 * anchor, which is of their type and batch, are moved alike. */
cloud widen_clouds(point_call *call, const lanner_tensor *tensor, const lanner_tensor *anchor);
/* Cloud `item` of those, cut to `length` points. */
cloud cloud_at(const cloud *all, const lanner_tensor *tensor, size_t item, size_t length);
lanner_status require_finite(const point_call *call, cloud points, const char *name, size_t item);

/* The points in their own order, with no branches. */
void fill_leaves(leaf *leaves, const cloud *points);

size_t count_branches(size_t points);
size_t tree_bytes(size_t points);
size_t tree_scratch_bytes(size_t points);
/* For at least one point. Both blocks are aligned to a cache line, and their sizes keep that. */
tree build_tree(const cloud *points, instruction_set isa, void *memory, void *scratch);

/* ---- Kernels ---- */

typedef struct {
    float low[3], high[3];
    int32_t first;
} bounds;

/* Of the points in `count` leaves. */
typedef bounds bound_kernel(const leaf *leaves, size_t count);
/* Each slot's place on a curve through 2^bits cells an axis. The cell is at / 2 - low / 2, scaled.
 */
typedef void curve_kernel(const leaf *points, const float *low, float scale, int bits,
                          int32_t *keys);

/* The furthest point under each child of a branch, and the bits of its distance. */
typedef struct {
    int32_t distance[FANOUT], index[FANOUT];
} standings;

typedef struct {
    tree index;          /* without branches, every point is scanned for every pick */
    int32_t *distances;  /* room for each slot of each leaf */
    standings *furthest; /* room for each branch */
} sampler;
/* Goes on from picks[0]. */
typedef void sample_kernel(const sampler *state, int32_t *picks, size_t count);

typedef struct {
    size_t count;
    bool in_ball;       /* lowest indices between the radii, and not the nearest points */
    float inner, outer; /* squared radii */
} search;
typedef struct {
    const int32_t *index;
    size_t count;
} neighbours;
/* Searches around point `center` of `centers`. `found` comes empty, or with the result for another
 * center, which helps if that is close by. It then points into `scratch`. */
typedef void search_kernel(const tree *index, const search *wanted, const cloud *centers,
                           size_t center, void *scratch, neighbours *found);
static inline size_t search_capacity(size_t count) { return (groups_of(2 * count) + 2) * FANOUT; }
static inline size_t search_scratch_bytes(size_t count) {
    return 4 * search_capacity(count) * sizeof(int32_t);
}

DECLARE_VARIANTS(bound_kernel, bound_leaves);
DECLARE_VARIANTS(curve_kernel, place_on_curve);
DECLARE_VARIANTS(sample_kernel, sample_furthest);
DECLARE_VARIANTS(search_kernel, search_tree);

#endif
