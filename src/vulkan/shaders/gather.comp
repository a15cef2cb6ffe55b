#version 450
/* Picks elements along one axis by index, or sums several with weights, which resamples it. The
 * indices have been checked, and do not change along the last axis. */
#extension GL_GOOGLE_include_directive : require
#include "operands.glsl"
#include "strided.glsl"

/* Of a 64-bit index in range, the low word says it all. */
layout(constant_id = 4) const int INDEX_WORDS = 1;

READABLE(1, table)
ARRAY(2, readonly, int, indices)
READABLE(3, weights)

void main() {
    const int count = locate_four();
    if (count <= 0) return;
    const int axis_size = EXTRA(0), axis_stride = EXTRA(1), taps = OPERANDS > 3 ? EXTRA(2) : 1;
    vec4 sum = vec4(0.0);
    for (int tap = 0; tap < taps; tap++) {
        const int index = indices[(positions[2] + tap) * INDEX_WORDS];
        const int at = positions[1] + (index < 0 ? index + axis_size : index) * axis_stride;
        const vec4 x = table_four(at, LAST_STRIDE(1), count);
        if (OPERANDS > 3) sum += weights_one(positions[3] + tap) * x;
        else sum = x;
    }
    store_four(positions[0], LAST_STRIDE(0), count, sum);
}
