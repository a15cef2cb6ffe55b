/* Reads the features of points by index: gathering, grouping and interpolation. */
#include "points/call.h"

#define ELEMENTS_PER_ITEM 16384

enum { FEATURES, INDICES, WEIGHTS };

/* Fills one channel of one cloud, whose indices start at `first`. */
typedef void channel_function(const point_call *call, size_t channel, size_t first, size_t count);

typedef struct {
    const point_call *call;
    channel_function *fill;
    size_t channels, channels_per_item, indices_per_cloud;
} channel_work;

static void fill_channels(void *context, size_t item, int worker) {
    (void)worker;
    const channel_work *work = context;
    const size_t begin = item * work->channels_per_item;
    const size_t per_cloud = (size_t)work->call->inputs[FEATURES]->shape[1];
    for (size_t i = begin; i < MIN(begin + work->channels_per_item, work->channels); i++)
        work->fill(work->call, i, i / per_cloud * work->indices_per_cloud, work->indices_per_cloud);
}

static lanner_status for_each_channel(point_call *call, channel_function *fill) {
    const lanner_tensor *features = call->inputs[FEATURES], *indices = call->inputs[INDICES];
    if (!lanner_tensor_count(&call->outputs[0])) return LANNER_OK;
    for (size_t i = 0, count = lanner_tensor_count(indices); i < count; i++)
        if ((uint64_t)index_at(indices, i) >= (uint64_t)features->shape[2])
            return require_between(call, "indices", index_at(indices, i), 0,
                                   features->shape[2] - 1);
    const int64_t channels = features->shape[0] * features->shape[1];
    const int64_t per_cloud = shape_product(indices->shape, 1, indices->rank);
    const int64_t per_item = divide_up(ELEMENTS_PER_ITEM, per_cloud);
    channel_work work = {call, fill, (size_t)channels, (size_t)per_item, (size_t)per_cloud};
    share_items(call, (size_t)divide_up(channels, per_item), fill_channels, &work);
    return LANNER_OK;
}

static lanner_status gather_shape(point_call *call) {
    const lanner_tensor *features = call->inputs[FEATURES], *indices = call->inputs[INDICES];
    TRY(require_shape(call, features, "features", AXES(ANY_SIZE, ANY_SIZE, ANY_SIZE)));
    TRY(require_indices(call, indices, "indices", (int)clamp(indices->rank, 2, 3),
                        (int64_t[]){features->shape[0], ANY_SIZE, ANY_SIZE}));
    call->outputs[0] = tensor_of(
        features->type, indices->rank + 1,
        (int64_t[]){features->shape[0], features->shape[1], indices->shape[1], indices->shape[2]});
    return LANNER_OK;
}

static inline void gather_elements(const point_call *call, size_t channel, size_t first,
                                   size_t count, size_t size) {
    const lanner_tensor *features = call->inputs[FEATURES], indices = *call->inputs[INDICES];
    const char *source = (char *)features->data + channel * (size_t)features->shape[2] * size;
    char *target = (char *)call->outputs[0].data + channel * count * size;
    for (size_t i = 0; i < count; i++)
        memcpy(target + i * size, source + (size_t)index_at(&indices, first + i) * size, size);
}

static void gather_channel(const point_call *call, size_t channel, size_t first, size_t count) {
    const size_t size = lanner_type_size(call->inputs[FEATURES]->type);
    if (size == 4) gather_elements(call, channel, first, count, 4);
    else if (size == 2) gather_elements(call, channel, first, count, 2);
    else gather_elements(call, channel, first, count, size);
}

static lanner_status gather_run(point_call *call) { return for_each_channel(call, gather_channel); }

static lanner_status interpolate_shape(point_call *call) {
    const lanner_tensor *features = call->inputs[FEATURES], *indices = call->inputs[INDICES];
    TRY(require_floats(call, features, "features", AXES(ANY_SIZE, ANY_SIZE, ANY_SIZE)));
    TRY(require_indices(call, indices, "indices", AXES(features->shape[0], ANY_SIZE, 3)));
    TRY(require_floats(call, call->inputs[WEIGHTS], "weights", 3, indices->shape));
    call->outputs[0] =
        tensor_of(features->type, AXES(features->shape[0], features->shape[1], indices->shape[1]));
    return LANNER_OK;
}

/* Inlined, so that it is compiled without the tests of type where the types are constants. */
static inline __attribute__((always_inline)) void
interpolate_as(const point_call *call, size_t channel, size_t first, size_t count,
               lanner_type feature_type, lanner_type index_type, lanner_type weight_type) {
    lanner_tensor features = *call->inputs[FEATURES], indices = *call->inputs[INDICES];
    lanner_tensor weights = *call->inputs[WEIGHTS], result = call->outputs[0];
    features.type = result.type = feature_type;
    indices.type = index_type;
    weights.type = weight_type;
    const size_t row = channel * (size_t)features.shape[2], targets = count / 3;
    for (size_t target = 0; target < targets; target++) {
        double sum = 0;
        for (size_t i = first + 3 * target; i < first + 3 * target + 3; i++)
            sum +=
                number_at(&weights, i) * number_at(&features, row + (size_t)index_at(&indices, i));
        set_number(&result, channel * targets + target, sum);
    }
}

static void interpolate_channel(const point_call *call, size_t channel, size_t first,
                                size_t count) {
    const lanner_type features = call->inputs[FEATURES]->type,
                      indices = call->inputs[INDICES]->type;
    const lanner_type weights = call->inputs[WEIGHTS]->type;
    if (features == LANNER_FLOAT32 && indices == LANNER_INT32 && weights == LANNER_FLOAT32)
        interpolate_as(call, channel, first, count, LANNER_FLOAT32, LANNER_INT32, LANNER_FLOAT32);
    else interpolate_as(call, channel, first, count, features, indices, weights);
}

static lanner_status interpolate_run(point_call *call) {
    return for_each_channel(call, interpolate_channel);
}

const point_operator gather_points = {"GatherPoints", 2,          1,
                                      gather_shape,   gather_run, .batched = true};
const point_operator interpolate_points = {
    "ThreeInterpolate", 3, 1, interpolate_shape, interpolate_run, .batched = true};
