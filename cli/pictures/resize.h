/* Antialiased resizing of 8-bit pictures. For any thread. */
#ifndef LANNER_CLI_RESIZE_H
#define LANNER_CLI_RESIZE_H

#include "pictures/decode.h"

typedef enum { FILTER_BILINEAR, FILTER_BICUBIC } picture_filter;

/* Along one axis: the size of the whole resized picture, and the part of it that is wanted. */
typedef struct {
    double whole;
    double first;
    int count;
} resize_span;

/* A dense bitmap, whose `memory` is NULL if there was no room. */
bitmap resize_bitmap(const bitmap *source, resize_span across, resize_span down,
                     picture_filter filter);

#endif
