/* Packs a panel of the second operand in lanes of 64 bits, and multiplies tiles of rows by it. */
#include "cpu/kernels/wide_product.h"

#include "base/sizes.h"
#include "ops/elements.h"

typedef uint64_t vu64 __attribute__((vector_size(sizeof(vf32))));
typedef double vf64 __attribute__((vector_size(sizeof(vf32))));
#define LANES (VF32_LANES / 2)
#define PANEL (TILE_VECTORS * LANES)

/* The integers that have the elements' size. */
INLINE lanner_type bits_of(lanner_type type) { return type == LANNER_INT32 ? type : LANNER_INT64; }

INLINE void copy_wide(int64_t *target, const int64_t *source, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) {
        const size_t lanes = lanes_at(2 * i, 2 * count);
        vf32_store_partial(target + i, vf32_load_partial(source + i, lanes), lanes);
    }
}

INLINE void pack_row(int64_t *row, const wide_product *p, const void *source, int64_t first,
                     int64_t step, lanner_type type) {
    memset(row, 0, sizeof(int64_t[PANEL]));
    if (source && type != LANNER_INT32 && step == 1)
        copy_wide(row, (const int64_t *)source + first, p->columns);
    else
        for (int64_t i = 0; source && i < p->columns; i++)
            row[i] = integer_at(bits_of(type), source, first + i * step);
}

/* A tile's sums: only the array for its type is used. Sharing one would keep it out of registers.
 */
typedef struct {
    vf64 reals[TILE_ROWS * TILE_VECTORS];
    vu64 integers[TILE_ROWS * TILE_VECTORS];
} tile_sums;

INLINE void multiply_tile(const wide_product *p, int64_t first, lanner_type type) {
    tile_sums sums;
    UNROLL
    for (int i = 0; i < TILE_ROWS * TILE_VECTORS; i++) {
        const vf32 bias = vf32_load(p->panel + p->depth * PANEL + i % TILE_VECTORS * LANES);
        sums.reals[i] = (vf64)bias;
        sums.integers[i] = (vu64)bias;
    }
    for (int64_t k = 0; k < p->depth; k++) {
        UNROLL
        for (int i = 0; i < TILE_ROWS * TILE_VECTORS; i++) {
            const int64_t at =
                MIN(first + i / TILE_VECTORS, p->rows - 1) * p->a_strides[0] + k * p->a_strides[1];
            const vf32 b = vf32_load(p->panel + k * PANEL + i % TILE_VECTORS * LANES);
            if (type == LANNER_FLOAT64) sums.reals[i] += real_at(type, p->a, at) * (vf64)b;
            else sums.integers[i] += (uint64_t)integer_at(type, p->a, at) * (vu64)b;
        }
    }
    int64_t results[TILE_ROWS][PANEL];
    UNROLL
    for (int i = 0; i < TILE_ROWS * TILE_VECTORS; i++)
        vf32_store(&results[i / TILE_VECTORS][i % TILE_VECTORS * LANES],
                   type == LANNER_FLOAT64 ? (vf32)sums.reals[i] : (vf32)sums.integers[i]);
    for (int64_t row = 0; row < MIN(p->rows - first, TILE_ROWS); row++) {
        const int64_t at = (first + row) * p->output_pitch;
        if (type != LANNER_INT32) copy_wide((int64_t *)p->output + at, results[row], p->columns);
        else
            for (int64_t i = 0; i < p->columns; i++)
                set_integer(bits_of(type), p->output, at + i, results[row][i]);
    }
}

INLINE void multiply_type(const wide_product *given, lanner_type type) {
    const wide_product p = *given;
    for (int64_t k = 0; k < p.depth; k++)
        pack_row(p.panel + k * PANEL, &p, p.b, k * p.b_strides[0], p.b_strides[1], type);
    pack_row(p.panel + p.depth * PANEL, &p, p.bias, 0, 1, type);
    for (int64_t row = 0; row < p.rows; row += TILE_ROWS) multiply_tile(&p, row, type);
}

void KERNEL(multiply_wide)(const wide_product *product) {
    if (product->type == LANNER_FLOAT64) multiply_type(product, LANNER_FLOAT64);
    else if (product->type == LANNER_INT64) multiply_type(product, LANNER_INT64);
    else multiply_type(product, LANNER_INT32);
}
