/* Bytes and halves on 64-bit Arm, with or without the dot-product instructions. */

/* Those multiply two signed bytes. */
#define DOT_INPUT_SHIFT 128

INLINE vi32 vi32_round(vf32 v) { return vcvtnq_s32_f32(v); }
INLINE vi32 vi32_widen_bytes(const void *source, size_t count) {
    const uint8x8_t bytes = vget_low_u8((uint8x16_t)bytes_load(source, count));
    return (vi32)vmovl_u16(vget_low_u16(vmovl_u8(bytes)));
}

INLINE vi32 bytes_from_lanes(const vi32 *v) {
    return (vi32)vuzp1q_u8(vuzp1q_u8((uint8x16_t)v[0], (uint8x16_t)v[1]),
                           vuzp1q_u8((uint8x16_t)v[2], (uint8x16_t)v[3]));
}

INLINE void bytes_interleave(vi32 *v) {
    const uint8x16x2_t even = vzipq_u8((uint8x16_t)v[0], (uint8x16_t)v[2]),
                       odd = vzipq_u8((uint8x16_t)v[1], (uint8x16_t)v[3]);
    v[0] = (vi32)vzip1q_u8(even.val[0], odd.val[0]);
    v[1] = (vi32)vzip2q_u8(even.val[0], odd.val[0]);
    v[2] = (vi32)vzip1q_u8(even.val[1], odd.val[1]);
    v[3] = (vi32)vzip2q_u8(even.val[1], odd.val[1]);
}

INLINE vi32 bytes_max(vi32 a, vi32 b) { return (vi32)vmaxq_u8((uint8x16_t)a, (uint8x16_t)b); }

INLINE vi32 bytes_dot(vi32 sums, vi32 x, vi32 w) {
    const int8x16_t a = (int8x16_t)veorq_u8((uint8x16_t)x, vdupq_n_u8(0x80)), b = (int8x16_t)w;
#ifdef LANNER_DOT
    return vdotq_s32(sums, a, b);
#else
    return vaddq_s32(sums, vpaddq_s32(vpaddlq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b))),
                                      vpaddlq_s16(vmull_high_s8(a, b))));
#endif
}

INLINE vf32 vf32_load_halves(const void *source) {
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(source)));
}
INLINE void vf32_store_halves(void *target, vf32 v) {
    vst1_u16(target, vreinterpret_u16_f16(vcvt_f16_f32(v)));
}
