/* Keeps the sums of as many columns in registers as the rows leave room for. */
#include "cpu/kernels/thin_product.h"

#include "base/simd/simd.h"

#define MOST_SUMS (VECTOR_REGISTERS / 2)

INLINE void multiply_columns(const thin_product *p, int64_t column, int rows, int vectors,
                             size_t lanes) {
    vf32 sums[MOST_SUMS] = {0};
    const float *weights = p->weights + column;
    for (int64_t k = 0; k < p->depth; k++, weights += p->pitch) {
        UNROLL
        for (int i = 0; i < rows * vectors; i++)
            sums[i] =
                vf32_fma(vf32_splat(p->input[i / vectors * p->depth + k]),
                         vf32_load_partial(weights + i % vectors * VF32_LANES, lanes), sums[i]);
    }
    UNROLL
    for (int i = 0; i < rows * vectors; i++) {
        const int64_t at = column + i % vectors * VF32_LANES;
        if (p->bias) sums[i] += vf32_load_partial(p->bias + at, lanes);
        vf32_store_partial(p->output + i / vectors * p->pitch + at, sums[i], lanes);
    }
}

INLINE void multiply_rows(const thin_product *p, int rows) {
    const int vectors = MOST_SUMS / rows;
    int64_t column = 0;
    for (; column + vectors * VF32_LANES <= p->columns; column += vectors * VF32_LANES)
        multiply_columns(p, column, rows, vectors, VF32_LANES);
    for (; vectors > 3 && column + 3 * VF32_LANES <= p->columns; column += 3 * VF32_LANES)
        multiply_columns(p, column, rows, 3, VF32_LANES);
    for (; column < p->columns; column += VF32_LANES)
        multiply_columns(p, column, rows, 1, lanes_at(column, p->columns));
}

void KERNEL(multiply_thin)(thin_product p, int64_t rows) {
    if (rows == 1) multiply_rows(&p, 1);
    else if (rows == 2) multiply_rows(&p, 2);
    else if (rows == 3) multiply_rows(&p, 3);
    else multiply_rows(&p, MOST_THIN_ROWS);
}
