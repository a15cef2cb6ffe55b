/* The records of Locate, which turns coordinates into offsets or elements, and of Scatter. */
#include "ops/scatter.h"

#include "base/simd/simd.h"
#include "ops/checks.h"
#include "ops/elements.h"
#include "ops/functions.h"
#include "ops/kernels/totals.h"
#include "ops/movement.h"
#include "ops/walk.h"

#include <inttypes.h>
#include <string.h>

/* An offset is the output's own position times `own`, plus `width` coordinates times `steps`.
 * Given a second input, Locate gives the elements that it has at those offsets. */
typedef struct {
    int rank, width;
    placement own;
    int64_t sizes[MAX_RANK], steps[MAX_RANK];
} locate_settings;

static lanner_status locate_shape(node *self, lanner_error *error) {
    const value *indices = self->inputs[0];
    if (indices->type != LANNER_INT32)
        TRY(expect_type(self, indices, "the indices", LANNER_INT64, error));
    const value *table = input_at(self, 1);
    set_shape(self->outputs[0], table ? table->type : LANNER_INT64,
              ((const locate_settings *)self->settings)->rank, indices->shape);
    return LANNER_OK;
}

static work_split locate_split(const node *self) {
    return (work_split){(int64_t)self->outputs[0]->count, 3};
}

/* Outputs `begin` to `end` lie along the last axis. Inlined with constants for the usual cases.
 * With a `size` of 0 it writes offsets. */
INLINE lanner_status locate_run(const operands *call, int64_t begin, int64_t end, int64_t own,
                                int width, bool is_wide, size_t size, lanner_error *error) {
    const locate_settings *settings = call->node->settings;
    const int64_t own_step = settings->rank ? settings->own.strides[settings->rank - 1] : 0;
    const int64_t first_size = settings->sizes[0], first_step = settings->steps[0];
    const void *indices = call->inputs[0];
    const char *table = size ? call->inputs[1] : NULL;
    char *output = call->outputs[0];
    for (int64_t i = begin; i < end; i++, own += own_step) {
        int64_t offset = own;
        for (int j = 0; j < width; j++) {
            const int64_t bound = j ? settings->sizes[j] : first_size, at = i * width + j;
            int64_t index =
                is_wide ? ((const int64_t *)indices)[at] : ((const int32_t *)indices)[at];
            if (__builtin_expect((uint64_t)index >= (uint64_t)bound, 0)) {
                if (index < -bound || index >= bound)
                    return refuse_index(call->node, index, -bound, bound, error);
                index += bound;
            }
            offset += index * (j ? settings->steps[j] : first_step);
        }
        if (size) memcpy(output + (size_t)i * size, table + (size_t)offset * size, size);
        else ((int64_t *)output)[i] = offset;
    }
    return LANNER_OK;
}

static lanner_status locate_reference(const operands *call, lanner_error *error) {
    const locate_settings *settings = call->node->settings;
    const value *output = call->node->outputs[0];
    const bool is_wide = call->node->inputs[0]->type == LANNER_INT64;
    const size_t size = input_at(call->node, 1) ? lanner_type_size(output->type) : 0;
    const int64_t length = output->rank ? output->shape[output->rank - 1] : 1;
    for (int64_t begin = call->begin, end; begin < call->end; begin = end) {
        end = MIN(begin - begin % length + length, call->end);
        int64_t own = 0, rest = begin;
        for (int axis = output->rank - 1; axis >= 0; rest /= output->shape[axis--])
            own += rest % output->shape[axis] * settings->own.strides[axis];
        TRY(size == 4 && is_wide ? locate_run(call, begin, end, own, 1, true, 4, error)
            : size == 4          ? locate_run(call, begin, end, own, 1, false, 4, error)
            : size == 8          ? locate_run(call, begin, end, own, 1, is_wide, 8, error)
                        : locate_run(call, begin, end, own, settings->width, is_wide, size, error));
    }
    return LANNER_OK;
}

static const operator_record locate_operator = {.name = "Locate",
                                                .settings_size = sizeof(locate_settings),
                                                .required_inputs = 1,
                                                .shape = locate_shape,
                                                .reference = locate_reference,
                                                .split = locate_split};

static value *refuse_indices(builder *build, const value *x, const value *indices) {
    build_fail(build, LANNER_INVALID_SHAPE, "indices of shape %s do not fit data of shape %s",
               format_shape(indices->rank, indices->shape).text,
               format_shape(x->rank, x->shape).text);
    return failed_value();
}

static value *locate_along(builder *build, const value *x, int axis, value *indices, value *table) {
    bool fits = indices->rank == x->rank && axis < x->rank;
    for (int i = 0; fits && i < x->rank; i++) fits = i == axis || indices->shape[i] <= x->shape[i];
    if (!fits) return refuse_indices(build, x, indices);
    locate_settings settings = {x->rank, 1, dense_placement(x->rank, x->shape), {x->shape[axis]}};
    settings.steps[0] = settings.own.strides[axis];
    settings.own.strides[axis] = 0;
    return emit(build, &locate_operator, &settings, INPUTS(indices, table));
}

value *emit_element_offsets(builder *build, const value *x, int axis, value *indices) {
    return locate_along(build, x, axis, indices, NULL);
}

value *emit_gather_elements(builder *build, value *x, int axis, value *indices) {
    if (!is_constant(indices)) return locate_along(build, x, axis, indices, x);
    /* The offsets fold, and leave a Gather, which every back end has. */
    return emit_gather(build, emit_reshape(build, x, SHAPE((int64_t)x->count)), 0,
                       emit_element_offsets(build, x, axis, indices));
}

value *emit_tuple_offsets(builder *build, const value *x, int shared, value *indices) {
    bool fits = shared >= 0 && shared < indices->rank &&
                indices->shape[indices->rank - 1] <= x->rank - shared;
    for (int i = 0; fits && i < shared; i++) fits = indices->shape[i] == x->shape[i];
    if (!fits) return refuse_indices(build, x, indices);
    locate_settings settings = {indices->rank - 1, (int)indices->shape[indices->rank - 1]};
    const placement rows = dense_placement(shared + settings.width, x->shape);
    for (int i = 0; i < shared; i++) settings.own.strides[i] = rows.strides[i];
    for (int i = 0; i < settings.width; i++) {
        settings.sizes[i] = x->shape[shared + i];
        settings.steps[i] = rows.strides[shared + i];
    }
    return emit(build, &locate_operator, &settings, INPUTS(indices));
}

static lanner_status scatter_shape(node *self, lanner_error *error) {
    const value *input = self->inputs[0], *indices = self->inputs[1], *updates = self->inputs[2];
    TRY(expect_type(self, indices, "the indices", LANNER_INT64, error));
    TRY(expect_type(self, updates, "the updates", input->type, error));
    const size_t count =
        size_product(indices->count, (size_t)shape_product(input->shape, 1, input->rank));
    TRY(expect_elements(self, updates, "the updates", (int64_t)MIN(count, INT64_MAX), error));
    keep_shape(self);
    if (!input->rank)
        set_shape(self->outputs[0], input->type,
                  SHAPE(((const scatter_settings *)self->settings)->zeros));
    return LANNER_OK;
}

static void combine_row(const operands *call, int64_t target, int64_t source, int64_t length) {
    const binary_function function = ((const scatter_settings *)call->node->settings)->function;
    const lanner_type type = call->node->inputs[0]->type;
    void *output = call->outputs[0];
    const void *updates = call->inputs[2];
    for (const int64_t end = target + length; target < end; target++, source++)
        if (type_is_float(type))
            set_real(type, output, target,
                     apply_binary(function, real_at(type, output, target),
                                  real_at(type, updates, source)));
        else
            write_integer(type, output, (size_t)target,
                          apply_integer_binary(function, type,
                                               read_integer(type, output, (size_t)target),
                                               read_integer(type, updates, (size_t)source)));
}

/* Inlined for updates of single elements of these kinds. */
typedef enum {
    REPLACES_4_BYTES,
    REPLACES_8_BYTES,
    ADDS_FLOAT,
    BOUNDS_FLOAT,
    ANY_UPDATE
} update_kind;

/* In a vector, where a compiler makes no branch on the data. */
INLINE float extreme(binary_function function, float a, float b) {
    const vf32 x = {a}, y = {b};
    return isnan(a) ? a : vf32_select(function == BINARY_MAX ? x > y : x < y, x, y)[0];
}

INLINE lanner_status apply_updates(const operands *call, update_kind kind, lanner_error *error) {
    const scatter_settings settings = *(const scatter_settings *)call->node->settings;
    const value *x = call->node->outputs[0];
    const int64_t rows = x->shape[0], count = (int64_t)call->node->inputs[1]->count,
                  length = shape_product(x->shape, 1, x->rank), *indices = call->inputs[1];
    const int64_t bytes = kind == ANY_UPDATE         ? length * (int64_t)lanner_type_size(x->type)
                          : kind == REPLACES_8_BYTES ? 8
                                                     : 4;
    char *output = call->outputs[0];
    const char *updates = call->inputs[2];
    for (int64_t i = 0; i < count; i++) {
        const int64_t row = indices[i];
        if (row < 0 || row >= rows) return refuse_index(call->node, row, 0, rows, error);
        char *target = output + row * bytes;
        const char *update = updates + i * bytes;
        if (kind == ADDS_FLOAT) *(float *)target += *(const float *)update;
        else if (kind == BOUNDS_FLOAT)
            *(float *)target = extreme(settings.function, *(float *)target, *(const float *)update);
        else if (kind != ANY_UPDATE || !settings.combines) memcpy(target, update, (size_t)bytes);
        else if (settings.function == BINARY_ADD && x->type == LANNER_FLOAT32)
            PICK(add_rows, call->isa)(&(added_rows){x->type, target, update, 1, length, 0, 1});
        else combine_row(call, row * length, i * length, length);
    }
    return LANNER_OK;
}

static lanner_status scatter_reference(const operands *call, lanner_error *error) {
    const scatter_settings *settings = call->node->settings;
    const value *x = call->node->outputs[0];
    if (call->node->inputs[0]->rank) memcpy(call->outputs[0], call->inputs[0], value_bytes(x));
    else memset(call->outputs[0], 0, value_bytes(x));
    const size_t bytes = value_bytes(x) / (size_t)x->shape[0];
    if (bytes == 4 && !settings->combines) return apply_updates(call, REPLACES_4_BYTES, error);
    if (bytes == 8 && !settings->combines) return apply_updates(call, REPLACES_8_BYTES, error);
    if (bytes == 4 && x->type == LANNER_FLOAT32 && settings->function == BINARY_ADD)
        return apply_updates(call, ADDS_FLOAT, error);
    if (bytes == 4 && x->type == LANNER_FLOAT32 && settings->function != BINARY_MULTIPLY)
        return apply_updates(call, BOUNDS_FLOAT, error);
    return apply_updates(call, ANY_UPDATE, error);
}

const operator_record scatter_operator = {.name = "Scatter",
                                          .settings_size = sizeof(scatter_settings),
                                          .required_inputs = 3,
                                          .shape = scatter_shape,
                                          .reference = scatter_reference};

static lanner_status lengths_shape(node *self, lanner_error *error) {
    keep_shape(self);
    return expect_type(self, self->inputs[0], "the lengths", LANNER_INT64, error);
}

static lanner_status lengths_reference(const operands *call, lanner_error *error) {
    const int64_t most = *(const int64_t *)call->node->settings, *lengths = call->inputs[0];
    for (size_t i = 0; i < call->node->inputs[0]->count; i++) {
        if (lengths[i] < 0 || lengths[i] > most)
            return node_error(error, LANNER_INVALID_ARGUMENT, call->node,
                              "expected lengths from 0 to %" PRId64 ", found %" PRId64, most,
                              lengths[i]);
        ((int64_t *)call->outputs[0])[i] = lengths[i];
    }
    return LANNER_OK;
}

static const operator_record lengths_operator = {.name = "Lengths",
                                                 .settings_size = sizeof(int64_t),
                                                 .required_inputs = 1,
                                                 .shape = lengths_shape,
                                                 .reference = lengths_reference};

value *emit_checked_lengths(builder *build, value *lengths, int64_t most) {
    return emit(build, &lengths_operator, &most, &lengths, 1);
}
