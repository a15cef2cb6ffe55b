#version 450
/* Reduces, normalises or takes the softmax of each row of a strided operand. LANES threads share a
 * row, and meet in shared memory, so nothing depends on the size of a subgroup. */
#extension GL_GOOGLE_include_directive : require
#include "operands.glsl"
#include "strided.glsl"

layout(constant_id = 4) const int MODE = ROWS_SUM;
layout(constant_id = 5) const int LANES = 1;
/* Whether neighbouring threads take neighbouring rows, since those are adjacent in memory. */
layout(constant_id = 6) const bool ACROSS = false;
layout(constant_id = 7) const bool CLEARS_NAN = false;
const int ROWS = THREADS / LANES;

READABLE(1, source)
READABLE(2, scale)
READABLE(3, bias)

shared float partial[THREADS];
int lane;

#define CELL(slot, i) (positions[slot] + (i) * LAST_STRIDE(slot))
#define EACH_CELL(i) for (int i = lane; i < LAST_SIZE; i += LANES)

float combine(int mode, float a, float b) {
    if (mode == ROWS_MAX) return b > a || isnan(b) ? b : a;
    if (mode == ROWS_MIN) return b < a || isnan(b) ? b : a;
    return mode == ROWS_PRODUCT ? a * b : a + b;
}

float combine_lanes(int mode, float x) {
    if (LANES == 1) return x;
    const int thread = int(gl_LocalInvocationID.x), step = ACROSS ? ROWS : 1;
    barrier();
    partial[thread] = x;
    [[unroll]] for (int apart = LANES / 2; apart > 0; apart /= 2) {
        barrier();
        if (lane < apart) partial[thread] = x = combine(mode, x, partial[thread + apart * step]);
    }
    barrier();
    return partial[thread - lane * step];
}

/* A softmax may have its scale and bias applied first. A bias that is low enough hides the cell. */
float cell(int i) {
    const float x = source_one(CELL(1, i));
    if (MODE >= ROWS_NORMALIZE || OPERANDS == 2) return x;
    const float bias = bias_one(CELL(3, i));
    return bias <= intBitsToFloat(EXTRA(0)) ? bias : x * scale_one(CELL(2, i)) + bias;
}

float reduce_row(int mode) {
    float x = mode == ROWS_PRODUCT ? 1.0 : 0.0;
    if (mode == ROWS_MAX || mode == ROWS_MIN) x = mode == ROWS_MAX ? -INFINITY : INFINITY;
    EACH_CELL(i) x = combine(mode, x, cell(i));
    x = combine_lanes(mode, x);
    return mode == ROWS_MEAN ? x / float(LAST_SIZE) : x;
}

void softmax(bool exists) {
    const float largest = reduce_row(ROWS_MAX);
    float sum = 0.0;
    EACH_CELL(i) sum += exp(cell(i) - largest);
    sum = combine_lanes(ROWS_SUM, sum);
    if (!exists) return;
    EACH_CELL(i) {
        const float x = cell(i) - largest;
        const float y = MODE == ROWS_SOFTMAX ? exp(x) / sum : x - log(sum);
        store_one(CELL(0, i), CLEARS_NAN && isnan(sum) ? 0.0 : y);
    }
}

void normalize_row(bool exists) {
    const float mean = MODE == ROWS_NORMALIZE ? reduce_row(ROWS_MEAN) : 0.0;
    float squares = 0.0;
    EACH_CELL(i) {
        const float x = cell(i) - mean;
        squares += x * x;
    }
    const float variance = combine_lanes(ROWS_SUM, squares) / float(LAST_SIZE);
    const float factor = inversesqrt(variance + intBitsToFloat(EXTRA(0)));
    if (!exists) return;
    EACH_CELL(i) {
        const float x = (cell(i) - mean) * factor;
        store_one(CELL(0, i), x * scale_one(CELL(2, i)) + bias_one(CELL(3, i)));
    }
}

void main() {
    const int thread = int(gl_LocalInvocationID.x);
    lane = ACROSS ? thread / ROWS : thread % LANES;
    const int row = ACROSS ? thread % ROWS : thread / LANES;
    const bool exists = locate(gl_WorkGroupID.x * ROWS + row, 0);
    /* Spare threads must still reach the barriers. */
    if (!exists) locate(0, 0);
    if (MODE >= ROWS_NORMALIZE) {
        normalize_row(exists);
    } else if (MODE >= ROWS_SOFTMAX) {
        softmax(exists);
    } else {
        const float x = reduce_row(MODE);
        if (exists && lane == 0) store_one(positions[0], x);
    }
}
