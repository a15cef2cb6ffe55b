/* The tile for columns too few to fill its vectors. Two or four neighbouring steps of the depth lie
 * side by side in each vector, and their lanes are added up at the end. */
#ifndef LANNER_CPU_KERNELS_FOLDED_H
#define LANNER_CPU_KERNELS_FOLDED_H

#include "cpu/kernels/product.h"

typedef struct {
    /* Its depth is the inputs at each tap, a multiple of the fold, and its `taps` say where each
     * tap's inputs begin. The weights are [taps][depth / fold][columns][fold], with the last two
     * padded to whole vectors, of which a tile must hold as many. */
    panel_product product;
    int64_t tap_count;
    int fold;
} folded_product;

typedef void folded_kernel(const folded_product *job);
DECLARE_VARIANTS(folded_kernel, multiply_folded);

#endif
