/* Operators that work element by element. Their inputs broadcast as NumPy's do. */
#ifndef LANNER_OPS_ELEMENTWISE_H
#define LANNER_OPS_ELEMENTWISE_H

#include "graph/builder.h"

typedef enum {
    UNARY_IDENTITY,
    UNARY_CLIP,         /* min(max(x, alpha), beta), keeping NaN; ReLU is 0 and infinity */
    UNARY_LEAKY_RELU,   /* x < 0 ? alpha * x : x */
    UNARY_HARD_SIGMOID, /* alpha * x + beta, clipped to 0..1 */
    UNARY_HARD_SWISH,   /* x * hard_sigmoid(x) */
    UNARY_SIGMOID,
    UNARY_SWISH, /* x * sigmoid(x) */
    UNARY_TANH,
    UNARY_MISH,
    UNARY_GELU,
    UNARY_GELU_TANH,
    UNARY_ELU, /* x < 0 ? alpha * (exp(x) - 1) : x */
    UNARY_SOFTPLUS,
    UNARY_SOFTSIGN,    /* x / (1 + |x|) */
    UNARY_THRESHOLD,   /* x > alpha ? x : 0 */
    UNARY_AFFINE,      /* alpha * x + beta */
    UNARY_SCALED_TANH, /* alpha * tanh(beta * x) */
    UNARY_ERF,
    UNARY_EXP,
    UNARY_LOG,
    UNARY_EXPM1, /* exp(x) - 1 */
    UNARY_LOG1P, /* log(1 + x) */
    UNARY_SQRT,
    UNARY_RECIPROCAL,
    UNARY_NEGATE,
    UNARY_ABS,
    UNARY_FLOOR,
    UNARY_CEIL,
    UNARY_ROUND, /* ties to even */
    UNARY_SIGN,
    UNARY_SIN,
    UNARY_COS,
    UNARY_TAN,
    UNARY_ASIN,
    UNARY_ACOS,
    UNARY_ATAN,
    UNARY_SINH,
    UNARY_COSH,
    UNARY_ASINH,
    UNARY_ACOSH,
    UNARY_ATANH,
    UNARY_NOT, /* logical on booleans, bitwise on integers */
} unary_function;

/* Also describes an activation that is fused into another operator; zero is none. */
typedef struct {
    unary_function function;
    float alpha, beta;
} unary_settings;

/* Both inputs have one type, but for the exponent of BINARY_POWER. Integers wrap around, and
 * dividing one by zero gives zero. */
typedef enum {
    BINARY_ADD,
    BINARY_SUBTRACT,
    BINARY_MULTIPLY,
    BINARY_DIVIDE, /* integers truncate */
    BINARY_MAX,    /* NaN if either is */
    BINARY_MIN,
    BINARY_PRELU, /* a < 0 ? a * b : a */
    BINARY_POWER,
    BINARY_MODULO,    /* with the sign of b */
    BINARY_REMAINDER, /* with the sign of a */
    BINARY_ATAN2,
    BINARY_AND, /* these three are logical on booleans and bitwise on integers */
    BINARY_OR,
    BINARY_XOR,
    BINARY_SHIFT_LEFT,
    BINARY_SHIFT_RIGHT,
    BINARY_EQUAL, /* from here on the result is boolean */
    BINARY_LESS,
    BINARY_LESS_OR_EQUAL,
} binary_function;

typedef struct {
    binary_function function;
} binary_settings;

typedef struct {
    lanner_type type;
    bool is_optional; /* a pass's own rounding to 16 bits, which a reader may skip */
} cast_settings;

/* A chain of float32 unary and binary nodes, which a pass has made one. Operands are numbered:
 * first the node's inputs, then the result of each instruction. The last result is the output. */
#define MAX_FORMULA_INPUTS 6
#define MAX_FORMULA_LENGTH 12
typedef struct {
    bool is_binary;
    uint8_t a, b;
    binary_function binary;
    unary_settings unary;
} instruction;
typedef struct {
    size_t length;
    instruction instructions[MAX_FORMULA_LENGTH];
} formula_settings;

extern const operator_record unary_operator, binary_operator, cast_operator, formula_operator;
extern const operator_record where_operator; /* condition, yes, no */

value *emit_unary(builder *build, unary_function function, value *x);
value *emit_activation(builder *build, unary_settings activation, value *x); /* none gives x */
value *emit_binary(builder *build, binary_function function, value *a, value *b);
value *emit_where(builder *build, value *condition, value *yes, value *no);
value *emit_cast(builder *build, value *x, lanner_type type); /* x, if known to have the type */

/* x * scale + bias along axis 1, for an x whose rank may not be known yet. Each of the two may be
 * absent, and has one element or one for each channel, of any type. */
extern const operator_record channel_affine_operator;
value *emit_channel_affine(builder *build, value *x, value *scale, value *bias);

/* A constant of rank 0. */
value *scalar_constant(builder *build, lanner_type type, double number);

/* The definition of each function on floats. */
double apply_unary(const unary_settings *settings, double x);

#endif
