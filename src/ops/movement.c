/* The records of the operators that only move elements. */
#include "ops/movement.h"

#include "ops/checks.h"
#include "ops/walk.h"

#include <inttypes.h>
#include <string.h>

/* Fills the output from the first input, whose elements lie at `from`. */
static lanner_status copy_to_output(const operands *call, placement from) {
    const value *output = call->node->outputs[0];
    copy_placed(output->rank, output->shape, lanner_type_size(output->type), call->outputs[0],
                dense_placement(output->rank, output->shape), call->inputs[0], from);
    return LANNER_OK;
}

/* Copies an input into the output, `offset` elements in. */
static void copy_from_input(const operands *call, size_t index, int64_t offset) {
    const value *input = call->node->inputs[index], *output = call->node->outputs[0];
    if (!input->count) return;
    placement to = dense_placement(output->rank, output->shape);
    to.offset = offset;
    copy_placed(input->rank, input->shape, lanner_type_size(input->type), call->outputs[0], to,
                call->inputs[index], dense_placement(input->rank, input->shape));
}

static lanner_status take_given_shape(node *self, lanner_error *error) {
    const shape_settings *settings = self->settings;
    value *output = self->outputs[0];
    set_shape(output, self->inputs[0]->type, settings->rank, settings->shape);
    if (count_elements(output->type, output->rank, output->shape, MAX_TENSOR_BYTES, &output->count,
                       error))
        return blame_node(error, self->kind, self->name);
    return LANNER_OK;
}

static lanner_status refuse_shape(const node *self, const char *expectation, lanner_error *error) {
    const value *input = self->inputs[0], *output = self->outputs[0];
    return node_error(error, LANNER_INVALID_SHAPE, self, "expected a shape %s %s, found %s",
                      expectation, format_shape(input->rank, input->shape).text,
                      format_shape(output->rank, output->shape).text);
}

static lanner_status reshape_shape(node *self, lanner_error *error) {
    TRY(take_given_shape(self, error));
    if (self->outputs[0]->count == self->inputs[0]->count) return LANNER_OK;
    return refuse_shape(self, "with as many elements as", error);
}

static lanner_status reshape_reference(const operands *call, lanner_error *error) {
    (void)error;
    memcpy(call->outputs[0], call->inputs[0], value_bytes(call->node->outputs[0]));
    return LANNER_OK;
}

const operator_record reshape_operator = {.name = "Reshape",
                                          .settings_size = sizeof(shape_settings),
                                          .required_inputs = 1,
                                          .shape = reshape_shape,
                                          .reference = reshape_reference,
                                          .keeps_items_apart = only_first_input_varies,
                                          .keeps_bytes = true};

static lanner_status expand_shape(node *self, lanner_error *error) {
    TRY(take_given_shape(self, error));
    if (broadcasts_to(self->inputs[0], self->outputs[0])) return LANNER_OK;
    return refuse_shape(self, "that is a broadcast of", error);
}

static lanner_status expand_reference(const operands *call, lanner_error *error) {
    (void)error;
    const value *input = call->node->inputs[0], *output = call->node->outputs[0];
    return copy_to_output(call, broadcast_placement(input->rank, input->shape, output->rank));
}

static bool expand_keeps_items(const node *self) {
    return is_constant(self->inputs[0]) || self->inputs[0]->rank == self->outputs[0]->rank;
}

const operator_record expand_operator = {.name = "Expand",
                                         .settings_size = sizeof(shape_settings),
                                         .required_inputs = 1,
                                         .shape = expand_shape,
                                         .reference = expand_reference,
                                         .keeps_items_apart = expand_keeps_items};

static lanner_status transpose_shape(node *self, lanner_error *error) {
    const int *order = ((const transpose_settings *)self->settings)->order;
    const value *input = self->inputs[0];
    keep_shape(self);
    unsigned seen = 0;
    for (int axis = 0; axis < input->rank; axis++) {
        TRY(expect_axis(self, order[axis], error));
        if (seen >> order[axis] & 1)
            return node_error(error, LANNER_INVALID_MODEL, self,
                              "expected each axis once, found axis %d twice", order[axis]);
        seen |= 1u << order[axis];
        self->outputs[0]->shape[axis] = input->shape[order[axis]];
    }
    return LANNER_OK;
}

static lanner_status transpose_reference(const operands *call, lanner_error *error) {
    (void)error;
    const int *order = ((const transpose_settings *)call->node->settings)->order;
    const value *input = call->node->inputs[0];
    const placement dense = dense_placement(input->rank, input->shape);
    placement from = {0};
    for (int axis = 0; axis < input->rank; axis++) from.strides[axis] = dense.strides[order[axis]];
    return copy_to_output(call, from);
}

static bool transpose_keeps_items(const node *self) {
    return only_first_input_varies(self) &&
           ((const transpose_settings *)self->settings)->order[0] == 0;
}

const operator_record transpose_operator = {.name = "Transpose",
                                            .settings_size = sizeof(transpose_settings),
                                            .required_inputs = 1,
                                            .shape = transpose_shape,
                                            .reference = transpose_reference,
                                            .keeps_items_apart = transpose_keeps_items};

static bool lies_inside(int64_t start, int64_t step, int64_t count, int64_t size) {
    if (count <= 0) return count == 0;
    if (start < 0 || start >= size || step == 0) return false;
    return count - 1 <= (step > 0 ? (size - 1 - start) / step : -(start / step));
}

static lanner_status slice_shape(node *self, lanner_error *error) {
    slice_settings *slice = self->settings;
    const value *input = self->inputs[0];
    for (int axis = 0; axis < input->rank; axis++) {
        if (slice->count[axis] <= 1) slice->step[axis] = 1;
        if (slice->count[axis] == 0) slice->start[axis] = 0;
        if (!lies_inside(slice->start[axis], slice->step[axis], slice->count[axis],
                         input->shape[axis]))
            return node_error(error, LANNER_INVALID_SHAPE, self,
                              "expected a slice inside axis %d of shape %s, found %" PRId64
                              " elements from %" PRId64 " in steps of %" PRId64,
                              axis, format_shape(input->rank, input->shape).text,
                              slice->count[axis], slice->start[axis], slice->step[axis]);
    }
    set_shape(self->outputs[0], input->type, input->rank, slice->count);
    return LANNER_OK;
}

static lanner_status slice_reference(const operands *call, lanner_error *error) {
    (void)error;
    const slice_settings *slice = call->node->settings;
    const value *input = call->node->inputs[0];
    placement from = dense_placement(input->rank, input->shape);
    for (int axis = 0; axis < input->rank; axis++) {
        from.offset += slice->start[axis] * from.strides[axis];
        from.strides[axis] *= slice->step[axis];
    }
    return copy_to_output(call, from);
}

const operator_record slice_operator = {.name = "Slice",
                                        .settings_size = sizeof(slice_settings),
                                        .required_inputs = 1,
                                        .shape = slice_shape,
                                        .reference = slice_reference,
                                        .keeps_items_apart = only_first_input_varies};

static int axis_of(const node *self) { return ((const axis_settings *)self->settings)->axis; }

static lanner_status concat_shape(node *self, lanner_error *error) {
    const int axis = axis_of(self);
    const value *first = self->inputs[0];
    TRY(expect_axis(self, axis, error));
    keep_shape(self);
    value *output = self->outputs[0];
    size_t total = 0;
    for (size_t i = 0; i < self->input_count; i++) {
        const value *part = self->inputs[i];
        if (!part)
            return node_error(error, LANNER_INVALID_MODEL, self, "input %zu is missing", i + 1);
        TRY(expect_type(self, part, "each input", first->type, error));
        output->shape[axis] = part->shape[axis];
        if (!same_shape(part, output))
            return node_error(error, LANNER_INVALID_SHAPE, self,
                              "expected shapes that differ only along axis %d, found %s and %s",
                              axis, format_shape(first->rank, first->shape).text,
                              format_shape(part->rank, part->shape).text);
        total = size_sum(total, (size_t)part->shape[axis]);
    }
    output->shape[axis] = (int64_t)MIN(total, (size_t)INT64_MAX);
    return LANNER_OK;
}

static lanner_status concat_reference(const operands *call, lanner_error *error) {
    (void)error;
    const node *self = call->node;
    int64_t offset = 0;
    for (size_t i = 0; i < self->input_count; i++) {
        copy_from_input(call, i, offset);
        offset += shape_product(self->inputs[i]->shape, axis_of(self), self->inputs[i]->rank);
    }
    return LANNER_OK;
}

static bool concat_keeps_items(const node *self) {
    for (size_t i = 0; i < self->input_count; i++)
        if (is_constant(self->inputs[i])) return false;
    return axis_of(self) != 0 || self->input_count == 1;
}

const operator_record concat_operator = {.name = "Concat",
                                         .settings_size = sizeof(axis_settings),
                                         .required_inputs = 1,
                                         .shape = concat_shape,
                                         .reference = concat_reference,
                                         .keeps_items_apart = concat_keeps_items};

static lanner_status pad_shape(node *self, lanner_error *error) {
    const pad_settings *pad = self->settings;
    const value *input = self->inputs[0];
    TRY(expect_type(self, self->inputs[1], "the fill value", input->type, error));
    TRY(expect_elements(self, self->inputs[1], "the fill value", 1, error));
    keep_shape(self);
    for (int axis = 0; axis < input->rank; axis++) {
        const int64_t before = pad->before[axis], after = pad->after[axis];
        if ((uint64_t)before > MAX_TENSOR_BYTES || (uint64_t)after > MAX_TENSOR_BYTES)
            return node_error(error, LANNER_INVALID_SHAPE, self,
                              "expected padding from 0 to %zu, found %" PRId64 " and %" PRId64,
                              MAX_TENSOR_BYTES, before, after);
        self->outputs[0]->shape[axis] += before + after;
    }
    return LANNER_OK;
}

static lanner_status pad_reference(const operands *call, lanner_error *error) {
    (void)error;
    const pad_settings *pad = call->node->settings;
    const value *output = call->node->outputs[0];
    const placement dense = dense_placement(output->rank, output->shape);
    if (call->inputs[1])
        copy_placed(output->rank, output->shape, lanner_type_size(output->type), call->outputs[0],
                    dense, call->inputs[1], (placement){0});
    else memset(call->outputs[0], 0, value_bytes(output));
    int64_t offset = 0;
    for (int axis = 0; axis < output->rank; axis++)
        offset += pad->before[axis] * dense.strides[axis];
    copy_from_input(call, 0, offset);
    return LANNER_OK;
}

const operator_record pad_operator = {.name = "Pad",
                                      .settings_size = sizeof(pad_settings),
                                      .input_slots = 2,
                                      .required_inputs = 1,
                                      .shape = pad_shape,
                                      .reference = pad_reference,
                                      .keeps_items_apart = only_first_input_varies};

static lanner_status gather_shape(node *self, lanner_error *error) {
    const int axis = axis_of(self);
    const value *input = self->inputs[0], *indices = self->inputs[1];
    TRY(expect_axis(self, axis, error));
    if (indices->type != LANNER_INT32)
        TRY(expect_type(self, indices, "the indices", LANNER_INT64, error));
    int64_t shape[2 * MAX_RANK];
    int rank = 0;
    for (int i = 0; i < axis; i++) shape[rank++] = input->shape[i];
    for (int i = 0; i < indices->rank; i++) shape[rank++] = indices->shape[i];
    for (int i = axis + 1; i < input->rank; i++) shape[rank++] = input->shape[i];
    set_shape(self->outputs[0], input->type, rank, shape);
    return LANNER_OK;
}

/* The output has a slice for each index and each outer position. */
static work_split gather_split(const node *self) {
    const int64_t slices =
        shape_product(self->inputs[0]->shape, 0, axis_of(self)) * (int64_t)self->inputs[1]->count;
    return (work_split){slices, 0.4 * (double)self->outputs[0]->count / (double)slices + 10};
}

static lanner_status gather_reference(const operands *call, lanner_error *error) {
    const node *self = call->node;
    const int64_t end = call->end;
    int64_t begin = call->begin;
    const value *input = self->inputs[0], *indices = self->inputs[1];
    const int axis = axis_of(self);
    const int64_t size = input->shape[axis], count = (int64_t)indices->count;
    const size_t bytes =
        (size_t)shape_product(input->shape, axis + 1, input->rank) * lanner_type_size(input->type);
    char *output = (char *)call->outputs[0] + (size_t)begin * bytes;
    for (int64_t block = begin / count, i = begin % count; begin < end; block++, i = 0)
        for (; i < count && begin < end; i++, begin++, output += bytes) {
            const int64_t index = indices->type == LANNER_INT64
                                      ? ((const int64_t *)call->inputs[1])[i]
                                      : ((const int32_t *)call->inputs[1])[i];
            if (index < -size || index >= size)
                return refuse_index(self, index, -size, size, error);
            const int64_t row = block * size + (index < 0 ? index + size : index);
            const char *source = (const char *)call->inputs[0] + (size_t)row * bytes;
            if (bytes == sizeof(float)) memcpy(output, source, sizeof(float));
            else memcpy(output, source, bytes);
        }
    return LANNER_OK;
}

/* The output's first axis is that of the indices when gathering along axis 0, else that of x. */
static bool gather_keeps_items(const node *self) {
    if (axis_of(self) != 0) return only_first_input_varies(self);
    return is_constant(self->inputs[0]) && !is_constant(self->inputs[1]);
}

const operator_record gather_operator = {.name = "Gather",
                                         .settings_size = sizeof(axis_settings),
                                         .required_inputs = 2,
                                         .shape = gather_shape,
                                         .reference = gather_reference,
                                         .kernel = "lookup",
                                         .split = gather_split,
                                         .keeps_items_apart = gather_keeps_items};

static value *emit_with_shape(builder *build, const operator_record *op, value *x, int rank,
                              const int64_t *shape) {
    shape_settings settings = {.rank = rank};
    bool changes = rank != x->rank;
    for (int axis = 0; axis < MIN(rank, MAX_RANK); axis++) {
        settings.shape[axis] = shape[axis];
        changes |= shape[axis] != x->shape[axis];
    }
    return changes ? emit(build, op, &settings, INPUTS(x)) : x;
}

value *emit_reshape(builder *build, value *x, int rank, const int64_t *shape) {
    return emit_with_shape(build, &reshape_operator, x, rank, shape);
}

value *emit_expand(builder *build, value *x, int rank, const int64_t *shape) {
    return emit_with_shape(build, &expand_operator, x, rank, shape);
}

/* Puts a broadcast axis before each repeated one, for as many at once as the rank allows. */
value *emit_tile(builder *build, value *x, const int64_t *repeats) {
    const int axes = x->rank;
    for (int next = 0; next < axes && build_ok(build);) {
        if (repeats[next] == 1) {
            next++;
            continue;
        }
        int64_t own[MAX_RANK], spread[MAX_RANK], tiled[MAX_RANK];
        int rank = 0;
        for (int axis = 0; axis < axes; axis++) {
            const int64_t size = tiled[axis] = x->shape[axis];
            const bool is_due = axis == next && (repeats[axis] == 1 || rank + 2 <= MAX_RANK);
            const bool is_repeated = is_due && repeats[axis] != 1;
            next += is_due;
            if (is_repeated) {
                own[rank] = 1, spread[rank++] = repeats[axis];
                tiled[axis] =
                    (int64_t)MIN(size_product((size_t)size, (size_t)repeats[axis]), INT64_MAX);
            }
            /* The first axis stays apart, as it may be a batch. */
            if (is_repeated || rank < 2) own[rank++] = 1;
            spread[rank - 1] = own[rank - 1] *= size;
        }
        x = emit_expand(build, emit_reshape(build, x, rank, own), rank, spread);
        x = emit_reshape(build, x, axes, tiled);
    }
    return x;
}

value *emit_transpose(builder *build, value *x, const int *order) {
    transpose_settings settings = {0};
    bool changes = false;
    for (int axis = 0; axis < x->rank; axis++) {
        settings.order[axis] = order[axis];
        changes |= order[axis] != axis;
    }
    return changes ? emit(build, &transpose_operator, &settings, INPUTS(x)) : x;
}

value *emit_slice(builder *build, value *x, const slice_settings *settings) {
    for (int axis = 0; axis < x->rank; axis++)
        if (settings->count[axis] != x->shape[axis] || settings->start[axis] != 0 ||
            (settings->step[axis] != 1 && x->shape[axis] > 1))
            return emit(build, &slice_operator, settings, INPUTS(x));
    return x;
}

value *emit_slice_axis(builder *build, value *x, int axis, int64_t start, int64_t count) {
    if (axis < 0 || axis >= x->rank) {
        build_fail(build, LANNER_INVALID_SHAPE, "expected an axis of shape %s, found %d",
                   format_shape(x->rank, x->shape).text, axis);
        return failed_value();
    }
    slice_settings settings = {0};
    for (int i = 0; i < x->rank; i++) {
        settings.start[i] = i == axis ? start : 0;
        settings.step[i] = 1;
        settings.count[i] = i == axis ? count : x->shape[i];
    }
    return emit_slice(build, x, &settings);
}

value *emit_concat(builder *build, int axis, value *const *parts, size_t count) {
    if (count == 1 && parts[0]) return parts[0];
    return emit(build, &concat_operator, &(axis_settings){axis}, parts, count);
}

value *emit_pad(builder *build, value *x, const pad_settings *settings, value *fill) {
    for (int axis = 0; axis < x->rank; axis++)
        if (settings->before[axis] || settings->after[axis])
            return emit(build, &pad_operator, settings, INPUTS(x, fill));
    return x;
}

value *emit_gather(builder *build, value *x, int axis, value *indices) {
    return emit(build, &gather_operator, &(axis_settings){axis}, INPUTS(x, indices));
}
