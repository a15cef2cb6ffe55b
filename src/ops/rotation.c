/* The record of rotary position embedding. */
#include "ops/rotation.h"

#include "ops/checks.h"
#include "ops/elements.h"

static lanner_status rotation_shape(node *self, lanner_error *error) {
    const value *x = self->inputs[ROTATED];
    TRY(expect_floats(self, error));
    for (int i = COSINES; i <= SINES; i++) {
        const value *angles = self->inputs[i];
        const int64_t *size = angles->shape;
        TRY(expect_type(self, angles, "the angles", x->type, error));
        if (x->rank != 4 || angles->rank != 3 || (size[0] != 1 && size[0] != x->shape[0]) ||
            (size[1] != 1 && size[1] != x->shape[2]) || 2 * size[2] != x->shape[3])
            return node_error(error, LANNER_INVALID_SHAPE, self,
                              "expected an angle for each position and pair of %s, found %s",
                              format_shape(x->rank, x->shape).text,
                              format_shape(angles->rank, size).text);
    }
    keep_shape(self);
    return LANNER_OK;
}

static double angle_at(const operands *call, int input, int64_t row, int64_t pair) {
    const value *angles = call->node->inputs[input];
    const int64_t *size = call->node->inputs[ROTATED]->shape,
                  item = row / (size[1] * size[2]) % angles->shape[0],
                  position = row % angles->shape[1];
    return real_at(angles->type, call->inputs[input],
                   (item * angles->shape[1] + position) * angles->shape[2] + pair);
}

static lanner_status rotation_reference(const operands *call, lanner_error *error) {
    (void)error;
    const bool interleaved = ((const rotation_settings *)call->node->settings)->interleaved;
    const value *x = call->node->inputs[ROTATED];
    const int64_t pairs = x->shape[3] / 2;
    for (int64_t row = 0; row < shape_product(x->shape, 0, 3); row++)
        for (int64_t i = 0; i < pairs; i++) {
            const int64_t first = 2 * row * pairs + (interleaved ? 2 * i : i),
                          second = first + (interleaved ? 1 : pairs);
            const double a = real_at(x->type, call->inputs[ROTATED], first),
                         b = real_at(x->type, call->inputs[ROTATED], second),
                         cosine = angle_at(call, COSINES, row, i),
                         sine = angle_at(call, SINES, row, i);
            set_real(x->type, call->outputs[0], first, a * cosine - b * sine);
            set_real(x->type, call->outputs[0], second, b * cosine + a * sine);
        }
    return LANNER_OK;
}

static bool rotation_keeps_items(const node *self) { return !is_constant(self->inputs[ROTATED]); }

const operator_record rotation_operator = {.name = "Rotation",
                                           .settings_size = sizeof(rotation_settings),
                                           .required_inputs = ROTATION_INPUT_COUNT,
                                           .shape = rotation_shape,
                                           .reference = rotation_reference,
                                           .keeps_items_apart = rotation_keeps_items};
