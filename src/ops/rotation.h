/* Rotary position embedding. */
#ifndef LANNER_OPS_ROTATION_H
#define LANNER_OPS_ROTATION_H

#include "graph/builder.h"

/* Inputs: x [batch, heads, sequence, 2 * pairs], and the cosines and sines [batch or 1, sequence or
 * 1, pairs] by which each pair is turned. */
typedef struct {
    bool interleaved; /* the two of a pair are neighbours, and else `pairs` apart */
} rotation_settings;
enum { ROTATED, COSINES, SINES, ROTATION_INPUT_COUNT };
extern const operator_record rotation_operator;

#endif
