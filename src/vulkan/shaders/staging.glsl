/* Feeds a tile's product through shared memory, STAGE_QUADS quads of depth at a time. The includer
 * defines that, TILE_ROWS, TILE_QUADS, stage_row(), stage_weights() and multiply_stage(). */

/* Each round asks for the next stage before it multiplies this one, to hide the wait. */
void multiply_staged() {
    const int ROW_STEP = THREADS / STAGE_QUADS, ROW_LOADS = (TILE_ROWS + ROW_STEP - 1) / ROW_STEP;
    const int LINES = 4 * STAGE_QUADS, LINE_STEP = (THREADS + TILE_QUADS - 1) / TILE_QUADS;
    const int LINE_LOADS = (LINES + LINE_STEP - 1) / LINE_STEP;
    const int thread = int(gl_LocalInvocationID.x);
    const int my_quad = thread % STAGE_QUADS, my_row = thread / STAGE_QUADS;
    const int my_column = thread % TILE_QUADS, my_line = thread / TILE_QUADS;
    const int quads = (CHANNELS + 3) / 4, depth = KERNEL_Y * KERNEL_X * quads;
    ivec3 corners[ROW_LOADS];
    [[unroll]] for (int i = 0; i < ROW_LOADS; i++)
        corners[i] = corner_of_row(ROW(my_row + i * ROW_STEP));

    for (int first = 0;; first += STAGE_QUADS) {
        vec4 cells[ROW_LOADS], weights[LINE_LOADS];
        ivec2 place = tap_and_channel(first + my_quad, quads);
        [[unroll]] for (int i = 0; i < ROW_LOADS; i++) {
            cells[i] = vec4(0.0);
            if (first + my_quad < depth) cells[i] = load_row(corners[i], place.x, place.y);
        }
        [[unroll]] for (int i = 0; i < LINE_LOADS; i++) {
            const int line = my_line + i * LINE_STEP;
            place = tap_and_channel(first + line / 4, quads);
            weights[i] = vec4(0.0);
            if (line < LINES && first + line / 4 < depth)
                weights[i] = load_weights(COLUMN(my_column), place.x, place.y + line % 4);
        }
        if (first > 0) multiply_stage();
        if (first >= depth) break;
        barrier();
        [[unroll]] for (int i = 0; i < ROW_LOADS; i++)
            if (my_row + i * ROW_STEP < TILE_ROWS)
                stage_row(my_row + i * ROW_STEP, my_quad, cells[i]);
        [[unroll]] for (int i = 0; i < LINE_LOADS; i++)
            if (my_line + i * LINE_STEP < LINES)
                stage_weights(my_line + i * LINE_STEP, my_column, weights[i]);
        barrier();
    }
}
