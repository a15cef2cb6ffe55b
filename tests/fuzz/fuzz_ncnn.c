/* Fuzzes an ncnn model through load, plan and run. An input is a .param file; a zero byte and its
 * .bin may follow, and without them every weight is zero. */
#include "lanner.h"

#include <stdlib.h>
#include <string.h>

#define MEMORY_BUDGET (1 << 20)
#define MOST_WORK 20000000
#define MOST_ELEMENTS 20000

static bool make_input(const lanner_tensor *declared, lanner_tensor *input) {
    *input = *declared;
    if (input->rank == LANNER_UNKNOWN)
        *input = (lanner_tensor){declared->name, declared->type, 4, {1, 3, 5, 4}};
    double count = 1;
    for (int axis = 0; axis < input->rank; axis++) {
        if (input->shape[axis] == LANNER_UNKNOWN) input->shape[axis] = 0;
        count *= (double)input->shape[axis];
        if (input->shape[axis] > MOST_ELEMENTS || count > MOST_ELEMENTS) return false;
    }
    input->data = malloc((size_t)count * sizeof(float) + 1);
    for (size_t i = 0; input->data && i < (size_t)count; i++) {
        if (input->type == LANNER_INT32) ((int32_t *)input->data)[i] = (int32_t)(i % 3);
        else ((float *)input->data)[i] = (float)(i * 7 % 11) / 4 - 1;
    }
    return input->data;
}

static void run_model(lanner_model *model) {
    size_t input_count, output_count;
    const lanner_tensor *declared = lanner_inputs(model, &input_count);
    lanner_outputs(model, &output_count);
    lanner_tensor *inputs = calloc(input_count + output_count + 1, sizeof *inputs);
    if (!inputs) return;
    lanner_tensor *outputs = inputs + input_count;
    bool ready = true;
    for (size_t i = 0; i < input_count && ready; i++) ready = make_input(&declared[i], &inputs[i]);
    lanner_summary summary;
    if (ready && !lanner_describe(model, inputs, input_count, &summary, NULL, NULL, NULL) &&
        summary.multiply_adds < MOST_WORK &&
        !lanner_run(model, inputs, input_count, outputs, NULL, NULL))
        for (size_t i = 0; i < output_count; i++) lanner_tensor_free(&outputs[i]);
    for (size_t i = 0; i < input_count; i++) free(inputs[i].data);
    free(inputs);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    const uint8_t *end = size ? memchr(bytes, 0, size) : NULL;
    const size_t length = end ? (size_t)(end - bytes) : size;
    const lanner_options options = {.threads = 1, .memory_budget = MEMORY_BUDGET};
    lanner_model *model;
    if (lanner_load_memory(bytes, length, end ? end + 1 : NULL, end ? size - length - 1 : 0,
                           &options, &model, NULL))
        return 0;
    run_model(model);
    lanner_model_free(model);
    return 0;
}
