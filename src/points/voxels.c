/* Sorts points into the cells of a grid, and combines those that share a cell. */
#include "points/call.h"

#include <math.h>
#include <stdlib.h>

#define NO_GROUP (-1)

/* Rows with equal coordinates, numbered in the order in which they are first met. */
typedef struct {
    int32_t *of_row;    /* NO_GROUP for a row with a negative coordinate, or past the limit */
    int32_t *first_row; /* of each group */
    size_t count;
} grouping;

/* Zero for a row with a negative coordinate. */
static uint64_t hash_row(const int32_t *row, size_t width) {
    uint64_t hash = 0;
    for (size_t i = 0; i < width; i++) {
        if (row[i] < 0) return 0;
        hash = (hash ^ hash >> 32 ^ (uint64_t)row[i]) * 0x9e3779b97f4a7c15u;
    }
    return hash | 1;
}

static lanner_status group_rows(point_call *call, const int32_t *coordinates, size_t rows,
                                size_t width, size_t most, grouping *groups) {
    int bits = 1;
    while (((size_t)1 << bits) < 2 * most) bits++;
    const size_t last = ((size_t)1 << bits) - 1;
    int32_t *table = ARENA_NEW(&call->memory, int32_t, last + 1); /* each group's number, plus 1 */
    *groups = (grouping){ARENA_NEW(&call->memory, int32_t, rows),
                         ARENA_NEW(&call->memory, int32_t, most)};
    if (!table || !groups->of_row || !groups->first_row) return out_of_memory(call->error);
    for (size_t i = 0; i < rows; i++) {
        const int32_t *row = coordinates + i * width;
        const uint64_t hash = hash_row(row, width);
        groups->of_row[i] = NO_GROUP;
        if (!hash) continue;
        size_t slot = hash >> (64 - bits);
        while (table[slot] &&
               memcmp(row, coordinates + (size_t)groups->first_row[table[slot] - 1] * width,
                      width * sizeof *row) != 0)
            slot = (slot + 1) & last;
        if (!table[slot] && groups->count < most) {
            groups->first_row[groups->count++] = (int32_t)i;
            table[slot] = (int32_t)groups->count;
        }
        groups->of_row[i] = table[slot] - 1;
    }
    return LANNER_OK;
}

static float cells_along(const lanner_grid *grid, int axis) {
    return roundf((grid->high[axis] - grid->low[axis]) / grid->size[axis]);
}

static lanner_status coordinates_shape(point_call *call) {
    const lanner_tensor *points = call->inputs[0];
    const lanner_grid *grid = &call->settings.grid;
    TRY(require_floats(call, points, "points", AXES(ANY_SIZE, ANY_SIZE)));
    TRY(require_between(call, "a count of columns", points->shape[1], 3, MAX_CLOUD_POINTS));
    for (int axis = 0; axis < 3; axis++) {
        const float cells = cells_along(grid, axis);
        if (!(grid->size[axis] > 0 && cells >= 1 && cells <= MAX_CLOUD_POINTS))
            return fail(call->error, LANNER_INVALID_ARGUMENT,
                        "expected 1 to %d voxels along %c, found a size of %g from %g to %g",
                        MAX_CLOUD_POINTS, "xyz"[axis], grid -> size[axis], grid -> low[axis],
                        grid -> high[axis]);
    }
    call->outputs[0] = tensor_of(LANNER_INT32, AXES(points->shape[0], 3));
    return LANNER_OK;
}

static void locate_points(const lanner_tensor *points, const lanner_grid *grid, int32_t *cells) {
    const float limits[] = {cells_along(grid, 0), cells_along(grid, 1), cells_along(grid, 2)};
    for (size_t i = 0; i < (size_t)points->shape[0]; i++, cells += 3) {
        bool inside = true;
        for (int axis = 0; inside && axis < 3; axis++) {
            const double at = number_at(points, i * (size_t)points->shape[1] + (size_t)axis);
            const double cell = points->type == LANNER_FLOAT64
                                    ? (at - grid->low[axis]) / grid->size[axis]
                                    : ((float)at - grid->low[axis]) / grid->size[axis];
            inside = cell >= 0 && cell < limits[axis];
            if (inside) cells[2 - axis] = (int32_t)cell;
        }
        if (!inside) cells[0] = cells[1] = cells[2] = -1;
    }
}

static lanner_status coordinates_run(point_call *call) {
    locate_points(call->inputs[0], &call->settings.grid, call->outputs[0].data);
    return LANNER_OK;
}

static lanner_status voxelize_shape(point_call *call) {
    const lanner_tensor *points = call->inputs[0];
    TRY(coordinates_shape(call));
    TRY(require_between(call, "max_points", call->settings.count, 1, INT32_MAX));
    TRY(require_between(call, "max_voxels", call->settings.max_voxels, 1, INT64_MAX));
    double cells = 1;
    for (int axis = 0; axis < 3; axis++) cells *= cells_along(&call->settings.grid, axis);
    const int64_t most =
        (int64_t)fmin(cells, (double)MIN(points->shape[0], call->settings.max_voxels));
    call->outputs[0] = tensor_of(points->type, AXES(most, call->settings.count, points->shape[1]));
    call->outputs[1] = tensor_of(LANNER_INT32, AXES(most, 3));
    call->outputs[2] = tensor_of(LANNER_INT32, AXES(most));
    return LANNER_OK;
}

static lanner_status voxelize_run(point_call *call) {
    const lanner_tensor *points = call->inputs[0];
    lanner_tensor *outputs = call->outputs;
    const size_t rows = (size_t)points->shape[0], room = (size_t)call->settings.count;
    const size_t row_bytes = (size_t)points->shape[1] * lanner_type_size(points->type);
    int32_t *cells = arena_bytes(&call->memory, rows * 3 * sizeof *cells);
    if (!cells) return out_of_memory(call->error);
    locate_points(points, &call->settings.grid, cells);
    grouping groups;
    TRY(group_rows(call, cells, rows, 3, (size_t)outputs[0].shape[0], &groups));
    for (size_t i = 0; i < 3; i++) {
        outputs[i].shape[0] = (int64_t)groups.count;
        memset(outputs[i].data, 0, tensor_bytes(&outputs[i]));
    }
    int32_t *coordinates = outputs[1].data, *counts = outputs[2].data;
    for (size_t i = 0; i < rows; i++) {
        const size_t voxel = (size_t)groups.of_row[i];
        if (groups.of_row[i] == NO_GROUP || (size_t)counts[voxel] == room) continue;
        memcpy(coordinates + 3 * voxel, cells + 3 * i, 3 * sizeof *cells);
        memcpy((char *)outputs[0].data + (voxel * room + (size_t)counts[voxel]++) * row_bytes,
               (const char *)points->data + i * row_bytes, row_bytes);
    }
    return LANNER_OK;
}

enum { BY_MAX, BY_SUM, BY_MEAN };

static lanner_status choose_reduction(const point_call *call, int *reduction) {
    return choose_mode(call, (const char *[]){"max", "sum", "mean", NULL}, reduction);
}

static lanner_status scatter_shape(point_call *call) {
    const lanner_tensor *features = call->inputs[0], *coordinates = call->inputs[1];
    TRY(choose_reduction(call, &(int){0}));
    TRY(require_floats(call, features, "features", AXES(ANY_SIZE, ANY_SIZE)));
    TRY(require_indices(call, coordinates, "coordinates", AXES(features->shape[0], ANY_SIZE)));
    TRY(require_between(call, "a count of coordinates", coordinates->shape[1], 1, MAX_RANK));
    call->outputs[0] = tensor_of(features->type, 2, features->shape);
    call->outputs[1] = tensor_of(LANNER_INT32, 2, coordinates->shape);
    return LANNER_OK;
}

typedef struct {
    const int32_t *coordinates;
    int32_t width, group;
} named_cell;

static int compare_cells(const void *first, const void *second) {
    const named_cell *a = first, *b = second;
    int32_t axis = 0;
    while (axis < a->width - 1 && a->coordinates[axis] == b->coordinates[axis]) axis++;
    return a->coordinates[axis] - b->coordinates[axis];
}

/* Leaves each group's result in `totals`, and its size in `sizes`. */
static void reduce_groups(const lanner_tensor *features, const grouping *groups, int reduction,
                          double *totals, int32_t *sizes) {
    const size_t channels = (size_t)features->shape[1];
    for (size_t i = 0; i < (size_t)features->shape[0]; i++) {
        if (groups->of_row[i] == NO_GROUP) continue;
        double *total = totals + (size_t)groups->of_row[i] * channels;
        const bool first = sizes[groups->of_row[i]]++ == 0;
        for (size_t channel = 0; channel < channels; channel++) {
            const double x = number_at(features, i * channels + channel);
            if (reduction != BY_MAX) total[channel] += x;
            else total[channel] = first || isnan(x) ? x : MAX(x, total[channel]);
        }
    }
}

static lanner_status narrow_coordinates(point_call *call, const int32_t **coordinates) {
    const lanner_tensor *given = call->inputs[1];
    const size_t count = lanner_tensor_count(given);
    int32_t *narrow = arena_bytes(&call->memory, count * sizeof *narrow);
    if (!narrow) return out_of_memory(call->error);
    for (size_t i = 0; i < count; i++) {
        const int64_t coordinate = index_at(given, i);
        if (coordinate > INT32_MAX)
            return require_between(call, "coordinates", coordinate, -1, INT32_MAX);
        narrow[i] = (int32_t)MAX(coordinate, -1);
    }
    *coordinates = narrow;
    return LANNER_OK;
}

static lanner_status scatter_run(point_call *call) {
    const lanner_tensor *features = call->inputs[0];
    const size_t rows = (size_t)features->shape[0], channels = (size_t)features->shape[1];
    const size_t width = (size_t)call->inputs[1]->shape[1];
    const int32_t *coordinates = NULL;
    int reduction;
    grouping groups;
    TRY(choose_reduction(call, &reduction));
    TRY(narrow_coordinates(call, &coordinates));
    TRY(group_rows(call, coordinates, rows, width, rows, &groups));
    named_cell *cells = ARENA_NEW(&call->memory, named_cell, groups.count);
    double *totals = ARENA_NEW(&call->memory, double, groups.count *channels);
    int32_t *sizes = ARENA_NEW(&call->memory, int32_t, groups.count);
    if (!cells || !totals || !sizes) return out_of_memory(call->error);
    reduce_groups(features, &groups, reduction, totals, sizes);
    for (size_t i = 0; i < groups.count; i++)
        cells[i] = (named_cell){coordinates + (size_t)groups.first_row[i] * width, (int32_t)width,
                                (int32_t)i};
    qsort(cells, groups.count, sizeof *cells, compare_cells);
    for (size_t i = 0; i < groups.count; i++) {
        const size_t group = (size_t)cells[i].group;
        const double divisor = reduction == BY_MEAN ? sizes[group] : 1;
        for (size_t j = 0; j < channels; j++)
            set_number(&call->outputs[0], i * channels + j, totals[group * channels + j] / divisor);
        memcpy((int32_t *)call->outputs[1].data + i * width, cells[i].coordinates,
               width * sizeof *coordinates);
    }
    call->outputs[0].shape[0] = call->outputs[1].shape[0] = (int64_t)groups.count;
    return LANNER_OK;
}

const point_operator coordinates_points = {"VoxelCoordinates", 1, 1, coordinates_shape,
                                           coordinates_run};
const point_operator voxelize_points = {"Voxelization",    1, 3, voxelize_shape, voxelize_run,
                                        .drops_rows = true};
const point_operator scatter_points = {"DynamicScatter", 2,           2,
                                       scatter_shape,    scatter_run, .drops_rows = true};
