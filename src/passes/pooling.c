/* Takes the maximum over a large window along its last axis first, and then along the others. */
#include "ops/window.h"
#include "passes/rewrite.h"

static void leave_axis_alone(window *frame, int axis) {
    frame->kernel[axis] = frame->stride[axis] = frame->dilation[axis] = 1;
    frame->before[axis] = frame->after[axis] = 0;
}

value *separate_pool(builder *build, const node *self) {
    if (self->op != &pool_operator) return NULL;
    pool_settings along = *(const pool_settings *)self->settings, across = along;
    const window *frame = &across.window;
    const int last = frame->rank - 1;
    const double length = (double)frame->kernel[last],
                 lines = (double)shape_product(frame->kernel, 0, last);
    /* The taps for each output, at once and in two steps. */
    if (!along.is_max ||
        lines * length < 2 * ((double)shape_product(frame->stride, 0, last) * length + lines))
        return NULL;
    for (int axis = 0; axis < last; axis++) leave_axis_alone(&along.window, axis);
    leave_axis_alone(&across.window, last);
    return emit(build, &pool_operator, &across,
                INPUTS(emit(build, &pool_operator, &along, self->inputs, 1)));
}
