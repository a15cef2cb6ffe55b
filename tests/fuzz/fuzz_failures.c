/* Fails each allocation in turn, for an ONNX file or an ncnn one without weights. The sanitizers
 * are the judge; tests/c/test_failures.c also checks the results, on fewer models. */
#include "exercise.h"

#include <errno.h>

#define MOST_TURNS 1500

static long allowed = -1; /* allocations before the one that fails; negative: none does */

static bool refuse(void) {
    if (allowed-- != 0) return false;
    errno = ENOMEM;
    return true;
}

void *__real_malloc(size_t size);
void *__wrap_malloc(size_t size) { return refuse() ? NULL : __real_malloc(size); }

void *__real_calloc(size_t count, size_t size);
void *__wrap_calloc(size_t count, size_t size) {
    return refuse() ? NULL : __real_calloc(count, size);
}

int __real_posix_memalign(void **block, size_t alignment, size_t size);
int __wrap_posix_memalign(void **block, size_t alignment, size_t size) {
    return refuse() ? ENOMEM : __real_posix_memalign(block, alignment, size);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    bool reached = true;
    for (long turn = 0; reached && turn < MOST_TURNS; turn++) {
        allowed = turn;
        exercise_model(bytes, size, NULL, 0);
        reached = allowed < 0;
    }
    allowed = -1;
    return 0;
}
