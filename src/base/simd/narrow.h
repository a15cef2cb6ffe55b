/* The vector vocabulary for bytes and 16-bit floats. A vi32 also serves as a vector of bytes, or of
 * pairs of halves. Each instruction set's header supplies:
 *
 *   vi32_round(v)                to the nearest, ties to even; the values must fit
 *   vi32_widen_bytes(p, n)       n unsigned bytes (to VF32_LANES), one in each lane
 *   bytes_load(p, n), _store     n bytes (to VECTOR_BYTES); neither touches any other
 *   bytes_from_lanes(v)          four vectors of 0..255, one after another
 *   bytes_interleave(v)          afterwards lane i of the four holds byte i of each
 *   bytes_max(a, b)              unsigned
 *   bytes_dot(sums, x, w)        adds to each lane the exact products of its four unsigned bytes of
 *                                x, each less DOT_INPUT_SHIFT, and its four signed bytes of w
 *   shorts_dot(sums, x, w)       where HAS_SHORTS_DOT: the same for two int16, modulo 2^32
 *   vf32_load_halves(p), vf32_store_halves(p, v)   IEEE's 16-bit floats
 *   bfloats_dot(sums, x, w)      where HAS_BFLOAT_DOT: the same for each lane's two bfloat16
 *   bfloats_from_lanes(a, b)     with that: two vectors, one after another
 *
 * LANNER_DOT is defined where a file is compiled for the set's dot-product instructions. */
#ifndef LANNER_BASE_SIMD_NARROW_H
#define LANNER_BASE_SIMD_NARROW_H

#include "base/simd/simd.h"

#define VECTOR_BYTES (4 * VF32_LANES)
typedef uint32_t vu32 __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t vi16 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t vu16 __attribute__((vector_size(VECTOR_BYTES)));

#ifdef LANNER_DOT
#define DOT_KERNEL(name) KERNEL(name##_dot)
#else
#define DOT_KERNEL(name) KERNEL(name)
#endif

/* Each pair of bytes, as 16-bit numbers. */
INLINE vi16 even_unsigned(vi32 v) { return (vi16)((vu16)v & 0xff); }
INLINE vi16 odd_unsigned(vi32 v) { return (vi16)((vu16)v >> 8); }
INLINE vi16 even_signed(vi32 v) { return (vi16)((vu16)v << 8) >> 8; }
INLINE vi16 odd_signed(vi32 v) { return (vi16)v >> 8; }

#ifndef LANNER_ISA_AVX512
/* A copy of constant size is one instruction. */
INLINE void copy_few_bytes(void *target, const void *source, size_t count) {
    if (count == VECTOR_BYTES) memcpy(target, source, VECTOR_BYTES);
    else if (count == VECTOR_BYTES / 2) memcpy(target, source, VECTOR_BYTES / 2);
    else if (count == VF32_LANES) memcpy(target, source, VF32_LANES);
    else memcpy(target, source, count);
}
INLINE vi32 bytes_load(const void *source, size_t count) {
    if (count == VECTOR_BYTES) return vi32_load(source);
    vi32 v = {0};
    copy_few_bytes(&v, source, count);
    return v;
}
INLINE void bytes_store(void *target, vi32 v, size_t count) { copy_few_bytes(target, &v, count); }
#endif

#if defined(LANNER_ISA_AVX512)
#include "base/simd/narrow_avx512.h"
#elif defined(LANNER_ISA_AVX2)
#include "base/simd/narrow_avx2.h"
#elif defined(LANNER_ISA_NEON)
#include "base/simd/narrow_neon.h"
#else
#include "base/simd/narrow_portable.h"
#endif

#ifndef DOT_INPUT_SHIFT
#define DOT_INPUT_SHIFT 0
#endif

#endif
