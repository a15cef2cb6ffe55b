/* Products of a few rows. These are bound by reading the weights, which are therefore used as they
 * lie. */
#ifndef LANNER_CPU_KERNELS_THIN_PRODUCT_H
#define LANNER_CPU_KERNELS_THIN_PRODUCT_H

#include "base/machine.h"

#define MOST_THIN_ROWS 4

/* output = input x weights + bias. The output's rows are as far apart as the weights'. */
typedef struct {
    float *output;
    const float *input, *weights, *bias;
    int64_t depth, columns, pitch;
} thin_product;

typedef void thin_product_kernel(thin_product product, int64_t rows);
DECLARE_VARIANTS(thin_product_kernel, multiply_thin);

#endif
