/* Conversions of the 16-bit floats, rounding to nearest even. None depends on how the CPU treats
 * denormals. */
#ifndef LANNER_BASE_HALF_H
#define LANNER_BASE_HALF_H

#include <stdint.h>
#include <string.h>

static inline uint32_t float_bits(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static inline float float_from_bits(uint32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static inline float half_to_float(uint16_t half) {
    const uint32_t sign = (uint32_t)(half & 0x8000) << 16, magnitude = half & 0x7fff;
    if (magnitude < 0x0400) return float_from_bits(sign | float_bits((float)magnitude * 0x1p-24f));
    const uint32_t exponent_shift = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
    return float_from_bits(sign | ((magnitude << 13) + (exponent_shift << 23)));
}

static inline uint16_t float_to_half(float x) {
    const uint32_t sign = (float_bits(x) >> 16) & 0x8000, magnitude = float_bits(x) & 0x7fffffff;
    if (magnitude > 0x7f800000) return (uint16_t)(sign | 0x7e00);
    if (magnitude >= float_bits(65520.0f)) return (uint16_t)(sign | 0x7c00);
    /* Floats next to 0.5 are 2^-24 apart, as denormal halves are, so the addition rounds. */
    if (magnitude < float_bits(0x1p-14f))
        return (uint16_t)(sign |
                          (float_bits(float_from_bits(magnitude) + 0.5f) - float_bits(0.5f)));
    const uint32_t rounded = magnitude + 0x0fff + ((magnitude >> 13) & 1);
    return (uint16_t)(sign | ((rounded - ((127u - 15) << 23)) >> 13));
}

static inline float bfloat_to_float(uint16_t bfloat) {
    return float_from_bits((uint32_t)bfloat << 16);
}

static inline uint16_t float_to_bfloat(float x) {
    const uint32_t bits = float_bits(x);
    if ((bits & 0x7fffffff) > 0x7f800000) return (uint16_t)((bits >> 16) | 0x40);
    return (uint16_t)((bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
}

#endif
