/* Weights in 16 bits, and the tile that multiplies bfloat16 pairs. */
#ifndef LANNER_CPU_KERNELS_HALVES_H
#define LANNER_CPU_KERNELS_HALVES_H

#include "cpu/kernels/product.h"

/* Rows of a panel in both forms. A vector of words holds a vector of one channel's weights and the
 * same of the next channel's: side by side in each word if they are bfloat16, else one after the
 * other. */
typedef struct {
    float *words, *floats;
    int64_t rows;           /* of floats: an even number of channels' */
    int64_t channel_floats; /* from one channel to the next */
    int64_t width;
    bool is_ieee;
    /* For IEEE halves, a power of two that brings the panel into their range: narrowing sets it. */
    float *factor;
} half_panel;

typedef void half_kernel(const half_panel *part);
DECLARE_VARIANTS(half_kernel, narrow_panel);
DECLARE_VARIANTS(half_kernel, widen_panel);

/* Multiplies one row by a panel of one tap, widening it in registers. The sums go to `floats`. */
typedef void half_row_kernel(const half_panel *part, const float *row);
DECLARE_VARIANTS(half_row_kernel, multiply_half_row);

/* From rows of floats, an even number in each, to rows of bfloat16 pairs. */
typedef struct {
    int64_t rows, words;
    const float *input;
    int64_t input_pitch;
    const int64_t *input_rows; /* as in panel_product */
    float *output;
    int64_t output_pitch;
} row_narrowing;

/* For CPUs with bfloat16 instructions. The product's input and weights are pairs. */
typedef struct {
    void (*narrow_rows)(const row_narrowing *job);
    panel_kernel *multiply;
} bfloat_kernels;

#if defined(__x86_64__)
extern const bfloat_kernels bfloat_kernels_dot_avx512;
#define BFLOAT_KERNELS (&bfloat_kernels_dot_avx512)
#else
#define BFLOAT_KERNELS ((const bfloat_kernels *)NULL)
#endif

#endif
