/* Checks of types, sizes and axes that shape rules share. */
#include "ops/checks.h"

#include <inttypes.h>
#include <string.h>

lanner_status expect_type(const node *self, const value *input, const char *role, lanner_type type,
                          lanner_error *error) {
    if (!input || input->type == type) return LANNER_OK;
    return node_error(error, LANNER_INVALID_MODEL, self, "expected %s to be %s, found %s", role,
                      lanner_type_name(type), lanner_type_name(input->type));
}

lanner_status expect_elements(const node *self, const value *input, const char *role, int64_t count,
                              lanner_error *error) {
    if (!input || input->count == (size_t)count) return LANNER_OK;
    return node_error(error, LANNER_INVALID_SHAPE, self,
                      "expected %s to have %" PRId64 " element%s, found shape %s", role, count,
                      count == 1 ? "" : "s", format_shape(input->rank, input->shape).text);
}

lanner_status expect_floats(const node *self, lanner_error *error) {
    const lanner_type type = self->inputs[0]->type;
    if (type_is_float(type)) return LANNER_OK;
    return node_error(error, LANNER_INVALID_MODEL, self, "expected floats, found %s",
                      lanner_type_name(type));
}

lanner_status expect_numbers(const node *self, lanner_error *error) {
    if (self->inputs[0]->type != LANNER_BOOL) return LANNER_OK;
    return node_error(error, LANNER_INVALID_MODEL, self, "expected numbers, found bool");
}

lanner_status expect_axis(const node *self, int axis, lanner_error *error) {
    const value *input = self->inputs[0];
    if (axis >= 0 && axis < input->rank) return LANNER_OK;
    return node_error(error, LANNER_INVALID_SHAPE, self, "expected an axis of shape %s, found %d",
                      format_shape(input->rank, input->shape).text, axis);
}

lanner_status refuse_index(const node *self, int64_t index, int64_t least, int64_t size,
                           lanner_error *error) {
    return node_error(error, LANNER_INVALID_ARGUMENT, self,
                      "expected indices from %" PRId64 " to %" PRId64 ", found %" PRId64, least,
                      size - 1, index);
}

bool broadcast_shapes(int *rank, int64_t *shape, int other_rank, const int64_t *other) {
    if (other_rank > *rank) {
        const int added = other_rank - *rank;
        memmove(shape + added, shape, (size_t)*rank * sizeof *shape);
        for (int axis = 0; axis < added; axis++) shape[axis] = 1;
        *rank = other_rank;
    }
    int64_t *aligned = shape + (*rank - other_rank);
    for (int axis = 0; axis < other_rank; axis++) {
        if (aligned[axis] == 1) aligned[axis] = other[axis];
        else if (other[axis] != 1 && other[axis] != aligned[axis]) return false;
    }
    return true;
}

bool broadcasts_to(const value *part, const value *whole) {
    if (part->rank > whole->rank) return false;
    const int64_t *aligned = whole->shape + (whole->rank - part->rank);
    for (int axis = 0; axis < part->rank; axis++)
        if (part->shape[axis] != 1 && part->shape[axis] != aligned[axis]) return false;
    return true;
}

void keep_shape(node *self) {
    const value *input = self->inputs[0];
    set_shape(self->outputs[0], input->type, input->rank, input->shape);
}

bool only_first_input_varies(const node *self) {
    for (size_t i = 1; i < self->input_count; i++)
        if (self->inputs[i] && !is_constant(self->inputs[i])) return false;
    return !is_constant(self->inputs[0]);
}
