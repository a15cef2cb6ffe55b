/* Nearest neighbours and ball queries: a tree for each cloud, then one search for each center. The
 * centers get a tree too, for its order: each search then starts where the last one ended. */
#include "points/tree.h"

#include <math.h>

static search_kernel *const search_variants[ISA_COUNT] = VARIANTS(search_tree);

typedef struct queries queries;
struct queries {
    point_call *call;
    const lanner_tensor *points, *centers;
    search wanted;
    /* Writes the result for one center of one cloud. */
    void (*write)(const queries *work, size_t item, size_t center, const int32_t *found,
                  size_t count);
    tree *trees, *center_trees; /* in one array */
    char *scratch;
    size_t scratch_bytes; /* for each worker */
};

static lanner_status require_clouds(const point_call *call, const char *first, const char *second) {
    const lanner_tensor *a = call->inputs[0], *b = call->inputs[1];
    TRY(require_floats(call, a, first, AXES(ANY_SIZE, ANY_SIZE, 3)));
    TRY(require_floats(call, b, second, AXES(a->shape[0], ANY_SIZE, 3)));
    if (a->type == b->type) return LANNER_OK;
    return fail(call->error, LANNER_INVALID_ARGUMENT, "expected %s of %s like the %s, found %s",
                second, lanner_type_name(a->type), first, lanner_type_name(b->type));
}

static void index_cloud(void *context, size_t number, int worker) {
    const queries *work = context;
    tree *index = &work->trees[number];
    if (index->points.count)
        *index = build_tree(&index->points, work->call->isa, index->leaves,
                            work->scratch + (size_t)worker * work->scratch_bytes);
}

static void search_leaf(void *context, size_t number, int worker) {
    const queries *work = context;
    const size_t leaves = groups_of((size_t)work->centers->shape[1]), item = number / leaves;
    const tree *points = &work->trees[item], *centers = &work->center_trees[item];
    const int32_t *order = centers->leaves[number % leaves].index;
    void *scratch = work->scratch + (size_t)worker * work->scratch_bytes;
    neighbours found = {0};
    for (size_t slot = 0; slot < FANOUT && order[slot] != NO_POINT; slot++) {
        if (points->points.count)
            search_variants[work->call->isa](points, &work->wanted, &centers->points,
                                             (size_t)order[slot], scratch, &found);
        work->write(work, item, (size_t)order[slot], found.index, found.count);
    }
}

/* Checks each cloud of a tensor, and gives it a tree with room but no contents. */
static lanner_status plant_trees(point_call *call, const lanner_tensor *tensor, const char *name,
                                 tree *trees, char *memory) {
    const cloud all = widen_clouds(call, tensor, call->inputs[0]);
    const size_t count = (size_t)tensor->shape[1];
    if (!all.xyz) return out_of_memory(call->error);
    for (size_t item = 0; item < (size_t)tensor->shape[0]; item++) {
        trees[item] = (tree){cloud_at(&all, tensor, item, count),
                             (leaf *)(memory + item * tree_bytes(count))};
        TRY(require_finite(call, trees[item].points, name, item));
    }
    return LANNER_OK;
}

static lanner_status run_queries(queries *work, const char *point_name, const char *center_name) {
    point_call *call = work->call;
    if (!lanner_tensor_count(work->centers)) return LANNER_OK;
    const size_t items = (size_t)work->points->shape[0], count = (size_t)work->points->shape[1];
    const size_t centers = (size_t)work->centers->shape[1], leaves = items * groups_of(centers);
    const bool same = work->points->data == work->centers->data && count == centers;
    const size_t trees = same ? items : 2 * items, point_bytes = items * tree_bytes(count);
    const size_t all_bytes = point_bytes + (same ? 0 : items * tree_bytes(centers));
    const size_t workers = (size_t)count_workers(call, MAX(leaves, trees));
    work->scratch_bytes =
        MAX(tree_scratch_bytes(MAX(count, centers)), search_scratch_bytes(work->wanted.count));
    work->trees = ARENA_NEW(&call->memory, tree, trees);
    char *memory = arena_bytes(&call->memory, all_bytes + workers * work->scratch_bytes);
    if (!work->trees || !memory) return out_of_memory(call->error);
    work->center_trees = work->trees + trees - items;
    work->scratch = memory + all_bytes;
    TRY(plant_trees(call, work->points, point_name, work->trees, memory));
    if (!same)
        TRY(plant_trees(call, work->centers, center_name, work->center_trees,
                        memory + point_bytes));
    share_items(call, trees, index_cloud, work);
    share_items(call, leaves, search_leaf, work);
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
