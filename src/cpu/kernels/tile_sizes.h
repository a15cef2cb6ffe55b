/* A file that includes this defines run_tiles(). It gets a function for each size of tile, and
 * run_panel() to choose among them. */
#ifndef LANNER_CPU_KERNELS_TILE_SIZES_H
#define LANNER_CPU_KERNELS_TILE_SIZES_H

#include "cpu/kernels/tile.h"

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
