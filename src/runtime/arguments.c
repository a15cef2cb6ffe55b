/* Matches inputs by name, checks their types and shapes, and finds the batch. */
#include "runtime/arguments.h"

#include <inttypes.h>
#include <string.h>

lanner_status unknown_input(const imported_model *source, const char *name, lanner_error *error) {
    fail(error, LANNER_INVALID_ARGUMENT, "the model has no input \"%.200s\"; its inputs are", name);
    for (size_t i = 0; i < source->graph->input_count; i++)
        append_error(error, "%s \"%s\"", i ? "," : "", source->inputs[i].name);
    return source->graph->input_count ? error->status : append_error(error, " none");
}

static lanner_status place_input(const imported_model *source, const lanner_tensor *given,
                                 size_t position, lanner_tensor *inputs, lanner_error *error) {
    const size_t count = source->graph->input_count;
    if (!given->name && position >= count)
        return fail(error, LANNER_INVALID_ARGUMENT, "expected %zu inputs, found more", count);
    /* Names usually come in the model's order, so the search starts at their own position. */
    for (size_t tried = 0; tried < count; tried++) {
        const size_t index = (position + tried) % count;
        const char *name = source->inputs[index].name;
        if (given->name && strcmp(given->name, name) != 0) continue;
        if (inputs[index].name)
            return fail(error, LANNER_INVALID_ARGUMENT, "input \"%s\" is given twice", name);
        inputs[index] = *given;
        inputs[index].name = name;
        return LANNER_OK;
    }
    return unknown_input(source, given->name, error);
}

static bool fits_declaration(const lanner_tensor *given, const lanner_tensor *declared) {
    if (declared->rank == LANNER_UNKNOWN) return true;
    if (given->rank != declared->rank) return false;
    for (int axis = 0; axis < given->rank; axis++) {
        const int64_t size = declared->shape[axis];
        const bool is_batch = axis == 0 && size == 1 && given->shape[0] > 0;
        if (size != LANNER_UNKNOWN && size != given->shape[axis] && !is_batch) return false;
    }
    return true;
}

static lanner_status check_input(const imported_model *source, const lanner_tensor *given,
                                 const lanner_tensor *declared, bool needs_data,
                                 lanner_error *error) {
    if (declared->type && given->type != declared->type)
        return fail(error, LANNER_INVALID_ARGUMENT, "expected type %s, found %s",
                    lanner_type_name(declared->type), lanner_type_name(given->type));
    size_t count;
    TRY(count_elements(given->type, given->rank, given->shape, SIZE_MAX, &count, error));
    if (needs_data && count &&
        (!given->data || (uintptr_t)given->data % lanner_type_size(given->type)))
        return fail(error, LANNER_INVALID_ARGUMENT, "its data is missing or not aligned");
    if (source->shapes_are_hints) {
        if (given->rank >= 2 && given->shape[0] > 0) return LANNER_OK;
        return fail(error, LANNER_INVALID_SHAPE,
                    "expected a batch axis and then the blob's own axes, found shape %s",
                    format_shape(given->rank, given->shape).text);
    }
    if (fits_declaration(given, declared)) return LANNER_OK;
    return fail(error, LANNER_INVALID_SHAPE, "expected shape %s, found %s",
                format_shape(declared->rank, declared->shape).text,
                format_shape(given->rank, given->shape).text);
}

/* The declared size of an input's first axis: 1, LANNER_UNKNOWN, or something else. */
static int64_t declared_batch(const imported_model *source, size_t index) {
    const lanner_tensor *declared = &source->inputs[index];
    if (source->shapes_are_hints) return 1;
    return declared->rank > 0 ? declared->shape[0] : 0;
}

static lanner_status find_batch(const imported_model *source, arguments *result,
                                lanner_error *error) {
    const lanner_tensor *inputs = result->inputs;
    const size_t count = source->graph->input_count;
    result->batch = 1;
    for (size_t i = 0; i < count; i++) {
        if (declared_batch(source, i) != 1 || inputs[i].shape[0] <= 1) continue;
        if (result->batch > 1 && inputs[i].shape[0] != result->batch)
            return fail(error, LANNER_INVALID_SHAPE,
                        "input \"%s\": expected a batch of %" PRId64
                        " like the others, found %" PRId64,
                        inputs[i].name, result->batch, inputs[i].shape[0]);
        result->batch = inputs[i].shape[0];
    }
    for (size_t i = 0; i < count && result->batch > 1; i++) {
        const int64_t declared = declared_batch(source, i);
        result->per_item[i] =
            (declared == 1 || declared == LANNER_UNKNOWN) && inputs[i].shape[0] == result->batch;
    }
    return LANNER_OK;
}

lanner_status match_arguments(const execution *run, const lanner_tensor *given, size_t count,
                              bool needs_data, arena *scratch, arguments *result) {
    const imported_model *source = &run->model->source;
    const graph *network = source->graph;
    lanner_error *error = run->error;
    lanner_tensor *inputs = ARENA_NEW(scratch, lanner_tensor, network->input_count);
    *result = (arguments){inputs, 1, ARENA_NEW(scratch, bool, network->input_count)};
    if (!inputs || !result->per_item) return out_of_memory(error);
    for (size_t i = 0; i < count; i++) TRY(place_input(source, &given[i], i, inputs, error));
    for (size_t i = 0; i < network->input_count; i++) {
        const lanner_tensor *declared = &source->inputs[i];
        if (inputs[i].name && check_input(source, &inputs[i], declared, needs_data, error))
            return prefix_error(error, "input \"%.200s\": ", declared->name);
        if (inputs[i].name) continue;
        if (network->inputs[i]->readers)
            return fail(error, LANNER_INVALID_ARGUMENT, "input \"%s\" is missing", declared->name);
        inputs[i] = unused_input;
    }
    return find_batch(source, result, error);
}
