#version 450
/* Evaluates a chain of elementwise functions over strided operands. With none it is a copy. */
#extension GL_GOOGLE_include_directive : require
#include "operands.glsl"
#include "functions.glsl"
#include "strided.glsl"

layout(constant_id = 4) const int FIRST_INTEGERS = INTEGERS_NONE;
layout(constant_id = 5) const int LENGTH = 0;

/* An instruction is its code, with its operands' numbers in the next two bytes. */
#define INSTRUCTION(i, code_id, alpha_id, beta_id)                                                 \
    layout(constant_id = code_id) const int CODE##i = 0;                                           \
    layout(constant_id = alpha_id) const float ALPHA##i = 0.0;                                     \
    layout(constant_id = beta_id) const float BETA##i = 0.0;
INSTRUCTION(0, 6, 7, 8)
INSTRUCTION(1, 9, 10, 11)
INSTRUCTION(2, 12, 13, 14)
INSTRUCTION(3, 15, 16, 17)
INSTRUCTION(4, 18, 19, 20)
INSTRUCTION(5, 21, 22, 23)
INSTRUCTION(6, 24, 25, 26)
INSTRUCTION(7, 27, 28, 29)
INSTRUCTION(8, 30, 31, 32)
INSTRUCTION(9, 33, 34, 35)
INSTRUCTION(10, 36, 37, 38)
INSTRUCTION(11, 39, 40, 41)
#define EACH(name)                                                                                 \
    name##0, name##1, name##2, name##3, name##4, name##5, name##6, name##7, name##8, name##9,      \
        name##10, name##11

READABLE(1, first)
READABLE(2, second)
READABLE(3, third)
READABLE(4, fourth)
READABLE(5, fifth)
READABLE(6, sixth)
ARRAY(1, readonly, int, first_words)

float first_integer(int at) {
    if (FIRST_INTEGERS == INTEGERS_INT32) return float(first_words[at]);
    if (FIRST_INTEGERS == INTEGERS_INT64) {
        const int low = first_words[2 * at], high = first_words[2 * at + 1];
        return high == low >> 31 ? float(low) : float(high) * 4294967296.0 + float(uint(low));
    }
    const int signed_byte = bitfieldExtract(first_words[at >> 2], 8 * (at & 3), 8);
    return float(FIRST_INTEGERS == INTEGERS_INT8 ? signed_byte : signed_byte & 255);
}

#define LOAD(slot, name)                                                                           \
    if (slot < OPERANDS) values[slot - 1] = name##_four(positions[slot], LAST_STRIDE(slot), count);

void main() {
    const int count = locate_four();
    if (count <= 0) return;
    vec4 values[OPERANDS + LENGTH + 6];
    if (FIRST_INTEGERS == INTEGERS_NONE) {
        LOAD(1, first)
    } else {
        [[unroll]] for (int i = 0; i < 4; i++)
            values[0][i] = first_integer(positions[1] + min(i, count - 1) * LAST_STRIDE(1));
    }
    LOAD(2, second)
    LOAD(3, third)
    LOAD(4, fourth)
    LOAD(5, fifth)
    LOAD(6, sixth)

    const int codes[] = {EACH(CODE)};
    const float alphas[] = {EACH(ALPHA)}, betas[] = {EACH(BETA)};
    [[unroll]] for (int i = 0; i < LENGTH; i++) {
        const int code = codes[i] & 255;
        const vec4 a = values[(codes[i] >> 8) & 255], b = values[codes[i] >> 16];
        if (code < CODE_ADD) values[OPERANDS - 1 + i] = unary(code, a, alphas[i], betas[i]);
        else values[OPERANDS - 1 + i] = binary(code, a, b);
    }
    store_four(positions[0], LAST_STRIDE(0), count, values[OPERANDS - 2 + LENGTH]);
}
