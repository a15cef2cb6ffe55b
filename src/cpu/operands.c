/* Tells the scheduler which bytes of a view a step's rows touch. */
#include "cpu/lower.h"

/* The operand that spans the axes from `first_axis` on. */
static operand spanning(const view *source, int first_axis) {
    int64_t lowest = 0, highest = 0;
    for (int axis = first_axis; axis < source->rank; axis++) {
        const int64_t reach = (source->shape[axis] - 1) * source->strides[axis];
        *(reach < 0 ? &lowest : &highest) += reach;
    }
    const size_t size = source->element_size;
    if (!view_count(source)) return (operand){source->buffer};
    return (operand){.buffer = source->buffer,
                     .offset = (size_t)(source->offset + lowest) * size,
                     .width = (size_t)(highest - lowest + 1) * size,
                     .origin = (size_t)-lowest * size};
}

operand read_all(const view *source) { return spanning(source, 0); }

operand write_all(const view *target) {
    operand result = spanning(target, 0);
    result.writes = true;
    return result;
}

const row_map *keep_map(lowering *lower, row_map map) {
    row_map *kept = BUILD_NEW(lower->build, row_map, 1);
    if (kept) *kept = map;
    return kept;
}

const row_map *map_to_image(lowering *lower, int64_t pixels) {
    return keep_map(lower, (row_map){1, 1, 1, pixels, 1, 1, 0, 0});
}

operand read_rows(lowering *lower, const view *source, int row_rank, const row_map *map) {
    if (!view_count(source)) return read_all(source);
    view merged = *source;
    const int rank = merge_axes(&merged, 1, 0, row_rank);
    const int64_t last = merged.shape[rank - 1];
    /* Rows that repeat, as a broadcast's do, stand for one. */
    const bool repeats = !map && last > 1 && merged.strides[rank - 1] == 0;
    const bool is_single = rank == 1 && (repeats || last == 1);
    if (rank - repeats > 1 || (!is_single && merged.strides[0] <= 0)) return read_all(source);
    operand result = spanning(&merged, rank);
    result.pitch =
        is_single ? source->buffer->pitch : (size_t)merged.strides[0] * source->element_size;
    result.map = repeats ? map_to_image(lower, last) : map;
    return result;
}

operand write_rows(lowering *lower, const view *target, int row_rank) {
    operand result = read_rows(lower, target, row_rank, NULL);
    result.writes = true;
    return result;
}
