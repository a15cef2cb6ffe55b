/* Reading whole files, and writing them so that none is ever left half done. */
#ifndef LANNER_CLI_FILES_H
#define LANNER_CLI_FILES_H

#include "process.h"

#include <stdio.h>

typedef struct {
    char *bytes; /* from malloc, with a zero after the last */
    size_t size;
} file_contents;

/* Reads a file or a pipe. Returns NULL, or the reason why it could not. For any thread. */
const char *read_contents(const char *path, file_contents *contents);
/* The same, but dies of a failure. */
file_contents require_contents(const char *path);

/* Ignores case. `extension` includes its dot. */
bool has_extension(const char *path, const char *extension);
/* Whether there is a file like `path`, which has an extension, but with this one. */
bool has_sibling(const char *path, const char *extension);
bool is_folder(const char *path);

/* What is written to the stream takes the place of `path` in finish_output(). If the program fails
 * or is stopped before that, `path` stays as it was. One output is open at a time. */
FILE *begin_output(const char *path);
void finish_output(FILE *stream);

#endif
