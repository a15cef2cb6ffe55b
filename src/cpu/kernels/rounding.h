/* From floats to the integers of a grid, in vectors. */
#ifndef LANNER_CPU_KERNELS_ROUNDING_H
#define LANNER_CPU_KERNELS_ROUNDING_H

#include "base/simd/narrow.h"
#include "cpu/kernels/bytes.h"

typedef struct {
    vf32 low, high;
    vi32 zero, ties_away;
} vector_rounding;

INLINE vector_rounding spread_rounding(const byte_rounding *rounding) {
    return (vector_rounding){vf32_splat(rounding->low), vf32_splat(rounding->high),
                             vi32_splat(rounding->zero), vi32_splat(rounding->ties_away)};
}

/* Setting the last bit moves a tie away from zero, and moves nothing else across one. */
INLINE vf32 ready_to_round(vf32 y, const vector_rounding *rounding) {
    return (vf32)((vi32)vf32_min(vf32_max(y, rounding->low), rounding->high) | rounding->ties_away);
}

INLINE vi32 round_to_grid(vf32 y, const vector_rounding *rounding) {
    return vi32_round(ready_to_round(y, rounding)) + rounding->zero;
}

#endif
