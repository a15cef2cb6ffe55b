/* The matmul tile, which convolution, dense layers and attention all come down to. */
#ifndef LANNER_CPU_KERNELS_PRODUCT_H
#define LANNER_CPU_KERNELS_PRODUCT_H

#include "base/machine.h"

typedef struct {
    int64_t lanes;       /* floats in a vector */
    int64_t vectors;     /* in the widest panel */
    int64_t rows;        /* in a full tile */
    int64_t paired_rows; /* in a paired one; 0 where there is none */
    int registers;
    int64_t sparse_vectors; /* the most in a row of the sparse kernel; 0 where there is none */
} tile_size;
DECLARE_VARIANTS(const tile_size, product_tile);

/* Bounds that a kernel puts on its results before it stores them. */
typedef struct {
    bool applies;
    float low, high;
} clipping;

/* Where row `i` of an input starts: by its table if it has one, else at its pitch. */
static inline int64_t row_offset(const int64_t *starts, int64_t pitch, int64_t i) {
    return starts ? starts[i] : i * pitch;
}

/* output = clip(input x weights + bias + addend), for one panel of weights. Offsets and pitches
 * count floats. The input is read where it lies, one float at a time. */
typedef struct {
    int64_t rows, depth;
    int64_t columns; /* at most a panel's */

    const float *input;
    int64_t input_pitch;
    const int64_t *input_rows; /* where each row starts; NULL for i * input_pitch */
    const int64_t *taps;       /* where each of a row's `depth` floats lies; NULL for 0, 1, 2... */
    const float *weights;      /* `depth` rows of `columns`, each padded to whole vectors */

    int64_t weight_gap; /* after each of those rows, for a plain tile with no taps and nothing
                           upcoming */

    float *output;
    int64_t output_pitch;
    const int64_t *output_rows; /* the row of output and addend for each; NULL for i */
    const float *bias;          /* may be NULL */
    const float *addend;        /* may be NULL, or the output */
    int64_t addend_pitch;
    clipping clip;

    const void *upcoming; /* to be fetched into cache meanwhile; need not exist */
    int64_t upcoming_bytes;
    bool fetches_output; /* and the addend: they are not in the first-level cache */
    int fetch_ahead;     /* by so many rows, which need not exist */
} panel_product;

typedef void panel_kernel(const panel_product *product);
DECLARE_VARIANTS(panel_kernel, multiply_panel);

/* Makes rows of a panel from a matrix that is contiguous along one of its two axes. */
typedef struct {
    float *panel;
    const void *source; /* float32, which need not be aligned */
    int64_t depth, columns, depth_stride, column_stride;
    const float *scale; /* for each column; may be NULL */
} panel_packing;

/* Returns whether every weight is finite. */
typedef bool pack_kernel(const panel_packing *packing);
DECLARE_VARIANTS(pack_kernel, pack_panel);

#endif
