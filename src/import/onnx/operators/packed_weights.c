/* MatMulNBits. Its weights are unpacked at import, so the product is an ordinary one. */
#include "import/onnx/operators.h"

#include <inttypes.h>

enum { X, CODES, SCALES, ZEROS, BLOCK_NUMBERS, BIAS };

/* Each of the `columns` has `blocks` of codes, which cover its depth, with a scale for each. */
typedef struct {
    int64_t depth, columns, bits, block_size, blocks;
    const value *codes, *scales, *zeros;
} packed_matrix;

/* The first code of a byte is in its lowest bits. */
static int code_at(const uint8_t *codes, int64_t bits, int64_t index) {
    return codes[index * bits / 8] >> (index * bits % 8) & ((1 << bits) - 1);
}

static int64_t zero_bytes(const packed_matrix *matrix) {
    return divide_up(matrix->blocks * matrix->bits, 8);
}

static double zero_point(const packed_matrix *matrix, int64_t column, int64_t block) {
    const value *zeros = matrix->zeros;
    if (!zeros) return 1 << (matrix->bits - 1);
    if (zeros->type != LANNER_UINT8)
        return real_at(zeros->type, zeros->data, column * matrix->blocks + block);
    return code_at((const uint8_t *)zeros->data + column * zero_bytes(matrix), matrix->bits, block);
}

static bool has_elements(const onnx_call *call, const value *x, const char *role, int64_t count) {
    return !x || expect(call, (int64_t)x->count == count, "expected %" PRId64 " %s, found %zu",
                        count, role, x->count);
}

static bool check_matrix(const onnx_call *call, packed_matrix *matrix) {
    const int64_t bits = matrix->bits, size = matrix->block_size;
    if (bits != 2 && bits != 4 && bits != 8)
        unsupported(call, "a code of other than 2, 4 or 8 bits");
    if (!expect(call, matrix->depth > 0 && matrix->columns > 0 && size > 0 && size % 8 == 0,
                "expected a positive K and N, and a block_size that divides by 8") ||
        !expect(call, matrix->codes->type == LANNER_UINT8 && type_is_float(matrix->scales->type),
                "expected uint8 codes and float scales"))
        return false;
    matrix->blocks = divide_up(matrix->depth, size);
    const int64_t all_blocks = times(matrix->columns, matrix->blocks);
    const bool packs_zeros = matrix->zeros && matrix->zeros->type == LANNER_UINT8;
    return has_elements(call, matrix->codes, "bytes of codes",
                        times(all_blocks, size / 8 * bits)) &&
           has_elements(call, matrix->scales, "scales", all_blocks) &&
           has_elements(call, matrix->zeros, "zero points",
                        packs_zeros ? matrix->columns * zero_bytes(matrix) : all_blocks);
}

/* [columns, depth] */
static value *unpack_matrix(const onnx_call *call, const packed_matrix *matrix) {
    const lanner_type type = matrix->scales->type;
    const int64_t size = matrix->block_size;
    void *data;
    value *weights = new_constant(call->build, type, SHAPE(matrix->columns, matrix->depth), &data);
    for (int64_t index = 0, at = 0; data && index < matrix->columns * matrix->blocks; index++) {
        const int64_t block = index % matrix->blocks;
        const double scale = real_at(type, matrix->scales->data, index);
        const double zero = zero_point(matrix, index / matrix->blocks, block);
        for (int64_t i = 0; i < MIN(size, matrix->depth - block * size); i++)
            set_real(type, data, at++,
                     (code_at(matrix->codes->data, matrix->bits, index * size + i) - zero) * scale);
    }
    return weights;
}

static value *packed_matmul(const onnx_call *call) {
    if (operand(call, BLOCK_NUMBERS)) return unsupported(call, "g_idx");
    for (size_t i = CODES; i <= ZEROS; i++)
        if (operand(call, i) && !constant_data(call->build, call->inputs[i]))
            return unsupported(call, "a packed matrix that is not an initializer");
    packed_matrix matrix = {
        required_integer(call, "K"),        required_integer(call, "N"),
        integer_attribute(call, "bits", 4), required_integer(call, "block_size"),
        .codes = call->inputs[CODES],       .scales = call->inputs[SCALES],
        .zeros = operand(call, ZEROS)};
    if (!check_matrix(call, &matrix)) return NULL;
    return emit(call->build, &matmul_operator, &(matmul_settings){.transposed_weights = true},
                INPUTS(call->inputs[X], unpack_matrix(call, &matrix), operand(call, BIAS)));
}

const onnx_operator onnx_packed_operators[] = {
    OPERATOR("com.microsoft.MatMulNBits", packed_matmul, 3, DIRECT),
    END_OF_TABLE,
};
