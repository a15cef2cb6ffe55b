/* Converts single elements to and from double and int64. */
#include "ops/elements.h"

#include "base/floats.h"
#include "base/tensor.h"

#include <math.h>

double read_real(lanner_type type, const void *data, size_t index) {
    if (type_is_float(type)) return read_float(type, data, index);
    if (type == LANNER_UINT64) return (double)((const uint64_t *)data)[index];
    return (double)read_integer(type, data, index);
}

int64_t saturate(lanner_type type, double number) {
    const bool is_signed =
        type == LANNER_INT8 || type == LANNER_INT16 || type == LANNER_INT32 || type == LANNER_INT64;
    const int bits = 8 * (int)lanner_type_size(type) - is_signed;
    const uint64_t largest = UINT64_MAX >> (64 - bits);
    const double bound = (double)largest + 1;
    if (isnan(number)) return 0;
    if (number >= bound) return (int64_t)largest;
    if (!is_signed) return number <= 0 ? 0 : (int64_t)(uint64_t)number;
    return number <= -bound ? -(int64_t)largest - 1 : (int64_t)number;
}

void write_real(lanner_type type, void *data, size_t index, double number) {
    if (type_is_float(type)) write_float(type, data, index, number);
    else if (type == LANNER_BOOL) ((uint8_t *)data)[index] = number != 0;
    else write_integer(type, data, index, saturate(type, number));
}

int64_t read_integer(lanner_type type, const void *data, size_t index) {
    if (type_is_float(type)) return saturate(LANNER_INT64, read_real(type, data, index));
    return integer_at(type, data, (int64_t)index);
}

void write_integer(lanner_type type, void *data, size_t index, int64_t number) {
    if (type_is_float(type)) write_real(type, data, index, (double)number);
    else set_integer(type, data, (int64_t)index, number);
}
