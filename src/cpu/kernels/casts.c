/* One loop for each pair of working types, and two for each other type. */
#include "cpu/kernels/casts.h"

#include "base/half.h"
#include "base/simd/narrow.h"
#include "ops/elements.h"

#include <math.h>

INLINE void cast_integers(void *restrict y, lanner_type to, const void *restrict x,
                          lanner_type from, int64_t count) {
    EACH(first, lane, count) {
        const int64_t i = first + lane, number = integer_at(from, x, i);
        if (to == LANNER_FLOAT32) ((float *)y)[i] = (float)number;
        else if (to == LANNER_FLOAT64) ((double *)y)[i] = (double)number;
        else set_integer(to, y, i, number);
    }
}

/* `ends` are the least and the greatest integer. */
INLINE void cast_reals(void *restrict y, lanner_type to, const void *restrict x, lanner_type from,
                       const int64_t *ends, int64_t count) {
    const int64_t least = ends[0], most = ends[1];
    const float low = (float)least, bound = (float)((double)most + 1); /* both exact */
    EACH(first, lane, count) {
        const int64_t i = first + lane;
        const double real = real_at(from, x, i),
                     inside = ((real > low) & (real < bound)) ? real : 0;
        if (to == LANNER_FLOAT32 || to == LANNER_FLOAT64) set_real(to, y, i, real);
        else if (to == LANNER_BOOL) ((uint8_t *)y)[i] = real != 0;
        else if (to == LANNER_UINT8)
            ((uint8_t *)y)[i] = (uint8_t)(int32_t)(real > 0 ? MIN(real, UINT8_MAX) : 0);
        else if (to == LANNER_INT64)
            ((int64_t *)y)[i] = real >= bound ? most : real <= low ? least : (int64_t)inside;
        else
            set_integer(to, y, i,
                        real >= bound ? (int32_t)most
                        : real <= low ? (int32_t)least
                                      : (int32_t)inside);
    }
}

INLINE void cast_pair(void *y, lanner_type to, const void *x, lanner_type from, const int64_t *ends,
                      int64_t count) {
    if (from == to) return;
    if (from == LANNER_FLOAT32 || from == LANNER_FLOAT64) cast_reals(y, to, x, from, ends, count);
    else cast_integers(y, to, x, from, count);
}

INLINE void cast_from(void *y, lanner_type to, const void *x, lanner_type from, const int64_t *ends,
                      int64_t count) {
    switch (working_type(to)) {
    case LANNER_BOOL: cast_pair(y, LANNER_BOOL, x, from, ends, count); break;
    case LANNER_UINT8: cast_pair(y, LANNER_UINT8, x, from, ends, count); break;
    case LANNER_INT32: cast_pair(y, LANNER_INT32, x, from, ends, count); break;
    case LANNER_INT64: cast_pair(y, LANNER_INT64, x, from, ends, count); break;
    case LANNER_FLOAT32: cast_pair(y, LANNER_FLOAT32, x, from, ends, count); break;
    default: cast_pair(y, LANNER_FLOAT64, x, from, ends, count);
    }
}

void KERNEL(cast_run)(void *restrict y, lanner_type to, const void *restrict x, lanner_type from,
                      int64_t count) {
    const int64_t ends[] = {saturate(to, -INFINITY), saturate(to, INFINITY)};
    switch (from) {
    case LANNER_BOOL: cast_from(y, to, x, LANNER_BOOL, ends, count); break;
    case LANNER_UINT8: cast_from(y, to, x, LANNER_UINT8, ends, count); break;
    case LANNER_INT32: cast_from(y, to, x, LANNER_INT32, ends, count); break;
    case LANNER_INT64: cast_from(y, to, x, LANNER_INT64, ends, count); break;
    case LANNER_FLOAT32: cast_from(y, to, x, LANNER_FLOAT32, ends, count); break;
    default: cast_from(y, to, x, LANNER_FLOAT64, ends, count);
    }
}

void KERNEL(widen_run)(void *restrict y, const void *restrict x, lanner_type from, int64_t count) {
    const uint16_t *halves = x;
    switch (from) {
    case LANNER_INT8: cast_integers(y, LANNER_INT32, x, LANNER_INT8, count); break;
    case LANNER_INT16: cast_integers(y, LANNER_INT32, x, LANNER_INT16, count); break;
    case LANNER_UINT16: cast_integers(y, LANNER_INT32, x, LANNER_UINT16, count); break;
    case LANNER_UINT32: cast_integers(y, LANNER_INT64, x, LANNER_UINT32, count); break;
    case LANNER_BFLOAT16:
        EACH(first, i, count)((float *)y)[first + i] = bfloat_to_float(halves[first + i]);
        break;
    default:
        for (int64_t next = 0; next < count; next += VF32_LANES) {
            const int64_t i = MIN(next, count - VF32_LANES);
            vf32_store((float *)y + i, vf32_load_halves(halves + i));
        }
    }
}

void KERNEL(narrow_run)(void *restrict y, lanner_type to, const void *restrict x, int64_t count) {
    const float *reals = x;
    switch (to) {
    case LANNER_INT8: cast_integers(y, LANNER_INT8, x, LANNER_INT32, count); break;
    case LANNER_INT16:
    case LANNER_UINT16: cast_integers(y, LANNER_UINT16, x, LANNER_INT32, count); break;
    case LANNER_UINT32: cast_integers(y, LANNER_UINT32, x, LANNER_INT64, count); break;
    case LANNER_BFLOAT16:
        EACH(first, i, count)((uint16_t *)y)[first + i] = float_to_bfloat(reals[first + i]);
        break;
    default:
        for (int64_t next = 0; next < count; next += VF32_LANES) {
            const int64_t i = MIN(next, count - VF32_LANES);
            vf32_store_halves((uint16_t *)y + i, vf32_load(reals + i));
        }
    }
}
