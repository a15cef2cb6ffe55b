/* Slices a tensor to a count that is known only once it has been computed. */
#include "ops/trim.h"

#include "ops/elements.h"
#include "ops/movement.h"

static void expand_trim(builder *build, const node *self, value **outputs) {
    const int axis = ((const axis_settings *)self->settings)->axis;
    value *x = self->inputs[0];
    const value *count = self->inputs[1];
    const int64_t kept = count->count == 1 ? read_integer(count->type, count->data, 0) : -1;
    if (axis < x->rank && kept >= 0 && kept <= x->shape[axis])
        outputs[0] = emit_slice_axis(build, x, axis, 0, kept);
    else
        build_fail(build, LANNER_INVALID_SHAPE, "the count does not fit axis %d of %s", axis,
                   format_shape(x->rank, x->shape).text);
}

static const operator_record trim_operator = {.name = "Trim",
                                              .settings_size = sizeof(axis_settings),
                                              .required_inputs = 2,
                                              .expand = expand_trim,
                                              .known_inputs = 1 << 1};

value *emit_trim(builder *build, value *x, int axis, value *count) {
    return emit(build, &trim_operator, &(axis_settings){axis}, INPUTS(x, count));
}
