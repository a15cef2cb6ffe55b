/* Reading and writing single elements of any type. */
#ifndef LANNER_OPS_ELEMENTS_H
#define LANNER_OPS_ELEMENTS_H

#include "lanner.h"

double read_real(lanner_type type, const void *data, size_t index);
/* Rounds to a float type. To an integer type it truncates and saturates, and NaN gives 0. */
void write_real(lanner_type type, void *data, size_t index, double number);

/* A uint64 keeps its bits. A float converts as in write_real(). */
int64_t read_integer(lanner_type type, const void *data, size_t index);
/* A narrower integer type wraps around. */
void write_integer(lanner_type type, void *data, size_t index, int64_t number);

#endif
