/* The vector vocabulary that kernels are written in.
 *
 * vf32 and vi32 are the compiler's vector types, so arithmetic, comparison and bit operators work
 * on them, and a comparison gives a vi32 of 0 and -1. Nothing is fused unless it says vf32_fma.
 * Each instruction set's header supplies the rest, with its register count and tile sizes:
 *
 *   vf32_fma(a, b, c)        a * b + c
 *   vf32_max(a, b), _min     b if b is NaN; either if only a is
 *   vi32_max(a, b), _min
 *   vf32_sqrt, vf32_round    the second to the nearest integer, ties to even
 *   vf32_load_partial(p, n)  the first n lanes (0 to VF32_LANES), and zeros; reads no others
 *   vf32_store_partial
 *   vf32_permute(v, index)   lane i is v[index[i]], for indices below VF32_LANES
 *   vf32_zip_low(a, b), _high  the first or second halves of a and b, lane by lane in turn
 *   vf32_splat_two(p), _four   so many floats, over and over
 *   vf32_pair_sums(a, b)     the sums of lanes 0 and 1, 2 and 3... of a, and then of b
 *   vi32_bits(mask)          bit i is set where lane i is -1 */
#ifndef LANNER_BASE_SIMD_H
#define LANNER_BASE_SIMD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
/* Unrolls the next loop fully, so that arrays indexed by its counter live in registers. */
#if defined(LANNER_EXACT_BLOCKS)
#define UNROLL /* a sanitizer's checks on every copy would take minutes to compile */
#elif defined(__clang__)
#define UNROLL _Pragma("unroll")
#else
#define UNROLL _Pragma("GCC unroll 64")
#endif

/* The same address, but the compiler must hold it in a register, and cannot take its sum apart. */
INLINE const void *opaque(const void *address) {
    __asm__("" : "+r"(address));
    return address;
}

#if defined(LANNER_ISA_AVX512)
#include "base/simd/avx512.h"
#elif defined(LANNER_ISA_AVX2)
#include "base/simd/avx2.h"
#elif defined(LANNER_ISA_NEON)
#include "base/simd/neon.h"
#else
#include "base/simd/portable.h"
#endif

#ifndef WIDEST_SLIDE
#define WIDEST_SLIDE 7
#endif

/* Whether rare types are worth loops of their own. The portable kernels are seldom what runs. */
#if defined(LANNER_ISA_AVX512) || defined(LANNER_ISA_AVX2) || defined(LANNER_ISA_NEON)
#define HAS_RARE_LOOPS true
#else
#define HAS_RARE_LOOPS false
#endif

#ifndef PAIRED_TILE_ROWS
#define PAIRED_TILE_ROWS 0
#endif

/* Stays 0 where a core cannot load vectors as fast as it multiplies them. */
#ifndef SPARSE_VECTORS
#define SPARSE_VECTORS 0
#endif

INLINE vf32 vf32_splat(float x) { return x - (vf32){0}; }
INLINE vi32 vi32_splat(int32_t x) { return x + (vi32){0}; }

/* Loads and stores need no alignment. */
typedef vf32 unaligned_vf32 __attribute__((aligned(1), may_alias));
INLINE vf32 vf32_load(const void *source) { return *(const unaligned_vf32 *)source; }
INLINE void vf32_store(void *target, vf32 v) { *(unaligned_vf32 *)target = v; }
INLINE vi32 vi32_load(const void *source) { return (vi32)vf32_load(source); }
INLINE void vi32_store(void *target, vi32 v) { vf32_store(target, (vf32)v); }

/* 0, 1, 2... */
INLINE vi32 vi32_lane_numbers(void) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return vi32_load(numbers);
}

INLINE vi32 vi32_select(vi32 mask, vi32 yes, vi32 no) { return (mask & yes) | (~mask & no); }
INLINE vf32 vf32_select(vi32 mask, vf32 yes, vf32 no) {
    return (vf32)vi32_select(mask, (vi32)yes, (vi32)no);
}

INLINE vf32 vf32_abs(vf32 v) { return (vf32)((vi32)v & INT32_MAX); }
INLINE vf32 vf32_from_vi32(vi32 v) { return __builtin_convertvector(v, vf32); }
/* Truncates; the values must fit. */
INLINE vi32 vi32_from_vf32(vf32 v) { return __builtin_convertvector(v, vi32); }

#ifndef HAS_VF32_NONZERO_BITS
/* NaN is not zero. */
INLINE unsigned vf32_nonzero_bits(vf32 v) { return vi32_bits(v != 0); }
#endif

#ifndef HAS_VF32_HELD
/* The same vector, which the compiler is to keep in a register and not load again. */
INLINE vf32 vf32_held(vf32 v) { return v; }
#endif

#ifndef HAS_VF32_SCALE
/* v * 2^n, for a whole n from -250 to 250. Two factors cover results at either end of the range. */
INLINE vf32 vf32_scale(vf32 v, vf32 n) {
    /* Adding 1.5 * 2^23 leaves the integer in the low bits, and is harmless for NaN. */
    const vi32 biased = ((vi32)(n + (0x1.8p23f + 254)) & 0x1ff), half = biased >> 1;
    return v * (vf32)(half << 23) * (vf32)((biased - half) << 23);
}
#endif

/* Interleaves `count` vectors, a power of two: lane j of vector i goes to place j * count + i of
 * the sequence. With VF32_LANES vectors, that is a transpose. */
INLINE void vf32_interleave(vf32 *vectors, int count) {
    UNROLL
    for (int round = 1; round < count; round *= 2) {
        vf32 zipped[VF32_LANES];
        UNROLL
        for (int i = 0; i < count / 2; i++) {
            zipped[2 * i] = vf32_zip_low(vectors[i], vectors[i + count / 2]);
            zipped[2 * i + 1] = vf32_zip_high(vectors[i], vectors[i + count / 2]);
        }
        UNROLL
        for (int i = 0; i < count; i++) vectors[i] = zipped[i];
    }
}

/* The lanes that a vector at `index` covers, of `count` floats. */
INLINE size_t lanes_at(int64_t index, int64_t count) {
    return (size_t)(count - index < VF32_LANES ? count - index : VF32_LANES);
}

/* Lane i takes the value of lane i ^ distance. */
INLINE vf32 vf32_swap(vf32 v, int distance) {
#if defined(__clang__)
    return vf32_permute(v, vi32_lane_numbers() ^ distance);
#else
    /* Only in this form does GCC pick the quick shuffles that stay within 128 bits. */
    return __builtin_shuffle(v, vi32_lane_numbers() ^ distance);
#endif
}

INLINE float vf32_sum_of_lanes(vf32 v) {
    UNROLL
    for (int distance = VF32_LANES / 2; distance; distance /= 2) v += vf32_swap(v, distance);
    return v[0];
}

INLINE float vf32_max_of_lanes(vf32 v) {
    UNROLL
    for (int distance = VF32_LANES / 2; distance; distance /= 2)
        v = vf32_max(v, vf32_swap(v, distance));
    return v[0];
}

#endif
