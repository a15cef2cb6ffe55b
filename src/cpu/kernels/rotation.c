/* Turns pairs of floats, in one pass. */
#include "cpu/kernels/rotation.h"

#include "base/simd/simd.h"

INLINE void turn_halves(float *const *row, int64_t pairs) {
    for (int64_t i = 0; i < pairs; i += VF32_LANES) {
        const size_t lanes = lanes_at(i, pairs);
        const vf32 a = vf32_load_partial(row[ROTATED] + i, lanes),
                   b = vf32_load_partial(row[ROTATED] + pairs + i, lanes),
                   cosine = vf32_load_partial(row[COSINES] + i, lanes),
                   sine = vf32_load_partial(row[SINES] + i, lanes);
        vf32_store_partial(row[ROTATION_OUTPUT] + i, a * cosine - b * sine, lanes);
        vf32_store_partial(row[ROTATION_OUTPUT] + pairs + i, b * cosine + a * sine, lanes);
    }
}

INLINE void turn_neighbours(float *const *row, int64_t pairs) {
    for (int64_t i = 0; i < 2 * pairs; i += VF32_LANES) {
        const size_t lanes = lanes_at(i, 2 * pairs), angles = lanes_at(i / 2, pairs);
        const vf32 x = vf32_load_partial(row[ROTATED] + i, lanes),
                   cosine = vf32_load_partial(row[COSINES] + i / 2, angles),
                   sine = vf32_load_partial(row[SINES] + i / 2, angles);
        vf32_store_partial(
            row[ROTATION_OUTPUT] + i,
            x * vf32_zip_low(cosine, cosine) + vf32_swap(x, 1) * vf32_zip_low(-sine, sine), lanes);
    }
}

void KERNEL(rotate_rows)(const rotated_rows *given) {
    const rotated_rows block = *given;
    for (int64_t i = 0; i < block.rows; i++) {
        float *row[ROTATION_OPERAND_COUNT];
        UNROLL
        for (int j = 0; j < ROTATION_OPERAND_COUNT; j++)
            row[j] = block.data[j] + i * block.pitches[j];
        if (block.interleaved) turn_neighbours(row, block.pairs);
        else turn_halves(row, block.pairs);
    }
}
