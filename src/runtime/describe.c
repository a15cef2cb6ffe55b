/* What a model says of itself: inputs, outputs, properties and operators. */
#include "runtime/plan.h"

#include <stdlib.h>
#include <string.h>

static void override_shape(builder *build, imported_model *source, const lanner_tensor *shape) {
    for (size_t i = 0; i < source->graph->input_count; i++) {
        lanner_tensor *input = &source->inputs[i];
        if (!shape->name || strcmp(input->name, shape->name) != 0) continue;
        if (shape->rank < 0 || shape->rank > MAX_RANK) {
            build_fail(build, LANNER_INVALID_ARGUMENT,
                       "input \"%s\": expected 0 to %d axes, found %d", input->name, MAX_RANK,
                       shape->rank);
            return;
        }
        input->rank = shape->rank;
        for (int axis = 0; axis < shape->rank; axis++)
            input->shape[axis] = MAX(shape->shape[axis], LANNER_UNKNOWN);
        return;
    }
    build_check(build, unknown_input(source, shape->name ? shape->name : "", build->error));
}

/* The concrete graph for the declared inputs with each free axis set to `size`; NULL if that does
 * not work, which is for a run to report. */
static const graph *try_size(builder *build, const imported_model *source, int64_t size) {
    const size_t count = source->graph->input_count;
    lanner_tensor *inputs = BUILD_NEW(build, lanner_tensor, count);
    if (!inputs) return NULL;
    for (size_t i = 0; i < count; i++) {
        inputs[i] = source->inputs[i];
        for (int axis = 0; axis < inputs[i].rank; axis++)
            if (inputs[i].shape[axis] == LANNER_UNKNOWN) inputs[i].shape[axis] = size;
        if (!source->graph->inputs[i]->readers) inputs[i] = unused_input;
    }
    return specialize(build, source->graph, inputs, NULL);
}

/* Where the file does not give an output's shape, two trial sizes show which of its axes are free.
 */
static lanner_status infer_outputs(lanner_model *model, bool overridden, lanner_error *error) {
    imported_model *source = &model->source;
    bool wanted = overridden;
    for (size_t i = 0; i < source->graph->output_count; i++)
        wanted |= !source->outputs[i].type || source->outputs[i].rank == LANNER_UNKNOWN;
    if (!wanted) return LANNER_OK;

    arena memory = {0};
    builder trial = {&memory, error, model->settings.memory_budget};
    const graph *small = try_size(&trial, source, 64), *large = try_size(&trial, source, 96);
    for (size_t i = 0; i < source->graph->output_count; i++) {
        lanner_tensor *output = &source->outputs[i];
        const value *a = large ? small->outputs[i] : NULL, *b = large ? large->outputs[i] : NULL;
        const bool known = a && has_shape(a) && a->rank == b->rank;
        if (!overridden && output->type && output->rank != LANNER_UNKNOWN) continue;
        if (known) {
            output->type = a->type;
            output->rank = a->rank;
        }
        for (int axis = 0; axis < output->rank; axis++)
            output->shape[axis] =
                known && a->shape[axis] == b->shape[axis] ? a->shape[axis] : LANNER_UNKNOWN;
    }
    arena_release(&memory);
    return trial.status == LANNER_OUT_OF_MEMORY ? trial.status : LANNER_OK;
}

static int by_name(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int by_count(const void *first, const void *second) {
    const lanner_operator_count *a = first, *b = second;
    return a->count != b->count ? (a->count < b->count) - (a->count > b->count)
                                : strcmp(a->name, b->name);
}

static void count_operators(builder *build, lanner_model *model) {
    const char **names = model->source.operators;
    const size_t count = model->source.operator_count;
    model->operators = BUILD_NEW(build, lanner_operator_count, count);
    if (!model->operators || !count) return;
    qsort(names, count, sizeof *names, by_name);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || strcmp(names[i], names[i - 1]) != 0)
            model->operators[model->operator_count++].name = names[i];
        model->operators[model->operator_count - 1].count++;
    }
    qsort(model->operators, model->operator_count, sizeof *model->operators, by_count);
}

void describe_model(builder *build, lanner_model *model, const lanner_options *options) {
    for (size_t i = 0; i < options->shape_count && build_ok(build); i++)
        override_shape(build, &model->source, &options->shapes[i]);
    if (build_ok(build))
        build_check(build, infer_outputs(model, options->shape_count > 0, build->error));
    count_operators(build, model);
}

const lanner_tensor *lanner_inputs(const lanner_model *model, size_t *count) {
    *count = model->source.graph->input_count;
    return model->source.inputs;
}

const lanner_tensor *lanner_outputs(const lanner_model *model, size_t *count) {
    *count = model->source.graph->output_count;
    return model->source.outputs;
}

const char *lanner_axis_name(const lanner_model *model, const char *tensor, int axis) {
    for (size_t i = 0; i < model->source.named_axes_count && axis >= 0 && axis < MAX_RANK; i++) {
        const axis_names *names = &model->source.named_axes[i];
        if (strcmp(names->tensor, tensor) == 0) return names->axes[axis];
    }
    return NULL;
}

const lanner_property *lanner_properties(const lanner_model *model, size_t *count) {
    *count = model->source.property_count;
    return model->source.properties;
}

const lanner_operator_count *lanner_operator_counts(const lanner_model *model, size_t *count) {
    *count = model->operator_count;
    return model->operators;
}
