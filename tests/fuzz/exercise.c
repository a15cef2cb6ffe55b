/* Takes a fuzzed model through load, plan and run. */
#include "exercise.h"

#include "base/tensor.h"
#include "ops/elements.h"

#include <stdlib.h>

/* These keep a valid model quick, so that a timeout means a loop that does not end. */
#define MEMORY_BUDGET ((size_t)1 << 18)
#define MOST_MULTIPLY_ADDS 2000000
#define MOST_POLLS 64
#define MOST_TENSORS 16

static bool has_run_long(void *polls) { return ++*(int *)polls > MOST_POLLS; }

/* Small numbers, which also serve as indices and sizes. */
static bool make_input(lanner_tensor *input, size_t variation) {
    if (!input->type) input->type = LANNER_FLOAT32;
    if (input->rank == LANNER_UNKNOWN)
        *input = (lanner_tensor){input->name, input->type, 4, {1, 3, 6, 5}};
    for (int axis = 0; axis < input->rank; axis++)
        if (input->shape[axis] == LANNER_UNKNOWN) input->shape[axis] = 3;
    if (input->rank && input->shape[0] == 1 && variation % 4 == 3) input->shape[0] = 2;
    size_t count;
    lanner_error error;
    if (count_elements(input->type, input->rank, input->shape, MEMORY_BUDGET, &count, &error))
        return false;
    input->data = malloc(count ? tensor_bytes(input) : 1);
    for (size_t i = 0; input->data && i < count; i++)
        write_real(input->type, input->data, i, (double)((i * 7 + variation) % 11) / 4 - 0.5);
    return input->data != NULL;
}

static void plan_and_run(lanner_model *model, size_t variation) {
    size_t input_count, output_count, made = 0;
    const lanner_tensor *declared = lanner_inputs(model, &input_count);
    lanner_outputs(model, &output_count);
    if (input_count > MOST_TENSORS || output_count > MOST_TENSORS) return;
    lanner_tensor inputs[MOST_TENSORS], outputs[MOST_TENSORS];
    for (; made < input_count; made++) {
        inputs[made] = declared[made];
        if (!make_input(&inputs[made], variation)) break;
    }
    lanner_summary summary;
    const lanner_run_options options = {has_run_long, .context = &(int){0}};
    if (made == input_count &&
        lanner_describe(model, inputs, made, &summary, NULL, NULL, NULL) == LANNER_OK &&
        summary.multiply_adds <= MOST_MULTIPLY_ADDS &&
        lanner_run(model, inputs, made, outputs, &options, NULL) == LANNER_OK)
        for (size_t i = 0; i < output_count; i++) lanner_tensor_free(&outputs[i]);
    while (made) free(inputs[--made].data);
}

/* The size picks the kernels, the batch and the inputs, so that a seed is a plain model file. */
void exercise_model(const uint8_t *bytes, size_t size, const uint8_t *weights,
                    size_t weights_size) {
    const lanner_options options = {
        .threads = 1, .reference = size % 5 == 0, .memory_budget = MEMORY_BUDGET};
    lanner_model *model;
    if (lanner_load_memory(bytes, size, weights, weights_size, &options, &model, NULL)) return;
    plan_and_run(model, size);
    lanner_model_free(model);
}
