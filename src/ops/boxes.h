/* Ranking boxes and suppressing those that overlap a better one. */
#ifndef LANNER_OPS_BOXES_H
#define LANNER_OPS_BOXES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    float label, score;
    float left, top, right, bottom;
} scored_box;

/* Puts the best `most` boxes first, in order, and returns how many that is. No score may be NaN.
 * Equal scores come out in the order that ncnn gives them. */
size_t rank_boxes(scored_box *boxes, size_t count, size_t most);

/* Keeps, in place and in order, up to `most` boxes whose intersection over union with every earlier
 * kept one is at most `threshold`. Returns their number. */
size_t suppress_overlaps(scored_box *boxes, size_t count, size_t most, float threshold,
                         void *scratch);
/* One turn of that: adds the box to the `kept` ones in the scratch, unless they suppress it. */
bool keep_box(scored_box box, size_t kept, float threshold, void *scratch);
size_t suppression_scratch_bytes(size_t count);

#endif
