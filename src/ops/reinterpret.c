/* Copies bytes into a tensor of another type. */
#include "ops/reinterpret.h"

#include "ops/elementwise.h"

#include <string.h>

static lanner_status reinterpret_shape(node *self, lanner_error *error) {
    const lanner_tensor *wanted = self->settings;
    value *output = self->outputs[0];
    if (count_elements(wanted->type, wanted->rank, wanted->shape, MAX_TENSOR_BYTES, &output->count,
                       error))
        return blame_node(error, self->kind, self->name);
    set_shape(output, wanted->type, wanted->rank, wanted->shape);
    if (value_bytes(output) == value_bytes(self->inputs[0])) return LANNER_OK;
    return node_error(error, LANNER_INVALID_SHAPE, self, "expected %zu bytes for %s %s, found %zu",
                      value_bytes(output), lanner_type_name(output->type),
                      format_shape(output->rank, output->shape).text, value_bytes(self->inputs[0]));
}

static lanner_status reinterpret_reference(const operands *call, lanner_error *error) {
    (void)error;
    memcpy(call->outputs[0], call->inputs[0], value_bytes(call->node->inputs[0]));
    return LANNER_OK;
}

static const operator_record reinterpret_operator = {.name = "BitCast",
                                                     .settings_size = sizeof(lanner_tensor),
                                                     .required_inputs = 1,
                                                     .shape = reinterpret_shape,
                                                     .reference = reinterpret_reference};

value *emit_reinterpret(builder *build, value *x, lanner_type type, int rank,
                        const int64_t *shape) {
    lanner_tensor wanted = {.type = type == LANNER_BOOL ? LANNER_UINT8 : type, .rank = rank};
    for (int axis = 0; axis < MIN(rank, MAX_RANK); axis++) wanted.shape[axis] = shape[axis];
    return emit_cast(build, emit(build, &reinterpret_operator, &wanted, INPUTS(x)), type);
}
