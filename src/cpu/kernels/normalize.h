/* LayerNorm and RMSNorm along the rows of a block. */
#ifndef LANNER_CPU_KERNELS_NORMALIZE_H
#define LANNER_CPU_KERNELS_NORMALIZE_H

#include "cpu/kernels/reduce.h"

/* The scale and the bias may be NULL. */
typedef void normalize_kernel(const row_block *block, const normalize_settings *settings,
                              const float *scale, const float *bias);
DECLARE_VARIANTS(normalize_kernel, normalize_rows);

#endif
