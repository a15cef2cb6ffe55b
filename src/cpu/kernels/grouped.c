/* Convolution whose square groups are narrower than a vector.
 *
 * Each lane multiplies its own input by the weights for every output of its group, into as many
 * sums. Sum r holds what lane i gives to the output in lane i ^ r, so no lane moves until the end.
 */
#include "cpu/kernels/math.h"
#include "cpu/kernels/window.h"

#include "base/sizes.h"

#define MOST_SUMS (VECTOR_REGISTERS * 3 / 4)
#define MOST_PIXELS 6

INLINE void combine_pixels(const tap_run *run, int64_t first, int64_t channel, int pixels,
                           int size) {
    const size_t lanes = lanes_at(channel, run->channels);
    vf32 sums[MOST_PIXELS][VF32_LANES / 2];
    UNROLL
    for (int i = 0; i < pixels * size; i++) sums[i / size][i % size] = (vf32){0};
    for (int64_t tap = 0; tap < run->count; tap++) {
        const float *input = run->input + (first * run->input_step + channel + run->offsets[tap]);
        const float *weights =
            run->weights + channel * run->taps + run->numbers[tap] * size * VF32_LANES;
        vf32 x[MOST_PIXELS];
        UNROLL
        for (int i = 0; i < pixels; i++)
            x[i] = vf32_load_partial(input + i * run->input_step, lanes);
        UNROLL
        for (int r = 0; r < size; r++) {
            const vf32 weight = vf32_load(weights + r * VF32_LANES);
            UNROLL
            for (int i = 0; i < pixels; i++) sums[i][r] = vf32_fma(x[i], weight, sums[i][r]);
        }
    }
    UNROLL
    for (int i = 0; i < pixels; i++) {
        UNROLL
        for (int r = size - 1; r > 0; r--) {
            const int bit = r >= 4 ? 4 : r >= 2 ? 2 : 1;
            sums[i][r - bit] += vf32_swap(sums[i][r], bit);
        }
        if (run->bias) sums[i][0] += vf32_load_partial(run->bias + channel, lanes);
        if (run->clip.applies)
            sums[i][0] =
                vf32_clip(sums[i][0], vf32_splat(run->clip.low), vf32_splat(run->clip.high));
        vf32_store_partial(run->output + (first + i) * run->output_step + channel, sums[i][0],
                           lanes);
    }
}

INLINE void combine_run(const tap_run *given, int size) {
    const tap_run run = *given;
    const int most = MIN(MOST_SUMS / size, MOST_PIXELS);
    for (int64_t channel = 0; channel < run.channels; channel += VF32_LANES) {
        int64_t x = 0;
        for (; x + most <= run.pixels; x += most) combine_pixels(&run, x, channel, most, size);
        for (; x + 2 <= run.pixels; x += 2) combine_pixels(&run, x, channel, 2, size);
        if (x < run.pixels) combine_pixels(&run, x, channel, 1, size);
    }
}

void KERNEL(combine_groups)(const tap_run *run) {
    if (VF32_LANES > 8 && run->group_size == 8) combine_run(run, 8);
    else if (VF32_LANES > 4 && run->group_size == 4) combine_run(run, 4);
    else combine_run(run, 2);
}
