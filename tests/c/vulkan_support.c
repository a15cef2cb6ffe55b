/* The harness of the Vulkan tests. */
#include "vulkan_support.h"

#ifdef LANNER_HAS_VULKAN
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FLOAT_TOLERANCE 2e-5f
#define HALF_TOLERANCE 1e-2f

/* Sanitizers see only the host's code, and make the driver's compiler crawl. So under them every
 * network is planned, but only some are run. */
#ifdef LANNER_EXACT_BLOCKS
#define RUN_EVERY 12
#else
#define RUN_EVERY 1
#endif

__attribute__((weak)) void __lsan_do_leak_check(void);

/* Lavapipe and its LLVM leak a little for each pipeline. Lanner has no C++ of its own. */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void) {
    return "leak:libvulkan_lvp.so\nleak:libstdc++.so\n";
}

gpu_device *gpu;
static gpu_device pristine;
static char settings_path[] = "/tmp/lanner-layer-XXXXXX", log_path[sizeof settings_path + 4];

int open_gpu(void **state) {
    (void)state;
    FILE *settings = fdopen(mkstemp(settings_path), "w");
    snprintf(log_path, sizeof log_path, "%s.log", settings_path);
    fprintf(settings,
            "khronos_validation.log_filename = %s\n"
            "khronos_validation.debug_action = VK_DBG_LAYER_ACTION_LOG_MSG\n"
            "khronos_validation.report_flags = error\n"
            "khronos_validation.enables = "
            "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT\n",
            log_path);
    fclose(settings);
    setenv("VK_LAYER_SETTINGS_PATH", settings_path, true);
    setenv("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation", true);
    setenv("LANNER_CACHE_DIR", "", true);
    setenv("LP_NUM_THREADS", "1", false);
    lanner_error error;
    if (open_device(0, &gpu, &error)) print_message("no tests of the GPU: %s\n", error.message);
    else memcpy(&pristine, gpu, sizeof pristine);
    if (gpu && access(log_path, R_OK)) print_message("the validation layer is not installed\n");
    return 0;
}

/* Prints what the validation layer has said since the last call, and returns whether it spoke. */
static bool layer_complained(void) {
    static long seen;
    char text[4096];
    FILE *log = fopen(log_path, "r");
    if (!log) return false;
    fseek(log, seen, SEEK_SET);
    const size_t length = fread(text, 1, sizeof text, log);
    fseek(log, 0, SEEK_END);
    seen = ftell(log);
    fclose(log);
    if (length) print_error("%.*s\n", (int)length, text);
    return length > 0;
}

/* The layer reports here any object that was leaked. cmocka does not count a failure here. */
int close_gpu(void **state) {
    (void)state;
    forget_inputs();
    /* Closing unloads the driver, after which its leaks could not be told from ours. */
    if (__lsan_do_leak_check) __lsan_do_leak_check();
    close_device(gpu);
    const bool complained = layer_complained();
    unlink(settings_path);
    unlink(log_path);
    if (complained) exit(EXIT_FAILURE);
    return 0;
}

void need_gpu(void) {
    if (!gpu) skip();
}

int restore_gpu(void **state) {
    (void)state;
    if (!gpu) return 0;
    gpu->traits = pristine.traits;
    gpu->vk = pristine.vk;
    gpu->lost = false;
    return layer_complained() ? -1 : 0;
}

lanner_status try_on_gpu(network_recipe *recipe, lanner_tensor *output, lanner_error *error) {
    return run_recipe(recipe, 1, (lanner_options){.device = "vulkan"}, NULL, output, error);
}

static void compare(const char *label, const lanner_tensor *expected, const lanner_tensor *found,
                    gpu_trial trial) {
    const size_t count = lanner_tensor_count(expected);
    const float tolerance = trial.half ? HALF_TOLERANCE : FLOAT_TOLERANCE;
    assert_int_equal(lanner_tensor_count(found), count);
    if (expected->type != LANNER_FLOAT32)
        assert_memory_equal(expected->data, found->data, tensor_bytes(expected));
    else if (!trial.each_element)
        expect_close(label, expected->data, found->data, count, tolerance);
    for (size_t i = 0; trial.each_element && i < count; i++) {
        const float a = ((float *)expected->data)[i], b = ((float *)found->data)[i];
        /* Results that should underflow, or nearly, are held to an absolute error. */
        if (a != b && !(isnan(a) && isnan(b)) &&
            !(fabsf(a - b) <= tolerance * fmaxf(fabsf(a), 0.02f)))
            fail_test("%s: element %zu is %.9g, not %.9g", label, i, b, a);
    }
}

void expect_same_on_gpu(network_recipe *recipe, gpu_trial trial) {
    static uint64_t seed;
    const char *more = getenv("LANNER_TEST_ROUNDS");
    const long rounds = MAX(trial.rounds, 1) * (more && trial.rounds ? strtol(more, NULL, 10) : 1);
    const lanner_options on_gpu = {.device = "vulkan", .precision = trial.half ? "fp16" : "fp32"};
    step_census census = {trial.kernel, !trial.kernel};
    for (long round = 0; round < rounds; round++) {
        lanner_tensor expected, found;
        lanner_error error;
        const bool runs = ++seed % RUN_EVERY == 0;
        expect_ok(run_recipe(recipe, seed, on_gpu, &census, runs ? &found : NULL, &error), &error);
        if (!runs) continue;
        const lanner_options plainly = {.reference = true};
        expect_ok(run_recipe(recipe, seed, plainly, NULL, &expected, &error), &error);
        char label[2 * sizeof(shape_text) + 64];
        snprintf(label, sizeof label, "seed %d, %s to %s", (int)seed, first_input_shape().text,
                 format_shape(expected.rank, expected.shape).text);
        compare(label, &expected, &found, trial);
        lanner_tensor_free(&expected);
        lanner_tensor_free(&found);
    }
    assert_true(census.has_wanted);
    assert_true(census.steps >= trial.fewest_steps);
    assert_int_equal(census.cpu_steps > 0, trial.uses_cpu);
}
#endif
