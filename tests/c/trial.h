/* Whole models, loaded and run through the public header, for the tests of faults and threads. */
#ifndef LANNER_TESTS_TRIAL_H
#define LANNER_TESTS_TRIAL_H

#include "support.h"

enum { MOST_TRIAL_TENSORS = 16 };

#define DIGITS_PATH SOURCE_DIR "/examples/digits/digits.onnx"

/* Loads a file, or for a NULL path a small ncnn network with branches that takes any size. */
lanner_status load_trial(const char *path, int threads, lanner_model **model, lanner_error *error);

typedef struct {
    lanner_tensor tensors[MOST_TRIAL_TENSORS];
    size_t count;
} tensor_set;

/* Random floats and zero integers, with this first axis where it may vary and this size for each
 * other free axis. */
tensor_set make_trial_inputs(const lanner_model *model, int64_t batch, int64_t side);
lanner_status run_trial(lanner_model *model, const tensor_set *inputs, tensor_set *outputs,
                        lanner_error *error);
/* Equal, or for floats equal to rounding. For any thread. */
bool same_results(const tensor_set *expected, const tensor_set *found);
void free_tensor_set(tensor_set *set);

#endif
