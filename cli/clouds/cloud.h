/* Point clouds with all their fields, in PLY, .npy and bare float32 (KITTI) files. */
#ifndef LANNER_CLI_CLOUD_H
#define LANNER_CLI_CLOUD_H

#include "files.h"

typedef struct {
    const char *name;     /* lasts as long as the file's contents */
    lanner_tensor values; /* of one axis: an element for each point, or all their lists in turn */
    lanner_type length_type; /* set if each point has a list */
    size_t *list_ends;
} point_field;

typedef enum { PLY_ASCII, PLY_LITTLE_ENDIAN, PLY_BIG_ENDIAN } ply_encoding;

typedef struct {
    point_field *fields;
    size_t field_count, count;
    size_t axes[3]; /* the fields that hold x, y and z */
    ply_encoding encoding;
    const char **comments; /* whole lines of a PLY header */
    size_t comment_count;
    bool has_faces; /* or any other element that is not kept */
} point_cloud;

/* Some of a cloud's points; without indices, the first ones. */
typedef struct {
    const point_cloud *cloud;
    const int32_t *indices;
    size_t count;
} point_selection;

static inline size_t selected_row(point_selection points, size_t position) {
    return points.indices ? (size_t)points.indices[position] : position;
}

/* ---- cloud.c: these die of a failure. `columns` is the width of a .bin file's rows. ---- */

point_cloud load_cloud(const char *path, file_contents contents, size_t columns);
/* Floats of shape [1, count, 3]. */
lanner_tensor cloud_coordinates(const point_cloud *cloud);
/* Writes a .npy or .bin file, with x, y and z first. */
void save_table(const char *path, point_selection points, size_t columns);

/* ---- ply.c ---- */

bool is_ply(file_contents contents);
/* Returns NULL, or what is wrong with the file. Either way the cloud needs free_cloud(). Writes to
 * `contents`. */
const char *parse_ply(file_contents contents, point_cloud *cloud);
void write_ply(FILE *stream, point_selection points, ply_encoding encoding);
void free_cloud(point_cloud *cloud);

#endif
