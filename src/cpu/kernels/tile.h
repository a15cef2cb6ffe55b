/* The parts of a register tile that do not depend on how it multiplies. A file that includes this
 * defines run_tiles(), and gets a function for each size and run_panel() to choose among them. */
#ifndef LANNER_CPU_KERNELS_TILE_H
#define LANNER_CPU_KERNELS_TILE_H

#include "base/sizes.h"
#include "cpu/kernels/math.h"
#include "cpu/kernels/product.h"

typedef vf32 tile_sums[TILE_ROWS][TILE_VECTORS];

INLINE void accumulate(tile_sums sums, const float *const *inputs, int64_t at, const float *weights,
                       int rows, int vectors) {
    vf32 w[TILE_VECTORS];
    UNROLL
    for (int j = 0; j < vectors; j++) w[j] = vf32_load(weights + j * VF32_LANES);
    UNROLL
    for (int i = 0; i < rows; i++) {
        const vf32 x = vf32_splat(inputs[i][at]);
        UNROLL
        for (int j = 0; j < vectors; j++) sums[i][j] = vf32_fma(x, w[j], sums[i][j]);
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
        const int64_t row = places ? places[first + i] : first + i;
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

/* Runs `count` tiles from row `first` on. Each step of each tile asks for the next `stride` bytes
 * of what is upcoming. */
INLINE void run_tiles(const panel_product *product, int64_t first, int64_t count,
                      uintptr_t upcoming, int64_t stride, int rows, int vectors);

typedef void tile_function(const panel_product *, int64_t, int64_t, uintptr_t, int64_t);

/* Each size is a function of its own, which gives the compiler one loop to allocate registers for.
 * Sizes beyond this instruction set's come out empty. */
#define TILE(rows, vectors)                                                                        \
    static void tile_##rows##x##vectors(const panel_product *product, int64_t first,               \
                                        int64_t count, uintptr_t upcoming, int64_t stride) {       \
        if ((rows) <= TILE_ROWS && (vectors) <= TILE_VECTORS)                                      \
            run_tiles(product, first, count, upcoming, stride, rows, vectors);                     \
    }
#define TILES(rows) TILE(rows, 1) TILE(rows, 2) TILE(rows, 3)
#define NAMES(rows)                                                                                \
    { tile_##rows##x1, tile_##rows##x2, tile_##rows##x3 }
// clang-format off
TILES(1) TILES(2) TILES(3) TILES(4) TILES(5) TILES(6) TILES(7) TILES(8)
static tile_function *const tiles[8][3] = {NAMES(1), NAMES(2), NAMES(3), NAMES(4),
                                           NAMES(5), NAMES(6), NAMES(7), NAMES(8)};
// clang-format on

INLINE void run_panel(const panel_product *product, int most_rows, int64_t steps) {
    if (product->rows == 0) return;
    /* Tiles of nearly one height: a short last tile would leave the multipliers waiting. */
    const int64_t count = divide_up(product->rows, most_rows),
                  vector = (product->columns - 1) / VF32_LANES;
    const int64_t height = product->rows / count, taller = product->rows - height * count;
    uintptr_t upcoming = (uintptr_t)product->weights;
    int64_t stride = 0;
    if (product->upcoming_bytes) {
        upcoming = (uintptr_t)product->upcoming;
        stride = MIN(divide_up(product->upcoming_bytes, count * steps), CACHE_LINE);
    }
    if (taller) tiles[height][vector](product, 0, taller, upcoming, stride);
    upcoming += (uintptr_t)(taller * steps * stride);
    tiles[height - 1][vector](product, taller * (height + 1), count - taller, upcoming, stride);
}

#endif
