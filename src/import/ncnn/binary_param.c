/* Reads the .param.bin that ncnn2mem makes of a .param file. It holds the same fields as 32-bit
 * words, with numbers in place of all names. */
#include "import/ncnn/param.h"

#include "base/half.h"
#include "import/names.h"

#include <math.h>
#include <stdio.h>

#define STRING_KEY (-23400) /* minus the key */

/* ncnn numbers its layer types in this order, and only ever adds to the end. */
static const char kinds[] =
    "AbsVal ArgMax BatchNorm Bias BNLL Concat Convolution Crop Deconvolution Dropout Eltwise ELU "
    "Embed Exp Flatten InnerProduct Input Log LRN MemoryData MVN Pooling Power PReLU Proposal "
    "Reduction ReLU Reshape ROIPooling Scale Sigmoid Slice Softmax Split SPP TanH Threshold Tile "
    "RNN LSTM BinaryOp UnaryOp ConvolutionDepthWise Padding Squeeze ExpandDims Normalize Permute "
    "PriorBox DetectionOutput Interp DeconvolutionDepthWise ShuffleChannel InstanceNorm Clip Reorg "
    "YoloDetectionOutput Quantize Dequantize Yolov3DetectionOutput PSROIPooling ROIAlign Packing "
    "Requantize Cast HardSigmoid SELU HardSwish Noop PixelShuffle DeepCopy Mish StatisticsPooling "
    "Swish Gemm GroupNorm LayerNorm Softplus GRU MultiHeadAttention GELU Convolution1D Pooling1D "
    "ConvolutionDepthWise1D Convolution3D ConvolutionDepthWise3D Pooling3D MatMul Deconvolution1D "
    "DeconvolutionDepthWise1D Deconvolution3D DeconvolutionDepthWise3D Einsum DeformableConv2D GLU "
    "Fold Unfold GridSample CumulativeSum CopyTo Erf Diag CELU Shrink RMSNorm Spectrogram "
    "InverseSpectrogram Flip SDPA RotaryEmbed ";

typedef struct {
    builder *build;
    byte_span rest;
} word_reader;

/* A copy of so many items, and a zero after them; NULL after any failure. */
static void *take_items(word_reader *file, size_t count, size_t size) {
    const size_t bytes = size_product(count, size), padded = size_sum(bytes, 3) / 4 * 4;
    if (padded > file->rest.size)
        build_fail(file->build, LANNER_INVALID_MODEL,
                   "the .param.bin file is truncated or damaged");
    void *items = build_array(file->build, count + 1, size);
    if (!items) return NULL;
    memcpy(items, file->rest.bytes, bytes);
    file->rest = (byte_span){file->rest.bytes + padded, file->rest.size - padded};
    return items;
}

static int32_t take_word(word_reader *file) {
    const int32_t *word = take_items(file, 1, sizeof *word);
    return word ? *word : 0;
}

static size_t take_count(word_reader *file) { return (uint32_t)take_word(file); }

/* A type that ncnn does not have is named by its number, as layers and blobs are. */
static const char *kind_name(builder *build, int32_t number) {
    const char *kind = number < 0 ? "" : kinds;
    for (int32_t i = 0; i < number && *kind; i++) kind = strchr(kind, ' ') + 1;
    char name[32];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(kind, " "), kind);
    return *kind ? copy_name(build, name) : name_from_number(build, number);
}

static const char **take_blobs(word_reader *file, size_t count) {
    const int32_t *numbers = take_items(file, count, sizeof *numbers);
    const char **names = BUILD_NEW(file->build, const char *, count);
    for (size_t i = 0; names && i < count; i++)
        names[i] = name_from_number(file->build, numbers[i]);
    return names;
}

/* The file does not say which words are floats. Small integers would be denormals or NaN. */
static void take_numbers(word_reader *file, size_t count, parameter *entry) {
    const int32_t *items = take_items(file, count, sizeof *items);
    float *floats = BUILD_NEW(file->build, float, count);
    if (!floats) return;
    for (size_t i = 0; i < count; i++) {
        const float real = float_from_bits((uint32_t)items[i]);
        const bool is_float = isnormal(real) || isinf(real) || items[i] == INT32_MIN;
        floats[i] = is_float ? real : (float)items[i];
        entry->is_float |= is_float;
    }
    entry->items = items;
    entry->floats = floats;
    entry->count = count;
}

static void take_parameter(word_reader *file, int32_t code, ncnn_layer *layer) {
    const int32_t form = code <= STRING_KEY      ? STRING_KEY
                         : code <= OLD_ARRAY_KEY ? OLD_ARRAY_KEY
                                                 : 0;
    const int32_t key = form ? form - code : code;
    if (key < 0 || key >= KEY_COUNT)
        build_fail(file->build, LANNER_INVALID_MODEL,
                   "layer %s: expected a key from 0 to %d, found %d", layer->name, KEY_COUNT - 1,
                   key);
    parameter *entry = cleared_parameter(file->build, layer, key);
    if (!entry) return;
    if (form == STRING_KEY) entry->text = take_items(file, take_count(file), 1);
    else take_numbers(file, form ? take_count(file) : 1, entry);
}

static void take_layer(word_reader *file, size_t index, ncnn_layer *layer) {
    layer->name = name_from_number(file->build, (int64_t)index);
    layer->unit = "layer";
    layer->place = index;
    layer->kind = kind_name(file->build, take_word(file));
    layer->input_count = take_count(file);
    layer->output_count = take_count(file);
    layer->inputs = take_blobs(file, layer->input_count);
    layer->outputs = take_blobs(file, layer->output_count);
    for (int32_t code; (code = take_word(file)) != UNSET && build_ok(file->build);)
        take_parameter(file, code, layer);
}

ncnn_layer *read_binary_layers(builder *build, byte_span bytes, size_t *count) {
    word_reader file = {build, bytes};
    const uint32_t *header = take_items(&file, 3, sizeof *header);
    const size_t declared = header ? header[1] : 0;
    ncnn_layer *layers = new_layers(build, declared, bytes);
    for (size_t i = 0; i < declared && build_ok(build); i++) take_layer(&file, i, &layers[i]);
    *count = build_ok(build) ? declared : 0;
    return layers;
}
