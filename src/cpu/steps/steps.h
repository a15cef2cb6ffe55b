/* The lowering function of each operator that has tuned steps. */
#ifndef LANNER_CPU_STEPS_STEPS_H
#define LANNER_CPU_STEPS_STEPS_H

#include "cpu/lower.h"

lowering_function convolution_steps, deconvolution_steps, matmul_steps, pool_steps;
lowering_function formula_steps, summed_square_steps, wide_product_steps, byte_product_steps;
lowering_function reshape_steps, transpose_steps, slice_steps, expand_steps, concat_steps,
    pad_steps;
lowering_function gather_steps, resample_steps, sample_steps, rotation_steps;
lowering_function instance_steps, reduce_steps, softmax_steps, local_response_steps;
lowering_function attention_steps, normalize_steps, recurrent_steps, top_steps, mixed_steps;
lowering_function quantized_convolution_steps, quantized_matmul_steps, byte_pool_steps;
lowering_function conversion_steps, dynamic_range_steps, byte_sum_steps;

#endif
