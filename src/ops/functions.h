/* The definitions of the elementwise functions on single numbers; see also apply_unary(). */
#ifndef LANNER_OPS_FUNCTIONS_H
#define LANNER_OPS_FUNCTIONS_H

#include "ops/elementwise.h"

double apply_binary(binary_function function, double a, double b);

/* Integers are as read_integer() gives them, and write_integer() wraps the result. */
int64_t apply_integer_unary(const unary_settings *settings, lanner_type type, int64_t x);
int64_t apply_integer_binary(binary_function function, lanner_type type, int64_t a, int64_t b);

#endif
