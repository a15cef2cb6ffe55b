/* The lowering function of each operator that has tuned steps. */
#ifndef LANNER_CPU_STEPS_STEPS_H
#define LANNER_CPU_STEPS_STEPS_H

#include "cpu/lower.h"

lowering_function lower_convolution, lower_deconvolution, lower_matmul, lower_pool;
lowering_function lower_formula;
lowering_function lower_reshape, lower_transpose, lower_slice, lower_expand, lower_concat, lower_pad;
lowering_function lower_gather, lower_resample;
lowering_function lower_reduce, lower_softmax, lower_local_response;

#endif
