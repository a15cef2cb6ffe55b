/* The vector vocabulary on AVX2 with FMA and F16C. */
#include <immintrin.h>

#define KERNEL(name) name##_avx2
#define VF32_LANES 8
#define VECTOR_REGISTERS 16
#define TILE_ROWS 6
#define TILE_VECTORS 2
#define SPARSE_VECTORS 12

typedef float vf32 __attribute__((vector_size(32)));
typedef int32_t vi32 __attribute__((vector_size(32)));

INLINE vf32 vf32_fma(vf32 a, vf32 b, vf32 c) { return _mm256_fmadd_ps(a, b, c); }
INLINE vf32 vf32_max(vf32 a, vf32 b) { return _mm256_max_ps(a, b); }
INLINE vf32 vf32_min(vf32 a, vf32 b) { return _mm256_min_ps(a, b); }
INLINE vi32 vi32_max(vi32 a, vi32 b) { return (vi32)_mm256_max_epi32((__m256i)a, (__m256i)b); }
INLINE vi32 vi32_min(vi32 a, vi32 b) { return (vi32)_mm256_min_epi32((__m256i)a, (__m256i)b); }
INLINE vf32 vf32_sqrt(vf32 v) { return _mm256_sqrt_ps(v); }
INLINE vf32 vf32_round(vf32 v) { return _mm256_round_ps(v, _MM_FROUND_NO_EXC); }

INLINE __m256i first_lanes(size_t count) {
    return (__m256i)((vi32){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count);
}
INLINE vf32 vf32_load_partial(const void *source, size_t count) {
    return _mm256_maskload_ps(source, first_lanes(count));
}
INLINE void vf32_store_partial(void *target, vf32 v, size_t count) {
    /* A masked store is many times slower than a plain one on AMD's cores. */
    if (count == VF32_LANES) _mm256_storeu_ps(target, v);
    else _mm256_maskstore_ps(target, first_lanes(count), v);
}

INLINE vf32 vf32_permute(vf32 v, vi32 index) { return _mm256_permutevar8x32_ps(v, (__m256i)index); }
INLINE unsigned vi32_bits(vi32 mask) { return (unsigned)_mm256_movemask_ps((vf32)mask); }

INLINE vf32 vf32_zip_low(vf32 a, vf32 b) {
    return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x20);
}
INLINE vf32 vf32_zip_high(vf32 a, vf32 b) {
    return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x31);
}

INLINE vf32 vf32_splat_two(const float *source) {
    double two;
    memcpy(&two, source, sizeof two);
    return (vf32)_mm256_set1_pd(two);
}
INLINE vf32 vf32_splat_four(const float *source) {
    return _mm256_broadcast_ps((const void *)source);
}
INLINE vf32 vf32_pair_sums(vf32 a, vf32 b) {
    const vf32 sums = _mm256_shuffle_ps(a, b, 0x88) + _mm256_shuffle_ps(a, b, 0xdd);
    return (vf32)_mm256_permute4x64_pd((__m256d)sums, 0xd8);
}
