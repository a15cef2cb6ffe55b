/* Matrix products of float64, and of integers of 32 and 64 bits, which wrap around. */
#ifndef LANNER_CPU_KERNELS_WIDE_PRODUCT_H
#define LANNER_CPU_KERNELS_WIDE_PRODUCT_H

#include "base/machine.h"

/* Strides count elements, by row and then by column. There is at most a panel of columns: half as
 * many as one of floats has. */
typedef struct {
    lanner_type type; /* float64, int64 or int32 */
    int64_t rows, depth, columns;
    const void *a, *b, *bias; /* the last may be NULL */
    int64_t a_strides[2], b_strides[2];
    void *output;
    int64_t output_pitch;
    int64_t *panel; /* room for depth + 1 rows of one */
} wide_product;

typedef void wide_product_kernel(const wide_product *product);
DECLARE_VARIANTS(wide_product_kernel, multiply_wide);

#endif
