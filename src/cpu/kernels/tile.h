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

INLINE void store_column(float *row, int j, int vectors, size_t tail, vf32 sum) {
    if (j + 1 < vectors) vf32_store(row + j * VF32_LANES, sum);
    else vf32_store_partial(row + j * VF32_LANES, sum, tail);
}

INLINE void start_sums(const panel_product *product, vf32 (*sums)[TILE_VECTORS], size_t tail,
                       int rows, int vectors) {
    UNROLL
    for (int j = 0; j < vectors; j++) {
        const vf32 bias = product->bias ? load_column(product->bias, j, vectors, tail) : (vf32){0};
        UNROLL
        for (int i = 0; i < rows; i++) sums[i][j] = bias;
    }
}

/* Row i of a tile is `first + numbers[i]`. One form for rows in order and rows from a table spares
 * each row a branch, which shallow products would feel. */
typedef struct {
    int64_t first;
    const int64_t *numbers;
} tile_rows;

INLINE tile_rows rows_from(const int64_t *table, int64_t first) {
    static const int64_t in_order[] = {0, 1, 2, 3, 4, 5, 6, 7};
    return (tile_rows){table ? 0 : first, table ? table + first : in_order};
}

INLINE void find_inputs(const panel_product *product, int64_t first, const float **inputs,
                        int rows) {
    const tile_rows at = rows_from(product->input_rows, first);
    const int64_t pitch = product->input_rows ? 1 : product->input_pitch;
    const float *start = opaque(product->input + at.first * pitch);
    UNROLL
    for (int i = 0; i < rows; i++) inputs[i] = opaque(start + at.numbers[i] * pitch);
}

INLINE void fetch_rows_ahead(const float *matrix, int64_t pitch, tile_rows at, int rows,
                             int vectors, bool for_writing) {
    const float *start = opaque(matrix + at.first * pitch);
    UNROLL
    for (int i = 0; i < rows; i++) {
        const float *row = opaque(start + at.numbers[i] * pitch);
        UNROLL
        for (int j = 0; j < vectors * VF32_LANES; j += CACHE_LINE / sizeof(float)) {
            if (for_writing) __builtin_prefetch(row + j, 1);
            else __builtin_prefetch(row + j);
        }
    }
}

/* A tile's rows lie far apart, which the hardware does not foresee, and stores that miss would hold
 * up the next tile. */
INLINE void fetch_tile(const panel_product *product, int64_t first, int rows, int vectors) {
    if (!product->fetches_output) return;
    tile_rows at = rows_from(product->output_rows, first);
    at.first += product->fetch_ahead;
    fetch_rows_ahead(product->output, product->output_pitch, at, rows, vectors, true);
    if (product->addend && product->addend != product->output)
        fetch_rows_ahead(product->addend, product->addend_pitch, at, rows, vectors, false);
}

INLINE void store_tile(const panel_product *product, tile_sums sums, int64_t first, size_t tail,
                       int rows, int vectors) {
    const tile_rows at = rows_from(product->output_rows, first);
    if (product->addend) {
        const int64_t pitch = product->addend_pitch;
        const float *start = opaque(product->addend + at.first * pitch);
        UNROLL
        for (int i = 0; i < rows; i++) {
            const float *addend = opaque(start + at.numbers[i] * pitch);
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
    const int64_t pitch = product->output_pitch;
    const float *start = opaque(product->output + at.first * pitch);
    UNROLL
    for (int i = 0; i < rows; i++) {
        float *output = (float *)opaque(start + at.numbers[i] * pitch);
        UNROLL
        for (int j = 0; j < vectors; j++) store_column(output, j, vectors, tail, sums[i][j]);
    }
}

#endif
