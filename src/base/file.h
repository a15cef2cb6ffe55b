/* Read-only file mappings, and writing a file in one piece. */
#ifndef LANNER_BASE_FILE_H
#define LANNER_BASE_FILE_H

#include "base/memory.h"
#include "base/status.h"

typedef struct {
    const uint8_t *bytes;
    size_t size;
} byte_span;

/* Files that are unmapped together. Zero is an empty set. */
typedef struct {
    arena memory;
    byte_span *files;
    size_t count;
} file_set;

/* Maps a regular file until close_files(). A failure's message names the path. */
lanner_status map_file(file_set *set, const char *path, byte_span *contents, lanner_error *error);
void close_files(file_set *set);

/* For less than this, the next two calls cost more than they save. */
#define SMALLEST_RELEASED_BYTES ((size_t)384 << 10)
/* Takes part of a mapped file out of the process's memory. It can still be read. */
void release_mapped(const void *bytes, size_t size);
/* Maps the pages under these bytes in one call, before they are read. */
void expect_mapped(const void *bytes, size_t size);

/* Others see the old contents or the new, never a part. */
lanner_status replace_whole_file(const char *path, byte_span contents, lanner_error *error);

#endif
