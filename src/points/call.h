/* What the point operators' own files share: checks, element access and threads. */
#ifndef LANNER_POINTS_CALL_H
#define LANNER_POINTS_CALL_H

#include "base/floats.h"
#include "base/team.h"
#include "points/points.h"

#include <inttypes.h>

#define ANY_SIZE LANNER_UNKNOWN
/* require_shape(call, points, "points", AXES(ANY_SIZE, ANY_SIZE, 3)) */
#define AXES(...)                                                                                  \
    (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), (int64_t[]) { __VA_ARGS__ }

/* No axis may be longer than MAX_CLOUD_POINTS. */
lanner_status require_shape(const point_call *call, const lanner_tensor *tensor, const char *name,
                            int rank, const int64_t *shape);
/* These check the type too. */
lanner_status require_floats(const point_call *call, const lanner_tensor *tensor, const char *name,
                             int rank, const int64_t *shape);
lanner_status require_indices(const point_call *call, const lanner_tensor *tensor, const char *name,
                              int rank, const int64_t *shape);
lanner_status require_between(const point_call *call, const char *name, int64_t found, int64_t low,
                              int64_t high);
/* Finds the settings' mode in a list that ends with NULL. No mode is the first. */
lanner_status choose_mode(const point_call *call, const char *const *modes, int *choice);

lanner_tensor tensor_of(lanner_type type, int rank, const int64_t *shape);

/* Elements of a tensor of floats, or of indices. */
static inline double number_at(const lanner_tensor *tensor, size_t index) {
    return read_float(tensor->type, tensor->data, index);
}
static inline void set_number(const lanner_tensor *tensor, size_t index, double number) {
    write_float(tensor->type, tensor->data, index, number);
}
static inline int64_t index_at(const lanner_tensor *tensor, size_t index) {
    return tensor->type == LANNER_INT32 ? ((const int32_t *)tensor->data)[index]
                                        : ((const int64_t *)tensor->data)[index];
}

/* Threads worth using for `count` items; share_items() numbers its workers below this. */
int count_workers(point_call *call, size_t count);
/* team_for(), with exact arithmetic on every thread. */
void share_items(point_call *call, size_t count, team_item *item, void *context);

#endif
