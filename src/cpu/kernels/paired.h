/* The paired inner product, for CPUs whose adders stand idle beside their multipliers.
 *
 * (a0 + b1) * (a1 + b0) is a0 b0 + a1 b1, plus a term of the row alone and one of the column alone,
 * which are taken off once (Winograd, 1968). Pairing the first two steps of every three keeps both
 * kinds of unit busy. */
#ifndef LANNER_CPU_KERNELS_PAIRED_H
#define LANNER_CPU_KERNELS_PAIRED_H

#include "base/sizes.h"
#include "cpu/kernels/product.h"

/* The depth goes in chunks of at most so many triples, so that a panel's stays in the first-level
 * cache. The last chunk also takes the one or two steps that may be left. */
#define PAIRED_TRIPLES 64
/* A chunk of a prepared row, which ends with the row's own term and the inverse of its scale. */
#define PAIRED_PITCH (3 * PAIRED_TRIPLES + 16)
/* Chunks that are prepared together, and share a row's scale. */
#define PAIRED_SLAB 4
/* A product has at least so many rows, and its panel at least two vectors. */
#define LEAST_PAIRED_ROWS 4

static inline int64_t chunk_count(int64_t depth) { return divide_up(depth / 3, PAIRED_TRIPLES); }
static inline int64_t chunk_start(int64_t depth, int64_t chunk) {
    return chunk >= chunk_count(depth) ? depth : depth / 3 * chunk / chunk_count(depth) * 3;
}

/* What one pass over a panel finds. The arrays are added to. */
typedef struct {
    const float *weights;
    int64_t depth, width;
    float *column_terms; /* `width` for each chunk */
    float *row_squares;  /* a vector for each row, whose lanes are to be summed */
    float *column_squares, *column_magnitudes;
} panel_survey;

/* Rows of an input, to be scaled by powers of two until they are as large as the weights. */
typedef struct {
    const float *input;
    int64_t rows, pitch, depth, first_chunk, end_chunk;
    float weight_square;     /* the mean square of all the weights */
    const float *row_shares; /* that of each row of them, as a multiple */
    float *prepared;         /* [chunks][rows][PAIRED_PITCH] */
} paired_rows;

/* All NULL for instruction sets without the registers. */
typedef struct {
    void (*survey)(const panel_survey *panel);
    /* Prepares the finite rows on which pairing loses no accuracy, and returns how many. `order`
     * lists those rows and then the others. */
    int64_t (*prepare)(const paired_rows *rows, int64_t *order);
    /* For one chunk, whose prepared rows are the input. Takes no table of them or of taps. */
    void (*multiply)(const panel_product *product, const float *column_terms);
} paired_kernels;
DECLARE_VARIANTS(const paired_kernels, paired_product);

#endif
