/* Register tiles of every size up to TILE_ROWS by TILE_VECTORS, and the packing of their weights.
 */
#include "cpu/kernels/product.h"

#include "cpu/kernels/plain_tile.h"

const tile_size KERNEL(product_tile) = {VF32_LANES,       TILE_VECTORS,     TILE_ROWS,
                                        PAIRED_TILE_ROWS, VECTOR_REGISTERS, SPARSE_VECTORS};

/* In a shallow product, the next tile's arithmetic can hide the stores of only so many sums. */
#define SHALLOW_DEPTH 48
#define SHALLOW_SUMS (VF32_LANES == 16 ? 12 : TILE_ROWS * TILE_VECTORS)

void KERNEL(multiply_panel)(const panel_product *product) {
    const int64_t vectors = divide_up(product->columns, VF32_LANES);
    const bool is_shallow = product->depth <= SHALLOW_DEPTH;
    run_panel(product,
              is_shallow ? (int)MIN(divide_up(SHALLOW_SUMS, vectors), TILE_ROWS) : TILE_ROWS,
              product->depth);
}

/* Zero if the weights are finite, else NaN. */
INLINE vf32 store_weights(float *panel, vf32 weights) {
    vf32_store(panel, weights);
    return weights * 0;
}

/* Packs up to a vector's worth of rows and columns from a source whose rows are the columns. */
INLINE vf32 pack_transposed(float *panel, int64_t width, const char *source, int64_t stride,
                            size_t depth, size_t columns, vf32 scale) {
    vf32 block[VF32_LANES], doubt = {0};
    UNROLL
    for (size_t i = 0; i < VF32_LANES; i++)
        block[i] = i < columns ? vf32_load_partial(source + (int64_t)i * stride, depth) : (vf32){0};
    vf32_interleave(block, VF32_LANES);
    UNROLL
    for (size_t i = 0; i < VF32_LANES; i++)
        if (i < depth) doubt += store_weights(panel + (int64_t)i * width, block[i] * scale);
    return doubt;
}

bool KERNEL(pack_panel)(const panel_packing *packing) {
    vf32 doubt = {0};
    const int64_t width = round_up(packing->columns, VF32_LANES), size = sizeof(float);
    const bool transposes = packing->column_stride != 1 && packing->columns > 1;
    uintptr_t following =
        (uintptr_t)packing->source + (uintptr_t)(packing->columns * packing->column_stride * size);
    for (int64_t k = 0; k < packing->depth; k += VF32_LANES) {
        const size_t depth = lanes_at(k, packing->depth);
        for (int64_t j = 0; j < packing->columns; j += VF32_LANES) {
            const size_t columns = lanes_at(j, packing->columns);
            const vf32 scale =
                packing->scale ? vf32_load_partial(packing->scale + j, columns) : vf32_splat(1);
            const char *source = (const char *)packing->source +
                                 (k * packing->depth_stride + j * packing->column_stride) * size;
            float *panel = packing->panel + k * width + j;
            /* The rows are more streams than the hardware follows. What lies after them is one. */
            for (int i = 0; transposes && i < VF32_LANES * VF32_LANES * size;
                 i += CACHE_LINE, following += CACHE_LINE)
                __builtin_prefetch((const void *)following, 0, 2);
            if (transposes)
                doubt += pack_transposed(panel, width, source, packing->column_stride * size, depth,
                                         columns, scale);
            for (int64_t i = 0; !transposes && i < (int64_t)depth; i++)
                doubt += store_weights(
                    panel + i * width,
                    vf32_load_partial(source + i * packing->depth_stride * size, columns) * scale);
        }
    }
    return !vf32_nonzero_bits(doubt);
}
