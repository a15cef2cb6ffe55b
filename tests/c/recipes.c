/* Draws random networks and their inputs, and runs them. */
#include "recipes.h"

#include "ops/elements.h"
#include "runtime/load.h"

#include <stdlib.h>
#include <string.h>

#define MAX_INPUTS 8

static struct {
    uint64_t state;
    lanner_tensor inputs[MAX_INPUTS];
    size_t input_count;
} drawn;

void forget_inputs(void) {
    while (drawn.input_count) free(drawn.inputs[--drawn.input_count].data);
}

shape_text first_input_shape(void) {
    return format_shape(drawn.inputs[0].rank, drawn.inputs[0].shape);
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

static void count_step(void *context, const lanner_step *step) {
    step_census *census = context;
    census->steps++;
    census->cpu_steps += strcmp(step->device, "cpu") == 0;
    census->has_wanted |= census->wanted && strcmp(step->kernel, census->wanted) == 0;
}

lanner_status run_recipe(network_recipe *recipe, uint64_t seed, lanner_options options,
                         step_census *census, lanner_tensor *output, lanner_error *error) {
    forget_inputs();
    drawn.state = seed * 0x9e3779b97f4a7c15u;
    options.threads = MAX(options.threads, 1);
    lanner_model *model;
    lanner_summary summary;
    TRY(load_model(follow_recipe, &recipe, &options, &model, error));
    lanner_status status = lanner_describe(model, drawn.inputs, drawn.input_count, &summary,
                                           census ? count_step : NULL, census, error);
    if (!status && output)
        status = lanner_run(model, drawn.inputs, drawn.input_count, output, NULL, error);
    lanner_model_free(model);
    return status;
}
