/* Single elements of the four float types. */
#ifndef LANNER_BASE_FLOATS_H
#define LANNER_BASE_FLOATS_H

#include "base/half.h"
#include "lanner.h"

static inline double read_float(lanner_type type, const void *data, size_t index) {
    if (type == LANNER_FLOAT32) return ((const float *)data)[index];
    if (type == LANNER_FLOAT64) return ((const double *)data)[index];
    const uint16_t bits = ((const uint16_t *)data)[index];
    return type == LANNER_FLOAT16 ? half_to_float(bits) : bfloat_to_float(bits);
}

static inline void write_float(lanner_type type, void *data, size_t index, double number) {
    if (type == LANNER_FLOAT32) ((float *)data)[index] = (float)number;
    else if (type == LANNER_FLOAT64) ((double *)data)[index] = number;
    else if (type == LANNER_FLOAT16) ((uint16_t *)data)[index] = float_to_half((float)number);
    else ((uint16_t *)data)[index] = float_to_bfloat((float)number);
}

#endif
