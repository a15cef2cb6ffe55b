/* Reading and writing single elements of any type. */
#ifndef LANNER_OPS_ELEMENTS_H
#define LANNER_OPS_ELEMENTS_H

#include "base/simd/simd.h"
#include "lanner.h"

double read_real(lanner_type type, const void *data, size_t index);
/* Rounds to a float type. To an integer type it truncates and saturates, and NaN gives 0. */
void write_real(lanner_type type, void *data, size_t index, double number);

/* The integer that write_real() would write, as read_integer() would give it. Not for booleans. */
int64_t saturate(lanner_type type, double number);

/* A uint64 keeps its bits. A float converts as in write_real(). */
int64_t read_integer(lanner_type type, const void *data, size_t index);
/* A narrower integer type wraps around. */
void write_integer(lanner_type type, void *data, size_t index, int64_t number);

/* The same four for loops, in which a constant type leaves one load or store. */
INLINE double real_at(lanner_type type, const void *data, int64_t index) {
    if (type == LANNER_FLOAT32) return ((const float *)data)[index];
    return type == LANNER_FLOAT64 ? ((const double *)data)[index]
                                  : read_real(type, data, (size_t)index);
}
INLINE void set_real(lanner_type type, void *data, int64_t index, double number) {
    if (type == LANNER_FLOAT32) ((float *)data)[index] = (float)number;
    else if (type == LANNER_FLOAT64) ((double *)data)[index] = number;
    else write_real(type, data, (size_t)index, number);
}

/* These two take no float type. They may move a float's bits as an integer of its size. */
typedef int32_t __attribute__((may_alias)) any_int32;
typedef int64_t __attribute__((may_alias)) any_int64;
INLINE int64_t integer_at(lanner_type type, const void *data, int64_t index) {
    switch (type) {
    case LANNER_BOOL: return ((const uint8_t *)data)[index] != 0;
    case LANNER_UINT8: return ((const uint8_t *)data)[index];
    case LANNER_INT8: return ((const int8_t *)data)[index];
    case LANNER_UINT16: return ((const uint16_t *)data)[index];
    case LANNER_INT16: return ((const int16_t *)data)[index];
    case LANNER_UINT32: return ((const uint32_t *)data)[index];
    case LANNER_INT32: return ((const any_int32 *)data)[index];
    default: return ((const any_int64 *)data)[index];
    }
}
INLINE void set_integer(lanner_type type, void *data, int64_t index, int64_t number) {
    switch (type) {
    case LANNER_BOOL: ((uint8_t *)data)[index] = number != 0; break;
    case LANNER_UINT8:
    case LANNER_INT8: ((uint8_t *)data)[index] = (uint8_t)number; break;
    case LANNER_UINT16:
    case LANNER_INT16: ((uint16_t *)data)[index] = (uint16_t)number; break;
    case LANNER_UINT32:
    case LANNER_INT32: ((any_int32 *)data)[index] = (int32_t)number; break;
    default: ((any_int64 *)data)[index] = number;
    }
}

/* A running result: `real` for the float types, else `integer`. */
typedef union {
    double real;
    int64_t integer;
} accumulator;

#endif
