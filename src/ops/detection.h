/* Detection heads: they decode one item's boxes, drop the weak and the overlapping, and rank the
 * rest. Each gives rows [1, most, 6] of label, score, left, top, right and bottom, best first, and
 * the number of rows that are in use (int64). */
#ifndef LANNER_OPS_DETECTION_H
#define LANNER_OPS_DETECTION_H

#include "graph/builder.h"

/* Inputs: offsets [1, priors, 4], scores [1, priors, classes], the priors' corners [1, priors, 4],
 * and the variances of each prior or of all. Class 0 is the background. */
typedef struct {
    float score_threshold, overlap_threshold;
    size_t most_per_class, most;
} ssd_settings;

/* Inputs, for each scale: a map [1, anchors * (5 + classes), height, width], and the anchors'
 * widths and heights [anchors, 2] in fractions of the image. Labels start at 1. */
typedef struct {
    float score_threshold, overlap_threshold;
    int64_t classes;
    bool uses_softmax; /* YOLOv2's scores; else those of ncnn's YOLOv3 layer */
} yolo_settings;

/* Faster R-CNN's region proposals. Inputs: scores [1, 2 * anchors, height, width], offsets [1, 4 *
 * anchors, height, width], the image's height, width and scale, and the anchors' corners [anchors,
 * 4] for the first cell. */
typedef struct {
    float stride, smallest_side, overlap_threshold;
    size_t most_considered, most;
} proposal_settings;

extern const operator_record ssd_operator, yolo_operator, proposal_operator;

#endif
