/* Loops that compilers turn into vector code, and the casts that are written with them. */
#ifndef LANNER_CPU_KERNELS_CASTS_H
#define LANNER_CPU_KERNELS_CASTS_H

#include "base/simd/simd.h"
#include "base/sizes.h"
#include "lanner.h"

/* Visits element first + lane, by whole groups. The last group overlaps the one before it, so no
 * loop works in place, and none is shorter than a group. */
#define GROUP 64
#define EACH(first, lane, count)                                                                   \
    for (int64_t next = 0, (first) = 0; next < (count);                                            \
         next += GROUP, (first) = MIN(next, (count)-GROUP))                                        \
        for (int64_t(lane) = 0; (lane) < GROUP; (lane)++)

/* The type in which elements are computed. */
INLINE lanner_type working_type(lanner_type type) {
    if (type == LANNER_FLOAT16 || type == LANNER_BFLOAT16) return LANNER_FLOAT32;
    if (type == LANNER_INT8 || type == LANNER_INT16 || type == LANNER_UINT16) return LANNER_INT32;
    return type == LANNER_UINT32 ? LANNER_INT64 : type;
}

/* From any type to its working type. */
void KERNEL(widen_run)(void *restrict y, const void *restrict x, lanner_type from, int64_t count);
/* From its working type to any type. */
void KERNEL(narrow_run)(void *restrict y, lanner_type to, const void *restrict x, int64_t count);
/* From a working type to that of `to`. Floats saturate at the ends of `to` itself. */
void KERNEL(cast_run)(void *restrict y, lanner_type to, const void *restrict x, lanner_type from,
                      int64_t count);

#endif
