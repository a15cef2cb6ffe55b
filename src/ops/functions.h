/* The definitions of the elementwise functions on single numbers; see also apply_unary(). */
#ifndef LANNER_OPS_FUNCTIONS_H
#define LANNER_OPS_FUNCTIONS_H

#include "base/simd/simd.h"
#include "ops/elementwise.h"

#include <math.h>

double apply_binary(binary_function function, double a, double b);

/* Integers are as read_integer() gives them, and write_integer() wraps the result. */
int64_t apply_integer_unary(const unary_settings *settings, lanner_type type, int64_t x);
int64_t apply_integer_binary(binary_function function, lanner_type type, int64_t a, int64_t b);

/* The parts of those that take a few instructions, for loops over a constant function and type. */

INLINE double simple_unary(unary_function function, double x) {
    switch (function) {
    case UNARY_SQRT: return sqrt(x);
    case UNARY_NEGATE: return -x;
    case UNARY_ABS: return fabs(x);
    default: return x;
    }
}

INLINE bool compare_reals(binary_function function, double a, double b) {
    return function == BINARY_EQUAL ? a == b : function == BINARY_LESS ? a < b : a <= b;
}

INLINE double simple_binary(binary_function function, double a, double b) {
    switch (function) {
    case BINARY_ADD: return a + b;
    case BINARY_SUBTRACT: return a - b;
    case BINARY_MULTIPLY: return a * b;
    case BINARY_DIVIDE: return a / b;
    case BINARY_MAX: return isnan(a) ? a : MAX(a, b);
    case BINARY_MIN: return isnan(a) ? a : MIN(a, b);
    default: return compare_reals(function, a, b);
    }
}

INLINE bool is_less(lanner_type type, int64_t a, int64_t b) {
    return type == LANNER_UINT64 ? (uint64_t)a < (uint64_t)b : a < b;
}

INLINE bool compare_integers(binary_function function, lanner_type type, int64_t a, int64_t b) {
    if (function == BINARY_EQUAL) return a == b;
    return function == BINARY_LESS ? is_less(type, a, b) : !is_less(type, b, a);
}

INLINE int64_t simple_integer_unary(unary_function function, lanner_type type, int64_t x) {
    if (function == UNARY_NOT) return type == LANNER_BOOL ? !x : ~x;
    if (function == UNARY_SIGN) return is_less(type, x, 0) ? -1 : x != 0;
    return function == UNARY_NEGATE || is_less(type, x, 0) ? (int64_t) - (uint64_t)x : x;
}

INLINE int64_t integer_division(binary_function function, lanner_type type, int64_t a, int64_t b) {
    const bool quotient = function == BINARY_DIVIDE;
    if (b == 0) return 0;
    if (type == LANNER_UINT64)
        return (int64_t)(quotient ? (uint64_t)a / (uint64_t)b : (uint64_t)a % (uint64_t)b);
    if (b == -1) return quotient ? (int64_t) - (uint64_t)a : 0; /* the lowest would trap */
    if (quotient) return a / b;
    const int64_t rest = a % b;
    return function == BINARY_MODULO && rest && (rest < 0) != (b < 0) ? rest + b : rest;
}

INLINE int64_t simple_integer_binary(binary_function function, lanner_type type, int64_t a,
                                     int64_t b) {
    const uint64_t left = (uint64_t)a, right = (uint64_t)b;
    switch (function) {
    case BINARY_ADD: return (int64_t)(left + right);
    case BINARY_SUBTRACT: return (int64_t)(left - right);
    case BINARY_MULTIPLY: return (int64_t)(left * right);
    case BINARY_DIVIDE:
    case BINARY_MODULO:
    case BINARY_REMAINDER: return integer_division(function, type, a, b);
    case BINARY_MAX: return is_less(type, a, b) ? b : a;
    case BINARY_MIN: return is_less(type, a, b) ? a : b;
    case BINARY_AND: return a & b;
    case BINARY_OR: return a | b;
    case BINARY_XOR: return a ^ b;
    case BINARY_SHIFT_LEFT: return (int64_t)((right < 64 ? left : 0) << (right & 63));
    case BINARY_SHIFT_RIGHT:
        if (type != LANNER_UINT64) return a >> MIN(right, 63);
        return right < 64 ? (int64_t)(left >> right) : 0;
    default: return compare_integers(function, type, a, b);
    }
}

#endif
