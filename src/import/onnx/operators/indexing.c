/* Gathering and scattering by index, and selections whose size depends on the data. */
#include "import/onnx/operators.h"
#include "ops/scatter.h"
#include "ops/selection.h"
#include "ops/trim.h"

static value *gather_elements(const onnx_call *call) {
    value *x = call->inputs[0];
    return emit_gather_elements(call->build, x, axis_attribute(call, 0, x->rank), call->inputs[1]);
}

/* x with its first `count` axes made one. */
static value *merge_leading(const onnx_call *call, value *x, int count) {
    int64_t shape[MAX_RANK + 1] = {shape_product(x->shape, 0, count)};
    for (int axis = count; axis < x->rank; axis++) shape[axis - count + 1] = x->shape[axis];
    return reshape(call, x, x->rank - count + 1, shape);
}

static value *gather_tuples(const onnx_call *call) {
    value *x = call->inputs[0], *indices = call->inputs[1];
    const int shared = (int)clamp(integer_attribute(call, "batch_dims", 0), -1, MAX_RANK);
    value *offsets = emit_tuple_offsets(call->build, x, shared, indices);
    if (!build_ok(call->build)) return NULL;
    return emit_gather(call->build,
                       merge_leading(call, x, shared + (int)indices->shape[indices->rank - 1]), 0,
                       offsets);
}

static value *scatter_rows(const onnx_call *call, value *rows, value *offsets, value *updates) {
    enum { NONE, ADD, MULTIPLY, LARGEST, SMALLEST, MEAN };
    static const binary_function functions[] = {BINARY_ADD, BINARY_ADD, BINARY_MULTIPLY,
                                                BINARY_MAX, BINARY_MIN, BINARY_ADD};
    const int reduction = choice_attribute(call, "reduction", "none|add|mul|max|min|mean");
    const scatter_settings settings = {reduction != NONE, functions[reduction]};
    const lanner_type type = rows->type, wide = reduction != MEAN     ? type
                                                : type_is_float(type) ? LANNER_FLOAT64
                                                                      : LANNER_INT64;
    if (wide != type) rows = cast(call, rows, wide), updates = cast(call, updates, wide);
    value *result = emit(call->build, &scatter_operator, &settings, INPUTS(rows, offsets, updates));
    if (reduction != MEAN) return result;
    value *counts = emit(call->build, &scatter_operator, &settings,
                         INPUTS(filled(call, wide, 1, 1, rows->shape), offsets,
                                filled(call, wide, 1, offsets->rank, offsets->shape)));
    counts = along_axis(call, counts, 0, result->rank);
    if (!type_is_float(type)) /* the mean rounds down */
        result = subtract(call, result, binary(call, BINARY_MODULO, result, counts));
    return cast(call, divide(call, result, counts), type);
}

static value *scatter_along(const onnx_call *call, value *x, int axis, value *indices,
                            value *updates) {
    expect(call, same_shape(indices, updates), "expected updates in the shape of the indices");
    value *offsets = emit_element_offsets(call->build, x, axis, indices);
    return reshape_like(call, scatter_rows(call, flatten(call, x), offsets, updates), x);
}

static value *scatter_elements(const onnx_call *call) {
    value *x = call->inputs[0];
    return scatter_along(call, x, axis_attribute(call, 0, x->rank), call->inputs[1],
                         call->inputs[2]);
}

static value *scatter_tuples(const onnx_call *call) {
    value *x = call->inputs[0], *indices = call->inputs[1];
    value *offsets = emit_tuple_offsets(call->build, x, 0, indices);
    if (!build_ok(call->build)) return NULL;
    value *rows = merge_leading(call, x, (int)indices->shape[indices->rank - 1]);
    return reshape_like(call, scatter_rows(call, rows, offsets, call->inputs[2]), x);
}

static value *tensor_scatter(const onnx_call *call) {
    value *cache = call->inputs[0], *update = call->inputs[1];
    const int axis = axis_attribute(call, -2, cache->rank);
    if (!expect(call, axis > 0 && update->rank == cache->rank,
                "expected an axis after the batch, in a cache and an update of one rank"))
        return NULL;
    value *places =
        add(call, along_axis(call, counting(call, 0, update->shape[axis]), axis, axis + 1),
            along_axis(call, operand(call, 2), 0, axis + 1));
    if (choice_attribute(call, "mode", "linear|circular"))
        places = with_number(call, BINARY_MODULO, places, (double)cache->shape[axis]);
    value rows = *cache;
    rows.rank = axis + 1;
    value *offsets = emit_element_offsets(
        call->build, &rows, axis, emit_expand(call->build, places, axis + 1, update->shape));
    return reshape_like(call,
                        emit(call->build, &scatter_operator, NULL,
                             INPUTS(merge_leading(call, cache, axis + 1), offsets, update)),
                        cache);
}

static value *max_unpool(const onnx_call *call) {
    value *x = call->inputs[0];
    const integer_list kernel = list_attribute(call, "kernel_shape"),
                       strides = list_attribute(call, "strides"),
                       pads = list_attribute(call, "pads");
    if (!expect(call, kernel.count + 2 == (size_t)x->rank,
                "expected a kernel size for each spatial axis"))
        return NULL;
    shape_settings target = shape_from(call, (integer_list){x->shape, (size_t)x->rank});
    for (size_t i = 0; i < kernel.count; i++) {
        const double size = (double)(x->shape[i + 2] - 1) * (double)item_or(strides, i, 1) +
                            (double)kernel.items[i] - (double)item_or(pads, i, 0) -
                            (double)item_or(pads, kernel.count + i, 0);
        target.shape[i + 2] = read_integer(LANNER_FLOAT64, &size, 0);
    }
    if (operand(call, 2)) target = shape_from(call, list_input(call, 2));
    scatter_settings settings = {.zeros = 1};
    for (int axis = 0; axis < target.rank; axis++)
        settings.zeros = times(settings.zeros, target.shape[axis]);
    return reshape(call,
                   emit(call->build, &scatter_operator, &settings,
                        INPUTS(number(call, x, 0), call->inputs[1], x)),
                   target.rank, target.shape);
}

/* Step t of an item of length n reads step n - 1 - t, if it is below n. */
static value *reverse_sequence(const onnx_call *call) {
    value *x = call->inputs[0];
    if (!expect_rank(call, x, "the input", 2, MAX_RANK)) return NULL;
    const int time = axis_within(call, integer_attribute(call, "time_axis", 0), 2);
    expect(call, integer_attribute(call, "batch_axis", 1) == !time,
           "expected the axes of batch and time to be 0 and 1");
    value *steps = along_axis(call, counting(call, 0, x->shape[time]), time, 2),
          *lengths = along_axis(
              call, emit_checked_lengths(call->build, call->inputs[1], x->shape[time]), !time, 2);
    value *mirrored = subtract(call, with_number(call, BINARY_SUBTRACT, lengths, 1), steps);
    value rows = *x;
    rows.rank = 2;
    value *sources =
        emit_where(call->build, binary(call, BINARY_LESS, steps, lengths), mirrored, steps);
    return emit_gather(call->build, merge_leading(call, x, 2), 0,
                       emit_element_offsets(call->build, &rows, time, sources));
}

static value *true_positions(const onnx_call *call, value *x) {
    value *found[2];
    emit_node(call->build, &nonzero_operator, NULL, INPUTS(cast(call, x, LANNER_BOOL)), found, 2);
    return emit_trim(call->build, found[0], 1, found[1]);
}

/* ONNX Runtime, and PyTorch's exports, take a scalar for a vector of one. */
static value *nonzero(const onnx_call *call) {
    value *x = call->inputs[0];
    return true_positions(call, x->rank ? x : flatten(call, x));
}

static value *compress(const onnx_call *call) {
    value *x = has_attribute(call, "axis") ? call->inputs[0] : flatten(call, call->inputs[0]);
    const int axis = axis_attribute(call, 0, x->rank);
    value *found[2];
    emit_node(call->build, &nonzero_operator, NULL, INPUTS(flatten(call, call->inputs[1])), found,
              2);
    return emit_gather(call->build, x, axis,
                       emit_trim(call->build, flatten(call, found[0]), 0, found[1]));
}

static value *unique(const onnx_call *call) {
    builder *build = call->build;
    value *x = has_attribute(call, "axis") ? call->inputs[0] : flatten(call, call->inputs[0]);
    const int axis = axis_attribute(call, 0, x->rank);
    value *found[4];
    emit_node(build, &unique_operator,
              &(unique_settings){integer_attribute(call, "sorted", 1) != 0},
              INPUTS(move_axis(call, x, axis, 0)), found, 4);
    value *firsts = emit_trim(build, found[0], 0, found[3]);
    give(call, 1, firsts);
    give(call, 2, found[1]);
    give(call, 3, emit_trim(build, found[2], 0, found[3]));
    return emit_gather(build, x, axis, firsts);
}

static value *suppress(const onnx_call *call) {
    const suppression_settings settings = {integer_input(call, 2, 0),
                                           integer_attribute(call, "center_point_box", 0) != 0};
    value *found[2];
    emit_node(call->build, &suppression_operator, &settings,
              INPUTS(call->inputs[0], call->inputs[1], operand(call, 3), operand(call, 4)), found,
              2);
    return emit_trim(call->build, found[0], 0, found[1]);
}

const onnx_operator onnx_indexing_operators[] = {
    OPERATOR("Compress", compress, 2),
    OPERATOR("GatherElements", gather_elements, 2),
    OPERATOR("GatherND", gather_tuples, 2),
    OPERATOR("MaxUnpool", max_unpool, 2, KNOWN(2)),
    OPERATOR("NonMaxSuppression", suppress, 2, KNOWN(2), WIDENS),
    OPERATOR("NonZero", nonzero, 1),
    OPERATOR("ReverseSequence", reverse_sequence, 2),
    OPERATOR("Scatter", scatter_elements, 3),
    OPERATOR("ScatterElements", scatter_elements, 3),
    OPERATOR("ScatterND", scatter_tuples, 3),
    OPERATOR("TensorScatter", tensor_scatter, 2),
    OPERATOR("Unique", unique, 1),
    END_OF_TABLE,
};
