/* A convolution seen as a matrix product: a row is an output pixel, a column an output channel, and
 * the depth runs over taps and input channels. Workgroups tile rows along x and columns along y.
 * Along z lie the groups, or with BATCHED the lines of the image, each with weights of its own. */
#include "sliding.glsl"

layout(constant_id = 14) const bool BATCHED = false;
/* The channels if they are fewer than four, as in a first layer; else 4, plus 1 for a part quad. */
layout(constant_id = 15) const int DEPTH_FORM = 4;
const bool RAGGED_DEPTH = DEPTH_FORM != 4;

#define CHANNELS (DEPTH_FORM < 4 ? DEPTH_FORM : p.channels)
#define ROW(tile_row) (int(gl_WorkGroupID.x) * TILE_ROWS + (tile_row))
#define COLUMN(tile_quad) (4 * (int(gl_WorkGroupID.y) * TILE_QUADS + (tile_quad)))
#define GROUP (BATCHED ? 0 : int(gl_WorkGroupID.z))
#define ROW_COUNT (BATCHED ? p.result_width : p.items * p.result_height * p.result_width)

ivec3 pixel_of_row(int row) {
    if (BATCHED) return ivec3(row, pixel_at(int(gl_WorkGroupID.z), p.result_height, 1).yz);
    return pixel_at(row, p.result_height, p.result_width);
}

/* The x, y and position of a row's first tap. Rows past the end repeat the last. */
ivec3 corner_of_row(int row) {
    ivec3 cell = pixel_of_row(min(row, ROW_COUNT - 1));
    cell.xy = cell.xy * ivec2(STRIDE_X, STRIDE_Y) - ivec2(p.before_x, p.before_y);
    return ivec3(cell.xy, POSITION(p.source, cell, GROUP * CHANNELS));
}

/* Four channels of a row at one tap; zero in the padding and past the last channel. */
vec4 load_row(ivec3 corner, int tap, int channel) {
    const int y = tap / KERNEL_X * DILATION_Y, x = tap % KERNEL_X * DILATION_X;
    vec4 cells = vec4(0.0);
    if (is_inside(corner.y + y, corner.x + x))
        cells = source_four(corner.z + y * p.source.y + x * p.source.x + channel * p.source.channel,
                            p.source.channel, RAGGED_DEPTH ? CHANNELS - channel : 4);
    if (!RAGGED_DEPTH) return cells;
    return choose(lessThan(channel + ivec4(0, 1, 2, 3), ivec4(CHANNELS)), cells, vec4(0.0));
}

/* Four columns of weights for one tap and channel. Columns past the end repeat the last. */
vec4 load_weights(int column, int tap, int channel) {
    if (RAGGED_DEPTH && channel >= CHANNELS) return vec4(0.0);
    column = min(column, (p.columns - 1) & ~3);
    const ivec2 outer = BATCHED ? pixel_of_row(0).yz : ivec2(tap % KERNEL_X, tap / KERNEL_X);
    const int at = p.weights.offset + (GROUP * p.columns + column) * p.weights.column +
                   channel * p.weights.channel + outer.y * p.weights.y + outer.x * p.weights.x;
    return weights_four(at, p.weights.column, p.columns - column);
}

/* Of the depth's quad number `index`, given how many quads of channels a tap has. */
ivec2 tap_and_channel(int index, int quads) {
    const int tap = KERNEL_Y * KERNEL_X == 1 ? 0 : int(uint(index) / uint(quads));
    return ivec2(tap, 4 * (index - tap * quads));
}

vec4 load_column_bias(int column) {
    column = min(column, (p.columns - 1) & ~3);
    return load_bias(GROUP * p.columns + column, p.columns - column);
}

void finish_quad(vec4 sum, int row, int column) {
    if (row < ROW_COUNT && column < p.columns)
        finish(sum, pixel_of_row(row), GROUP * p.columns + column, p.columns - column);
}
