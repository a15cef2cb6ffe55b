/* Numbers that the shaders and the C code must agree on. Both include this file. */
#ifndef LANNER_VULKAN_SHADERS_CODES_H
#define LANNER_VULKAN_SHADERS_CODES_H

/* The least push-constant space that Vulkan allows, in 32-bit words. */
#define MAX_PARAMETERS 32

/* How an operand is stored, and how four neighbours in it are reached: FORM_BITS for each slot. */
#define FORM_BITS 4
#define FORM_HALF 1
#define FORM_VECTOR 2 /* they are adjacent and aligned */
#define FORM_SPLAT 4  /* they are all one element */
#define FORM_RAGGED 8 /* the last four may be fewer */

/* How an operand that holds no floats is stored. */
#define INTEGERS_NONE 0
#define INTEGERS_UINT8 1
#define INTEGERS_INT8 2
#define INTEGERS_INT32 3
#define INTEGERS_INT64 4

#define CODE_IDENTITY 1
#define CODE_CLIP 2
#define CODE_LEAKY_RELU 3
#define CODE_HARD_SIGMOID 4
#define CODE_HARD_SWISH 5
#define CODE_SIGMOID 6
#define CODE_SWISH 7
#define CODE_TANH 8
#define CODE_MISH 9
#define CODE_GELU 10
#define CODE_GELU_TANH 11
#define CODE_ELU 12
#define CODE_SOFTPLUS 13
#define CODE_ERF 14
#define CODE_EXP 15
#define CODE_LOG 16
#define CODE_SQRT 17
#define CODE_RECIPROCAL 18
#define CODE_NEGATE 19
#define CODE_ABS 20
#define CODE_FLOOR 21
#define CODE_CEIL 22
#define CODE_ROUND 23
#define CODE_SIGN 24
#define CODE_SOFTSIGN 25
#define CODE_THRESHOLD 26
#define CODE_AFFINE 27
#define CODE_SCALED_TANH 28
#define CODE_EXPM1 29
#define CODE_ADD 32 /* the first with two operands */
#define CODE_SUBTRACT 33
#define CODE_MULTIPLY 34
#define CODE_DIVIDE 35
#define CODE_MAX 36
#define CODE_MIN 37
#define CODE_PRELU 38
#define CODE_POWER 39

#define RESIDUAL_NONE 0
#define RESIDUAL_FIRST 1
#define RESIDUAL_LAST 2

#define WINDOW_DEPTHWISE 0
#define WINDOW_MAX 1
#define WINDOW_AVERAGE 2
#define WINDOW_PADDED_AVERAGE 3

#define WINOGRAD_WEIGHTS 0
#define WINOGRAD_INPUT 1
#define WINOGRAD_OUTPUT 2

#define ROWS_SUM 0
#define ROWS_MEAN 1
#define ROWS_MAX 2
#define ROWS_MIN 3
#define ROWS_PRODUCT 4
#define ROWS_SOFTMAX 5
#define ROWS_LOG_SOFTMAX 6
#define ROWS_NORMALIZE 7
#define ROWS_NORMALIZE_UNCENTRED 8

/* Groups of four input channels that a product stages in shared memory at a time. */
#define STAGED_QUADS 4
#define COOPERATIVE_QUADS 8

#endif
