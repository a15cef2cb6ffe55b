/* Furthest point sampling of a batch of clouds, one cloud to a thread. */
#include "points/tree.h"

/* Below either, a tree costs more to build and walk than it saves. */
#define FEWEST_POINTS_FOR_TREE 768
#define FEWEST_PICKS_FOR_TREE 64

enum { POINTS, STARTS, LENGTHS };

static sample_kernel *const sample_variants[ISA_COUNT] = VARIANTS(sample_furthest);

static lanner_status sampling_shape(point_call *call) {
    const lanner_tensor *points = call->inputs[POINTS];
    TRY(require_floats(call, points, "points", AXES(ANY_SIZE, ANY_SIZE, 3)));
    if (!lanner_tensor_count(points))
        return fail(call->error, LANNER_INVALID_SHAPE, "the points are empty: their shape is %s",
                    format_shape(points->rank, points->shape).text);
    TRY(require_between(call, "a count", call->settings.count, 1, MAX_CLOUD_POINTS));
    for (int i = STARTS; i <= LENGTHS; i++)
        if (call->inputs[i])
            TRY(require_indices(call, call->inputs[i], i == STARTS ? "starts" : "lengths",
                                call->inputs[i]->rank ? 1 : 0, points->shape));
    call->outputs[0] = tensor_of(LANNER_INT32, AXES(points->shape[0], call->settings.count));
    return LANNER_OK;
}

static int64_t option_for(const lanner_tensor *option, size_t item, int64_t absent) {
    return option ? index_at(option, option->rank ? item : 0) : absent;
}

typedef struct {
    const point_call *call;
    cloud all;
    char *memory;
    size_t worker_bytes;
} batch;

static cloud cloud_in_use(const batch *work, size_t item) {
    const lanner_tensor *points = work->call->inputs[POINTS];
    const int64_t length = option_for(work->call->inputs[LENGTHS], item, points->shape[1]);
    cloud used = cloud_at(&work->all, points, item, (size_t)length);
    used.half = points->type == LANNER_FLOAT16;
    return used;
}

static void sample_cloud(void *context, size_t item, int worker) {
    const batch *work = context;
    const point_call *call = work->call;
    const cloud points = cloud_in_use(work, item);
    const size_t count = (size_t)call->settings.count;
    /* The distances take the place of the tree's scratch, which is larger. */
    char *memory = work->memory + (size_t)worker * work->worker_bytes;
    char *scratch = memory + tree_bytes(points.count);
    sampler state = {{points, (leaf *)memory},
                     (int32_t *)scratch,
                     (standings *)(scratch + tree_scratch_bytes(points.count) / 2)};
    if (points.count >= FEWEST_POINTS_FOR_TREE && count >= FEWEST_PICKS_FOR_TREE)
        state.index = build_tree(&points, call->isa, memory, scratch);
    else fill_leaves(state.index.leaves, &points);
    int32_t *picks = (int32_t *)call->outputs[0].data + item * count;
    picks[0] = (int32_t)option_for(call->inputs[STARTS], item, 0);
    sample_variants[call->isa](&state, picks, count);
}

static lanner_status sampling_run(point_call *call) {
    const lanner_tensor *points = call->inputs[POINTS];
    const size_t items = (size_t)points->shape[0], most = (size_t)points->shape[1];
    batch work = {call, widen_clouds(call, points, points),
                  .worker_bytes = tree_bytes(most) + tree_scratch_bytes(most)};
    work.memory =
        arena_bytes(&call->memory, (size_t)count_workers(call, items) * work.worker_bytes);
    if (!work.all.xyz || !work.memory) return out_of_memory(call->error);
    for (size_t item = 0; item < items; item++) {
        const int64_t length = option_for(call->inputs[LENGTHS], item, points->shape[1]);
        TRY(require_between(call, "a length", length, 1, points->shape[1]));
        TRY(require_between(call, "a start", option_for(call->inputs[STARTS], item, 0), 0,
                            length - 1));
        TRY(require_finite(call, cloud_in_use(&work, item), "points", item));
    }
    share_items(call, items, sample_cloud, &work);
    return LANNER_OK;
}

const point_operator sampling_points = {"FurthestPointSampling", 1, 1, sampling_shape, sampling_run,
                                        .batched = true};
