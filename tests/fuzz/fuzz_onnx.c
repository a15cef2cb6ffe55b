/* Fuzzes ONNX files. */
#include "exercise.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    exercise_model(bytes, size, NULL, 0);
    return 0;
}
