/* Layers on 8-bit integers. Four channels make a word, which takes the place of the float tile's
 * float, so the same loops and tables drive both. */
#ifndef LANNER_CPU_KERNELS_BYTES_H
#define LANNER_CPU_KERNELS_BYTES_H

#include "cpu/kernels/product.h"

#define WORD_BYTES 4

/* round(y) + zero, with y first kept within low..high. */
typedef struct {
    float low, high;
    int32_t zero;
    int32_t ties_away; /* 1 or 0 */
} byte_rounding;

typedef enum { SUMS_OUT, FLOATS_OUT, BYTES_OUT } byte_result;

/* What becomes of the sums, with every scale that follows a term multiplied into its factor:
 *
 *   y = (sum * scale + bias) * factor
 *   y = round(y) * rounded_factor, if `rounds`, with no zero added
 *   y = y + shift + residual * residual_factor
 *   y is rounded to a byte, or as a float only kept within its bounds */
typedef struct {
    byte_result result;
    bool rounds, residual_is_bytes;
    float factor, rounded_factor, shift, residual_factor;
    byte_rounding first, last;
} byte_epilogue;

typedef struct {
    /* Its input and weights are words. Its output and addend, and their pitches, are in the
     * epilogue's types. */
    panel_product panel;
    const byte_epilogue *epilogue;
    int32_t input_zero;
    float input_scale;
    const float *scales;
    const int32_t *column_sums; /* of the weights */
    /* Where the weights have zero points: those, weights of 1 for a single column, and for a
     * product each row's sum with them. Else NULL. */
    const int32_t *weight_zeros, *ones, *row_sums;
} byte_product;

typedef void byte_kernel(const byte_product *job);
DECLARE_DOT_VARIANTS(byte_kernel, multiply_bytes);
/* These two take the input at the panel's first channel, and `depth` taps of it. The panel may have
 * four vectors. The first's weights have four taps in a word; the second needs only `panel`. */
DECLARE_DOT_VARIANTS(byte_kernel, convolve_byte_channels);
DECLARE_VARIANTS(byte_kernel, pool_bytes);
/* The first of those for a 3x3 window, whose weights have a word for each of its columns. */
DECLARE_DOT_VARIANTS(byte_kernel, slide_byte_channels);

/* Vectors in the widest panel of multiply_bytes(). */
DECLARE_VARIANTS(const int64_t, byte_tile_vectors);

/* Makes a panel from rows of bytes, at run time. */
typedef struct {
    int32_t *panel, *column_sums; /* the second has room for whole vectors */
    const uint8_t *source;
    int64_t depth, columns, pitch;
    bool is_unsigned; /* 128 is then taken from each */
} byte_packing;

typedef void byte_packing_kernel(const byte_packing *job);
DECLARE_VARIANTS(byte_packing_kernel, pack_byte_panel);

/* One tensor of a conversion. */
typedef struct {
    void *data; /* NULL for an absent one */
    int64_t pitch;
    bool is_bytes; /* else float32 */
    float scale;
    int32_t zero;
} converted_side;

/* output = inputs[0] + inputs[1], with the reference's own arithmetic. */
typedef struct {
    int64_t rows, columns;
    converted_side inputs[2], output;
    byte_rounding rounding;
    bool divides;
} byte_conversion;

typedef void conversion_kernel(const byte_conversion *job);
DECLARE_VARIANTS(conversion_kernel, convert_bytes);
/* From `rows` planes of floats, at most four, to a word for each of their `columns` pixels. */
DECLARE_VARIANTS(conversion_kernel, quantize_planes);
/* Reads only the pitches and the data. */
DECLARE_VARIANTS(conversion_kernel, flip_bytes);
/* Writes each row's least and greatest of its floats and zero. */
DECLARE_VARIANTS(conversion_kernel, find_row_ranges);

#endif
