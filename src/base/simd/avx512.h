/* The vector vocabulary on AVX-512 (F, BW, DQ and VL). */
#include <immintrin.h>

#define KERNEL(name) name##_avx512
#define VF32_LANES 16
#define VECTOR_REGISTERS 32
#define TILE_ROWS 8
#define TILE_VECTORS 3
#define PAIRED_TILE_ROWS 6
#define SPARSE_VECTORS 9

typedef float vf32 __attribute__((vector_size(64)));
typedef int32_t vi32 __attribute__((vector_size(64)));

INLINE vf32 vf32_fma(vf32 a, vf32 b, vf32 c) { return _mm512_fmadd_ps(a, b, c); }
INLINE vf32 vf32_max(vf32 a, vf32 b) { return _mm512_max_ps(a, b); }
INLINE vf32 vf32_min(vf32 a, vf32 b) { return _mm512_min_ps(a, b); }
INLINE vi32 vi32_max(vi32 a, vi32 b) { return (vi32)_mm512_max_epi32((__m512i)a, (__m512i)b); }
INLINE vi32 vi32_min(vi32 a, vi32 b) { return (vi32)_mm512_min_epi32((__m512i)a, (__m512i)b); }
INLINE vf32 vf32_sqrt(vf32 v) { return _mm512_sqrt_ps(v); }
INLINE vf32 vf32_round(vf32 v) { return _mm512_roundscale_ps(v, _MM_FROUND_NO_EXC); }
#define HAS_VF32_HELD
INLINE vf32 vf32_held(vf32 v) {
    __asm__("" : "+v"(v));
    return v;
}
#define HAS_VF32_SCALE
INLINE vf32 vf32_scale(vf32 v, vf32 n) { return _mm512_scalef_ps(v, n); }

INLINE __mmask16 first_lanes(size_t count) { return (__mmask16)((1u << count) - 1); }
INLINE vf32 vf32_load_partial(const void *source, size_t count) {
    return _mm512_maskz_loadu_ps(first_lanes(count), source);
}
INLINE void vf32_store_partial(void *target, vf32 v, size_t count) {
    _mm512_mask_storeu_ps(target, first_lanes(count), v);
}

INLINE vf32 vf32_permute(vf32 v, vi32 index) { return _mm512_permutexvar_ps((__m512i)index, v); }
INLINE unsigned vi32_bits(vi32 mask) { return _mm512_movepi32_mask((__m512i)mask); }

#define HAS_VF32_NONZERO_BITS
INLINE unsigned vf32_nonzero_bits(vf32 v) { return _mm512_cmpneq_ps_mask(v, (vf32){0}); }

INLINE vf32 vf32_zip_low(vf32 a, vf32 b) {
    const vi32 index = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    return _mm512_permutex2var_ps(a, (__m512i)index, b);
}
INLINE vf32 vf32_zip_high(vf32 a, vf32 b) {
    const vi32 index = {8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31};
    return _mm512_permutex2var_ps(a, (__m512i)index, b);
}

INLINE vf32 vf32_splat_two(const float *source) {
    double two;
    memcpy(&two, source, sizeof two);
    return (vf32)_mm512_set1_pd(two);
}
INLINE vf32 vf32_splat_four(const float *source) {
    return _mm512_broadcast_f32x4(_mm_loadu_ps(source));
}
INLINE vf32 vf32_pair_sums(vf32 a, vf32 b) {
    const vi32 even = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
    return _mm512_permutex2var_ps(a, (__m512i)even, b) +
           _mm512_permutex2var_ps(a, (__m512i)(even + 1), b);
}
