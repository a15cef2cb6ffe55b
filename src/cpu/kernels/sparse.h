/* Products that pass over the zeros of their input, of which a ReLU leaves half or more.
 *
 * Rows have their zeros in different places, so each is multiplied alone, by as many vectors of
 * weights as the registers hold. Every multiply-add then loads its weight. Cores do that as fast as
 * they multiply, but only from the first-level cache, so the depth is taken a span at a time. */
#ifndef LANNER_CPU_KERNELS_SPARSE_H
#define LANNER_CPU_KERNELS_SPARSE_H

#include "cpu/kernels/product.h"

/* Bit k of a span's mark is set where its input k is not zero. */
typedef uint64_t span_mark;
#define SPAN 64
#define MOST_SPARSE_VECTORS 12
#define MOST_SPARSE_PANELS 6

/* Rows of input, as in panel_product. */
typedef struct {
    int64_t count;
    const float *first;
    int64_t pitch;
    const int64_t *starts;
} input_rows;

typedef struct {
    input_rows rows;
    int64_t depth;
    span_mark *marks; /* [spans][rows] */
    /* With factors along the depth, the rows are also copied, multiplied by those. */
    const float *factors;
    float *scaled;
    int64_t scaled_pitch;
} row_marking;

/* Returns how many inputs are not zero. */
typedef int64_t marking_kernel(const row_marking *job);
DECLARE_VARIANTS(marking_kernel, mark_rows);

/* Some neighbouring panels, each as wide as the tile or one vector narrower. The wide ones are
 * listed first. */
typedef struct {
    int wide, narrow;
    const float *weights[MOST_SPARSE_PANELS];
    int64_t columns[MOST_SPARSE_PANELS]; /* where each begins, counted from the first of them */
} panel_group;

/* Adds one span's products to the sums of some rows. */
typedef struct {
    input_rows rows; /* at the span's first input */
    const span_mark *marks;
    const panel_group *group;
    int64_t first_step;              /* the panels' row for the span's first input */
    uint64_t wide_step, narrow_step; /* bytes from one input's row to the next's */
    float *sums;                     /* for each row, the group's vectors */
    bool continues;                  /* else the sums start from zero */

    /* For the last span: where the sums go, after the factors if there are any. */
    const panel_product *output;
    int64_t first_output;
    const float *column_factors;

    /* A lone row is one span of any length. It lists the inputs to take, in place of a mark, and
     * only their weights are fetched from memory. */
    const uint32_t *steps;
    int64_t step_count;

    const char *upcoming; /* as in panel_product */
    int64_t upcoming_bytes;
} sparse_product;

typedef void sparse_kernel(const sparse_product *job);
DECLARE_VARIANTS(sparse_kernel, multiply_sparse);

#endif
