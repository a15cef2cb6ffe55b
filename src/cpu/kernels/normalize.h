/* LayerNorm and RMSNorm along the rows of a block, and InstanceNorm down its columns. */
#ifndef LANNER_CPU_KERNELS_NORMALIZE_H
#define LANNER_CPU_KERNELS_NORMALIZE_H

#include "cpu/kernels/reduce.h"

/* The scale and the bias may be NULL. */
typedef void normalize_kernel(const row_block *block, const normalize_settings *settings,
                              const float *scale, const float *bias);
DECLARE_VARIANTS(normalize_kernel, normalize_rows);

/* The moments of columns are three rows, one after another: a centre near each mean, the shift from
 * there to the mean, and the sum of squares about the mean. */
#define MOMENT_ROWS 3

/* Writes those of the block's input. */
typedef void measure_kernel(const row_block *block);
DECLARE_VARIANTS(measure_kernel, measure_columns);

/* Each of the input's rows holds the moments of `count` numbers. Writes those of them all. */
typedef void merge_kernel(const row_block *block, int64_t count);
DECLARE_VARIANTS(merge_kernel, merge_moments);

/* (x - centre - shift) * factor, by moments that have factors in place of the squares. */
typedef void standardize_kernel(const row_block *block, const float *found);
DECLARE_VARIANTS(standardize_kernel, standardize_columns);

#endif
