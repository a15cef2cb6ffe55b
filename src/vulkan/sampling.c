/* Lowers furthest point sampling, which the device does for all the clouds of a batch at once. */
#include "lanner_points.h"
#include "vulkan/lowering.h"

/* Of a thread's loops in one dispatch: see MOST_TAPS. Finding the furthest takes about 32. */
#define MOST_TURNS 32768
#define TURNS_TO_COMPARE 40

enum { POINTS, STARTS, LENGTHS };

size_t sampling_state_bytes(const node *self) {
    return (self->outputs[0]->count + self->inputs[POINTS]->count / 3) * sizeof(int32_t);
}

/* Making one pick on the CPU checks all that making many would. */
lanner_status check_sampling(const node *self, const void *const *inputs, lanner_error *error) {
    lanner_tensor tensors[3], picks;
    const lanner_tensor *given[3] = {0};
    for (int i = POINTS; i <= LENGTHS; i++) {
        if (!self->inputs[i]) continue;
        tensors[i] = value_as_tensor(self->inputs[i], inputs[i]);
        given[i] = &tensors[i];
    }
    if (lanner_furthest_point_sampling(given[POINTS], 1, given[STARTS], given[LENGTHS], 1, &picks,
                                       error))
        return blame_node(error, self->kind, self->name);
    lanner_tensor_free(&picks);
    return LANNER_OK;
}

static void add_integers(lowering *plan, command *call, int input) {
    const view list = input_view(plan, (size_t)input);
    const int64_t words = list.type == LANNER_INT64 ? 2 : 1;
    add_parameter(call, bind_view(plan, call, input + 1, &list, -1) * words);
    add_parameter(call, list.home ? (list.rank ? list.strides[0] : 0) * words : -1);
}

void lower_sampling(lowering *plan) {
    const int64_t *shape = plan->node->outputs[0]->shape;
    const view given = made_reachable(plan, input_view(plan, POINTS));
    view points = given;
    if (given.type != LANNER_FLOAT32) {
        points = new_view(plan, LANNER_FLOAT32, 3, given.shape, false);
        add_copy(plan, points, given);
    }
    const int64_t words = (int64_t)(sampling_state_bytes(plan->node) / sizeof(int32_t));
    const view state = new_view(plan, LANNER_INT32, 1, &words, false);
    set_result(plan, dense_view(state.home, LANNER_INT32, 2, shape));

    const int threads = plan->traits->style == TILING_SOFTWARE ? 128 : plan->traits->threads;
    command common = new_dispatch(SHADER_FURTHEST, "furthest points", threads);
    bind_view(plan, &common, 0, &state, -1);
    add_parameter(&common, bind_view(plan, &common, 1, &points, -1));
    for (int axis = 0; axis < 3; axis++) add_parameter(&common, points.strides[axis]);
    add_integers(plan, &common, STARTS);
    add_integers(plan, &common, LENGTHS);
    const int64_t step = MOST_TURNS / (divide_up(given.shape[1], threads) + TURNS_TO_COMPARE);
    for (int64_t item = 0; item < shape[0]; item += plan->traits->most_groups[0])
        for (int64_t pick = 0; pick < shape[1] && build_ok(plan->build); pick += step) {
            command call = common;
            const int64_t sizes[] = {item,     shape[0], given.shape[1],
                                     shape[1], pick,     MIN(pick + step, shape[1])};
            for (size_t i = 0; i < COUNT_OF(sizes); i++) add_parameter(&call, sizes[i]);
            call.groups[0] = MIN(shape[0] - item, plan->traits->most_groups[0]);
            if (!add_command(plan, &call)) fail_too_large(plan);
        }
    add_check(plan, check_sampling, 1 << POINTS | 1 << STARTS | 1 << LENGTHS);
}
