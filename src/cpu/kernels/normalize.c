/* Normalises in three passes, so that a small spread survives a large mean. */
#include "cpu/kernels/normalize.h"

#include "cpu/kernels/math.h"

/* Floats summed in single precision before the sum joins a double. */
#define STRETCH 4096

typedef struct {
    double sum, squares;
} moments;

INLINE moments moments_about(float centre, const float *x, int64_t count, bool with_squares) {
    moments total = {0};
    for (int64_t i = 0; i < count;) {
        const int64_t end = MIN(i + STRETCH, count);
        vf32 sums[2] = {0}, squares[2] = {0};
        for (; i + 2 * VF32_LANES <= end; i += 2 * VF32_LANES) {
            UNROLL
            for (int j = 0; j < 2; j++) {
                const vf32 offset = vf32_load(x + i + j * VF32_LANES) - centre;
                sums[j] += offset;
                squares[j] = vf32_fma(offset, offset, squares[j]);
            }
        }
        for (; i < end; i += VF32_LANES) {
            const size_t lanes = lanes_at(i, end);
            const vf32 offset = vf32_select(vi32_lane_numbers() < (int32_t)lanes,
                                            vf32_load_partial(x + i, lanes) - centre, (vf32){0});
            sums[0] += offset;
            squares[0] = vf32_fma(offset, offset, squares[0]);
        }
        total.sum += vf32_sum_of_lanes(sums[0] + sums[1]);
        if (with_squares) total.squares += vf32_sum_of_lanes(squares[0] + squares[1]);
    }
    return total;
}

void KERNEL(normalize_rows)(const row_block *block, const normalize_settings *settings,
                            const float *scale, const float *bias) {
    const int64_t count = block->columns;
    const double share = 1 / (double)count;
    for (int64_t row = 0; row < block->rows; row++) {
        const float *x = block->input + row * block->input_pitch;
        float *y = block->output + row * block->output_pitch;
        const bool centred = !settings->uncentred;
        const float centre = centred ? (float)(moments_about(0, x, count, false).sum * share) : 0;
        const moments about = moments_about(centre, x, count, true);
        const double missed = centred ? about.sum * share : 0; /* what rounding left of the mean */
        const double variance = about.squares * share - missed * missed;
        const vf32 factor =
            vf32_splat(1 / sqrtf((float)(variance < 0 ? 0 : variance) + settings->epsilon));
        for (int64_t i = 0; i < count; i += VF32_LANES) {
            const size_t lanes = lanes_at(i, count);
            vf32 v = (vf32_load_partial(x + i, lanes) - centre - (float)missed) * factor;
            if (scale) v *= vf32_load_partial(scale + i, lanes);
            if (bias) v += vf32_load_partial(bias + i, lanes);
            vf32_store_partial(y + i, v, lanes);
        }
    }
}

/* Columns are taken so many vectors at a time, and summed in pieces of so many rows. */
#define STRIP 16
#define PIECE 128

typedef struct {
    vf32 sums[STRIP], squares[STRIP];
} column_moments;

static void sum_columns(const row_block *strip, const vf32 *centres, column_moments *total) {
    *total = (column_moments){0};
    for (int64_t first = 0; first < strip->rows; first += PIECE)
        for (int64_t j = 0; j * VF32_LANES < strip->columns; j++) {
            const size_t lanes = lanes_at(j * VF32_LANES, strip->columns);
            vf32 sum = {0}, squares = {0};
            for (int64_t row = first; row < MIN(first + PIECE, strip->rows); row++) {
                const float *x = strip->input + row * strip->input_pitch + j * VF32_LANES;
                const vf32 offset = vf32_load_partial(x, lanes) - centres[j];
                sum += offset;
                squares += offset * offset;
            }
            total->sums[j] += sum;
            total->squares[j] += squares;
        }
}

static void normalize_strip(const row_block *strip, const normalize_settings *settings) {
    const float share = 1 / (float)strip->rows;
    vf32 centres[STRIP] = {0}, missed[STRIP] = {0}, factors[STRIP];
    column_moments about;
    if (!settings->uncentred) {
        sum_columns(strip, centres, &about);
        for (int j = 0; j < STRIP; j++) centres[j] = about.sums[j] * share;
    }
    sum_columns(strip, centres, &about);
    for (int j = 0; j < STRIP; j++) {
        if (!settings->uncentred) missed[j] = about.sums[j] * share;
        const vf32 variance = about.squares[j] * share - missed[j] * missed[j];
        factors[j] = 1 / vf32_sqrt(vf32_max((vf32){0}, variance) + settings->epsilon);
    }
    for (int64_t row = 0; row < strip->rows; row++)
        for (int64_t j = 0, i = 0; i < strip->columns; j++, i += VF32_LANES) {
            const size_t lanes = lanes_at(i, strip->columns);
            const vf32 x = vf32_load_partial(strip->input + row * strip->input_pitch + i, lanes);
            vf32_store_partial(strip->output + row * strip->output_pitch + i,
                               (x - centres[j] - missed[j]) * factors[j], lanes);
        }
}

void KERNEL(normalize_columns)(const row_block *block, const normalize_settings *settings) {
    for (int64_t first = 0; first < block->columns; first += STRIP * VF32_LANES) {
        row_block strip = *block;
        strip.input += first;
        strip.output += first;
        strip.columns = MIN(block->columns - first, STRIP * VF32_LANES);
        normalize_strip(&strip, settings);
    }
}
