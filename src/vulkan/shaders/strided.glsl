/* Walking operands that share a shape and differ in their strides. The parameters are the shape,
 * then each operand's offset and strides. */
layout(constant_id = 2) const int RANK = 1;
layout(constant_id = 3) const int OPERANDS = 1;

layout(push_constant) uniform parameters { int words[MAX_PARAMETERS]; };

#define LAST_SIZE words[RANK - 1]
#define LAST_STRIDE(slot) words[2 * RANK + (slot) * (RANK + 1)]
/* The parameters that follow those of the operands. */
#define EXTRA(index) words[RANK + OPERANDS * (RANK + 1) + (index)]

int positions[7];

/* Sets each operand's position to cell `column` of a row. False if there is no such row. */
bool locate(uint row, int column) {
    [[unroll]] for (int slot = 0; slot < OPERANDS; slot++)
        positions[slot] = words[RANK + slot * (RANK + 1)] + column * LAST_STRIDE(slot);
    [[unroll]] for (int axis = RANK - 2; axis >= 0; axis--) {
        const uint outer = axis == 0 ? uint(row >= uint(words[0])) : row / uint(words[axis]);
        const int index = int(row - outer * uint(words[axis]));
        [[unroll]] for (int slot = 0; slot < OPERANDS; slot++)
            positions[slot] += index * words[RANK + slot * (RANK + 1) + 1 + axis];
        row = outer;
    }
    return row == 0;
}

/* Gives this thread four cells of a row, and returns how many of them exist. */
int locate_four() {
    const uint quads = uint(LAST_SIZE + 3) / 4, thread = gl_GlobalInvocationID.x;
    const uint row = RANK == 1 ? 0 : thread / quads;
    const int column = 4 * int(thread - row * quads);
    return locate(row, column) ? LAST_SIZE - column : 0;
}
