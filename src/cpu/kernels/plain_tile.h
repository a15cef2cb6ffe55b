/* The tile that takes one step of the depth at a time. */
#ifndef LANNER_CPU_KERNELS_PLAIN_TILE_H
#define LANNER_CPU_KERNELS_PLAIN_TILE_H

#include "cpu/kernels/tile_sizes.h"

INLINE void take_steps(const panel_product *product, tile_sums sums, const float *const *inputs,
                       uintptr_t *upcoming, int64_t stride, int rows, int vectors, bool has_taps,
                       bool fetches) {
    const float *weights = product->weights;
    const int64_t weight_step =
        vectors * VF32_LANES + (has_taps || fetches ? 0 : product->weight_gap);
    const int64_t depth = product->depth, *tap = product->taps,
                  *end = has_taps ? tap + depth : NULL;
    for (int64_t k = 0; has_taps ? tap < end : k < depth; k++, weights += weight_step) {
        accumulate(sums, inputs, has_taps ? *tap++ : k, weights, rows, vectors);
        if (!fetches) continue;
        __builtin_prefetch((const void *)*upcoming, 0, 2);
        *upcoming += (uintptr_t)stride;
    }
}

INLINE void run_tiles(const panel_product *product, int64_t first, int64_t count,
                      uintptr_t upcoming, int64_t stride, int rows, int vectors) {
    const size_t tail = (size_t)(product->columns - (vectors - 1) * VF32_LANES);
    for (; count > 0; count--, first += rows) {
        const float *inputs[TILE_ROWS];
        tile_sums sums;
        fetch_tile(product, first, rows, vectors);
        find_inputs(product, first, inputs, rows);
        start_sums(product, sums, tail, rows, vectors);
        if (product->taps && stride)
            take_steps(product, sums, inputs, &upcoming, stride, rows, vectors, true, true);
        else if (product->taps)
            take_steps(product, sums, inputs, &upcoming, stride, rows, vectors, true, false);
        else if (stride)
            take_steps(product, sums, inputs, &upcoming, stride, rows, vectors, false, true);
        else take_steps(product, sums, inputs, &upcoming, stride, rows, vectors, false, false);
        store_tile(product, sums, first, tail, rows, vectors);
    }
}

#endif
