/* Overlaps of rotated boxes, and suppression by them. Areas come from clipping one box by the
 * other's sides, in float64 and in that box's own frame. */
#include "points/call.h"

#include <math.h>
#include <stdlib.h>

#define PAIRS_PER_ITEM 4096
#define LEAST_AREA 1e-14 /* a smaller box overlaps nothing */
#define LEAST_UNION_VOLUME 1e-6

typedef struct {
    double x, y, half[2], cosine, sine;
    double reach; /* from the center to a corner */
    double z, height;
} box;

static double area_of(const box *shape) { return 4 * shape->half[0] * shape->half[1]; }

static lanner_status require_boxes(const point_call *call, const lanner_tensor *boxes,
                                   const char *name) {
    TRY(require_floats(call, boxes, name, AXES(ANY_SIZE, ANY_SIZE)));
    if (boxes->shape[1] != 5 && boxes->shape[1] != 7)
        return fail(call->error, LANNER_INVALID_SHAPE,
                    "expected %s of 5 or 7 numbers each, found %" PRId64, name, boxes->shape[1]);
    return require_between(call, "an angle rule", call->settings.angle, 0, LANNER_ANGLE_IGNORED);
}

static lanner_status read_boxes(point_call *call, const lanner_tensor *tensor, box **boxes) {
    const size_t count = (size_t)tensor->shape[0], width = (size_t)tensor->shape[1];
    const double turn = (double[]){1, -1, 0}[call->settings.angle];
    *boxes = ARENA_NEW(&call->memory, box, count);
    if (!*boxes) return out_of_memory(call->error);
    for (size_t i = 0; i < count; i++) {
        double row[7] = {0};
        for (size_t j = 0; j < width; j++) {
            row[j] = number_at(tensor, i * width + j);
            if (!isfinite((float)row[j]))
                return fail(call->error, LANNER_INVALID_ARGUMENT,
                            "expected finite boxes, found %g in box %zu", row[j], i);
        }
        const double *size = row + width / 2, angle = turn * size[width / 2];
        (*boxes)[i] = (box){row[0],     row[1],     {size[0] / 2, size[1] / 2},
                            cos(angle), sin(angle), hypot(size[0], size[1]) / 2,
                            row[2],     size[2]};
    }
    return LANNER_OK;
}

/* A clip adds a corner at most to a convex outline, and half as many again to one that rounding has
 * bent: 4, 6, 9, 13, 19. */
typedef struct {
    double corners[20][2];
    size_t count;
} outline;

/* Keeps the part where side * corner[axis] <= limit. */
static void clip(const outline *whole, int axis, double side, double limit, outline *part) {
    part->count = 0;
    for (size_t i = 0; i < whole->count; i++) {
        const double *from = whole->corners[i ? i - 1 : whole->count - 1], *to = whole->corners[i];
        const double from_over = side * from[axis] - limit, to_over = side * to[axis] - limit;
        if ((from_over > 0) != (to_over > 0)) {
            double *crossing = part->corners[part->count++];
            crossing[axis] = side * limit;
            crossing[!axis] =
                from[!axis] + (to[!axis] - from[!axis]) * (from_over / (from_over - to_over));
        }
        if (!(to_over > 0)) memcpy(part->corners[part->count++], to, sizeof *part->corners);
    }
}

static bool is_empty(const box *shape) { return shape->half[0] < 0 || area_of(shape) < LEAST_AREA; }

static double shared_area(const box *a, const box *b) {
    const double dx = b->x - a->x, dy = b->y - a->y, reach = a->reach + b->reach;
    if (dx * dx + dy * dy >= reach * reach || is_empty(a) || is_empty(b)) return 0;
    const double x = dx * a->cosine + dy * a->sine, y = dy * a->cosine - dx * a->sine;
    const double cosine = b->cosine * a->cosine + b->sine * a->sine;
    const double sine = b->sine * a->cosine - b->cosine * a->sine;
    outline shared, halfway;
    for (shared.count = 0; shared.count < 4; shared.count++) {
        const double along = shared.count % 3 ? -b->half[0] : b->half[0];
        const double across = shared.count < 2 ? b->half[1] : -b->half[1];
        shared.corners[shared.count][0] = x + along * cosine - across * sine;
        shared.corners[shared.count][1] = y + along * sine + across * cosine;
    }
    for (int axis = 0; axis < 2; axis++) {
        clip(&shared, axis, 1, a->half[axis], &halfway);
        clip(&halfway, axis, -1, a->half[axis], &shared);
    }
    double twice = 0;
    for (size_t i = 2; i < shared.count; i++) {
        const double *o = shared.corners[0], *p = shared.corners[i - 1], *q = shared.corners[i];
        twice += (p[0] - o[0]) * (q[1] - o[1]) - (q[0] - o[0]) * (p[1] - o[1]);
    }
    return fmin(fabs(twice) / 2, fmin(area_of(a), area_of(b)));
}

enum { IOU, IOF, AREA, IOU_3D };

static double overlap_of(const box *a, const box *b, int measure) {
    const double area = shared_area(a, b);
    if (area == 0 || measure == AREA) return area;
    if (measure == IOF) return area / area_of(a);
    if (measure == IOU) return area / (area_of(a) + area_of(b) - area);
    const double top = fmin(a->z + a->height / 2, b->z + b->height / 2);
    const double volume = area * fmax(top - fmax(a->z - a->height / 2, b->z - b->height / 2), 0);
    return volume /
           fmax(area_of(a) * a->height + area_of(b) * b->height - volume, LEAST_UNION_VOLUME);
}

static lanner_status choose_measure(const point_call *call, int *measure) {
    return choose_mode(call, (const char *[]){"iou", "iof", "area", "iou3d", NULL}, measure);
}

static lanner_status overlap_shape(point_call *call) {
    const lanner_tensor *a = call->inputs[0], *b = call->inputs[1];
    const bool aligned = call->settings.aligned;
    int measure;
    TRY(choose_measure(call, &measure));
    TRY(require_boxes(call, a, "boxes"));
    if (measure == IOU_3D) TRY(require_shape(call, a, "boxes", AXES(ANY_SIZE, 7)));
    TRY(require_floats(call, b, "other boxes",
                       AXES(aligned ? a->shape[0] : ANY_SIZE, a->shape[1])));
    call->outputs[0] = tensor_of(a->type, aligned ? 1 : 2, (int64_t[]){a->shape[0], b->shape[0]});
    return LANNER_OK;
}

typedef struct {
    const lanner_tensor *result;
    box *a, *b;
    int measure;
} pairs;

static void measure_pairs(void *context, size_t item, int worker) {
    (void)worker;
    const pairs *work = context;
    const bool aligned = work->result->rank == 1;
    const size_t columns = aligned ? 1 : (size_t)work->result->shape[1];
    const size_t begin = item * PAIRS_PER_ITEM, count = lanner_tensor_count(work->result);
    size_t row = begin / columns, column = begin % columns;
    for (size_t i = begin; i < MIN(begin + PAIRS_PER_ITEM, count); i++) {
        set_number(work->result, i,
                   overlap_of(&work->a[row], &work->b[aligned ? row : column], work->measure));
        if (++column < columns) continue;
        column = 0;
        row++;
    }
}

static lanner_status overlap_run(point_call *call) {
    pairs work = {&call->outputs[0]};
    TRY(choose_measure(call, &work.measure));
    TRY(read_boxes(call, call->inputs[0], &work.a));
    TRY(read_boxes(call, call->inputs[1], &work.b));
    const int64_t count = (int64_t)lanner_tensor_count(work.result);
    share_items(call, (size_t)divide_up(count, PAIRS_PER_ITEM), measure_pairs, &work);
    return LANNER_OK;
}

static lanner_status nms_shape(point_call *call) {
    TRY(require_boxes(call, call->inputs[0], "boxes"));
    TRY(require_floats(call, call->inputs[1], "scores", 1, call->inputs[0]->shape));
    if (!(call->settings.threshold >= 0))
        return fail(call->error, LANNER_INVALID_ARGUMENT,
                    "expected a threshold of 0 or more, found %g", call->settings.threshold);
    call->outputs[0] = tensor_of(LANNER_INT64, 1, call->inputs[0]->shape);
    return LANNER_OK;
}

typedef struct {
    double key;
    size_t index;
} ranked;

static int compare_ranked(const void *first, const void *second) {
    const ranked *a = first, *b = second;
    if (a->key != b->key) return a->key < b->key ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

/* Kept boxes by the square that holds their center. No box in a square is wider than it, so only
 * the nine around such a box can hold one that it touches. The few wider boxes have a list of their
 * own. Lists hold indices plus 1. */
typedef struct {
    const box *boxes;
    double side;
    size_t *heads, *next, buckets, wide;
} box_grid;

static size_t *bucket_near(const box_grid *grid, const box *shape, int dx, int dy) {
    const double most = 0x1p62;
    const int64_t x = (int64_t)fmax(fmin(floor(shape->x / grid->side), most), -most) + dx;
    const int64_t y = (int64_t)fmax(fmin(floor(shape->y / grid->side), most), -most) + dy;
    return &grid->heads[((uint64_t)x * 0x9e3779b97f4a7c15u + (uint64_t)y) % grid->buckets];
}

static bool is_wide(const box_grid *grid, const box *shape) {
    return 2 * shape->reach > grid->side;
}

static bool list_suppresses(const box_grid *grid, size_t kept, const box *shape, float threshold) {
    for (; kept; kept = grid->next[kept - 1])
        if ((float)overlap_of(&grid->boxes[kept - 1], shape, IOU) > threshold) return true;
    return false;
}

static bool is_suppressed(const box_grid *grid, const box *shape, float threshold) {
    const bool wide = is_wide(grid, shape);
    for (size_t i = 0; i < (wide ? grid->buckets : 9); i++) {
        const size_t head =
            wide ? grid->heads[i] : *bucket_near(grid, shape, (int)i % 3 - 1, (int)i / 3 - 1);
        if (list_suppresses(grid, head, shape, threshold)) return true;
    }
    return list_suppresses(grid, grid->wide, shape, threshold);
}

/* A few boxes that are far wider than the rest must not make every square crowded. */
static double choose_side(const box *boxes, size_t count, ranked *room) {
    for (size_t i = 0; i < count; i++) room[i] = (ranked){-boxes[i].reach, i};
    qsort(room, count, sizeof *room, compare_ranked);
    const double widest = count ? -2 * room[0].key : 0;
    const double usual = count ? -2 * room[(size_t)sqrt((double)count) - 1].key : 0;
    return fmax(fmin(widest, 2 * usual), LEAST_AREA);
}

static lanner_status nms_run(point_call *call) {
    const size_t count = (size_t)call->inputs[0]->shape[0];
    box *boxes;
    TRY(read_boxes(call, call->inputs[0], &boxes));
    ranked *order = ARENA_NEW(&call->memory, ranked, count);
    size_t *lists = ARENA_NEW(&call->memory, size_t, 2 * count);
    if (!order || !lists) return out_of_memory(call->error);
    box_grid grid = {boxes, choose_side(boxes, count, order), lists, lists + count, count};
    for (size_t i = 0; i < count; i++) {
        order[i] = (ranked){-number_at(call->inputs[1], i), i};
        if (isnan(order[i].key))
            return fail(call->error, LANNER_INVALID_ARGUMENT, "the score of box %zu is NaN", i);
    }
    qsort(order, count, sizeof *order, compare_ranked);
    int64_t *kept = call->outputs[0].data, kept_count = 0;
    for (size_t i = 0; i < count; i++) {
        const size_t index = order[i].index;
        const box *shape = &boxes[index];
        if (is_suppressed(&grid, shape, call->settings.threshold)) continue;
        size_t *head = is_wide(&grid, shape) ? &grid.wide : bucket_near(&grid, shape, 0, 0);
        grid.next[index] = *head;
        *head = index + 1;
        kept[kept_count++] = (int64_t)index;
    }
    call->outputs[0].shape[0] = kept_count;
    return LANNER_OK;
}

const point_operator overlap_points = {"BoxOverlap", 2, 1, overlap_shape, overlap_run};
const point_operator nms_points = {"BoxNMS", 2, 1, nms_shape, nms_run, .drops_rows = true};
