/* Products and depthwise windows of bytes. */
#include "cpu/kernels/byte_panel.h"

#define TILE_DOT bytes_dot
/* Without a dot product, each operand takes two registers. */
#ifdef LANNER_DOT
#define MOST_SUMS (VECTOR_REGISTERS * 3 / 4)
#else
#define MOST_SUMS (VECTOR_REGISTERS / 2)
#endif
#include "cpu/kernels/integer_tile.h"

#ifndef LANNER_DOT
const int64_t KERNEL(byte_tile_vectors) = MOST_VECTORS;
#endif

/* Takes the weights' zero points out of a row, given the sums of its inputs. */
static void remove_weight_zeros(const byte_product *job, vi32 *sums, const vi32 *input_sums) {
    for (int64_t at = 0, j = 0; at < job->panel.columns; at += VF32_LANES, j++) {
        const vf32 zeros =
            vf32_load_partial(job->weight_zeros + at, lanes_at(at, job->panel.columns));
        sums[j] = less_product(sums[j], (vi32)zeros, input_sums[j]);
    }
}

static void remove_row_sums(const byte_product *job, row_sums *sums, int64_t first, int rows) {
    for (int i = 0; i < rows; i++) {
        const vi32 total = vi32_splat(job->row_sums[first + i]);
        remove_weight_zeros(job, sums[i], (row_sums){total, total, total, total});
    }
}

/* The hardware does not foresee rows that lie far apart. */
static void fetch_rows(const byte_product *job, int64_t first, int rows) {
    const panel_product *panel = &job->panel;
    const int64_t size = job->epilogue->result == BYTES_OUT ? 1 : WORD_BYTES,
                  added_size = job->epilogue->residual_is_bytes ? 1 : WORD_BYTES;
    for (int64_t i = first; i < first + rows; i++) {
        const int64_t row = panel->output_rows ? panel->output_rows[i] : i;
        for (int64_t at = 0; at < panel->columns * size; at += CACHE_LINE)
            __builtin_prefetch((char *)panel->output + row * panel->output_pitch * size + at, 1);
        for (int64_t at = 0; panel->addend && at < panel->columns * added_size; at += CACHE_LINE)
            __builtin_prefetch((const char *)panel->addend +
                               row * panel->addend_pitch * added_size + at);
    }
}

void DOT_KERNEL(multiply_bytes)(const byte_product *job) {
    const panel_product *panel = &job->panel;
    panel_state state;
    const int vectors = DOT_KERNEL(begin_panel)(job, &state);
    tiling plan = plan_tiles(panel, vectors);
    for (int64_t first = 0; first < panel->rows;) {
        const int rows = next_height(&plan);
        row_sums sums[MOST_ROWS];
        if (panel->fetches_output) fetch_rows(job, first, rows);
        sum_next_tile(&plan, panel, state.starts, sums, first, vectors);
        if (job->row_sums) remove_row_sums(job, sums, first, rows);
        state.finish(&state, sums, first, rows);
        first += rows;
    }
}

/* Adds up the taps of one pixel. Past the last, any bytes do: their weights are zero. Without
 * `weights`, the others are 1. */
static void sum_taps(const panel_product *panel, vi32 *sums, int64_t row, const float *weights,
                     int vectors) {
    const float *pixel = input_row(panel, row);
    for (int64_t tap = 0; tap < panel->depth; tap += 4) {
        const int64_t count = MIN(panel->depth - tap, 4);
        vi32 x[4];
        UNROLL
        for (int i = 0; i < 4; i++)
            x[i] =
                bytes_load(pixel + panel->taps[tap + (i < count ? i : 0)], (size_t)panel->columns);
        bytes_interleave(x);
        UNROLL
        for (int j = 0; j < 4; j++)
            if (j < vectors)
                sums[j] =
                    bytes_dot(sums[j], x[j],
                              weights ? vi32_load(weights + (tap / 4 * vectors + j) * VF32_LANES)
                                      : vi32_splat(0x01010101 >> 8 * (4 - count)));
    }
}

static void finish_pixels(const panel_state *state, row_sums *sums, int64_t first, int rows) {
    const byte_product *job = state->job;
    for (int i = 0; job->weight_zeros && i < rows; i++) {
        const vi32 start =
            vi32_splat((DOT_INPUT_SHIFT - job->input_zero) * (int32_t)job->panel.depth);
        row_sums totals = {start, start, start, start};
        sum_taps(&job->panel, totals, first + i, NULL, 4);
        remove_weight_zeros(job, sums[i], totals);
    }
    state->finish(state, sums, first, rows);
}

#define PIXELS_AT_ONCE 16

void DOT_KERNEL(convolve_byte_channels)(const byte_product *job) {
    panel_state state;
    const int vectors = DOT_KERNEL(begin_panel)(job, &state);
    for (int64_t first = 0; first < job->panel.rows; first += PIXELS_AT_ONCE) {
        const int rows = (int)MIN(PIXELS_AT_ONCE, job->panel.rows - first);
        row_sums sums[PIXELS_AT_ONCE];
        for (int i = 0; i < rows; i++) {
            memcpy(sums[i], state.starts, sizeof state.starts);
            sum_taps(&job->panel, sums[i], first + i, job->panel.weights, vectors);
        }
        finish_pixels(&state, sums, first, rows);
    }
}

/* Three pixels, one above another, with a word for each channel. */
INLINE void load_column(vi32 *words, const float *top, int64_t line, size_t channels) {
    UNROLL
    for (int i = 0; i < 3; i++) words[i] = bytes_load(top + i * line, channels);
    words[3] = words[2];
    bytes_interleave(words);
}

/* A window takes over the columns that it shares with the one before. */
INLINE void slide_pixels(const panel_state *state, row_sums *results, int64_t first, int rows,
                         int vectors) {
    const panel_product panel = state->job->panel;
    const int64_t step = panel.taps[1], line = panel.taps[3];
    row_sums columns[3] = {0}, weights[3];
    UNROLL
    for (int k = 0; k < 3 * vectors; k++)
        weights[k / vectors][k % vectors] = vi32_load(panel.weights + k * VF32_LANES);
    const float *previous = input_row(&panel, first);
    for (int i = 0; i < rows; i++) {
        const float *pixel = input_row(&panel, first + i);
        const int64_t moved = i ? pixel - previous : -1;
        previous = pixel;
        UNROLL
        for (int j = 0; j < 4; j++) {
            if (moved == step) columns[0][j] = columns[1][j], columns[1][j] = columns[2][j];
            else columns[0][j] = columns[2][j];
        }
        if (moved != step && moved != 2 * step)
            load_column(columns[0], pixel, line, (size_t)panel.columns);
        if (moved != step) load_column(columns[1], pixel + step, line, (size_t)panel.columns);
        load_column(columns[2], pixel + 2 * step, line, (size_t)panel.columns);
        UNROLL
        for (int j = 0; j < vectors; j++) {
            vi32 sum = state->starts[j];
            UNROLL
            for (int k = 0; k < 3; k++) sum = bytes_dot(sum, columns[k][j], weights[k][j]);
            results[i][j] = sum;
        }
    }
}

void DOT_KERNEL(slide_byte_channels)(const byte_product *job) {
    panel_state state;
    const int count = DOT_KERNEL(begin_panel)(job, &state);
    for (int64_t first = 0; first < job->panel.rows; first += PIXELS_AT_ONCE) {
        const int rows = (int)MIN(PIXELS_AT_ONCE, job->panel.rows - first);
        row_sums sums[PIXELS_AT_ONCE];
        UNROLL
        for (int vectors = 1; vectors <= 4; vectors++)
            if (vectors == count) slide_pixels(&state, sums, first, rows, vectors);
        finish_pixels(&state, sums, first, rows);
    }
}
