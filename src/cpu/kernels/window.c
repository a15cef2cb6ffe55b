/* Depthwise and pooling kernels, vectorised over channels. */
#include "cpu/kernels/window.h"

#include "cpu/kernels/tile.h"

#define MAX_SLIDING 7
#define MOST_LINES 2

/* One vector of channels, as the sliding loop holds it in registers. */
typedef struct {
    vf32 weights[MAX_SLIDING * MAX_SLIDING];
    vf32 sums[MOST_LINES][MAX_SLIDING]; /* of the outputs that are under way, the newest first */
    vf32 bias, low, high;
    size_t lanes;
    uintptr_t input, output; /* the input passes over padding, where no array is */
    uintptr_t input_pixel, kernel_line, output_pixel, output_line;
    int64_t column, input_width;
} slider;

/* All constants: the kernel's rows and columns, and the lines of output that are made together. */
typedef struct {
    int rows, width, stride, lines;
} slide_size;

/* Takes in one stride's columns. Each input is loaded once and added into every output that it
 * serves, and padding is simply skipped. */
INLINE void slide_once(slider *s, slide_size size, bool may_be_padding, bool stores) {
    const int rows = size.rows, width = size.width, stride = size.stride;
    const int pending = (width + stride - 1) / stride,
              input_rows = rows + (size.lines - 1) * stride;
    /* The hardware does not foresee the next vector of channels. A 3x3 kernel has no time to ask.
     */
    const bool fetches = width > 3;
    UNROLL
    for (int phase = 0; phase < stride; phase++, s->input += s->input_pixel) {
        if (may_be_padding && (uint64_t)s->column++ >= (uint64_t)s->input_width) continue;
        UNROLL
        for (int y = 0; y < input_rows; y++) {
            const float *input = (const float *)(s->input + (uintptr_t)y * s->kernel_line);
            const vf32 pixel = vf32_load_partial(input, s->lanes);
            if (fetches && y >= rows - stride) __builtin_prefetch(input + VF32_LANES);

            UNROLL
            for (int line = 0; line < size.lines; line++) {
                const int row = y - line * stride;
                UNROLL
                for (int i = 0; i * stride + phase < width; i++)
                    if (row >= 0 && row < rows)
                        s->sums[line][i] = vf32_fma(
                            pixel, s->weights[row * width + i * stride + phase], s->sums[line][i]);
            }
        }
    }
    UNROLL
    for (int line = 0; line < size.lines; line++) {
        vf32 *sums = s->sums[line];
        float *output = (float *)(s->output + (uintptr_t)line * s->output_line);
        if (stores)
            vf32_store_partial(output, vf32_clip(sums[pending - 1], s->low, s->high), s->lanes);
        if (stores && fetches) __builtin_prefetch(output + VF32_LANES, 1);

        UNROLL
        for (int i = pending - 1; i > 0; i--) sums[i] = sums[i - 1];
        sums[0] = s->bias;
    }
    if (stores) s->output += s->output_pixel;
}

/* The lines from `y` on. The first `inside` outputs of each take in no padding after their first
 * step. */
INLINE void slide_across(slider *s, const sliding_window *area, slide_size size, int64_t channel,
                         int64_t y, int64_t inside) {
    const int pending = (size.width + size.stride - 1) / size.stride;
    s->column = area->first_column;
    s->input = (uintptr_t)(area->input + y * area->input_line + channel) +
               (uintptr_t)s->column * s->input_pixel;
    s->output = (uintptr_t)(area->output + y * area->output_line + channel);
    UNROLL
    for (int i = 0; i < size.lines * pending; i++) s->sums[i / pending][i % pending] = s->bias;
    UNROLL
    for (int i = 1; i < pending; i++) slide_once(s, size, true, false);
    for (int64_t x = 0; x < inside; x++) slide_once(s, size, false, true);
    s->column += inside * size.stride;
    for (int64_t x = inside; x < area->width; x++) slide_once(s, size, true, true);
}

INLINE void slide_lines(const sliding_window *area, int rows, int width, int stride) {
    const int pending = (width + stride - 1) / stride;
    slider s;
    s.low = low_bound(area->clip);
    s.high = high_bound(area->clip);
    s.input_pixel = (uintptr_t)area->input_pixel * sizeof(float);
    s.kernel_line = (uintptr_t)area->kernel_line * sizeof(float);
    s.output_pixel = (uintptr_t)area->output_pixel * sizeof(float);
    s.output_line = (uintptr_t)area->output_line * sizeof(float);
    s.input_width = area->input_width;

    /* The outputs, from the first on, whose newest columns are all inside the line. */
    const int64_t newest = area->first_column + (int64_t)(pending - 1) * stride;
    const int64_t inside =
        newest < 0 ? 0 : clamp((area->input_width - newest) / stride, 0, area->width);
    /* Neighbouring lines share their loads, and give the multipliers more sums to work on. */
    const bool joins_lines = VECTOR_REGISTERS >= 32 && rows == 3 && width == 3 &&
                             area->input_line == stride * area->kernel_line;
    for (int64_t channel = 0; channel < area->channels; channel += VF32_LANES) {
        s.lanes = lanes_at(channel, area->channels);
        s.bias = area->bias ? vf32_load_partial(area->bias + channel, s.lanes) : (vf32){0};
        const float *weights = area->weights + channel * area->taps;
        UNROLL
        for (int i = 0; i < rows * width; i++) {
            s.weights[i] = vf32_load(weights + i * VF32_LANES);
            __builtin_prefetch(weights + (3 * area->taps + i) * VF32_LANES);
        }
        int64_t y = 0;
        for (; joins_lines && y + 2 <= area->height; y += 2)
            slide_across(&s, area, (slide_size){rows, width, stride, 2}, channel, y, inside);
        for (; y < area->height; y++)
            slide_across(&s, area, (slide_size){rows, width, stride, 1}, channel, y, inside);
    }
}

INLINE void slide_any_rows(const sliding_window *area, int width, int stride) {
    UNROLL
    for (int rows = 1; rows <= MAX_SLIDING; rows++)
        if (width <= WIDEST_SLIDE && rows <= width && rows == area->kernel_rows)
            slide_lines(area, rows, width, stride);
}

const int KERNEL(widest_slide) = WIDEST_SLIDE;

void KERNEL(slide_depthwise)(const sliding_window *area) {
    if (area->kernel_width == 7 && area->stride == 2) slide_any_rows(area, 7, 2);
    else if (area->kernel_width == 7) slide_any_rows(area, 7, 1);
    else if (area->kernel_width == 5 && area->stride == 2) slide_any_rows(area, 5, 2);
    else if (area->kernel_width == 5) slide_any_rows(area, 5, 1);
    else if (area->stride == 2) slide_any_rows(area, 3, 2);
    else slide_any_rows(area, 3, 1);
}

#define PIXELS_AT_ONCE 8

INLINE vf32 weights_at(const tap_run *run, int64_t channel, int64_t tap) {
    return vf32_load(run->weights + channel * run->taps + run->numbers[tap] * VF32_LANES);
}

INLINE vf32 add_tap(const tap_run *run, vf32 result, vf32 x, int64_t channel, int64_t tap,
                    tap_rule rule) {
    if (rule == TAPS_MAX) return vf32_max_or_nan(result, x);
    if (rule == TAPS_SUM) return result + x;
    return vf32_fma(x, weights_at(run, channel, tap), result);
}

#define NEIGHBOURS 4

/* Whether so many taps from this one on lie a pixel's step apart, and can share their loads. */
INLINE bool are_neighbours(const tap_run *run, int64_t tap) {
    bool found = tap + NEIGHBOURS <= run->count;
    UNROLL
    for (int i = 1; i < NEIGHBOURS; i++)
        found = found && run->offsets[tap + i] == run->offsets[tap] + i * run->input_step;
    return found;
}

INLINE void add_neighbours(const tap_run *run, vf32 *results, const float *input, int64_t channel,
                           int64_t tap) {
    const size_t lanes = lanes_at(channel, run->channels);
    vf32 weights[NEIGHBOURS];
    UNROLL
    for (int i = 0; i < NEIGHBOURS; i++) weights[i] = weights_at(run, channel, tap + i);
    UNROLL
    for (int x = 0; x < PIXELS_AT_ONCE + NEIGHBOURS - 1; x++) {
        const vf32 cell = vf32_load_partial(input + x * run->input_step, lanes);
        UNROLL
        for (int i = 0; i < NEIGHBOURS; i++)
            if (x >= i && x - i < PIXELS_AT_ONCE)
                results[x - i] = vf32_fma(cell, weights[i], results[x - i]);
    }
}

/* Each pixel's taps go in turn to `chains` results, so that few pixels do not wait on one. */
INLINE void combine_pixels(const tap_run *run, int64_t first, int pixels, int chains,
                           tap_rule rule) {
    const vf32 low = low_bound(run->clip), high = high_bound(run->clip);
    const int64_t input_step = run->input_step, output_step = run->output_step;
    for (int64_t channel = 0; channel < run->channels; channel += VF32_LANES) {
        const size_t lanes = lanes_at(channel, run->channels);
        vf32 results[PIXELS_AT_ONCE];
        UNROLL
        for (int i = 0; i < pixels * chains; i++)
            results[i] = vf32_splat(rule == TAPS_MAX ? -INFINITY : 0);
        for (int64_t tap = 0; tap < run->count;) {
            if (rule == TAPS_WEIGHTED && pixels == PIXELS_AT_ONCE && are_neighbours(run, tap)) {
                add_neighbours(run, results,
                               run->input + (first * input_step + channel + run->offsets[tap]),
                               channel, tap);
                tap += NEIGHBOURS;
                continue;
            }
            UNROLL
            for (int chain = 0; chain < chains; chain++, tap++) {
                if (tap == run->count) break;
                const float *input =
                    run->input + (first * input_step + channel + run->offsets[tap]);
                UNROLL
                for (int i = 0; i < pixels; i++)
                    results[chain * pixels + i] = add_tap(
                        run, results[chain * pixels + i],
                        vf32_load_partial(input + i * input_step, lanes), channel, tap, rule);
            }
        }
        UNROLL
        for (int i = pixels; i < pixels * chains; i++)
            results[i % pixels] = add_tap(run, results[i % pixels], results[i], 0, 0,
                                          rule == TAPS_MAX ? TAPS_MAX : TAPS_SUM);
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
    tap_run run = *given;
    /* Pixels that follow one another without a gap fill vectors that their few channels cannot. */
    if (rule != TAPS_WEIGHTED && !run.bias && run.channels < VF32_LANES &&
        run.input_step == run.channels && run.output_step == run.channels) {
        run.channels *= run.pixels;
        run.pixels = 1;
    }
    int64_t x = 0;
    for (; x + PIXELS_AT_ONCE <= run.pixels; x += PIXELS_AT_ONCE)
        combine_pixels(&run, x, PIXELS_AT_ONCE, 1, rule);
    for (; x + 3 <= run.pixels; x += 3) combine_pixels(&run, x, 3, 1, rule);
    for (; x < run.pixels; x++) combine_pixels(&run, x, 1, rule == TAPS_WEIGHTED ? 4 : 1, rule);
}

static void combine_any(const tap_run *run) {
    if (run->rule == TAPS_MAX) combine_run(run, TAPS_MAX);
    else if (run->rule == TAPS_SUM) combine_run(run, TAPS_SUM);
    else combine_run(run, TAPS_WEIGHTED);
}

/* With so many taps, only one vector of channels at a time stays in the first-level cache. */
#define MANY_TAPS 64

void KERNEL(combine_taps)(const tap_run *run) {
    if (run->count < MANY_TAPS || run->rule != TAPS_WEIGHTED) {
        combine_any(run);
        return;
    }
    for (int64_t channel = 0; channel < run->channels; channel += VF32_LANES) {
        tap_run part = *run;
        part.channels = (int64_t)lanes_at(channel, run->channels);
        part.input += channel;
        part.weights += channel * run->taps;
        if (part.bias) part.bias += channel;
        part.output += channel;
        combine_any(&part);
    }
}
