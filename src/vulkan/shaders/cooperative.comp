#version 450
/* The product on cooperative matrices: half operands, float sums. The workgroup's subgroups stand
 * two abreast, and each has ROWS by COLUMNS matrices of the tile. */
#extension GL_GOOGLE_include_directive : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#include "product.glsl"

layout(constant_id = 16) const int ROWS = 1;
layout(constant_id = 17) const int COLUMNS = 1;
layout(constant_id = 18) const int SUBGROUPS = 4;
layout(constant_id = 19) const int M = 16;
layout(constant_id = 20) const int N = 16;
layout(constant_id = 21) const int K = 16;
const int TILE_ROWS = SUBGROUPS / 2 * ROWS * M, TILE_QUADS = 2 * COLUMNS * N / 4;

/* Lines must start on 16 bytes; the two spare quads spread them over the banks. */
const int ROW_PITCH = COOPERATIVE_QUADS + 2, WEIGHT_PITCH = TILE_QUADS + 2;
shared f16vec4 row_stage[TILE_ROWS * ROW_PITCH];
shared f16vec4 weight_stage[4 * COOPERATIVE_QUADS * WEIGHT_PITCH];
shared vec4 result_stage[SUBGROUPS * M * N / 4];

#define MATRIX(type, rows, columns, use)                                                           \
    coopmat<type, gl_ScopeSubgroup, rows, columns, gl_MatrixUse##use>
#define BY_ROWS gl_CooperativeMatrixLayoutRowMajor
#define FIRST_ROW(i) ((int(gl_SubgroupID) / 2 * ROWS + (i)) * M)
#define FIRST_QUAD(j) ((int(gl_SubgroupID) % 2 * COLUMNS + (j)) * N / 4)

MATRIX(float, M, N, Accumulator) sums[ROWS * COLUMNS];

void multiply_stage() {
    [[unroll]] for (int k = 0; k < 4 * COOPERATIVE_QUADS; k += K) {
        MATRIX(float16_t, K, N, B) weights[COLUMNS];
        [[unroll]] for (int j = 0; j < COLUMNS; j++)
            coopMatLoad(weights[j], weight_stage, k * WEIGHT_PITCH + FIRST_QUAD(j), WEIGHT_PITCH,
                        BY_ROWS);
        [[unroll]] for (int i = 0; i < ROWS; i++) {
            MATRIX(float16_t, M, K, A) cells;
            coopMatLoad(cells, row_stage, FIRST_ROW(i) * ROW_PITCH + k / 4, ROW_PITCH, BY_ROWS);
            [[unroll]] for (int j = 0; j < COLUMNS; j++)
                sums[i * COLUMNS + j] = coopMatMulAdd(cells, weights[j], sums[i * COLUMNS + j]);
        }
    }
}

/* Only the device knows which thread holds an element, so results leave by shared memory. */
void finish_matrix(int i, int j) {
    const int QUADS_IN_ROW = N / 4, start = int(gl_SubgroupID) * M * QUADS_IN_ROW;
    coopMatStore(sums[i * COLUMNS + j], result_stage, start, QUADS_IN_ROW, BY_ROWS);
    barrier();
    const int lane = int(gl_SubgroupInvocationID);
    for (int cell = lane; cell < M * QUADS_IN_ROW; cell += THREADS / SUBGROUPS) {
        const int column = COLUMN(FIRST_QUAD(j) + cell % QUADS_IN_ROW);
        finish_quad(result_stage[start + cell] + load_column_bias(column),
                    ROW(FIRST_ROW(i) + cell / QUADS_IN_ROW), column);
    }
    barrier();
}

void stage_row(int row, int quad, vec4 x) { row_stage[row * ROW_PITCH + quad] = f16vec4(x); }
void stage_weights(int line, int quad, vec4 x) {
    weight_stage[line * WEIGHT_PITCH + quad] = f16vec4(x);
}

#define STAGE_QUADS COOPERATIVE_QUADS
#include "staging.glsl"

void main() {
    [[unroll]] for (int i = 0; i < ROWS * COLUMNS; i++)
        sums[i] = MATRIX(float, M, N, Accumulator)(0.0);
    multiply_staged();
    [[unroll]] for (int i = 0; i < ROWS; i++)
        [[unroll]] for (int j = 0; j < COLUMNS; j++) finish_matrix(i, j);
}
