/* Moving between real numbers and the integers that stand for them. */
#ifndef LANNER_OPS_QUANTIZE_H
#define LANNER_OPS_QUANTIZE_H

#include "graph/builder.h"

/* ONNX divides by the scale and rounds ties to even; ncnn multiplies and rounds them away from 0.
 */
typedef enum { DIVIDE_TO_EVEN, MULTIPLY_AWAY } rounding_rule;

/* The result is round(x, scale) + zero, kept within low..high. NaN gives `low`. */
typedef struct {
    lanner_type type;
    rounding_rule rule;
    int32_t low, high;
} quantize_settings;

/* Inputs of Quantize and Dequantize. Reals are float32. The scale and the optional zero point
 * broadcast to the shape of the first. Dequantize gives (q - zero) * scale. */
enum { QUANTIZED_DATA, QUANTIZED_SCALE, QUANTIZED_ZERO };
extern const operator_record quantize_operator, dequantize_operator;
/* A Dequantize of constants that does not fold, so that a layer can still take the integers. */
extern const operator_record quantized_weights_operator;

/* The whole range of an integer type of up to 16 bits, with ONNX's rounding. */
quantize_settings full_range(lanner_type type);
value *emit_quantize(builder *build, quantize_settings settings, value *x, value *scale,
                     value *zero);
value *emit_dequantize(builder *build, value *q, value *scale, value *zero);

/* From int8 to uint8 by adding 128, or back. */
extern const operator_record flip_sign_operator;
/* From float32 x, the scale and uint8 zero point that span x and 0. */
extern const operator_record dynamic_range_operator;

/* One scale and zero point for a whole uint8 tensor. Zero is none: the tensor is float32. */
typedef struct {
    quantize_settings rounding;
    float scale;
    int32_t zero;
} grid;

static inline bool has_grid(const grid *points) { return points->rounding.type != LANNER_NO_TYPE; }
int32_t quantize_real(const grid *points, float x);
static inline float dequantize_integer(const grid *points, int32_t q) {
    return (float)(q - points->zero) * points->scale;
}
/* Whether a Quantize or Dequantize has one constant, finite scale and 8-bit integers; if so, its
 * grid, whose type may be int8. */
bool read_grid(const node *self, grid *points);
/* The grid that spans low..high and 0. */
grid spanning_grid(float low, float high);
value *emit_onto_grid(builder *build, const grid *points, value *x);
value *emit_from_grid(builder *build, const grid *points, value *q);

/* Quantize(Dequantize(a) + Dequantize(b)), all uint8 and of one shape. b may be absent. */
typedef struct {
    grid inputs[2], output;
} requantize_settings;
extern const operator_record requantize_operator;

static inline bool is_byte(lanner_type type) { return type == LANNER_UINT8 || type == LANNER_INT8; }

#endif
