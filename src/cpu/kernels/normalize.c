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

/* Columns are summed in pieces of so many rows, by so many chains of additions. */
#define PIECE 256
#define CHAINS 4

typedef struct {
    vf32 sums, squares;
} column_sums;

INLINE column_sums sum_about(vf32 centre, const float *x, int64_t rows, int64_t pitch,
                             size_t lanes) {
    column_sums total = {0};
    for (int64_t row = 0; row < rows;) {
        const int64_t end = MIN(row + PIECE, rows);
        column_sums chains[CHAINS] = {0};
        for (; row < end; row += CHAINS) {
            UNROLL
            for (int i = 0; i < CHAINS; i++) {
                if (row + i >= end) break;
                const vf32 offset = vf32_load_partial(x + (row + i) * pitch, lanes) - centre;
                chains[i].sums += offset;
                chains[i].squares = vf32_fma(offset, offset, chains[i].squares);
            }
        }
        total.sums += (chains[0].sums + chains[1].sums) + (chains[2].sums + chains[3].sums);
        total.squares +=
            (chains[0].squares + chains[1].squares) + (chains[2].squares + chains[3].squares);
    }
    return total;
}

INLINE void store_moments(const row_block *block, int64_t column, const vf32 *parts) {
    UNROLL
    for (int i = 0; i < MOMENT_ROWS; i++)
        vf32_store_partial(block->output + i * block->columns + column, parts[i],
                           lanes_at(column, block->columns));
}

void KERNEL(measure_columns)(const row_block *block) {
    const float share = 1 / (float)block->rows;
    for (int64_t i = 0; i < block->columns; i += VF32_LANES) {
        const size_t lanes = lanes_at(i, block->columns);
        const vf32 centre =
            sum_about((vf32){0}, block->input + i, block->rows, block->input_pitch, lanes).sums *
            share;
        const column_sums about =
            sum_about(centre, block->input + i, block->rows, block->input_pitch, lanes);
        const vf32 shift = about.sums * share;
        store_moments(
            block, i,
            (vf32[]){centre, shift, vf32_max((vf32){0}, about.squares - about.sums * shift)});
    }
}

/* From `centre` to the mean of the moments at `x`. */
INLINE vf32 shift_from(vf32 centre, const float *x, int64_t columns, size_t lanes) {
    return vf32_load_partial(x, lanes) - centre + vf32_load_partial(x + columns, lanes);
}

void KERNEL(merge_moments)(const row_block *block, int64_t count) {
    const int64_t rows = block->rows, pitch = block->input_pitch, columns = block->columns;
    for (int64_t i = 0; i < columns; i += VF32_LANES) {
        const size_t lanes = lanes_at(i, columns);
        const float *x = block->input + i;
        const vf32 centre = sum_about((vf32){0}, x, rows, pitch, lanes).sums / (float)rows;
        vf32 shift = {0}, between = {0};
        for (int64_t row = 0; row < rows; row++)
            shift += shift_from(centre, x + row * pitch, columns, lanes);
        shift /= (float)rows;
        for (int64_t first = 0; first < rows; first += PIECE) {
            vf32 piece = {0};
            for (int64_t row = first; row < MIN(first + PIECE, rows); row++) {
                const vf32 apart = shift_from(centre, x + row * pitch, columns, lanes) - shift;
                piece = vf32_fma(apart, apart, piece);
            }
            between += piece;
        }
        const vf32 within = sum_about((vf32){0}, x + 2 * columns, rows, pitch, lanes).sums;
        store_moments(block, i, (vf32[]){centre, shift, within + between * (float)count});
    }
}

void KERNEL(standardize_columns)(const row_block *given, const float *found) {
    const row_block block = *given;
    for (int64_t row = 0; row < block.rows; row++)
        for (int64_t i = 0; i < block.columns; i += VF32_LANES) {
            const size_t lanes = lanes_at(i, block.columns);
            const vf32 x = vf32_load_partial(block.input + row * block.input_pitch + i, lanes) -
                           vf32_load_partial(found + i, lanes) -
                           vf32_load_partial(found + block.columns + i, lanes);
            vf32_store_partial(block.output + row * block.output_pitch + i,
                               x * vf32_load_partial(found + 2 * block.columns + i, lanes), lanes);
        }
}
