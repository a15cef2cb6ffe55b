/* Operators that combine elements along axes, which count from 0. */
#ifndef LANNER_OPS_REDUCE_H
#define LANNER_OPS_REDUCE_H

#include "graph/builder.h"

typedef enum { REDUCE_SUM, REDUCE_MEAN, REDUCE_MAX, REDUCE_MIN, REDUCE_PRODUCT } reduce_function;

/* Reduced axes stay, with size 1. Over no elements the result is the function's identity. */
typedef struct {
    reduce_function function;
    unsigned axes; /* bit i: axis i */
} reduce_settings;

typedef struct {
    int axis;
    bool logarithm;
} softmax_settings;

/* Inputs: x, and an optional scale and bias with as many elements as the normalised axes. Gives
 * (x - mean) / sqrt(variance + epsilon) * scale + bias over the axes from `first_axis` on. */
typedef struct {
    int first_axis;
    float epsilon;
    bool uncentred; /* takes the mean to be zero: RMSNorm */
} normalize_settings;

/* x / (bias + alpha / size * sum of squares)^beta, over `size` neighbours along axis 1, of which
 * (size - 1) / 2 lie before the element. */
typedef struct {
    int64_t size;
    float alpha, beta, bias;
} local_response_settings;

extern const operator_record reduce_operator, softmax_operator, normalize_operator;
extern const operator_record local_response_operator;

/* Every kind of resizing, one axis at a time. Inputs: x, int32 indices [size, taps] and float32
 * weights [size, taps], both constant. Along the axis (axis_settings), output i is the sum over t
 * of weights[i][t] * x[indices[i][t]]. */
extern const operator_record resample_operator;

/* `keep` leaves the reduced axes in place; without it x must have a shape. */
value *emit_reduce(builder *build, reduce_function function, value *x, unsigned axes, bool keep);

#endif
