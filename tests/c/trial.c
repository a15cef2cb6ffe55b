/* The models and inputs of trial.h. */
#include "trial.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char branches[] = "7767517\n"
                               "10 11\n"
                               "Input in 0 1 x\n"
                               "Convolution stem 1 1 x a 0=16 1=3 4=1 5=1 6=432 9=1\n"
                               "Split fork 1 2 a b c\n"
                               "ConvolutionDepthWise deep 1 1 b d 0=16 1=3 4=1 5=1 6=144 7=16\n"
                               "Convolution wide 1 1 d e 0=16 1=3 4=1 5=1 6=2304\n"
                               "BinaryOp sum 2 1 e c f\n"
                               "Pooling half 1 1 f g 1=2 2=2\n"
                               "Pooling mean 1 1 g h 0=1 4=1\n"
                               "InnerProduct dense 1 1 h i 0=10 1=1 2=160\n"
                               "Softmax odds 1 1 i y\n";

lanner_status load_trial(const char *path, int threads, lanner_model **model, lanner_error *error) {
    const lanner_options options = {.threads = threads};
    if (path) return lanner_load(path, &options, model, error);
    /* Each layer has a zero that marks float32, its weights and its biases. */
    static const size_t sizes[] = {432 + 16, 144 + 16, 2304 + 16, 160 + 10};
    float weights[4096];
    size_t count = 0;
    for (size_t layer = 0; layer < sizeof sizes / sizeof *sizes; layer++)
        for (size_t i = 0; i <= sizes[layer]; i++)
            weights[count++] = i ? sinf((float)(i * i)) / 4 : 0;
    return lanner_load_memory(branches, strlen(branches), weights, count * sizeof *weights,
                              &options, model, error);
}

tensor_set make_trial_inputs(const lanner_model *model, int64_t batch, int64_t side) {
    tensor_set set;
    const lanner_tensor *declared = lanner_inputs(model, &set.count);
    assert_in_range(set.count, 0, MOST_TRIAL_TENSORS);
    for (size_t i = 0; i < set.count; i++) {
        lanner_tensor *input = &set.tensors[i];
        *input = declared[i];
        if (input->rank < 0) *input = (lanner_tensor){NULL, input->type, 4, {1, 3, -1, -1}};
        input->name = NULL;
        if (input->rank && input->shape[0] <= 1) input->shape[0] = batch;
        for (int axis = 1; axis < input->rank; axis++)
            if (input->shape[axis] < 0) input->shape[axis] = side;
        const size_t count = lanner_tensor_count(input);
        input->data = input->type == LANNER_FLOAT32 ? random_floats(count)
                                                    : calloc(count, lanner_type_size(input->type));
    }
    return set;
}

lanner_status run_trial(lanner_model *model, const tensor_set *inputs, tensor_set *outputs,
                        lanner_error *error) {
    lanner_outputs(model, &outputs->count);
    assert_in_range(outputs->count, 1, MOST_TRIAL_TENSORS);
    const lanner_status status =
        lanner_run(model, inputs->tensors, inputs->count, outputs->tensors, NULL, error);
    if (status != LANNER_OK) outputs->count = 0;
    return status;
}

static bool same_result(const lanner_tensor *expected, const lanner_tensor *found) {
    const size_t count = lanner_tensor_count(expected);
    if (expected->type != found->type || count != lanner_tensor_count(found)) return false;
    if (expected->type != LANNER_FLOAT32)
        return !count ||
               !memcmp(expected->data, found->data, count * lanner_type_size(found->type));
    const float *a = expected->data, *b = found->data;
    for (size_t i = 0; i < count; i++)
        if (!(fabsf(a[i] - b[i]) <= 1e-4f * (1 + fabsf(a[i])))) return false;
    return true;
}

bool same_results(const tensor_set *expected, const tensor_set *found) {
    bool same = expected->count == found->count;
    for (size_t i = 0; same && i < found->count; i++)
        same = same_result(&expected->tensors[i], &found->tensors[i]);
    return same;
}

void free_tensor_set(tensor_set *set) {
    while (set->count) lanner_tensor_free(&set->tensors[--set->count]);
}
