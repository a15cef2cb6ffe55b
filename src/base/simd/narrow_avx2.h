/* Bytes and halves on AVX2, with or without AVX-VNNI. */
INLINE vi32 vi32_round(vf32 v) { return (vi32)_mm256_cvtps_epi32(v); }
INLINE vi32 vi32_widen_bytes(const void *source, size_t count) {
    return (vi32)_mm256_cvtepu8_epi32(
        count == VF32_LANES ? _mm_loadl_epi64(source)
                            : _mm256_castsi256_si128((__m256i)bytes_load(source, count)));
}

INLINE vi32 bytes_from_lanes(const vi32 *v) {
    const __m256i packed = _mm256_packus_epi16(_mm256_packs_epi32((__m256i)v[0], (__m256i)v[1]),
                                               _mm256_packs_epi32((__m256i)v[2], (__m256i)v[3]));
    return (vi32)vf32_permute((vf32)packed, (vi32){0, 4, 1, 5, 2, 6, 3, 7});
}

/* Unpacking stays within 128 bits; this makes up for it. */
INLINE __m256i across_halves(vi32 v) {
    return (__m256i)vf32_permute((vf32)v, (vi32){0, 2, 4, 6, 1, 3, 5, 7});
}

INLINE void bytes_interleave(vi32 *v) {
    const __m256i a = across_halves(v[0]), b = across_halves(v[1]), c = across_halves(v[2]),
                  d = across_halves(v[3]);
    v[0] = (vi32)_mm256_unpacklo_epi16(_mm256_unpacklo_epi8(a, b), _mm256_unpacklo_epi8(c, d));
    v[1] = (vi32)_mm256_unpackhi_epi16(_mm256_unpacklo_epi8(a, b), _mm256_unpacklo_epi8(c, d));
    v[2] = (vi32)_mm256_unpacklo_epi16(_mm256_unpackhi_epi8(a, b), _mm256_unpackhi_epi8(c, d));
    v[3] = (vi32)_mm256_unpackhi_epi16(_mm256_unpackhi_epi8(a, b), _mm256_unpackhi_epi8(c, d));
}

INLINE vi32 bytes_max(vi32 a, vi32 b) { return (vi32)_mm256_max_epu8((__m256i)a, (__m256i)b); }

INLINE vi32 bytes_dot(vi32 sums, vi32 x, vi32 w) {
#ifdef LANNER_DOT
    /* Around the intrinsic, GCC 12 copies every sum on every step. */
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(x), "x"(w));
#else
    /* Not vpmaddubsw, which saturates. */
    sums = (vi32)((vu32)sums +
                  (vu32)_mm256_madd_epi16((__m256i)even_unsigned(x), (__m256i)even_signed(w)) +
                  (vu32)_mm256_madd_epi16((__m256i)odd_unsigned(x), (__m256i)odd_signed(w)));
    /* Else GCC makes all of a tile's products first, and spills them. */
    __asm__("" : "+x"(sums));
#endif
    return sums;
}

#define HAS_SHORTS_DOT
INLINE vi32 shorts_dot(vi32 sums, vi32 x, vi32 w) {
#ifdef LANNER_DOT
    __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(x), "x"(w));
#else
    sums = (vi32)((vu32)sums + (vu32)_mm256_madd_epi16((__m256i)x, (__m256i)w));
    __asm__("" : "+x"(sums));
#endif
    return sums;
}

INLINE vf32 vf32_load_halves(const void *source) {
    return _mm256_cvtph_ps(_mm_loadu_si128(source));
}
INLINE void vf32_store_halves(void *target, vf32 v) {
    _mm_storeu_si128(target, _mm256_cvtps_ph(v, _MM_FROUND_NO_EXC));
}
