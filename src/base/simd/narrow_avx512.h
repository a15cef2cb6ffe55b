/* Bytes and halves on AVX-512, with or without VNNI and BF16. */
INLINE vi32 vi32_round(vf32 v) { return (vi32)_mm512_cvtps_epi32(v); }
INLINE vi32 vi32_widen_bytes(const void *source, size_t count) {
    return (vi32)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(first_lanes(count), source));
}

INLINE __mmask64 first_bytes(size_t count) { return _bzhi_u64(UINT64_MAX, (unsigned)count); }
INLINE vi32 bytes_load(const void *source, size_t count) {
    return (vi32)_mm512_maskz_loadu_epi8(first_bytes(count), source);
}
INLINE void bytes_store(void *target, vi32 v, size_t count) {
    _mm512_mask_storeu_epi8(target, first_bytes(count), (__m512i)v);
}

/* Packing and unpacking stay within 128 bits; this makes up for it. */
INLINE __m512i across_quarters(__m512i v) {
    const vi32 index = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return _mm512_permutexvar_epi32((__m512i)index, v);
}

INLINE vi32 bytes_from_lanes(const vi32 *v) {
    return (vi32)across_quarters(
        _mm512_packus_epi16(_mm512_packs_epi32((__m512i)v[0], (__m512i)v[1]),
                            _mm512_packs_epi32((__m512i)v[2], (__m512i)v[3])));
}

INLINE void bytes_interleave(vi32 *v) {
    const __m512i a = across_quarters((__m512i)v[0]), b = across_quarters((__m512i)v[1]),
                  c = across_quarters((__m512i)v[2]), d = across_quarters((__m512i)v[3]);
    v[0] = (vi32)_mm512_unpacklo_epi16(_mm512_unpacklo_epi8(a, b), _mm512_unpacklo_epi8(c, d));
    v[1] = (vi32)_mm512_unpackhi_epi16(_mm512_unpacklo_epi8(a, b), _mm512_unpacklo_epi8(c, d));
    v[2] = (vi32)_mm512_unpacklo_epi16(_mm512_unpackhi_epi8(a, b), _mm512_unpackhi_epi8(c, d));
    v[3] = (vi32)_mm512_unpackhi_epi16(_mm512_unpackhi_epi8(a, b), _mm512_unpackhi_epi8(c, d));
}

INLINE vi32 bytes_max(vi32 a, vi32 b) { return (vi32)_mm512_max_epu8((__m512i)a, (__m512i)b); }

INLINE vi32 bytes_dot(vi32 sums, vi32 x, vi32 w) {
#ifdef LANNER_DOT
    /* Around the intrinsics, GCC 12 copies every sum on every step. */
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(x), "v"(w));
    return sums;
#else
    return (vi32)((vu32)sums +
                  (vu32)_mm512_madd_epi16((__m512i)even_unsigned(x), (__m512i)even_signed(w)) +
                  (vu32)_mm512_madd_epi16((__m512i)odd_unsigned(x), (__m512i)odd_signed(w)));
#endif
}

#define HAS_SHORTS_DOT
INLINE vi32 shorts_dot(vi32 sums, vi32 x, vi32 w) {
#ifdef LANNER_DOT
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(x), "v"(w));
#else
    sums = (vi32)((vu32)sums + (vu32)_mm512_madd_epi16((__m512i)x, (__m512i)w));
    __asm__("" : "+v"(sums));
#endif
    return sums;
}

INLINE vf32 vf32_load_halves(const void *source) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(source));
}
INLINE void vf32_store_halves(void *target, vf32 v) {
    _mm256_storeu_si256(target, _mm512_cvtps_ph(v, _MM_FROUND_NO_EXC));
}

#ifdef LANNER_DOT
#define HAS_BFLOAT_DOT
INLINE vf32 bfloats_dot(vf32 sums, vf32 x, vf32 w) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(x), "v"(w));
    return sums;
}
INLINE vi32 bfloats_from_lanes(vf32 a, vf32 b) { return (vi32)_mm512_cvtne2ps_pbh(b, a); }
#endif
