/* What the shaders that slide a window over images share: their operands and their epilogue. */
#include "operands.glsl"
#include "functions.glsl"

layout(constant_id = 2) const int KERNEL_Y = 1;
layout(constant_id = 3) const int KERNEL_X = 1;
layout(constant_id = 4) const int STRIDE_Y = 1;
layout(constant_id = 5) const int STRIDE_X = 1;
layout(constant_id = 6) const int DILATION_Y = 1;
layout(constant_id = 7) const int DILATION_X = 1;
layout(constant_id = 8) const bool PADDED = false; /* some window reaches outside the input */
layout(constant_id = 9) const bool BIASED = false;
layout(constant_id = 10) const int RESIDUAL = RESIDUAL_NONE;
layout(constant_id = 11) const int ACTIVATION = CODE_IDENTITY;
layout(constant_id = 12) const float ALPHA = 0.0;
layout(constant_id = 13) const float BETA = 0.0;

struct image_strides { int offset, item, channel, y, x; };
struct weight_strides { int offset, column, channel, y, x; };

/* Channels are the input's and columns the output's, each within one group. */
layout(push_constant) uniform parameters {
    image_strides result, source, residual;
    weight_strides weights;
    int bias_offset;
    int channels, height, width;
    int items, columns, result_height, result_width;
    int before_y, before_x, after_y, after_x;
} p;

READABLE(1, source)
READABLE(2, residual)
READABLE(3, weights)
READABLE(4, bias)

/* A pixel is its x, y and item. */
#define POSITION(image, pixel, c)                                                                  \
    (image.offset + pixel.z * image.item + pixel.y * image.y + pixel.x * image.x +                 \
     (c) * image.channel)

ivec3 pixel_at(int index, int height, int width) {
    const uint line = uint(index) / uint(width), item = line / uint(height);
    return ivec3(uint(index) - line * width, line - item * height, item);
}

bool is_inside(int y, int x) {
    return !PADDED || all(lessThan(uvec2(x, y), uvec2(p.width, p.height)));
}

vec4 load_bias(int column, int count) {
    return BIASED ? bias_four(p.bias_offset + column, 1, count) : vec4(0.0);
}

/* `sum` has the bias in it. */
void finish(vec4 sum, ivec3 pixel, int column, int count) {
    vec4 other;
    if (RESIDUAL != RESIDUAL_NONE)
        other = residual_four(POSITION(p.residual, pixel, column), p.residual.channel, count);
    if (RESIDUAL == RESIDUAL_FIRST) sum += other;
    sum = unary(ACTIVATION, sum, ALPHA, BETA);
    if (RESIDUAL == RESIDUAL_LAST) sum += other;
    store_four(POSITION(p.result, pixel, column), p.result.channel, count, sum);
}
