/* Cheaper forms of maximum pooling. */
#include "ops/quantize.h"
#include "ops/window.h"
#include "passes/rewrite.h"

static void leave_axis_alone(window *frame, int axis) {
    frame->kernel[axis] = frame->stride[axis] = frame->dilation[axis] = 1;
    frame->before[axis] = frame->after[axis] = 0;
}

/* A large window is taken along its last axis first, and then along the others. */
static value *separate_pool(builder *build, const node *self) {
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

value *rewrite_pool(builder *build, const node *self) {
    if (self->op != &pool_operator) return NULL;
    if (self->inputs[0]->type != LANNER_INT8) return separate_pool(build, self);
    /* The kernels for bytes take unsigned ones, which keep their order. */
    value *x = emit(build, &flip_sign_operator, NULL, self->inputs, 1);
    return emit(build, &flip_sign_operator, NULL,
                INPUTS(emit_variant(build, self, self->settings, &x)));
}
