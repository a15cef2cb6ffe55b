/* Decoding JPEG and PNG files to 8-bit RGB, the right way up. For any thread. */
#ifndef LANNER_CLI_DECODE_H
#define LANNER_CLI_DECODE_H

#include "files.h"

/* A pixel's channels are adjacent. Its neighbours may lie any way, so turning costs no copy. */
typedef struct {
    uint8_t *memory; /* from malloc */
    uint8_t *origin; /* the top left pixel */
    int width, height, channels;
    ptrdiff_t right, down; /* bytes to the next pixel */
} bitmap;

typedef struct {
    char text[256];
} picture_problem;

/* Rows one after another, uninitialised. `memory` is NULL if there was no room. */
bitmap create_bitmap(int width, int height, int channels);

bitmap swap_axes(bitmap picture);

/* The caller frees `picture->memory` whatever the result. */
bool decode_picture(file_contents file, bitmap *picture, picture_problem *problem);

/* Fills in the problem and returns false. */
FORMAT_LIKE(2) bool reject_picture(picture_problem *problem, const char *format, ...);

#endif
