/* The strided copy: transposes, slices, concatenation, padding and channel shuffles. */
#ifndef LANNER_CPU_KERNELS_COPY_H
#define LANNER_CPU_KERNELS_COPY_H

#include "base/machine.h"

/* Three axes, with strides in elements. It is quickest when the target is contiguous along the last
 * axis, and the source along the last or the middle one. */
typedef struct {
    void *target;
    const void *source;
    size_t element_size;
    int64_t shape[3], target_strides[3], source_strides[3];
} copy_box;

typedef void copy_kernel(const copy_box *box);
DECLARE_VARIANTS(copy_kernel, copy_strided);

#endif
