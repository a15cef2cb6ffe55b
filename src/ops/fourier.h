/* The discrete Fourier transform. */
#ifndef LANNER_OPS_FOURIER_H
#define LANNER_OPS_FOURIER_H

#include "graph/builder.h"

/* Transforms real [..., N, 1] or complex [..., N, 2] floats into [..., N, 2]. */
typedef struct {
    bool inverse; /* which also divides by N */
} fourier_settings;

extern const operator_record fourier_operator;

#endif
