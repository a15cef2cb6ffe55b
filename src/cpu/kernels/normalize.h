/* LayerNorm and RMSNorm along the rows of a block, and InstanceNorm down its columns. */
#ifndef LANNER_CPU_KERNELS_NORMALIZE_H
#define LANNER_CPU_KERNELS_NORMALIZE_H

#include "cpu/kernels/reduce.h"

/* The scale and the bias may be NULL. */
typedef void normalize_kernel(const row_block *block, const normalize_settings *settings,
                              const float *scale, const float *bias);
DECLARE_VARIANTS(normalize_kernel, normalize_rows);

/* Without scale or bias. */
typedef void normalize_columns_kernel(const row_block *block, const normalize_settings *settings);
DECLARE_VARIANTS(normalize_columns_kernel, normalize_columns);

#endif
