/* Furthest point sampling: by scanning every point for each pick, or only the leaves whose boxes
 * are nearer to the last pick than their own furthest point. */
#include "points/kernels/distances.h"

#define NO_DISTANCE (-1) /* of a spare slot: less than any other */

/* The same in every lane. */
typedef struct {
    vi32 distance, index;
} winner;

INLINE winner best_of(const vi32 *distances, const int32_t *indices, size_t vectors) {
    vi32 distance = distances[0], index = vi32_splat(NO_POINT);
    UNROLL_NODE
    for (size_t i = 1; i < vectors; i++) distance = vi32_max(distance, distances[i]);
    distance = greatest_lane(distance);
    UNROLL_NODE
    for (size_t i = 0; i < vectors; i++)
        index =
            vi32_min(index, vi32_select(distances[i] == distance,
                                        vi32_load(indices + i * VF32_LANES), vi32_splat(NO_POINT)));
    return (winner){distance, least_lane(index)};
}

/* Brings one vector of a leaf's distances up to date. */
INLINE vi32 approach(const sampler *state, size_t number, size_t slot, place pick,
                     arithmetic kind) {
    int32_t *distances = state->distances + number * FANOUT + slot;
    const vi32 nearest = vi32_min(
        vi32_load(distances),
        point_distances(&state->index.points, &state->index.leaves[number], slot, pick, kind));
    vi32_store(distances, nearest);
    return nearest;
}

/* A copy of the pick's coordinates, which the compiler can keep in registers across stores. */
#define HELD(pick) ((place){(float[]){(pick).at[0], (pick).at[1], (pick).at[2]}, (pick).precise})

INLINE int32_t scan(const sampler *state, place pick, arithmetic kind) {
    const sampler own = *state;
    vi32 distance = vi32_splat(NO_DISTANCE), index = {0};
    pick = HELD(pick);
    for (size_t number = 0; number < groups_of(own.index.points.count); number++) {
        UNROLL_NODE
        for (size_t slot = 0; slot < FANOUT; slot += VF32_LANES) {
            const vi32 nearest = approach(&own, number, slot, pick, kind);
            index = vi32_select(nearest > distance,
                                vi32_load(own.index.leaves[number].index + slot), index);
            distance = vi32_max(distance, nearest);
        }
    }
    /* This is on the path from one pick to the next, so it spares the second reduction if it can.
     */
    const unsigned lanes = vi32_bits(distance == greatest_lane(distance));
    if (!(lanes & (lanes - 1))) return index[__builtin_ctz(lanes)];
    return best_of(&distance, (const int32_t *)&index, 1).index[0];
}

INLINE winner update_leaf(const sampler *state, size_t number, place pick, arithmetic kind) {
    vi32 distances[NODE_VECTORS];
    UNROLL_NODE
    for (size_t i = 0; i < NODE_VECTORS; i++)
        distances[i] = approach(state, number, i * VF32_LANES, pick, kind);
    return best_of(distances, state->index.leaves[number].index, NODE_VECTORS);
}

/* Whole vectors are stored, as a load must wait for a narrower store to reach the cache. */
INLINE void record(standings *furthest, size_t child, winner best) {
    const size_t slot = child / VF32_LANES * VF32_LANES;
    const vi32 lane = vi32_lane_numbers() == (int32_t)(child - slot);
    int32_t *distance = furthest->distance + slot, *index = furthest->index + slot;
    vi32_store(distance, vi32_select(lane, best.distance, vi32_load(distance)));
    vi32_store(index, vi32_select(lane, best.index, vi32_load(index)));
}

INLINE uint64_t children_in_reach(const branch *node, const standings *furthest, place pick,
                                  arithmetic kind) {
    uint64_t children = 0;
    UNROLL_NODE
    for (size_t slot = 0; slot < FANOUT; slot += VF32_LANES)
        children |= (uint64_t)vi32_bits(box_distances(node, slot, pick, kind) <
                                        vi32_load(furthest->distance + slot))
                    << slot;
    return children;
}

INLINE winner best_child(const standings *furthest) {
    vi32 distances[NODE_VECTORS];
    UNROLL_NODE
    for (size_t i = 0; i < NODE_VECTORS; i++)
        distances[i] = vi32_load(furthest->distance + i * VF32_LANES);
    return best_of(distances, furthest->index, NODE_VECTORS);
}

/* Walks down every branch in reach, and carries each one's winner back up. */
INLINE int32_t descend(const sampler *state, place pick, arithmetic kind) {
    const tree *index = &state->index;
    uint64_t waiting[MAX_LEVELS];
    int level = index->root_level;
    pick = HELD(pick);
    for (size_t number = 0;;) {
        standings *furthest = &state->furthest[index->level_start[level] + number];
        uint64_t children = children_in_reach(&index->branches[index->level_start[level] + number],
                                              furthest, pick, kind);
        for (; level == 0 && children; children &= children - 1) {
            const size_t child = (size_t)__builtin_ctzll(children);
            record(furthest, child, update_leaf(state, number * FANOUT + child, pick, kind));
        }
        while (!children) {
            const winner best = best_child(furthest);
            if (level == index->root_level) return best.index[0];
            furthest = &state->furthest[index->level_start[++level] + number / FANOUT];
            record(furthest, number % FANOUT, best);
            number /= FANOUT;
            children = waiting[level];
        }
        waiting[level--] = children & (children - 1);
        number = number * FANOUT + (size_t)__builtin_ctzll(children);
    }
}

static void start_at_infinity(int32_t *distances, const int32_t *indices) {
    for (size_t slot = 0; slot < FANOUT; slot += VF32_LANES)
        vi32_store(distances + slot,
                   vi32_select(vi32_load(indices + slot) == NO_POINT, vi32_splat(NO_DISTANCE),
                               vi32_splat(INFINITE_BITS)));
}

INLINE void sample(const sampler *state, int32_t *picks, size_t count, arithmetic kind) {
    int32_t last = picks[0];
    for (size_t i = 1; i < count; i++) {
        const place pick = place_of(&state->index.points, (size_t)last, kind);
        picks[i] = last =
            state->index.branch_count ? descend(state, pick, kind) : scan(state, pick, kind);
    }
}

void KERNEL(sample_furthest)(const sampler *state, int32_t *picks, size_t count) {
    const tree *index = &state->index;
    for (size_t i = 0; i < groups_of(index->points.count); i++)
        start_at_infinity(state->distances + i * FANOUT, index->leaves[i].index);
    for (size_t i = 0; i < index->branch_count; i++) {
        start_at_infinity(state->furthest[i].distance, index->branches[i].first);
        memcpy(state->furthest[i].index, index->branches[i].first, sizeof state->furthest->index);
    }
    switch (arithmetic_of(&index->points)) {
    case IN_FLOAT32: sample(state, picks, count, IN_FLOAT32); break;
    case IN_FLOAT16: sample(state, picks, count, IN_FLOAT16); break;
    case IN_FLOAT64: sample(state, picks, count, IN_FLOAT64); break;
    }
}
