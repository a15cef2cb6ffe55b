/* A file that includes this defines TILE_DOT, which multiplies words, and MOST_SUMS. It gets a
 * function for each size of tile, which leaves its sums in memory. */
#ifndef LANNER_CPU_KERNELS_INTEGER_TILE_H
#define LANNER_CPU_KERNELS_INTEGER_TILE_H

#include "cpu/kernels/byte_panel.h"

#define MOST_ROWS 8
#define MOST_VECTORS (VECTOR_REGISTERS / 8)

INLINE void accumulate(row_sums *sums, const float *const *inputs, int64_t at, const float *weights,
                       int rows, int vectors) {
    vi32 w[4];
    UNROLL
    for (int j = 0; j < vectors; j++) w[j] = vi32_load(weights + j * VF32_LANES);
    UNROLL
    for (int i = 0; i < rows; i++) {
        int32_t word;
        memcpy(&word, inputs[i] + at, sizeof word);
        UNROLL
        for (int j = 0; j < vectors; j++) sums[i][j] = TILE_DOT(sums[i][j], vi32_splat(word), w[j]);
    }
}

INLINE void sum_tile(const panel_product *panel, const vi32 *starts, row_sums *results,
                     int64_t first, uintptr_t upcoming, int64_t stride, int rows, int vectors) {
    const float *inputs[MOST_ROWS], *weights = panel->weights;
    const int64_t *taps = panel->taps, depth = panel->depth;
    row_sums sums[MOST_ROWS];
    UNROLL
    for (int i = 0; i < rows; i++) inputs[i] = input_row(panel, first + i);
    UNROLL
    for (int i = 0; i < rows * vectors; i++) sums[i / vectors][i % vectors] = starts[i % vectors];
    int64_t k = 0;
    do {
        accumulate(sums, inputs, taps ? taps[k] : k, weights, rows, vectors);
        __builtin_prefetch((const void *)upcoming, 0, 2);
        upcoming += (uintptr_t)stride;
        weights += vectors * VF32_LANES;
    } while (++k < depth);
    UNROLL
    for (int i = 0; i < rows * vectors; i++)
        results[i / vectors][i % vectors] = sums[i / vectors][i % vectors];
}

typedef void tile_function(const panel_product *, const vi32 *, row_sums *, int64_t, uintptr_t,
                           int64_t);

/* Sizes beyond this instruction set's come out empty. */
#define TILE(rows, vectors)                                                                        \
    static void tile_##rows##x##vectors(const panel_product *panel, const vi32 *starts,            \
                                        row_sums *results, int64_t first, uintptr_t upcoming,      \
                                        int64_t stride) {                                          \
        if ((rows) * (vectors) <= MOST_SUMS && (vectors) <= MOST_VECTORS)                          \
            sum_tile(panel, starts, results, first, upcoming, stride, rows, vectors);              \
    }
#define TILES(rows) TILE(rows, 1) TILE(rows, 2) TILE(rows, 3) TILE(rows, 4)
#define NAMES(rows)                                                                                \
    { tile_##rows##x1, tile_##rows##x2, tile_##rows##x3, tile_##rows##x4 }
// clang-format off
TILES(1) TILES(2) TILES(3) TILES(4) TILES(5) TILES(6) TILES(7) TILES(8)
static tile_function *const tiles[MOST_ROWS][4] = {NAMES(1), NAMES(2), NAMES(3), NAMES(4),
                                                   NAMES(5), NAMES(6), NAMES(7), NAMES(8)};
// clang-format on

/* Tiles of nearly one height that cover a panel's rows, and fetch what is upcoming between them. */
typedef struct {
    int64_t height, taller, stride;
    uintptr_t upcoming;
} tiling;

INLINE tiling plan_tiles(const panel_product *panel, int vectors) {
    const int64_t count = divide_up(panel->rows, MIN(MOST_SUMS / vectors, MOST_ROWS));
    const int64_t stride = MIN(divide_up(panel->upcoming_bytes, count * panel->depth), CACHE_LINE);
    return (tiling){panel->rows / count, panel->rows % count, stride,
                    (uintptr_t)(stride ? panel->upcoming : panel->weights)};
}

INLINE int next_height(const tiling *plan) { return (int)plan->height + (plan->taller > 0); }

INLINE void sum_next_tile(tiling *plan, const panel_product *panel, const vi32 *starts,
                          row_sums *results, int64_t first, int vectors) {
    tiles[next_height(plan) - 1][vectors - 1](panel, starts, results, first, plan->upcoming,
                                              plan->stride);
    plan->upcoming += (uintptr_t)(panel->depth * plan->stride);
    plan->taller--;
}

#endif
