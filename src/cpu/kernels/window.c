/* Depthwise and pooling kernels, vectorised over channels. */
#include "cpu/kernels/window.h"

#include "base/sizes.h"
#include "cpu/kernels/math.h"

#define MAX_SLIDING 7

INLINE vf32 low_bound(clipping clip) { return vf32_splat(clip.applies ? clip.low : -INFINITY); }
INLINE vf32 high_bound(clipping clip) { return vf32_splat(clip.applies ? clip.high : INFINITY); }

/* Walks along each line with the weights in registers. Each input is loaded once and added into
 * every output that is under way; columns of padding are simply skipped. */
INLINE void slide_lines(const sliding_window *given, int rows, int width, int stride) {
    const sliding_window area = *given;
    const int pending = (width + stride - 1) / stride;
    const vf32 low = low_bound(area.clip), high = high_bound(area.clip);
    for (int64_t channel = 0; channel < area.channels; channel += VF32_LANES) {
        const size_t lanes = lanes_at(channel, area.channels);
        const vf32 bias = area.bias ? vf32_load_partial(area.bias + channel, lanes) : (vf32){0};
        vf32 weights[MAX_SLIDING * MAX_SLIDING];
        UNROLL
        for (int i = 0; i < rows * width; i++)
            weights[i] = vf32_load(area.weights + channel * area.taps + i * VF32_LANES);

        for (int64_t y = 0; y < area.height; y++) {
            const float *line = area.input + y * area.input_line + channel;
            float *output = area.output + y * area.output_line + channel;
            vf32 sums[MAX_SLIDING]; /* the newest first */
            UNROLL
            for (int i = 0; i < pending; i++) sums[i] = bias;
            int64_t column = area.first_column;
            for (int64_t x = 1 - pending; x < area.width; x++) {
                UNROLL
                for (int phase = 0; phase < stride; phase++, column++) {
                    if ((uint64_t)column >= (uint64_t)area.input_width) continue;
                    UNROLL
                    for (int row = 0; row < rows; row++) {
                        const vf32 pixel = vf32_load_partial(
                            line + column * area.input_pixel + row * area.kernel_line, lanes);
                        UNROLL
                        for (int i = 0; i * stride + phase < width; i++)
                            sums[i] =
                                vf32_fma(pixel, weights[row * width + i * stride + phase], sums[i]);
                    }
                }
                if (x >= 0) {
                    vf32_store_partial(output, vf32_clip(sums[pending - 1], low, high), lanes);
                    output += area.output_pixel;
                }
                UNROLL
                for (int i = pending - 1; i > 0; i--) sums[i] = sums[i - 1];
                sums[0] = bias;
            }
        }
    }
}

INLINE void slide_any_rows(const sliding_window *area, int width, int stride) {
    UNROLL
    for (int rows = 1; rows <= MAX_SLIDING; rows++)
        if (rows <= width && rows == area->kernel_rows) slide_lines(area, rows, width, stride);
}

void KERNEL(slide_depthwise)(const sliding_window *area) {
    if (area->kernel_width == 7) slide_any_rows(area, 7, 1);
    else if (area->kernel_width == 5 && area->stride == 2) slide_any_rows(area, 5, 2);
    else if (area->kernel_width == 5) slide_any_rows(area, 5, 1);
    else if (area->stride == 2) slide_any_rows(area, 3, 2);
    else slide_any_rows(area, 3, 1);
}

#define PIXELS_AT_ONCE 4

INLINE void combine_pixels(const tap_run *run, int64_t first, int pixels, tap_rule rule) {
    const vf32 low = low_bound(run->clip), high = high_bound(run->clip);
    const int64_t input_step = run->input_step, output_step = run->output_step;
    for (int64_t channel = 0; channel < run->channels; channel += VF32_LANES) {
        const size_t lanes = lanes_at(channel, run->channels);
        vf32 results[PIXELS_AT_ONCE];
        UNROLL
        for (int i = 0; i < pixels; i++) results[i] = vf32_splat(rule == TAPS_MAX ? -INFINITY : 0);
        for (int64_t tap = 0; tap < run->count; tap++) {
            const float *input = run->input + (first * input_step + channel + run->offsets[tap]);
            UNROLL
            for (int i = 0; i < pixels; i++) {
                const vf32 x = vf32_load_partial(input + i * input_step, lanes);
                if (rule == TAPS_MAX) results[i] = vf32_max_or_nan(results[i], x);
                else if (rule == TAPS_SUM) results[i] += x;
                else
                    results[i] = vf32_fma(x,
                                          vf32_load(run->weights + channel * run->taps +
                                                    run->numbers[tap] * VF32_LANES),
                                          results[i]);
            }
        }
        const vf32 bias = run->bias ? vf32_load_partial(run->bias + channel, lanes) : (vf32){0};
        const vf32 factor = vf32_splat(run->factor);
        float *output = run->output + first * output_step + channel;
        UNROLL
        for (int i = 0; i < pixels; i++) {
            if (rule != TAPS_MAX)
                results[i] = vf32_clip(vf32_fma(results[i], factor, bias), low, high);
            vf32_store_partial(output + i * output_step, results[i], lanes);
        }
    }
}

INLINE void combine_run(const tap_run *given, tap_rule rule) {
    const tap_run run = *given;
    int64_t x = 0;
    for (; x + PIXELS_AT_ONCE <= run.pixels; x += PIXELS_AT_ONCE)
        combine_pixels(&run, x, PIXELS_AT_ONCE, rule);
    for (; x < run.pixels; x++) combine_pixels(&run, x, 1, rule);
}

void KERNEL(combine_taps)(const tap_run *run) {
    if (run->rule == TAPS_MAX) combine_run(run, TAPS_MAX);
    else if (run->rule == TAPS_SUM) combine_run(run, TAPS_SUM);
    else combine_run(run, TAPS_WEIGHTED);
}
