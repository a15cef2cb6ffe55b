/* Operators that only move elements. Most become views; the rest, copies. */
#include "ops/movement.h"

#include "cpu/layout.h"
#include "cpu/steps/steps.h"

/* Whether the input's innermost axis in memory becomes part of the output's channels. */
static bool keeps_channels_last(const view *input, const value *output) {
    if (output->rank < 3) return false;
    const int innermost = order_of(input).axes[input->rank - 1];
    /* A short one comes of splitting the lines of planes, which are best left as planes. */
    if (input->shape[innermost] <= 4) return false;
    const int64_t after = shape_product(input->shape, innermost + 1, input->rank);
    const int64_t pixels = shape_product(output->shape, 2, output->rank);
    view unused;
    const view candidate =
        laid_out(1, output->rank, output->shape, order_with_last(output->rank, 1), 0);
    return pixels > 1 && after >= pixels && after < pixels * output->shape[1] &&
           reshape_view(&candidate, input->rank, input->shape, &unused);
}

bool reshape_steps(lowering *lower, const node *self) {
    const view input = view_of(lower, self->inputs[0]);
    const value *output = self->outputs[0];
    view result;
    if (reshape_view(&input, output->rank, output->shape, &result)) {
        set_view(lower, output, result);
        return true;
    }
    /* A channel shuffle comes this way, and stays channels-last. */
    result = keeps_channels_last(&input, output)
                 ? ordered_output(lower, output, order_with_last(output->rank, 1), true)
                 : dense_output(lower, output);
    reshape_view(&result, input.rank, input.shape, &result);
    copy_view(lower, &result, &input);
    return true;
}

bool transpose_steps(lowering *lower, const node *self) {
    const view input = view_of(lower, self->inputs[0]);
    axis_order order;
    for (int axis = 0; axis < input.rank; axis++)
        order.axes[axis] = ((const transpose_settings *)self->settings)->order[axis];
    set_view(lower, self->outputs[0], permuted(&input, order));
    return true;
}

bool slice_steps(lowering *lower, const node *self) {
    const slice_settings *settings = self->settings;
    view result = view_of(lower, self->inputs[0]);
    for (int axis = 0; axis < result.rank; axis++)
        result = stepped(&result, axis, settings->start[axis], self->outputs[0]->shape[axis],
                         settings->step[axis]);
    set_view(lower, self->outputs[0], result);
    return true;
}

bool expand_steps(lowering *lower, const node *self) {
    const view input = view_of(lower, self->inputs[0]);
    set_view(lower, self->outputs[0],
             broadcast(&input, self->outputs[0]->rank, self->outputs[0]->shape));
    return true;
}

static bool same_place(const view *a, const view *b) {
    for (int axis = 0; axis < a->rank; axis++)
        if (a->shape[axis] > 1 && a->strides[axis] != b->strides[axis]) return false;
    return a->buffer == b->buffer && a->offset == b->offset;
}

/* Copies the inputs that their producers did not write in place. */
static view join_inputs(lowering *lower, const node *self, size_t count, int axis) {
    const value *largest = self->inputs[0];
    for (size_t i = 1; i < count; i++)
        if (self->inputs[i]->count > largest->count) largest = self->inputs[i];
    /* An axis of size 1 has no place in an order, so a stack or a padded line is made plain. */
    const view lead = view_of(lower, largest);
    bool keeps_order = true;
    for (int i = 0; i < lead.rank; i++)
        keeps_order &= lead.shape[i] > 1 || self->outputs[0]->shape[i] == 1;
    const view whole = joined_output(lower, self, keeps_order ? order_of(&lead) : plain_order());
    int64_t start = 0;
    for (size_t i = 0; i < count; i++) {
        const view part = part_of_join(self, &whole, i, start),
                   source = view_of(lower, self->inputs[i]);
        if (!same_place(&part, &source)) copy_view(lower, &part, &source);
        start += source.shape[axis];
    }
    return whole;
}

/* Whether the inputs already lie side by side, and so make this view. */
static bool are_joined(lowering *lower, const node *self, int axis, view *whole) {
    *whole = view_of(lower, self->inputs[0]);
    whole->shape[axis] = self->outputs[0]->shape[axis];
    int64_t start = 0;
    for (size_t i = 0; i < self->input_count; i++) {
        const view part = part_of_join(self, whole, i, start),
                   source = view_of(lower, self->inputs[i]);
        if (!self->inputs[i]->count || !same_place(&part, &source)) return false;
        start += source.shape[axis];
    }
    return true;
}

bool concat_steps(lowering *lower, const node *self) {
    const int axis = ((const axis_settings *)self->settings)->axis;
    view whole;
    if (!view_of(lower, self->outputs[0]).buffer && are_joined(lower, self, axis, &whole))
        set_view(lower, self->outputs[0], whole);
    else join_inputs(lower, self, self->input_count, axis);
    return true;
}

bool pad_steps(lowering *lower, const node *self) {
    static const int64_t zero;
    const pad_settings *settings = self->settings;
    const value *given = input_at(self, 1);
    view left = join_inputs(lower, self, 1, 0);
    view fill = given ? view_of(lower, given) : constant_view(lower, &zero, left.element_size, 1);
    fill.rank = 0;
    /* Each axis in turn gives up its two borders. */
    for (int axis = 0; axis < left.rank; axis++) {
        const int64_t before = settings->before[axis], size = self->inputs[0]->shape[axis];
        const view borders[] = {narrowed(&left, axis, 0, before),
                                narrowed(&left, axis, before + size, settings->after[axis])};
        for (int side = 0; side < 2; side++) {
            const view repeated = broadcast(&fill, left.rank, borders[side].shape);
            copy_view(lower, &borders[side], &repeated);
        }
        left = narrowed(&left, axis, before, size);
    }
    return true;
}
