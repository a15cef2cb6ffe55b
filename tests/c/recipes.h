/* Small random networks, for comparing a back end with the reference kernels. */
#ifndef LANNER_TESTS_RECIPES_H
#define LANNER_TESTS_RECIPES_H

#include "support.h"

#include "ops/movement.h"

/* Emits a network and returns its output. It is called once for each device, and these give it the
 * same numbers each time. */
typedef value *network_recipe(builder *build);
int64_t pick(int64_t low, int64_t high);
value *random_input(builder *build, int rank, const int64_t *shape);
value *integer_input(builder *build, lanner_type type, int64_t low, int64_t high, int rank,
                     const int64_t *shape);
value *given_input(builder *build, const float *numbers, int rank, const int64_t *shape);
value *random_constant(builder *build, int rank, const int64_t *shape);

typedef struct {
    const char *wanted;
    bool has_wanted;
    size_t steps, cpu_steps;
} step_census;

/* `census` may be NULL, and without `output` the network is only planned. The inputs last until the
 * next run, or until they are forgotten. */
lanner_status run_recipe(network_recipe *recipe, uint64_t seed, lanner_options options,
                         step_census *census, lanner_tensor *output, lanner_error *error);
shape_text first_input_shape(void);
void forget_inputs(void);

#endif
