/* Rotary embedding of float32 rows. */
#ifndef LANNER_CPU_KERNELS_ROTATION_H
#define LANNER_CPU_KERNELS_ROTATION_H

#include "base/machine.h"
#include "ops/rotation.h"

enum { ROTATION_OUTPUT = ROTATION_INPUT_COUNT, ROTATION_OPERAND_COUNT };

/* Pitches count floats. */
typedef struct {
    int64_t rows, pairs;
    bool interleaved;
    float *data[ROTATION_OPERAND_COUNT];
    int64_t pitches[ROTATION_OPERAND_COUNT];
} rotated_rows;

typedef void rotation_kernel(const rotated_rows *block);
DECLARE_VARIANTS(rotation_kernel, rotate_rows);

#endif
