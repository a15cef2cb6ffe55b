#version 450
/* Depthwise convolution and pooling. A thread has four channels of PIXELS outputs in a line, and
 * loads each input cell beneath them once. */
#extension GL_GOOGLE_include_directive : require
#include "sliding.glsl"

layout(constant_id = 14) const int MODE = WINDOW_DEPTHWISE;
layout(constant_id = 15) const int PIXELS = 1;
/* Taps of a line that are unrolled: all of them, or one for a long kernel. */
layout(constant_id = 16) const int TAPS = 1;
const int SPAN = (PIXELS - 1) * STRIDE_X + (TAPS - 1) * DILATION_X + 1;

/* How many of a window's taps along one axis lie from `low` up to `high`. */
int taps_between(int start, int kernel, int dilation, int low, int high) {
    const int first = (max(low - start, 0) + dilation - 1) / dilation;
    return max(min((max(high - start, 0) + dilation - 1) / dilation, kernel) - first, 0);
}

float counted_cells(int y, int x) {
    const bool padded = MODE == WINDOW_PADDED_AVERAGE;
    const int bottom = p.height + (padded ? p.after_y : 0);
    const int right = p.width + (padded ? p.after_x : 0);
    return float(max(taps_between(y, KERNEL_Y, DILATION_Y, padded ? y : 0, bottom) *
                     taps_between(x, KERNEL_X, DILATION_X, padded ? x : 0, right), 1));
}

void main() {
    const uint quads = uint(p.columns + 3) / 4, run = gl_GlobalInvocationID.x / quads;
    const int column = 4 * int(gl_GlobalInvocationID.x - run * quads), count = p.columns - column;
    ivec3 pixel = pixel_at(int(run), p.result_height, (p.result_width + PIXELS - 1) / PIXELS);
    if (pixel.z >= p.items) return;
    pixel.x *= PIXELS;
    const int top = pixel.y * STRIDE_Y - p.before_y, left = pixel.x * STRIDE_X - p.before_x;

    const vec4 padding = vec4(MODE == WINDOW_MAX ? -INFINITY : 0.0);
    vec4 sums[PIXELS];
    sums[0] = MODE == WINDOW_DEPTHWISE ? load_bias(column, count) : padding;
    [[unroll]] for (int i = 1; i < PIXELS; i++) sums[i] = sums[0];
    for (int line = 0; line < KERNEL_Y * (KERNEL_X / TAPS); line++) {
        const int tap_y = line / (KERNEL_X / TAPS), tap_x = line % (KERNEL_X / TAPS);
        vec4 cells[SPAN];
        [[unroll]] for (int i = 0; i < SPAN; i++) {
            const ivec3 cell =
                ivec3(left + tap_x * DILATION_X + i, top + tap_y * DILATION_Y, pixel.z);
            cells[i] = padding;
            if (is_inside(cell.y, cell.x))
                cells[i] = source_four(POSITION(p.source, cell, column), p.source.channel, count);
        }
        [[unroll]] for (int tap = 0; tap < TAPS; tap++) {
            vec4 weight;
            if (MODE == WINDOW_DEPTHWISE)
                weight = weights_four(p.weights.offset + column * p.weights.column +
                                          tap_y * p.weights.y + (tap_x + tap) * p.weights.x,
                                      p.weights.column, count);
            [[unroll]] for (int i = 0; i < PIXELS; i++) {
                const vec4 x = cells[i * STRIDE_X + tap * DILATION_X];
                if (MODE == WINDOW_DEPTHWISE) sums[i] += x * weight;
                else sums[i] = binary(MODE == WINDOW_MAX ? CODE_MAX : CODE_ADD, sums[i], x);
            }
        }
    }
    [[unroll]] for (int i = 0; i < PIXELS; i++) {
        if (MODE >= WINDOW_AVERAGE) sums[i] /= counted_cells(top, left + i * STRIDE_X);
        if (pixel.x + i < p.result_width) finish(sums[i], pixel + ivec3(i, 0, 0), column, count);
    }
}
