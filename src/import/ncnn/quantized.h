/* ncnn's int8 layers, as float layers between Quantize and Dequantize nodes. An int8 blob is a
 * float tensor that holds whole numbers. */
#ifndef LANNER_IMPORT_NCNN_QUANTIZED_H
#define LANNER_IMPORT_NCNN_QUANTIZED_H

#include "import/ncnn/layers.h"

/* Scalar constants by which reals are multiplied. Each is NULL where the blob stays float. */
typedef struct {
    value *input, *output;
} blob_scales;

/* Reads the scales that follow a layer's bias, the first `count` for as many equal parts of its
 * weights, and makes the weights those that the integers stand for. */
blob_scales read_scales(layer_call *call, value **weights, int64_t count, bool has_output_scale);
value *dequantized_weights(layer_call *call, value *weights, int64_t count);

/* These go before and after the layer. The first also says what its output will hold. */
value *quantized_input(layer_call *call, value *x, blob_scales scales);
value *quantized_output(const layer_call *call, value *y, blob_scales scales);
/* The input as the integers that the layer will read, for work that ncnn does on those. */
value *as_int8_blob(layer_call *call, value *x, blob_scales scales);

#endif
