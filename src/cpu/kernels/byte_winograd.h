/* Exact Winograd convolution of bytes, F(4, 3), with products of int16.
 *
 * With whole numbers in every transform the results come out 576 times too large, modulo 2^32.
 * Multiplying by the inverse of 9 leaves 64 times each, so those below 2^25 in size are exact. */
#ifndef LANNER_CPU_KERNELS_BYTE_WINOGRAD_H
#define LANNER_CPU_KERNELS_BYTE_WINOGRAD_H

#include "cpu/kernels/bytes.h"
#include "cpu/kernels/winograd.h"

#define BYTE_SIDE 6
#define BYTE_POSITIONS 36
/* Inputs are centred first, so they are at most 128 in size. */
#define MOST_COLUMN_SIZE ((1 << 25) / 128 - 1)

/* Each word of bytes becomes two of int16, `words` apart. Pitches count words. */
typedef struct {
    const winograd_tile *tiles;
    int64_t tile_count, words;
    int64_t pixel_pitch, input_width, output_width;
    const float *input;
    uint32_t padding;
    float *inputs; /* transformed: [position][tile][2 * words] */
    int64_t position_pitch, tile_pitch;
    void *products; /* room for four vectors for each position of each tile */
} byte_tiles;

/* All NULL for an instruction set with no quick product of int16. */
typedef struct {
    /* From a packed panel to [position][2 * words][width]. */
    void (*transform_weights)(const float *panel, int64_t words, int64_t width, float *transformed);
    void (*transform_inputs)(const byte_tiles *block);
    /* The job has one panel of transformed weights, and no rows. */
    void (*convolve)(const byte_tiles *block, const byte_product *job);
} byte_winograd_kernels;
DECLARE_DOT_VARIANTS(const byte_winograd_kernels, byte_winograd);

#endif
