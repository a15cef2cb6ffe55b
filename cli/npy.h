/* NumPy's .npy files. */
#ifndef LANNER_CLI_NPY_H
#define LANNER_CLI_NPY_H

#include "files.h"

bool is_npy(file_contents contents);

/* Fills in the type, the shape and a row-major copy of the data in the machine's byte order, to be
 * released with lanner_tensor_free(). Returns NULL, or what is wrong with the file. */
const char *parse_npy(file_contents contents, lanner_tensor *tensor);

/* Writes a .npy file if `path` has that extension, and otherwise the bare elements. */
void save_tensor(const char *path, const lanner_tensor *tensor);

#endif
