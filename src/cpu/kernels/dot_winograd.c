/* The transforms and products of Winograd convolution on bytes, at the points 0, 1, -1, 2, -2 and
 * infinity. All of it is on unsigned lanes, which wrap around. */
#include "cpu/kernels/byte_panel.h"
#include "cpu/kernels/byte_winograd.h"

#ifdef HAS_SHORTS_DOT
#define TILE_DOT shorts_dot
#define MOST_SUMS (VECTOR_REGISTERS * 3 / 4)
#include "cpu/kernels/integer_tile.h"

#define OUTPUTS 4
#define INVERSE_OF_NINE 0x38e38e39u

static void transform_weight_line(const vu16 *g, vu16 *result, int64_t step) {
    const vu16 line[] = {g[0],
                         g[0] + g[1] + g[2],
                         g[0] - g[1] + g[2],
                         g[0] + 2 * g[1] + 4 * g[2],
                         g[0] - 2 * g[1] + 4 * g[2],
                         g[2]};
    for (int i = 0; i < BYTE_SIDE; i++) result[i * step] = line[i];
}

static void transform_weights(const float *panel, int64_t words, int64_t width,
                              float *transformed) {
    for (int64_t k = 0; k < 2 * words; k++) {
        for (int64_t j = 0; j < width; j += VF32_LANES) {
            vu16 taps[9], half[BYTE_SIDE * 3], whole[BYTE_POSITIONS];
            for (int i = 0; i < 9; i++) {
                const vi32 bytes = vi32_load(panel + (k % words * 9 + i) * width + j);
                taps[i] = (vu16)(k < words ? even_signed(bytes) : odd_signed(bytes));
            }
            for (int64_t y = 0; y < 3; y++) transform_weight_line(taps + 3 * y, half + y, 3);
            for (int64_t x = 0; x < BYTE_SIDE; x++)
                transform_weight_line(half + 3 * x, whole + x, BYTE_SIDE);
            for (int i = 0; i < BYTE_POSITIONS; i++)
                vi32_store(transformed + (2 * words * i + k) * width + j, (vi32)whole[i]);
        }
    }
}

INLINE void transform_input_line(const vu16 *d, vu16 *result) {
    const vu16 near_even = d[4] - (d[2] << 2), near_odd = d[3] - (d[1] << 2),
               far_even = d[4] - d[2], far_odd = d[3] - d[1];
    result[0] = ((d[0] - d[2]) << 2) + far_even;
    result[1] = near_even + near_odd;
    result[2] = near_even - near_odd;
    result[3] = far_even + (far_odd << 1);
    result[4] = far_even - (far_odd << 1);
    result[5] = d[5] - d[3] - (far_odd << 2);
}

/* For up to a vector of words of one tile. */
INLINE void transform_tile(const byte_tiles *block, const winograd_tile *tile, int64_t word,
                           float *target) {
    const size_t lanes = lanes_at(word, block->words);
    vu16 half[2][BYTE_SIDE][BYTE_SIDE];
    for (int y = 0; y < BYTE_SIDE; y++) {
        const int64_t start = tile->input + y * block->input_width * block->pixel_pitch + word;
        const int right = y >= tile->top && y < tile->bottom ? tile->right : 0;
        vu16 lines[2][BYTE_SIDE];
        UNROLL
        for (int x = 0; x < BYTE_SIDE; x++) {
            const vi32 bytes = x >= tile->left && x < right
                                   ? (vi32)vf32_load_partial(
                                         block->input + (start + x * block->pixel_pitch), lanes)
                                   : vi32_splat((int32_t)block->padding);
            lines[0][x] = (vu16)even_unsigned(bytes) - 128;
            lines[1][x] = (vu16)odd_unsigned(bytes) - 128;
        }
        transform_input_line(lines[0], half[0][y]);
        transform_input_line(lines[1], half[1][y]);
    }
    for (int part = 0; part < 2; part++, target += block->words) {
        for (int x = 0; x < BYTE_SIDE; x++) {
            vu16 column[BYTE_SIDE], result[BYTE_SIDE];
            UNROLL
            for (int y = 0; y < BYTE_SIDE; y++) column[y] = half[part][y][x];
            transform_input_line(column, result);
            UNROLL
            for (int y = 0; y < BYTE_SIDE; y++)
                vf32_store_partial(target + (y * BYTE_SIDE + x) * block->position_pitch,
                                   (vf32)result[y], lanes);
        }
    }
}

static void transform_inputs(const byte_tiles *given) {
    const byte_tiles block = *given;
    for (int64_t i = 0; i < block.tile_count; i++)
        for (int64_t word = 0; word < block.words; word += VF32_LANES)
            transform_tile(&block, &block.tiles[i], word,
                           block.inputs + i * block.tile_pitch + word);
}

/* Gives 24 times the outputs. */
INLINE void transform_output_line(const vu32 *m, vu32 *result) {
    const vu32 near_sum = (m[1] + m[2]) << 2, near_difference = (m[1] - m[2]) << 2,
               far_sum = m[3] + m[4], far_difference = (m[3] - m[4]) << 1;
    result[0] = 6 * m[0] - near_sum + far_sum;
    result[1] = far_difference - near_difference;
    result[2] = (far_sum << 2) - near_sum;
    result[3] = (far_difference << 2) - near_difference + 24 * m[5];
}

/* For vector `j` of one tile, whose positions lie `pitch` apart. */
static void transform_outputs(row_sums *products, int64_t pitch, int j, vu32 start,
                              row_sums *sums) {
    vu32 half[OUTPUTS][BYTE_SIDE];
    UNROLL
    for (int x = 0; x < BYTE_SIDE; x++) {
        vu32 column[BYTE_SIDE], result[OUTPUTS];
        UNROLL
        for (int y = 0; y < BYTE_SIDE; y++)
            column[y] = (vu32)products[(y * BYTE_SIDE + x) * pitch][j];
        transform_output_line(column, result);
        UNROLL
        for (int y = 0; y < OUTPUTS; y++) half[y][x] = result[y];
    }
    UNROLL
    for (int y = 0; y < OUTPUTS; y++) {
        vu32 line[OUTPUTS];
        transform_output_line(half[y], line);
        UNROLL
        for (int x = 0; x < OUTPUTS; x++)
            sums[y * OUTPUTS + x][j] =
                (vi32)((vu32)((vi32)(line[x] * INVERSE_OF_NINE) >> 6) + start);
    }
}

static void multiply_positions(const byte_tiles *block, const float *weights, int vectors) {
    static const row_sums zeros;
    const int64_t words = 2 * block->words * vectors * VF32_LANES;
    panel_product panel = {block->tile_count,
                           2 * block->words,
                           .input_pitch = block->tile_pitch,
                           .weights = weights,
                           .upcoming = weights + words,
                           .upcoming_bytes = words * WORD_BYTES};
    const tiling whole = plan_tiles(&panel, vectors);
    for (int64_t position = 0; position < BYTE_POSITIONS; position++, panel.weights += words) {
        row_sums *products = (row_sums *)block->products + position * (block->tile_count | 1);
        tiling plan = whole;
        plan.upcoming = (uintptr_t)(panel.weights + words);
        panel.input = block->inputs + position * block->position_pitch;
        for (int64_t first = 0, rows; first < panel.rows; first += rows) {
            rows = next_height(&plan);
            sum_next_tile(&plan, &panel, zeros, products + first, first, vectors);
        }
    }
}

static void convolve(const byte_tiles *block, const byte_product *given) {
    int64_t places[OUTPUTS * OUTPUTS];
    byte_product job = *given;
    job.panel.output_rows = places;
    job.input_zero += DOT_INPUT_SHIFT - 128;
    panel_state state;
    const int vectors = DOT_KERNEL(begin_panel)(&job, &state);
    multiply_positions(block, job.panel.weights, vectors);
    for (int64_t i = 0; i < block->tile_count; i++) {
        const winograd_tile *tile = &block->tiles[i];
        row_sums sums[OUTPUTS * OUTPUTS];
        for (int j = 0; j < vectors; j++)
            transform_outputs((row_sums *)block->products + i, block->tile_count | 1, j,
                              (vu32)state.starts[j], sums);
        UNROLL
        for (int k = 0; k < OUTPUTS * OUTPUTS; k++)
            places[k] = tile->pixel + k / OUTPUTS * block->output_width + k % OUTPUTS;
        if (tile->width == OUTPUTS) state.finish(&state, sums, 0, OUTPUTS * tile->height);
        for (int64_t y = 0; tile->width < OUTPUTS && y < tile->height; y++)
            state.finish(&state, sums + y * OUTPUTS, y * OUTPUTS, tile->width);
    }
}

const byte_winograd_kernels DOT_KERNEL(byte_winograd) = {transform_weights, transform_inputs,
                                                         convolve};
#else
const byte_winograd_kernels DOT_KERNEL(byte_winograd) = {0};
#endif
