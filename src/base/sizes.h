/* Small arithmetic on sizes. */
#ifndef LANNER_BASE_SIZES_H
#define LANNER_BASE_SIZES_H

#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CACHE_LINE 64

static inline int64_t clamp(int64_t x, int64_t low, int64_t high) {
    return x < low ? low : MIN(x, high);
}

/* For x >= 0 and step > 0. */
static inline int64_t divide_up(int64_t x, int64_t step) { return x / step + (x % step != 0); }
static inline int64_t round_up(int64_t x, int64_t step) { return divide_up(x, step) * step; }

/* These stick at SIZE_MAX, which no limit and no allocation accepts. */
static inline size_t size_product(size_t a, size_t b) {
    size_t product;
    return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}
static inline size_t size_sum(size_t a, size_t b) {
    size_t sum;
    return __builtin_add_overflow(a, b, &sum) ? SIZE_MAX : sum;
}

#endif
