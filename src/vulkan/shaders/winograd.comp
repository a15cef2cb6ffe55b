#version 450
/* The three transforms of Winograd's F(4x4, 3x3). A thread has one channel of one tile. Between
 * the transforms, a tile's 36 points are the items of an image whose x counts tiles. The weights
 * are taken as an image of 3 by 3 cells, with an item for each input channel. */
#extension GL_GOOGLE_include_directive : require
#include "sliding.glsl"

layout(constant_id = 14) const int MODE = WINOGRAD_INPUT;
const int GIVEN = MODE == WINOGRAD_WEIGHTS ? 3 : 6, MADE = MODE == WINOGRAD_OUTPUT ? 4 : 6;

float cells[36];

/* In place, at the points 0, 1, -1, 2, -2 and infinity. */
void transform(int first, int step) {
    float x[6], y[6];
    [[unroll]] for (int i = 0; i < GIVEN; i++) x[i] = cells[first + i * step];
    if (MODE == WINOGRAD_WEIGHTS) {
        const float near = (x[0] + x[2]) / -6.0, far = x[0] / 24.0 + x[2] / 6.0;
        y = float[](x[0] / 4.0, near - x[1] / 6.0, near + x[1] / 6.0, far + x[1] / 12.0,
                    far - x[1] / 12.0, x[2]);
    } else if (MODE == WINOGRAD_INPUT) {
        const float near_even = x[4] - 4.0 * x[2], near_odd = x[3] - 4.0 * x[1];
        const float far_even = x[4] - x[2], far_odd = 2.0 * (x[3] - x[1]);
        y = float[](4.0 * x[0] - 5.0 * x[2] + x[4], near_even + near_odd, near_even - near_odd,
                    far_even + far_odd, far_even - far_odd, 4.0 * x[1] - 5.0 * x[3] + x[5]);
    } else {
        const float near_even = x[1] + x[2], near_odd = x[1] - x[2];
        const float far_even = x[3] + x[4], far_odd = x[3] - x[4];
        y = float[](x[0] + near_even + far_even, near_odd + 2.0 * far_odd,
                    near_even + 4.0 * far_even, near_odd + 8.0 * far_odd + x[5], 0.0, 0.0);
    }
    [[unroll]] for (int i = 0; i < MADE; i++) cells[first + i * step] = y[i];
}

void main() {
    const int tile = int(gl_GlobalInvocationID.x / uint(p.columns));
    const int channel = int(gl_GlobalInvocationID.x) - tile * p.columns;
    const ivec3 corner =
        pixel_at(tile, (p.result_height + 3) / 4, (p.result_width + 3) / 4) * ivec3(4, 4, 1);
    if (corner.z >= p.items) return;

    [[unroll]] for (int y = 0; y < GIVEN; y++) {
        [[unroll]] for (int x = 0; x < GIVEN; x++) {
            ivec3 cell = corner + ivec3(x - p.before_x, y - p.before_y, 0);
            if (MODE == WINOGRAD_OUTPUT) cell = ivec3(tile, 0, 6 * y + x);
            cells[6 * y + x] = 0.0;
            if (is_inside(cell.y, cell.x))
                cells[6 * y + x] = source_one(POSITION(p.source, cell, channel));
        }
        transform(6 * y, 1);
    }
    const float bias = load_bias(channel, 1).x;
    [[unroll]] for (int x = 0; x < MADE; x++) {
        transform(x, 6);
        [[unroll]] for (int y = 0; y < MADE; y++) {
            const ivec3 point = ivec3(tile, 0, 6 * y + x), cell = corner + ivec3(x, y, 0);
            if (MODE != WINOGRAD_OUTPUT)
                store_one(POSITION(p.result, point, channel), cells[6 * y + x]);
            else if (cell.x < p.result_width && cell.y < p.result_height)
                finish(vec4(cells[6 * y + x] + bias), cell, channel, 1);
        }
    }
}
