/* The vector parts of building a tree: bounding boxes, and places on a Hilbert curve. */
#include "points/kernels/distances.h"

bounds KERNEL(bound_leaves)(const leaf *leaves, size_t count) {
    bounds box;
    vi32 first = vi32_splat(NO_POINT);
    for (int axis = 0; axis < 3; axis++) {
        vf32 low = vf32_splat(INFINITY), high = -low;
        for (const leaf *node = leaves; node < leaves + count; node++) {
            UNROLL_NODE
            for (size_t slot = 0; slot < FANOUT; slot += VF32_LANES) {
                const vf32 at = vf32_load(node->at[axis] + slot);
                low = vf32_min(low, at);
                high = vf32_max(high, vf32_select(at < INFINITY, at, -at));
                first = vi32_min(first, vi32_load(node->index + slot));
            }
        }
        box.low[axis] = -vf32_max_of_lanes(-low);
        box.high[axis] = vf32_max_of_lanes(high);
    }
    box.first = least_lane(first)[0];
    return box;
}

/* Takes one bit from each axis into the key, and turns the lower bits into the frame of the octant
 * that those name (J. Skilling, "Programming the Hilbert curve", 2004). */
INLINE vi32 enter_octant(vi32 *cell, vi32 key, int bit) {
    const int32_t lower = (1 << bit) - 1;
    UNROLL
    for (int axis = 0; axis < 3; axis++) {
        const vi32 set = -(cell[axis] >> bit & 1);
        const vi32 swapped = ~set & (cell[0] ^ cell[axis]) & lower;
        cell[0] ^= (set & lower) | swapped;
        cell[axis] ^= swapped;
        key = key + key - set;
    }
    return key;
}

void KERNEL(place_on_curve)(const leaf *points, const float *low, float scale, int bits,
                            int32_t *keys) {
    /* Each key is a long chain of steps, so several vectors go side by side. */
    enum { TOGETHER = 4 };
    const vf32 last_cell = vf32_splat((float)((1 << bits) - 1));
    for (size_t slot = 0; slot < FANOUT; slot += (size_t)TOGETHER * VF32_LANES) {
        vi32 cells[TOGETHER][3], key[TOGETHER] = {0};
        UNROLL
        for (size_t i = 0; i < (size_t)TOGETHER * 3; i++) {
            const vf32 at = vf32_load(points->at[i % 3] + slot + i / 3 * VF32_LANES);
            cells[i / 3][i % 3] =
                vi32_from_vf32(vf32_min((at / 2 - low[i % 3] / 2) * scale, last_cell));
        }
        for (int bit = bits - 1; bit >= 0; bit--) {
            UNROLL
            for (size_t i = 0; i < TOGETHER; i++) key[i] = enter_octant(cells[i], key[i], bit);
        }
        UNROLL
        for (size_t i = 0; i < TOGETHER; i++) {
            UNROLL
            for (int shift = 1; shift < 32; shift *= 2) key[i] ^= key[i] >> shift; /* from Gray */
            vi32_store(keys + slot + i * VF32_LANES, key[i]);
        }
    }
}
