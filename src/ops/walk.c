/* Walks strided arrays, after merging the axes that all of them cross evenly. */
#include "ops/walk.h"

#include <string.h>

placement dense_placement(int rank, const int64_t *shape) {
    return broadcast_placement(rank, shape, rank);
}

placement broadcast_placement(int own_rank, const int64_t *own_shape, int rank) {
    placement result = {0};
    int64_t stride = 1;
    for (int axis = own_rank; axis-- > 0;) {
        result.strides[axis + rank - own_rank] = own_shape[axis] == 1 ? 0 : stride;
        stride *= own_shape[axis];
    }
    return result;
}

static bool continues_last_axis(const walker *walk, const placement *arrays, int axis,
                                int64_t size) {
    if (!walk->rank) return false;
    for (int a = 0; a < walk->arrays; a++)
        if (walk->strides[walk->rank - 1][a] != arrays[a].strides[axis] * size) return false;
    return true;
}

bool first_run(walker *walk, int rank, const int64_t *shape, const placement *arrays, int count) {
    walk->rank = 0;
    walk->arrays = count;
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] == 0) return false;
        if (shape[axis] == 1) continue;
        if (!continues_last_axis(walk, arrays, axis, shape[axis])) walk->shape[walk->rank++] = 1;
        const int last = walk->rank - 1;
        walk->shape[last] *= shape[axis];
        walk->index[last] = 0;
        for (int a = 0; a < count; a++) walk->strides[last][a] = arrays[a].strides[axis];
    }
    const bool single = walk->rank == 0;
    walk->length = single ? 1 : walk->shape[--walk->rank];
    for (int a = 0; a < count; a++) {
        walk->offset[a] = arrays[a].offset;
        walk->step[a] = single ? 1 : walk->strides[walk->rank][a];
    }
    return true;
}

bool next_run(walker *walk) {
    for (int axis = walk->rank; axis-- > 0;) {
        const bool wraps = ++walk->index[axis] == walk->shape[axis];
        const int64_t move = wraps ? 1 - walk->shape[axis] : 1;
        for (int a = 0; a < walk->arrays; a++) walk->offset[a] += move * walk->strides[axis][a];
        if (!wraps) return true;
        walk->index[axis] = 0;
    }
    return false;
}

bool first_broadcast_run(walker *walk, const node *self) {
    const value *output = self->outputs[0];
    placement arrays[MAX_WALKED_ARRAYS];
    for (size_t i = 0; i <= self->input_count; i++) {
        const value *tensor = i < self->input_count ? self->inputs[i] : output;
        arrays[i] = broadcast_placement(tensor->rank, tensor->shape, output->rank);
    }
    return first_run(walk, output->rank, output->shape, arrays, (int)self->input_count + 1);
}

/* Inlined with a constant size, so that each element is one move. */
static inline void copy_run(const walker *walk, char *target, const char *source, int64_t size) {
    const int64_t length = walk->length, to = walk->step[0] * size, from = walk->step[1] * size;
    for (int64_t i = 0; i < length; i++) memcpy(target + i * to, source + i * from, (size_t)size);
}

void copy_placed(int rank, const int64_t *shape, size_t size, void *target, placement to,
                 const void *source, placement from) {
    walker walk;
    for (bool more = first_run(&walk, rank, shape, (placement[]){to, from}, 2); more;
         more = next_run(&walk)) {
        char *written = (char *)target + (size_t)walk.offset[0] * size;
        const char *read = (const char *)source + (size_t)walk.offset[1] * size;
        if (walk.step[0] == 1 && walk.step[1] == 1)
            memcpy(written, read, (size_t)walk.length * size);
        else if (size == 1) copy_run(&walk, written, read, 1);
        else if (size == 2) copy_run(&walk, written, read, 2);
        else if (size == 4) copy_run(&walk, written, read, 4);
        else copy_run(&walk, written, read, 8);
    }
}
