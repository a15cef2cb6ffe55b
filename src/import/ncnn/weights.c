/* Reads the buffers of an ncnn .bin file, in place where they are float32. */
#include "import/ncnn/weights.h"

#include "base/half.h"

enum { TAG_FLOAT32 = 0x0002C056, TAG_FLOAT16 = 0x01306B47, TAG_INT8 = 0x000D4B38 };
/* Any other tag but 0 is followed by a palette, and then by one index for each weight. */
#define PALETTE_BYTES (256 * sizeof(float))

/* NULL after any failure. Buffers are padded to 4 bytes. */
static const uint8_t *take(weight_file *weights, size_t bytes) {
    const size_t padded = size_sum(bytes, 3) / 4 * 4, left = weights->file.size - weights->offset;
    if (padded > left)
        build_fail(weights->build, LANNER_INVALID_MODEL,
                   "the .bin file is truncated or is another model's: expected %zu bytes at offset "
                   "%zu, found %zu",
                   padded, weights->offset, left);
    if (!build_ok(weights->build)) return NULL;
    weights->offset += padded;
    return weights->file.bytes + weights->offset - padded;
}

static size_t count_weights(weight_file *weights, int rank, const int64_t *shape) {
    size_t count = 1;
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] < 1)
            build_fail(weights->build, LANNER_INVALID_MODEL,
                       "expected weights of positive size, found %s",
                       format_shape(rank, shape).text);
        count = size_product(count, (size_t)shape[axis]);
    }
    return count;
}

static value *read_array(weight_file *weights, lanner_type type, int rank, const int64_t *shape) {
    const size_t bytes = size_product(count_weights(weights, rank, shape), lanner_type_size(type));
    if (weights->file.bytes)
        return borrow_constant(weights->build, type, rank, shape, take(weights, bytes),
                               weights->storage);
    builder *build = weights->build;
    const bool fits = build_ok(build) && bytes <= MIN(build->memory_budget, MAX_TENSOR_BYTES);
    const void *zeros = fits ? arena_pages(build->memory, bytes) : NULL;
    if (fits && !zeros) build_check(build, out_of_memory(build->error));
    return borrow_constant(build, type, rank, shape, zeros, CONSTANT_BORROWED);
}

value *read_bare(weight_file *weights, int rank, const int64_t *shape) {
    return read_array(weights, LANNER_FLOAT32, rank, shape);
}

static void widen_halves(float *output, const uint8_t *bytes, size_t count) {
    for (size_t i = 0; i < count; i++)
        output[i] = half_to_float((uint16_t)(bytes[2 * i] | bytes[2 * i + 1] << 8));
}

static void look_up(float *output, const uint8_t *bytes, size_t count) {
    for (size_t i = 0; i < count; i++)
        memcpy(&output[i], bytes + bytes[PALETTE_BYTES + i] * sizeof(float), sizeof(float));
}

value *read_tagged(weight_file *weights, int rank, const int64_t *shape) {
    return read_weights(weights, false, rank, shape);
}

value *read_weights(weight_file *weights, bool is_int8, int rank, const int64_t *shape) {
    uint32_t tag = is_int8 ? TAG_INT8 : 0;
    const uint8_t *tag_bytes = weights->file.bytes ? take(weights, sizeof tag) : NULL;
    if (tag_bytes) memcpy(&tag, tag_bytes, sizeof tag);
    if (tag == 0 || tag == TAG_FLOAT32) return read_bare(weights, rank, shape);
    if (tag == TAG_INT8 && is_int8) return read_array(weights, LANNER_INT8, rank, shape);
    if (tag == TAG_INT8)
        build_fail(weights->build, LANNER_INVALID_MODEL, "it has int8 weights but no scales");

    const size_t count = count_weights(weights, rank, shape);
    const size_t size =
        tag == TAG_FLOAT16 ? size_product(count, 2) : size_sum(PALETTE_BYTES, count);
    const uint8_t *bytes = take(weights, size);
    void *data;
    value *result = new_constant(weights->build, LANNER_FLOAT32, rank, shape, &data);
    if (!data) return result;
    if (tag == TAG_FLOAT16) widen_halves(data, bytes, count);
    else look_up(data, bytes, count);
    if (weights->storage == CONSTANT_MAPPED) release_mapped(bytes, size);
    return result;
}
