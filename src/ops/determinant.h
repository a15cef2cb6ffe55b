/* Determinants of the square matrices in the last two axes. */
#ifndef LANNER_OPS_DETERMINANT_H
#define LANNER_OPS_DETERMINANT_H

#include "graph/builder.h"

extern const operator_record determinant_operator;

#endif
