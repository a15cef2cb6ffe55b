/* Finds the points with the least keys, visiting the most promising child of each branch first. A
 * key is a cost and then the index. The cost is the distance, or for a ball, the index again. */
#include "points/kernels/distances.h"

#define EXCLUDED INT32_MAX /* the cost of what cannot be in the result */

typedef struct {
    int32_t *cost, *index;
} key_list;

typedef struct {
    const tree *index;
    const search *wanted;
    place center;
    key_list found, spare;
    size_t count, sorted;            /* keys found, and how many of those are in order */
    int32_t worst_cost, worst_index; /* only a key before this one can be in the result */
} searcher;

/* A true comparison is -1, so a lower index wins where the costs are equal. */
INLINE vi32 comes_before(vi32 cost, vi32 index, vi32 other_cost, vi32 other_index) {
    return cost + (index < other_index) < other_cost;
}

INLINE vi32 may_enter(const searcher *state, vi32 cost, vi32 index) {
    return comes_before(cost, index, vi32_splat(state->worst_cost), vi32_splat(state->worst_index));
}

/* How many of the keys found come before each of these. Counting has no branch to mispredict. */
INLINE vi32 ranks_of(const searcher *state, vi32 cost, vi32 index) {
    const key_list keys = state->found;
    vi32 rank = {0};
    if (state->wanted->in_ball)
        for (size_t i = 0; i < state->count; i++) rank -= vi32_splat(keys.cost[i]) < cost;
    else
        for (size_t i = 0; i < state->count; i++)
            rank -= comes_before(vi32_splat(keys.cost[i]), vi32_splat(keys.index[i]), cost, index);
    return rank;
}

INLINE int64_t key_at(key_list keys, size_t i) {
    return (int64_t)keys.cost[i] << 32 | keys.index[i];
}

/* Ranks one vector of sample keys, and drops what comes after the first that leaves enough. */
INLINE void thin(searcher *state) {
    const key_list keys = state->found;
    const size_t count = state->count, stride = count / VF32_LANES;
    vi32 cost = {0}, index = {0};
    for (size_t lane = 0; lane < VF32_LANES; lane++) {
        const vi32 here = vi32_lane_numbers() == (int32_t)lane;
        cost = vi32_select(here, vi32_splat(keys.cost[lane * stride]), cost);
        index = vi32_select(here, vi32_splat(keys.index[lane * stride]), index);
    }
    const vi32 rank = ranks_of(state, cost, index);
    const int32_t best =
        least_lane(vi32_select(rank + 1 >= (int32_t)state->wanted->count,
                               rank * VF32_LANES + vi32_lane_numbers(), vi32_splat(EXCLUDED)))[0];
    if (best == EXCLUDED) return;
    const int64_t last = key_at(keys, (size_t)best % VF32_LANES * stride);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        const int64_t key = key_at(keys, i);
        state->spare.cost[kept] = (int32_t)(key >> 32);
        state->spare.index[kept] = (int32_t)key;
        kept += key <= last;
    }
    state->found = state->spare;
    state->spare = keys;
    state->count = kept;
}

/* Sorts the keys, and keeps as many as are wanted. */
static void settle(searcher *state) {
    const size_t wanted = state->wanted->count;
    if (state->count >= wanted + wanted / 4 + VF32_LANES * 3 / 2) thin(state);
    const key_list from = state->found, to = state->spare;
    const size_t count = state->count;
    for (size_t slot = 0; slot < count; slot += VF32_LANES) {
        const vi32 rank =
            ranks_of(state, vi32_load(from.cost + slot), vi32_load(from.index + slot));
        for (size_t lane = 0; lane < MIN(count - slot, VF32_LANES); lane++) {
            to.cost[rank[lane]] = from.cost[slot + lane];
            to.index[rank[lane]] = from.index[slot + lane];
        }
    }
    state->found = to;
    state->spare = from;
    state->count = state->sorted = MIN(count, wanted);
    if (count < wanted) return;
    state->worst_cost = to.cost[wanted - 1];
    state->worst_index = to.index[wanted - 1];
}

INLINE vi32 inside(vi32 distance, float squared_radius) {
    return distance < (vi32)vf32_splat(squared_radius);
}

INLINE void visit_leaf(searcher *state, const leaf *node, arithmetic kind) {
    const search *wanted = state->wanted;
    int32_t costs[FANOUT];
    uint64_t entering = 0;
    UNROLL_NODE
    for (size_t slot = 0; slot < FANOUT; slot += VF32_LANES) {
        const vi32 index = vi32_load(node->index + slot);
        vi32 cost = point_distances(&state->index->points, node, slot, state->center, kind);
        if (wanted->in_ball)
            cost = vi32_select((cost == 0) |
                                   (inside(cost, wanted->outer) & ~inside(cost, wanted->inner)),
                               index, vi32_splat(EXCLUDED));
        vi32_store(costs + slot, cost);
        entering |= (uint64_t)vi32_bits(may_enter(state, cost, index)) << slot;
    }
    size_t count = state->count;
    for (; entering; entering &= entering - 1, count++) {
        state->found.cost[count] = costs[__builtin_ctzll(entering)];
        state->found.index[count] = node->index[__builtin_ctzll(entering)];
    }
    state->count = count;
    if (count >= wanted->count + state->sorted / 2 + (state->sorted != 0)) settle(state);
}

/* At least the distance to any point inside each box. */
INLINE vi32 far_corner_distances(const branch *node, size_t slot, place from) {
    vf32 step[3];
    UNROLL
    for (int axis = 0; axis < 3; axis++)
        step[axis] = vf32_max(from.at[axis] - vf32_load(node->low[axis] + slot),
                              vf32_load(node->high[axis] + slot) - from.at[axis]);
    return squared_length(step, IN_FLOAT32);
}

/* At most the cost of any point inside each box. */
INLINE vi32 box_costs(const searcher *state, const branch *node, size_t slot, arithmetic kind) {
    const search *wanted = state->wanted;
    const vi32 distance = box_distances(node, slot, state->center, kind);
    if (!wanted->in_ball) return distance;
    vi32 reached = inside(distance, wanted->outer);
    if (wanted->inner > 0 && kind == IN_FLOAT32)
        reached &= ~inside(far_corner_distances(node, slot, state->center), wanted->inner);
    return vi32_select(reached | (distance == 0), vi32_load(node->first + slot),
                       vi32_splat(EXCLUDED));
}

/* Takes the cheapest child that may still hold a result out of `costs`; FANOUT if there is none. */
INLINE size_t next_child(const searcher *state, const branch *node, vi32 *costs) {
    vi32 least = vi32_splat(EXCLUDED);
    UNROLL_NODE
    for (size_t i = 0; i < NODE_VECTORS; i++) {
        costs[i] = vi32_select(may_enter(state, costs[i], vi32_load(node->first + i * VF32_LANES)),
                               costs[i], vi32_splat(EXCLUDED));
        least = vi32_min(least, costs[i]);
    }
    if (!vi32_bits(least != EXCLUDED)) return FANOUT;
    least = least_lane(least);
    uint64_t cheapest = 0;
    UNROLL_NODE
    for (size_t i = 0; i < NODE_VECTORS; i++)
        cheapest |= (uint64_t)vi32_bits(costs[i] == least) << i * VF32_LANES;
    const int child = __builtin_ctzll(cheapest);
    UNROLL_NODE
    for (int i = 0; i < NODE_VECTORS; i++)
        costs[i] = vi32_select(vi32_lane_numbers() + i * VF32_LANES == child, vi32_splat(EXCLUDED),
                               costs[i]);
    return (size_t)child;
}

static void visit(searcher *state, int level, size_t number);

INLINE void visit_branch(searcher *state, int level, size_t number, arithmetic kind) {
    const branch *node = &state->index->branches[state->index->level_start[level] + number];
    vi32 costs[NODE_VECTORS];
    UNROLL_NODE
    for (size_t i = 0; i < NODE_VECTORS; i++)
        costs[i] = box_costs(state, node, i * VF32_LANES, kind);
    for (size_t child; (child = next_child(state, node, costs)) < FANOUT;) {
        if (level) visit(state, level - 1, number * FANOUT + child);
        else visit_leaf(state, &state->index->leaves[number * FANOUT + child], kind);
    }
}

static void visit(searcher *state, int level, size_t number) {
    if (state->center.precise) visit_branch(state, level, number, IN_FLOAT64);
    else visit_branch(state, level, number, IN_FLOAT32);
}

/* No result lies further away than all of the last center's neighbours. */
static void start_from(searcher *state, const int32_t *known) {
    const float *center = state->center.at;
    int32_t cost = 0, index = 0;
    for (size_t i = 0; i < state->wanted->count; i++) {
        const float *at = state->index->points.xyz + 3 * (size_t)known[i];
        const float x = at[0] - center[0], y = at[1] - center[1], z = at[2] - center[2];
        cost = MAX(cost, (int32_t)float_bits((x * x + y * y) + z * z));
        index = MAX(index, known[i]);
    }
    state->worst_cost = cost;
    state->worst_index = index + 1;
}

void KERNEL(search_tree)(const tree *index, const search *wanted, const cloud *centers,
                         size_t center, void *scratch, neighbours *found) {
    const size_t capacity = search_capacity(wanted->count);
    int32_t *lists = scratch;
    searcher state = {index,
                      wanted,
                      place_of(centers, center, arithmetic_of(centers)),
                      .found = {lists, lists + capacity},
                      .spare = {lists + 2 * capacity, lists + 3 * capacity},
                      .worst_cost = INFINITE_BITS,
                      .worst_index = NO_POINT};
    if (found->count == wanted->count && !wanted->in_ball && !centers->precise)
        start_from(&state, found->index);
    visit(&state, index->root_level, 0);
    if (state.sorted < state.count) settle(&state);
    *found = (neighbours){state.found.index, state.count};
}
