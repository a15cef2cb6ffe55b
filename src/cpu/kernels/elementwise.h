/* Elementwise functions on blocks of float32 rows. */
#ifndef LANNER_CPU_KERNELS_ELEMENTWISE_H
#define LANNER_CPU_KERNELS_ELEMENTWISE_H

#include "base/machine.h"
#include "ops/elementwise.h"

/* Pitches count floats; 0 repeats a row. The output may be one of the inputs. */
typedef struct {
    float *output;
    const float *a, *b;
    int64_t output_pitch, a_pitch, b_pitch;
    int64_t rows, columns;
} elementwise_block;

typedef void unary_kernel(const elementwise_block *block, const unary_settings *settings);
typedef void binary_kernel(const elementwise_block *block, binary_function function);
DECLARE_VARIANTS(unary_kernel, unary_block);
DECLARE_VARIANTS(binary_kernel, binary_block);

#endif
