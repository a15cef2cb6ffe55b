/* The parts of a register tile that do not depend on how it multiplies. */
#ifndef LANNER_CPU_KERNELS_TILE_H
#define LANNER_CPU_KERNELS_TILE_H

#include "base/sizes.h"
#include "cpu/kernels/math.h"
#include "cpu/kernels/product.h"

#ifndef TILE_MULTIPLY
#define TILE_MULTIPLY vf32_fma
#endif

typedef vf32 tile_sums[TILE_ROWS][TILE_VECTORS];

INLINE vf32 low_bound(clipping clip) { return vf32_splat(clip.applies ? clip.low : -INFINITY); }
INLINE vf32 high_bound(clipping clip) { return vf32_splat(clip.applies ? clip.high : INFINITY); }

INLINE void accumulate(tile_sums sums, const float *const *inputs, int64_t at, const float *weights,
                       int rows, int vectors) {
    vf32 w[TILE_VECTORS];
    UNROLL
    for (int j = 0; j < vectors; j++) w[j] = vf32_load(weights + j * VF32_LANES);
    UNROLL
    for (int i = 0; i < rows; i++) {
        const vf32 x = vf32_splat(inputs[i][at]);
        UNROLL
        for (int j = 0; j < vectors; j++) sums[i][j] = TILE_MULTIPLY(x, w[j], sums[i][j]);
    }
}

/* Only the last vector of a row may be short. */
INLINE vf32 load_column(const float *row, int j, int vectors, size_t tail) {
    return j + 1 < vectors ? vf32_load(row + j * VF32_LANES)
                           : vf32_load_partial(row + j * VF32_LANES, tail);
}

/* A tile's rows lie far apart, which the hardware does not foresee, and stores that miss would hold
 * up the next tile. */
INLINE void fetch_tile(const panel_product *product, int64_t first, int rows, int vectors) {
    if (!product->fetches_output) return;
    const int64_t *const places = product->output_rows;
    UNROLL
    for (int i = 0; i < rows; i++) {
        const int64_t row = (places ? places[first + i] : first + i) + product->fetch_ahead;
        UNROLL
        for (int j = 0; j < vectors * VF32_LANES; j += CACHE_LINE / sizeof(float)) {
            __builtin_prefetch(product->output + row * product->output_pitch + j, 1);
            if (product->addend)
                __builtin_prefetch(product->addend + row * product->addend_pitch + j);
        }
    }
}

INLINE void store_tile(const panel_product *product, tile_sums sums, int64_t first, size_t tail,
                       int rows, int vectors) {
    const int64_t *const places = product->output_rows;
    if (product->addend) {
        UNROLL
        for (int i = 0; i < rows; i++) {
            const float *addend =
                product->addend + (places ? places[first + i] : first + i) * product->addend_pitch;
            UNROLL
            for (int j = 0; j < vectors; j++) sums[i][j] += load_column(addend, j, vectors, tail);
        }
    }
    if (product->clip.applies) {
        const vf32 low = vf32_splat(product->clip.low), high = vf32_splat(product->clip.high);
        UNROLL
        for (int i = 0; i < rows * vectors; i++)
            sums[i / vectors][i % vectors] = vf32_max(low, sums[i / vectors][i % vectors]);
        if (product->clip.high < INFINITY) {
            UNROLL
            for (int i = 0; i < rows * vectors; i++)
                sums[i / vectors][i % vectors] = vf32_min(high, sums[i / vectors][i % vectors]);
        }
    }
    float *const base = product->output;
    const int64_t pitch = product->output_pitch;
    UNROLL
    for (int i = 0; i < rows; i++) {
        float *output = base + (places ? places[first + i] : first + i) * pitch;
        UNROLL
        for (int j = 0; j + 1 < vectors; j++) vf32_store(output + j * VF32_LANES, sums[i][j]);
        vf32_store_partial(output + (vectors - 1) * VF32_LANES, sums[i][vectors - 1], tail);
    }
}

#endif
