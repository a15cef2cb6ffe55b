/* The tile that takes one step of the depth at a time. */
#ifndef LANNER_CPU_KERNELS_PLAIN_TILE_H
#define LANNER_CPU_KERNELS_PLAIN_TILE_H

#include "cpu/kernels/tile_sizes.h"

INLINE void run_tiles(const panel_product *product, int64_t first, int64_t count,
                      uintptr_t upcoming, int64_t stride, int rows, int vectors) {
    const size_t tail = (size_t)(product->columns - (vectors - 1) * VF32_LANES);
    for (; count > 0; count--, first += rows) {
        const float *inputs[TILE_ROWS];
        tile_sums sums;
        fetch_tile(product, first, rows, vectors);
        UNROLL
        for (int i = 0; i < rows; i++)
            inputs[i] = product->input + (product->input_rows ? product->input_rows[first + i]
                                                              : (first + i) * product->input_pitch);
        UNROLL
        for (int j = 0; j < vectors; j++) {
            const vf32 bias =
                product->bias ? load_column(product->bias, j, vectors, tail) : (vf32){0};
            UNROLL
            for (int i = 0; i < rows; i++) sums[i][j] = bias;
        }
        const float *weights = product->weights;
        const int64_t depth = product->depth;
        if (product->taps) {
            for (const int64_t *tap = product->taps, *end = tap + depth; tap < end; tap++) {
                accumulate(sums, inputs, *tap, weights, rows, vectors);
                __builtin_prefetch((const void *)upcoming, 0, 2);
                upcoming += (uintptr_t)stride;
                weights += vectors * VF32_LANES;
            }
        } else {
            for (int64_t k = 0; k < depth; k++) {
                accumulate(sums, inputs, k, weights, rows, vectors);
                __builtin_prefetch((const void *)upcoming, 0, 2);
                upcoming += (uintptr_t)stride;
                weights += vectors * VF32_LANES;
            }
        }
        store_tile(product, sums, first, tail, rows, vectors);
    }
}

#endif
