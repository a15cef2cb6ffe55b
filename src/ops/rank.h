/* Ordering elements: TopK, ArgMax and ArgMin. */
#ifndef LANNER_OPS_RANK_H
#define LANNER_OPS_RANK_H

#include "graph/builder.h"

/* Gives the best `count` elements along the axis, best first, and their int64 indices. NaN is the
 * largest number. Of equal elements the first wins, or with `prefers_last` the last. */
typedef struct {
    int axis;
    int64_t count;
    bool smallest, prefers_last;
} top_settings;

extern const operator_record top_operator;
/* What that expands to, in which the first always wins. */
extern const operator_record first_top_operator;

/* Keys compare as the elements do. */
uint64_t order_key(lanner_type type, const void *data, int64_t index);

typedef struct {
    uint64_t key;
    int64_t index;
} ranked;

/* The root of a heap is its worst entry: the least key, and of those the greatest index. */
void make_heap(ranked *heap, size_t count);
ranked pop_worst(ranked *heap, size_t count);

#endif
