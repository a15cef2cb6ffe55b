/* Checks the operands of point operators, and runs them with exact arithmetic. */
#include "points/call.h"

#include "base/cores.h"

lanner_status require_shape(const point_call *call, const lanner_tensor *tensor, const char *name,
                            int rank, const int64_t *shape) {
    bool fits = tensor->rank == rank;
    for (int axis = 0; fits && axis < rank; axis++) {
        fits = shape[axis] == ANY_SIZE || shape[axis] == tensor->shape[axis];
        if (tensor->shape[axis] > MAX_CLOUD_POINTS)
            return fail(call->error, LANNER_LIMIT_EXCEEDED, "axis %d of %s is longer than %d", axis,
                        name, MAX_CLOUD_POINTS);
    }
    if (fits) return LANNER_OK;
    return fail(call->error, LANNER_INVALID_SHAPE, "expected %s of shape %s, found %s", name,
                format_shape(rank, shape).text, format_shape(tensor->rank, tensor->shape).text);
}

static lanner_status wrong_type(const point_call *call, const lanner_tensor *tensor,
                                const char *name, const char *expected) {
    return fail(call->error, LANNER_INVALID_ARGUMENT, "expected %s of %s, found %s", name, expected,
                lanner_type_name(tensor->type));
}

lanner_status require_floats(const point_call *call, const lanner_tensor *tensor, const char *name,
                             int rank, const int64_t *shape) {
    if (!type_is_float(tensor->type)) return wrong_type(call, tensor, name, "a float type");
    return require_shape(call, tensor, name, rank, shape);
}

lanner_status require_indices(const point_call *call, const lanner_tensor *tensor, const char *name,
                              int rank, const int64_t *shape) {
    if (tensor->type != LANNER_INT32 && tensor->type != LANNER_INT64)
        return wrong_type(call, tensor, name, "int32 or int64");
    return require_shape(call, tensor, name, rank, shape);
}

lanner_status require_between(const point_call *call, const char *name, int64_t found, int64_t low,
                              int64_t high) {
    if (found >= low && found <= high) return LANNER_OK;
    return fail(call->error, LANNER_INVALID_ARGUMENT,
                "expected %s from %" PRId64 " to %" PRId64 ", found %" PRId64, name, low, high,
                found);
}

lanner_status choose_mode(const point_call *call, const char *const *modes, int *choice) {
    const char *mode = call->settings.mode;
    for (*choice = 0; modes[*choice]; ++*choice)
        if (!mode || strcmp(mode, modes[*choice]) == 0) return LANNER_OK;
    fail(call->error, LANNER_INVALID_ARGUMENT, "expected ");
    for (; *modes; modes++) append_error(call->error, "%s\"%s\", ", modes[1] ? "" : "or ", *modes);
    return append_error(call->error, "found \"%s\"", mode);
}

lanner_tensor tensor_of(lanner_type type, int rank, const int64_t *shape) {
    lanner_tensor tensor = {.type = type, .rank = rank};
    memcpy(tensor.shape, shape, (size_t)rank * sizeof *shape);
    return tensor;
}

int count_workers(point_call *call, size_t count) {
    /* Counting the cores takes as long as sampling a small cloud, so it waits until it matters. */
    if (count <= 1) return 1;
    if (!call->threads) call->threads = available_cores();
    return (int)MIN((size_t)call->threads, count);
}

typedef struct {
    team_item *item;
    void *context;
} shared_work;

static void do_item_exactly(void *context, size_t index, int worker) {
    const shared_work *work = context;
    const uint64_t mode = keep_denormals();
    work->item(work->context, index, worker);
    restore_float_mode(mode);
}

void share_items(point_call *call, size_t count, team_item *item, void *context) {
    team_for(count_workers(call, count), count, do_item_exactly, &(shared_work){item, context});
}

lanner_status run_point_operator(const point_operator *op, point_call *call) {
    if (call->threads) TRY(choose_threads(call->threads, &call->threads, call->error));
    TRY(choose_isa(&call->isa, call->error));
    const uint64_t mode = keep_denormals();
    const lanner_status status = op->run(call);
    restore_float_mode(mode);
    arena_release(&call->memory);
    return status;
}
