/* The vector vocabulary on 64-bit Arm. */
#include "base/simd/four_lanes.h"

#include <arm_neon.h>

#define KERNEL(name) name##_neon
#define VECTOR_REGISTERS 32
#define TILE_ROWS 8
#define TILE_VECTORS 3

INLINE vf32 vf32_fma(vf32 a, vf32 b, vf32 c) { return vfmaq_f32(c, a, b); }
INLINE vf32 vf32_max(vf32 a, vf32 b) { return vmaxq_f32(a, b); }
INLINE vf32 vf32_min(vf32 a, vf32 b) { return vminq_f32(a, b); }
INLINE vi32 vi32_max(vi32 a, vi32 b) { return vmaxq_s32(a, b); }
INLINE vi32 vi32_min(vi32 a, vi32 b) { return vminq_s32(a, b); }
INLINE vf32 vf32_sqrt(vf32 v) { return vsqrtq_f32(v); }
INLINE vf32 vf32_round(vf32 v) { return vrndnq_f32(v); }
