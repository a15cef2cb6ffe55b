/* The vector vocabulary with no intrinsics, for any CPU. */
#include "base/simd/four_lanes.h"

#include <math.h>

#define KERNEL(name) name##_portable
#define VECTOR_REGISTERS 16
#define TILE_ROWS 4
#define TILE_VECTORS 2
/* Larger kernels would be much code for the few CPUs that come here. */
#define WIDEST_SLIDE 3

INLINE vf32 portable_choose(vi32 mask, vf32 yes, vf32 no) {
    return (vf32)((mask & (vi32)yes) | (~mask & (vi32)no));
}

INLINE vf32 vf32_fma(vf32 a, vf32 b, vf32 c) { return a * b + c; }
INLINE vf32 vf32_max(vf32 a, vf32 b) { return portable_choose(a > b, a, b); }
INLINE vf32 vf32_min(vf32 a, vf32 b) { return portable_choose(a < b, a, b); }
INLINE vi32 vi32_max(vi32 a, vi32 b) { return (vi32)portable_choose(a > b, (vf32)a, (vf32)b); }
INLINE vi32 vi32_min(vi32 a, vi32 b) { return (vi32)portable_choose(a < b, (vf32)a, (vf32)b); }
INLINE vf32 vf32_sqrt(vf32 v) { return (vf32){sqrtf(v[0]), sqrtf(v[1]), sqrtf(v[2]), sqrtf(v[3])}; }

INLINE vf32 vf32_round(vf32 v) {
    /* From 2^23 up every float is an integer, so adding that much rounds. */
    const vf32 magnitude = (vf32)((vi32)v & INT32_MAX), rounded = (magnitude + 0x1p23f) - 0x1p23f;
    return portable_choose(magnitude < 0x1p23f, (vf32)((vi32)rounded | ((vi32)v & INT32_MIN)), v);
}
