#version 450
/* Convolutions and matrix products. Each thread sums ROWS rows by COLUMNS quads of columns in its
 * registers. Its operands come through shared memory if STAGED, and else straight from the cache,
 * where SLICES threads may share the depth so that a small output still fills the device. */
#extension GL_GOOGLE_include_directive : require
#include "product.glsl"

layout(constant_id = 16) const int ROWS = 1;
layout(constant_id = 17) const int COLUMNS = 1;
layout(constant_id = 18) const int COLUMN_THREADS = 1;
layout(constant_id = 19) const int SLICES = 1;
layout(constant_id = 20) const bool STAGED = false;
const int ROW_THREADS = THREADS / (COLUMN_THREADS * SLICES);
const int TILE_ROWS = ROW_THREADS * ROWS, TILE_QUADS = COLUMN_THREADS * COLUMNS;

/* The odd pitch spreads the rows that a subgroup reads over the banks. */
const int ROW_PITCH = STAGED_QUADS + 1, WEIGHTS_START = TILE_ROWS * ROW_PITCH;
const int WEIGHT_CELLS = 4 * STAGED_QUADS * TILE_QUADS;
const int SLICE_CELLS = SLICES > 1 ? THREADS * ROWS * COLUMNS : 1;
shared vec4 stage[STAGED ? WEIGHTS_START + WEIGHT_CELLS : SLICE_CELLS];

vec4 sums[ROWS * COLUMNS];
int thread, row_thread, column_thread, slice;

/* A thread's rows and columns interleave with its neighbours', so that their accesses coalesce. */
#define TILE_ROW(i) (row_thread + (i) * ROW_THREADS)
#define TILE_QUAD(j) (column_thread + (j) * COLUMN_THREADS)

void multiply_direct() {
    ivec3 corners[ROWS];
    [[unroll]] for (int i = 0; i < ROWS; i++) corners[i] = corner_of_row(ROW(TILE_ROW(i)));
    [[dont_unroll]] for (int tap = 0; tap < KERNEL_Y * KERNEL_X; tap++) {
        for (int channel = 4 * slice; channel < CHANNELS; channel += 4 * SLICES) {
            vec4 cells[ROWS];
            [[unroll]] for (int i = 0; i < ROWS; i++) cells[i] = load_row(corners[i], tap, channel);
            [[unroll]] for (int j = 0; j < COLUMNS; j++) {
                [[unroll]] for (int k = 0; k < 4; k++) {
                    const vec4 weights = load_weights(COLUMN(TILE_QUAD(j)), tap, channel + k);
                    [[unroll]] for (int i = 0; i < ROWS; i++)
                        sums[i * COLUMNS + j] += cells[i][k] * weights;
                }
            }
        }
    }
}

void add_slices() {
    [[unroll]] for (int i = 0; i < ROWS * COLUMNS; i++) stage[i * THREADS + thread] = sums[i];
    barrier();
    if (slice != 0) return;
    for (int other = 1; other < SLICES; other++)
        [[unroll]] for (int i = 0; i < ROWS * COLUMNS; i++)
            sums[i] += stage[i * THREADS + thread + other * COLUMN_THREADS];
}

void multiply_stage() {
    [[unroll]] for (int quad = 0; quad < STAGED_QUADS; quad++) {
        vec4 cells[ROWS];
        [[unroll]] for (int i = 0; i < ROWS; i++) cells[i] = stage[TILE_ROW(i) * ROW_PITCH + quad];
        [[unroll]] for (int k = 0; k < 4; k++) {
            [[unroll]] for (int j = 0; j < COLUMNS; j++) {
                const vec4 weights =
                    stage[WEIGHTS_START + (4 * quad + k) * TILE_QUADS + TILE_QUAD(j)];
                [[unroll]] for (int i = 0; i < ROWS; i++)
                    sums[i * COLUMNS + j] += cells[i][k] * weights;
            }
        }
    }
}

void stage_row(int row, int quad, vec4 x) { stage[row * ROW_PITCH + quad] = x; }
void stage_weights(int line, int quad, vec4 x) {
    stage[WEIGHTS_START + line * TILE_QUADS + quad] = x;
}

#define STAGE_QUADS STAGED_QUADS
#include "staging.glsl"

void main() {
    thread = int(gl_LocalInvocationID.x);
    column_thread = COLUMN_THREADS == 1 ? 0 : thread % COLUMN_THREADS;
    slice = SLICES == 1 ? 0 : thread / COLUMN_THREADS % SLICES;
    row_thread = ROW_THREADS == 1 ? 0 : thread / (COLUMN_THREADS * SLICES);
    [[unroll]] for (int i = 0; i < ROWS * COLUMNS; i++) sums[i] = vec4(0.0);
    if (STAGED) multiply_staged();
    else multiply_direct();
    if (SLICES > 1) add_slices();
    if (slice != 0) return;
    [[unroll]] for (int j = 0; j < COLUMNS; j++) {
        const vec4 bias = load_column_bias(COLUMN(TILE_QUAD(j)));
        [[unroll]] for (int i = 0; i < ROWS; i++)
            finish_quad(sums[i * COLUMNS + j] + bias, ROW(TILE_ROW(i)), COLUMN(TILE_QUAD(j)));
    }
}
