/* Files of class names. */
#ifndef LANNER_CLI_LABELS_H
#define LANNER_CLI_LABELS_H

#include "process.h"

/* One name for each class, from a file with one on each line. Dies if their numbers differ. */
const char **read_labels(const char *path, size_t classes);

#endif
