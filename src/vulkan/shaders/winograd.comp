#version 450
/* The three transforms of Winograd's F(4x4, 3x3). A thread has one channel of one tile. Between
 * the transforms, a tile's 36 points are the items of an image whose x counts tiles. The weights
 * are taken as an image of 3 by 3 cells, with an item for each input channel. */
#extension GL_GOOGLE_include_directive : require
#include "sliding.glsl"

layout(constant_id = 14) const int MODE = WINOGRAD_INPUT;
const int GIVEN = MODE == WINOGRAD_WEIGHTS ? 3 : 6, MADE = MODE == WINOGRAD_OUTPUT ? 4 : 6;

float cells[36];

/* The points are 0, NEAR, -NEAR, FAR, -FAR and infinity. Powers of the usual 1 and 2 spread more
 * widely, and lose several times as much to rounding. */
const float NEAR = 0.625, FAR = 1.5, NEAR2 = NEAR * NEAR, FAR2 = FAR * FAR;

/* In place. */
void transform(int first, int step) {
    float x[6], y[6];
    [[unroll]] for (int i = 0; i < GIVEN; i++) x[i] = cells[first + i * step];
    if (MODE == WINOGRAD_WEIGHTS) {
        const vec2 point = vec2(NEAR, FAR), even = x[0] + point * point * x[2], odd = point * x[1];
        const vec2 scale = 0.5 / (vec2(NEAR2, -FAR2) * (NEAR2 - FAR2));
        const vec2 plus = (even + odd) * scale, minus = (even - odd) * scale;
        y = float[](x[0] * (1.0 / (NEAR2 * FAR2)), plus.x, minus.x, plus.y, minus.y, x[2]);
    } else if (MODE == WINOGRAD_INPUT) {
        const vec2 even = x[4] - vec2(FAR2, NEAR2) * x[2];
        const vec2 odd = vec2(NEAR, FAR) * (x[3] - vec2(FAR2, NEAR2) * x[1]);
        const vec2 ends =
            NEAR2 * FAR2 * vec2(x[0], x[1]) - (NEAR2 + FAR2) * vec2(x[2], x[3]) + vec2(x[4], x[5]);
        y = float[](ends.x, even.x + odd.x, even.x - odd.x, even.y + odd.y, even.y - odd.y, ends.y);
    } else {
        const vec2 even = vec2(x[1] + x[2], x[3] + x[4]), square = vec2(NEAR2, FAR2);
        const vec2 odd = vec2(NEAR, FAR) * vec2(x[1] - x[2], x[3] - x[4]);
        y = float[](x[0] + even.x + even.y, odd.x + odd.y, dot(square, even),
                    dot(square, odd) + x[5], 0.0, 0.0);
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
