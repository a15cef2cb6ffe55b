/* Reads clouds and builds their index. */
#include "points/tree.h"

#include <math.h>

#define MAX_CURVE_BITS 10 /* for each axis, and for each pass of the sort */

static bound_kernel *const bound_variants[ISA_COUNT] = VARIANTS(bound_leaves);
static curve_kernel *const curve_variants[ISA_COUNT] = VARIANTS(place_on_curve);

/* Map coordinates lose whole metres in float32, which would leave the boxes too loose to prune. */
static double origin_of(const lanner_tensor *anchor, size_t item, size_t axis) {
    if (anchor->type != LANNER_FLOAT64 || !anchor->shape[1]) return 0;
    const double first = number_at(anchor, item * (size_t)anchor->shape[1] * 3 + axis);
    return fabs(first) < 0x1p50 ? first : 0;
}

cloud widen_clouds(point_call *call, const lanner_tensor *tensor, const lanner_tensor *anchor) {
    const size_t numbers = lanner_tensor_count(tensor), each = (size_t)tensor->shape[1] * 3;
    if (tensor->type == LANNER_FLOAT32 && numbers) return (cloud){tensor->data};
    float *xyz = arena_bytes(&call->memory, numbers * sizeof *xyz);
    for (size_t row = 0; xyz && row < (size_t)tensor->shape[0] * 3; row++) {
        const size_t item = row / 3, axis = row % 3;
        const double origin = origin_of(anchor, item, axis);
        for (size_t i = item * each + axis; i < (item + 1) * each; i += 3)
            xyz[i] = (float)(number_at(tensor, i) - origin);
    }
    return (cloud){xyz, tensor->type == LANNER_FLOAT64 ? tensor->data : NULL};
}

cloud cloud_at(const cloud *all, const lanner_tensor *tensor, size_t item, size_t length) {
    const size_t offset = item * (size_t)tensor->shape[1] * 3;
    return (cloud){all->xyz + offset, all->precise ? all->precise + offset : NULL, length};
}

lanner_status require_finite(const point_call *call, cloud points, const char *name, size_t item) {
    for (size_t i = 0; i < points.count; i++) {
        const float *at = points.xyz + 3 * i;
        if (isnan(at[0] * 0 + at[1] * 0 + at[2] * 0))
            return fail(call->error, LANNER_INVALID_ARGUMENT,
                        "expected finite coordinates, found %g at %s[%zu, %zu]",
                        at[!isfinite(at[0])   ? 0
                           : !isfinite(at[1]) ? 1
                                              : 2],
                        name, item, i);
    }
    return LANNER_OK;
}

/* A point's index in the low half, and its place on the curve in the high one. */
typedef uint64_t entry;

static inline void fill_slots(leaf *leaves, const float *xyz, const entry *order, size_t count) {
    for (size_t done = 0; done < count; done += FANOUT, leaves++) {
        const size_t used = MIN(count - done, FANOUT);
        for (size_t slot = 0; slot < used; slot++) {
            const size_t index = order ? (uint32_t)order[done + slot] : done + slot;
            leaves->at[0][slot] = xyz[3 * index];
            leaves->at[1][slot] = xyz[3 * index + 1];
            leaves->at[2][slot] = xyz[3 * index + 2];
            leaves->index[slot] = (int32_t)index;
        }
        for (size_t slot = used; slot < FANOUT; slot++) {
            for (int axis = 0; axis < 3; axis++) leaves->at[axis][slot] = INFINITY;
            leaves->index[slot] = NO_POINT;
        }
    }
}

void fill_leaves(leaf *leaves, const cloud *points) {
    fill_slots(leaves, points->xyz, NULL, points->count);
}

/* One stable pass over a digit of `bits` bits. */
static void sort_digit(const entry *from, entry *to, size_t count, int shift, int bits) {
    uint32_t next[1 << MAX_CURVE_BITS];
    const size_t last = ((size_t)1 << bits) - 1;
    memset(next, 0, (last + 1) * sizeof *next);
    for (size_t i = 0; i < count; i++) next[from[i] >> shift & last]++;
    for (uint32_t digit = 0, start = 0; digit <= last; digit++) {
        const uint32_t size = next[digit];
        next[digit] = start;
        start += size;
    }
    for (size_t i = 0; i < count; i++) to[next[from[i] >> shift & last]++] = from[i];
}

/* Sorts the points that the leaves hold into `order`. False if they all lie at one place. */
static bool sort_leaves(const leaf *leaves, size_t count, instruction_set isa, entry *order,
                        entry *spare) {
    const bounds box = bound_variants[isa](leaves, groups_of(count));
    float half_side = 0;
    for (int axis = 0; axis < 3; axis++)
        half_side = MAX(half_side, box.high[axis] / 2 - box.low[axis] / 2);
    const int passes = count <= 1 << 14 ? 2 : 3;
    const int bits = passes == 3 ? MAX_CURVE_BITS : count <= 1 << 10 ? 4 : 6;
    const float scale = (float)(1 << bits) / half_side;
    if (isinf(scale)) return false;

    entry *from = passes % 2 ? spare : order, *to = passes % 2 ? order : spare;
    for (size_t done = 0; done < count; done += FANOUT, leaves++) {
        int32_t keys[FANOUT];
        curve_variants[isa](leaves, box.low, scale, bits, keys);
        for (size_t slot = 0; slot < MIN(count - done, FANOUT); slot++)
            from[done + slot] = (entry)keys[slot] << 32 | (entry)leaves->index[slot];
    }
    for (int pass = 0, digit = 3 * bits / passes; pass < passes; pass++) {
        sort_digit(from, to, count, 32 + pass * digit, digit);
        entry *const sorted = to;
        to = from;
        from = sorted;
    }
    return true;
}

/* A crowded cell is sorted again within its own box, so one far outlier cannot spoil the order.
 * Each level's box is at least 16 times smaller, which bounds the depth. */
static void refine_order(const tree *index, instruction_set isa, entry *order, entry *spare,
                         size_t count) {
    for (size_t probe = 0, done = 0; probe + FANOUT < count;) {
        const entry cell = order[probe] >> 32;
        size_t begin = probe, end = probe + FANOUT;
        probe = end;
        if (order[end] >> 32 != cell) continue;
        while (begin > done && order[begin - 1] >> 32 == cell) begin--;
        while (end < count && order[end] >> 32 == cell) end++;
        fill_slots(index->leaves, index->points.xyz, order + begin, end - begin);
        if (sort_leaves(index->leaves, end - begin, isa, order + begin, spare))
            refine_order(index, isa, order + begin, spare, end - begin);
        probe = done = end;
    }
}

static const bounds no_bounds = {
    {INFINITY, INFINITY, INFINITY}, {-INFINITY, -INFINITY, -INFINITY}, NO_POINT};

static bounds bound_branch(const branch *node) {
    bounds box = no_bounds;
    for (size_t slot = 0; slot < FANOUT; slot++) {
        for (int axis = 0; axis < 3; axis++) {
            box.low[axis] = MIN(box.low[axis], node->low[axis][slot]);
            box.high[axis] = MAX(box.high[axis], node->high[axis][slot]);
        }
        box.first = MIN(box.first, node->first[slot]);
    }
    return box;
}

static void add_level(tree *index, instruction_set isa, int level, size_t children) {
    index->root_level = level;
    index->level_start[level] = index->branch_count;
    for (size_t child = 0; child < groups_of(children) * FANOUT; child++) {
        bounds box = no_bounds;
        if (child < children)
            box = level ? bound_branch(&index->branches[index->level_start[level - 1] + child])
                        : bound_variants[isa](&index->leaves[child], 1);
        branch *parent = &index->branches[index->branch_count + child / FANOUT];
        for (int axis = 0; axis < 3; axis++) {
            parent->low[axis][child % FANOUT] = box.low[axis];
            parent->high[axis][child % FANOUT] = box.high[axis];
        }
        parent->first[child % FANOUT] = box.first;
    }
    index->branch_count += groups_of(children);
    if (children > FANOUT) add_level(index, isa, level + 1, groups_of(children));
}

size_t count_branches(size_t points) {
    size_t total = 1;
    for (size_t nodes = groups_of(groups_of(points)); nodes > 1; nodes = groups_of(nodes))
        total += nodes;
    return total;
}

size_t tree_bytes(size_t points) {
    return groups_of(points) * sizeof(leaf) + count_branches(points) * sizeof(branch);
}

size_t tree_scratch_bytes(size_t points) { return 2 * groups_of(points) * FANOUT * sizeof(entry); }

tree build_tree(const cloud *points, instruction_set isa, void *memory, void *scratch) {
    const size_t count = points->count;
    tree index = {*points, memory, (branch *)((leaf *)memory + groups_of(count))};
    entry *order = scratch, *spare = order + count;
    fill_leaves(index.leaves, points);
    if (count > FANOUT && sort_leaves(index.leaves, count, isa, order, spare)) {
        refine_order(&index, isa, order, spare, count);
        fill_slots(index.leaves, points->xyz, order, count);
    }
    add_level(&index, isa, 0, groups_of(count));
    return index;
}
