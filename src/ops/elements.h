/* Reading and writing single elements of any type. */
#ifndef LANNER_OPS_ELEMENTS_H
#define LANNER_OPS_ELEMENTS_H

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

/* read_real() and write_real() for loops, where float32 is worth a short cut. */
static inline double real_at(lanner_type type, const void *data, int64_t index) {
    return type == LANNER_FLOAT32 ? ((const float *)data)[index]
                                  : read_real(type, data, (size_t)index);
}
static inline void set_real(lanner_type type, void *data, int64_t index, double number) {
    if (type == LANNER_FLOAT32) ((float *)data)[index] = (float)number;
    else write_real(type, data, (size_t)index, number);
}

/* A running result: `real` for the float types, else `integer`. */
typedef union {
    double real;
    int64_t integer;
} accumulator;

#endif
