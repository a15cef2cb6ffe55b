/* Runs small random networks on the GPU, under the validation layer, against the reference. */
#ifndef LANNER_TESTS_VULKAN_SUPPORT_H
#define LANNER_TESTS_VULKAN_SUPPORT_H

#include "recipes.h"

#ifdef LANNER_HAS_VULKAN
#include "ops/movement.h"
#include "vulkan/device.h"

/* Open for the whole program, so every model shares it and a test may change its traits. */
extern gpu_device *gpu;

/* For cmocka: the first pair is the group's. Each test must begin with need_gpu(). */
int open_gpu(void **state);
int close_gpu(void **state);
void need_gpu(void);
int restore_gpu(void **state);
#define GPU_TEST(test) cmocka_unit_test_teardown(test, restore_gpu)

typedef struct {
    int rounds;          /* of different networks; LANNER_TEST_ROUNDS multiplies it */
    bool half, uses_cpu; /* whether steps on the CPU are expected */
    bool each_element;   /* the tolerance is relative to each element, not to the largest */
    const char *kernel;  /* that some step must have */
    size_t fewest_steps;
} gpu_trial;
void expect_same_on_gpu(network_recipe *recipe, gpu_trial trial);

/* Loads and runs one network on the GPU. */
lanner_status try_on_gpu(network_recipe *recipe, lanner_tensor *output, lanner_error *error);
#endif

#endif
