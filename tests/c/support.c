/* Random data and comparisons for the C tests. */
#include "support.h"

#include <math.h>
#include <stdlib.h>

static uint64_t next_random(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state >> 32;
}

int64_t random_between(int64_t low, int64_t high) {
    return low + (int64_t)(next_random() % (uint64_t)(high - low + 1));
}

float random_float(void) { return (float)(next_random() >> 8) * 0x1p-23f - 1; }

float *random_floats(size_t count) {
    float *numbers = malloc(count ? count * sizeof *numbers : 1);
    if (!numbers) abort();
    for (size_t i = 0; i < count; i++) numbers[i] = random_float();
    return numbers;
}

void expect_close(const char *label, const float *expected, const float *found, size_t count,
                  float tolerance) {
    float largest = 0;
    for (size_t i = 0; i < count; i++)
        if (isfinite(expected[i])) largest = fmaxf(largest, fabsf(expected[i]));
    for (size_t i = 0; i < count; i++) {
        if (expected[i] == found[i] || (isnan(expected[i]) && isnan(found[i]))) continue;
        if (!(fabsf(expected[i] - found[i]) <= tolerance * largest))
            fail_test("%s: element %zu of %zu is %.9g, not %.9g", label, i, count, found[i],
                      expected[i]);
    }
}

void expect_ok(lanner_status status, const lanner_error *error) {
    if (status != LANNER_OK) fail_test("%s", error->message);
}
