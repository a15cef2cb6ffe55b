/* Nearest neighbours and ball queries: a tree for each cloud, then one search for each center. */
#include "points/tree.h"

#include <math.h>

#define CENTERS_PER_ITEM 128

static search_kernel *const search_variants[ISA_COUNT] = VARIANTS(search_tree);

typedef struct queries queries;
struct queries {
    point_call *call;
    const lanner_tensor *points, *centers;
    search wanted;
    /* Writes the result for one center of one cloud. */
    void (*write)(const queries *work, size_t item, size_t center, const int32_t *found,
                  size_t count);
    cloud all_points, all_centers;
    tree *trees;
    char *memory, *scratch; /* for each tree, and for each worker */
    size_t scratch_bytes, chunks;
};

static lanner_status require_clouds(const point_call *call, const char *first, const char *second) {
    const lanner_tensor *a = call->inputs[0], *b = call->inputs[1];
    TRY(require_floats(call, a, first, AXES(ANY_SIZE, ANY_SIZE, 3)));
    TRY(require_floats(call, b, second, AXES(a->shape[0], ANY_SIZE, 3)));
    if (a->type == b->type) return LANNER_OK;
    return fail(call->error, LANNER_INVALID_ARGUMENT, "expected %s of %s like the %s, found %s",
                second, lanner_type_name(a->type), first, lanner_type_name(b->type));
}

static cloud whole_cloud(const cloud *all, const lanner_tensor *tensor, size_t item) {
    return cloud_at(all, tensor, item, (size_t)tensor->shape[1]);
}

static void index_cloud(void *context, size_t item, int worker) {
    const queries *work = context;
    const cloud points = whole_cloud(&work->all_points, work->points, item);
    work->trees[item] =
        build_tree(&points, work->call->isa, work->memory + item * tree_bytes(points.count),
                   work->scratch + (size_t)worker * work->scratch_bytes);
}

static void search_chunk(void *context, size_t chunk, int worker) {
    const queries *work = context;
    const size_t item = chunk / work->chunks, begin = chunk % work->chunks * CENTERS_PER_ITEM;
    const cloud centers = whole_cloud(&work->all_centers, work->centers, item);
    void *scratch = work->scratch + (size_t)worker * work->scratch_bytes;
    for (size_t center = begin; center < MIN(begin + CENTERS_PER_ITEM, centers.count); center++) {
        const int32_t *found = NULL;
        size_t count = 0;
        if (work->points->shape[1])
            count = search_variants[work->call->isa](&work->trees[item], &work->wanted, &centers,
                                                     center, scratch, &found);
        work->write(work, item, center, found, count);
    }
}

static lanner_status run_queries(queries *work, const char *point_name, const char *center_name) {
    point_call *call = work->call;
    if (!lanner_tensor_count(work->centers)) return LANNER_OK;
    const size_t items = (size_t)work->points->shape[0], count = (size_t)work->points->shape[1];
    work->chunks = (size_t)divide_up(work->centers->shape[1], CENTERS_PER_ITEM);
    work->all_points = widen_clouds(call, work->points);
    work->all_centers = widen_clouds(call, work->centers);
    work->trees = ARENA_NEW(&call->memory, tree, items);
    work->scratch_bytes = MAX(tree_scratch_bytes(count), search_scratch_bytes(work->wanted.count));
    const size_t workers = (size_t)count_workers(call, items * work->chunks);
    const size_t all_trees = items * tree_bytes(count);
    work->memory = arena_bytes(&call->memory, all_trees + workers * work->scratch_bytes);
    if (!work->all_points.xyz || !work->all_centers.xyz || !work->trees || !work->memory)
        return out_of_memory(call->error);
    work->scratch = work->memory + all_trees;
    for (size_t i = 0; i < items; i++) {
        TRY(require_finite(call, whole_cloud(&work->all_points, work->points, i), point_name, i));
        TRY(require_finite(call, whole_cloud(&work->all_centers, work->centers, i), center_name,
                           i));
    }
    if (count) share_items(call, items, index_cloud, work);
    share_items(call, items * work->chunks, search_chunk, work);
    return LANNER_OK;
}

static lanner_status knn_shape(point_call *call) {
    TRY(require_clouds(call, "points", "centers"));
    TRY(require_between(call, "a count of neighbours", call->settings.count, 1, MAX_NEIGHBOURS));
    const int64_t *centers = call->inputs[1]->shape;
    call->outputs[0] = tensor_of(LANNER_INT32, AXES(centers[0], call->settings.count, centers[1]));
    return LANNER_OK;
}

static void write_column(const queries *work, size_t item, size_t center, const int32_t *found,
                         size_t count) {
    const size_t centers = (size_t)work->centers->shape[1], wanted = work->wanted.count;
    int32_t *column = (int32_t *)work->call->outputs[0].data + item * wanted * centers + center;
    for (size_t i = 0; i < wanted; i++) column[i * centers] = i < count ? found[i] : 0;
}

static lanner_status knn_run(point_call *call) {
    queries work = {
        call, call->inputs[0], call->inputs[1], {(size_t)call->settings.count}, write_column};
    return run_queries(&work, "points", "centers");
}

static lanner_status ball_query_shape(point_call *call) {
    const point_settings *settings = &call->settings;
    TRY(knn_shape(call));
    if (!(settings->min_radius >= 0 && settings->min_radius < settings->max_radius))
        return fail(call->error, LANNER_INVALID_ARGUMENT,
                    "expected 0 <= min_radius < max_radius, found %g and %g", settings->min_radius,
                    settings->max_radius);
    const int64_t *centers = call->inputs[1]->shape;
    call->outputs[0] = tensor_of(LANNER_INT32, AXES(centers[0], centers[1], settings->count));
    return LANNER_OK;
}

static void write_row(const queries *work, size_t item, size_t center, const int32_t *found,
                      size_t count) {
    const size_t centers = (size_t)work->centers->shape[1], wanted = work->wanted.count;
    int32_t *row = (int32_t *)work->call->outputs[0].data + (item * centers + center) * wanted;
    for (size_t i = 0; i < wanted; i++) row[i] = count ? found[i < count ? i : 0] : 0;
}

static lanner_status ball_query_run(point_call *call) {
    const point_settings *settings = &call->settings;
    const search ball = {(size_t)settings->count, true, settings->min_radius * settings->min_radius,
                         settings->max_radius * settings->max_radius};
    queries work = {call, call->inputs[0], call->inputs[1], ball, write_row};
    return run_queries(&work, "points", "centers");
}

static lanner_status three_nn_shape(point_call *call) {
    const lanner_tensor *targets = call->inputs[0];
    TRY(require_clouds(call, "targets", "sources"));
    call->outputs[0] = tensor_of(targets->type, 3, targets->shape);
    call->outputs[1] = tensor_of(LANNER_INT32, 3, targets->shape);
    return LANNER_OK;
}

static void write_three(const queries *work, size_t item, size_t center, const int32_t *found,
                        size_t count) {
    const size_t row = 3 * (item * (size_t)work->centers->shape[1] + center);
    for (size_t i = 0; i < 3; i++) {
        const int32_t index = i < count ? found[i] : 0;
        const size_t source = 3 * (item * (size_t)work->points->shape[1] + (size_t)index);
        double squared = i < count ? 0 : INFINITY;
        for (size_t axis = 0; i < count && axis < 3; axis++) {
            const double step =
                number_at(work->points, source + axis) - number_at(work->centers, row + axis);
            squared += step * step;
        }
        set_number(&work->call->outputs[0], row + i, sqrt(squared));
        ((int32_t *)work->call->outputs[1].data)[row + i] = index;
    }
}

static lanner_status three_nn_run(point_call *call) {
    queries work = {call, call->inputs[1], call->inputs[0], {3}, write_three};
    return run_queries(&work, "sources", "targets");
}

const point_operator knn_points = {"KNN", 2, 1, knn_shape, knn_run, .batched = true};
const point_operator ball_query_points = {"BallQuery",    2, 1, ball_query_shape, ball_query_run,
                                          .batched = true};
const point_operator three_nn_points = {"ThreeNN",      2, 2, three_nn_shape, three_nn_run,
                                        .batched = true};
