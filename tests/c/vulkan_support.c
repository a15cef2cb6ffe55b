/* The harness of the Vulkan tests. */
#include "vulkan_support.h"

#ifdef LANNER_HAS_VULKAN
#include "ops/elements.h"
#include "runtime/load.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_INPUTS 8
#define FLOAT_TOLERANCE 2e-5f
#define HALF_TOLERANCE 1e-2f

gpu_device *gpu;
static gpu_device pristine;
static char settings_path[] = "/tmp/lanner-layer-XXXXXX", log_path[sizeof settings_path + 4];

static struct {
    uint64_t state;
    lanner_tensor inputs[MAX_INPUTS];
    size_t input_count;
} drawn;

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

static void forget_inputs(void) {
    while (drawn.input_count) free(drawn.inputs[--drawn.input_count].data);
}

/* The layer reports here any object that was leaked. cmocka does not count a failure here. */
int close_gpu(void **state) {
    (void)state;
    forget_inputs();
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

int64_t pick(int64_t low, int64_t high) {
    drawn.state = drawn.state * 6364136223846793005u + 1442695040888963407u;
    return low + (int64_t)((drawn.state >> 33) % (uint64_t)(high - low + 1));
}

static float pick_float(void) { return (float)pick(-4096, 4096) / 4099; }

static void *new_input(builder *build, lanner_type type, int rank, const int64_t *shape,
                       value **input) {
    static const char *const names[MAX_INPUTS] = {"a", "b", "c", "d", "e", "f", "g", "h"};
    lanner_tensor *tensor = &drawn.inputs[drawn.input_count];
    *tensor = (lanner_tensor){names[drawn.input_count++], type, rank};
    for (int axis = 0; axis < rank; axis++) tensor->shape[axis] = shape[axis];
    *input = add_shaped_input(build, tensor);
    return tensor->data = malloc(tensor_bytes(tensor) + 1);
}

value *random_input(builder *build, int rank, const int64_t *shape) {
    value *input;
    float *data = new_input(build, LANNER_FLOAT32, rank, shape, &input);
    for (size_t i = 0; i < input->count; i++) data[i] = pick_float();
    return input;
}

value *integer_input(builder *build, lanner_type type, int64_t low, int64_t high, int rank,
                     const int64_t *shape) {
    value *input;
    void *data = new_input(build, type, rank, shape, &input);
    for (size_t i = 0; i < input->count; i++) write_integer(type, data, i, pick(low, high));
    return input;
}

value *given_input(builder *build, const float *numbers, int rank, const int64_t *shape) {
    value *input;
    void *data = new_input(build, LANNER_FLOAT32, rank, shape, &input);
    memcpy(data, numbers, value_bytes(input));
    return input;
}

value *random_constant(builder *build, int rank, const int64_t *shape) {
    void *data;
    value *constant = new_constant(build, LANNER_FLOAT32, rank, shape, &data);
    for (size_t i = 0; data && i < constant->count; i++) ((float *)data)[i] = pick_float();
    return constant;
}

static void follow_recipe(builder *build, const lanner_options *options, void *context,
                          imported_model *model) {
    (void)options;
    static lanner_tensor output;
    output = (lanner_tensor){"y", .rank = LANNER_UNKNOWN};
    *model = (imported_model){begin_graph(build), drawn.inputs, &output};
    add_output(build, (*(network_recipe **)context)(build));
}

typedef struct {
    const char *wanted;
    bool has_wanted;
    size_t steps, cpu_steps;
} step_census;

static void count_step(void *context, const lanner_step *step) {
    step_census *census = context;
    census->steps++;
    census->cpu_steps += strcmp(step->device, "cpu") == 0;
    census->has_wanted |= census->wanted && strcmp(step->kernel, census->wanted) == 0;
}

static lanner_status run_recipe(network_recipe *recipe, uint64_t seed, lanner_options options,
                                step_census *census, lanner_tensor *output, lanner_error *error) {
    forget_inputs();
    drawn.state = seed * 0x9e3779b97f4a7c15u;
    options.threads = 1;
    lanner_model *model;
    lanner_summary summary;
    TRY(load_model(follow_recipe, &recipe, &options, &model, error));
    lanner_status status = lanner_describe(model, drawn.inputs, drawn.input_count, &summary,
                                           census ? count_step : NULL, census, error);
    if (!status) status = lanner_run(model, drawn.inputs, drawn.input_count, output, NULL, error);
    lanner_model_free(model);
    return status;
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
        expect_ok(run_recipe(recipe, ++seed, (lanner_options){.reference = true}, NULL, &expected,
                             &error),
                  &error);
        expect_ok(run_recipe(recipe, seed, on_gpu, &census, &found, &error), &error);
        char label[2 * sizeof(shape_text) + 64];
        snprintf(label, sizeof label, "seed %d, %s to %s", (int)seed,
                 format_shape(drawn.inputs[0].rank, drawn.inputs[0].shape).text,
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
