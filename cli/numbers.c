/* Elements as doubles and as text. */
#include "numbers.h"

#include "process.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

bool holds_floats(lanner_type type) { return strstr(lanner_type_name(type), "float") != NULL; }

size_t bytes_of_tensor(const lanner_tensor *tensor) {
    size_t bytes = lanner_type_size(tensor->type), bound = bytes;
    for (int axis = 0; axis < tensor->rank; axis++) {
        const size_t size = (size_t)tensor->shape[axis];
        if (__builtin_mul_overflow(bound, size ? size : 1, &bound) || bound > PTRDIFF_MAX)
            return SIZE_MAX;
        bytes *= size;
    }
    return bytes;
}

void give_room(lanner_tensor *tensor) {
    tensor->data = reallocate(NULL, bytes_of_tensor(tensor), 1);
}

/* ---- 16-bit floats, which differ only in how they divide their bits ---- */

static int fraction_bits(lanner_type type) { return type == LANNER_FLOAT16 ? 10 : 7; }

static double widen_short_float(lanner_type type, uint16_t bits) {
    const int width = fraction_bits(type), top = 0x7FFF >> width;
    const int exponent = (bits & 0x7FFF) >> width, fraction = bits & ((1 << width) - 1);
    double size =
        ldexp(fraction + (exponent ? 1 << width : 0), (exponent ? exponent : 1) - top / 2 - width);
    if (exponent == top) size = fraction ? NAN : INFINITY;
    return bits & 0x8000 ? -size : size;
}

static uint16_t narrow_to_short_float(lanner_type type, double number) {
    if (isnan(number)) return 0x7FFF;
    const int width = fraction_bits(type), top = 0x7FFF >> width, lowest = 1 - top / 2;
    const double size = fmin(fabs(number), DBL_MAX);
    const int exponent = size < ldexp(1, lowest) ? lowest : ilogb(size);
    /* The leading one adds itself to the exponent field, as does a carry from rounding. */
    const long bits = ((long)(exponent - lowest) << width) + lrint(ldexp(size, width - exponent));
    return (uint16_t)((bits < top << width ? bits : top << width) | (signbit(number) ? 0x8000 : 0));
}

/* ---- Any type ---- */

double number_at(const lanner_tensor *tensor, size_t index) {
    const void *data = tensor->data;
    switch (tensor->type) {
    case LANNER_FLOAT32: return ((const float *)data)[index];
    case LANNER_FLOAT64: return ((const double *)data)[index];
    case LANNER_FLOAT16:
    case LANNER_BFLOAT16: return widen_short_float(tensor->type, ((const uint16_t *)data)[index]);
    case LANNER_INT8: return ((const int8_t *)data)[index];
    case LANNER_INT16: return ((const int16_t *)data)[index];
    case LANNER_INT32: return ((const int32_t *)data)[index];
    case LANNER_INT64: return (double)((const int64_t *)data)[index];
    case LANNER_UINT16: return ((const uint16_t *)data)[index];
    case LANNER_UINT32: return ((const uint32_t *)data)[index];
    case LANNER_UINT64: return (double)((const uint64_t *)data)[index];
    default: return ((const uint8_t *)data)[index];
    }
}

static void set_integer(const lanner_tensor *tensor, size_t index, double number) {
    const size_t size = lanner_type_size(tensor->type);
    const bool is_signed = lanner_type_name(tensor->type)[0] == 'i';
    const double end = ldexp(1, (int)size * 8 - is_signed);
    const double held = fmin(fmax(rint(number), is_signed ? -end : 0), nextafter(end, 0));
    const uint64_t bits = is_signed ? (uint64_t)(int64_t)held : (uint64_t)held;
    memcpy((char *)tensor->data + index * size, &bits, size); /* the low bytes come first */
}

void set_number(const lanner_tensor *tensor, size_t index, double number) {
    void *data = tensor->data;
    switch (tensor->type) {
    case LANNER_FLOAT32: ((float *)data)[index] = (float)number; break;
    case LANNER_FLOAT64: ((double *)data)[index] = number; break;
    case LANNER_FLOAT16:
    case LANNER_BFLOAT16:
        ((uint16_t *)data)[index] = narrow_to_short_float(tensor->type, number);
        break;
    case LANNER_BOOL: ((uint8_t *)data)[index] = number != 0; break;
    default: set_integer(tensor, index, number);
    }
}

/* ---- Text ---- */

static bool reads_back(lanner_type type, const char *text, double number) {
    double room;
    const lanner_tensor rounded = {.type = type, .data = &room};
    if (type == LANNER_FLOAT32) return strtof(text, NULL) == number;
    set_number(&rounded, 0, strtod(text, NULL));
    return number_at(&rounded, 0) == number;
}

/* As Python spells floats: with a point, and with an exponent only if very large or small. */
static element_text spell_float(lanner_type type, double number) {
    element_text result;
    char *text = result.text;
    /* %g drops trailing zeros, so a normal float needs no try with fewer than FLT_DIG digits. */
    int digits = lanner_type_size(type) >= sizeof(float) && fabs(number) >= FLT_MIN ? FLT_DIG : 1;
    do snprintf(text, sizeof result.text, "%.*g", digits, isnan(number) ? NAN : number);
    while (isfinite(number) && !reads_back(type, text, number) && ++digits <= DBL_DECIMAL_DIG);
    const double shortest = strtod(text, NULL);
    if (shortest == floor(shortest) && fabs(shortest) < 1e16)
        snprintf(text, sizeof result.text, "%.1f", shortest);
    return result;
}

element_text spell_element(const lanner_tensor *tensor, size_t index) {
    const double number = number_at(tensor, index);
    if (holds_floats(tensor->type)) return spell_float(tensor->type, number);
    element_text result;
    if (tensor->type == LANNER_BOOL) strcpy(result.text, number ? "true" : "false");
    else if (tensor->type == LANNER_INT64)
        sprintf(result.text, "%" PRId64, ((const int64_t *)tensor->data)[index]);
    else if (tensor->type == LANNER_UINT64)
        sprintf(result.text, "%" PRIu64, ((const uint64_t *)tensor->data)[index]);
    else sprintf(result.text, "%" PRId64, (int64_t)number);
    return result;
}

/* Prints the block that starts at element `*next`, without a line ending. */
static void print_block(FILE *stream, const lanner_tensor *tensor, int axis, size_t *next) {
    const bool is_row = axis == tensor->rank - 1;
    fprintf(stream, "%*s[", axis, "");
    for (int64_t i = 0; i < tensor->shape[axis]; i++) {
        if (is_row) {
            fprintf(stream, "%s%s", i ? ", " : "", spell_element(tensor, (*next)++).text);
        } else {
            fputs(i ? ",\n" : "\n", stream);
            print_block(stream, tensor, axis + 1, next);
        }
    }
    if (!is_row) fprintf(stream, "\n%*s", axis, "");
    fputc(']', stream);
}

void print_tensor(FILE *stream, const lanner_tensor *tensor) {
    if (tensor->rank == 0) fputs(spell_element(tensor, 0).text, stream);
    else if (lanner_tensor_count(tensor) == 0) fputs("[]", stream);
    else print_block(stream, tensor, 0, &(size_t){0});
    fputc('\n', stream);
}
