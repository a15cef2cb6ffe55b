/* Narrowing panels of weights to 16 bits, and widening them again. */
#include "cpu/kernels/halves.h"

#include "base/simd/narrow.h"

#include <math.h>

#define FETCH_DISTANCE 4096
#define UPPER_HALF 0xffff0000u

/* Rounds to nearest even, into the upper half of each lane. */
INLINE vu32 rounded_bfloats(vf32 x) {
    const vu32 bits = (vu32)x, rounded = bits + 0x7fff + (bits >> 16 & 1);
    return (vu32)vi32_select(vf32_abs(x) <= INFINITY, (vi32)rounded, (vi32)(bits | 0x400000)) &
           UPPER_HALF;
}

/* Puts the largest finite weight just under 2^15. */
static float choose_factor(const half_panel *part) {
    vf32 most = vf32_splat(0x1p-100f);
    for (int64_t i = 0; i < part->rows * part->width; i += VF32_LANES) {
        const vf32 size = vf32_abs(vf32_load(part->floats + i));
        most = vf32_max(vf32_select(size < INFINITY, size, most), most);
    }
    return ldexpf(1, ilogbf(vf32_max_of_lanes(most)) - 14);
}

void KERNEL(narrow_panel)(const half_panel *given) {
    const half_panel part = *given;
    if (part.is_ieee) *part.factor = choose_factor(&part);
    const float inverse = part.is_ieee ? 1 / *part.factor : 1;
    for (int64_t at = 0; at < part.rows * part.width; at += 2 * part.channel_floats) {
        for (int64_t i = 0; i < part.channel_floats; i += VF32_LANES) {
            const vf32 even = vf32_load(part.floats + at + i),
                       odd = vf32_load(part.floats + at + part.channel_floats + i);
            float *words = part.words + at / 2 + i;
            if (part.is_ieee) {
                vf32_store_halves(words, even * inverse);
                vf32_store_halves(words + VF32_LANES / 2, odd * inverse);
            } else {
                vf32_store(words, (vf32)(rounded_bfloats(even) >> 16 | rounded_bfloats(odd)));
            }
        }
    }
}

/* The even or the odd channel of a vector of words, without the panel's factor. */
INLINE vf32 load_channel(const float *words, bool is_ieee, bool is_odd) {
    if (is_ieee) return vf32_load_halves(words + (is_odd ? VF32_LANES / 2 : 0));
    const vu32 pairs = (vu32)vi32_load(words);
    return (vf32)(is_odd ? pairs & UPPER_HALF : pairs << 16);
}

INLINE void fetch_ahead(const float *words) {
    __builtin_prefetch((const void *)((uintptr_t)words + FETCH_DISTANCE), 0, 2);
}

INLINE void widen_rows(half_panel part, bool is_ieee) {
    const float factor = is_ieee ? *part.factor : 1;
    for (int64_t at = 0; at < part.rows * part.width; at += 2 * part.channel_floats) {
        for (int64_t i = 0; i < part.channel_floats; i += VF32_LANES) {
            const float *words = part.words + at / 2 + i;
            fetch_ahead(words);
            vf32_store(part.floats + at + i, load_channel(words, is_ieee, false) * factor);
            vf32_store(part.floats + at + part.channel_floats + i,
                       load_channel(words, is_ieee, true) * factor);
        }
    }
}

void KERNEL(widen_panel)(const half_panel *part) {
    if (part->is_ieee) widen_rows(*part, true);
    else widen_rows(*part, false);
}

INLINE void multiply_row(half_panel part, const float *row, bool is_ieee, int vectors) {
    vf32 even[TILE_VECTORS] = {0}, odd[TILE_VECTORS] = {0};
    const float *words = part.words;
    for (int64_t k = 0; k < part.rows; k += 2) {
        UNROLL
        for (int j = 0; j < vectors; j++, words += VF32_LANES) {
            fetch_ahead(words);
            even[j] = vf32_fma(vf32_splat(row[k]), load_channel(words, is_ieee, false), even[j]);
            odd[j] = vf32_fma(vf32_splat(row[k + 1]), load_channel(words, is_ieee, true), odd[j]);
        }
    }
    UNROLL
    for (int j = 0; j < vectors; j++)
        vf32_store(part.floats + (int64_t)j * VF32_LANES,
                   (even[j] + odd[j]) * (is_ieee ? *part.factor : 1));
}

void KERNEL(multiply_half_row)(const half_panel *part, const float *row) {
    UNROLL
    for (int vectors = 1; vectors <= TILE_VECTORS; vectors++) {
        if (part->width != (int64_t)vectors * VF32_LANES) continue;
        if (part->is_ieee) multiply_row(*part, row, true, vectors);
        else multiply_row(*part, row, false, vectors);
    }
}
