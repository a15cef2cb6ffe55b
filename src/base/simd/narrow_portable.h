/* Bytes and halves with no intrinsics, for any little-endian CPU. */
#include "base/half.h"

typedef uint8_t vu8 __attribute__((vector_size(VECTOR_BYTES)));

INLINE vi32 vi32_round(vf32 v) { return vi32_from_vf32(vf32_round(v)); }
INLINE vi32 vi32_widen_bytes(const void *source, size_t count) {
    const vu8 bytes = (vu8)bytes_load(source, count);
    return (vi32){bytes[0], bytes[1], bytes[2], bytes[3]};
}

INLINE vi32 bytes_from_lanes(const vi32 *v) {
    vf32 columns[4] = {(vf32)v[0], (vf32)v[1], (vf32)v[2], (vf32)v[3]};
    vf32_interleave(columns, 4);
    return (vi32)((vu32)columns[0] | (vu32)columns[1] << 8 | (vu32)columns[2] << 16 |
                  (vu32)columns[3] << 24);
}

INLINE void bytes_interleave(vi32 *v) {
    vf32 rows[4];
    UNROLL
    for (int i = 0; i < 4; i++)
        rows[i] = (vf32)(((vu32)v[0] >> 8 * i & 0xff) | ((vu32)v[1] >> 8 * i & 0xff) << 8 |
                         ((vu32)v[2] >> 8 * i & 0xff) << 16 | (vu32)v[3] >> 8 * i << 24);
    vf32_interleave(rows, 4);
    memcpy(v, rows, sizeof rows);
}

INLINE vi32 bytes_max(vi32 a, vi32 b) { return vi32_select((vi32)((vu8)a > (vu8)b), a, b); }

INLINE vi32 sum_of_halves(vi16 v) { return ((vi32)((vu32)v << 16) >> 16) + ((vi32)v >> 16); }

/* The product of two bytes fits in 16 bits. */
INLINE vi32 bytes_dot(vi32 sums, vi32 x, vi32 w) {
    return (vi32)((vu32)sums + (vu32)(sum_of_halves(even_unsigned(x) * even_signed(w)) +
                                      sum_of_halves(odd_unsigned(x) * odd_signed(w))));
}

INLINE vf32 vf32_load_halves(const void *source) {
    const uint16_t *halves = source;
    return (vf32){half_to_float(halves[0]), half_to_float(halves[1]), half_to_float(halves[2]),
                  half_to_float(halves[3])};
}
INLINE void vf32_store_halves(void *target, vf32 v) {
    for (int i = 0; i < VF32_LANES; i++) ((uint16_t *)target)[i] = float_to_half(v[i]);
}
