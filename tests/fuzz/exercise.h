/* What the fuzzers of model formats share. */
#ifndef LANNER_TESTS_FUZZ_EXERCISE_H
#define LANNER_TESTS_FUZZ_EXERCISE_H

#include "lanner.h"

/* Loads a model, plans it, and runs it on made-up inputs, under a small memory budget. */
void exercise_model(const uint8_t *bytes, size_t size, const uint8_t *weights, size_t weights_size);

#endif
