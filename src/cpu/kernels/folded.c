/* The folded tile. */
#include "cpu/kernels/folded.h"

#include "cpu/kernels/tile.h"

/* Adds up neighbouring lanes, which halves the number of vectors. */
INLINE int unfold(vf32 *sums, int vectors) {
    UNROLL
    for (int j = 0; j < vectors; j += 2)
        sums[j / 2] = vf32_pair_sums(sums[j], sums[MIN(j + 1, vectors - 1)]);
    return (vectors + 1) / 2;
}

INLINE void run_tile(const folded_product *job, int64_t first, int rows, int vectors, int fold) {
    const panel_product *product = &job->product;
    const int results = (vectors + fold - 1) / fold;
    const size_t tail = (size_t)(product->columns - (results - 1) * VF32_LANES);
    const float *inputs[TILE_ROWS], *weights = product->weights;
    tile_sums sums = {0};
    fetch_tile(product, first, rows, results);
    find_inputs(product, first, inputs, rows);
    for (int64_t tap = 0; tap < job->tap_count; tap++) {
        int64_t at = product->taps ? product->taps[tap] : 0;
        for (const int64_t end = at + product->depth; at < end;
             at += fold, weights += vectors * VF32_LANES) {
            vf32 w[TILE_VECTORS];
            UNROLL
            for (int j = 0; j < vectors; j++) w[j] = vf32_load(weights + j * VF32_LANES);
            UNROLL
            for (int i = 0; i < rows; i++) {
                const vf32 x =
                    fold == 2 ? vf32_splat_two(inputs[i] + at) : vf32_splat_four(inputs[i] + at);
                UNROLL
                for (int j = 0; j < vectors; j++) sums[i][j] = vf32_fma(x, w[j], sums[i][j]);
            }
        }
    }
    UNROLL
    for (int i = 0; i < rows; i++) {
        const int halved = unfold(sums[i], vectors);
        if (fold == 4) unfold(sums[i], halved);
        UNROLL
        for (int j = 0; j < results; j++)
            if (product->bias) sums[i][j] += load_column(product->bias, j, results, tail);
    }
    store_tile(product, sums, first, tail, rows, results);
}

INLINE void run_rows(const folded_product *job, int vectors, int fold) {
    const int64_t rows = job->product.rows;
    int64_t first = 0;
    for (; first + TILE_ROWS <= rows; first += TILE_ROWS)
        run_tile(job, first, TILE_ROWS, vectors, fold);
    for (; first < rows; first++) run_tile(job, first, 1, vectors, fold);
}

void KERNEL(multiply_folded)(const folded_product *job) {
    const int64_t needed = divide_up(job->product.columns * job->fold, VF32_LANES);
    UNROLL
    for (int vectors = 1; vectors <= TILE_VECTORS; vectors++) {
        if (vectors == needed && job->fold == 2) run_rows(job, vectors, 2);
        else if (vectors == needed) run_rows(job, vectors, 4);
    }
}
